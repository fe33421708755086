"""`./dev demo`: two real burp servers with a month of backups, a broker, and a few answers."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from lab.burpui import BurpUI, missing
from lab.host import BUILD
from lab.network import Network, NoNamespaces
from lab.showcase import LOGIN, SLOW_CLIENT, Showcase

TOUR = [
    ("Is everything backed up?", "clients"),
    ("What has just happened?", "events --since 1h --type backup_failed --server paris"),
    (
        "Why has db1's backup shrunk, and why has web1's grown?",
        "diff db1",
        "du paris/web1 --against 29 --depth 3",
    ),
    (
        "Somebody has lost a budget. Where is it, and can we have it back?",
        "find budget",
        "cat files 24 /srv/finance/budget.csv",
    ),
]


def show(demo: Showcase, command: str) -> None:
    print(f"\n$ burpmq {command}", flush=True)
    result = demo.broker.cli(f"--creds={demo.key}", *shlex.split(command))
    print(result.stdout, end="")
    if result.returncode:
        sys.exit(f"{result.stderr}{demo.broker.log()}")


def show_ui(ui: BurpUI) -> None:
    names = " and ".join(server["name"] for server in ui.api("servers/stats") if server["alive"])
    print(f"\nBurp-UI, with backend = zmq, shows {names}. It is at {ui.url}/")
    print("Log in as {} with the password {}.".format(*LOGIN), flush=True)


def stay(demo: Showcase) -> None:
    backup = demo.sites["paris"].lab.client_command(SLOW_CLIENT, "-a", "b")
    print(f"""
It is still running. In another terminal, try:

    export PATH={shlex.quote(str(BUILD / "bin"))}:$PATH BURPMQ_CREDS={demo.key}
    burpmq log files failed
    burpmq report
    burpmq --help

This starts a backup that takes a minute. Watch it with `burpmq top`, or in Burp-UI:

    {shlex.join(backup)}

Press Ctrl-C to stop and clean up.""")
    with contextlib.suppress(KeyboardInterrupt):
        signal.pause()


def can_isolate() -> bool:
    with contextlib.suppress(NoNamespaces), Network():
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo")
    parser.add_argument("--ui", action="store_true", help="also start Burp-UI with backend = zmq")
    with_ui = parser.parse_args().ui
    if with_ui and (reason := missing()):
        sys.exit(reason)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print("Starting two burp servers, backing up their clients, and starting burpmq...", flush=True)
    if isolated := can_isolate():
        print(
            "Each site has a network of its own, with no way in. Its worker dials out.", flush=True
        )
    with contextlib.ExitStack() as exits:
        demo = Showcase(Path(exits.enter_context(tempfile.TemporaryDirectory())), exits, isolated)
        for question, *commands in TOUR:
            print(f"\n# {question}")
            for command in commands:
                show(demo, command)
        if with_ui:
            show_ui(demo.start_ui())
        if sys.stdin.isatty() and sys.stdout.isatty():
            stay(demo)


if __name__ == "__main__":
    main()
