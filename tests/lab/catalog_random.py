"""Seeded trees with awkward names, the changes that they go through, and patterns to ask."""

from __future__ import annotations

import os
import random
import stat

from lab.catalog_oracle import DRIVE, is_within, name_of
from lab.catalog_storage import Entry, Tree

NAMES = [
    *("a", "z", "a b", "a.b", "a-b", "a0", "aa", "A", "B", "ab", "abc", "abcabc", "..."),
    *("caf\udce8", "caf\udce9", "café", "CAFÉ", "\udcff", "\udce6\udc97", "\udcc0\udcaf"),
    *("new\nline", "\n", "t\tab", "esc\x1b[31m", "\x01", "\x7f", " leading", "trailing "),
    *("*", "?", "[a-z]", "a*b", "[", "]", "!", "-", "back\\slash", 'quo"te', "100%s", "under_"),
    *("Straße", "STRASSE", "ΟΔΟΣ", "οδος", "Привет", "пРИВЕТ", "ÿ", "Ÿ", "Ⱥ", "ⱥ", "𐐀", "𐐨"),
    *("kiss", "KISS", "\u212aiss", "k\u0131ss", "K\u0130SS", "ki\u017fs"),  # not ASCII's k, i, s
    *("日本", "日本.pst", "日本語のメール.PST", "😀", "mail.pst", "report.tar.gz", "n" * 255),
]
SPECIAL_FILES = [stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFBLK]
SIZES = [0, 1, 127, 128, 4096, 2**31, 2**32 + 1, 2**44]
TIMES = [0, -1, -(2**31), 2**31, 2**33]


def as_read(text: str) -> str:
    """Stray bytes that have come together may be a character."""
    return os.fsdecode(os.fsencode(text))


