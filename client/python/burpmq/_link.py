"""A connection to one broker: dialled, greeted and watched. It never blocks.

Each attempt has a socket of its own, so nothing queued for one connection arrives on the next.
"""

from __future__ import annotations

import enum
import math
import os
import socket
import struct
from collections.abc import Iterator

import zmq

from burpmq import _message
from burpmq._credentials import Address, Credentials
from burpmq._errors import Error, Unavailable, error_for
from burpmq._message import Header

DIAL_TIMEOUT = 5.0
QUIET = 1.0  # then a broker is pinged
PATIENCE = 2.0  # and has this long to send anything

_ENDINGS: dict[int, str] = {
    zmq.EVENT_CONNECT_RETRIED: (
        "nobody listens there, or the host cannot be reached. Is burpmq-broker running?"
    ),
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: (
        "the handshake was cut off. Check the broker's public_key in the credentials"
    ),
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "what listens there is not a burpmq broker",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "the broker does not know this key. It may have been revoked",
    zmq.EVENT_DISCONNECTED: "the broker closed the connection",
}

# As plain numbers: pyzmq's enums cost more than the calls that take them.
_EVENTS, _POLLIN, _NOBLOCK = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK)

_contexts: dict[int, zmq.Context[zmq.Socket[bytes]]] = {}


def _context() -> zmq.Context[zmq.Socket[bytes]]:
    """One for each process: after fork, the parent's has no thread."""
    pid = os.getpid()
    if pid not in _contexts:
        context = zmq.Context()
        context.set(zmq.MAX_SOCKETS, 16384)
        _contexts.setdefault(pid, context)
    return _contexts[pid]


class _Socket(zmq.Socket[bytes]):
    def __del__(self) -> None:
        """Without pyzmq's warning, since one that fork has handed down can't be closed."""
        self.close()


def _has_input(sock: zmq.Socket[bytes]) -> bool:
    return bool(int(sock.get(_EVENTS)) & _POLLIN)


class State(enum.Enum):
    DOWN = enum.auto()
    DIALLING = enum.auto()
    UP = enum.auto()
    LEAVING = enum.auto()  # the broker finishes what it has, and wants no more


