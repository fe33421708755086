"""Requests that keep flowing in the background, while something is done to the service."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lab.host import wait_for
from lab.library import Client
from lab.network import Host


class Flow:
    """One connection that goes round the queries in `answers`, with `depth` in flight.

    Any reply but the one given is a failure. `options` are those of Client.
    """

    def __init__(
        self,
        credentials: Path,
        answers: Mapping[str, bytes],
        *,
        host: Host | None = None,
        depth: int = 8,
        **options: Any,
    ) -> None:
        self.failures: list[str] = []
        self.count = 0
        self.slowest = 0.0
        self._answers, self._depth = answers, depth
        self._made = 0
        self._oldest = 0  # every request with a lower id has ended
        self._stopping = False
        self._thread = ThreadPoolExecutor(1)
        self._result = self._thread.submit(self._run, credentials, host, {"max_age": 0, **options})

    def __enter__(self) -> Flow:
        try:
            self.advance()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._thread.shutdown()
        self._result.result()

    def advance(self, count: int = 100) -> None:
        """Waits until those in flight have ended, and so many more."""
        goal = self._made + count
        wait_for("requests to flow", lambda: self._oldest > goal or self._result.done())

    def _run(self, credentials: Path, host: Host | None, options: dict[str, Any]) -> None:
        queries = itertools.cycle(self._answers)
        flying: dict[int, tuple[str, float]] = {}
        place = host.entered() if host else contextlib.nullcontext()
        with place, Client(credentials, **options) as client:
            while flying or not self._stopping:
                while len(flying) < self._depth and not self._stopping:
                    query, now = next(queries), time.monotonic()
                    self._made = client.submit(query)
                    flying[self._made] = query, now
                if not flying:
                    break
                reply = client.receive()
                query, made_at = flying.pop(reply.id)
                self.count += 1
                self.slowest = max(self.slowest, time.monotonic() - made_at)
                if reply.data != self._answers[query]:
                    self.failures.append(f"{query}: {reply.status}: {reply.message}")
                self._oldest = min(flying, default=self._made + 1)
