"""bui-monitor's protocol from 16 Python threads, to the gateway and to bui-monitor, pools of 8."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from lab.burp import Lab, Monitor
from lab.burpui import PASSWORD, BuiMonitor, missing
from lab.legacy import Caller, plain_settings

from bench.figure import Figure
from bench.tools import scratch_stack, timed

POOL, THREADS, ROUNDS, SECONDS = 8, 16, 3, 2.0
LISTING = "c:big:b:1:p:*"


def ask(caller: Caller, query: str, cache: bool) -> bytes:
    answer = caller.query(query, cache=cache, timeout=300)
    if answer.code != "OK":
        raise RuntimeError(f"{query}: {answer}")
    return answer.body


def rate(caller: Caller, queries: Sequence[str], cache: bool) -> float:
    """Each thread has queries of its own, so that none are merged."""

    def work(thread: int) -> int:
        own, count = queries[thread::THREADS], 0
        while time.perf_counter() < start + SECONDS:
            ask(caller, own[count % len(own)], cache)
            count += 1
        return count

    with ThreadPoolExecutor(THREADS) as threads:
        start = time.perf_counter()
        return sum(threads.map(work, range(THREADS))) / (time.perf_counter() - start)


def rates(callers: Sequence[Caller], queries: Sequence[str], cache: bool) -> list[float]:
    """The median for each, of rounds that they take in turn. The first round only warms up."""
    rounds = [[rate(caller, queries, cache) for caller in callers] for _ in range(ROUNDS + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:])]


def measure() -> Iterator[Figure]:
    if reason := missing():
        print(f"The gateway is not measured: {reason}", file=sys.stderr)
        return
    with Lab() as lab, scratch_stack() as stack:
        lists = [f"c:{name}" for name in lab.fleet(100, 30)]
        lab.huge("big", 24, 1000)
        broker = stack.broker(pool=POOL, **lab.worker_settings, **plain_settings())
        with BuiMonitor(stack.dir / "monitor", lab, POOL) as monitor:
            callers = broker.wait_ready().caller(), Caller(monitor.port, PASSWORD)
            for what, queries, cache, target in [
                ("Uncached `c:X`", lists, False, 5),
                ("Cached `c:X`", lists[:THREADS], True, 1),
            ]:
                ours, theirs = rates(callers, queries, cache)
                yield Figure(what, ours, "/s", "bui-monitor", theirs, at_least=target)

            # Once each, so that burp is asked and nothing is remembered.
            ours, theirs = (timed(ask, caller, LISTING, False) for caller in callers)
            size = len(ask(callers[0], LISTING, True)) / 1e6
            yield Figure(
                f"A listing of {size:.1f} MB", ours, "s", "bui-monitor", theirs, at_least=50
            )
        with Monitor(lab.monitor_conf) as bare:
            own = min(timed(bare.ask, LISTING) for _ in range(3))
        yield Figure("The listing again", ours, "s", "bare child", own, cost=True)
