"""What the worker rebuilds from a finished backup is, byte for byte, what burp would say."""

import os
import random
import time

import pytest
from lab.burp import Lab, Monitor
from lab.host import wait_for
from lab.stack import Stack
from lab.wire import Peer

# Among them, names that sort on either side of "/", and all that JSON escapes.
PIECES = ["a", "b", "a.b", "a-", "a0", "a b", " ", "!", ".x", ":", '"', "\\", "\t", "\x01", "\x1f"]
PIECES += ["\x7f", "é", "\udce9", "\udcff", "*", "]}", ',"browse":{', "\n"]
SEEDS = [1, 2, 3]


def grow(chance, directory, depth):
    """Returns the directories made."""
    made, files = [directory], []
    for name in sorted({"".join(chance.choices(PIECES, k=chance.randint(1, 2))) for _ in range(8)}):
        path, kind = directory / name, chance.random()
        if kind < 0.35 and depth:
            path.mkdir(chance.choice([0o755, 0o700]))
            made += grow(chance, path, depth - 1)
        elif kind < 0.5:
            path.symlink_to(chance.choice(PIECES) + "/target")
        elif kind < 0.6 and files:
            os.link(chance.choice(files), path)
        elif kind < 0.65:
            os.mkfifo(path)
        else:
            path.write_bytes(b"x" * chance.randrange(5000))
            os.utime(path, (chance.randrange(-(10**9), 2 * 10**9), chance.randrange(2**33)))
            files.append(path)
    return made


def back_up_random_tree(lab, seed):
    """It has several roots, one of them a link, below parents that are not saved."""
    name = f"tree{seed}"
    conf, top = lab.add_client(name, include=lab.data / name / "one"), lab.data / name
    for root in ("one", "one.two/deep/er", "z"):
        (top / root).mkdir(parents=True)
        grow(random.Random(f"{seed} {root}"), top / root, 3)
    (top / "alone").mkdir()
    (top / "alone/link").symlink_to("nowhere")
    with conf.open("a") as settings:
        settings.writelines(
            f"include = {top / root}\n" for root in ("one.two/deep/er", "z", "alone/link")
        )
    with (lab.dir / "clients" / name).open("a") as settings:
        settings.write('label = odd ]},"logs":{ label\n')
    lab.backup(name)


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.fleet(2, 5)
        for seed in SEEDS:
            back_up_random_tree(lab, seed)
        backed_up = time.time()
        lab.windows("windows")
        lab.invent(
            "root", [("/", True), ("/etc", True), ("/etc/passwd", False), ("/vmlinuz", False)]
        )
        lab.invent("unsorted", [("/a/x", False), ("/b/y", False), ("/a/z", False)])
        lab.invent("doubled", [("/a//x", False), ("/b/y", False)])
        lab.huge("half", 500, 1000)
        lab.huge("small", 3, 100)
        lab.huge("wide", 1, 2000)
        lab.restart()
        wait_for("the backups' grace to pass", lambda: time.time() > backed_up + 6)
        yield lab


@pytest.fixture(scope="module")
def own(lab):
    with Monitor(lab.monitor_conf) as monitor:
        yield monitor


@pytest.fixture(scope="module")
def broker(lab, own, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("remembered")) as stack:
        yield stack.broker(pool=3, **lab.worker_settings).wait_ready()


@pytest.fixture
def afresh(broker, stack):
    return stack.client(broker.admin, max_age=0)


def index(broker, client, name):
    """Only an index can answer for a path that has never been asked about."""

    def is_indexed():
        hits = broker.metrics()["memory_hits"]
        client.query(f"c:{name}:b:1:p:/{time.monotonic_ns()}").json()
        return broker.metrics()["memory_hits"] > hits

    wait_for("the index", is_indexed)


def entries_of(reply):
    return reply.json()["clients"][0]["backups"][0]["browse"]["entries"]


def paths_in(client, name):
    """Every entry and every parent, and some that burp takes for something else or nothing."""
    paths = {"", "/", "//", ".", "/.", "..", "nope", "/nope", "C:/", "C"}
    for entry in entries_of(client.query(f"c:{name}:b:1:p:*")):
        parts = entry["name"].split("/")
        paths |= {"/".join(parts[:count]) for count in range(1, len(parts) + 1)}
    some = sorted(paths)[::5]
    return sorted(paths.union(*([f"{p}/.", f"{p}//x", f"{p}/", f"/{p}", p[:-1]] for p in some)))


@pytest.mark.parametrize("name", [*(f"tree{seed}" for seed in SEEDS), "windows", "root"])
def test_every_listing_from_the_index_is_burps(broker, afresh, own, name):
    paths = [path for path in paths_in(afresh, name) if "\n" not in path]
    queries = [f"c:{name}:b:1:p:{path}" + "/" * path.endswith((" ", "\t")) for path in paths]
    index(broker, afresh, name)
    before = broker.metrics()
    replies = afresh.batch(queries)
    assert broker.metrics()["memory_hits"] - before["memory_hits"] == len(queries)
    assert [reply.data for reply in replies] == own.ask_all(queries)