class Link:
    def __init__(self, credentials: Credentials, broker: Address) -> None:
        self._credentials, self._broker = credentials, broker
        self.endpoint = broker.endpoint
        self.state = State.DOWN
        self.failure: Error = Unavailable(f"{self.endpoint} has not answered yet")
        self.dialled_at = self.failed_attempt_at = -math.inf
        self.connection = object()  # tells each from the next
        self.window = self.max_request = 0
        self.owes_word = False  # nothing has come since a call was sent, which may have timed out
        self.descriptors: list[int] = []  # to wait on, once `read` has given all that it has
        self._sockets: list[zmq.Socket[bytes]] = []  # the DEALER and its monitor
        self._tcp = -1
        self._uncredited = 0
        self._quiet_since = 0.0
        self._pinged = False

    def close(self) -> None:
        if len(self._sockets) == 2:
            self._sockets[0].disable_monitor()
        for sock in self._sockets:
            sock.close()
        self._sockets, self.descriptors = [], []
        self.state = State.DOWN

    def _lose(self, reason: str, status: str = Unavailable.status) -> None:
        self.failure = error_for(status, f"{self.endpoint}: {reason}")
        self.failed_attempt_at = self.dialled_at
        self.close()

    def _add_socket(self, kind: int) -> zmq.Socket[bytes]:
        self._sockets.append(sock := _Socket(_context(), kind))
        # No high-water marks: credit bounds replies, and a full monitor would block libzmq.
        sock.linger = sock.rcvhwm = sock.sndhwm = 0
        return sock

    def _connect(self) -> None:
        dealer, monitor = self._add_socket(zmq.DEALER), self._add_socket(zmq.PAIR)
        dealer.reconnect_ivl = 2**30  # turned off outright, it would drop unread replies
        dealer.maxmsgsize = _message.FRAME_MAX
        dealer.ipv6 = "[" in self.endpoint
        dealer.curve_serverkey = self._broker.public_key
        dealer.curve_publickey = self._credentials.public_key
        dealer.curve_secretkey = self._credentials.secret_key
        address = f"inproc://monitor-{os.urandom(8).hex()}"
        dealer.monitor(address, sum(_ENDINGS) | zmq.EVENT_CONNECTED)
        monitor.connect(address)
        dealer.connect(self.endpoint)

    def dial(self, now: float) -> None:
        self.state, self.dialled_at, self.connection = State.DIALLING, now, object()
        self._tcp, self._uncredited = -1, 0
        try:
            self._connect()
        except zmq.ZMQError as error:
            self._lose(str(error))
            return
        self.descriptors = [sock.fileno() for sock in self._sockets]
        self.send({"type": "hello", "version": _message.VERSION, "role": "client"})

    def send(self, header: Header) -> None:
        if self.state is State.DOWN:
            return
        try:
            self._sockets[0].send(_message.encode(header), _NOBLOCK)
        except zmq.Again:
            self._lose("the connection was lost")

    def expect(self, now: float) -> None:
        """Silence counts from now."""
        self._quiet_since, self._pinged = now, False

    def _obey(self, header: Header) -> None:
        kind = header["type"]
        if kind == "welcome" and self.state is State.DIALLING:
            self.state = State.UP
            self.failure = Unavailable(f"{self.endpoint}: the broker is shutting down")
            self.window, self.max_request = header.get("window", 1), header.get("max_request", 0)
        elif kind == "leave" and self.state is State.UP:
            self.state = State.LEAVING
        elif kind == "ping":
            self.send({"type": "pong"})
        elif kind == "bye":
            status = header.get("status", "")
            telling = status in ("denied", "busy", "unsupported")
            self._lose(header.get("text", ""), status if telling else Unavailable.status)

    def _receive(self) -> tuple[Header, bytes] | None:
        frames = self._sockets[0].recv_multipart(_NOBLOCK)
        try:
            header = _message.decode(frames[0])
        except ValueError:
            self._lose("the broker's message is malformed")
            return None
        if header["type"] != "reply":
            self._obey(header)
            return None
        payload = frames[1] if len(frames) > 1 else b""
        self._uncredited += len(payload)
        if self._uncredited >= _message.CREDIT_STEP:
            self.send({"type": "credit", "bytes": self._uncredited})
            self._uncredited = 0
        return header, payload

    def read(self, now: float) -> Iterator[tuple[Header, bytes]]:
        """The replies that have arrived. Afterwards the link may be down."""
        ending = 0
        while self.state is not State.DOWN:
            if _has_input(self._sockets[0]):
                self.expect(now)
                self.owes_word = False
                if reply := self._receive():
                    yield reply
            elif ending:  # and all that the connection delivered has been read
                refused = ending == zmq.EVENT_HANDSHAKE_FAILED_AUTH
                self._lose(_ENDINGS[ending], "denied" if refused else Unavailable.status)
            elif _has_input(self._sockets[1]):
                event, value = struct.unpack("=Hi", self._sockets[1].recv_multipart(_NOBLOCK)[0])
                if event == zmq.EVENT_CONNECTED:
                    self._tcp = value
                else:
                    ending = event
            else:
                return

    def _bytes_are_arriving(self) -> bool:
        """On a slow link, one chunk can take seconds. Only Linux tells."""
        try:
            with socket.fromfd(self._tcp, socket.AF_INET, socket.SOCK_STREAM) as tcp:
                info = tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
        except (OSError, AttributeError):
            return False
        last_data_recv: int = struct.unpack_from("=I", info, 52)[0]
        return last_data_recv < PATIENCE * 1000

    def due(self) -> float:
        """When `check` is next needed."""
        if self.state is State.DIALLING:
            return self.dialled_at + DIAL_TIMEOUT
        return self._quiet_since + (PATIENCE if self._pinged else QUIET)

    def check(self, now: float) -> None:
        """Pings a broker that is due, or gives up on it."""
        if self.state is State.DIALLING:
            self._lose(f"the {'host' if self._tcp < 0 else 'broker'} does not answer")
        elif self._pinged and not self._bytes_are_arriving():
            self._lose("the broker has gone silent")
        else:
            self._quiet_since, self._pinged = now, True
            self.send({"type": "ping"})
