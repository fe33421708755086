"""A raw peer of a broker, which speaks the protocol as well or as badly as a test likes."""

from __future__ import annotations

import configparser
import contextlib
import functools
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
import zmq

Message = dict[str, Any]  # a header, with its second frame, if any, under "payload"


def read_credentials(path: Path) -> configparser.ConfigParser:
    credentials = configparser.ConfigParser(interpolation=None)
    credentials.read_string(path.read_text())
    return credentials


@functools.cache
def _context() -> zmq.Context[zmq.Socket[bytes]]:
    """By default a context has 1,023 sockets, and a peer takes three."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.set(zmq.MAX_SOCKETS, 10_000)
    return context


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Peer:
    """One connection to the credentials' first broker. It answers pings only while it receives.

    With a `queue`, libzmq stops reading from TCP once so many messages are unread.
    """

    def __init__(self, credentials: Path, queue: int = 0) -> None:
        keys = read_credentials(credentials)
        self.socket = _context().socket(zmq.DEALER)
        self.socket.linger = self.socket.sndhwm = 0
        self.socket.rcvhwm = queue
        self.socket.reconnect_ivl = 2**30  # never, yet unread messages outlive the connection
        self.socket.curve_publickey = bytes.fromhex(keys["Credentials"]["public_key"])
        self.socket.curve_secretkey = bytes.fromhex(keys["Credentials"]["secret_key"])
        self.socket.curve_serverkey = bytes.fromhex(keys["Broker 1"]["public_key"])
        self._ends = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self.socket.connect(keys["Broker 1"]["endpoint"])

    def __enter__(self) -> Peer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self._ends.close(0)
            self.socket.close()

    def send_frames(self, *frames: bytes) -> None:
        self.socket.send_multipart(frames)

    def send(self, type_: str, payload: bytes = b"", **fields: object) -> None:
        self.send_frames(msgpack.packb({"type": type_, **fields}), *([payload] if payload else []))

    def poll(self, seconds: float) -> Message | None:
        """The next message within that time, other than a ping."""
        deadline = time.monotonic() + seconds
        while self.socket.poll(max(0, round((deadline - time.monotonic()) * 1000))):
            header, *payload = self.socket.recv_multipart()
            message: Message = msgpack.unpackb(header)
            if payload:
                message["payload"] = payload[0]
            if message["type"] != "ping":
                return message
            self.send("pong")
        return None

    def receive(self, type_: str | None = None) -> Message:
        """The next message, or the next of that type."""
        deadline = time.monotonic() + 30
        while message := self.poll(deadline - time.monotonic()):
            if type_ in (None, message["type"]):
                return message
        fate = ", and has closed the connection" if self.is_cut_off(0) else ""
        raise TimeoutError(f"the broker sent no {type_ or 'message'}{fate}")

    def ask(self, type_: str, payload: bytes = b"", **fields: object) -> Message:
        self.send(type_, payload, **fields)
        return self.receive()

    def greet(self, role: str = "client", **fields: object) -> Peer:
        """A worker gives `server`, and `ready` to be sent requests."""
        answer = self.ask("hello", b"", version=1, role=role, **fields)
        assert answer["type"] == "welcome", answer
        return self

    def _answer(self, request: Message, data: bytes = b"", **fields: object) -> None:
        self.send("reply", data, id=request["id"], caller=request["caller"], **fields)

    def reply(self, request: Message, data: bytes) -> None:
        """As a worker, answers in one chunk."""
        self._answer(request, data, status="ok", size=len(data))

    def begin_reply(self, request: Message) -> None:
        """As a worker, sends the first chunk of several. Returns once the broker has read it."""
        self._answer(request, b'{"clients":', status="ok", size=100)
        self.sync()

    def chunk(self, request: Message, data: bytes = b"", offset: int = 0) -> None:
        """As a worker, sends a piece of a stream. An empty `reply` ends the stream."""
        self.send("chunk", data, id=request["id"], caller=request["caller"], offset=offset)

    def sync(self) -> list[Message]:
        """Waits until the broker has read all that this peer sent. Returns what came meanwhile."""
        self.send("ping")
        messages = []
        while (message := self.receive())["type"] != "pong":
            messages.append(message)
        return messages

    def refuse(self, request: Message, status: str, text: str) -> None:
        self._answer(request, status=status, text=text)

    def is_cut_off(self, seconds: float = 30) -> bool:
        """Whether the TCP connection has ended, or ends within that time."""
        return bool(self._ends.poll(round(seconds * 1000)))


@contextlib.contextmanager
def crowd(credentials: Path, count: int, queue: int = 0) -> Iterator[list[Peer]]:
    """Up to 3,000 clients. Each has sent `hello`, and has yet to receive the answer."""
    allow_many_files()
    with contextlib.ExitStack() as exits:
        peers = []
        for _ in range(count):
            peers.append(exits.enter_context(Peer(credentials, queue)))
            peers[-1].send("hello", version=1, role="client")
        yield peers


@contextlib.contextmanager
def welcomed_crowd(credentials: Path, count: int, queue: int = 0) -> Iterator[list[Peer]]:
    """They come a hundred at a time, so that no handshake runs out of time on a busy machine."""
    with contextlib.ExitStack() as exits:
        peers: list[Peer] = []
        while len(peers) < count:
            for peer in exits.enter_context(
                crowd(credentials, min(count - len(peers), 100), queue)
            ):
                peer.receive("welcome")
                peers.append(peer)
        yield peers
