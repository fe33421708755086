"""Several workers and brokers on one host, which come, go, freeze and die.

Where it matters which worker has a request, or when, the children are scripted.
"""

import itertools
import os
import re
import signal
import subprocess
from collections import Counter

import pytest
from lab.flow import Flow
from lab.host import wait_for
from lab.scenes import submit
from lab.scripted_burp import WARM_UP, ScriptedBurp, standard_reply
from lab.stack import Stack

LARGE, CHUNK = "c:big:b:1:p:*", 256 * 1024
SCRIPTED = {f"c:client{n}": standard_reply(f"c:client{n}") for n in range(16)}


class Cluster:
    """Two brokers with the same keys, not yet started, and credentials that list both."""

    def __init__(self, stack, first=None, second=None):
        self.stack = stack
        self.first = stack.broker(start=False, **(first or {"pool": 0}))
        self.second = stack.broker(
            start=False, state_dir=self.first.state_dir, **(second or {"pool": 0})
        )
        self.brokers = [self.first, self.second]
        endpoints = [broker.endpoint for broker in self.brokers]
        self.creds = self.first.add_key("client", endpoints=endpoints)
        self.worker_creds = self.first.add_key("worker", "worker", endpoints=endpoints)
        self.second.admin = self.first.add_key("second", "admin", endpoints=endpoints[1:])
        self.workers = []

    def add_worker(self, settings, **more):
        self.workers.append(self.stack.worker(self.worker_creds, **{"pool": 1, **settings, **more}))
        return self.workers[-1]

    def start(self):
        for broker in self.brokers:
            broker.start()
        return self

    def wait_ready(self, children):
        for broker in self.brokers:
            broker.wait_ready(children)
        return self


@pytest.fixture(scope="module")
def answers(bare):
    clients = ["seed", "windows", "big", "client0000", "client0001", "client0002"]
    return {query: bare.ask(query) for name in clients for query in (f"c:{name}", f"c:{name}:b:1")}


@pytest.fixture(scope="module")
def shared_cluster(real, bare, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("cluster")) as stack:
        cluster = Cluster(stack).start()
        for _ in range(3):
            cluster.add_worker(real, max_unread=CHUNK)
        yield cluster.wait_ready(3)


@pytest.fixture
def cluster(shared_cluster):
    """Two brokers and three workers of real burp. Two or more are ready: the third may warm up."""
    for broker in shared_cluster.brokers:
        wait_for("two workers", lambda b=broker: b.metrics().get("children_ready", 0) >= 2)
    yield shared_cluster
    for daemon in shared_cluster.stack.daemons:
        if daemon.process:
            daemon.thaw()
        else:
            daemon.start()


@pytest.fixture
def pair(stack, tmp_path):
    """Two brokers and two workers of two children. `burps` are the workers' own, oldest first."""
    cluster = Cluster(stack).start()
    cluster.burps = [ScriptedBurp(tmp_path / name) for name in ("elder", "younger")]
    for count, burp in enumerate(cluster.burps, 1):
        cluster.add_worker(burp.settings, pool=2)
        cluster.wait_ready(2 * count)
    yield cluster
    for burp in cluster.burps:
        burp.release()


def oldest_worker(cluster):
    """It is ready, if any is. It goes to the back, since it is about to be ended."""
    cluster.workers.append(cluster.workers.pop(0))
    return cluster.workers[-1]


def assert_answered(client, ids):
    replies = [client.receive() for _ in ids]
    assert {reply.id: reply.data or reply.message for reply in replies} == {
        id_: standard_reply(query) for id_, query in ids.items()
    }


@pytest.mark.parametrize("fate", ["kill", "stop", "freeze"])
@pytest.mark.parametrize("part", ["worker", "first", "second"])
def test_loss_of_a_part_fails_no_request(cluster, answers, part, fate):
    victim = oldest_worker(cluster) if part == "worker" else getattr(cluster, part)
    with Flow(cluster.creds, answers) as flow:
        getattr(victim, fate)()
        flow.advance(500)
        if fate == "freeze":
            victim.thaw()
        else:
            victim.start()
        flow.advance(500)
    assert flow.failures == []


def byte_counts(broker, counter):
    """For each process that is connected to the broker, the kernel's bytes_sent or the like."""
    command = ["ss", "-HOtinp", "state", "established", f"dport = :{broker.port}"]
    found = re.findall(
        rf"pid=(\d+),.* {counter}:(\d+)", subprocess.check_output(command, text=True)
    )
    return Counter({int(pid): int(count) for pid, count in found})


@pytest.mark.parametrize("part", ["first", "worker"])
def test_large_reply_starts_again_and_is_exact_when_its_carrier_is_killed(
    cluster, bare, stack, part
):
    expected, broker = bare.ask(LARGE), cluster.first
    client = stack.client(cluster.creds)

    def received():
        return byte_counts(broker, "bytes_received")[os.getpid()]

    def uses_first_broker():
        before = received()
        return len(client.query("c:seed").data) <= received() - before

    # Twice, since the bytes of the handshake alone can pass for one reply.
    wait_for("the first broker to be used", lambda: uses_first_broker() and uses_first_broker())
    sent_before, received_before = byte_counts(broker, "bytes_sent"), received()
    # The library gives credit only within a call, so the reply stalls after its first chunks.
    client.submit(LARGE)
    wait_for("the first chunks", lambda: received() - received_before > CHUNK / 2)
    [(pid, _)] = (byte_counts(broker, "bytes_sent") - sent_before).most_common(1)
    [worker] = (worker for worker in cluster.workers if worker.pid == pid)
    assert received() - received_before < len(expected)
    (worker if part == "worker" else broker).kill()
    assert client.receive().data == expected


