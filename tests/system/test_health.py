"""Is every machine backed up? The worker's verdicts on backups that real burp made or failed."""

import gzip
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.burp import BURP, Lab
from lab.failures import DAY, HOUR, doomed_backup, exceed_quota, fail, fail_pre_script, redate
from lab.host import wait_for
from lab.library import Client
from lab.plugin import CRITICAL, OK, UNKNOWN, WARNING, WORDS, check, clients
from lab.stack import Stack

AGES = {"fresh": 35 * HOUR, "late": 37 * HOUR, "stale": 73 * HOUR, "ahead": -2 * DAY}


def append(path, *lines):
    with path.open("a") as conf:
        conf.writelines(f"{line}\n" for line in lines)


def remove_setting(path, name):
    path.write_text(re.sub(rf"(?m)^{name} =.*\n", "", path.read_text()))


def fill(lab, name, files):
    """Leaves the client with so many files."""
    for file in (lab.data / name).iterdir():
        file.unlink()
    for number in range(files):
        (lab.data / name / str(number)).write_text("x")


def back_up(lab, name, files=1):
    if not (lab.data / name).exists():
        lab.add_client(name)
    fill(lab, name, files)
    lab.backup(name)


def edit_counters(lab, name, **counts):
    """Changes the newest backup_stats. None removes a counter."""
    path = lab.spool / name / "current/backup_stats"
    counters = [c for c in json.loads(path.read_text())["counters"] if c["name"] not in counts]
    counters += [{"name": key, "count": n} for key, n in counts.items() if n is not None]
    path.write_text(json.dumps({"counters": counters}, indent=1))


def make_client(lab, name):
    """One good backup, and then what the name says."""
    back_up(lab, name)
    missing = f"include = {lab.data}/missing"
    if name == "script":
        fail_pre_script(lab, name)
    elif name == "warned":
        append(lab.dir / "warned.conf", *(f"{missing}{n}" for n in range(3)))
        lab.backup(name)
    elif name == "scan":
        append(lab.dir / "scan.conf", missing, "scan_problem_raises_error = 1")
        fail(lab, name)
    elif name == "strict":
        append(lab.dir / "strict.conf", missing)
        append(lab.dir / "clients/strict", "fail_on_warning = 1")
        fail(lab, name)


@pytest.fixture(scope="module")
def lab():
    """Its timer never allows a backup. Clients whose names start with "x-" change; no others do."""
    with Lab(timer_script="/bin/false", max_children=30) as lab:
        with ThreadPoolExecutor(5) as pool:
            names = ["seed", "script", "warned", "scan", "strict"]
            list(pool.map(lambda name: make_client(lab, name), names))
        for name, age in {**AGES, "slow": 4 * DAY, "blocks": HOUR, "we:ird": HOUR}.items():
            lab.clone("seed", name, 2)
            redate(lab, name, age)
        edit_counters(lab, "slow", time_start=1000, time_end=1000 + 4 * DAY)
        edit_counters(lab, "blocks", bytes=None, blocks=9, bytes_estimated=5000)
        for name in ("late", "stale"):
            append(lab.dir / "clients" / name, "label = role: laptop")
        lab.add_client("new")
        lab.restart()
        yield lab


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("site")) as stack:
        yield stack.broker(pool=2, **lab.worker_settings).wait_ready()


def becomes(site, name, state, note="", number=None):
    """Waits for the state, with a note that has this pattern, and that last good backup."""
    client = {}

    def holds():
        client.update(clients(site, "--only", name).get(name, {}))
        good = (client.get("last_backup") or {}).get("number")
        found = client.get("state") == state and re.search(note, client["note"])
        return (found and number in (None, good)) or time.sleep(0.3)

    try:
        wait_for(state, holds)
    except TimeoutError:
        pytest.fail(f"waited for {state} with the note {note!r}, but got {client}")
    return client


# Each story takes a client into a state and out again. They mostly wait, so all run at once.

STORIES = {}


def story(function):
    STORIES[function.__name__] = function
    return function


