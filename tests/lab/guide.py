"""Reads the guide's pages as steps to follow, and holds their output to what is really printed.

With BURPMQ_REWRITE_GUIDE=1, it writes the real output into the pages instead.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from lab.failures import DAY
from lab.host import SOURCE

REWRITES = os.environ.get("BURPMQ_REWRITE_GUIDE") == "1"
ANYTHING = "...\n"  # as a command's whole output

_STEP = re.compile(
    r"^(?P<verb>Write|Add to) `(?P<path>/[^`]+)`:\n\n```\w+\n(?P<text>.*?)^```"
    r"|^```console\n(?P<session>.*?)^```",
    re.M | re.S,
)
_PROMPT = re.compile(r"^(?:(\w+)#|\$) (.*)\n", re.M)


@dataclass
class File:
    path: str
    text: str
    appends: bool


@dataclass
class Command:
    host: str  # "" for the demo
    line: str
    output: str
    files: list[File] = field(default_factory=list)  # that the page says to write first


def _shape(output: str) -> list[str]:
    """What stays the same from run to run: neither figures, nor units of time, nor alignment."""
    output = re.sub(r"\b(\d+[smhd])+\b|\d+", "0", re.sub(r"\b[0-9a-f]{32,}\b", "0", output))
    return [" ".join(line.split()) for line in output.splitlines()]


class Page:
    def __init__(self, name: str) -> None:
        self._path = SOURCE / "docs/guide" / name

    def commands(self, start: str = "", end: str = "\0") -> Iterator[Command]:
        """Those between two pieces of the page's text."""
        text, files = self._path.read_text(), []
        for step in _STEP.finditer(text[text.index(start) :].partition(end)[0]):
            if step["verb"]:
                files.append(File(step["path"], step["text"], step["verb"] == "Add to"))
                continue
            _, *parts = _PROMPT.split(step["session"])
            for host, line, output in zip(parts[::3], parts[1::3], parts[2::3]):
                yield Command(host or "", line, output, files)
                files = []

    def file(self, path: str) -> str:
        files = (file for command in self.commands() for file in command.files)
        return next(file.text for file in files if file.path == path)

    def check(self, command: Command, run: Callable[[str], str]) -> None:
        """A date in the command stands for the day ten days ago."""
        date = time.strftime("%F", time.localtime(time.time() - 10 * DAY))
        line = re.sub(r"\d{4}-\d\d-\d\d", date, command.line)
        if command.output == ANYTHING:
            print(run(line))
        elif REWRITES:
            self._rewrite(command, line, run(line))
        else:
            output = run(line)
            assert _shape(output) == _shape(command.output), f"{line}\n{output}"

    def _rewrite(self, command: Command, line: str, output: str) -> None:
        prompt = f"{command.host}# " if command.host else "$ "
        old = re.escape(f"\n{prompt}{command.line}\n{command.output}")
        new = "".join(f"\n{each.rstrip()}" for each in [prompt + line, *output.splitlines()])
        text = self._path.read_text()
        self._path.write_text(
            re.sub(old + r"(?=```|\w+# |\$ )", lambda _: new + "\n", text, count=1)
        )
