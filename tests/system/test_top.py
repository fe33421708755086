"""burpmq top, piped and in tmux, while real backups and a restore crawl along."""

import contextlib
import json
import os
import re
import signal

import pytest
from lab.burp import Lab
from lab.host import wait_for
from lab.scripted_worker import ScriptedWorker, verdict
from lab.stack import Stack

ODD = "odd\x1b[31m"
FILES, FILE_SIZE = 400, 50_000


def fill(lab, name):
    for number in range(FILES):
        (lab.data / name / f"{number:03}").write_bytes(os.urandom(FILE_SIZE))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A broker. On paris, web restores and backs up at once, and db backs up. lyon is down."""
    directory = tmp_path_factory.mktemp("top")
    # A ratelimit, in Mb/s, slows the side that sends. At 1, these actions outlast the tests.
    with Lab(ratelimit=1) as lab, Stack(directory) as stack, contextlib.ExitStack() as exits:
        lab.add_client("web")
        lab.add_client("db")
        broker = stack.broker(pool=1, server="paris", **lab.worker_settings)
        fill(lab, "web")
        lab.backup("web")
        lab.throttle("web", 1)
        lab.throttle("db", 1)
        (lab.data / "web").rename(lab.data / "old")
        (lab.data / "web").mkdir()
        (lab.data / "old").rename(lab.data / "web/moved")
        fill(lab, "db")
        # The restore goes first, so that it doesn't find the client locked by a backup.
        broker.wait_ready()
        wait_for("web's first backup to end", lambda: not actions(broker))
        for command in (
            ("web", "-a", "r", "-b", "1", "-d", str(directory / "restored")),
            ("web", "-a", "b"),
            ("db", "-a", "b"),
        ):
            exits.enter_context(lab.running_client(*command))
            wait_for("the restore to progress", lambda: any(a["bytes"] for a in actions(broker)))
        with Lab() as stopped:
            stopped.stop()
            key = broker.add_key("lyon", "worker", ["lyon"])
            stack.worker(key, pool=1, server="lyon", **stopped.worker_settings)
            wait_for("lyon to fail", lambda: broker.metrics("lyon").get("problem"))
            wait_for("progress", lambda: [bool(a["bytes"]) for a in actions(broker)] == [True] * 3)
            yield broker


def actions(broker):
    return json.loads(broker.cli("top", "--json", "--server=paris").stdout)["servers"][0]["actions"]


@pytest.fixture
def empty(stack):
    """A broker with no server."""
    return stack.broker(pool=0)


def test_every_action_of_a_client_that_runs_several_is_shown(busy):
    found = actions(busy)
    assert sorted((a["client"], a["action"], a["backup"]) for a in found) == [
        ("db", "backup", 1),
        ("web", "backup", 2),
        ("web", "restore", 1),
    ]
    for action in found:
        assert action["bytes_estimated"] >= FILES * FILE_SIZE
        assert action["percent"] == action["bytes"] * 100 // action["bytes_estimated"]


def test_a_pipe_gets_one_plain_frame_that_shows_a_server_down(busy):
    result = busy.cli("top")
    assert result.returncode == 3
    assert result.stdout.isascii()
    assert "\x1b" not in result.stdout
    for row in (
        r"paris +web +restoring +[#.]{20} +\d+% +\d+ MiB +[\d.]+ .iB/s",
        r"paris +web +backup ",
        r"paris +up +1 +\d+ +[\d.]+ ms +critical: 2 running$",
        r"lyon +down +1 +\d+ +- +\w+",
    ):
        assert re.search(f"^{row}", result.stdout, re.M), result.stdout


def test_the_live_frame_moves_and_fits_the_terminal(busy, terminal):
    terminal.top(busy)
    row = r"^paris +db +backup +[█░]+ +(%s)%% .*iB/s +\d+s"
    first = terminal.wait(row % r"\d+")[1]
    terminal.wait(row % rf"(?!{first}%)\d+")
    terminal.resize(66, 7)
    terminal.wait(r"\ASERVER .* QUIET\n.*/s +\d+s\nand 2 more\n\nSERVER .*\nlyon +down.*\nparis")
    terminal.resize(3, 2)
    terminal.wait(r"\ASER\nand\n\Z")


def test_a_stalled_action_grows_quiet_and_its_name_stays_text(stack, scripted, terminal):
    counters = [{"name": "bytes", "count": 500}, {"name": "bytes_estimated", "count": 1000}]
    child = {"pid": 1, "backup": 1, "action": "backup", "phase": "backup", "counters": counters}
    client = {"name": ODD, "run_status": "running", "children": [child], "backups": []}
    scripted.answer_clients("c:", client)
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    terminal.top(broker)
    terminal.wait(re.escape(r"odd\x1b[31m") + r" +backup +█+░+ +50% .* 0 B/s +([4-9]|\d\d)s")
    assert "\x1b" not in broker.cli("top").stdout + broker.cli("top", "--json").stdout


def test_protocol_2_has_a_size_but_no_progress_and_is_not_quiet(stack, scripted, terminal):
    def report(blocks):
        counts = {"bytes_estimated": 2048, "blocks": blocks, "time_start": 10, "time_end": 20}
        counters = [{"name": name, "count": count} for name, count in counts.items()]
        child = {"pid": 1, "backup": 1, "action": "backup", "phase": "backup", "counters": counters}
        client = {"name": "web", "run_status": "running", "children": [child], "backups": []}
        scripted.answer_clients("c:", client)

    report(1)
    broker = stack.broker(pool=1, server="paris", **scripted.settings).wait_ready()
    (action,) = actions(broker)
    assert action["bytes_estimated"] == 2048
    assert action["bytes"] is action["percent"] is action["bytes_per_second"] is None
    terminal.top(broker)
    row = r"^paris +web +backup +░+ +- +2.0 KiB +- +%ss"
    terminal.wait(row % r"([2-9]|\d\d)")
    report(2)
    terminal.wait(row % "[01]")


def test_the_line_of_health_follows_the_verdicts(empty, terminal):
    with ScriptedWorker(empty, "paris", verdict("web", "shrunk", "warning")) as worker:
        terminal.top(empty)
        terminal.wait("^paris +up .* warning: 1 shrunk$")
        worker.rows = [verdict("web")]
        terminal.wait("^paris +up .* ok: 1 good$")


def test_a_server_that_hangs_is_shown_waiting_and_q_still_quits(stack, scripted, terminal):
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    scripted.hold("c:")
    terminal.top(broker)
    terminal.wait(r"^default +waiting .* no reply for \d+s")
    assert "Nothing is known to be running." in terminal.screen()
    terminal.tmux("send-keys", "q")
    terminal.wait("^ready>$")


@pytest.mark.parametrize("way", ["q", "C-c", "SIGINT", "SIGTERM", "SIGHUP"])
def test_every_way_out_restores_the_terminal_while_the_broker_hangs(empty, terminal, way):
    before = terminal.modes()
    empty.freeze()
    terminal.top(empty)
    assert terminal.modes() != before
    if way.startswith("SIG"):
        os.kill(terminal.top_pid(), signal.Signals[way])
    else:
        terminal.tmux("send-keys", way)
    terminal.wait("^ready>$")
    assert terminal.modes() == before
    terminal.type("echo code=$?")
    terminal.wait("^code=0$")


def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(empty, terminal):
    before = terminal.modes()
    terminal.top(empty)
    during = terminal.modes()
    terminal.tmux("send-keys", "C-z")
    terminal.wait("Stopped")
    assert terminal.modes() == before
    terminal.type("fg")
    terminal.wait("the broker knows no server")
    assert terminal.modes() == during
