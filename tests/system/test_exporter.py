"""`burpmq exporter` and its alert rules, as Prometheus sees them."""

import contextlib
import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from conftest import AWKWARD_NAMES
from lab.host import SOURCE, free_port, wait_for
from lab.scripted_burp import WARM_UP, ScriptedBurp
from lab.scripted_worker import ScriptedWorker, verdict
from lab.stack import Daemon

RULES = SOURCE / "packaging/burpmq.rules.yml"


def get(url, data=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, data, timeout=20) as response:
        return response.read().decode()


def promtool(*args, text=None):
    result = subprocess.run(["promtool", *args], input=text, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr


class Exporter(Daemon):
    program = "burpmq"

    def __init__(self, broker, directory, *options):
        super().__init__(directory / "exporter")
        self.address = f"127.0.0.1:{free_port()}"
        self.arguments = ["exporter", "--creds", broker.admin, "--listen", self.address]
        self.arguments += ["--max-age=0.2", *options]

    def page(self):
        self.wait_for_log("serving http")
        return get(f"http://{self.address}/metrics")

    def scrape(self):
        """Each sample, under its name and then its labels' values."""
        samples = {}
        for series, value in re.findall(r"^(\w.*) (\S+)$", self.page(), re.M):
            labels = map(json.loads, re.findall(r'"(?:\\.|[^"\\])*"', series))
            key = (series.partition("{")[0], *labels)
            assert key not in samples
            samples[key] = float(value)
        return samples

    def once(self, *series, value):
        """The first scrape in which the series has that value."""
        return wait_for(
            f"{series} to be {value}",
            lambda: (samples := self.scrape()).get(series) == value and samples,
        )


@pytest.fixture(scope="module")
def exporter(service, tmp_path_factory):
    with Exporter(service, tmp_path_factory.mktemp("real"), "--exclude=client0002") as exporter:
        exporter.once("burp_up", "default", value=1)
        exporter.once("burpmq_broker_up", value=1)
        yield exporter


def clients_in(samples, server):
    return {key[2] for key in samples if key[:2] == ("burpmq_client_severity", server)}


def list_clients(scripted, names, backups):
    listed = [{"name": name, "run_status": "idle", "backups": backups} for name in names]
    scripted.answer_clients("c:", *listed)


def test_promtool_accepts_the_metrics(exporter):
    promtool("check", "metrics", text=exporter.page())


def test_the_metrics_say_what_burp_says(exporter, client):
    samples = exporter.scrape()
    backup = client.query("c:client0001").json()["clients"][0]["backups"][0]
    assert samples["burp_client_backup_num", "default", "client0001"] == backup["number"] == 3
    assert samples["burp_client_backup_timestamp", "default", "client0001"] == backup["timestamp"]
    assert samples["burp_client_backup_has_in_progress", "default", "seed"] == 0
    assert samples["burp_client_run_status", "default", "seed", "idle"] == 1
    assert samples["burp_client_run_status", "default", "seed", "running"] == 0
    assert samples["burpmq_client_state", "default", "seed", "good"] == 1
    assert samples["burpmq_client_severity", "default", "seed"] == 0
    assert samples["burpmq_client_backup_files", "default", "seed"] > 0
    assert samples["burp_clients", "default"] == len(clients_in(samples, "default"))
    assert "client0002" not in clients_in(samples, "default")
    assert samples["burp_last_contact", "default"] == pytest.approx(time.time(), abs=600)


def test_the_pools_figures_come_in_base_units(exporter, service):
    samples = wait_for(
        "a request to be counted",
        lambda: (now := exporter.scrape())["burpmq_requests_total", "default"] and now,
    )
    figures = service.metrics()
    assert samples["burpmq_children_wanted", "default"] == 2
    assert samples["burpmq_memory_budget_bytes", "default"] == figures["memory_budget"]
    seconds = samples["burpmq_request_seconds_total", "default"]
    assert 0 < seconds <= figures["request_microseconds"] / 1e6


def test_the_manual_and_the_rules_name_only_metrics_that_exist(exporter):
    text = (SOURCE / "docs/monitoring.md").read_text() + RULES.read_text()
    named = set(re.findall(r"(?<!/)\bburp(?:mq)?_\w+", text))
    served = set(re.findall(r"^# TYPE (\w+)", exporter.page(), re.M))
    assert {name for name in served if "client" in name} <= named <= served


def test_prometheus_scrapes_it(exporter, tmp_path):
    job = {"job_name": "burpmq", "static_configs": [{"targets": [exporter.address]}]}
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def numbers():
        with contextlib.suppress(OSError):
            reply = json.loads(get(f"http://{address}/api/v1/query?query=burp_client_backup_num"))
            return {row["metric"]["name"]: row["value"][1] for row in reply["data"]["result"]}

    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as server:
        try:
            found = wait_for("Prometheus to scrape", numbers)
        finally:
            server.kill()
    assert (found["client0000"], found["seed"]) == ("3", "1")


@pytest.mark.parametrize(("path", "data", "code"), [("/", None, 404), ("/metrics", b"", 405)])
def test_other_requests_are_refused(exporter, path, data, code):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        get(f"http://{exporter.address}{path}", data)
    with refusal.value:
        assert refusal.value.code == code


def test_a_scrape_while_children_warm_up_is_answered_at_once(stack, scripted):
    scripted.hold(WARM_UP)
    broker = stack.broker(pool=1, **scripted.settings)
    with Exporter(broker, stack.dir, "--timeout=1h") as exporter:
        samples = exporter.once("burpmq_children_warming", "default", value=1)
        assert samples["burp_up", "default"] == samples["burp_last_contact", "default"] == 0
        scripted.release()
        assert clients_in(exporter.once("burp_up", "default", value=1), "default") == {"scripted"}


def test_a_frozen_burp_holds_up_neither_a_scrape_nor_sigterm(stack, scripted):
    scripted.hold("c:")
    broker = stack.broker(pool=1, **scripted.settings)
    with Exporter(broker, stack.dir, "--timeout=1h") as exporter:
        wait_for("burp to be stuck", lambda: scripted.held("c:"))
        assert exporter.once("burpmq_workers", "default", value=1)["burp_up", "default"] == 0


def test_health_is_withdrawn_when_burp_freezes(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    with Exporter(broker, stack.dir, "--timeout=2") as exporter:
        exporter.once("burp_up", "default", value=1)
        scripted.hold("c:")
        samples = exporter.once("burp_up", "default", value=0)
        assert not clients_in(samples, "default")
        assert samples["burp_last_contact", "default"] > 0


def test_the_new_states_have_series_and_a_severity_that_alerts(stack):
    broker = stack.broker(pool=0)
    rows = [verdict("a", "shrunk", "warning"), verdict("b", "unknown", "unknown"), verdict("c")]
    rows[1]["last_backup"]["bytes"] = None
    rows[0]["unfinished"] = True
    with (
        ScriptedWorker(broker, "paris", *rows) as worker,
        Exporter(broker, stack.dir, "--only=[ab]", "--warn=7d") as exporter,
    ):
        samples = exporter.once("burp_up", "paris", value=1)
        assert (clients_in(samples, "paris"), worker.params[0]) == ({"a", "b"}, {"warn": 604_800})
        assert samples["burpmq_client_state", "paris", "a", "shrunk"] == 1
        assert samples["burpmq_client_state", "paris", "b", "unknown"] == 1
        assert [samples["burpmq_client_severity", "paris", name] for name in "ab"] == [1, 3]
        assert [samples["burp_client_backup_has_in_progress", "paris", n] for n in "ab"] == [1, 0]
        assert ("burpmq_client_backup_bytes", "paris", "b") not in samples
        worker.end = "unavailable"
        assert not clients_in(exporter.once("burp_up", "paris", value=0), "paris")


def test_health_is_withdrawn_when_a_survey_is_overdue(stack):
    broker = stack.broker(pool=0)
    with (
        ScriptedWorker(broker, "paris", verdict("web")) as worker,
        Exporter(broker, stack.dir, "--timeout=1") as exporter,
    ):
        exporter.once("burp_up", "paris", value=1)
        worker.end = "never"
        assert not clients_in(exporter.once("burp_up", "paris", value=0), "paris")
        assert "paris: " not in exporter.log()


def test_one_of_two_servers_is_down_and_then_the_broker(stack, scripted):
    broker = stack.broker(pool=1, server="paris", **scripted.settings).wait_ready()
    key = broker.add_key("lyon", "worker", ["lyon"])
    lyon = stack.worker(key, pool=1, server="lyon", **ScriptedBurp(stack.dir / "lyon").settings)
    broker.wait_ready(1, "lyon")
    with Exporter(broker, stack.dir, "--timeout=2") as exporter:
        exporter.once("burp_up", "lyon", value=1)
        lyon.stop()
        exporter.once("burp_up", "lyon", value=0)
        samples = exporter.once("burp_up", "paris", value=1)
        assert (clients_in(samples, "paris"), clients_in(samples, "lyon")) == ({"scripted"}, set())
        assert samples["burpmq_client_severity", "paris", "scripted"] == 2  # years old
        exporter.wait_for_log("lyon: ")

        broker.stop()
        exporter.once("burpmq_broker_up", value=0)
        assert exporter.once("burp_up", "paris", value=0)["burp_up", "lyon"] == 0


def test_odd_names_stay_text_and_stay_apart(stack, scripted):
    names = [*AWKWARD_NAMES, "caf\\xe9", "caf\\x5cxe9", "twin\\n", "end\\", 'x"} 1\nburp_up 1']
    list_clients(scripted, names, backups=[])
    broker = stack.broker(pool=1, **scripted.settings)
    with Exporter(broker, stack.dir) as exporter:
        labels = clients_in(exporter.once("burp_up", "default", value=1), "default")
        promtool("check", "metrics", text=exporter.page())

    def decode(label):
        return re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), label.encode())

    assert sorted(map(decode, labels)) == sorted(map(os.fsencode, names))
    assert {'quo"te', "back\\slash", "naïve ☃"} <= labels
    assert all(label.isprintable() for label in labels)


