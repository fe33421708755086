"""Floods, bursts, a reply of a million files, and more workers."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab.burp import Lab, Monitor
from lab.scripted_burp import ScriptedBurp
from lab.stack import Broker, Stack

from bench.figure import Figure
from bench.tools import load, megabytes, scratch_stack, timed

Settings = dict[str, Any]


def under_siege(real: Settings, queries: list[str]) -> Iterator[Figure]:
    """The worker may remember nothing, so that every browse really reads the manifest."""
    with scratch_stack() as stack, ThreadPoolExecutor() as threads:
        broker = stack.broker(pool=2, memory=0, **real).wait_ready()
        directories = [f"c:half:b:1:p:/srv/d{n:05d}" for n in range(500)]
        others = [
            threads.submit(load, broker.admin, queries, depth=1000, seconds=16),
            threads.submit(load, broker.admin, directories, connections=8, seconds=16),
        ]
        broker.wait_for_metrics(children_busy=2)
        small = load(broker.admin, [query.partition(":b:")[0] for query in queries], seconds=15)
        for other in others:
            other.result()
    what = "A small query, while one caller floods a pool of 2 and eight browse 500,000 files"
    yield Figure(f"{what}: median", small.median, "s", at_most=0.030)
    yield Figure("The same: 99th percentile", small.p99, "s")


def million_files(lab: Lab, real: Settings) -> Iterator[Figure]:
    query = "c:million:b:1:p:*"
    with scratch_stack() as stack:
        broker = stack.broker(pool=2, **real)
        with Monitor(lab.monitor_conf) as bare:
            broker.wait_ready()
            own = min(timed(bare.ask, query) for _ in range(2))
        ours = min(
            (load(broker.admin, [query], count=1) for _ in range(2)), key=lambda run: run.seconds
        )
        what = f"`p:*` of a million files, {ours.bytes / 1e6:.0f} MB"
        yield Figure(what, ours.seconds, "s", "bare child", own, at_most=1.5, cost=True)
        yield Figure(
            "The broker's peak memory meanwhile", megabytes(broker.pid, "VmHWM"), "MB", at_most=32
        )


def growing(stack: Stack, settings: Settings, counts: list[int]) -> Iterator[tuple[int, Broker]]:
    """A broker that has each of these numbers of workers in turn."""
    broker = stack.broker(pool=0)
    credentials = broker.add_key("worker", "worker", ["default"])
    for count in counts:
        while len(stack.daemons) <= count:
            stack.worker(credentials, **settings)
        yield count, broker.wait_ready(count * settings["pool"])


def bursts(real: Settings, queries: list[str]) -> Iterator[Figure]:
    with scratch_stack() as stack:
        for workers, broker in growing(stack, {**real, "pool": 4}, [1, 2]):
            for callers in (25, 50, 100, 1000):
                burst = load(
                    broker.admin, queries, connections=callers, count=callers, may_fail=True
                )
                what = (
                    f"Lost of {callers:,} callers at once on {workers} worker{'s' * (workers > 1)}"
                )
                what += f", done in {burst.seconds:.2f} s"
                yield Figure(what, callers - burst.count + burst.failed, "", at_most=0)


def scaling(
    kind: str, settings: Settings, queries: list[str], targets: dict[int, float]
) -> Iterator[Figure]:
    """Each run is long enough to include a child's rest, which keeps `c:` current."""
    with scratch_stack() as stack:
        rates = {}
        for workers, broker in growing(stack, {**settings, "pool": 2}, [1, 2, 4]):
            time.sleep(3)  # so that every run starts with all its children rested
            rates[workers] = load(broker.admin, queries, depth=64, seconds=12).rate
    for workers in (2, 4):
        yield Figure(
            f"{workers} workers of 2 children, {kind}",
            rates[workers],
            "/s",
            "1 worker",
            rates[1],
            at_least=targets.get(workers),
        )


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        clients = lab.fleet(100, 30)
        lab.huge("half", 500, 1000)
        lab.huge("million", 1000, 1000)
        queries = [f"c:{name}:b:{number}" for number in range(1, 31) for name in clients]
        real = lab.worker_settings
        yield from under_siege(real, queries)
        yield from million_files(lab, real)
        yield from bursts(real, queries)
        scripted = ScriptedBurp(stack.dir / "scripted", delay=0.020)
        yield from scaling("scripted to take 20 ms", scripted.settings, queries, {2: 1.9, 4: 3.6})
        yield from scaling("real burp on the same cores", real, queries, {})
