"""How `report` counts and shows events that real burp can't make, such as last month's failures.

test_report.py has real backups.
"""

import csv
import datetime
import itertools
import re
import time
from zoneinfo import ZoneInfo

import pytest
from lab.failures import DAY, HOUR
from lab.report import Page, report, servers, sheet, text_of
from lab.scripted_worker import verdict

IDS = itertools.count()
FORMS = [[], ["--json"], ["--csv"], ["--html"]]
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</style></table><!--",
    "&lt;b&gt; it's",
    "=1+1",
    "+1",
    "-1+1",
    "@SUM(A1)",
    "  =1+1",
    '"=1+1',
    "x;=1+1",
    'x","=1+1',
    "\uff1d1+1",
    "100%s%n",
]
UNPRINTABLE = {
    "\t=1+1": r"\x09=1+1",
    "x\r\n=1+1": r"x\x0d\x0a=1+1",
    "esc\x1b[31m": r"esc\x1b[31m",
    "caf\udce9": r"caf\xe9",
}


def event(type_, client, moment, **more):
    return {"id": f"e{next(IDS)}", "type": type_, "client": client, "time": int(moment), **more}


def finished(client, moment, size=1000, seconds=60):
    figures = {"bytes": size, "seconds": seconds, "timestamp": int(moment) - (seconds or 0)}
    return event("backup_finished", client, moment, backup=1, **figures)


def failed(client, moment, cause="Lost the client"):
    return event("backup_failed", client, moment, note=cause)


def gap(since, until):
    return event("gap", None, until, since=int(since))


def ago(days):
    return int(time.time() - days * DAY)


def tell(worker, *events, watched_until=None):
    worker.events = [*events, {"watched_until": ago(0) if watched_until is None else watched_until}]


@pytest.fixture(autouse=True)
def broker(scripted_sites):
    """lyon has db1, with one backup. paris has web1 and web2, with none. All are good."""
    broker, lyon, paris = scripted_sites
    lyon.rows, paris.rows = [verdict("db1")], [verdict("web1"), verdict("web2")]
    tell(lyon, finished("db1", ago(1)))
    tell(paris)
    lyon.end = paris.end = lyon.events_end = paris.events_end = "ok"
    return broker


@pytest.fixture
def paris(scripted_sites):
    return scripted_sites[2]


def test_attempts_count_once_in_any_order_and_only_within_the_period(broker, paris):
    first, failure = finished("web1", ago(9), 5000, 10), failed("web1", ago(2), "the last")
    later = [finished("web1", ago(1), 3000, 21), failure, failed("web1", ago(5))]
    outside = [finished("web1", ago(31), 1), failed("web1", ago(31))]
    tell(paris, *later, first, event("new_type", "web1", ago(3)), first, failure, *outside)
    site = servers(broker)["paris"]
    web1, web2 = site["clients"].values()
    wanted = {"attempts": 4, "succeeded": 2, "failed": 2, "success_rate": 0.5, "growth": -2000}
    wanted |= {"mean_seconds": 16, "longest_seconds": 21}
    assert wanted.items() <= web1.items()
    assert wanted.items() <= site.items()
    assert (web1["cause"], web1["last_failure"]) == ("the last", failure["time"])
    assert (web2["attempts"], web2["success_rate"], web2["growth"]) == (0, None, None)
    assert servers(broker, "--since", "32d")["paris"]["attempts"] == 6


def test_the_table_the_sheet_and_the_page_give_the_same_figures(broker, paris):
    paris.rows[1] = verdict("web2", "failed", "warning", note="Hard quota exceeded")
    backups = [finished("web2", ago(3), 1024, 60), finished("web2", ago(2), 3072, 120)]
    tell(paris, *backups, failed("web2", ago(1), "Hard quota exceeded"))
    last = time.strftime("%F %R", time.gmtime(paris.rows[1]["last_backup"]["timestamp"]))
    figures = ["3", "1", "66.7%", last, "1000 B", "+2.0 KiB", "1m30s"]
    lines = [re.split("  +", line) for line in report(broker).splitlines()]
    assert ["paris", "web2", *figures, "failed: Hard quota exceeded"] in lines
    assert [line[2:5] + line[-1:] for line in lines if line[0] == "(all)"] == [
        ["4", "1", "75.0%", "1 of 3 not OK"]
    ]
    page = Page(broker)
    assert list(filter(None, map(text_of, page.row("web2")))) == ["web2", "failed", *figures]
    assert page.table("problems") == [
        ["web2", "paris", "failed warning", last, "Hard quota exceeded"]
    ]
    assert page.table("servers")[1][:6] == ["paris", "2", "1", "3", "1", "66.7%"]
    wanted = {"client": "web2", "attempts": "3", "failed": "1", "success_rate": "0.666666667"}
    wanted |= {"last_good": last, "bytes": "1000", "growth": "2048", "mean_seconds": "90"}
    assert wanted.items() <= sheet(broker)[2].items()


