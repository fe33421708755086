"""Queries and streams through two brokers and two workers, while seeded faults hit each part.

Every reply is checked against a bare child's. The first broker and worker are frozen but never
killed, so that a leak in them would show. Replies are compressed through the first broker and not
through the second, so a failover also changes that.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
import stat
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab.burp import Lab, Monitor
from lab.host import wait_for
from lab.library import Client, Reply
from lab.stack import Daemon, Stack, distant_endpoint
from lab.wire import Peer

DEADLINE = 10
LATENESS = 1.5  # allowed for this process's own threads to get round to a reply
CALLERS, DEPTH = 4, 16
WALKERS = 2


@dataclass
class Outcome:
    statuses: Counter[str] = field(default_factory=Counter)
    streams: Counter[str] = field(default_factory=Counter)
    cut_short: int = 0  # streams that failed after some rows, without being cancelled
    faults: Counter[str] = field(default_factory=Counter)
    wrong: list[str] = field(default_factory=list)
    # For each survivor, its resident megabytes and open descriptors at each fault.
    samples: dict[str, list[tuple[float, int]]] = field(default_factory=dict)


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def rows_below(bare: Monitor, client: str, directory: str) -> Iterator[dict[str, Any]]:
    """What `walk` must give for backup 1, from burp's listing of each directory."""
    reply = json.loads(bare.ask(f"c:{client}:b:1:p:{directory}"))
    for entry in reply["clients"][0]["backups"][0]["browse"]["entries"]:
        if entry["name"] == ".":
            continue
        path = f"{directory}/{entry['name']}"
        row = {name: entry[name] for name in ("mode", "uid", "gid", "size", "mtime")}
        yield {"path": path, **row, **({"link": entry["link"]} if entry.get("link") else {})}
        if stat.S_ISDIR(entry["mode"]):
            yield from rows_below(bare, client, path)


def _is_excused(reply: Reply, cancelled: bool) -> bool:
    """Whether the faults, or the caller, can have caused this failure."""
    if reply.status == "burp_error":
        return "children were lost" in reply.message
    return reply.status in ("unavailable", "timeout") or (cancelled and reply.status == "cancelled")


