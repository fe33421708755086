"""What the worker keeps in data_dir, through kills, bad disks, damage and other owners."""

import contextlib
import itertools
import json
import os
import random
import shutil
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from lab.brief_failures import SERVER_SETTINGS, call_timer, fail_briefly, lost_failures
from lab.burp import Lab
from lab.failures import DAY, exceed_quota, redate
from lab.host import wait_for
from lab.small_disk import SmallDisk
from lab.stack import Stack, run

FILES = ["inventory.db", "journal.db"]
DAMAGE = ["truncated", "garbage", "flipped"]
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
        key = self.broker.add_key("site", "worker")
        self.worker = stack.worker(key, pool=2, **lab.worker_settings, **settings)
        self.client = stack.client(self.broker.admin)

    def ready(self):
        wait_for("a child", lambda: self.broker.metrics().get("children_ready"))
        return self

    def kill(self):
        self.worker.kill()
        self.broker.wait_for_metrics(workers=0)

    def restart(self):
        self.kill()
        self.worker.start()

    def health(self, name=None):
        reply = self.client.drain(self.client.submit_stream("health", name))
        assert reply.status == "ok", reply.message
        return {row["name"]: row for row in reply.rows()}

    def wait_for_state(self, name, state):
        return wait_for(
            f"{name} to be {state}",
            lambda: (row := self.health().get(name)) and row["state"] == state and row,
        )

    def file_at_start(self, name):
        """What change_file left in data_dir."""
        return Path(f"{self.worker.data_dir}.{name}").read_bytes()

    def lost(self, *names):
        return lost_failures(self.client, dict.fromkeys(names, "quota"))

    def check_sizes(self, sizes):
        rows = self.health()
        for name, wanted in sizes.items():
            backups = self.client.call("backups", name).json()["backups"]
            assert [backup["bytes"] for backup in backups] == wanted, name
            assert rows[name]["last_backup"]["bytes"] == wanted[0], name

    def wait_until_saved(self):
        self.ready().health()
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


def fail_before(*sites, after_a_backup=False):
    """A new client, whose failure these workers have shown and burp has then deleted."""
    lab, name = sites[0].lab, f"failing{next(numbers)}"
    lab.add_client(name)
    if after_a_backup:
        lab.clone("seed", name, 1)
    exceed_quota(lab, name)
    for site in sites:
        site.wait_for_state(name, "failed")
    call_timer(lab, name)
    return name


class Saved(NamedTuple):
    """A data_dir that has the whole fleet, and the failures of two clients."""

    data_dir: Path
    never_good: str
    once_good: str

    @property
    def failed(self):
        return self.never_good, self.once_good


@pytest.fixture(scope="module")
def saved(lab, tmp_path_factory):
    """Afterwards the size of `altered` changes, which a worker sees only if it asks burp again."""
    lab.clone("seed", "altered", 1)
    give_sizes(lab, ["altered"], 111)
    with Stack(tmp_path_factory.mktemp("saved")) as stack:
        site = Site(stack, lab).ready()
        failed = fail_before(site), fail_before(site, after_a_backup=True)
        site.wait_until_saved()
    assert site.worker.data_dir.stat().st_mode & 0o777 == 0o700
    give_sizes(lab, ["altered"], 222)
    return Saved(site.worker.data_dir, *failed)


