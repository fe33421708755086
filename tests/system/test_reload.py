"""SIGHUP, --check, bui-monitor's flags, and telling systemd."""

import contextlib
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lab.flow import Flow
from lab.host import free_port, wait_for
from lab.legacy import HOST, plain_settings, tls_settings
from lab.scripted_burp import standard_reply
from lab.stack import Gateway, run

ANSWERS = {query: standard_reply(query) for query in ("c:a", "c:b", "c:c")}
GOOD = ("OK", ANSWERS["c:a"])
RELOADED, KEPT = "reloaded the configuration", "The old settings stay"


@pytest.fixture
def broker(stack, scripted, tmp_path):
    """With a worker, and a gateway in TLS."""
    settings = {**scripted.settings, **plain_settings(), **tls_settings(tmp_path)}
    broker = stack.broker(pool=2, **settings).wait_ready()
    broker.caller()
    return broker


@pytest.fixture(params=["broker", "worker", "gateway"])
def daemon(request, stack, scripted, tmp_path):
    """Each of the programs, stopped, with a good file."""
    settings = {"start": False, "pool": 1, **scripted.settings}
    if request.param == "broker":
        return stack.broker(**settings, **plain_settings(), **tls_settings(tmp_path))
    hub = stack.broker(pool=0)
    if request.param == "worker":
        return stack.worker(hub.add_key("site", "worker"), **settings)
    return stack.gateway(hub.admin, **settings, **plain_settings())


@pytest.fixture
def systemd(tmp_path_factory):
    """A socket for notifications, and the prefix that names it to a program."""
    path = tmp_path_factory.mktemp("systemd") / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(path))
        listener.settimeout(60)
        yield listener, ["env", f"NOTIFY_SOCKET={path}"]


@contextlib.contextmanager
def failing_no_request(broker):
    """Meanwhile requests flow, both to the broker and through its gateway."""
    caller, done = broker.caller(), threading.Event()

    def call():
        seen = set()
        while not done.is_set():
            seen.add(caller.query("c:a", cache=False))
        return seen

    with ThreadPoolExecutor(1) as thread, Flow(broker.admin, ANSWERS) as flow:
        calls = thread.submit(call)
        try:
            yield
            flow.advance()
        finally:
            done.set()
    assert flow.failures == []
    assert calls.result() == {GOOD}


def restart_supervised(broker):
    for pid in (broker.worker_pid(), broker.gateway_pid()):
        os.kill(pid, signal.SIGKILL)
    broker.wait_for_log(Gateway.SERVING, times=2)


def test_pool_grows_and_shrinks_and_no_request_fails(broker):
    worker = broker.worker_pid()
    with failing_no_request(broker):
        for pool in (4, 1):
            broker.reload(pool=pool)
            broker.wait_ready(pool)
            wait_for("the pool's size", lambda pool=pool: len(broker.burp_pids()) == pool)
    assert broker.worker_pid() == worker


def test_worker_on_its_own_resizes_its_pool(stack, scripted):
    broker = stack.broker(pool=0)
    worker = stack.worker(broker.add_key("site", "worker"), pool=1, **scripted.settings)
    broker.wait_ready(1)
    worker.reload(pool=3)
    assert broker.wait_for_metrics(children_ready=3)["children_started"] == 3


def test_renewed_certificate_is_loaded_and_no_request_fails(broker, tmp_path):
    caller, gateway = broker.caller(), broker.gateway_pid()
    with failing_no_request(broker):
        renewed = tls_settings(tmp_path)["sslcert"].read_text()
        assert caller.certificate() != renewed
        broker.reload()
        wait_for("the new certificate", lambda: caller.certificate() == renewed)
    assert broker.gateway_pid() == gateway


def test_password_changes_and_stays_out_of_the_log(broker):
    old = broker.caller()
    with Flow(broker.admin, ANSWERS) as flow:
        broker.reload(password="hunter2")
        wait_for("the new password", lambda: broker.caller().query("c:a") == GOOD)
    assert flow.failures == []
    assert old.query("c:a").code == "KO"
    assert "hunter2" not in broker.log()


