"""The broker's state_dir with many keys, and on a disk that fills, fails or loses power."""

import errno
import os
import re
import signal
import time

import pytest
from lab.disk_faults import KILL, DiskFaults
from lab.gauges import cpu_seconds
from lab.host import wait_for
from lab.stack import run
from lab.wire import Peer

MB = 1 << 20


@pytest.fixture
def faults(tmp_path):
    return DiskFaults(tmp_path)


def key(broker, *args, **options):
    return run("burpmq", "key", *args, "-c", broker.conf, **options)


def fill_keys(broker, count, servers):
    """Adds workers' keys as `key add` writes them. `servers` gives each number its list."""
    path = broker.state_dir / "keys"
    head, end, tail = path.read_text().partition("\n[End]")
    first = head.count("[Key ") + 1
    sections = (
        f"\n[Key {n}]\nname = site{n}\nrole = worker\nservers = {servers(n)}\n"
        f"public_key = {n:064x}\n"
        for n in range(first, first + count)
    )
    path.write_text(head + "".join(sections) + end + tail)
    return path


def test_key_that_would_overfill_the_file_is_refused_and_the_others_still_work(stack):
    broker = stack.broker(pool=0, start=False)
    web = broker.add_key("web")
    servers = ["s" * 64] * 60
    keys = fill_keys(broker, 1040, lambda _: ",".join(servers))
    assert 3.9 * MB < keys.stat().st_size < 4 * MB
    options = ["--role", "client", *(f"--server={name}" for name in servers)]
    for number in range(4):
        before, out = keys.read_bytes(), broker.dir / f"{number}.creds"
        result = key(broker, "add", f"k{number}", *options, "--out", out)
        if result.returncode:
            break
    assert (result.returncode, "past its limit of 4 MB" in result.stderr) == (2, True)
    assert (keys.read_bytes(), out.exists()) == (before, False)

    broker.start()
    assert stack.client(web).servers().status == "ok"
    broker.revoke_key("site9")
    assert stack.client(broker.add_key("fits", servers=servers)).servers().status == "ok"


def test_change_among_4000_keys_costs_the_broker_little(stack):
    """Two changes take 0.2 s of CPU with the sanitizers. Quadratic work takes 2.5 s without."""
    broker = stack.broker(pool=0, start=False)
    broker.add_key("first")
    fill_keys(broker, 4000, lambda n: f"server{n}")
    broker.start()
    with Peer(broker.admin) as bystander:
        bystander.greet()
        before = cpu_seconds(broker.pid)
        with Peer(broker.add_key("web")) as web:
            web.greet()
            broker.revoke_key("web")
            assert web.receive()["status"] == "denied"
        assert cpu_seconds(broker.pid) - before < 1.5
        assert bystander.sync() == []
    names = [server["name"] for server in broker.status()["servers"]]
    assert names == sorted(f"server{n}" for n in range(3, 4003))


@pytest.mark.parametrize("error", ["EMFILE", "ENOMEM", "EIO"])
def test_passing_failure_to_read_the_keys_revokes_nothing(stack, faults, error):
    broker = stack.broker(pool=0, prefix=faults.prefix)
    web, gone = broker.add_key("web"), broker.add_key("gone")
    with Peer(web) as kept, Peer(gone) as revoked:
        kept.greet()
        revoked.greet()
        with faults.failing("fopen", "keys", getattr(errno, error)):
            broker.revoke_key("gone")
            assert os.strerror(getattr(errno, error)) in broker.wait_for_log("stay as they were")
            assert kept.poll(1.6) is None  # an invalid file is given 1 s
            assert stack.client(web).servers().status == "ok"
        assert revoked.receive()["status"] == "denied"
        assert kept.sync() == []


@pytest.mark.parametrize("damage", ["removed", "cut short"])
def test_keys_are_refused_while_their_file_is_invalid(stack, damage):
    broker = stack.broker(pool=0)
    keys = broker.state_dir / "keys"
    whole = keys.read_text()
    with Peer(broker.admin) as peer:
        peer.greet()
        damaged_at = time.monotonic()
        if damage == "removed":
            keys.unlink()
        else:
            keys.write_text(whole.partition("[End]")[0])
        assert peer.receive()["status"] == "denied"
        assert time.monotonic() - damaged_at >= 1
    keys.write_text(whole)
    wait_for("the key to work again", lambda: stack.client(broker.admin).servers().status == "ok")


@pytest.mark.parametrize("error", [errno.ENOSPC, KILL], ids=["disk full", "killed"])
@pytest.mark.parametrize("name", ["broker.key", "admin.creds", "keys"])
def test_first_start_that_is_cut_short_is_completed_by_the_next(stack, faults, name, error):
    broker = stack.broker(pool=0, start=False)
    with faults.failing("rename", name, error):
        result = run("burpmq-broker", "-c", broker.conf, prefix=faults.prefix)
    if error == KILL:
        assert result.returncode == -signal.SIGKILL
    else:
        assert (result.returncode, f"{name}: No space left" in result.stderr) == (2, True)
    broker.start()
    assert "connections" in broker.status()


@pytest.mark.parametrize("revoked", [False, True])
def test_admin_credentials_that_were_removed_on_purpose_do_not_come_back(stack, revoked):
    broker = stack.broker(pool=0)
    broker.stop()
    if revoked:
        broker.revoke_key("admin")
    broker.admin.unlink()
    before = key(broker, "list").stdout
    broker.start()
    assert (key(broker, "list").stdout, broker.admin.exists()) == (before, False)


def test_each_change_is_on_disk_before_the_next_step(stack, faults):
    broker = stack.broker(pool=0, start=False)

    def calls_of(*args):
        assert key(broker, *args, prefix=faults.prefix).returncode == 0
        return [re.sub(r"\.\w{6}$", ".draft", call) for call in faults.take_calls()]

    def durably(*paths):
        steps = "fsync {0}.draft", "rename {0}", "fsync {0.parent}"
        return [step.format(path) for path in paths for step in steps]

    state, out = broker.state_dir, broker.dir / "web.creds"
    assert calls_of("add", "web", "--role", "client", "--out", out) == [
        f"fsync {state.parent}",
        *durably(state / "broker.key", broker.admin, state / "keys", state / "keys", out),
    ]
    assert calls_of("revoke", "web") == durably(state / "keys")

    with faults.failing("fsync", state.name, errno.EIO):
        result = key(broker, "revoke", "admin", prefix=faults.prefix)
    assert (result.returncode, "cannot sync the directory" in result.stderr) == (2, True)
