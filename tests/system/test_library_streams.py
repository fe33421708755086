"""libburpmq's calls and streams, against a broker whose every message the test chooses."""

import os
import select

import msgpack
import pytest
import zmq
from lab.host import free_port, wait_for
from zmq.utils import z85

WALK = ("walk", "web1", {"backup": 1})


def key_pair():
    return [z85.decode(key) for key in zmq.curve_keypair()]


class ScriptedBroker:
    """Greets one client, and otherwise sends only what it is told to."""

    def __init__(self):
        self.features = "call"
        self.inbox = []
        self.endpoint = f"tcp://127.0.0.1:{free_port()}"
        self.public_key, secret_key = key_pair()
        self.socket = zmq.Context.instance().socket(zmq.ROUTER)
        self.socket.linger = 0
        self.socket.curve_server, self.socket.curve_secretkey = True, secret_key
        self.socket.bind(self.endpoint)

    def send(self, type_, payload=b"", **fields):
        header = msgpack.packb({"type": type_, **fields})
        self.socket.send_multipart([self.route, header, *([payload] if payload else [])])

    def send_chunks(self, id_, *chunks, offset=0):
        for chunk in chunks:
            self.send("chunk", chunk, id=id_, offset=offset)
            offset += len(chunk)

    def serve(self):
        while self.socket.poll(0):
            self.route, header, *payload = self.socket.recv_multipart()
            message = {**msgpack.unpackb(header), "payload": b"".join(payload)}
            if message["type"] == "hello":
                self.send("welcome", version=1, window=8, max_request=300, features=self.features)
            elif message["type"] == "ping":
                self.send("pong")
            self.inbox.append(message)

    def take(self, type_):
        taken = [message for message in self.inbox if message["type"] == type_]
        self.inbox = [message for message in self.inbox if message["type"] != type_]
        return taken


class Scene:
    """A handle and its brokers, all driven from the test's thread."""

    def __init__(self, stack, brokers):
        self.brokers, self.broker = brokers, brokers[0]
        public_key, secret_key = key_pair()
        text = "[Credentials]\nformat = 1\n"
        text += f"public_key = {public_key.hex()}\nsecret_key = {secret_key.hex()}\n"
        for number, broker in enumerate(brokers, 1):
            text += f"[Broker {number}]\nendpoint = {broker.endpoint}\n"
            text += f"public_key = {broker.public_key.hex()}\n"
        (stack.dir / "creds").touch(0o600)
        (stack.dir / "creds").write_text(text)
        self.client = stack.client(stack.dir / "creds")
        # Reading a stream that never gets a chunk lets the library work, and takes nothing.
        self.silent = self.client.submit_stream("walk")
        wait_for("a call", lambda: self.step() or any(b.take("call") for b in brokers))

    def step(self):
        assert self.client.stream_read(self.silent, 0) is None
        for broker in self.brokers:
            broker.serve()

    def expect(self, type_, broker=None):
        return wait_for(type_, lambda: self.step() or (broker or self.broker).take(type_))

    def sync(self, broker=None):
        """Returns once each side has read all that the other had to send."""
        for _ in range(2):
            (broker or self.broker).send("ping")
            self.expect("pong", broker)

    def open(self, *call, **options):
        id_ = self.client.submit_stream(*(call or WALK), **options)
        self.expect("call")
        return id_

    def lose_connection(self):
        self.broker.take("hello")
        self.broker.send("bye", status="unavailable", text="going away")
        self.expect("hello")
        self.sync()


@pytest.fixture
def brokers():
    brokers = [ScriptedBroker(), ScriptedBroker()]
    yield brokers
    for broker in brokers:
        broker.socket.close()


@pytest.fixture
def scene(stack, brokers):
    return Scene(stack, brokers[:1])


def test_call_carries_its_method_client_and_parameters(scene):
    assert scene.broker.take("hello")[0]["features"] == "call"
    id_ = scene.client.submit_call("novel", b"caf\xe9", b'{"a":"\xff"}', tag=7)
    (call,) = scene.expect("call")
    assert (call["method"], call["client"], call["payload"]) == (
        "novel",
        b"caf\xe9",
        b'{"a":"\xff"}',
    )
    assert "window" not in call
    assert 20_000 < call["timeout_ms"] <= 30_000
    scene.broker.send("reply", b"{}", id=id_, status="ok", size=2)
    reply = scene.client.receive()
    assert (reply.id, reply.tag, reply.is_chunk, reply.json()) == (id_, 7, False, {})


def test_stream_asks_for_a_window_and_the_methods_idle_limit(scene):
    scene.client.submit_stream(*WALK)
    (call,) = scene.expect("call")
    assert (call["window"], call["timeout_ms"]) == (2**20, 299_950)


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        (("",), "bad_query", "the method must be"),
        (("m" * 100_000,), "bad_query", "the method must be"),
        (("walk", "c" * 200, b" " * 101), "too_large", "301 bytes, and the broker's max_request"),
    ],
    ids=["no method", "long method", "long parameters"],
)
def test_bad_call_fails_without_being_sent(scene, call, status, cause):
    reply = scene.client.call(*call)
    assert reply.status == status
    assert cause in reply.message
    scene.sync()
    assert not scene.broker.take("call")


def test_connection_credit_is_given_on_arrival_and_stream_credit_on_reading(scene):
    id_ = scene.open()
    scene.broker.send_chunks(id_, b"a" * 100_000, b"", b"b" * 50_000)
    scene.sync()
    assert [(c.get("id"), c["bytes"]) for c in scene.broker.take("credit")] == [(None, 150_000)]
    assert scene.client.stream_read(id_).data == b"a" * 100_000
    scene.sync()
    assert [(c.get("id"), c["bytes"]) for c in scene.broker.take("credit")] == [(id_, 100_000)]
    assert scene.client.stream_read(id_).data == b"b" * 50_000


