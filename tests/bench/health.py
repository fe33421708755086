"""`check` over 1,000 clients beside a stall-free child, and scrapes while burp is frozen."""

from __future__ import annotations

import os
import signal
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator

from lab.burp import Lab, Monitor
from lab.host import BUILD, free_port, wait_for
from lab.stack import Broker

from bench.figure import Figure
from bench.tools import SHIM, scratch_stack, timed

CLIENTS, ROUNDS, SCRAPE_SECONDS = 1000, 3, 4


def check(broker: Broker) -> None:
    """With --max-age 0, as if minutes had passed since the last."""
    line = broker.cli("check", "--max-age=0", "--warn=10000d", "--crit=10000d").stdout
    if f" good={CLIENTS + 1} " not in line:
        raise RuntimeError(f"check did not find every client good: {line}")


def scrape(port: int) -> bytes:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=60) as page:
        return bytes(page.read())


def slowest_scrape(port: int) -> float:
    end, slowest = time.monotonic() + SCRAPE_SECONDS, 0.0
    while time.monotonic() < end:
        slowest = max(slowest, timed(scrape, port))
        time.sleep(0.1)
    return slowest


def measure_scrapes(lab: Lab, broker: Broker, last_client: str) -> Figure:
    port = free_port()

    def has_surveyed() -> bool:
        try:
            return last_client.encode() in scrape(port)
        except OSError:
            return False

    # A short pause between surveys, so that one is waiting for the frozen server.
    options = [f"--listen=127.0.0.1:{port}", f"--creds={broker.admin}", "--max-age=1"]
    with subprocess.Popen([str(BUILD / "bin/burpmq"), "exporter", *options]) as exporter:
        try:
            wait_for("the exporter's first survey", has_surveyed)
            running = slowest_scrape(port)
            os.killpg(lab.server.pid, signal.SIGSTOP)
            frozen = slowest_scrape(port)
        finally:
            os.killpg(lab.server.pid, signal.SIGCONT)
            exporter.terminate()
    return Figure(
        "The slowest scrape while burp is frozen", frozen, "s", "while it runs", running, cost=True
    )


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        names = lab.fleet(CLIENTS, 3)
        lab.restart()
        broker = stack.broker(pool=4, **lab.worker_settings)
        with Monitor(lab.monitor_conf, SHIM) as child:
            child.ask("c:")
            broker.wait_ready()
            floor = statistics.median(
                sum(timed(child.ask, f"c:{name}") for name in names) for _ in range(ROUNDS)
            )
        cold = timed(check, broker)
        repeated = statistics.median(timed(check, broker) for _ in range(ROUNDS))
        peer = "a `c:X` each, bare child with the shim"
        for what, seconds in (("cold", cold), ("repeated", repeated)):
            title = f"`check` of {CLIENTS:,} clients, {what}"
            yield Figure(title, seconds, "s", peer, floor, at_most=3, cost=True)
        yield measure_scrapes(lab, broker, names[-1])
