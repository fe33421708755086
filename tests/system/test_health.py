"""Is every machine backed up? `clients` and `check`, on failures that real burp produced."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.burp import BURP, Lab
from lab.failures import DAY, HOUR, doomed_backup, exceed_quota, fail_pre_script, redate
from lab.host import wait_for
from lab.stack import Stack, run

OK, WARNING, CRITICAL, UNKNOWN = range(4)
WORDS = ["OK", "WARNING", "CRITICAL", "UNKNOWN"]
AGES = {"fresh": 35 * HOUR, "late": 37 * HOUR, "stale": 73 * HOUR, "ahead": -2 * DAY}


def make_client(lab, name):
    """One good backup, and then what the name says."""
    lab.add_client(name)
    files = [lab.data / name / str(n) for n in range(1200 if name == "emptied" else 1)]
    for file in files:
        file.write_text("x")
    if name == "warned":
        with (lab.dir / "warned.conf").open("a") as conf:
            conf.writelines(f"include = {lab.data}/missing{n}\n" for n in range(3))
    lab.backup(name)
    if name == "quota":
        exceed_quota(lab, name)
    elif name == "script":
        fail_pre_script(lab, name)
    elif name == "emptied":
        for file in files:
            file.unlink()
        lab.backup(name)


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        with ThreadPoolExecutor(5) as pool:
            names = ["killed", "quota", "script", "emptied", "warned"]
            list(pool.map(lambda name: make_client(lab, name), names))
        for name, age in AGES.items():
            lab.clone("killed", name, 2)
            redate(lab, name, age)
        lab.add_client("new")
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("site")) as stack:
        yield stack.broker(pool=2, **lab.worker_settings).wait_ready()


def clients(broker, *args):
    result = broker.cli("clients", "--json", *args)
    assert result.returncode == 0, result.stderr
    return {client["name"]: client for client in json.loads(result.stdout)["servers"][0]["clients"]}


def check(broker, *args):
    """The exit code, the text and the performance data, having checked the line's form."""
    result = broker.cli("check", *args)
    line = re.fullmatch(r"BURPMQ (\w+) - ([^|\n]+?)(?: \|((?: \w+=[-\d;sB]+)+))?\n", result.stdout)
    assert line, result
    assert line[1] == WORDS[result.returncode]
    return result.returncode, line[2], dict(item.split("=") for item in (line[3] or "").split())


def entry(name, *flags, **more):
    """A client with a fresh backup for each list of flags."""
    now = int(time.time())
    backups = [{"number": n, "timestamp": now, "flags": f} for n, f in enumerate(flags, 1)]
    return {"name": name, "run_status": "idle", "backups": backups, **more}


@pytest.mark.parametrize(
    ("name", "state", "code", "note"),
    [
        ("fresh", "good", OK, ""),
        ("late", "old", WARNING, "older than 36h00m"),
        ("stale", "old", CRITICAL, "older than 72h00m"),
        ("new", "never", CRITICAL, "no finished backup"),
        ("quota", "failed", WARNING, "Hard quota exceeded"),
        ("script", "failed", WARNING, "/.*/dump-database returned: 7"),
        ("emptied", "empty", WARNING, "0 files, 1,200 before"),
        ("ahead", "old", WARNING, "dated in the future.*"),
        ("warned", "good", OK, r"\d warnings"),
    ],
)
def test_clients_and_check_agree_on_each_state_and_its_cause(site, name, state, code, note):
    client = clients(site)[name]
    assert (client["state"], client["severity"]) == (state, WORDS[code].lower())
    assert re.fullmatch(note, client["note"])
    verdict, text, metrics = check(site, name)
    assert (verdict, metrics["clients"], metrics[state]) == (code, "1", "1")
    assert text.startswith(f"default/{name} {state}")
    assert client["note"] in text


def test_a_backup_is_running_until_its_client_is_killed_and_is_never_the_last_good_one(lab, site):
    def becomes(state, note=""):
        def holds():
            client = clients(site)["killed"]
            return client["state"] == state and note in client["note"] and client

        return wait_for(f"the state {state}", holds)

    with doomed_backup(lab, "killed"):
        assert becomes("running")["last_backup"]["number"] == 1
        assert check(site, "killed", "--warn", "0", "--crit", "0")[0] == CRITICAL
    client = becomes("failed", "Lost the client")
    assert (client["last_backup"]["number"], client["severity"]) == (1, "warning")


