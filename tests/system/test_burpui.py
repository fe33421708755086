"""An unmodified Burp-UI with `backend = zmq`, beside one with `backend = burp2`."""

import contextlib
import io
import json
import subprocess
import zipfile
from types import SimpleNamespace

import pytest
from conftest import needs_burpui
from lab import burpui, release
from lab.burp import Lab
from lab.burpui import BurpUI, local_burp
from lab.failures import doomed_backup
from lab.host import BUILD, wait_for
from lab.stack import Stack

CLIENTS = ["client0000", "labelled", "windows", "failed", "running", "monitor"]
FLEET_ROUTES = [
    *(f"clients/{page}" for page in ("stats", "report", "all", "running", "backup-running")),
    *(f"misc/{page}" for page in ("history", "monitor", "about")),
]
CLIENT_ROUTES = [
    *(f"client/{page}/{{}}" for page in ("stats", "report", "labels", "running")),
    *(f"client/{page}/{{}}/1" for page in ("report", "browse", "browseall")),
    "clients/running/{}",
    "misc/counters/{}",
    "misc/history/{}",
]
MASK = "\N{REPLACEMENT CHARACTER}"
UNSTEADY = {"color", "textColor", "speed", "timeleft"}  # random, or worked out from the clock

pytestmark = needs_burpui


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A burp server, a broker, and Burp-UI twice on the same host: `zmq` and `burp2`."""
    place = tmp_path_factory.mktemp("site")
    with Lab() as lab, Stack(place) as stack, contextlib.ExitStack() as exits:
        lab.fleet(1, 7)
        lab.windows("windows")
        latin = ["/twin\udce8/a", "/twin\udce9/b", "/\udce9/d/\udce8/deep"]
        lab.invent("latin", [(path, False) for path in latin])
        for name in ("labelled", "doomed", "reborn"):
            lab.clone("seed", name, 3)
        with (lab.dir / "clients/labelled").open("a") as conf:
            conf.write("label = os: Plan 9\nlabel = café\nlabel = color: #102030\n")
        for name in ("running", "failed"):
            lab.add_client(name)
            lab.clone("seed", name, 2)
        with doomed_backup(lab, "failed"):
            exits.enter_context(doomed_backup(lab, "running"))

        broker = stack.broker(pool=2, **lab.worker_settings)
        zmq = BurpUI(
            place / "zmq", "zmq", workers=2, ZMQ={"credentials": broker.admin}, **local_burp(lab)
        )
        burp2 = BurpUI(place / "burp2", "burp2", **local_burp(lab))
        for ui in (zmq, burp2):
            exits.callback(ui.start().stop)
        broker.wait_ready()
        for ui in (zmq, burp2):
            ui.wait_ready()
            wait_for("one backup to run", lambda ui=ui: ui.api("clients/running") == ["running"])
            wait_for("its counters", lambda ui=ui: ui.api("client/running/running")["phase"])
        yield SimpleNamespace(lab=lab, broker=broker, zmq=zmq, burp2=burp2)


@pytest.fixture(scope="module")
def remote(service, tmp_path_factory):
    """Burp-UI on a host with no burp, asking about the session's awkward server."""
    place = tmp_path_factory.mktemp("remote")
    settings = {"ZMQ": {"credentials": service.admin}, "Burp": {"deep_inspection": "true"}}
    with BurpUI(place, "zmq", **settings) as ui:
        yield ui


def seen(ui, route, **query):
    """The status and the JSON, with objects as lists of pairs so that their order counts."""
    response = ui.get(f"/api/{route}", **query)
    return response.status, json.loads(
        response.body, object_pairs_hook=lambda pairs: [p for p in pairs if p[0] not in UNSTEADY]
    )


def numbers(ui, client):
    return [backup["number"] for backup in ui.api(f"client/stats/{client}")]


def restore(ui, client, path):
    files = json.dumps({"restore": [{"key": str(path), "folder": False}]})
    return ui.post(f"/api/restore/archive/{client}/1", list=files)


def test_the_fleet_shows_every_kind_of_client(site):
    clients = {client["name"]: client for client in site.zmq.api("clients/stats")}
    assert clients["labelled"]["labels"] == ["café", "Plan 9"]
    assert clients["monitor"]["last"] == "never"
    assert clients["running"]["state"] == "running"
    assert clients["failed"]["last_attempt"] > clients["failed"]["last"]
    assert numbers(site.zmq, "failed") == numbers(site.zmq, "running") == [1, 2]
    report = site.zmq.api("clients/report", limit=0)
    systems = {client["name"]: client["stats"]["os"] for client in report["clients"]}
    assert [systems[name] for name in CLIENTS[:3]] == ["Unix/Linux", "Plan 9", "Windows"]


