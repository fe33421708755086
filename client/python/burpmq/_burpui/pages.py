"""The parts of Burp-UI's `burp2` backend that ask the monitor, made to ask less and all at once.

Burp-UI's own code still turns replies into what it shows.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Callable, TypeVar, cast

from burpmq._burpui.monitor import MASK, Monitor, one_view
from burpmq._burpui.stats import Key, Stats, StatsMemory, key_of
from burpmq._errors import BurpError, Error, Timeout

if TYPE_CHECKING:
    Burp2 = Any  # the real base class is chosen at run time
else:
    Burp2 = object

Row = dict[str, Any]
Method = TypeVar("Method", bound=Callable[..., Any])


def in_one_view(method: Method) -> Method:
    @functools.wraps(method)
    def wrapper(self: Pages, *args: Any, **kwargs: Any) -> Any:
        with one_view():
            return method(self, *args, **kwargs)

    return cast(Method, wrapper)


def _attempt(client: str, backup: Row) -> object:
    """A backup that could not tell its client's OS is tried again every ten minutes."""
    return key_of(client, backup), time.monotonic() // 600


def _has_stats(backup: Row) -> bool:
    return "backup_stats" in backup.get("logs", {}).get("list", ())


def _stats_query(client: str, number: int) -> str:
    return f"c:{client}:b:{number}:l:backup_stats"


def _select(
    backups: list[Row], limit: int, page: int | None, start: int | None, end: int | None
) -> list[Row]:
    """Those that `burp2` would show, with its way of counting: a page includes the next's first."""
    pages = page if page and page > 1 else 1
    chosen = []
    for place, backup in enumerate(backups):
        on_earlier_page = limit > 0 and place < (pages - 1) * limit
        in_period = (not start or backup["timestamp"] >= start) and (
            not end or backup["timestamp"] <= end
        )
        if in_period and not on_earlier_page and "working" not in backup["flags"]:
            chosen.append(backup)
            if limit > 0 and place >= pages * limit:
                break
    return chosen


