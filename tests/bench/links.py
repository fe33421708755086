"""Large replies on a slow link and on loopback, beside the last release. FLEET=500 is quicker."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator

from lab import release
from lab.burp import Lab
from lab.catalog_storage import Storage
from lab.catalog_usr import UsrTree
from lab.host import wait_for
from lab.network import Host, Network, NoNamespaces
from lab.release import TODAY, Release
from lab.stack import Stack

from bench.figure import Figure
from bench.tools import Load, load, scratch_stack

MEGABITS, DELAY_MS = 10, 25  # each way
LISTING, ENTRIES = "c:usr:b:1:p:*", 21_500
ROUNDS = 12  # on loopback. It is even, so that each release goes first equally often
CACHED = 600  # as max_age

PYTHON = """if True:
    import burpmq, statistics, sys, time
    client, times = burpmq.Client(sys.argv[1], max_age=600), []
    for _ in range(int(sys.argv[3])):
        start = time.perf_counter()
        client.query_raw(sys.argv[2])
        times.append(time.perf_counter() - start)
    print(statistics.median(times))
"""


class Installation:
    """One release's worker at the site, which serves a broker there and one at the centre."""

    def __init__(self, of: Release, stack: Stack, lab: Lab, site: Host, centre: Host) -> None:
        self.release, self.site = of, site
        port, state_dir = 11112 + (of is TODAY), stack.dir / f"state-{of is TODAY}"
        near, far = (
            stack.broker(
                build=of.build,
                prefix=host.prefix,
                pool=0,
                listen=f"tcp://{host.address}:{port}",
                state_dir=state_dir,
            )
            for host in (site, centre)
        )
        far.admin = near.add_key("far", "admin", endpoints=[far.endpoint])
        key = near.add_key("worker", "worker", endpoints=[near.endpoint, far.endpoint])
        stack.worker(key, build=of.build, prefix=site.prefix, pool=2, **lab.worker_settings)
        self.brokers = near, far
        self.routes = {
            "worker's link": (centre, far.admin),
            "client's link": (centre, near.admin),
            "loopback": (site, near.admin),
        }

    def is_ready(self) -> bool:
        """And has read its inventory, which would otherwise compete with what is measured."""
        return all(
            metrics.get("children_ready") == 2 and not metrics.get("inventory_unread")
            for metrics in (broker.metrics() for broker in self.brokers)
        )

    def ask(self, route: str, query: str, count: int, max_age: float, depth: int = 1) -> Load:
        """With the release's own library."""
        host, credentials = self.routes[route]
        prefix = [*host.prefix, "env", f"LD_LIBRARY_PATH={self.release.build}/lib"]
        return load(credentials, [query], count=count, max_age=max_age, depth=depth, prefix=prefix)

    def time_in_c(self, query: str, count: int) -> float:
        return self.ask("loopback", query, count, CACHED).median

    def time_in_python(self, query: str, count: int) -> float:
        command = [sys.executable, "-c", PYTHON, str(self.brokers[0].admin), query, str(count)]
        env = {**os.environ, "PYTHONPATH": str(self.release.python_path)}
        return float(subprocess.check_output([*self.site.prefix, *command], env=env))

    def rate(self, query: str) -> float:
        return self.ask("loopback", query, 6000, CACHED, depth=100).rate


Pair = list[Installation]  # today's, and the last release's


def on_loopback(pair: Pair, what: str, unit: str, work: Callable[[Installation], float]) -> Figure:
    values: dict[Installation, list[float]] = {each: [] for each in pair}
    for number in range(ROUNDS):
        for each in pair[:: (-1) ** number]:
            values[each].append(work(each))
    now, then = (statistics.median(values[each]) for each in pair)
    return Figure(f"{what}, loopback", now, unit, release.LAST, then, at_most=1.1, cost=True)


def large_reply(pair: Pair, what: str, query: str) -> Iterator[Figure]:
    """Over the slow link burp is asked each time, and on loopback the reply is cached."""
    what += f" of {pair[0].ask('loopback', query, 1, 0).bytes / 1e6:.1f} MB"
    for route in ("worker's link", "client's link"):
        now, then = (each.ask(route, query, 3, max_age=0).median for each in pair)
        yield Figure(f"{what}, slow {route}", now, "s", release.LAST, then, at_least=5)
    yield on_loopback(pair, f"{what}, C", "s", lambda each: each.time_in_c(query, 9))


def small_replies(pair: Pair) -> Iterator[Figure]:
    query = "c:seed:b:1:l:backup_stats"
    yield on_loopback(pair, "Stats, C", "s", lambda each: each.time_in_c(query, 600))
    yield on_loopback(pair, "Stats, pipelined", "/s", lambda each: each.rate(query))
    yield on_loopback(pair, "Stats, Python", "s", lambda each: each.time_in_python(query, 500))
    yield on_loopback(
        pair, "The listing, Python", "s", lambda each: each.time_in_python(LISTING, 9)
    )


def install(stack: Stack, lab: Lab, site: Host, centre: Host) -> Pair:
    pair = [Installation(each, stack, lab, site, centre) for each in (TODAY, release.last())]
    for each in pair:
        wait_for("the worker to be ready", each.is_ready, 180)
    return pair


def measure() -> Iterator[Figure]:
    if reason := release.missing():
        print(f"Slow links are not measured: {reason}", file=sys.stderr)
        return
    try:
        network = Network()
    except NoNamespaces as error:
        print(f"Slow links are not measured: {error}", file=sys.stderr)
        return
    with network:
        site, centre = network.host("site"), network.host("centre")
        site.delay(DELAY_MS)
        site.limit_rate(MEGABITS)
        with Lab(prefix=site.prefix) as lab:
            lab.fleet(0, 0)
            Storage(lab, "usr").add(1, 1_700_000_000, UsrTree(ENTRIES).manifest())
            with scratch_stack() as stack:
                pair = install(stack, lab, site, centre)
                yield from large_reply(pair, "A listing of /usr", LISTING)
                yield from small_replies(pair)

            size = int(os.environ.get("FLEET", "10000"))
            for number in range(size):
                lab.clone("seed", f"client{number:04d}", 1)
            with scratch_stack() as stack:
                pair = install(stack, lab, site, centre)
                yield from large_reply(pair, f"`c:` for {size:,} clients", "c:")
