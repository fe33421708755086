"""Burp-UI's pages with `backend = zmq`, in Chromium. Each test leaves a screenshot in tmp_path."""

import base64
import contextlib
import http.client
import json
import os
import re
import shutil

import pytest
from conftest import needs_burpui
from lab.burpui import HOST, BurpUI, Service
from lab.host import wait_for

pytestmark = needs_burpui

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

    def __init__(self, directory):
        super().__init__(directory)
        self.command = ["chromedriver", f"--port={self.port}"]
        self.env = {"HOME": str(directory)}
        self.session = "/session"

    def call(self, method, path, **body):
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=120)) as web:
            web.request(method, self.session + path, json.dumps(body) if method == "POST" else None)
            response = web.getresponse()
            value = json.load(response)["value"]
        if response.status != 200:
            raise RuntimeError(value["message"])
        return value

    def open_window(self):
        flags = [*FLAGS, f"--user-data-dir={self.dir / 'profile'}"]
        wanted = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "timeouts": {"implicit": 60_000},  # for an element to appear
        }
        self.session += (
            "/" + self.call("POST", "", capabilities={"alwaysMatch": wanted})["sessionId"]
        )

    def visit(self, url):
        self.call("POST", "/url", url=url)

    def click(self, xpath):
        def try_click():
            (element,) = self.call("POST", "/element", using="xpath", value=xpath).values()
            try:
                self.call("POST", f"/element/{element}/click")
            except RuntimeError as error:
                if "stale element" not in str(error):  # the page has just redrawn its table
                    raise
                return False
            return True

        wait_for(f"a click on {xpath}", try_click)

    def rows(self, table, first_cell):
        """The text of the table's visible cells, once a row starts with `first_cell`."""

        def read():
            rows = self.call("POST", "/execute/sync", script=SHOWN_ROWS, args=[table])
            return any(row[0] == first_cell for row in rows) and rows

        return wait_for(f"{first_cell!r} in {table}", read)

    def open_folder(self, name):
        self.rows("#tree", name)
        title = f"//span[@class='fancytree-title'][.='{name}']"
        self.click(f"({title})[last()]/../span[contains(@class, 'fancytree-expander')]")


@pytest.fixture(scope="module")
def window(service, tmp_path_factory):
    place = tmp_path_factory.mktemp("browser")
    # A browser's idle connections would each hold a sync worker.
    ui = BurpUI(place / "ui", "zmq", worker_class="gthread", ZMQ={"credentials": service.admin})
    with contextlib.ExitStack() as exits:
        exits.callback(ui.start().stop)
        browser = exits.enter_context(Browser(place / "chromium"))
        browser.open_window()
        exits.callback(browser.call, "DELETE", "")
        yield browser, ui.wait_ready().url


@pytest.fixture
def browser(window, tmp_path):
    """At the list of clients, unpaged."""
    browser, url = window
    browser.visit(url)
    browser.click("//select[@name='table-clients_length']/option[last()]")
    yield browser
    (tmp_path / "screenshot.png").write_bytes(base64.b64decode(browser.call("GET", "/screenshot")))


def test_client_list_shows_every_client_and_its_last_backup(browser, burp):
    rows = {name: rest for name, *rest in browser.rows("#table-clients", "seed")}
    assert sorted(rows) == sorted(path.name for path in (burp.dir / "clients").iterdir())
    assert rows["monitor"][:2] == ["idle", "never"]
    state, last = rows["client0001"][:2]
    assert state == "idle"
    assert re.search(r"Nov 1[78], 2023", last)  # by the time zone


def test_clients_page_shows_its_backups(browser):
    browser.click("//table[@id='table-clients']//a[.='client0001']")
    rows = browser.rows("#table-client", "0000001")
    assert [row[0] for row in rows] == ["0000003", "0000002", "0000001"]
    assert {(row[3], row[5]) for row in rows} == {("6 B", "Unencrypted backup")}


def test_file_tree_opens_folder_after_folder(browser, burp):
    browser.click("//table[@id='table-clients']//a[.='seed']")
    browser.click("//table[@id='table-client']//a[.='0000001']")
    folders = (burp.data / "seed/docs").parts
    for folder in folders:
        browser.open_folder(folder)
    rows = browser.rows("#tree", "notes.txt")
    assert [row[0] for row in rows] == [*folders, "notes.txt"]
    _, mode, owner, _, size, _ = rows[-1]
    assert (mode[:3], owner) == ("-rw", str(os.geteuid()))
    assert size == "6.0 iB"  # as Burp-UI writes six bytes


def test_file_tree_shows_windows_drives(browser):
    browser.click("//table[@id='table-clients']//a[.='windows']")
    browser.click("//table[@id='table-client']//a[.='0000001']")
    for folder in ("C:", "Users", "Zoë"):
        browser.open_folder(folder)
    names = [row[0] for row in browser.rows("#tree", "NTUSER.DAT")]
    assert names == ["C:", "Program Files", "Users", "Zoë", "NTUSER.DAT", "D:"]
