"""What the benchmarks share: a stack to measure, load to put on it, and a stopwatch."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.host import BUILD, wait_for
from lab.stack import Broker, Stack

# The prefix that gives a bare child the shim.
SHIM = ["env", f"LD_PRELOAD={BUILD}/lib/libshim.so", "sh", "-c", 'exec "$@" 2>/dev/null', "-"]


@contextlib.contextmanager
def scratch_stack() -> Iterator[Stack]:
    with tempfile.TemporaryDirectory(prefix="bench-") as place, Stack(Path(place)) as stack:
        yield stack


@dataclass
class Load:
    """Times are in seconds."""

    count: int
    failed: int
    bytes: int
    seconds: float
    median: float
    p99: float
    slowest: float

    @property
    def rate(self) -> float:
        return (self.count - self.failed) / self.seconds


def load(
    credentials: Path,
    queries: Sequence[str],
    *,
    connections: int = 1,
    depth: int = 1,
    count: int = 10_000_000,
    seconds: float = 3600,
    max_age: float = 0,
    prefix: Sequence[str] = (),
    may_fail: bool = False,
) -> Load:
    """See load.c. A figure from a run with failures would mean nothing, so they are an error."""
    arguments = [credentials, connections, depth, count, seconds, max_age]
    output = subprocess.check_output(
        [*prefix, BUILD / "bench/load", *map(str, arguments)], input="\n".join(queries).encode()
    )
    result = Load(**json.loads(output))
    if result.failed and not may_fail:
        raise RuntimeError(f"{result.failed} of {result.count} requests failed")
    return result


def timed(work: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def wait_for_inventory(broker: Broker) -> None:
    """The last release has no inventory, and so no gauge."""
    wait_for("the inventory", lambda: not broker.metrics().get("inventory_unread"), 600)