def test_one_failure_in_thousands_is_not_rounded_to_100_percent(broker, paris):
    tell(paris, failed("web1", ago(1)), *(finished("web1", ago(1)) for _ in range(2500)))
    assert re.search(r"web1 +2,501 +1 +99.9%", report(broker))


def test_backups_without_figures_count_but_are_said_to_be_unmeasured(broker, paris):
    assert "not known." not in report(broker)
    tell(paris, finished("web1", ago(2), None, None), finished("web1", ago(1), 500, 30))
    web1 = servers(broker)["paris"]["clients"]["web1"]
    assert [web1[k] for k in ("succeeded", "unmeasured", "growth", "mean_seconds")] == [
        2,
        1,
        None,
        30,
    ]
    for text in (report(broker), Page(broker).text):
        assert "leave out 1 backup whose figures are not known" in text


def test_a_gap_of_one_client_is_reported_and_leaves_the_others_watched(broker, paris):
    tell(paris, {**gap(0, ago(0)), "client": "web1"})
    site = servers(broker)["paris"]
    assert [site["watched"], site["unlisted"], site["clients"]["web1"]["unlisted"]] == [1, 1, 1]
    page = Page(broker)
    assert (page.strip("web1").isspace(), page.strip("web2").isspace()) == (True, False)
    for text in (report(broker), page.text):
        assert "cannot list the backups of 1 client" in text
    assert "cannot list" not in report(broker, "--exclude", "web1")


def test_gaps_are_merged_and_cut_to_the_period(broker, paris):
    assert "too high" not in report(broker) + Page(broker).text
    a, b, c, d = ago(8), ago(5), ago(4), ago(3)
    tell(paris, gap(c - HOUR, d), gap(0, a), gap(b, c), gap(b, c), gap(ago(20), ago(19)))
    site = servers(broker, "--since", "10d")["paris"]
    assert [span["until"] for span in site["gaps"]] == [a, d]
    assert (site["gaps"][1]["since"], site["watched"]) == (b, pytest.approx(0.6, abs=0.001))
    for text in (report(broker, "--since", "10d"), Page(broker, "--since", "10d").text):
        assert "watched for failures during 60.0% of the period. It was not watching from" in text
        assert "watched for failures during the whole period" in text
        assert "too high" in text


@pytest.mark.parametrize(
    ("watched_until", "share"), [(ago(15), 0.5), (0, 0)], ids=["late", "never"]
)
def test_a_journal_that_lags_leaves_a_gap_until_now(broker, paris, watched_until, share):
    tell(paris, watched_until=watched_until)
    assert servers(broker)["paris"]["watched"] == pytest.approx(share, abs=0.01)
    assert "until now." in report(broker)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"end": "unavailable"}, "as scripted"),
        ({"events_end": "unavailable"}, "as scripted"),
        ({"events_end": "unsupported"}, "as scripted"),
        ({"events": [finished("web1", ago(1))]}, "without a bookmark"),
        ({"events": [{"type": "backup_failed"}, {"watched_until": 1}]}, "not an event"),
    ],
)
def test_a_site_that_answers_in_part_is_named_in_every_form(broker, paris, fault, cause):
    tell(paris, finished("web1", ago(1)))
    vars(paris).update(fault)
    lyon, lacking = servers(broker, code=3).values()
    assert (lyon["succeeded"], set(lacking)) == (1, {"name", "error", "message"})
    assert cause in lacking["message"]
    rows = sheet(broker, code=3)
    assert [(row["server"], row["state"]) for row in rows] == [("lyon", "good"), ("paris", "error")]
    text = Page(broker, code=3).text
    assert re.search(f"This report lacks the server paris.*{cause}", text)
    assert "Every client of the other servers is OK" in text
    result = broker.cli("report")
    assert re.search(f"paris +.*{cause}", result.stdout)
    assert "(all)" not in result.stdout
    assert re.fullmatch(f"burpmq: the report lacks paris: .*{cause}\n", result.stderr)


