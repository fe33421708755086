"""The burpmq command, as a user or a script meets it. `key` is in test_keys.py."""

import contextlib
import gzip
import json
import os
import pty
import re
import stat
import subprocess
import time
import tty

import pytest
from lab.host import BUILD, wait_for
from lab.stack import run

HOSTILE = "\x1b]0;title\x07\x9b31m\udce9\u202e\r"
COMMANDS = [
    "clients",
    "check",
    "backups",
    "doctor",
    "events",
    "log",
    "ls",
    "query",
    "report",
    "find",
    "history",
    "diff",
    "du",
    "status",
    "key add",
    "key revoke",
    "key list",
]


@pytest.fixture
def staged(stack, scripted):
    """A broker whose burp says what the test scripts."""
    return stack.broker(pool=2, **scripted.settings).wait_ready()


def web(backups, labels=()):
    return {"name": "web", "labels": labels, "run_status": "idle", "backups": backups}


def backup(number=1, flags=("manifest",), logs=None, **more):
    logs = {"list": list(logs or ["backup"]), **(logs or {})}
    return {"number": number, "timestamp": 1_700_000_000, "flags": flags, "logs": logs, **more}


def parsed(result):
    """Strictly: the output must be UTF-8."""
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.encode())


def names(result):
    return [entry["name"] for entry in parsed(result)["entries"]]


def rows(result):
    return [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()]


def is_harmless(text):
    return text.replace("\n", "").isprintable()


def start(broker, *args, **options):
    return subprocess.Popen([BUILD / "bin/burpmq", "--creds", broker.admin, *args], **options)


def on_terminal(broker, *args):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    shown = b""
    with start(broker, *args, stdout=terminal, stderr=terminal), open(screen, "rb", 0) as reader:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := reader.read(4096):
                shown += chunk
    return os.fsdecode(shown)


