"""What people type when they don't look it up, against the demo's two sites."""

import json
import re
import shlex
import subprocess
import time

import pytest
from lab.completion import tab_script
from lab.host import BUILD, SOURCE, wait_for
from lab.stack import run

BUDGET = "/srv/finance/budget.csv"


@pytest.fixture
def burpmq(demo, tmp_path):
    def ask(line):
        return demo.broker.cli(f"--creds={demo.key}", *shlex.split(line), cwd=tmp_path)

    return ask


def succeeds(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fails(result, code):
    assert result.returncode == code, result
    return result.stderr


def started(burpmq, client, number):
    backups = json.loads(burpmq(f"backups {client} --json").stdout)["backups"]
    return next(backup["timestamp"] for backup in backups if backup["number"] == number)


# Finding the server

ABOUT_A_CLIENT = [
    "backups {}",
    "log {}",
    "log {} 3 --follow",
    "ls {}",
    "ls -R {}",
    "history {} /var/backups/dump.sql",
    "diff {}",
    "du {}",
    "cat {} /var/backups/dump.sql",
    "get {} /var --force",
]


@pytest.mark.parametrize("command", ABOUT_A_CLIENT)
def test_a_command_finds_the_server_that_has_the_client(burpmq, command):
    expected = succeeds(burpmq(command.format("db1") + " --server lyon"))
    assert expected
    assert succeeds(burpmq(command.format("db1"))) == expected
    assert succeeds(burpmq(command.format("lyon/db1"))) == expected


@pytest.mark.parametrize("command", ABOUT_A_CLIENT)
def test_a_name_on_two_servers_gets_the_choices(burpmq, command):
    assert "Write lyon/web1 or paris/web1" in fails(burpmq(command.format("web1")), 2)


def test_check_takes_the_form_that_it_prints(burpmq):
    assert "lyon/db1 shrunk" in burpmq("check").stdout
    result = burpmq("check lyon/db1")
    assert (result.returncode, "WARNING - lyon/db1 shrunk" in result.stdout) == (1, True)
    assert "OK - lyon/web1 good" in succeeds(burpmq("check lyon/web1"))


def test_a_server_that_is_down_is_named_and_hides_no_other_servers_client(demo, burpmq):
    with demo.sites["lyon"].tunnel.cut():
        demo.broker.wait_for_metrics("lyon", workers=0)
        result = burpmq("backups laptop")
        assert result.returncode == 0
        assert "using paris/laptop, but lyon could not be searched" in result.stderr
        assert "lyon could not be searched" in fails(burpmq("backups db1"), 3)
        assert re.search(r"lyon +down: ", burpmq("clients").stdout)
        assert "lyon down" in burpmq("check").stdout
    demo.broker.wait_ready(2, "lyon")
    assert succeeds(burpmq("backups laptop"))


def test_the_server_named_default_keeps_its_clients_even_while_it_is_down(demo, stack):
    broker = stack.broker(pool=0)

    def serve(name, site):
        key = broker.add_key(name, "worker", [name])
        worker = stack.worker(key, server=name, pool=1, **demo.sites[site].lab.worker_settings)
        broker.wait_ready(1, name)
        return worker

    default = serve("default", "paris")
    serve("lyon", "lyon")
    assert "debug.log" in succeeds(broker.cli("ls", "web1", "/var/log/nginx"))
    assert "dump.sql" in succeeds(broker.cli("ls", "db1", "/var/backups"))
    default.stop()
    assert "write lyon/web1" in fails(broker.cli("ls", "web1"), 3)


# Naming a backup


def test_a_backup_that_is_left_out_is_the_latest_finished_one(burpmq):
    for short, full in [
        ("ls files /srv", "ls files 29 /srv"),
        ("du files /srv", "du files 29 /srv"),
        ("diff db1", "diff db1 29 30"),
        ("diff files 12 /srv", "diff files 12 29 /srv"),
        ("cat db1 /var/backups/dump.sql", "cat db1 30 /var/backups/dump.sql"),
    ]:
        assert succeeds(burpmq(short)) == succeeds(burpmq(full))


def test_a_date_is_the_last_backup_up_to_its_end(burpmq):
    moment = started(burpmq, "files", 13)

    def chosen(form, moment):
        date = time.strftime(form, time.localtime(moment))
        result = burpmq(f"ls files '{date}' --json")
        number = json.loads(result.stdout)["backup"]
        assert result.stderr == f"burpmq: for {date}, using backup {number}\n"
        return number

    assert chosen("%F", moment) == 13
    assert chosen("%F %R", moment) == 13
    assert chosen("%FT%R", moment - 60) == 12
    assert chosen("%F %T", moment) == 13
    assert chosen("%F %T", moment - 1) == 12
    assert chosen("%F", time.time()) == chosen("%F", time.time() + 1e7) == 29
    assert "Its oldest is of 20" in fails(burpmq("ls files 2001-01-01"), 1)


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("ls files 2026-02-30", "a date such as"),
        ("cat files srv/finance", "A path starts with /"),
        ("cat files 3", "a PATH must follow"),
        ("cat files /a /b", '"/b" is one argument too many'),
        ("ls files /srv 3", "give the backup first"),
        ("du files 28 29", "use --against"),
        ("diff files 29", "backup 29 is the latest"),
    ],
)
def test_arguments_that_cannot_be_told_apart_get_a_hint(burpmq, command, hint):
    assert hint in fails(burpmq(command), 2)


