"""Large fleets with default settings, beside the last release. FLEET=200,400 sets the sizes."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator

from lab import release
from lab.brief_failures import SERVER_SETTINGS, call_timer, fail_briefly, lost_failures
from lab.burp import Lab
from lab.gauges import cpu_seconds_with_forks, megabytes
from lab.host import wait_for
from lab.library import Client
from lab.release import TODAY, Release
from lab.stack import Broker

from bench.figure import Figure, spell
from bench.tools import scratch_stack, timed

BACKUPS, FAILURES, LARGE = 2, 50, 10_000
QUIET, BACKING_UP, PAUSE = 60, 20, 3  # seconds
LAST_QUIET = 15  # the last release does the same in each idle second, so it needs no more
PATIENCE = 600

CHECK, QUERIES = "`check`", "queries to burp during a `check`"
IDLE, BUSY = "burp server's CPU, nobody asking", "burp server's CPU, one backup running"
FIRST, LATER = f"first `c:X` after {QUIET} s of quiet", f"`c:X` after {PAUSE} s or more, median"
SHOWN, MEMORY = "until a finished backup shows, slowest", "worker's peak memory"


class Fleet:
    """A burp server with `size` clones, and the clients `slow` and `quick` to back up."""

    def __init__(self, lab: Lab, size: int) -> None:
        self.lab, self.size = lab, size
        self.names = lab.fleet(size, BACKUPS)
        for name in ("slow", "quick"):
            lab.add_client(name)
            (lab.data / name / "file").write_text("x")
            lab.backup(name)
        for number in range(5000):  # many files, since burp sends its counters with each
            (lab.data / "slow" / str(number)).write_bytes(os.urandom(4096))
        lab.throttle("slow", 2)

    def cpu_share(self, seconds: float) -> float:
        """In percent of one core, and at least one tick of the kernel's clock."""
        before = cpu_seconds_with_forks(self.lab.server.pid)
        time.sleep(seconds)
        return max(cpu_seconds_with_forks(self.lab.server.pid) - before, 0.01) / seconds * 100

    def cpu_share_during_backup(self) -> float:
        with self.lab.running_client("slow", "-a", "b") as backup:
            wait_for("files to be sent", (self.lab.spool / "slow/working/changed").exists)
            share = self.cpu_share(BACKING_UP)
            assert backup.poll() is None, "the slow backup ended too soon"
        log = self.lab.spool / "slow/working/log"
        wait_for("it to fail", lambda: b"Backup failed" in log.read_bytes())
        call_timer(self.lab, "slow")
        return share

    def delay_until_shown(self, newest_backup: Callable[[], int]) -> float:
        self.lab.backup("quick")
        start, number = time.monotonic(), int(os.readlink(self.lab.spool / "quick/current")[:7])
        while newest_backup() != number and time.monotonic() < start + 60:
            time.sleep(0.5)
        return time.monotonic() - start


def settle(broker: Broker) -> None:
    """Waits for every child, and for the inventory if this release has one."""

    def is_settled() -> bool:
        time.sleep(0.2)
        metrics = broker.metrics()
        ready = metrics.get("children_ready", 0) >= metrics.get("children_wanted", 1)
        return ready and bool(metrics["upkeep_queries"]) and not metrics.get("inventory_unread")

    wait_for("the children and the inventory", is_settled, PATIENCE)


def check(fleet: Fleet, broker: Broker) -> tuple[float, int]:
    """Its time, and all the queries that burp got meanwhile."""

    def queries() -> int:
        metrics = broker.metrics()
        return int(metrics["burp_queries"] + metrics["upkeep_queries"])

    def run() -> None:
        limits = ["--warn=10000d", "--crit=10000d", f"--timeout={PATIENCE}"]
        line = broker.cli("check", *limits, timeout=PATIENCE).stdout
        if f" good={fleet.size + 3} " not in line:
            raise RuntimeError(f"check did not find every client good: {line[:500]}")

    time.sleep(PAUSE)  # past the age up to which a cached answer would do
    before = queries()
    return timed(run), queries() - before


def newest_in_health(client: Client) -> int:
    """From the whole fleet's rows, since a call that names the client might prompt a query."""
    rows = client.drain(client.submit_stream("health")).rows()
    return int(next(row for row in rows if row["name"] == "quick")["last_backup"]["number"])