def damaged(content, how):
    if how == "truncated":
        return content[: len(content) // 2 + 100]
    if how == "garbage":
        return random.Random(0).randbytes(len(content))
    # SQLite itself doesn't notice a change within a value, such as a size or a cause.
    marker = b"quota" if b"quota" in content else BASE_SIZE.to_bytes(6, "big")[:4]
    assert marker in content
    return content.replace(marker, marker[:-1] + bytes([marker[-1] ^ 1]))


def change_file(path, how):
    if how == "later":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 1000")
    elif how == "logless":
        with contextlib.closing(sqlite3.connect(path)) as database:
            query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size"
            [start] = database.execute(f"{query} WHERE name = 'logs'").fetchone()
        with path.open("r+b") as file:
            file.seek(start)
            file.write(bytes(512))
    else:
        path.write_bytes(damaged(path.read_bytes(), how))
    shutil.copy(path, f"{path.parent}.{path.name}")


@pytest.fixture(scope="module")
def other_lab(saved):
    """Its clients have the same names and numbers. Only client0000 has the same timestamps."""
    with Lab() as other:
        names = other.fleet(3, 8)
        for name in saved.failed:
            other.clone("seed", name, 1)
        for name in [*names[1:], *saved.failed]:
            redate(other, name, DAY)
        other.sizes = give_sizes(other, names, BASE_SIZE + 5000)
        yield other


@pytest.fixture(scope="module")
def sites(lab, other_lab, saved, tmp_path_factory):
    """A site for each test, on a copy of `saved`. burp takes up to 5 s to answer a new child, so
    they all start together."""
    changes = [f"{how} {file}" for how in [*DAMAGE, "later"] for file in FILES]
    changes.append("logless journal.db")
    with Stack(tmp_path_factory.mktemp("sites")) as stack:
        sites = {}
        for name in [*changes, "restarted", "killed", "watching", "first", "moved"]:
            data_dir = shutil.copytree(saved.data_dir, stack.dir / name)
            if name in changes:
                how, file = name.split()
                change_file(data_dir / file, how)
            sites[name] = Site(stack, other_lab if name == "moved" else lab, data_dir=data_dir)
        held = f":{sites['first'].worker.data_dir.stat().st_ino} "
        wait_for("the first worker's lock", lambda: held in Path("/proc/locks").read_text())
        sites["second"] = Site(stack, lab, data_dir=sites["first"].worker.data_dir)
        yield sites


@pytest.fixture
def take_site(sites):
    """Gives one of `sites`, and stops its worker after the test."""
    with contextlib.ExitStack() as exits:

        def take(name):
            worker = sites[name].worker
            exits.callback(lambda: print(worker.log()))
            exits.callback(worker.stop)
            return sites[name].ready()

        yield take


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_inventory_is_read_from_burp_again(take_site, lab, saved, how):
    site = take_site(f"{how} inventory.db")
    site.check_sizes({**lab.sizes, "altered": [222]})
    assert "inventory.db is damaged" in site.worker.log()
    assert site.lost(*saved.failed) == {}
    site.wait_until_saved()


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_journal_is_set_aside(take_site, lab, saved, how):
    site = take_site(f"{how} journal.db")
    site.check_sizes({**lab.sizes, "altered": [111]})
    assert site.health()[saved.never_good]["state"] == "never"
    assert site.client.call("failure", saved.never_good).status == "not_found"
    [aside] = site.worker.data_dir.glob("journal.db.damaged*")
    assert f"set aside as {aside}" in site.worker.log()
    assert aside.stat().st_size == len(site.file_at_start("journal.db"))
    site.wait_until_saved()


def test_damage_to_the_logs_loses_no_failure(take_site, saved):
    site = take_site("logless journal.db")
    rows = site.health()
    assert {rows[name]["state"] for name in saved.failed} == {"failed"}
    assert list(site.worker.data_dir.glob("journal.db.damaged*"))
    site.wait_until_saved()


@pytest.mark.parametrize("file", FILES)
def test_file_of_a_later_release_is_left_alone(take_site, lab, file):
    site = take_site(f"later {file}")
    site.check_sizes(lab.sizes)
    site.check_reported(f"{file} has format 1000")
    site.worker.stop()
    assert (site.worker.data_dir / file).read_bytes() == site.file_at_start(file)


def test_data_from_another_burp_server_is_not_served(take_site, other_lab, saved):
    site = take_site("moved")
    site.check_sizes(other_lab.sizes)
    rows = site.health()
    assert set(rows) == {*other_lab.sizes, *saved.failed, "seed"}
    for name in saved.failed:
        assert rows[name]["state"] == "good"
        assert site.client.call("failure", name).status == "not_found"
    assert site.client.call("backups", "client0009").status == "not_found"


def test_second_worker_on_a_data_dir_works_from_memory_and_then_takes_over(take_site, lab, saved):
    first, second = take_site("first"), take_site("second")
    second.check_reported("another worker")
    second.check_sizes(lab.sizes)
    first.worker.freeze()
    only_second_saw = fail_before(second)
    first.kill()
    second.wait_until_saved()
    assert second.lost(*saved.failed, only_second_saw) == {}


def test_failure_outlasts_its_deletion_and_a_kill_until_a_backup_succeeds(take_site, lab):
    site = take_site("restarted")
    site.check_sizes({"altered": [111]})
    name = fail_before(site)
    failure = site.client.call("failure", name).json()
    site.restart()
    assert site.ready().lost(name) == {}
    assert site.client.call("failure", name).json() == failure

    (lab.dir / "clients" / name).write_text("password = lab\n")
    lab.backup(name)
    site.wait_for_state(name, "good")
    assert site.client.call("failure", name).json() == failure


def test_kills_at_random_moments_lose_and_damage_nothing(take_site, lab, saved):
    site = take_site("killed")
    name = fail_before(site)
    for _ in range(20):
        site.worker.kill()
        if random.random() < 0.5:  # so that the next worker has it to make
            for path in site.worker.data_dir.glob("inventory.db*"):
                path.unlink()
        site.worker.start()
        time.sleep(random.uniform(0, 0.1))
    site.restart()
    site.ready()
    time.sleep(random.uniform(0, 1.2))  # it is now reading figures, and writes them each second
    site.restart()
    site.ready().check_sizes(lab.sizes)
    assert site.lost(*saved.failed, name) == {}
    assert "damaged" not in site.worker.log()


def test_no_failure_is_lost_though_nobody_asks_before_burp_deletes_it(take_site, lab):
    site, names = take_site("watching"), [f"brief{number}" for number in range(12)]
    for name in names:
        lab.add_client(name)
    site.wait_for_state(names[-1], "never")
    assert lost_failures(site.client, fail_briefly(lab, names)) == {}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a file system")
def test_full_or_read_only_disk_is_reported_and_gets_what_it_missed_later(stack, lab, tmp_path):
    with SmallDisk(tmp_path / "a") as full, SmallDisk(tmp_path / "b") as read_only:
        read_only.make_read_only()
        sites = {
            cause: Site(stack, lab, prefix=disk.prefix, data_dir=disk.path / "data")
            for cause, disk in (("disk is full", full), ("Read-only", read_only))
        }
        sites["disk is full"].wait_until_saved()
        full.fill()
        name = fail_before(*(site.ready() for site in sites.values()))
        for cause, site in sites.items():
            site.check_reported(cause)
            site.check_sizes(lab.sizes)
            assert site.lost(name) == {}, cause

        full.mend()
        read_only.mend()
        for site in sites.values():
            site.wait_until_saved()
        for site in sites.values():
            site.restart()
        for cause, site in sites.items():
            assert site.ready().lost(name) == {}, cause
            assert "damaged" not in site.worker.log()
