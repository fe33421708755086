"""Burp-UI with `server = *` and `health = true`: downloads, each site's own files, and outages."""

import contextlib
import io
import json
import os
import shutil
import tarfile
import time
import zipfile
from types import SimpleNamespace

import pytest
from burpmq._burpui.verdicts import _label
from conftest import needs_burpui
from lab.burp import Lab
from lab.burpui import BurpUI, CeleryWorker, Redis, local_burp
from lab.failures import exceed_quota
from lab.host import wait_for
from lab.restores import stored
from lab.stack import Stack
from test_burpui_celery import RESULTS, has_stored
from test_burpui_celery import stored as stored_by_task

pytestmark = needs_burpui

MANY = [f"{n:02d}{'x' * 60}" for n in range(20)]


def fill(lab, site):
    lab.add_client("web")
    top = lab.data / "web"
    for folder in ("docs/empty", "many", "other"):
        (top / folder).mkdir(parents=True)
    for name in [
        "docs/site",
        "docs/caf\udce9",
        "other/site",
        "lost",
        *(f"many/{name}" for name in MANY),
    ]:
        (top / name).write_text(site)
    os.link(top / "docs/site", top / "docs/twin")
    (top / "docs/link").symlink_to("empty")
    lab.backup("web")
    stored(lab, "web", top / "lost").unlink()
    lab.add_client("vault", encryption_password="sesame")
    (lab.data / "vault/secret").write_text("secret of " + site)
    lab.backup("vault")


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """paris's worker restores. lyon's doesn't, but Burp-UI has lyon's files. [Burp] has paris's."""
    place = tmp_path_factory.mktemp("sites")
    with contextlib.ExitStack() as exits:
        labs = {site: exits.enter_context(Lab()) for site in ("paris", "lyon")}
        stack = exits.enter_context(Stack(place))
        broker = stack.broker(pool=0)
        workers = {}
        for site, lab in labs.items():
            fill(lab, site)
            lab.restart()
            key = broker.add_key(site, "worker", [site])
            workers[site] = stack.worker(
                key, server=site, pool=2, restore=site == "paris", **lab.worker_settings
            )
        redis = exits.enter_context(Redis(place / "redis"))
        sections = {
            **local_burp(labs["paris"]),
            "Security": {"includes": labs["lyon"].dir},
            "ZMQ": {
                "credentials": broker.add_key("ui", restore=True),
                "server": "*",
                "health": "true",
            },
            "ZMQ:lyon": local_burp(labs["lyon"])["Burp"],
        }
        ui = exits.enter_context(BurpUI(place / "ui", "zmq", Production=redis.section, **sections))
        for site in labs:
            broker.wait_ready(2, site)
        yield SimpleNamespace(
            ui=ui, labs=labs, stack=stack, broker=broker, workers=workers, redis=redis, place=place
        )


def choice(sites, site, client, names):
    top = sites.labs[site].data / client
    return json.dumps(
        {"restore": [{"key": f"{top}/{name}", "folder": (top / name).is_dir()} for name in names]}
    )


def download(sites, site, *names, client="web", **form):
    depth = len((sites.labs[site].data / client).parts)
    form = {"list": choice(sites, site, client, names), "strip": depth, **form}
    return sites.ui.post(f"/api/restore/{site}/archive/{client}/1", **form)


def unpacked(response):
    """Each file's contents or link's target by its name, and None for a folder."""
    assert response.status == 200, response.text
    if response.body.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(response.body)) as archive:
            return {
                each.filename.rstrip("/"): archive.read(each).decode() or None
                for each in archive.infolist()
            }
    with tarfile.open(fileobj=io.BytesIO(response.body)) as archive:
        return {
            each.name: None
            if each.isdir()
            else each.linkname
            if each.issym()
            else archive.extractfile(each).read().decode()
            for each in archive
        }


@pytest.mark.parametrize(
    ("form", "magic"), [("zip", b"PK"), ("tar.gz", b"\x1f\x8b"), ("tar.bz2", b"BZ")]
)
def test_a_folder_comes_through_the_worker_in_each_format(sites, form, magic):
    response = download(sites, "paris", "docs", format=form)
    odd = "docs/" + b"caf\xe9".decode(errors="replace" if form == "zip" else "surrogateescape")
    files = dict.fromkeys(["docs/site", "docs/twin", odd], "paris")
    assert unpacked(response) == {"docs": None, "docs/empty": None, "docs/link": "empty", **files}
    assert response.body.startswith(magic)
    assert not list((sites.ui.dir / "tmp").iterdir())


def test_a_name_that_is_shown_masked_can_be_chosen(sites):
    assert unpacked(download(sites, "paris", "docs/caf\ufffd")) == {"docs/caf\ufffd": "paris"}


@pytest.mark.parametrize("site", ["paris", "lyon"])
def test_many_chosen_files_come_alone_from_their_own_site(sites, site):
    names = [f"many/{name}" for name in MANY[:13]]
    assert unpacked(download(sites, site, *names)) == dict.fromkeys(names, site)


@pytest.mark.parametrize("site", ["paris", "lyon"])
def test_an_encrypted_backup_asks_for_its_password(sites, site):
    assert download(sites, site, "secret", client="vault") == (500, b"encrypted")
    response = download(sites, site, "secret", client="vault", **{"pass": "sesame"})
    assert unpacked(response) == {"secret": f"secret of {site}"}


@pytest.mark.parametrize("site", ["paris", "lyon"])
@pytest.mark.parametrize("name", ["lost", "."])
def test_missing_data_is_an_error_and_leaves_nothing(sites, site, name):
    top = sites.labs[site].data / "web"
    files = json.dumps({"restore": [{"key": str(top / name), "folder": name == "."}]})
    response = sites.ui.post(f"/api/restore/{site}/archive/web/1", list=files)
    assert (response.status, f"{top}/lost" in response.text) == (500, True), response.text
    assert not list((sites.ui.dir / "tmp").iterdir())


