"""Two sites behind one broker: Burp-UI's `backend = multi` asks a bui-agent for each.

The agents are the stand-alone package, burpui_agent, with `backend = zmq` and no burp at hand.
Beside them runs a Burp-UI with `server = *`, which must give the same answers.
"""

import contextlib
import copy
from types import SimpleNamespace

import pytest
from conftest import needs_burpui
from lab.burp import Lab
from lab.burpui import Agent, BurpUI
from lab.host import wait_for
from lab.stack import Stack

pytestmark = needs_burpui

# The number of each client's backups. `web` is a different machine at each site.
SITES = {"paris": {"web": 1, "mail": 4}, "lyon": {"web": 1, "db": 2, "files": 3}}

USERS = {
    "BASIC:AUTH": {
        "mixed": "true",
        **dict.fromkeys(["admin", "mod", "local", "picky", "reader"], "pw"),
    },
    "ACL": {"extended": "true"},
    "BASIC:ACL": {
        "admin": "admin",
        "+moderator": "mod",
        "local": """'{"agents": {"lyon": ["*"]}}'""",
        "picky": """'{"agents": {"lyon": ["d*"]}}'""",
        "reader": """'{"agents": {"ro": ["lyon"]}}'""",
    },
    "Global": {"auth": "basic", "acl": "basic"},
}
ROUTES = [
    "servers/stats",
    "servers/report",
    "clients/all",
    "clients/running",
    "clients/backup-running",
    "misc/about",
    "misc/history",
    "misc/monitor",
    *(
        route.format(site)
        for site in SITES
        for route in [
            "clients/{}/stats",
            "clients/{}/report",
            "client/{}/stats/web",
            "client/{}/report/web",
            "client/{}/browse/web/1",
            "client/{}/browseall/web/1",
            "misc/{}/history",
        ]
    ),
]


def fill(lab, site):
    lab.add_client("web")
    (lab.data / "web" / f"{site}.txt").write_text(site)
    lab.backup("web")
    for name in SITES[site].keys() - {"web"}:
        lab.clone("web", name, SITES[site][name])
    lab.restart()


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    place = tmp_path_factory.mktemp("sites")
    with contextlib.ExitStack() as exits:
        labs = {site: exits.enter_context(Lab()) for site in SITES}
        stack = exits.enter_context(Stack(place))
        broker = stack.broker(pool=0)
        workers = {}
        for site, lab in labs.items():
            fill(lab, site)
            key = broker.add_key(f"{site}-worker", "worker", [site])
            workers[site] = stack.worker(key, server=site, pool=1, **lab.worker_settings)

        # Either the key or the setting may say which server an agent asks.
        settings = {
            "paris": {"credentials": broker.add_key("paris-agent", servers=["paris"])},
            "lyon": {"credentials": broker.add_key("any-agent"), "server": "lyon"},
        }
        agents = {site: Agent(place / site, "zmq", ZMQ=settings[site]) for site in SITES}
        ui = BurpUI(
            place / "ui", "multi", **USERS, **{f"Agent:{s}": agents[s].section for s in SITES}
        )
        own = BurpUI(
            place / "own", "zmq", **USERS, ZMQ={"credentials": broker.admin, "server": "*"}
        )
        for each in (ui, own):
            each.login = "admin", "pw"
            exits.callback(each.start().stop)
        for site in SITES:
            broker.wait_ready(1, site)  # an agent would wait only 15 s
            exits.callback(agents[site].stop)
            agents[site].start()
        for service in (ui, own, *agents.values()):
            service.wait_ready()
        yield SimpleNamespace(ui=ui, own=own, labs=labs, broker=broker, workers=workers)


def test_both_sites_are_listed(sites):
    assert sites.ui.api("servers/stats") == [
        {"name": site, "alive": True, "clients": len([*clients, "monitor"])}
        for site, clients in SITES.items()
    ]


def test_report_adds_up_each_site(sites):
    assert sites.ui.api("servers/report")["backups"] == [
        {"name": site, "number": sum(clients.values())} for site, clients in SITES.items()
    ]


@pytest.mark.parametrize("site", SITES)
def test_site_shows_its_own_clients_and_backups(sites, site):
    listed = [row["name"] for row in sites.ui.api(f"clients/{site}/stats")]
    assert listed == sorted([*SITES[site], "monitor"])
    for name, count in SITES[site].items():
        backups = sites.ui.api(f"client/{site}/stats/{name}")
        assert [backup["number"] for backup in backups] == list(range(1, count + 1))


@pytest.mark.parametrize("site", SITES)
def test_clients_of_one_name_keep_their_own_files(sites, site):
    files = sites.ui.api(f"client/{site}/browse/web/1", root=f"{sites.labs[site].data}/web/")
    assert [file["title"] for file in files] == [f"{site}.txt"]


@pytest.mark.parametrize("page", ["/servers", "/lyon/clients", "/lyon/client/db"])
def test_pages_render(sites, page):
    response = sites.ui.get(page)
    assert response.status == 200, response.text


def without_order_or_colours(value):
    if isinstance(value, dict):
        return {
            key: without_order_or_colours(item) for key, item in value.items() if "olor" not in key
        }
    return (
        sorted(map(without_order_or_colours, value), key=repr) if isinstance(value, list) else value
    )


def answer(ui, user, route):
    ui = copy.copy(ui)
    ui.login = user, "pw"
    response = ui.get(f"/api/{route}")
    return without_order_or_colours(response.json()) if response.status == 200 else response.status


@pytest.mark.parametrize("user", ["admin", "mod", "local", "picky", "reader"])
def test_one_key_gives_what_agents_give(sites, user):
    ours = {route: answer(sites.own, user, route) for route in ROUTES}
    assert ours == {route: answer(sites.ui, user, route) for route in ROUTES}
    if user == "admin":
        assert not [route for route in ROUTES if isinstance(ours[route], int)]
    if user == "local":
        assert (ours["clients/paris/stats"], len(ours["clients/lyon/stats"])) == (403, 4)


def test_site_that_is_down_is_an_error_while_the_other_works(sites):
    def lyon():
        return sites.ui.get("/api/clients/lyon/stats")

    sites.workers["lyon"].stop()
    try:
        failure = wait_for("the outage", lambda: (reply := lyon()).status != 200 and reply)
        assert failure.status >= 500
        assert "burpmq: " in failure.text
        assert "lyon" in failure.text
        assert len(sites.ui.api("client/paris/stats/mail")) == 4
    finally:
        sites.workers["lyon"].start()
        sites.broker.wait_ready(1, "lyon")
    assert len(lyon().json()) == 4
