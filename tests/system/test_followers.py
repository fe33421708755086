"""Real workers and their broker, while a thousand streams of `events` follow and are idle."""

import contextlib

import pytest
from lab.wire import welcomed_crowd

CONNECTIONS, EACH = 20, 50
FOLLOW = {"method": "events", "window": 100_000}


@contextlib.contextmanager
def followers(broker):
    """Each stream has had its first bookmark."""
    with welcomed_crowd(broker.admin, CONNECTIONS) as peers:
        for peer in peers:
            for id_ in range(1, EACH + 1):
                peer.send("call", b'{"follow":true}', id=id_, **FOLLOW)
        for peer in peers:
            waiting = set(range(1, EACH + 1))
            while waiting:
                message = peer.receive()
                assert message["type"] == "chunk", message
                waiting -= {message["id"]} if message.get("payload") else set()
        yield peers


@pytest.fixture
def pair(stack, scripted):
    """A broker, and its primary worker. A second worker is ready too."""
    broker = stack.broker(pool=0)
    key = broker.add_key("worker", "worker")
    primary = stack.worker(key, pool=1, **scripted.settings)
    broker.wait_ready(1)
    stack.worker(key, pool=1, **scripted.settings)
    return broker.wait_ready(2), primary


def test_followers_push_no_query_away_from_the_worker_that_has_it_cached(stack, pair):
    broker, _ = pair
    client = stack.client(broker.admin, max_age=3600)

    def misses():
        before = broker.metrics()["memory_misses"]
        for number in range(24):
            client.query(f"c:client{number}:b:1:l:backup_stats").json()
        return broker.metrics()["memory_misses"] - before

    assert misses() == 24
    assert misses() == 0
    with followers(broker):
        assert misses() == 0


@pytest.mark.parametrize("how", ["worker stopped", "worker was lost", "broker stopped"])
def test_each_follower_is_told_of_its_end_and_none_is_started_again(pair, how):
    broker, primary = pair
    end = {"worker stopped": primary.stop, "worker was lost": primary.kill}.get(how, broker.stop)
    with followers(broker) as peers:
        end()
        for peer in peers:
            replies = [peer.receive("reply") for _ in range(EACH)]
            assert {reply["id"] for reply in replies} == set(range(1, EACH + 1))
            assert all(r["status"] == "unavailable" and how in r["text"] for r in replies)
        if broker.process:
            assert not any(row["requests"] for row in broker.status()["connections"])
