"""Grafana's dashboard, on a real Prometheus, while real backups end, fail and run."""

import contextlib
import json
import math
import os
import re
import time

import pytest
from lab import failures
from lab.burp import Lab
from lab.host import wait_for
from lab.prometheus import DASHBOARD, Exporter, Prometheus, promtool
from lab.stack import Stack

BOARD = json.loads(DASHBOARD.read_text())
PANELS = {panel["title"]: panel for panel in BOARD["panels"] if panel["type"] == "table"}
ODD = 'odd"} 1 {{name}} $(x)'
ODD_LABEL = 'a,b"} 1 \x1b[31m<b>\\'
SLOW_BYTES = 20_000_000


@contextlib.contextmanager
def watched_site(directory):
    """seed has a backup and then failed once, ODD has an old one, and slow is backing up."""
    with Lab() as lab, Stack(directory) as stack:
        lab.fleet(0, 0)
        lab.clone("seed", ODD, 1)
        with (lab.dir / "clients" / ODD).open("a") as conf:
            conf.write(f"label = os: Debian\nlabel = {ODD_LABEL}x\n")
        lab.add_client("slow")
        for number in range(400):
            (lab.data / "slow" / str(number)).write_bytes(os.urandom(SLOW_BYTES // 400))
        lab.throttle("slow", 1)
        groups = {"laptops": {"clients": "slow", "warn": "7d", "crit": "14d"}}
        broker = stack.broker(pool=1, server="paris", groups=groups, **lab.worker_settings)
        with Exporter(broker, directory) as exporter, Prometheus(exporter).running() as prometheus:
            broker.wait_ready()
            prometheus.wait_for('burpmq_client_failures_total{name="seed"} == 0')
            with lab.running_client("slow", "-a", "b") as slow:
                failures.exceed_quota(lab, "seed")
                prometheus.wait_for('burpmq_client_failures_total{name="seed"} == 1')
                prometheus.wait_for(
                    "burpmq_client_running_ratio and burpmq_client_running_bytes > 0"
                )
                yield broker, exporter, prometheus, slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with watched_site(tmp_path_factory.mktemp("dashboard")) as site:
        yield site


@pytest.fixture
def own_site(tmp_path):
    with watched_site(tmp_path) as site:
        yield site


def expand(expression, server=".*", client=".*"):
    """As Grafana fills in its variables."""
    values = {"server": server, "client": client, "__range": "1h"}
    values |= {"__interval": "5m", "__rate_interval": "1m"}
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expression)


def test_every_query_returns_data_with_the_labels_that_its_legend_names(site):
    prometheus = site[2]
    targets = [target for panel in BOARD["panels"] for target in panel.get("targets", [])]
    assert len(targets) == DASHBOARD.read_text().count('"expr"')
    for target in targets:
        rows = prometheus.wait_for(expand(target["expr"]))
        assert all(math.isfinite(float(row["value"][1])) for row in rows), target
        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(legend <= set(row["metric"]) for row in rows), target
        assert not prometheus.query(expand(target["expr"], server="lyon")), target


def test_the_variables_offer_each_server_and_client(site):
    offered = {}
    for variable in BOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = site[2].ask(f"label/{label}/values", **{"match[]": expand(series)})
            offered[variable["name"]] = set(values)
    assert offered == {"server": {"paris"}, "client": {"seed", "slow", ODD}}


def table(prometheus, title, **variables):
    """Each client's row, merged and renamed as the panel's transformations say."""
    panel, rows = PANELS[title], {}
    for target in panel["targets"]:
        for row in prometheus.query(expand(target["expr"], **variables)):
            cells = {**row["metric"], f"Value #{target['refId']}": float(row["value"][1])}
            rows.setdefault(cells["name"], {}).update(cells)
    options = panel["transformations"][-1]["options"]
    names, hidden = options["renameByName"], options["excludeByName"]
    return {
        name: {names[key]: value for key, value in cells.items() if key not in hidden}
        for name, cells in rows.items()
    }


def test_the_table_of_clients_says_what_burp_says(site, stack):
    broker, _, prometheus, _ = site
    prometheus.wait_for('burpmq_client_state{name="seed", state="failed"} == 1')
    reply = stack.client(broker.admin, server="paris").query("c:seed:b:1:l:backup_stats").json()
    lines = reply["clients"][0]["backups"][0]["logs"]["backup_stats"]
    stats = {row["name"]: row["count"] for row in json.loads("".join(lines))["counters"]}
    assert table(prometheus, "Clients", client="seed") == {
        "seed": {
            "Server": "paris",
            "Client": "seed",
            "Severity": 1,
            "State": "failed",
            "Age": pytest.approx(time.time() - stats["time_end"], abs=30),
            "Took": stats["time_end"] - stats["time_start"],
            "Files": 1,
            "Size": stats["bytes"],
            "Received": stats["bytes_received"],
            "Warnings": 0,
            "Failures": 1,
        }
    }


def test_a_hostile_name_and_label_reach_prometheus_as_text(site):
    _, exporter, prometheus, _ = site
    promtool("check", "metrics", text=exporter.page())
    row = table(prometheus, "Clients")[ODD]
    assert row["Labels"] == 'a\\x2cb"} 1 \\x1b[31m<b>\\x5cx,os: Debian'
    [info] = prometheus.query('burpmq_client_info{labels=~".*,os: Debian,.*"}')
    assert info["metric"]["name"] == ODD
    [alert] = prometheus.wait_for('ALERTS{alertname="BurpBackupCritical", name!="slow"}')
    assert alert["metric"]["name"] == ODD


def test_each_client_has_its_own_thresholds(site):
    samples = site[1].scrape()
    for name, hours in {"seed": [36, 72], "slow": [7 * 24, 14 * 24]}.items():
        limits = [samples[f"burpmq_client_{x}_seconds", "paris", name] for x in ("warn", "crit")]
        assert [limit / 3600 for limit in limits] == hours


def test_progress_shows_while_a_backup_runs_and_no_longer(own_site):
    _, exporter, prometheus, slow = own_site
    prometheus.wait_for("burpmq_client_running_ratio > 0")
    rows = table(prometheus, "Running backups")
    assert rows["slow"]["Phase"] == "backup"
    assert 0 < rows["slow"]["Done"] < 1
    assert rows["slow"]["Done"] == pytest.approx(rows["slow"]["Size"] / SLOW_BYTES, abs=0.1)
    assert rows["slow"]["Elapsed"] > 0
    slow.kill()
    wait_for("its row to go", lambda: not table(prometheus, "Running backups"))
    exporter.once("burpmq_client_failures_total", "paris", "slow", value=1)
