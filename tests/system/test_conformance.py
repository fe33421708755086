"""What docs/protocol.md asks of every client. Each test runs over C, blocking Python and asyncio.

A scripted broker checks what is on the wire. Real ones check that the two sides agree.
"""

import collections
import contextlib
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import burpmq
import msgpack
import pytest
from lab.drivers import DRIVERS
from lab.host import wait_for
from lab.scripted_broker import ScriptedBroker, rows, write_credentials
from lab.scripted_burp import large_reply, standard_reply
from lab.wire import Peer

STATUSES = {
    "not_found": burpmq.NotFound,
    "bad_query": burpmq.BadQuery,
    "denied": burpmq.Denied,
    "busy": burpmq.Busy,
    "timeout": burpmq.Timeout,
    "unavailable": burpmq.Unavailable,
    "burp_error": burpmq.BurpError,
    "too_large": burpmq.TooLarge,
    "unsupported": burpmq.Unsupported,
    "cancelled": burpmq.Cancelled,
    "from_the_future": burpmq.Error,
}


@pytest.fixture(params=DRIVERS)
def connect(request):
    with contextlib.ExitStack() as exits:
        yield lambda creds: exits.enter_context(contextlib.closing(DRIVERS[request.param](creds)))


@pytest.fixture
def start(connect):
    """Runs a function in another thread, which ends before the drivers are closed."""
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit


@pytest.fixture
def broker():
    with ScriptedBroker() as broker:
        yield broker


@pytest.fixture
def spare():
    with ScriptedBroker() as broker:
        yield broker


def warm_up(client, start, *brokers, **welcome):
    """Connects to each broker, which it proves by asking them all."""
    answer = start(client.query, "c:")
    for each in brokers:
        each.welcome(**welcome)
        request = each.receive("query")
        if each is not brokers[-1]:
            each.refuse(request, "unavailable", "no worker")
    each.reply(request, b"{}")
    assert answer.result() == b"{}"
    return client


@pytest.fixture
def stranger(connect, broker, tmp_path):
    """A client of `broker` that has not connected yet."""
    return connect(write_credentials(tmp_path / "creds", broker))


@pytest.fixture
def client(stranger, start, broker):
    return warm_up(stranger, start, broker)


@pytest.fixture
def client_of_both(connect, start, broker, spare, tmp_path):
    client = connect(write_credentials(tmp_path / "creds", broker, spare))
    return warm_up(client, start, broker, spare)


@pytest.fixture
def relayed(connect, stack):
    """A client of a real broker, and a worker for which the test speaks."""
    broker = stack.broker(pool=0)
    with Peer(broker.add_key("w", "worker")) as worker:
        worker.greet("worker", server="default", ready=1, features="call", methods="versions,walk")
        yield connect(broker.admin), worker


def fails(future, kind, cause=""):
    with pytest.raises(kind, match=cause or None):
        future.result()


def read_to_the_end(stream):
    """The paths, and the failure or None."""
    paths = []
    try:
        for path in stream:
            paths.append(path)
    except burpmq.Error as error:
        return paths, error
    return paths, None


