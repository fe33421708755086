"""Reads a worker's events through the library, and makes the real backups that cause them."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from typing import Any

from lab.burp import Lab
from lab.host import wait_for
from lab.library import Client

Row = dict[str, Any]


def read(client: Client, burp_client: str | None = None, **params: object) -> list[Row]:
    """The events and bookmarks of a stream that doesn't follow."""
    reply = client.drain(client.submit_stream("events", burp_client, params))
    assert reply.status == "ok", reply.message
    return reply.rows()


def told(rows: list[Row], *types: str) -> list[tuple[str, str | None, int | None]]:
    """The type, client and backup of each event, or only of those of these types."""
    events = [row for row in rows if "type" in row and (not types or row["type"] in types)]
    return [(event["type"], event["client"], event["backup"]) for event in events]


class Follower:
    """A stream that follows. It has its place by the time it is made."""

    def __init__(self, client: Client, burp_client: str | None = None, **params: object) -> None:
        self.client, self.rows = client, list[Row]()
        self.id = client.submit_stream("events", burp_client, {"follow": True, **params})
        wait_for("a bookmark", self.take)

    def take(self) -> list[Row]:
        """All the rows so far."""
        while reply := self.client.stream_read(self.id, 0):
            assert reply.is_chunk, reply.message
            self.rows += reply.rows()
        return self.rows

    def wait(self, type_: str, **members: object) -> Row:
        wanted = {"type": type_, **members}.items()
        return wait_for(
            f"{type_} with {members}",
            lambda: next((row for row in self.take() if wanted <= row.items()), None),
        )


def interrupt(lab: Lab, name: str) -> None:
    """Kills a backup, or a resumed one, while it sends files, so that it can be resumed."""
    pipe, spool = lab.data / name / "pipe", lab.spool / name
    conf, log = lab.dir / f"{name}.conf", spool / "working/log"
    if "read_fifo" not in conf.read_text():
        conf.write_text(f"{conf.read_text()}read_fifo = {pipe}\n")
    began = set(re.findall(rb"burp\[\d+\]", log.read_bytes())) if log.exists() else set()

    def says_again(text: bytes) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return bool(set(re.findall(rb"(burp\[\d+\]) " + text, log.read_bytes())) - began)
        return False

    pipe.unlink(missing_ok=True)
    os.mkfifo(pipe)
    with lab.running_client(name, "-a", "b"):
        wait_for("the backup to send files", lambda: says_again(b"Begin phase2"))
    wait_for("the backup to fail", lambda: says_again(b"Backup failed"))
    pipe.unlink()
    pipe.write_text("no longer a pipe\n")


def delete(lab: Lab, name: str, number: int) -> None:
    """As the client asks for it. burp refuses while the client's last call still holds the lock."""
    command = lab.client_command(name, "-a", "delete", "-b", str(number))

    def is_deleted() -> bool:
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return not list((lab.spool / name).glob(f"{number:07d} *"))

    wait_for(f"backup {number} of {name} to be deleted", is_deleted)
