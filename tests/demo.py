"""`./dev demo`: a real burp server with a small fleet, a broker, and a few answers."""

from __future__ import annotations

import contextlib
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from lab.burp import BURP, Lab
from lab.host import BUILD
from lab.stack import Broker, Stack

FILES = {
    "etc/hostname": "web1\n",
    "etc/nginx/nginx.conf": "worker_processes auto;\n" * 40,
    "www/index.html": "<h1>Hello</h1>\n" * 900,
    "www/photos/summer 2026.jpg": "x" * 2_400_000,
}


def make_fleet(lab: Lab) -> None:
    lab.add_client("web1")
    for name, text in FILES.items():
        path = lab.data / "web1" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    lab.backup("web1")
    for name, backups in (("db1", 14), ("mail", 7), ("web2", 3)):
        lab.clone("web1", name, backups)
    lab.stop()  # or it would show web1 as running for five seconds more
    lab.start()


def show(broker: Broker, *args: str) -> None:
    print(f"\n$ burpmq {shlex.join(args)}", flush=True)
    result = broker.cli(*args)
    print(result.stdout, end="")
    if result.returncode:
        sys.exit(f"{result.stderr}{broker.log()}")


def stay(lab: Lab, broker: Broker) -> None:
    print(f"""
It is still running. In another terminal, try:

    export PATH={shlex.quote(str(BUILD / "bin"))}:$PATH BURPMQ_CREDS={broker.admin}
    burpmq log web1 latest
    burpmq ls web1 latest {lab.data}/web1/etc
    burpmq backups db1 --json
    burpmq --help

Press Ctrl-C to stop and clean up.""")
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print("Starting a burp server, backing up a client, and starting burpmq-broker...", flush=True)
    with Lab() as lab, tempfile.TemporaryDirectory() as place, Stack(Path(place)) as stack:
        make_fleet(lab)
        broker = stack.broker(pool=3, burpbin=BURP, bconfcli=lab.monitor_conf).wait_ready()
        show(broker, "clients")
        show(broker, "backups", "web2")
        show(broker, "ls", "web1", "latest", f"{lab.data}/web1/www")
        show(broker, "query", "c:web1")
        show(broker, "status")
        if sys.stdin.isatty() and sys.stdout.isatty():
            stay(lab, broker)


if __name__ == "__main__":
    main()
