"""Carries calls to the brokers and back: windows, chunks, deadlines and failover.

A session serves one thread at a time, and holds no call between runs.
"""

from __future__ import annotations

import itertools
import math
import select
import sys
import time
from collections import deque
from collections.abc import Sequence

from burpmq._credentials import Credentials
from burpmq._errors import Error, Timeout, TooLarge, Unavailable, error_for
from burpmq._link import Link, State
from burpmq._message import Header

OUTAGE_PATIENCE = 3.0
REDIAL_NEEDED = 0.1  # while no broker is up
REDIAL_SPARE = 1.0
DIAL_GRACE = 1.5  # how long a call waits for an attempt, in an outage
HEAD_START = 0.05  # the broker's deadline is earlier, so that its account of a time-out arrives


class Call:
    """A request. Once it has been run, it has an `error`, or else `data` and `asked_at`."""

    def __init__(self, request: Header) -> None:
        self.request = request
        self.error: Error | None = None
        self.data = bytearray()
        self.asked_at = 0.0  # burp was asked then or later, by time.monotonic
        self.sent_at = 0.0
        self.refused_by: set[object] = set()  # connections: a broker that returns may do better
        self.patient = False  # brokers may wait for a worker that is starting

    def absorb(self, reply: Header, payload: bytes) -> bool:
        """True once the call has its whole answer, or a failure."""
        if reply.get("status") != "ok":
            self.error = error_for(reply.get("status", ""), reply.get("text", ""))
            return True
        if "offset" not in reply:  # the first chunk, perhaps of a second attempt
            self.error, self.data = None, bytearray()
            self.asked_at = self.sent_at - reply.get("age_ms", 0) / 1000
        if reply.get("offset", 0) != len(self.data):
            self.error = Unavailable("the reply's chunks do not fit together")
            return True
        self.data += payload
        return bool(len(self.data) >= reply.get("size", 0))


def _wait(descriptors: list[int], seconds: float) -> None:
    """Lets other greenlets run under gevent, of which Burp-UI patches only the sockets."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("socket"):
        import gevent.select

        poll = gevent.select.poll()
    else:
        poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    poll.poll(math.ceil(seconds * 1000))


class Session:
    def __init__(self, credentials: Credentials) -> None:
        self._links = [Link(credentials, broker) for broker in credentials.brokers]
        self._sent: dict[Link, dict[int, Call]] = {link: {} for link in self._links}
        self._waiting: deque[Call] = deque()
        self._ids = itertools.count(1)
        self._down_since = math.inf

    def close(self) -> None:
        for link in self._links:
            link.close()

    def _listen(self, link: Link, now: float) -> None:
        sent = self._sent[link]
        for reply, payload in link.read(now):
            call = sent.get(reply.get("id", 0))
            if call and call.absorb(reply, payload):
                del sent[reply["id"]]
                if isinstance(call.error, Unavailable):
                    call.refused_by.add(link.connection)
                    self._waiting.appendleft(call)
        if link.state is State.DOWN and sent:
            for call in reversed(sent.values()):
                call.patient, call.refused_by = False, set()
                self._waiting.appendleft(call)
            sent.clear()

    def _another_may_come_up(self, now: float) -> bool:
        return any(
            now < link.dialled_at + DIAL_GRACE
            if link.state is State.DIALLING
            else link.state is State.DOWN and now >= link.dialled_at + REDIAL_SPARE
            for link in self._links
        )

    def _send(self, call: Call, up: list[Link], deadline: float, now: float) -> bool:
        """Each broker is asked not to wait for a worker; only if none has one ready are they asked
        again to wait. False if the call must stay where it is for now."""
        refused_by_all = all(link.connection in call.refused_by for link in up)
        if refused_by_all and not call.patient and self._another_may_come_up(now):
            return False  # the nearest broker is up first, but may have no worker
        if not call.patient and (refused_by_all or len(self._links) == 1):
            call.patient, call.refused_by = True, set()
        link = next((link for link in up if link.connection not in call.refused_by), None)
        if not link:
            return True  # it ends with the last refusal
        if (size := len(call.request.get("query", b""))) > link.max_request:
            call.error = TooLarge(
                f"the query has {size} bytes, and the broker's max_request is {link.max_request}"
            )
            return True
        sent = self._sent[link]
        if len(sent) >= link.window:
            return False
        if not sent and not link.owes_word:
            link.expect(now)
        link.owes_word = True
        number, left = next(self._ids), deadline - now
        sent[number], call.sent_at = call, now
        timeout_ms = math.ceil((left - min(HEAD_START, left / 10)) * 1000)
        link.send(
            {**call.request, "id": number, "timeout_ms": timeout_ms, "no_wait": not call.patient}
        )
        return True

    def _outage(self) -> Error:
        """What the brokers' failures come to. It is `unavailable` unless they all agree."""
        statuses = {link.failure.status for link in self._links}
        text = "; ".join(str(link.failure) for link in self._links)
        return error_for(statuses.pop() if len(statuses) == 1 else Unavailable.status, text)

    def _is_hopeless(self, started: float, now: float) -> bool:
        """Whether every broker has had its chance since the run began."""
        if now < self._down_since + OUTAGE_PATIENCE and isinstance(self._outage(), Unavailable):
            return False
        return all(
            link.failed_attempt_at >= started - REDIAL_NEEDED
            or link.state is State.LEAVING
            or (link.state is State.DIALLING and now >= link.dialled_at + DIAL_GRACE)
            for link in self._links
        )

    def _time_out(self, timeout: float, connected: bool) -> None:
        cause = "the broker's max_in_flight held it back" if connected else self._outage()
        while self._waiting:
            call = self._waiting.pop()
            call.error = Timeout(f"no answer in {timeout:g} s: {call.error or cause}")
        for link, sent in self._sent.items():
            for number, call in sent.items():
                call.error = Timeout(f"no answer in {timeout:g} s: {link.endpoint} did not answer")
                link.send({"type": "cancel", "id": number})
            sent.clear()

    def _tend(self, link: Link, pause: float, now: float) -> float:
        """Redials or pings. Returns when the link next needs that: now, if it has just had it."""
        if link.state is State.DOWN:
            due = now if self._sent[link] else link.dialled_at + pause
            if now >= due and not self._sent[link]:
                link.dial(now)
        elif link.state is not State.UP or self._sent[link] or link.owes_word:
            due = link.due()
            if now >= due:
                link.check(now)
        else:
            due = math.inf
        return due

    def run(self, calls: Sequence[Call], timeout: float) -> None:
        """Ends every call, within `timeout` seconds. If it is interrupted, close the session."""
        self._waiting.extend(calls)
        started = now = time.monotonic()
        deadline = started + timeout
        while True:
            for link in self._links:
                self._listen(link, now)
            up = [link for link in self._links if link.state is State.UP]
            self._down_since = math.inf if up else min(self._down_since, now)
            if not up and self._is_hopeless(started, now):
                while self._waiting:
                    self._waiting.pop().error = self._outage()
            if now >= deadline:
                self._time_out(timeout, bool(up))

            due = min(deadline, now + REDIAL_NEEDED) if self._waiting else deadline
            while up and self._waiting and self._send(self._waiting[0], up, deadline, now):
                self._waiting.popleft()
                due = now  # a send can swallow the signal of an arrival, so read before waiting
            if not self._waiting and not any(self._sent.values()):
                return
            pause = REDIAL_SPARE if up else REDIAL_NEEDED
            due = min(due, *(self._tend(link, pause, now) for link in self._links))
            if due > now:
                _wait([fd for link in self._links for fd in link.descriptors], due - now)
            now = time.monotonic()
