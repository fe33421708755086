"""The catalog's life: what it waits for, its limits, and what crashes and damage leave of it."""

import gzip
import random
import shutil
import stat

import pytest
from lab.burp import Lab
from lab.host import wait_for
from lab.small_disk import SmallDisk

FILES = 5000


@pytest.fixture(scope="module")
def module_lab():
    """client0000 and client0001 have three small backups, and big has four large ones."""
    with Lab() as lab:
        lab.fleet(2, 3)
        randomly = random.Random(1)
        names = sorted(f"/srv/{randomly.randbytes(12).hex()}.dat" for _ in range(FILES))
        lab.invent("model", [(name, False) for name in names])
        lab.clone("model", "big", 4)
        shutil.rmtree(lab.spool / "model")
        (lab.dir / "clients/model").unlink()
        lab.restart()
        shutil.copytree(lab.spool, lab.dir / "pristine", symlinks=True)
        yield lab


@pytest.fixture
def lab(module_lab):
    shutil.rmtree(module_lab.spool)
    shutil.copytree(module_lab.dir / "pristine", module_lab.spool, symlinks=True)
    return module_lab


class Site:
    def __init__(self, stack, lab, **settings):
        self.broker = stack.broker(pool=0)
        key = self.broker.add_key("site", "worker")
        self.worker = stack.worker(key, pool=2, **lab.worker_settings, **settings)
        self.client = stack.client(self.broker.admin)
        self.broker.wait_for_metrics(children_ready=2)

    def restart(self):
        self.worker.kill()
        self.broker.wait_for_metrics(workers=0)
        self.worker.start()
        self.broker.wait_for_metrics(children_ready=2)

    def ask(self, method, burp_client=None, **params):
        return self.client.drain(self.client.submit_stream(method, burp_client, params))

    def find(self, pattern="*.dat", burp_client="big", **params):
        """The rows, and what is missing as (client, backups, reason)."""
        reply = self.ask("find", burp_client, pattern=pattern, **params)
        assert reply.status == "ok", reply.message
        rows = reply.rows()
        missing = [tuple(row.values()) for row in rows if "missing" in row]
        return [row for row in rows if "path" in row], missing

    def is_whole(self, backups=(1, 2, 3, 4), **params):
        rows, missing = self.find(**params)
        return not missing and [row["backups"] for row in rows] == [list(backups)] * FILES

    def files(self):
        return list((self.worker.data_dir / "catalog").iterdir())

    def size(self):
        return sum(file.stat().st_size for file in self.files())


def backup_dir(lab, name, number):
    return next((lab.spool / name).glob(f"{number:07d} *"))


def test_a_question_waits_with_progress_and_the_next_asks_burp_for_no_files(stack, lab):
    site = Site(stack, lab)
    assert site.broker.metrics()["catalog_backups"] == 0
    rows = site.ask("find", pattern="notes.txt").rows()
    assert [(row["client"], row["backups"]) for row in rows if "path" in row] == [
        ("client0000", [1, 2, 3]),
        ("client0001", [1, 2, 3]),
        ("seed", [1]),
    ]
    assert rows[0] == {"progress": {"done": 0, "total": 11, "seconds_left": None}}
    site.broker.wait_for_metrics(catalog_backups=11, catalog_backlog=0, catalog_bytes=site.size())
    assert {stat.S_IMODE(file.stat().st_mode) for file in site.files()} == {0o600}

    site.restart()
    for manifest in lab.spool.glob("*/0*/manifest.gz"):
        manifest.write_bytes(b"spoilt")
    assert site.ask("find", pattern="notes.txt").rows() == [row for row in rows if "path" in row]


