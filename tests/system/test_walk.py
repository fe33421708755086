"""The method `walk`, from real backups. test_conformance.py has what clients do with any stream."""

import gzip
import json
import os
import random

import pytest
from lab.burp import Lab, Monitor
from lab.host import wait_for
from lab.stack import Stack
from lab.wire import Peer
from test_remembered import grow

MEMBERS = ("mode", "uid", "gid", "size", "mtime")


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.fleet(1, 1)
        lab.add_client("tree")
        grow(random.Random(1), lab.data / "tree", 4)
        lab.backup("tree")
        lab.windows("windows")
        lab.huge("wide", 2, 9000)  # several pages of the index, and a search on the thread
        lab.huge("copied", 1, 100)
        lab.invent("doubled", [("/a//x", False), ("/b/y", False), ("/c", False)])
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def own(lab):
    with Monitor(lab.monitor_conf) as monitor:
        yield monitor


@pytest.fixture(scope="module")
def broker(lab, own, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("walk")) as stack:
        yield stack.broker(pool=2, **lab.worker_settings).wait_ready()


def parse(data):
    return json.loads(data.decode(errors="surrogateescape"))


def open_walk(peer, client, params, window=1 << 20, **fields):
    if not isinstance(params, bytes):
        params = os.fsencode(json.dumps(params, ensure_ascii=False))
    fields = {"id": 1, "client": client.encode(), "window": window, **fields}
    peer.send("call", params, method="walk", **fields)


def walk(broker, client, params):
    """The rows, and the reply that ended them."""
    rows = []
    with Peer(broker.admin) as peer:
        open_walk(peer.greet(), client, params)
        while (message := peer.receive())["type"] == "chunk":
            chunk = message["payload"]
            assert chunk.endswith(b"\n")
            rows += map(parse, chunk.split(b"\n")[:-1])
            peer.send("credit", bytes=len(chunk))
            peer.send("credit", id=1, bytes=len(chunk))
    return rows, message


def saved(own, client):
    """The rows that burp's own `p:*` comes to."""
    entries = parse(own.ask(f"c:{client}:b:1:p:*"))["clients"][0]["backups"][0]["browse"]["entries"]
    return [
        {"path": e["name"], **{name: e[name] for name in MEMBERS}}
        | ({"link": e["link"]} if e["link"] else {})
        for e in entries
    ]


def test_walk_of_any_path_of_an_awkward_tree_is_what_burp_has_below_it(lab, broker, own):
    everything = saved(own, "tree")
    assert any("\n" in row["path"] for row in everything)
    for row in everything:
        below = [other for other in everything if other["path"].startswith(row["path"] + "/")]
        wanted = below if row["mode"] >> 12 == 4 else [row]
        rows, end = walk(broker, "tree", {"backup": 1, "path": row["path"]})
        assert (end["status"], rows) == ("ok", wanted)


def test_whole_backup_has_the_parents_that_were_not_saved(broker):
    rows, end = walk(broker, "windows", {"backup": 1})
    assert end["status"] == "ok"
    assert [row["path"] for row in rows if row["path"] >= "D"] == [
        "D:",
        "D:/data",
        "D:/data/report.xlsx",
    ]
    assert [row["path"] for row in rows[:2]] == ["C:", "C:/Program Files"]


def test_large_directories_are_walked_and_listed_exactly(broker, own, stack):
    rows, _ = walk(broker, "wide", {"backup": 1, "path": "/srv//"})
    assert rows == saved(own, "wide")
    paths = ["/srv/d00001", "/srv/d00001/file0008999.dat", "/srv/d00001/nothing"]
    queries = [f"c:wide:b:1:p:{path}" for path in paths]
    hits = broker.metrics()["memory_hits"]
    assert [reply.data for reply in stack.client(broker.admin).batch(queries)] == own.ask_all(
        queries
    )
    assert broker.metrics()["memory_hits"] == hits + 3


