"""Real failures of several kinds, side by side, each of which burp soon deletes."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lab.burp import Lab
from lab.failures import doomed_backup, exceed_quota, fail, fail_pre_script
from lab.host import wait_for
from lab.library import Client

LIFETIME = 10  # seconds from a failure to its deletion

# For a Lab on which many clients back up at once, and whose timer never asks for a backup.
SERVER_SETTINGS: dict[str, Any] = {"max_children": 60, "timer_script": "/bin/false"}


def _kill_client(lab: Lab, name: str) -> None:
    with doomed_backup(lab, name):
        pass
    log = lab.spool / name / "working/log"
    wait_for(f"{name}'s backup to fail", lambda: b"Backup failed" in log.read_bytes())


def _miss_include(lab: Lab, name: str) -> None:
    with (lab.dir / f"{name}.conf").open("a") as conf:
        conf.write(f"include = {lab.dir}/unmounted\nscan_problem_raises_error = 1\n")
    fail(lab, name)


# How to cause each, and a part of the cause that the worker should give for it.
KINDS: list[tuple[Callable[[Lab, str], None], str]] = [
    (_kill_client, "Lost the client"),
    (exceed_quota, "quota"),
    (fail_pre_script, "dump-database"),
    (_miss_include, "unmounted"),
]


def call_timer(lab: Lab, name: str) -> None:
    """The client's next call from cron, on which burp deletes its failed attempt."""
    subprocess.run(lab.client_command(name, "-a", "t"), capture_output=True, check=False)
    working = lab.spool / name / "working"
    wait_for(f"burp to delete {name}'s attempt", lambda: not working.is_symlink())


def fail_briefly(lab: Lab, names: Sequence[str]) -> dict[str, str]:
    """Returns, once all are deleted, what each client's cause should hold."""

    def fail_one(number: int, name: str) -> str:
        cause_failure, cause = KINDS[number % len(KINDS)]
        cause_failure(lab, name)
        time.sleep(LIFETIME)
        call_timer(lab, name)
        return cause

    with ThreadPoolExecutor(len(names)) as threads:
        return dict(zip(names, threads.map(fail_one, range(len(names)), names)))


def lost_failures(client: Client, causes: dict[str, str]) -> dict[str, str]:
    """The clients whose failure lacks its state, its cause or its log, and what each shows."""
    health = client.drain(client.submit_stream("health"))
    assert health.status == "ok", health.message
    rows = {row["name"]: row for row in health.rows()}
    lost = {}
    for name, cause in causes.items():
        state, note, failure = rows[name]["state"], rows[name]["note"], client.call("failure", name)
        if state != "failed" or cause not in note or b"Backup failed" not in failure.data:
            lost[name] = f"{state}: {note}; failure: {failure.message or failure.data[-300:]!r}"
    return lost
