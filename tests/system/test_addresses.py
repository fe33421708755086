"""Host names, addresses that come up late, and what is said of a broker that gives no answer."""

import contextlib
import os
import select
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import burpmq
import pytest
from conftest import IMPORT_EVENTLET, needs_burpui
from lab.burpui import VENV
from lab.drivers import DRIVERS
from lab.host import SOURCE
from lab.scripted_burp import standard_reply
from lab.stack import run

ANSWER = standard_reply("c:x").decode() + "\n"
IPV6_NAME = "2001:db8::1 broker.test\n"
ASK = "import burpmq, sys; print(burpmq.Client(sys.argv[1]).query_raw('c:x').decode())"
PROGRAMS = {
    "blocking": (sys.executable, ASK),
    "asyncio": (
        sys.executable,
        "import asyncio, burpmq, sys; client = burpmq.AsyncClient(sys.argv[1]);"
        "print(asyncio.run(client.query_raw('c:x')).decode())",
    ),
    "gevent": (VENV / "bin/python", f"import gevent.monkey; gevent.monkey.patch_all(); {ASK}"),
    "eventlet": (VENV / "bin/python", f"{IMPORT_EVENTLET}; eventlet.monkey_patch(); {ASK}"),
}


def ask(client, prefix, credentials):
    """What a program of that kind prints for `c:x`."""
    if client == "C":
        result = run("burpmq", "query", "c:x", "--creds", credentials, prefix=prefix, timeout=20)
    else:
        python, code = PROGRAMS[client]
        env = {**os.environ, "PYTHONPATH": str(SOURCE / "client/python")}
        command = [*prefix, python, "-c", code, credentials]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=20)
    return result.stdout + result.stderr


class NameServer:
    """On the host's loopback. It answers only when it is told to."""

    def __init__(self, host):
        with host.entered():
            self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 53))

    def close(self):
        self.socket.close()

    def questions(self):
        """Those that have come since the last call."""
        while select.select([self.socket], [], [], 0)[0]:
            yield self.socket.recvfrom(512)

    def answer(self, questions, address):
        for question, asker in questions:
            wants_ipv4 = question.endswith(b"\0\1\0\1")
            head = question[:2] + struct.pack("!5H", 0x8180, 1, wants_ipv4, 0, 0)
            record = struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
            self.socket.sendto(head + question[12:] + record * wants_ipv4, asker)


@pytest.fixture
def host(network):
    return network.host("host")


@pytest.fixture
def name_server(host):
    with contextlib.closing(NameServer(host)) as server:
        yield server


@needs_burpui
def test_lookup_that_hangs_holds_up_no_other_broker_and_is_used_once_it_ends(
    host, name_server, stack, scripted
):
    prefix = host.with_names("127.0.0.1 healthy.test\n")
    healthy = stack.broker(prefix=prefix, pool=0)
    spare = stack.broker(prefix=prefix, pool=0, state_dir=healthy.state_dir)
    spare.admin = healthy.add_key("spare", "admin", endpoints=[spare.endpoint])
    endpoints = [f"tcp://slow.test:{spare.port}", f"tcp://healthy.test:{healthy.port}"]
    key = healthy.add_key("worker", "worker", endpoints=endpoints)
    worker = stack.worker(key, prefix=prefix, pool=1, **scripted.settings)
    healthy.wait_ready(1)
    workers_questions = list(name_server.questions())

    credentials = healthy.add_key("desk", endpoints=endpoints)
    for client in ("C", *PROGRAMS):
        assert ask(client, prefix, credentials) == ANSWER, client
        assert list(name_server.questions()), client

    worker.wait_for_log(f"{endpoints[0]}: the lookup of the host's name gets no answer")
    name_server.answer(workers_questions, "127.0.0.1")
    spare.wait_ready(1)
    assert "left server" not in healthy.log()


