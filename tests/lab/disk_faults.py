"""Makes a program's calls on chosen files fail, and shows which files it syncs."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

KILL = -1  # in place of an errno: the process gets SIGKILL


class DiskFaults:
    """It affects the programs that run under `prefix`."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory
        library, source = directory / "disk_faults.so", Path(__file__).with_suffix(".c")
        command = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source, "-ldl"]
        subprocess.run([*map(str, command)], check=True)
        self.prefix = [
            "env",
            f"LD_PRELOAD={library}",
            f"DISK_FAULTS={directory}",
            f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
        ]

    @contextlib.contextmanager
    def failing(self, call: str, name: str, error: int) -> Iterator[None]:
        """`call` is fopen, rename or fsync, and `name` is the last part of a path."""
        switch = self.dir / f"{call} {name}"
        switch.symlink_to(str(error))
        try:
            yield
        finally:
            switch.unlink()

    def take_calls(self) -> list[str]:
        """Each rename and fsync since the last time, with its path."""
        calls = self.dir / "calls"
        lines = calls.read_text().splitlines()
        calls.unlink()
        return lines
