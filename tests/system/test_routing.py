"""How the broker routes methods and relays streams, between scripted clients and workers."""

import contextlib
import json
import signal
import time

import pytest
from lab.host import wait_for
from lab.wire import Peer

CURRENT = {"features": "call", "methods": "versions,walk,events"}
WALK = {"method": "walk", "client": b"web1", "window": 1000}
ROW = b'{"path":"/etc"}\n'


class Scene:
    """A broker with no worker of its own, one client, and the workers that a test adds."""

    def __init__(self, broker, exits):
        self.broker, self.exits, self.workers = broker, exits, []
        self.worker_key = broker.add_key("worker", "worker")
        self.client = self.connect(broker.admin).greet()

    def connect(self, credentials):
        return self.exits.enter_context(Peer(credentials))

    def worker(self, announces=CURRENT, **hello):
        hello = {"server": "default", "ready": 1, "instance": len(self.workers) + 1, **hello}
        self.workers.append(self.connect(self.worker_key).greet("worker", **announces, **hello))
        return self.workers[-1]

    def routed(self):
        """The next message that any worker gets, and that worker. All of them answer pings."""

        def find():
            for worker in self.workers:
                if not worker.socket.closed and (message := worker.poll(0.005)):
                    return worker, message
            return None

        return wait_for("a message to a worker", find)

    def route(self, type_, payload=b"", **fields):
        self.client.send(type_, payload, **fields)
        return self.routed()

    def primary(self):
        worker, request = self.route("query", id=99, query=b"c:")
        worker.reply(request, b"{}")
        assert self.client.receive()["id"] == 99
        return worker

    def start_stream(self, id_=1, **fields):
        """Opens a stream, and has it deliver a row."""
        worker, request = self.route("call", id=id_, **{**WALK, **fields})
        worker.chunk(request, ROW)
        assert self.client.receive() == {"type": "chunk", "id": id_, "payload": ROW}
        return worker, request


@pytest.fixture
def make_scene(stack):
    with contextlib.ExitStack() as exits:
        yield lambda **settings: Scene(stack.broker(pool=0, **settings), exits)


@pytest.fixture
def scene(make_scene):
    return make_scene()


def assert_fails(reply, status, *phrases):
    assert (reply["type"], reply["status"]) == ("reply", status), reply
    assert all(phrase in reply["text"] for phrase in phrases), reply


def about(request, type_, **fields):
    """The message of that type that a worker gets about its request."""
    return {"type": type_, "id": request["id"], "caller": request["caller"], **fields}


def test_stream_is_relayed_with_each_sides_own_id(scene):
    client = scene.connect(scene.broker.admin)
    assert client.ask("hello", version=1, role="client")["features"] == "call,limit"
    worker = scene.worker()
    client.send("call", b'{"backup":1}', id=77, max_age_ms=5, priority="background", **WALK)
    request = worker.receive()
    passed_on = {"max_age_ms": 5, "priority": "background", "payload": b'{"backup":1}', **WALK}
    assert request == about(request, "call", timeout_ms=300_000, **passed_on)

    worker.chunk(request, ROW)
    worker.chunk(request, offset=len(ROW))
    assert client.receive() == {"type": "chunk", "id": 77, "payload": ROW}
    assert client.receive() == {"type": "chunk", "id": 77, "offset": len(ROW)}
    client.send("credit", id=77, bytes=7)
    assert worker.receive() == about(request, "credit", bytes=7)
    client.send("credit", bytes=1000)  # the stream's credit took nothing from the connection's
    assert worker.receive() == {"type": "credit", "caller": request["caller"], "bytes": len(ROW)}

    worker.reply(request, b"")
    assert client.receive() == {"type": "reply", "id": 77, "status": "ok"}
    client.send("credit", id=77, bytes=7)
    assert (client.sync(), worker.sync()) == ([], [])


