"""The call `events`: a stream from each server, opened again from its cursor when it is lost."""

from __future__ import annotations

import math
import time
import uuid
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from burpmq import _methods, _records
from burpmq._core.call import Call, Pause, Stream
from burpmq._core.wait import StreamSteps, WaitForAny, WaitForChunk
from burpmq._cursor import Cursor, Place
from burpmq._errors import (
    NO_FAULT_OF_THE_SERVER,
    TRANSIENT,
    BadQuery,
    Cancelled,
    Denied,
    Error,
    Unavailable,
    Unsupported,
    error_for,
)
from burpmq._records import Event
from burpmq._requests import Options, Requests

if TYPE_CHECKING:
    from typing_extensions import Unpack

DOWN_AFTER = 10.0  # a stream that has been lost for this long is a server_down
RETRY_EVERY = 1.0
LIST_EVERY = 10.0  # how often a follower looks for new servers
WATCH_LAG_MAX = 300  # it also allows for a worker whose clock is behind
IDS_KEPT = 2000  # for each server, to drop what another worker repeats


class _Reader:
    """What was asked for, and how far the application has got."""

    def __init__(self, requests: Requests, client: str, types: list[str], cursor: Cursor) -> None:
        self.requests, self.client, self.types, self.cursor = requests, client, types, cursor
        self.feeds: dict[str, _Feed] = {}
        self.add([requests.server] if requests.server else filter(None, list(cursor.places)))

    def add(self, servers: Iterable[str]) -> None:
        for server in servers:
            if server not in self.feeds:
                self.feeds[server] = _Feed(self, server)


class _Feed:
    """The events of one server. Its place moves only as they are given to the application."""

    def __init__(self, reader: _Reader, server: str) -> None:
        self._reader, self.server = reader, server
        self._place = reader.cursor.places.setdefault(server, Place())
        self._ids: OrderedDict[str, None] = OrderedDict()
        self.rows: deque[Any] = deque()
        self.stream: Stream | None = None
        self.has_progressed = False  # this stream has given a new event
        self.error: Error | None = None
        self._watched_until = math.inf  # as the last bookmark says
        self._lost_at: float | None = time.monotonic()  # None while the stream works
        self._lost_for = 0.0
        self._opened_at = 0.0

    def open(self, follow: bool) -> Stream:
        reader, parameters = self._reader, dict[str, object]()
        if self._place.after:
            parameters["cursor"] = self._place.after
        elif reader.cursor.since is not None:
            parameters["since"] = reader.cursor.since
        if follow and parameters:  # or else it would start now, so the whole journal is read first
            parameters["follow"] = True
        if reader.types:
            parameters["types"] = ",".join(reader.types)
        requests = reader.requests.using({"server": self.server})
        self.stream = requests.method(Stream, "events", reader.client, parameters)
        self.has_progressed, self._opened_at = False, time.monotonic()
        return self.stream

    def next_time(self) -> int:
        """That of the first row. A bookmark has none, and need not wait its turn."""
        return int(self.rows[0].get("time", 0))

    def give_row(self) -> Iterator[Event]:
        yield from self.note_return()
        row = self.rows.popleft()
        self._place.after = row["cursor"]
        if "type" not in row:
            self._watched_until = row["watched_until"]
        elif row["id"] not in self._ids:
            self._ids[row["id"]], self.has_progressed = None, True
            if len(self._ids) > IDS_KEPT:
                self._ids.popitem(last=False)
            yield _records.read_event(row, str(self._reader.cursor))

    def why_incomplete(self, wanted_until: float) -> Error | None:
        """A worker answers from its journal while burp is down, but can't see what happens."""
        if self.error or self._watched_until >= wanted_until - WATCH_LAG_MAX:
            return self.error
        if not self._watched_until:
            return Unavailable("burp has never answered its worker")
        last = datetime.fromtimestamp(self._watched_until, timezone.utc)
        return Unavailable(f"burp has not answered its worker since {last}")

    def note_end(self, error: Error | None) -> None:
        """Of the stream, once all its rows have been given."""
        if isinstance(error, NO_FAULT_OF_THE_SERVER):
            raise error
        self.stream, self.error = None, error
        if self._lost_at is None:
            self._lost_at, self._lost_for = time.monotonic(), 0.0
        else:
            self._lost_for = max(self._lost_for, self._opened_at - self._lost_at)

    def note_wait(self, seconds: float) -> Iterator[Event]:
        """The time that the application takes over an event is no outage, as nobody was asking.

        So an outage lasts as long as the waits in it, or until its last failed attempt began.
        """
        if self._lost_at is not None and not self._place.down:
            self._lost_for += seconds
            if self._lost_for >= DOWN_AFTER:
                self._place.down = True
                cause = str(self.error or "it does not answer")
                yield from self._announce("server_down", time.monotonic() - self._lost_at, cause)

    def note_return(self) -> Iterator[Event]:
        self._lost_at = self.error = None
        if self._place.down:
            self._place.down = False
            yield from self._announce("server_up", 0, "its events can be read again")

    def _announce(self, kind: str, age: float, note: str) -> Iterator[Event]:
        if kind in self._reader.types or not self._reader.types:
            row = {"id": uuid.uuid4().hex, "time": int(time.time() - age), "server": self.server}
            yield _records.read_event({**row, "type": kind, "note": note}, str(self._reader.cursor))


