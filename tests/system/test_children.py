"""The pool of children, when burp or a child misbehaves."""

import contextlib
import ctypes
import os
import signal
import time

import pytest
from lab.burp import Lab
from lab.host import process_state, wait_for
from lab.scenes import hold_request
from lab.scripted_burp import WARM_UP, standard_reply

PTRACE_SEIZE = 0x4206


def broker_of(stack, lab, **settings):
    return stack.broker(**lab.worker_settings, **settings)


def assert_backs_off(broker, began):
    """Without a pause, burp fails dozens of times a second."""
    wait_for("several attempts", lambda: broker.metrics()["children_failed"] >= 4)
    assert broker.metrics()["children_failed"] <= 10 + time.monotonic() - began


def test_pool_larger_than_burp_allows_serves_with_fewer_and_names_the_setting(stack):
    with Lab(max_status_children=2) as lab:
        began = time.monotonic()
        broker = broker_of(stack, lab, pool=5).wait_ready(2)
        broker.wait_for_log("max_status_children")
        assert stack.client(broker.admin).query("c:monitor").status == "ok"
        assert "max_status_children" in broker.metrics()["problem"]
        assert_backs_off(broker, began)
        assert broker.metrics()["children_ready"] == 2
        assert "without a word" not in broker.log()

        crowded_out = stack.client(broker_of(stack, lab, pool=1).admin).query("c:")
        assert crowded_out.status == "unavailable"
        assert "max_status_children" in crowded_out.message


def test_pool_that_takes_every_slot_is_replaced_and_restarted_without_a_warning(stack):
    with Lab(max_status_children=2) as lab:  # as with the defaults, which are both 5
        broker = broker_of(stack, lab, pool=2, start=False)
        broker.arguments.append("-v")  # so that each child that answers is logged
        broker.start().wait_ready().stop()
        broker.configure(child_lifetime=1)
        broker.start().wait_for_log(" answers", times=5)
        assert broker.metrics()["children_failed"] == 0
        assert "warning" not in broker.log()
        broker.stop()


def test_browse_gets_its_turn_while_one_child_after_another_is_replaced(stack, real):
    """Each child is past its lifetime before the other has warmed up."""
    broker = stack.broker(pool=2, child_lifetime=1, **real)
    client = stack.client(broker.admin, max_age=0, timeout=60)
    wait_for("the replacements to overlap", lambda: broker.metrics().get("children_started", 0) > 3)
    reply = client.query("c:seed:b:1:p:")
    assert reply.status == "ok", reply.message


def test_good_query_is_answered_after_more_failures_than_there_are_children(stack, scripted):
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client = stack.client(broker.admin)
    for number in range(6):
        scripted.answer(f"c:bad{number}", b'{"clients":[{"name":')
        assert client.query(f"c:bad{number}").status == "burp_error"
        assert scripted.queries().count(f"c:bad{number}") == 1
    assert client.query("c:good").data == standard_reply("c:good")
    broker.wait_ready()


def test_stopped_burp_is_reported_in_its_own_words_and_service_returns_with_it(stack):
    with Lab() as lab:
        broker = broker_of(stack, lab, pool=2).wait_ready()
        client = stack.client(broker.admin, max_age=0)
        before = client.query("c:monitor")
        assert before.status == "ok"

        lab.stop()
        reply = client.query("c:monitor")
        assert reply.status == "unavailable"
        assert "Could not connect" in reply.message

        lab.start()
        broker.wait_ready()
        assert client.query("c:monitor").data == before.data


def test_child_killed_in_mid_reply_costs_its_caller_nothing(stack, scripted):
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client = stack.client(broker.admin)
    scripted.hold(WARM_UP)  # so the answer can't come from a replacement
    victim = hold_request(client, scripted, "c:x", midway=True)

    os.kill(victim, signal.SIGKILL)
    scripted.release("c:x")
    assert client.receive().data == standard_reply("c:x")
    wait_for("the child to be reaped", lambda: process_state(victim) is None)

    scripted.release()
    broker.wait_ready()


