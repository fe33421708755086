"""When replies are compressed, how credit counts them, and what a client makes of a bad frame."""

import base64
import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import burpmq
import pytest
import zstandard
from lab.drivers import DRIVERS
from lab.host import free_port
from lab.scripted_broker import ScriptedBroker, rows, write_credentials
from lab.scripted_burp import large_reply
from lab.stack import Stack, distant_endpoint
from lab.wire import Peer

KB = 1024
LISTING = "c:big:b:1:p:*"


@pytest.fixture(scope="module")
def site(real, tmp_path_factory):
    """A broker with a worker of its own, and credentials for a local and for a remote client."""
    with Stack(tmp_path_factory.mktemp("compression")) as stack:
        near, far = f"tcp://127.0.0.1:{free_port()}", distant_endpoint()
        broker = stack.broker(pool=1, listen=f"{near},{far}", **real).wait_ready()
        yield broker.add_key("near", endpoints=[near]), broker.add_key("far", endpoints=[far])


@pytest.fixture(params=DRIVERS)
def connect(request):
    with contextlib.ExitStack() as exits:
        yield lambda creds: exits.enter_context(contextlib.closing(DRIVERS[request.param](creds)))


def plain(message):
    payload = message.get("payload", b"")
    return zstandard.decompress(payload) if "plain_size" in message else payload


def ask(peer, query, gives_credit=True, **fields):
    """The messages of a whole reply."""
    messages = [peer.ask("query", id=1, query=query, max_age_ms=60_000, **fields)]
    while messages[-1].get("offset", 0) + len(plain(messages[-1])) < messages[-1]["size"]:
        if gives_credit:
            peer.send("credit", bytes=len(messages[-1]["payload"]))
        messages.append(peer.receive())
    return messages


@pytest.mark.parametrize(
    ("is_far", "asks", "query", "shrinks"),
    [
        (True, True, LISTING, True),
        (True, True, "c:big:b:1:p:/srv/d00001", True),
        (True, True, "c:seed:b:1:l:backup_stats", True),
        (True, True, "c:seed", False),
        (True, False, LISTING, False),
        (False, True, LISTING, False),
    ],
)
def test_reply_is_compressed_if_that_is_asked_and_pays(site, bare, is_far, asks, query, shrinks):
    with Peer(site[is_far]) as peer:
        messages = ask(peer.greet(), query, zstd=asks)
    truth = bare.ask(query)
    assert b"".join(map(plain, messages)) == truth
    assert ("plain_size" in messages[0]) == shrinks
    assert (sum(len(message["payload"]) for message in messages) < len(truth) / 3) == shrinks


def test_clients_get_the_same_from_afar(site, bare, connect):
    near, far = map(connect, site)
    assert far.query(LISTING) == bare.ask(LISTING)
    paths = list(far.walk("big", 1))
    assert len(paths) > 5000
    assert paths == list(near.walk("big", 1))


def test_streams_window_counts_its_bytes_before_compression(site):
    def read_until_paused(peer, wanted):
        chunks = []
        while sum(len(plain(chunk)) for chunk in chunks) < wanted:
            chunks.append(peer.receive("chunk"))
        assert peer.ask("versions", id=2)["id"] == 2  # a further chunk would have come first
        assert "plain_size" in chunks[0]
        return sum(len(plain(chunk)) for chunk in chunks), chunks[0].get("offset", 0)

    with Peer(site[True]) as peer:
        call = {"id": 1, "method": "walk", "client": "big", "window": 50 * KB, "zstd": True}
        peer.greet().send("call", b'{"backup":1}', **call)
        size, _ = read_until_paused(peer, 50 * KB)
        assert size < 51 * KB
        peer.send("credit", id=1, bytes=size)
        more, offset = read_until_paused(peer, 50 * KB)
        assert (offset, more < 51 * KB) == (size, True)


