"""What the tests and the benchmark of restores share."""

from __future__ import annotations

import contextlib
import hashlib
import os
import select
import stat
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lab.burp import Lab
from lab.host import BUILD, children_of, command_of, wait_for
from lab.stack import Broker, Stack


def describe(top: Path) -> dict[str, tuple[object, ...]]:
    """All that a restore must bring back of each entry, by its path below `top`."""
    found: dict[str, tuple[object, ...]] = {}
    first_names: dict[int, str] = {}
    for path in sorted([top, *top.rglob("*")]):
        status, name = path.lstat(), os.path.relpath(path, top)
        detail: object = status.st_rdev
        if stat.S_ISREG(status.st_mode):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            detail = digest, first_names.setdefault(status.st_ino, name)
        elif stat.S_ISLNK(status.st_mode):
            detail = os.readlink(path)
        found[name] = status.st_mode, status.st_uid, status.st_gid, int(status.st_mtime), detail
    return found


def below(directory: Path, path: Path) -> Path:
    """Where `get --to directory` puts that path."""
    return directory / path.relative_to("/")


def backup_dir(lab: Lab, name: str, number: int) -> Path:
    return next((lab.spool / name).glob(f"{number:07d} *"))


def stored(lab: Lab, name: str, path: Path, number: int = 1) -> Path:
    """The server's copy of a file."""
    return below(backup_dir(lab, name, number) / "data/t", path)


def vss_stream(kind: int, data: bytes, name: str = "", attributes: int = 0) -> bytes:
    """As Windows gives it to a backup program."""
    wide = name.encode("utf-16-le")
    return struct.pack("<IIQI", kind, attributes, len(data), len(wide)) + wide + data


class Site:
    """A worker that restores, with a key that may, called `clerk`."""

    def __init__(
        self, stack: Stack, lab: Lab, broker: Broker | None = None, **settings: Any
    ) -> None:
        self.broker = broker or stack.broker(pool=0)
        self.server = settings.get("server", "default")
        key = self.broker.add_key(self.server, "worker")
        settings = {"pool": 2, "restore": "true", **lab.worker_settings, **settings}
        self.worker = stack.worker(key, **settings)
        self.key = self.broker.dir / "clerk.creds"
        if not self.key.exists():
            self.broker.add_key("clerk", restore=True)

    def wait_ready(self) -> Site:
        self.broker.wait_ready(2, self.server)
        return self

    def cli(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.broker.cli(f"--creds={self.key}", f"--server={self.server}", *args, **options)

    def start(self, *args: object, **options: Any) -> subprocess.Popen[bytes]:
        command = [BUILD / "bin/burpmq", f"--creds={self.key}", f"--server={self.server}", *args]
        return subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, **options)

    def restoring(self) -> list[int]:
        """The ids of its `burp -a r` processes."""
        return [pid for pid in children_of(self.worker.pid) if "-d" in command_of(pid)]

    def staged(self) -> list[Path]:
        return list((self.worker.data_dir / "restores").glob("*"))

    def wait_until_clean(self) -> None:
        wait_for("burp to end and its files to go", lambda: not self.restoring() + self.staged())


def _drain(fifo: int) -> None:
    with open(fifo, "rb") as log:
        select.select([log], [], [], 60)
        log.read()


@contextlib.contextmanager
def held(
    lab: Lab, name: str, number: int, log: str = "restorelog"
) -> Iterator[Callable[[], object]]:
    """Meanwhile burp's server stops in a restore of that backup, with its lock and its list taken.

    It yields a function that waits for that. The restore's log is a FIFO, which nobody reads yet.
    """
    backup = backup_dir(lab, name, number)
    fifo = lab.dir / f"gate-{name}-{number}"
    os.mkfifo(fifo)
    (backup / log).symlink_to(fifo)
    try:
        yield lambda: wait_for("the restore to begin", (backup / "lockfile.read").exists)
    finally:
        # The server gives up its lock only after it has compressed the log.
        if backup.exists():
            (backup / "gate").touch()
            (backup / "gate").replace(backup / log)
        reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        fifo.unlink()
        os.set_blocking(reader, True)
        threading.Thread(target=_drain, args=[reader], daemon=True).start()
