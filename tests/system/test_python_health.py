"""The Python package's `health`, and what the worker's inventory adds to `backups`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import burpmq
import pytest
from lab import release
from lab.burp import Lab
from lab.failures import DAY, HOUR, exceed_quota, redate
from lab.host import BUILD
from lab.scripted_broker import ScriptedBroker, write_credentials
from lab.stack import Stack

PARIS = [
    ("paris", "fresh", "good", "ok"),
    ("paris", "late", "old", "warning"),
    ("paris", "new", "never", "critical"),
    ("paris", "quota", "failed", "warning"),
]


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.add_client("quota")
        (lab.data / "quota/file").write_text("hello\n")
        lab.backup("quota")
        for name, age in [("fresh", HOUR), ("late", 2 * DAY)]:
            lab.clone("quota", name, 3)
            redate(lab, name, age)
        with (lab.dir / "clients/fresh").open("a") as conf:
            conf.write("label = café\nlabel = os: Debian\n")
        exceed_quota(lab, "quota")
        lab.add_client("new")
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def hiding():
    """A server whose monitor may not see its one other client, `seed`."""
    with Lab(restore_client=None) as lab:
        lab.fleet(0, 0)
        yield lab


@pytest.fixture(scope="module")
def broker(lab, hiding, tmp_path_factory):
    """`paris` has `lab`, and `nice` has `hiding`."""
    with Stack(tmp_path_factory.mktemp("sites")) as stack:
        broker = stack.broker(pool=1, server="paris", **lab.worker_settings)
        key = broker.add_key("nice", "worker", ["nice"])
        stack.worker(key, pool=1, server="nice", **hiding.worker_settings)
        yield broker.wait_ready().wait_ready(1, "nice")


@pytest.fixture
def client(broker):
    with burpmq.Client(broker.admin) as client:
        yield client


def verdicts(records):
    return [(each.server, each.name, each.state, each.severity) for each in records]


def test_every_server_is_asked_and_one_that_shows_no_clients_is_not_ok(client):
    assert verdicts(client.health()) == [("nice", "", "no_clients", "unknown"), *PARIS]


def test_the_call_the_client_or_the_key_can_choose_the_server(client, broker):
    assert verdicts(client.health(server="paris")) == PARIS
    with burpmq.Client(broker.admin, server="paris") as of_paris:
        assert verdicts(of_paris.health()) == PARIS
        assert {each.server for each in of_paris.health(server=None)} == {"nice", "paris"}
    key = broker.add_key("limited", servers=["paris"])
    with burpmq.Client(key) as limited:
        assert verdicts(limited.health()) == PARIS
        assert verdicts(limited.health(server="nice")) == [("nice", "", "unreachable", "unknown")]


def test_a_record_has_the_cause_the_labels_and_the_last_backup(client):
    fresh, _, new, quota = client.health(server="paris", max_age=0)
    assert (fresh.note, quota.note) == ("", "Hard quota exceeded")
    assert (fresh.labels, new.labels) == (("café", "os: Debian"), ())
    assert 0 <= fresh.verdict_age < 60
    assert new.last_backup is None
    newest = client.backups("fresh", server="paris")[0]
    stats = client.backup_stats("fresh", 3, server="paris")
    ended = newest.time + stats.duration
    assert fresh.last_backup == burpmq.LastBackup(3, newest.time, ended, 1, 6, 0)


def test_a_named_client_is_found_on_any_server(client):
    assert verdicts(client.health("late")) == [PARIS[1]]
    with pytest.raises(burpmq.NotFound, match=r"nice: .*; paris: "):
        client.health("nobody")


def test_thresholds_replace_the_workers(client):
    assert client.health("late", warn=2.5 * DAY)[0].severity == "ok"
    assert client.health("fresh", warn=0, crit=60)[0].severity == "critical"


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"client": ""}, burpmq.BadQuery, "empty"),
        ({"warn": "36h"}, TypeError, "warn must be a number of seconds"),
        ({"crit": -1}, ValueError, "crit must be at least 0"),
        ({"warn": float("nan")}, ValueError, "warn must be"),
        ({"warn": 2 * DAY, "crit": DAY}, burpmq.BadQuery, "crit"),
    ],
)
def test_a_wrong_argument_is_an_error_and_not_a_verdict(client, arguments, error, cause):
    with pytest.raises(error, match=cause):
        client.health(**arguments)


def test_asyncio_gives_the_same_verdicts(client, broker):
    async def main():
        async with burpmq.AsyncClient(broker.admin) as client:
            return await asyncio.gather(client.health(), client.health("quota"))

    assert list(map(verdicts, asyncio.run(main()))) == [verdicts(client.health()), PARIS[3:]]


def test_a_server_that_is_down_is_critical_until_it_is_back(lab, stack):
    broker = stack.broker(pool=1, server="paris", start=False, **lab.worker_settings)
    key = broker.add_key("lyon", "worker", ["lyon"])
    client, down = burpmq.Client(broker.admin), ("lyon", "", "unreachable", "critical")
    broker.start().wait_ready()
    records = client.health()
    assert verdicts(records) == [down, *PARIS]
    assert "lyon" in records[0].note
    assert verdicts(client.health("fresh")) == PARIS[:1]
    assert verdicts(client.health("nobody")) == [down]  # it may be one of lyon's

    stack.worker(key, pool=1, server="lyon", **lab.worker_settings)
    broker.wait_ready(1, "lyon")
    assert verdicts(client.health("fresh")) == [("lyon", *PARIS[0][1:]), PARIS[0]]


def test_a_broker_that_knows_no_server_or_is_down_is_an_error(stack):
    broker = stack.broker(pool=0)
    client = burpmq.Client(broker.admin)
    with pytest.raises(burpmq.Unavailable, match="knows no server"):
        client.health()
    broker.stop()
    with pytest.raises(burpmq.Timeout, match=broker.endpoint):
        client.health(timeout=0.3)


class TestScriptedReplies:
    @pytest.fixture
    def ask(self, tmp_path):
        """Starts a call in another thread. Gives its future, the broker and the request."""
        with ScriptedBroker() as broker, ThreadPoolExecutor(1) as thread:
            client = burpmq.Client(write_credentials(tmp_path / "creds", broker), server="paris")

            def ask(method, *args, **options):
                future = thread.submit(getattr(client, method), *args, **options)
                broker.welcome()
                return future, broker, broker.receive("call")

            yield ask

    @staticmethod
    def row(ended):
        figures = dict.fromkeys(["files", "bytes", "warnings"])
        last = {"number": 1, "timestamp": 1, "ended": ended, **figures}
        row = {"name": "web", "state": "good", "severity": "ok", "note": "", "labels": []}
        return json.dumps({**row, "verdict_age": 1.5, "last_backup": last}).encode() + b"\n"

    def test_a_server_that_is_lost_halfway_is_unreachable(self, ask):
        records, broker, request = ask("health")
        broker.chunk(request, self.row(ended=2))
        broker.refuse(request, "unavailable", "lost")
        assert records.result() == [burpmq.Health("paris", "", "unreachable", "critical", "lost")]

    def test_an_impossible_time_does_not_cost_the_verdicts(self, ask):
        records, broker, request = ask("health")
        broker.chunk(request, self.row(ended=2**52))
        broker.reply(request, b"")
        [web] = records.result()
        assert web.last_backup.end == datetime(9999, 12, 31, 23, 59, 59, tzinfo=timezone.utc)
        assert (web.last_backup.size, web.verdict_age) == (None, 1.5)

    @pytest.mark.parametrize("status", ["timeout", "burp_error"])
    def test_missing_figures_are_an_error_only_if_a_retry_could_give_them(self, ask, status):
        backups, broker, request = ask("backups", "web", figures=True)
        row = {"number": 1, "timestamp": 1, "flags": [], "logs": ["backup_stats"]}
        row |= dict.fromkeys(["files", "bytes", "seconds", "warnings"])
        row |= {"error": status, "message": "the cause"}
        broker.reply(request, json.dumps({"backups": [row]}).encode())
        if status == "timeout":
            with pytest.raises(burpmq.Timeout, match="backup 1: the cause"):
                backups.result()
        else:
            assert [(each.files, each.duration) for each in backups.result()] == [(None, None)]


def test_figures_come_in_one_request_and_only_for_finished_backups(client, broker):
    before = broker.metrics("paris")["requests"]
    failed, finished = client.backups("quota", figures=True, server="paris")
    assert broker.metrics("paris")["requests"] == before + 1
    assert (failed.finished, failed.files, failed.duration) == (False, None, None)
    assert (finished.files, finished.size, finished.warnings) == (1, 6, 0)
    assert timedelta(0) <= finished.duration < timedelta(minutes=5)
    assert [failed, finished] == client.backups("quota", server="paris")


@pytest.mark.parametrize("figures", [False, True])
def test_a_client_that_the_monitor_may_not_see_is_not_found(client, figures):
    with pytest.raises(burpmq.NotFound, match="restore_client"):
        client.backups("seed", figures=figures, server="nice")
    assert client.query("c:seed", server="nice")["clients"][0]["backups"] == []
    assert client.backups("new", figures=figures, server="paris") == []


@pytest.mark.skipif(bool(release.missing()), reason=str(release.missing()))
@pytest.mark.parametrize("old", ["worker", "broker"])
def test_last_release_lists_backups_and_is_never_taken_for_healthy(lab, stack, old):
    builds = {"worker": BUILD, "broker": BUILD, old: release.last().build}
    broker = stack.broker(build=builds["broker"], pool=0)
    key = broker.add_key("worker", "worker", ["default"])
    stack.worker(key, build=builds["worker"], pool=1, **lab.worker_settings)
    client = burpmq.Client(broker.wait_ready(1).admin)
    assert [each.number for each in client.backups("fresh")] == [3, 2, 1]
    assert client.backups("new") == []
    with pytest.raises(burpmq.Unsupported, match=f"(?i)upgrade .*{old}"):
        client.backups("fresh", figures=True)
    [record] = client.health()
    assert verdicts([record]) == [("default", "", "unreachable", "unknown")]
    assert "upgrade" in record.note.lower()
