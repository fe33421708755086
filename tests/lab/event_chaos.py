"""Real backups succeed, fail, resume and are deleted on two sites, while two brokers, three workers
and `burpmq events --follow` are killed at random. What it printed is then compared with the deeds.
"""

from __future__ import annotations

import contextlib
import json
import random
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lab.burp import Lab
from lab.host import BUILD, wait_for
from lab.journal import Row, delete, interrupt
from lab.stack import Daemon, Stack

CLIENTS = ["web", "db", "mail"]
RECOVERY = {"paris": "delete", "lyon": "resume"}
FAILURE_LASTS = 8  # seconds before the client calls again, and burp may delete the attempt


class Deed(NamedTuple):
    server: str
    client: str
    type: str
    backup: int
    timestamp: int | None


@dataclass
class Outcome:
    deeds: Counter[str] = field(default_factory=Counter)
    kills: Counter[str] = field(default_factory=Counter)
    repeats: int = 0
    gaps: int = 0
    excused: int = 0  # starts and failures that are missing, inside a gap
    wrong: list[str] = field(default_factory=list)


class Follower(Daemon):
    """Its output is in `printed`, through all its runs."""

    program = "burpmq"

    def __init__(self, directory: Path, credentials: Path) -> None:
        super().__init__(directory)
        self.printed, self.cursor = directory / "printed", directory / "cursor"
        self.printed.touch()
        self.command = [
            BUILD / "bin/burpmq",
            "--creds",
            credentials,
            "events",
            "--follow",
            "--json",
        ]

    def start(self) -> Follower:
        with self.printed.open("ab") as out, self.log_path.open("ab") as log:
            command = [*map(str, self.command), f"--cursor={self.cursor}"]
            self.process = subprocess.Popen(command, stdout=out, stderr=log)
        return self

    def rows(self) -> list[Row]:
        return [json.loads(line) for line in self.printed.read_bytes().split(b"\n")[:-1]]


def _timestamp(link: Path) -> int:
    date = link.readlink().name[8:]
    return int(subprocess.check_output(["date", "+%s", "-d", date]))


class EventChaos:
    def __init__(self, stack: Stack, labs: dict[str, Lab], seed: int) -> None:
        self.labs, self.seed = labs, seed
        self.outcome = Outcome()
        self.done = threading.Event()
        self.deeds: list[
            tuple[Deed, float, float]
        ] = []  # with the time in which each could be seen
        for lab in labs.values():
            for name in CLIENTS:
                lab.add_client(name)

        first = stack.broker(pool=0)
        brokers = [first, stack.broker(pool=0, state_dir=first.state_dir)]
        endpoints = [broker.endpoint for broker in brokers]
        key = first.add_key("worker", "worker", endpoints=endpoints)
        workers = [
            stack.worker(key, pool=2, server=server, **labs[server].worker_settings)
            for server in ("paris", "paris", "lyon")
        ]
        for server, children in (("paris", 4), ("lyon", 2)):
            first.wait_for_metrics(server, children_ready=children, inventory_unread=0)
        credentials = first.add_key("follower", endpoints=endpoints)
        self.follower = Follower(stack.dir / "follower", credentials).start()
        cursor = self.follower.cursor
        wait_for(
            "its place", lambda: cursor.exists() and all(s in cursor.read_text() for s in labs)
        )
        self.parts: list[Daemon] = [*brokers, *workers, self.follower]

    def _work(self, server: str, name: str) -> None:
        lab, chance = self.labs[server], random.Random(f"{self.seed} {server} {name}")
        spool, number = lab.spool / name, 1
        kept: dict[int, int] = {}
        while not self.done.wait(chance.uniform(1, 3)):
            began, dice = time.time(), chance.random()
            if dice < 0.25 and len(kept) > 1 and not (spool / "working").is_symlink():
                old = chance.choice(sorted(kept)[:-1])
                delete(lab, name, old)
                deeds = [Deed(server, name, "backup_deleted", old, kept.pop(old))]
            else:
                if dice < 0.6:
                    end, link = "backup_finished", "current"
                    lab.backup(name)
                    kept[number] = _timestamp(spool / link)
                else:
                    end, link = "backup_failed", "working"
                    interrupt(lab, name)
                    time.sleep(FAILURE_LASTS)
                backup = (number, _timestamp(spool / link))
                deeds = [Deed(server, name, type_, *backup) for type_ in ("backup_started", end)]
                number += link == "current"
            self.deeds += [(deed, began, time.time()) for deed in deeds]

    def _kill(self, seconds: float) -> None:
        chance, end = random.Random(self.seed), time.monotonic() + seconds
        order: list[Daemon] = []
        while time.monotonic() < end:
            order = order or chance.sample(self.parts, len(self.parts))
            part = order.pop()
            part.check_alive()
            part.kill()
            self.outcome.kills[part.program] += 1
            time.sleep(chance.uniform(0, 3))
            part.start()
            time.sleep(chance.uniform(0, 4))

    def _compare(self) -> bool:
        rows, outcome = self.follower.rows(), self.outcome
        events = list({row["id"]: row for row in reversed(rows)}.values())
        gaps = [row for row in events if row["type"] == "gap"]
        told = Counter(
            Deed(*(row[member] for member in Deed._fields))
            for row in events
            if row["type"].startswith("backup_")
        )
        outcome.repeats, outcome.gaps = len(rows) - len(events), len(gaps)
        outcome.excused, outcome.wrong = 0, []
        for deed, began, ended in self.deeds:
            # A backup that came and went while a worker was dead is known by its number alone.
            unseen = told.pop(deed._replace(timestamp=None), 0)
            if told[deed] or unseen:
                told[deed] -= bool(told[deed])
            elif deed.type in ("backup_started", "backup_failed") and any(
                gap["server"] == deed.server and gap["since"] <= ended and began <= gap["time"] + 1
                for gap in gaps
            ):
                outcome.excused += 1
            else:
                outcome.wrong.append(f"missing: {deed}")
        outcome.wrong += [f"made up: {deed}" for deed in told.elements()]
        return not outcome.wrong

    def run(self, seconds: float) -> Outcome:
        with ThreadPoolExecutor(len(CLIENTS) * len(self.labs)) as threads:
            work = [threads.submit(self._work, s, name) for s in self.labs for name in CLIENTS]
            try:
                self._kill(seconds)
                self.done.set()
                for each in work:
                    each.result()
                with contextlib.suppress(TimeoutError):
                    wait_for("the last events", self._compare, 45)
            finally:
                self.done.set()
                self.follower.kill()
        self.outcome.deeds = Counter(deed.type for deed, _, _ in self.deeds)
        return self.outcome


def run(stack: Stack, seed: int, seconds: float) -> Outcome:
    with contextlib.ExitStack() as exits:
        labs = {
            server: exits.enter_context(Lab(working_dir_recovery_method=method))
            for server, method in RECOVERY.items()
        }
        return EventChaos(stack, labs, seed).run(seconds)
