"""The asyncio driver. All calls share one connection, which the loop's readers and timers drive."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import os
import weakref
from collections.abc import AsyncGenerator, Coroutine
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from burpmq import _catalog, _events, _methods, _restore
from burpmq._base_client import BaseClient
from burpmq._core.call import Call
from burpmq._core.wait import Steps, StreamSteps, Wait
from burpmq._credentials import Credentials
from burpmq._requests import Requests
from burpmq._transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")
T = TypeVar("T")


class _Driver:
    """Belongs to one event loop, and is used only in that loop's thread."""

    def __init__(self, credentials: Credentials, loop: asyncio.AbstractEventLoop) -> None:
        self._credentials, self._loop = credentials, loop
        self._transport = self._new_transport()
        self._waiters: dict[Call, tuple[Wait, asyncio.Future[None]]] = {}
        self._soon: asyncio.Handle | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    def _new_transport(self) -> Transport:
        def watch(descriptor: int) -> None:
            self._loop.add_reader(descriptor, self._step)

        return Transport(self._credentials, watch, self._loop.remove_reader)

    def _step_soon(self) -> None:
        """Calls that start in one turn of the loop share a step."""
        if not self._soon and not self._loop.is_closed():
            self._soon = self._loop.call_soon(self._step)

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(due, self._on_timer) if due < math.inf else None
        self._timer_due = due

    def _on_timer(self) -> None:
        self._set_timer(math.inf)
        self._step()

    def _step(self) -> None:
        if self._soon:
            self._soon.cancel()
            self._soon = None
        now = self._loop.time()
        due = self._transport.step(now)
        self._wake_waiters()
        if due <= now:
            self._step_soon()
        elif due < self._timer_due:  # a timer that fires early costs less than moving it each time
            self._set_timer(due)

    def _wake_waiters(self) -> None:
        updated = self._transport.session.updated
        for call in updated:
            if waiter := self._waiters.get(call):
                wait, over = waiter
                if not over.done() and wait.is_over():
                    over.set_result(None)
        updated.clear()

    async def wait(self, wait: Wait) -> None:
        over, now = self._loop.create_future(), self._loop.time()
        for call in wait.calls:
            self._transport.session.expect(call, now)
            self._waiters[call] = wait, over
        self._step_soon()
        try:
            # Even when a chunk is ready, other tasks get a turn.
            await (asyncio.sleep(0) if wait.is_over() else over)
        finally:
            for call in wait.calls:
                del self._waiters[call]
        if wait.finish() and self._transport.flush():
            self._step_soon()

    def cancel(self, calls: set[Call]) -> None:
        for call in calls:
            if not call.ended:
                self._transport.session.cancel(call)
                self._step_soon()

    def close(self) -> None:
        """Ends the calls in progress, and hangs up. A later call connects again."""
        self._transport.session.cancel_all("the client was closed")
        if not self._loop.is_closed():
            self._wake_waiters()
        self._transport.close()
        self._transport = self._new_transport()
        self._set_timer(math.inf)


class _Drivers:
    """One for each event loop that has used a client. Those inherited by fork are left alone."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._all: dict[tuple[int, asyncio.AbstractEventLoop], _Driver] = {}

    def current(self) -> _Driver:
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self._all:
            for pid, loop in list(self._all):
                if pid == key[0] and loop.is_closed() and (old := self._all.pop((pid, loop), None)):
                    old.close()
            self._all[key] = _Driver(self._credentials, key[1])
        return self._all[key]

    def close(self, own_loop: asyncio.AbstractEventLoop | None = None) -> None:
        """A running loop other than `own_loop` closes its driver at its next turn."""
        for (pid, loop), driver in list(self._all.items()):
            if pid != os.getpid():
                continue
            if loop.is_running() and loop is not own_loop:
                loop.call_soon_threadsafe(driver.close)
            else:
                driver.close()


class _Scope:
    """The calls of one method. Leaving it cancels those that have not ended."""

    def __init__(self, driver: _Driver) -> None:
        self._driver = driver
        self._calls: set[Call] = set()

    def __enter__(self) -> _Scope:
        return self

    def __exit__(self, *_: object) -> None:
        self._driver.cancel(self._calls)

    async def wait(self, wait: Wait) -> None:
        self._calls = {call for call in (*self._calls, *wait.calls) if not call.ended}
        await self._driver.wait(wait)


def _call(
    method: Callable[Concatenate[Requests, P], Steps[T]],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(method(self._requests, *args, **kwargs))

    return call


def _stream(
    method: Callable[Concatenate[Requests, P], StreamSteps[T]],
) -> Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]]:
    @functools.wraps(method)
    def stream(self: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, None]:
        return self._iterate(method(self._requests, *args, **kwargs))

    return stream


class AsyncClient(BaseClient):
    """Client's calls, for asyncio. It connects when it is first used, and again as needed.

    Any number of tasks may share it. Cancelling a task cancels its requests.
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
        self._drivers = _Drivers(credentials)
        weakref.finalize(self, self._drivers.close)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hangs up. Calls in progress raise Cancelled, and a later call connects again."""
        own_loop = None
        with contextlib.suppress(RuntimeError):
            own_loop = asyncio.get_running_loop()
        self._drivers.close(own_loop)

    async def aclose(self) -> None:
        """The same as `close`, which never has to wait."""
        self.close()

    async def _run(self, steps: Steps[T]) -> T:
        with _Scope(self._drivers.current()) as scope:
            try:
                while True:
                    await scope.wait(next(steps))
            except StopIteration as end:
                result: T = end.value
                return result

    async def _iterate(self, steps: StreamSteps[T]) -> AsyncGenerator[T, None]:
        with _Scope(self._drivers.current()) as scope:
            for step in steps:
                if isinstance(step, Wait):
                    await scope.wait(step)
                else:
                    for item in step:
                        yield item
