"""The last release, built from this repository's history, to run beside today's code."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from lab.host import BUILD, SOURCE

LAST = "199fc0f"


class Release(NamedTuple):
    source: Path
    build: Path

    @property
    def python_path(self) -> Path:
        return self.source / "client/python"


TODAY = Release(SOURCE, BUILD)


def missing() -> str | None:
    """Why the last release can't be built here, if it can't."""
    found = subprocess.run(["git", "-C", SOURCE, "cat-file", "-e", LAST], capture_output=True)
    return f"this checkout's history lacks {LAST}" if found.returncode else None


def _build(release: Release) -> None:
    source, build = release
    shutil.rmtree(source, ignore_errors=True)  # what an interrupted build has left
    source.mkdir()
    archive = subprocess.check_output(["git", "-C", SOURCE, "archive", LAST])
    subprocess.run(["tar", "-xC", source], input=archive, check=True)
    programs = ["cli", "burpmq-broker", "burpmq-worker", "burpmq-gateway"]
    lib = source / "client/lib"
    example = build / "bin/example"
    commands: list[list[str | Path]] = [
        ["cmake", "-S", source, "-B", build, "-G", "Ninja", "-DBUILD_TESTING=OFF"],
        ["cmake", "--build", build, "-j", str(os.cpu_count()), "--target", *programs],
        ["cc", lib / "example.c", "-I", lib, "-L", build / "lib", "-lburpmq", "-o", example],
    ]
    for command in commands:
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, f"cannot build {LAST}:\n{result.stdout}{result.stderr}"


def last() -> Release:
    """Builds it the first time. Its C example is bin/example, and needs LD_LIBRARY_PATH."""
    source = SOURCE / "build/releases" / LAST
    release, finished = Release(source, source / "build"), source / "finished"
    source.parent.mkdir(parents=True, exist_ok=True)
    with source.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            _build(release)
            finished.touch()
    return release


def last_packages() -> Path:
    """The folder of its Debian packages, which it builds the first time."""
    source = last().source
    if not list(source.glob("build/dist/*.deb")):
        subprocess.run([source / "dev", "package"], check=True, capture_output=True)
    return source / "build/dist"
