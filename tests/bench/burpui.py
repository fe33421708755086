"""Burp-UI's pages under `burp2`, under `parallel` with bui-monitor, and under `zmq`."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from lab.burp import Lab
from lab.burpui import BuiMonitor, BurpUI, local_burp, missing
from lab.host import wait_for
from lab.release import TODAY, Release
from lab.stack import Broker

from bench.figure import Figure
from bench.tools import scratch_stack, timed, wait_for_inventory

POOL, WORKERS, CONCURRENCY = 8, 2, 4
COUNTS = 100, 500, 1000
REPORT_PAUSE = 6

COLD = "20 clients not asked for before, 10 at a time, once `inventory_unread` is 0"
RESTARTED = "The same, but the worker then restarts and has one child ready"
REPORT, AGAIN = (
    "`clients/report`, the first time",
    f"`clients/report` again, {REPORT_PAUSE} s later",
)
RATES = {count: f"`client/stats`, `ab -c 10 -n {count}`" for count in COUNTS}
TAILS = {count: f"{what}: 99th percentile" for count, what in RATES.items()}

# The unit of each, and the least ratio to `parallel`.
ROWS = {
    **dict.fromkeys(RATES.values(), ("/s", 25)),
    **dict.fromkeys(TAILS.values(), ("s", 10)),
    COLD: ("/s", 40),
    RESTARTED: ("/s", 40),
    REPORT: ("s", 8),
    AGAIN: ("s", 40),
}


def restart_worker(broker: Broker) -> None:
    """Returns as soon as the new one has a child ready."""
    old = broker.worker_pid()
    assert old
    os.kill(old, signal.SIGTERM)
    wait_for("a new worker", lambda: broker.worker_pid() not in (old, None))
    wait_for("its first child", lambda: broker.metrics().get("children_ready"))


@contextlib.contextmanager
def serving(
    lab: Lab, backend: str, release: Release = TODAY, restarted: bool = False
) -> Iterator[BurpUI]:
    """All new, with every child warm and the worker's inventory read, but no page cached."""
    with scratch_stack() as stack, contextlib.ExitStack() as exits:
        sections = dict(local_burp(lab))
        if backend == "zmq":
            broker = stack.broker(pool=POOL, build=release.build, **lab.worker_settings)
            sections["ZMQ"] = {"credentials": broker.add_key("burp-ui")}
        elif backend == "parallel":
            monitor = exits.enter_context(BuiMonitor(stack.dir / "monitor", lab, POOL))
            sections["Parallel"] = {**monitor.section, "concurrency": CONCURRENCY}
        ui = BurpUI(stack.dir / "ui", backend, workers=WORKERS, worker_class="sync", **sections)
        ui.env["PYTHONPATH"] = str(release.python_path)
        with ui, ThreadPoolExecutor(POOL) as threads:
            if backend == "zmq":
                wait_for_inventory(broker.wait_ready())
            list(threads.map(ui.api, ["client/stats/monitor"] * 4 * POOL))
            if restarted:
                restart_worker(broker)
            yield ui


def ab(ui: BurpUI, route: str, count: int) -> tuple[float, float]:
    """The rate, and the 99th percentile."""
    command = ["ab", "-q", "-c10", f"-n{count}", "-HX-No-Cache: True", f"{ui.url}/api/{route}"]
    output = subprocess.check_output(command, text=True)
    if "Non-2xx" in output or not re.search(r"Failed requests: +0\n", output):
        raise RuntimeError(output)
    rate, p99 = re.findall(r"(?:Requests per second:|99%) +([\d.]+)", output)
    return float(rate), float(p99) / 1000


def cold_pages(ui: BurpUI, clients: list[str]) -> dict[str, float]:
    routes = [f"client/stats/{name}" for name in clients[:20]]
    with ThreadPoolExecutor(10) as threads:
        start = time.perf_counter()
        pages = list(threads.map(ui.api, routes))
        rate = len(routes) / (time.perf_counter() - start)
    if {len(page) for page in pages} != {30}:
        raise RuntimeError("Burp-UI left out some backups")
    return {COLD: rate}


def repeated_page(ui: BurpUI, clients: list[str]) -> dict[str, float]:
    """Call it after cold_pages, which has asked for this page once."""
    results = {}
    for count in COUNTS:
        results[RATES[count]], results[TAILS[count]] = ab(ui, f"client/stats/{clients[0]}", count)
    return results


def time_report(ui: BurpUI) -> float:
    def report() -> None:
        if sum(row["number"] for row in ui.api("clients/report")["backups"]) < 3000:
            raise RuntimeError("Burp-UI left out some clients")

    return timed(report)


def measure_backend(lab: Lab, backend: str, clients: list[str]) -> dict[str, float]:
    with serving(lab, backend) as ui:
        results = cold_pages(ui, clients) | repeated_page(ui, clients)
    if backend == "zmq":
        with serving(lab, backend, restarted=True) as ui:
            results[RESTARTED] = cold_pages(ui, clients)[COLD]
    else:
        results[RESTARTED] = results[COLD]  # the peers keep nothing that a restart would lose
    with serving(lab, backend) as ui:
        results[REPORT] = time_report(ui)
        if backend != "burp2":
            time.sleep(REPORT_PAUSE)
            results[AGAIN] = time_report(ui)
    return results


def measure() -> Iterator[Figure]:
    if reason := missing():
        print(f"Burp-UI is not measured: {reason}", file=sys.stderr)
        return
    with Lab() as lab:
        clients = lab.fleet(100, 30)
        results = {
            name: measure_backend(lab, name, clients) for name in ("zmq", "parallel", "burp2")
        }
    for peer in ("parallel", "burp2"):
        for what, (unit, target) in ROWS.items():
            if what in results[peer]:
                ours, theirs = results["zmq"][what], results[peer][what]
                yield Figure(
                    what,
                    ours,
                    unit,
                    f"`{peer}`",
                    theirs,
                    at_least=target if peer == "parallel" else None,
                )
