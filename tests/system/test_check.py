"""How `check`, `clients` and `top` present verdicts. test_health.py has those of real backups."""

import json
import re

import pytest
from lab.plugin import CRITICAL, OK, UNKNOWN, WARNING, check, clients
from lab.scripted_worker import verdict
from lab.stack import run

FAILED = verdict("web3", "failed", "warning", note="Hard quota exceeded")


@pytest.fixture(autouse=True)
def broker(scripted_sites):
    """lyon has db1, and paris has web1 and web2. All are good."""
    broker, lyon, paris = scripted_sites
    lyon.rows = [verdict("db1", labels=["os: Debian, 12", "prod"])]
    paris.rows = [verdict("web1", labels=["prod"]), verdict("web2", labels=["test"])]
    lyon.end = paris.end = "ok"
    return broker


@pytest.fixture
def lyon(scripted_sites):
    return scripted_sites[1]


@pytest.fixture
def paris(scripted_sites):
    return scripted_sites[2]


def listed(broker, *args):
    lines = broker.cli("clients", *args).stdout.splitlines()[1:]
    return ["/".join(line.split()[:2]) for line in lines]


def test_the_data_keeps_its_order_and_the_new_states_come_last(broker):
    assert broker.cli("check").stdout == (
        "BURPMQ OK - 3 clients are backed up | clients=3 problems=0 unreachable=0"
        " good=3 old=0 empty=0 never=0 running=0 failed=0 shrunk=0 unknown=0\n"
    )


def test_a_lone_problem_is_on_the_first_line_in_full(broker, paris):
    paris.rows.append(FAILED)
    code, text, _, details = check(broker)
    assert (code, details) == (WARNING, [])
    assert text == "paris/web3 failed, last good 1h ago (Hard quota exceeded)"


def test_the_worst_come_first_across_servers(broker, lyon, paris):
    lyon.rows += [verdict("db2", "shrunk", "warning"), verdict("db3", "unknown", "unknown")]
    paris.rows += [FAILED, verdict("web4", "never", "critical", last_backup=None)]
    order = ["paris/web4", "lyon/db3", "lyon/db2", "paris/web3"]
    code, text, data, details = check(broker)
    assert (code, data["problems"], data["shrunk"], data["unknown"]) == (CRITICAL, "4", "1", "1")
    assert text == "paris/web4 never; lyon/db3 unknown; lyon/db2 shrunk; and 1 more"
    assert [line.split()[1] for line in details] == listed(broker, "--problems") == order
    assert details[0] == "CRITICAL: paris/web4 never"
    assert list(clients(broker, "--problems")) == ["db3", "db2"]
    assert listed(broker) == sorted(listed(broker))


@pytest.mark.parametrize("letter", ["x", "|", "☃", "\udce9", "\n"], ids=ascii)
@pytest.mark.parametrize("count", [1, 300])
def test_long_names_and_causes_leave_room_for_the_state_and_the_data(broker, paris, letter, count):
    name = letter * 255
    paris.rows = [verdict(name, "failed", "warning", note=letter * 2000)] * count
    code, text, data, details = check(broker)
    assert (code, data["failed"], "... failed" in text) == (WARNING, str(count), True)
    if count > 1:
        assert details[20:] == ["and 280 more: see burpmq clients --problems"]
    assert check(broker, "--", letter * 2000).code == UNKNOWN


def test_odd_names_stay_text(broker, paris):
    names = ["a|b=1", "q\"u'ote", "new\nline", "esc\x1b[31m", "caf\udce9", "100%s"]
    paris.rows = [verdict(name, "never", "critical") for name in names]
    details = "\n".join(check(broker).details)
    for shown in (r"a\x7cb=1", "q\"u'ote", r"new\x0aline", r"esc\x1b[31m", r"caf\xe9", "100%s"):
        assert f"paris/{shown} never" in details


def test_json_passes_the_verdict_on(broker, lyon):
    (row,) = lyon.rows
    assert clients(broker)["db1"] == {k: row[k] for k in row if k not in ("warn", "crit")}


def test_a_figure_that_is_not_known_is_not_in_the_data(broker, lyon):
    lyon.rows[0]["last_backup"]["bytes"] = None
    data = check(broker, "db1").data
    assert ("size" in data, data["files"], data["age"].split(";")[1]) == (False, "88", "129600")


def test_words_of_a_later_release_are_shown_and_never_ok(broker, lyon):
    lyon.rows = [verdict("db1", "locked", "dire")]
    code, text, data, _ = check(broker)
    assert (code, text.split(",")[0], data["unknown"]) == (UNKNOWN, "lyon/db1 locked", "1")


