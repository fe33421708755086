"""Moves a session's messages through ZeroMQ sockets. It never blocks, and reads no clock.

Each attempt to connect has a socket of its own, so nothing queued for one arrives on the next.
"""

from __future__ import annotations

import errno
import math
import os
import socket
import struct
from collections.abc import Container
from typing import Callable

import zmq

from burpmq._core.link import NO_BROKER, NO_HOST, PONG_TIMEOUT, Link
from burpmq._core.message import FRAME_MAX
from burpmq._core.session import Session
from burpmq._credentials import Address, Credentials
from burpmq._errors import Denied, Unavailable
from burpmq._resolver import Resolver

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
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)
_NOBLOCK, _SNDMORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)

_contexts: dict[int, zmq.Context[zmq.Socket[bytes]]] = {}

DescriptorHook = Callable[[int], object]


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
        """Without pyzmq's warning, since a socket inherited through fork can't be closed."""
        self.close()

    def has_input(self) -> bool:
        return bool(int(self.get(_EVENTS)) & _POLLIN)

    def receive(self) -> tuple[bytes, memoryview]:
        """The next message's first two frames. This costs less than recv_multipart."""
        frames = [self.recv(_NOBLOCK, copy=False)]
        while frames[-1].more:
            frames.append(self.recv(_NOBLOCK, copy=False))
        return frames[0].bytes, frames[1].buffer if len(frames) > 1 else memoryview(b"")