class Machine:
    """A tree that changes at random. The folders above `tops` get no entries, as with burp."""

    def __init__(self, rng: random.Random, tops: list[str], crowd: int) -> None:
        """Files come in crowds of up to `crowd`."""
        self.rng, self.tops, self.crowd = rng, tops, crowd
        self.clock = 1_600_000_000
        self.tree: Tree = {top: self._new_entry(stat.S_IFDIR) for top in tops}
        self.past: list[Tree] = [dict(self.tree)]
        self._put(self._child(tops[0], "a"), stat.S_IFDIR)
        for name in ("a/z", "a b", "a.b"):
            self._put(self._child(tops[0], name), stat.S_IFREG)
        for _ in range(40):
            self._add()
        for _ in range(6):
            self._add_crowd()

    def next_day(self) -> Tree:
        changes = [self._add, self._alter, self._alter, self._remove, self._retype, self._revive]
        changes += [self.rng.choice([self._add_crowd, self._add_deep, self._alter_many])]
        for _ in range(self.rng.choice([0, 1, 5, 30])):
            self.clock += self.rng.randint(1, 9999)
            self.rng.choice(changes)()
        self.past.append(dict(self.tree))
        return self.past[-1]

    def _name(self) -> str:
        name = "".join(self.rng.choices(NAMES, k=self.rng.choice([1, 1, 1, 2])))
        return as_read(name) if len(name) <= 255 else name[:100]

    @staticmethod
    def _child(folder: str, name: str) -> str:
        return f"{folder.rstrip('/')}/{name}"

    def _folder(self) -> str:
        folders = [path for path, entry in self.tree.items() if stat.S_ISDIR(entry.mode)]
        return self.rng.choice([path for path in folders if len(os.fsencode(path)) < 2000])

    def _any(self, tree: Tree) -> str:
        """A folder half the time, or the crowds would get nearly every change."""
        folders = [path for path, entry in tree.items() if stat.S_ISDIR(entry.mode)]
        return self.rng.choice(self.rng.choice([folders, list(tree)]))

    def _new_entry(self, kind: int, link: str = "") -> Entry:
        rng = self.rng
        mode = kind | rng.choice([0o644, 0o755, 0o4711, 0])
        uid, gid = rng.choices([0, 0, 1000, 2**32 - 2], k=2)
        size = rng.choice([rng.choice(SIZES), rng.randrange(10**6)])
        mtime = rng.choice(TIMES) if rng.random() < 0.1 else self.clock - rng.randrange(10**6)
        return Entry(mode, uid, gid, size, mtime, self.clock, link, rng.getrandbits(32))

    def _drop(self, top: str) -> None:
        if top in self.tree:
            self.tree = {path: e for path, e in self.tree.items() if not is_within(path, top)}

    def _put(self, path: str, kind: int, link: str = "") -> None:
        self._drop(path)
        self.tree[path] = self._new_entry(kind, link)

    def _put_any(self, path: str) -> None:
        kinds = [stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, self.rng.choice(SPECIAL_FILES)]
        (kind,) = self.rng.choices(kinds, [5, 4, 1, 1])
        has_link = kind == stat.S_IFLNK or (kind == stat.S_IFREG and self.rng.random() < 0.2)
        self._put(path, kind, self._any(self.tree) if has_link else "")

    def _add(self) -> None:
        self._put_any(self._child(self._folder(), self._name()))

    def _add_crowd(self) -> None:
        folder, stem = self._folder(), self._name()[:20]
        for number in range(self.rng.randint(self.crowd // 2, self.crowd)):
            ending = self.rng.choice([".c", ".pst", ".PST", ""])
            self._put(self._child(folder, f"{stem}{number}{ending}"), stat.S_IFREG)

    def _add_deep(self) -> None:
        path = self._folder()
        for _ in range(self.rng.randint(5, 70)):
            path = self._child(path, as_read(self._name()[:4]))
            self._put(path, stat.S_IFDIR)
        self._put(path, stat.S_IFREG)

    def _alter(self, path: str = "") -> None:
        path = path or self._any(self.tree)
        old, now = self.tree[path], self.clock
        ways = [
            old._replace(size=self.rng.randrange(10**6), mtime=now, ctime=now),
            old._replace(mode=old.mode ^ 0o111, ctime=now),
            old._replace(mode=old.mode ^ 0o100, mtime=now, ctime=now),
            old._replace(mode=old.mode ^ 0o10),
            old._replace(uid=old.uid ^ 1),
            old._replace(gid=old.gid ^ 1),
            old._replace(size=old.size + 1),
            old._replace(mtime=now),
            old._replace(ctime=now),
            old._replace(link=old.link and self._name()),
            old._replace(inode=old.inode + 1, atime=now),
        ]
        self.tree[path] = self.rng.choice(ways)

    def _alter_many(self) -> None:
        for path in self.rng.sample(list(self.tree), len(self.tree) // 10):
            self._alter(path)

    def _remove(self) -> None:
        if (path := self._any(self.tree)) not in self.tops:
            self._drop(path)

    def _retype(self) -> None:
        if (path := self._any(self.tree)) not in self.tops:
            self._put_any(path)

    def _revive(self) -> None:
        """Part of the tree becomes exactly what it once was."""
        old = self.rng.choice(self.past)
        top = self._any(old)
        parent = self.tree.get(top.rpartition("/")[0] or "/")
        if top in self.tops or (parent and stat.S_ISDIR(parent.mode)):
            self._drop(top)
            self.tree |= {path: entry for path, entry in old.items() if is_within(path, top)}


def _glob_for(rng: random.Random, text: str) -> str:
    """One that mostly matches `text`."""
    glob, at, wildness = "", 0, rng.choice([0.05, 0.3])
    while at < len(text):
        letter = text[at]
        literal = "\\" * (letter in "*?[]\\!-^") + letter
        if rng.random() > wildness:
            glob += literal
        elif rng.random() < 0.4:
            glob += "*"
            at += rng.randint(-1, 8)
        else:
            sets = ["[a-z]", "[!a-z]", "[0-9A-Z]", "[а-я]", f"[x{literal}]", f"[!{literal}]"]  # noqa: RUF001
            glob += rng.choice(["?", "?", rng.choice(sets)])
        at += 1
    return glob


def random_pattern(rng: random.Random, path: str) -> str:
    """Plain text or a glob, made from the path's name or from more of it."""
    slashes = [0] + [at + 1 for at, letter in enumerate(path[:-1]) if letter == "/"]
    text = rng.choice([name_of(path), name_of(path), path, path[rng.choice(slashes) :]])[-100:]
    text = rng.choice([text, text, text, text.upper(), text.lower()]) or "/"
    start = rng.randrange(len(text))
    part = text[start : start + rng.choice([1, 2, 3, 5, 20])]
    forms = [
        _glob_for(rng, text),
        _glob_for(rng, text),
        "*" + _glob_for(rng, text[start:]),
        _glob_for(rng, text[: start + 1]) + "*",
        "*" + _glob_for(rng, part) + "*",
        *(plain for plain in (text, part) if not set(plain) & set("*?[")),
    ]
    return as_read(rng.choice(forms))


def random_spelling(rng: random.Random, path: str) -> str:
    """Another way to write a `path` parameter."""
    if DRIVE.match(path) and "\\" not in path and rng.random() < 0.3:
        return path.replace("/", "\\")
    return path + "/" * (path != "/" and rng.random() < 0.2)
