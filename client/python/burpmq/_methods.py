"""What each public call asks, and how it reads the answer. See _core/wait.py for their form.

To add one, write it here and give it a line in Client and in AsyncClient. For several servers at
once, make a call for each with `requests.using({"server": name})` and wait for them together.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Callable, SupportsIndex, TypeVar

from burpmq import _records
from burpmq._core.call import Call, Stream
from burpmq._core.wait import Steps, StreamSteps, Wait, WaitForChunk
from burpmq._errors import (
    TRANSIENT,
    BadQuery,
    Cancelled,
    NotFound,
    Unavailable,
    Unsupported,
    error_for,
)
from burpmq._records import Backup, BackupStats, BurpClient, Entry, Health, Server
from burpmq._requests import BROWSE_TIMEOUT, Options, Query, Requests

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

NO_SERVER = "the broker knows no server for this key. Start a worker"


def check_number(number: object) -> None:
    if not isinstance(number, SupportsIndex):
        raise TypeError(
            f"a backup is named by its number, not {number!r}. For the latest, take the number "
            "of the first finished one that backups() gives"
        )


def about(client: str, number: int | None = None) -> str:
    """The query for a client or one of its backups. It raises for what burp can't be asked."""
    if not client or ":" in client or "\n" in client:
        raise BadQuery(f"burp cannot be asked about a client named {client!r}")
    if number is None:
        return f"c:{client}"
    check_number(number)
    return f"c:{client}:b:{number:d}"


def _data(call: Call) -> bytearray:
    if call.error:
        raise call.error
    return call.data


def parsed(call: Call) -> Any:
    return json.loads(_data(call).decode(errors="surrogateescape"))


def rows_in(chunk: bytes) -> Any:
    lines = chunk.decode(errors="surrogateescape").rstrip("\n")
    return json.loads("[" + lines.replace("\n", ",") + "]")


def _whole_seconds(**thresholds: float | None) -> dict[str, int]:
    """Those that were given."""
    given = {name: value for name, value in thresholds.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, (int, float)):
            raise TypeError(f"{name} must be a number of seconds, not {value!r}")
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be at least 0 seconds and finite, not {value!r}")
    return {name: int(value) for name, value in given.items()}


def unix_time(since: datetime | timedelta) -> int:
    if not isinstance(since, (datetime, timedelta)):
        raise TypeError(f"since must be a datetime, or an age as a timedelta, not {since!r}")
    now = time.time()
    moment = since.timestamp() if isinstance(since, datetime) else now - since.total_seconds()
    if int(moment) > now:
        raise ValueError(f"since is in the future: {since}")
    return max(int(moment), 0)


def servers_in(call: Call) -> list[Server]:
    return [_records.read_server(row) for row in parsed(call)["servers"]]


def backups_in(call: Call) -> Any:
    """The rows from the method `backups`. It raises if asking again might give more figures."""
    backups = parsed(call)["backups"]
    for row in (row for row in backups if "error" in row):
        error = error_for(row["error"], f"no figures for backup {row['number']}: {row['message']}")
        if isinstance(error, TRANSIENT):
            raise error
    return backups


def wait_for(calls: list[Call]) -> Steps[None]:
    """For the Burp-UI backend, which makes and reads its own calls."""
    yield Wait(calls)


def rows(streams: Iterable[Stream], read: Callable[[Any], T]) -> StreamSteps[T]:
    """The rows of all the streams, as they come. The first failure ends them all."""
    unended = list(streams)
    while unended:
        yield (wait := WaitForChunk(tuple(unended)))
        unended.remove(wait.stream)
        if wait.chunk:
            unended.append(wait.stream)  # last, so that the streams take turns
            yield map(read, rows_in(wait.chunk))
        elif wait.stream.error:
            raise wait.stream.error


def _collect(streams: Iterable[Stream]) -> Steps[dict[Stream, list[Any]]]:
    """The rows of each stream, once all have ended. One that fails doesn't end the others."""
    collected: dict[Stream, list[Any]] = {stream: [] for stream in streams}
    unended = list(collected)
    while unended:
        yield (wait := WaitForChunk(tuple(unended)))
        if wait.chunk:
            collected[wait.stream] += rows_in(wait.chunk)
        else:
            unended.remove(wait.stream)
    return collected


def server_names(requests: Requests) -> Steps[list[str]]:
    """The one that the options name, or else all that the key may ask."""
    if requests.server:
        return [requests.server]
    names = sorted(server.name for server in (yield from servers(requests)))
    if not names:
        raise Unavailable(NO_SERVER)
    return names


def query_raw(requests: Requests, query: Query, **options: Unpack[Options]) -> Steps[bytes]:
    """burp's JSON, byte for byte. It need not be UTF-8."""
    yield Wait(calls := requests.using(options).queries([query]))
    return bytes(_data(calls[0]))


def query(requests: Requests, query: Query, **options: Unpack[Options]) -> Steps[Any]:
    """burp's JSON, parsed. Bytes that aren't UTF-8 become surrogate escapes."""
    yield Wait(calls := requests.using(options).queries([query]))
    return parsed(calls[0])