def test_stripping_loses_no_file_in_silence(sites):
    depth = len((sites.labs["paris"].data / "web").parts)
    for strip, cause in [(depth + 1, "would both be named site"), (depth + 2, "leaves nothing")]:
        response = download(sites, "paris", "docs/site", "other/site", strip=strip)
        assert (response.status, cause in response.text) == (500, True), response.text


def test_a_site_has_only_its_own_files(sites):
    settings = sites.ui.api("settings/lyon/server-config")
    assert str(sites.labs["lyon"].spool) in json.dumps(settings)
    for response, setting in [
        (sites.ui.get("/api/settings/paris/server-config"), "bconfsrv"),
        (sites.ui.request("DELETE", "/api/client/paris/report/web/1"), "bconfcli"),
    ]:
        assert (response.status, f"set {setting} in [ZMQ:paris]" in response.text) == (500, True)
    assert len(sites.ui.api("client/paris/stats/web")) == 1


def states(sites, site):
    return {row["name"]: row["state"] for row in sites.ui.api(f"clients/{site}/stats")}


def test_a_failure_shows_with_its_cause_and_then_goes(sites):
    lab = sites.labs["lyon"]
    assert states(sites, "lyon") == {
        "vault": "idle",
        "web": "idle",
    }
    exceed_quota(lab, "vault")
    wait_for("the failure", lambda: "failed: Hard quota exceeded" in states(sites, "lyon")["vault"])
    wait_for(
        "its page", lambda: "label-danger" in sites.ui.api("client/lyon/running/vault")["state"]
    )
    assert states(sites, "paris")["vault"] == "idle"
    lab.register("vault")
    lab.backup("vault")

    def has_recovered():
        (row,) = (row for row in sites.ui.api("clients/lyon/stats") if row["name"] == "vault")
        assert row["state"] != "idle" or row["last"] == row["last_attempt"]
        return row["state"] == "idle"

    wait_for("the new backup", has_recovered)


def test_a_hostile_note_stays_text():
    label = _label({"state": "failed", "severity": "warning", "note": "<img src=x>\udce9" * 50})
    assert (label.count("<"), "&lt;img" in label, label.isascii()) == (2, True, True)


def test_a_new_backup_never_looks_like_a_failed_attempt(sites):
    def dates():
        (row,) = (row for row in sites.ui.api("clients/paris/stats") if row["name"] == "vault")
        return row["last"], row["last_attempt"]

    before, spool = dates(), sites.labs["paris"].spool / "vault"
    label = "0000002 " + time.strftime("%Y-%m-%d %H:%M:%S +0000", time.gmtime())
    shutil.copytree(spool / "current", sites.place / label)
    (sites.place / label / "timestamp").write_text(label + "\n")
    (sites.place / label).rename(spool / label)
    (spool / "next").symlink_to(label)
    (spool / "next").replace(spool / "current")
    last, attempt = wait_for("the new backup", lambda: (now := dates()) != before and now)
    assert last == attempt


def test_a_site_that_is_down_or_new_spoils_no_page_or_task(sites):
    def alive():
        return {row["name"]: row["alive"] for row in sites.ui.api("servers/stats")}

    key = sites.broker.add_key("nice", "worker", ["nice"])
    wait_for("the new site", lambda: alive() == {"lyon": True, "nice": False, "paris": True})
    assert {feed["name"] for feed in sites.ui.api("misc/history")} == {
        f"{name} on {site}" for name in ("web", "vault") for site in sites.labs
    }
    assert list(sites.ui.api("clients/running")) == ["lyon", "nice", "paris"]
    assert {row["agent"] for row in sites.ui.api("clients/all")} == {"lyon", "paris"}
    for route in (
        "clients/nice/stats",
        "misc/nice/history",
        "clients/nowhere/stats",
        "clients/stats",
    ):
        response = sites.ui.get(f"/api/{route}")
        assert (response.status, "burpmq: " in response.text) == (500, True), route

    with CeleryWorker.of(sites.place / "celery", sites.ui) as celery:
        wait_for(f"the tasks: see {celery.log_path}", lambda: has_stored(sites.redis, *RESULTS))
        backups = stored_by_task(sites.redis, "all_backups")
        assert (backups["nice"], len(backups["paris"]["web"])) == ({}, 1)
        task = sites.ui.post(
            "/api/tasks/paris/archive/web/1", list=choice(sites, "paris", "web", ["docs/site"])
        ).json()["id"]
        wait_for(
            "the download",
            lambda: sites.ui.api(f"tasks/paris/status/restore/{task}")["state"] == "SUCCESS",
        )
        assert list(unpacked(sites.ui.get(f"/api/tasks/paris/get/{task}")).values()) == ["paris"]

    worker = sites.stack.worker(key, server="nice", pool=1, **sites.labs["paris"].worker_settings)
    wait_for("it to come up", lambda: alive()["nice"])
    worker.stop()
    sites.broker.revoke_key("nice")
    wait_for("it to go", lambda: not alive().get("nice"))


def test_a_frozen_broker_is_an_error_and_no_empty_page(sites):
    sites.broker.freeze()
    try:
        wait_for("the outage", lambda: sites.ui.get("/api/servers/stats").status == 500)
        for route in ("misc/history", "client/paris/stats/web"):
            response = sites.ui.get(f"/api/{route}")
            assert (response.status, "burpmq: " in response.text) == (500, True), route
        assert sites.ui.get("/servers").status == 200
    finally:
        sites.broker.thaw()
    wait_for("its return", lambda: sites.ui.get("/api/client/paris/stats/web").status == 200)
