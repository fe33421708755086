"""The Python package's calls, and how they fail. test_conformance.py has the protocol."""

import json
import os
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import burpmq
import pytest
from burpmq import _methods
from burpmq._core import message
from burpmq._core.call import Stream
from burpmq._errors import error_for
from lab.host import SOURCE
from lab.scripted_broker import ScriptedBroker, rows, write_credentials

VECTORS = json.loads((SOURCE / "proto/vectors.json").read_text())


def each_vector(kind):
    return pytest.mark.parametrize("vector", VECTORS[kind], ids=lambda vector: vector["name"])


def header_of(vector):
    return {
        name: bytes.fromhex(value["bin"]) if isinstance(value, dict) else value
        for name, value in vector["header"].items()
    }


@each_vector("exact")
def test_header_is_written_and_read_as_the_vector_has_it(vector):
    assert message.encode(header_of(vector)).hex() == vector["hex"]
    assert message.decode(bytes.fromhex(vector["hex"])) == header_of(vector)


@each_vector("tolerated")
def test_unusual_header_is_read(vector):
    assert message.decode(bytes.fromhex(vector["hex"])) == header_of(vector)


@each_vector("malformed")
def test_malformed_header_is_refused(vector):
    with pytest.raises(ValueError):  # noqa: PT011, since most of the words are msgpack's
        message.decode(bytes.fromhex(vector["hex"]))


@pytest.fixture
def client(service):
    with burpmq.Client(service.admin) as client:
        yield client


@pytest.mark.parametrize(
    "query",
    ["c:seed", b"c:windows:b:1:p:C:/Users/Zo\xc3\xab", "c:big:b:1:p:*", "c:awkward:b:1:p:*"],
)
def test_reply_is_burps_own(client, bare, query):
    expected = bare.ask(query)
    assert client.query_raw(query) == expected
    assert client.query(query) == json.loads(expected.decode(errors="surrogateescape"))


def test_batch_keeps_failures_in_their_places_or_raises_the_first(client, bare):
    queries = ["c:big:b:1:p:*", "c:nobody", "j:pretty-print-on", "c:seed"]
    large, missing, bad, small = client.batch(iter(queries), return_exceptions=True)
    assert [large, small] == [json.loads(bare.ask(query)) for query in queries[::3]]
    assert [type(missing), type(bad)] == [burpmq.NotFound, burpmq.BadQuery]
    with pytest.raises(burpmq.NotFound):
        client.batch(queries)
    assert client.batch([]) == []


def test_servers_and_clients_are_listed(client):
    assert client.servers() == [burpmq.Server("default", 1, 2, None)]
    clients = {each.name: each for each in client.clients()}
    assert clients["monitor"] == burpmq.BurpClient("monitor", "idle", (), None)
    assert clients["client0001"].latest.number == 3
    assert "we:ird" in clients


def test_backups_come_newest_first(client):
    backups = client.backups("client0000")
    assert [(each.number, each.finished) for each in backups] == [(3, True), (2, True), (1, True)]
    assert backups[2].time == datetime(2023, 11, 15, 22, 13, 20, tzinfo=timezone.utc)
    assert "backup_stats" in backups[0].logs
    assert client.backups("monitor") == []


def test_latest_backup_is_not_one_that_failed(stack, scripted):
    backups = [
        {"number": 2, "timestamp": 2, "flags": ["working"]},
        {"number": 1, "timestamp": 1, "flags": ["current"]},
    ]
    row = {"name": "web", "run_status": "idle", "labels": ["os: Linux"], "backups": backups}
    scripted.answer_clients("c:", row)
    [web] = burpmq.Client(stack.broker(pool=1, **scripted.settings).admin).clients()
    assert (web.labels, web.latest.number) == (("os: Linux",), 1)


def test_backup_stats_count_what_was_saved(client, awkward):
    stats = client.backup_stats("awkward", 1)
    assert (stats.files, stats.size, stats.warnings) == (len(awkward), len(awkward), 0)
    assert timedelta(0) <= stats.duration < timedelta(minutes=5)
    assert abs(stats.start - client.backups("awkward")[0].time) < timedelta(minutes=1)
    assert stats.received > stats.size


def test_directory_lists_what_it_holds_whatever_its_name(client, burp, awkward):
    top = burp.data / "awkward"
    entries = client.directory("awkward", 1, str(top))
    assert {entry.name: entry.is_directory for entry in entries} == dict.fromkeys(awkward, True)
    for name, file in awkward.items():
        [entry] = client.directory("awkward", 1, f"{top}/{name}")
        assert (entry.name, entry.size, entry.uid) == (file, 1, os.getuid())


