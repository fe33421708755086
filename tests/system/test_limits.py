"""Past each limit, under a cap on memory: the refusal names the setting, and service goes on.

Refusals come while the children are held or a reader stalls, so they have waited for nothing.
"""

from pathlib import Path

import pytest
from lab.gauges import PLAIN_BUILD
from lab.host import wait_for
from lab.scripted_burp import large_reply, standard_reply
from lab.wire import Peer

CAP_MB = 256
GATE = "c:gate"


@pytest.fixture
def capped(stack, scripted):
    """Starts a broker and its worker. They are not sanitized, since ASan reserves terabytes."""
    workers = {}

    def start(**settings):
        # Each further arena of malloc's would reserve 64 MB of the cap.
        prefix = ["env", "MALLOC_ARENA_MAX=1", "prlimit", f"--as={CAP_MB << 20}"]
        settings.update(scripted.settings)
        broker = stack.broker(prefix=prefix, build=PLAIN_BUILD, pool=1, **settings).wait_ready()
        workers[broker] = broker.worker_pid()
        assert str(CAP_MB << 20) in Path(f"/proc/{workers[broker]}/limits").read_text()
        return broker

    yield start
    scripted.release()
    for broker, worker in workers.items():
        assert stack.client(broker.admin).query("c:after").data == standard_reply("c:after")
        assert broker.worker_pid() == worker
        assert broker.wait_for_metrics(held_bytes=0, queued=0)["children_started"] == 1


def assert_refused(reply, status, setting):
    assert reply["status"] == status, reply
    assert setting in reply["text"]


def jam(peer, scripted):
    scripted.hold(GATE)
    peer.send("query", id=1_000_000, query=GATE.encode(), timeout_ms=120_000)
    wait_for("the child to be held", lambda: scripted.held(GATE))


def flood(peer, count, padding=0, **fields):
    """Returns the refusals among that many browses, for which no child is free."""
    for id_ in range(1, count + 1):
        query = b"c:job:b:1:p:/%d%b" % (id_, b"x" * padding)
        peer.send("query", id=id_, query=query, timeout_ms=120_000, **fields)
    peer.send("status", id=count + 1)  # its answer follows all that the worker has sent
    refusals = []
    while (reply := peer.receive())["id"] != count + 1:
        refusals.append(reply)
    return refusals


def test_query_past_max_request_is_too_large(capped):
    with Peer(capped(max_request=300).admin) as peer:
        longest = b"c:job:b:1:p:/".ljust(300, b"x")
        assert_refused(
            peer.greet().ask("query", id=1, query=longest + b"x"), "too_large", "max_request"
        )
        assert peer.ask("query", id=2, query=longest)["status"] == "ok"


@pytest.mark.parametrize(
    ("setting", "value"), [("max_in_flight", 10), ("max_pending", "4K"), ("max_queue", "4K")]
)
def test_requests_past_a_limit_are_busy_and_the_rest_answered(capped, scripted, setting, value):
    with Peer(capped(**{setting: value}).admin) as peer:
        jam(peer.greet(), scripted)
        refusals = flood(peer, 100)
        assert 50 < len(refusals) < 100
        for reply in refusals:
            assert_refused(reply, "busy", setting)
        scripted.release()
        replies = [peer.receive() for _ in range(101 - len(refusals))]
    assert {reply["status"] for reply in replies} == {"ok"}
    assert len({reply["id"] for reply in replies + refusals}) == 101


def test_background_requests_leave_room_in_max_queue_for_interactive_ones(capped, scripted):
    with Peer(capped(max_queue="8K").admin) as peer:
        jam(peer.greet(), scripted)
        assert_refused(flood(peer, 100, priority="background")[0], "busy", "max_queue")
        peer.send("query", id=500, query=b"c:person")
        assert peer.ask("status", id=501)["id"] == 501
        scripted.release()
        while (reply := peer.receive())["id"] != 500:
            pass
        assert reply["status"] == "ok"


def test_default_limits_hold_against_more_requests_than_the_cap_has_room_for(capped, scripted):
    with Peer(capped().admin) as peer:
        jam(peer.greet(), scripted)
        refusals = flood(peer, CAP_MB * 40, padding=30_000)
    assert len(refusals) > CAP_MB * 30
    for reply in refusals:
        assert_refused(reply, "busy", "max_")


