"""The blocking client's iterators in whole programs: the collector, fork and exit."""

import os
import subprocess
import sys
import textwrap

import pytest
from lab.host import SOURCE
from lab.scripted_broker import ScriptedBroker, rows, write_credentials

START = """
import gc, os, sys, warnings
import burpmq
client = burpmq.Client(sys.argv[1])
entries = client.walk("web", 1)
assert next(entries) == burpmq.Entry("/a", 0o100644, 3, 4, 1, 2, "")
"""


@pytest.fixture
def start(tmp_path):
    """Starts a program, which has read a stream's first row, and must exit with no warning."""
    programs = []

    def start(program):
        creds, code = write_credentials(tmp_path / "creds", broker), textwrap.dedent(program)
        env = {**os.environ, "PYTHONPATH": str(SOURCE / "client/python")}
        command = [sys.executable, "-W", "always", "-c", START + code, creds]
        pipe = subprocess.PIPE
        programs.append(subprocess.Popen(command, env=env, stdin=pipe, stderr=pipe, text=True))
        broker.welcome()
        broker.chunk(request := broker.receive("call"), rows("/a"))
        return broker, request

    with ScriptedBroker() as broker:
        try:
            yield start
            for program in programs:
                assert (program.communicate(timeout=30)[1], program.returncode) == ("", 0)
        finally:
            for program in programs:
                program.kill()


@pytest.mark.parametrize("keep", ["", "cycle = [entries]; cycle.append(cycle); del cycle"])
def test_dropped_iterator_is_cancelled_and_its_connection_used_again(start, keep):
    broker, request = start(f"""
        {keep}
        del entries
        gc.collect()
        assert client.query("c:x") == 1
    """)
    assert broker.receive("cancel")["id"] == request["id"]
    broker.chunk(request, rows("/late"), len(rows("/a")))
    query = broker.receive()
    assert query["type"] == "query"
    broker.reply(query, b"1")


def test_iterator_that_is_collected_with_its_client_hangs_up(start):
    broker, _ = start("""
        client.entries = entries
        del client, entries
        gc.collect()
        sys.stdin.read()
    """)
    assert broker.is_cut_off()


def test_program_exits_cleanly_with_an_iterator_open(start):
    broker, _ = start("")
    assert broker.is_cut_off()


def test_iterator_fails_in_a_forked_child_and_goes_on_in_the_parent(start):
    broker, request = start("""
        warnings.filterwarnings("ignore", ".*multi-threaded")  # libzmq's own
        if not (pid := os.fork()):
            try:
                next(entries)
            except burpmq.Unavailable as error:
                sys.exit("fork" not in str(error))
            sys.exit(1)
        assert os.waitpid(pid, 0)[1] == 0
        assert [entry.name for entry in entries] == ["/b"]
    """)
    broker.chunk(request, rows("/b"), len(rows("/a")))
    broker.reply(request, b"")