def test_real_children_killed_while_they_hold_queries_are_replaced(stack, real, bare):
    broker = stack.broker(pool=2, **real).wait_ready()
    client = stack.client(broker.admin, max_age=0)
    victims = broker.burp_pids()
    for pid in victims:
        os.kill(pid, signal.SIGSTOP)
    client.submit("c:big:b:1:p:*")
    client.servers()
    for pid in victims:
        os.kill(pid, signal.SIGKILL)

    reply = client.receive()
    assert (reply.status, reply.message) == ("ok", "")
    assert reply.data == bare.ask("c:big:b:1:p:*")
    assert not any(map(process_state, victims))


def test_child_that_is_slow_to_warm_up_is_shown_as_warming_and_left_alone(stack, scripted):
    scripted.hold(WARM_UP)
    broker = stack.broker(pool=1, timeout=0.5, **scripted.settings)
    [child] = wait_for("a child to start", lambda: scripted.held(WARM_UP))
    patient = stack.client(broker.admin, timeout=120)
    patient.submit("c:x")
    patient.servers()

    # This outlasts both `timeout` and the time for which requests sit out an outage.
    assert stack.client(broker.admin, timeout=4).query("c:y").status == "timeout"
    metrics = broker.metrics()
    assert (metrics["children_warming"], metrics["children_ready"]) == (1, 0)

    scripted.release()
    assert patient.receive().data == standard_reply("c:x")
    assert broker.burp_pids() == [child]
    assert broker.metrics()["children_started"] == 1


def test_child_that_never_warms_up_is_replaced_after_warmup_timeout(stack, scripted):
    scripted.hold(WARM_UP)
    broker = stack.broker(pool=1, warmup_timeout=2, **scripted.settings)
    stuck = wait_for("a child to start", lambda: scripted.held(WARM_UP))[0]
    broker.wait_for_log("warmup_timeout")
    wait_for("the child to go", lambda: process_state(stuck) is None)
    scripted.release()
    broker.wait_ready()


def test_child_that_goes_silent_is_replaced_and_its_query_asked_again(stack, scripted):
    broker = stack.broker(pool=1, timeout=1, **scripted.settings).wait_ready()
    client = stack.client(broker.admin, timeout=120)
    silent = hold_request(client, scripted, "c:x", silent=True)
    wait_for("the child to go", lambda: process_state(silent) is None)
    scripted.release()
    assert client.receive().data == standard_reply("c:x")
    assert "burp has stopped answering" in broker.log()


def test_child_that_overruns_timeout_is_replaced_once_nobody_waits_for_it(stack, scripted):
    broker = stack.broker(pool=1, timeout=1, **scripted.settings).wait_ready()
    client = stack.client(broker.admin, timeout=2)
    slow = hold_request(client, scripted, "c:x")
    assert client.receive().status == "timeout"
    wait_for("the child to go", lambda: process_state(slow) is None)
    assert client.set(timeout=30).query("c:y").data == standard_reply("c:y")


def test_query_that_kills_every_child_is_given_up(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings)
    client = stack.client(broker.admin)
    hold_request(client, scripted, "c:x", midway=True)
    for number in range(3):
        [pid] = wait_for("the next attempt", lambda n=number: scripted.held("c:x")[n:])
        os.kill(pid, signal.SIGKILL)
    reply = client.receive()
    assert (reply.status, reply.data) == ("burp_error", b"")
    assert client.query("c:y").data == standard_reply("c:y")


@contextlib.contextmanager
def unreapable(pid):
    """Until its tracer has waited for it, a process that is killed is no use to its parent."""
    if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) != 0:
        pytest.skip("ptrace is not allowed here")
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            pass


def test_worker_goes_on_when_a_child_cannot_be_got_rid_of(stack, scripted):
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client = stack.client(broker.admin)
    scripted.answer("c:x", b"{")  # for which the worker ends the child
    stubborn = hold_request(client, scripted, "c:x")
    with unreapable(stubborn):
        scripted.release()
        assert client.receive().status == "burp_error"
        wait_for("the worker to kill it", lambda: process_state(stubborn) == "Z")
        queries = [f"c:client{number}" for number in range(20)]
        assert [reply.data for reply in client.batch(queries)] == [*map(standard_reply, queries)]
        broker.wait_for_log("does not end when killed")
        broker.wait_ready()
        assert stubborn in broker.burp_pids()
    wait_for("the child to be reaped", lambda: process_state(stubborn) is None)


