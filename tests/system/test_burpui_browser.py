"""Burp-UI's pages with `backend = zmq`, in Chromium. Each test leaves a screenshot in tmp_path."""

import contextlib
import os
import re

import pytest
from conftest import needs_burpui
from lab.browser import Browser
from lab.burpui import BurpUI

pytestmark = needs_burpui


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
    browser.screenshot(tmp_path / "screenshot.png")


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
