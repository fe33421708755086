"""A key that is limited to some burp clients learns nothing of the others."""

import json
import re
from types import SimpleNamespace

import pytest
from lab import release
from lab.burp import Lab
from lab.host import SOURCE, wait_for
from lab.prometheus import Exporter
from lab.stack import Stack

ROWS = re.findall(
    r"X\((\w+), PERMISSION_\w+, ROUTE_\w+, ([^,]+),", (SOURCE / "proto/method.h").read_text()
)

# A method that is added to the table fails here until it has a line.
PARAMS = {
    "query": None,
    "versions": {},
    "walk": {"backup": 1},
    "health": {},
    "backups": {},
    "failure": {},
    "events": {"since": 0, "recap": True},
    "find": {"pattern": "notes"},
    "history": {"path": "/x"},
    "diff": {"from": 1, "to": 2},
    "du": {"backup": 1},
    "choose": {"paths": ["/"]},
    "restore": {"backup": 1, "paths": ["/"]},
}
LISTS_CLIENTS = {"query", "health", "events", "find"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Lab() as lab, Stack(tmp_path_factory.mktemp("limits")) as stack:
        lab.fleet(0, 0)
        for name in ("web1", "web2", "mail", "payroll"):
            lab.clone("seed", name, 2)
        lab.restart()
        broker = stack.broker(pool=2, restore="true", **lab.worker_settings).wait_ready()
        assert broker.cli("find", "notes").returncode == 0
        lab.register("payroll2")
        wait_for("an event", lambda: "payroll2" in broker.cli("events").stdout)
        limited = broker.add_key("webmaster", clients=["web*", "mail"], restore=True)
        yield SimpleNamespace(
            lab=lab, broker=broker, limited=limited, free=broker.add_key("free", restore=True)
        )


def ask(client, method, flags, name):
    if method == "query":
        return client.query(f"c:{name or ''}")
    if "METHOD_STREAMS" in flags:
        return client.drain(client.submit_stream(method, name, PARAMS[method]))
    return client.call(method, name, PARAMS[method])


def test_the_table_has_been_read():
    assert [method for method, _ in ROWS] == list(PARAMS)


@pytest.mark.parametrize(("method", "flags"), ROWS, ids=lambda value: value[:10])
def test_every_method_keeps_to_the_limit(site, stack, method, flags):
    limited, free = stack.client(site.limited, max_age=60), stack.client(site.free, max_age=60)
    shared = ask(free, method, flags, None)  # which also fills the caches
    reply = ask(limited, method, flags, None)
    assert (b"payroll" in shared.data, b"web1" in reply.data) == (method in LISTS_CLIENTS,) * 2
    assert not re.search('payroll|"seed"|"monitor"', reply.data.decode() + reply.message)
    assert ask(free, method, flags, None).data.count(b"payroll") == shared.data.count(b"payroll")

    assert ask(free, method, flags, "payroll").status != "denied"
    assert ask(limited, method, flags, "web1").status != "denied"
    hidden, absent = (ask(limited, method, flags, name) for name in ("payroll", "nobody"))
    assert (hidden.status, hidden.data, hidden.message) == ("denied", b"", absent.message)


@pytest.mark.parametrize(
    "args",
    [
        "clients",
        "check",
        "events",
        "report --csv",
        "find notes",
        "top --json",
        "status --json",
        "query c:",
    ],
)
def test_the_commands_show_only_its_clients(site, args):
    result = site.broker.cli(*args.split(), f"--creds={site.limited}")
    assert (result.returncode in (0, 2), "payroll" in result.stdout + result.stderr) == (
        True,
        False,
    )
    if args == "top --json":
        health = json.loads(result.stdout)["servers"][0]["health"]
        assert sum(count for count in health.values() if isinstance(count, int)) == 3
    assert "catalog_backups" not in result.stdout


def test_the_exporter_shows_only_its_clients(site, tmp_path):
    with Exporter(site.broker, tmp_path, "--creds", site.limited) as exporter:
        page = wait_for("a survey", lambda: "web1" in (text := exporter.page()) and text)
    assert not re.search(r"payroll|^burpmq_catalog_backups", page, re.MULTILINE)


def test_the_file_has_format_2_only_while_a_key_is_limited(stack):
    broker = stack.broker(pool=0)
    keys = broker.state_dir / "keys"
    broker.add_key("clerk", restore=True)
    assert "format = 1" in keys.read_text()
    broker.add_key("few", clients=["#a;*", "[x=y]"])
    assert "format = 2" in keys.read_text()
    listed = json.loads(broker.cli("key", "list", "--json", "-c", broker.conf).stdout)["keys"]
    assert [(key["clients"], key["allow"]) for key in listed] == [
        (None, []),
        (None, ["restore"]),
        (["#a;*", "[x=y]"], []),
    ]
    broker.revoke_key("few")
    assert "format = 1" in keys.read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--role=worker --client=web*", "not for a worker's"),
        ("--role=client --client=paris/web*", "with --server"),
        ("--role=client --client=a,b", "repeat it"),
        ("--role=client --client=\t", "cannot be empty"),
        ("--role=client --client=a\nallow=restore", "control characters"),
        ("--role=client --allow=delete", "must be restore"),
    ],
)
def test_a_bad_limit_makes_no_key(site, tmp_path, options, cause):
    result = site.broker.cli(
        "key", "add", "new", *options.split(" "), "--out", tmp_path / "new", "-c", site.broker.conf
    )
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "new").exists()


def test_a_limit_that_is_edited_ends_the_keys_connections(site, stack):
    key = site.broker.add_key("edited", clients=["pay*"])
    client = stack.client(key)
    stream = client.submit_stream("events", None, {"follow": True})
    assert client.query("c:payroll").status == "ok"
    keys = site.broker.state_dir / "keys"
    keys.write_text(keys.read_text().replace("pay*", "web*"))
    assert client.drain(stream).status != "ok"
    assert stack.client(key).query("c:payroll").status == "denied"


@pytest.mark.skipif(bool(release.missing()), reason=str(release.missing()))
def test_the_last_release_fails_closed(site, stack):
    old = release.last().build
    broker = stack.broker(pool=0)
    stack.worker(broker.add_key("old", "worker"), build=old, pool=1, **site.lab.worker_settings)
    broker.wait_ready(1)
    reply = stack.client(broker.add_key("few", clients=["web*"])).query("c:")
    assert (reply.status, "Upgrade that server's worker" in reply.message) == ("unsupported", True)

    old_broker = stack.broker(build=old, pool=0)
    key = old_broker.add_key("few")
    old_broker.build = broker.build
    old_broker.add_key("other", clients=["web*"])
    old_broker.wait_for_log("Its keys are refused")
    assert stack.client(key).servers().status == "denied"