@pytest.mark.parametrize(
    "greeting",
    [
        b"Could not open the log file\n",
        b'{ "logline": "a raw\nnewline" }\n',
        b'{ "logline": "C:\\Program Files\\ \xe9" }\n\n',
    ],
    ids=["plain text", "raw newline", "backslashes"],
)
def test_start_up_survives_a_greeting_that_is_not_json(stack, scripted, greeting):
    scripted.change(greeting=os.fsdecode(greeting))
    broker = stack.broker(pool=1, **scripted.settings)
    assert stack.client(broker.admin).query("c:x").data == standard_reply("c:x")
    assert broker.metrics()["children_failed"] == 0


def test_certificate_that_openssl_rejects_is_reported_in_the_childs_words(stack):
    with Lab() as lab:
        lab.issue_certificate("monitor", "-sha1")
        began = time.monotonic()
        broker = broker_of(stack, lab, pool=2)
        reply = stack.client(broker.admin).query("c:")
        assert reply.status == "unavailable"
        assert f"Can't read ssl_cert: {lab.pki}/monitor.crt" in reply.message
        assert "SHA-1" in reply.message
        assert reply.message in broker.log()
        assert_backs_off(broker, began)


@pytest.mark.parametrize("version", ["2.2.10", "1.4.40"])
def test_burp_that_is_too_old_is_refused_with_the_reason(stack, scripted, version):
    scripted.change(version=version)
    broker = stack.broker(pool=1, **scripted.settings)
    reply = stack.client(broker.admin).query("c:x")
    assert reply.status == "unavailable"
    assert version in reply.message
    assert "2.2.12" in reply.message
    assert "c:x" not in scripted.queries()


def test_oldest_burp_that_answers_correctly_is_accepted(stack, scripted):
    scripted.change(version="2.2.12")
    client = stack.client(stack.broker(pool=1, **scripted.settings).admin)
    assert client.query("c:x").status == "ok"
    assert client.versions().json() == {"client": "2.2.12", "server": "2.2.12"}


def test_missing_burp_is_named(stack, scripted, tmp_path):
    broker = stack.broker(**{**scripted.settings, "burpbin": tmp_path / "no-burp"})
    reply = stack.client(broker.admin).query("c:")
    assert reply.status == "unavailable"
    assert f"{tmp_path}/no-burp" in reply.message


def test_corrupt_manifest_clicked_ten_times_fails_for_that_backup_only(stack, real, bare):
    broker = stack.broker(pool=3, **real).wait_ready()
    clicker = stack.client(broker.admin)
    other = stack.client(broker.admin, max_age=0)
    expected = bare.ask("c:seed")
    for _ in range(10):
        clicker.submit("c:corrupt:b:1:p:/")
        while not (reply := clicker.poll(0.05)):
            assert other.query("c:seed").data == expected
        assert (reply.status, reply.data) == ("burp_error", b"")
        assert other.query("c:seed").data == expected
    for query in ("c:corrupt", "c:corrupt:b:1:l:backup", "c:seed:b:1:p:/"):
        assert other.query(query).data == bare.ask(query)


def test_shim_takes_effect_in_real_burp(service):
    metrics = service.metrics()
    assert (metrics["children_ready"], metrics["children_stalling"]) == (2, 0)
    assert "LD_PRELOAD" not in service.log()


def test_without_the_shim_it_still_works_and_the_log_says_why_it_is_slow(
    stack, burp, bare, unshimmed_burp
):
    broker = stack.broker(pool=1, burpbin=unshimmed_burp, bconfcli=burp.monitor_conf)
    assert stack.client(broker.admin).query("c:seed").data == bare.ask("c:seed")
    assert broker.metrics()["children_stalling"] == 1
    assert "44 ms" in broker.wait_for_log("LD_PRELOAD")


def test_log_that_kills_a_child_midway_is_kept_from_the_last_one(stack, scripted):
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client, query = stack.client(broker.admin), "c:web1:b:1:l:backup"
    first = hold_request(client, scripted, query, midway=True)
    scripted.hold(WARM_UP)
    os.kill(first, signal.SIGKILL)
    broker.wait_for_metrics(children_ready=1, children_warming=1, queued=1)
    assert stack.client(broker.admin).query("c:web2").status == "ok"
    scripted.release()
    assert client.receive().status == "ok"
