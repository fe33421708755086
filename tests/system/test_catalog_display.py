"""How `find`, `history`, `diff` and `du` show rows that a real worker won't send on demand."""

import json
import pickle
import signal
import stat
import subprocess

import burpmq
import pytest
from lab.host import BUILD

HOSTILE = "/\x1b]0;title\x07\x9b31m\udce9\u202e\r\n\t"
DAY = 86_400
LATER = "they have not been catalogued yet"


def version(server, path="/etc/hosts", backups=(1,), **more):
    row = {"server": server, "client": "web", "path": path, "type": "file", "backups": backups}
    status = {"mode": stat.S_IFREG | 0o644, "uid": 0, "gid": 0, "size": 220, "mtime": 60}
    return {**row, **status, "oldest": backups[0] * DAY, "newest": backups[-1] * DAY, **more}


def missing(client, backups=(3, 4), reason=LATER):
    return {"missing": client, "backups": backups, "reason": reason}


def progress(done, total, seconds_left=None):
    return {"progress": {"done": done, "total": total, "seconds_left": seconds_left}}


@pytest.fixture
def sites(scripted_sites):
    for worker in scripted_sites[1:]:
        worker.rows, worker.end, worker.params = [], "ok", []
    return scripted_sites


def cli(broker, *args):
    result = broker.cli(*args, env={"TZ": "UTC"})
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    return result.returncode, result.stdout, result.stderr


def test_backups_are_ranges_and_the_newest_file_is_the_one_to_restore(sites):
    broker, _, paris = sites
    paris.rows = [
        version("paris", "/etc", [30], type="directory", mode=stat.S_IFDIR),
        version("paris", backups=[*range(3, 18), 19]),
        version("paris", backups=[20], size=2048),
        progress(1, 2),
        {"novel": True},
        version("paris", "/etc/x", [21], type="symlink", mode=stat.S_IFLNK, link="hosts"),
        version("paris", "/old/hosts", [1, 2]),
    ]
    expected = r"""paris/web  /etc
  directory  1970-01-01 00:01  in backup 30 (1970-01-31)
paris/web  /etc/hosts
      220 B  1970-01-01 00:01  in backups 3-17, 19 (1970-01-04 to 1970-01-20)
    2.0 KiB  1970-01-01 00:01  in backup 20 (1970-01-21)
paris/web  /etc/x
    symlink  1970-01-01 00:01  in backup 21 (1970-01-22) -> hosts
paris/web  /old/hosts
      220 B  1970-01-01 00:01  in backups 1-2 (1970-01-02 to 1970-01-03)

To get the newest back:
  burpmq get paris/web 20 /etc/hosts
Or, on web or on a restore_client of it:
  burp -a r -C web -b 20 -d restored -r '^/etc/hosts$'
"""
    assert cli(broker, "find", "x") == (0, expected, "")


@pytest.mark.parametrize("command", ["find x", "history web /x", "diff web 1 2", "du web 1"])
def test_whatever_a_row_holds_stays_text(sites, command):
    broker, _, paris = sites
    row = version("paris", HOSTILE, client=HOSTILE, type="symlink", link=HOSTILE, change=HOSTILE)
    paris.rows = [row, missing(HOSTILE, reason=HOSTILE)]
    code, out, errors = cli(broker, *command.split(), "--server=paris")
    assert (code, r"\x1b]0;title" in out, r"\x1b]0;title" in errors) == (3, True, True)
    code, out, _ = cli(broker, *command.split(), "--server=paris", "--json")
    assert (code, json.loads(out)["path"]) == (3, HOSTILE)


def test_a_thousand_missing_clients_take_a_few_lines(sites):
    broker, lyon, paris = sites
    paris.rows = [missing("db", [], "burp failed"), *(missing(f"pc{n}") for n in range(1000))]
    code, out, errors = cli(broker, "find", "x", "--no-wait")
    assert (code, out, paris.params) == (3, "", [{"wait": False, "pattern": "x"}])
    examples = "; ".join(f"backups 3-4 of paris/pc{n}" for n in range(3))
    assert errors.splitlines() == [
        "burpmq: missing: all backups of paris/db: burp failed",
        f"burpmq: missing: {examples}; and backups of 997 more clients: {LATER}",
    ]
    lyon.rows, paris.rows = [missing(f"pc{n}", reason=f"cause {n}") for n in range(1000)], []
    *named, rest = cli(broker, "find", "x")[2].splitlines()
    assert (len(named), "990 more" in rest) == (10, True)


def test_a_server_that_breaks_off_costs_only_its_own_results(sites):
    broker, lyon, paris = sites
    lyon.rows, lyon.end, paris.rows = [version("lyon")], "unavailable", [version("paris")]
    code, out, errors = cli(broker, "find", "x", "--json")
    assert sorted(json.loads(line)["server"] for line in out.splitlines()) == ["lyon", "paris"]
    assert (code, errors) == (3, "burpmq: missing: results from lyon: unavailable: as scripted\n")


