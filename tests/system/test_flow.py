"""Callers who ask for much and read little: the worker stays small, and answers the others.

Memory is measured on the build without sanitizers.
"""

import contextlib
import gzip
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.burp import Lab, Monitor
from lab.flow import Flow
from lab.gauges import PLAIN_BUILD, cpu_seconds, megabytes
from lab.host import free_port
from lab.library import Client
from lab.scenes import hold_request, submit
from lab.scripted_burp import large_reply, standard_reply
from lab.stack import Stack
from lab.wire import Peer, welcomed_crowd

WIDE = "c:wide:b:1:p:/srv/d00000"  # 16 MB
LOG, BROWSE = "c:web:b:1:l:backup", "c:other:b:1:p:/"
SMALL = {"c:small": standard_reply("c:small")}


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        lab.fleet(2, 1)
        lab.huge("wide", 1, 75_000)
        lab.invent("reused", [("/a\nb", True), ("/a\nb/old", False), ("/z", False)])
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def own(lab):
    with Monitor(lab.monitor_conf) as monitor:
        yield monitor


@pytest.fixture(scope="module")
def indexed(lab, own, tmp_path_factory):
    """A broker whose worker has the index of `wide`, and has never held a listing of it whole."""
    with Stack(tmp_path_factory.mktemp("flow")) as stack:
        broker = stack.broker(build=PLAIN_BUILD, pool=2, max_held="64M", **lab.worker_settings)
        stack.client(broker.admin).query("c:wide:b:1:p:/a\nb").json()
        yield broker.wait_ready()


def test_twelve_callers_get_a_large_listing_that_is_never_held_whole(indexed, own):
    def fetch(_):
        with Client(indexed.admin) as client:
            return client.query(WIDE).data == wanted

    wanted, before = own.ask(WIDE), megabytes(indexed.worker_pid(), "VmHWM")
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(fetch, range(12))) == [True] * 12
    assert megabytes(indexed.worker_pid(), "VmHWM") - before < len(wanted) / 1e6


@pytest.mark.parametrize("ending", ["cancelled", "timeout"])
def test_nothing_is_produced_for_listings_that_have_ended(indexed, own, stack, ending):
    worker = indexed.worker_pid()
    before = cpu_seconds(worker)
    for _ in range(5):
        stack.client(indexed.admin).query(WIDE)
    five_listings, before = cpu_seconds(worker) - before, cpu_seconds(worker)

    with Peer(indexed.admin) as peer:
        peer.greet()
        for id_ in range(1, 301):
            timeout_ms = 2000 if ending == "timeout" else 60_000
            peer.send("query", id=id_, query=WIDE.encode(), timeout_ms=timeout_ms)
        peer.receive()
        for id_ in range(1, 301) if ending == "cancelled" else ():
            peer.send("cancel", id=id_)
        other, ended = stack.client(indexed.admin, max_age=0), []
        while len(ended) < 300:
            if (reply := peer.receive())["status"] != "ok":
                ended.append(reply["status"])
        assert set(ended) == {ending}
        assert other.query("c:seed").data == own.ask("c:seed")
        indexed.wait_for_metrics(held_bytes=0)
    assert cpu_seconds(worker) - before < 4 * five_listings
    assert "left server" not in indexed.log()


def test_two_thousand_callers_that_do_not_read_cost_little_and_delay_nobody(stack, scripted):
    """The bounds are those that docs/configuration.md states."""
    broker = stack.broker(build=PLAIN_BUILD, pool=2, max_held="4M", **scripted.settings)
    scripted.inflate(1300, "c:large")
    assert stack.client(broker.wait_ready().admin).query("c:large").status == "ok"
    worker = broker.worker_pid()
    before = {pid: megabytes(pid, "VmHWM") for pid in (broker.pid, worker)}

    with (
        Flow(broker.admin, SMALL, depth=1) as other,
        welcomed_crowd(broker.admin, 2000, queue=1) as peers,
    ):
        for peer in peers:
            peer.send("query", id=1, query=b"c:large", max_age_ms=60_000, timeout_ms=120_000)
        assert all(peer.socket.poll(60_000) for peer in peers)
        other.advance()
        assert 0 < broker.metrics()["held_bytes"] <= 4 << 20
        grown = {pid: megabytes(pid, "VmHWM") - before[pid] for pid in before}
    print(grown)
    assert other.failures == []
    assert grown[worker] < 4.2 + 8.4 + 2000 * 0.004  # max_held, the link's window, each caller
    assert grown[broker.pid] < 16.8 + 8.4 + 2000 * 0.25  # 16 max_unread, the link, each caller
    broker.wait_for_metrics(held_bytes=0)


