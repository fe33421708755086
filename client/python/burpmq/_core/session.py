"""Carries calls to the brokers and back: queues, windows, deadlines and failover.

From its start to its end, a call other than a Pause is either in a queue or in flight on one link.
A call that ends in a queue stays there until it reaches the front.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable

from burpmq._core.call import Call, Pause, Stream
from burpmq._core.link import DIALLING, DOWN, LEAVING, UP, Link
from burpmq._core.message import FEATURE_CALL
from burpmq._errors import Cancelled, Error, Timeout, TooLarge, Unavailable, Unsupported, error_for

OUTAGE_GRACE = 3.0  # calls wait through this much of an outage
REDIAL_NEEDED = 0.1  # while no broker is up
REDIAL_SPARE = 1.0
DIAL_GRACE = 1.5  # how long a call waits for a broker that is being dialled


class Session:
    def __init__(self, endpoints: Iterable[str]) -> None:
        self.links = [Link(endpoint) for endpoint in endpoints]
        self.updated: list[Call] = []  # have ended or got a chunk. The driver empties it
        self._calls: dict[Call, None] = {}  # all that have not ended, oldest first
        self._interactive: deque[Call] = deque()
        self._background: deque[Call] = deque()
        self._in_flight: dict[int, Call] = {}
        self._ids = itertools.count(1)
        self._next_deadline = math.inf  # none is earlier
        self._down_since = math.inf

    def expect(self, call: Call, now: float) -> None:
        """Starts the call's time limit unless that is running, and the call itself if it is new."""
        if call.started_at is None:
            call.started_at = now
            self._calls[call] = None
            if not isinstance(call, Pause):
                self._queue_of(call).append(call)
        if call.deadline == math.inf:
            call.deadline = deadline = now + call.timeout
            if deadline < self._next_deadline:
                self._next_deadline = deadline

    def has_calls(self) -> bool:
        return bool(self._calls)

    def cancel(self, call: Call, reason: str = "the request was cancelled") -> None:
        if call in self._calls:
            call.send_cancel()
            self._end(call, Cancelled(reason))

    def cancel_all(self, reason: str = "the request was cancelled") -> None:
        for call in list(self._calls):
            self.cancel(call, reason)

    def receive(self, link: Link, frame: bytes, payload: memoryview, now: float) -> None:
        header = link.receive(frame, payload, now)
        call = self._in_flight.get(header.get("id", 0)) if header else None
        if not header or not call or call.link is not link:
            return
        if not call.absorb(header, payload, now):
            if isinstance(call, Stream):
                self.updated.append(call)
        elif isinstance(call.error, Unavailable) and call.may_restart():
            call.refused_by |= {link.connection}
            self._requeue(call)
        else:
            self._end(call, call.error)

    def advance(self, now: float) -> float:
        """Does what is due. Returns when it is next needed, unless something arrives sooner."""
        up = []
        for link in self.links:
            link.check(now)
            if link.state is UP:
                up.append(link)
            elif link.state is DOWN and link.in_flight:
                self._fail_over(link)
        if up:
            self._down_since = math.inf
        elif self._calls:
            self._down_since = min(self._down_since, now)
        if now >= self._next_deadline:
            self._expire(bool(up), now)

        due = self._next_deadline
        for queue in (self._interactive, self._background):
            if queue and up:
                self._dispatch(queue, up, now)
            elif queue:
                self._endure_outage(queue, now)
            if queue:
                due = min(due, now + REDIAL_NEEDED)
        if not self._calls:
            self._next_deadline = math.inf
            return math.inf

        pause = REDIAL_SPARE if up else REDIAL_NEEDED
        for link in self.links:
            if link.state is DOWN and now >= link.dialled_at + pause:
                link.dial(now)
            due = min(due, link.dialled_at + pause if link.state is DOWN else link.check_at())
        return due

    def _queue_of(self, call: Call) -> deque[Call]:
        return self._background if call.request["priority"] else self._interactive

    def _leave_link(self, call: Call) -> None:
        if call.link:
            del self._in_flight[call.id]
            call.link.in_flight -= 1
            call.link = None

    def _end(self, call: Call, error: Error | None) -> None:
        self._leave_link(call)
        del self._calls[call]
        call.ended, call.error = True, error
        self.updated.append(call)

    def _requeue(self, call: Call) -> None:
        """At the front, since it has already waited its turn."""
        self._leave_link(call)
        self._queue_of(call).appendleft(call)

    def _fail_over(self, lost: Link) -> None:
        for call in [call for call in reversed(self._in_flight.values()) if call.link is lost]:
            if call.may_restart():
                call.may_wait, call.refused_by = False, frozenset()
                self._requeue(call)
            else:
                self._end(call, Unavailable(str(lost.failure)))

    def _expire(self, connected: bool, now: float) -> None:
        unsent = "the broker's max_in_flight held it back" if connected else self._outage()
        for call in [call for call in self._calls if now >= call.deadline]:
            cause = f"{call.link.endpoint} did not answer" if call.link else call.error or unsent
            call.send_cancel()
            self._end(call, Timeout(f"no answer in {call.timeout:g} s: {cause}"))
        self._next_deadline = min((call.deadline for call in self._calls), default=math.inf)

    def _dispatch(self, queue: deque[Call], up: list[Link], now: float) -> None:
        """Sends calls until a window is full. One that awaits another broker delays no other."""
        held = []
        while queue:
            call = queue.popleft()
            link = None if call.ended else self._choose(call, up, now)
            if not link:
                if not call.ended:
                    held.append(call)
            elif (size := call.request_size()) > link.max_request:
                sizes = f"has {size} bytes, and the broker's max_request is {link.max_request}"
                self._end(call, TooLarge(f"the {call.request['type']} {sizes}"))
            elif link.in_flight >= link.window:
                held.append(call)
                break
            else:
                call.link, call.id, call.sent_at = link, next(self._ids), now
                self._in_flight[call.id] = call
                link.send_request(call.header(now), call.payload, now)
        queue.extendleft(reversed(held))

    def _choose(self, call: Call, up: list[Link], now: float) -> Link | None:
        """The broker to ask next. None if the call must wait for one, or has ended for want of one.

        Each broker is first asked not to wait for a worker. Only if none has one ready are they
        asked again, to wait.
        """
        able = up
        if call.request["type"] == "call":
            able = [link for link in up if FEATURE_CALL in link.features]
        if not call.may_wait and len(self.links) == 1:
            call.may_wait = True
        for link in able:
            if link.connection not in call.refused_by:
                return link
        if not call.may_wait and self._another_may_come_up(now):
            return None  # the nearest broker is up first, but another may do better
        if not able:
            too_old = f"{up[0].endpoint} is too old for {call.request['method']}"
            self._end(call, Unsupported(f"the broker at {too_old}: upgrade the broker"))
        elif call.may_wait:
            self._end(call, call.error)  # the last refusal
        else:
            call.may_wait, call.refused_by = True, frozenset()
            return able[0]
        return None

    def _another_may_come_up(self, now: float) -> bool:
        return any(
            now < link.dialled_at + DIAL_GRACE
            if link.state is DIALLING
            else link.state is DOWN and now >= link.dialled_at + REDIAL_SPARE
            for link in self.links
        )

    def _outage(self) -> Error:
        """The brokers' failures as one. It is `unavailable` unless they all agree."""
        statuses = {link.failure.status for link in self.links}
        text = "; ".join(str(link.failure) for link in self.links)
        return error_for(statuses.pop() if len(statuses) == 1 else Unavailable.status, text)

    def _endure_outage(self, queue: deque[Call], now: float) -> None:
        """Fails each call once every broker has had its chance since the call began."""
        while queue and (queue[0].ended or self._is_hopeless(queue[0], now)):
            if not (call := queue.popleft()).ended:
                self._end(call, self._outage())

    def _is_hopeless(self, call: Call, now: float) -> bool:
        if now < self._down_since + OUTAGE_GRACE and isinstance(self._outage(), Unavailable):
            return False
        return all(
            link.failed_attempt_at >= (call.started_at or 0) - REDIAL_NEEDED
            or link.state is LEAVING
            or (link.state is DIALLING and now >= link.dialled_at + DIAL_GRACE)
            for link in self.links
        )
