"""An unmodified Burp-UI with `backend = parallel`, on the gateway and on the real bui-monitor."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from conftest import needs_burpui
from lab.burp import BURP, Lab
from lab.burpui import BuiMonitor, BurpUI, local_burp
from lab.host import wait_for
from lab.legacy import HOST, plain_settings, tls_settings
from lab.stack import Stack

ROUTES = [
    *(f"clients/{page}" for page in ("stats", "report", "all", "running")),
    *(f"misc/{page}" for page in ("history", "about")),
    *(f"client/{page}/client0000" for page in ("stats", "report", "labels")),
    *(f"client/{page}/windows/1" for page in ("report", "browse", "browseall")),
    "client/stats/nobody",
    "client/report/client0000/99",
]
RANDOM = {"color", "textColor"}

pytestmark = needs_burpui


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """For each transport, Burp-UI twice: `ours` asks a gateway, and `theirs` bui-monitor."""
    place = tmp_path_factory.mktemp("sites")
    with Lab() as lab, Stack(place) as stack, contextlib.ExitStack() as exits:
        lab.fleet(1, 2)
        lab.windows("windows")
        lab.restart()

        def started(service):
            exits.callback(service.start().stop)
            return service

        def ui(name, section):
            return started(BurpUI(place / name, "parallel", Parallel=section, **local_burp(lab)))

        sites = {}
        for name, tls in {"tcp": {"ssl": "false"}, "tls": tls_settings(place)}.items():
            monitor = started(BuiMonitor(place / f"monitor-{name}", lab, 2, **tls))
            broker = stack.broker(pool=2, **lab.worker_settings, **plain_settings(), **tls)
            sites[name] = SimpleNamespace(monitor=monitor, broker=broker)
        for name, site in sites.items():
            section = {"host": HOST, **site.monitor.wait_ready().section}
            site.theirs = ui(f"theirs-{name}", section)
            site.ours = ui(f"ours-{name}", {**section, "port": site.broker.caller().port})
        for site in sites.values():
            site.theirs.wait_ready()
            site.ours.wait_ready()
        yield sites


@pytest.fixture(params=["tcp", "tls"])
def site(request, sites):
    return sites[request.param]


def seen(ui, route):
    """The status and the JSON, with lists sorted: `parallel` fills them as replies come."""

    def steady(value):
        if isinstance(value, dict):
            return {name: steady(value[name]) for name in value if name not in RANDOM}
        return sorted(map(steady, value), key=json.dumps) if isinstance(value, list) else value

    response = ui.get(f"/api/{route}")
    return response.status, steady(json.loads(response.body))


def test_pages_are_as_on_bui_monitor(site):
    wanted = {route: seen(site.theirs, route) for route in ROUTES}
    assert {wanted[route][0] for route in ROUTES[:-2]} == {200}
    assert len(wanted["client/stats/client0000"][1]) == 2
    assert {route: seen(site.ours, route) for route in ROUTES} == wanted


def test_outage_is_an_error_and_not_an_empty_list(sites):
    site = sites["tcp"]
    site.broker.configure(burpbin="/nonexistent/burp")
    site.broker.stop()
    site.broker.start()
    try:
        wait_for("the gateway", site.broker.caller().is_heard)
        response = site.ours.get("/api/clients/stats")
        assert response.status == 500
        assert "/nonexistent/burp" in response.text
    finally:
        site.broker.reload(burpbin=BURP)
        site.broker.wait_ready()
    assert "client0000" in [client["name"] for client in site.ours.api("clients/stats")]