def test_a_site_that_falls_silent_times_out(broker, paris):
    paris.events_end = None
    assert servers(broker, "--server=paris", "--timeout=1", code=3)["paris"]["error"] == "timeout"


def test_only_a_client_that_was_removed_counts_without_a_verdict(broker, paris):
    back = [event("client_removed", "ignored", ago(3)), event("client_added", "ignored", ago(2))]
    gone = [
        failed("gone", ago(4)),
        finished("gone", ago(3)),
        event("client_removed", "gone", ago(2)),
    ]
    tell(paris, *back, finished("ignored", ago(1)), *gone)
    site = servers(broker)["paris"]
    assert list(site["clients"]) == ["gone", "web1", "web2"]
    assert (site["attempts"], site["problems"], site["bytes"]) == (2, 0, 2000)
    assert Page(broker).table("failures")[0][:3] == ["gone", "paris", "1 of 2 attempts"]
    assert list(servers(broker, "--exclude", "g*")["paris"]["clients"]) == ["web1", "web2"]
    row = servers(broker, "gone")["paris"]["clients"]["gone"]
    assert (row["state"], row["last_good"]) == ("removed", gone[1]["timestamp"])


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_report_without_any_client_is_no_success(broker, form):
    result = broker.cli("report", "--only", "wbe1", *form)
    assert (result.returncode, "the report is empty" in result.stderr) == (1, True)
    result = broker.cli("report", "wbe1", *form)
    assert (result.returncode, 'no client named "wbe1"' in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--csv", "--html"], "only one of"),
        (["--since", "30"], "with its unit"),
        (["--since", "2026-02-30"], "does not exist"),
        (["--since", "2999-01-01"], "in the future"),
        (["paris/"], "cannot be empty"),
        (["--server", "lyon", "paris/web1"], "paris/web1 is not on --server lyon"),
    ],
)
def test_bad_usage_names_its_cause(broker, args, cause):
    result = broker.cli("report", *args)
    assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True)


def test_a_full_disk_is_no_success(broker):
    result = broker.cli("report", "--html", prefix=["sh", "-c", '"$@" >/dev/full', "sh"])
    assert result.returncode != 0
    assert "No space left" in result.stderr


@pytest.fixture
def hostile(paris):
    """Each text is a client's name, state, note, label and cause. Gives them as they are shown."""
    texts = {**{text: text for text in HOSTILE}, **UNPRINTABLE}
    paris.rows = [verdict(text, text, "warning", note=text, labels=[text]) for text in texts]
    tell(paris, *(failed(text, ago(1), text) for text in texts))
    return texts


def test_hostile_text_is_exact_in_json_and_escaped_in_the_table(broker, hostile):
    clients, table = servers(broker)["paris"]["clients"], report(broker)
    for text, shown in hostile.items():
        assert [clients[text]["cause"], *clients[text]["labels"]] == [text, text]
        assert f"{shown}: {shown}\n" in table


def test_hostile_text_starts_no_formula(broker, hostile):
    rows = sheet(broker, "--server=paris")
    for title in ("client", "state", "note", "labels", "cause"):
        cells = {re.sub("(^|;)'", r"\1", row[title]) for row in rows}
        assert cells == set(hostile.values())
    lines = report(broker, "--csv").splitlines()
    for delimiter in ",;\t":
        for cell in itertools.chain(*csv.reader(lines, delimiter=delimiter)):
            assert not cell.lstrip(' "').startswith(tuple("=+-@\uff1d")), delimiter


def test_hostile_text_adds_no_markup_and_the_page_loads_nothing(broker, paris, hostile):
    def vocabulary(page):
        return {
            (element.tag, name) for element in page.root.iter() for name in ["", *element.attrib]
        }

    page = Page(broker, "--exclude", "<script>x")
    assert "without <script>x" in page.text
    notes = {row[4] for row in page.table("problems")}
    for shown in hostile.values():
        assert page.row(shown).findtext("th/small") == shown
        assert " ".join(shown.split()) in notes
    paris.rows = [verdict("web1", "failed", "warning", labels=["x"])]
    tell(paris, failed("web1", ago(1)))
    plain = Page(broker, "--exclude", "x")
    assert vocabulary(page) == vocabulary(plain)
    assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]', plain.source)
    assert "default-src 'none'" in plain.source