def outlives_its_log(lab, site, name, note, line):
    """The client asks the timer, so burp deletes the attempt."""
    assert becomes(site, name, "failed", note)["severity"] == "warning"
    log = (lab.spool / name / "working/log").read_text()

    def is_unfinished():
        with Client(site.admin) as client:
            return client.drain(client.submit_stream("health", name)).rows()[0]["unfinished"]

    def is_deleted():
        subprocess.run(lab.client_command(name, "-a", "t"), capture_output=True, check=False)
        return not (lab.spool / name / "working").is_symlink()

    assert is_unfinished()
    wait_for("burp to delete the attempt", is_deleted)
    wait_for("the worker to see that", lambda: not is_unfinished())
    assert "working" not in site.cli("backups", name, "--max-age=0").stdout
    code, text, *_ = check(site, name, "--max-age=0")
    assert (code, note in text) == (WARNING, True)
    assert check(site, name, "--crit=0").code == CRITICAL
    kept = site.cli("log", name, "failed").stdout
    assert line in kept
    assert log.startswith(kept)


@story
def a_quota_failure_lasts_until_a_backup_succeeds(lab, site, stack):
    back_up(lab, "x-quota")
    becomes(site, "x-quota", "good")
    assert site.cli("log", "x-quota", "failed").returncode == 1
    exceed_quota(lab, "x-quota")
    outlives_its_log(lab, site, "x-quota", "Hard quota exceeded", "Hard quota exceeded")
    remove_setting(lab.dir / "clients/x-quota", "hard_quota")
    lab.backup("x-quota")
    becomes(site, "x-quota", "good", number=2)
    failure = json.loads(site.cli("log", "x-quota", "failed", "--json").stdout)
    assert (failure["backup"], failure["cause"]) == (2, "Hard quota exceeded")


@story
def a_killed_backup_is_failed_even_during_its_retry(lab, site, stack):
    back_up(lab, "x-killed")
    with doomed_backup(lab, "x-killed"):
        assert becomes(site, "x-killed", "running", number=1)["severity"] == "ok"
        wait_for("an age", lambda: check(site, "x-killed", "--crit=0").code == CRITICAL)
    outlives_its_log(lab, site, "x-killed", "Lost the client", "Backup failed")
    with lab.running_client("x-killed", "-a", "b") as retry:
        wait_for("the retry", lambda: clients(site)["x-killed"]["run_status"] == "running")
        wait_for("it to send files", (lab.spool / "x-killed/working/changed").exists)
        assert clients(site, "--max-age=0")["x-killed"]["state"] == "failed"
        (lab.data / "x-killed/pipe").write_text("the end")
        assert retry.wait(60) == 0
    becomes(site, "x-killed", "good", number=2)


@story
def a_resume_that_cannot_find_its_place_names_the_path(lab, site, stack):
    back_up(lab, "x-resume")
    append(lab.dir / "clients/x-resume", "working_dir_recovery_method = resume")
    fill(lab, "x-resume", 5)
    working = lab.spool / "x-resume/working"
    with doomed_backup(lab, "x-resume"):
        wait_for("files to arrive", lambda: any(working.glob("data.tmp/**/4")))
    becomes(site, "x-resume", "failed", "Lost the client")
    scan = gzip.decompress((working / "phase1.gz").read_bytes())
    (working / "phase1.gz").write_bytes(gzip.compress(b"".join(scan.splitlines(True)[:4])))

    def has_resumed():  # burp refuses until the killed attempt has let go of its lock
        subprocess.run(lab.client_command("x-resume", "-a", "b"), capture_output=True, check=False)
        return "Backup resumed" in (working / "log").read_text()

    wait_for("the backup to resume", has_resumed)
    becomes(site, "x-resume", "failed", f"{lab.data}/x-resume")


@story
def a_shrunk_backup_warns_until_the_files_are_back(lab, site, stack):
    back_up(lab, "x-shrunk", 88)
    for number in (2, 3):
        back_up(lab, "x-shrunk", 1)
        client = becomes(site, "x-shrunk", "shrunk", number=number)
        assert (client["severity"], client["note"]) == ("warning", "1 file, usually 88")
    assert check(site, "x-shrunk").data["shrunk"] == "1"
    back_up(lab, "x-shrunk", 80)
    becomes(site, "x-shrunk", "good", number=4)


@story
def a_new_client_is_never_then_empty_then_good_and_may_shrink_while_tiny(lab, site, stack):
    lab.add_client("x-new")
    becomes(site, "x-new", "never")
    for number, files, state, note in [
        (1, 10, "good", "^$"),
        (2, 0, "empty", "^0 files, 10 before$"),
        (3, 1, "good", "^$"),
    ]:
        back_up(lab, "x-new", files)
        becomes(site, "x-new", state, note, number)


