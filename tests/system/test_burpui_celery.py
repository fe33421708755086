"""Burp-UI's own celery tasks with `backend = zmq`, in a prefork worker.

They report success even when they fail, so the tests read what they left in redis.
"""

import concurrent.futures
import contextlib
import pickle
import subprocess

import pytest
from conftest import needs_burpui
from lab.burpui import HOST, BurpUI, CeleryWorker, Redis
from lab.host import wait_for
from lab.wire import Peer

pytestmark = needs_burpui

RESULTS = "all_backups", "all_clients_reports", "backup_running_result"
FLEET = ["client0000", "client0001", "client0002"]


def cache(redis, command, name):
    """Runs a redis command on an entry of Burp-UI's cache."""
    address = ["-h", HOST, "-p", str(redis.port), "-n", "1"]
    return subprocess.check_output(["redis-cli", *address, command, f"flask_cache_{name}"])


def has_stored(redis, *names):
    return all(int(cache(redis, "exists", name)) for name in names)


def stored(redis, name):
    wait_for(f"a task to store {name}", lambda: has_stored(redis, name))
    return pickle.loads(cache(redis, "get", name).removeprefix(b"!"))


@contextlib.contextmanager
def installation(place, broker, *celery_options):
    """Redis, running, and the web app and celery worker that share it, not yet started."""
    with Redis(place / "redis") as redis:
        ui = BurpUI(
            place / "ui", "zmq", ZMQ={"credentials": broker.admin}, Production=redis.section
        )
        celery = CeleryWorker.of(place / "celery", ui, "--pool=prefork", *celery_options)
        try:
            yield redis, ui, celery
        finally:
            celery.stop()
            ui.stop()


@pytest.fixture(scope="module")
def redis(service, tmp_path_factory):
    """That of a celery worker which has run the tasks once, as it does when it starts."""
    with installation(tmp_path_factory.mktemp("celery"), service, "--beat") as (redis, _, celery):
        celery.start().wait_ready()
        wait_for(f"the tasks: see {celery.log_path}", lambda: has_stored(redis, *RESULTS))
        yield redis


def test_task_stores_every_clients_backups(redis, burp):
    backups = stored(redis, "all_backups")
    assert set(backups) == {path.name for path in (burp.dir / "clients").iterdir()}
    assert backups["monitor"] == []
    (seed,) = backups["seed"]
    assert seed["size"] >= len("hello\n")
    assert seed["received"] > 0
    for name in FLEET:
        assert [backup["number"] for backup in backups[name]] == [1, 2, 3]
        assert {backup["size"] for backup in backups[name]} == {seed["size"]}


def test_task_stores_the_report(redis):
    report = stored(redis, "all_clients_reports")
    counts = {row["name"]: row["number"] for row in report["backups"]}
    stats = {row["name"]: row["stats"] for row in report["clients"]}
    assert [counts[name] for name in ("seed", "windows", *FLEET)] == [1, 1, 3, 3, 3]
    assert (stats["seed"]["os"], stats["windows"]["os"]) == ("Unix/Linux", "Windows")
    assert stats["awkward"]["total"] > stats["seed"]["total"] > 0


def relay_until(is_done, worker, client):
    """Acts as a broker's worker, with answers from `client`. Returns the priorities that it saw.

    It never waits for an answer, or the broker would take it for dead.
    """
    priorities, asked = set(), {}

    def step():
        while request := worker.poll(0.01):
            if request["type"] == "versions":
                worker.reply(request, b'{"client":"3.1.4","server":"3.1.4"}')
            elif request["type"] == "query":
                priorities.add(request.get("priority") or "interactive")
                asked[client.submit(request["query"])] = request
        while reply := client.poll():
            request = asked.pop(reply.id)
            if reply.status == "ok":
                worker.reply(request, reply.data)
            else:
                worker.refuse(request, reply.status, "relayed")
        return not asked and is_done()

    wait_for("the last answer", step)
    return priorities


def test_tasks_ask_in_the_background_and_pages_do_not(stack, client, tmp_path):
    broker = stack.broker(pool=0)
    with installation(tmp_path, broker) as (redis, ui, celery):
        with Peer(broker.add_key("relay", "worker")) as worker:
            worker.greet("worker", server="default", ready=1)
            ui.start()
            celery.start()
            priorities = relay_until(lambda: has_stored(redis, *RESULTS), worker, client)
            assert priorities == {"background"}
            with concurrent.futures.ThreadPoolExecutor() as threads:
                page = threads.submit(lambda: ui.wait_ready().api("client/stats/client0000"))
                assert relay_until(page.done, worker, client) == {"interactive"}
            assert len(page.result()) == 3

        # With no worker left, this can only come from what the task stored.
        report = ui.api("tasks/report")
        assert {"name": "client0000", "number": 3} in report["backups"]


def test_beat_runs_the_task_again(redis):
    assert int(cache(redis, "del", "backup_running_result")) == 1
    assert stored(redis, "backup_running_result") == []
