"""The alert rules, under `promtool test rules`. Each series has one value a minute."""

import json
import re

import pytest
from lab.prometheus import RULES, promtool

TARGET = 'job="burpmq",instance="here"'
SERVER = f'{TARGET},server="paris"'
UP, BROKER_UP = f"up{{{TARGET}}}", f"burpmq_broker_up{{{TARGET}}}"
SERVER_UP, CLIENTS = f"burp_up{{{SERVER}}}", f"burp_clients{{{SERVER}}}"
UNSELECTED = f"burpmq_clients_unselected{{{SERVER}}}"
READY, UNSAVED = f"burpmq_children_ready{{{SERVER}}}", f"burpmq_data_unsaved{{{SERVER}}}"
SEVERITY = f'burpmq_client_severity{{{SERVER},name="web"}}'
ABSENT, MINUTES = "stale", 70

WELL = {UP: 1, BROKER_UP: 1, SERVER_UP: 1, CLIENTS: 2, UNSELECTED: 0, SEVERITY: 0, UNSAVED: 0}
WELL |= {READY: 5, f"burpmq_children_wanted{{{SERVER}}}": 5}
WELL |= {f'burpmq_client_severity{{{SERVER},name="db"}}': 0}

# The alert, its `for`, and the series and value that raise it
OUTAGES = [
    ("BurpmqExporterDown", 5, UP, 0),
    ("BurpmqBrokerDown", 5, BROKER_UP, 0),
    ("BurpmqNoServers", 5, SERVER_UP, ABSENT),
    ("BurpServerDown", 5, SERVER_UP, 0),
]
FINDINGS = [
    ("BurpNoClients", 15, CLIENTS, 0),
    ("BurpBackupCritical", 15, SEVERITY, 2),
    ("BurpBackupWarning", 15, SEVERITY, 1),
    ("BurpBackupWarning", 15, SEVERITY, 3),
    ("BurpmqPoolShort", 15, READY, 4),
    ("BurpmqDataUnsaved", 15, UNSAVED, 1),
]


@pytest.fixture
def expect(tmp_path):
    """Checks that each alert fires in exactly its range of minutes, and that no other ever does.

    `changes` gives a series' value for each minute. The other series are those of a healthy site.
    """

    def check(changes, **firing):
        values = {series: [value] * MINUTES for series, value in WELL.items()} | changes
        test = {
            "interval": "1m",
            "input_series": [
                {"series": series, "values": " ".join(map(str, minutes))}
                for series, minutes in values.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": f"{minute}m",
                    "exp_samples": [
                        {"labels": f'{{alertname="{alert}"}}', "value": 1}
                        for alert, minutes in firing.items()
                        if minute in minutes
                    ],
                }
                for minute in range(MINUTES)
            ],
        }
        file = tmp_path / "test.yml"
        file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
        promtool("test", "rules", file)

    return check


def during(minutes, value, otherwise):
    return [value if minute in minutes else otherwise for minute in range(MINUTES)]


def test_the_rules_are_valid_and_each_is_tested():
    promtool("check", "rules", RULES)
    tested = {alert for alert, *_ in OUTAGES + FINDINGS}
    assert tested == set(re.findall(r"alert: (\w+)", RULES.read_text()))


@pytest.mark.parametrize(("alert", "wait", "series", "bad"), OUTAGES + FINDINGS)
def test_alert_fires_when_its_trouble_lasts_and_ends_with_it(expect, alert, wait, series, bad):
    expect({series: during(range(20, 50), bad, WELL[series])}, **{alert: range(20 + wait, 50)})


@pytest.mark.parametrize(("alert", "wait", "series", "bad"), FINDINGS)
def test_alert_outlasts_a_survey_that_fails_every_12_minutes(expect, alert, wait, series, bad):
    failed = [minute for minute in range(MINUTES) if minute % 12 >= 10]
    changes = {name: during(failed, ABSENT, value) for name, value in WELL.items()}
    changes |= {UP: [1] * MINUTES, BROKER_UP: during(failed, 0, 1), SERVER_UP: during(failed, 0, 1)}
    expect(changes | {series: during(failed, ABSENT, bad)}, **{alert: range(wait, MINUTES)})


def test_critical_client_that_is_unknown_every_12_minutes_stays_critical(expect):
    unknown = range(11, MINUTES, 12)
    expect({SEVERITY: during(unknown, 3, 2)}, BurpBackupCritical=range(15, MINUTES))


def test_warning_lasts_until_the_critical_alert_takes_over(expect):
    expect(
        {SEVERITY: during(range(30), 1, 2)},
        BurpBackupWarning=range(15, 45),
        BurpBackupCritical=range(45, MINUTES),
    )


def test_alert_for_a_client_that_is_removed_ends(expect):
    expect({SEVERITY: during(range(30), 2, ABSENT)}, BurpBackupCritical=range(15, 40))


def test_server_whose_clients_are_all_filtered_out_raises_nothing(expect):
    expect({CLIENTS: [0] * MINUTES, UNSELECTED: [2] * MINUTES})
