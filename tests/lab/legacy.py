"""A caller of bui-monitor's protocol, in plain Python, and what a gateway needs to serve it."""

from __future__ import annotations

import json
import socket
import ssl
import struct
from pathlib import Path
from typing import Any, NamedTuple

from lab.burp import NEW_KEY, openssl
from lab.host import free_port

HOST, PASSWORD = "127.0.0.1", "lab"


def plain_settings() -> dict[str, Any]:
    """Those that ask for a gateway, on a free port."""
    return {"bind": HOST, "port": free_port(), "password": PASSWORD}


def tls_settings(directory: Path) -> dict[str, Any]:
    """Those that turn TLS on. It makes the certificate anew, in the same files each time."""
    certificate, key = directory / "gateway.crt", directory / "gateway.key"
    openssl(NEW_KEY, "-subj", "/CN=gateway", "-keyout", key, "-out", certificate)
    return {"ssl": "true", "sslcert": certificate, "sslkey": key}


def frame(body: bytes) -> bytes:
    return struct.pack("!Q", len(body)) + body


class Answer(NamedTuple):
    """`code` is OK, ER or KO, or empty where the connection ended without one."""

    code: str
    body: bytes = b""


def receive(connection: socket.socket) -> Answer:
    """Reads the reply, and closes the connection. Like Burp-UI, it reads each header field once."""
    with connection:
        code = connection.recv(2).decode()
        if code not in ("OK", "ER"):
            return Answer(code)
        (left,) = struct.unpack("!Q", connection.recv(8))
        parts = []
        while left:
            parts.append(connection.recv(min(left, 1 << 20)))
            if not parts[-1]:
                raise ConnectionError(f"the reply lacks {left} bytes")
            left -= len(parts[-1])
        return Answer(code, b"".join(parts))


class Caller:
    """Each request has a connection of its own, so threads can share it."""

    def __init__(self, port: int, password: str, *, tls: bool = False, host: str = HOST) -> None:
        self.host, self.port, self.password, self.tls = host, port, password, tls
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.check_hostname = False
        self._context.verify_mode = ssl.CERT_NONE  # as in Burp-UI

    def connect(self) -> socket.socket:
        connection = socket.create_connection((self.host, self.port), timeout=100)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._context.wrap_socket(connection) if self.tls else connection

    def is_heard(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def certificate(self) -> str:
        return ssl.get_server_certificate((self.host, self.port))

    def encode(self, **request: object) -> bytes:
        return frame(json.dumps({"password": self.password, **request}).encode())

    def send(self, data: bytes) -> socket.socket:
        connection = self.connect()
        connection.sendall(data)
        return connection

    def submit(self, query: str, **fields: object) -> socket.socket:
        """Follow it with `receive`."""
        request = {"query": f"{query}\n", "timeout": None, "cache": True, **fields}
        return self.send(self.encode(**request))

    def query(self, query: str, **fields: object) -> Answer:
        return receive(self.submit(query, **fields))

    def call(self, function: str, **fields: object) -> Answer:
        return receive(self.send(self.encode(func=function, args=[], kwargs={}, **fields)))
