"""A stand-in for a broker, which sends one client only what a test tells it to."""

from __future__ import annotations

from pathlib import Path

import zmq
from zmq.utils import z85

from lab.host import free_port
from lab.wire import Message, Peer


def _hex(key: bytes) -> str:
    return bytes(z85.decode(key)).hex()


class ScriptedBroker(Peer):
    """It admits any key. As a DEALER, it can't tell one connection from another."""

    def __init__(self) -> None:
        self.endpoint = f"tcp://127.0.0.1:{free_port()}"
        self.public_key, secret_key = zmq.curve_keypair()
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.setsockopt(zmq.LINGER, 1000)  # so that what it sent before `close` arrives
        self.socket.setsockopt(zmq.CURVE_SERVER, 1)
        self.socket.setsockopt(zmq.CURVE_SECRETKEY, secret_key)
        self._ends = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self.socket.bind(self.endpoint)

    def welcome(self, **fields: object) -> Message:
        """Waits for a client, and returns its hello."""
        hello = self.receive("hello")
        usual = {"version": 1, "window": 100, "max_request": 1000, "features": "call"}
        self.send("welcome", b"", **{**usual, **fields})
        return hello

    def _answer(self, request: Message, data: bytes = b"", **fields: object) -> None:
        self.send("reply", data, id=request["id"], **fields)

    def chunk(self, request: Message, data: bytes = b"", offset: int = 0) -> None:
        self.send("chunk", data, id=request["id"], offset=offset)


def write_credentials(path: Path, *brokers: ScriptedBroker) -> Path:
    public_key, secret_key = map(_hex, zmq.curve_keypair())
    lines = ["[Credentials]", "format = 1", f"{public_key = }", f"{secret_key = }"]
    for number, broker in enumerate(brokers, 1):
        lines += [f"[Broker {number}]", f"endpoint = {broker.endpoint}"]
        lines += [f"public_key = {_hex(broker.public_key)}"]
    path.touch(0o600)
    path.write_text("\n".join(lines))
    return path


def rows(*paths: str) -> bytes:
    """A chunk of a walk."""
    row = '{"path":"%s","mode":33188,"uid":1,"gid":2,"size":3,"mtime":4}\n'
    return "".join(row % path for path in paths).encode(errors="surrogateescape")