class Pages(Burp2):  # type: ignore[misc]
    monitor: Monitor

    def __init__(self, local_time: Callable[[int], int]) -> None:
        self._local_time = local_time
        self._stats = StatsMemory()
        self._systems: dict[str, str] = {}
        self._unbrowsable: dict[str, object] = {}  # see _attempt

    def _backups(self, client: str) -> list[Row]:
        """Newest first. A name with a colon would make another query."""
        reply = None if ":" in client else self.status(f"c:{client}")
        backups: list[Row] = reply["clients"][0]["backups"] if reply else []
        return backups

    def _listed(self, client: str) -> Row:
        return next((row for row in self.status("c:")["clients"] if row["name"] == client), {})

    def _read_stats(self, client: str, number: int) -> Stats:
        query = _stats_query(client, number)
        reply = self.status(query)
        backup = reply["clients"][0]["backups"][0] if reply else {}
        if not _has_stats(backup):  # it has just been deleted
            return Stats.of({})
        stats = Stats.of(self._do_parse_backup_stats(reply, {}, number, client))
        if stats.row and not {"working", "finishing"}.intersection(backup["flags"]):
            self._stats.put(key_of(client, backup), stats)
            self.monitor.release(query)
        return stats

    def _limits(self, wanted: set[Key]) -> dict[str, int]:
        """For each client, the `limit` with which the method `backups` covers these backups."""
        limits = {}
        for client in {client for client, _, _ in wanted}:
            keys = [key_of(client, row) for row in self._backups(client) if _has_stats(row)]
            places = [place for place, key in enumerate(keys, 1) if key in wanted]
            if len(places) > 1 or places == [1]:  # one older backup costs less as a query
                limits[client] = places[-1]
        return limits

    def _read_inventory(self, wanted: set[Key]) -> Iterator[tuple[Key, Stats]]:
        """Those that the worker's inventory can give, in one request for each client."""
        for client, backup in self.monitor.counters(self._limits(wanted)):
            if (key := key_of(client, backup)) in wanted:
                # Burp-UI takes a log that isn't JSON text for one that is already parsed.
                logs = {"backup_stats": {"counters": backup["counters"]}}
                reply = {"clients": [{"backups": [{"logs": logs}]}]}
                stats = Stats.of(self._do_parse_backup_stats(reply, {}, backup["number"], client))
                self._stats.put(key, stats)
                yield key, stats

    def _stats_of(self, backups: Iterable[tuple[str, Row]]) -> list[Stats]:
        """From memory, or else from the worker's inventory, or else from a query for each."""
        keys = [key_of(client, backup) for client, backup in backups]
        known = {key: stats for key in keys if (stats := self._stats.get(key))}
        if len(known) < len(keys):
            known.update(self._read_inventory(set(keys) - known.keys()))
            self.monitor.prefetch(_stats_query(*key[:2]) for key in keys if key not in known)
        return [known.get(key) or self._read_stats(*key[:2]) for key in keys]

    def _labelled_system(self, client: str) -> str | None:
        labels = self._listed(client).get("labels", [])
        systems = dict.fromkeys(label[3:].strip() for label in labels if label[:3].lower() == "os:")
        return list(systems)[-1] if systems else None

    def _telling_backup(self, client: str) -> Row | None:
        """The backup whose top directory is needed to tell the client's OS, if one is."""
        if client in self._systems or self._labelled_system(client):
            return None
        backup = self._get_last_backup(client, working=False)
        return (
            backup if backup and _attempt(client, backup) != self._unbrowsable.get(client) else None
        )

    def _prefetch_systems(self, clients: Iterable[str]) -> None:
        telling = ((client, self._telling_backup(client)) for client in clients)
        self.monitor.prefetch(
            [f"c:{client}:b:{backup['number']}:p:" for client, backup in telling if backup]
        )

    def _guess_os(self, name: str) -> str:
        """Unlike `burp2`, it doesn't settle on "Unknown" for good."""
        if backup := self._telling_backup(name):
            query = f"c:{name}:b:{backup['number']}:p:"
            try:
                top = self._format_tree(self.monitor.ask(query), "", -1)
            except (BurpError, KeyError):
                top = []
            except Timeout:  # a page is worth more than this one word of it
                return "Unknown"
            except Error:
                top = self._format_tree(self.status(query), "", -1)  # raises it as Burp-UI's
            if top:
                self._systems[name] = "Unix/Linux" if top[0]["name"] == "/" else "Windows"
            elif "finishing" not in backup["flags"]:
                self._unbrowsable[name] = _attempt(name, backup)
        return self._labelled_system(name) or self._systems.get(name, "Unknown")

    def _get_last_backup(self, name: str, working: bool = True) -> Row | None:
        """`c:` may list a client that `c:X` can't find: one with a colon, or one just removed."""
        backups = self._backups(name) or self._listed(name).get("backups", [])[::-1]
        return next(
            (backup for backup in backups if working or "working" not in backup["flags"]), None
        )

    def _get_backup_logs(
        self, number: int | str, client: str, forward: bool = False, deep: bool = False
    ) -> Row:
        wanted = str(number).lstrip("0")
        if ":" in client:  # with deep_inspection, the list of clients fails without a start
            listed = self._get_last_backup(client)
            if listed and str(listed["number"]) == wanted:
                return {"start": self._local_time(listed["timestamp"])}
        backup = next((row for row in self._backups(client) if str(row["number"]) == wanted), {})
        if "logs" not in backup:
            return {}
        logs: Row = {}
        if _has_stats(backup) and (parsed := self._stats_of([(client, backup)])[0].parsed()):
            logs = {"os": self._guess_os(client), "number": backup["number"]}
            logs.update({"name": client} if forward else {}, **parsed)
        if deep and "backup" in backup["logs"]["list"]:
            logs.update(self._parse_backup_log(backup["number"], client))
        logs["encrypted"] = logs.get("files_enc", {}).get("total", 0) > 0
        return logs

    @in_one_view
    def get_backup_logs(
        self,
        number: int,
        client: str,
        forward: bool = False,
        deep: bool = False,
        agent: object = None,
    ) -> Any:
        if client and number == -1 and deep:
            self.monitor.prefetch(
                [f"c:{client}:b:{row['number']}:l:backup" for row in self._backups(client)]
            )
        return super().get_backup_logs(number, client, forward, deep)

    @in_one_view
    def get_client_filtered(
        self,
        name: str | None = None,
        limit: int = -1,
        page: int | None = None,
        start: int | None = None,
        end: int | None = None,
        agent: object = None,
    ) -> list[Row]:
        if not name:
            return []
        chosen = _select(self._backups(name), limit, page, start, end)
        backups = [(name, backup) for backup in reversed(chosen) if _has_stats(backup)]
        return [
            {"number": backup["number"], "deletable": "deletable" in backup["flags"], **stats.row}
            for (_, backup), stats in zip(backups, self._stats_of(backups))
            if stats.row
        ]

    @in_one_view
    def get_all_clients(self, agent: object = None, last_attempt: bool = True) -> Any:
        idle = [
            row
            for row in self.status("c:")["clients"]
            if row["backups"] and row["run_status"] != "running"
        ]
        if last_attempt or self.deep_inspection:
            self.monitor.prefetch(f"c:{row['name']}" for row in idle if ":" not in row["name"])
        if self.deep_inspection:
            self._stats_of(
                [(row["name"], row["backups"][0]) for row in idle if _has_stats(row["backups"][0])]
            )
            self._prefetch_systems(row["name"] for row in idle)
        rows = super().get_all_clients(last_attempt=last_attempt)
        listed = {row["name"]: row["backups"][0] for row in idle} if last_attempt else {}
        for row in rows:
            if row["name"] in listed:
                self._catch_up(row, listed[row["name"]])
        return rows

    def _catch_up(self, row: Row, listed: Row) -> None:
        """`c:` lags behind `c:X`, and a last attempt that is newer than the last backup is how a
        failure looks."""
        newest = self._get_last_backup(row["name"])
        is_good = newest and not {"working", "finishing"}.intersection(newest["flags"])
        if (
            newest
            and is_good
            and (newest["timestamp"] > listed["timestamp"] or listed["number"] != newest["number"])
        ):
            row["last"] = row["last_attempt"]

    @in_one_view
    def get_clients_report(self, clients: list[Row], agent: object = None) -> Any:
        """It shows only each client's last backup and a count, so no other stats are read."""
        names = [client["name"] for client in clients if client]
        self.monitor.prefetch(["c:", *(f"c:{name}" for name in names if ":" not in name)])
        counted = {
            name: [
                row
                for row in self._backups(name)
                if _has_stats(row) and "working" not in row["flags"]
            ]
            for name in names
        }
        self._stats_of((name, backups[0]) for name, backups in counted.items() if backups)
        for name, backups in counted.items():
            while backups and not self._stats_of([(name, backups[0])])[0].row:
                del backups[0]  # `burp2` passes over a backup whose stats are damaged
        last = [(name, backups[0]) for name, backups in counted.items() if backups]
        self._prefetch_systems(name for name, _ in last)
        return self._do_get_clients_report(
            [
                ({"name": name}, counted[name], self._get_backup_logs(row["number"], name))
                for name, row in last
            ]
        )

    def get_tree(
        self,
        name: str | None = None,
        backup: int | None = None,
        root: str | bytes | None = None,
        level: int = -1,
        agent: object = None,
    ) -> Any:
        """`burp2` finds nothing under a name that isn't UTF-8."""
        shown = root.decode(errors="replace") if isinstance(root, bytes) else root or ""
        if not name or not backup or MASK not in shown:
            return super().get_tree(name, backup, root, level)
        path = self.monitor.unmask(name, int(backup), shown)
        return self._format_tree(self.status(f"c:{name}:b:{backup}:p:{path}\n"), shown, level)

    def is_backup_deletable(
        self, name: str | None = None, backup: int | None = None, agent: object = None
    ) -> Any:
        """Afresh, since a deletion rests on it."""
        reply = name and backup and self.status(f"c:{name}:b:{backup}", cache=False)
        return bool(reply) and self._do_is_backup_deletable(reply)

    def is_backup_running(self, name: str | None = None, agent: object = None) -> Any:
        """`burp2` answers no in an outage."""
        return bool(name) and self._do_is_backup_running(self.status(f"c:{name}"))

    def is_one_backup_running(self, agent: object = None) -> list[str]:
        """`burp2` answers none in an outage."""
        return [
            row["name"] for row in self.status("c:")["clients"] if row["run_status"] == "running"
        ]
