"""Chromium, for Burp-UI's pages."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import os
import shutil
from pathlib import Path
from typing import Any

from lab.burpui import HOST, Service
from lab.host import wait_for

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,1000",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # or it won't start as root
]

SHOWN_ROWS = """
    return [...document.querySelectorAll(arguments[0] + " > tbody > tr")]
        .filter(row => row.offsetParent && row.cells.length > 1)
        .map(row => [...row.cells].map(cell => cell.innerText.trim()))
"""


class Browser(Service):
    """chromedriver, and the little of the WebDriver protocol that these tests need."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.command = ["chromedriver", f"--port={self.port}"]
        self.env = {"HOME": str(directory)}
        self.session, self.downloads = "/session", directory / "downloads"

    def call(self, method: str, path: str, **body: object) -> Any:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=120)) as web:
            web.request(method, self.session + path, json.dumps(body) if method == "POST" else None)
            response = web.getresponse()
            value = json.load(response)["value"]
        if response.status != 200:
            raise RuntimeError(value["message"])
        return value

    def open_window(self) -> None:
        flags = [*FLAGS, f"--user-data-dir={self.dir / 'profile'}"]
        wanted = {
            "goog:chromeOptions": {
                "binary": shutil.which("chromium"),
                "args": flags,
                "prefs": {"download.default_directory": str(self.downloads)},
            },
            "timeouts": {"implicit": 60_000},  # for an element to appear
        }
        self.session += (
            "/" + self.call("POST", "", capabilities={"alwaysMatch": wanted})["sessionId"]
        )

    def visit(self, url: str) -> None:
        self.call("POST", "/url", url=url)

    def click(self, xpath: str) -> None:
        def try_click() -> bool:
            (element,) = self.call("POST", "/element", using="xpath", value=xpath).values()
            try:
                self.call("POST", f"/element/{element}/click")
            except RuntimeError as error:
                if "stale element" not in str(error):  # the page has just redrawn its table
                    raise
                return False
            return True

        wait_for(f"a click on {xpath}", try_click)

    def rows(self, table: str, first_cell: str) -> Any:
        """The text of the table's visible cells, once a row starts with `first_cell`."""

        def read() -> Any:
            rows = self.call("POST", "/execute/sync", script=SHOWN_ROWS, args=[table])
            return any(row[0] == first_cell for row in rows) and rows

        return wait_for(f"{first_cell!r} in {table}", read)

    def open_folder(self, name: str) -> None:
        self.rows("#tree", name)
        title = f"//span[@class='fancytree-title'][.='{name}']"
        self.click(f"({title})[last()]/../span[contains(@class, 'fancytree-expander')]")

    def fill(self, xpath: str, text: str) -> None:
        (element,) = self.call("POST", "/element", using="xpath", value=xpath).values()
        self.call("POST", f"/element/{element}/value", text=text)

    def wait_for_text(self, text: str) -> None:
        script = "return document.body.innerText"
        wait_for(
            f"{text!r} on the page",
            lambda: text in self.call("POST", "/execute/sync", script=script, args=[]),
        )

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("GET", "/screenshot")))
