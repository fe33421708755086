"""The worker's journal: what it announces of real backups, and what a cursor promises."""

import contextlib
import os
import sqlite3
import time

import pytest
from lab.burp import Lab
from lab.failures import DAY, exceed_quota, redate
from lab.host import wait_for
from lab.journal import Follower, delete, interrupt, read, told
from lab.small_disk import SmallDisk

BACKUP_TYPES = ["backup_started", "backup_finished", "backup_failed", "backup_deleted"]
STARTED, FINISHED, FAILED, DELETED = BACKUP_TYPES


@pytest.fixture
def lab():
    """seed has one real backup, and client0000 and client0001 three old ones."""
    with Lab(working_dir_recovery_method="resume") as lab:
        lab.fleet(2, 3)
        ended = time.time()
        wait_for("that backup to be in the past", lambda: time.time() > ended + 1)
        yield lab


class Site:
    def __init__(self, stack, lab):
        self.stack, self.lab, self.broker = stack, lab, stack.broker(pool=0)
        self.key = self.broker.add_key("site", "worker")
        self.client = stack.client(self.broker.admin)

    def worker(self, **settings):
        worker = self.stack.worker(self.key, pool=2, **self.lab.worker_settings, **settings)
        self.broker.wait_for_metrics(children_ready=2)
        return worker

    def kill(self, worker):
        worker.kill()
        self.broker.wait_for_metrics(workers=0)

    def restart(self, worker):
        worker.start()
        self.broker.wait_for_metrics(children_ready=2)

    def read(self, *args, **params):
        return read(self.client, *args, **params)

    def cursor(self):
        self.read()
        self.broker.wait_for_metrics(inventory_unread=0)
        return self.read()[-1]["cursor"]

    def follow(self, *args, **params):
        self.read()
        return Follower(self.client, *args, **params)


@pytest.fixture
def site(stack, lab):
    return Site(stack, lab)


def test_a_clients_life_is_told_in_order(lab, site):
    site.worker()
    follower = site.follow("web")
    lab.add_client("web")
    (lab.data / "web/file").write_text("12345")
    follower.wait("health_changed", state="never", previous=None)
    lab.backup("web")
    finished = follower.wait(FINISHED, backup=1)
    assert (finished["files"], finished["bytes"], finished["warnings"]) == (1, 5, 0)
    assert finished["received"] > 0
    assert finished["note"].startswith("1 file, 5 B in ")

    for failures in (1, 2):
        interrupt(lab, "web")
        wait_for("a failure", lambda n=failures: len(told(follower.take(), FAILED)) == n)
    assert follower.wait(FAILED)["note"].startswith("Lost the client")
    lab.backup("web")
    follower.wait("health_changed", state="good", previous="failed")
    health = site.client.drain(site.client.submit_stream("health", "web")).rows()[0]
    assert health["failures"] == 2
    delete(lab, "web", 1)
    follower.wait(DELETED)
    (lab.dir / "clients/web").unlink()
    follower.wait("client_removed")

    events = [row for row in follower.rows if "type" in row]
    assert [(row["type"], row.get("state", row["backup"])) for row in events] == [
        ("client_added", None),
        ("health_changed", "never"),
        (STARTED, 1),
        (FINISHED, 1),
        ("health_changed", "good"),
        (STARTED, 2),
        (FAILED, 2),
        ("health_changed", "failed"),
        (STARTED, 2),
        (FAILED, 2),
        (STARTED, 2),
        (FINISHED, 2),
        ("health_changed", "good"),
        (DELETED, 1),
        ("client_removed", None),
    ]
    assert len({row["id"] for row in events}) == len(events)
    assert [row["id"] for row in site.read("web")[:-1]] == [row["id"] for row in events]


