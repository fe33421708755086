"""One request, and what has come back for it."""

from __future__ import annotations

import math
from collections import deque

from burpmq._core.link import Link
from burpmq._core.message import STREAM_WINDOW, Header, content
from burpmq._errors import Error, Unavailable, error_for

HEAD_START = 0.05  # the broker's limit is shorter, so that its account of a time-out arrives first


class Call:
    """Once it has `ended`, it has an `error`, or else `data` and `asked_at`."""

    ended = False
    error: Error | None = None  # before the end, a broker's refusal
    asked_at = 0.0  # burp was asked then or later

    # The session's notes.
    started_at: float | None = None
    sent_at = 0.0
    deadline = math.inf
    link: Link | None = None  # while it is in flight
    id = 0
    may_wait = False  # brokers may hold it for a worker that is starting
    refused_by: frozenset[object] = frozenset()  # connections: a broker that returns may do better

    def __init__(self, request: Header, timeout: float, payload: bytes = b"") -> None:
        self.request, self.timeout, self.payload = request, timeout, payload
        self.data = bytearray()

    def request_size(self) -> int:
        """What counts towards a broker's max_request."""
        return len(self.request.get("query") or self.request.get("client", b"")) + len(self.payload)

    def header(self, now: float) -> Header:
        left = self._time_left(now)
        timeout_ms = math.ceil((left - min(HEAD_START, left / 10)) * 1000)
        no_wait = not self.may_wait
        return dict(self.request, id=self.id, timeout_ms=timeout_ms, no_wait=no_wait, zstd=True)

    def _time_left(self, now: float) -> float:
        return self.deadline - now

    def may_restart(self) -> bool:
        return True

    def absorb(self, header: Header, payload: memoryview, now: float) -> bool:
        """Takes a reply or a chunk. True once the call has its whole answer, or a failure."""
        plain = content(header, payload)
        if plain is None:
            return self._reject("a chunk of the reply is damaged or too large")
        return self._add(header, plain, now)

    def _add(self, header: Header, payload: memoryview | bytes, now: float) -> bool:
        if header["type"] != "reply":
            return self._reject()
        if header.get("status") != "ok":
            return self._fail(header)
        if "offset" not in header:  # the first chunk, perhaps of a second attempt
            self.error, self.data = None, bytearray()
            self.asked_at = self.sent_at - header.get("age_ms", 0) / 1000
        elif header["offset"] != len(self.data):
            return self._reject()
        self.data += payload
        return bool(len(self.data) >= header.get("size", 0))

    def _fail(self, reply: Header) -> bool:
        self.error = error_for(reply.get("status", ""), reply.get("text", ""))
        return True

    def _reject(self, reason: str = "the reply's chunks do not fit together") -> bool:
        self.error = Unavailable(reason)
        self.send_cancel()
        return True

    def send_cancel(self) -> None:
        if self.link:
            self.link.send({"type": "cancel", "id": self.id})


class Pause(Call):
    """It is never sent, so it ends when its time is up, unless it is cancelled first."""

    def __init__(self, seconds: float) -> None:
        super().__init__({}, seconds)


class Stream(Call):
    """A call whose result comes as `chunks`. Those that came before an `error` are still good.

    Its `timeout` limits idleness, and it has a deadline only while the application waits for it.
    """

    def __init__(self, request: Header, timeout: float, payload: bytes = b"") -> None:
        super().__init__({**request, "window": STREAM_WINDOW}, timeout, payload)
        self.chunks: deque[bytes] = deque()
        self._received = 0

    def _time_left(self, now: float) -> float:
        return self.timeout

    def may_restart(self) -> bool:
        return not self._received

    def _add(self, header: Header, payload: memoryview | bytes, now: float) -> bool:
        if header["type"] == "reply":
            if header.get("status") != "ok":
                return self._fail(header)
            self.error = None
            return self._reject() if payload else True
        if payload:
            if header.get("offset", 0) != self._received:
                return self._reject()
            self.chunks.append(bytes(payload))
            self._received += len(payload)
        if self.deadline < math.inf:
            self.deadline = now + self.timeout
        return False

    def take(self) -> bytes:
        """The oldest chunk. The worker may then send as much again."""
        chunk = self.chunks.popleft()
        if self.link:
            self.link.send({"type": "credit", "id": self.id, "bytes": len(chunk)})
        return chunk


class SingleStream(Stream):
    """One that is sent only once, since a second attempt would do its work a second time."""

    may_wait = True

    def may_restart(self) -> bool:
        return False
