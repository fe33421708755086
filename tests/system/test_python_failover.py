"""The Python package, when brokers and workers fail or refuse it."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import burpmq
import pytest
from lab.host import wait_for
from lab.scenes import stop_with_refusal
from lab.scripted_burp import standard_reply
from lab.wire import Peer, read_credentials


@pytest.fixture
def brokers(stack):
    """Two, with the same keys and no worker."""
    first = stack.broker(pool=0)
    return first, stack.broker(pool=0, state_dir=first.state_dir)


@pytest.fixture
def thread():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def add_key(brokers, name, role="client"):
    return brokers[0].add_key(name, role, endpoints=[broker.endpoint for broker in brokers])


def worker_by_hand(broker, ready=1):
    worker = Peer(add_key([broker], f"worker{broker.port}", "worker"))
    return worker.greet("worker", server="default", ready=ready)


@pytest.mark.parametrize("fate", ["kill", "stop", "freeze"])
def test_each_broker_is_lost_and_returns_and_no_call_fails(stack, scripted, brokers, thread, fate):
    stack.worker(add_key(brokers, "worker", "worker"), pool=1, **scripted.settings)
    client, done, answered = burpmq.Client(add_key(brokers, "client")), threading.Event(), []

    def ask():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            query = f"c:client{number % 16}"
            answered.append(client.query_raw(query) == standard_reply(query))

    def advance():
        goal = len(answered) + 100
        wait_for("answers", lambda: len(answered) > goal or asking.done())

    asking = thread.submit(ask)
    try:
        for broker in brokers:
            advance()
            getattr(broker, fate)()
            advance()
            broker.thaw() if fate == "freeze" else broker.start()
        advance()
    finally:
        done.set()
    asking.result()
    assert all(answered)


def test_reply_starts_again_when_its_broker_is_killed_midway(stack, brokers, thread):
    first, second = brokers
    client = burpmq.Client(add_key(brokers, "client"))
    with worker_by_hand(first) as worker:
        answer = thread.submit(client.query_raw, "c:x")
        worker.begin_reply(worker.receive("query"))
        with worker_by_hand(second) as other:
            first.kill()
            other.reply(other.receive("query"), b'{"whole":true}')
            assert answer.result() == b'{"whole":true}'


def test_reply_starts_again_when_its_worker_is_lost_midway(stack, scripted, thread):
    broker = stack.broker(pool=0)
    with worker_by_hand(broker) as worker:
        answer = thread.submit(burpmq.Client(broker.admin).query_raw, "c:x")
        worker.begin_reply(worker.receive("query"))
        stack.worker(broker.add_key("other", "worker"), pool=1, **scripted.settings)
    assert answer.result() == standard_reply("c:x")


def test_half_a_reply_is_no_success_when_the_remaining_broker_has_no_worker(brokers, thread):
    client = burpmq.Client(add_key(brokers, "client"))
    with worker_by_hand(brokers[1]) as worker:
        answer = thread.submit(client.query_raw, "c:x")
        worker.begin_reply(worker.receive("query"))
        brokers[1].kill()
    assert isinstance(answer.exception(), burpmq.Unavailable)


def test_first_broker_with_no_worker_is_passed_over(stack, scripted, brokers):
    stack.worker(add_key(brokers[1:], "worker", "worker"), pool=1, **scripted.settings)
    client = burpmq.Client(add_key(brokers, "client"))
    names = [f"client{n}" for n in range(50)]
    replies = client.batch(f"c:{name}" for name in names)
    assert [reply["clients"][0]["name"] for reply in replies] == names


def test_refusal_by_a_broker_that_is_stopping_is_not_held_against_its_successor(
    stack, scripted, thread
):
    broker = stack.broker(pool=0, **scripted.settings)
    with worker_by_hand(broker) as worker:
        answer = thread.submit(burpmq.Client(broker.admin).query_raw, "c:x")
        stop_with_refusal(broker, worker)
    broker.configure(pool=1)
    broker.start()
    assert answer.result() == standard_reply("c:x")


def test_caller_with_short_deadlines_leaves_a_frozen_broker(stack, scripted, brokers):
    stack.worker(add_key(brokers, "worker", "worker"), pool=1, **scripted.settings)
    client = burpmq.Client(add_key(brokers, "client"))
    brokers[1].freeze()  # so that the first is known to be up
    assert client.query("c:x")
    brokers[1].thaw()
    brokers[0].freeze()
    with pytest.raises(burpmq.Timeout, match=f"{brokers[0].endpoint} did not answer"):
        client.query("c:x", timeout=0.5)

    def is_answered():
        [reply] = client.batch(["c:x"], return_exceptions=True, timeout=0.5)
        return not isinstance(reply, burpmq.Timeout) and reply["clients"]

    wait_for("an answer", is_answered, 20)


def test_nobody_listening_is_named_and_the_client_recovers(stack, scripted):
    broker = stack.broker(start=False, pool=1, **scripted.settings)
    client = burpmq.Client(broker.add_key("client"))
    with pytest.raises(burpmq.Timeout, match="nobody listens"):
        client.query("c:x", timeout=1)
    with pytest.raises(burpmq.Unavailable, match=f"{broker.endpoint}: nobody listens"):
        client.query("c:x")
    for _ in range(2):  # the second time, it has a connection that died while idle
        broker.start().wait_ready()
        assert client.query_raw("c:x") == standard_reply("c:x")
        broker.stop()


def test_wrong_key_of_the_broker_is_named(stack):
    creds = stack.broker(pool=0).add_key("client")
    keys = read_credentials(creds)
    right, wrong = (keys[section]["public_key"] for section in ("Broker 1", "Credentials"))
    creds.write_text(creds.read_text().replace(right, wrong))
    with pytest.raises(burpmq.Unavailable, match="broker's public_key"):
        burpmq.Client(creds).servers()


def test_revoked_key_is_denied_on_its_connection_and_on_a_new_one(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings)
    creds = broker.add_key("client")
    client = burpmq.Client(creds)
    assert client.query("c:x")
    broker.revoke_key("client")
    with pytest.raises(burpmq.Denied):
        wait_for("the refusal", lambda: not client.query("c:x"))
    with pytest.raises(burpmq.Denied, match="does not know this key"):
        burpmq.Client(creds).query("c:x")


def test_key_asks_the_server_that_it_is_limited_to_and_no_other(stack, scripted):
    broker = stack.broker(pool=1, server="paris", **scripted.settings)
    client = burpmq.Client(broker.add_key("client", servers=["paris"]))
    assert client.query_raw("c:x") == standard_reply("c:x")
    with pytest.raises(burpmq.Denied, match="lyon"):
        client.query("c:x", server="lyon")
