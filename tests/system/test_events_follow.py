"""`burpmq events` and `burpmq log --follow`, with real workers, real burp and real backups.

Each story has clients of its own, and mostly waits. So all run at once.
"""

import contextlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.burp import Lab
from lab.failures import doomed_backup, exceed_quota
from lab.follower import Follower
from lab.host import wait_for
from lab.recipes import MailServer, WebServer, as_unit, settings_for
from lab.scripted_worker import ScriptedWorker
from lab.stack import Stack

FOLLOW = ("events", "--follow", "--json", "--cursor", "cursor")
STORIES = {}


def story(function):
    STORIES[function.__name__] = function
    return function


def add_clients(lab):
    """A client is called after the first word of its story, so each story has one."""
    for name in STORIES:
        lab.add_client(name.partition("_")[0])
        (lab.data / name.partition("_")[0] / "file").write_text("x")


@pytest.fixture(scope="module")
def stories(request, tmp_path_factory):
    names = [item.callspec.id for item in request.session.items if item.function is test_story]
    with Lab(timer_script="/bin/false", max_children=30) as lab:
        add_clients(lab)
        with Stack(tmp_path_factory.mktemp("site")) as shared:
            site = shared.broker(pool=2, server="paris", **lab.worker_settings)

            def tell(name, directory):
                with Stack(directory) as stack:
                    STORIES[name](lab, site, stack, name.partition("_")[0])

            with ThreadPoolExecutor(len(STORIES)) as pool:
                yield {
                    name: pool.submit(tell, name, tmp_path_factory.mktemp("s")) for name in names
                }


def worker_for(lab, stack, broker, server, key=None):
    credentials = broker.add_key(key or server, "worker", [server])
    return stack.worker(credentials, pool=1, server=server, **lab.worker_settings)


def wait_until_watched(broker, server="paris"):
    wait_for("a journal", lambda: broker.cli("events", "--server", server).returncode == 0)


def back_up(lab, name):
    """burp refuses until the last attempt has let go of its lock."""

    def has_succeeded():
        with contextlib.suppress(subprocess.CalledProcessError):
            lab.backup(name)
            return True

    wait_for("a backup", has_succeeded)


def kinds(follower, name="out"):
    return [row["type"] for row in follower.rows(name) if row["type"] != "gap"]


@story
def life_of_a_client_is_followed_and_then_listed_the_same(lab, site, stack, name):
    wait_until_watched(site)
    with Follower(stack.dir, site.admin, *FOLLOW, name) as follower:
        follower.wait_for_text("cursor", "cursor = ")
        back_up(lab, name)
        finished = follower.wait_for_row(type="backup_finished")
        exceed_quota(lab, name)
        failed = follower.wait_for_row(type="backup_failed")
        follower.wait_for_row(type="health_changed", state="failed")
        follower.terminate()
        assert (follower.wait(), follower.read("err")) == (0, "")
    assert (finished["server"], finished["client"], finished["backup"]) == ("paris", name, 1)
    assert (failed["backup"], failed["note"]) == (2, "Hard quota exceeded")

    listed = site.cli("events", f"paris/{name}", "--json").stdout.splitlines()
    assert set(follower.read("out").splitlines()) <= set(listed)
    lines = site.cli("events", name, "--type=backup_failed", "--type=backup_finished").stdout
    assert [line[21:] for line in lines.splitlines()] == [
        f"backup_finished  paris/{name} #1  {finished['note']}",
        f"backup_failed    paris/{name} #2  Hard quota exceeded",
    ]


@story
def killed_before_it_reached_a_broker_it_loses_nothing_even_of_a_new_server(lab, site, stack, name):
    broker = stack.broker(pool=0)
    only = ("--type", "backup_finished", name)
    broker.stop()
    with Follower(stack.dir, broker.admin, *FOLLOW, *only) as follower:
        follower.wait_for_text("err", "waiting for a server")
        follower.kill()
        broker.start()
        worker_for(lab, stack, broker, "Lyon")
        wait_until_watched(broker, "Lyon")
        back_up(lab, name)
        wait_for("the journal to have it", lambda: broker.cli("events", *only).stdout)

        follower.start()
        follower.wait_for_row(server="Lyon", backup=1)
        worker_for(lab, stack, broker, "nice")
        wait_until_watched(broker, "nice")
        back_up(lab, name)
        follower.wait_for_row(server="nice", backup=2)
        follower.wait_for_row(server="Lyon", backup=2)
        assert kinds(follower) == ["backup_finished"] * 3


