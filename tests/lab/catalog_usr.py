"""A realistic tree of any size for the catalog's benchmark, and a day's changes to it."""

from __future__ import annotations

import functools
import itertools
import random
import stat
from collections.abc import Iterator
from pathlib import Path

from lab.catalog_storage import Entry, burp_order, compress, manifest_record, scan

DAY = 86_400
MAILBOX_EVERY = 5000


@functools.cache
def _usr() -> list[tuple[str, Entry]]:
    return list(scan(Path("/usr")).items())


def _copies(skip: int) -> Iterator[tuple[str, Entry]]:
    for at in itertools.count(skip):
        copy, place = divmod(at, len(_usr()))
        path, entry = _usr()[place]
        yield f"/srv/{copy}{path}", entry


class UsrTree:
    """This machine's /usr, under as many prefixes as it takes, from its entry number `skip`.

    Rare files to look for are spread evenly through it, so a tenth of the tree has a tenth of them.
    They are named "archive-N.pst".
    """

    def __init__(self, entries: int, skip: int = 0) -> None:
        self.rng, self.day, self.now = random.Random(skip), 1, 1_700_000_000
        self.entries: dict[str, Entry] = {}
        self._records: dict[bytes, bytes] = {}
        for at, (path, entry) in enumerate(itertools.islice(_copies(skip), entries)):
            self._put(path, entry)
            if at % MAILBOX_EVERY == 1:
                self._create(f"{path.rpartition('/')[0]}/archive-{at // MAILBOX_EVERY}.pst")
        self._files = [
            path
            for path, entry in self.entries.items()
            if stat.S_ISREG(entry.mode) and not path.endswith(".pst")
        ]

    def _put(self, path: str, entry: Entry) -> None:
        self.entries[path] = entry
        self._records[burp_order(path)] = manifest_record(path, entry)

    def _some_time_today(self) -> int:
        return self.now - self.rng.randrange(DAY)

    def _create(self, path: str) -> None:
        size, when = int(self.rng.lognormvariate(9, 2)), self._some_time_today()
        inode = self.rng.getrandbits(24)
        self._put(path, Entry(stat.S_IFREG | 0o644, 1000, 1000, size, when, when, "", inode, when))

    def _touch(self, path: str, growth: int = 0) -> None:
        if old := self.entries.get(path):
            when = self._some_time_today()
            self._put(path, old._replace(size=old.size + growth, mtime=when, ctime=when))

    def next_day(self) -> list[str]:
        """Changes 1%, spread evenly: 60% edited, 20% added and 20% deleted. Returns those paths.

        The folders in which files came or went get new times besides.
        """
        self.day, self.now = self.day + 1, self.now + DAY
        changed = []
        places = self.rng.sample(range(len(self._files)), len(self.entries) // 100)
        for count, place in enumerate(places):
            path = self._files[place]
            folder = path.rpartition("/")[0]
            if count % 5 == 0:
                del self.entries[path], self._records[burp_order(path)]
                self._files[place] = ""
            elif count % 5 == 1:
                path = f"{folder}/{self.rng.getrandbits(40):x}{Path(path).suffix}"
                self._create(path)
                self._files.append(path)
            else:
                self._touch(path, self.rng.randrange(1, 4096))
            if count % 5 < 2:
                self._touch(folder)
            changed.append(path)
        self._files = list(filter(None, self._files))
        return changed

    def manifest(self) -> bytes:
        return compress(self._records[key] for key in sorted(self._records))