class TestReplies:
    def test_hello_gives_version_role_and_features(self, stranger, start, broker):
        answer = start(stranger.query, "c:")
        hello = broker.welcome()
        assert hello == {"type": "hello", "version": 1, "role": "client", "features": "call"}
        broker.reply(broker.receive("query"), b"{}")
        assert answer.result() == b"{}"

    def test_options_are_sent_and_hold_for_one_call(self, client, start, broker):
        def request_for(query, **options):
            answer = start(client.query, query, **options)
            broker.reply(request := broker.receive("query"), b"{}")
            assert answer.result() == b"{}"
            return request.get("priority"), request.get("max_age_ms"), request["timeout_ms"] / 1000

        given = {"priority": "background", "max_age": 0, "timeout": 900}
        assert request_for("c:x", **given) == ("background", None, pytest.approx(900, abs=10))
        assert request_for("c:x") == (None, 2000, pytest.approx(30, abs=10))
        assert request_for("c:x:b:1:p:/") == (None, 2000, pytest.approx(300, abs=10))

    def test_chunks_of_several_replies_mix_and_offset_0_starts_again(self, client, start, broker):
        replies = start(client.batch, ["c:a", "c:b"])
        a, b = (broker.receive("query")["id"] for _ in range(2))
        for id_, offset, data in [(a, 0, b"[0"), (b, 0, b"[2"), (a, 0, b"[1"), (b, 2, b"2]")]:
            broker.send("reply", data, id=id_, status="ok", size=4, offset=offset)
        broker.send("reply", b"1]", id=a, status="ok", size=4, offset=2)
        assert replies.result() == [[11], [22]]

    def test_chunk_out_of_place_fails_and_cancels_its_request(self, client, start, broker):
        answer = start(client.query, "c:x")
        broker.begin_reply(request := broker.receive("query"))
        broker.send("reply", b"x" * 88, id=request["id"], status="ok", size=100, offset=12)
        assert broker.receive("cancel")["id"] == request["id"]
        fails(answer, burpmq.Unavailable, "do not fit")

    def test_each_status_is_reported_with_its_text_even_after_chunks(self, client, start, broker):
        for status, kind in STATUSES.items():
            answer = start(client.query, "c:x")
            broker.begin_reply(request := broker.receive("query"))
            broker.refuse(request, status, "the cause ☃")
            assert type(answer.exception()) is kind
            assert str(answer.exception()) == "the cause ☃"

    def test_unknown_messages_fields_and_ids_are_ignored(self, client, start, broker):
        answer = start(client.query, "c:x")
        id_ = broker.receive("query")["id"]
        broker.send("novelty", b"x")
        broker.send("reply", b"no", id=id_ + 1000, status="ok", size=2)
        broker.send("reply", b"{}", id=id_, status="ok", size=2, novelty=[1, {"a": 2}])
        assert answer.result() == b"{}"

    def test_call_carries_its_names_and_parameters_as_raw_bytes(self, client, start, broker):
        answer = start(client.call, "versions", "caf\udce9", {"path": "/\udcff☃"})
        request = broker.receive("call")
        assert (request["method"], request["client"]) == ("versions", b"caf\xe9")
        assert request["payload"].replace(b" ", b"") == b'{"path":"/\xff\xe2\x98\x83"}'
        assert "window" not in request
        broker.reply(request, b"{}")
        assert answer.result() == b"{}"

    def test_request_over_max_request_is_not_sent(self, client):
        with pytest.raises(burpmq.TooLarge, match="max_request is 1000"):
            client.query("c:" + "x" * 999)
        with pytest.raises(burpmq.TooLarge, match="max_request is 1000"):
            next(client.walk("x" * 500, 1, "y" * 500))


class TestFlow:
    def test_credit_is_given_each_128_kb_even_for_an_unknown_id(self, client, start, broker):
        answer = start(client.query, "c:x")
        request = broker.receive("query")
        piece = {"payload": b"x" * 65536, "id": 999, "status": "ok", "size": 10**6}
        for _ in range(5):
            broker.send("reply", **piece)
        credits = [broker.receive("credit") for _ in range(2)]
        assert credits == [{"type": "credit", "bytes": n} for n in (len(b"{}") + 131072, 131072)]
        broker.reply(request, b"{}")
        assert answer.result() == b"{}"

    def test_window_is_filled_but_not_exceeded(self, stranger, start, broker):
        queries = [f"c:client{n}" for n in range(9)]
        replies = start(stranger.batch, queries)
        broker.welcome(window=3)
        for _ in range(3):
            requests = [broker.receive("query") for _ in range(3)]
            assert broker.sync() == []
            for request in reversed(requests):
                broker.reply(request, json.dumps(request["query"].decode()).encode())
        assert replies.result() == queries

    def test_batch_may_exceed_a_real_window_and_credit(self, connect, stack, scripted):
        broker = stack.broker(pool=2, max_in_flight=4, max_unread="256K", **scripted.settings)
        queries = [f"c:client{n}" for n in range(100)]
        large = queries[::40]
        scripted.inflate(1500, *large)
        assert connect(broker.admin).batch(queries) == [
            json.loads(b"".join(large_reply(q, 1500)) if q in large else standard_reply(q))
            for q in queries
        ]

    def test_deadline_cancels_only_what_is_late(self, client, start, broker):
        replies = start(client.batch, ["c:late", "c:prompt"], timeout=1)
        late, prompt = (broker.receive("query") for _ in range(2))
        broker.reply(prompt, b"1")
        assert broker.receive("cancel")["id"] == late["id"]
        assert [type(reply) for reply in replies.result()] == [burpmq.Timeout, int]

        answer = start(client.query, "c:next")
        request = broker.receive("query")
        broker.reply(late, b"late")
        broker.reply(request, b"next")
        assert answer.result() == b"next"

    def test_cancellation_reaches_the_worker(self, relayed, start):
        client, worker = relayed
        answer = start(client.query, "c:x")
        request = worker.receive("query")
        client.cancel()
        message = worker.receive()
        field = {"cancel": "id", "gone": "caller"}[message["type"]]  # an interrupted one hangs up
        assert message[field] == request[field]
        fails(answer, burpmq.Cancelled)
        answer = start(client.query, "c:y")
        worker.reply(worker.receive("query"), b"{}")
        assert answer.result() == b"{}"


