"""Typed views of the replies that most programs need."""

from __future__ import annotations

import json
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from burpmq._errors import BurpError, Denied, Error, Missing, Unsupported

LAST_SECOND = 253_402_300_799  # the end of the year 9999, and of what a datetime can hold


@dataclass(frozen=True)
class Server:
    name: str
    workers: int
    children_ready: int  # 0 while it can't answer
    problem: str | None


@dataclass(frozen=True)
class Backup:
    number: int
    time: datetime
    flags: tuple[str, ...]
    logs: tuple[str, ...]

    # None unless asked for and known. A backup equals itself with or without them.
    files: int | None = field(default=None, compare=False)
    size: int | None = field(default=None, compare=False)
    duration: timedelta | None = field(default=None, compare=False)
    warnings: int | None = field(default=None, compare=False)

    @property
    def finished(self) -> bool:
        """False while it runs, and for good if it has failed."""
        return "working" not in self.flags and "finishing" not in self.flags


@dataclass(frozen=True)
class BurpClient:
    name: str
    run_status: str
    labels: tuple[str, ...]
    latest: Backup | None  # the newest that finished


@dataclass(frozen=True)
class LastBackup:
    """A client's newest finished backup. A figure that burp doesn't give is None."""

    number: int
    time: datetime
    end: datetime
    files: int | None
    size: int | None
    warnings: int | None


@dataclass(frozen=True)
class Health:
    """The verdict on a client, or with an empty `name`, on a server that gave no verdicts."""

    server: str
    name: str
    state: str
    severity: str  # "ok", "warning", "unknown" or "critical"
    note: str
    labels: tuple[str, ...] = ()
    last_backup: LastBackup | None = None
    verdict_age: float = 0.0  # seconds


@dataclass(frozen=True)
class Event:
    """Something that happened on a server. What doesn't apply, or isn't known, is None."""

    id: str  # the same whenever this event comes again
    time: datetime
    server: str
    client: str | None
    type: str
    backup: int | None
    note: str
    cursor: str = field(compare=False, repr=False)  # `events` goes on after this event

    backup_time: datetime | None = None  # when the backup began

    # backup_finished
    files: int | None = None
    size: int | None = None
    received: int | None = None
    duration: timedelta | None = None
    warnings: int | None = None

    key: str | None = None  # files_restored, which also has `files` and `size`

    # health_changed
    state: str | None = None
    severity: str | None = None
    previous: str | None = None

    since: datetime | None = None  # gap: nobody watched from then until `time`


@dataclass(frozen=True)
class BackupStats:
    start: datetime
    end: datetime
    files: int
    size: int
    received: int
    warnings: int
    counters: Mapping[str, Mapping[str, Any]]  # all of burp's, by name

    @property
    def duration(self) -> timedelta:
        return self.end - self.start


@dataclass(frozen=True)
class Entry:
    name: str
    mode: int
    size: int
    mtime: int  # seconds since 1970: a file's time need not fit in a datetime
    uid: int
    gid: int
    link: str

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclass(frozen=True)
class Version:
    """One state of a path, with the backups that hold it."""

    server: str
    client: str
    path: str
    type: str  # "file", "directory", "symlink", "fifo", "socket", "device" or "unknown"
    mode: int
    size: int
    mtime: int
    uid: int
    gid: int
    link: str
    backups: tuple[int, ...]  # oldest first
    oldest: datetime  # when the first and the last of them began
    newest: datetime


@dataclass(frozen=True)
class Change:
    path: str
    change: str  # "added", "removed", "modified" or "attributes"
    type: str
    before: Entry | None
    after: Entry | None


@dataclass(frozen=True)
class Usage:
    """The regular files at any depth below a folder."""

    path: str
    size: int
    files: int
    growth: int | None  # None unless another backup was given to compare with


def _time(seconds: int) -> datetime:
    """A damaged backup_stats can hold any number, and must not cost the caller the whole list."""
    return datetime.fromtimestamp(min(seconds, LAST_SECOND), timezone.utc)


def _duration(seconds: int | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=min(seconds, LAST_SECOND))


def read_server(row: Mapping[str, Any]) -> Server:
    return Server(row["name"], row["workers"], row["children_ready"], row["problem"])


def read_backup(row: Mapping[str, Any]) -> Backup:
    logs = row.get("logs", {}).get("list", ())
    return Backup(row["number"], _time(row["timestamp"]), tuple(row["flags"]), tuple(logs))


