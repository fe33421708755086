"""A real terminal, to see what a command leaves on the screen."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from lab.host import BUILD, children_of, wait_for
from lab.stack import Broker


class Terminal:
    """A shell with job control, in a tmux of its own."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory
        shell = ["env", "PS1=ready>", "ENV=", "sh", "-i"]
        self.tmux("new-session", "-d", "-x", "100", "-y", "20", *shell)
        self.wait("ready>")

    def close(self) -> None:
        """A hang-up that finds a program in LeakSanitizer's last check can leave it spinning."""
        for pid in children_of(int(self.ask("#{pane_pid}"))):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.tmux("kill-server")

    def tmux(self, *args: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *args]
        env = {**os.environ, "LC_ALL": "C.UTF-8"}
        return subprocess.check_output(command, cwd=self.dir, env=env, encoding="utf-8")

    def ask(self, variables: str) -> str:
        return self.tmux("display-message", "-p", variables).strip()

    def type(self, line: str) -> None:
        self.tmux("send-keys", "-l", line + "\n")

    def burpmq(self, broker: Broker, *args: str, creds: Path | None = None) -> None:
        key = str(creds or broker.admin)
        self.type(shlex.join([str(BUILD / "bin/burpmq"), *args, "--creds", key]))

    def top(self, broker: Broker) -> None:
        self.burpmq(broker, "top")
        self.wait("LATENCY")

    def top_pid(self) -> int:
        return children_of(int(self.ask("#{pane_pid}")))[0]

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p")

    def wait(self, pattern: str) -> re.Match[str]:
        with contextlib.suppress(TimeoutError):
            return wait_for(pattern, lambda: re.search(pattern, self.screen(), re.M), 30)
        raise AssertionError(f"no {pattern!r} in:\n{self.screen()}")

    def modes(self) -> tuple[bytes, str]:
        stty = subprocess.check_output(["stty", "-g", "-F", self.ask("#{pane_tty}")])
        return stty, self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}")

    def resize(self, columns: int, rows: int) -> None:
        self.tmux("resize-window", "-x", str(columns), "-y", str(rows))