class TestFailover:
    def test_silent_broker_is_pinged_and_left_even_with_short_deadlines(
        self, client_of_both, start, broker, spare
    ):
        fails(
            start(client_of_both.query, "c:x", timeout=0.3),
            burpmq.Timeout,
            f"{broker.endpoint} did not answer",
        )
        while not (request := spare.poll(0)):
            answer = start(client_of_both.query, "c:x", timeout=0.3)
            wait_for("its end", answer.done)
        assert request["type"] == "query"
        sent = []
        while broker.socket.poll(0):
            sent.append(msgpack.unpackb(broker.socket.recv())["type"])
        assert sent.count("ping") == 1

    def test_broker_that_answers_pings_is_kept(self, client, start, broker):
        answer = start(client.query, "c:x")
        request = broker.receive("query")
        for _ in range(2):
            assert broker.socket.poll(30_000)
            assert msgpack.unpackb(broker.socket.recv()) == {"type": "ping"}
            broker.send("pong")
        broker.reply(request, b"{}")
        assert answer.result() == b"{}"

    @pytest.mark.parametrize("loss", ["hang-up", "bye", "malformed"])
    def test_half_a_reply_is_asked_again_of_the_next_broker(
        self, client_of_both, start, broker, spare, loss
    ):
        answer = start(client_of_both.query, "c:x")
        broker.begin_reply(broker.receive("query"))
        if loss == "bye":
            broker.send("bye", status="unavailable", text="going")
        elif loss == "malformed":
            broker.send_frames(b"\xc1")
        else:
            broker.close()
        spare.reply(spare.receive("query"), b"whole")
        assert answer.result() == b"whole"

    def test_brokers_are_asked_not_to_wait_then_to_wait_and_the_last_refusal_counts(
        self, client_of_both, start, broker, spare
    ):
        answer = start(client_of_both.query, "c:x")
        for number, each in enumerate([broker, spare, broker, spare]):
            each.begin_reply(request := each.receive("query"))
            assert request.get("no_wait", False) == (number < 2)
            each.refuse(request, "unavailable", f"refusal {number}")
        fails(answer, burpmq.Unavailable, "refusal 3")

    def test_half_a_reply_is_no_success_when_the_remaining_broker_has_already_refused(
        self, client_of_both, start, broker, spare
    ):
        answer = start(client_of_both.query, "c:x")
        for each in (broker, spare, broker):
            each.refuse(each.receive("query"), "unavailable", "no worker")
        spare.begin_reply(spare.receive("query"))
        spare.close()
        while not answer.done():
            if request := broker.poll(0.05):
                broker.refuse(request, "unavailable", "no worker")
        fails(answer, burpmq.Unavailable)

    def test_leaving_broker_finishes_what_it_has_and_gets_no_more(
        self, client_of_both, start, broker, spare
    ):
        answer = start(client_of_both.query, "c:old")
        request = broker.receive("query")
        broker.send("leave")
        broker.reply(request, b"old")
        assert answer.result() == b"old"
        answer = start(client_of_both.query, "c:new")
        spare.reply(spare.receive("query"), b"new")
        assert answer.result() == b"new"

    def test_refusal_lasts_only_as_long_as_its_connection(self, client, start, broker):
        answer = start(client.query, "c:x")
        request = broker.receive("query")
        broker.send("leave")
        broker.refuse(request, "unavailable", "stopping")
        broker.send("bye", status="unavailable", text="stopped")
        assert broker.is_cut_off()
        broker.welcome()
        broker.reply(broker.receive("query"), b"{}")
        assert answer.result() == b"{}"

    @pytest.mark.parametrize("fate", ["kill", "stop"])
    def test_real_brokers_are_lost_in_turn_and_no_call_fails(
        self, connect, start, stack, scripted, fate
    ):
        first = stack.broker(pool=0)
        brokers = [first, stack.broker(pool=0, state_dir=first.state_dir)]
        endpoints = [broker.endpoint for broker in brokers]
        stack.worker(first.add_key("w", "worker", [], endpoints), pool=1, **scripted.settings)
        client = connect(first.add_key("client", endpoints=endpoints))
        done, answered = threading.Event(), []

        def ask():
            for query in itertools.cycle([f"c:client{n}" for n in range(16)]):
                answered.append(client.query(query) == standard_reply(query))
                if done.is_set():
                    return

        def advance():
            goal = len(answered) + 100
            wait_for("answers", lambda: len(answered) > goal or asking.done())

        asking = start(ask)
        try:
            for broker in brokers:
                advance()
                getattr(broker, fate)()
                advance()
                broker.start()
            advance()
        finally:
            done.set()
        asking.result()
        assert all(answered)


