"""The demo's two sites, which the guide describes too."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab.burp import Lab
from lab.burpui import BurpUI
from lab.failures import DAY, HOUR, exceed_quota
from lab.host import wait_for
from lab.network import Namespace
from lab.past import invent
from lab.stack import Broker, Stack
from lab.tunnel import Tunnel

LOGIN = "admin", "admin"
SLOW_CLIENT, SLOW_SIZE, SLOW_MEGABITS = "laptop", 15 << 20, 2

WEB = {
    "etc/hostname": "web1\n",
    "etc/nginx/nginx.conf": "worker_processes auto;\n" * 40,
    "var/log/nginx/access.log": "GET / 200\n" * 30_000,
    "var/www/index.html": "<h1>Hello</h1>\n" * 900,
    "var/www/photos/summer.jpg": "x" * 2_400_000,
}
DEBUGGING = {
    "etc/nginx/nginx.conf": WEB["etc/nginx/nginx.conf"] + "error_log debug.log debug;\n",
    "var/log/nginx/debug.log": "[debug] epoll timer\n" * 900_000,
    "var/www/photos/winter.jpg": "x" * 700_000,
}
LETTERS = {f"srv/letters/{n}.txt": "Dear customer\n" * 100 * n for n in range(1, 9)}
BUDGET = "srv/finance/budget.csv"


def _fill_paris(lab: Lab) -> None:
    """web1 has grown, files has lost a file, and laptop has been away for days."""
    invent(lab, "web1", 9 * HOUR, (29, WEB), (1, DEBUGGING))
    invent(
        lab,
        "files",
        26 * HOUR,
        (12, {**LETTERS, BUDGET: "item,euros\ntapes,800\n"}),
        (12, {BUDGET: "item,euros\ntapes,800\ndisks,1200\n"}),
        (5, {BUDGET: None}),
    )
    invent(lab, SLOW_CLIENT, 4 * DAY + HOUR, (26, {"home/notes.txt": "Remember the backups\n"}))
    (lab.data / SLOW_CLIENT / "film.mp4").write_bytes(random.randbytes(SLOW_SIZE))
    lab.throttle(SLOW_CLIENT, SLOW_MEGABITS)


def _fill_lyon(lab: Lab) -> None:
    """db1's dump has shrunk."""
    invent(lab, "web1", 8 * HOUR, (30, {**WEB, "etc/hostname": "web1.lyon\n"}))
    dump, row = "var/backups/dump.sql", "INSERT INTO orders VALUES (1);\n"
    invent(lab, "db1", 5 * HOUR, (29, {dump: row * 500_000}), (1, {dump: row * 900}))


FILLERS: dict[str, Callable[[Lab], None]] = {"paris": _fill_paris, "lyon": _fill_lyon}


class Site:
    """A burp server and its worker. If it is `isolated`, they have a network namespace of
    their own, which nothing can enter, and which only `tunnel` leaves."""

    def __init__(
        self, name: str, stack: Stack, broker: Broker, isolated: bool, exits: contextlib.ExitStack
    ) -> None:
        self.name = name
        inside = Namespace(name, exits) if isolated else None
        if inside:
            inside.ip("link set lo up")
        self.tunnel = exits.enter_context(Tunnel(broker.port, inside))
        self.lab = exits.enter_context(Lab(prefix=inside.prefix if inside else []))
        FILLERS[name](self.lab)
        self.lab.restart()
        key = broker.add_key(name, "worker", [name], [f"tcp://127.0.0.1:{self.tunnel.port}"])
        settings = {"server": name, "pool": 2, "restore": "true", **self.lab.worker_settings}
        exits.callback(stack.worker(key, prefix=self.lab.prefix, **settings).stop)

    def files(self) -> dict[str, object]:
        """Its section of Burp-UI's configuration, for settings and deletions."""
        burp = self.lab.dir / "burp"
        burp.write_text(
            f'#!/bin/sh\nexec {" ".join(self.lab.client_command("monitor")[:-2])} "$@"\n'
        )
        burp.chmod(0o755)
        return {
            "burpbin": burp,
            "bconfcli": self.lab.monitor_conf,
            "bconfsrv": self.lab.server_conf,
        }


class Showcase:
    """A broker and the sites. `key` may ask them all, and restore."""

    def __init__(self, place: Path, exits: contextlib.ExitStack, isolated: bool) -> None:
        self._place, self._exits = place, exits
        stack = exits.enter_context(Stack(place))
        self.broker = stack.broker(pool=0)
        self.key = self.broker.add_key("demo", restore=True)
        self.sites = {name: Site(name, stack, self.broker, isolated, exits) for name in FILLERS}
        for name in self.sites:
            self.broker.wait_ready(2, name)
        self._fail_a_backup()

    def _fail_a_backup(self) -> None:
        """While the worker watches, so that it is an event too."""
        self.broker.cli("clients")
        exceed_quota(self.sites["paris"].lab, "files")
        wait_for("the failure", lambda: self.broker.cli("events", "--type=backup_failed").stdout)
        wait_for("its verdict", lambda: "failed" in self.broker.cli("clients").stdout)

    def start_ui(self) -> BurpUI:
        """With the user LOGIN."""
        sections: dict[str, Any] = {
            "Global": {"auth": "basic", "acl": "basic"},
            "Security": {"includes": ", ".join(str(site.lab.dir) for site in self.sites.values())},
            "ZMQ": {"credentials": self.key, "server": "*", "health": "true"},
            **{f"ZMQ:{name}": site.files() for name, site in self.sites.items()},
        }
        # A browser's idle connections would each hold a sync worker.
        ui = BurpUI(self._place / "ui", "zmq", worker_class="gthread", **sections)
        ui.login = LOGIN
        return self._exits.enter_context(ui)