def test_bad_call_is_refused_with_its_cause(make_scene):
    scene = make_scene(max_request=300)
    limited = scene.connect(scene.broker.add_key("limited", servers=["other"])).greet()
    worker, ask = scene.worker(), scene.client.ask
    for name in ("nonesuch", "query", "", "x" * 60_000):
        reply = ask("call", id=1, method=name)
        assert_fails(reply, "unsupported", name[:20], "Check the name, or upgrade the broker")
    scene.client.send_frames(b"\x83\xa4type\xa4call\xa2id\x01\xa6method\xa6\x1b[2J\xff\n")
    assert_fails(scene.client.receive(), "unsupported", r'"\x1b[2J\xff\x0a"')
    assert_fails(ask("call", id=1, method="walk"), "bad_query", "gives a stream")
    assert_fails(ask("call", id=1, method="versions", window=1), "bad_query", "not a stream")
    assert_fails(ask("call", b"x" * 297, id=1, **WALK), "too_large", "301 bytes", "max_request")
    assert_fails(limited.ask("call", id=1, server="default", **WALK), "denied", "only: other")
    assert worker.sync() == []
    assert scene.route("call", b"x" * 296, id=1, **WALK)[1]["payload"] == b"x" * 296


def test_parameters_count_towards_max_pending_until_the_call_ends(make_scene):
    scene = make_scene(max_pending="8K")
    scene.worker()
    worker, request = scene.route("call", b"x" * 8192, id=1, **WALK)
    assert_fails(scene.client.ask("versions", id=2), "busy", "max_pending")
    worker.reply(request, b"")
    scene.client.receive()
    assert scene.route("versions", id=2)[1]["type"] == "versions"


@pytest.mark.parametrize("announces", [{}, {"methods": "walk"}, {**CURRENT, "methods": "walker"}])
def test_call_goes_only_to_a_worker_that_announces_its_method(scene, announces):
    old = scene.worker(announces)
    reply = scene.client.ask("call", id=1, **WALK)
    assert_fails(reply, "unsupported", "server default", "walk", "Upgrade that server's worker")

    new = scene.worker(ready=0)
    for number in range(1, 17):
        assert scene.route("call", id=number, **{**WALK, "client": b"%d" % number})[0] is new
    assert scene.route("versions", id=20)[0] is old
    scene.client.send("credit", id=20, bytes=5)
    assert (scene.client.sync(), old.sync(), new.sync()) == ([], [], [])


def test_call_goes_where_queries_about_its_burp_client_go(scene):
    first, second = scene.worker(ready=100), scene.worker(ready=100)
    used = set()
    for number in range(1, 17):
        name = b"client%d" % number
        worker, _ = scene.route("query", id=number, query=b"c:" + name)
        assert scene.route("call", id=100 + number, **{**WALK, "client": name})[0] is worker
        assert scene.route("call", id=200 + number, method="versions", client=name)[0] is first
        used.add(worker)
    assert used == {first, second}


def test_cancel_reaches_the_worker_which_gets_credit_for_late_chunks(scene):
    scene.worker()
    worker, request = scene.start_stream()
    stranger = scene.connect(scene.broker.admin).greet()
    stranger.send("cancel", id=1)
    stranger.send("credit", id=1, bytes=5)
    assert (stranger.sync(), worker.sync()) == ([], [])
    assert_fails(scene.client.ask("cancel", id=1), "cancelled")
    assert worker.receive() == about(request, "cancel")
    worker.chunk(request, b"late\n", len(ROW))
    assert worker.receive() == {"type": "credit", "caller": request["caller"], "bytes": 5}
    assert scene.client.sync() == []


def test_reused_id_harms_neither_request(scene):
    worker = scene.worker()
    requests = [scene.route("versions", id=1)[1] for _ in range(2)]
    worker.reply(requests[1], b"{}")
    assert scene.client.receive()["status"] == "ok"
    assert_fails(scene.client.ask("cancel", id=1), "cancelled")
    assert worker.receive() == about(requests[0], "cancel")


