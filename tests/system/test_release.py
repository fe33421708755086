"""Today's code mixed with the last release, as it is during an upgrade."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lab import release
from lab.host import BUILD, SOURCE
from lab.library import library
from lab.plugin import OK, UNKNOWN, check
from lab.stack import distant_endpoint, run

pytestmark = pytest.mark.skipif(bool(release.missing()), reason=str(release.missing()))

# The last has a reply of many chunks.
QUERIES = ["c:seed", "c:client0001:b:2:l:backup_stats", "c:big:b:1:p:/srv", "c:big:b:1:p:*"]


@pytest.fixture(scope="module")
def old():
    return release.last()


@pytest.fixture
def old_broker(old, stack, real):
    return stack.broker(build=old.build, pool=1, **real).wait_ready()


def with_worker(stack, real, broker_build, worker_build):
    """Today's broker would have these replies compressed."""
    broker = stack.broker(build=broker_build, pool=0, listen=distant_endpoint())
    credentials = broker.add_key("worker", "worker", ["default"])
    stack.worker(credentials, build=worker_build, pool=1, **real)
    return broker.wait_ready(1)


def check_queries(client, bare):
    assert [reply.data for reply in client.batch(QUERIES)] == bare.ask_all(QUERIES)
    assert client.query("c:nobody").status == "not_found"
    assert client.versions().json()["cname"] == "monitor"


def check_stream_is_unsupported(broker, client, part):
    reply = client.drain(client.submit_stream("walk", "seed", {"backup": 1}))
    assert (reply.status, reply.data) == ("unsupported", b"")
    assert re.search(f"upgrade .*{part}", reply.message, re.IGNORECASE), reply.message
    result = broker.cli("ls", "-R", "seed", "1", build=BUILD)
    assert (result.returncode, result.stdout, reply.message in result.stderr) == (3, "", True)


def check_health_is_unsupported(broker, part):
    advice = re.compile(f"upgrade .*{part}", re.IGNORECASE)
    for args in ([], ["seed"]):
        code, text, *_ = check(broker, *args, build=BUILD)
        assert (code, bool(advice.search(text))) == (UNKNOWN, True), text
    for args in (["clients"], ["backups", "seed"], ["log", "seed", "failed"]):
        result = broker.cli(*args, build=BUILD)
        assert (result.returncode, bool(advice.search(result.stderr))) == (3, True), result
    top = broker.cli("top", build=BUILD)
    assert (top.returncode, bool(advice.search(top.stdout))) == (0, True), top
    assert broker.cli("log", "seed", "latest", build=BUILD).returncode == 0


@pytest.mark.parametrize(
    "command",
    [
        "query c:big:b:1:p:*",
        "backups client0000 --json",
        "log seed latest",
        "log seed 1 --json",
        "ls big 1 /srv/d00001",
        "ls windows 1 --json",
        "ls awkward 1 {data}/awkward",
        "ls awkward 1 {data}/awkward --json",
        "ls seed 1 {data}/seed/docs/notes.txt",
        "ls seed 1 /nope",
    ],
)
def test_old_command_prints_what_todays_does(old, service, burp, command):
    args = command.format(data=burp.data).split()
    then, now = service.cli(*args, build=old.build), service.cli(*args)
    assert then.returncode in (0, 1), then.stderr
    assert (then.returncode, then.stdout, then.stderr) == (now.returncode, now.stdout, now.stderr)


def test_todays_health_has_all_that_the_old_command_gave(old, service):
    def keeps(new, old):
        if isinstance(old, dict):
            return all(key in new and keeps(new[key], old[key]) for key in old)
        if old == "older than 72h00m":
            return new == "older than 3 days"
        return new == old

    args = ["clients", "--json", "--exclude=we:ird"]  # which was good without evidence
    then, now = (json.loads(service.cli(*args, build=b).stdout) for b in (old.build, BUILD))
    pairs = list(zip(now["servers"][0]["clients"], then["servers"][0]["clients"]))
    assert len(pairs) >= 8
    assert [pair for pair in pairs if not keeps(*pair)] == []
    for args in ([], ["seed"]):
        then, now = (service.cli("check", *args, build=b).stdout for b in (old.build, BUILD))
        names = [re.findall(r" (\w+)=", text.splitlines()[0]) for text in (then, now)]
        assert [name for name in names[1] if name not in ("shrunk", "unknown")] == names[0]


def test_each_abbreviation_of_an_option_that_the_old_command_took_still_works(old):
    commands = ["clients", "log", "key add", "exporter", "doctor"]
    helps = [run("burpmq", *c.split(), "--help", build=old.build).stdout for c in commands]
    names = set(re.findall(r"^ .*? --([\w-]+)", "".join(helps), re.MULTILINE)) | {"version"}
    declared = re.findall(r'\] = \{"([\w-]+)"', (SOURCE / "client/cli/options.c").read_text())
    new = set(declared) - names
    assert {"recursive", "since"} <= new
    prefixes = {name[:size] for name in new for size in range(1, len(name))}
    shared = [p for p in prefixes if sum(name.startswith(p) for name in names) == 1]
    assert shared
    for prefix in shared:
        then, now = (run("burpmq", "status", f"--{prefix}=x", build=b) for b in (old.build, BUILD))
        assert now.stderr == then.stderr


