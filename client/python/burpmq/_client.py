from __future__ import annotations

import json
import os
import re
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from burpmq import _credentials, _records
from burpmq._errors import BadQuery, NotFound
from burpmq._records import Backup, BackupStats, BurpClient, Entry, Server
from burpmq._session import Call, Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

Query = Union[str, bytes]

TIMEOUT, BROWSE_TIMEOUT, LONGEST_TIME = 30.0, 300.0, 7 * 86400.0
IDLE_SESSIONS_MAX = 32


class Options(TypedDict, total=False):
    server: str | None
    timeout: float | None
    max_age: float
    priority: Literal["interactive", "background"]


def _checked(options: Options) -> Options:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option named {unknown.pop()!r}")
    server, timeout = options["server"], options["timeout"]
    if server is not None and not re.fullmatch(r"[\w.@-]{1,64}", server, re.ASCII):
        raise ValueError(f"{server!r} is not the name of a server")
    if not (timeout is None or timeout > 0) or not options["max_age"] >= 0:
        raise ValueError("timeout must be above 0, and max_age at least 0")
    if options["priority"] not in ("interactive", "background"):
        raise ValueError("priority must be 'interactive' or 'background'")
    return options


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


def _take(idle: dict[int, list[Session]]) -> Session | None:
    try:
        return idle[os.getpid()].pop()
    except LookupError:
        return None


def _close_all(idle: dict[int, list[Session]]) -> None:
    while session := _take(idle):
        session.close()


class Client:
    """Connects when it is first used, and again as needed.

    One Client may be shared by threads and greenlets, and used after fork. Its options hold for
    every call that doesn't give its own:

    server: by default the one that the key is limited to, or else "default".
    timeout: seconds for the whole call. By default 30, and 300 to browse.
    max_age: how old an answer may be. With 0, burp is asked afresh.
    priority: "interactive" requests overtake "background" ones.
    """

    def __init__(
        self,
        credentials: str | os.PathLike[str],
        *,
        server: str | None = None,
        timeout: float | None = None,
        max_age: float = 2.0,
        priority: Literal["interactive", "background"] = "interactive",
    ) -> None:
        self._credentials = _credentials.load(credentials)
        self._options = _checked(
            Options(server=server, timeout=timeout, max_age=max_age, priority=priority)
        )
        # By process, so that inherited ones are left alone. A list's pop and append need no lock,
        # which a fork could catch held.
        self._idle: dict[int, list[Session]] = {}
        # Unlike __del__, this runs before the collector can have finalised the sockets.
        weakref.finalize(self, _close_all, self._idle)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections that are not in use. A later call opens another."""
        _close_all(self._idle)

    def _run(self, kind: str, queries: Iterable[Query], given: Options) -> Sequence[Call]:
        options = _checked({**self._options, **given}) if given else self._options
        request = {
            "type": kind,
            "server": options["server"],
            "max_age_ms": int(min(options["max_age"], LONGEST_TIME) * 1000),
            "priority": options["priority"] == "background" and "background",
        }
        texts = [q.encode(errors="surrogateescape") if isinstance(q, str) else q for q in queries]
        if not all(isinstance(text, bytes) for text in texts):
            raise TypeError("a query must be str or bytes")
        calls = [Call({**request, "query": text}) for text in texts]
        timeout = options["timeout"] or (
            BROWSE_TIMEOUT if any(b":p:" in text for text in texts) else TIMEOUT
        )

        session = _take(self._idle) or Session(self._credentials)
        try:
            session.run(calls, min(timeout, LONGEST_TIME))
        except BaseException:  # interrupted: hanging up cancels its requests
            session.close()
            raise
        idle = self._idle.setdefault(os.getpid(), [])
        if len(idle) < IDLE_SESSIONS_MAX:
            idle.append(session)
        else:
            session.close()
        return calls

    def query_raw(self, query: Query, **options: Unpack[Options]) -> bytes:
        """burp's JSON, byte for byte. It need not be UTF-8."""
        return bytes(_data(self._run("query", [query], options)[0]))

    def query(self, query: Query, **options: Unpack[Options]) -> Any:
        """burp's JSON, parsed. Bytes that aren't UTF-8 become surrogate escapes."""
        return _parsed(self._run("query", [query], options)[0])

    def batch(
        self,
        queries: Iterable[Query],
        *,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> list[Any]:
        """Pipelines the queries, and returns what `query` would for each, in their order.

        The first failure is raised, unless `return_exceptions` puts each in its reply's place.
        """
        if isinstance(queries, (str, bytes)):
            raise TypeError("batch takes a list of queries")
        calls = self._run("query", queries, options)
        return [call.error if call.error and return_exceptions else _parsed(call) for call in calls]

    def servers(self, **options: Unpack[Options]) -> list[Server]:
        """Those that the key may ask, including any that are down."""
        return [
            _records.read_server(row)
            for row in _parsed(self._run("status", [b""], options)[0])["servers"]
        ]

    def clients(self, **options: Unpack[Options]) -> list[BurpClient]:
        return [_records.read_client(row) for row in self.query("c:", **options)["clients"]]

    def backups(self, client: str, **options: Unpack[Options]) -> list[Backup]:
        """Newest first, including one that is running or has failed."""
        rows = self.query(_about(client), **options)["clients"][0]["backups"]
        return [_records.read_backup(row) for row in rows]

    def backup_stats(self, client: str, number: int, **options: Unpack[Options]) -> BackupStats:
        reply = self.query(f"{_about(client, number)}:l:backup_stats", **options)
        lines = reply["clients"][0]["backups"][0].get("logs", {}).get("backup_stats")
        if lines is None:
            raise NotFound(f"backup {number} of {client} has no stats")
        return _records.read_stats(lines)

    def directory(
        self, client: str, number: int, path: str = "", **options: Unpack[Options]
    ) -> list[Entry]:
        """What a directory holds. The top, "", holds "/" or a Windows client's drives."""
        if path.startswith("*"):
            raise BadQuery("burp has no patterns: give a directory's whole path")
        reply = self.query(f"{_about(client, number)}:p:{path}\n", **options)
        backup = reply["clients"][0]["backups"][0]
        rows = backup.get("browse", {}).get("entries")
        if rows is None or "manifest" not in backup["flags"]:
            raise NotFound(f"backup {number} of {client} has no list of files")
        return [_records.read_entry(row) for row in rows if row["name"] != "."]