@pytest.mark.parametrize("sign_of_life", ["chunk", "credit"])
def test_stream_outlives_its_time_limit_until_it_falls_idle(scene, sign_of_life):
    scene.worker()
    worker, request = scene.start_stream(timeout_ms=1000)
    assert request["timeout_ms"] == 1000
    end = time.monotonic() + 1.5
    while (last := time.monotonic()) < end:
        if sign_of_life == "chunk":
            worker.chunk(request, offset=len(ROW))
            assert scene.client.receive()["type"] == "chunk"
        else:
            scene.client.send("credit", id=1, bytes=1)
            assert worker.receive()["type"] == "credit"
        renewed = last
        assert worker.poll(0.1) is None
    assert worker.receive() == about(request, "cancel")
    assert time.monotonic() - renewed >= 1
    assert_fails(scene.client.receive(), "timeout", "idle for 1 s")


def give_up(worker, request, how):
    if how == "lost":
        worker.close()
    elif how == "unready":
        worker.send("report", ready=0)
    else:
        worker.refuse(request, how, "the worker's own words")


def stream_at_secondary(scene):
    """Returns the primary, which is the less loaded, another worker, and its stream."""
    secondary = scene.worker(ready_since=2)
    _, request = scene.route("call", b"{}", id=1, timeout_ms=20_000, **WALK)
    return scene.worker(ready_since=1, ready=5), secondary, request


@pytest.mark.parametrize("how", ["lost", "unready", "not_found"])
def test_stream_that_has_delivered_no_bytes_fails_over(scene, how):
    primary, secondary, request = stream_at_secondary(scene)
    secondary.chunk(request)
    assert scene.client.receive() == {"type": "chunk", "id": 1}
    give_up(secondary, request, how)
    again = primary.receive()
    assert again == {**request, "id": again["id"]}
    primary.chunk(again, ROW)
    assert scene.client.receive() == {"type": "chunk", "id": 1, "payload": ROW}


@pytest.mark.parametrize("how", ["lost", "unready", "not_found", "unavailable"])
def test_stream_that_has_delivered_bytes_is_never_started_again(scene, how):
    primary, secondary, request = stream_at_secondary(scene)
    secondary.chunk(request, ROW)
    scene.client.receive("chunk")
    give_up(secondary, request, how)
    if how == "unready":
        secondary.reply(request, b"")
    status = {"lost": "unavailable", "unready": "ok"}.get(how, how)
    assert scene.client.receive()["status"] == status
    assert primary.sync() == []


def test_stream_waits_for_its_worker_to_return_though_an_old_one_remains(scene):
    old, new = scene.worker({}), scene.worker()
    scene.route("call", id=1, **WALK)
    new.close()
    scene.broker.wait_for_log("left server default")
    assert scene.worker().receive()["method"] == "walk"
    assert (scene.client.sync(), old.sync()) == ([], [])


def test_worker_that_is_stopping_keeps_its_streams_for_three_seconds(scene):
    leaver = scene.worker()
    _, begun = scene.start_stream(1)
    _, unbegun = scene.route("call", id=2, **WALK)
    _, query = scene.route("query", id=3, query=b"c:web1")
    other = scene.worker()
    left_at = time.monotonic()
    leaver.send("leave")
    got = [scene.routed() for _ in range(3)]
    assert time.monotonic() - left_at >= 3
    cancels = [message for worker, message in got if worker is leaver]
    assert cancels == [about(begun, "cancel"), about(unbegun, "cancel")]
    assert [message["method"] for worker, message in got if worker is other] == ["walk"]
    [ended] = scene.client.sync()
    assert ended["id"] == 1
    assert_fails(ended, "unavailable", "worker stopped")
    leaver.reply(query, b"{}")
    assert scene.client.receive()["status"] == "ok"
    assert leaver.receive()["type"] == "bye"


def test_broker_that_is_stopping_ends_a_stream_after_three_seconds(scene):
    scene.worker()
    worker, request = scene.start_stream()
    left_at = time.monotonic()
    scene.broker.signal(signal.SIGTERM)
    assert scene.client.receive()["type"] == "leave"
    worker.chunk(request, ROW, len(ROW))
    assert scene.client.receive()["type"] == "chunk"
    worker.receive("cancel")
    assert time.monotonic() - left_at >= 3
    assert_fails(scene.client.receive(), "unavailable", "broker stopped")
    scene.broker.wait()
    assert "drain_timeout" not in scene.broker.log()


