"""`burpmq events` on what a real worker can't be made to send: its output, --exec and --cursor."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from lab.follower import Follower
from lab.host import BUILD, SOURCE, is_running, wait_for
from lab.recipes import MailServer, as_unit, settings_for
from lab.scripted_worker import ScriptedWorker
from lab.wire import Peer

HOSTILE = "-$(touch pwned)`touch pwned`';touch pwned;'\"\r\nBcc: x\n.\n\x1b]0;t\x07\udce9\u202e%s é"
PRINTABLE = (
    "-$(touch pwned)`touch pwned`';touch pwned;'\"\\x0d\\x0aBcc: x\\x0a.\\x0a\\x1b]0;t\\x07\\xe9"
    "\\xe2\\x80\\xae%s é"
)
FORMAT_1 = """\
# How far `burpmq events` has got.
[Cursor]
format = 1
since = 1700000000

[Server 1]
name = paris
cursor = c-1
down_since = 1700000100
down_is_told = true
seen = a205d7cce87cf8ae
"""


def event(number, server="paris", **more):
    row = {"id": f"{server}{number}", "time": 1_700_000_000 + number, "server": server}
    row |= {"client": "web", "type": "backup_started", "backup": number, "note": ""}
    return row | {"cursor": f"c-{number}"} | more


def bookmark(age=0):
    return {"cursor": "c-end", "watched_until": int(time.time()) - age}


def worker(broker, server, *rows, end="ok"):
    scripted = ScriptedWorker(broker, server)
    scripted.events, scripted.events_end = [*rows], end
    return scripted


def ids(result):
    return [json.loads(line).get("id") for line in result.stdout.splitlines()]


@pytest.fixture
def broker(stack):
    return stack.broker(pool=0)


@pytest.fixture
def follow(broker, tmp_path):
    return lambda *args: Follower(tmp_path, broker.admin, "events", "-f", "--cursor=cursor", *args)


def test_servers_are_merged_by_time_and_what_is_missing_is_named(broker):
    with (
        worker(broker, "paris", event(1), event(4), event(3), bookmark()),
        worker(broker, "lyon", event(2, "lyon"), event(5, "lyon"), bookmark()) as lyon,
    ):
        whole = broker.cli("events", "--json")
        assert (whole.returncode, whole.stderr) == (0, "")
        assert ids(whole) == ["paris1", "lyon2", "paris4", "paris3", "lyon5"]
        assert ids(broker.cli("events", "--json", "lyon/web")) == ["lyon2", "lyon5"]
        assert broker.cli("events", "wbe").stderr == "burpmq: no events of a client named wbe\n"

        lyon.events, lyon.events_end = [event(2, "lyon")], "busy"
        part = broker.cli("events", "--json")
        assert (part.returncode, ids(part)) == (3, ["paris1", "lyon2", "paris4", "paris3", None])
        failure = {"server": "lyon", "error": "busy", "message": "as scripted"}
        assert json.loads(part.stdout.splitlines()[-1]) == failure
        assert part.stderr == "burpmq: events of lyon are missing: busy: as scripted\n"

        lyon.events, lyon.events_end = [bookmark(age=3600)], "ok"
        stale = broker.cli("events")
        assert (stale.returncode, len(stale.stdout.splitlines())) == (3, 3)
        assert "lyon are missing: unavailable: burp has not answered its worker" in stale.stderr


@pytest.mark.parametrize(
    "row",
    [event(2, "lyon"), event(2, id="a b"), event(2, cursor='"'), event(2, type="\x1b"), {}],
    ids=["another server's", "id", "cursor", "type", "empty"],
)
def test_a_row_that_is_not_an_event_of_that_server_is_never_passed_on_or_skipped(broker, row):
    with worker(broker, "paris", event(1), row, event(3), bookmark()):
        result = broker.cli("events", "--json")
    assert (result.returncode, ids(result)) == (3, ["paris1", None])
    assert "not one of its events" in result.stderr


def test_hostile_text_stays_text_on_a_terminal_in_json_and_in_a_command(broker, tmp_path):
    row = event(1, client=HOSTILE, note=HOSTILE, creds="/mine", later={"list": [HOSTILE]})
    command = 'cat; printf "%s\\n" "$BURPMQ_CLIENT" "$BURPMQ_NOTE" "$BURPMQ_CREDS" "$BURPMQ_STATE"'
    with worker(broker, "paris", row, bookmark()):
        text = broker.cli("events", env={"TZ": "UTC"}).stdout
        line = broker.cli("events", "--json").stdout
        ran = broker.cli("events", "--exec", command, cwd=tmp_path, env={"BURPMQ_STATE": "stale"})
    assert text == f"2023-11-14 22:13:21  backup_started   paris/{PRINTABLE} #1  {PRINTABLE}\n"
    assert line[:-1].isprintable()
    assert json.loads(line) | {"cursor": "c-1"} == row
    assert ran.stdout == f"{line}{PRINTABLE}\n{PRINTABLE}\n{broker.admin}\n\n"
    assert not (tmp_path / "pwned").exists()


def test_hostile_text_adds_no_header_to_the_mail_of_the_recipe(broker, tmp_path):
    row = event(1, type="backup_failed", client=HOSTILE, note=".", time=1_700_000_000)
    long = event(2, note="x" * 200_000)
    with worker(broker, "paris", row, long, end="never"), MailServer() as mail:
        settings = settings_for("mail", SMTP_URL=mail.url)
        with as_unit(tmp_path, broker.admin, "mail", settings) as unit:
            unit.wait_for_text("cursor", "c-2")
    message, _ = mail.messages
    assert mail.recipients == [f"<{settings['TO']}>"] * 2
    assert "Bcc" not in message
    assert message["Subject"] == f"burp: backup_failed paris/{PRINTABLE[:-1]}??"
    assert message["Date"].datetime.timestamp() == row["time"]
    assert message.get_content().splitlines()[:2] == [f"paris/{PRINTABLE} ", "."]
    assert not (unit.dir / "pwned").exists()


def test_the_cursor_moves_only_once_the_command_has_succeeded(broker, follow):
    command = 'echo $BURPMQ_ID; test "$BURPMQ_BACKUP" = 1 -o -e works || exit 7'
    rows = [event(1), event(2), event(3)]
    with worker(broker, "paris", *rows, end="never") as paris, follow("--exec", command) as run:
        run.wait_for_text("err", "exited with 7 for paris's backup_started paris2. Trying again in")
        run.kill()
        assert "cursor = c-1\n" in run.read("cursor")
        tries = run.read("out").count("paris2")
        run.start()
        run.wait_for_text("out", "paris2", tries + 1)
        assert paris.params[-1] == {"follow": True, "cursor": "c-1"}
        (run.dir / "works").touch()
        run.wait_for_text("cursor", "c-3")
    lines = run.read("out").split()
    assert lines == ["paris1", *["paris2"] * (len(lines) - 2), "paris3"]


def test_a_hanging_command_is_killed_with_its_children_and_without_follow_given_up(
    broker, tmp_path
):
    args = ["--cursor=cursor", "--timeout=0.5", "--exec", "sleep 600 & echo $!; wait"]
    with worker(broker, "paris", event(1), bookmark()):
        result = broker.cli("events", *args, cwd=tmp_path)
    assert result.returncode == 3
    endings = [line.rpartition(". ")[2] for line in result.stderr.splitlines()]
    assert endings == ["Trying again in 1s", "Trying again in 2s", "Giving up"]
    assert "was killed after 0.5 s (--timeout)" in result.stderr
    wait_for("its children to end", lambda: not any(map(is_running, result.stdout.split())))
    assert "cursor =" not in (tmp_path / "cursor").read_text()


def test_a_stop_lets_the_running_command_finish_and_records_it(broker, follow):
    command = "echo begun; until test -e go; do sleep 0.02; done"
    with worker(broker, "paris", event(1), event(2), end="never"), follow("--exec", command) as run:
        run.wait_for_text("out", "begun")
        run.terminate()
        (run.dir / "go").touch()
        assert run.wait() == 0
    assert (run.read("out"), "cursor = c-1\n" in run.read("cursor")) == ("begun\n", True)


@pytest.mark.parametrize("follows", [[], ["--follow"]], ids=["once", "following"])
def test_a_stream_that_times_out_during_a_slow_command_is_resumed(broker, tmp_path, follows):
    args = ["events", *follows, "--exec", "echo $BURPMQ_ID; until test -e go; do sleep 0.02; done"]

    def send(call, *rows):
        peer.chunk(call, "".join(json.dumps(row) + "\n" for row in rows).encode())

    with Peer(broker.add_key("paris", "worker")) as peer:
        peer.greet("worker", server="paris", ready=1, features="call", methods="events")
        with Follower(tmp_path, broker.admin, *args, "--server=paris") as run:
            call = peer.receive("call")
            send(call, event(1), event(2))
            run.wait_for_text("out", "paris1")
            peer.refuse(call, "timeout", "idle")
            (run.dir / "go").touch()
            call = peer.receive("call")
            assert json.loads(call["payload"])["cursor"] == "c-2"
            send(call, event(3))
            run.wait_for_text("out", "paris3")
    assert (run.read("out").split(), run.read("err")) == (["paris1", "paris2", "paris3"], "")


def test_the_start_of_a_first_run_outranks_a_later_since(broker, follow):
    with follow("--since=2023-11-20") as first:
        first.wait_for_text("err", "waiting for a server")
    with worker(broker, "paris", bookmark()) as paris:
        assert broker.cli("events", "--since=1h", "--cursor=cursor", cwd=first.dir).returncode == 0
    assert paris.params == [{"follow": False, "since": time.mktime((2023, 11, 20, *[0] * 5, -1))}]


def test_following_a_file_that_began_with_the_whole_journal_reads_that_first(broker, follow):
    run = follow()
    assert broker.cli("events", "--cursor=cursor", cwd=run.dir).returncode == 3
    with worker(broker, "paris", event(1), bookmark()) as paris, run:
        wait_for("a second stream", lambda: len(paris.params) > 1)
    assert paris.params[:2] == [{"follow": False}, {"follow": True, "cursor": "c-end"}]


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")])
def test_a_cursor_file_of_format_1_is_read_through_a_link(broker, tmp_path, save):
    (tmp_path / "file").write_text(save(FORMAT_1))
    (tmp_path / "link").symlink_to("file")
    with worker(broker, "paris", event(1), event(2), bookmark()) as paris:
        result = broker.cli("events", "--json", "--cursor", tmp_path / "link")
    assert paris.params == [{"follow": False, "cursor": "c-1"}]
    up, started = map(json.loads, result.stdout.splitlines())
    assert (up["type"], started["id"]) == ("server_up", "paris2")
    assert "cursor = c-end\n" in (tmp_path / "file").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("my notes\n", "cursor:1: expected"),
        ("[Global]\npool = 5\n", "[cursor] has no format"),
        (FORMAT_1.replace("format = 1", "format = 2"), "reads only 1"),
        (FORMAT_1.replace("c-1", "c 1"), "cursor:8: cursor is damaged"),
        (FORMAT_1[:-4], "cursor:11: seen is damaged"),
        (FORMAT_1.replace("name = paris\n", ""), "has no name"),
    ],
    ids=["text", "settings", "later", "cursor", "cut", "nameless"],
)
def test_a_file_that_is_no_cursor_file_is_refused_and_kept(broker, tmp_path, text, cause):
    (tmp_path / "cursor").write_text(text)
    result = broker.cli("events", "--follow", "--cursor", tmp_path / "cursor")
    assert (result.returncode, (tmp_path / "cursor").read_text()) == (2, text)
    assert cause in result.stderr


def test_a_cursor_file_has_one_user_at_a_time(broker, follow):
    with worker(broker, "paris", bookmark()), follow() as first:
        first.wait_for_text("cursor", "c-end")
        second = broker.cli("events", "--cursor", first.dir / "cursor")
        assert (second.returncode, "another `burpmq events`" in second.stderr) == (2, True)
        first.kill()
        assert broker.cli("events", "--cursor", first.dir / "cursor").returncode == 0


def test_it_stops_once_the_cursor_cannot_be_saved(broker, tmp_path):
    args = ["--follow", "--cursor=cursor", "--exec", "echo $BURPMQ_ID; mkdir cursor.draft"]
    with worker(broker, "paris", event(1), event(2), end="never"):
        result = broker.cli("events", *args, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (3, "paris1\n")
    assert "--cursor: cannot write" in result.stderr


@pytest.mark.parametrize("args", [[], ["--exec", "cat; exit 1"]], ids=["printing", "retrying"])
def test_a_follower_ends_when_its_reader_goes(broker, args):
    command = [BUILD / "bin/burpmq", "--creds", broker.admin, "events", "--follow", *args]
    with worker(broker, "paris", event(1), end="never"):
        follower = subprocess.Popen(command, stdout=subprocess.PIPE)
        try:
            assert b"backup_started" in follower.stdout.readline()
            follower.stdout.close()
            assert follower.wait(30) == -signal.SIGPIPE
        finally:
            follower.kill()


def test_a_follower_ends_when_its_key_is_revoked(broker, follow):
    key = broker.add_key("mine")
    with worker(broker, "paris", event(1), end="never"), follow("--creds", key) as run:
        run.wait_for_text("out", "backup_started")
        broker.revoke_key("mine")
        assert run.wait() == 4


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["events", "--type=failed"], '--type "failed" is not one of the types of event: gap'),
        (["events", "--since=soon"], "--since "),
        (["events", ""], "name cannot be empty"),
        (["events", "a b/web"], "the server in SERVER/CLIENT must be"),
        (["events", "lyon/web", "--server=paris"], "lyon/web is not on --server paris"),
        (["events", "--cursor=pipe"], "pipe is not a regular file"),
        (["events", "--cursor=no/such"], "cannot write no/such.lock"),
        (["log", "seed", "failed", "-f"], "leave out --follow"),
        (["log", "seed", "--log=restore", "-f"], "only for --log backup"),
    ],
    ids=ascii,
)
def test_bad_usage_is_named(broker, tmp_path, args, cause):
    os.mkfifo(tmp_path / "pipe")
    result = broker.cli(*args, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_the_help_and_the_manual_give_every_type_and_variable(broker):
    types = set(re.findall(r'X\(\w+, "(\w+)"', (SOURCE / "proto/event_type.h").read_text()))
    manual = (SOURCE / "docs/events.md").read_text()
    assert types <= set(re.findall(r"`(\w+)`", manual.partition("## Types")[2].partition("##")[0]))
    listed = broker.cli("events", "--help").stdout.partition("Types:")[2].partition("\n\n")[0]
    assert set(re.findall(r"\w+", listed)) == types
    with worker(broker, "paris", event(1), bookmark()):
        variables = re.findall(r"^BURPMQ_\w+", broker.cli("events", "--exec=env").stdout, re.M)
    inherited = {"BURPMQ_CREDS", *os.environ}
    assert set(variables) - inherited == set(re.findall(r"`(BURPMQ_\w+)`", manual))