@story
def an_old_backup_is_followed_by_a_good_one(lab, site, stack):
    back_up(lab, "x-old")
    becomes(site, "x-old", "good")  # or a worker that saw it running would miss its end
    redate(lab, "x-old", 40 * HOUR)
    becomes(site, "x-old", "old")
    back_up(lab, "x-old")
    becomes(site, "x-old", "good", number=2)


@story
def empty_stats_are_unknown_until_they_are_whole(lab, site, stack):
    lab.clone("seed", "x-stats", 1)
    (lab.dir / "clients/x-stats").rename(stack.dir / "x-stats")  # until it is ready
    redate(lab, "x-stats", HOUR)
    stats = lab.spool / "x-stats/current/backup_stats"
    whole = stats.read_bytes()
    stats.write_bytes(b"")
    (stack.dir / "x-stats").rename(lab.dir / "clients/x-stats")
    assert becomes(site, "x-stats", "unknown", "backup_stats")["last_backup"]["files"] is None
    assert check(site, "x-stats").code == UNKNOWN
    stats.write_bytes(whole)
    assert becomes(site, "x-stats", "good")["last_backup"]["files"] == 1


@story
def storage_that_is_empty_for_a_while_loses_nothing(lab, site, stack):
    with Lab() as lab:
        back_up(lab, "web", 3)
        lab.restart()
        site = stack.broker(pool=1, **lab.worker_settings)
        becomes(site, "web", "good")
        away = lab.spool.rename(lab.dir / "away")
        lab.spool.mkdir()
        becomes(site, "web", "never")
        (away / "web/current/backup_stats").write_bytes(b"")  # only the worker has its figures now
        away.replace(lab.spool)
        assert becomes(site, "web", "good")["last_backup"]["files"] == 3
        site.stop()


@story
def a_year_of_backups_is_one_request_that_burp_hardly_notices(lab, site, stack):
    with Lab() as lab:
        lab.fleet(1, 365)
        site = stack.broker(pool=1, **lab.worker_settings)
        assert site.cli("backups", "client0000", "--timeout=100").returncode == 0
        before = site.wait_for_metrics(inventory_unread=0)
        backups = json.loads(site.cli("backups", "client0000", "--json").stdout)["backups"]
        after = site.metrics()
        assert [(b["number"], b["files"]) for b in backups] == [(n, 1) for n in range(365, 0, -1)]
        assert after["requests"] - before["requests"] == 1
        assert after["burp_queries"] - before["burp_queries"] <= 1
        site.stop()


@story
def a_client_that_the_monitor_may_not_see_is_not_found(lab, site, stack):
    site = stack.broker(pool=1, burpbin=BURP, bconfcli=lab.dir / "new.conf").wait_ready()
    for command in ("backups", "log latest", "log 1", "log failed", "ls latest", "ls latest -R"):
        name, *args = command.split()
        result = site.cli(name, "fresh", *args)
        assert (result.returncode, result.stdout) == (1, ""), command
        assert re.search("not_found.*restore_client", result.stderr), command
    assert check(site, "fresh").code == UNKNOWN
    assert json.loads(site.cli("query", "c:fresh").stdout)["clients"][0]["backups"] == []
    assert json.loads(site.cli("backups", "new", "--json").stdout)["backups"] == []


@story
def groups_set_thresholds_and_ignore_clients_and_a_reload_changes_them(lab, site, stack):
    def verdicts(*args):
        found = clients(site, "--only=fresh", "--only=late", "--only=stale", "--only=new", *args)
        return {name: client["severity"] for name, client in found.items()}

    groups = {
        "retired": {"clients": "ne?, nobody", "ignore": "true"},
        "first": {"clients": "lat*", "warn": "1h", "crit": "2h"},
        "laptops": {"label": "role: laptop", "warn": "7d", "crit": "14d"},
    }
    site = stack.broker(pool=1, health={"warn": "30h"}, groups=groups, **lab.worker_settings)
    assert verdicts() == {"fresh": "warning", "late": "critical", "stale": "ok"}
    assert verdicts("--warn=30d") == {"fresh": "ok", "late": "critical", "stale": "ok"}
    assert verdicts("--label=role: laptop").keys() == {"late", "stale"}
    assert check(site, "stale").data["age"].split(";")[1:] == [str(7 * DAY), str(14 * DAY)]
    assert check(site, "new").code == CRITICAL
    site.reload(health={}, groups={"laptops": groups["laptops"]})
    after = {"fresh": "ok", "late": "ok", "stale": "ok", "new": "critical"}
    wait_for("the reload", lambda: verdicts() == after)