def test_caller_past_max_connections_is_busy_until_others_leave(stack, capped):
    broker = capped(max_connections=8)
    key = broker.add_key("crowd")
    wait_for("the key to work", lambda: broker.cli("status", "--creds", key).returncode == 0)
    crowd = [stack.client(key) for _ in range(12)]
    replies = [client.query("c:job") for client in crowd]
    assert (replies[0].status, replies[-1].status) == ("ok", "busy")
    assert "max_connections" in replies[-1].message
    assert crowd[0].query("c:more").status == "ok"
    assert broker.metrics()["workers"] == 1  # an administrator still gets in

    for client in crowd[:-1]:
        client.close()
    wait_for("a place to be free", lambda: crowd[-1].query("c:job").status == "ok")


@pytest.mark.parametrize("setting", ["max_reply", "max_held"])
def test_reply_that_can_never_fit_is_too_large(stack, capped, scripted, setting):
    client = stack.client(capped(**{setting: "2M"}).admin)
    scripted.inflate(2047, "c:fits")
    scripted.inflate(2048, "c:over")
    reply = client.query("c:over")
    assert (reply.status, reply.data) == ("too_large", b"")
    assert setting in reply.message
    assert client.query("c:fits").data == b"".join(large_reply("c:fits", 2047))


def test_max_held_is_busy_until_the_readers_have_gone(stack, capped, scripted):
    broker = capped(max_held="8M")
    client = stack.client(broker.admin)
    scripted.inflate(5000, "c:first", "c:second")
    with Peer(broker.admin) as stalled:
        assert stalled.greet().ask("query", id=1, query=b"c:first")["status"] == "ok"
        reply = client.query("c:second")
        assert reply.status == "busy"
        assert "max_held" in reply.message
        assert client.query("c:small").status == "ok"
    broker.wait_for_metrics(held_bytes=0)
    assert client.query("c:second").status == "ok"


def test_reply_larger_than_the_cap_is_refused(stack, capped, scripted):
    client = stack.client(capped().admin, timeout=120)
    scripted.inflate((CAP_MB + 1) * 1024, "c:vast")
    reply = client.query("c:vast")
    assert reply.status == "too_large"
    assert "max_reply" in reply.message


def test_one_callers_flood_leaves_room_in_the_queue_for_another(capped, scripted):
    broker = capped(max_queue="64K")
    with Peer(broker.admin) as greedy, Peer(broker.admin) as modest:
        jam(greedy.greet(), scripted)
        assert flood(greedy, 500)
        assert flood(modest.greet(), 1, padding=1000) == []
        scripted.release()


def test_reader_whose_replies_pile_up_in_the_broker_is_dismissed_at_max_unsent(capped, scripted):
    broker = capped(max_unsent="2M", max_unread="64M")
    scripted.inflate(40_000, "c:large")
    with Peer(broker.admin, queue=1) as peer:
        peer.greet().send("query", id=1, query=b"c:large")
        assert "max_unsent" in broker.wait_for_log("dismissed")


def test_dismissed_connection_is_closed(capped):
    with Peer(capped().admin) as peer:
        assert peer.ask("query", id=1, query=b"c:")["type"] == "bye"
        assert peer.is_cut_off()


def test_requests_for_status_have_a_window_and_can_be_cancelled(stack):
    broker = stack.broker(pool=0, max_in_flight=1)
    with Peer(broker.add_key("slow", "worker")) as worker, Peer(broker.admin) as peer:
        worker.greet("worker", server="default")  # it never reports
        peer.greet().send("status", id=1)
        peer.send("status", id=2)
        peer.send("cancel", id=1)
        assert_refused(peer.receive(), "busy", "max_in_flight")
        assert_refused(peer.receive(), "cancelled", "cancelled")


def test_worker_can_be_handed_all_that_is_pending_at_once(stack, scripted):
    broker = stack.broker(pool=0, max_in_flight=4096)
    worker = stack.worker(broker.add_key("site", "worker"), pool=1, **scripted.settings)
    broker.wait_ready(1)
    clients = [stack.client(broker.admin, max_age=60) for _ in range(6)]
    for client in clients:
        client.query("c:same").json()
    stack.worker(worker.settings["credentials"], pool=1, **scripted.settings)
    broker.wait_ready(2)
    worker.freeze()
    for client in clients:
        for _ in range(4000):
            client.submit("c:")  # all go to the oldest worker
    worker.kill()
    assert {client.receive().status for client in clients for _ in range(4000)} == {"ok"}
    assert broker.log().count("left server") == 1