@pytest.mark.parametrize("route", FLEET_ROUTES)
def test_a_page_about_the_fleet_is_as_under_burp2(site, route):
    wanted = seen(site.burp2, route)
    assert wanted[0] == 200
    assert seen(site.zmq, route) == wanted


@pytest.mark.parametrize("route", CLIENT_ROUTES)
def test_a_page_about_a_client_is_as_under_burp2(site, route):
    wanted = {name: seen(site.burp2, route.format(name)) for name in [*CLIENTS, "nobody"]}
    assert wanted["running"][0] == 200
    assert {name: seen(site.zmq, route.format(name)) for name in wanted} == wanted


def test_options_of_pages_act_as_under_burp2(site):
    docs = f"{site.lab.data}/seed/docs"
    for route, query in [
        ("misc/history", {"start": "2023-11-17"}),
        ("misc/history", {"end": "2023-11-17"}),
        ("misc/history/client0000", {"start": "2023-11-17", "end": "2023-11-20"}),
        ("clients/report", {"limit": 3, "aggregation": "size"}),
        ("clients/report", {"limit": 0}),
        ("client/browse/seed/1", {"root": docs}),
        ("client/browse/seed/1", {"root": docs, "recursive": True, "selected": True}),
        ("client/browse/windows/1", {"root": ["C:", "C:/Users/Zoë"]}),
        ("client/report/failed/3", {}),
        ("client/report/client0000/99", {}),
    ]:
        wanted = seen(site.burp2, route, **query)
        assert wanted[0] == 200, (route, query)
        assert seen(site.zmq, route, **query) == wanted, (route, query)


# No route passes these arguments on, so burp2's own code is run over the same replies.
BESIDE_BURP2 = """
import itertools, json, sys
from burpui import create_app
from burpui.misc.backend.burp2 import Burp

zmq, burp2 = create_app(sys.argv[1]).client, object.__new__(Burp)
vars(burp2).update(vars(zmq))
zmq.deep_inspection = burp2.deep_inspection = True
days = [None, 1_700_000_000 + 2 * 86_400, 1_700_000_000 + 5 * 86_400]
names = ["client0000", "failed"]
calls = [("get_all_clients", [])]
calls += [("get_backup_logs", [n, name, True, True]) for n in (-1, 2) for name in names]
for args in itertools.product(names, [-1, 1, 3], [None, 1, 2, 9], days, days):
    calls.append(("get_client_filtered", args))
results = [[c, *(getattr(b, c[0])(*c[1]) for b in (zmq, burp2))] for c in calls]
print(json.dumps(results))
"""


def test_paging_periods_and_deep_inspection_are_as_under_burp2(site):
    command = [burpui.VENV / "bin/python", "-c", BESIDE_BURP2, site.zmq.conf]
    results = json.loads(subprocess.check_output(command, cwd=site.zmq.dir))
    assert {len(wanted) for _, _, wanted in results} >= {0, 1, 2, 4, 7}
    for call, ours, wanted in results:
        assert ours == wanted, call


def test_a_file_is_restored(site):
    response = restore(site.zmq, "seed", site.lab.data / "seed/docs/notes.txt")
    assert response.status == 200, response.text
    archive = zipfile.ZipFile(io.BytesIO(response.body))
    assert [archive.read(name) for name in archive.namelist()] == [b"hello\n"]


def test_a_backup_is_requested_of_the_server_and_cancelled(site):
    request = site.lab.spool / "seed/backup"
    site.zmq.request("PUT", "/api/backup/do-server-backup/seed").json()
    assert request.exists()
    site.zmq.request("DELETE", "/api/backup/server-backup/seed").json()
    assert not request.exists()


def test_a_deleted_backup_is_gone_from_the_next_page_of_each_worker(site):
    def pages():
        return {tuple(numbers(site.zmq, "doomed")) for _ in range(20)}

    assert pages() == {(1, 2, 3)}
    response = site.zmq.request("DELETE", "/api/client/report/doomed/1")
    assert response.status < 300, response.text
    assert pages() == {(2, 3)}
    assert not list((site.lab.spool / "doomed").glob("0000001 *"))


