"""The configuration file, as the daemons read it."""

import pytest
from lab.host import free_port
from lab.scripted_burp import ScriptedBurp, standard_reply
from lab.stack import run

# The sections and names of bui-monitor's file.
BUIMONITOR = """\
# Kept from bui-monitor
[Global]
port = {port}
# or '::1'
bind = 127.0.0.1
pool = 3
ssl = false
sslcert = /etc/ssl/unused.pem
sslkey = /etc/ssl/unused.key
password = hunter2;

# « burp »
[Burp]
burpbin = {burpbin}
bconfcli = "{bconfcli}"  # the monitor's
timeout = 30
"""

# What such files pick up from Burp-UI's own.
LEFTOVERS = """\
tmpdir = /var/tmp/restores/

[Experimental]
## Don’t rely on this
zip64 = true
"""  # noqa: RUF001

ENCODINGS = {
    "unix": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


def start_with(stack, text, encode=str.encode):
    """A broker whose file is `text`, and then a [Broker] section that keeps it in the lab."""
    broker = stack.broker(start=False)
    broker.conf.write_bytes(encode(text + broker.conf.read_text()))
    return broker.start()


def refusal(tmp_path, content, program="burpmq-broker"):
    """The one line with which the program refuses the file, whose path is shortened to FILE."""
    conf = tmp_path / "burpmq.conf"
    conf.write_bytes(content)
    result = run(program, "-c", conf, timeout=30)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    return line.replace(str(conf), "FILE")


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize("leftovers", ["", LEFTOVERS], ids=["plain", "leftovers"])
def test_bui_monitors_file_works(stack, scripted, encode, leftovers):
    text = BUIMONITOR.format(port=free_port(), **scripted.settings) + leftovers
    broker = start_with(stack, text, encode).wait_ready(3)
    assert stack.client(broker.admin).query("c:x").data == standard_reply("c:x")

    ignored = [
        line.split(f"{broker.conf}:")[1] for line in broker.log().splitlines() if "ignored" in line
    ]
    assert [" ".join(line.split()[:2]) for line in ignored] == (
        ["17: tmpdir", "21: zip64"] if leftovers else []
    )
    assert "hunter2" not in broker.log()


@pytest.mark.parametrize(
    ("section", "line", "reason"),
    [
        ("Global", "ssl = ture", 'ssl must be true or false, not "ture"'),
        ("Global", "pool = five", 'pool must be a whole number, not "five"'),
        ("Global", "pool = -1", "pool must be a whole number"),
        ("Global", "pool = 1000", "pool must be from 0 to 128"),
        ("Global", "port = 99999999999999999999999", "port must be a whole number"),
        ("Global", "password = #1", "password is empty. A value that starts with # needs quotes"),
        ("Global", "password = 'open", "the quote is never closed"),
        ("Global", "pool 5", "expected `name = value`"),
        ("Global", "[Burp", "a section must read [Name]"),
        ("Burp", "timeout = soon", "timeout must be seconds, or a time such as"),
        ("Burp", "timeout = 0", "timeout must be from 0.1 to 1d"),
        ("Broker", "listen = localhost:11112", "listen must read tcp://HOST:PORT"),
        ("Worker", "server = two words", "server must be 1 to"),
        ("Health", "shrink = half", "shrink must be a share such as 50% or 0.5, or off"),
        ("Worker", "memory = 5 apples", "memory must be a size such as"),
    ],
)
def test_bad_value_gets_file_line_and_reason(tmp_path, section, line, reason):
    text = f"# A comment\n\n[{section}]\n{line}\n"
    assert f"error: FILE:4: {reason}" in refusal(tmp_path, text.encode())


@pytest.mark.parametrize("program", ["burpmq-broker", "burpmq-worker"])
def test_lines_are_counted_alike_in_a_file_from_windows(tmp_path, program):
    content = ENCODINGS["windows"]("[Global]\n\npool = 1\npool = 2\n")
    assert "FILE:4: pool is already set on line 3" in refusal(tmp_path, content, program)


def test_utf16_is_refused_with_advice(tmp_path):
    assert "Save it as UTF-8" in refusal(tmp_path, "[Global]\n".encode("utf-16"))


def test_bad_value_cannot_write_to_the_terminal(tmp_path):
    line = refusal(tmp_path, b"[Global]\npool = \x1b[2Jx\n")
    assert "[2Jx" in line
    assert "\x1b" not in line


def test_worker_on_its_own_asks_for_credentials(tmp_path):
    assert "credentials" in refusal(tmp_path, b"[Global]\npool = 1\n", "burpmq-worker")


@pytest.mark.parametrize("program", ["burpmq-broker", "burpmq-worker"])
def test_missing_file_is_named(tmp_path, program):
    result = run(program, "-c", tmp_path / "absent.conf")
    assert result.returncode == 2
    assert f"{tmp_path}/absent.conf" in result.stderr
    assert "No such file" in result.stderr


def test_unknown_or_misplaced_name_gets_a_warning_and_no_more(stack):
    broker = start_with(stack, "[Global]\npool = 0\npol = 9\ntimeout = 3\nwarn = 1h\n")
    assert f"warning: {broker.conf}:3: pol is not a setting" in broker.log()
    assert (
        f"warning: {broker.conf}:4: timeout is ignored here: it belongs in [Burp]" in broker.log()
    )
    assert f"{broker.conf}:5: warn is ignored here: it belongs in [Health]" in broker.log()
    assert broker.status()["servers"] == []


def test_local_worker_gets_its_settings_whatever_they_hold(stack, tmp_path):
    scripted = ScriptedBurp(tmp_path / "it's; $odd\\ # path")
    quoted = {name: f'"{path}"' for name, path in scripted.settings.items()}
    broker = stack.broker(pool=1, server="paris", **quoted)
    assert stack.client(broker.admin, server="paris").query("c:x").data == standard_reply("c:x")
