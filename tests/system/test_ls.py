"""`burpmq ls --recursive`, and the memory that long replies take. Plain `ls` is in test_cli.py."""

import json
import os
import signal
import stat
import subprocess

import pytest
from lab.host import BUILD
from lab.stack import peak_memory
from lab.wire import Peer

HOSTILE = "/\x1b]0;title\x07\x9b31m\udce9\u202e\r\n"


def rows(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.encode().splitlines()]


def paths(result):
    return [row["path"] for row in rows(result)]


def test_rows_are_the_entries_of_plain_ls_with_whole_paths(service, burp):
    top = f"{burp.data}/seed"

    def listed(directory):
        for entry in rows(service.cli("ls", "seed", "1", directory, "--json"))[0]["entries"]:
            path = f"{directory}/{entry.pop('name')}"
            yield {"path": path, **entry}
            if entry["type"] == "directory":
                yield from listed(path)

    walked = rows(service.cli("ls", "--recursive", "seed", "latest", f"{top}/", "--json"))
    assert [row["path"] for row in walked] == [f"{top}/docs", f"{top}/docs/notes.txt"]
    assert walked == list(listed(top))


@pytest.mark.parametrize("path", [[], ["/"]])
def test_the_top_is_the_whole_backup(service, path):
    assert len(paths(service.cli("ls", "-R", "big", "1", *path, "--json"))) >= 5005
    windows = paths(service.cli("ls", "-R", "windows", "1", *path, "--json"))
    assert {"C:/Users/Zoë/NTUSER.DAT", "D:/data/report.xlsx"} <= set(windows)


def test_awkward_directories_are_walked_and_never_anothers(service, burp, awkward):
    for directory, file in awkward.items():
        path = f"{burp.data}/awkward/{directory}"
        assert paths(service.cli("ls", "-R", "awkward", "1", path, "--json")) == [f"{path}/{file}"]


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["seed", "1", "/nope"], 1),
        (["seed", "9"], 1),
        (["nobody", "1"], 1),
        (["seed", "1", "*"], 2),
    ],
)
def test_a_refusal_prints_no_table(service, args, code):
    result = service.cli("ls", "-R", *args)
    assert (result.returncode, result.stdout) == (code, "")


class Walk:
    """A running `ls -R`, whose worker is the test."""

    def __init__(self, broker, worker, *args, **options):
        command = [BUILD / "bin/burpmq", "--creds", broker.admin, "ls", "-R", "web", "7", *args]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.cli = subprocess.Popen(command, env={**os.environ, "TZ": "UTC"}, **pipes, **options)
        self.worker, self.call, self.offset = worker, worker.receive("call"), 0
        self.address = {"id": self.call["id"], "caller": self.call["caller"]}

    def send(self, *entries):
        lines = (json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
        self.send_bytes(os.fsencode("".join(lines)))

    def send_bytes(self, chunk):
        self.worker.send("chunk", chunk, offset=self.offset, **self.address)
        self.offset += len(chunk)

    def end(self, status="ok", **fields):
        self.worker.send("reply", status=status, **self.address, **fields)
        out, errors = self.cli.communicate(timeout=60)
        return self.cli.returncode, out.decode(), errors.decode()


@pytest.fixture
def start_walk(stack):
    broker = stack.broker(pool=0)
    with Peer(broker.add_key("worker", "worker", ["default"])) as worker:
        worker.greet("worker", server="default", ready=1, features="call", methods="walk")
        yield lambda *args, **options: Walk(broker, worker, *args, **options)


def test_the_table_is_printed_as_it_comes_and_names_stay_text(start_walk):
    walk = start_walk('/caf\udce9"')
    assert walk.call["payload"] == b'{"backup":7,"path":"/caf\xe9\\""}'
    walk.send({"path": "/", "mode": stat.S_IFDIR | 0o755})
    assert [walk.cli.stdout.readline() for _ in range(2)] == [
        b"MODE        OWNER            SIZE  MODIFIED          PATH\n",
        b"drwxr-xr-x  0:0                 -  1970-01-01 00:00  /\n",
    ]
    owner = {"uid": 65534, "gid": 65534}
    walk.send({"path": HOSTILE, "link": "\a", "mode": 0o120777, "size": 1023 * 1024, **owner})
    name = r"/\x1b]0;title\x07\xc2\x9b31m\xe9\xe2\x80\xae\x0d\x0a -> \x07"
    assert walk.end() == (0, f"lrwxrwxrwx  65534:65534  1023 KiB  1970-01-01 00:00  {name}\n", "")


def test_a_stream_that_fails_midway_says_so(start_walk):
    walk = start_walk("--json")
    walk.send({"path": HOSTILE, "novel": {"path": "/other"}})
    code, out, errors = walk.end("unavailable", text="the worker is stopping")
    first, last = map(json.loads, out.splitlines())
    assert (code, first["path"], last["error"]) == (3, HOSTILE, "unavailable")
    assert out.replace("\n", "").isprintable()
    assert "the worker is stopping" in errors


def test_a_chunk_that_is_not_json_is_a_failure(start_walk):
    walk = start_walk()
    walk.send_bytes(b'{"path":"/a"}\n{"path":')
    code, _, errors = walk.end()
    assert (code, "not JSON" in errors) == (3, True)


@pytest.mark.parametrize(("sigpipe", "code"), [("default", -signal.SIGPIPE), ("ignored", 3)])
def test_a_closed_pipe_ends_it_even_while_nothing_comes(start_walk, sigpipe, code):
    walk = start_walk(restore_signals=sigpipe == "default")  # Python ignores SIGPIPE
    with walk.cli:
        walk.cli.stdout.close()
        assert walk.cli.wait(60) == code
    assert walk.worker.receive("gone")["caller"] == walk.call["caller"]


@pytest.mark.parametrize("command", ["ls web 1 /d", "log web 1", "query c:web:b:1:p:/d"])
def test_a_long_reply_takes_little_more_memory_than_its_text(stack, scripted, command):
    """A tree of it would take over 8 times as much."""
    entries = [{"name": f"{n}", "mode": 0o100644, "uid": 0, "size": n} for n in range(150_000)]
    logs = {"list": ["backup"], "backup": [f"line {n}" for n in range(600_000)]}
    backup = {"number": 1, "timestamp": 1_700_000_000, "flags": ["manifest"]}
    backup |= {"logs": logs} if "log" in command else {"browse": {"entries": entries}}
    query = "c:web:b:1:l:backup" if "log" in command else "c:web:b:1:p:/d"
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    scripted.answer_clients(query, {"name": "web", "backups": [backup]})
    size = len(stack.client(broker.admin).query(query).data)
    base = peak_memory(broker.admin, "query", "c:")
    assert peak_memory(broker.admin, *command.split()) - base < 3 * size