@story
def a_site_that_is_down_affects_only_its_own_clients(lab, site, stack):
    site = stack.broker(pool=1, start=False, **lab.worker_settings)
    site.add_key("lyon", "worker", servers=["lyon"])
    site.start().wait_ready()
    code, text, data, details = check(site, "fresh")
    assert (code, text.split(",")[0], data["unreachable"]) == (OK, "default/fresh good", "1")
    assert details[0].startswith("Not searched: lyon down")
    for args in (["elsewhere"], ["--only=fresh"]):
        code, text, *_ = check(site, *args)
        assert (code, text.split(" (")[0]) == (CRITICAL, "lyon down")
    listed = site.cli("clients", "--problems")
    assert (listed.returncode, listed.stdout.splitlines()[1].split()[0]) == (3, "lyon")
    site.stop()
    assert check(site, "--timeout=0.2").code == UNKNOWN


@story
def the_monitor_is_known_by_its_certificate_or_an_included_file(lab, site, stack):
    unnamed = lab.monitor_conf.read_text().replace("cname = monitor\n", "")
    (stack.dir / "name.inc").write_text("cname = 'monitor'\n")
    (stack.dir / "a.conf").write_text(unnamed)
    (stack.dir / "b.conf").write_text(f"cname = other\n{unnamed}. *.inc\n")
    for site in [stack.broker(pool=1, burpbin=BURP, bconfcli=c) for c in stack.dir.glob("?.conf")]:
        assert {"monitor", "new"} & clients(site).keys() == {"new"}


@pytest.fixture(scope="module")
def stories(lab, site, tmp_path_factory, request):
    """Starts those that have been selected."""

    def tell(name, directory):
        with Stack(directory) as stack:
            STORIES[name](lab, site, stack)

    names = [item.callspec.id for item in request.session.items if item.function is test_story]
    with ThreadPoolExecutor(len(STORIES)) as pool:
        yield {name: pool.submit(tell, name, tmp_path_factory.mktemp("story")) for name in names}


@pytest.mark.parametrize("name", STORIES)
def test_story(stories, name):
    stories[name].result()


@pytest.mark.parametrize(
    ("name", "state", "code", "note"),
    [
        ("fresh", "good", OK, ""),
        ("slow", "good", OK, ""),
        ("warned", "good", OK, r"\d warnings"),
        ("late", "old", WARNING, "older than 36 hours"),
        ("stale", "old", CRITICAL, "older than 3 days"),
        ("ahead", "old", WARNING, "dated in the future.*"),
        ("new", "never", CRITICAL, "no finished backup"),
        ("we:ird", "unknown", UNKNOWN, ".*name.*"),
        ("script", "failed", WARNING, "/.*/dump-database returned: 7"),
        ("scan", "failed", WARNING, ".*/data/missing.*"),
        ("strict", "failed", WARNING, ".*/data/missing.*"),
    ],
)
def test_clients_and_check_agree_on_each_state_and_its_cause(site, name, state, code, note):
    client = clients(site)[name]
    assert (client["state"], client["severity"]) == (state, WORDS[code].lower())
    assert re.fullmatch(note, client["note"])
    verdict, text, data, _ = check(site, name)
    assert (verdict, data["clients"], data[state]) == (code, "1", "1")
    assert text.startswith(f"default/{name} {state}")
    assert client["note"] in text


def test_age_counts_from_the_end_of_a_backup(site):
    backup = clients(site)["slow"]["last_backup"]
    assert backup["ended"] - backup["timestamp"] == 4 * DAY
    assert int(check(site, "slow").data["age"].split("s")[0]) < HOUR
    assert re.search(r" \d+[sm] ago", site.cli("clients", "--only=slow").stdout)


