"""What Burp-UI's backends call a monitor: parsed replies, here from a broker."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Callable, NamedTuple, NoReturn

from burpmq import _methods
from burpmq._burpui import web
from burpmq._client import Client
from burpmq._core.call import Call
from burpmq._errors import TRANSIENT, BadQuery, Error, NotFound
from burpmq._requests import Options

OWN_AGE = 1.0  # a reply is reused here for no longer, whatever max_age is
VERSIONS_AGE = 60.0
PROBE_TIMEOUT = 5.0
MASK = "\N{REPLACEMENT CHARACTER}"

# The replies that the running call into the backend has seen, or their failures.
_view: ContextVar[dict[str, Any] | None] = ContextVar("view", default=None)


def _current_view() -> dict[str, Any]:
    """A web request is one view, however many calls it makes. Outside any, nothing is kept."""
    return next(view for view in (web.request_view(), _view.get(), {}) if view is not None)


def _masked(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")


class Recent(NamedTuple):
    expires_at: float
    data: bytearray
    reply: Any


class Monitor:
    """`failure` makes the exception that Burp-UI shows."""

    def __init__(self, client: Client, max_age: float, failure: Callable[[str], Exception]) -> None:
        self._client, self._max_age, self._failure = client, max_age, failure
        self._lists: dict[str, Recent] = {}  # `c:` and each `c:X`, so no larger than the fleet
        self._versions: dict[str, str] = {}
        self._versions_at = 0.0

    @contextlib.contextmanager
    def one_view(self) -> Iterator[None]:
        """Within it nothing is asked twice, so that answers agree with one another."""
        token = _view.set({}) if _view.get() is None else None
        try:
            yield
        finally:
            if token:
                _view.reset(token)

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

    def _ask(self, queries: list[str], options: Options) -> dict[str, Any]:
        calls = self._client._requests.using(options).queries([query + "\n" for query in queries])
        self._client._run(_methods.wait_for(calls))
        return {query: self._read(query, call) for query, call in zip(queries, calls)}

    def _gather(self, queries: Iterable[str], options: Options) -> dict[str, Any]:
        view = _current_view()
        now, missing = time.monotonic(), []
        for query in queries:
            if query not in view:
                known = self._lists.get(query)
                if known and now < known.expires_at:
                    view[query] = known.reply
                else:
                    missing.append(query)
        if missing:
            view.update(self._ask(list(dict.fromkeys(missing)), options))
        return view

    def prefetch(self, queries: Iterable[str]) -> None:
        """Pipelines the queries that this view is about to need."""
        self._gather(queries, {})

    def release(self, query: str) -> None:
        """Drops a reply that this view won't need again: one page may read thousands."""
        _current_view().pop(query, None)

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
        web.abort_if_forgiving(f"burpmq: {error}")
        raise self._failure(f"burpmq: {error}") from None

    def counters(self, limits: Mapping[str, int]) -> Iterator[tuple[str, dict[str, Any]]]:
        """So many of each client's newest backups, with the counters of their backup_stats.

        It leaves out what the method `backups` can't give, which for an older worker or broker is
        everything, and what this view has already asked for.
        """
        view, calls = _current_view(), {}
        for client, limit in limits.items():
            if (asked := f"{limit} backups of {client}") not in view:
                view[asked], parameters = True, {"counters": True, "limit": limit}
                calls[client] = self._client._requests.method(Call, "backups", client, parameters)
        if calls:
            self._client._run(_methods.wait_for(list(calls.values())))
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
                self._client.directory(client, backup, parent or slash) if MASK in name else []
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

    def versions(self, max_age: float = VERSIONS_AGE) -> dict[str, str]:
        if not self._versions or time.monotonic() >= self._versions_at + max_age:
            call = self._client._requests.using({"timeout": PROBE_TIMEOUT}).message("versions")
            self._client._run(_methods.wait_for([call]))
            if call.error:
                raise self._failure(f"burpmq: {call.error}")
            self._versions, self._versions_at = json.loads(call.data), time.monotonic()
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