class TestRefusals:
    def test_outage_names_each_brokers_cause_and_the_client_recovers(
        self, connect, stack, scripted
    ):
        broker, other = stack.broker(start=False, pool=1, **scripted.settings), stack.broker(pool=0)
        creds = broker.add_key("client", endpoints=[broker.endpoint, other.endpoint])
        client = connect(creds)  # it has the wrong public key for `other`
        with pytest.raises(burpmq.Timeout, match="nobody listens"):
            client.query("c:x", timeout=1)
        causes = f"{broker.endpoint}: nobody listens.*{other.endpoint}: .*broker's public_key"
        with pytest.raises(burpmq.Unavailable, match=causes):
            client.query("c:x")
        for _ in range(2):  # the second time, it has a connection that died while idle
            broker.start().wait_ready()
            assert client.query("c:x") == standard_reply("c:x")
            broker.stop()

    @pytest.mark.parametrize("status", ["denied", "busy", "unsupported"])
    def test_bye_in_place_of_welcome_is_reported(self, stranger, start, broker, status):
        answer = start(stranger.query, "c:x")
        broker.receive("hello")
        broker.send("bye", status=status, text="the reason")
        fails(answer, STATUSES[status], "the reason")

    def test_key_asks_only_its_own_server_and_nothing_once_revoked(self, connect, stack, scripted):
        broker = stack.broker(pool=1, server="paris", **scripted.settings)
        creds = broker.add_key("client", servers=["paris"])
        client = connect(creds)
        assert client.query("c:x") == standard_reply("c:x")
        with pytest.raises(burpmq.Denied, match="lyon"):
            client.query("c:x", server="lyon")
        broker.revoke_key("client")
        with pytest.raises(burpmq.Denied):
            wait_for("the refusal", lambda: not client.query("c:x", server="paris"))
        with pytest.raises(burpmq.Denied, match="does not know this key"):
            connect(creds).query("c:x")

    def test_old_broker_answers_queries_and_is_sent_no_call(self, stranger, start, broker):
        client = warm_up(stranger, start, broker, features="recall,calls")
        with pytest.raises(burpmq.Unsupported, match=r"(?i)upgrade"):
            next(client.walk("web", 1))
        with pytest.raises(burpmq.Unsupported, match=r"(?i)upgrade"):
            client.call("versions", "", {})
        answer = start(client.query, "c:x")
        request = broker.receive()
        assert request["type"] == "query"
        broker.reply(request, b"{}")
        assert answer.result() == b"{}"

    def test_call_passes_over_an_old_broker(self, connect, start, broker, spare, tmp_path):
        client = connect(write_credentials(tmp_path / "creds", broker, spare))
        answer = start(client.call, "versions", "", {})
        broker.welcome(features="")
        assert broker.sync() == []
        spare.welcome()
        spare.reply(spare.receive("call"), b"{}")
        assert answer.result() == b"{}"


