"""Backups of made-up trees, written straight into the storage of a real burp server.

Paths are strings with stray bytes as surrogate escapes, so one character is one UTF-8 character or
one invalid byte.
"""

from __future__ import annotations

import functools
import gzip
import hashlib
import os
import shutil
import stat
import string
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab.burp import Lab

DIGITS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()

# burp compares signed bytes, and puts "/" before them all.
_BYTE_ORDER = [ord("/"), *range(128, 256), *(b for b in range(128) if b != ord("/"))]
_RANKS = bytes(map(_BYTE_ORDER.index, range(256)))


class Entry(NamedTuple):
    mode: int
    uid: int
    gid: int
    size: int
    mtime: int
    ctime: int
    link: str = ""
    inode: int = 1
    atime: int = 0

    @classmethod
    def of_file(cls, path: str) -> Entry:
        found = os.lstat(path)
        link = os.readlink(path) if stat.S_ISLNK(found.st_mode) else ""
        times = int(found.st_mtime), int(found.st_ctime)
        owner = found.st_uid, found.st_gid
        return cls(found.st_mode, *owner, found.st_size, *times, link, found.st_ino)


Tree = dict[str, Entry]


def burp_order(path: str) -> bytes:
    return os.fsencode(path).translate(_RANKS)


def scan(top: Path) -> Tree:
    """A real directory, as burp would list it: a hard link points to the file's first name."""
    paths = [str(top)]
    for folder, folders, files in os.walk(top):
        paths += [f"{folder}/{name}" for name in folders + files]
    tree, first_names = Tree(), dict[int, str]()
    for path in sorted(paths, key=burp_order):
        entry = Entry.of_file(path)
        if stat.S_ISREG(entry.mode) and first_names.setdefault(entry.inode, path) != path:
            entry = entry._replace(link=first_names[entry.inode])
        tree[path] = entry
    return tree


@functools.lru_cache(maxsize=1 << 16)
def _number(value: int) -> bytes:
    """In burp's base 64."""
    if value < 0:
        return b"-" + _number(-value)
    return (_number(value >> 6) if value >> 6 else b"") + bytes([DIGITS[value & 63]])


def _line(kind: bytes, text: bytes) -> bytes:
    return b"%b%04X%b\n" % (kind, len(text), text)


def manifest_record(path: str, entry: Entry, contents: bytes | None = None) -> bytes:
    """The lines that a manifest has for one entry. Without `contents`, its checksum is made up."""
    name = os.fsencode(path)
    fields = (65024, entry.inode, entry.mode, 1, entry.uid, entry.gid, 0, entry.size, 4096)
    fields_too = ((entry.size + 4095) // 4096 * 8, entry.atime, entry.mtime, entry.ctime)
    head = _line(b"r", b" ".join(map(_number, fields + fields_too)) + b" A A J A A A")
    if entry.link:
        kind = b"l" if stat.S_ISLNK(entry.mode) else b"L"
        return head + _line(kind, name) + _line(kind, os.fsencode(entry.link))
    if not stat.S_ISREG(entry.mode):
        return head + _line(b"d" if stat.S_ISDIR(entry.mode) else b"s", name)
    checksum = b"%d:%032x" % (entry.size, hash(entry[:6]) ** 3 % 2**128)
    if contents is not None:
        checksum = f"{len(contents)}:{hashlib.md5(contents).hexdigest()}".encode()
    return _line(b"t", b"t" + name) + head + _line(b"f", name) + _line(b"x", checksum)


def compress(records: Iterable[bytes]) -> bytes:
    return gzip.compress(b"".join(records), 1)


class Storage:
    """One client's directory in a lab that has had `fleet`. A backup comes and goes at once."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.lab, self.dir = lab, lab.spool / name
        self.dir.mkdir()
        lab.register(name)

    def add(self, number: int, timestamp: int, manifest: bytes, has_stats: bool = True) -> None:
        """`manifest` is compressed. The log and the stats are those of `seed`, with 3 entries."""
        label = f"{number:07d} " + time.strftime("%Y-%m-%d %H:%M:%S +0000", time.gmtime(timestamp))
        draft = self.lab.dir / "draft"
        draft.mkdir()
        for file in ["log.gz", "backup_stats"] if has_stats else ["log.gz"]:
            shutil.copy(self.lab.spool / "seed/current" / file, draft)
        (draft / "manifest.gz").write_bytes(manifest)
        (draft / "timestamp").write_text(label + "\n")
        draft.rename(self.dir / label)
        self._point_to_newest()

    def delete(self, number: int) -> None:
        (backup,) = self.dir.glob(f"{number:07d} *")
        shutil.rmtree(backup.rename(self.lab.dir / "deleted"))
        self._point_to_newest()

    def _point_to_newest(self) -> None:
        if backups := sorted(self.dir.glob("[0-9]*")):
            (self.lab.dir / "link").symlink_to(backups[-1].name)
            (self.lab.dir / "link").replace(self.dir / "current")
        else:
            (self.dir / "current").unlink()
