"""`report` on two real burp servers. test_report_forms.py has what those can't be made to do."""

import contextlib
import json
import time

import pytest
from lab.burp import Lab
from lab.failures import DAY, HOUR, exceed_quota, fail, redate
from lab.host import wait_for
from lab.report import Page, report, servers, sheet
from lab.stack import Stack

MARKUP, FORMULA = "<img src=x onerror=alert(1)>", "=1+1"


def add_history(lab, name, backups, age=HOUR, label=None):
    """Daily backups, of which the nth has n MB and took n minutes."""
    lab.clone("seed", name, backups)
    redate(lab, name, age)
    for number, path in enumerate(sorted(lab.spool.joinpath(name).glob("0*/backup_stats")), 1):
        counts = {"bytes": number * 10**6, "time_start": 1000, "time_end": 1000 + number * 60}
        counters = [{"name": key, "count": n} for key, n in {"files": 1, **counts}.items()]
        path.write_text(json.dumps({"counters": counters}, indent=1))
    if label:
        with (lab.dir / "clients" / name).open("a") as conf:
            conf.write(f"label = {label}\n")


@pytest.fixture(scope="module")
def labs():
    with Lab() as paris, Lab() as lyon:
        for lab in (paris, lyon):
            lab.fleet(0, 0)
        add_history(paris, "web", 12, label="prod")
        add_history(paris, "stale", 3, age=5 * DAY)
        add_history(paris, "ignored", 2)
        for name in ("db", "noisy"):
            paris.add_client(name)
        add_history(lyon, "web", 2)
        add_history(lyon, "co:lon", 2)
        add_history(lyon, MARKUP, 1, label=FORMULA)
        add_history(lyon, FORMULA, 1, label=MARKUP)
        for lab in (paris, lyon):
            lab.restart()
        yield paris, lyon


@pytest.fixture(scope="module")
def fleet(labs, tmp_path_factory):
    """The broker, whose own worker serves paris, and lyon's worker."""
    paris, lyon = labs
    with Stack(tmp_path_factory.mktemp("fleet")) as stack:
        groups = {"rest": {"clients": "ignored", "ignore": "true"}}
        broker = stack.broker(server="paris", pool=2, groups=groups, **paris.worker_settings)
        key = broker.add_key("lyon", "worker", ["lyon"])
        worker = stack.worker(key, server="lyon", pool=2, **lyon.worker_settings)
        yield broker.wait_ready().wait_ready(2, "lyon"), worker


@pytest.fixture
def broker(fleet):
    return fleet[0]


def becomes(broker, name, **wanted):
    """Waits until the client of paris has these members, and returns it."""
    client = {}

    def holds():
        client.update(servers(broker, "--server=paris")["paris"]["clients"].get(name, {}))
        return wanted.items() <= client.items() or time.sleep(0.2)

    with contextlib.suppress(TimeoutError):
        wait_for(name, holds)
    assert {key: client.get(key) for key in wanted} == wanted
    return client


def test_a_first_report_has_the_backups_from_before_burpmq_and_says_that_it_did_not_watch(broker):
    sites = servers(broker, "--since", "10d")
    assert list(sites) == ["lyon", "paris"]
    assert sites["lyon"]["clients"]["web"]["succeeded"] == 2
    paris = sites["paris"]
    assert not {"ignored", "monitor"} & set(paris["clients"])
    web, stale = paris["clients"]["web"], paris["clients"]["stale"]
    wanted = {"succeeded": 10, "failed": 0, "success_rate": 1, "unmeasured": 0, "bytes": 12 * 10**6}
    wanted |= {"growth": 9 * 10**6, "mean_seconds": 450, "longest_seconds": 720, "labels": ["prod"]}
    assert {key: web[key] for key in wanted} == wanted
    assert (stale["state"], stale["severity"], stale["succeeded"]) == ("old", "critical", 3)
    assert paris["watched"] < 0.01
    assert paris["gaps"][0]["since"] == pytest.approx(time.time() - 10 * DAY, abs=300)
    assert "may be too high" in report(broker)
    assert Page(broker, "--only", "paris/web").strip("web").count("o") == 12


