"""One host, 100 clients of 30 backups, beside a bare burp child and a bare relay."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterator

from lab.burp import Lab, Monitor
from lab.host import BUILD, free_port

from bench.figure import Figure
from bench.tools import SHIM, load, megabytes, scratch_stack, timed

DEPTH, PIPELINED, ROUNDS = 256, 100_000, 5


def bare_relay(reply_size: int) -> float:
    arguments = [f"tcp://127.0.0.1:{free_port()}", DEPTH, PIPELINED, reply_size]
    return float(subprocess.check_output([BUILD / "bench/bare_relay", *map(str, arguments)]))


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        clients = lab.fleet(100, 30)
        queries = [
            f"c:{name}:b:{number}:l:backup_stats" for number in range(1, 31) for name in clients
        ]
        lists = [f"c:{name}" for name in clients]
        broker = stack.broker(pool=4, **lab.worker_settings)
        with Monitor(lab.monitor_conf) as bare, Monitor(lab.monitor_conf, SHIM) as unstalled:
            broker.wait_ready()
            floor = statistics.median(timed(unstalled.ask, query) for query in lists * 10)
            list_time = statistics.median(timed(bare.ask, "c:") for _ in range(50))
            times = [timed(bare.ask, query) for query in lists]
            stats_times = [timed(bare.ask, query) for query in queries[:100]]
            reply_size = len(bare.ask(lists[0]))

        # No client is connected, so nothing else shares libzmq's pages with these two.
        pids = [broker.pid, broker.worker_pid() or 0]
        idle = sum(megabytes(pid, "Pss") for pid in pids)

        one = load(broker.admin, lists, count=2000)
        yield Figure(
            "An uncached `c:X`, median",
            one.median,
            "s",
            "bare child",
            statistics.median(times),
            at_least=20,
        )
        yield Figure(
            "An uncached `c:X`, 99th percentile", one.p99, "s", "bare child", sorted(times)[98]
        )

        yield Figure(
            "The median again", one.median, "s", "bare child with the shim", floor, cost=True
        )
        listing = load(broker.admin, ["c:"], count=2000).median
        yield Figure("An uncached `c:`, median", listing, "s", "bare child", list_time, at_least=20)

        many = load(broker.admin, queries, depth=16, count=len(queries))
        yield Figure(
            "Uncached `backup_stats`, pool of 4",
            many.rate,
            "/s",
            "bare child",
            len(stats_times) / sum(stats_times),
            at_least=25,
        )

        ours, bare_rates = [], []
        load(broker.admin, lists, depth=16, count=len(lists))
        for _ in range(ROUNDS):
            ours.append(load(broker.admin, lists, depth=DEPTH, count=PIPELINED, max_age=60).rate)
            bare_rates.append(bare_relay(reply_size))
        yield Figure(
            "Remembered `c:X`, pipelined",
            statistics.median(ours),
            "/s",
            "bare CURVE relay",
            statistics.median(bare_rates),
            at_least=0.5,
        )
        yield Figure("Broker and worker when idle, PSS", idle, "MB", at_most=12)