def test_a_first_start_announces_nothing_old_but_can_recap_it(lab, site):
    lab.add_client("broken")
    exceed_quota(lab, "broken")
    failed_at = time.time()
    redate(lab, "client0000", DAY / 2)
    wait_for("that failure to be in the past", lambda: time.time() > failed_at + 1)
    site.worker()
    since = int(time.time()) - 2 * DAY
    recap = site.read(since=since, recap=True)
    assert told(recap) == [
        ("gap", None, None),
        (FINISHED, "client0000", 2),
        (FINISHED, "client0000", 3),
        (FINISHED, "seed", 1),
    ]
    assert (recap[0]["since"], recap[1]["files"]) == (since, 1)
    assert told(site.read(since=since)) == [("gap", None, None)]
    assert told(site.read()) == []
    assert site.read()[-1]["watched_until"] >= failed_at


def test_a_recap_has_a_gap_for_a_client_that_burp_cannot_be_asked_about(lab, site):
    lab.clone("seed", "we:ird", 1)
    site.worker()
    recap = site.read(since=int(time.time()) - DAY, recap=True)
    assert told(recap) == [("gap", None, None), (FINISHED, "seed", 1), ("gap", "we:ird", None)]


def test_a_follower_whose_clock_is_ahead_hears_what_happens_now(lab, site):
    site.worker()
    site.cursor()
    follower = site.follow(since=int(time.time()) + DAY)
    lab.backup("seed")
    follower.wait(FINISHED)
    assert told(follower.rows) == [(STARTED, "seed", 2), (FINISHED, "seed", 2)]


def test_each_worker_has_its_own_counted_by_and_keeps_it_across_a_restart(stack, scripted):
    broker = stack.broker(pool=0)
    key, client = broker.add_key("site", "worker"), stack.client(broker.admin)
    first, second = (stack.worker(key, pool=1, **scripted.settings) for _ in range(2))
    broker.wait_ready(2)

    def counted_by():
        broker.wait_for_metrics(workers=1, children_ready=1)
        return client.drain(client.submit_stream("health")).rows()[0]["counted_by"]

    first.stop()
    before = counted_by()
    second.stop()
    first.start()
    assert counted_by() != before
    first.stop()
    second.start()
    assert counted_by() == before


def test_a_recap_that_waits_for_burp_after_its_first_row_is_kept_alive(stack, scripted):
    stats = "c:scripted:b:1:l:backup_stats"
    backup = {"number": 1, "timestamp": 1_700_000_000, "flags": ["current"]}
    backup["logs"] = {"list": ["backup_stats"]}
    for query in ("c:", "c:scripted"):
        scripted.answer_clients(
            query, {"name": "scripted", "run_status": "idle", "backups": [backup]}
        )
    scripted.hold(stats)
    broker = stack.broker(pool=2, **scripted.settings)
    wait_for("the question", lambda: scripted.held(stats))
    client = stack.client(broker.admin, timeout=3)
    stream = client.submit_stream("events", None, {"since": 0, "recap": True})
    assert told(client.stream_read(stream, 30).rows()) == [("gap", None, None)]
    ended = client.stream_read(stream, 2)  # the worker sends an empty chunk after 1 s
    assert not ended, ended.message
    scripted.release()
    assert told(client.drain(stream).rows()) == [(FINISHED, "scripted", 1)]


def test_what_happened_while_the_worker_was_dead_follows_a_gap(lab, site):
    worker = site.worker()
    site.cursor()
    lab.backup("seed")
    cursor = site.follow(since=0).wait(FINISHED, backup=2)["cursor"]
    site.kill(worker)
    killed_at = time.time()
    lab.backup("seed")
    lab.backup("seed")
    delete(lab, "seed", 1)
    (lab.dir / "clients/client0001").unlink()
    site.restart(worker)
    rows = site.read(cursor=cursor)
    assert told(rows)[0] == ("gap", None, None)
    assert rows[0]["since"] <= killed_at <= rows[0]["time"]
    assert told(rows, "client_removed", "client_added") == [("client_removed", "client0001", None)]
    assert told(rows, *BACKUP_TYPES) == [
        (STARTED, "seed", 3),
        (FINISHED, "seed", 3),
        (STARTED, "seed", 4),
        (FINISHED, "seed", 4),
        (DELETED, "seed", 1),
    ]
    for place, row in enumerate(rows[:-1]):
        assert told(site.read(cursor=row["cursor"])) == told(rows[place + 1 :])

    site.kill(worker)
    site.restart(worker)
    assert told(site.read(cursor=rows[-1]["cursor"])) == [("gap", None, None)]


