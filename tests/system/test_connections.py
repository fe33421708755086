"""A broker with thousands of connections, and with more than it has descriptors for."""

import contextlib
import socket
from collections import Counter
from pathlib import Path

import pytest
from lab.host import wait_for
from lab.wire import Peer, allow_many_files, crowd

LIMITED = ["prlimit", "--nofile=1024:1024"]


def open_files(broker):
    return len([*Path(f"/proc/{broker.pid}/fd").iterdir()])


def wait_until_nobody_is_connected(broker):
    wait_for("the sockets to close", lambda: open_files(broker) < 50)
    with Peer(broker.admin) as peer:
        peer.greet()
        wait_for("the rest", lambda: peer.ask("status", id=1)["payload"].count(b'"role"') == 1)


def test_each_of_2000_simultaneous_connections_is_welcomed_or_told_busy(stack):
    broker = stack.broker(pool=0, max_connections=1500)
    web = broker.add_key("web")
    broker.freeze()
    with crowd(web, 2000) as peers:
        broker.thaw()
        answers = [peer.receive() for peer in peers]
    outcomes = Counter((answer["type"], answer.get("status")) for answer in answers)
    assert outcomes == {("welcome", None): 1500, ("bye", "busy"): 500}
    wait_until_nobody_is_connected(broker)


@pytest.mark.parametrize(("role", "room"), [("client", 928), ("admin", 944)])
def test_connections_beyond_the_descriptors_are_told_busy_and_keys_still_change(stack, role, room):
    broker = stack.broker(pool=0, prefix=LIMITED)
    with crowd(broker.add_key("crowd", role), 1100) as peers:
        answers = {peer: peer.receive() for peer in peers}
        welcomed = [peer for peer in peers if answers[peer]["type"] == "welcome"]
        assert len(welcomed) == room
        for refusal in (answer for answer in answers.values() if answer["type"] != "welcome"):
            assert (refusal["status"], "limit of 1024 open files" in refusal["text"]) == (
                "busy",
                True,
            )
        broker.wait_for_log("1024 open files")
        # libzmq spins only while it has no descriptor for a connection.
        wait_for("the refused sockets to close", lambda: open_files(broker) < room + 40)

        web = broker.add_key("web")
        assert stack.client(web).servers().status == "busy"
        with Peer(broker.add_key("site", "worker")) as worker:
            worker.greet("worker", server="default")
        assert not any(peer.sync() for peer in welcomed)
    wait_until_nobody_is_connected(broker)
    assert stack.client(web).servers().status == "ok"


def test_sockets_that_say_nothing_are_closed_when_they_use_up_the_descriptors(stack):
    broker = stack.broker(pool=0, prefix=LIMITED)
    allow_many_files()
    with Peer(broker.admin) as bystander, contextlib.ExitStack() as exits:
        bystander.greet()
        for _ in range(1100):
            exits.enter_context(socket.create_connection(("127.0.0.1", broker.port)))
        broker.wait_for_log("the limit is 1024 open files")
        web = broker.add_key("web")
        # libzmq itself would close them after 10 s.
        wait_for("the silent sockets to close", lambda: open_files(broker) < 1010, seconds=8)
        assert stack.client(web).servers().status == "ok"
        assert bystander.sync() == []
