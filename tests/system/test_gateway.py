"""bui-monitor's protocol, as the gateway serves it over TCP and in TLS."""

import contextlib
import json
import os
import pwd
import signal
import socket
import time

import pytest
from lab.host import free_port, is_running, wait_for
from lab.legacy import HOST, Caller, frame, plain_settings, receive, tls_settings
from lab.scripted_burp import large_reply, standard_reply
from lab.stack import Stack, run

PUBLISHED_PASSWORD = "password123456"


@pytest.fixture(scope="module", params=["tcp", "tls"])
def caller(request, service, tmp_path_factory):
    """That of a gateway on its own, in front of real burp."""
    with Stack(tmp_path_factory.mktemp("gateway")) as stack:
        tls = tls_settings(stack.dir) if request.param == "tls" else {}
        yield stack.gateway(service.admin, **plain_settings(), **tls).caller()


@pytest.fixture(params=["tcp", "tls"])
def transport(request, tmp_path):
    return tls_settings(tmp_path) if request.param == "tls" else {}


@pytest.fixture
def start(stack, scripted):
    """Starts a broker that runs a gateway and scripted children, and returns it and a caller."""

    def start(**settings):
        broker = stack.broker(**{"pool": 2, **scripted.settings, **plain_settings(), **settings})
        return broker, broker.caller()

    return start


def answers(caller):
    return caller.query("c:x") == ("OK", standard_reply("c:x"))


def error_of(answer):
    assert answer.code == "ER"
    return answer.body.decode()


def held(scripted, caller, query):
    """The connection of a request that a child is working on."""
    scripted.hold(query)
    connection = caller.submit(query, timeout=60)
    wait_for("a child to get the query", lambda: scripted.held(query))
    return connection


def refusal(daemon, *flags, **options):
    result = run(daemon.program, "-c", daemon.conf, *flags, timeout=30, **options)
    assert result.returncode == 2
    return result.stderr


def test_reply_is_burps_own(caller, bare):
    for query in ("c:seed", "c:seed:b:1:l:backup_stats", "c:big:b:1:p:*"):
        assert caller.query(query) == ("OK", bare.ask(query))


def test_burps_warning_and_a_bad_query_get_ko(caller):
    for query in ("c:nobody", "c:seed:b:99", "j:pretty-print-on", "c:seed\nc:"):
        assert caller.query(query) == ("KO", b"")


def test_wrong_password_gets_ko(caller):
    for password in ("", "la", "lab ", "lab\0", None, 7, ["lab"]):
        assert caller.query("c:", password=password) == ("KO", b"")
        assert caller.call("client_version", password=password) == ("KO", b"")


def test_functions_answer_as_bui_monitors_do(caller, client):
    versions = client.versions().json()
    assert caller.call("client_version") == ("OK", versions["client"].encode())
    assert caller.call("server_version") == ("OK", versions["server"].encode())
    assert caller.call("batch_list_supported") == ("OK", b"true")
    assert (
        caller.call("monitor_version").body.decode() in run("burpmq-gateway", "-V").stdout.split()
    )
    assert json.loads(caller.call("statistics").body) == {
        "alive": True,
        "server_version": versions["server"],
        "client_version": versions["client"],
    }
    assert "function" in error_of(caller.call("restart"))


def test_probe_gets_no_reply(caller):
    for body in (b"", b"RE"):
        assert receive(caller.send(frame(body))) == ("", b"")


def test_bad_bytes_are_replaced_and_the_length_is_in_bytes(caller, bare, burp):
    query = f"c:awkward:b:1:p:{burp.data}/awkward"
    wanted = bare.ask(query).decode(errors="replace")
    assert '"caf\ufffd"' in wanted
    assert '"naïve ☃"' in wanted
    with caller.submit(query) as connection, connection.makefile("rb") as stream:
        assert stream.read() == b"OK" + frame(wanted.encode())


def test_path_that_is_not_ascii_opens(caller, burp, awkward):
    listing = caller.query(f"c:awkward:b:1:p:{burp.data}/awkward/naïve ☃")
    assert awkward["naïve ☃"] in listing.body.decode()


def test_malformed_request_gets_er(caller):
    for body in (b"{", b"[]", b"\xff\xfe", b"[" * 100_000):
        assert "not a JSON object" in error_of(receive(caller.send(frame(body))))
    assert "NUL" in error_of(caller.query("c:seed\0"))


def test_request_that_is_too_large_gets_er(caller):
    for data in (b"\xff" * 8, frame(b" " * 300_000)):
        assert "over 256 KB" in error_of(receive(caller.send(data)))


def test_caller_that_sends_nothing_or_leaves_delays_nobody(caller):
    with socket.create_connection((HOST, caller.port)), caller.send(b"\0\0\0"):
        caller.connect().close()
        caller.submit("c:big:b:1:p:*").close()
        assert caller.query("c:seed").code == "OK"


def test_request_may_come_in_pieces(caller, bare):
    request = caller.encode(query="c:seed")
    connection = caller.connect()
    for piece in (request[:3], request[3:7], request[7:12], request[12:]):
        assert caller.call("batch_list_supported").code == "OK"  # the last piece has been read
        connection.sendall(piece)
    assert receive(connection) == ("OK", bare.ask("c:seed"))


def test_caller_without_tls_is_told_that_it_is_on(start, tmp_path):
    _, caller = start(**tls_settings(tmp_path))
    assert "ssl = true" in error_of(Caller(caller.port, caller.password).query("c:"))


def test_requests_timeout_holds_whether_shorter_or_longer(start, scripted):
    _, caller = start(timeout=1)
    patient = held(scripted, caller, "c:slow")
    for timeout in (0.2, None, 1.5):
        began = time.monotonic()
        assert error_of(caller.query("c:slow", timeout=timeout))
        assert time.monotonic() - began >= (timeout or 1) * 0.9
    scripted.release()
    assert receive(patient) == ("OK", standard_reply("c:slow"))


