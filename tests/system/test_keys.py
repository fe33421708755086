"""`burpmq key`, and what a broker makes of the keys."""

import json
import os
import pwd
import re
import shutil
import stat

import pytest
from lab.host import free_port, wait_for
from lab.stack import run


@pytest.fixture
def broker(stack, scripted):
    return stack.broker(pool=1, **scripted.settings).wait_ready()


@pytest.fixture
def unstarted(stack):
    return stack.broker(pool=0, start=False)


def key(broker, *args):
    return run("burpmq", "key", *args, "-c", broker.conf)


def ask(credentials, *options):
    return run("burpmq", "query", "c:", "--creds", credentials, *options)


def edited(credentials, old, new):
    copy = credentials.with_suffix(".edited")
    copy.write_text(credentials.read_text().replace(old, new))
    return copy


def test_a_key_works_from_when_it_is_added_until_it_is_revoked(broker):
    web = broker.add_key("web")
    assert ask(web).returncode == 0
    assert re.search(
        r"^web +client +\(all\) +\(all\) +no +\w{64}$", key(broker, "list").stdout, re.M
    )

    assert key(broker, "revoke", "web").returncode == 0
    wait_for("the key to be refused", lambda: ask(web).returncode == 4)
    assert "web" not in key(broker, "list").stdout
    assert ask(broker.admin).returncode == 0


def test_revoking_a_key_ends_its_open_connection_and_no_other(broker, stack, scripted):
    web, other = (stack.client(broker.add_key(name)) for name in ("web", "other"))
    assert web.query("c:").status == other.query("c:").status == "ok"
    scripted.hold("c:slow")
    web.submit("c:slow")
    wait_for("the query to reach burp", lambda: scripted.held("c:slow"))

    broker.revoke_key("web")
    reply = web.receive()
    assert (reply.status, "revoked" in reply.message) == ("denied", True)
    scripted.release()
    assert web.query("c:").status == "denied"
    assert other.query("c:").status == "ok"


def test_a_key_can_be_added_before_the_first_start(unstarted, stack):
    web = unstarted.add_key("web")
    unstarted.start()
    assert stack.client(web).servers().status == "ok"
    assert stack.client(unstarted.admin).servers().status == "ok"


def test_secrets_are_for_their_owner_alone_whatever_the_umask(unstarted):
    out = unstarted.dir / "web.creds"
    user = pwd.getpwuid(os.geteuid()).pw_name
    args = ["add", "web", "--role", "client", "--owner", user, "--out", out, "-c", unstarted.conf]
    assert run("burpmq", "key", *args, umask=0).returncode == 0
    files = [out, *unstarted.state_dir.iterdir()]
    assert {file.name: stat.S_IMODE(file.stat().st_mode) for file in files} == dict.fromkeys(
        ["web.creds", "admin.creds", "broker.key", "keys"], 0o600
    )
    assert stat.S_IMODE(unstarted.state_dir.stat().st_mode) == 0o700


def test_the_list_as_json_has_roles_servers_and_public_keys(unstarted):
    web = unstarted.add_key("web", servers=["paris", "lyon"])
    keys = json.loads(key(unstarted, "list", "--json").stdout)["keys"]
    assert [(each["name"], each["role"], each["servers"]) for each in keys] == [
        ("admin", "admin", None),
        ("web", "client", ["paris", "lyon"]),
    ]
    assert f"public_key = {keys[1]['public_key']}" in web.read_text()


def test_a_key_limited_to_a_server_asks_and_sees_only_that_one(broker, stack, scripted):
    lyon = broker.add_key("lyon", "worker", servers=["lyon"])
    stack.worker(lyon, server="lyon", pool=1, **scripted.settings)
    broker.wait_ready(1, "lyon")
    web = broker.add_key("web", servers=["lyon"])

    assert ask(web).returncode == 0
    refused = ask(web, "--server", "default")
    assert (refused.returncode, "only: lyon" in refused.stderr) == (4, True)
    for command in ("status", "clients"):
        servers = json.loads(broker.cli(command, "--json", "--creds", web).stdout)["servers"]
        assert [server["name"] for server in servers] == ["lyon"]


def test_a_workers_key_cannot_ask(broker):
    result = ask(broker.add_key("site", "worker"))
    assert (result.returncode, result.stdout) == (4, "")
    assert "worker" in result.stderr


def test_a_clients_key_cannot_answer(unstarted, stack, scripted):
    web = unstarted.add_key("web")
    unstarted.start()
    stack.worker(web, pool=1, **scripted.settings)
    unstarted.wait_for_log("turned away")
    assert not unstarted.metrics().get("workers")