# Usage and credentials


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_its_own_help(command):
    assert f"\n  {command} " in run("burpmq", "--help").stdout
    result = run("burpmq", *command.split(), "--help")
    assert (result.returncode, result.stdout.startswith(f"Usage: burpmq {command} ")) == (0, True)
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_the_version_is_the_brokers(service):
    assert run("burpmq", "--version").stdout == f"burpmq {service.status()['version']}\n"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "name a command"),
        (["frob"], '"frob" is not a command'),
        (["key"], "add, revoke or list"),
        (["log"], "log needs CLIENT [N]"),
        (["clients", "web"], "one argument too many"),
        (["clients", "--frob"], "--frob is not an option"),
        (["clients", "-x"], "-x is not an option"),
        (["clients", "--role", "admin"], "clients has no option --role"),
        (["clients", "--json=yes"], "--json takes no value"),
        (["clients", "--timeout"], "--timeout needs a value"),
        (["clients", "--timeout", "0"], "--timeout must be more than 0"),
        (["clients", "--max-age", "-1"], "--max-age must be seconds"),
        (["clients", "--server", "a", "--server", "b"], "only once"),
        ([HOSTILE], "\\x1b]0;title"),
        ([f"--{HOSTILE}"], "\\x1b]0;title"),
        (["status", "--creds", HOSTILE], "--creds: cannot read \\x1b]0;title"),
    ],
    ids=ascii,
)
def test_bad_usage_is_named(args, cause):
    result = run("burpmq", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert is_harmless(result.stderr)


def test_options_go_before_or_after_the_command(service):
    before = service.cli("--json", "--max-age", "0", "backups", "client0000")
    after = service.cli("backups", "client0000", "--json", env={"POSIXLY_CORRECT": "1"})
    assert parsed(before) == parsed(after)


def test_credentials_come_from_the_option_then_the_environment_then_state_dir(service):
    def status(variable, *args):
        return service.cli("status", "-c", service.conf, *args, env={"BURPMQ_CREDS": variable})

    assert status("/missing", "--creds", service.admin).returncode == 0
    assert "BURPMQ_CREDS: cannot read /missing" in status("/missing").stderr
    assert status("").returncode == 0


def test_without_credentials_it_says_what_was_tried_and_what_to_do(stack):
    broker = stack.broker(start=False)
    result = broker.cli("status", "-c", broker.conf, env={"BURPMQ_CREDS": ""})
    assert result.returncode == 2
    for text in (broker.admin, broker.conf, "--creds", "key add"):
        assert str(text) in result.stderr

    broker.configure(ssl="ture")
    result = broker.cli("status", "-c", broker.conf, env={"BURPMQ_CREDS": ""})
    assert (result.returncode, "key add" in result.stderr) == (2, False)
    assert result.stderr.startswith(f"burpmq: {broker.conf}:")


@pytest.mark.parametrize(
    "args",
    [
        ["backups", ""],
        ["backups", "we:ird"],
        ["backups", "seed:b:1"],
        ["backups", "seed\n"],
        ["log", "seed:b:1:p:/", "1"],
        ["log", "seed", "1:p:/"],
        ["log", "seed", "4294967297"],
        ["log", "seed", "1", "--log", "backup:p:/"],
        ["log", "seed", "1", "--log", "backup\n"],
        ["log", "seed", "failed", "--log", "restore"],
        ["ls", "seed", "1", "*"],
        ["ls", "seed", "1", "/" + "x" * 40_000],
        ["query", "j:pretty-print-on"],
    ],
    ids=lambda args: ascii(args)[:50],
)
def test_an_argument_never_turns_into_another_query(service, args):
    result = service.cli(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert "bad_query" in result.stderr


@pytest.mark.parametrize("args", [["backups"], ["log", "1"], ["log", "failed"], ["ls", "latest"]])
def test_an_unknown_client_is_not_found_and_json_says_so_too(service, args):
    result = service.cli(args[0], "nobody", *args[1:], "--json")
    assert (result.returncode, json.loads(result.stdout)["error"]) == (1, "not_found")


@pytest.mark.parametrize("args", [["--help"], ["clients"], ["query", "c:"], ["query", "-"]])
def test_a_failed_write_is_an_error(service, args):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with open("/dev/full", "wb") as full, start(service, *args, stdout=full, **pipes) as cli:
        errors = cli.communicate(b"c:\n")[1]
    assert (cli.returncode, errors.count(b"cannot write to standard output")) == (3, 1)


@pytest.mark.parametrize("args", [["clients"], ["backups", "seed"], ["ls", "seed", "1"], ["top"]])
def test_a_pipe_gets_plain_output_even_with_no_stdin(service, args):
    result = service.cli(*args, prefix=["sh", "-c", 'exec "$@" <&-', "-"])
    assert (result.returncode, result.stderr) == (0, "")
    assert len(rows(result)) >= 2
    assert is_harmless(result.stdout)


# query


def test_query_gives_a_pipe_burps_bytes_and_escapes_them_elsewhere(service, burp, bare):
    query = f"c:awkward:b:1:p:{burp.data}/awkward"
    exact = os.fsdecode(bare.ask(query))
    assert not is_harmless(exact)
    assert service.cli("query", query).stdout == exact + "\n"
    for shown in (
        on_terminal(service, "query", query),
        service.cli("query", query, "--json").stdout,
    ):
        assert is_harmless(shown)
        assert json.loads(shown) == json.loads(exact)


def test_a_stream_has_a_line_for_each_line_and_the_worst_exit_code(service, bare):
    lines = ["\ufeffc:seed\r", "", "c:seed\0:b:1", "c:" + "x" * 200_000, "c:nobody", "c:seed:b:1"]
    result = service.cli("query", "-", input="\n".join(lines))
    first, *failures, last = result.stdout.splitlines()
    assert [first.encode(), last.encode()] == [bare.ask("c:seed"), bare.ask("c:seed:b:1")]
    assert [json.loads(line)["error"] for line in failures] == [*["bad_query"] * 3, "not_found"]
    assert result.returncode == 2


def test_a_long_stream_keeps_its_order(service):
    wanted = [(f"client000{n % 3}", n // 3 % 3 + 1) for n in range(5000)]
    result = service.cli("query", "-", input="".join(f"c:{c}:b:{n}\n" for c, n in wanted))
    clients = [json.loads(line)["clients"][0] for line in result.stdout.splitlines()]
    assert [(client["name"], client["backups"][0]["number"]) for client in clients] == wanted
    assert result.returncode == 0


def test_a_stream_answers_while_its_input_is_open(service):
    with start(service, "query", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cli:
        for name in ("seed", "big"):
            os.write(cli.stdin.fileno(), f"c:{name}\n".encode())
            assert json.loads(cli.stdout.readline())["clients"][0]["name"] == name
    assert cli.returncode == 0


def test_a_stream_runs_ahead_of_a_slow_query_but_only_so_far(staged, scripted):
    def asked():
        return sum(query.startswith("c:n") for query in scripted.queries())

    scripted.hold("c:slow")
    with start(staged, "query", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cli:
        os.write(cli.stdin.fileno(), b"c:slow\n" + b"".join(b"c:n%d\n" % n for n in range(500)))
        wait_for("the window to fill", lambda: asked() >= 127)
        staged.wait_for_metrics(queued=0, children_busy=1)
        ahead = asked()
        scripted.release()
        assert len(cli.communicate()[0].splitlines()) == 501
    assert ahead == 127


def test_no_answer_within_the_timeout_is_exit_code_3(staged, scripted):
    scripted.hold("c:slow")
    result = staged.cli("query", "c:slow", "--timeout", "0.2")
    assert (result.returncode, result.stdout, "timeout" in result.stderr) == (3, "", True)


# clients and status


def test_clients_are_listed_in_aligned_columns(service):
    result = service.cli("clients", env={"TZ": "UTC"})
    table = {row[1]: row for row in rows(result)}
    assert table["client0001"][3:5] == ["3", "2023-11-17 22:13"]
    assert re.fullmatch(r"\d+d ago", table["client0001"][5])
    assert table["seed"][2] == "good"
    header, *lines = result.stdout.splitlines()
    assert {re.search(r"\d{4}-", line).start() for line in lines} == {header.index("LAST GOOD")}


def test_a_server_that_is_down_is_shown_and_fails_the_command(stack, scripted):
    broker = stack.broker(pool=1, start=False, **scripted.settings)
    broker.add_key("lyon", "worker", servers=["lyon"])
    broker.start().wait_ready()
    for command in ("clients", "status"):
        result = broker.cli(command)
        assert result.returncode == 3
        assert re.search(r"^lyon +down", result.stdout, re.M)
        assert re.search(r"^default +(scripted|up) ", result.stdout, re.M)
        alone = parsed(broker.cli(command, "--server", "default", "--json"))
        assert [server["name"] for server in alone["servers"]] == ["default"]

    result = broker.cli("clients", "--json")
    default, lyon = json.loads(result.stdout)["servers"]
    unknown = dict.fromkeys(["files", "bytes", "warnings"])
    assert default["clients"][0]["last_backup"] == {
        "number": 1,
        "timestamp": 1_700_000_000,
        "ended": 1_700_000_000,
        **unknown,
    }
    assert (result.returncode, lyon["error"], "clients" in lyon) == (3, "unavailable", False)


def test_a_broker_without_servers_is_not_an_empty_list(stack):
    broker = stack.broker(pool=0)
    for command in ("clients", "status"):
        result = broker.cli(command)
        assert (result.returncode, "Start a worker" in result.stderr) == (3, True)


def test_status_as_json_is_the_brokers(service):
    (server,) = parsed(service.cli("status", "--json"))["servers"]
    assert server.keys() == service.metrics().keys()
    assert (server["name"], server["workers"], server["children_wanted"]) == ("default", 1, 2)


# backups and log


def test_backups_have_the_figures_of_their_stats(service):
    backups = parsed(service.cli("backups", "client0000", "--json"))["backups"]
    metrics = [(each["number"], each["files"], each["bytes"]) for each in backups]
    assert metrics == [(3, 1, 6), (2, 1, 6), (1, 1, 6)]
    assert "current" in backups[0]["flags"]


def test_backups_are_shown_in_human_units(staged, scripted):
    counters = [
        {"name": "files", "count": 200, "changed": 1000, "same": 80_000, "deleted": 7},
        {"name": "bytes", "count": 3 << 29},
        {"name": "time_start", "count": 1000},
        {"name": "time_end", "count": 1125},
    ]
    done = backup(1, logs={"backup_stats": [json.dumps({"counters": counters})]})
    future = backup(2, ["working"], timestamp=int(time.time()) + 9000)
    scripted.answer_clients("c:web", web([future, done]))
    scripted.answer_clients("c:web:b:1:l:backup_stats", web([done]))
    _, second, first = rows(staged.cli("backups", "web"))
    assert second[2:] == ["in 2h", "-", "-", "-", "working"]
    assert first[3:] == ["81,200", "1.5 GiB", "2m05s", "manifest"]


def test_a_log_is_the_text_on_the_server(service, burp):
    stored = burp.spool / "client0000/current"
    log = gzip.decompress((stored / "log.gz").read_bytes()).decode()
    assert service.cli("log", "client0000", "latest").stdout == log
    stats = service.cli("log", "client0000", "3", "--log", "backup_stats")
    assert parsed(stats) == json.loads((stored / "backup_stats").read_text())


def test_a_log_is_joined_where_burp_cut_it(service, burp):
    lines = ["a" * 1022, "b" * 1023, "", "c" * 1022 + "é" + "c" * 2000, "d\te"]
    log = burp.spool / "client0002/current/verifylog.gz"
    log.write_bytes(gzip.compress("\n".join(lines).encode()))
    try:
        args = ["log", "client0002", "3", "--log", "verify", "--max-age", "0"]
        assert service.cli(*args).stdout.splitlines() == lines
        assert parsed(service.cli(*args, "--json"))["lines"] == lines
    finally:
        log.unlink()
        service.cli("query", "c:client0002", "--max-age", "0")  # so that burp forgets it


def test_an_absent_log_or_backup_is_not_found(service):
    for args, cause in [
        (["seed", "1", "--log", "restore"], "no restore log. It has: backup, backup_stats"),
        (["seed", "9"], "not_found"),
        (["monitor", "latest"], "monitor has no finished backup"),
    ]:
        result = service.cli("log", *args)
        assert (result.returncode, result.stdout, cause in result.stderr) == (1, "", True)


def test_latest_passes_over_an_unfinished_backup(staged, scripted):
    scripted.answer_clients("c:web", web([backup(3, ["working"]), backup(2), backup(1)]))
    assert parsed(staged.cli("log", "web", "latest", "--json"))["backup"] == 2


# ls


def test_ls_starts_at_the_top(service):
    assert names(service.cli("ls", "big", "latest", "--json")) == ["srv"]
    assert names(service.cli("ls", "windows", "1", "--json")) == ["C:", "D:"]


@pytest.mark.parametrize("path", ["C:/Users/Zoë", "C:\\Users\\Zoë\\"])
def test_ls_takes_windows_paths(service, path):
    assert names(service.cli("ls", "windows", "1", path, "--json")) == ["NTUSER.DAT"]


def test_ls_shows_a_file_as_itself(service, burp):
    notes = burp.data / "seed/docs/notes.txt"
    _, (mode, owner, size, _, name) = rows(service.cli("ls", "seed", "1", notes))
    assert mode == stat.filemode(notes.stat().st_mode)
    assert (owner, size, name) == (f"{os.geteuid()}:{os.getegid()}", "6 B", "notes.txt")


def test_ls_opens_awkward_directories_and_never_anothers(service, burp, awkward):
    top = f"{burp.data}/awkward"
    assert sorted(names(service.cli("ls", "awkward", "1", top, "--json"))) == sorted(awkward)
    for directory, file in awkward.items():
        result = service.cli("ls", "awkward", "1", f"{top}/{directory}", "--json")
        if "\n" not in directory or result.returncode != 2:
            assert names(result) == [file]


def test_ls_tells_a_missing_path_from_a_manifest_that_burp_cannot_read(service):
    missing, corrupt = service.cli("ls", "seed", "1", "/nope"), service.cli("ls", "corrupt", "1")
    assert (missing.returncode, missing.stdout, "has no /nope" in missing.stderr) == (1, "", True)
    assert (corrupt.returncode, corrupt.stdout, "burp_error" in corrupt.stderr) == (3, "", True)


# Hostile text


def test_nothing_that_burp_says_can_drive_the_terminal(staged, scripted):
    entries = [{"name": HOSTILE, "link": HOSTILE, "mode": 0o120777}]
    full = backup(1, ["manifest", HOSTILE], {"backup": [HOSTILE]}, browse={"entries": entries})
    for query in ("c:", "c:web", "c:web:b:1:l:backup", "c:web:b:1:p:/"):
        scripted.answer_clients(query, web([full], [HOSTILE]))
    scripted.answer("c:bad", os.fsencode(json.dumps({"warning": "\x1b]0;title\x07"})))

    for command in ("clients", "backups web", "log web 1", "ls web 1", "query c:", "backups bad"):
        args = [*command.split(), "--max-age", "0"]
        shown, piped = on_terminal(staged, *args), staged.cli(*args, "--json").stdout
        assert "]0;title" in shown
        assert is_harmless(shown + piped)
        assert "]0;title" in str(json.loads(piped))
