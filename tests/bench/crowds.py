"""Floods, bursts, very large replies, and more workers."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab.burp import Lab, Monitor
from lab.gauges import megabytes
from lab.host import BUILD
from lab.scripted_burp import ScriptedBurp
from lab.stack import Broker, Stack, peak_memory

from bench.figure import Figure
from bench.memory import build_index
from bench.tools import load, scratch_stack, timed

Settings = dict[str, Any]


def flood(real: Settings, queries: list[str]) -> Iterator[Figure]:
    """The worker may cache nothing, so that every browse really reads the manifest."""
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


def wide_directory(real: Settings, small: list[str]) -> Iterator[Figure]:
    path = "/srv/d00000"
    query = f"c:wide:b:1:p:{path}"
    with scratch_stack() as stack, ThreadPoolExecutor() as threads:
        broker = stack.broker(pool=2, **real).wait_ready()
        build_index(broker, "wide")
        size = load(broker.admin, [query], count=1, max_age=2).bytes / 1e6
        crowd = threads.submit(load, broker.admin, [query], connections=12, seconds=20, max_age=2)
        during = load(broker.admin, small, seconds=20)
        listings = crowd.result().count
        worker_peak = megabytes(broker.worker_pid() or 0, "VmHWM")
        ls_peak = peak_memory(broker.admin, "ls", "wide", 1, path) / 1e6
    what = "A small query, while 12 callers list an indexed directory of 500,000"
    yield Figure(f"{what}: 99th percentile", during.p99, "s", at_most=0.050)
    yield Figure("The slowest small query", during.slowest, "s")
    yield Figure(f"The worker's peak memory, after {listings} such listings", worker_peak, "MB")
    what = "`burpmq ls` of that directory, peak memory"
    yield Figure(what, ls_peak, "MB", "the reply", size, at_most=1.2, cost=True)


def list_recursively(broker: Broker, name: str) -> None:
    command = [BUILD / "bin/burpmq", "--creds", broker.admin, "ls", "--recursive", name, "1"]
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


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
        build_index(broker, "million")
        walk = min(timed(list_recursively, broker, "million") for _ in range(2))
        what = "`ls --recursive` of a million indexed files"
        yield Figure(what, walk, "s", "bare child's `p:*`", own)
        peak = peak_memory(broker.admin, "ls", "--recursive", "million", 1) / 1e6
        yield Figure("That command's peak memory", peak, "MB")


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
        lab.huge("wide", 1, 500_000)
        lab.huge("million", 1000, 1000)
        queries = [f"c:{name}:b:{number}" for number in range(1, 31) for name in clients]
        real = lab.worker_settings
        yield from flood(real, queries)
        yield from wide_directory(real, [f"c:{name}" for name in clients])
        yield from million_files(lab, real)
        yield from bursts(real, queries)
        scripted = ScriptedBurp(stack.dir / "scripted", delay=0.020)
        yield from scaling("scripted to take 20 ms", scripted.settings, queries, {2: 1.9, 4: 3.6})
        yield from scaling("real burp on the same cores", real, queries, {})
