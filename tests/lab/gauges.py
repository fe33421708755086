"""What a process has used, as the kernel counts it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from lab.host import BUILD

# The build without sanitizers. ASan reserves terabytes, and keeps what has been freed.
PLAIN_BUILD = (
    Path(os.environ.get("BURPMQ_LIBRARY", BUILD / "lib/libburpmq.so")).resolve().parents[1]
)


def megabytes(pid: int, field: str) -> float:
    """A process's Pss, or a field of its status such as VmRSS or VmHWM."""
    text = Path(f"/proc/{pid}/{'smaps_rollup' if field == 'Pss' else 'status'}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