def test_without_waiting_it_says_what_is_missing_and_catches_up(stack, lab):
    site = Site(stack, lab)
    assert site.ask("du", "big", backup=2).rows()[-1]["files"] == FILES
    assert site.ask("diff", "big", **{"from": 2, "to": 3, "wait": False}).rows() == [
        {"missing": "big", "backups": [3], "reason": "not catalogued yet"}
    ]
    site.broker.wait_for_metrics(catalog_backups=2, catalog_backlog=0)
    rows, missing = site.find(wait=False)
    assert [row["backups"] for row in rows] == [[2, 3]] * FILES
    assert missing == [("big", [1, 4], "not catalogued yet")]
    site.broker.wait_for_metrics(catalog_backups=4, catalog_backlog=0)
    assert site.is_whole(wait=False)


def test_all_reads_ahead_and_off_deletes_the_files(stack, lab):
    site = Site(stack, lab, catalog="all")
    site.broker.wait_for_metrics(catalog_backups=11, catalog_backlog=0)
    assert site.is_whole(wait=False)

    site.worker.reload(catalog="off")
    site.broker.wait_for_metrics(catalog_backups=0, catalog_bytes=0, catalog_backlog=0)
    assert site.files() == []
    refused = site.ask("history", "big", path="/srv")
    assert (refused.status, "catalog = off" in refused.message) == ("unsupported", True)
    site.worker.reload(catalog="demand")
    wait_for("the reload", lambda: site.ask("history", "big", path="/srv").status == "ok")
    assert site.is_whole()


def test_a_deleted_backup_leaves_the_answers_at_once_and_the_disk_later(stack, lab):
    site = Site(stack, lab)
    assert site.is_whole()
    shutil.rmtree(backup_dir(lab, "big", 2))
    assert site.is_whole([1, 3, 4])
    assert site.ask("du", "big", backup=2).message == "big has no finished backup 2"
    site.broker.wait_for_metrics(catalog_backups=3)
    assert site.is_whole([1, 3, 4], wait=False)


def test_unmounted_storage_is_no_empty_answer_and_costs_no_work(stack, lab):
    site = Site(stack, lab)
    assert site.is_whole()
    site.broker.wait_for_metrics(inventory_unread=0)
    away = lab.spool.rename(lab.dir / "away")
    lab.spool.mkdir()
    rows, [(name, backups, reason)] = site.find()
    assert (rows, name, backups, "mounted" in reason) == ([], "big", [], True)
    lab.spool.rmdir()
    away.rename(lab.spool)
    wait_for("burp to list them again", lambda: site.find(wait=False)[0])
    assert site.is_whole(wait=False)


@pytest.mark.parametrize("spoil", ["rubbish", "emptied", "no manifest"])
def test_a_bad_manifest_is_missing_until_it_is_mended(stack, lab, spoil):
    manifest = backup_dir(lab, "big", 3) / "manifest.gz"
    whole = manifest.read_bytes()
    if spoil == "no manifest":
        manifest.unlink()
    else:
        text = gzip.decompress(whole) + b"rubbish\n" if spoil == "rubbish" else b""
        manifest.write_bytes(gzip.compress(text))
    site = Site(stack, lab)
    rows, [(name, backups, reason)] = site.find()
    assert [row["backups"] for row in rows] == [[1, 2, 4]] * FILES
    assert (name, backups) == ("big", [3])
    assert reason in site.worker.wait_for_log("cannot catalog backup 3 of big")
    manifest.write_bytes(whole)
    wait_for("another try", site.is_whole)


def test_max_catalog_holds_and_can_be_raised_and_lowered(stack, lab):
    site = Site(stack, lab, max_catalog="64K")
    assert site.find() == ([], [("big", [1, 2, 3, 4], "the catalog has reached max_catalog")])
    assert site.find("notes.txt", "client0000")[0]
    assert site.size() < 64 << 10

    site.worker.reload(max_catalog="1M")
    wait_for("the reload", site.is_whole)
    assert site.size() > 64 << 10
    site.worker.reload(max_catalog="64K")
    site.broker.wait_for_metrics(catalog_backups=3)
    assert site.size() < 64 << 10


