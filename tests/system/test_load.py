"""Who is served when there are more requests than children. Merging is in test_exact.py."""

import time

import pytest
from lab.host import wait_for
from lab.scenes import hold_request, submit
from lab.scripted_burp import standard_reply
from lab.wire import Peer

GATE = "c:gate"


@pytest.fixture
def jammed(stack, scripted):
    """A broker whose only child is held, so that requests queue until GATE is released."""
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    hold_request(stack.client(broker.admin, timeout=120), scripted, GATE)
    return broker


def numbered(name, count):
    return [f"c:job-{name}{number}" for number in range(count)]


def assert_answered(client, queries):
    replies = sorted(client.receive().data for _ in queries)
    assert replies == sorted(map(standard_reply, queries))


def test_list_is_answered_while_every_other_caller_browses(stack, scripted):
    broker = stack.broker(pool=3, **scripted.settings).wait_ready()
    browsers = {f"c:job{number}:b:1:p:/": stack.client(broker.admin) for number in range(8)}
    for query, browser in browsers.items():
        scripted.hold(query)
        submit(browser, [query])
    broker.wait_for_metrics(queued=6)

    client = stack.client(broker.admin, max_age=0)
    for query in ["c:", "c:other", "c:other:b:1:l:backup"] * 3:
        assert client.query(query).data == standard_reply(query)
    wait_for("two browses to start", lambda: len(scripted.asked("c:job")) >= 2)
    assert len(scripted.asked("c:job")) == 2

    scripted.release()
    for query, browser in browsers.items():
        assert_answered(browser, [query])


def test_only_child_browses_too(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings)
    assert stack.client(broker.admin).query("c:a:b:1:p:/").data == standard_reply("c:a:b:1:p:/")


def test_interactive_query_overtakes_500_background_ones(stack, scripted, jammed):
    batch, person = stack.client(jammed.admin, background=True), stack.client(jammed.admin)
    submit(batch, numbered("batch", 500))
    submit(person, ["c:job-person"])
    jammed.wait_for_metrics(queued=501)
    scripted.release()
    assert_answered(person, ["c:job-person"])
    assert_answered(batch, numbered("batch", 500))
    assert scripted.asked("c:job") == ["c:job-person", *numbered("batch", 500)]


def test_background_query_is_promoted_by_an_interactive_twin(stack, scripted, jammed):
    batch, person = stack.client(jammed.admin, background=True), stack.client(jammed.admin)
    *others, last = numbered("batch", 20)
    submit(batch, [*others, last])
    submit(person, [last])
    scripted.release()
    assert_answered(person, [last])
    assert_answered(batch, [*others, last])
    assert scripted.asked("c:job") == [last, *others]


def test_background_queries_get_one_turn_in_eight_under_a_flood(stack, scripted, jammed):
    batch, flood = stack.client(jammed.admin, background=True), stack.client(jammed.admin)
    submit(flood, numbered("flood", 100))
    submit(batch, numbered("batch", 5))
    scripted.release()
    assert_answered(batch, numbered("batch", 5))
    assert scripted.asked("c:job")[7:40:8] == numbered("batch", 5)


def test_callers_are_served_in_turn(stack, scripted, jammed):
    queries = [numbered("flood", 300), numbered("b", 3), numbered("c", 3)]
    callers = [stack.client(jammed.admin) for _ in queries]
    for caller, own in zip(callers, queries):
        submit(caller, own)
    scripted.release()
    for caller, own in zip(callers, queries):
        assert_answered(caller, own)
    assert scripted.asked("c:job")[:9] == [query for turn in zip(*queries) for query in turn]


@pytest.mark.parametrize(("query", "cause"), [(GATE, "burp was working"), ("c:job", "the queue")])
def test_short_deadline_holds_and_names_what_was_waited_for(scripted, jammed, query, cause):
    with Peer(jammed.admin) as peer:
        began = time.monotonic()
        reply = peer.greet().ask(
            "query", id=1, query=query.encode(), timeout_ms=1000, max_age_ms=60_000
        )
    assert reply["status"] == "timeout"
    assert 0.99 <= time.monotonic() - began < 15  # neither `timeout` nor the default deadline
    assert cause in reply["text"] or "did not answer in time" in reply["text"]
    jammed.wait_for_metrics(queued=0)


def test_long_deadline_outlasts_the_workers_own_time_limit(stack, scripted):
    broker = stack.broker(pool=1, timeout=1, **scripted.settings).wait_ready()
    patient = stack.client(broker.admin, timeout=300)
    scripted.hold(GATE)
    submit(patient, [GATE])
    assert stack.client(broker.admin, timeout=2).query("c:hasty").status == "timeout"
    scripted.release()
    assert_answered(patient, [GATE])
    assert scripted.asked(GATE) == [GATE]


def test_overload_is_busy_and_never_an_empty_list(stack, scripted):
    broker = stack.broker(pool=1, max_queue="8K", **scripted.settings).wait_ready()
    client = stack.client(broker.admin, max_age=0)
    scripted.hold(GATE)
    submit(client, [GATE])
    submit(client, ["c:"] * 200)
    scripted.release()
    replies = [client.receive() for _ in range(201)]
    assert {(reply.status, reply.data) for reply in replies} == {
        ("busy", b""),
        ("ok", standard_reply("c:")),
        ("ok", standard_reply(GATE)),
    }


@pytest.mark.parametrize("how", ["cancels", "goes away", "runs out of time"])
def test_burp_is_never_asked_for_a_caller_that(stack, scripted, jammed, how):
    stayer = stack.client(jammed.admin)
    quitter = stack.client(jammed.admin, timeout=1 if how == "runs out of time" else 120)
    ids = submit(quitter, [*numbered("unwanted", 20), "c:job-shared"])
    submit(stayer, ["c:job-shared"])
    if how == "cancels":
        for id_ in ids:
            quitter.cancel(id_)
        quitter.servers()
    elif how == "goes away":
        quitter.close()
    jammed.wait_for_metrics(queued=1)

    scripted.release()
    assert_answered(stayer, ["c:job-shared"])
    assert stayer.query("c:job-last").status == "ok"
    assert scripted.asked("c:job") == ["c:job-shared", "c:job-last"]


def test_cancelling_a_query_under_way_spoils_neither_its_twin_nor_the_next(stack, scripted, jammed):
    twin = stack.client(jammed.admin, max_age=120)
    submit(twin, [GATE, "c:next"])
    with Peer(jammed.admin) as peer:
        peer.greet().send("query", id=7, query=GATE.encode(), max_age_ms=120_000)
        reply = peer.ask("cancel", id=7)
        assert (reply["id"], reply["status"]) == (7, "cancelled")
        scripted.release()
        assert_answered(twin, [GATE, "c:next"])
        assert peer.ask("query", id=8, query=b"c:mine")["id"] == 8
    assert scripted.asked(GATE) == [GATE]
