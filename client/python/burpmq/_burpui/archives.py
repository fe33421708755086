"""Repacks tar files as the archive that Burp-UI's user has asked for."""

from __future__ import annotations

import re
import shutil
import stat
import tarfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Literal

TAR_MODES: dict[str, Literal["w:gz", "w:bz2"]] = {"tar.gz": "w:gz", "tar.bz2": "w:bz2"}
FORMATS = "zip", *TAR_MODES
ZIP_TIMES = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 23, 59, 58)

Entry = tuple[str, tarfile.TarInfo, tarfile.TarFile]  # with its new name


class Unpackable(Exception):
    """The archive would lose a file."""


def _stripped(name: str, strip: int) -> str:
    """As in burp, the slash that a Unix path starts with counts as a component."""
    count = strip if re.match("[A-Za-z]:", name) else max(strip - 1, 0)
    return "/".join(name.split("/")[count:])


def _renamed(paths: Iterable[str], strip: int, as_text: bool) -> Iterator[Entry]:
    taken: dict[str, str] = {}
    for path in paths:
        with tarfile.open(path, encoding="utf-8") as source:
            for member in source:
                name = _stripped(member.name, strip)
                if as_text:
                    name = name.encode(errors="surrogateescape").decode(errors="replace")
                if name and name not in taken:
                    taken[name] = member.name
                    yield name, member, source
                elif member.isdir() or taken.get(name) == member.name:
                    continue
                elif name:
                    raise Unpackable(f"{taken[name]} and {member.name} would both be named {name}")
                else:
                    raise Unpackable(
                        f"stripping {strip} components leaves nothing of {member.name}"
                    )


def _write_zip(out: IO[bytes], entries: Iterable[Entry]) -> None:
    """zip has no hard links, so each name gets a copy, and no devices or FIFOs."""
    with zipfile.ZipFile(out, "w") as archive:
        for name, member, source in entries:
            when = min(
                max(time.localtime(max(min(member.mtime, 2**32), 0))[:6], ZIP_TIMES[0]),
                ZIP_TIMES[1],
            )
            info = zipfile.ZipInfo(name + "/" * member.isdir(), when)
            kind = (
                stat.S_IFDIR if member.isdir() else stat.S_IFLNK if member.issym() else stat.S_IFREG
            )
            info.external_attr = (kind | member.mode & 0o7777) << 16
            if member.isdir() or member.issym():
                archive.writestr(info, member.linkname.encode(errors="surrogateescape"))
            elif contents := source.extractfile(member):
                info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, member.size
                with archive.open(info, "w", force_zip64=member.islnk()) as copy:
                    shutil.copyfileobj(contents, copy)


def _write_tar(out: IO[bytes], entries: Iterable[Entry], form: str, strip: int) -> None:
    with tarfile.open(
        fileobj=out, mode=TAR_MODES[form], compresslevel=6, encoding="utf-8"
    ) as archive:
        for name, member, source in entries:
            contents = source.extractfile(member) if member.isreg() else None
            member.name, member.pax_headers = name, {}
            if member.islnk():
                member.linkname = _stripped(member.linkname, strip)
            archive.addfile(member, contents)


def repack(paths: Iterable[str], out: IO[bytes], form: str, strip: int) -> None:
    """`form` is one of FORMATS. `strip` leading components are taken off each path."""
    if form == "zip":
        _write_zip(out, _renamed(paths, strip, as_text=True))
    else:
        _write_tar(out, _renamed(paths, strip, as_text=False), form, strip)
