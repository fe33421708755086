"""Gives a client a past: its backups are real, and are repeated and dated back to fill a month."""

from __future__ import annotations

import gzip
import json
import os
import random
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from lab.burp import Lab
from lab.failures import DAY

Files = Mapping[str, "str | None"]  # the text of each path, or None to delete it


def _move_to_root(manifest: Path, folder: Path) -> None:
    """Makes the backup list the folder's files as if the folder were /."""

    def shorten(record: re.Match[bytes]) -> bytes:
        path = record[2] or b"/"
        return b"%b%04X%b" % (record[1], len(path), path)

    pattern = rb"(?m)^([dfl])[0-9A-F]{4}%b(.*)$" % re.escape(bytes(folder))
    text = re.sub(pattern, shorten, gzip.decompress(manifest.read_bytes()))
    manifest.write_bytes(gzip.compress(text))


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S +0000", time.gmtime(seconds))


def _redate_records(backup: Path, source: Path, start: int, seconds: int) -> None:
    stats = json.loads((source / "backup_stats").read_text())
    times = {"time_start": start, "time_end": start + seconds}
    for counter in stats["counters"]:
        counter["count"] = times.get(counter["name"], counter["count"])
    log = gzip.decompress((source / "log.gz").read_bytes()).decode()
    log = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}", _stamp(start), log)
    (backup / "backup_stats").write_text(json.dumps(stats, indent="\t") + "\n")
    (backup / "log.gz").write_bytes(gzip.compress(log.encode()))
    (backup / "timestamp").write_text(backup.name + "\n")


def _spread(lab: Lab, name: str, days: list[int], age: float) -> None:
    """Repeats each of the client's backups for so many days. The last one is `age` seconds old."""
    spool, rng = lab.spool / name, random.Random(name)
    real = [path.rename(lab.dir / path.name) for path in sorted(spool.glob("0*"))]
    for source in real:
        _move_to_root(source / "manifest.gz", lab.data / name)
    sources = [source for source, count in zip(real, days) for _ in range(count)]
    rewritten = shutil.ignore_patterns("backup_stats", "log.gz", "timestamp")
    for number, source in enumerate(sources, 1):
        start = int(time.time() - age - (len(sources) - number) * DAY)
        backup = spool / f"{number:07d} {_stamp(start)}"
        shutil.copytree(source, backup, ignore=rewritten, copy_function=os.link)
        _redate_records(backup, source, start, rng.randint(120, 420))
    (spool / "current").unlink()
    (spool / "current").symlink_to(backup.name)
    for source in real:
        shutil.rmtree(source)


def invent(lab: Lab, name: str, age: float, *periods: tuple[int, Files]) -> None:
    """A client whose last backup is `age` seconds old.

    Each period is a number of days, and the files that change as it begins.
    """
    lab.add_client(name)
    start = time.time() - age - sum(days for days, _ in periods) * DAY
    for days, files in periods:
        for path, text in files.items():
            file = lab.data / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                file.unlink()
            else:
                file.write_text(text)
                os.utime(file, (start, start))
        for folder in (lab.data / name).glob("**/"):
            if folder.stat().st_mtime > start:  # it has just been made or changed
                os.utime(folder, (start, start))
        lab.backup(name)
        start += days * DAY
    _spread(lab, name, [days for days, _ in periods], age)
