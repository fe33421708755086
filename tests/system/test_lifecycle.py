"""Starting and ending the daemons, gently or not."""

import os
import signal

import pytest
from lab.host import is_running, wait_for
from lab.scenes import hold_request
from lab.scripted_burp import WARM_UP, standard_reply
from lab.stack import run


def wait_until_gone(pids):
    wait_for(f"{pids} to end", lambda: not any(map(is_running, pids)), 20)


def test_sigterm_leaves_no_process(stack, real):
    broker = stack.broker(pool=2, **real).wait_ready()
    family = [broker.worker_pid(), *broker.burp_pids()]
    assert len(family) == 3
    broker.stop()
    assert not any(map(is_running, family))
    assert "error" not in broker.log()


def test_kill_9_leaves_no_process(stack, real):
    broker = stack.broker(pool=2, **real).wait_ready()
    family = [broker.worker_pid(), *broker.burp_pids()]
    assert len(family) == 3
    broker.kill()
    wait_until_gone(family)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_children_that_read_nothing_go_too(stack, scripted, end):
    scripted.hold(WARM_UP)
    broker = stack.broker(pool=1, **scripted.settings)
    children = wait_for("a child to start", lambda: scripted.held(WARM_UP))
    getattr(broker, end)()
    wait_until_gone(children)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_worker_on_its_own_leaves_no_process(stack, scripted, end):
    broker = stack.broker(pool=0)
    worker = stack.worker(broker.add_key("w", "worker"), pool=2, **scripted.settings)
    broker.wait_ready(2)
    assert stack.client(broker.admin).query("c:x").data == standard_reply("c:x")
    children = worker.burp_pids()
    assert len(children) == 2
    getattr(worker, end)()
    wait_until_gone(children)
    broker.wait_for_metrics(workers=0)


def test_request_that_never_finishes_delays_the_end_only_until_drain_timeout(stack, scripted):
    broker = stack.broker(pool=1, drain_timeout=0.2, timeout="1h", **scripted.settings)
    hold_request(stack.client(broker.admin), scripted, "c:x")
    family = [broker.worker_pid(), *broker.burp_pids()]
    broker.stop()
    assert "drain_timeout" in broker.log()
    wait_until_gone(family)


def test_local_worker_that_dies_is_started_again_and_its_children_go(stack, scripted):
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client = stack.client(broker.admin)
    hold_request(client, scripted, "c:x")
    worker, children = broker.worker_pid(), broker.burp_pids()
    os.kill(worker, signal.SIGKILL)
    wait_until_gone(children)
    scripted.release()

    assert client.receive().data == standard_reply("c:x")
    assert broker.worker_pid() not in (None, worker)
    assert "burpmq-worker was ended by signal 9" in broker.log()


def test_restarted_broker_keeps_its_keys_and_gets_its_worker_and_client_back(stack, scripted):
    broker = stack.broker(pool=0)
    worker = stack.worker(broker.add_key("w", "worker"), pool=1, **scripted.settings)
    broker.wait_ready(1)
    client = stack.client(broker.admin)
    assert client.query("c:x").status == "ok"
    children = worker.burp_pids()

    broker.kill()
    broker.start().wait_ready(1)
    assert client.query("c:y").data == standard_reply("c:y")
    assert worker.burp_pids() == children


def test_second_broker_on_a_port_names_it_and_leaves_the_first_alone(stack):
    first = stack.broker(pool=0)
    second = stack.broker(pool=0, listen=first.endpoint, start=False)
    result = run(second.program, "-c", second.conf)
    assert result.returncode == 2
    assert f"cannot listen on {first.endpoint}: Address already in use" in result.stderr
    assert first.status()["servers"] == []
