"""`burpmq doctor`, and what else people meet when they move in from bui-monitor."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import lab.stack
import pytest
from conftest import needs_burpui
from lab import burpui
from lab.burp import BURP, Lab
from lab.host import BUILD, children_of, free_port, process_state, wait_for
from lab.scripted_burp import WARM_UP
from lab.stack import Broker, run


class Report:
    def __init__(self, daemon, *args, **options):
        result = run("burpmq", "doctor", "--json", "-c", daemon.conf, *args, **options)
        print(result.stdout, result.stderr)
        document = json.loads(result.stdout)
        self.checks = document["checks"]
        problems = sum(check["result"] == "problem" for check in self.checks)
        assert (document["problems"], result.returncode) == (problems, 2 if problems else 0)
        self.ok, self.warnings, self.problems = map(self._with, ["ok", "warning", "problem"])

    def _with(self, result):
        return {c["check"]: c["message"] for c in self.checks if c["result"] == result}

    def only_problem(self, check):
        assert list(self.problems) == [check]
        return self.problems[check]


def on(server, **settings):
    return {**server.worker_settings, "pool": 1, **settings}


def descendants(pid):
    return [each for child in children_of(pid) for each in [child, *descendants(child)]]


# burp's side


def test_a_good_setup_passes_and_nothing_is_left_behind(stack, real, tmp_path):
    broker = stack.broker(start=False, pool=2, port=free_port(), password="secret", **real)
    (tmp_path / "tmp").mkdir()
    report = Report(broker, env={**os.environ, "TMPDIR": str(tmp_path / "tmp")})
    assert report.problems == {}
    assert {"port", "shim", "clients", "ssl_key", "settings"} <= set(report.ok)
    assert "2 of 2 ready" in report.ok["children"]
    version = subprocess.check_output([BURP, "-V"], text=True).strip().removeprefix("burp-")
    assert report.ok["version"] == f"burp client {version}, server {version}"
    assert not list((tmp_path / "tmp").iterdir())
    assert not broker.state_dir.exists()
    assert not broker.data_dir.exists()
    assert report.ok["data_dir"] == f"the worker will make {broker.data_dir}"
    assert "failover" not in report.warnings


def test_a_monitor_that_is_nobodys_restore_client_is_told_so(stack):
    with Lab(restore_client=None) as server:
        server.add_client("other")
        report = Report(stack.broker(start=False, **on(server)))
    advice = report.only_problem("clients")
    assert ("restore_client = monitor" in advice, "super_client" in advice) == (True, False)


def test_only_client_of_a_server_gets_a_warning_and_needs_no_attention(stack):
    with Lab() as server:
        (server.data / "monitor/file").write_text("x")
        server.backup("monitor")
        broker = stack.broker(pool=1, **server.worker_settings).wait_ready()
        report = Report(broker)
        assert (report.problems, "restore_client" in report.warnings["clients"]) == ({}, True)
        assert "No client needs attention" in broker.cli("clients", "--problems").stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"client_can_monitor": 0},
        {"listen_status": None, "max_status_children": None},
        {"network_allow_status": "192.0.2.0/24"},
    ],
)
def test_a_server_that_admits_no_monitor_has_its_setting_named(stack, settings):
    with Lab(**settings) as server:
        report = Report(stack.broker(start=False, **on(server)))
    assert next(iter(settings)) in report.only_problem("children")


def test_a_monitor_that_its_own_file_on_the_server_shuts_out_has_the_setting_named(stack):
    with Lab() as server:
        with (server.dir / "clients/monitor").open("a") as conf:
            conf.write("network_allow_status = 192.0.2.0/24\n")
        report = Report(stack.broker(start=False, **on(server)))
    problem = report.only_problem("children")
    assert ("denied by network_allow_status" in problem, "Add this host" in problem) == (True, True)


def test_the_words_of_a_burp_before_2_3_4_get_the_same_advice(stack, scripted):
    scripted.settings["burpbin"].write_text(
        "#!/bin/sh\necho 'burp[1] could not connect to localhost:4972'\nexit 1\n"
    )
    report = Report(stack.broker(start=False, pool=1, **scripted.settings))
    assert "Is the burp server running" in report.only_problem("children")


@pytest.mark.parametrize("form", ['"{}" # the key', "'{}'#", '"{}" and more', '"\\{}"'])
def test_a_quoted_value_is_read_as_burp_reads_it(stack, burp, tmp_path, form):
    key, conf = burp.pki / "monitor.key", tmp_path / "burp.conf"
    conf.write_text(burp.monitor_conf.read_text().replace(str(key), form.format(key)))
    report = Report(stack.broker(start=False, **on(burp, bconfcli=conf)))
    assert (report.problems, report.ok["ssl_key"]) == ({}, str(key))


def test_credentials_that_predate_a_change_of_listen_are_named(stack):
    broker = stack.broker(pool=0)
    broker.stop()
    moved = f"tcp://127.0.0.1:{free_port()}"
    broker.configure(listen=moved)
    advice = f"{broker.admin} has endpoint = {broker.endpoint}. Edit that line"
    assert advice in Report(broker).warnings["broker"]
    broker.start()
    assert advice in Report(broker).only_problem("broker")
    broker.admin.write_text(broker.admin.read_text().replace(broker.endpoint, moved))
    assert Report(broker).ok["broker"] == f"running on {moved}"


def test_a_wrong_password_is_named(stack, burp, tmp_path):
    conf = tmp_path / "burp.conf"
    conf.write_text(burp.monitor_conf.read_text().replace("password = lab", "password = wrong"))
    report = Report(stack.broker(start=False, **on(burp, bconfcli=conf)))
    assert "cname and password" in report.only_problem("children")


def test_a_servers_configuration_is_refused_as_bconfcli(stack, burp):
    report = Report(stack.broker(start=False, **on(burp, bconfcli=burp.server_conf)))
    assert "a client's is needed" in report.only_problem("bconfcli")


def test_files_that_bconfcli_includes_are_followed_but_not_for_ever(stack, burp, tmp_path):
    conf, included = tmp_path / "burp.conf", tmp_path / "site.inc"
    conf.write_text(f". {burp.monitor_conf}\n. *.inc\n")
    broker = stack.broker(start=False, **on(burp, bconfcli=conf))
    included.write_text("ssl_key = /no/such.key\n")
    assert "/no/such.key does not exist" in Report(broker).only_problem("ssl_key")
    included.write_text(". *.inc\n")
    assert "include itself" in Report(broker).only_problem("bconfcli")


@pytest.mark.parametrize("sign", ["=", ":="])
def test_server_failover_gets_a_warning(stack, scripted, tmp_path, sign):
    (tmp_path / "site.inc").write_text(f"server_failover {sign} 127.0.0.2:4971\n")
    scripted.settings["bconfcli"].write_text(f"mode = client\n. {tmp_path}/site.inc\n")
    report = Report(stack.broker(start=False, pool=1, **scripted.settings))
    assert "127.0.0.2:4971, which the worker does not follow" in report.warnings["failover"]


def test_a_pool_above_max_status_children_is_given_the_size_that_fits(stack):
    with Lab(max_status_children=2) as server:
        server.add_client("other")
        report = Report(stack.broker(start=False, **on(server, pool=4)))
    assert "max_status_children in burp-server.conf, or set pool = 2" in report.only_problem(
        "children"
    )


def test_a_wrapper_that_drops_the_shim_gets_a_warning(stack, burp, unshimmed_burp):
    report = Report(stack.broker(start=False, **on(burp, burpbin=unshimmed_burp)))
    assert report.problems == {}
    assert "44 ms" in report.warnings["shim"]


def test_an_old_burp_is_refused(stack, scripted):
    scripted.change(version="2.2.10")
    report = Report(stack.broker(start=False, **scripted.settings))
    assert "2.2.12 or later" in report.only_problem("children")


def test_a_child_that_never_answers_is_reported_as_still_warming(stack, scripted):
    scripted.hold(WARM_UP)
    report = Report(stack.broker(start=False, pool=1, **scripted.settings), "--timeout=3")
    assert "still warming" in report.only_problem("children")


def test_a_bad_data_dir_does_not_make_a_warming_server_count_as_down(stack, scripted):
    scripted.hold(WARM_UP)
    broker = stack.broker(pool=1, data_dir=scripted.dir / "journal/data", **scripted.settings)
    broker.wait_for_metrics(data_unsaved=1, children_warming=1)
    status = broker.cli("status")
    assert (status.returncode, " starting " in status.stdout) == (0, True)
    assert "Not a directory" in status.stdout
    problems = Report(broker, "--timeout=0.5").problems
    assert "still warming" in problems["children"]
    assert "Not a directory" in problems["data_dir"]


def test_ctrl_c_leaves_no_process_or_file(stack, scripted, tmp_path):
    scripted.hold(WARM_UP)
    broker = stack.broker(start=False, pool=1, **scripted.settings)
    (tmp_path / "tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen([BUILD / "bin/burpmq", "doctor", "-c", broker.conf], env=env) as doctor:
        family = wait_for(
            "a broker, a worker and a child",
            lambda: len(pids := descendants(doctor.pid)) >= 3 and pids,
        )
        assert list((tmp_path / "tmp").iterdir())
        doctor.send_signal(signal.SIGINT)
    assert doctor.returncode == -signal.SIGINT
    assert [process_state(pid) for pid in family] == [None] * len(family)
    assert not list((tmp_path / "tmp").iterdir())


# What is running already


def test_a_running_broker_is_asked_and_its_own_ports_are_no_problem(stack):
    with Lab(max_status_children=1) as server:  # so that a second pool would be refused
        server.add_client("other")
        broker = stack.broker(**on(server, port=free_port(), password="secret")).wait_ready()
        report = Report(broker)
        broker.stop()
    assert report.problems == {}
    assert "running on" in report.ok["broker"]
    assert "1 of 1 ready" in report.ok["children"]


def test_a_running_worker_is_seen_through_a_clients_key(stack, burp, tmp_path):
    conf = shutil.copy(burp.monitor_conf, tmp_path)
    broker = stack.broker(pool=0)
    worker = stack.worker(broker.add_key("site", "worker"), **on(burp, bconfcli=conf))
    broker.wait_ready(1)
    blind = Report(worker, env={**os.environ, "BURPMQ_CREDS": ""})
    assert (blind.problems, "BURPMQ_CREDS" in blind.warnings["children"]) == ({}, True)
    report = Report(worker, env={**os.environ, "BURPMQ_CREDS": str(broker.admin)})
    assert (report.problems, "1 of 1 ready" in report.ok["children"]) == ({}, True)
    broker.revoke_key("site")
    wait_for(
        "the key to be refused", lambda: "revoked" in Report(worker).problems.get("broker", "")
    )


@needs_burpui
def test_bui_monitor_is_named_with_its_port_and_its_status_slots(stack, tmp_path):
    with Lab(max_status_children=2) as server, burpui.BuiMonitor(tmp_path, server, 2) as old:
        wait_for("its children", lambda: len(children_of(old.process.pid)) == 2)
        broker = stack.broker(start=False, **on(server, port=old.port, password="secret"))
        report = Report(broker)
        assert f"bui-monitor (process {old.process.pid}) holds 2" in report.warnings["slots"]
    assert f"port {old.port} is in use. Stop bui-monitor" in report.problems["port"]
    assert "max_status_children" in report.problems["children"]


def test_a_stranger_on_the_brokers_port_is_a_problem(stack):
    broker = stack.broker(start=False, pool=0)
    with socket.create_server(("127.0.0.1", broker.port)):
        assert f"{broker.endpoint} is in use" in Report(broker).only_problem("broker")


# Files and users


def test_bad_settings_are_reported_a_line_each_in_plain_text(stack):
    broker = stack.broker(start=False, ssl="true", port=free_port(), burpbin="/no/\x1b[31mburp")
    broker.configure(bconfcli=broker.dir)
    result = run("burpmq", "doctor", "-c", broker.conf)
    lines = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    problems = {check: text for verdict, check, text in lines if verdict == "problem"}
    assert (result.returncode, list(problems)) == (2, ["settings", "burpbin", "bconfcli"])
    assert "set sslcert" in problems["settings"]
    assert "/no/\\x1b[31mburp" in problems["burpbin"]
    broker.configure(ssl="ture")
    assert str(broker.conf) in Report(broker).only_problem("config")


@pytest.mark.parametrize("option", ["--user=no-such-user", "--timeout=0"])
def test_a_bad_option_is_named(stack, option):
    result = run("burpmq", "doctor", "-c", stack.broker(start=False).conf, option)
    assert (result.returncode, result.stdout) == (2, "")
    assert option.partition("=")[0] in result.stderr


def test_a_secret_that_all_can_read_gets_a_warning(stack):
    broker = stack.broker(start=False, pool=0, port=free_port(), password="secret")
    broker.conf.chmod(0o644)
    assert "chmod o-r" in Report(broker).warnings["config"]
    broker.conf.chmod(0o640)
    assert "config" in Report(broker).ok


def as_user(name):
    return ["setpriv", f"--reuid={name}", "--regid=nogroup", "--clear-groups"]


@pytest.fixture
def host(burp, monkeypatch):
    """A directory that all can enter, with the programs, and burp's files given to `nobody`."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory(prefix="burpmq-host-") as name:
        host = Path(name)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, host / part, symlinks=True)
        monkeypatch.setattr(lab.stack, "BUILD", host)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(host / "lib"))
        conf = burp.monitor_conf.read_text().replace(str(burp.pki), name)
        (host / "burp.conf").write_text(conf)
        for file in ("ca.crt", "monitor.crt", "monitor.key", "server.crt", "server.key"):
            shutil.copy(burp.pki / file, host)
        (host / "state").mkdir()
        for path in [*host.glob("*.*"), host / "state"]:
            shutil.chown(path, "nobody")
        subprocess.run(["chmod", "-R", "a+rX", host / "bin", host / "lib"], check=True)
        host.chmod(0o755)
        yield host