@story
def outage_of_a_worker_is_told_once_under_one_id_and_so_is_its_end(lab, site, stack, name):
    broker = stack.broker(pool=0)
    worker = worker_for(lab, stack, broker, "paris")
    wait_until_watched(broker)
    types = ("--type=server_down", "--type=server_up", "--type=backup_finished")
    command = ("--exec", "tee -a tried >/dev/null; test -e works")
    with Follower(stack.dir, broker.admin, *FOLLOW, name, *types, *command) as follower:
        follower.wait_for_text("cursor", "cursor = ")
        worker.kill()
        down = follower.wait_for_row("tried", type="server_down")
        assert "no worker is ready" in down["note"]
        follower.kill()
        back_up(lab, name)
        (follower.dir / "works").touch()
        worker.start()

        follower.start()
        up = follower.wait_for_row("tried", type="server_up")
        follower.wait_for_row("tried", type="backup_finished", backup=1)
        tried = [row for row in follower.rows("tried") if row["type"] != "gap"]
    *downs, second_last, _ = tried
    assert len(downs) > 1
    assert {(row["id"], row["time"]) for row in downs} == {(down["id"], down["time"])}
    assert second_last == up
    assert "down" not in follower.read("cursor")


@story
def changing_workers_repeats_nothing_even_across_a_restart(lab, site, stack, name):
    broker = stack.broker(pool=0)
    first = worker_for(lab, stack, broker, "paris", "first")
    wait_until_watched(broker)
    second = worker_for(lab, stack, broker, "paris", "second")
    broker.wait_ready(2, "paris")
    with Follower(stack.dir, broker.admin, *FOLLOW, name, "--type=backup_finished") as follower:
        follower.wait_for_text("cursor", "cursor = ")
        broker.kill()
        broker.start()
        back_up(lab, name)
        follower.wait_for_row(backup=1)
        wait_for("it to be saved", lambda: "seen =\n" not in follower.read("cursor"))
        follower.kill()
        first.kill()
        follower.start()
        back_up(lab, name)
        follower.wait_for_row(backup=2)
        second.check_alive()
        assert [row["backup"] for row in follower.rows() if row["backup"]] == [1, 2]


@story
def slow_command_makes_no_outage_of_a_server_that_is_back_meanwhile(lab, site, stack, name):
    broker = stack.broker(pool=0)
    command = 'echo "$BURPMQ_TYPE"; test "$BURPMQ_ID" != slow || sleep 11'
    with (
        ScriptedWorker(broker, "paris") as paris,
        ScriptedWorker(broker, "lyon") as lyon,
        Follower(stack.dir, broker.admin, "events", "-f", "--exec", command) as follower,
    ):
        lyon.events_end = "busy"
        paris.events = [{"cursor": "a"}]
        follower.wait_for_text("err", "waiting for lyon")
        paris.events = [{"cursor": "b", "id": "slow", "server": "paris", "type": "first"}]
        follower.wait_for_text("out", "first")
        lyon.events = [{"cursor": "a", "id": "next", "server": "lyon", "type": "second"}]
        follower.wait_for_text("out", "second")
    assert follower.read("out").split() == ["first", "second"]


@story
def recipes_in_the_manual_deliver_as_the_unit_runs_them(lab, site, stack, name):
    wait_until_watched(site)
    with MailServer() as mail, WebServer(503, 302) as web:
        mailer = as_unit(stack.dir, site.admin, "mail", settings_for("mail", SMTP_URL=mail.url))
        poster = as_unit(stack.dir, site.admin, "webhook", settings_for("webhook", URL=web.url))
        with mailer, poster:
            for follower in (mailer, poster):
                follower.wait_for_text("cursor", "cursor = ")
            exceed_quota(lab, name)
            failed = wait_for("the post", lambda: web.accepted(client=name, type="backup_failed"))
            subject = f"burp: backup_failed paris/{name}"
            message = wait_for("the mail", lambda: mail.with_subject(subject))
    assert message["Message-ID"] == f"<{failed['id']}@burpmq>"
    assert "\nHard quota exceeded\n" in message.get_content().replace("\r", "")
    assert "] Backup failed" in message.get_content()
    assert web.posts[0][1] == web.posts[1][1] == web.posts[2][1]
    assert all(headers["Idempotency-Key"] == event["id"] for headers, event in web.posts)


