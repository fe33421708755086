"""The download button: through the worker where that is allowed, or else through a local burp."""

from __future__ import annotations

import contextlib
import copy
import html
import json
import os
import re
import stat
import struct
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from burpmq._burpui import archives
from burpmq._burpui.pages import Pages
from burpmq._errors import Denied, Error, Unsupported

ENCRYPTED = "encrypted"  # the error on which Burp-UI asks for a password
WRONG_PASSWORD = "password is missing or wrong"  # in the worker's
REGEX_MAX = 480  # burp cuts a longer one, and may then restore the whole backup
PIECE_SIZE = 256 << 10


class Choice(NamedTuple):
    key: str
    folder: bool


class Refusal(Exception):
    pass


class ArchiveReader:
    """What Burp-UI takes for a socket to an agent: the archive's size, and then its bytes.

    The file is removed at once, so that a download which is broken off leaves nothing.
    """

    def __init__(self, path: str) -> None:
        self._file = open(path, "rb")  # noqa: SIM115
        os.remove(path)
        self._size = struct.pack("!Q", os.fstat(self.fileno()).st_size)

    def fileno(self) -> int:
        return self._file.fileno()

    def recv(self, _: int) -> bytes:
        """It gives more than is asked, since Burp-UI asks for 1 KB at a time."""
        piece, self._size = self._size or self._file.read(PIECE_SIZE), b""
        if not piece:
            raise EOFError("the archive has shrunk")  # or Burp-UI would ask for ever
        return piece

    def sendall(self, _: bytes) -> None:
        """Takes Burp-UI's thanks."""

    def close(self) -> None:
        self._file.close()


def _batches(choices: list[Choice]) -> Iterator[list[Choice]]:
    """Each fits into the one regex that Burp-UI makes of it."""
    batch, size = list[Choice](), 0
    for choice in choices:
        cost = len(re.escape(choice.key).encode(errors="surrogateescape")) + len("^$|")
        if cost > REGEX_MAX:
            raise Refusal(
                f"burp cannot be asked for so long a path. Choose a folder above {choice.key}"
            )
        if size + cost > REGEX_MAX:
            yield batch
            batch, size = [], 0
        batch.append(choice)
        size += cost
    yield batch


class Downloads(Pages):
    burpconfcli: str | None
    tmpdir: str | None
    _lack: Callable[..., str | None]

    def _restore_by_worker(
        self, name: str, backup: int, choices: list[Choice], password: str | None, place: str
    ) -> list[str]:
        with open(f"{place}/files.tar", "wb") as tar:
            tar.writelines(
                self.monitor.restore(name, backup, [choice.key for choice in choices], password)
            )
        return [tar.name]

    def _listed_files(self, name: str, backup: int, choice: Choice) -> list[str]:
        """As far as the worker can tell: a backup may be too large for its index."""
        if not choice.folder:
            return [choice.key]
        with contextlib.suppress(Error):
            entries = self.monitor.walk(name, backup, choice.key)
            return [entry.name for entry in entries if stat.S_ISREG(entry.mode)]
        return []

    def _restore_by_burp(
        self, name: str, backup: int, choices: list[Choice], password: str | None, place: str
    ) -> list[str]:
        """Burp-UI's own code does the work, but does not notice a file that burp has left out."""
        paths, restored = list[str](), set[str]()
        confined = copy.copy(self)
        confined.tmpdir = place  # since it leaves its files behind when it fails
        for batch in list(_batches(choices)):
            keys = [{"key": choice.key.rstrip("/"), "folder": choice.folder} for choice in batch]
            path, error = super(Downloads, confined).restore_files(
                name, backup, json.dumps({"restore": keys}), 0, "tar.gz", password
            )
            if not path:
                raise Refusal(error.decode(errors="replace") if isinstance(error, bytes) else error)
            paths.append(path)
            with tarfile.open(path) as tar:
                restored.update(tar.getnames())
        for choice in choices:
            for path in self._listed_files(name, backup, choice):
                if path.lstrip("/") not in restored:
                    raise Refusal(f"burp did not restore {path}. Its stored copy may be missing")
        return paths

    def _restore(
        self, name: str, backup: int, choices: list[Choice], password: str | None, place: str
    ) -> list[str]:
        """Returns tar files in `place`."""
        try:
            return self._restore_by_worker(name, backup, choices, password, place)
        except (Denied, Unsupported) as refusal:
            self.monitor.ask(f"c:{name}")  # which raises for a client that the key may not see
            if lack := self._lack("Restores", burpbin=self.burpbin, bconfcli=self.burpconfcli):
                raise Refusal(f"{lack}. Or allow them through burpmq: {refusal}") from None
        return self._restore_by_burp(name, backup, choices, password, place)

    def _make_archive(
        self, name: str, backup: int, files: str, strip: int, form: str, password: str | None
    ) -> str:
        choices = [
            Choice(self.monitor.unmask(name, backup, each["key"]), bool(each["folder"]))
            for each in json.loads(files).get("restore", [])
        ]
        if not choices or form not in archives.FORMATS or not self.tmpdir:
            forms = ", ".join(archives.FORMATS)
            raise Refusal(f"choose some files and one of {forms}, and set tmpdir in [Burp]")
        os.makedirs(self.tmpdir, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.tmpdir) as place:
            paths = self._restore(name, backup, choices, password or None, place)
            with tempfile.NamedTemporaryFile(dir=place, delete=False) as out:
                archives.repack(paths, out, form, strip)
            os.replace(out.name, path := f"{place}.{form}")
        return path

    def restore_files(
        self,
        name: str = "",
        backup: int = 0,
        files: str = "{}",
        strip: int | None = None,
        archive: str = "zip",
        password: str | None = None,
        agent: object = None,
    ) -> tuple[str | None, str | None]:
        """The archive's path, or else an error, which Burp-UI shows as HTML."""
        try:
            return self._make_archive(name, int(backup), files, strip or 0, archive, password), None
        except (Error, Refusal, archives.Unpackable, OSError) as failure:
            text = str(failure).encode(errors="replace").decode()
            if text == ENCRYPTED or (isinstance(failure, Error) and WRONG_PASSWORD in text):
                return None, ENCRYPTED
            return None, html.escape(f"burpmq: {text}", quote=False)

    def get_file(self, path: str, agent: object = None) -> Any:
        return ArchiveReader(path)

    def del_file(self, path: str, agent: object = None) -> bool:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
            return True
        return False