def test_a_client_that_burp_cannot_be_asked_about_is_said_to_be_missing(broker):
    broker.wait_for_metrics("lyon", inventory_unread=0)
    lyon = servers(broker, "--server=lyon")["lyon"]
    colon = lyon["clients"]["co:lon"]
    assert (colon["state"], colon["attempts"], colon["unlisted"]) == ("unknown", 0, 1)
    assert (lyon["unlisted"], lyon["succeeded"]) == (1, 5)
    assert "burp cannot list the backups of 1 client" in report(broker)
    now = time.strftime("%FT%T", time.gmtime())
    assert servers(broker, "--since", now)["lyon"]["watched"] == 1


def test_a_failure_still_counts_after_burp_has_deleted_it_and_a_backup_has_succeeded(labs, broker):
    paris, start = labs[0], time.strftime("%FT%T", time.gmtime(time.time() - 1))
    becomes(broker, "db", state="never", attempts=0)
    settings = (paris.dir / "clients/db").read_text()
    exceed_quota(paris, "db")
    becomes(broker, "db", state="failed", succeeded=0, failed=1, success_rate=0)
    (paris.dir / "clients/db").write_text(settings)
    paris.backup("db")
    db = becomes(broker, "db", state="good", succeeded=1, failed=1, success_rate=0.5)
    assert ("quota" in db["cause"], db["bytes"] >= 100_000) == (True, True)
    assert servers(broker, "db", "--since", start)["paris"]["attempts"] == 2
    now = time.strftime("%FT%T", time.gmtime())
    assert servers(broker, "--since", now)["paris"]["watched"] == 1


def test_hostile_names_labels_and_log_lines_stay_text(labs, broker):
    paris = labs[0]
    with (paris.dir / "noisy.conf").open("a") as conf:
        conf.write(f"include = /{MARKUP};{FORMULA}\nscan_problem_raises_error = 1\n")
    fail(paris, "noisy")
    assert f"{MARKUP};{FORMULA}" in becomes(broker, "noisy", failed=1)["cause"]
    page = Page(broker)
    assert page.root.find(".//img") is None
    assert page.row(MARKUP).findtext("th/small") == FORMULA
    assert page.row(FORMULA).findtext("th/small") == MARKUP
    assert any(MARKUP in row[4] for row in page.table("failures"))
    rows = {row["client"]: row for row in sheet(broker)}
    assert rows[MARKUP]["labels"] == f"'{FORMULA}"
    assert rows[f"'{FORMULA}"]["labels"] == MARKUP
    assert f";'{FORMULA}" in rows["noisy"]["cause"]


def test_a_client_that_is_removed_keeps_the_attempts_that_were_seen(labs, broker):
    paris = labs[0]
    paris.add_client("brief")
    becomes(broker, "brief", state="never")
    paris.backup("brief")
    becomes(broker, "brief", succeeded=1)
    (paris.dir / "clients/brief").unlink()
    becomes(broker, "brief", state="removed", succeeded=1, bytes=None)


def test_options_and_the_key_choose_the_clients(broker):
    def chosen(*args):
        return [f"{row['server']}/{row['client']}" for row in sheet(broker, *args) if row["client"]]

    assert chosen("web") == chosen("--only", "w*") == ["lyon/web", "paris/web"]
    assert chosen("lyon/web") == chosen("--only", "w*", "--exclude", "paris/*") == ["lyon/web"]
    assert chosen("--label", "prod") == ["paris/web"]
    assert list(servers(broker, "--creds", broker.add_key("reader", servers=["lyon"]))) == ["lyon"]


def test_a_site_is_named_while_its_burp_or_its_worker_is_down(labs, fleet):
    broker, worker = fleet
    before = servers(broker)["lyon"]["succeeded"]
    for part in (labs[1], worker):
        part.stop()
        broker.wait_for_metrics("lyon", children_ready=0)
        sites = servers(broker, "--max-age=0", code=3)
        assert (sites["lyon"]["error"], "clients" in sites["lyon"]) == ("unavailable", False)
        assert sites["paris"]["clients"]["web"]["succeeded"] == 12
    labs[1].start()
    worker.start()
    broker.wait_ready(2, "lyon")
    assert servers(broker)["lyon"]["succeeded"] == before
