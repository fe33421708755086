"""The blocking driver. Each running call or iterator has a connection to itself, from a pool."""

from __future__ import annotations

import functools
import os
import time
import weakref
from collections.abc import Generator
from typing import TYPE_CHECKING, Callable, TypeVar

from burpmq import _catalog, _events, _methods, _restore
from burpmq._base_client import BaseClient
from burpmq._core.wait import Steps, StreamSteps, Wait
from burpmq._credentials import Credentials
from burpmq._errors import Unavailable
from burpmq._green import wait_readable
from burpmq._requests import Requests
from burpmq._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")
T = TypeVar("T")

IDLE_CONNECTIONS_MAX = 32


class _Driver:
    """Serves one thread at a time, and works only while that thread waits."""

    def __init__(self, credentials: Credentials) -> None:
        self._descriptors: set[int] = set()
        self._transport = Transport(credentials, self._descriptors.add, self._descriptors.discard)
        self.pid = os.getpid()
        self.closed = False

    def close(self) -> None:
        self.closed = True
        self._transport.close()

    def wait(self, wait: Wait) -> None:
        transport, now, readable = self._transport, time.monotonic(), None
        try:
            for call in wait.calls:
                transport.session.expect(call, now)
            while True:
                due = transport.step(now, readable)
                transport.session.updated.clear()
                if wait.is_over():
                    break
                readable = wait_readable(self._descriptors, due - now) if due > now else None
                now = time.monotonic()
            if wait.finish():
                transport.flush()
        except BaseException:  # interrupted, perhaps halfway through a message
            self.close()
            raise

    def cancel_all(self) -> None:
        session = self._transport.session
        if session.has_calls():
            session.cancel_all()
            session.updated.clear()
            self._transport.flush()


class _Pool:
    """It takes no lock, which a fork could catch held: each change is one atomic operation."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._idle: dict[int, list[_Driver]] = {}  # by process, to leave inherited ones alone
        # So that the collector can't finalise an abandoned iterator's sockets before the iterator.
        self._in_use: set[_Driver] = set()
        self._idle_max = IDLE_CONNECTIONS_MAX

    def _pop_idle(self) -> _Driver | None:
        try:
            return self._idle[os.getpid()].pop()
        except LookupError:
            return None

    def acquire(self) -> _Driver:
        driver = self._pop_idle() or _Driver(self._credentials)
        self._in_use.add(driver)
        return driver

    def release(self, driver: _Driver) -> None:
        self._in_use.discard(driver)
        if driver.closed or driver.pid != os.getpid():
            return
        idle = self._idle.setdefault(driver.pid, [])
        if len(idle) < self._idle_max:
            driver.cancel_all()
            idle.append(driver)
        else:
            driver.close()

    def close_idle(self) -> None:
        while driver := self._pop_idle():
            driver.close()

    def close_for_good(self) -> None:
        self._idle_max = 0
        self.close_idle()


def _call(
    method: Callable[Concatenate[Requests, P], Steps[T]],
) -> Callable[Concatenate[Client, P], T]:
    @functools.wraps(method)
    def call(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(method(self._requests, *args, **kwargs))

    return call


def _stream(
    method: Callable[Concatenate[Requests, P], StreamSteps[T]],
) -> Callable[Concatenate[Client, P], Generator[T, None, None]]:
    @functools.wraps(method)
    def stream(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return self._iterate(method(self._requests, *args, **kwargs))

    return stream


class Client(BaseClient):
    """Connects when it is first used, and again as needed.

    One Client may be shared by threads and greenlets, and used after fork.
    """

    query_raw = _call(_methods.query_raw)
    query = _call(_methods.query)
    batch = _call(_methods.batch)
    servers = _call(_methods.servers)
    clients = _call(_methods.clients)
    health = _call(_methods.health)
    backups = _call(_methods.backups)
    backup_stats = _call(_methods.backup_stats)
    directory = _call(_methods.directory)
    walk = _stream(_methods.walk)
    events = _stream(_events.events)
    find = _stream(_catalog.find)
    history = _stream(_catalog.history)
    diff = _stream(_catalog.diff)
    du = _stream(_catalog.du)
    restore = _stream(_restore.restore)

    def _set_up(self, credentials: Credentials) -> None:
        self._pool = _Pool(credentials)
        # Unlike __del__, this runs before the collector can have finalised the sockets.
        weakref.finalize(self, self._pool.close_for_good)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections that are not in use. A later call opens another."""
        self._pool.close_idle()

    def _run(self, steps: Steps[T]) -> T:
        driver = self._pool.acquire()
        try:
            while True:
                driver.wait(next(steps))
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            self._pool.release(driver)

    def _iterate(self, steps: StreamSteps[T]) -> Generator[T, None, None]:
        driver = self._pool.acquire()
        try:
            for step in steps:
                if not isinstance(step, Wait):
                    yield from step
                elif driver.pid == os.getpid():
                    driver.wait(step)
                else:
                    raise Unavailable("the stream belongs to another process: start it after fork")
        finally:
            self._pool.release(driver)
