"""What each public call asks, and how it reads the answer. See _core/wait.py for their form.

To add one, write it here and give it a line in Client and in AsyncClient. For several servers at
once, make a call for each with `requests.using({"server": name})` and wait for them together.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from burpmq import _records
from burpmq._core.call import Call, Stream
from burpmq._core.wait import Steps, StreamSteps, Wait, WaitForChunk
from burpmq._errors import BadQuery, NotFound
from burpmq._records import Backup, BackupStats, BurpClient, Entry, Server
from burpmq._requests import BROWSE_TIMEOUT, Options, Query, Requests

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


def _about(client: str, number: int | None = None) -> str:
    if not client or ":" in client or "\n" in client:
        raise BadQuery(f"burp cannot be asked about a client named {client!r}")
    return f"c:{client}" if number is None else f"c:{client}:b:{number:d}"


def _data(call: Call) -> bytearray:
    if call.error:
        raise call.error
    return call.data


def _parsed(call: Call) -> Any:
    return json.loads(_data(call).decode(errors="surrogateescape"))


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
            lines = wait.chunk.decode(errors="surrogateescape").rstrip("\n")
            yield map(read, json.loads("[" + lines.replace("\n", ",") + "]"))
        elif wait.stream.error:
            raise wait.stream.error


def query_raw(requests: Requests, query: Query, **options: Unpack[Options]) -> Steps[bytes]:
    """burp's JSON, byte for byte. It need not be UTF-8."""
    yield Wait(calls := requests.using(options).queries([query]))
    return bytes(_data(calls[0]))


def query(requests: Requests, query: Query, **options: Unpack[Options]) -> Steps[Any]:
    """burp's JSON, parsed. Bytes that aren't UTF-8 become surrogate escapes."""
    yield Wait(calls := requests.using(options).queries([query]))
    return _parsed(calls[0])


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
    return [call.error if call.error and return_exceptions else _parsed(call) for call in calls]


def servers(requests: Requests, **options: Unpack[Options]) -> Steps[list[Server]]:
    """Those that the key may ask, including any that are down."""
    yield Wait([call := requests.using(options).message("status")])
    return [_records.read_server(row) for row in _parsed(call)["servers"]]


def clients(requests: Requests, **options: Unpack[Options]) -> Steps[list[BurpClient]]:
    """burp's clients, each with its newest finished backup."""
    reply = yield from query(requests, "c:", **options)
    return [_records.read_client(row) for row in reply["clients"]]


def backups(requests: Requests, client: str, **options: Unpack[Options]) -> Steps[list[Backup]]:
    """Newest first, including one that is running or has failed."""
    reply = yield from query(requests, _about(client), **options)
    return [_records.read_backup(row) for row in reply["clients"][0]["backups"]]


def backup_stats(
    requests: Requests, client: str, number: int, **options: Unpack[Options]
) -> Steps[BackupStats]:
    """The times and counts of a finished backup."""
    reply = yield from query(requests, f"{_about(client, number)}:l:backup_stats", **options)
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
    reply = yield from query(requests, f"{_about(client, number)}:p:{path}\n", **options)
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
    _about(client, number)  # refuses what `directory` would
    parameters = {"backup": number, "path": path} if path else {"backup": number}
    stream = requests.using(options).method(Stream, "walk", client, parameters, BROWSE_TIMEOUT)
    return rows([stream], _records.read_walk_row)
