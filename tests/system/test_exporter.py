"""`burpmq exporter`, as a scraper sees it."""

import itertools
import os
import re
import socket
import time
import urllib.error

import pytest
from conftest import AWKWARD_NAMES
from lab.host import SOURCE, wait_for
from lab.prometheus import RULES, Exporter, get, promtool
from lab.scripted_burp import WARM_UP, ScriptedBurp
from lab.scripted_worker import ScriptedWorker, verdict


@pytest.fixture(scope="module")
def exporter(service, tmp_path_factory):
    with Exporter(service, tmp_path_factory.mktemp("real"), "--exclude=client0002") as exporter:
        exporter.once("burp_up", "default", value=1)
        exporter.once("burpmq_broker_up", value=1)
        yield exporter


def clients_in(samples, server):
    return {key[2] for key in samples if key[:2] == ("burpmq_client_severity", server)}


def decode(label):
    return re.sub(rb"\\x(..)", lambda match: bytes([int(match[1], 16)]), label.encode())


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
    named = set(re.findall(r"(?<!/)\bburp(?:mq)?_\w+", text)) - {"burp_queries"}  # a figure
    served = set(re.findall(r"^# TYPE (\w+)", exporter.page(), re.M))
    assert {name for name in served if "client" in name} <= named <= served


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


def test_a_run_status_that_is_not_listed_counts_as_unknown(stack):
    broker = stack.broker(pool=0)
    rows = [verdict(status, run_status=status) for status in ("idle", "novel", "unknown")]
    with ScriptedWorker(broker, "paris", *rows), Exporter(broker, stack.dir) as exporter:
        samples = exporter.once("burp_up", "paris", value=1)
    series = {key[2:]: on for key, on in samples.items() if key[0] == "burp_client_run_status"}
    chosen = dict(key for key, on in series.items() if on)
    assert chosen == {"idle": "idle", "novel": "unknown", "unknown": "unknown"}
    assert series["idle", "client crashed"] == series["idle", "server crashed"] == 0


def test_odd_labels_stay_text_and_add_no_series(stack):
    broker = stack.broker(pool=0)
    labels = [*AWKWARD_NAMES, "a,b", "a\\x2cb", "end\\", 'x"} 1\nburp_up 1']
    rows = verdict("odd", labels=labels), verdict("plain")
    with ScriptedWorker(broker, "paris", *rows), Exporter(broker, stack.dir) as exporter:
        samples = exporter.once("burp_up", "paris", value=1)
        promtool("check", "metrics", text=exporter.page())
    lists = dict(key[2:] for key in samples if key[0] == "burpmq_client_info")
    assert list(map(decode, lists["odd"].split(",")[1:-1])) == list(map(os.fsencode, labels))
    assert lists["plain"] == ""
    owners = [key[2] for key in samples if len(key) > 2]
    assert owners.count("odd") == owners.count("plain")


def test_a_monitor_that_sees_no_clients_is_told_from_a_filter_that_selects_none(stack):
    broker = stack.broker(pool=0)
    with (
        ScriptedWorker(broker, "blind"),
        ScriptedWorker(broker, "paris", verdict("web")),
        Exporter(broker, stack.dir, "--exclude=web") as exporter,
    ):
        samples = exporter.once("burp_up", "paris", value=1)
    for server, unselected in {"blind": 0, "paris": 1}.items():
        assert samples["burp_clients", server] == 0
        assert samples["burpmq_clients_unselected", server] == unselected


def test_a_broker_without_servers_is_up_and_has_no_burp_up(stack):
    with Exporter(stack.broker(pool=0), stack.dir) as exporter:
        assert exporter.once("burpmq_broker_up", value=1) == {("burpmq_broker_up",): 1}


def test_failures_neither_fall_nor_jump_when_another_worker_answers(stack):
    broker = stack.broker(pool=0)
    with ScriptedWorker(broker, "paris") as worker, Exporter(broker, stack.dir) as exporter:
        steps = [(100, 40, 0), (100, 42, 2), (200, 3, 2), (200, 4, 3), (100, 43, 3), (100, 44, 4)]
        for step, (counted_by, failures, total) in enumerate(steps, 1):
            worker.rows = [verdict("web", warn=step, failures=failures, counted_by=counted_by)]
            samples = exporter.once("burpmq_client_warn_seconds", "paris", "web", value=step)
            assert samples["burpmq_client_failures_total", "paris", "web"] == total

        worker.end = "unavailable"
        exporter.once("burp_up", "paris", value=0)
        worker.rows, worker.end = [verdict("web", failures=46, counted_by=100)], "ok"
        samples = exporter.once("burp_up", "paris", value=1)
        assert samples["burpmq_client_failures_total", "paris", "web"] == 6


def test_the_pools_counters_neither_fall_nor_jump_when_a_worker_or_broker_goes(stack, scripted):
    first = stack.broker(pool=0)
    second = stack.broker(pool=0, state_dir=first.state_dir, start=False)
    second.admin = first.add_key("second", endpoints=[second.endpoint])
    both = first.add_key("both", endpoints=[first.endpoint, second.endpoint])
    leaver = stack.worker(first.add_key("near", "worker"), pool=1, **scripted.settings)
    series, names = ("burpmq_memory_misses_total", "default"), itertools.count()

    def miss(broker, times):
        client = stack.client(broker.wait_ready(1).admin)
        for _ in range(times):
            client.query(f"c:client{next(names)}").json()

    miss(first, 5)
    with Exporter(first, stack.dir, "--creds", both) as exporter:
        exporter.once(*series, value=0)
        miss(first, 3)
        exporter.once(*series, value=3)
        key = first.add_key("far", "worker", endpoints=[second.start().endpoint])
        stack.worker(key, pool=1, **scripted.settings)
        miss(second, 30)
        leaver.stop()
        assert exporter.once("burpmq_workers", "default", value=0)[series] == 3
        assert first.metrics()["memory_misses"] == 8
        first.stop()
        assert exporter.once("burpmq_workers", "default", value=1)[series] == 3
        miss(second, 2)
        exporter.once(*series, value=5)
