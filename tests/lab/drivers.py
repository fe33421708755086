"""libburpmq, burpmq.Client and burpmq.AsyncClient behind one blocking interface.

It has the Python package's options and exceptions. Use a driver from one thread at a time.
"""

from __future__ import annotations

import abc
import asyncio
import concurrent.futures
import ctypes
import threading
from collections.abc import Coroutine, Generator
from pathlib import Path
from typing import Any, TypeVar

import burpmq
from burpmq._core.call import Call
from burpmq._core.wait import Steps, Wait
from burpmq._errors import error_for
from burpmq._requests import Requests

from lab import library

T = TypeVar("T")


class Driver(abc.ABC):
    @abc.abstractmethod
    def query(self, query: str, **options: Any) -> bytes:
        """Raises Cancelled if another thread calls `cancel` meanwhile."""

    @abc.abstractmethod
    def cancel(self) -> None: ...

    @abc.abstractmethod
    def batch(self, queries: list[str], **options: Any) -> list[Any]:
        """Each parsed reply, or its exception."""

    @abc.abstractmethod
    def call(self, method: str, client: str, parameters: dict[str, Any]) -> bytes: ...

    @abc.abstractmethod
    def walk(
        self, client: str, number: int, path: str = "", **options: Any
    ) -> Generator[str, None, None]:
        """The paths. It starts at the first `next`, and takes a chunk only when it needs one."""

    @abc.abstractmethod
    def health(self, server: str, client: str | None, **thresholds: int) -> dict[str, str]:
        """Each client's state."""

    @abc.abstractmethod
    def close(self) -> None: ...


def _checked(reply: library.Reply) -> bytes:
    if reply.status != "ok":
        raise error_for(reply.status, reply.message)
    return reply.data


class C(Driver):
    def __init__(self, credentials: Path) -> None:
        self._handle = library.Client(credentials)
        self._cancelled = threading.Event()

    def _using(
        self, priority: str = "", timeout: float = 0, max_age: float = 2, server: str | None = None
    ) -> library.Client:
        return self._handle.set(server, timeout, max_age, background=priority == "background")

    def query(self, query: str, **options: Any) -> bytes:
        self._cancelled.clear()
        id_ = self._using(**options).submit(query)
        while not (reply := self._handle.poll(0.02)):
            if self._cancelled.is_set():
                self._handle.cancel(id_)
        assert reply.id == id_, "an open stream's chunk was taken: use `batch` beside streams"
        return _checked(reply)

    def cancel(self) -> None:
        self._cancelled.set()

    def batch(self, queries: list[str], **options: Any) -> list[Any]:
        handle = self._using(**options)
        replies = handle.batch(queries) if queries[1:] else [handle.query(queries[0])]
        return [r.json() if r.status == "ok" else error_for(r.status, r.message) for r in replies]

    def call(self, method: str, client: str, parameters: dict[str, Any]) -> bytes:
        return _checked(self._using().call(method, client or None, parameters))

    def walk(
        self, client: str, number: int, path: str = "", **options: Any
    ) -> Generator[str, None, None]:
        parameters = {"backup": number, **({"path": path} if path else {})}
        id_ = self._using(**options).submit_stream("walk", client, parameters)
        try:
            while (reply := self._handle.stream_read(id_)) and reply.is_chunk:
                yield from (row["path"] for row in reply.rows())
        except GeneratorExit:
            if self._handle.is_open:  # a failed test leaves its stream to the garbage collector
                self._handle.cancel(id_)
                self._handle.drain(id_)
            raise
        assert reply
        _checked(reply)

    def health(self, server: str, client: str | None, **thresholds: int) -> dict[str, str]:
        id_ = self._using(server=server).submit_stream("health", client, thresholds)
        reply = self._handle.drain(id_)
        _checked(reply)
        return {row["name"]: row["state"] for row in reply.rows()}

    def close(self) -> None:
        self._handle.close()


def _any_method(
    requests: Requests, method: str, client: str, parameters: dict[str, Any]
) -> Steps[bytes]:
    """The package has no public call for this."""
    yield Wait([call := requests.method(Call, method, client, parameters)])
    if call.error:
        raise call.error
    return bytes(call.data)


class Blocking(Driver):
    def __init__(self, credentials: Path) -> None:
        self._client = burpmq.Client(credentials)

    def query(self, query: str, **options: Any) -> bytes:
        self._thread = ctypes.c_ulong(threading.get_ident())
        return self._client.query_raw(query, **options)

    def cancel(self) -> None:
        """Interrupts the call, as a signal's handler would."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(self._thread, ctypes.py_object(burpmq.Cancelled))

    def batch(self, queries: list[str], **options: Any) -> list[Any]:
        return self._client.batch(queries, return_exceptions=True, **options)

    def call(self, method: str, client: str, parameters: dict[str, Any]) -> bytes:
        return self._client._run(_any_method(self._client._requests, method, client, parameters))

    def walk(
        self, client: str, number: int, path: str = "", **options: Any
    ) -> Generator[str, None, None]:
        return (entry.name for entry in self._client.walk(client, number, path, **options))

    def health(self, server: str, client: str | None, **thresholds: Any) -> dict[str, str]:
        records = self._client.health(client, server=server, **thresholds)
        return {record.name: record.state for record in records}

    def close(self) -> None:
        self._client.close()


class Asyncio(Driver):
    """Its loop runs all the time, in a thread of its own."""

    def __init__(self, credentials: Path) -> None:
        self._client, self._loop = burpmq.AsyncClient(credentials), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _await(self, coroutine: Coroutine[Any, Any, T]) -> T:
        self._task = task = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return task.result()
        except concurrent.futures.CancelledError:
            raise burpmq.Cancelled from None

    def query(self, query: str, **options: Any) -> bytes:
        return self._await(self._client.query_raw(query, **options))

    def cancel(self) -> None:
        self._task.cancel()

    def batch(self, queries: list[str], **options: Any) -> list[Any]:
        return self._await(self._client.batch(queries, return_exceptions=True, **options))

    def call(self, method: str, client: str, parameters: dict[str, Any]) -> bytes:
        steps = _any_method(self._client._requests, method, client, parameters)
        return self._await(self._client._run(steps))

    def walk(
        self, client: str, number: int, path: str = "", **options: Any
    ) -> Generator[str, None, None]:
        entries = self._client.walk(client, number, path, **options)

        async def take() -> burpmq.Entry | None:
            async for entry in entries:
                return entry
            return None

        while entry := self._await(take()):
            yield entry.name

    def health(self, server: str, client: str | None, **thresholds: Any) -> dict[str, str]:
        records = self._await(self._client.health(client, server=server, **thresholds))
        return {record.name: record.state for record in records}

    def close(self) -> None:
        self._await(self._client.aclose())
        self._await(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


DRIVERS = {"c": C, "blocking": Blocking, "asyncio": Asyncio}
