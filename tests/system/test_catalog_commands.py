"""`find`, `history`, `diff` and `du`, in the command and in Python, on two real sites."""

import asyncio
import json
import os
import re
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import burpmq
import pytest
from lab.burp import BURP, Lab
from lab.host import wait_for
from lab.prometheus import Exporter
from lab.stack import Stack, peak_memory

# Each is the name of a file in web's folder `odd`, and also its contents.
ODD_NAMES = [
    "a.b",
    "axb",
    "it's $(touch pwned) `touch pwned` !! ; \\ \" (x|y) [z]*+?{1}^$ ",
    "-%s caf\udce9 '$(touch pwned)' \\n !! \x1b[31m\n",
    "ÉTÉ ☃",
]
LONG = "/".join(["." * 200] * 2) + "/long"  # as a regex, it is more than burp takes


def write(path, size, day):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("x" * size)
    path.chmod(0o644)
    os.utime(path, (1_700_000_000 + day * 86_400,) * 2)


def back_up_web(lab):
    lab.add_client("web")
    top = lab.data / "web"
    for name, size in {"docs/budget.ods": 100, "docs/lost.txt": 7, "logs/app/a.log": 50}.items():
        write(top / name, size, 1)
    write(top / "run.sh", 5, 1)
    (top / "odd" / LONG).parent.mkdir(parents=True)
    for name in [*ODD_NAMES, LONG]:
        (top / "odd" / name).write_bytes(os.fsencode(name))
    lab.backup("web")
    lab.backup("web")
    write(top / "docs/budget.ods", 130, 2)
    write(top / "logs/app/b.log", 3000, 2)
    (top / "docs/lost.txt").unlink()
    (top / "run.sh").chmod(0o700)
    lab.backup("web")
    return top


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """paris has web, with three backups. lyon has seed, windows and corrupt."""
    with Lab() as paris, Lab() as lyon, Stack(tmp_path_factory.mktemp("catalog")) as stack:
        top = back_up_web(paris)
        lyon.fleet(0, 0)
        lyon.windows("windows")
        lyon.clone("seed", "corrupt", 1)
        lyon.corrupt("corrupt")
        for lab in (paris, lyon):
            lab.restart()
        broker = stack.broker(pool=2, server="paris", **paris.worker_settings)
        key = broker.add_key("lyon", "worker", ["lyon"])
        stack.worker(key, pool=2, server="lyon", **lyon.worker_settings)
        broker.wait_ready().wait_ready(server="lyon")
        yield SimpleNamespace(broker=broker, cli=broker.cli, paris=paris, top=top)


def rows(result, code=0):
    assert result.returncode == code, result.stderr
    return [json.loads(line) for line in result.stdout.encode().splitlines()]


def lines(result):
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.replace("\n", "").isprintable()
    return [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()]


def test_find_asks_every_server_and_says_what_it_could_not_read(fleet):
    result = fleet.cli("find", "*.txt", "--json")
    found = {
        (r["server"], r["client"], Path(r["path"]).name, *r["backups"]) for r in rows(result, 3)
    }
    assert found == {("paris", "web", "lost.txt", 1, 2), ("lyon", "seed", "notes.txt", 1)}
    assert re.fullmatch(r"burpmq: missing: backup 1 of lyon/corrupt: .+\n", result.stderr)


def test_find_takes_clients_case_and_a_time(fleet):
    def found(*args):
        result = fleet.cli("find", "--json", "--client=w*", *args)
        return [row["path"] for row in rows(result, 0 if result.stdout else 1)]

    assert found("été") == []
    assert found("-i", "été") == [f"{fleet.top}/odd/ÉTÉ ☃"]
    assert found(r"C:\Users\Zoë\NT") == found("?:/Users/*.DAT") == ["C:/Users/Zoë/NTUSER.DAT"]
    assert found("NTUSER", "--since=30d") == []
    assert len(found("lost", "--since=30d")) == 1


def test_names_come_back_exactly_in_json(fleet):
    found = rows(fleet.cli("find", "odd/*", "--server=paris", "--json"))
    names = {os.path.relpath(r["path"], fleet.top / "odd") for r in found if r["type"] == "file"}
    assert names == {*ODD_NAMES, LONG}


def restored_by(fleet, result, shell, directory):
    """Pastes the last line into a shell. Returns the files that appear, with their contents."""
    assert lines(result)
    define = f'burp() {{ {BURP} -c {fleet.paris.monitor_conf} "$@"; }}\n'
    script = define + result.stdout.splitlines()[-1] + "\n"
    env = {**os.environ, "HISTFILE": ""}
    options = {"cwd": directory, "env": env, "capture_output": True, "start_new_session": True}
    subprocess.run(shell.split(), input=script.encode(), check=True, **options)
    top = directory / "restored" / fleet.top.relative_to("/")
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {os.path.relpath(path, top): os.fsdecode(path.read_bytes()) for path in files}