@pytest.mark.parametrize(
    ("client", "params", "status", "cause"),
    [
        ("seed", {"backup": 1, "path": "/nowhere"}, "not_found", "has no /nowhere"),
        ("seed", {"backup": 9}, "not_found", "Backup not found"),
        ("nobody", {"backup": 1}, "not_found", "Could not find client"),
        ("doubled", {"backup": 1}, "unsupported", "an index cannot hold"),
        ("seed:b:1:j:x", {"backup": 1}, "bad_query", "no colon"),
        ("", {"backup": 1}, "bad_query", "client's name"),
        ("seed", {}, "bad_query", "backup is missing"),
        ("seed", {"backup": 1.5}, "bad_query", "must be a number"),
        ("seed", {"backup": 1, "path": "a\0"}, "bad_query", "without NUL"),
        ("seed", {"backup": 1, "depth": 2}, "bad_query", 'no parameter named "depth"'),
        ("seed", b'{"backup":1,"backup":2}', "bad_query", "given twice"),
        ("seed", b"[1", "bad_query", "a JSON object"),
    ],
)
def test_what_cannot_be_walked_names_the_cause(broker, client, params, status, cause):
    rows, end = walk(broker, client, params)
    assert (rows, end["status"]) == ([], status)
    assert cause in end["text"]


def test_backup_that_has_only_just_been_made_is_walked(lab, broker):
    lab.backup("seed")
    rows, end = walk(broker, "seed", {"backup": 2})
    assert (end["status"], rows[-1]["path"]) == ("ok", f"{lab.data}/seed/docs/notes.txt")


def test_manifest_that_is_cut_short_is_neither_walked_nor_kept(lab, broker):
    manifest = lab.manifest("copied")
    whole = manifest.read_bytes()
    manifest.write_bytes(gzip.compress(b""))
    rows, end = walk(broker, "copied", {"backup": 1})
    assert (rows, end["status"]) == ([], "burp_error")
    assert "is being copied" in end["text"]
    manifest.write_bytes(whole)
    assert len(walk(broker, "copied", {"backup": 1})[0]) == 102


def test_stream_stops_at_its_window_and_is_let_go_when_it_stays_idle(broker):
    walk(broker, "wide", {"backup": 1, "path": "/srv/d00000/file0000000.dat"})  # it is indexed
    with Peer(broker.admin) as peer:
        open_walk(peer.greet(), "wide", {"backup": 1}, window=1000, timeout_ms=1500)
        assert 1000 <= len(peer.receive()["payload"]) < 1200
        assert broker.metrics()["held_bytes"] > 0
        assert peer.ask("query", id=2, query=b"c:seed")["status"] == "ok"
        end = peer.receive()
    assert (end["id"], end["status"]) == (1, "timeout")
    broker.wait_for_metrics(held_bytes=0)


def test_reload_that_trades_memory_for_max_index_files_lifts_a_refusal(lab, stack):
    broker = stack.broker(pool=1, max_index_files=10, memory=8 << 20, **lab.worker_settings)
    _, end = walk(broker, "wide", {"backup": 1})
    assert (end["status"], "max_index_files" in end["text"]) == ("too_large", True)
    broker.reload(max_index_files=10 + 100_000, memory=(8 << 20) - 100_000)
    wait_for("the index", lambda: walk(broker, "wide", {"backup": 1})[1]["status"] == "ok")


def test_one_callers_unread_streams_take_only_its_share_of_max_held(lab, stack):
    broker = stack.broker(pool=2, max_held="1M", **lab.worker_settings)
    with Peer(broker.admin) as peer:
        open_walk(peer.greet(), "wide", {"backup": 1}, window=1)
        assert peer.receive()["type"] == "chunk"
        open_walk(peer, "tree", {"backup": 1}, id=2)
        end = peer.receive()
        assert (end["status"], "its share" in end["text"]) == ("busy", True)
        assert walk(broker, "tree", {"backup": 1})[1]["status"] == "ok"
        peer.send("cancel", id=1)
        open_walk(peer, "tree", {"backup": 1}, id=3)
        assert next(m for m in iter(peer.receive, None) if m["id"] == 3)["type"] == "chunk"


def test_line_of_index_builds_takes_turns_with_a_small_query_on_an_only_child(stack):
    with Lab() as lab:
        names = lab.fleet(8, 1)
        broker = stack.broker(pool=1, **lab.worker_settings).wait_ready()
        with Peer(broker.admin) as peer:
            peer.greet()
            for number, name in enumerate(names, 1):
                open_walk(peer, name, {"backup": 1}, id=number)
            assert peer.receive()["type"] == "chunk"
            peer.send("query", id=9, query=b"c:seed")
            ends = []
            while len(ends) < 9:
                message = peer.receive()
                ends += [message["id"]] if message["type"] == "reply" else []
        assert ends.index(9) < 6
