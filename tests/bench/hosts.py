"""Several hosts, as network namespaces: the loss of a part, and a link that is slow or lossy."""

from __future__ import annotations

import contextlib
import socket
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from lab.burp import Lab, Monitor
from lab.flow import Flow
from lab.library import Client
from lab.network import Host, Network, NoNamespaces
from lab.stack import Broker, Daemon, Stack

from bench.figure import Figure
from bench.tools import scratch_stack, timed

CLIENTS, BACKUPS, DELAY_MS, ROUNDS = 100, 30, 25, 3
IN_USE, CONNECTED, UNCONNECTED = "after another batch", "just connected", "with connecting"
TARGETS = {"killed": 1, "frozen": 5, "partitioned": 5}


class Service:
    """Two brokers and two workers, each on a host of its own."""

    def __init__(self, network: Network, stack: Stack, lab: Lab) -> None:
        self.parts: dict[str, tuple[Daemon, Host]] = {}
        self.brokers: list[Broker] = []
        for name in ("first broker", "second broker"):
            host = network.host(name.split()[0])
            listen, state_dir = f"tcp://{host.address}:11112", stack.dir / "state"
            broker = stack.broker(prefix=host.prefix, pool=0, listen=listen, state_dir=state_dir)
            self.brokers.append(broker)
            self.parts[name] = broker, host
        first, second = self.brokers
        endpoints = [first.endpoint, second.endpoint]
        second.admin = first.add_key("second", "admin", endpoints=[second.endpoint])
        self.credentials = first.add_key("bench", endpoints=endpoints)
        key = first.add_key("worker", "worker", endpoints=endpoints)
        for _ in range(2):
            host = network.host("worker")
            worker = stack.worker(key, prefix=host.prefix, pool=2, **lab.worker_settings)
            self.parts["worker"] = worker, host

    def wait_whole(self) -> None:
        for broker in self.brokers:
            broker.wait_ready(4)

    @contextlib.contextmanager
    def without(self, part: str, fate: str) -> Iterator[None]:
        daemon, host = self.parts[part]
        with contextlib.ExitStack() as repairs:
            if fate == "killed":
                daemon.kill()
                repairs.callback(daemon.start)
            elif fate == "frozen":
                daemon.freeze()
                repairs.callback(daemon.thaw)
            else:
                repairs.enter_context(host.partitioned())
            yield


def losses(service: Service, desk: Host, answers: dict[str, bytes]) -> Iterator[Figure]:
    failed = 0
    for part in service.parts:
        for fate, target in TARGETS.items():
            service.wait_whole()
            with Flow(service.credentials, answers, host=desk) as flow, service.without(part, fate):
                flow.advance(500)
            failed += len(flow.failures)
            yield Figure(f"Slowest request, {part} {fate}", flow.slowest, "s", at_most=target)
    yield Figure("Requests that failed in those nine runs", failed, "", at_most=0)


def round_trip(desk: Host, broker: Broker) -> float:
    """What TCP's handshake takes."""
    address = broker.endpoint.removeprefix("tcp://").partition(":")[0], broker.port
    with desk.entered():
        return min(timed(lambda: socket.create_connection(address).close()) for _ in range(ROUNDS))


def batch_time(credentials: Path, desk: Host, answers: dict[str, bytes], state: str) -> float:
    """On a connection of its own: how far TCP's window has opened decides much of the time."""
    with desk.entered(), Client(credentials, max_age=0) as client:
        if state == CONNECTED:
            client.versions().json()
        elif state == IN_USE:
            client.batch(answers)
        start = time.perf_counter()
        replies = client.batch(answers)
        taken = time.perf_counter() - start
    if [reply.data for reply in replies] != list(answers.values()):
        raise RuntimeError("a reply was not burp's")
    return taken


def slow_link(
    service: Service, desk: Host, batches: dict[str, dict[str, bytes]]
) -> Iterator[Figure]:
    service.wait_whole()
    desk.delay(DELAY_MS)
    trip = round_trip(desk, service.brokers[0])
    for query, answers in batches.items():
        size = statistics.mean(map(len, answers.values())) / 1000
        for state in (IN_USE, CONNECTED, UNCONNECTED):
            times = [batch_time(service.credentials, desk, answers, state) for _ in range(ROUNDS)]
            yield Figure(
                f"{len(answers)} pipelined `{query}` of {size:.1f} KB, {DELAY_MS} ms each way, "
                + state,
                statistics.median(times),
                "s",
                "round trip",
                trip,
                at_most=None if state == UNCONNECTED else 5,
                cost=True,
            )
    with desk.losing(2), Flow(service.credentials, batches["c:X"], host=desk, depth=100) as flow:
        flow.advance(300)
    yield Figure(
        f"Failed of {flow.count} `c:X` on that link, with 2% loss",
        len(flow.failures),
        "",
        at_most=0,
    )


def measure() -> Iterator[Figure]:
    try:
        network = Network()
    except NoNamespaces as reason:
        print(f"Several hosts are not measured: {reason}", file=sys.stderr)
        return
    with network:
        site, desk = network.host("site"), network.host("desk")
        with Lab(prefix=site.prefix, host=site.address) as lab, scratch_stack() as stack:
            names = lab.fleet(CLIENTS, BACKUPS)
            service = Service(network, stack, lab)
            with Monitor(lab.monitor_conf, site.prefix) as bare:
                batches = {
                    form: {query: bare.ask(query) for query in (text.format(n) for n in names)}
                    for form, text in (
                        ("c:X:b:N:l:backup_stats", "c:{}:b:1:l:backup_stats"),
                        ("c:X", "c:{}"),
                    )
                }
            yield from losses(service, desk, batches["c:X"])
            yield from slow_link(service, desk, batches)
