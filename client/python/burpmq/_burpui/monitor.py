"""What Burp-UI's backends call a monitor: parsed replies, here from a broker."""

from __future__ import annotations

import contextlib
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Callable, NamedTuple, NoReturn

from burpmq import _methods
from burpmq._burpui import web
from burpmq._client import Client
from burpmq._core.call import Call, Stream
from burpmq._errors import TRANSIENT, BadQuery, Error, NotFound
from burpmq._records import Entry
from burpmq._requests import Options

OWN_AGE = 1.0  # a reply is reused here for no longer, whatever max_age is
VERSIONS_AGE = 60.0
PROBE_TIMEOUT = 5.0
MASK = "\N{REPLACEMENT CHARACTER}"

# For each monitor, the replies that the running call into the backend has seen, or their failures.
_view: ContextVar[dict[object, Any] | None] = ContextVar("view", default=None)


def has_view() -> bool:
    return web.request_view() is not None or _view.get() is not None


def view_of(owner: object) -> dict[str, Any]:
    """A web request is one view, however many calls it makes. Outside any, nothing is kept."""
    views = next(view for view in (web.request_view(), _view.get(), {}) if view is not None)
    own: dict[str, Any] = views.setdefault(id(owner), {})
    return own


@contextlib.contextmanager
def one_view() -> Iterator[None]:
    """Within it nothing is asked twice, so that answers agree with one another."""
    token = _view.set({}) if _view.get() is None else None
    try:
        yield
    finally:
        if token:
            _view.reset(token)


