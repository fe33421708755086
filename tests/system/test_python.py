"""The Python package's calls, and how they fail."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import burpmq
import pytest
from burpmq import _message
from lab.host import SOURCE, wait_for
from lab.scripted_burp import large_reply, standard_reply
from lab.wire import Peer

VECTORS = json.loads((SOURCE / "proto/vectors.json").read_text())
STATUSES = {
    "not_found": burpmq.NotFound,
    "bad_query": burpmq.BadQuery,
    "denied": burpmq.Denied,
    "busy": burpmq.Busy,
    "timeout": burpmq.Timeout,
    "unavailable": burpmq.Unavailable,
    "burp_error": burpmq.BurpError,
    "too_large": burpmq.TooLarge,
    "unsupported": burpmq.Unsupported,
    "cancelled": burpmq.Cancelled,
    "from_the_future": burpmq.Error,
}


def each_vector(kind):
    return pytest.mark.parametrize("vector", VECTORS[kind], ids=lambda vector: vector["name"])


def header_of(vector):
    return {
        name: bytes.fromhex(value["bin"]) if isinstance(value, dict) else value
        for name, value in vector["header"].items()
    }


@each_vector("exact")
def test_header_is_written_and_read_as_the_vector_has_it(vector):
    assert _message.encode(header_of(vector)).hex() == vector["hex"]
    assert _message.decode(bytes.fromhex(vector["hex"])) == header_of(vector)


@each_vector("tolerated")
def test_unusual_header_is_read(vector):
    assert _message.decode(bytes.fromhex(vector["hex"])) == header_of(vector)


@each_vector("malformed")
def test_malformed_header_is_refused(vector):
    with pytest.raises(ValueError):  # noqa: PT011, since most of the words are msgpack's
        _message.decode(bytes.fromhex(vector["hex"]))


@pytest.fixture
def client(service):
    with burpmq.Client(service.admin) as client:
        yield client


@pytest.fixture
def by_hand(stack):
    """A client, a thread for its calls, and a worker for which the test speaks."""
    broker = stack.broker(pool=0)
    with Peer(broker.add_key("w", "worker")) as worker, ThreadPoolExecutor(1) as thread:
        worker.greet("worker", server="default", ready=1)
        yield burpmq.Client(broker.admin), thread, worker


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


def test_batch_is_pipelined_and_keeps_its_order_when_replies_come_backwards(by_hand):
    client, thread, worker = by_hand
    queries = [f"c:client{n}" for n in range(20)]
    replies = thread.submit(client.batch, queries)
    for request in reversed([worker.receive("query") for _ in queries]):
        worker.reply(request, json.dumps(request["query"].decode()).encode())
    assert replies.result() == queries


def test_batch_may_exceed_the_window_and_its_replies_the_credit(stack, scripted):
    broker = stack.broker(pool=2, max_in_flight=4, max_unread="256K", **scripted.settings)
    queries = [f"c:client{n}" for n in range(200)]
    large = queries[::40]
    scripted.inflate(1500, *large)
    assert burpmq.Client(broker.admin).batch(queries) == [
        json.loads(b"".join(large_reply(q, 1500)) if q in large else standard_reply(q))
        for q in queries
    ]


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


def test_options_reach_the_worker_and_hold_for_one_call(by_hand):
    client, thread, worker = by_hand

    def request_for(query, **options):
        answer = thread.submit(client.query, query, **options)
        worker.reply(request := worker.receive("query"), b"{}")
        assert answer.result() == {}
        return request.get("priority"), request.get("max_age_ms"), request["timeout_ms"] / 1000

    given = {"priority": "background", "max_age": 0, "timeout": 900}
    assert request_for("c:x", **given) == ("background", None, pytest.approx(900, abs=10))
    assert request_for("c:x") == (None, 2000, pytest.approx(30, abs=10))
    assert request_for("c:x:b:1:p:/") == (None, 2000, pytest.approx(300, abs=10))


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


def test_deadline_ends_only_what_is_late_and_the_late_reply_goes_to_nobody(stack, scripted):
    client = burpmq.Client(stack.broker(pool=2, **scripted.settings).wait_ready().admin)
    scripted.hold("c:late")
    late, prompt = client.batch(["c:late", "c:prompt"], return_exceptions=True, timeout=2)
    assert isinstance(late, burpmq.Timeout)
    assert prompt == json.loads(standard_reply("c:prompt"))
    wait_for("the late query", lambda: scripted.held("c:late"))
    scripted.release()
    assert client.query_raw("c:next") == standard_reply("c:next")


@pytest.mark.parametrize(("status", "kind"), STATUSES.items())
def test_status_is_raised_as_its_own_class_which_survives_pickling(by_hand, status, kind):
    client, thread, worker = by_hand
    answer = thread.submit(client.query, "c:x")
    while not answer.done():
        if (request := worker.poll(0.02)) and request["type"] == "query":
            worker.refuse(request, status, "the cause ☃")
    for error in (answer.exception(), pickle.loads(pickle.dumps(answer.exception()))):
        assert (type(error), error.status, str(error)) == (kind, status, "the cause ☃")
