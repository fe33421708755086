"""Backups that go wrong, made by real burp, and backups of a chosen age."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Iterator

from lab.burp import Lab
from lab.host import wait_for

HOUR, DAY = 3600, 86_400
_SCRIPT_LOCK = threading.Lock()


def redate(lab: Lab, name: str, age: float) -> None:
    """Makes a client's backups daily ones, of which the newest is `age` seconds old."""
    spool = lab.spool / name
    for days, backup in enumerate(sorted(spool.glob("0*"), reverse=True)):
        date = time.gmtime(time.time() - age - days * DAY)
        label = backup.name[:8] + time.strftime("%Y-%m-%d %H:%M:%S +0000", date)
        (backup / "timestamp").write_text(label + "\n")
        backup.rename(spool / label)
        if days == 0:
            (spool / "current").unlink()
            (spool / "current").symlink_to(label)


def fail(lab: Lab, name: str) -> None:
    """Runs a backup that is bound to fail."""
    subprocess.run(lab.client_command(name, "-a", "b"), capture_output=True, check=False)
    log = lab.spool / name / "working/log"
    wait_for(f"{name}'s backup to fail", lambda: b"Backup failed" in log.read_bytes())


def exceed_quota(lab: Lab, name: str) -> None:
    (lab.data / name / "too large").write_bytes(bytes(100_000))
    with (lab.dir / "clients" / name).open("a") as conf:
        conf.write("hard_quota = 1Kb\n")
    fail(lab, name)


def fail_pre_script(lab: Lab, name: str) -> None:
    script = lab.dir / "dump-database"
    with _SCRIPT_LOCK:  # several clients may fail side by side, and a running script can't change
        if not script.exists():
            script.write_text("#!/bin/sh\nexit 7\n")
            script.chmod(0o755)
    with (lab.dir / f"{name}.conf").open("a") as conf:
        conf.write(f"backup_script_pre = {script}\n")
    fail(lab, name)


@contextlib.contextmanager
def doomed_backup(lab: Lab, name: str) -> Iterator[None]:
    """A backup that waits on a pipe. On leaving, its client is killed."""
    pipe = lab.data / name / "pipe"
    os.mkfifo(pipe)
    with (lab.dir / f"{name}.conf").open("a") as conf:
        conf.write(f"read_fifo = {pipe}\n")
    with lab.running_client(name, "-a", "b"):
        wait_for("the backup to send files", (lab.spool / name / "working/changed").exists)
        yield