def test_one_loop_on_the_descriptor_reads_several_streams(scene):
    first, second = scene.open(tag=1), scene.open(tag=2)
    scene.broker.send_chunks(first, b"a")
    scene.broker.send_chunks(second, b"x")
    scene.broker.send_chunks(first, b"b", offset=1)
    scene.broker.send("reply", id=first, status="ok")
    got = []
    while len(got) < 4:
        assert select.select([scene.client], [], [], 60)[0]
        while reply := scene.client.poll():
            got.append((reply.id, reply.tag, reply.is_chunk, reply.data))
    assert got == [
        (first, 1, True, b"a"),
        (second, 2, True, b"x"),
        (first, 1, True, b"b"),
        (first, 1, False, b""),
    ]
    assert scene.client.stream_read(first) is None


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"type_": "reply", "status": "ok"}, "ok"),
        ({"type_": "reply", "status": "burp_error", "text": "no"}, "burp_error"),
        ({"type_": "reply", "status": "unavailable", "text": "no"}, "unavailable"),
        ({"type_": "reply", "status": "ok", "size": 1, "payload": b"c"}, "unavailable"),
        ({"type_": "chunk", "offset": 0, "payload": b"a"}, "unavailable"),
        ({"type_": "chunk", "offset": 3, "payload": b"d"}, "unavailable"),
        ({"type_": "bye", "status": "unavailable", "text": "no"}, "unavailable"),
    ],
    ids=["ok", "failure", "worker lost", "whole reply", "restart", "gap", "broker lost"],
)
def test_chunks_come_before_the_end_and_are_never_repeated(scene, fields, status):
    id_ = scene.open()
    scene.broker.send_chunks(id_, b"a", b"b")
    scene.broker.send(id=id_, **fields)
    reply = scene.client.drain(id_)
    assert (reply.data, reply.status) == (b"ab", status)


@pytest.mark.parametrize("ended", [False, True])
def test_cancel_drops_unread_chunks_and_so_never_ends_in_ok(scene, ended):
    id_ = scene.open()
    scene.broker.send_chunks(id_, b"a", b"b")
    if ended:
        scene.broker.send("reply", id=id_, status="ok")
    scene.sync()
    scene.client.cancel(id_)
    reply = scene.client.receive()
    assert (reply.status, reply.is_chunk) == ("cancelled", False)
    scene.sync()
    assert [cancel["id"] for cancel in scene.broker.take("cancel")] == [id_] * (not ended)


def test_idle_limit_runs_only_while_nothing_is_buffered(scene):
    scene.client.set(timeout=1)
    buffered = scene.client.submit_stream(*WALK)
    scene.broker.send_chunks(buffered, b"a")
    idle = scene.client.submit_stream(*WALK)
    assert scene.client.drain(idle).status == "timeout"
    scene.broker.send_chunks(buffered, b"b", offset=1)
    reply = scene.client.drain(buffered)
    assert (reply.data, reply.status) == (b"ab", "timeout")


def test_empty_chunks_keep_a_stream_open(scene):
    scene.client.set(timeout=1)
    busy, idle = scene.client.submit_stream(*WALK), scene.client.submit_stream(*WALK)
    while not scene.client.stream_read(idle, 0.05):
        scene.broker.send_chunks(busy, b"")
    scene.broker.send("reply", id=busy, status="ok")
    assert scene.client.stream_read(busy).status == "ok"


def test_only_what_is_safe_to_repeat_is_sent_again_after_a_lost_connection(scene):
    fresh, begun = scene.open(), scene.open()
    unknown = scene.client.submit_call("novel")
    known = scene.client.submit_call("versions")
    scene.broker.send_chunks(fresh, b"")
    scene.broker.send_chunks(begun, b"a")
    scene.sync()
    scene.broker.take("call")
    scene.lose_connection()
    assert [call["id"] for call in scene.broker.take("call")] == [scene.silent, fresh, known]
    assert scene.client.drain(begun).status == "unavailable"
    reply = scene.client.receive()
    assert (reply.id, reply.status) == (unknown, "unavailable")
    assert "going away" in reply.message


def test_unknown_method_is_not_offered_to_a_second_broker(stack, brokers):
    scene = Scene(stack, brokers)
    for broker in brokers:
        wait_for("hello", lambda b=broker: scene.step() or hasattr(b, "route"))
        scene.sync(broker)
    id_ = scene.client.submit_call("novel")
    assert "no_wait" not in scene.expect("call")[0]
    scene.broker.send("reply", id=id_, status="unavailable", text="the worker was lost")
    assert scene.client.receive().message == "the worker was lost"


def test_call_passes_over_a_broker_that_is_too_old(stack, brokers):
    brokers[0].features = ""
    scene = Scene(stack, brokers)
    scene.client.submit_stream(*WALK)
    assert scene.expect("call", brokers[1])
    assert not brokers[0].take("call")


def test_stream_fails_after_fork_and_goes_on_in_the_parent(scene):
    id_ = scene.open()
    scene.broker.send_chunks(id_, b"a")
    scene.sync()
    if (pid := os.fork()) == 0:
        reply = scene.client.drain(id_)
        scene.client.close()
        os._exit(0 if reply.status == "unavailable" and "fork" in reply.message else 1)
    assert os.waitpid(pid, 0)[1] == 0
    scene.broker.send("reply", id=id_, status="ok")
    assert scene.client.drain(id_).data == b"a"
