"""A `burpmq` command that runs on while a test does other things, such as `events --follow`."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from lab.host import BUILD, wait_for
from lab.stack import SANITIZER_REPORT


class Follower:
    """Made stopped. `with` starts it, and in the end kills it. The output of all its runs adds up.

    It runs in a directory of its own, which is made below `parent`.
    """

    def __init__(self, parent: Path, credentials: Path, *args: object, **variables: str) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="follower-", dir=parent))
        self.command = [str(BUILD / "bin/burpmq"), *map(str, args)]
        self.env = {**os.environ, "BURPMQ_CREDS": str(credentials), **variables}
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Follower:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(f"{self.command}:\n{self.read('out')[-5000:]}\n{self.read('err')[-5000:]}")
        assert not SANITIZER_REPORT.search(self.read("err"))

    def start(self) -> Follower:
        with (self.dir / "out").open("ab") as out, (self.dir / "err").open("ab") as err:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.dir,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        return self

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def terminate(self) -> None:
        assert self.process
        self.process.terminate()

    def wait(self) -> int:
        assert self.process
        return self.process.wait(90)

    def read(self, name: str) -> str:
        """The whole lines of a file in its directory, such as "out" or "err"."""
        path = self.dir / name
        text = path.read_bytes() if path.exists() else b""
        return text[: text.rfind(b"\n") + 1].decode()

    def rows(self, name: str = "out") -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.read(name).split("\n")[:-1]]

    def wait_for_text(self, name: str, text: str, times: int = 1) -> None:
        wait_for(f"{text!r} in {name}", lambda: self.read(name).count(text) >= times)

    def wait_for_row(self, name: str = "out", **members: object) -> dict[str, Any]:
        """The first row of JSON that has these members."""
        return wait_for(
            f"{members} in {name}",
            lambda: next((row for row in self.rows(name) if members.items() <= row.items()), None),
        )
