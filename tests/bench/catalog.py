"""find, history, diff and du, on a million entries in 30 backups and on 1,000 clients."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from lab.burp import Lab, Monitor
from lab.catalog_storage import Storage
from lab.catalog_usr import UsrTree
from lab.gauges import cpu_seconds, cpu_seconds_with_forks, megabytes
from lab.host import BUILD, children_of
from lab.library import Client
from lab.stack import Stack

from bench.catalog_peers import Plocate, Restic, Run, Search, burp_diff, burp_find, run
from bench.figure import Figure
from bench.tools import scratch_stack, timed, wait_for_inventory

ENTRIES = int(os.environ.get("CATALOG_ENTRIES", "1000000"))
BACKUPS = int(os.environ.get("CATALOG_BACKUPS", "30"))  # at least 3
CLIENTS = int(os.environ.get("CATALOG_CLIENTS", "1000"))
ENTRIES_EACH, BACKUPS_EACH = 1000, 3
BURP_BACKUPS, BURP_CLIENTS, RESTIC_ENTRIES, RESTIC_SNAPSHOTS = 2, 10, 20_000, 3

BY_NAME = Search("a name", "archive-0.pst", "archive-0.pst", r"/archive-0\.pst$")
BY_ENDING = Search("`*.pst`", "*.pst", "*.pst", r"\.pst$")
BY_PART = Search("a part of a name", "chive-", "*chive-*", "chive-[^/]*$")
SEARCHES = [BY_NAME, BY_ENDING, BY_PART]
HARD_PATTERNS = {"*.h": "many matches", "*[0-9].[p][s][t]": "no literal text to look up"}


class Cost(NamedTuple):
    seconds: float
    server_cpu: float


def cost_of(lab: Lab, work: Callable[..., object], *args: object) -> Cost:
    before = cpu_seconds_with_forks(lab.server.pid)
    return Cost(timed(work, *args), cpu_seconds_with_forks(lab.server.pid) - before)


def server_megabytes(lab: Lab) -> float:
    total = 0.0
    for pid in [lab.server.pid, *children_of(lab.server.pid)]:
        with contextlib.suppress(OSError, IndexError):  # it has just exited
            total += megabytes(pid, "VmRSS")
    return total


class Site:
    """A worker with the default settings, and an empty catalog."""

    def __init__(self, lab: Lab, stack: Stack) -> None:
        lab.restart()
        self.lab, self.broker = lab, stack.broker(**lab.worker_settings).wait_ready()
        wait_for_inventory(self.broker)
        self.client, self.worker = stack.client(self.broker.admin), self.broker.worker_pid() or 0
        self.small_queries: list[float] = []
        self.server_memory = [server_megabytes(lab)]

    def ask(self, method: str, name: str | None, params: dict[str, Any]) -> None:
        reply = self.client.drain(self.client.submit_stream(method, name, params))
        assert reply.status == "ok", reply.message
        assert b'"path":' in reply.data, f"{method} gave no results"
        assert b'"missing":' not in reply.data, reply.data[-500:]

    def median(self, method: str, name: str | None, params: dict[str, Any]) -> float:
        return statistics.median(timed(self.ask, method, name, params) for _ in range(21))

    def command(self, *args: object, times: int = 11) -> Run:
        return run([BUILD / "bin/burpmq", f"--creds={self.broker.admin}", *args], times)

    def catalogue(self, method: str, name: str | None, params: dict[str, Any]) -> Cost:
        """Asks something that must wait, and meanwhile an uncached small query every 20 ms."""
        with ThreadPoolExecutor() as threads, Client(self.broker.admin, max_age=0) as client:
            client.versions()
            waiting = threads.submit(cost_of, self.lab, self.ask, method, name, params)
            while not waiting.done():
                self.small_queries.append(timed(lambda: client.query("c:seed").json()))
                if len(self.small_queries) % 10 == 0:
                    self.server_memory.append(server_megabytes(self.lab))
                time.sleep(0.02)
        return waiting.result()

    def p99(self) -> float:
        return sorted(self.small_queries)[len(self.small_queries) * 99 // 100]

    def bytes_on_disk(self) -> int:
        """All of data_dir."""
        return sum(file.stat().st_blocks * 512 for file in self.broker.data_dir.rglob("*"))


@contextlib.contextmanager
def new_lab() -> Iterator[tuple[Lab, Stack]]:
    with Lab() as lab, scratch_stack() as stack:
        lab.fleet(0, 0)
        yield lab, stack


def paths_in_first(site: Site, backups: int, *args: object) -> set[bytes]:
    rows = map(json.loads, site.command("find", "--json", *args, times=1).lines)
    return {os.fsencode(row["path"]) for row in rows if row["backups"][0] <= backups}


class Machine:
    """The client `big` is catalogued: its first backup, those between, and then a new day's.

    The client `short` has only the first few, for burp to search.
    """

    def __init__(self, lab: Lab, stack: Stack, entries: int) -> None:
        tree, big, short = UsrTree(entries), Storage(lab, "big"), Storage(lab, "short")
        self.entries = len(tree.entries)  # of all backups
        for number in range(1, BACKUPS):
            manifest = tree.manifest()
            for storage in [big, short] if number <= BURP_BACKUPS else [big]:
                storage.add(number, tree.now, manifest)
            self.busy_path = tree.next_day()[2]
            self.entries += len(tree.entries)
        manifest, self.paths = tree.manifest(), list(tree.entries)

        self.site = site = Site(lab, stack)
        self.first = site.catalogue("du", "big", {"backup": 1})
        self.between = site.catalogue("history", "big", {"path": self.busy_path})
        big.add(BACKUPS, tree.now, manifest)
        site.client.set(max_age=0).query("c:big").json()
        site.client.set(max_age=2)
        before = cpu_seconds(site.worker)
        self.last = site.catalogue("du", "big", {"backup": BACKUPS})
        self.worker_cpu = cpu_seconds(site.worker) - before

    def find(self, pattern: str, times: int = 11) -> Run:
        return self.site.command("find", "--client=big", pattern, times=times)

    def diff(self) -> Run:
        return self.site.command("diff", "big", 1, 2, times=5)

    def totals(self) -> dict[tuple[str, str], float]:
        """What should grow no faster than the data."""
        filling = self.first.seconds + self.between.seconds + self.last.seconds
        return {
            ("cataloguing every backup", "s"): filling,
            ("disk space", "MB"): self.site.bytes_on_disk() / 1e6,
            **{(f"`find` {s.what}", "s"): self.find(s.pattern).seconds for s in SEARCHES},
            ("a day's `diff`", "s"): self.diff().seconds,
            ("the worker's peak memory", "MB"): megabytes(self.site.worker, "VmHWM"),
        }


def cataloguing(machine: Machine) -> Iterator[Figure]:
    site, last = machine.site, machine.last
    with Monitor(site.lab.monitor_conf) as child:
        child.ask("c:short")
        bare = sorted(cost_of(site.lab, child.ask, "c:short:b:2:p:*") for _ in range(3))[1]
    peer = "bare child's `p:*`"
    for what, seconds in (
        (f"Cataloguing the first backup, of {ENTRIES:,} entries", machine.first.seconds),
        (f"Each of the next {BACKUPS - 2}, on average", machine.between.seconds / (BACKUPS - 2)),
        (f"A new day's, with {BACKUPS - 1} in the catalog", last.seconds),
    ):
        yield Figure(what, seconds, "s", peer, bare.seconds, at_most=1.5, cost=True)
    yield Figure("That day: the worker's CPU", machine.worker_cpu, "s")
    what = "That day: the burp server's CPU"
    yield Figure(what, last.server_cpu, "s", peer, bare.server_cpu, cost=True)
    what = f"The burp server's CPU for all {BACKUPS}"
    yield Figure(what, sum(c.server_cpu for c in (machine.first, machine.between, last)), "s")
    what, memory = "The burp server's peak memory, in all its processes", site.server_memory
    yield Figure(what, max(memory), "MB", "before", memory[0], cost=True)
    yield Figure("Small queries meanwhile, 99th percentile", site.p99(), "s", at_most=0.050)
    what = "Disk space for an entry of a backup"
    yield Figure(what, site.bytes_on_disk() / machine.entries, "bytes", at_most=6)


def finding(machine: Machine, stack: Stack) -> Iterator[Figure]:
    restic_entries = min(ENTRIES, RESTIC_ENTRIES)
    restic = Restic(stack.dir, restic_entries, RESTIC_SNAPSHOTS)
    plocate = Plocate(stack.dir, machine.paths)
    login = run(machine.site.lab.client_command("monitor", "-C", "short", "-a", "l"), 3).seconds
    for search in SEARCHES:
        ours, burp = machine.find(search.pattern), burp_find(machine.site.lab, "short", search)
        found = paths_in_first(machine.site, BURP_BACKUPS, "--client=big", search.pattern)
        assert found == set(burp.lines), f"burp finds other paths for {search.pattern}"
        what = f"`burpmq find` {search.what} in {BACKUPS} backups, {len(found):,} found"
        peer = f"`burp -a l -r -b all`, scaled from {BURP_BACKUPS} backups"
        scaled = login + (burp.seconds - login) * BACKUPS / BURP_BACKUPS
        yield Figure(what, ours.seconds, "s", peer, scaled, at_least=1000)
        peer = f"`restic find`, scaled from {RESTIC_SNAPSHOTS} snapshots of {restic_entries:,}"
        scaled = restic.find(search) * machine.entries / (restic_entries * RESTIC_SNAPSHOTS)
        yield Figure("The same", ours.seconds, "s", peer, scaled)
        peer = "plocate, in the newest backup alone"
        yield Figure("The same", ours.seconds, "s", peer, plocate.find(search))
    for pattern, why in HARD_PATTERNS.items():
        ours = machine.find(pattern, times=3)
        what = f"`burpmq find '{pattern}'`: {why}, {len(ours.lines):,} lines"
        yield Figure(what, ours.seconds, "s")


def comparing(machine: Machine) -> Iterator[Figure]:
    site = machine.site
    ours, burp = machine.diff(), burp_diff(site.lab, "short")
    rows = map(json.loads, site.command("diff", "--json", "big", 1, 2, times=1).lines)
    changed = {os.fsencode(row["path"]) for row in rows if "path" in row}
    assert changed, "diff gave no results"
    assert changed <= set(burp.lines), "burp, which also lists folders, finds other changes"
    what = f"`burpmq diff` of a day, {len(changed):,} changes"
    yield Figure(what, ours.seconds, "s", "`burp -a d`", burp.seconds, at_least=20)
    wide = site.command("diff", "big", 1, BACKUPS, times=1)
    yield Figure(
        f"`burpmq diff` of {BACKUPS - 1} days, {len(wide.lines):,} lines", wide.seconds, "s"
    )
    questions: list[tuple[str, str, dict[str, Any]]] = [
        ("`history`", "history", {"path": machine.busy_path}),
        ("`du` of the root", "du", {"backup": BACKUPS}),
        ("`du` of the root against the first", "du", {"backup": BACKUPS, "against": 1}),
    ]
    for what, method, params in questions:
        seconds = site.median(method, "big", params)
        yield Figure(f"{what}, through the library", seconds, "s", at_most=0.020)
    deep = site.median("du", "big", {"backup": BACKUPS, "depth": 5})
    yield Figure("`du` five levels deep, through the library", deep, "s")
    yield Figure("The worker's peak memory", megabytes(site.worker, "VmHWM"), "MB", at_most=300)


def one_machine() -> Iterator[Figure]:
    with new_lab() as (lab, stack):
        tenth = Machine(lab, stack, ENTRIES // 10).totals()
    with new_lab() as (lab, stack):
        machine = Machine(lab, stack, ENTRIES)
        whole = machine.totals()
        yield from cataloguing(machine)
        yield from finding(machine, stack)
        yield from comparing(machine)
    for (what, unit), value in whole.items():
        label, peer = f"{ENTRIES:,} entries: {what}", f"{ENTRIES // 10:,}"
        yield Figure(label, value, unit, peer, tenth[what, unit], at_most=10, cost=True)


def fleet(clients: int) -> tuple[dict[tuple[str, str], float], float, float]:
    """Its totals, burp's time to search it, and the 99th percentile of small queries."""
    with new_lab() as (lab, stack):
        names = [f"client{n:04d}" for n in range(clients)]
        for at, name in enumerate(names):
            tree, storage = UsrTree(ENTRIES_EACH, skip=at * ENTRIES_EACH), Storage(lab, name)
            for number in range(1, BACKUPS_EACH + 1):
                storage.add(number, tree.now, tree.manifest())
                tree.next_day()
        site = Site(lab, stack)
        filling = site.catalogue("find", None, {"pattern": BY_ENDING.pattern})
        found = site.command("find", "--json", BY_ENDING.pattern)
        assert len(found.lines) == clients, "each client has one such file"
        totals = {
            (f"`burpmq find` {BY_ENDING.what}", "s"): found.seconds,
            ("cataloguing every backup", "s"): filling.seconds,
            ("disk space", "MB"): site.bytes_on_disk() / 1e6,
            ("the worker's peak memory", "MB"): megabytes(site.worker, "VmHWM"),
        }
        # An occasional search finds that every client's list of backups is older than max_age.
        fresh = site.command("find", "--max-age=0", BY_ENDING.pattern, times=5)
        totals["that search with `--max-age 0`", "s"] = fresh.seconds
        each = statistics.mean(burp_find(lab, n, BY_ENDING).seconds for n in names[:BURP_CLIENTS])
        return totals, each * clients, site.p99()


def many_machines() -> Iterator[Figure]:
    tenth, _, _ = fleet(CLIENTS // 10)
    whole, burp, p99 = fleet(CLIENTS)
    what = f"`burpmq find` in {CLIENTS:,} clients of {BACKUPS_EACH} backups of {ENTRIES_EACH:,}"
    peer = f"`burp -a l -r -b all` for each in turn, scaled from {BURP_CLIENTS}"
    yield Figure(what, whole[f"`burpmq find` {BY_ENDING.what}", "s"], "s", peer, burp)
    yield Figure(
        "Small queries while those are catalogued, 99th percentile", p99, "s", at_most=0.05
    )
    for (what, unit), value in whole.items():
        label, peer = f"{CLIENTS:,} clients: {what}", f"{CLIENTS // 10:,}"
        yield Figure(label, value, unit, peer, tenth[what, unit], at_most=10, cost=True)


def measure() -> Iterator[Figure]:
    yield from one_machine()
    yield from many_machines()