@pytest.mark.parametrize(
    ("args", "params"),
    [
        ([], {}),
        (["--warn=7d"], {"warn": 604_800}),
        (["--crit=1h"], {"crit": 3600}),
        (["--warn=0", "--crit=1.5m"], {"warn": 0, "crit": 90}),
    ],
)
def test_thresholds_are_sent_only_when_given(broker, paris, args, params):
    assert (check(broker, *args).code, paris.params[-1]) == (OK, params)


@pytest.mark.parametrize(
    ("args", "names"),
    [
        (["--only=web*"], "paris/web1 paris/web2"),
        (["--only=lyon/*", "--only=*2"], "lyon/db1 paris/web2"),
        (["--exclude=paris/*1", "--exclude=db?"], "paris/web2"),
        (["--label=prod"], "lyon/db1 paris/web1"),
        (["--label=os: Debian, 12", "--label=test"], "lyon/db1 paris/web2"),
        (["--label=prod", "--only=web*"], "paris/web1"),
        (["--label=prod", "--exclude=web*"], "lyon/db1"),
    ],
)
def test_clients_are_selected_by_name_and_label(broker, args, names):
    assert listed(broker, *args) == names.split()
    assert check(broker, *args).data["clients"] == str(len(names.split()))


@pytest.mark.parametrize("option", ["--only=nobody", "--label=pro", "--exclude=*"])
def test_a_selection_that_leaves_no_client_is_not_ok(broker, option):
    code, text, *_ = check(broker, option)
    assert (code, "leaves no client" in text) == (UNKNOWN, True)
    assert "leaves no client" in broker.cli("clients", "--problems", option).stdout


def test_a_server_that_shows_no_clients_is_not_ok_whatever_is_selected(broker, lyon):
    lyon.rows = []
    assert check(broker, "--only=web1")[:2] == (
        UNKNOWN,
        "lyon shows no clients (run burpmq doctor)",
    )
    assert listed(broker, "--problems") == ["lyon/no"]
    assert check(broker, "web1").code == OK


@pytest.mark.parametrize("fault", ["unavailable", "silence", "rubbish"])
def test_a_stream_that_fails_midway_counts_its_server_as_down(broker, paris, fault):
    paris.end = {"unavailable": "unavailable", "silence": None, "rubbish": "ok"}[fault]
    if fault == "rubbish":
        paris.rows.insert(1, {})
    code, text, data, _ = check(broker, "--timeout=1")
    assert (code, data["unreachable"], data["good"]) == (CRITICAL, "1", "1")
    assert text.startswith("paris down")
    result = broker.cli("clients", "--json", "--timeout=1")
    assert (result.returncode, "web1" in result.stdout, "db1" in result.stdout) == (3, False, True)


def test_a_client_is_not_held_up_by_a_site_that_hangs(broker, lyon):
    lyon.end = None
    code, _, data, details = check(broker, "web1", "--timeout=1h")
    assert (code, data["unreachable"]) == (OK, "1")
    assert details == ["Not searched: lyon down (no answer in 1 s)"]


def test_a_name_that_two_sites_have_gets_the_worse_verdict(broker, lyon):
    lyon.rows.append(verdict("web1", "old", "warning"))
    assert check(broker, "web1")[:2] == (WARNING, "lyon/web1 old; paris/web1 good")


def test_top_has_a_line_of_health_for_each_server(broker, lyon, paris):
    paris.rows += [FAILED]
    lyon.end = None
    frame = broker.cli("top", "--timeout=1h").stdout
    assert re.search(r"^paris +up .* warning: 1 failed, 2 good$", frame, re.M), frame
    assert re.search(r"^lyon +up .* -$", frame, re.M), frame
    lyon.end = "burp_error"
    servers = json.loads(broker.cli("top", "--json").stdout)["servers"]
    unknown, known = (server["health"] for server in servers)
    assert (unknown, known["severity"], known["failed"], known["good"]) == (None, "warning", 1, 2)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["nobody"], 'no client named "nobody"'),
        ([""], "cannot be empty"),
        (["a", "b"], "one argument too many"),
        (["--frob"], "--frob is not an option"),
        (["--json"], "check has no option --json"),
        (["--warn", "soon"], "--warn must be"),
        (["--warn", "4d", "--crit", "3d"], "must not be more than --crit (3d)"),
        (["--exclude", "a,b"], "takes one pattern"),
        (["--label", "a\nb"], "--label cannot hold a newline"),
        (["--timeout", "0"], "--timeout must be more than 0"),
        (["--creds", "/no|where"], r"/no\x7cwhere"),
        (["--creds", "|" * 2000], r"\x7c"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_check_cannot_judge_is_unknown(broker, args, cause):
    code, text, *_ = check(broker, *args)
    assert (code, cause in text) == (UNKNOWN, True)


def test_a_bad_option_before_the_word_check_is_unknown_too():
    assert run("burpmq", "--frob", "check").returncode == UNKNOWN