@pytest.mark.parametrize("fault", ["fill", "make_read_only"])
def test_a_disk_that_takes_nothing_leaves_what_was_catalogued(stack, lab, tmp_path, fault):
    with SmallDisk(tmp_path / "disk") as disk:
        data_dir = tmp_path / "data"
        data_dir.mkdir()
        (data_dir / "catalog").symlink_to(disk.path)
        site = Site(stack, lab, data_dir=data_dir, prefix=disk.prefix)
        assert site.ask("du", "big", backup=1).rows()[-1]["files"] == FILES
        getattr(disk, fault)()
        rows, [(_, backups, reason)] = site.find()
        assert [row["backups"] for row in rows] == [[1]] * FILES
        assert backups == [2, 3, 4]
        assert ("nearly full" if fault == "fill" else "Read-only") in reason
        disk.mend()
        wait_for("another try", site.is_whole)
        site.worker.stop()


def test_a_data_dir_that_another_worker_holds_is_named(stack, lab):
    first = Site(stack, lab)
    assert first.is_whole()
    second = Site(stack, lab, data_dir=first.worker.data_dir)
    refused = second.ask("find", pattern="x")
    assert (refused.status, "another worker" in refused.message) == ("unavailable", True)
    first.worker.stop()
    assert second.is_whole(wait=False)