def test_another_worker_repeats_events_only_under_the_same_ids(lab, site, stack):
    first = site.worker()
    site.cursor()
    stack.worker(site.key, pool=2, **lab.worker_settings)
    site.broker.wait_for_metrics(children_ready=4, inventory_unread=0)
    began = time.time()
    follower = site.follow("seed")
    wait_for("both to have watched", lambda: site.read()[-1]["watched_until"] > began + 2)
    interrupt(lab, "seed")
    follower.wait("health_changed", state="failed")
    lab.backup("seed")
    cursor = follower.wait("health_changed", state="good")["cursor"]
    first.kill()
    site.broker.wait_for_metrics(workers=1)
    lab.backup("seed")
    second = Follower(site.client, "seed", cursor=cursor)
    second.wait(FINISHED, backup=3)
    seen = {row["id"] for row in follower.rows if "id" in row}
    assert told(second.rows, FINISHED) == [(FINISHED, "seed", 2), (FINISHED, "seed", 3)]
    assert told([row for row in second.rows if row.get("id") not in seen]) == [
        (STARTED, "seed", 3),
        (FINISHED, "seed", 3),
    ]


def test_a_worker_with_a_new_journal_gives_a_gap_and_the_backups_in_it(lab, site):
    first = site.worker()
    cursor = site.cursor()
    site.kill(first)
    lab.backup("seed")
    ended = time.time()
    wait_for("that backup to be in the past", lambda: time.time() > ended + 1)
    site.worker()
    rows = site.read(cursor=cursor)
    assert told(rows) == [("gap", None, None), (FINISHED, "seed", 2)]
    assert told(site.read(cursor=rows[0]["cursor"])) == told(rows)
    assert told(site.read(cursor=rows[-1]["cursor"])) == []


def test_becoming_overdue_is_an_event_but_not_for_an_ignored_client(lab, site):
    groups = {"spare": {"clients": "client0001", "ignore": "true"}}
    for name in ("client0000", "client0001"):
        redate(lab, name, DAY - 12)
    worker = site.worker(health={"warn": "1d"}, groups=groups)
    follower = site.follow(since=0)
    overdue = follower.wait("health_changed")
    assert (overdue["state"], overdue["severity"], overdue["previous"]) == (
        "old",
        "warning",
        "good",
    )
    worker.reload(health={"warn": "2d"})
    follower.wait("health_changed", state="good")
    assert told(follower.rows, "health_changed") == [("health_changed", "client0000", None)] * 2


def test_an_outage_of_burp_is_told_and_the_journal_still_answers(lab, site):
    site.worker()
    follower = site.follow()
    lab.stop()
    assert follower.wait("server_down")["note"]
    assert told(site.read()) == [("server_down", None, None)]
    refused = site.client.drain(
        site.client.submit_stream("events", None, {"since": 0, "recap": True})
    )
    assert refused.status == "unavailable"
    lab.start()
    gap = follower.wait("gap")
    assert [type_ for type_, _, _ in told(follower.rows)] == ["server_down", "server_up", "gap"]
    assert gap["since"] <= follower.wait("server_down")["time"]


def test_unmounted_storage_deletes_nothing_and_finishes_nothing_again(lab, site):
    site.worker()
    site.cursor()
    follower = site.follow()
    lab.spool.rename(lab.dir / "away")
    lab.spool.mkdir()
    follower.wait("health_changed", client="seed", state="never")
    lab.spool.rmdir()
    (lab.dir / "away").rename(lab.spool)
    follower.wait("health_changed", client="seed", state="good")
    assert told(site.read(), *BACKUP_TYPES) == []
    delete(lab, "seed", 1)
    follower.wait(DELETED, client="seed", backup=1)