class _Connection:
    """The sockets of one link: a DEALER and its monitor, or none."""

    def __init__(
        self,
        link: Link,
        credentials: Credentials,
        broker: Address,
        watch: DescriptorHook,
        unwatch: DescriptorHook,
    ) -> None:
        self._link, self._credentials, self._broker = link, credentials, broker
        self._watch, self._unwatch = watch, unwatch
        self._attempt: object | None = None  # the link's `connection` that the sockets are for
        self._sockets: list[_Socket] = []
        self.resolver: Resolver | None = None  # it outlasts an attempt that gives up on it
        self._tcp = self._monitor_descriptor = -1

    def close(self) -> None:
        sockets, self._sockets, self._attempt = self._sockets, [], None
        if len(sockets) == 2:
            sockets[0].disable_monitor()
        for sock in sockets:
            self._unwatch(sock.fileno())
            sock.close()

    def _add_socket(self, kind: int) -> _Socket:
        self._sockets.append(sock := _Socket(_context(), kind))
        self._watch(sock.fileno())
        # No high-water marks: credit bounds replies, and a full monitor would block libzmq.
        sock.linger = sock.rcvhwm = sock.sndhwm = 0
        return sock

    def _connect(self, endpoint: str) -> None:
        self._attempt, self._tcp, self._link.if_silent = self._link.connection, -1, NO_HOST
        dealer, monitor = self._add_socket(zmq.DEALER), self._add_socket(zmq.PAIR)
        dealer.reconnect_ivl = 2**30  # turned off outright, it would drop unread replies
        dealer.maxmsgsize = FRAME_MAX
        dealer.ipv6 = "[" in endpoint
        dealer.curve_serverkey = self._broker.public_key
        dealer.curve_publickey = self._credentials.public_key
        dealer.curve_secretkey = self._credentials.secret_key
        address = f"inproc://monitor-{os.urandom(8).hex()}"
        dealer.monitor(address, sum(_ENDINGS) | zmq.EVENT_CONNECTED)
        monitor.connect(address)
        self._monitor_descriptor = monitor.fileno()
        dealer.connect(endpoint)

    def read(self, session: Session, now: float, readable: Container[int] | None) -> None:
        """Gives the session all that has arrived. Windows and credit limit how much that is."""
        link, ending, value = self._link, 0, 0
        if self.resolver and self.resolver.is_done() and link.connection:
            link.note_address_found(now)
        may_have_events = readable is None or self._monitor_descriptor in readable
        while self._sockets and link.connection is self._attempt:
            dealer, monitor = self._sockets
            if dealer.has_input():
                session.receive(link, *dealer.receive(), now)
            elif ending:  # and all that the connection delivered has been read
                self._end(ending, value, now)
            elif may_have_events and monitor.has_input():
                event, value = struct.unpack("=Hi", monitor.receive()[0])
                if event == zmq.EVENT_CONNECTED:
                    self._tcp, link.if_silent = value, NO_BROKER
                else:
                    ending = event
            else:
                if link.is_pong_late(now) and self._bytes_are_arriving():
                    link.ping(now)
                return

    def _end(self, event: int, error: int, now: float) -> None:
        """A broker refuses a wrong key at once, by closing the connection in good order. A reset,
        or an end that comes only after a long silence, says nothing of the key."""
        reason = _ENDINGS[event]
        if event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
            if now >= self._link.check_at():
                reason = NO_BROKER
            elif error == errno.ECONNRESET:
                reason = "the connection was lost"
        kind = Denied if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH else Unavailable
        self._link.lose(reason, kind.status)

    def lookup_due(self, now: float) -> float:
        """When to see whether a name has been looked up: soon at first, as most take no time."""
        if not self._link.connection:
            return math.inf
        return now + 0.001 + (now - self._link.dialled_at) / 16

    def _bytes_are_arriving(self) -> bool:
        """On a slow link, one chunk can take seconds. Only Linux tells."""
        try:
            with socket.fromfd(self._tcp, socket.AF_INET, socket.SOCK_STREAM) as tcp:
                info = tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
        except (OSError, AttributeError):
            return False
        last_data_recv: int = struct.unpack_from("=I", info, 52)[0]
        return last_data_recv < PONG_TIMEOUT * 1000

    def write(self) -> bool:
        """Closes, connects and sends as the link asks. True if `read` is needed before a wait."""
        link = self._link
        replaced = link.connection is not self._attempt
        if not replaced and not link.outbox:
            return False
        try:
            if replaced:
                self.close()
                if not link.connection:
                    return False
                resolver = self.resolver = self.resolver or Resolver(link.endpoint)
                if not resolver.is_done():
                    return False
                self.resolver = None
                if resolver.problem:
                    link.lose(resolver.problem)
                    return True
                self._connect(resolver.address)
            dealer, outbox, link.outbox = self._sockets[0], link.outbox, []
            for header, payload in outbox:
                dealer.send(header, _NOBLOCK | _SNDMORE if payload else _NOBLOCK)
                if payload:
                    dealer.send(payload, _NOBLOCK)
        except zmq.ZMQError as error:
            link.lose("the connection was lost" if isinstance(error, zmq.Again) else str(error))
            self.close()
            return True
        return replaced or dealer.has_input()  # a send can swallow the signal of an arrival


class Transport:
    """A session and its sockets.

    It calls `watch` with each descriptor that it opens, and `unwatch` before it closes one.
    """

    def __init__(
        self, credentials: Credentials, watch: DescriptorHook, unwatch: DescriptorHook
    ) -> None:
        self.session = Session(broker.endpoint for broker in credentials.brokers)
        self._connections = [
            _Connection(link, credentials, broker, watch, unwatch)
            for link, broker in zip(self.session.links, credentials.brokers)
        ]

    def step(self, now: float, readable: Container[int] | None = None) -> float:
        """Reads, advances the session and writes.

        Call it again at the time that it returns, or when a descriptor is readable. A driver that
        has just polled them all can save it some work by passing those that are `readable`.
        """
        for connection in self._connections:
            connection.read(self.session, now, readable)
        due = self.session.advance(now)
        if self.flush():
            return now
        for connection in self._connections:
            if connection.resolver:
                due = min(due, connection.lookup_due(now))
        return due

    def flush(self) -> bool:
        """Only writes. True if a step is needed before a wait."""
        unread = False
        for connection in self._connections:
            unread |= connection.write()
        return unread

    def close(self) -> None:
        """Hangs up, which makes the brokers drop the session's requests. It can't be used again."""
        for connection in self._connections:
            connection.close()