@pytest.mark.parametrize("shell", ["sh", "bash --norc -i"])
@pytest.mark.parametrize("name", [ODD_NAMES[0], *ODD_NAMES[2:4], LONG], ids=range(4))
def test_the_printed_command_restores_that_file_alone(fleet, tmp_path, shell, name):
    result = fleet.cli("history", "paris/web", fleet.top / "odd" / name)
    assert restored_by(fleet, result, shell, tmp_path) == {f"odd/{name}": name}


@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("budget", {"docs/budget.ods": 130}),
        ("lost", {"docs/lost.txt": 7}),
        ("[l]ogs", {"logs/app/a.log": 50, "logs/app/b.log": 3000}),
    ],
)
def test_find_ends_with_the_command_for_the_newest_version(fleet, tmp_path, pattern, sizes):
    restored = restored_by(fleet, fleet.cli("find", pattern, "--client=web"), "sh", tmp_path)
    assert {name: len(text) for name, text in restored.items()} == sizes


def test_history_has_a_line_for_each_version(fleet):
    path = f"{fleet.top}/docs/budget.ods"
    heading, old, new, *_ = lines(fleet.cli("history", "paris/web", path, env={"TZ": "UTC"}))
    assert heading == ["paris/web", path]
    assert (old[2:4], new[2:4]) == (["100 B", "2023-11-15 22:13"], ["130 B", "2023-11-16 22:13"])
    assert (old[4][:15], new[4][:12]) == ("in backups 1-2 ", "in backup 3 ")


def test_diff_lists_each_change_and_ends_with_totals(fleet):
    assert lines(fleet.cli("diff", "web", 2, "latest", "--server=paris")) == [
        ["CHANGE", "SIZE", "GROWTH", "PATH"],
        ["modified", "130 B", "+30 B", f"{fleet.top}/docs/budget.ods"],
        ["removed", "7 B", "-7 B", f"{fleet.top}/docs/lost.txt"],
        ["added", "2.9 KiB", "+2.9 KiB", f"{fleet.top}/logs/app/b.log"],
        ["attributes", "5 B", f"{fleet.top}/run.sh", "(-rw-r--r-- to -rwx------)"],
        [""],
        ["1 added, 1 removed, 1 modified, 1 with other attributes. Growth: +3.0 KiB"],
    ]
    assert lines(fleet.cli("diff", "paris/web", 1, 2, "/")) == [["No differences."]]
    (row,) = rows(fleet.cli("diff", "paris/web", 3, 1, fleet.top / "logs", "--json"))
    assert (row["path"], row["change"]) == (f"{fleet.top}/logs/app/b.log", "removed")


def test_du_puts_the_largest_first_or_what_grew_most(fleet):
    top = str(fleet.top)

    def shown(*args):
        table = lines(fleet.cli("du", "paris/web", "latest", top, *args))[1:]
        return [(row[0], row[-1].replace(top, ".")) for row in table]

    loose = "(files directly in .)"
    assert [row[1] for row in shown()] == ["./logs", "./odd", "./docs", loose, ". (total)"]
    assert shown("--depth=2")[-2] == ("5 B", loose)
    assert shown("--against=1") == [
        ("+2.9 KiB", "./logs"),
        ("+23 B", "./docs"),
        ("0 B", "./odd"),
        ("0 B", loose),
        ("+3.0 KiB", ". (total)"),
    ]
    first, *_, total = rows(fleet.cli("du", "paris/web", 3, top, "--against=1", "--json"))
    assert first == {"path": f"{top}/logs", "bytes": 3050, "files": 2, "growth": 3000}
    assert (total["path"], total["growth"]) == (top, 3023)


def test_du_of_a_windows_client_starts_at_its_drives(fleet):
    table = lines(fleet.cli("du", "lyon/windows", 1, "/"))[1:]
    assert [row[1:] for row in table] == [["2", "C:"], ["1", "D:"], ["3", "/ (total)"]]