def flood(lab, site, count):
    """More events than a worker keeps in memory: each new client is added, and has no backup."""
    names = [f"new{number:04d}" for number in range(count)]
    follower = site.follow(types="health_changed")
    for name in names:
        (lab.dir / "clients" / name).write_text("password = lab\n")
    wait_for("their verdicts", lambda: len(told(follower.take())) == count, 120)
    site.client.cancel(follower.id)
    return names


def test_old_events_come_from_the_disk_and_a_damaged_one_becomes_a_gap(lab, site):
    worker = site.worker()
    cursor = site.cursor()
    names = flood(lab, site, 1100)
    rows = site.read(cursor=cursor)
    assert sorted(told(rows, "client_added")) == [("client_added", name, None) for name in names]
    assert len(told(rows, "health_changed")) == len(names)
    assert len(told(site.read("new0007", types="client_added,health_changed"))) == 2

    worker.stop()
    with contextlib.closing(sqlite3.connect(worker.data_dir / "journal.db")) as journal, journal:
        journal.execute("UPDATE events SET time = 1 WHERE client = ?", [b"new0007"])
    site.restart(worker)
    gap = site.read("seed", cursor=cursor)[0]
    assert "could not be read" in gap["note"]
    assert gap["since"] <= rows[0]["time"] <= rows[-2]["time"] <= gap["time"]
    worker.wait_for_log("has been set aside")
    assert told(site.read(cursor=cursor), "gap")


def test_a_cursor_older_than_keep_events_gets_a_gap_and_the_backups_in_it(lab, site):
    worker = site.worker(keep_events=2)
    cursor = site.cursor()
    lab.backup("seed")
    finished = site.follow(since=0).wait(FINISHED)
    wait_for("it to expire", lambda: not told(site.read(), FINISHED))
    worker.stop()
    site.restart(worker)
    with contextlib.closing(sqlite3.connect(worker.data_dir / "journal.db")) as journal:
        assert not journal.execute("SELECT * FROM events WHERE number = 2").fetchall()
    rows = site.read(cursor=cursor)
    assert told(rows)[:2] == [("gap", None, None), (FINISHED, "seed", 2)]
    assert rows[1]["id"] == finished["id"]


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_events_are_told_while_the_disk_is_full_and_are_saved_afterwards(lab, site, tmp_path):
    with SmallDisk(tmp_path / "small") as disk:
        worker = site.worker(data_dir=disk.path / "data", prefix=disk.prefix)
        cursor = site.cursor()
        disk.fill()
        lab.backup("seed")
        site.follow(cursor=cursor).wait(FINISHED)
        site.broker.wait_for_metrics(data_unsaved=1)
        disk.mend()
        site.broker.wait_for_metrics(data_unsaved=0)
        site.kill(worker)
        site.restart(worker)
        assert [row[0] for row in told(site.read(cursor=cursor))] == [STARTED, FINISHED, "gap"]
        worker.stop()


def test_a_quiet_follower_outlives_its_time_limit_and_does_not_delay_a_stop(site, stack):
    worker = site.worker(drain_timeout="1h")
    site.read()
    follower = Follower(stack.client(site.broker.admin, timeout=3))
    began = time.monotonic()
    wait_for("twice the limit", lambda: follower.take() and time.monotonic() > began + 6)
    assert follower.rows[-1]["watched_until"] > follower.rows[0]["watched_until"]
    worker.stop()
    assert follower.client.drain(follower.id).status == "unavailable"


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"cursor": "2-1-1-1-1"}, "later release"),
        ({"cursor": ""}, "damaged"),
        ({"types": "gap,backup_ended"}, '"backup_ended" is not one of'),
        ({"recap": True}, "needs since"),
        ({"since": "30d"}, "whole number"),
    ],
)
def test_a_bad_parameter_is_named(client, params, words):
    reply = client.drain(client.submit_stream("events", None, params))
    assert (reply.status, words in reply.message) == ("bad_query", True)