def newest_in_list(client: Client) -> int:
    row = next(row for row in client.query("c:").json()["clients"] if row["name"] == "quick")
    finished = (backup for backup in row["backups"] if "current" in backup["flags"])
    return int(next(finished, {"number": 0})["number"])


def measure_release(fleet: Fleet, broker: Broker, each: Release) -> dict[str, float]:
    is_today = each == TODAY
    settle(broker)
    checks = [check(fleet, broker) for _ in range(3 if is_today else 1)]
    with Client(broker.admin, timeout=PATIENCE) as client:
        client.servers()
        idle = fleet.cpu_share(QUIET if is_today else LAST_QUIET)
        latencies = []
        for name in fleet.names[:: max(fleet.size // 5, 1)]:
            latencies.append(timed(lambda query: client.query(query).json(), f"c:{name}"))
            time.sleep(PAUSE)
        newest = newest_in_health if is_today else newest_in_list
        shown = max(fleet.delay_until_shown(lambda: newest(client)) for _ in range(2))
    return {
        CHECK: statistics.median(seconds for seconds, _ in checks),
        QUERIES: statistics.median(queries for _, queries in checks),
        IDLE: idle,
        FIRST: latencies[0],
        LATER: statistics.median(latencies),
        SHOWN: shown,
        BUSY: fleet.cpu_share_during_backup(),
        MEMORY: megabytes(broker.worker_pid() or 0, "VmHWM"),
    }


def count_lost_failures(lab: Lab, broker: Broker) -> int:
    names = [f"failing{number:02d}" for number in range(FAILURES)]
    for name in names:
        lab.add_client(name)
    with Client(broker.admin) as client:

        def is_listed() -> bool:
            time.sleep(0.5)
            return names[-1].encode() in client.drain(client.submit_stream("health")).data

        wait_for("the new clients to be listed", is_listed, PATIENCE)
        lost = lost_failures(client, fail_briefly(lab, names))
    for name, shown in lost.items():
        print(f"{name}: {shown}", file=sys.stderr)
    return len(lost)


def figures(size: int, now: dict[str, float], then: dict[str, float]) -> Iterator[Figure]:
    def compared(what: str, unit: str, least: float | None) -> Figure:
        title = f"{size:,} clients: {what}"
        return Figure(title, now[what], unit, release.LAST, then[what], at_least=least)

    def bounded(what: str, unit: str, most: float | None) -> Figure:
        title = f"{size:,} clients: {what} ({release.LAST}: {spell(then[what], unit)})"
        return Figure(title, now[what], unit, at_most=most)

    yield compared(CHECK, "s", 50)
    yield bounded(QUERIES, "", size / 50)
    yield compared(IDLE, "%", 10 if size >= LARGE else None)
    yield compared(BUSY, "%", 3 if size >= LARGE else None)
    yield bounded(FIRST, "s", None)
    yield bounded(LATER, "s", 0.05)
    yield bounded(SHOWN, "s", 15)
    yield bounded(MEMORY, "MB", 100)


def measure() -> Iterator[Figure]:
    if reason := release.missing():
        print(f"Large fleets are not measured: {reason}", file=sys.stderr)
        return
    last, checks = release.last(), {}
    for size in sorted(map(int, os.environ.get("FLEET", f"1000,{LARGE}").split(","))):
        with Lab(**SERVER_SETTINGS) as lab:
            fleet, results = Fleet(lab, size), {}
            for each in (last, TODAY):
                lab.restart()
                with scratch_stack() as stack:
                    broker = stack.broker(build=each.build, **lab.worker_settings)
                    results[each] = measure_release(fleet, broker, each)
                    if each == TODAY:
                        yield from figures(size, results[TODAY], results[last])
                        title = f"{size:,} clients: lost, of {FAILURES} failures deleted after 10 s"
                        yield Figure(title, count_lost_failures(lab, broker), "", at_most=0)
            checks[size] = results[TODAY][CHECK]
    least, most = min(checks), max(checks)
    if most > least:
        title, peer = f"`check` of {most:,} clients", f"of {least:,}"
        yield Figure(title, checks[most], "s", peer, checks[least], at_most=most / least, cost=True)