@pytest.mark.parametrize("announces", [CURRENT, {}], ids=["current", "0.1.0"])
def test_primary_stays_when_a_worker_that_started_earlier_becomes_ready_later(scene, announces):
    since = {}

    def report(worker, ready):
        if ready == 1 and announces:
            since[worker] = time.time_ns() // 1000
        worker.send("report", ready=ready, ready_since=since.get(worker))
        worker.sync()

    elder = scene.worker(announces, ready=0)
    younger = scene.worker(announces, ready=0)
    report(younger, 1)
    report(elder, 1)
    report(younger, 2)
    assert scene.primary() is younger
    report(younger, 0)
    assert scene.primary() is elder
    report(younger, 1)
    assert scene.primary() is elder


def test_primary_does_not_depend_on_the_order_in_which_workers_connect(scene):
    scene.worker(instance=1, ready_since=30)
    old = scene.worker({}, instance=20)
    assert scene.primary() is old
    longest = scene.worker(instance=5, ready_since=10)
    assert scene.primary() is longest


@pytest.mark.parametrize("part", ["worker", "broker"])
def test_stop_ends_idle_events_at_once_and_lets_other_streams_finish(scene, part):
    scene.worker()
    worker, idle = scene.start_stream(1, method="events")
    _, walk = scene.start_stream(2)
    _, unbegun = scene.route("call", id=3, **{**WALK, "method": "events"})
    if part == "worker":
        worker.send("leave")
    else:
        scene.broker.signal(signal.SIGTERM)
    assert worker.receive("cancel") == about(idle, "cancel")
    assert_fails(scene.client.receive("reply"), "unavailable", f"{part} stopped")
    for request in (walk, unbegun):
        worker.reply(request, b"")
        assert scene.client.receive("reply")["status"] == "ok"


def test_streams_that_have_begun_are_no_load_and_leave_none_behind(scene):
    first, second = scene.worker(), scene.worker()

    def homes():
        """Where queries about 16 burp clients go, one at a time."""
        workers = []
        for number in range(16):
            worker, request = scene.route("query", id=99, query=b"c:client%d" % number)
            worker.reply(request, b"{}")
            scene.client.receive()
            workers.append(worker)
        return workers

    usual = homes()
    assert set(usual) == {first, second}
    name = b"client%d" % usual.index(first)
    worker, unbegun = scene.route("call", id=1, **{**WALK, "client": name})
    assert (worker, set(homes())) == (first, {second})

    first.chunk(unbegun, ROW)
    first.chunk(unbegun, ROW, len(ROW))
    first.sync()
    scene.client.sync()
    streams = [unbegun] + [scene.start_stream(id_, client=name)[1] for id_ in range(2, 10)]
    assert homes() == usual

    for stream in streams:
        first.reply(stream, b"")
        assert scene.client.receive()["status"] == "ok"
    assert homes() == usual
    scene.route("query", id=1, query=b"c:" + name)
    assert set(homes()) == {second}


def test_counters_neither_fall_when_a_worker_leaves_nor_jump_when_it_returns(scene):
    def total_after(worker, requests):
        worker.send("report", json.dumps({"requests": requests, "queued": 1}).encode(), id=99)
        worker.sync()
        return scene.broker.metrics()["requests"]

    now = time.time_ns() // 1000
    stayer, leaver = scene.worker(instance=now), scene.worker(instance=now + 1)
    assert [total_after(stayer, 10), total_after(leaver, 100)] == [10, 110]
    leaver.close()
    assert scene.broker.wait_for_metrics(workers=1, queued=1)["requests"] == 110
    assert total_after(scene.worker(instance=now + 1), 105) == 115
    assert total_after(scene.worker(instance=now + 2), 1) == 116  # as after a restart

    older_than_the_broker = scene.worker(instance=1)
    assert [total_after(older_than_the_broker, n) for n in (5000, 5002)] == [116, 118]
