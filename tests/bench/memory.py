"""Reading a finished backup once: its file index, and its stats."""

from __future__ import annotations

import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from lab.burp import Lab, Monitor
from lab.gauges import megabytes
from lab.host import wait_for
from lab.library import Client
from lab.stack import Broker, Stack

from bench.figure import Figure
from bench.tools import Load, load, scratch_stack, timed, wait_for_inventory

BUDGET_MB = 8


def new_broker(stack: Stack, lab: Lab, **settings: Any) -> Broker:
    broker = stack.broker(pool=4, **lab.worker_settings, **settings).wait_ready()
    wait_for_inventory(broker)
    return broker


def restarted_broker(stack: Stack, lab: Lab, clients: list[str]) -> Broker:
    """With a whole inventory and an empty cache. Unasked, the worker reads old backups slowly."""
    broker = stack.broker(pool=4, **lab.worker_settings).wait_ready()
    with Client(broker.admin, timeout=600) as client:
        client.drain(client.submit_stream("health"))  # or figures would come before their listing
        for name in clients:
            client.call("backups", name).json()
    wait_for_inventory(broker)
    broker.stop()
    wait_for_inventory(broker.start().wait_ready())
    return broker


def build_index(broker: Broker, name: str) -> tuple[float, int]:
    """The seconds and the bytes that it takes. A path with a newline waits for the index."""
    before = broker.metrics()["memory_bytes"]
    with Client(broker.admin) as client:
        taken = timed(lambda: client.query(f"c:{name}:b:1:p:/\n/").json())
    return taken, broker.metrics()["memory_bytes"] - before


