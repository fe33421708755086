"""A TCP relay, as the only way out of a network namespace, or as a link that is slow or cut."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import threading
from collections.abc import Iterator

from lab.network import Namespace

HOST = "127.0.0.1"


class Tunnel:
    """Connections to its `port`, on the loopback of `inside` or of this host, lead to `target`.

    Bytes take `delay` seconds each way.
    """

    def __init__(self, target: int, inside: Namespace | None = None, delay: float = 0) -> None:
        with inside.entered() if inside else contextlib.nullcontext():
            self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._target, self._delay = target, delay
        self._is_open, self._is_closing = asyncio.Event(), asyncio.Event()
        self._is_open.set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Tunnel:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._is_closing.set)
        self._thread.join()

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        """Meanwhile nothing passes, and nobody is told."""
        self._loop.call_soon_threadsafe(self._is_open.clear)
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._is_open.set)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        async with await asyncio.start_server(self._relay, sock=self._listener):
            await self._is_closing.wait()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            await self._is_open.wait()
            far_reader, far_writer = await asyncio.open_connection(HOST, self._target)
            with contextlib.closing(far_writer):
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := await reader.read(1 << 16):
            await self._is_open.wait()
            self._loop.call_later(self._delay, writer.write, data)
            await writer.drain()
        await self._is_open.wait()
        await asyncio.sleep(self._delay)
        writer.close()
