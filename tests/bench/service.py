"""One host, 100 clients of 30 backups, beside a bare burp child and a bare relay."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.burp import Lab, Monitor
from lab.gauges import megabytes
from lab.host import BUILD, free_port
from lab.stack import Broker, Stack

from bench.figure import Figure
from bench.tools import SHIM, Load, load, scratch_stack, timed, wait_for_inventory

DEPTH, PIPELINED, ROUNDS = 256, 100_000, 5

MEDIAN, TAIL = "An uncached `c:X`, median", "An uncached `c:X`, 99th percentile"
LISTING = "An uncached `c:`, median"
UNCACHED, CACHED = "Uncached `backup_stats`, pool of 4", "Remembered `c:X`, pipelined"
IDLE = "Broker and worker when idle, PSS"
UNITS = {MEDIAN: "s", TAIL: "s", LISTING: "s", UNCACHED: "/s", CACHED: "/s", IDLE: "MB"}


class Fleet:
    """The clients, and the queries for their lists of backups and for each backup's stats."""

    def __init__(self, lab: Lab) -> None:
        self.clients = lab.fleet(100, 30)
        self.lists = [f"c:{name}" for name in self.clients]
        self.stats = [f"{query}:b:{n}:l:backup_stats" for n in range(1, 31) for query in self.lists]


def start_broker(stack: Stack, lab: Lab, build: Path = BUILD) -> Broker:
    return stack.broker(pool=4, build=build, **lab.worker_settings)


def load_on(broker: Broker, queries: list[str], **options: Any) -> Load:
    """Through the libburpmq of the broker's own release."""
    prefix = ["env", f"LD_LIBRARY_PATH={broker.build}/lib"]
    return load(broker.admin, queries, prefix=prefix, **options)


def idle_memory(broker: Broker) -> dict[str, float]:
    """Call it while no client is connected, since one would share libzmq's pages."""
    return {IDLE: sum(megabytes(pid, "Pss") for pid in (broker.pid, broker.worker_pid() or 0))}


def latencies(broker: Broker, fleet: Fleet, count: int = 2000) -> dict[str, float]:
    one, listing = load_on(broker, fleet.lists, count=count), load_on(broker, ["c:"], count=count)
    return {MEDIAN: one.median, TAIL: one.p99, LISTING: listing.median}


def uncached_rate(broker: Broker, fleet: Fleet) -> dict[str, float]:
    """Only once for each broker, whose worker then has them all cached."""
    return {UNCACHED: load_on(broker, fleet.stats, depth=16, count=len(fleet.stats)).rate}


def cached_rate(broker: Broker, fleet: Fleet, count: int = PIPELINED) -> dict[str, float]:
    load_on(broker, fleet.lists, depth=16, count=len(fleet.lists))
    return {CACHED: load_on(broker, fleet.lists, depth=DEPTH, count=count, max_age=60).rate}


def bare_relay(reply_size: int) -> float:
    arguments = [f"tcp://127.0.0.1:{free_port()}", DEPTH, PIPELINED, reply_size]
    return float(subprocess.check_output([BUILD / "bench/bare_relay", *map(str, arguments)]))


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        fleet = Fleet(lab)
        broker = start_broker(stack, lab)
        with Monitor(lab.monitor_conf) as bare, Monitor(lab.monitor_conf, SHIM) as unstalled:
            wait_for_inventory(broker.wait_ready())
            floor = statistics.median(timed(unstalled.ask, query) for query in fleet.lists * 10)
            list_time = statistics.median(timed(bare.ask, "c:") for _ in range(50))
            times = [timed(bare.ask, query) for query in fleet.lists]
            stats_rate = 1 / statistics.mean(timed(bare.ask, query) for query in fleet.stats[:100])
            reply_size = len(bare.ask(fleet.lists[0]))

        ours = idle_memory(broker) | latencies(broker, fleet) | uncached_rate(broker, fleet)
        rates = [
            (cached_rate(broker, fleet)[CACHED], bare_relay(reply_size)) for _ in range(ROUNDS)
        ]
        ours[CACHED], relay_rate = map(statistics.median, zip(*rates))

    def figure(what: str, *peer: Any, **target: Any) -> Figure:
        return Figure(what, ours[what], UNITS[what], *peer, **target)

    yield figure(MEDIAN, "bare child", statistics.median(times), at_least=20)
    yield figure(TAIL, "bare child", sorted(times)[98])
    yield Figure(
        "The median again", ours[MEDIAN], "s", "bare child with the shim", floor, cost=True
    )
    yield figure(LISTING, "bare child", list_time, at_least=20)
    yield figure(UNCACHED, "bare child", stats_rate, at_least=25)
    yield figure(CACHED, "bare CURVE relay", relay_rate, at_least=0.5)
    yield figure(IDLE, at_most=12)