def service_on(host, **settings):
    settings = {"burpbin": BURP, "bconfcli": host / "burp.conf", "pool": 1, **settings}
    settings.setdefault("data_dir", "")  # so in state_dir, which is nobody's
    broker = Broker(host, prefix=as_user("nobody"), **settings)
    shutil.chown(broker.conf, "nobody")
    return broker


@pytest.mark.parametrize(
    ("check", "file"),
    [("bconfcli", "burp.conf"), ("ssl_key", "monitor.key"), ("sslkey", "server.key")],
)
def test_a_file_that_the_services_user_cannot_read_is_named_with_the_user(host, check, file):
    tls = {"ssl": "true", "sslcert": host / "server.crt", "sslkey": host / "server.key"}
    broker = service_on(host, port=free_port(), pool=int(check != "sslkey"), **tls)
    shutil.chown(host / file, "root")
    (host / file).chmod(0o600)
    assert f"cannot read {host / file} as user nobody" in Report(broker).only_problem(check)


def test_a_data_dir_that_the_services_user_cannot_make_is_not_blamed_on_the_children(host):
    report = Report(service_on(host, data_dir=host / "roots/data"))
    assert f"cannot write to {host} as user nobody" in report.only_problem("data_dir")
    assert "1 of 1 ready" in report.ok["children"]


