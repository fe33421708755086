"""What the worker keeps in data_dir, through kills, bad disks, damage and other owners."""

import contextlib
import itertools
import json
import os
import random
import shutil
import sqlite3
import time

import pytest
from lab.brief_failures import SERVER_SETTINGS, call_timer, fail_briefly, lost_failures
from lab.burp import Lab
from lab.failures import DAY, exceed_quota, redate
from lab.host import wait_for
from lab.small_disk import SmallDisk
from lab.stack import Stack, run

FILES = ["inventory.db", "journal.db"]
BASE_SIZE = 0x11_22_33_44_00_00  # the clones' sizes start here, so that they are found in a file
numbers = itertools.count()


def give_sizes(lab, names, base):
    """Gives each backup of these clones a size of its own, and returns them, newest first."""
    sizes, size = {}, itertools.count(base)
    for name in names:
        for path in sorted((lab.spool / name).glob("0*/backup_stats"), reverse=True):
            stats = json.loads(path.read_text())
            counter = next(each for each in stats["counters"] if each["name"] == "bytes")
            counter.update(count=next(size), changed=0, same=0)
            path.write_text(json.dumps(stats, indent=1) + "\n")
            sizes.setdefault(name, []).append(counter["count"])
    return sizes


@pytest.fixture(scope="module")
def lab():
    with Lab(**SERVER_SETTINGS) as lab:
        lab.sizes = give_sizes(lab, lab.fleet(10, 8), BASE_SIZE)
        yield lab


class Site:
    """A worker on its own, which a test may kill, and a broker through which to ask it."""

    def __init__(self, stack, lab, **settings):
        self.lab, self.broker = lab, stack.broker(pool=0)
        self.key = self.broker.add_key("site", "worker")
        self.worker = stack.worker(self.key, pool=2, **lab.worker_settings, **settings)
        self.client = stack.client(self.broker.admin)

    def ready(self):
        wait_for("a child", lambda: self.broker.metrics().get("children_ready"))
        return self

    def kill(self):
        self.worker.kill()
        self.broker.wait_for_metrics(workers=0)

    def crash(self):
        self.kill()
        self.worker.start()
        self.ready()

    def health(self, name=None):
        reply = self.client.drain(self.client.submit_stream("health", name))
        assert reply.status == "ok", reply.message
        return {row["name"]: row for row in reply.rows()}

    def wait_for_state(self, name, state):
        return wait_for(
            f"{name} to be {state}",
            lambda: (row := self.health().get(name)) and row["state"] == state and row,
        )

    def see_failure(self):
        """A new client, whose backup has failed. The worker has shown that, and burp forgot it."""
        name = f"failing{next(numbers)}"
        self.lab.add_client(name)
        exceed_quota(self.lab, name)
        self.wait_for_state(name, "failed")
        call_timer(self.lab, name)
        return name

    def lost(self, *names):
        return lost_failures(self.client, dict.fromkeys(names, "quota"))

    def check_sizes(self, sizes):
        rows = self.health()
        for name, wanted in sizes.items():
            backups = self.client.call("backups", name).json()["backups"]
            assert [backup["bytes"] for backup in backups] == wanted, name
            assert rows[name]["last_backup"]["bytes"] == wanted[0], name

    def wait_until_saved(self):
        self.health()
        self.broker.wait_for_metrics(inventory_unread=0, data_unsaved=0, problem=None)

    def check_reported(self, cause):
        """`status` and `doctor` give the cause, and blame neither the server nor its children."""
        assert cause in self.broker.wait_for_metrics(data_unsaved=1, children_ready=2)["problem"]
        status = self.broker.cli("status")
        assert (status.returncode, " up " in status.stdout, cause in status.stdout) == (0, 1, 1)
        env = {**os.environ, "BURPMQ_CREDS": str(self.broker.admin)}
        report = json.loads(
            run("burpmq", "doctor", "--json", "-c", self.worker.conf, env=env).stdout
        )
        problems = [check for check in report["checks"] if check["result"] == "problem"]
        assert [(p["check"], cause in p["message"]) for p in problems] == [("data_dir", True)]


@pytest.fixture(scope="module")
def saved(lab, tmp_path_factory):
    """The data_dir of a worker that has read the whole fleet, and the client that it saw fail."""
    with Stack(tmp_path_factory.mktemp("saved")) as stack:
        site = Site(stack, lab).ready()
        name = site.see_failure()
        site.wait_until_saved()
    return site.worker.data_dir, name


@pytest.fixture
def data_dir(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "data")


def test_failure_outlasts_its_deletion_and_a_kill_until_a_backup_succeeds(stack, lab):
    site = Site(stack, lab).ready()
    name = site.see_failure()
    before = site.client.call("failure", name).json()
    site.crash()
    assert site.lost(name) == {}
    assert site.client.call("failure", name).json() == before
    assert site.worker.data_dir.stat().st_mode & 0o777 == 0o700

    (lab.dir / "clients" / name).write_text("password = lab\n")
    lab.backup(name)
    site.wait_for_state(name, "good")
    site.crash()
    assert site.health()[name]["state"] in ("good", "running")  # which burp says for 5 s more
    assert site.client.call("failure", name).json() == before


def test_no_failure_is_lost_though_nobody_asks_before_burp_deletes_it(stack, lab):
    names = [f"brief{number}" for number in range(12)]
    for name in names:
        lab.add_client(name)
    site = Site(stack, lab).ready()
    site.wait_until_saved()
    assert lost_failures(site.client, fail_briefly(lab, names)) == {}


