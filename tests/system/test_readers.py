"""Large replies, and callers that read them slowly or not at all."""

import collections

import pytest
from lab.scripted_burp import large_reply, standard_reply
from lab.wire import Peer

KB = 1024
CHUNK = 256 * KB
MAX_UNREAD = 512 * KB
LARGE = 1024  # kilobytes


class Reader:
    """A raw caller, which gives credit only when it is told to."""

    def __init__(self, peer):
        self.peer = peer.greet()
        self.data = collections.defaultdict(bytes)
        self.ends = {}  # each request's status, in the order in which they ended
        self.unpaid = 0

    def ask(self, id_, query, timeout_ms=120_000):
        self.peer.send("query", id=id_, query=query.encode(), timeout_ms=timeout_ms)

    def read(self):
        reply = self.peer.receive("reply")
        id_, payload = reply["id"], reply.get("payload", b"")
        assert id_ not in self.ends
        assert len(payload) <= CHUNK
        if reply["status"] == "ok":
            assert reply.get("offset", 0) == len(self.data[id_])
            self.data[id_] += payload
            self.unpaid += len(payload)
        if reply["status"] != "ok" or len(self.data[id_]) == reply["size"]:
            self.ends[id_] = reply["status"]

    def stall(self):
        """Reads all that comes without credit."""
        while self.unpaid < MAX_UNREAD:
            self.read()

    def read_until_ended(self, *ids):
        while not self.ends.keys() >= {*ids}:
            self.peer.send("credit", bytes=self.unpaid)
            self.unpaid = 0
            self.read()


@pytest.fixture
def broker(stack, scripted):
    return stack.broker(pool=2, max_unread=MAX_UNREAD, **scripted.settings).wait_ready()


@pytest.fixture
def reader(broker):
    with Peer(broker.admin) as peer:
        yield Reader(peer)


def ask_large(reader, scripted, count, kilobytes=LARGE, **options):
    """Returns the queries by id."""
    queries = {id_: f"c:large{id_}:b:1:p:*" for id_ in range(1, count + 1)}
    scripted.inflate(kilobytes, *queries.values())
    for id_, query in queries.items():
        reader.ask(id_, query, **options)
    return queries


def test_reply_of_many_chunks_from_real_burp_is_exact(bare, client):
    expected = bare.ask("c:big:b:1:p:*")
    assert len(expected) > 3 * CHUNK
    for reply in client.batch(["c:big:b:1:p:*"] * 4):
        assert reply.data == expected


def test_stalled_reader_costs_little_delays_nobody_and_loses_nothing(
    stack, scripted, broker, reader
):
    queries = ask_large(reader, scripted, 40)
    reader.stall()
    metrics = broker.wait_for_metrics(queued=0, children_busy=0)
    assert LARGE * KB < metrics["held_bytes"] < 11 * LARGE * KB
    assert len(scripted.asked("c:large")) <= 10

    other = stack.client(broker.admin, max_age=0)
    assert other.query("c:small").data == standard_reply("c:small")
    assert other.query(queries[40]).data == b"".join(large_reply(queries[40], LARGE))

    reader.peer.send("status", id=99)  # its answer follows all that the worker has sent
    assert reader.peer.receive()["id"] == 99
    assert reader.unpaid < MAX_UNREAD + CHUNK

    reader.read_until_ended(*queries)
    for id_, query in queries.items():
        assert reader.data[id_] == b"".join(large_reply(query, LARGE))
    broker.wait_for_metrics(held_bytes=0)


@pytest.mark.parametrize("large_ones", [1, 20])
def test_small_query_is_not_stuck_behind_large_replies_on_its_connection(
    scripted, broker, reader, large_ones
):
    ask_large(reader, scripted, large_ones, kilobytes=4 * LARGE)
    reader.stall()
    broker.wait_for_metrics(queued=0, children_busy=0)
    reader.ask(99, "c:small")
    assert reader.peer.ask("status", id=100)["id"] == 100
    broker.wait_for_metrics(queued=0, children_busy=0)
    reader.read_until_ended(99)
    assert reader.data[99] == standard_reply("c:small")
    assert list(reader.ends) == [99]


def test_stalled_reader_leaves_room_in_max_held_for_others(stack, scripted):
    broker = stack.broker(pool=2, max_unread=MAX_UNREAD, max_held="8M", **scripted.settings)
    with Peer(broker.wait_ready().admin) as peer:
        reader = Reader(peer)
        queries = ask_large(reader, scripted, 20, kilobytes=2 * LARGE)
        reader.stall()
        broker.wait_for_metrics(queued=0, children_busy=0)
        assert stack.client(broker.admin).query(queries[20]).status == "ok"


def test_replies_that_are_never_read_are_let_go_at_their_deadline(scripted, broker, reader):
    queries = ask_large(reader, scripted, 12, timeout_ms=2000)
    while len(reader.ends) < len(queries):
        reader.read()
    assert set(reader.ends.values()) == {"timeout"}
    broker.wait_for_metrics(held_bytes=0, queued=0)
    reader.ask(99, "c:small")
    reader.read_until_ended(99)
    assert reader.data[99] == standard_reply("c:small")


def test_cancelled_replies_make_way_for_the_callers_others(scripted, broker, reader):
    *cancelled, kept = queries = ask_large(reader, scripted, 20)
    reader.stall()
    broker.wait_for_metrics(queued=0, children_busy=0)
    for id_ in cancelled:
        reader.peer.send("cancel", id=id_)
    reader.read_until_ended(*queries)
    assert reader.ends == {**dict.fromkeys(cancelled, "cancelled"), kept: "ok"}
    assert reader.data[kept] == b"".join(large_reply(queries[kept], LARGE))
