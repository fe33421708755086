"""A stand-in for a worker's streams, to test how rows are shown."""

from __future__ import annotations

import json
import os
import threading
import time
from typing import Any

from lab.stack import Broker
from lab.wire import Message, Peer


def verdict(name: str, state: str = "good", severity: str = "ok", **more: object) -> dict[str, Any]:
    """A row of `health`. Its last good backup ended an hour ago."""
    ended = int(time.time()) - 3600
    backup = {"number": 7, "timestamp": ended - 60, "ended": ended}
    row = {"name": name, "state": state, "severity": severity, "note": "", "run_status": "idle"}
    limits = {"labels": [], "warn": 129_600, "crit": 259_200, "verdict_age": 0.5}
    figures = {"files": 88, "bytes": 1000, "warnings": 0}
    return {**row, **limits, "last_backup": {**backup, **figures}, **more}


class ScriptedWorker(threading.Thread):
    """It sends each of `rows` as a chunk, and then ends the stream with the status `end`.

    With an `end` of None it falls silent instead, and with "never" it keeps sending empty chunks.
    Both may be changed while it runs. `events` and `events_end` are the same for that method.
    A restore gets `archive`, whatever it asks for.
    """

    def __init__(self, broker: Broker, server: str, *rows: dict[str, Any]) -> None:
        super().__init__()
        self.rows = list(rows)
        self.end: str | None = "ok"
        self.events: list[dict[str, Any]] = []
        self.events_end: str | None = "ok"
        self.archive = b""
        self.params: list[object] = []
        self._stopping = False
        self._endless: list[tuple[Message, int]] = []
        self._peer = Peer(broker.add_key(server, "worker", [server]))
        methods = "health,events,find,history,diff,du,restore"
        self._peer.greet("worker", server=server, ready=1, features="call", methods=methods)

    def __enter__(self) -> ScriptedWorker:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.join()
        self._peer.close()

    def run(self) -> None:
        while not self._stopping:
            for call, offset in self._endless:
                self._peer.chunk(call, b"", offset)
            message = self._peer.poll(0.02) or {"type": None}
            if message["type"] == "report":
                self._peer.send("report", b"{}", id=message["id"], ready=1)
            elif message["type"] == "query":
                self._peer.reply(message, b'{"clients":[]}')
            elif message["type"] == "call":
                self._stream(message)

    def _stream(self, call: Message) -> None:
        self.params.append(json.loads(os.fsdecode(call.get("payload", "{}"))))
        wanted = os.fsdecode(call.get("client", b""))
        if call["method"] == "events":
            rows = [row for row in self.events if not wanted or row.get("client") in (wanted, None)]
            end = self.events_end
        elif call["method"] == "health":
            rows = [row for row in self.rows if not wanted or row.get("name") == wanted]
            end = self.end
        elif call["method"] == "restore":
            rows, end, wanted = [{"archive": {}}], self.end, ""
        else:
            rows, end, wanted = self.rows, self.end, ""
        offset = 0
        for row in rows:
            line = os.fsencode(json.dumps(row, separators=(",", ":"), ensure_ascii=False) + "\n")
            self._peer.chunk(call, line, offset)
            offset += len(line)
        if call["method"] == "restore":
            self._peer.chunk(call, self.archive, offset)
        if end == "never":
            self._endless.append((call, offset))
        elif end == "ok" and (rows or not wanted):
            self._peer.reply(call, b"")
        elif end:
            self._peer.refuse(call, "not_found" if end == "ok" else end, "as scripted")