def test_kills_at_random_moments_lose_and_damage_nothing(stack, lab, saved, data_dir):
    site, failed = Site(stack, lab, data_dir=data_dir), [saved[1]]
    seed = random.randrange(1 << 32)
    print(f"seed {seed}")
    chance = random.Random(seed)
    failed.append(site.ready().see_failure())
    for _ in range(12):
        site.kill()
        if chance.random() < 0.5:  # so that the next worker has all of it to write
            for path in data_dir.glob("inventory.db*"):
                path.unlink()
        site.worker.start()
        time.sleep(chance.uniform(0, 0.4))
    site.crash()
    site.check_sizes(lab.sizes)
    assert site.lost(*failed) == {}
    assert "damaged" not in site.worker.log()


def test_figures_come_from_disk_after_a_restart(stack, lab, data_dir):
    site = Site(stack, lab, data_dir=data_dir).ready()
    site.check_sizes(lab.sizes)
    metrics = site.broker.metrics()
    clients, backups = len(site.health()), sum(map(len, lab.sizes.values()))
    assert metrics["burp_queries"] + metrics["upkeep_queries"] < clients + backups


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a file system")
@pytest.mark.parametrize("cause", ["full", "Read-only"])
def test_bad_disk_is_reported_and_what_was_seen_meanwhile_is_saved_later(
    stack, lab, tmp_path, cause
):
    with SmallDisk(tmp_path / "disk") as disk:
        if cause == "Read-only":
            disk.make_read_only()
        site = Site(stack, lab, prefix=disk.prefix, data_dir=disk.path / "data").ready()
        if cause == "full":
            site.wait_until_saved()
            disk.fill()
        name = site.see_failure()
        site.check_reported(cause)
        site.check_sizes(lab.sizes)
        assert site.lost(name) == {}

        disk.mend()
        site.wait_until_saved()
        site.crash()
        assert site.lost(name) == {}
        assert "damaged" not in site.worker.log()


def flip(content, marker):
    """Changes the last byte of each copy of `marker`, which SQLite itself would not notice."""
    assert marker in content
    return content.replace(marker, marker[:-1] + bytes([marker[-1] ^ 1]))


DAMAGE = {
    "truncated": lambda content, _: content[: len(content) // 2 + 100],
    "garbage": lambda content, _: random.Random(0).randbytes(len(content)),
    "flipped": flip,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_inventory_is_read_from_burp_again(stack, lab, saved, data_dir, damage):
    path = data_dir / "inventory.db"
    path.write_bytes(DAMAGE[damage](path.read_bytes(), BASE_SIZE.to_bytes(6, "big")[:4]))
    site = Site(stack, lab, data_dir=data_dir).ready()
    site.check_sizes(lab.sizes)
    assert "inventory.db" in site.worker.wait_for_log("damaged")
    assert site.lost(saved[1]) == {}
    site.wait_until_saved()


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_journal_is_set_aside(stack, lab, saved, data_dir, damage):
    path = data_dir / "journal.db"
    damaged = DAMAGE[damage](path.read_bytes(), b"quota")
    path.write_bytes(damaged)
    site = Site(stack, lab, data_dir=data_dir).ready()
    site.check_sizes(lab.sizes)
    assert site.health()[saved[1]]["state"] == "never"
    assert site.client.call("failure", saved[1]).status == "not_found"
    assert "journal.db" in site.worker.wait_for_log("damaged")
    assert damaged in [file.read_bytes() for file in data_dir.glob("journal.db.damaged*")]
    site.wait_until_saved()


@pytest.mark.parametrize("file", FILES)
def test_file_of_a_later_release_is_left_alone(stack, lab, data_dir, file):
    with contextlib.closing(sqlite3.connect(data_dir / file)) as database:
        database.execute("PRAGMA user_version = 1000")
    before = (data_dir / file).read_bytes()
    site = Site(stack, lab, data_dir=data_dir).ready()
    site.check_sizes(lab.sizes)
    site.check_reported(file)
    site.worker.stop()
    assert (data_dir / file).read_bytes() == before


def test_second_worker_on_a_data_dir_works_from_memory_and_then_takes_over(
    stack, lab, saved, data_dir
):
    first = Site(stack, lab, data_dir=data_dir).ready()
    first.wait_until_saved()
    second = Site(stack, lab, data_dir=data_dir).ready()
    second.check_reported("another worker")
    second.check_sizes(lab.sizes)
    first.worker.freeze()
    only_second_saw = second.see_failure()

    first.kill()
    second.wait_until_saved()
    assert second.lost(saved[1], only_second_saw) == {}
    second.crash()
    assert second.lost(saved[1], only_second_saw) == {}


def test_data_from_another_burp_server_is_not_served(stack, saved, data_dir):
    """The clones have the same names and numbers there, and other timestamps."""
    with Lab() as other:
        names = other.fleet(3, 8)
        other.clone("seed", saved[1], 2)
        for name in [*names, saved[1]]:
            redate(other, name, DAY)
        sizes = give_sizes(other, names, BASE_SIZE + 5000)
        site = Site(stack, other, data_dir=data_dir).ready()
        site.check_sizes(sizes)
        rows = site.health()
        assert sorted(rows) == [*names, saved[1], "seed"]
        assert rows[saved[1]]["state"] == "good"
        assert site.client.call("backups", "client0009").status == "not_found"
        site.worker.stop()
