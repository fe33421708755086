"""The example client/python/examples/fleet_report.py, under a prefork worker."""

import json
import os
import subprocess

import pytest
from conftest import needs_burpui
from lab.burp import Lab
from lab.burpui import VENV, CeleryWorker, Redis
from lab.host import SOURCE, wait_for

EXAMPLES = SOURCE / "client/python/examples"


@pytest.fixture
def lyon():
    with Lab() as lab:
        lab.fleet(2, 5)
        yield lab


@needs_burpui
def test_report_waits_for_a_server_that_is_down_and_covers_both(stack, real, lyon, tmp_path):
    broker = stack.broker(pool=1, server="paris", **real)
    lyon_key = broker.add_key("lyon", "worker", servers=["lyon"])
    with Redis(tmp_path / "redis") as redis:
        env = {"BURPMQ_CREDS": str(broker.add_key("celery")), "REDIS_URL": redis.url}
        celery = CeleryWorker(tmp_path / "w", "fleet_report", env={**env, "PYTHONPATH": EXAMPLES})
        command = [VENV / "bin/python", EXAMPLES / "fleet_report.py"]
        with (
            celery,
            subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.PIPE) as caller,
        ):
            try:
                wait_for("a retry", lambda: "Unavailable(" in celery.log())
                stack.worker(lyon_key, pool=1, server="lyon", **lyon.worker_settings)
                report = json.loads(caller.communicate(timeout=120)[0])
            finally:
                caller.kill()
                print(celery.log())

    rows = {(row["server"], row["client"]): row for row in report["clients"]}
    assert {
        client: row["backup"] for (server, client), row in rows.items() if server == "lyon"
    } == {
        "client0000": 5,
        "client0001": 5,
        "monitor": None,
        "seed": 1,
    }
    assert [rows["paris", "client0002"][name] for name in ("backup", "files", "size")] == [3, 1, 6]
    assert "we:ird" in rows["paris", "we:ird"]["problem"]
    assert report["size"] == sum(row.get("size", 0) for row in rows.values()) > 0
