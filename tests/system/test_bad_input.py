"""Whatever a peer sends, it gets a status or loses its connection, and nobody else notices."""

import contextlib
import socket

import msgpack
import pytest
import zmq
from lab.host import free_port
from lab.stack import Stack
from lab.wire import Peer, read_credentials
from zmq.utils import z85

MALFORMED = {
    "empty": [b""],
    "not msgpack": [b"\xc1"],
    "not a map": [msgpack.packb(["query", 1])],
    "no type": [msgpack.packb({"id": 1})],
    "cut short": [msgpack.packb({"type": "query", "id": 1, "query": b"c:"})[:-1]],
    "bytes after the end": [msgpack.packb({"type": "ping"}) + b"\0"],
    "key that is a number": [msgpack.packb({"type": "ping", 1: 2})],
    "id that is text": [msgpack.packb({"type": "query", "id": "1", "query": b"c:"})],
    "negative timeout": [msgpack.packb({"type": "query", "id": 1, "timeout_ms": -1})],
    "claims four billion pairs": [b"\xdf\xff\xff\xff\xff"],
    "deeply nested": [b"\x82\xa4type\xa4ping\xa1x" + b"\x91" * 10000 + b"\0"],
    "header over 64 KB": [msgpack.packb({"type": "ping", "x": bytes(70000)})],
    "three frames": [msgpack.packb({"type": "ping"}), b"a", b"b"],
}

BAD_QUERIES = [
    b"",
    b" ",
    b"garbage",
    b"j:pretty-print-on",
    b"j:peer_version=1",
    b"c:seed:j:pretty-print-on",
    b"c:seed:b:1:j:response-markers-off",
    b"c:\nj:pretty-print-on",
    b"c:seed\0",
    b"c::b:1",
    b"c:seed:b:0",
    b"c:seed:b:1x",
    b"c:seed:b:99999999999999999999",
    b"c:seed:b:1:l:../../timestamp",
    b"c:seed:b:1:p:*.txt",
]


@pytest.fixture(autouse=True)
def _nobody_else_notices(service, client):
    children = service.burp_pids()
    expected = client.set(max_age=0).query("c:seed")
    assert expected.status == "ok"
    yield
    assert {reply.data for reply in client.batch(["c:seed"] * 4)} == {expected.data}
    assert service.burp_pids() == children


@pytest.fixture
def stranger(service):
    """A connection with a good key, which has not said hello."""
    with Peer(service.admin) as peer:
        yield peer


@pytest.fixture
def peer(stranger):
    return stranger.greet()


@pytest.fixture(scope="module")
def spare(tmp_path_factory):
    """A broker with no worker, a client's key, and the key of a worker for `paris`."""
    with Stack(tmp_path_factory.mktemp("spare")) as stack:
        broker = stack.broker(pool=0)
        keys = {"client": broker.add_key("c"), "worker": broker.add_key("w", "worker", ["paris"])}
        yield broker, {**keys, "admin": broker.admin}


def outcome(message):
    assert message["text"]
    return message["type"], message["status"]


def assert_is_served_no_more(peer):
    assert peer.ask("query", id=99, query=b"c:")["type"] == "bye"


@pytest.mark.parametrize("frames", MALFORMED.values(), ids=MALFORMED)
def test_malformed_message_ends_the_conversation(peer, frames):
    peer.send_frames(*frames)
    assert outcome(peer.receive()) == ("bye", "bad_query")
    assert_is_served_no_more(peer)


def test_malformed_message_is_no_greeting(stranger):
    for frames in MALFORMED.values():
        stranger.send_frames(*frames)
        assert outcome(stranger.receive()) == ("bye", "bad_query")


def test_oversized_frame_closes_the_connection(peer):
    peer.send("query", bytes(1 << 20), id=1, query=b"c:")
    assert peer.is_cut_off()


def test_oversized_query_is_too_large_and_names_the_limit(peer):
    reply = peer.ask("query", id=1, query=b"c:seed:b:1:p:/" + b"x" * 40000)
    assert outcome(reply) == ("reply", "too_large")
    assert "max_request" in reply["text"]


def test_longest_query_allowed_does_no_harm_to_a_child(client):
    query = "c:seed:b:1:p:/".ljust(30 * 1024, "x")
    assert client.query(query).json()["clients"][0]["backups"][0]["browse"]["entries"] == []


@pytest.mark.parametrize("type_", ["query", "status", "credit", "reply", "ping"])
def test_nothing_is_taken_before_hello(stranger, type_):
    answer = stranger.ask(type_, id=1, query=b"c:")
    assert outcome(answer) == ("bye", "bad_query")
    assert "hello" in answer["text"]


def test_second_hello_ends_the_conversation(peer):
    assert outcome(peer.ask("hello", version=1, role="client")) == ("bye", "bad_query")
    assert_is_served_no_more(peer)


@pytest.mark.parametrize("hello", [{"role": "client"}, {"version": 1, "role": "king"}])
def test_hello_without_a_known_version_or_role_is_unsupported(stranger, hello):
    assert outcome(stranger.ask("hello", **hello)) == ("bye", "unsupported")


def test_peer_from_the_future_is_served_as_far_as_it_can_be(stranger, bare):
    assert stranger.ask("hello", version=7, role="client", mood={"a": [1.5]})["version"] == 1
    reply = stranger.ask("restore", id=1)
    assert (reply["id"], *outcome(reply)) == (1, "reply", "unsupported")
    assert stranger.ask("query", id=2, query=b"c:seed", shade=3)["payload"] == bare.ask("c:seed")