def test_reload_while_the_supervised_start_reaches_them(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings, **plain_settings())
    broker.reload(pool=2, password="new")
    broker.wait_ready(2)
    wait_for("the new password", lambda: broker.caller().query("c:a") == GOOD)
    assert "again" not in broker.log()


def test_bad_file_is_reported_and_the_old_settings_outlast_a_restart_of_the_supervised(broker):
    caller = broker.caller()
    with failing_no_request(broker):
        broker.reload(pool=3, password="new", ssl="ture")
        line = broker.wait_for_log(KEPT)
    number = broker.conf.read_text().splitlines().index("ssl = ture") + 1
    assert f'{broker.conf}:{number}: ssl must be true or false, not "ture"' in line
    restart_supervised(broker)
    assert caller.query("c:a") == GOOD
    assert broker.wait_for_metrics(children_ready=2)["children_wanted"] == 2


@pytest.mark.parametrize("setting", ["sslcert", "sslkey"])
def test_bad_certificate_is_reported_and_the_old_outlasts_a_restart_of_the_supervised(
    broker, setting
):
    caller = broker.caller()
    certificate, spoilt = caller.certificate(), broker.settings[setting]
    broker.reload()
    broker.wait_for_log(RELOADED, times=3)
    with failing_no_request(broker):
        spoilt.write_text(spoilt.read_text()[:100])
        broker.reload(pool=3, password="new")
        broker.wait_for_log(KEPT)
    assert f"{setting}: {spoilt} is not" in broker.log()
    restart_supervised(broker)
    assert caller.query("c:a") == GOOD
    assert caller.certificate() == certificate
    assert broker.wait_for_metrics(children_ready=2)["children_wanted"] == 2


def test_gateway_on_its_own_keeps_its_certificate_until_a_good_one_comes(stack, broker, tmp_path):
    gateway = stack.gateway(broker.admin, **plain_settings(), **tls_settings(tmp_path))
    caller = gateway.caller()
    gateway.reload(sslcert=tmp_path / "absent.crt")
    assert "absent.crt" in gateway.wait_for_log(KEPT)
    assert caller.query("c:a") == GOOD
    gateway.reload(**tls_settings(tmp_path))
    gateway.wait_for_log(RELOADED)
    assert caller.certificate() == gateway.settings["sslcert"].read_text()


def test_setting_that_needs_a_restart_says_so_and_the_rest_take_effect(broker):
    caller = broker.caller()
    broker.reload(port=free_port(), listen=f"tcp://{HOST}:{free_port()}", pool=3)
    broker.wait_ready(3)
    for name in ("port", "listen"):
        assert f"{name} has changed, which needs a restart" in broker.log()
    restart_supervised(broker)
    assert caller.query("c:a") == GOOD


def test_health_limits_reach_the_brokers_worker_and_follow_a_reload(stack, real):
    def limits():
        rows = client.drain(client.submit_stream("health")).rows()
        return {row["name"]: row["warn"] for row in rows if row["name"].startswith("client")}

    groups = {"one": {"clients": "x, *1", "warn": "2h"}, "two": {"clients": "*2", "ignore": "on"}}
    broker = stack.broker(pool=1, health={"warn": "1h"}, groups=groups, **real).wait_ready()
    client, data_dir = stack.client(broker.admin), broker.data_dir
    assert limits() == {"client0000": 3600, "client0001": 7200}
    broker.reload(groups={"new": {"clients": "*0", "warn": "60s"}}, data_dir=broker.dir / "other")
    broker.wait_for_log(RELOADED, times=2)
    assert limits() == {"client0000": 60, "client0001": 3600, "client0002": 3600}
    assert "data_dir has changed, which needs a restart" in broker.log()
    assert (data_dir.exists(), broker.data_dir.exists()) == (True, False)


def test_adding_the_gateway_needs_a_restart(stack):
    broker = stack.broker(pool=0)
    broker.reload(**plain_settings())
    assert "asks for burpmq-gateway, which needs a restart" in broker.wait_for_log(KEPT)


