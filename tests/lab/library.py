"""libburpmq through ctypes.

Python can't load a sanitized library, so BURPMQ_LIBRARY may name that of another build.
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Union

from lab.host import BUILD

ERROR_SIZE = 768

Params = Union[dict[str, Any], bytes, None]  # bytes are sent as they are

# The result and the parameters of each burpmq_ function.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "open": (c_void_p, c_char_p, c_char_p),
    "close": (None, POINTER(c_void_p)),
    "set_server": (c_int, c_void_p, c_char_p),
    "set_timeout": (c_int, c_void_p, c_double),
    "set_max_age": (c_int, c_void_p, c_double),
    "set_priority": (c_int, c_void_p, c_int),
    "query": (c_void_p, c_void_p, c_char_p),
    "versions": (c_void_p, c_void_p),
    "servers": (c_void_p, c_void_p),
    "submit_query": (c_uint64, c_void_p, c_char_p, c_void_p),
    "call": (c_void_p, c_void_p, c_char_p, c_char_p, c_char_p),
    "submit_call": (c_uint64, c_void_p, c_char_p, c_char_p, c_char_p, c_void_p),
    "submit_stream": (c_uint64, c_void_p, c_char_p, c_char_p, c_char_p, c_void_p),
    "stream_read": (c_void_p, c_void_p, c_uint64, c_int),
    "receive": (c_void_p, c_void_p, c_int),
    "cancel": (None, c_void_p, c_uint64),
    "fd": (c_int, c_void_p),
    "reply_status": (c_int, c_void_p),
    "reply_message": (c_char_p, c_void_p),
    "reply_data": (c_void_p, c_void_p),
    "reply_size": (c_size_t, c_void_p),
    "reply_age": (c_double, c_void_p),
    "reply_id": (c_uint64, c_void_p),
    "reply_tag": (c_void_p, c_void_p),
    "reply_is_chunk": (c_int, c_void_p),
    "reply_destroy": (None, POINTER(c_void_p)),
    "status_name": (c_char_p, c_int),
}


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ.get("BURPMQ_LIBRARY", str(BUILD / "lib/libburpmq.so")))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(loaded, f"burpmq_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


@dataclass(frozen=True)
class Reply:
    status: str
    message: str
    data: bytes
    age: float
    id: int = field(default=0, compare=False)
    tag: int | None = field(default=None, compare=False)
    is_chunk: bool = False

    def json(self) -> Any:
        """The parsed data of a success, with stray bytes as surrogate escapes."""
        assert self.status == "ok", f"{self.status}: {self.message}"
        return json.loads(self.data.decode(errors="surrogateescape"))

    def rows(self) -> list[Any]:
        """The parsed lines of a chunk, or of a whole stream."""
        return [
            json.loads(line.decode(errors="surrogateescape")) for line in self.data.splitlines()
        ]


def _call_arguments(
    method: str, client: str | bytes | None, params: Params
) -> tuple[bytes, bytes | None, bytes | None]:
    if isinstance(params, dict):
        params = os.fsencode(json.dumps(params, ensure_ascii=False))
    return os.fsencode(method), None if client is None else os.fsencode(client), params


def _take(pointer: int | None) -> Reply:
    lib, handle = library(), c_void_p(pointer)
    reply = Reply(
        status=lib.burpmq_status_name(lib.burpmq_reply_status(handle)).decode(),
        message=lib.burpmq_reply_message(handle).decode(),
        data=ctypes.string_at(lib.burpmq_reply_data(handle), lib.burpmq_reply_size(handle)),
        age=lib.burpmq_reply_age(handle),
        id=lib.burpmq_reply_id(handle),
        tag=lib.burpmq_reply_tag(handle),
        is_chunk=bool(lib.burpmq_reply_is_chunk(handle)),
    )
    lib.burpmq_reply_destroy(byref(handle))
    return reply


class Client:
    """One handle, and so one connection. `options` are those of `set`."""

    def __init__(self, credentials: Path, **options: Any) -> None:
        self._lib = library()
        error = ctypes.create_string_buffer(ERROR_SIZE)
        self._handle = c_void_p(self._lib.burpmq_open(os.fsencode(credentials), error))
        if not self._handle:
            raise ValueError(error.value.decode())
        self.set(**options)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return bool(self._handle)

    def close(self) -> None:
        self._lib.burpmq_close(byref(self._handle))

    def set(
        self,
        server: str | None = None,
        timeout: float | None = None,
        max_age: float | None = None,
        background: bool | None = None,
    ) -> Client:
        """Changes the options that are given, for all later requests."""
        options = {
            "server": server and server.encode(),
            "timeout": timeout,
            "max_age": max_age,
            "priority": background,
        }
        for name, value in options.items():
            if value is not None and getattr(self._lib, f"burpmq_set_{name}")(self._handle, value):
                raise ValueError(f"libburpmq refuses the {name} {value!r}")
        return self

    def query(self, query: str | bytes) -> Reply:
        return _take(self._lib.burpmq_query(self._handle, os.fsencode(query)))

    def versions(self) -> Reply:
        return _take(self._lib.burpmq_versions(self._handle))

    def servers(self) -> Reply:
        return _take(self._lib.burpmq_servers(self._handle))

    def call(self, method: str, client: str | bytes | None = None, params: Params = None) -> Reply:
        return _take(self._lib.burpmq_call(self._handle, *_call_arguments(method, client, params)))

    def submit_call(
        self, method: str, client: str | bytes | None = None, params: Params = None, tag: int = 0
    ) -> int:
        arguments = _call_arguments(method, client, params)
        return int(self._lib.burpmq_submit_call(self._handle, *arguments, tag))

    def submit_stream(
        self, method: str, client: str | bytes | None = None, params: Params = None, tag: int = 0
    ) -> int:
        arguments = _call_arguments(method, client, params)
        return int(self._lib.burpmq_submit_stream(self._handle, *arguments, tag))

    def stream_read(self, id_: int, seconds: float | None = None) -> Reply | None:
        """The stream's next chunk or its end, if that comes in time."""
        wait_ms = -1 if seconds is None else round(seconds * 1000)
        pointer = self._lib.burpmq_stream_read(self._handle, id_, wait_ms)
        return _take(pointer) if pointer else None

    def drain(self, id_: int) -> Reply:
        """The stream's last reply, with the chunks that were left as its data."""
        chunks = []
        while (reply := self.stream_read(id_)) and reply.is_chunk:
            chunks.append(reply.data)
        assert reply, f"stream {id_} is not open"
        return replace(reply, data=b"".join(chunks))

    def submit(self, query: str | bytes) -> int:
        """The library has no thread: until it has connected, a request leaves only in a later call.

        So call `servers` first where the request must be under way without a `receive`.
        """
        return int(self._lib.burpmq_submit_query(self._handle, os.fsencode(query), None))

    def poll(self, seconds: float = 0) -> Reply | None:
        """The next request to end, or the next chunk, within that time."""
        pointer = self._lib.burpmq_receive(self._handle, round(seconds * 1000))
        return _take(pointer) if pointer else None

    def receive(self) -> Reply:
        """The next request to end, or the next chunk."""
        pointer = self._lib.burpmq_receive(self._handle, -1)
        assert pointer, "no request is outstanding"
        return _take(pointer)

    def batch(self, queries: Iterable[str | bytes]) -> list[Reply]:
        """Pipelines the queries, and returns their replies in the same order."""
        ids = [self.submit(query) for query in queries]
        replies = {reply.id: reply for reply in (self.receive() for _ in ids)}
        return [replies[id_] for id_ in ids]

    def cancel(self, id_: int) -> None:
        self._lib.burpmq_cancel(self._handle, id_)

    def fileno(self) -> int:
        return int(self._lib.burpmq_fd(self._handle))
