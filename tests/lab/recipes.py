"""The guide's scripts for events, run as their unit runs them, and servers for them to reach."""

from __future__ import annotations

import email
import email.policy
import http.server
import json
import os
import re
import shlex
import socketserver
import threading
from email.message import Message
from pathlib import Path
from typing import Any, TypeVar

from lab.follower import Follower
from lab.guide import Page
from lab.host import BUILD, SOURCE

S = TypeVar("S", bound="_Server")


def _file_in_manual(name: str) -> str:
    return Page("notifications.md").file(f"/etc/burpmq/events/{name}")


def settings_for(recipe: str, **changes: str) -> dict[str, str]:
    """The manual's settings for the recipe, in which only those that it has can be changed."""
    settings = dict(line.split("=", 1) for line in _file_in_manual(f"{recipe}.conf").splitlines())
    assert changes.keys() <= settings.keys()
    return settings | changes


def as_unit(parent: Path, credentials: Path, recipe: str, settings: dict[str, str]) -> Follower:
    """burpmq-events@RECIPE, with its script and its cursor file in the follower's directory."""
    start = re.search(
        r"^ExecStart=(.*)", (SOURCE / "conf/units/events.service.in").read_text(), re.M
    )
    assert start
    line = start[1].replace("%S/burpmq-events-%i", ".").replace("/etc/burpmq/events/%i", "./script")
    words = shlex.split(line.replace("$OPTIONS", settings.get("OPTIONS", "")))
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    follower = Follower(parent, credentials, *words[1:], PATH=path, no_proxy="*", **settings)
    (follower.dir / "script").write_text(_file_in_manual(recipe))
    (follower.dir / "script").chmod(0o755)
    return follower


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __enter__(self: S) -> S:
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class MailServer(_Server):
    """Enough of SMTP to take mail on loopback."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _MailSession)
        self.url = f"smtp://127.0.0.1:{self.server_address[1]}"
        self.messages: list[Message] = []
        self.recipients: list[str] = []

    def with_subject(self, subject: str) -> Message | None:
        return next((mail for mail in self.messages if mail["Subject"] == subject), None)


class _MailSession(socketserver.StreamRequestHandler):
    server: MailServer

    def handle(self) -> None:
        self.wfile.write(b"220 lab\r\n")
        for line in self.rfile:
            if line.startswith(b"RCPT TO:"):
                self.server.recipients.append(line[8:].strip().decode())
            if line == b"DATA\r\n":
                self.wfile.write(b"354 go on\r\n")
                self._take_message()
            self.wfile.write(b"221 bye\r\n" if line == b"QUIT\r\n" else b"250 ok\r\n")

    def _take_message(self) -> None:
        text = b""
        for line in self.rfile:
            if line == b".\r\n":
                self.server.messages.append(
                    email.message_from_bytes(text, policy=email.policy.default)
                )
                return
            assert re.fullmatch(rb"[^\r\n]{0,998}\r\n", line), line
            text += line.removeprefix(b".")


class WebServer(_Server):
    """It answers its first posts with `refusals`, and the rest with 200."""

    def __init__(self, *refusals: int) -> None:
        super().__init__(("127.0.0.1", 0), _Post)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/hook"
        self.refusals = refusals
        self.posts: list[tuple[Message, dict[str, Any]]] = []

    def accepted(self, **members: object) -> dict[str, Any] | None:
        events = (event for _, event in self.posts[len(self.refusals) :])
        return next((event for event in events if members.items() <= event.items()), None)


class _Post(http.server.BaseHTTPRequestHandler):
    server: WebServer

    def do_POST(self) -> None:
        posts, refusals = self.server.posts, self.server.refusals
        status = refusals[len(posts)] if len(posts) < len(refusals) else 200
        body = self.rfile.read(int(self.headers["Content-Length"]))
        posts.append((self.headers, json.loads(body.decode())))
        self.send_response(status)
        self.end_headers()
