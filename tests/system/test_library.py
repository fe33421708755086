"""libburpmq as a C programmer meets it."""

import os
import select
import subprocess

import pytest
from lab.host import SOURCE
from lab.library import library


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The directory of the library, after `cmake --install` of the build that Python loads."""
    prefix = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", os.path.dirname(library()._name) + "/..", "--prefix", prefix)
    return next(prefix.rglob("libburpmq.so")).parent


def test_example_compiles_against_the_installed_library(installed, service, bare, tmp_path):
    env = {**os.environ, "PKG_CONFIG_PATH": installed / "pkgconfig", "LD_LIBRARY_PATH": installed}
    flags = output_of("pkg-config", "--cflags", "--libs", "burpmq", env=env).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    output_of("cc", *strict, SOURCE / "client/lib/example.c", *flags, "-o", tmp_path / "example")
    printed = output_of(tmp_path / "example", service.admin, "seed", env=env)
    assert printed == f"seed {bare.ask('c:seed').decode()}\n"


def test_only_the_headers_functions_are_exported(installed):
    header = (SOURCE / "client/lib/burpmq.h").read_text()
    symbols = output_of("nm", "-D", "--defined-only", "-j", installed / "libburpmq.so").split()
    names = {symbol.partition("@")[0] for symbol in symbols} - {"BURPMQ_1", "BURPMQ_1.1"}
    assert {"burpmq_query@@BURPMQ_1", "burpmq_call@@BURPMQ_1.1"} <= set(symbols)
    assert [name for name in names if f"{name}(" not in header] == []
    assert "libburpmq.so.1" in output_of("objdump", "-p", installed / "libburpmq.so")


def test_library_neither_aborts_nor_prints_nor_handles_signals(installed):
    symbols = output_of("nm", "-D", "--undefined-only", "-j", installed / "libburpmq.so").split()
    used = {symbol.partition("@")[0] for symbol in symbols}
    assert not used & {"abort", "exit", "stdout", "stderr", "printf", "puts", "signal", "sigaction"}


def test_descriptor_wakes_for_replies_and_is_then_quiet(client, bare):
    wanted = {client.submit(f"c:client000{n}"): bare.ask(f"c:client000{n}") for n in range(3)}
    got = {}
    while len(got) < len(wanted):
        assert select.select([client], [], [], 60)[0]
        while reply := client.poll():
            got[reply.id] = reply.data
    assert got == wanted
    assert not select.select([client], [], [], 0)[0]


def test_descriptor_wakes_for_a_deadline_while_the_broker_is_frozen(stack):
    broker = stack.broker(pool=0)
    client = stack.client(broker.admin, timeout=0.5)
    broker.freeze()
    client.submit("c:")
    while not (reply := client.poll()):
        assert select.select([client], [], [], 60)[0]
    assert reply.status == "timeout"


def test_blocking_call_keeps_the_replies_of_earlier_requests(client, bare):
    earlier = client.submit("c:seed")
    assert client.query("c:client0001").data == bare.ask("c:client0001")
    assert client.receive().id == earlier
    assert client.poll() is None


def test_handle_fails_plainly_after_fork_and_still_works_in_the_parent(client):
    assert client.query("c:").status == "ok"
    if (pid := os.fork()) == 0:
        reply = client.query("c:")
        client.close()
        os._exit(0 if reply.status == "unavailable" and "fork" in reply.message else 1)
    assert os.waitpid(pid, 0)[1] == 0
    assert client.query("c:").status == "ok"