class TestStreams:
    def test_rows_come_as_their_chunks_do(self, client, start, broker):
        stream = client.walk("web", 7, "/caf\udce9")
        first = start(next, stream)
        request = broker.receive("call")
        assert (request["method"], request["client"]) == ("walk", b"web")
        assert (request["window"], request["timeout_ms"]) == (2**20, 299_950)
        assert request["payload"].replace(b" ", b"") == b'{"backup":7,"path":"/caf\xe9"}'
        broker.chunk(request, chunk := rows("/a", "/\udcff"))
        assert first.result() == "/a"
        broker.chunk(request, offset=len(chunk))
        broker.chunk(request, rows("/c"), len(chunk))
        broker.reply(request, b"")
        assert list(stream) == ["/\udcff", "/c"]

    def test_real_worker_gives_every_entry_in_order(self, connect, service):
        paths = list(connect(service.admin).walk("big", 1, "/srv"))
        files = ["", *(f"/file{number:07d}.dat" for number in range(1000))]
        assert paths == [f"/srv/d{number:05d}{file}" for number in range(5) for file in files]

    def test_connection_credit_is_due_on_arrival_and_stream_credit_when_taken(
        self, client, start, broker
    ):
        stream, chunk = client.walk("web", 1), rows("x" * 140_000)
        first = start(next, stream)
        request = broker.receive("call")
        for number in range(7):
            broker.chunk(request, chunk, number * len(chunk))
        first.result()
        taken, credit, was_ahead = 1, collections.Counter(), False
        while credit[None] < 7 * len(chunk):  # a client with no thread reads only when it takes
            assert taken < 7
            next(stream)
            taken += 1
            while message := broker.poll(0.1):
                credit[message.get("id")] += message["bytes"]
            was_ahead |= credit[None] >= (taken + 1) * len(chunk)
        assert was_ahead
        stream.close()
        while (message := broker.receive())["type"] != "cancel":
            credit[message.get("id")] += message["bytes"]
        assert credit == {None: len(b"{}") + 7 * len(chunk), request["id"]: taken * len(chunk)}

    def test_slow_reader_is_sent_only_its_window_and_holds_up_no_other_request(
        self, relayed, start
    ):
        client, worker = relayed
        stream, chunk = client.walk("web", 1), rows("x" * 131_000)
        first = start(next, stream)
        request = worker.receive("call")
        count = request["window"] // len(chunk)
        for number in range(count):
            worker.chunk(request, chunk, number * len(chunk))
        first.result()

        replies, credit = start(client.batch, ["c:x"]), 0
        while (message := worker.receive())["type"] != "query":
            credit += message["bytes"] if message.get("id") == request["id"] else 0
        worker.reply(message, b"{}")
        assert replies.result() == [{}]
        credit += sum(m["bytes"] for m in worker.sync() if m.get("id") == request["id"])
        assert credit == len(chunk)
        worker.reply(request, b"")
        assert len(list(stream)) == count - 1

    def test_abandoned_stream_is_cancelled_at_the_worker(self, relayed, start):
        client, worker = relayed
        stream = client.walk("web", 1)
        first = start(next, stream)
        worker.chunk(request := worker.receive("call"), rows("/a", "/b"))
        first.result()
        stream.close()
        assert worker.receive("cancel")["id"] == request["id"]
        answer = start(client.query, "c:x")
        worker.reply(worker.receive("query"), b"{}")
        assert answer.result() == b"{}"

    @pytest.mark.parametrize(
        ("ending", "kind"),
        [
            ({"type_": "reply", "status": "burp_error", "text": "bad"}, burpmq.BurpError),
            ({"type_": "reply", "status": "unavailable", "text": "lost"}, burpmq.Unavailable),
            ({"type_": "bye", "status": "unavailable", "text": "going"}, burpmq.Unavailable),
            ({"type_": "chunk", "payload": rows("/a")}, burpmq.Unavailable),
            ({"type_": "chunk", "payload": rows("/z"), "offset": 999}, burpmq.Unavailable),
            ({"type_": "reply", "status": "ok", "payload": b"{}", "size": 2}, burpmq.Unavailable),
        ],
        ids=["failure", "worker lost", "broker lost", "restart", "gap", "whole reply"],
    )
    def test_chunks_come_before_a_failure_and_the_stream_is_not_started_again(
        self, client_of_both, start, broker, spare, ending, kind
    ):
        outcome = start(read_to_the_end, client_of_both.walk("web", 1))
        request = broker.receive("call")
        broker.chunk(request, rows("/a"))
        broker.chunk(request, rows("/b"), len(rows("/a")))
        broker.send(id=request["id"], **ending)
        paths, error = outcome.result()
        assert (paths, type(error)) == (["/a", "/b"], kind)
        assert spare.poll(0) is None

    @pytest.mark.parametrize("ending", ["reply", "bye"])
    def test_stream_that_has_delivered_nothing_fails_over(
        self, client_of_both, start, broker, spare, ending
    ):
        paths = start(list, client_of_both.walk("web", 1))
        broker.chunk(request := broker.receive("call"))
        broker.send(ending, id=request["id"], status="unavailable", text="lost")
        spare.chunk(request := spare.receive("call"), rows("/a"))
        spare.reply(request, b"")
        assert paths.result() == ["/a"]

    def test_time_limit_counts_only_silence_while_the_application_waits(
        self, client, start, broker
    ):
        stream = client.walk("web", 1, timeout=1)
        first = start(next, stream)
        request = broker.receive("call")
        for _ in range(11):  # the worker is busy for longer than the limit
            assert broker.poll(0.1) is None
            broker.chunk(request)
        broker.chunk(request, chunk := rows("/a"))
        broker.chunk(request, rows("/b"), len(chunk))
        assert first.result() == "/a"
        broker.receive("credit")
        assert broker.poll(1.1) is None  # and so is the application

        outcome = start(read_to_the_end, stream)
        broker.receive("credit")
        broker.chunk(request, rows("/c"), 2 * len(chunk))
        assert broker.receive("cancel")["id"] == request["id"]
        paths, error = outcome.result()
        assert (paths, type(error)) == (["/b", "/c"], burpmq.Timeout)