def local(zone, *date):
    return datetime.datetime(*date, tzinfo=ZoneInfo(zone)).timestamp()


def test_the_calendar_marks_each_day_by_its_outcome(broker, paris):
    start = ago(8) // DAY * DAY
    day = [start + n * DAY for n in range(8)]
    good = [finished("web1", moment) for moment in (day[0], day[2] - 1, day[3], day[5])]
    tell(paris, *good, failed("web1", day[3] + 9), failed("web1", day[4]), gap(day[5], day[7]))
    page = Page(broker, "--since", time.strftime("%F", time.gmtime(start)))
    assert page.strip("web1").startswith("oo.^xo .")
    assert page.cells("web1", "gap") == {(5, 0), (6, 0)}


def test_a_long_calendar_has_weeks_of_local_days_across_changes_of_the_clocks(broker, paris):
    zone = "Europe/Paris"
    first = datetime.date.today() - datetime.timedelta(370)
    dates = [first + datetime.timedelta(n) for n in range(365)]
    early = [finished("web1", local(zone, *date.timetuple()[:3])) for date in dates[::2]]
    late = [finished("web1", local(zone, *date.timetuple()[:3], 23, 59)) for date in dates[::2]]
    tell(paris, *early, *late)
    page = Page(broker, "--since", first, zone=zone)
    assert page.cells("web1", "good") == {divmod(first.weekday() + n, 7) for n in range(0, 365, 2)}


def test_a_period_too_long_to_draw_says_so_and_is_counted_in_full(broker, paris):
    tell(paris, finished("web1", ago(900)), finished("web1", ago(1)))
    page = Page(broker, "--since", "1970-01-01")
    assert "show its last 420 days" in page.text
    assert (text_of(page.row("web1")[3]), len(page.cells("web1", "good"))) == ("2", 1)


def test_the_charts_rise_with_size_and_duration(broker, paris):
    paris.rows.pop()
    tell(paris, finished("web1", ago(2), 2**30, 900), finished("web1", ago(1), 2**32, 3600))
    _, size, duration = Page(broker, "--server=paris").root.iter("figure")

    def heights(figure, kind):
        """In hundredths of the axis."""
        steps = re.findall(r"V([\d.]+)", figure.find(f".//path[@class='{kind}']").get("d"))
        return [108 - float(y) for y, _ in itertools.groupby(steps)]

    assert [label.text for label in size.iter("text")][:3] == ["0", "2.0 GiB", "4.0 GiB"]
    assert [label.text for label in duration.iter("text")][:3] == ["0", "30m", "1h"]
    assert (heights(size, "area"), heights(duration, "durations")) == ([25, 100, 0], [25, 100])


def test_a_page_of_1000_clients_is_small_and_leads_to_those_in_trouble(broker, paris):
    names = [f"host{n:03d}" for n in range(1000)]
    paris.rows = [verdict(name) for name in names]
    paris.rows[700] = verdict("host700", "failed", "warning")
    paris.rows[900] = verdict("host900", "old", "critical")
    backups = [finished(name, ago(n + 0.1)) for n in range(30) for name in names]
    failures = [failed(name, ago(1)) for name in [*names[:12], "host011"]]
    tell(paris, *backups, *failures)
    page = Page(broker)
    assert len(page.source) < 1_500_000
    assert [row[0] for row in page.table("problems")] == ["host900", "host700"]
    assert [row[0] for row in page.table("failures")] == ["host011", *names[:9]]
    assert "the worst 10 of the 12 clients" in page.text
    for link in page.root.iter("a"):
        (target,) = page.root.findall(f".//*[@id='{link.get('href')[1:]}']")
        assert text_of(target).startswith(link.text)
    kept = [tr for tr in page.root.findall(".//tr[@id]") if tr.get("class") != "untroubled"]
    assert [tr.findtext("th/bdi") for tr in kept] == [*names[:12], "host700", "host900"]