def index_under_watch(broker: Broker, name: str, small: list[str]) -> tuple[float, int, float]:
    """As build_index, and the 99th percentile of small queries meanwhile, one each 10 ms."""
    times: list[float] = []
    with ThreadPoolExecutor() as threads, Client(broker.admin, max_age=0) as client:
        client.versions()
        building = threads.submit(build_index, broker, name)
        while not building.done():
            times.append(timed(lambda: client.query(small[len(times) % len(small)]).json()))
            time.sleep(0.01)
    return *building.result(), sorted(times)[len(times) * 99 // 100]


def first_after_restart(broker: Broker, query: str) -> float:
    broker.stop()
    wait_for_inventory(broker.start().wait_ready())
    with Client(broker.admin) as client:
        client.versions()
        return timed(lambda: client.query(query).json())


def with_browse_cache(directories: list[str]) -> float:
    """burp's own remedy, with which each child keeps the last tree that it has read."""
    with Lab(monitor_browse_cache=1) as lab:
        lab.fleet(0, 0)
        lab.huge("million", 1000, 1000)
        with Monitor(lab.monitor_conf) as bare:
            bare.ask(directories[0])
            return statistics.median(timed(bare.ask, query) for query in directories[1:])


def browsing(lab: Lab, clients: list[str]) -> Iterator[Figure]:
    lab.huge("tenth", 100, 1000)
    lab.huge("million", 1000, 1000)
    directories = [f"c:million:b:1:p:/srv/d{n:05d}" for n in range(0, 1000, 5)]
    with scratch_stack() as stack, Monitor(lab.monitor_conf) as bare:
        broker = new_broker(stack, lab)
        own_directory = statistics.median(timed(bare.ask, query) for query in directories[:3])
        own_whole = timed(bare.ask, "c:million:b:1:p:*")
        small = [f"c:{name}" for name in clients]
        load(broker.admin, small, count=len(small))  # or their replies would count as the index
        tenth_time, tenth_size, _ = index_under_watch(broker, "tenth", small)
        taken, size, p99 = index_under_watch(broker, "million", small)
        listing = load(broker.admin, directories, count=len(directories), max_age=2).median
        peak = megabytes(broker.worker_pid() or 0, "VmHWM")
        restarted = statistics.median(first_after_restart(broker, q) for q in directories[:3])
    yield Figure(
        "A directory of 1,000 in a million files, once indexed",
        listing,
        "s",
        "bare child",
        own_directory,
        at_least=200,
    )
    cached = with_browse_cache(directories)
    yield Figure(
        "That directory again", listing, "s", "bare child with `monitor_browse_cache`", cached
    )
    yield Figure(
        "The first directory after a restart",
        restarted,
        "s",
        "bare child",
        own_directory,
        at_least=10,
    )
    yield Figure(
        "Indexing those", taken, "s", "bare child's `p:*`", own_whole, at_most=1.5, cost=True
    )
    yield Figure("Small queries meanwhile, 99th percentile", p99, "s", at_most=0.030)
    yield Figure("The worker's peak memory", peak, "MB")
    yield Figure(
        "Indexing a million files: time", taken, "s", "100,000", tenth_time, at_most=10, cost=True
    )
    yield Figure(
        "The same: memory", size / 1e6, "MB", "100,000", tenth_size / 1e6, at_most=10, cost=True
    )


def real_tree(lab: Lab) -> Iterator[Figure]:
    """burp's own scan of /usr, which is a manifest without the checksums, stands for a backup."""
    lab.add_client("usr", include="/usr")
    lab.clone("seed", "scan", 1)
    with lab.running_client("usr", "-a", "b"):
        scan = lab.spool / "usr/working/phase1.gz"
        wait_for("burp's scan of /usr", scan.exists, 600)
        shutil.copy(scan, lab.manifest("scan"))
    with scratch_stack() as stack:
        broker = new_broker(stack, lab)
        _, size = build_index(broker, "scan")
        files = stack.client(broker.admin).query("c:scan:b:1:p:*").data.count(b'"mtime":')
    yield Figure(f"The index of /usr, {files:,} entries", size / files, "bytes each", at_most=40)


class Passes(NamedTuple):
    first: Load
    second: Load
    asked: int  # in the second
    kept: float


def two_passes(broker: Broker, clients: list[str]) -> Passes:
    queries = [f"c:{name}:b:{n}:l:backup_stats" for name in clients for n in range(1, 31)]
    first = load(broker.admin, queries, depth=256, count=len(queries), max_age=2)
    time.sleep(2)  # for max_age to pass
    before = broker.metrics()
    second = load(broker.admin, queries, depth=256, count=len(queries), max_age=2)
    asked = broker.metrics()["burp_queries"] - before["burp_queries"]
    return Passes(first, second, asked, before["memory_bytes"] / 1e6)


def stats(lab: Lab, clients: list[str]) -> Iterator[Figure]:
    with scratch_stack() as stack:
        hundred = two_passes(restarted_broker(stack, lab, clients), clients)
    yield Figure(
        "A second pass over 3,000 backups' stats",
        hundred.second.seconds,
        "s",
        "the first",
        hundred.first.seconds,
        at_least=10,
    )
    yield Figure("Its queries to burp, for 100 clients", hundred.asked, "", at_most=110)

    clients = [*clients, *(f"more{n:04d}" for n in range(900))]
    for name in clients[100:]:
        lab.clone("seed", name, 30)
    with scratch_stack() as stack:
        thousand = two_passes(restarted_broker(stack, lab, clients), clients)
        for what, ours, theirs in (
            ("first", thousand.first, hundred.first),
            ("second", thousand.second, hundred.second),
        ):
            yield Figure(
                f"The {what} pass at 1,000 clients",
                ours.seconds,
                "s",
                "100",
                theirs.seconds,
                at_most=10,
                cost=True,
            )
        yield Figure(
            "Memory kept at 1,000 clients",
            thousand.kept,
            "MB",
            "100",
            hundred.kept,
            at_most=10,
            cost=True,
        )


def peak_over_logs(lab: Lab, clients: list[str], budget: int) -> float:
    queries = [f"c:{name}:b:{n}:l:backup" for name in clients for n in range(1, 31)]
    with scratch_stack() as stack:
        broker = new_broker(stack, lab, memory=budget * 10**6)
        load(broker.admin, queries, depth=16, count=len(queries))
        return megabytes(broker.worker_pid() or 0, "VmHWM")


def budget(lab: Lab, clients: list[str]) -> Iterator[Figure]:
    """All the logs would take twice the budget."""
    more = peak_over_logs(lab, clients, BUDGET_MB) - peak_over_logs(lab, clients, 0)
    what = f"Peak memory over 3,000 logs with `memory` at {BUDGET_MB} MB, above that with none"
    yield Figure(what, more, "MB", at_most=BUDGET_MB)


def measure() -> Iterator[Figure]:
    with Lab() as lab:
        clients = lab.fleet(100, 30)
        yield from browsing(lab, clients)
        yield from real_tree(lab)
        yield from budget(lab, clients)
        yield from stats(lab, clients)