@pytest.mark.parametrize(
    "command",
    ["log {}", "ls {}", "ls -R {}", "du {}", "diff {} 1", f"cat {{}} {BUDGET}", "get {} /srv"],
)
def test_a_missing_backup_gets_those_that_exist(burpmq, command):
    message = fails(burpmq(command.format("laptop 99")), 1)
    assert ". laptop has backups 1-26\n" in message


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        (f"cat files {BUDGET}", "`burpmq history` shows which backups"),
        (f"get files 24 {BUDGET} here", "--to says where"),
        ("find Budget", "With -i"),
    ],
)
def test_a_file_that_is_not_found_gets_the_next_step(burpmq, command, hint):
    assert hint in fails(burpmq(command), 1)


def test_the_log_of_a_client_that_is_failing_points_to_the_failure(burpmq):
    assert "A later attempt has failed" in burpmq("log files").stderr
    assert succeeds(burpmq("log files 29")) == burpmq("log files").stdout


def test_of_several_files_the_newest_is_the_last_that_was_changed(burpmq):
    assert "burpmq get paris/web1 30 /etc/nginx/nginx.conf" in succeeds(burpmq("find nginx.conf"))


# Near names


@pytest.mark.parametrize("command", [*ABOUT_A_CLIENT, "report {}", "check {}"])
@pytest.mark.parametrize("name", ["bd1", "lyon/DB1", "paris/db1"])
def test_a_misspelt_client_gets_the_near_name(burpmq, command, name):
    result = burpmq(command.format(name))
    assert result.returncode == (3 if "check" in command else 1)
    assert "Did you mean lyon/db1?" in result.stdout + result.stderr


def test_a_name_that_is_like_none_gets_no_guess(burpmq):
    message = fails(burpmq("backups printer"), 1)
    assert message == 'burpmq: not_found: found no client named "printer"\n'
    assert '"files" on lyon. Did you mean paris/files?' in fails(burpmq("log lyon/files"), 1)


@pytest.mark.parametrize(
    ("command", "near"),
    [("clients --problmes", "--problems"), ("report --snice=7d", "--since"), ("backup", "backups")],
)
def test_a_misspelt_option_or_command_gets_the_near_one(burpmq, command, near):
    assert f"Did you mean {near}?" in fails(burpmq(command), 2)


@pytest.mark.parametrize(
    "command",
    [
        "clients --exclude web1 --exclude lpatop",
        "check --only 'lyon/*' --only lpatop",
        "report --label lpatop",
        "find budget --client files --client lpatop",
    ],
)
def test_a_filter_that_matches_nothing_gets_a_warning(burpmq, command):
    (warning,) = [line for line in burpmq(command).stderr.splitlines() if "matches no" in line]
    assert '"lpatop" matches no client' in warning


def test_a_key_for_a_server_that_does_not_exist_gets_a_warning(demo, tmp_path):
    def add(name, *options):
        out = f"--out={tmp_path / name}"
        result = run("burpmq", "key", "add", name, out, "-c", demo.broker.conf, *options)
        assert result.returncode == 0
        return re.findall('--server "(.*)" matches no server', result.stderr)

    assert add("desk", "--role=client", "--server=paris", "--server=lion") == ["lion"]
    assert add("nice", "--role=worker", "--server=nice") == []
    assert add("beach", "--role=client", "--server=nice") == []
    for name in ("beach", "nice"):
        demo.broker.revoke_key(name)
    wait_for("nice to go", lambda: not demo.broker.metrics("nice"))


# Ages


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ("--warn 7d", ""),
        ("--warn 1w", ""),
        ("--warn 1d --crit 1w", "older than 1 day"),
        ("--warn 36h --crit 1w", "older than 36 hours"),
        ("--crit 90m", "older than 90 minutes"),
    ],
)
def test_thresholds_are_read_and_printed_as_people_say_them(burpmq, options, note):
    reply = json.loads(succeeds(burpmq(f"clients --server paris --only laptop --json {options}")))
    assert reply["servers"][0]["clients"][0]["note"] == note


def test_a_small_threshold_without_a_unit_is_seconds_and_gets_a_hint(burpmq):
    result = burpmq("clients --warn 2")
    assert "older than 2 seconds" in result.stdout
    assert "--warn 2 means 2 seconds. For days, write 2d" in result.stderr
    succeeds(burpmq("clients --warn 129600"))


# Help and completion


def test_help_is_a_word_too():
    assert run("burpmq", "help").stdout == run("burpmq", "--help").stdout
    assert run("burpmq", "help", "key", "add").stdout == run("burpmq", "key", "add", "-h").stdout


def test_each_commands_help_has_examples_that_are_good_usage(tmp_path):
    overview = run("burpmq", "--help").stdout.partition("Options:")[0]
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?)(?: |$)", overview, re.M)
    assert len(names) == (SOURCE / "client/cli/command.c").read_text().count("{&command_")
    for name in names:
        examples = re.findall(r"^  burpmq (.*)", run("burpmq", *name.split(), "-h").stdout, re.M)
        assert examples, name
        for example in examples:
            words = shlex.split(re.split(" [|>] ", example)[0])
            env = {"BURPMQ_CREDS": str(tmp_path / "absent")}
            result = run("burpmq", *words, "-c", tmp_path / "absent", env=env)
            assert "absent" in result.stdout + result.stderr, example


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("backups ", "db1 files laptop web1"),
        ("log l", "laptop lyon/db1 lyon/web1"),
        ("--server lyon ls ", "db1 web1"),
        ("ls --server paris --json ", "files laptop web1"),
        ("status --server ", "lyon paris"),
        ("check --exclude paris/f", "paris/files"),
        ("log files ", "failed latest"),
        ("diff files 1 ", "latest"),
        ("find ", ""),
    ],
)
def test_bash_completes_clients_and_servers(demo, line, offered):
    words = [str(BUILD / "bin/burpmq"), "--creds", str(demo.key), *line.split(" ")]
    script = tab_script(SOURCE / "packaging/burpmq.bash", words)
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offered.split()
