"""The demo's Burp-UI in Chromium, with each site in a network namespace that nothing can enter."""

import contextlib
import json
import socket
import time
import zipfile
from datetime import datetime
from types import SimpleNamespace

import pytest
from conftest import needs_burpui
from demo import can_isolate
from lab.browser import Browser
from lab.host import wait_for
from lab.showcase import LOGIN, SLOW_CLIENT, Showcase

pytestmark = [needs_burpui, pytest.mark.skipif(not can_isolate(), reason="it needs root")]


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    place = tmp_path_factory.mktemp("demo")
    with contextlib.ExitStack() as exits:
        demo = Showcase(place, exits, isolated=True)
        ui = demo.start_ui()
        browser = exits.enter_context(Browser(place / "chromium"))
        browser.open_window()
        exits.callback(browser.call, "DELETE", "")
        browser.visit(ui.url)
        browser.fill("//input[@name='username']", LOGIN[0])
        browser.fill("//input[@name='password']", LOGIN[1] + "\n")
        browser.rows("#table-servers", "paris")
        yield SimpleNamespace(demo=demo, ui=ui, browser=browser)


@pytest.fixture
def browser(window, tmp_path):
    yield window.browser
    window.browser.screenshot(tmp_path / "screenshot.png")


def command(window, *args):
    return json.loads(window.demo.broker.cli(*args, "--json").stdout)


def day_of(timestamp):
    return time.strftime("%b %-d, %Y", time.localtime(timestamp))


def test_no_site_can_be_reached_from_outside(window):
    for site in window.demo.sites.values():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((site.lab.host, site.lab.status_port))


def test_its_dates_and_states_are_the_commands(window, browser, tmp_path):
    states = set()
    for server in command(window, "clients")["servers"]:
        browser.visit(f"{window.ui.url}/{server['name']}/clients")
        rows = {name: rest for name, *rest in browser.rows("#table-clients", "web1")}
        browser.screenshot(tmp_path / f"{server['name']}.png")
        assert sorted(rows) == [client["name"] for client in server["clients"]]
        for client in server["clients"]:
            state, last = rows[client["name"]][:2]
            assert state == (
                "idle" if client["state"] == "good" else f"{client['state']}: {client['note']}"
            )
            assert day_of(client["last_backup"]["timestamp"]) in last
            states.add(client["state"])
    assert states >= {"good", "failed", "shrunk"}

    times = [
        backup["timestamp"]
        for backup in command(window, "backups", "files", "--server=paris")["backups"]
        if "manifest" in backup["flags"]
    ]
    (feed,) = window.ui.api("misc/paris/history/files")
    assert [
        datetime.fromisoformat(event["start"]).timestamp() for event in feed["events"]
    ] == sorted(times)
    browser.visit(f"{window.ui.url}/paris/client/files")
    assert day_of(max(times)) in browser.rows("#table-client", "0000029")[0][1]
    browser.wait_for_text("failed: Hard quota exceeded")


@pytest.mark.parametrize(("site", "text"), [("paris", b"web1\n"), ("lyon", b"web1.lyon\n")])
def test_a_file_is_downloaded_from_each_site(window, browser, site, text):
    browser.visit(f"{window.ui.url}/{site}/client-browse/web1/7")
    for folder in ("/", "etc"):
        browser.open_folder(folder)
    browser.rows("#tree", "hostname")
    browser.click("//tr[.//span[.='hostname']]//span[contains(@class, 'fancytree-checkbox')]")
    browser.click("//*[@id='perform']")
    (path,) = wait_for("the download", lambda: list(browser.downloads.glob(f"*_on_{site}_*.zip")))
    with zipfile.ZipFile(path) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [text]


def test_each_site_has_its_settings_and_can_delete(window):
    for name, site in window.demo.sites.items():
        assert str(site.lab.spool) in json.dumps(window.ui.api(f"settings/{name}/server-config"))
    assert window.ui.request("DELETE", "/api/client/lyon/report/web1/1").status == 200
    assert [len(window.ui.api(f"client/{site}/stats/web1")) for site in ("paris", "lyon")] == [
        30,
        29,
    ]


def test_a_site_is_cut_off_and_returns(window, browser):
    def alive():
        browser.visit(f"{window.ui.url}/servers")
        return {name: count != "0" for name, count, *_ in browser.rows("#table-servers", "paris")}

    with window.demo.sites["lyon"].tunnel.cut():
        wait_for("lyon to go", lambda: alive() == {"lyon": False, "paris": True})
        browser.visit(f"{window.ui.url}/paris/clients")
        browser.rows("#table-clients", "web1")
    wait_for("lyon to return", lambda: alive() == {"lyon": True, "paris": True})


def test_a_running_backup_is_watched(window, browser):
    with window.demo.sites["paris"].lab.running_client(SLOW_CLIENT, "-a", "b"):
        wait_for("the backup", lambda: window.ui.api("clients/running")["paris"] == [SLOW_CLIENT])
        browser.visit(f"{window.ui.url}/live-monitor")
        browser.wait_for_text(SLOW_CLIENT)
        browser.wait_for_text("paris")
    check = ["check", SLOW_CLIENT]
    wait_for("its end", lambda: "laptop failed" in window.demo.broker.cli(*check).stdout)
    wait_for("its row to go", lambda: window.ui.api("clients/running")["paris"] == [])