# Logs


def follow_log(site, stack, name, *args):
    return Follower(stack.dir, site.admin, "log", "--server=paris", name, "--follow", *args)


@contextlib.contextmanager
def waiting_backup(lab, name):
    """A backup that has begun, and finishes once the block ends."""
    with lab.running_client(name, "-a", "b") as client:
        yield
        (lab.data / name / "pipe").write_text("x")
        assert client.wait(60) == 0


def wait_until_running(site, name):
    def is_running():
        result = site.cli("query", "--server=paris", "--max-age=0", f"c:{name}")
        return '"action":"backup"' in result.stdout

    wait_for("the backup to run", is_running)


@story
def resumed_backup_is_followed_past_its_earlier_failure_and_an_outage(lab, site, stack, name):
    site = stack.broker(pool=1, server="paris", **lab.worker_settings).wait_ready()
    with (lab.dir / "clients" / name).open("a") as conf:
        conf.write("working_dir_recovery_method = resume\n")
    with contextlib.ExitStack() as exits:
        with doomed_backup(lab, name):
            follower = exits.enter_context(follow_log(site, stack, name))
            follower.wait_for_text("out", "Begin phase2")
        assert follower.wait() == 5
        assert follower.read("out") == (lab.spool / name / "working/log").read_text()
        assert follower.read("err") == f"burpmq: backup 1 of {name} has failed\n"

        with waiting_backup(lab, name):
            wait_until_running(site, name)
            follower = exits.enter_context(follow_log(site, stack, name, "--json"))
            follower.wait_for_text("out", "Backup resumed")
            site.stop()
            site.start()
        assert follower.wait() == 0
    *rows, end = follower.rows()
    assert end == {"client": name, "backup": 1, "outcome": "finished"}
    whole = site.cli("log", "--server=paris", name).stdout
    assert [row["line"] for row in rows] == whole.splitlines()
    assert whole.index("Backup failed") < whole.index("Backup completed")
    assert site.cli("log", "--server=paris", name, "1", "-f").stdout == whole
    idle = site.cli("log", "--server=paris", name, "-f")
    assert (idle.returncode, idle.stdout) == (1, "")
    assert "no backup of resumed is running" in idle.stderr


@story
def replaced_attempt_has_failed_though_its_number_succeeds(lab, site, stack, name):
    site.wait_ready()
    with contextlib.ExitStack() as exits:
        with doomed_backup(lab, name):
            follower = exits.enter_context(follow_log(site, stack, name))
            follower.wait_for_text("out", "Begin phase2")
            follower.process.send_signal(signal.SIGSTOP)
        began = time.time()
        (lab.data / name / "pipe").unlink()
        wait_for("another timestamp", lambda: int(time.time()) > began)
        back_up(lab, name)
        follower.process.send_signal(signal.SIGCONT)
        assert follower.wait() == 5
    assert (lab.spool / name / "current/timestamp").read_text().startswith("0000001 ")
    assert "burp has deleted the attempt" in follower.read("err")
    assert "Backup completed" not in follower.read("out")


@story
def silent_end_of_a_backup_is_a_failure(lab, site, stack, name):
    site.wait_ready()
    with doomed_backup(lab, name), follow_log(site, stack, name) as follower:
        follower.wait_for_text("out", "Begin phase2")
        writer = int(follower.read("out").partition("burp[")[2].partition("]")[0])
        assert os.getpgid(writer) == lab.server.pid
        os.kill(writer, signal.SIGKILL)
        assert follower.wait() == 5
    assert "its log does not say why" in follower.read("err")


@pytest.mark.parametrize("name", STORIES)
def test_story(stories, name):
    stories[name].result()