def test_damage_anywhere_in_a_file_gives_no_wrong_or_silently_short_answer(stack, lab):
    site = Site(stack, lab)
    right, _ = site.find()
    usage = site.ask("du", "big", backup=1).rows()
    [file] = site.files()
    whole = file.read_bytes()
    places = [0, 18, 70, *range(len(whole) // 5, len(whole), len(whole) // 5), len(whole) - 9]
    damaged = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in places]
    noticed = 0
    for content in [*damaged, whole[:-1], whole[:5000], b"", bytes(len(whole)), None]:
        file.write_bytes(content) if content is not None else file.unlink()
        assert [row for row in site.ask("du", "big", backup=1).rows() if "path" in row] == usage
        rows, missing = site.find()
        if missing:
            assert rows == right[: len(rows)]
            assert "damaged" in missing[0][2]
            noticed += 1
            rows, missing = site.find()
        assert (rows, missing) == (right, [])
    assert noticed

    file.write_bytes(whole[:5000])
    site.restart()
    assert site.find() == (right, [])


def test_damage_that_only_a_rewrite_meets_is_mended(stack, lab):
    site = Site(stack, lab)
    site.ask("du", "big", backup=1)
    [file] = site.files()
    with file.open("r+b") as opened:
        opened.seek(5000)
        opened.write(b"spoilt")
    assert site.is_whole()
    site.worker.wait_for_log("the catalog of big is damaged")


def test_a_kill_or_a_cancel_while_cataloguing_loses_no_finished_work(stack, lab):
    lab.huge("model", 50, 1000)
    lab.clone("model", "huge", 3)
    try:
        site = Site(stack, lab)
        stream = site.client.submit_stream("find", "huge", {"pattern": "nothing"})
        assert site.client.stream_read(stream).is_chunk
        site.client.cancel(stream)
        site.broker.wait_for_metrics(catalog_backups=1, catalog_backlog=0)

        stream = site.client.submit_stream("find", "huge", {"pattern": "nothing"})
        assert site.client.stream_read(stream).is_chunk
        site.restart()
        assert site.client.drain(stream).status == "unavailable"
        (site.worker.data_dir / "catalog/draft").write_bytes(b"as a kill while writing leaves it")
        site.restart()
        assert site.find("file0000999", "huge", wait=False)[0][0]["backups"][-1] == 3
        rows, missing = site.find("file0000999", "huge")
        assert ([row["backups"] for row in rows], missing) == ([[1, 2, 3]] * 50, [])
        assert len(site.files()) == 1
    finally:
        for name in ("model", "huge"):
            (lab.dir / "clients" / name).unlink()


def test_a_backup_over_max_index_files_in_reverse_order_is_catalogued(stack, lab):
    names = [f"/srv/{number:06d}{'x' * 200}" for number in range(50_000)]
    lab.invent("reversed", [(name, False) for name in reversed(names)])
    try:
        site = Site(stack, lab, max_index_files=10)
        assert [row["path"] for row in site.find("*0x*", "reversed")[0]] == names[::10]
    finally:
        (lab.dir / "clients/reversed").unlink()


def test_a_large_fleet_costs_burp_a_query_only_for_a_client_with_a_match(stack, lab):
    names = [f"extra{number:03d}" for number in range(110)]
    for name in names:
        lab.clone("seed", name, 1)
    try:
        site = Site(stack, lab)
        assert len(site.find("notes.txt", None)[0]) == len(names) + 3
        site.broker.wait_for_metrics(inventory_unread=0)
        before = site.broker.metrics()["burp_queries"]
        shutil.rmtree(backup_dir(lab, "big", 1))
        assert site.is_whole([2, 3, 4], burp_client=None)
        assert site.broker.metrics()["burp_queries"] - before < 10
        rows, _ = site.find("notes.txt", None, clients=["extra10?", "seed"])
        assert [row["client"] for row in rows] == [*names[100:], "seed"]
    finally:
        for name in names:
            (lab.dir / "clients" / name).unlink()


def test_a_client_that_burp_cannot_be_asked_about_is_missing(client):
    rows = client.drain(client.submit_stream("find", "we:ird", {"pattern": "x"})).rows()
    assert [(row["missing"], row["backups"]) for row in rows] == [("we:ird", [])]


def test_open_questions_are_limited_and_one_that_is_not_read_holds_up_no_other(stack, lab):
    site = Site(stack, lab)
    assert site.is_whole()
    stalled = stack.client(site.broker.admin)
    streams = [stalled.submit_stream("find", None, {"pattern": "*", "wait": False})]
    assert stalled.stream_read(streams[0]).is_chunk
    assert site.is_whole()
    streams += [stalled.submit_stream("find", "big", {"pattern": "*"}) for _ in range(127)]
    stalled.servers()
    wait_for("the limit", lambda: site.ask("du", "big", backup=1).status == "busy")
    stalled.close()
    wait_for("room", lambda: site.ask("du", "big", backup=1).status == "ok")


@pytest.mark.parametrize(
    ("method", "burp_client", "params", "status", "words"),
    [
        ("find", None, {}, "bad_query", "pattern is missing"),
        ("find", None, {"pattern": ""}, "bad_query", "from 1 to 1024 bytes"),
        ("find", None, {"pattern": "x" * 1025}, "bad_query", "from 1 to 1024 bytes"),
        ("find", None, {"pattern": "x", "clients": "web*"}, "bad_query", "must be a list"),
        ("find", None, {"pattern": "x", "clients": ["a"] * 257}, "bad_query", "up to 256"),
        ("find", "nobody", {"pattern": "x"}, "not_found", "no client named"),
        ("history", None, {"path": "/etc"}, "bad_query", "client"),
        ("diff", "client0000", {"from": 1}, "bad_query", "to is missing"),
        ("diff", "client0000", {"from": 1, "to": 9}, "not_found", "no finished backup 9"),
        ("diff", "client0000", {"from": 1, "to": 2, "path": "/no"}, "not_found", "neither"),
        ("du", "client0000", {"backup": 1, "path": "/no"}, "not_found", "has no /no"),
        ("du", "client0000", {"backup": 1, "depth": -1}, "bad_query", "depth"),
    ],
)
def test_a_mistake_is_named(client, method, burp_client, params, status, words):
    reply = client.drain(client.submit_stream(method, burp_client, params))
    assert (reply.status, words in reply.message) == (status, True), reply.message
