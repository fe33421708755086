"""What only libburpmq has of calls and streams. test_conformance.py has what all clients share."""

import os
import select

import pytest
from lab.host import wait_for
from lab.scripted_broker import ScriptedBroker, write_credentials

WALK = ("walk", "web1", {"backup": 1})


class Scene:
    """A handle that is connected to its brokers, all driven from the test's thread."""

    def __init__(self, stack, *brokers):
        self.broker = brokers[0]
        self.client = stack.client(write_credentials(stack.dir / "creds", *brokers))
        # Reading a stream that never gets a chunk lets the library work, and takes nothing.
        self.silent = self.client.submit_stream("walk")
        for broker in brokers:
            self.welcome(broker)

    def step(self):
        assert self.client.stream_read(self.silent, 0) is None

    def welcome(self, broker):
        """Returns what the library sends on the new connection."""
        wait_for("a hello", lambda: self.step() or broker.socket.poll(0))
        broker.welcome()
        return self.sync(broker)

    def sync(self, broker=None):
        """Waits until the library has read all that the broker sent. Returns what it has sent."""
        broker, messages = broker or self.broker, []
        for _ in range(2):  # a pong can leave before the requests that the same step releases
            broker.send("ping")
            while True:
                message = wait_for("a pong", lambda: self.step() or broker.poll(0.01))
                if message["type"] == "pong":
                    break
                messages.append(message)
        return messages

    def open(self, tag=0):
        """Returns the stream's id, and its call as the broker has it."""
        id_ = self.client.submit_stream(*WALK, tag=tag)
        (call,) = self.sync()
        return id_, call


@pytest.fixture
def scene(stack):
    with ScriptedBroker() as broker:
        yield Scene(stack, broker)


def test_unknown_method_has_the_default_time_limit_and_its_reply_has_its_tag(scene):
    id_ = scene.client.submit_call("novel", tag=7)
    (call,) = scene.sync()
    assert call["method"] == "novel"
    assert 20_000 < call["timeout_ms"] <= 30_000
    scene.broker.reply(call, b"{}")
    reply = scene.client.receive()
    assert (reply.id, reply.tag, reply.is_chunk, reply.json()) == (id_, 7, False, {})


@pytest.mark.parametrize("method", ["", "m" * 100_000], ids=["empty", "long"])
def test_bad_method_fails_without_being_sent(scene, method):
    reply = scene.client.call(method)
    assert reply.status == "bad_query"
    assert "the method must be" in reply.message
    assert scene.sync() == []


def test_one_loop_on_the_descriptor_reads_several_streams_and_sees_no_empty_chunk(scene):
    (first, first_call), (second, second_call) = scene.open(tag=1), scene.open(tag=2)
    scene.broker.chunk(first_call, b"a")
    scene.broker.chunk(second_call)
    scene.broker.chunk(second_call, b"x")
    scene.broker.chunk(first_call, b"b", offset=1)
    scene.broker.reply(first_call, b"")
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


@pytest.mark.parametrize("ended", [False, True])
def test_cancel_drops_unread_chunks_and_so_never_ends_in_ok(scene, ended):
    id_, call = scene.open()
    scene.broker.chunk(call, b"a")
    scene.broker.chunk(call, b"b", offset=1)
    if ended:
        scene.broker.reply(call, b"")
    scene.sync()
    scene.client.cancel(id_)
    reply = scene.client.receive()
    assert (reply.status, reply.is_chunk) == ("cancelled", False)
    assert scene.sync() == ([] if ended else [{"type": "cancel", "id": id_}])


def test_unknown_method_is_not_sent_again_after_a_lost_connection(scene):
    unknown, known = scene.client.submit_call("novel"), scene.client.submit_call("versions")
    scene.sync()
    scene.broker.send("bye", status="unavailable", text="going away")
    wait_for("the hang-up", lambda: scene.step() or scene.broker.is_cut_off(0))
    assert [call["id"] for call in scene.welcome(scene.broker)] == [scene.silent, known]
    reply = scene.client.receive()
    assert (reply.id, reply.status) == (unknown, "unavailable")
    assert "going away" in reply.message


def test_unknown_method_is_not_offered_to_a_second_broker(stack):
    with ScriptedBroker() as broker, ScriptedBroker() as spare:
        scene = Scene(stack, broker, spare)
        scene.client.submit_call("novel")
        (call,) = scene.sync()
        assert "no_wait" not in call
        broker.refuse(call, "unavailable", "the worker was lost")
        assert scene.client.receive().message == "the worker was lost"
        assert scene.sync(spare) == []


def test_stream_fails_after_fork_and_goes_on_in_the_parent(scene):
    id_, call = scene.open()
    scene.broker.chunk(call, b"a")
    scene.sync()
    if (pid := os.fork()) == 0:
        reply = scene.client.drain(id_)
        scene.client.close()
        os._exit(0 if reply.status == "unavailable" and "fork" in reply.message else 1)
    assert os.waitpid(pid, 0)[1] == 0
    scene.broker.reply(call, b"")
    assert scene.client.drain(id_).data == b"a"