def test_a_reused_number_shows_nothing_of_the_deleted_backup(site):
    lab = site.lab
    old = [site.zmq.api("client/report/reborn/3") for _ in range(20)][-1]
    for backup in (lab.spool / "reborn").glob("0*"):
        (backup / "hardlinked").touch()  # or only the oldest could be deleted
    lab.add_client("reborn")
    (lab.data / "reborn/new").write_text("x" * 50_000)
    assert site.zmq.request("DELETE", "/api/client/report/reborn/3").status < 300
    lab.backup("reborn")
    wait_for("the new backup", lambda: numbers(site.zmq, "reborn") == [1, 2, 3])
    sizes = {site.zmq.api("client/report/reborn/3")["totsize"] for _ in range(20)}
    assert old["totsize"] not in sizes
    assert max(filter(None, sizes)) >= 50_000


def test_an_outage_is_an_error_and_every_page_recovers(site, stack, tmp_path):
    broker = stack.broker(pool=0)
    stack.worker(broker.add_key("worker", "worker"), pool=1, **site.lab.worker_settings)
    broker.stop()
    routes = ["misc/about", "settings/server-config", "clients/stats", "client/stats/client0000"]
    lists = [route.format("client0000") for route in FLEET_ROUTES + CLIENT_ROUTES]

    def check_outage(routes):
        for route in routes:
            response = ui.get(f"/api/{route}")
            assert response.status == 500, (route, response.text)
            assert "Is burpmq-broker running?" in response.text, route

    def check_recovery():
        broker.start().wait_ready(1)
        wait_for("a page", lambda: ui.get("/api/clients/running").status == 200)
        assert ui.api("misc/about")["burp"] == site.burp2.api("misc/about")["burp"]
        assert ui.api("settings/server-config") == site.burp2.api("settings/server-config")
        assert numbers(ui, "client0000") == [1, 2, 3, 4, 5, 6, 7]

    settings = {"credentials": broker.admin, "max_age": 0}
    with BurpUI(tmp_path / "ui", "zmq", ZMQ=settings, **local_burp(site.lab)) as ui:
        check_outage(routes)
        check_recovery()
        broker.stop()
        check_outage(route for route in lists if route != "misc/about")
        check_recovery()


def test_a_page_asks_nothing_twice_and_finished_stats_only_once(service, tmp_path):
    def cost(route):
        before = service.metrics()["requests"]
        assert ui.api(route)
        return service.metrics()["requests"] - before

    # With max_age = 0, nothing else saves a request.
    with BurpUI(tmp_path, "zmq", ZMQ={"credentials": service.admin, "max_age": 0}) as ui:
        ui.api("misc/about")  # burp's versions
        assert cost("client/stats/client0000") == 1 + 1  # its backups, and all their figures
        assert cost("client/stats/client0000") == 1
        assert cost("client/report/client0000") == 1 + 2  # and, for its OS, labels and top folder
        assert cost("client/report/client0001/1") == 1 + 1 + 2
        names = [client["name"] for client in ui.api("clients/all") if ":" not in client["name"]]
        assert cost("clients/stats") == 1 + len(set(names) - {"monitor"})
        assert cost("misc/history") > 1 + len(names)
        assert cost("misc/history") == 1 + len(names)


def test_stats_that_the_inventory_cannot_give_show_as_under_burp2(stack, tmp_path):
    with Lab() as lab, contextlib.ExitStack() as exits:
        [name] = lab.fleet(1, 5)
        missing, _, burp1, *empty = sorted((lab.spool / name).glob("0*/backup_stats"))
        missing.unlink()
        burp1.write_text("time_start:1700000000\ntime_end:1700000060\nbytes_in_backup:7\n")
        for stats in empty:
            stats.write_text("")
        broker = stack.broker(pool=1, **lab.worker_settings)
        zmq = BurpUI(tmp_path / "zmq", "zmq", ZMQ={"credentials": broker.admin})
        burp2 = BurpUI(tmp_path / "burp2", "burp2", **local_burp(lab))
        for ui in (zmq, burp2):
            exits.callback(ui.start().stop)
        zmq.wait_ready()
        assert numbers(burp2.wait_ready(), name) == [2, 3]
        for route in ("clients/report", f"client/stats/{name}", f"client/report/{name}"):
            assert seen(zmq, route) == seen(burp2, route), route


def test_figures_come_from_the_inventory_and_cost_burp_nothing(site, stack, tmp_path):
    broker = stack.broker(pool=1, **site.lab.worker_settings).wait_ready()
    with BurpUI(tmp_path / "ui", "zmq", ZMQ={"credentials": broker.admin, "max_age": 60}) as ui:
        assert ui.api("client/running/client0000")  # it lists the backups
        before = broker.wait_for_metrics(inventory_unread=0)["burp_queries"]
        assert seen(ui, "client/stats/client0000") == seen(site.burp2, "client/stats/client0000")
        assert broker.metrics()["burp_queries"] == before


