"""A stand-in for `burp -a m`, for what the real one can't be made to do on demand.

ScriptedBurp writes a script to a directory, and gives a `burpbin` that runs this file on it.
Children read the script anew for each step, so it can be changed while they run.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WARM_UP = "j:pretty-print-off"  # a child's first query: hold it, and children stay warming


def standard_reply(query: str) -> bytes:
    """Shaped like burp's, and different for each query. Any client exists, with any backup."""
    _, name, _, number, kind, rest = [*query.split(":", 5), "", "", "", ""][:6]
    backup: dict[str, Any] = {"number": int(number or 1), "timestamp": 1_700_000_000, "flags": []}
    if name:
        backup["logs"] = {"list": ["backup"], **({rest: ["a line"]} if kind == "l" else {})}
    if kind == "p":
        backup["browse"] = {"directory": rest, "entries": []}
    client = {"name": name or "scripted", "run_status": "idle", "backups": [backup]}
    return _compact({"clients": [client]})


def large_reply(query: str, kilobytes: int) -> Iterator[bytes]:
    """A little over that size, in pieces that all differ."""
    yield b'{"query":%b,"lines":[' % _compact(query)
    for number in range(kilobytes):
        yield b'"%-1021d",' % number
    yield b'""]}'


def _compact(value: object) -> bytes:
    return os.fsencode(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


class ScriptedBurp:
    """`delay` is the seconds that each query takes."""

    def __init__(self, directory: Path, *, delay: float = 0) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.dir = directory
        self._script: dict[str, Any] = {"gates": {}, "replies": {}, "sizes": {}}
        self.change(version="3.1.4", greeting="", delay=delay)
        (directory / "journal").touch()
        burpbin, conf = directory / "burp", directory / "burp.conf"
        command = shlex.join([sys.executable, "-IS", __file__, str(directory)])
        burpbin.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        burpbin.chmod(0o755)
        conf.write_text("mode = client\n")
        self.settings: dict[str, Any] = {"burpbin": burpbin, "bconfcli": conf}

    def change(self, **script: object) -> None:
        """Such as `delay`, burp's `version`, or a `greeting` to come before the usual one."""
        self._script.update(script)
        draft = self.dir / "script.new"
        draft.write_text(json.dumps(self._script))
        draft.replace(self.dir / "script")

    def answer(self, query: str, reply: bytes) -> None:
        """From now on this is the line between the query's markers."""
        self.change(replies={**self._script["replies"], query: os.fsdecode(reply)})

    def answer_clients(self, query: str, *clients: object) -> None:
        """As `answer`, with a reply that lists these."""
        self.answer(query, _compact({"clients": clients}))

    def inflate(self, kilobytes: int, *queries: str) -> None:
        """From now on these get a `large_reply`, which a child never holds whole."""
        self.change(sizes={**self._script["sizes"], **dict.fromkeys(queries, kilobytes)})

    def hold(self, query: str, *, midway: bool = False, silent: bool = False) -> None:
        """A child that gets this query waits after its start marker, as burp does while it works.

        Or it waits `midway` through the reply, or is `silent`, as if its server had frozen.
        """
        gate = "silent" if silent else "midway" if midway else "working"
        self.change(gates={**self._script["gates"], query: gate})

    def release(self, query: str | None = None) -> None:
        """Lets that query go on, or all."""
        gates = self._script["gates"]
        self.change(gates={held: gates[held] for held in gates if query not in (None, held)})

    def _journal(self, event: str) -> list[tuple[int, str]]:
        lines = (self.dir / "journal").read_text().split("\n")[:-1]
        return [(pid, query) for kind, pid, query in map(json.loads, lines) if kind == event]

    def queries(self) -> list[str]:
        """All that children have read, in order, the worker's own included."""
        return [query for _, query in self._journal("read")]

    def asked(self, prefix: str) -> list[str]:
        """Those of `queries` that start so."""
        return [query for query in self.queries() if query.startswith(prefix)]

    def held(self, query: str) -> list[int]:
        """The pids of the children that have come to this query's gate."""
        return [pid for pid, held in self._journal("held") if held == query]


class Child:
    def __init__(self, directory: Path) -> None:
        self.dir = directory
        self.journal = (directory / "journal").open("ab", buffering=0)
        self.markers = False

    def script(self) -> Any:
        return json.loads((self.dir / "script").read_bytes())

    def note(self, event: str, query: str) -> None:
        self.journal.write(json.dumps([event, os.getpid(), query]).encode() + b"\n")

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def greet(self) -> None:
        script = self.script()
        version = f'{{ "logline": "Server version: {script["version"]}." }}\n'
        self.write(os.fsencode(script["greeting"] + version + '{ "logline": "in monitor" }\n'))

    def output_for(self, query: str, script: Any) -> bytes:
        self.markers |= query == "j:response-markers-on"
        if query in script["replies"]:
            lines = [os.fsencode(script["replies"][query])]
        elif query in script["sizes"]:
            lines = [b""]  # `answer` streams it
        elif query.startswith("j:"):
            what = "Response markers on" if self.markers else "Pretty print off"
            lines = [_compact({"warning": what})]
        else:
            lines = [standard_reply(query)]
        if self.markers:
            lines = [_compact({"response-start": query}), *lines, _compact({"response-end": query})]
        return b"\n".join(lines) + b"\n"

    def answer(self, query: str) -> None:
        self.note("read", query)
        script = self.script()
        output = self.output_for(query, script)
        gate = script["gates"].get(query)
        marker = output.index(b"\n") + 1 if self.markers else 0
        sent = {"silent": 0, "midway": len(output) // 2}.get(gate, marker)
        self.write(output[:sent])
        if gate:
            self.note("held", query)
            while query in self.script()["gates"]:
                time.sleep(0.01)
        if script["delay"] and not query.startswith("j:"):
            time.sleep(script["delay"])
        if query in script["sizes"]:
            sys.stdout.buffer.writelines(large_reply(query, script["sizes"][query]))
        self.write(output[sent:])


def main(directory: str, *args: str) -> None:
    child = Child(Path(directory))
    if "-V" in args:
        print(f"burp-{child.script()['version']}")
        return
    child.greet()
    for line in sys.stdin.buffer:
        if line.strip():
            child.answer(os.fsdecode(line.rstrip()))


if __name__ == "__main__":
    main(*sys.argv[1:])