def test_a_low_port_is_only_a_warning_since_the_unit_may_grant_it(host):
    broker = service_on(host, pool=0, port=443, bind="0.0.0.0", password="secret")
    report = Report(broker, prefix=["unshare", "--net"])
    assert (report.problems, "CAP_NET_BIND_SERVICE" in report.warnings["port"]) == ({}, True)


def test_root_tries_children_as_the_owner_of_state_dir_or_as_the_user_named(host):
    broker = service_on(host)
    report = Report(broker)
    assert (report.problems, report.ok["user"]) == ({}, "checking as nobody")
    assert "clients" in report.ok
    assert "as user daemon" in Report(broker, "--user=daemon").problems["state_dir"]
    refused = Report(broker, "--user=daemon", prefix=as_user("nobody"))
    assert "sudo" in refused.only_problem("user")


def test_a_key_that_root_adds_for_another_user_works_for_both_them_and_the_broker(host):
    creds = host / "web.creds"
    with service_on(host) as broker:
        options = ["--role=client", "--owner=daemon", "--out", creds, "-c", broker.conf]
        assert run("burpmq", "key", "add", "web", *options).returncode == 0
        asked = run("burpmq", "query", "c:seed", "--creds", creds, prefix=as_user("daemon"))
        assert '"name":"seed"' in asked.stdout, asked.stderr
        assert (creds.owner(), creds.stat().st_mode & 0o777) == ("daemon", 0o600)
        assert {file.owner() for file in broker.state_dir.iterdir()} == {"nobody"}
        assert Report(broker).problems == {}