def test_either_threshold_may_be_given_alone(site):
    assert check(site, "stale", "--warn", "7d").code == OK
    assert check(site, "fresh", "--crit", "1h").code == CRITICAL
    age, *bounds = check(site, "fresh").data["age"].split(";")
    assert (round(int(age[:-1]) / HOUR), bounds) == (35, [str(36 * HOUR), str(72 * HOUR)])


def test_protocol_2_has_its_size_from_the_estimate(site):
    assert check(site, "blocks").data["size"] == "5000B"
    assert json.loads(site.cli("backups", "blocks", "--json").stdout)["backups"][0]["bytes"] == 5000


def test_warnings_are_counted_from_backup_stats(lab, site):
    counters = json.loads((lab.spool / "warned/current/backup_stats").read_text())["counters"]
    (count,) = (counter["count"] for counter in counters if counter["name"] == "warnings")
    assert clients(site)["warned"]["last_backup"]["warnings"] == count >= 3
    assert check(site, "warned").data["warnings"] == str(count)


def test_many_problems_make_a_short_first_line_and_a_line_each(site):
    code, text, data, details = check(site, "--exclude=x-*", "--warn=0")
    assert (code, len(details)) == (CRITICAL, int(data["problems"]))
    assert len(details) >= 9
    assert text.startswith("default/new never; default/stale old; default/we:ird unknown; and ")
    assert sum("dump-database returned: 7" in line for line in details) == 1


def test_the_monitors_own_client_is_left_out_but_no_other_without_a_backup(site):
    assert '"name":"monitor"' in site.cli("query", "c:").stdout
    assert {"monitor", "new"} & clients(site).keys() == {"new"}


# What real burp can't be made to do on demand


def script_clients(scripted, *rows):
    """Each row's first backup has one file."""
    scripted.answer_clients("c:", *rows)
    stats = json.dumps({"counters": [{"name": "files", "count": 1}]})
    for row in rows:
        scripted.answer_clients(f"c:{row['name']}", row)
        for backup in row["backups"]:
            for log in backup["logs"]["list"]:
                lines = [stats if log == "backup_stats" else "2024-01-31: burp[7] Begin phase1"]
                only = {**backup, "logs": {**backup["logs"], log: lines}}
                query = f"c:{row['name']}:b:{backup['number']}:l:{log}"
                scripted.answer_clients(query, {**row, "backups": [only]})


def entry(name, attempt_age=None, **more):
    """A client with a good backup, and perhaps an unfinished one that began so long ago."""
    now = int(time.time())
    logs = {"list": ["backup", "backup_stats"]}
    backups = [{"number": 1, "timestamp": now - 2 * HOUR, "flags": ["current"], "logs": logs}]
    if attempt_age is not None:
        working = {"flags": ["working"], "logs": {"list": ["backup"]}}
        backups.append({"number": 2, "timestamp": now - attempt_age, **working})
    return {"name": name, "run_status": "idle", "backups": backups, **more}


def test_a_query_that_times_out_makes_only_its_client_unknown(stack, scripted):
    script_clients(scripted, entry("db"), entry("web"))
    scripted.hold("c:web:b:1:l:backup_stats")
    broker = stack.broker(pool=3, **scripted.settings).wait_ready()
    code, text, data, _ = check(broker, "--timeout=2")
    assert (code, data["unreachable"], data["good"]) == (UNKNOWN, "0", "1")
    assert text.startswith("default/web unknown")
    scripted.release()
    becomes(broker, "web", "good")


def test_an_unfinished_backup_has_failed_unless_it_runs_or_has_just_begun(stack, scripted):
    restoring = {"run_status": "running", "children": [{"action": "restore"}]}
    script_clients(scripted, entry("a", 0), entry("b", HOUR), entry("c", HOUR, **restoring))
    found = clients(stack.broker(pool=1, **scripted.settings))
    assert [client["state"] for client in found.values()] == ["running", "failed", "failed"]
    assert found["b"]["note"] == "Its log ends at: Begin phase1"


def test_the_monitors_own_client_counts_if_it_has_a_backup(stack, scripted):
    scripted.settings["bconfcli"].write_text("mode = client\ncname = host\n")
    script_clients(scripted, entry("host", backups=[]))
    broker = stack.broker(pool=1, **scripted.settings)
    assert check(broker)[:2] == (UNKNOWN, "default shows no clients (run burpmq doctor)")
    script_clients(scripted, entry("host"))
    becomes(broker, "host", "good")
