"""A backup's index outlasts a restart and an eviction, and is used only while it is true."""

import os
import shutil
import time
from pathlib import Path

import pytest
from lab.burp import Lab, Monitor
from lab.host import wait_for
from lab.small_disk import SmallDisk
from lab.stack import Stack
from test_remembered import back_up_random_tree, paths_in

DAY = 24 * 3600
TWINS = [f"twin{n}" for n in range(8)]  # each has an index of about 9 KB


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.fleet(0, 0)
        back_up_random_tree(lab, 1)
        for name in (*TWINS, "reborn", "doomed"):
            lab.huge(name, 1, 1000)
        lab.huge("large", 30, 1000)
        lab.huge("larger", 31, 1000)
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def own(lab):
    with Monitor(lab.monitor_conf) as monitor:
        yield monitor


class Site:
    """A broker with a local worker, whose listings are compared with burp's own."""

    def __init__(self, lab, own, stack, **settings):
        self.own, self.stack = own, stack
        self.broker = stack.broker(pool=1, start=False, **{**lab.worker_settings, **settings})
        self.directory = self.broker.data_dir / "indexes"

    def inherit(self, *files):
        """Copies files that an earlier run has saved."""
        self.directory.mkdir(parents=True)
        return [Path(shutil.copy(file, self.directory)) for file in files]

    def start(self, **settings):
        self.broker.configure(**settings)
        self.client = self.stack.client(self.broker.start().admin, max_age=0)
        return self

    def reload(self, **settings):
        times = self.broker.log().count("burpmq-worker: reloaded")
        self.broker.reload(**settings)
        self.broker.wait_for_log("burpmq-worker: reloaded", times + 1)

    def files(self):
        return set(self.directory.glob("*-*"))

    def index(self, name):
        self.client.query(f"c:{name}:b:1:p:/a\nb").json()  # only an index can answer this

    def save(self, name):
        """Returns the file."""
        before = self.files()
        self.index(name)
        [file] = wait_for("the file", lambda: self.files() - before)
        return file

    def wait_for_files(self, *files):
        wait_for("just those files", lambda: self.files() == set(files))
        self.broker.wait_for_metrics(catalog_bytes=sum(file.stat().st_size for file in files))

    def lists_from_index(self, name):
        """Whether the listing, which must be right, needed neither burp's own nor a build."""
        query, before = f"c:{name}:b:1:p:/srv/d00000", self.broker.metrics()
        assert self.client.query(query).data == self.own.ask(query)
        after = self.broker.metrics()
        return all(after[count] == before[count] for count in ("memory_misses", "indexes_built"))

    def warnings(self):
        return [line for line in self.broker.log().splitlines() if "warning: saved" in line]


@pytest.fixture
def site(lab, own, stack):
    return Site(lab, own, stack)


@pytest.fixture(scope="module")
def saved(lab, own, tmp_path_factory):
    """The file of each client, from a worker that has since been killed."""
    with Stack(tmp_path_factory.mktemp("saved")) as stack:
        site = Site(lab, own, stack).start()
        names = ["tree1", *TWINS, "reborn", "doomed", "large", "larger"]
        files = {name: site.save(name) for name in names}
        site.wait_for_files(*files.values())
        site.broker.kill()
    return files


def test_only_the_workers_user_may_read_the_files(saved):
    file = saved["tree1"]
    assert [path.stat().st_mode & 0o777 for path in (file.parent, file)] == [0o700, 0o600]


def test_after_a_restart_listings_are_burps_and_no_manifest_is_read(site, saved, own):
    files = site.inherit(saved["tree1"], saved["twin0"], saved["large"])
    (site.directory / "index.draft").write_text("half of an index")
    (site.directory / "notes").write_text("not the worker's")
    site.start().wait_for_files(*files)
    assert set(site.directory.iterdir()) == {*files, site.directory / "notes"}

    assert site.lists_from_index("twin0")
    walked = site.broker.cli("ls", "-R", "--json", "large", "1", "/srv")
    assert (walked.returncode, len(walked.stdout.splitlines())) == (0, 30 * 1001)
    paths = [path for path in paths_in(site.client, "tree1") if "\n" not in path]
    queries = [f"c:tree1:b:1:p:{path}" + "/" * path.endswith((" ", "\t")) for path in paths]
    assert [reply.data for reply in site.client.batch(queries)] == own.ask_all(queries)
    metrics = site.broker.metrics()
    assert (metrics["indexes_built"], metrics["memory_misses"]) == (0, 1)  # that of paths_in
    assert not site.warnings()