def test_walk_gives_the_entries_of_directory_with_whole_paths(client, burp, awkward):
    top = f"{burp.data}/awkward"
    expected = [
        replace(entry, name=f"{parent}/{entry.name}")
        for parent in (top, *(f"{top}/{name}" for name in awkward))
        for entry in client.directory("awkward", 1, parent)
    ]
    assert Counter(client.walk("awkward", 1, top)) == Counter(expected)
    [entry] = client.walk("awkward", 1, f"{top}/caf\udce9")
    assert entry in expected
    with pytest.raises(burpmq.NotFound):
        next(client.walk("awkward", 1, f"{top}/missing"))


def test_top_directory_holds_the_root_or_the_drives(client):
    assert [entry.name for entry in client.directory("seed", 1)] == ["/"]
    assert [entry.name for entry in client.directory("windows", 1)] == ["C:", "D:"]


@pytest.mark.parametrize(
    ("error", "method", "args"),
    [
        (burpmq.NotFound, "backups", ["nobody"]),
        (burpmq.NotFound, "backup_stats", ["seed", 9]),
        (burpmq.NotFound, "directory", ["seed", 9]),
        (burpmq.BadQuery, "backups", [""]),
        (burpmq.BadQuery, "backups", ["seed:b:1"]),
        (burpmq.BadQuery, "directory", ["seed", 1, "*"]),
        (burpmq.BadQuery, "walk", ["", 1]),
        (burpmq.BadQuery, "query", [""]),
        (burpmq.TooLarge, "query", ["c:" + "x" * 300_000]),
        (TypeError, "batch", ["c:seed"]),
        (TypeError, "query", [None]),
    ],
)
def test_wrong_argument_is_an_error_and_never_another_answer(client, error, method, args):
    with pytest.raises(error):
        getattr(client, method)(*args)
    assert client.backups("seed")


@pytest.mark.parametrize(
    "option",
    [{"timeout": 0}, {"max_age": -1}, {"priority": "low"}, {"server": "a b"}, {"timout": 1}],
    ids=str,
)
def test_wrong_option_is_named(client, service, option):
    [name] = option
    with pytest.raises((TypeError, ValueError), match=name):
        client.query("c:", **option)
    with pytest.raises((TypeError, ValueError), match=name):
        burpmq.Client(service.admin, **option)


def test_interactive_query_overtakes_a_background_batch(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    client, queries = burpmq.Client(broker.admin), [f"c:slow{n}" for n in range(50)]
    scripted.hold(queries[0])
    with ThreadPoolExecutor(2) as threads:
        batch = threads.submit(client.batch, queries, priority="background")
        broker.wait_for_metrics(queued=49)
        urgent = threads.submit(client.query, "c:urgent")
        broker.wait_for_metrics(queued=50)
        scripted.release()
    assert (len(batch.result()), len(urgent.result())) == (50, 1)
    assert scripted.queries().index("c:urgent") < scripted.queries().index(queries[2])


@pytest.mark.parametrize("status", ["not_found", "from_the_future"])
def test_error_keeps_its_class_status_and_text_when_pickled(status):
    error = error_for(status, "the cause ☃")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.status, str(copy)) == (type(error), status, "the cause ☃")


def test_streams_of_several_servers_take_turns_and_one_failure_cancels_the_rest(tmp_path):
    with ScriptedBroker() as broker, ThreadPoolExecutor(1) as thread:
        client = burpmq.Client(write_credentials(tmp_path / "creds", broker))
        streams = [
            client._requests.using({"server": name}).method(Stream, "walk", "web", {})
            for name in ("paris", "lyon")
        ]
        paths = client._iterate(_methods.rows(streams, lambda row: row["path"]))
        first = thread.submit(next, paths)
        broker.welcome()
        paris, lyon = broker.receive("call"), broker.receive("call")
        assert (paris["server"], lyon["server"]) == ("paris", "lyon")
        broker.chunk(lyon, rows("/l"))
        assert first.result() == "/l"
        broker.chunk(paris, rows("/p"))
        broker.refuse(lyon, "burp_error", "bad")
        assert next(paths) == "/p"
        with pytest.raises(burpmq.BurpError):
            next(paths)
        assert broker.receive("cancel")["id"] == paris["id"]