def test_workers_join_and_leave_under_flowing_requests(stack, scripted):
    cluster = Cluster(stack).start()
    cluster.add_worker(scripted.settings)
    with Flow(cluster.creds, SCRIPTED) as flow:
        for end in ("stop", "kill", "stop"):
            cluster.add_worker(scripted.settings)
            cluster.wait_ready(2)
            flow.advance()
            getattr(cluster.workers.pop(0), end)()
            flow.advance()
            cluster.wait_ready(1)
    assert flow.failures == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_worker_that_leaves_with_requests_loses_none_and_the_queue_moves(stack, pair, number):
    queries = [f"c:client{n}" for n in range(12)]
    for burp in pair.burps:
        for query in queries:
            burp.hold(query)
    client = stack.client(pair.creds)
    ids = submit(client, queries)
    (leaver, _), (its_burp, other_burp) = pair.workers, pair.burps
    wait_for("the worker to hold requests", lambda: any(map(its_burp.held, queries)))
    leaver.signal(number)
    other_burp.release()
    assert stack.client(pair.creds).query("c:meanwhile").status == "ok"
    its_burp.release()
    assert_answered(client, ids)
    if number == signal.SIGTERM:
        leaver.wait()
        asked = [query for burp in pair.burps for query in burp.queries() if query in queries]
        assert sorted(asked) == sorted(queries)  # it finished its own
    leaver.kill()


@pytest.mark.parametrize("part", ["worker", "broker", "broker with its worker"])
def test_sigterm_of_the_only_one_finishes_what_it_holds(stack, scripted, part):
    local = part == "broker with its worker"
    leaver = broker = stack.broker(pool=int(local), **scripted.settings)
    if not local:
        worker = stack.worker(broker.add_key("worker", "worker"), pool=1, **scripted.settings)
        leaver = worker if part == "worker" else broker
    client = stack.client(broker.wait_ready(1).admin)
    scripted.hold("c:client0")
    ids = submit(client, SCRIPTED)
    leaver.signal(signal.SIGTERM)
    leaver.wait_for_log("finishing the requests in hand")
    scripted.release()
    assert_answered(client, ids)
    leaver.wait()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_restart_of_the_only_broker_and_its_worker_fails_no_request(stack, scripted, end):
    broker = stack.broker(pool=1, **scripted.settings)
    with Flow(broker.admin, SCRIPTED) as flow:
        getattr(broker, end)()
        broker.start()
        flow.advance()
    assert flow.failures == []


def test_two_brokers_that_have_only_their_own_workers_stand_in_for_each_other(stack, tmp_path):
    burps = {name: ScriptedBurp(tmp_path / name) for name in ("first", "second")}
    cluster = Cluster(stack, *({"pool": 1, **burp.settings} for burp in burps.values()))
    cluster.start().wait_ready(1)

    def uses(name):
        before = len(burps[name].queries())
        flow.advance()
        return len(burps[name].queries()) - before >= 100

    with Flow(cluster.creds, SCRIPTED) as flow:
        for end in ("kill", "stop"):
            wait_for("the first broker to be used", lambda: uses("first"))
            burps["first"].hold(WARM_UP)
            getattr(cluster.first, end)()
            assert uses("second")
            cluster.first.start().wait_for_metrics(workers=1)
            assert uses("second")
            assert stack.client(cluster.creds).query("c:new").status == "ok"
            burps["first"].release()
    assert flow.failures == []


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["client", "broker", "worker"])], ids="-".join
)
def test_any_start_order_works(stack, scripted, order):
    broker = stack.broker(start=False, pool=0)
    worker = stack.worker(broker.add_key("w", "worker"), start=False, pool=1, **scripted.settings)
    client = stack.client(broker.add_key("c"))
    for part in order:
        if part == "client":
            ids = {client.submit("c:x"): "c:x"}
        elif part == "broker":
            broker.start()
        else:
            worker.start()
            wait_for("the worker's child", scripted.queries)
    assert_answered(client, ids)


def test_one_burp_clients_requests_go_to_one_worker_through_either_broker(stack, pair):
    names = [f"client{n}" for n in range(32)]
    for number, broker in enumerate(pair.brokers, 1):
        client = stack.client(broker.admin, max_age=0)
        for name in names:
            assert client.query(f"c:{name}").status == "ok"
            assert client.query(f"c:{name}:b:{number}").status == "ok"
    elder, younger = ({q.split(":")[1] for q in burp.queries()} & {*names} for burp in pair.burps)
    assert elder
    assert younger
    assert not elder & younger


def test_client_list_comes_from_one_worker_until_it_is_lost(stack, pair):
    lists = [standard_reply("c:elder"), standard_reply("c:younger")]
    for burp, reply in zip(pair.burps, lists):
        burp.answer("c:", reply)
    clients = [stack.client(broker.admin, max_age=0) for broker in pair.brokers]
    assert {reply.data for client in clients for reply in client.batch(["c:"] * 50)} == {lists[0]}
    pair.workers[0].kill()
    assert {reply.data for client in clients for reply in client.batch(["c:"] * 50)} == {lists[1]}


def test_client_that_one_worker_lists_is_found_though_another_has_not_seen_it(stack, pair):
    queries = [f"c:new{n}" for n in range(32)]
    for query in queries:
        pair.burps[1].answer(query, b'{"warning":"Could not find client"}')
    client = stack.client(pair.creds)
    assert [client.query(query).data for query in queries] == [*map(standard_reply, queries)]
    assert {*queries} & {*pair.burps[1].queries()}
