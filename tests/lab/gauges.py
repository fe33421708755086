"""What a process has used, as the kernel counts it."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from lab.host import BUILD, children_of

# The build without sanitizers. ASan reserves terabytes, and keeps what has been freed.
PLAIN_BUILD = (
    Path(os.environ.get("BURPMQ_LIBRARY", BUILD / "lib/libburpmq.so")).resolve().parents[1]
)


def megabytes(pid: int, field: str) -> float:
    """A process's Pss, or a field of its status such as VmRSS or VmHWM."""
    text = Path(f"/proc/{pid}/{'smaps_rollup' if field == 'Pss' else 'status'}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)[0]) * 1024 / 1e6


def cpu_seconds(pid: int, *, with_reaped: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if with_reaped else 13])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_with_forks(pid: int) -> float:
    """A process's own, and that of its children, whether they are running or have exited."""
    while True:
        children = children_of(pid)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            # The parent is read first, so a child that is reaped meanwhile causes another try.
            return sum(cpu_seconds(each, with_reaped=True) for each in [pid, *children])