def test_needless_cancel_and_credit_and_vast_times_are_harmless(peer):
    most = 2**64 - 1
    peer.send("cancel", id=5)
    peer.send("credit", bytes=most)
    reply = peer.ask("query", id=most, query=b"c:seed", timeout_ms=most, max_age_ms=most)
    assert (reply["id"], reply["status"]) == (most, "ok")


def test_bad_queries_are_refused_and_reach_no_child(service, peer):
    before = service.metrics()["burp_queries"]
    for number, query in enumerate(BAD_QUERIES, 1):
        reply = peer.ask("query", id=number, query=query)
        assert (reply["id"], *outcome(reply)) == (number, "reply", "bad_query"), query
    assert service.metrics()["burp_queries"] == before


@pytest.mark.parametrize("path", ["/x:j:pretty-print-on", "/\nj:pretty-print-on"])
def test_command_inside_a_path_is_only_a_name(client, path):
    reply = client.query(f"c:client0002:b:1:p:{path}")
    browse = reply.json()["clients"][0]["backups"][0]["browse"]
    assert browse == {"directory": path, "entries": []}


def test_caller_that_leaves_in_the_middle_of_a_reply_leaves_nothing_held(service, peer):
    chunk = peer.ask("query", id=1, query=b"c:big:b:1:p:*")
    assert len(chunk["payload"]) < chunk["size"]
    peer.close()
    service.wait_for_metrics(held_bytes=0, queued=0)


@pytest.mark.parametrize("type_", ["reply", "report", "gone", "leave"])
def test_client_cannot_send_a_workers_messages(peer, type_):
    assert outcome(peer.ask(type_, id=1, status="ok", caller=1)) == ("bye", "denied")
    assert_is_served_no_more(peer)


@pytest.mark.parametrize(
    ("key", "role", "server"),
    [
        ("client", "worker", "paris"),
        ("admin", "worker", "paris"),
        ("worker", "client", ""),
        ("worker", "worker", "lyon"),
        ("worker", "worker", 'pa"ris'),
    ],
)
def test_key_is_held_to_its_role_and_servers(spare, key, role, server):
    _, keys = spare
    with Peer(keys[key]) as peer:
        assert outcome(peer.ask("hello", version=1, role=role, server=server)) == ("bye", "denied")


def test_worker_cannot_make_requests(spare):
    _, keys = spare
    with Peer(keys["worker"]) as worker:
        worker.greet("worker", server="paris", ready=1)
        assert outcome(worker.ask("query", id=1, query=b"c:")) == ("bye", "denied")


def test_request_of_a_worker_that_sends_rubbish_goes_to_another(spare):
    _, keys = spare
    with Peer(keys["worker"]) as bad, Peer(keys["worker"]) as good, Peer(keys["client"]) as caller:
        caller.greet()
        bad.greet("worker", server="paris", ready=1)
        caller.send("query", id=1, query=b"c:x", server="paris")
        stolen = bad.receive("query")
        good.greet("worker", server="paris", ready=1)
        good.reply(stolen, b"[]")  # not its to answer
        assert good.ask("ping")["type"] in ("credit", "pong")
        bad.send_frames(b"\xc1")
        good.reply(good.receive("query"), b"{}")
        assert caller.receive()["payload"] == b"{}"


@pytest.mark.parametrize("data", [b"GET / HTTP/1.1\r\n\r\n" * 10, b"\xff" * 4096])
def test_what_is_not_zeromq_is_cut_off(service, data):
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as raw:
        raw.sendall(data)
        with raw.makefile("rb") as answer, contextlib.suppress(ConnectionResetError):
            assert len(answer.read()) <= 64  # at most ZeroMQ's greeting, and then the end


def test_connection_without_encryption_gets_no_answer(service):
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger = 0
        with plain.get_monitor_socket(zmq.EVENT_DISCONNECTED) as ends:
            plain.connect(service.endpoint)
            plain.send(msgpack.packb({"type": "hello", "version": 1, "role": "client"}))
            assert ends.poll(30_000)
            plain.disable_monitor()
        assert not plain.poll(0)


def ask_with_changed(stack, service, section, **changes):
    credentials = read_credentials(service.admin)
    credentials[section].update(changes)
    with (stack.dir / "changed.creds").open("w") as file:
        credentials.write(file)
    return stack.client(stack.dir / "changed.creds").query("c:")


def new_key_pair():
    return [z85.decode(key).hex() for key in zmq.curve_keypair()]


def test_wrong_server_key_says_which_key_to_check(stack, service):
    reply = ask_with_changed(stack, service, "Broker 1", public_key=new_key_pair()[0])
    assert reply.status == "unavailable"
    assert "broker's public_key" in reply.message


def test_unknown_key_is_told_so(stack, service):
    public, secret = new_key_pair()
    reply = ask_with_changed(stack, service, "Credentials", public_key=public, secret_key=secret)
    assert reply.status == "denied"
    assert "does not know this key" in reply.message


def test_nobody_listening_is_told_so_with_the_address(stack, service):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    reply = ask_with_changed(stack, service, "Broker 1", endpoint=endpoint)
    assert reply.status == "unavailable"
    assert f"{endpoint}: nobody listens" in reply.message
