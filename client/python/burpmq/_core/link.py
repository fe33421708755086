"""The state of the connection to one broker: its greeting, its credit and its heartbeats."""

from __future__ import annotations

import enum
import math

from burpmq._core import message
from burpmq._core.message import Header
from burpmq._errors import Error, Unavailable, error_for

DIAL_TIMEOUT = 5.0  # for the lookup of a name, and then again for the connection
PING_AFTER = 1.0  # of silence
PONG_TIMEOUT = 2.0  # any message counts as the answer

NO_LOOKUP = "the lookup of the host's name gets no answer"
NO_HOST, NO_BROKER = "the host does not answer", "the broker does not answer"


class State(enum.Enum):
    DOWN = enum.auto()
    DIALLING = enum.auto()
    UP = enum.auto()
    LEAVING = enum.auto()  # the broker finishes what it has, and wants no more


DOWN, DIALLING, UP, LEAVING = State


class Link:
    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self.state = DOWN
        self.connection: object | None = None  # a new one for each attempt, and None while down
        self.outbox: list[tuple[bytes, bytes]] = []  # headers and payloads for that connection
        self.if_silent = NO_LOOKUP  # the transport changes it as an attempt gets further
        self.failure: Error = Unavailable(f"{endpoint} has not answered yet")
        self.dialled_at = self.failed_attempt_at = self._gives_up_at = -math.inf
        self.window = self.max_request = 0
        self.features: list[str] = []
        self.in_flight = 0
        self._unanswered = False  # nothing has come since the last request, which may have ended
        self._uncredited = 0
        self._quiet_since = 0.0
        self._pinged = False

    def dial(self, now: float) -> None:
        self.state, self.dialled_at, self.connection = DIALLING, now, object()
        self.if_silent, self._uncredited = NO_LOOKUP, 0
        self._gives_up_at = now + DIAL_TIMEOUT
        hello = {"type": "hello", "version": message.VERSION, "role": "client"}
        self.send({**hello, "features": message.FEATURE_CALL})

    def note_address_found(self, now: float) -> None:
        self.if_silent, self._gives_up_at = NO_HOST, now + DIAL_TIMEOUT

    def lose(self, reason: str, status: str = Unavailable.status) -> None:
        self.failure = error_for(status, f"{self.endpoint}: {reason}")
        self.failed_attempt_at = self.dialled_at
        self.state, self.connection, self.outbox = DOWN, None, []

    def send(self, header: Header, payload: bytes = b"") -> None:
        if self.state is not DOWN:
            self.outbox.append((message.encode(header), payload))

    def send_request(self, header: Header, payload: bytes, now: float) -> None:
        if not self.in_flight and not self._unanswered:  # an idle broker's silence doesn't count
            self._quiet_since, self._pinged = now, False
        self.in_flight += 1
        self._unanswered = True
        self.send(header, payload)

    def receive(self, frame: bytes, payload: memoryview, now: float) -> Header | None:
        """Returns the header of a reply or a chunk, and deals with any other message itself."""
        self._quiet_since, self._pinged, self._unanswered = now, False, False
        try:
            header = message.decode(frame)
        except ValueError:
            self.lose("the broker's message is malformed")
            return None
        if header["type"] not in ("reply", "chunk"):
            self._obey(header)
            return None
        self._uncredited += len(payload)
        if self._uncredited >= message.CREDIT_STEP:
            self.send({"type": "credit", "bytes": self._uncredited})
            self._uncredited = 0
        return header

    def _obey(self, header: Header) -> None:
        kind = header["type"]
        if kind == "welcome" and self.state is DIALLING:
            self.state = UP
            self.failure = Unavailable(f"{self.endpoint}: the broker is shutting down")
            self.window, self.max_request = header.get("window", 1), header.get("max_request", 0)
            self.features = header.get("features", "").split(",")
        elif kind == "leave" and self.state is UP:
            self.state = LEAVING
        elif kind == "ping":
            self.send({"type": "pong"})
        elif kind == "bye":
            status = header.get("status", "")
            is_refusal = status in ("denied", "busy", "unsupported")
            self.lose(header.get("text", ""), status if is_refusal else Unavailable.status)

    def check_at(self) -> float:
        """When `check` is next needed."""
        if self.state is DIALLING:
            return self._gives_up_at
        if self.state is LEAVING or (self.state is UP and (self.in_flight or self._unanswered)):
            return self._quiet_since + (PONG_TIMEOUT if self._pinged else PING_AFTER)
        return math.inf

    def is_pong_late(self, now: float) -> bool:
        return self._pinged and self.state is not DIALLING and now >= self.check_at()

    def ping(self, now: float) -> None:
        self._quiet_since, self._pinged = now, True
        self.send({"type": "ping"})

    def check(self, now: float) -> None:
        """Pings a broker that has been silent, or gives up on it."""
        if now < self.check_at():
            return
        if self.state is DIALLING:
            self.lose(self.if_silent)
        elif self._pinged:
            self.lose("the broker has gone silent")
        else:
            self.ping(now)
