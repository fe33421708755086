"""Scrapes of the exporter, at 1,000 clients, while burp is frozen."""

from __future__ import annotations

import os
import signal
import subprocess
import time
import urllib.request
from collections.abc import Iterator

from lab.burp import Lab
from lab.host import BUILD, free_port, wait_for
from lab.stack import Broker

from bench.figure import Figure
from bench.tools import scratch_stack, timed

CLIENTS, SCRAPE_SECONDS = 1000, 4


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
        broker = stack.broker(pool=4, **lab.worker_settings).wait_ready()
        yield measure_scrapes(lab, broker, names[-1])