def test_a_failure_is_critical_once_the_last_good_backup_is_too_old(site):
    assert check(site, "quota", "--warn", "0", "--crit", "0")[0] == CRITICAL


def test_the_ages_can_be_chosen(site):
    assert check(site, "stale", "--warn", "4d", "--crit", "5d")[0] == OK
    assert clients(site, "--warn", "1h")["fresh"]["state"] == "old"
    age, *bounds = check(site, "fresh")[2]["age"].split(";")
    assert (int(age[:-1]) // HOUR, bounds) == (35, [str(36 * HOUR), str(72 * HOUR)])


def test_a_timestamp_in_the_future_is_passed_through(site):
    assert clients(site)["ahead"]["last_backup"]["timestamp"] > time.time() + DAY


def test_warnings_are_counted_from_backup_stats(lab, site):
    counters = json.loads((lab.spool / "warned/current/backup_stats").read_text())["counters"]
    (count,) = (counter["count"] for counter in counters if counter["name"] == "warnings")
    assert clients(site)["warned"]["last_backup"]["warnings"] == count >= 3
    assert check(site, "warned")[2]["warnings"] == str(count)


def test_problems_are_only_what_needs_attention_and_the_worst_come_first(site):
    troubled = {"ahead", "emptied", "late", "new", "quota", "script", "stale"}
    assert clients(site, "--problems", "--exclude", "killed").keys() == troubled
    table = site.cli("clients", "--problems", "--exclude", "killed").stdout
    assert {line.split()[1] for line in table.splitlines()[1:]} == troubled
    assert re.search(r"^default +quota +failed +1 .* ago +Hard quota exceeded$", table, re.M)
    code, text, metrics = check(site, "--exclude", "killed")
    assert (code, metrics["clients"], metrics["problems"]) == (CRITICAL, "9", "7")
    assert re.findall(r"default/(\w+)", text)[:2] == ["new", "stale"]


def test_patterns_exclude_clients_of_any_server_or_of_one(site):
    patterns = ["--exclude=[a-e]*", "--exclude=default/[k-s]*", "--exclude=lyon/*"]
    assert clients(site, *patterns).keys() == {"fresh", "warned"}
    assert check(site, *patterns)[:2] == (OK, "2 clients are backed up")
    assert check(site, "--exclude=*")[0] == UNKNOWN


def test_the_monitors_own_client_is_left_out_but_no_other_without_a_backup(site):
    assert '"name":"monitor"' in site.cli("query", "c:").stdout
    assert {"monitor", "new"} & clients(site).keys() == {"new"}


@pytest.mark.parametrize("named_by", ["an included file", "its certificate"])
def test_the_monitors_own_client_is_known_wherever_burp_gets_its_name(lab, stack, named_by):
    conf = stack.dir / "burp.conf"
    conf.write_text(lab.monitor_conf.read_text().replace("cname = monitor\n", ""))
    if named_by == "an included file":
        (stack.dir / "name.inc").write_text("cname = 'monitor'\n")
        conf.write_text(f"cname = other\n{conf.read_text()}. *.inc\n")
    broker = stack.broker(pool=1, burpbin=BURP, bconfcli=conf)
    assert {"monitor", "new"} & clients(broker).keys() == {"new"}


def test_the_monitors_own_client_counts_if_it_has_a_backup(stack, scripted):
    scripted.settings["bconfcli"].write_text("mode = client\ncname = host\n")
    broker = stack.broker(pool=1, **scripted.settings)
    scripted.answer_clients("c:", entry("host", []))
    assert clients(broker)["host"]["state"] == "good"
    scripted.answer_clients("c:", entry("host"))
    assert check(broker, "--max-age=0")[:2] == (
        UNKNOWN,
        "default shows no clients (run burpmq doctor)",
    )


def test_a_server_that_shows_no_clients_is_not_ok_whatever_else_is_excluded(lab, stack, scripted):
    scripted.answer_clients("c:")
    broker = stack.broker(pool=1, **lab.worker_settings)
    stack.worker(broker.add_key("lyon", "worker"), pool=1, server="lyon", **scripted.settings)
    broker.wait_ready().wait_ready(1, "lyon")
    code, text, _ = check(broker, "--exclude=[!f]*")
    assert (code, text) == (UNKNOWN, "lyon shows no clients (run burpmq doctor)")
    table = broker.cli("clients", "--problems", "--exclude=*").stdout
    assert [line.split(maxsplit=1) for line in table.splitlines()[1:]] == [["lyon", "no clients"]]


def test_a_good_client_costs_one_query_beyond_the_list(site):
    before = site.metrics()["burp_queries"]
    assert check(site, "fresh", "--max-age=0")[0] == OK
    assert site.metrics()["burp_queries"] - before == 2


def test_a_server_that_is_down_is_never_ok(lab, stack):
    broker = stack.broker(pool=1, start=False, **lab.worker_settings)
    broker.add_key("lyon", "worker", servers=["lyon"])
    broker.start().wait_ready()
    code, text, metrics = check(broker, "fresh")
    assert (code, metrics["unreachable"], metrics["good"]) == (CRITICAL, "1", "1")
    assert text.startswith("lyon unreachable")
    assert check(broker, "fresh", "--server=default")[0] == OK
    listed = broker.cli("clients", "--problems")
    assert listed.returncode == 3
    assert re.search("^lyon +unreachable", listed.stdout, re.M)
    broker.stop()
    assert check(broker, "--timeout=0.2")[0] == UNKNOWN


def test_a_server_that_stops_answering_halfway_is_not_ok(stack, scripted):
    scripted.answer_clients("c:", entry("web", []))
    scripted.hold("c:web:b:1:l:backup_stats")
    broker = stack.broker(pool=1, **scripted.settings).wait_ready()
    code, _, metrics = check(broker, "--timeout=1")
    assert (code, metrics["unreachable"], metrics["good"]) == (CRITICAL, "1", "0")


def test_a_restore_does_not_hide_a_failed_backup(stack, scripted):
    web = entry("web", [], ["working"], run_status="running", children=[{"action": "restore"}])
    scripted.answer_clients("c:", web)
    scripted.answer_clients("c:web:b:2:l:backup", {**web, "backups": web["backups"][1:]})
    assert clients(stack.broker(pool=1, **scripted.settings))["web"]["state"] == "failed"


@pytest.mark.parametrize(
    ("age", "state", "note"),
    [(0, "running", ""), (HOUR, "failed", "Its log ends at: Begin phase1")],
)
def test_an_idle_clients_open_log_is_a_failure_unless_it_has_just_begun(
    stack, scripted, age, state, note
):
    web = entry("web", [], ["working"])
    scripted.answer_clients("c:", web)
    attempt = web["backups"].pop()
    attempt["timestamp"] -= age
    attempt["logs"] = {"list": ["backup"], "backup": ["2024-01-31: burp[7] Begin phase1"]}
    scripted.answer_clients("c:web:b:2:l:backup", {**web, "backups": [attempt]})
    client = clients(stack.broker(pool=1, **scripted.settings))["web"]
    assert (client["state"], client["note"]) == (state, note)


def test_odd_names_stay_text_in_a_line_of_bounded_length(stack, scripted):
    names = ["a|b=1", "q\"u'ote", "new\nline", "esc\x1b[31m", "caf\udce9", "100%s"]
    scripted.answer_clients("c:", *map(entry, [*names, *map(str, range(200))]))
    code, text, metrics = check(stack.broker(pool=1, **scripted.settings))
    assert (code, metrics["never"], text.isprintable()) == (CRITICAL, "206", True)
    for shown in (r"a\x7cb=1", "q\"u'ote", r"new\x0aline", r"esc\x1b[31m", r"caf\xe9", "100%s"):
        assert f"default/{shown} never" in text
    assert text.endswith("; and 198 more")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["nobody"], 'no client named "nobody"'),
        (["a", "b"], "one argument too many"),
        (["--frob"], "--frob is not an option"),
        (["--json"], "check has no option --json"),
        (["--warn", "soon"], "--warn must be"),
        (["--warn", "4d"], "must not be more than --crit (72h)"),
        (["--exclude", "a,b"], "takes one pattern"),
        (["--timeout", "0"], "--timeout must be more than 0"),
        (["--creds", "/no|where"], r"/no\x7cwhere"),
    ],
)
def test_what_check_cannot_judge_is_unknown(site, args, cause):
    code, text, _ = check(site, *args)
    assert (code, cause in text) == (UNKNOWN, True)


def test_a_bad_option_before_the_word_check_is_unknown_too():
    assert run("burpmq", "--frob", "check").returncode == UNKNOWN