def test_connections_credit_counts_the_bytes_that_are_sent(stack, scripted):
    noise = base64.b64encode(random.Random(1).randbytes(900 * KB))
    scripted.answer("c:noise", noisy := b'{"noise":"%b"}' % noise)
    scripted.inflate(4000, "c:spaces")
    settings = {"listen": distant_endpoint(), "max_unread": "256K", **scripted.settings}
    broker = stack.broker(pool=1, **settings)
    with Peer(broker.admin) as peer:
        messages = ask(peer.greet(), "c:spaces", gives_credit=False, zstd=True)
        assert b"".join(map(plain, messages)) == b"".join(large_reply("c:spaces", 4000))
        peer.send("query", id=2, query="c:noise", zstd=True)
        while sum(len(message["payload"]) for message in messages) < 256 * KB:
            messages.append(peer.receive())
        assert "plain_size" in messages[-1]
        assert peer.ask("status", id=3)["id"] == 3  # which the worker answers behind any chunk
        peer.send("cancel", id=1)
        assert peer.sync() == []  # the broker saw that request end, and has forgotten it
    for driver in DRIVERS.values():
        with contextlib.closing(driver(broker.admin)) as client:
            assert client.query("c:noise") == noisy


def test_reply_that_does_not_shrink_goes_as_it_is(stack, scripted):
    chance, allowed = random.Random(1), bytes(set(range(32, 256)) - set(b'"\\'))
    reply = b'{"noise":"%b"}' % bytes(chance.choices(allowed, k=300 * KB))
    scripted.answer("c:noise", reply)
    broker = stack.broker(pool=1, listen=distant_endpoint(), **scripted.settings)
    with Peer(broker.admin) as peer:
        messages = ask(peer.greet(), "c:noise", zstd=True)
    assert b"".join(message["payload"] for message in messages) == reply


def test_remote_workers_link_is_spared_even_for_a_client_beside_the_broker(
    network, stack, scripted
):
    centre, site = network.host("centre"), network.host("site")
    broker = stack.broker(prefix=centre.prefix, pool=0, listen=f"tcp://{centre.address}:99")
    scripted.inflate(2000, "c:x")
    stack.worker(broker.add_key("w", "worker"), prefix=site.prefix, pool=1, **scripted.settings)
    result = broker.wait_ready(1).cli("query", "c:x")
    assert result.stdout.encode() == b"".join(large_reply("c:x", 2000)) + b"\n"
    assert site.bytes_moved() < 200 * KB


ROWS = rows(*(f"/file{number}" for number in range(50)))
FRAME = zstandard.compress(ROWS)
BAD_FRAMES = {
    "not zstd": (ROWS, len(ROWS)),
    "cut short": (FRAME[:-1], len(ROWS)),
    "none at all": (b"", len(ROWS)),
    "more follows": (FRAME + zstandard.compress(b""), len(ROWS)),
    "larger than it says": (FRAME, len(ROWS) - 1),
    "smaller than it says": (FRAME, len(ROWS) + 1),
    "of no stated size": (
        zstandard.ZstdCompressor(write_content_size=False).compress(ROWS),
        len(ROWS),
    ),
    "over a chunk": (zstandard.compress(b"\n" * (256 * KB + 1)), 256 * KB + 1),
    "claims a terabyte": (
        FRAME[:4] + b"\xe0" + (1 << 40).to_bytes(8, "little") + FRAME[7:],
        1 << 40,
    ),
}


def test_bad_frame_fails_its_request_and_spares_the_connection(connect, tmp_path):
    with ScriptedBroker() as broker, ThreadPoolExecutor(1) as thread:
        client = connect(write_credentials(tmp_path / "creds", broker))
        answer = thread.submit(client.query, "c:")
        broker.welcome()
        request = broker.receive("query")
        assert request["zstd"] is True
        whole = {"status": "ok", "size": len(ROWS), "plain_size": len(ROWS)}
        broker.send("reply", FRAME, id=request["id"], **whole)
        assert answer.result() == ROWS

        for name, (frame, size) in BAD_FRAMES.items():
            answer = thread.submit(client.query, "c:", timeout=10)
            id_ = broker.receive("query")["id"]
            broker.send(
                "reply", frame, id=id_, status="ok", size=min(size, 1 << 20), plain_size=size
            )
            assert isinstance(answer.exception(), burpmq.Unavailable), name
            assert broker.receive("cancel")["id"] == id_

            answer = thread.submit(lambda: list(client.walk("x", 1, timeout=10)))
            id_ = broker.receive("call")["id"]
            broker.send("chunk", frame, id=id_, plain_size=size)
            assert "damaged or too large" in str(answer.exception()), name
            assert broker.receive("cancel")["id"] == id_