def _in_order_of_time(feeds: list[_Feed]) -> Iterator[Event]:
    """Until a feed runs out of rows, since its next one may be the earliest."""
    while all(feed.rows for feed in feeds):
        yield from min(feeds, key=_Feed.next_time).give_row()


def _read_to_the_end(reader: _Reader) -> StreamSteps[Event]:
    began = time.time()
    reader.add((yield from _methods.server_names(reader.requests)))
    unended = {feed.open(follow=False): feed for feed in reader.feeds.values()}
    while unended:
        if not (wanted := [stream for stream, feed in unended.items() if not feed.rows]):
            yield _in_order_of_time(list(unended.values()))
            continue
        yield (wait := WaitForChunk(wanted))
        if wait.chunk:
            unended[wait.stream].rows += _methods.rows_in(wait.chunk)
            continue
        feed = unended.pop(wait.stream)
        feed.note_end(wait.stream.error)
        if isinstance(feed.error, TRANSIENT) and feed.has_progressed:
            unended[feed.open(follow=False)] = feed
    feeds = reader.feeds.items()
    if errors := {name: error for name, feed in feeds if (error := feed.why_incomplete(began))}:
        causes = (f"the events of {name} are incomplete: {error}" for name, error in errors.items())
        raise error_for(next(iter(errors.values())).status, "; ".join(causes))


class _Listing:
    """Finds the servers for a follower. Until it has one, an outage is of a server with no name."""

    def __init__(self, reader: _Reader) -> None:
        self._reader = reader
        self.call: Call | None = None
        self.due = 0.0
        has_none = not reader.feeds or "" in reader.cursor.places
        self._unnamed = _Feed(reader, "") if has_none else None

    def ask_if_due(self) -> None:
        if not self.call and time.monotonic() >= self.due:
            self.call = self._reader.requests.message("status")

    def note_wait(self, seconds: float) -> Iterator[Event]:
        if self.call and self.call.ended:
            call, self.call = self.call, None
            if isinstance(call.error, (Denied, Unsupported, Cancelled)):
                raise call.error
            if servers := [] if call.error else _methods.servers_in(call):
                self._reader.add(sorted(server.name for server in servers))
                self.due = time.monotonic() + LIST_EVERY
                if unnamed := self._unnamed:
                    self._unnamed = None
                    del self._reader.cursor.places[""]
                    yield from unnamed.note_return()
            elif self._unnamed:
                self._unnamed.error = call.error or Unavailable(_methods.NO_SERVER)
        if self._unnamed:
            yield from self._unnamed.note_wait(seconds)


def _follow(reader: _Reader) -> StreamSteps[Event]:
    listing = None if reader.requests.server else _Listing(reader)
    pause, tried = None, set[_Feed]()
    while True:
        if not pause or pause.ended:
            if pause and isinstance(pause.error, Cancelled):
                raise pause.error
            pause, tried = Pause(RETRY_EVERY), set()
            if listing:
                listing.ask_if_due()
        feeds = list(reader.feeds.values())
        for feed in feeds:
            if not feed.stream and feed not in tried:
                tried.add(feed)
                feed.open(follow=True)

        calls = [pause, listing and listing.call, *(feed.stream for feed in feeds)]
        began = time.monotonic()
        yield (wait := WaitForAny([call for call in calls if call]))
        waited = time.monotonic() - began

        if listing:
            yield listing.note_wait(waited)
        for feed in feeds:
            if feed.stream in wait.chunks:
                feed.rows += _methods.rows_in(wait.chunks[feed.stream])
                yield _in_order_of_time([feed])
            yield feed.note_wait(waited)
            if feed.stream and feed.stream.ended and not feed.stream.chunks:
                feed.note_end(feed.stream.error)
                if isinstance(feed.error, (Denied, Unsupported)):
                    if not listing:
                        raise feed.error
                    listing.due = 0  # which tells a revoked key from the trouble of one server


def _type_names(types: Iterable[str] | None) -> list[str]:
    if types is None:
        return []
    if isinstance(types, (str, bytes)):
        raise TypeError(f"types takes a list, such as [{types!r}]")
    names = list(types)
    if not names or not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise ValueError(f"types must hold one or more names such as 'backup_failed', not {names}")
    return names


def events(
    requests: Requests,
    client: str | None = None,
    *,
    since: datetime | timedelta | None = None,
    types: Iterable[str] | None = None,
    follow: bool = False,
    cursor: str | None = None,
    **options: Unpack[Options],
) -> StreamSteps[Event]:
    """What has happened, or happened to `client`, on every server unless `server` names one.

    It starts after the event that had `cursor`, or else at `since`, which is a time or an age.
    With neither, it gives all that the workers have kept, or with `follow` starts now.

    With `follow` it never ends, and lives through outages. Without, it raises in the end if a
    server could not be read.
    """
    if client == "":
        raise BadQuery("a client's name cannot be empty")
    if since is None and follow:
        since = timedelta(0)
    start = Cursor(None if since is None else _methods.unix_time(since))
    if cursor is not None:
        start = Cursor.parse(cursor)
    reader = _Reader(requests.using(options), client or "", _type_names(types), start)
    return _follow(reader) if follow else _read_to_the_end(reader)