def test_check_judges_the_file_and_starts_nothing(daemon, scripted):
    result = run(daemon.program, "--check", "-c", daemon.conf)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{daemon.conf} is good\n", "")
    assert sorted(path.name for path in daemon.dir.iterdir()) == ["burpmq.conf", "log"]
    assert scripted.queries() == []
    daemon.configure(ssl="ture")
    result = run(daemon.program, "-t", "-c", daemon.conf)
    assert (result.returncode, result.stdout) == (2, "")
    assert "ssl must be true or false" in result.stderr


@pytest.mark.parametrize("name", ["burpbin", "bconfcli"])
@pytest.mark.parametrize("daemon", ["broker", "worker"], indirect=True)
def test_a_missing_file_of_burps_fails_a_check_and_a_reload(daemon, scripted, name):
    daemon.start()
    daemon.wait_for_log("answers")
    daemon.reload(**{name: "/no/such/file"})
    complaint = f'{name} names "/no/such/file", which does not exist'
    daemon.wait_for_log(f"{complaint}. The old settings stay")
    result = run(daemon.program, "--check", "-c", daemon.conf)
    assert (result.returncode, complaint in result.stderr) == (2, True)
    daemon.reload(**scripted.settings)
    daemon.wait_for_log("reloaded the configuration")


def test_check_works_beside_a_running_broker_and_reads_the_certificate(broker):
    broker.configure(listen=f"{broker.endpoint}, tcp://{HOST}:{free_port()}")
    assert run(broker.program, "--check", "-c", broker.conf).returncode == 0
    broker.settings["sslkey"].unlink()
    result = run(broker.program, "--check", "-c", broker.conf)
    assert result.returncode == 2
    assert f"cannot read {broker.settings['sslkey']}" in result.stderr


def test_log_file_is_opened_anew_on_sighup(stack, scripted):
    broker = stack.broker(start=False, pool=1, **scripted.settings, **plain_settings())
    standard_error, log = broker.log_path, broker.dir / "monitor.log"
    broker.arguments += ["-l", log]
    broker.prefix = ["sh", "-c", 'exec "$@" 2>"$0"', str(broker.dir / "stderr")]
    log.symlink_to(standard_error)  # where the lab looks for its start
    assert broker.start().caller().query("c:a") == GOOD
    log.unlink()
    broker.reload()
    wait_for("all three to write", lambda: log.exists() and log.read_text().count(RELOADED) == 3)
    assert RELOADED not in broker.log()
    assert (broker.dir / "stderr").read_text() == ""


def test_bui_monitors_other_flags_are_taken(stack, scripted):
    broker = stack.broker(start=False, pool=1, **scripted.settings)
    assert "debug" not in broker.start().wait_ready().log()
    broker.stop()
    broker.arguments += ["-d", "-i", "migrations", "-vv"]
    assert "debug" in broker.start().wait_ready().log()


@pytest.mark.skipif(Path("/etc/burpmq/burpmq.cfg").exists(), reason="this host's own comes first")
@pytest.mark.parametrize("name", ["buimonitor.cfg", "bui-monitor.cfg"])
def test_file_is_found_in_the_current_directory(stack, name):
    broker = stack.broker(start=False, pool=0)
    broker.conf.rename(broker.dir / name)
    result = run(broker.program, "--check", cwd=broker.dir)
    assert result.stdout == f"./{name} is good\n"


def test_systemd_is_told_once_when_it_serves(daemon, systemd):
    listener, daemon.prefix = systemd
    daemon.start()
    assert listener.recv(100) == b"READY=1"
    if "port" in daemon.settings:
        assert Gateway.SERVING in daemon.log()
    daemon.stop()
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.recv(100)


def test_systemd_is_not_told_when_the_gateway_cannot_start(stack, systemd):
    listener, prefix = systemd
    broker = stack.broker(start=False, pool=0, **plain_settings())
    with socket.create_server((HOST, broker.settings["port"])):
        assert run(broker.program, "-c", broker.conf, prefix=prefix).returncode == 2
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.recv(100)