def _masked(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")


class Recent(NamedTuple):
    expires_at: float
    data: bytearray
    reply: Any


class Monitor:
    """`site` is the server to ask, if it is one of several. `failure` makes what Burp-UI shows."""

    def __init__(
        self, client: Client, site: str | None, max_age: float, failure: Callable[[str], Exception]
    ) -> None:
        self._client, self._max_age, self._failure = client, max_age, failure
        self._options: Options = {"server": site} if site else {}
        self._requests = client._requests.using(self._options)
        self._lists: dict[str, Recent] = {}  # `c:` and each `c:X`, so no larger than the fleet
        self._versions: dict[str, str] = {}
        self._versions_at = -math.inf

    def _read(self, query: str, call: Call) -> Any:
        if call.error:
            self._lists.pop(query, None)
            return None if isinstance(call.error, (NotFound, BadQuery)) else call.error
        known = self._lists.get(query)
        same = known and known.data == call.data
        reply = known.reply if known and same else json.loads(call.data.decode(errors="replace"))
        if query.count(":") == 1:
            expires_at = min(call.asked_at + self._max_age, call.sent_at + OWN_AGE)
            self._lists[query] = Recent(expires_at, call.data, reply)
        return reply

    def _calls(self, queries: list[str], options: Options) -> dict[str, Call]:
        calls = self._requests.using(options).queries([query + "\n" for query in queries])
        return dict(zip(queries, calls))

    def _wait_for(self, calls: Iterable[Call]) -> None:
        if calls := list(calls):
            self._client._run(_methods.wait_for(calls))

    def _replies(self, calls: Mapping[str, Call]) -> dict[str, Any]:
        return {query: self._read(query, call) for query, call in calls.items()}

    def _ask(self, queries: list[str], options: Options) -> dict[str, Any]:
        self._wait_for((calls := self._calls(queries, options)).values())
        return self._replies(calls)

    def _unknown(self, queries: Iterable[str], view: dict[str, Any]) -> list[str]:
        """Adds to the view what is recent enough, and returns the rest."""
        now, missing = time.monotonic(), []
        for query in queries:
            if query not in view:
                known = self._lists.get(query)
                if known and now < known.expires_at:
                    view[query] = known.reply
                else:
                    missing.append(query)
        return list(dict.fromkeys(missing))

    def _gather(self, queries: Iterable[str], options: Options) -> dict[str, Any]:
        view = view_of(self)
        if missing := self._unknown(queries, view):
            view.update(self._ask(missing, options))
        return view

    def presume(self, error: Error) -> None:
        """For this view, the server can't list its clients."""
        view_of(self).setdefault("c:", error)

    def client_queries(self) -> list[str]:
        """`c:X` for each client in this view's `c:`."""
        reply = view_of(self).get("c:")
        rows = reply["clients"] if isinstance(reply, dict) else []
        return [f"c:{row['name']}" for row in rows if ":" not in row["name"]]

    def prefetch(self, queries: Iterable[str]) -> None:
        """Pipelines the queries that this view is about to need."""
        self._gather(queries, {})

    def release(self, query: str) -> None:
        """Drops a reply that this view won't need again: one page may read thousands."""
        view_of(self).pop(query, None)

    def ask(self, query: str, timeout: float | None = None, cache: bool = True) -> Any:
        """The reply, or None where burp would warn. Raises burpmq's errors."""
        options: Options = {"timeout": timeout} if timeout else {}
        replies = (
            self._gather([query], options)
            if cache
            else self._ask([query], {**options, "max_age": 0})
        )
        if isinstance(replies[query], Error):
            raise replies[query]
        return replies[query]

    def status(self, query: str = "c:\n", timeout: float | None = None, cache: bool = True) -> Any:
        """As `ask`, for Burp-UI's own code."""
        try:
            return self.ask(query.removesuffix("\n"), timeout, cache)
        except Error as error:
            self._fail(error)

    def _fail(self, error: Error) -> NoReturn:
        web.forbid_caching()
        if not self._options or web.names_a_server():  # otherwise the other servers are still shown
            web.abort_if_forgiving(f"burpmq: {error}")
        raise self._failure(f"burpmq: {error}") from None

    def counters(self, limits: Mapping[str, int]) -> Iterator[tuple[str, dict[str, Any]]]:
        """So many of each client's newest backups, with the counters of their backup_stats.

        It leaves out what the method `backups` can't give, which for an older worker or broker is
        everything, and what this view has already asked for.
        """
        view, calls = view_of(self), {}
        for client, limit in limits.items():
            if (asked := f"{limit} backups of {client}") not in view:
                view[asked], parameters = True, {"counters": True, "limit": limit}
                calls[client] = self._requests.method(Call, "backups", client, parameters)
        self._wait_for(calls.values())
        for client, call in calls.items():
            try:
                backups = _methods.backups_in(call)
            except TRANSIENT as error:  # queries would only wait as long again
                self._fail(error)
            except Error:
                continue
            yield from ((client, backup) for backup in backups if "counters" in backup)

    def unmask(self, client: str, backup: int, shown: str) -> str:
        """The path that pages show as `shown`, with MASK for bytes that aren't UTF-8."""
        if MASK not in shown:
            return shown
        parent, slash, name = shown.rpartition("/")
        parent = self.unmask(client, backup, parent)
        try:
            entries = (
                self._client.directory(client, backup, parent or slash, **self._options)
                if MASK in name
                else []
            )
        except Error as error:
            raise self._failure(f"burpmq: {error}") from None
        found = [entry.name for entry in entries if _masked(entry.name) == name]
        if len(found) > 1:
            raise self._failure(f"Several names read {shown}. `burpmq ls` tells them apart")
        return parent + slash + (found[0] if found else name)

    def outlast(self, client: str) -> None:
        """After the client's backups change, returns once no process would show the old ones."""
        self._ask([f"c:{client}"], {"max_age": 0})
        time.sleep(2 * OWN_AGE)  # burp's own `c:` takes as long

    def verdicts(self) -> dict[str, Any]:
        """The rows of the method `health`, by name."""
        view = view_of(self)
        if "verdicts" not in view:
            rows = _methods.rows([self._requests.method(Stream, "health", "", {})], dict)
            try:
                view["verdicts"] = {
                    _masked(row["name"]): row for row in self._client._iterate(rows)
                }
            except Error as error:
                self._fail(error)
        verdicts: dict[str, Any] = view["verdicts"]
        return verdicts

    def walk(self, client: str, backup: int, path: str) -> Iterator[Entry]:
        return self._client.walk(client, backup, path, **self._options)

    def restore(
        self, client: str, backup: int, paths: list[str], password: str | None
    ) -> Iterator[bytes]:
        return self._client.restore(client, backup, paths, password=password, **self._options)

    def _versions_call(self, max_age: float) -> Call | None:
        if time.monotonic() < self._versions_at + max_age:
            return None
        return self._requests.using({"timeout": PROBE_TIMEOUT}).message("versions")

    def _take_versions(self, call: Call) -> None:
        if not call.error:
            self._versions, self._versions_at = json.loads(call.data), time.monotonic()

    def versions(self, max_age: float = VERSIONS_AGE) -> dict[str, str]:
        if call := self._versions_call(max_age):
            self._wait_for([call])
            if call.error:
                raise self._failure(f"burpmq: {call.error}")
            self._take_versions(call)
        return self._versions

    def _version(self, whose: str) -> str | None:
        """In an outage, the last known: Burp-UI reads these where it expects no error."""
        with contextlib.suppress(Exception):
            self.versions()
        return self._versions.get(whose)

    @property
    def client_version(self) -> str | None:
        return self._version("client")

    @property
    def server_version(self) -> str | None:
        return self._version("server")

    @property
    def alive(self) -> bool:
        with contextlib.suppress(Exception):
            return bool(self.versions(max_age=0))
        return False


def prefetch_all(queries: Mapping[Monitor, list[str]]) -> None:
    """As Monitor.prefetch, for several servers over one connection, and with their versions."""
    calls = {
        each: each._calls(each._unknown(wanted, view_of(each)), {})
        for each, wanted in queries.items()
    }
    versions = {
        each: call
        for each in queries
        if calls[each] and (call := each._versions_call(VERSIONS_AGE / 2))
    }
    if queries:
        next(iter(queries))._wait_for(
            [*versions.values(), *(call for own in calls.values() for call in own.values())]
        )
    for each, own in calls.items():
        view_of(each).update(each._replies(own))
    for each, call in versions.items():
        each._take_versions(call)