@pytest.mark.parametrize(
    ("hosts", "bound"),
    [(IPV6_NAME, "[2001:db8::1]"), (IPV6_NAME + "127.0.0.1 broker.test\n", "127.0.0.1")],
    ids=["only IPv6", "both"],
)
def test_name_is_listened_on_and_reached_by_ipv4_or_else_by_ipv6(
    host, stack, scripted, hosts, bound
):
    host.ip("address add 2001:db8::1/128 dev lo nodad")
    prefix = host.with_names(hosts)
    broker = stack.broker(prefix=prefix, pool=0, listen="tcp://broker.test:99")
    stack.worker(broker.add_key("worker", "worker"), prefix=prefix, pool=1, **scripted.settings)
    broker.wait_ready(1)
    for client in ("C", "blocking", "asyncio"):
        assert ask(client, prefix, broker.admin) == ANSWER, client
    assert ask("C", prefix, broker.add_key("literal", endpoints=[f"tcp://{bound}:99"])) == ANSWER


def test_name_that_has_no_address_is_said_to_have_none(host, stack):
    prefix = host.with_names("")
    credentials = stack.broker(start=False).add_key("desk", endpoints=["tcp://nobody.test:99"])
    with ThreadPoolExecutor() as threads:
        for said in threads.map(lambda kind: ask(kind, prefix, credentials), ["C", "blocking"]):
            assert "tcp://nobody.test:99: the host's name cannot be looked up" in said


@pytest.mark.parametrize(
    "listen",
    ["tcp://198.51.100.1:99", "tcp://vpn.test:99,tcp://127.0.0.1:98", "tcp://vpn0:99"],
)
def test_broker_listens_on_an_address_that_comes_up_late(host, stack, scripted, listen):
    prefix = host.with_names("198.51.100.1 vpn.test\n")
    broker = stack.broker(prefix=prefix, pool=1, listen=listen, **scripted.settings)
    assert broker.endpoint in broker.wait_for_log("Waiting for this host to get that address")
    broker.wait_for_log("joined server")
    host.ip("link add vpn0 up type bridge", "address add 198.51.100.1/32 dev vpn0")
    broker.wait_for_log("has come up")
    assert ask("C", prefix, broker.add_key("desk", endpoints=["tcp://198.51.100.1:99"])) == ANSWER


def complaint(client):
    with pytest.raises(burpmq.Error) as failure:
        client.query("c:", timeout=0.3)
    return str(failure.value)


def test_no_key_is_blamed_when_a_silent_broker_ends_the_handshake(stack, scripted):
    """The listener accepts nothing, as a frozen broker doesn't. An idle client's handshake stays
    open until libzmq or the broker gives up on it, which here is hastened."""

    def hang_up(listener):
        while select.select([listener], [], [], 0)[0]:
            with listener.accept()[0] as connection:
                connection.recv(1000)  # or closing would reset it

    with contextlib.ExitStack() as exits:
        keys, clients = stack.broker(start=False), []
        frozen, dying = (exits.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab")
        for name, listener in (("frozen", frozen), ("dying", dying)):
            key = keys.add_key(name, endpoints=[f"tcp://127.0.0.1:{listener.getsockname()[1]}"])
            clients += [exits.enter_context(contextlib.closing(d(key))) for d in DRIVERS.values()]
        of_frozen, of_dying = clients[: len(DRIVERS)], clients[len(DRIVERS) :]

        with ThreadPoolExecutor(len(clients)) as threads:
            list(threads.map(complaint, clients))
            # A worker that dials later gives up later, so it tells when the clients are overdue.
            endpoint = f"tcp://127.0.0.1:{frozen.getsockname()[1]}"
            key = keys.add_key("worker", "worker", endpoints=[endpoint])
            worker = stack.worker(key, pool=1, **scripted.settings)

            address = dying.getsockname()
            dying.close()  # which resets its connections
            exits.enter_context(socket.create_server(address))
            for said in threads.map(complaint, of_dying):
                assert "the connection was lost" in said

            worker.wait_for_log("the broker does not answer")
            hang_up(frozen)
            for said in threads.map(complaint, of_frozen):
                assert "the broker does not answer" in said