def test_requests_cache_holds(start, scripted):
    _, caller = start(max_age=60)
    for cache, asked in [(True, 1), (True, 1), (False, 2), (False, 3), (True, 3)]:
        assert caller.query("c:x", cache=cache).code == "OK"
        assert len(scripted.asked("c:x")) == asked
    assert receive(caller.send(caller.encode(query="c:x"))).code == "OK"
    assert len(scripted.asked("c:x")) == 3


def test_outage_gets_er_and_never_ko(start, stack):
    broker, caller = start(pool=0)
    assert "default" in error_of(caller.query("c:", timeout=1))
    alone = stack.gateway(broker.admin, **plain_settings(), timeout=0.5).caller()
    broker.stop()
    assert error_of(alone.query("c:"))
    assert error_of(alone.call("server_version"))
    assert json.loads(alone.call("statistics").body)["alive"] is False


def test_gateway_on_its_own_asks_the_server_named_and_outlasts_its_broker(stack, scripted):
    broker = stack.broker(pool=1, server="paris", **scripted.settings)
    caller = stack.gateway(broker.add_key("ui"), server="paris", **plain_settings()).caller()
    assert answers(caller)
    broker.stop()
    broker.start()
    wait_for("an answer", lambda: caller.query("c:y").code == "OK")


def test_gateway_on_its_own_asks_for_credentials(stack):
    assert "burpmq key add" in refusal(stack.gateway("", start=False, **plain_settings()))


def test_slow_caller_is_dropped_after_caller_timeout(start, transport):
    _, caller = start(caller_timeout=1, **transport)
    for connection in [caller.connect(), caller.send(caller.encode(query="c:x")[:-1])]:
        with contextlib.suppress(ConnectionResetError):
            assert receive(connection) == ("", b"")
    assert answers(caller)


def test_caller_past_max_callers_gets_er(start, scripted, transport):
    _, caller = start(max_callers=1, **transport)
    first = held(scripted, caller, "c:slow")
    assert "max_callers" in error_of(caller.query("c:x"))
    scripted.release()
    assert receive(first).code == "OK"
    wait_for("room", lambda: answers(caller))


def test_silent_callers_make_way_at_max_callers(start):
    _, caller = start(max_callers=2, caller_timeout="1h")
    with caller.connect(), caller.connect():
        wait_for("room", lambda: answers(caller))


def test_unread_replies_are_held_to_max_buffered(start, scripted, transport):
    _, caller = start(max_buffered="1M", **transport)
    scripted.inflate(12_000, "c:large")
    with caller.submit("c:large") as unread:
        assert unread.recv(2) == b"OK"
        assert "max_buffered" in error_of(caller.query("c:large"))
        assert answers(caller)
    whole = b"".join(large_reply("c:large", 12_000))
    wait_for("room", lambda: caller.query("c:large") == ("OK", whole))


def test_published_password_is_warned_about_on_loopback(stack, scripted):
    broker = stack.broker(pool=1, port=free_port(), **scripted.settings)
    assert answers(Caller(broker.caller().port, PUBLISHED_PASSWORD))
    assert "published default" in broker.log()


@pytest.mark.parametrize("bind", ["0.0.0.0", "::", "192.0.2.1"])
def test_published_password_is_refused_off_loopback(stack, bind):
    broker = stack.broker(start=False, pool=0, bind=bind, password=PUBLISHED_PASSWORD)
    assert f"will not listen on {bind} with the published" in refusal(broker, "--check")
    broker.configure(password="another")
    assert run(broker.program, "-c", broker.conf, "--check").returncode == 0


def test_killed_gateway_fails_its_callers_and_is_started_again(start, scripted):
    broker, caller = start()
    cut_off = held(scripted, caller, "c:slow")
    os.kill(broker.gateway_pid(), signal.SIGKILL)
    with pytest.raises(ConnectionResetError):  # Burp-UI takes a quiet end for an empty list
        receive(cut_off)
    broker.wait_for_log("burpmq-gateway was ended by signal 9")
    wait_for("a new gateway", caller.is_heard)
    assert answers(caller)


def test_sigterm_finishes_the_gateways_callers(start, scripted, transport):
    broker, caller = start(**transport)
    gateway, waiting = broker.gateway_pid(), held(scripted, caller, "c:slow")
    broker.signal(signal.SIGTERM)
    wait_for("the port to close", lambda: not caller.is_heard())
    scripted.release()
    assert receive(waiting) == ("OK", standard_reply("c:slow"))
    broker.wait()
    assert not is_running(gateway)


@pytest.mark.parametrize("bind", [{}, {"bind": HOST}], ids=["default", "named"])
def test_port_that_is_taken_is_named_and_the_broker_exits(stack, scripted, bind):
    port = free_port()
    broker = stack.broker(start=False, pool=1, port=port, **bind, **scripted.settings)
    with socket.create_server((HOST, port)):
        said = refusal(broker)
    assert f"cannot listen on port {port}" in said
    assert "Is bui-monitor still running?" in said


def test_unreadable_sslkey_names_the_file_and_the_user(stack, tmp_path):
    tls = tls_settings(tmp_path)
    tls["sslkey"].chmod(0)
    broker = stack.broker(start=False, pool=0, **plain_settings(), **tls)
    like_any_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    said = refusal(broker, prefix=like_any_user if os.geteuid() == 0 else [])
    user = pwd.getpwuid(os.geteuid()).pw_name
    assert f"sslkey: cannot read {tls['sslkey']} as user {user}: Permission denied" in said
