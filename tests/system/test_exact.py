"""Replies are burp's own, byte for byte, and as fresh as was asked."""

import subprocess
import time

import pytest
from lab.host import wait_for
from lab.scenes import hold_request, submit
from lab.scripted_burp import standard_reply

LOGS = ["backup", "backup_stats", "restore", "restore_stats", "verify", "verify_stats"]
QUERIES = [
    "c:",
    "c:seed",
    "c:monitor",
    "c:client0001",
    "c:client0001:b:2",
    *(f"c:client0001:b:2:l:{log}" for log in LOGS),
    "c:seed:b:1:l:backup",
    "c:seed:b:1:p:",
    "c:seed:b:1:p:/",
    "c:seed:b:1:p:{data}",
    "c:seed:b:1:p:{data}/seed/docs",
    "c:seed:b:1:p:{data}/seed/docs/",
    "c:seed:b:1:p:{data}/seed/docs/notes.txt",
    "c:seed:b:1:p:/no/such/path",
    "c:seed:b:1:p:*",
    "c:awkward:b:1:p:*",
    "c:big:b:1:p:/srv/d00003",
    "c:big:b:1:p:*",  # several chunks, and more than a reader's first credit
]


@pytest.mark.parametrize("query", QUERIES)
def test_reply_is_a_bare_childs_whether_fresh_or_remembered(burp, bare, client, query):
    query = query.format(data=burp.data)
    expected = bare.ask(query)
    assert expected.startswith(b'{"clients":[{')
    for max_age in (0, 60):
        reply = client.set(max_age=max_age).query(query)
        assert (reply.status, reply.message) == ("ok", "")
        assert reply.data == expected


def test_pipelined_queries_each_get_their_own_reply(burp, bare, client):
    queries = [query.format(data=burp.data) for query in QUERIES]
    expected = [bare.ask(query) for query in queries]
    replies = client.set(max_age=0).batch(queries * 5)
    assert [reply.data for reply in replies] == expected * 5


def test_awkward_directories_list_as_on_a_bare_child(burp, bare, client, awkward):
    for name in ["", *awkward]:
        if "\n" not in name:
            query = f"c:awkward:b:1:p:{burp.data}/awkward/{name}"
            # Without the slash, burp itself would drop white space at the end.
            expected = bare.ask(query + "/" if name[-1:].isspace() else query)
            assert client.query(query).data == expected, name


def test_one_final_newline_is_dropped(bare, client):
    assert client.query("c:seed\n").data == bare.ask("c:seed")


def test_versions_are_those_that_burp_gives(real, client):
    version = subprocess.check_output([real["burpbin"], "-V"], text=True).strip().split("-")[1]
    assert client.versions().json() == {"client": version, "server": version, "cname": "monitor"}


@pytest.mark.parametrize("max_age", [0, 60])
def test_identical_queries_that_wait_together_ask_burp_once(stack, scripted, max_age):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    clients = [stack.client(broker.admin, max_age=max_age) for _ in range(4)]
    hold_request(stack.client(broker.admin), scripted, "c:slow")
    for client in clients:
        submit(client, ["c:same"] * 25)
    scripted.release()

    replies = [client.receive().data for client in clients for _ in range(25)]
    assert replies == [standard_reply("c:same")] * 100
    assert scripted.queries().count("c:same") == 1
    assert broker.metrics()["requests_merged"] == 99


def test_hundred_identical_queries_ask_real_burp_once(stack, real):
    broker = stack.broker(pool=2, **real).wait_ready()  # `service` may remember the answer
    replies = stack.client(broker.admin, max_age=60).batch(["c:client0002:b:3"] * 100)
    assert {reply.status for reply in replies} == {"ok"}
    assert broker.metrics()["burp_queries"] == 1


def test_query_under_way_is_shared_only_with_those_it_is_fresh_enough_for(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    client = stack.client(broker.admin, max_age=60)
    scripted.hold("c:x")
    first = client.submit("c:x")
    client.servers()
    wait_for("burp to be asked", lambda: scripted.held("c:x"))

    scripted.answer("c:x", standard_reply("c:changed"))
    content = client.submit("c:x")
    strict = client.set(max_age=0).submit("c:x")
    client.servers()
    scripted.release()

    replies = {reply.id: reply.data for reply in (client.receive() for _ in range(3))}
    assert replies[first] == replies[content] == standard_reply("c:x")
    assert replies[strict] == standard_reply("c:changed")


def test_reply_is_reused_within_max_age_and_tells_its_age(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    client = stack.client(broker.admin, max_age=600)
    began = time.monotonic()
    old = client.query("c:x").data
    answered = time.monotonic()
    scripted.answer("c:x", new := standard_reply("c:changed"))
    wait_for("the reply to age", lambda: client.query("c:x").age > 0.3)

    asked_again = time.monotonic()
    reply = client.query("c:x")
    assert reply.data == old
    assert asked_again - answered - 0.002 <= reply.age <= time.monotonic() - began + 0.002
    assert scripted.queries().count("c:x") == 1

    assert client.set(max_age=0.2).query("c:x").data == new


def test_max_age_of_zero_always_asks_burp(service, client):
    before = service.metrics()["burp_queries"]
    for _ in range(20):
        assert client.set(max_age=0).query("c:seed").status == "ok"
    assert service.metrics()["burp_queries"] == before + 20


def test_failure_is_not_remembered(stack, scripted):
    broker = stack.broker(pool=1, **scripted.settings)
    client = stack.client(broker.admin, max_age=600)
    failures = {"not_found": b'{"warning":"Could not find client"}', "burp_error": b'{"clients":['}
    for status, spoilt in failures.items():
        scripted.answer(f"c:{status}", spoilt)
        assert client.query(f"c:{status}").status == status
        scripted.answer(f"c:{status}", good := standard_reply(f"c:{status}"))
        assert client.query(f"c:{status}").data == good