@pytest.mark.parametrize(
    "option",
    [
        *(f"--listen={bad}" for bad in ["9645", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:70000"]),
        "--listen=192.0.2.1:9645",
        "--max-age=0",
        "--warn=soon",
    ],
)
def test_a_bad_option_is_named(service, option):
    result = service.cli("exporter", option, timeout=20)
    assert result.returncode == 2
    assert option.partition("=")[0] in result.stderr


def test_a_taken_port_is_named(service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = service.cli("exporter", "--listen", address, timeout=20)
    assert result.returncode == 2
    assert f"cannot listen on {address}: Address already in use" in result.stderr


def test_each_alert_fires_when_its_trouble_lasts(tmp_path):
    promtool("check", "rules", RULES)
    troubles = {  # the series, its value when all is well, and then
        "BurpmqExporterDown": ('up{job="burpmq"}', 1, 0),
        "BurpmqBrokerDown": ("burpmq_broker_up", 1, 0),
        "BurpServerDown": ('burp_up{server="a"}', 1, 0),
        "BurpBackupCritical": ('burpmq_client_severity{server="a",name="b"}', 0, 2),
        "BurpBackupWarning": ('burpmq_client_severity{server="a",name="b"}', 0, 1),
        "BurpmqPoolShort": ('burpmq_children_ready{server="a"}', 5, 4),
        "BurpmqDataUnsaved": ('burpmq_data_unsaved{server="a"}', 0, 1),
    }
    assert list(troubles) == re.findall(r"alert: (\w+)", RULES.read_text())
    unknown = ("BurpBackupWarning", (troubles["BurpBackupWarning"][0], 0, 3))
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": series, "values": f"{well}+0x20 {bad}+0x20"},
                {"series": 'burpmq_children_wanted{server="a"}', "values": "5+0x41"},
            ],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "22m", "exp_samples": []},
                {
                    "expr": firing,
                    "eval_time": "40m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
                },
            ],
        }
        for alert, (series, well, bad) in [*troubles.items(), unknown]
    ]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yml")
