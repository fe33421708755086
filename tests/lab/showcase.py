"""The demo's two sites. Their backups are real, and are repeated to fill a month."""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import random
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab.burp import Lab
from lab.burpui import BurpUI
from lab.failures import DAY, HOUR, exceed_quota
from lab.network import Namespace
from lab.stack import Broker, Stack
from lab.tunnel import Tunnel

LOGIN = "admin", "admin"
SLOW_CLIENT, SLOW_SIZE, SLOW_MEGABITS = "laptop", 15 << 20, 2

WEB = {
    "etc/hostname": "web1\n",
    "etc/nginx/nginx.conf": "worker_processes auto;\n" * 40,
    "www/index.html": "<h1>Hello</h1>\n" * 900,
    "www/photos/summer 2026.jpg": "x" * 2_400_000,
}


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S +0000", time.gmtime(seconds))


def _redate_records(backup: Path, source: Path, start: int, seconds: int) -> None:
    stats = json.loads((source / "backup_stats").read_text())
    times = {"time_start": start, "time_end": start + seconds}
    for counter in stats["counters"]:
        counter["count"] = times.get(counter["name"], counter["count"])
    log = gzip.decompress((source / "log.gz").read_bytes()).decode()
    log = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}", _stamp(start), log)
    (backup / "backup_stats").write_text(json.dumps(stats, indent="\t") + "\n")
    (backup / "log.gz").write_bytes(gzip.compress(log.encode()))
    (backup / "timestamp").write_text(backup.name + "\n")


def _spread(lab: Lab, name: str, days: list[int], age: float) -> None:
    """Repeats each of the client's backups for so many days. The last one is `age` seconds old."""
    spool, rng = lab.spool / name, random.Random(name)
    real = [path.rename(lab.dir / path.name) for path in sorted(spool.glob("0*"))]
    sources = [source for source, count in zip(real, days) for _ in range(count)]
    rewritten = shutil.ignore_patterns("backup_stats", "log.gz", "timestamp")
    for number, source in enumerate(sources, 1):
        start = int(time.time() - age - (len(sources) - number) * DAY)
        backup = spool / f"{number:07d} {_stamp(start)}"
        shutil.copytree(source, backup, ignore=rewritten, copy_function=os.link)
        _redate_records(backup, source, start, rng.randint(120, 420))
    (spool / "current").unlink()
    (spool / "current").symlink_to(backup.name)
    for source in real:
        shutil.rmtree(source)


def _invent(lab: Lab, name: str, age: float, *periods: tuple[int, dict[str, str | None]]) -> None:
    """Each period is a number of days, and the files that change as it begins. None deletes one."""
    lab.add_client(name)
    start = time.time() - age - sum(days for days, _ in periods) * DAY
    for days, files in periods:
        for path, text in files.items():
            file = lab.data / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                file.unlink()
            else:
                file.write_text(text)
                os.utime(file, (start, start))
        lab.backup(name)
        start += days * DAY
    _spread(lab, name, [days for days, _ in periods], age)


def _fill_paris(lab: Lab) -> None:
    _invent(lab, "web1", 9 * HOUR, (30, dict(WEB)))
    documents: dict[str, str | None] = {
        f"letters/{n}.txt": "Dear customer\n" * n for n in range(1, 9)
    }
    budget = {**documents, "finance/budget.csv": "item,euros\nbackups,1200\n"}
    _invent(lab, "files", 26 * HOUR, (24, budget), (5, {"finance/budget.csv": None}))
    exceed_quota(lab, "files")
    _invent(lab, SLOW_CLIENT, 4 * DAY, (26, {"notes.txt": "Remember the backups\n"}))
    (lab.data / SLOW_CLIENT / "film.mp4").write_bytes(random.randbytes(SLOW_SIZE))
    lab.throttle(SLOW_CLIENT, SLOW_MEGABITS)


def _fill_lyon(lab: Lab) -> None:
    _invent(lab, "web1", 8 * HOUR, (30, {**WEB, "etc/hostname": "web1.lyon\n"}))
    dump = "INSERT INTO orders VALUES (1);\n"
    _invent(lab, "db1", 5 * HOUR, (29, {"dump.sql": dump * 500_000}), (1, {"dump.sql": dump * 900}))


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