def batch(
    requests: Requests,
    queries: Iterable[Query],
    *,
    return_exceptions: bool = False,
    **options: Unpack[Options],
) -> Steps[list[Any]]:
    """Pipelines the queries, and returns what `query` would for each, in their order.

    The first failure is raised, unless `return_exceptions` puts each in its reply's place.
    """
    if isinstance(queries, (str, bytes)):
        raise TypeError("batch takes a list of queries")
    yield Wait(calls := requests.using(options).queries(queries))
    return [call.error if call.error and return_exceptions else parsed(call) for call in calls]


def servers(requests: Requests, **options: Unpack[Options]) -> Steps[list[Server]]:
    """Those that the key may ask, including any that are down."""
    yield Wait([call := requests.using(options).message("status")])
    return servers_in(call)


def clients(requests: Requests, **options: Unpack[Options]) -> Steps[list[BurpClient]]:
    """burp's clients, each with its newest finished backup."""
    reply = yield from query(requests, "c:", **options)
    return [_records.read_client(row) for row in reply["clients"]]


def health(
    requests: Requests,
    client: str | None = None,
    *,
    warn: float | None = None,
    crit: float | None = None,
    **options: Unpack[Options],
) -> Steps[list[Health]]:
    """The verdict on each client, or on `client`, of every server unless `server` names one.

    A server that can't be asked or shows no clients has one record instead, with an empty `name`
    and a severity other than "ok". `warn` and `crit`, in seconds, replace the worker's defaults.
    """
    if client == "":
        raise BadQuery("a client's name cannot be empty")
    requests, parameters = requests.using(options), _whole_seconds(warn=warn, crit=crit)
    streams = {
        name: requests.using({"server": name}).method(Stream, "health", client or "", parameters)
        for name in (yield from server_names(requests))
    }
    collected = yield from _collect(streams.values())
    records = []
    for name, stream in streams.items():
        if isinstance(stream.error, (BadQuery, Cancelled)):  # no fault of the server's
            raise stream.error
        if collected[stream] and not stream.error:
            records += [_records.read_health(name, row) for row in collected[stream]]
        elif not (client and isinstance(stream.error, NotFound)):
            records.append(_records.server_without_verdicts(name, stream.error))
    if not records:
        raise NotFound("; ".join(f"{name}: {stream.error}" for name, stream in streams.items()))
    found = [record for record in records if record.name]
    return found if client and found else records


def backups(
    requests: Requests, client: str, *, figures: bool = False, **options: Unpack[Options]
) -> Steps[list[Backup]]:
    """Newest first, including one that is running or has failed.

    With `figures`, each finished one also has `files`, `size`, `duration` and `warnings`.
    """
    requests, listing = requests.using(options), about(client)
    if not figures:  # the plain query never waits for figures, and any release answers it
        reply = yield from query(requests, listing)
        if listed := reply["clients"][0]["backups"]:
            return [_records.read_backup(row) for row in listed]
    # burp lists no backups for a client that it hides, and only the method tells the difference.
    yield Wait([call := requests.method(Call, "backups", client, {})])
    if not figures and isinstance(call.error, Unsupported):
        return []
    return [_records.read_backup_with_figures(row) for row in backups_in(call)]


def backup_stats(
    requests: Requests, client: str, number: int, **options: Unpack[Options]
) -> Steps[BackupStats]:
    """The times and counts of a finished backup."""
    reply = yield from query(requests, f"{about(client, number)}:l:backup_stats", **options)
    lines = reply["clients"][0]["backups"][0].get("logs", {}).get("backup_stats")
    if lines is None:
        raise NotFound(f"backup {number} of {client} has no stats")
    return _records.read_stats(lines)


def directory(
    requests: Requests, client: str, number: int, path: str = "", **options: Unpack[Options]
) -> Steps[list[Entry]]:
    """What a directory holds. The empty path lists "/", or a Windows client's drives."""
    if path.startswith("*"):
        raise BadQuery("burp has no patterns: give a directory's whole path")
    reply = yield from query(requests, f"{about(client, number)}:p:{path}\n", **options)
    backup = reply["clients"][0]["backups"][0]
    entries = backup.get("browse", {}).get("entries")
    if entries is None or "manifest" not in backup["flags"]:
        raise NotFound(f"backup {number} of {client} has no list of files")
    return [_records.read_entry(row) for row in entries if row["name"] != "."]


def walk(
    requests: Requests, client: str, number: int, path: str = "", **options: Unpack[Options]
) -> StreamSteps[Entry]:
    """Every entry below a directory, as it arrives. Each `name` is a whole path.

    `timeout` limits each wait for more entries, not the whole walk.
    """
    about(client, number)  # refuses what `directory` would
    parameters = {"backup": number, "path": path} if path else {"backup": number}
    stream = requests.using(options).method(Stream, "walk", client, parameters, BROWSE_TIMEOUT)
    return rows([stream], _records.read_walk_row)
