"""The examples in client/python/examples, under a prefork worker."""

import contextlib
import json
import os
import re
import subprocess

import burpmq
import pytest
from conftest import needs_burpui
from lab.burp import Lab
from lab.burpui import VENV, CeleryWorker, Redis
from lab.failures import DAY, HOUR, exceed_quota, redate
from lab.host import SOURCE, wait_for

EXAMPLES = SOURCE / "client/python/examples"
EXIT_CODES = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}


@pytest.fixture
def lab():
    """client0000 is good, client0001 is old, and seed's last attempt has failed."""
    with Lab() as lab:
        for name, age in zip(lab.fleet(2, 5), [HOUR, 2 * DAY]):
            redate(lab, name, age)
        exceed_quota(lab, "seed")
        lab.restart()
        yield lab


@contextlib.contextmanager
def reporting(env):
    """Runs the example as a script. Gives a function that waits for its report."""
    command = [VENV / "bin/python", EXAMPLES / "fleet_report.py"]
    with subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.PIPE) as script:
        try:
            yield lambda: json.loads(script.communicate(timeout=120)[0])
        finally:
            script.kill()


@needs_burpui
def test_report_waits_for_the_broker_and_gives_the_verdicts_of_check(stack, lab, tmp_path):
    broker = stack.broker(pool=1, server="paris", start=False, **lab.worker_settings)
    lyon_key = broker.add_key("lyon", "worker", servers=["lyon"])
    with Redis(tmp_path / "redis") as redis:
        env = {"BURPMQ_CREDS": str(broker.add_key("celery")), "REDIS_URL": redis.url}
        with CeleryWorker(
            tmp_path / "w", "fleet_report", env={**env, "PYTHONPATH": EXAMPLES}
        ) as celery:
            with reporting(env) as report:
                wait_for("a retry", lambda: "Unavailable(" in celery.log())
                broker.start()
                without_lyon = report()
            assert without_lyon["severity"] == "critical"
            assert broker.wait_ready().cli("check").returncode == EXIT_CODES["critical"]
            first = without_lyon["clients"][0]
            assert (first["server"], first["client"], first["state"]) == ("lyon", "", "unreachable")

            stack.worker(lyon_key, pool=1, server="lyon", **lab.worker_settings)
            broker.wait_ready(1, "lyon")
            with reporting(env) as report:
                whole = report()

    assert whole["severity"] == "warning"
    assert broker.cli("check").returncode == EXIT_CODES["warning"]
    rows = whole["clients"]
    assert [row["state"] for row in rows] == ["good", "old", "failed"] * 2
    assert [
        [row[name] for name in ("server", "client", "state", "severity", "note")] for row in rows
    ] == [
        [server["name"], *(client[name] for name in ("name", "state", "severity", "note"))]
        for server in json.loads(broker.cli("clients", "--json").stdout)["servers"]
        for client in server["clients"]
    ]
    assert [rows[0][name] for name in ("backup", "files", "size")] == [5, 1, 6]
    assert whole["size"] == 6 * len(rows)


@needs_burpui
def test_each_event_is_handled_once_though_the_follower_is_killed(stack, lab, tmp_path):
    def command(*words):
        words = ["redis-cli", "-p", str(redis.port), *words]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()

    def history():
        return list(map(json.loads, command("lrange", "burpmq:history", "0", "-1").splitlines()))

    def finished():
        return [row["backup"] for row in history() if row["type"] == "backup_finished"]

    def runs():
        return len(re.findall(r"handle\[.*succeeded", celery.log()))

    @contextlib.contextmanager
    def following():
        script = [VENV / "bin/python", EXAMPLES / "event_tasks.py"]
        with subprocess.Popen(script, env={**os.environ, **env}) as follower:
            try:
                yield follower
            finally:
                follower.kill()

    lab.add_client("web")
    broker = stack.broker(pool=1, **lab.worker_settings).wait_ready()
    client = burpmq.Client(broker.admin)
    client.health()
    with Redis(tmp_path / "redis") as redis:
        env = {"BURPMQ_CREDS": str(broker.add_key("celery")), "REDIS_URL": redis.url}
        with following():
            wait_for("the follower to start", lambda: command("get", "burpmq:since"))
        lab.backup("web")  # before there is any cursor

        command("set", "celery", "no list")  # so that no task can be queued
        with following() as follower:
            assert follower.wait(60) != 0
        assert not command("get", "burpmq:cursor")
        command("del", "celery")

        worker_env = {**env, "PYTHONPATH": EXAMPLES}
        with CeleryWorker(tmp_path / "w", "event_tasks", env=worker_env) as celery:
            with following():
                wait_for("the first backup", finished)
                early = wait_for("a cursor", lambda: command("get", "burpmq:cursor"))
                lab.backup("web")
                wait_for("the second backup", lambda: len(finished()) == 2)

            command("set", "burpmq:cursor", early)  # as if it had been killed before saving
            lab.backup("web")
            with following():
                wait_for("the third backup", lambda: 3 in finished())
            wait_for("a repeat to have run", lambda: runs() > len(history()))
            handled = history()

    ids = [row["id"] for row in handled]
    assert len(ids) == len(set(ids))
    assert sorted(row["id"] for row in handled if row["type"] == "backup_finished") == sorted(
        event.id for event in client.events(types=["backup_finished"])
    )
