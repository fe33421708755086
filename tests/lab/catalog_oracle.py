"""What find, history, diff and du must answer, by brute force from docs/protocol.md."""

from __future__ import annotations

import functools
import re
import stat
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lab.catalog_storage import Entry, Tree, burp_order

Row = dict[str, Any]

DRIVE = re.compile(r"[A-Za-z]:")
TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "device",
    stat.S_IFBLK: "device",
}


class Backup(NamedTuple):
    number: int
    timestamp: int
    tree: Tree


@functools.cache
def _cases(letter: str) -> str:
    """It, and what its case mappings lead to, if that is one letter on the same side of ASCII."""
    others = {letter, letter.upper(), letter.lower(), letter.upper().lower()}
    return "".join(c for c in others if len(c) == 1 and c.isascii() == letter.isascii())


def _fold(text: str) -> str:
    return "".join(min(_cases(min(_cases(letter)))) for letter in text)


def _glob_steps(glob: str, ignore_case: bool) -> Iterator[Callable[[str], bool] | None]:
    """For each part of the glob, a test of one character, or None for a star."""

    def among(members: str, negated: bool) -> Callable[[str], bool]:
        pairs = re.findall(r"\\?(.)(?:-\\?(.))?", members, re.DOTALL)

        def holds(letter: str) -> bool:
            cases = _cases(letter) if ignore_case else letter
            return negated != any(low <= c <= (high or low) for low, high in pairs for c in cases)

        return holds

    parts = re.findall(r"\[(!?)((?:\\.|[^]])+)]|(\\?)(.)", glob, re.DOTALL)
    for negated, members, escaped, letter in parts:
        if members:
            yield among(members, bool(negated))
        elif letter in "*?" and not escaped:
            yield None if letter == "*" else bool
        elif ignore_case:
            yield functools.partial(lambda ours, theirs: _fold(ours) == _fold(theirs), letter)
        else:
            yield letter.__eq__


def matcher(pattern: str, ignore_case: bool = False) -> Callable[[str], bool]:
    """A test of whole paths."""
    steps = list(_glob_steps(pattern, ignore_case))
    floats = "/" in pattern and pattern[0] not in "/*" and not DRIVE.match(pattern)

    @functools.cache
    def matches(text: str) -> bool:
        if not set(pattern) & set("*?["):
            return _fold(pattern) in _fold(text) if ignore_case else pattern in text
        places = {at + 1 for at, letter in enumerate(text) if floats and letter == "/"}
        if not floats or DRIVE.match(text):
            places.add(0)
        for step in steps:
            if step:
                places = {at + 1 for at in places if at < len(text) and step(text[at])}
            else:
                places = set(range(min(places), len(text) + 1))
            if not places:
                return False
        return len(text) in places

    return matches if "/" in pattern else lambda path: matches(name_of(path))


def name_of(path: str) -> str:
    return path.rpartition("/")[2] or path


def _type(entry: Entry) -> str:
    return TYPES[stat.S_IFMT(entry.mode)]


def _members(entry: Entry) -> Row:
    members = dict(zip(Entry._fields[:6], entry))
    return {**members, "link": entry.link} if entry.link else members


def versions(backups: list[Backup], wanted: Callable[[str], bool]) -> list[Row]:
    """The rows of find and history for one client, without `server` and `client`."""
    paths = {path for backup in backups for path in backup.tree}
    rows: dict[tuple[object, ...], Row] = {}
    for path in sorted(filter(wanted, paths), key=burp_order):
        for backup in sorted(backups):
            if entry := backup.tree.get(path):
                first = {"path": path, "type": _type(entry), "oldest": backup.timestamp}
                row = rows.setdefault((path, *entry[:7]), {**first, **_members(entry)})
                row.setdefault("backups", []).append(backup.number)
                row["newest"] = backup.timestamp
    return list(rows.values())


def is_within(path: str, top: str) -> bool:
    return top in ("", "/", path) or path.startswith(top.rstrip("/") + "/")


def _change(path: str, old: Entry | None, new: Entry | None) -> str | None:
    if not old or not new:
        return "added" if new else "removed"
    if _type(old) != _type(new):
        return "modified"
    if _type(new) == "directory":
        only_ctime = old.ctime != new.ctime and old.mtime == new.mtime
        return "attributes" if old[:3] != new[:3] or only_ctime else None
    if old.mtime != new.mtime or (_type(new) == "symlink" and old.link != new.link):
        return "modified"
    if DRIVE.match(path) and old.ctime != new.ctime:
        return "modified"
    return "attributes" if old[:7] != new[:7] else None


def diff(before: Tree, after: Tree, top: str = "") -> list[Row] | None:
    """None stands for not_found."""
    paths = [path for path in {*before, *after} if is_within(path, top)]
    if top not in ("", "/") and not paths:
        return None
    return [
        {
            "path": path,
            "change": change,
            "type": _type(after.get(path) or before[path]),
            "before": _members(before[path]) if path in before else None,
            "after": _members(after[path]) if path in after else None,
        }
        for path in sorted(paths, key=burp_order)
        if (change := _change(path, before.get(path), after.get(path)))
    ]


@functools.cache
def parents(path: str) -> tuple[str, ...]:
    """From "/", which is above drives too, whether or not a backup has entries for them."""
    if path == "/":
        return ()
    parent = path.rpartition("/")[0] or "/"
    return (*parents(parent), parent)


def _totals(tree: Tree, top: str, depth: int) -> dict[str, tuple[int, int]]:
    """The bytes and the files of `top` and of the folders down to `depth` levels below it."""
    totals: dict[str, tuple[int, int]] = {}
    for path, entry in tree.items():
        if is_within(path, top):
            is_file = stat.S_ISREG(entry.mode)
            chain = parents(path) + (path,) * (stat.S_ISDIR(entry.mode) or path == top)
            for folder in chain[chain.index(top) :][: depth + 1]:
                size, files = totals.get(folder, (0, 0))
                totals[folder] = size + is_file * entry.size, files + is_file
    return totals


def du(tree: Tree, against: Tree | None, top: str = "", depth: int = 1) -> list[Row] | None:
    """In order of path, since the protocol leaves the order of siblings open."""
    top = top or "/"
    whole = top == "/"
    now, then = _totals(tree, top, depth), _totals(against or {}, top, depth)
    rows = []
    for path in sorted({*now, *then, *[top] * whole}):
        size, files = now.get(path, (0, 0))
        growth = None if against is None else size - then.get(path, (0, 0))[0]
        rows.append({"path": path, "bytes": size, "files": files, "growth": growth})
    return rows or None