def test_old_command_reads_todays_status(old, service):
    result = service.cli("status", build=old.build)
    assert re.search(r"^default +up ", result.stdout, re.MULTILINE), result


@pytest.mark.parametrize("age", ["its own", "today's"])
def test_old_c_example_runs_on_either_library(old, service, bare, age):
    directory = old.build / "lib" if age == "its own" else Path(library()._name).parent
    options = {"build": old.build, "env": {**os.environ, "LD_LIBRARY_PATH": str(directory)}}
    assert f"=> {directory}/libburpmq" in run("example", prefix=["ldd"], **options).stdout
    result = run("example", service.admin, "seed", **options)
    assert (result.returncode, result.stdout) == (0, f"seed {bare.ask('c:seed').decode()}\n")


def test_old_python_package_asks_todays_broker(old, service):
    program = """if True:
        import burpmq, json, sys
        with burpmq.Client(sys.argv[1]) as client:
            numbers = sorted(backup.number for backup in client.backups("client0000"))
            print(json.dumps([burpmq.__file__, numbers, client.query("c:big:b:1:p:*")]))
    """
    env = {**os.environ, "PYTHONPATH": str(old.python_path)}
    output = subprocess.check_output([sys.executable, "-c", program, service.admin], env=env)
    file, numbers, listing = json.loads(output)
    assert (Path(file).parents[1], numbers) == (old.python_path, [1, 2, 3])
    assert listing == json.loads(service.cli("query", "c:big:b:1:p:*").stdout)


def test_old_command_is_sent_nothing_compressed(old, stack, real, bare):
    broker = with_worker(stack, real, BUILD, BUILD)
    result = broker.cli("query", QUERIES[-1], build=old.build)
    assert result.stdout == f"{bare.ask(QUERIES[-1]).decode()}\n"


def test_old_worker_serves_todays_broker(old, stack, real, bare):
    broker = with_worker(stack, real, BUILD, old.build)
    client = stack.client(broker.admin)
    check_queries(client, bare)
    check_stream_is_unsupported(broker, client, "worker")
    check_health_is_unsupported(broker, "worker")


def test_todays_worker_serves_the_old_broker(old, stack, real, bare):
    broker = with_worker(stack, real, old.build, BUILD)
    client = stack.client(broker.admin)
    check_queries(client, bare)
    check_stream_is_unsupported(broker, client, "broker")
    check_health_is_unsupported(broker, "broker")
    assert broker.cli("check", "seed").returncode == OK
    assert broker.cli("query", "c:seed").stdout == f"{bare.ask('c:seed').decode()}\n"


def test_todays_command_and_library_ask_the_old_broker(old_broker, stack, bare):
    client = stack.client(old_broker.admin)
    assert client.call("versions").status == "unsupported"
    check_queries(client, bare)
    for args in (["ls", "big", "latest"], ["log", "seed", "latest"], ["log", "seed", "9"]):
        then, now = old_broker.cli(*args), old_broker.cli(*args, build=BUILD)
        assert (now.returncode, now.stdout) == (then.returncode, then.stdout)
        assert now.stderr.startswith(then.stderr.rstrip())
    assert old_broker.cli("status", build=BUILD).returncode == 0


def test_todays_broker_takes_over_the_old_state_folder(old_broker, stack, bare):
    kept, revoked = old_broker.add_key("kept"), old_broker.add_key("revoked")
    old_broker.revoke_key("revoked")
    admin = shutil.copy(old_broker.admin, stack.dir)
    old_broker.stop()
    broker = stack.broker(**old_broker.settings).wait_ready()
    check_queries(stack.client(kept), bare)
    assert "connections" in stack.client(admin).servers().json()
    assert stack.client(revoked).query("c:").status == "denied"
    assert stack.client(broker.add_key("new")).query("c:").status == "ok"


def test_todays_broker_runs_on_the_old_sample_configuration(old, stack, real, bare):
    """Every setting is uncommented. Those that name this host's files and ports are the lab's."""
    broker = stack.broker(start=False, pool=1, **real)
    del broker.settings["data_dir"]  # the old sample has none, so it gets the default
    sample = re.sub(r"(?m)^#(?=\w+ =)", "", (old.source / "conf/burpmq.sample.cfg").read_text())
    for name, value in broker.settings.items():
        sample, count = re.subn(f"(?m)^{name} =.*", f"{name} = {value}", sample)
        assert count == 1, name
    broker.conf.write_text(sample)
    check_queries(stack.client(broker.start().wait_ready().admin), bare)
    assert "ignored" not in broker.log()