def test_index_is_loaded_only_within_the_limits_and_again_after_an_eviction(site, saved):
    files = site.inherit(saved["large"], saved["larger"])
    size = files[1].stat().st_size
    site.start(max_index_files=30_000)
    assert not site.lists_from_index("large")
    site.reload(max_index_files=40_000, memory=size * 5 // 4)
    assert not site.lists_from_index("larger")

    site.reload(memory=size * 3 // 2)  # for one of the two
    for name in ("large", "larger") * 2:
        assert site.lists_from_index(name)
        assert size * 0.9 < site.broker.metrics()["memory_bytes"] <= size * 3 // 2
    site.wait_for_files(*files)


def test_index_of_a_deleted_backup_is_deleted_and_not_served_under_its_number(site, saved, lab):
    site.inherit(saved["reborn"], saved["doomed"])
    for name in ("reborn", "doomed"):
        shutil.rmtree(lab.spool / name)
    lab.clone("seed", "reborn", 1)
    (lab.spool / "reborn/current/timestamp").write_text("0000001 2024-01-01 00:00:00 +0000\n")

    site.start()
    assert site.client.query("c:doomed:b:1:p:/").status == "not_found"
    assert not site.lists_from_index("reborn")
    site.wait_for_files()
    assert site.save("reborn").name != saved["reborn"].name


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def test_damaged_or_foreign_file_is_logged_deleted_and_made_again(site, saved):
    files = site.inherit(*(saved[name] for name in TWINS))
    good = [file.read_bytes() for file in files]
    harms = [
        ("is damaged or cut short", lambda data: flip(data, len(data) // 2)),
        ("is damaged or cut short", lambda data: data[:-1]),
        ("is damaged or cut short", lambda data: b""),
        ("is damaged or cut short", lambda data: good[0]),  # another backup's
        ("is not a saved index", lambda data: bytes(len(data))),
        ("another kind of machine", lambda data: data[:8] + data[15:7:-1] + data[16:]),
        ("another kind of machine", lambda data: flip(data, 16)),
        ("another release", lambda data: flip(data, 20)),
    ]
    for file, (_, harm) in zip(files, harms, strict=True):
        file.write_bytes(harm(file.read_bytes()))

    site.start()
    for name, file, (cause, _) in zip(TWINS, files, harms, strict=True):
        assert not site.lists_from_index(name)
        assert cause in site.broker.wait_for_log(str(file))
    site.wait_for_files()
    assert [site.save(name).read_bytes() for name in TWINS] == good
    assert len(site.warnings()) == len(TWINS)


def test_index_from_a_server_at_another_address_is_not_used(site, saved, lab, tmp_path):
    site.inherit(saved["twin0"])
    conf = tmp_path / "elsewhere.conf"
    conf.write_text(lab.monitor_conf.read_text() + "server = localhost\n")
    site.start(bconfcli=conf)
    assert not site.lists_from_index("twin0")
    site.broker.wait_for_log("came from a burp server at another address")
    site.wait_for_files()

    site.reload(bconfcli=lab.monitor_conf)
    site.index("twin1")
    site.broker.wait_for_log("has changed. Restart the worker")
    site.wait_for_files()


def test_least_recently_used_go_first_and_off_deletes_all(site, saved):
    files = site.inherit(*(saved[name] for name in TWINS[:4]))
    for file, days in zip(files, (3, 2, 1, 31), strict=True):
        os.utime(file, (time.time() - days * DAY,) * 2)
    size = files[0].stat().st_size
    site.start()
    site.wait_for_files(*files[:3])
    assert site.lists_from_index("twin0")
    wait_for("its use to be noted", lambda: files[0].stat().st_mtime > time.time() - DAY)

    site.reload(max_catalog=10 * 3 * size)
    fourth = site.save("twin4")
    site.wait_for_files(files[0], files[2], fourth)
    site.index("large")  # over the whole bound, so it displaces nothing
    assert site.lists_from_index("twin2")
    site.reload(max_catalog=10 * 2 * size)
    site.wait_for_files(files[2], fourth)

    site.reload(catalog="off")
    site.wait_for_files()
    site.index("twin5")
    assert site.lists_from_index("twin5")
    assert (site.broker.metrics()["catalog_bytes"], site.files()) == (0, set())
    assert not site.warnings()


def check_browsing_with_one_warning(site, cause):
    for name in TWINS[1:4]:
        site.index(name)
        assert site.lists_from_index(name)
    assert cause in site.broker.wait_for_log("warning: saved")
    assert len(site.warnings()) == 1


def test_second_worker_leaves_the_files_alone(site, saved, lab, own, stack):
    [file] = site.inherit(saved["twin0"])
    site.start().wait_for_files(file)
    second = Site(lab, own, stack, data_dir=site.broker.data_dir).start()
    check_browsing_with_one_warning(second, "another worker is using")
    site.wait_for_files(file)
    assert second.broker.metrics()["catalog_bytes"] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a file system")
def test_full_or_read_only_disk_costs_one_warning(lab, own, stack, tmp_path):
    with SmallDisk(tmp_path / "a") as full, SmallDisk(tmp_path / "b") as read_only:
        read_only.make_read_only()
        full.fill()
        sites = {
            cause: Site(lab, own, stack, prefix=disk.prefix, data_dir=disk.path / "data").start()
            for cause, disk in (("nearly full", full), ("Read-only", read_only))
        }
        for cause, site in sites.items():
            check_browsing_with_one_warning(site, cause)
            site.broker.wait_for_metrics(catalog_bytes=0)

        full.mend()
        site = sites["nearly full"]
        site.directory = Path(f"/proc/{site.broker.pid}/root{site.directory}")
        site.wait_for_files(site.save("twin0"))


def test_disk_that_hangs_does_not_stop_browsing(site, saved):
    [file] = site.inherit(saved["twin0"])
    site.start().wait_for_files(file)
    file.unlink()
    os.mkfifo(file)  # opening it waits for a writer
    try:
        assert not site.lists_from_index("twin0")
        site.broker.wait_for_log("the disk has not answered")
        site.index("twin1")
    finally:
        os.close(os.open(file, os.O_WRONLY | os.O_NONBLOCK))
    wait_for("the other to be saved", lambda: site.files() - {file})