class Chaos:
    """`afresh` is the share of requests that may not be answered from the cache."""

    def __init__(self, lab: Lab, stack: Stack, seed: int, afresh: float) -> None:
        self.lab, self.seed, self.afresh = lab, seed, afresh
        self.random = random.Random(seed)
        self.outcome = Outcome()
        self.done = threading.Event()
        self._lock = threading.Lock()

        names = lab.fleet(4, 5)
        lab.huge("big", 3, 1000)
        lab.huge("deep", 6, 5000)  # its rows fill a stream's window three times
        lab.restart()

        first = stack.broker(pool=0, listen=distant_endpoint())
        self.brokers = [first, stack.broker(pool=0, state_dir=first.state_dir)]
        endpoints = [broker.endpoint for broker in self.brokers]
        credentials = first.add_key("worker", "worker", ["default"], endpoints)
        self.workers = [
            stack.worker(credentials, pool=3, child_lifetime=30, timeout=5, **lab.worker_settings)
            for _ in range(2)
        ]
        self.credentials = [
            first.add_key(f"client{step}", endpoints=endpoints[::step]) for step in (1, -1)
        ]

        ends = ["", ":l:backup_stats", ":l:backup", ":p:", f":p:{lab.data}/seed"]
        self.small = ["c:", "c:nobody", "c:big:b:9", *(f"c:{name}" for name in names)]
        self.small += [
            f"c:{name}:b:{number}{end}" for name in names[:2] for number in (1, 5) for end in ends
        ]
        self.large = ["c:big:b:1:p:*", "c:big:b:1:p:/srv/d00001", "c:big:b:1:p:/srv/d00002"]
        with Monitor(lab.monitor_conf) as bare:
            self.truth = {query: bare.ask(query) for query in self.small + self.large}
            tops = [("deep", "/srv"), ("big", "/srv/d00001"), (names[0], f"{lab.data}/seed")]
            self.walks = {top: list(rows_below(bare, *top)) for top in tops}
        first.wait_ready(6)
        with Peer(self.credentials[0]) as peer:
            reply = peer.greet().ask("query", id=1, query=self.large[0], zstd=True)
            assert "plain_size" in reply, "replies are not compressed"

    def _is_right(self, query: str, reply: Reply, cancelled: bool) -> bool:
        if reply.status in ("ok", "not_found"):
            absent = self.truth[query].startswith(b'{"warning"')
            return absent if reply.status == "not_found" else reply.data == self.truth[query]
        return _is_excused(reply, cancelled)

    def _record(self, query: str, reply: Reply, made_at: float, cancelled: bool = False) -> None:
        taken = time.monotonic() - made_at
        with self._lock:
            self.outcome.statuses[reply.status] += 1
            if not self._is_right(query, reply, cancelled) or taken > DEADLINE + LATENESS:
                self.outcome.wrong.append(f"{query} after {taken:.1f} s: {reply}"[:500])

    def _call(self, number: int) -> None:
        chance = random.Random(f"{self.seed} {number}")
        pending: dict[int, tuple[str, float, bool]] = {}
        with Client(self.credentials[number % 2], timeout=DEADLINE) as client:
            while pending or not self.done.is_set():
                while len(pending) < DEPTH and not self.done.is_set():
                    query = chance.choice(self.large if chance.random() < 0.002 else self.small)
                    client.set(
                        max_age=0 if chance.random() < self.afresh else 2,
                        background=chance.random() < 0.3,
                    )
                    id_, cancelled = client.submit(query), chance.random() < 0.005
                    pending[id_] = query, time.monotonic(), cancelled
                    if cancelled:
                        client.cancel(id_)
                if not pending:
                    break
                reply = client.receive()
                query, made_at, cancelled = pending.pop(reply.id)  # fails if it has ended before
                self._record(query, reply, made_at, cancelled)
                # It pauses as a real caller would, or outages would make up the count.
                if reply.status == "unavailable":
                    self.done.wait(0.1)
            assert client.poll() is None

    def _read_stream(self, client: Client, chance: random.Random) -> str | None:
        """Reads one stream at full speed, slowly, or until a cancel. Returns what was wrong."""
        name, path = top = chance.choice(list(self.walks))
        truth, count = self.walks[top], 0
        manner = chance.choice(["fast", "slow", "cancel"])
        cancel_at = chance.choice([0, 1, len(truth) // 2]) if manner == "cancel" else None
        id_, cancelled = client.submit_stream("walk", name, {"backup": 1, "path": path}), False
        while True:
            if cancel_at is not None and count >= cancel_at:
                client.cancel(id_)
                cancelled = True
            reply = client.stream_read(id_, DEADLINE + LATENESS)
            if not reply:
                client.cancel(id_)
                client.drain(id_)
                return f"walk of {top} is late after {count} rows"
            if not reply.is_chunk:
                break
            rows = reply.rows()
            if cancelled or rows != truth[count : count + len(rows)]:
                return f"walk of {top} gave a wrong chunk after {count} rows: {reply}"
            count += len(rows)
            if manner == "slow":  # the unread chunks must not hold up a query
                self.done.wait(chance.uniform(0, 0.5))
                query, made_at = chance.choice(self.small), time.monotonic()
                self._record(query, client.query(query), made_at)
        with self._lock:
            self.outcome.streams[reply.status] += 1
            self.outcome.cut_short += count > 0 and reply.status not in ("ok", "cancelled")
        is_right = count == len(truth) if reply.status == "ok" else _is_excused(reply, cancelled)
        return None if is_right else f"walk of {top} ended after {count} rows: {reply}"

    def _walk(self, number: int) -> None:
        chance = random.Random(f"{self.seed} walker {number}")
        with Client(self.credentials[number % 2], timeout=DEADLINE) as client:
            while not self.done.wait(0.1):
                if fault := self._read_stream(client, chance):
                    self.outcome.wrong.append(fault[:500])

    def _pause(self, most: float) -> None:
        self.done.wait(self.random.uniform(0.1, most))

    def _child(self, number: int) -> None:
        place = self.random.random()
        pids = sorted(self.random.choice(self.workers).burp_pids())
        if pids:
            _signal(pids[int(place * len(pids))], number)  # a frozen one is the worker's to replace

    def _freeze(self, daemon: Daemon) -> None:
        daemon.freeze()
        self._pause(5)
        daemon.thaw()

    def _restart(self, part: Daemon | Lab, end: Callable[[], None]) -> None:
        end()
        self._pause(1)
        part.start()

    def _freeze_burp(self) -> None:
        os.killpg(self.lab.server.pid, signal.SIGSTOP)
        self._pause(4)
        os.killpg(self.lab.server.pid, signal.SIGCONT)

    def _faults(self) -> dict[str, Callable[[], None]]:
        broker, worker = self.brokers[1], self.workers[1]
        return {
            "child killed": lambda: self._child(signal.SIGKILL),
            "child frozen": lambda: self._child(signal.SIGSTOP),
            "worker killed": lambda: self._restart(worker, worker.kill),
            "worker stopped": lambda: self._restart(worker, worker.stop),
            "worker frozen": lambda: self._freeze(self.random.choice(self.workers)),
            "broker killed": lambda: self._restart(broker, broker.kill),
            "broker stopped": lambda: self._restart(broker, broker.stop),
            "broker frozen": lambda: self._freeze(self.random.choice(self.brokers)),
            "burp restarted": lambda: self._restart(self.lab, self.lab.stop),
            "burp frozen": self._freeze_burp,
        }

    def _sample(self) -> None:
        for daemon in (self.brokers[0], self.workers[0]):
            process = Path(f"/proc/{daemon.pid}")
            pages = int((process / "statm").read_text().split()[1])
            sample = pages * os.sysconf("SC_PAGESIZE") / 1e6, len(os.listdir(process / "fd"))
            self.outcome.samples.setdefault(daemon.program, []).append(sample)

    def run(self, requests: int, pause: float) -> Outcome:
        """Goes through every fault, in a new order each time, until so many requests have ended."""
        with ThreadPoolExecutor(CALLERS + WALKERS) as threads:
            calls = [threads.submit(self._call, number) for number in range(CALLERS)]
            calls += [threads.submit(self._walk, number) for number in range(WALKERS)]
            try:
                while sum(dict(self.outcome.statuses).values()) < requests and not any(
                    call.done() for call in calls
                ):
                    faults = self._faults()
                    for name in self.random.sample(sorted(faults), len(faults)):
                        self._pause(pause)
                        self._sample()
                        faults[name]()
                        self.outcome.faults[name] += 1
            finally:
                self.done.set()
            for call in wait(calls).done:
                call.result()
        return self.outcome

    def check_recovery(self) -> None:
        for broker in self.brokers:
            broker.wait_for_metrics(workers=2, queued=0, held_bytes=0)
        with Client(self.credentials[0], max_age=0) as client:
            wait_for("burp to answer", lambda: client.query("c:").status == "ok")
            assert client.query("c:").data == self.truth["c:"]