def test_stalled_callers_hold_one_small_reply_each_once_max_held_is_full(stack, scripted):
    broker = stack.broker(pool=1, max_held="1M", max_unread="256K", **scripted.settings)
    kinds = ["", ":b:1", ":b:1:l:backup", ":b:1:p:/"]
    queries = [[f"c:x{n}-{m}{kind}" for m in range(3) for kind in kinds] for n in range(10)]
    scripted.inflate(200, *(query for own in queries for query in own))
    with welcomed_crowd(broker.wait_ready().admin, len(queries)) as peers:
        for peer, own in zip(peers, queries):
            for id_, query in enumerate(own, 1):
                peer.send("query", id=id_, query=query.encode())
            peer.sync()
        held = broker.wait_for_metrics(queued=0, children_busy=0)["held_bytes"]
        assert 1 << 20 < held <= (1 << 20) + (len(peers) + 1) * (201 << 10)
        assert stack.client(broker.admin).query("c:small").data == SMALL["c:small"]


@contextlib.contextmanager
def slow_link(port, bytes_a_second):
    """Gives a port that leads to `port`. What is sent that way goes no faster than this."""

    def carry(source, sink, rate):
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                sink.sendall(data)
                time.sleep(len(data) / rate)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                near = exits.enter_context(server.accept()[0])
                far = exits.enter_context(socket.create_connection(("127.0.0.1", port)))
                for way in ((near, far, bytes_a_second), (far, near, 1e12)):
                    threading.Thread(target=carry, args=way, daemon=True).start()

    with contextlib.ExitStack() as exits:
        server = exits.enter_context(socket.create_server(("127.0.0.1", free_port())))
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]


def test_slow_link_holds_under_many_callers(stack, scripted):
    broker = stack.broker(pool=0)
    scripted.inflate(100, "c:large")
    with slow_link(broker.port, 400_000) as port:
        key = broker.add_key("far", "worker", endpoints=[f"tcp://127.0.0.1:{port}"])
        worker = stack.worker(key, pool=1, **scripted.settings)
        broker.wait_ready(1)
        clients = [stack.client(broker.admin, timeout=120, max_age=60) for _ in range(30)]
        for client in clients:
            client.servers()
        for client in clients:
            client.submit("c:large")
        wanted = b"".join(large_reply("c:large", 100))
        assert all(client.receive().data == wanted for client in clients)
        assert "silent" not in worker.log() + broker.log()
        assert broker.log().count("joined server") == 1
        worker.stop()


@pytest.fixture
def marked(stack, scripted):
    """A child has died while it read LOG. It has been replaced."""
    broker = stack.broker(pool=2, **scripted.settings).wait_ready()
    client = stack.client(broker.admin, max_age=0, timeout=1)
    victim = hold_request(client, scripted, LOG, midway=True)
    assert client.receive().status == "timeout"
    os.kill(victim, signal.SIGKILL)
    scripted.release()
    broker.wait_for_metrics(children_started=3, children_ready=2)
    return broker


def test_log_that_a_child_died_on_is_not_kept_from_an_idle_child_for_long(stack, scripted, marked):
    hold_request(stack.client(marked.admin, timeout=120), scripted, BROWSE)
    client = stack.client(marked.admin, max_age=0)
    submit(client, [LOG])
    assert stack.client(marked.admin).query(f"{LOG}_stats").status == "ok"
    assert marked.metrics()["queued"] == 1
    assert client.receive().data == standard_reply(LOG)


def test_log_that_has_been_read_since_a_child_died_on_it_is_ordinary(stack, scripted, marked):
    client = stack.client(marked.admin, max_age=0, timeout=5)
    assert client.query(LOG).status == "ok"
    hold_request(stack.client(marked.admin, timeout=120), scripted, BROWSE)
    assert client.query(LOG).status == "ok"


def test_path_with_a_newline_is_listed_after_its_backups_number_is_reused(lab, indexed, stack):
    def names():
        backup = client.query("c:reused:b:1:p:/a\nb").json()["clients"][0]["backups"][0]
        return [entry["name"] for entry in backup["browse"]["entries"]]

    client, manifest = stack.client(indexed.admin, max_age=0), lab.manifest("reused")
    assert names() == [".", "old"]
    manifest.write_bytes(
        gzip.compress(gzip.decompress(manifest.read_bytes()).replace(b"old", b"new"))
    )
    stamp = manifest.with_name("timestamp")
    stamp.write_text(stamp.read_text().replace("2023", "2024"))
    assert names() == [".", "new"]


@pytest.mark.parametrize(("log", "file"), [("backup", "log.gz"), ("backup_stats", "backup_stats")])
def test_log_that_is_cut_short_is_not_kept(lab, indexed, own, stack, log, file):
    path, query = lab.spool / "client0000/current" / file, f"c:client0000:b:1:l:{log}"
    client, whole = stack.client(indexed.admin, max_age=0), path.read_bytes()
    short = gzip.compress(gzip.decompress(whole)[:500]) if log == "backup" else whole[:500]
    path.write_bytes(short)
    cut = client.query(query).data
    assert cut == own.ask(query)
    path.write_bytes(whole)
    assert cut != client.query(query).data == own.ask(query)

    hits = indexed.metrics()["memory_hits"]
    client.query(query)
    assert indexed.metrics()["memory_hits"] == hits + 1
