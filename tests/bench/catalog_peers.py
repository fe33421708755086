"""How long others take to answer the catalog's questions: burp itself, restic and plocate."""

from __future__ import annotations

import json
import os
import stat
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from lab.burp import Lab
from lab.catalog_usr import UsrTree

from bench.tools import timed


class Search(NamedTuple):
    """One question, as each program takes it."""

    what: str
    pattern: str
    glob: str
    regex: str


class Run(NamedTuple):
    seconds: float
    lines: list[bytes]


def run(command: Sequence[object], times: int = 1) -> Run:
    """The median time of a command, which must succeed."""
    outputs: list[bytes] = []

    def once() -> None:
        outputs[:] = [subprocess.check_output(list(map(str, command)), stdin=subprocess.DEVNULL)]

    return Run(statistics.median(timed(once) for _ in range(times)), outputs[0].splitlines())


def burp_find(lab: Lab, client: str, search: Search) -> Run:
    """Its lines are the paths that it found."""
    options = ["-C", client, "-a", "l", "-b", "all", "-r", search.regex]
    seconds, lines = run(lab.client_command("monitor", *options))
    return Run(seconds, [line for line in lines if line.startswith(b"/")])


def burp_diff(lab: Lab, client: str) -> Run:
    seconds, lines = run(lab.client_command("monitor", "-C", client, "-a", "d", "-b1", "-b2"))
    return Run(seconds, [line[2:] for line in lines if line.startswith((b"+ ", b"- "))])


class Restic:
    """restic backs up only real files, so it gets a small tree of empty ones."""

    def __init__(self, place: Path, entries: int, snapshots: int) -> None:
        self.files = place / "files"
        self.command = ["env", "RESTIC_PASSWORD=lab", "restic", "--quiet"]
        self.command += [f"--repo={place}/restic", f"--cache-dir={place}/restic-cache"]
        run([*self.command, "init"])
        tree = UsrTree(entries)
        for day in range(snapshots):
            self._write(tree, tree.next_day() if day else tree.entries)
            run([*self.command, "backup", self.files])

    def _write(self, tree: UsrTree, paths: Iterable[str]) -> None:
        for path in paths:
            file, entry = self.files / path[1:], tree.entries.get(path)
            if not entry:
                file.unlink()
            elif stat.S_ISDIR(entry.mode):
                file.mkdir(parents=True, exist_ok=True)
            else:
                file.touch()

    def find(self, search: Search) -> float:
        """Without the time to start and to derive the key, which would not grow with the tree."""
        found = run([*self.command, "find", "--json", search.glob])
        assert json.loads(b"".join(found.lines)), f"restic found no {search.glob}"
        return found.seconds - run([*self.command, "snapshots"]).seconds


class Plocate:
    """An index of one list of names: it has no history and no attributes."""

    def __init__(self, place: Path, paths: Iterable[str]) -> None:
        names, self.index = place / "names", place / "plocate.db"
        names.write_bytes(b"".join(os.fsencode(path) + b"\n" for path in sorted(paths)))
        run(["plocate-build", "--plaintext", "--require-visibility=no", names, self.index])

    def find(self, search: Search) -> float:
        return run(["plocate", "--database", self.index, "--basename", search.pattern], 11).seconds