def test_a_copy_of_state_dir_makes_a_second_broker(unstarted, stack, tmp_path):
    second = stack.broker(pool=0, start=False, state_dir=tmp_path / "copy")
    web = unstarted.add_key("web", endpoints=[unstarted.endpoint, second.endpoint])
    shutil.copytree(unstarted.state_dir, second.state_dir)
    second.start()
    client = stack.client(web)
    assert client.servers().status == "ok"

    unstarted.revoke_key("web")
    shutil.copytree(unstarted.state_dir, second.state_dir, dirs_exist_ok=True)
    only_second = stack.client(edited(web, unstarted.endpoint, second.endpoint))
    wait_for("the copy to take effect", lambda: only_second.servers().status == "denied")


def test_each_way_of_failing_to_connect_has_its_own_message(unstarted, stack):
    web, gone = unstarted.add_key("web"), unstarted.add_key("gone")
    unstarted.revoke_key("gone")
    unstarted.start()
    own_key, broker_key = re.findall(r"public_key = (\w+)", web.read_text())

    result = ask(gone)
    assert (result.returncode, "does not know this key" in result.stderr) == (4, True)
    result = ask(edited(web, broker_key, own_key))
    assert (result.returncode, "broker's public_key" in result.stderr) == (3, True)
    result = ask(edited(web, unstarted.endpoint, f"tcp://127.0.0.1:{free_port()}"))
    assert (result.returncode, "nobody listens" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["a b"], "a key's name must be"),
        (["web", "--role", "root"], "--role must be client, worker or admin"),
        (["web", "--server", ""], "--server cannot be empty"),
        (["web", "--server", "a\nrole = admin"], "--server must be"),
        (["web", *["--server", "s" * 64] * 70], "more than 4095 bytes"),
        (["web", "--endpoint", "localhost:1"], "--endpoint must read tcp://HOST:PORT"),
        (["web", *["--endpoint", "tcp://127.0.0.1:1"] * 9], "the limit is 8"),
        (["web", "--owner", "no such user"], "no user is named"),
        (["web", "--out", "missing/web.creds"], "cannot write missing/web.creds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_changes_nothing(unstarted, args, cause):
    before = set(unstarted.dir.iterdir())
    good = ["--role", "client", "--out", "web.creds", "-c", unstarted.conf]
    result = run("burpmq", "key", "add", *good, *args, cwd=unstarted.dir)
    assert result.returncode == 2
    assert cause in result.stderr
    assert set(unstarted.dir.iterdir()) == before


def test_neither_a_file_nor_a_key_is_overwritten(unstarted):
    web = unstarted.add_key("web")
    before = web.read_text(), key(unstarted, "list").stdout
    result = key(unstarted, "add", "new", "--role", "client", "--out", web)
    assert (result.returncode, "exists" in result.stderr) == (2, True)
    result = key(unstarted, "add", "web", "--role", "admin", "--out", unstarted.dir / "new")
    assert (result.returncode, "already named web" in result.stderr) == (2, True)
    assert (web.read_text(), key(unstarted, "list").stdout) == before


def test_credentials_cannot_take_the_place_of_a_new_state_dirs_file(unstarted):
    result = key(unstarted, "add", "web", "--role", "client", "--out", unstarted.state_dir / "keys")
    assert result.returncode == 2
    assert "admin" in key(unstarted, "list").stdout


@pytest.mark.parametrize(
    ("listen", "is_local"), [("tcp://*:11112", True), ("tcp://backup.example:11112", False)]
)
def test_credentials_that_work_only_on_this_host_are_pointed_out(unstarted, listen, is_local):
    unstarted.configure(listen=listen)
    result = key(unstarted, "add", "web", "--role", "client", "--out", unstarted.dir / "web")
    assert (result.returncode, "loopback" in result.stderr) == (0, is_local)


def test_revoking_an_unknown_key_is_not_found(unstarted):
    unstarted.add_key("web")
    result = key(unstarted, "revoke", "wbe")
    assert (result.returncode, "no key is named wbe" in result.stderr) == (1, True)


@pytest.mark.parametrize("args", [["list"], ["revoke", "web"]])
def test_only_add_makes_a_state_dir(unstarted, args):
    result = key(unstarted, *args)
    assert (result.returncode, str(unstarted.state_dir) in result.stderr) == (2, True)
    assert not unstarted.state_dir.exists()
