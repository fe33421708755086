"""The calls that the worker answers from its catalog: find, history, diff and du."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from burpmq import _methods, _records
from burpmq._core.call import Stream
from burpmq._core.wait import StreamSteps, WaitForChunk
from burpmq._errors import NO_FAULT_OF_THE_SERVER, Incomplete, Missing, error_for
from burpmq._records import Change, Usage, Version
from burpmq._requests import BROWSE_TIMEOUT, Options, Requests

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

NAMED_IN_MESSAGE = 5  # Incomplete.missing has them all


def _describe(missing: Missing) -> str:
    if missing.client is None:
        return f"results from {missing.server}: {missing.reason}"
    client = f"{missing.server}/{missing.client}" if missing.server else missing.client
    count = len(missing.backups)
    backups = f"backup {missing.backups[0]}" if count == 1 else f"{count or 'all'} backups"
    return f"{backups} of {client}: {missing.reason}"


def _incomplete(missing: list[Missing]) -> Incomplete:
    missing.sort(key=lambda each: (each.client is not None, each.server or ""))
    named = [_describe(each) for each in missing[:NAMED_IN_MESSAGE]]
    if more := len(missing) - len(named):
        named.append(f"and {more} more")
    error = Incomplete("missing: " + "; ".join(named))
    error.missing = tuple(missing)
    return error


def _results(
    servers: Mapping[Stream, str | None], read: Callable[[str | None, Any], T]
) -> StreamSteps[T]:
    """Those of all the streams, as they come. It then raises if they leave anything out."""
    unended, missing = list(servers), list[Missing]()
    while unended:
        yield (wait := WaitForChunk(tuple(unended)))
        stream, server = wait.stream, servers[wait.stream]
        unended.remove(stream)
        if wait.chunk:
            unended.append(stream)  # last, so that the streams take turns
            rows = _methods.rows_in(wait.chunk)
            missing += [_records.read_missing(server, row) for row in rows if "missing" in row]
            yield [read(server, row) for row in rows if "path" in row]
        elif stream.error:
            if len(servers) == 1 or isinstance(stream.error, NO_FAULT_OF_THE_SERVER):
                raise stream.error
            missing.append(Missing(server, None, (), str(stream.error)))
    errors = [stream.error for stream in servers if stream.error]
    if len(errors) == len(servers):
        raise error_for(errors[0].status, str(_incomplete(missing)))
    if missing:
        raise _incomplete(missing)


def _ask(requests: Requests, method: str, client: str, parameters: Mapping[str, object]) -> Stream:
    given = {name: value for name, value in parameters.items() if value is not None}
    return requests.method(Stream, method, client, given, BROWSE_TIMEOUT)


def _ask_about(
    requests: Requests, method: str, client: str, parameters: Mapping[str, object]
) -> dict[Stream, str | None]:
    _methods.about(client)  # refuses what `backups` would
    for name in ("backup", "against", "from", "to"):
        if parameters.get(name) is not None:
            _methods.check_number(parameters[name])
    return {_ask(requests, method, client, parameters): requests.server}


def _search(requests: Requests, parameters: Mapping[str, object]) -> StreamSteps[Version]:
    servers: dict[Stream, str | None] = {
        _ask(requests.using({"server": name}), "find", "", parameters): name
        for name in (yield from _methods.server_names(requests))
    }
    yield from _results(servers, _records.read_version)


def _globs(clients: Iterable[str]) -> list[str]:
    if isinstance(clients, (str, bytes)):
        raise TypeError(f"clients takes a list, such as [{clients!r}]")
    if not (globs := list(clients)):
        raise ValueError("clients must hold one or more globs, or be None for all")
    return globs


def find(
    requests: Requests,
    pattern: str,
    *,
    clients: Iterable[str] | None = None,
    ignore_case: bool = False,
    since: datetime | timedelta | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> StreamSteps[Version]:
    """Each version of each entry that matches, on every server unless `server` names one.

    `pattern` is a glob or plain text, for the name, or for the path if it has a "/". `clients` are
    globs for the clients to search, and `since` is a time or an age from which to search backups.

    It waits for the backups that have not been catalogued, unless `wait` is False. If the results
    leave out a backup or a server, it gives the rest and then raises Incomplete.
    """
    parameters = {
        "pattern": pattern,
        "clients": None if clients is None else _globs(clients),
        "ignore_case": bool(ignore_case),
        "since": None if since is None else _methods.unix_time(since),
        "wait": bool(wait),
    }
    return _search(requests.using(options), parameters)


def history(
    requests: Requests, client: str, path: str, *, wait: bool = True, **options: Unpack[Options]
) -> StreamSteps[Version]:
    """Each version of one path, oldest first, or nothing. It waits and raises as `find` does."""
    parameters = {"path": path, "wait": bool(wait)}
    stream = _ask_about(requests.using(options), "history", client, parameters)
    return _results(stream, _records.read_version)


def diff(
    requests: Requests,
    client: str,
    before: int,
    after: int,
    path: str = "",
    *,
    wait: bool = True,
    **options: Unpack[Options],
) -> StreamSteps[Change]:
    """What differs between two backups, at or below `path`. It waits and raises as `find` does."""
    parameters = {"from": before, "to": after, "path": path or None, "wait": bool(wait)}
    stream = _ask_about(requests.using(options), "diff", client, parameters)
    return _results(stream, lambda _, row: _records.read_change(row))


def du(
    requests: Requests,
    client: str,
    number: int,
    path: str = "",
    *,
    against: int | None = None,
    depth: int = 1,
    wait: bool = True,
    **options: Unpack[Options],
) -> StreamSteps[Usage]:
    """The size of each folder down to `depth` levels below `path`, and last of `path` itself.

    With `against`, another backup's number, each has its growth since that backup. It waits and
    raises as `find` does.
    """
    parameters = {
        "backup": number,
        "path": path or None,
        "against": against,
        "depth": depth,
        "wait": bool(wait),
    }
    stream = _ask_about(requests.using(options), "du", client, parameters)
    return _results(stream, lambda _, row: _records.read_usage(row))
