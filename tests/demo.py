"""`./dev demo`: a real burp server with a small fleet, a broker, and a few answers."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from lab.burp import Lab
from lab.burpui import BurpUI, local_burp, missing
from lab.failures import DAY, HOUR, exceed_quota, redate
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
    lab.add_client("files")
    (lab.data / "files/report.txt").write_text("Quarterly figures\n")
    lab.backup("files")
    exceed_quota(lab, "files")
    for name, backups, age in (("db1", 14, 5 * HOUR), ("mail", 7, 2 * DAY), ("web2", 3, 9 * HOUR)):
        lab.clone("web1", name, backups)
        redate(lab, name, age)
    lab.restart()


def show(broker: Broker, *args: str, code: int = 0) -> None:
    print(f"\n$ burpmq {shlex.join(args)}", flush=True)
    result = broker.cli(*args)
    print(result.stdout, end="")
    if result.returncode != code:
        sys.exit(f"{result.stderr}{broker.log()}")


def show_ui(ui: BurpUI) -> None:
    if (page := ui.get("/clients")).status != 200:
        sys.exit(f"Burp-UI's first page gave status {page.status}:\n{ui.log()}")
    names = ", ".join(client["name"] for client in ui.api("clients/stats"))
    print(f"\nBurp-UI, with backend = zmq, lists {names}.\nIt is at {ui.url}/", flush=True)


def stay(lab: Lab, broker: Broker) -> None:
    print(f"""
It is still running. In another terminal, try:

    export PATH={shlex.quote(str(BUILD / "bin"))}:$PATH BURPMQ_CREDS={broker.admin}
    burpmq clients --problems
    burpmq log files 2
    burpmq ls web1 latest {lab.data}/web1/etc
    burpmq backups db1 --json
    burpmq --help

Press Ctrl-C to stop and clean up.""")
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo")
    parser.add_argument("--ui", action="store_true", help="also start Burp-UI with backend = zmq")
    with_ui = parser.parse_args().ui
    if with_ui and (reason := missing()):
        sys.exit(reason)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print("Starting a burp server, backing up a client, and starting burpmq-broker...", flush=True)
    with contextlib.ExitStack() as exits:
        lab = exits.enter_context(Lab())
        place = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        stack = exits.enter_context(Stack(place))
        make_fleet(lab)
        broker = stack.broker(pool=3, **lab.worker_settings).wait_ready()
        show(broker, "clients")
        show(broker, "check", code=1)
        show(broker, "backups", "web2")
        show(broker, "ls", "web1", "latest", f"{lab.data}/web1/www")
        show(broker, "query", "c:web1")
        show(broker, "status")
        if with_ui:
            sections = {"ZMQ": {"credentials": broker.add_key("burp-ui")}, **local_burp(lab)}
            # A browser's idle connections would each hold a sync worker.
            ui = BurpUI(place / "ui", "zmq", workers=2, worker_class="gthread", **sections)
            show_ui(exits.enter_context(ui))
        if sys.stdin.isatty() and sys.stdout.isatty():
            stay(lab, broker)


if __name__ == "__main__":
    main()
