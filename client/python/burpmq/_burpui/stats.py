"""What has been parsed from the stats of finished backups, which never change."""

from __future__ import annotations

import marshal
from collections import OrderedDict
from typing import Any, NamedTuple

STATS_MAX = 50_000  # about 1 KB each

Key = tuple[str, int, int]


def key_of(client: str, backup: dict[str, Any]) -> Key:
    """burp reuses the number of a deleted backup, so the timestamp is part of it."""
    return client, backup["number"], backup["timestamp"]


class Stats(NamedTuple):
    row: dict[str, Any] | None  # what a list of backups shows, if the stats have it
    packed: bytes  # all: small, and a new copy for each reader

    @classmethod
    def of(cls, parsed: dict[str, Any]) -> Stats:
        row = None
        if "start" in parsed and "end" in parsed:
            row = {
                "date": parsed["start"],
                "encrypted": parsed.get("files_enc", {}).get("total", 0) > 0,
                "received": parsed.get("received", 0),
                "size": parsed.get("totsize", 0),
                "end": parsed["end"],
            }
        return cls(row, marshal.dumps(parsed))

    def parsed(self) -> dict[str, Any]:
        parsed: dict[str, Any] = marshal.loads(self.packed)
        return parsed


class StatsMemory:
    """The least recently used go first. Each step is atomic, so threads need no lock."""

    def __init__(self) -> None:
        self._stats: OrderedDict[Key, Stats] = OrderedDict()

    def get(self, key: Key) -> Stats | None:
        try:
            self._stats.move_to_end(key)
            return self._stats[key]
        except KeyError:
            return None

    def put(self, key: Key, stats: Stats) -> None:
        self._stats[key] = stats
        if len(self._stats) > STATS_MAX:
            self._stats.popitem(last=False)
