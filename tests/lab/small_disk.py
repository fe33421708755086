"""A small file system that can be filled or made read-only. It needs root."""

from __future__ import annotations

import contextlib
import subprocess
from pathlib import Path


class SmallDisk:
    """A tmpfs on `path`, which only the programs that run under `prefix` see.

    It is mounted in a namespace of its own, so it goes with them, however the test ends.
    """

    def __init__(self, path: Path) -> None:
        path.mkdir()
        self.path = path
        script = 'mount -t tmpfs -o size=4m small "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, str(path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout
        assert self._holder.stdout.readline(), "cannot mount a tmpfs"
        self.prefix = ["nsenter", f"--target={self._holder.pid}", "--mount"]
        self._ballast = Path(f"/proc/{self._holder.pid}/root{path}/ballast")

    def __enter__(self) -> SmallDisk:
        return self

    def __exit__(self, *_: object) -> None:
        self._holder.communicate()

    def _remount(self, option: str) -> None:
        subprocess.run([*self.prefix, "mount", "-o", f"remount,{option}", self.path], check=True)

    def fill(self) -> None:
        with contextlib.suppress(OSError):
            self._ballast.write_bytes(bytes(5 << 20))

    def make_read_only(self) -> None:
        """Linux refuses this while a file is open for writing."""
        self._remount("ro")

    def mend(self) -> None:
        self._remount("rw")
        self._ballast.unlink(missing_ok=True)
