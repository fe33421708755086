"""Turns the host name in an endpoint into an address, on a thread of its own.

libzmq would look the name up on its one I/O thread, and hold up every other connection.
"""

from __future__ import annotations

import _socket  # which neither gevent nor eventlet patches
import contextlib
import re
from typing import Any

from burpmq._green import start_thread


def _has_route(address: Any) -> bool:
    """For IPv4. Connecting a UDP socket sends nothing."""
    with contextlib.closing(_socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)) as probe:
        return probe.connect_ex(address) == 0


class Resolver:
    """Once it is done, it has the endpoint with an `address`, or else a `problem`."""

    address = problem = ""

    def __init__(self, endpoint: str) -> None:
        self._host, _, self._port = endpoint.removeprefix("tcp://").rpartition(":")
        if re.fullmatch(r"\[.*\]|\d+(\.\d+){3}", self._host):
            self.address = endpoint
            return
        try:
            start_thread(self._look_up)
        except RuntimeError as error:
            self._fail(error)

    def is_done(self) -> bool:
        return bool(self.address or self.problem)

    def _fail(self, reason: object) -> None:
        self.problem = f"the host's name cannot be looked up: {reason}"

    def _look_up(self) -> None:
        """IPv4 goes first, because a broker that listens on `*` has no IPv6."""
        try:
            found = _socket.getaddrinfo(self._host.encode(), None, 0, _socket.SOCK_STREAM)
            ipv4 = (each for each in found if each[0] == _socket.AF_INET and _has_route(each[4]))
            chosen: Any = next(ipv4, found[0])[4]
            host = _socket.getnameinfo(chosen, _socket.NI_NUMERICHOST | _socket.NI_NUMERICSERV)[0]
        except OSError as error:
            self._fail(error.strerror)
        else:
            self.address = f"tcp://{f'[{host}]' if ':' in host else host}:{self._port}"