class TestInventory:
    def test_health_is_a_stream_that_names_no_client_unless_asked_to(self, client, start, broker):
        states = start(client.health, "paris", None, warn=0, crit=60)
        request = broker.receive("call")
        assert (request["method"], request["server"]) == ("health", "paris")
        assert (request["window"], request["timeout_ms"]) == (2**20, 29_950)
        assert not request.get("client")
        assert json.loads(request["payload"]) == {"warn": 0, "crit": 60}
        row = {"name": "web", "state": "from_the_future", "severity": "warning", "note": ""}
        row |= {"labels": [], "verdict_age": 0, "last_backup": None, "novelty": 1}
        broker.chunk(request, json.dumps(row).encode() + b"\n")
        broker.reply(request, b"")
        assert states.result() == {"web": "from_the_future"}

    def test_real_worker_judges_every_client_or_one(self, connect, service):
        client, century = connect(service.admin), 100 * 365 * 86_400
        states = client.health("default", None)
        assert [states[name] for name in ("client0000", "seed")] == ["old", "good"]
        one = client.health("default", "client0000", warn=century, crit=century)
        assert one == {"client0000": "good"}
        with pytest.raises(burpmq.NotFound):
            client.health("default", "nobody")

    def test_real_worker_gives_the_figures_of_the_newest_backups(self, connect, service):
        reply = connect(service.admin).call("backups", "client0000", {"limit": 2})
        figures = [(row["number"], row["bytes"]) for row in json.loads(reply)["backups"]]
        assert figures == [(3, 6), (2, 6), (1, None)]
