"""What the lab needs from this host: the build, ports, processes and patience."""

from __future__ import annotations

import atexit
import contextlib
import os
import random
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BURPMQ_BUILD", SOURCE / "build")).resolve()

_claims = contextlib.ExitStack()
atexit.register(_claims.close)


def free_port() -> int:
    """A port that stays ours until this process ends, even while nothing listens on it.

    The kernel gives it to no outgoing connection, since it is not ephemeral. Other labs keep off
    it because we hold an abstract socket that is named after it.
    """
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    ports = [*range(12000, low), *range(high + 1, 65536)] or range(12000, 65536)
    for port in random.SystemRandom().choices(ports, k=1000):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0burpmq-lab-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            _claims.enter_context(claim)
            return port
    raise OSError("no port is free")


def wait_for(what: str, holds: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value that `holds` returns."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


def process_state(pid: int) -> str | None:
    """The letter that ps shows, such as S, T or Z, or None once the process has been reaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_running(pid: int) -> bool:
    return process_state(pid) not in (None, "Z", "X")


def children_of(parent: int) -> list[int]:
    """Zombies included."""
    children = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == parent:
                children.append(int(stat.name))
    return sorted(children)


def command_of(pid: int) -> list[str]:
    """Empty for a process that has ended."""
    try:
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return []