@pytest.mark.parametrize("json_option", [[], ["--json"]])
@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["find", "nothing", "--server=paris"], 1, 'nothing matches "nothing" in any backup'),
        (["find", "nothing"], 3, "lyon/corrupt"),
        (["find", "x", "--server=rome", "--timeout=0.2"], 3, "results from rome: "),
        (["find", ""], 2, "cannot be empty"),
        (["find", "x" * 1025], 2, "pattern"),
        (["find", "x", "--since=soon"], 2, "--since"),
        (["history", "paris/web", "/nope"], 1, "no backup of web has /nope"),
        (["history", "paris/nobody", "/"], 1, "nobody"),
        (["history", "paris/", "/"], 2, "cannot be empty"),
        (["history", "paris/web", "/", "--server=lyon"], 2, "is not on --server lyon"),
        (["diff", "paris/web", "1", "9"], 1, "9"),
        (["diff", "paris/web", "1", "x"], 2, "a backup is"),
        (["diff", "paris/web", "1", "2", "/nope"], 1, "/nope"),
        (["du", "paris/nobody", "latest"], 1, "nobody"),
        (["du", "paris/web", "1", "--depth=-1"], 2, "--depth"),
        (["du", "lyon/corrupt", "1"], 3, "missing: backup 1 of lyon/corrupt"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_no_result_has_its_cause_on_standard_error(fleet, args, code, cause, json_option):
    result = fleet.cli(*args, *json_option)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert cause in result.stderr


def test_no_wait_says_what_is_missing_until_the_catalog_has_it(fleet, stack):
    broker = stack.broker(pool=2, **fleet.paris.worker_settings).wait_ready()
    first = broker.cli("find", "budget", "--no-wait")
    assert (first.returncode, "of default/web" in first.stderr) == (3, True)
    wait_for("the catalog", lambda: broker.cli("find", "budget", "--no-wait").returncode == 0)
    broker.wait_for_metrics(catalog_backups=3, catalog_backlog=0)
    status = dict(zip(*lines(broker.cli("status"))))
    assert re.fullmatch(r"[1-9][\d.]* [KM]iB", status["CATALOG"])
    assert status["BACKLOG"] == "0"
    with Exporter(broker, stack.dir / "exporter") as exporter:
        samples = exporter.once("burpmq_catalog_backups", "default", value=3)
    assert (
        samples["burpmq_catalog_bytes", "default"]
        > samples["burpmq_catalog_backlog", "default"]
        == 0
    )


def blocking(credentials, call, *args, **options):
    with burpmq.Client(credentials) as client:
        yield from getattr(client, call)(*args, **options)


def asynchronous(credentials, call, *args, **options):
    results = []

    async def collect():
        async with burpmq.AsyncClient(credentials) as client:
            async for result in getattr(client, call)(*args, **options):
                results.append(result)

    try:
        asyncio.run(collect())
    finally:
        yield from results


@pytest.fixture(params=[blocking, asynchronous])
def python(request, fleet):
    return lambda *args, **options: request.param(fleet.broker.admin, *args, **options)


def test_python_finds_on_every_server_and_then_raises_for_what_is_missing(python):
    found = python("find", "*.TXT", ignore_case=True)
    assert {next(found).server, next(found).server} == {"lyon", "paris"}
    with pytest.raises(burpmq.Incomplete, match="backup 1 of lyon/corrupt") as raised:
        next(found)
    (missing,) = raised.value.missing
    assert (missing.server, missing.client, missing.backups) == ("lyon", "corrupt", (1,))


def test_python_gives_paths_as_walk_does_and_takes_them_back(fleet, python):
    walked = python("walk", "web", 3, f"{fleet.top}/odd", server="paris")
    found = list(python("find", "odd/*", clients=["w?b"], since=timedelta(days=1)))
    assert [(v.path, v.size, v.mode) for v in found] == [(e.name, e.size, e.mode) for e in walked]
    for version in found:
        assert list(python("history", "web", version.path, server="paris")) == [version]
        assert version.backups == (1, 2, 3)
        assert version.oldest <= version.newest <= datetime.now(timezone.utc)


def test_python_compares_backups(fleet, python):
    modified, removed = python("diff", "web", 1, 3, f"{fleet.top}/docs", server="paris")
    assert (modified.change, modified.before.size, modified.after.size) == ("modified", 100, 130)
    assert (removed.change, removed.before.name, removed.after) == ("removed", removed.path, None)
    logs = f"{fleet.top}/logs"
    assert list(python("du", "web", 3, logs, against=1, server="paris")) == [
        burpmq.Usage(f"{logs}/app", 3050, 2, 3000),
        burpmq.Usage(logs, 3050, 2, 3000),
    ]
    assert list(python("du", "web", 1, logs, depth=0, server="paris")) == [
        burpmq.Usage(logs, 50, 1, None)
    ]


@pytest.mark.parametrize(
    ("call", "options", "error"),
    [
        (["find", ""], {}, burpmq.BadQuery),
        (["find", "x"], {"clients": "web"}, TypeError),
        (["find", "x"], {"clients": []}, ValueError),
        (["history", "", "/"], {}, burpmq.BadQuery),
        (["diff", "web", 1, 9], {"server": "paris"}, burpmq.NotFound),
        (["du", "corrupt", 1], {"server": "lyon"}, burpmq.Incomplete),
    ],
)
def test_python_raises_the_cause(python, call, options, error):
    with pytest.raises(error):
        list(python(*call, **options))


def test_memory_does_not_grow_with_the_results(stack):
    with Lab() as lab:
        lab.fleet(0, 0)
        lab.invent("long", [(f"/{n:05d}{'x' * 3000}", False) for n in range(10_000)])
        broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
        base = peak_memory(broker.admin, "find", "00001x")
        assert peak_memory(broker.admin, "find", "x") - base < 15e6  # of 30 MB
