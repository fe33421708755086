"""Burp-UI's page of servers, with `server = *` and with bui-agents, over links of 50 ms."""

from __future__ import annotations

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

from lab.burp import Lab
from lab.burpui import Agent, BurpUI, local_burp, missing
from lab.tunnel import Tunnel

from bench.figure import Figure
from bench.tools import scratch_stack, timed

SITES, CLIENTS, DELAY = 10, 100, 0.025
PAUSE = 2.2  # so that no reply is still cached


def page_seconds(ui: BurpUI, sites: int) -> float:
    def load() -> None:
        assert ui.get("/servers").status == 200
        assert [row["clients"] for row in ui.api("servers/stats")] == [CLIENTS + 2] * sites

    load()
    times = []
    for _ in range(5):
        time.sleep(PAUSE)
        times.append(timed(load))
    return statistics.median(times)


def through_workers(lab: Lab, sites: int) -> float:
    with contextlib.ExitStack() as exits, scratch_stack() as stack:
        broker = stack.broker(pool=0)
        tunnel = exits.enter_context(Tunnel(broker.port, delay=DELAY))
        for n in range(sites):
            key = broker.add_key(f"site{n}", "worker", endpoints=[f"tcp://127.0.0.1:{tunnel.port}"])
            stack.worker(key, server=f"site{n}", pool=2, **lab.worker_settings)
        for n in range(sites):
            broker.wait_for_metrics(f"site{n}", children_ready=2, inventory_unread=0)
        with BurpUI(
            stack.dir / "ui", "zmq", ZMQ={"credentials": broker.admin, "server": "*"}
        ) as ui:
            return page_seconds(ui, sites)


def through_agents(lab: Lab, sites: int) -> float:
    with scratch_stack() as stack, contextlib.ExitStack() as exits:
        agents = [Agent(stack.dir / f"agent{n}", "burp2", **local_burp(lab)) for n in range(sites)]
        sections: dict[str, Any] = {}
        for n, agent in enumerate(agents):
            exits.callback(agent.start().stop)
            tunnel = exits.enter_context(Tunnel(agent.port, delay=DELAY))
            sections[f"Agent:site{n}"] = {**agent.section, "port": tunnel.port}
        for agent in agents:
            agent.wait_ready()
        with BurpUI(stack.dir / "ui", "multi", **sections) as ui:
            return page_seconds(ui, sites)


def measure() -> Iterator[Figure]:
    if reason := missing():
        print(f"Skipped: {reason}", file=sys.stderr)
        return
    with Lab() as lab:
        lab.fleet(CLIENTS, 3)
        one, many = through_workers(lab, 1), through_workers(lab, SITES)
        what = f"The page of {SITES} servers"
        yield Figure(what, many, "s", "of one", one, at_most=2, cost=True)
        yield Figure("The same", many, "s", "`multi` with bui-agents", through_agents(lab, SITES))