@pytest.mark.skipif(bool(release.missing()), reason=str(release.missing()))
@pytest.mark.parametrize("old", ["worker", "broker"])
def test_pages_are_the_same_through_the_last_release(site, stack, tmp_path, old):
    builds = {"worker": BUILD, "broker": BUILD, old: release.last().build}
    broker = stack.broker(build=builds["broker"], pool=0)
    key = broker.add_key("worker", "worker", ["default"])
    stack.worker(key, build=builds["worker"], pool=1, **site.lab.worker_settings)
    with BurpUI(tmp_path / "ui", "zmq", ZMQ={"credentials": broker.admin}) as ui:
        broker.wait_ready(1)
        for route in ("client/stats/client0000", "client/report/failed", "clients/report"):
            assert seen(ui, route) == seen(site.zmq, route), route


def test_pages_work_on_a_host_with_no_burp(remote):
    assert numbers(remote, "client0001") == [1, 2, 3]
    assert [entry["title"] for entry in remote.api("client/browse/seed/1")] == ["/"]
    for page in (
        "clients",
        "client/seed",
        "client-browse/seed/1",
        "client-report/client0001",
        "settings",
    ):
        assert remote.get(f"/{page}").status == 200, page
    assert not list(remote.dir.glob(".bui*"))  # the template folders of Burp-UI's parser


def test_what_needs_burps_files_says_so_on_a_host_with_none(remote):
    for what, response in [
        ("Restores", restore(remote, "seed", "/etc")),
        ("Deletions", remote.request("DELETE", "/api/client/report/client0000/1")),
        ("Settings", remote.get("/api/settings/server-config")),
        ("Settings", remote.get("/api/settings/config/seed")),
        ("server-started", remote.request("PUT", "/api/backup/do-server-backup/seed")),
        ("server-started", remote.request("DELETE", "/api/backup/server-backup/seed")),
    ]:
        assert response.status == 500, what
        assert what in response.text
        assert "Run bui-agent on the burp server" in response.text


def test_a_client_with_a_colon_is_listed_and_spoils_no_page(remote):
    listed = {client["name"]: client for client in remote.api("clients/stats")}
    assert listed["we:ird"]["last_attempt"] == listed["we:ird"]["last"] != "never"
    report = remote.api("clients/report", limit=0)
    assert {"name": "client0002", "number": 3} in report["backups"]
    assert len(remote.api("misc/history")) == len(listed)


def test_a_name_that_is_not_utf8_is_listed_and_opens(remote, burp, awkward):
    entries = remote.api("client/browse/awkward/1", root=burp.data / "awkward")
    assert len(entries) == len(awkward)
    (folder,) = (entry for entry in entries if entry["title"] == f"caf{MASK}")
    (file,) = remote.api("client/browse/awkward/1", root=folder["key"])
    assert file["title"] == awkward["caf\udce9"].replace("\udce9", MASK)


def test_names_that_look_alike_never_open_as_one_another(site):
    assert [
        e["title"] for e in site.zmq.api("client/browse/latin/1", root=f"/{MASK}/d/{MASK}")
    ] == ["deep"]
    response = site.zmq.get("/api/client/browse/latin/1", root=f"/twin{MASK}")
    assert (response.status, "Several names read" in response.text) == (500, True)


def test_a_bad_setting_stops_burp_ui_and_is_named(service, tmp_path):
    mistakes = {
        "set credentials in [ZMQ]": {"credentials": ""},
        "cannot read absent.creds": {"credentials": "absent.creds"},
        "timeout in [ZMQ] must be seconds, not 'soon'": {"timeout": "soon"},
        "max_age at least 0": {"max_age": -1},
        "server in [ZMQ] holds a comma": {"server": "paris, lyon"},
        "[ZMQ] has no setting 'maxage'": {"maxage": 5},
    }
    with contextlib.ExitStack() as exits:
        started = {}
        for number, (complaint, settings) in enumerate(mistakes.items()):
            ui = BurpUI(
                tmp_path / str(number), "zmq", ZMQ={"credentials": service.admin, **settings}
            )
            exits.callback(ui.stop)
            started[complaint] = ui.start()
        for complaint, ui in started.items():
            with pytest.raises(RuntimeError, match="has exited"):
                ui.wait_ready()
            assert complaint in ui.log()
