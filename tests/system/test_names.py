"""Odd names of files and clients, against real burp."""

import pytest


def names_in(reply):
    entries = reply.json()["clients"][0]["backups"][0]["browse"]["entries"]
    return [entry["name"] for entry in entries if entry["name"] != "."]


@pytest.fixture
def browse(burp, client):
    return lambda name: client.query(f"c:awkward:b:1:p:{burp.data}/awkward/{name}")


def test_every_awkward_name_is_listed(browse, awkward):
    assert sorted(names_in(browse(""))) == sorted(awkward)


def test_name_that_is_not_utf8_opens_however_often_it_is_asked(service, client, browse, awkward):
    children = service.burp_pids()
    client.set(max_age=0)
    for _ in range(10):
        reply = browse("caf\udce9")
        assert b'caf\xe9"' in reply.data
        assert names_in(reply) == [awkward["caf\udce9"]]
    assert service.burp_pids() == children


def test_each_directory_lists_its_own_contents_even_if_it_ends_in_white_space(browse, awkward):
    for name, file in awkward.items():
        if "\n" not in name:
            assert names_in(browse(name)) == [file]
            assert names_in(browse(name + "/")) == [file]


@pytest.mark.parametrize("name", ["twin\n", "twin\nc:"])
def test_directory_with_a_newline_never_lists_anothers_contents(client, browse, awkward, name):
    for ending in ("/", "\n"):
        reply = browse(name + ending)
        assert names_in(reply) == [awkward[name]]
    assert client.set(max_age=0).query("c:seed").json()["clients"][0]["name"] == "seed"


def test_client_with_a_colon_is_listed_and_spoils_no_other(client):
    names = [entry["name"] for entry in client.query("c:").json()["clients"]]
    assert "we:ird" in names
    for name, reply in zip(names, client.batch(f"c:{name}" for name in names)):
        if name == "we:ird":
            assert reply.status == "bad_query"
            assert "colon" in reply.message
        else:
            assert [entry["name"] for entry in reply.json()["clients"]] == [name]


@pytest.mark.parametrize(
    "query", ["c:nobody", "c:nobody:b:1:p:/", "c:seed ", "c:seed:b:9", "c:seed:b:9:l:backup"]
)
def test_what_burp_lacks_is_not_found_and_the_next_reply_is_the_next_querys(bare, client, query):
    replies = client.set(max_age=0).batch([query, "c:client0000", query, "c:client0001"])
    assert [reply.status for reply in replies] == ["not_found", "ok", "not_found", "ok"]
    assert replies[0].message
    assert replies[0].data == b""
    assert replies[1].data == bare.ask("c:client0000")
    assert replies[3].data == bare.ask("c:client0001")


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("", ["C:", "D:"]),
        ("/", []),
        ("C:", ["Program Files", "Users"]),
        ("C:/", ["Program Files", "Users"]),
        ("C:/Users/Zoë", ["NTUSER.DAT"]),
        ("D:", ["data"]),
    ],
)
def test_windows_client_browses_as_in_burp(bare, client, path, names):
    reply = client.query(f"c:windows:b:1:p:{path}")
    assert reply.data == bare.ask(f"c:windows:b:1:p:{path}")
    assert names_in(reply) == names