def read_backup_with_figures(row: Mapping[str, Any]) -> Backup:
    return Backup(
        row["number"],
        _time(row["timestamp"]),
        tuple(row["flags"]),
        tuple(row["logs"]),
        files=row["files"],
        size=row["bytes"],
        duration=_duration(row["seconds"]),
        warnings=row["warnings"],
    )


def read_client(row: Mapping[str, Any]) -> BurpClient:
    latest = next((backup for backup in map(read_backup, row["backups"]) if backup.finished), None)
    return BurpClient(row["name"], row["run_status"], tuple(row.get("labels", ())), latest)


def _read_last_backup(row: Mapping[str, Any]) -> LastBackup:
    times = _time(row["timestamp"]), _time(row["ended"])
    return LastBackup(row["number"], *times, row["files"], row["bytes"], row["warnings"])


def read_health(server: str, row: Mapping[str, Any]) -> Health:
    return Health(
        server,
        row["name"],
        row["state"],
        row["severity"],
        row["note"],
        tuple(row["labels"]),
        row["last_backup"] and _read_last_backup(row["last_backup"]),
        row["verdict_age"],
    )


def server_without_verdicts(server: str, error: Error | None) -> Health:
    """With the severity that `burpmq check` gives it."""
    if not error:
        return Health(server, "", "no_clients", "unknown", "it shows no clients: run burpmq doctor")
    may_be_up = isinstance(error, (Denied, Unsupported))
    return Health(server, "", "unreachable", "unknown" if may_be_up else "critical", str(error))


def read_event(row: Mapping[str, Any], cursor: str) -> Event:
    began, since = row.get("timestamp"), row.get("since")
    return Event(
        row["id"],
        _time(row["time"]),
        row["server"],
        row.get("client"),
        row["type"],
        row.get("backup"),
        row["note"],
        cursor,
        backup_time=None if began is None else _time(began),
        files=row.get("files"),
        size=row.get("bytes"),
        received=row.get("received"),
        duration=_duration(row.get("seconds")),
        warnings=row.get("warnings"),
        key=row.get("key"),
        state=row.get("state"),
        severity=row.get("severity"),
        previous=row.get("previous"),
        since=None if since is None else _time(since),
    )


def read_stats(lines: list[str]) -> BackupStats:
    """burp leaves out a counter that is zero."""
    try:
        counters = {counter["name"]: counter for counter in json.loads("".join(lines))["counters"]}
    except (ValueError, KeyError, TypeError):
        raise BurpError("the backup's stats are damaged, or in burp 1's format") from None

    def count(name: str, *parts: str) -> int:
        return sum(counters.get(name, {}).get(part, 0) for part in ("count", *parts))

    return BackupStats(
        start=_time(count("time_start")),
        end=_time(count("time_end")),
        files=sum(
            count(kind, "changed", "same") for kind in ("files", "files_encrypted", "efs_files")
        ),
        size=count("bytes"),
        received=count("bytes_received"),
        warnings=count("warnings"),
        counters=counters,
    )


def read_entry(row: Mapping[str, Any]) -> Entry:
    return Entry(*(row[name] for name in ("name", "mode", "size", "mtime", "uid", "gid", "link")))


def read_walk_row(row: Mapping[str, Any]) -> Entry:
    link = row.get("link", "")
    return Entry(row["path"], row["mode"], row["size"], row["mtime"], row["uid"], row["gid"], link)


def read_version(server: str | None, row: Mapping[str, Any]) -> Version:
    """`server` is the one that was asked: a worker must not speak for another."""
    return Version(
        server or row["server"],
        row["client"],
        row["path"],
        row["type"],
        row["mode"],
        row["size"],
        row["mtime"],
        row["uid"],
        row["gid"],
        row.get("link", ""),
        tuple(row["backups"]),
        _time(row["oldest"]),
        _time(row["newest"]),
    )


def read_change(row: Mapping[str, Any]) -> Change:
    before, after = (
        side and read_walk_row({**side, "path": row["path"]})
        for side in (row["before"], row["after"])
    )
    return Change(row["path"], row["change"], row["type"], before, after)


def read_usage(row: Mapping[str, Any]) -> Usage:
    return Usage(row["path"], row["bytes"], row["files"], row["growth"])


def read_missing(server: str | None, row: Mapping[str, Any]) -> Missing:
    return Missing(server, row["missing"], tuple(row["backups"]), row["reason"])