def test_directory_with_a_newline_is_listed_from_the_index(afresh):
    checked = 0
    for name in (f"tree{seed}" for seed in SEEDS):
        everything = entries_of(afresh.query(f"c:{name}:b:1:p:*"))
        for path in (e["name"] for e in everything if "\n" in e["name"] and e["mode"] >> 12 == 4):
            within = [e for e in everything if path in (e["name"], e["name"].rpartition("/")[0])]
            wanted = [{**e, "name": e["name"][len(path) + 1 :] or "."} for e in within]
            assert entries_of(afresh.query(f"c:{name}:b:1:p:{path}/")) == wanted
            checked += 1
    assert checked


def test_path_with_a_newline_in_a_missing_backup_is_not_found(afresh):
    assert afresh.query("c:seed:b:9:p:/a\nb").status == "not_found"


@pytest.mark.parametrize("name", ["unsorted", "doubled"])
def test_manifest_that_an_index_cannot_hold_is_left_to_burp(afresh, own, name):
    afresh.query(f"c:{name}:b:1:p:/a\nb")  # it ends once indexing has
    queries = [f"c:{name}:b:1:p:{path}" for path in ("", "/", "/a", "/a/x", "/a//x", "/b")]
    assert [reply.data for reply in afresh.batch(queries)] == own.ask_all(queries)


def test_logs_are_read_once_and_then_cost_one_query_a_client(broker, afresh, own):
    backups = [f"c:client000{c}:b:{n}" for c in range(2) for n in range(1, 6)] + ["c:tree1:b:1"]
    logs = [f"{backup}:l:{log}" for backup in backups for log in ("backup", "backup_stats")]
    wanted = own.ask_all(logs + backups)
    assert [reply.data for reply in afresh.batch(logs)] == wanted[: len(logs)]
    # The second round must fit within max_age, or a client is asked for twice.
    afresh.set(max_age=60)
    wait_for("those replies to age", lambda: min(reply.age for reply in afresh.batch(logs)) > 5)
    before = broker.metrics()["burp_queries"]
    afresh.set(max_age=5)
    assert [reply.data for reply in afresh.batch(logs) + afresh.batch(backups)] == wanted
    assert broker.metrics()["burp_queries"] - before == 3


def test_top_directory_alone_builds_no_index(broker, afresh):
    before = broker.metrics()["burp_queries"]
    for _ in range(3):
        afresh.query("c:client0001:b:2:p:").json()
    assert broker.wait_for_metrics(children_busy=0)["burp_queries"] - before == 3


def test_twenty_directories_do_not_read_the_manifest_twenty_times(lab, stack, own):
    broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
    queries = [f"c:half:b:1:p:/srv/d{n:05d}" for n in range(20)]
    replies = stack.client(broker.admin).batch(queries)
    assert [len(entries_of(reply)) for reply in replies] == [1001] * 20
    assert replies[-1].data == own.ask(queries[-1])
    assert broker.metrics()["burp_queries"] <= 6


def test_backup_over_the_limit_is_browsed_through_burp_and_said_so_once(lab, stack, own):
    broker = stack.broker(pool=2, max_index_files=20, memory="100K", **lab.worker_settings)
    client = stack.client(broker.admin, max_age=0)
    queries = [f"c:small:b:1:p:/srv/d0000{n}" for n in range(3)] * 2
    assert [client.query(query).data for query in queries] == own.ask_all(queries)
    assert broker.log().count("too large to index") == 1

    # Here the stats tell, so burp is asked for those and `c:X`, but never for all the files.
    before = broker.metrics()["burp_queries"]
    assert "max_index_files" in client.query("c:tree1:b:1:p:/a\nb").message
    metrics = broker.metrics()
    assert (metrics["burp_queries"] - before, metrics["indexes_built"]) == (2, 0)
    client.batch(f"c:client000{c}:b:{n}:l:backup" for c in range(2) for n in range(1, 6))
    assert 0 < broker.metrics()["memory_bytes"] <= 100 * 1024

    # Raising the limit gives the backup another chance.
    broker.reload(max_index_files=1000)
    wait_for("the index", lambda: client.query("c:small:b:1:p:/a\nb").status == "ok")


def test_index_that_a_stalled_reader_keeps_counts_against_max_held(lab, stack):
    broker = stack.broker(pool=2, max_held="1M", max_unread="256K", **lab.worker_settings)
    client = stack.client(broker.admin)
    client.query("c:half:b:1:p:/a\nb").json()  # its index has 4 MB
    with Peer(broker.admin) as stalled:
        stalled.greet().send("call", b'{"backup":1}', id=1, method="walk", client=b"half", window=1)
        stalled.receive("chunk")
        reply = client.query("c:wide:b:1:p:*")
        assert (reply.status, "max_held" in reply.message) == ("busy", True)
        assert len(entries_of(client.query("c:half:b:1:p:/srv/d00007"))) == 1001
    wait_for("the room to be free", lambda: client.query("c:wide:b:1:p:*").status == "ok")