def test_a_worker_cannot_speak_for_another_server(sites):
    broker, lyon, _ = sites
    lyon.rows = [version("paris")]
    code, out, errors = cli(broker, "find", "x")
    assert (code, out, "from lyon: burp_error" in errors) == (3, "", True)
    with burpmq.Client(broker.admin) as client:
        assert [each.server for each in client.find("x")] == ["lyon"]


@pytest.mark.parametrize("command", ["diff paris/web 1 2", "du paris/web 1"])
def test_an_answer_that_breaks_off_has_no_totals(sites, command):
    broker, _, paris = sites
    paris.rows, paris.end = [{"path": "/a", "change": "added", "bytes": 1}], "unavailable"
    code, out, _ = cli(broker, *command.split())
    assert (code, out.endswith("  /a\n")) == (3, True)


def test_a_glob_with_a_server_goes_to_that_server_alone(sites):
    broker, lyon, paris = sites
    lyon.end = "unavailable"
    assert cli(broker, "find", "x", "--client=par*/web?")[0] == 1
    assert (lyon.params, paris.params.pop()["clients"]) == ([], ["web?"])
    assert cli(broker, "find", "x", "--client=paris/web?", "--client=db")[0] == 3
    assert (lyon.params[0]["clients"], paris.params[0]["clients"]) == (["db"], ["web?", "db"])
    code, _, errors = cli(broker, "find", "x", "--client=rome/*")
    assert (code, "no server matches" in errors) == (1, True)


def test_results_are_printed_while_another_server_is_still_at_work(sites):
    broker, lyon, paris = sites
    lyon.rows, lyon.end, paris.rows = [progress(0, 9)], "never", [version("paris")]
    command = [BUILD / "bin/burpmq", "--creds", broker.admin, "find", "x"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as find:
        assert find.stdout.readline() == b"paris/web  /etc/hosts\n"
        find.stdout.close()
        assert (find.wait(60), find.stderr.read()) == (-signal.SIGPIPE, b"")


def test_the_bar_sums_the_servers_stays_below_the_results_and_goes_at_ctrl_c(sites, terminal):
    broker, lyon, paris = sites
    lyon.rows, lyon.end = [version("lyon"), progress(1, 10, 125)], "never"
    paris.rows, paris.end = [progress(9, 30, 7)], "never"
    terminal.burpmq(broker, "find", "x")
    terminal.wait(r"\)\nCataloguing \[#####-{15}\] 10 of 40 backups, about 2m05s left$")
    terminal.tmux("send-keys", "C-c")
    terminal.wait(r"^lyon/web .*\n.* in backup 1 \(.*\)\n+ready>\s*\Z")
    assert "Cataloguing" not in terminal.screen()


def test_the_bar_fits_a_narrow_terminal_and_goes_at_the_end(sites, terminal):
    broker, _, paris = sites
    paris.rows = [progress(n, 3) for n in range(3)]
    terminal.resize(30, 20)
    terminal.burpmq(broker, "diff", "paris/web", "1", "2")
    terminal.wait(r"^No differences\.\nready>")
    assert "Cataloguing" not in terminal.screen()


def test_du_has_bars_on_a_terminal(sites, terminal):
    broker, _, paris = sites
    sizes = {"/a": (0, -50), "/b": (300, 100), "/": (300, 50)}
    paris.rows = [{"path": p, "bytes": b, "files": 0, "growth": g} for p, (b, g) in sizes.items()]
    terminal.burpmq(broker, "du", "paris/web", "2", "--against=1")
    terminal.wait(r"^\+100 B .* █{20}  /b\n -50 B .* ░{10} +/a\n \+50 B +300 B +0 +/ \(total\)$")


def test_python_gives_what_there_is_and_then_lists_what_is_missing(sites):
    broker, lyon, paris = sites
    lyon.end = "unavailable"
    paris.rows = [*(missing(f"pc{n}") for n in range(1000)), progress(1, 2), version("paris")]
    with burpmq.Client(broker.admin) as client:
        found = client.find("x")
        assert next(found).path == "/etc/hosts"
        with pytest.raises(
            burpmq.Incomplete, match=r"^missing: results from lyon.*996 more$"
        ) as end:
            next(found)
        down, first, *rest = pickle.loads(pickle.dumps(end.value)).missing
        assert down == burpmq.Missing("lyon", None, (), "as scripted")
        assert (first, len(rest)) == (burpmq.Missing("paris", "pc0", (3, 4), LATER), 999)

        paris.rows, paris.end = [], "unavailable"
        with pytest.raises(burpmq.Unavailable, match=r"from lyon.*from paris"):
            list(client.find("x"))
