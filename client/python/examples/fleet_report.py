"""A celery application that reports on every client of every server, as `burpmq check` judges it.

export BURPMQ_CREDS=client.creds REDIS_URL=redis://localhost
celery -A fleet_report worker &
python fleet_report.py
"""

from __future__ import annotations

import json
import os
from typing import Any

import burpmq
from celery import Celery

Row = dict[str, Any]

SEVERITIES = ["ok", "warning", "unknown", "critical"]

app = Celery("fleet_report", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

# It is made before celery forks, and each process connects when it first asks.
burp = burpmq.Client(priority="background")


def describe(health: burpmq.Health) -> Row:
    row: Row = {
        "server": health.server,
        "client": health.name,
        "state": health.state,
        "severity": health.severity,
        "note": health.note,
    }
    if last := health.last_backup:
        row.update(backup=last.number, ended=last.end.isoformat(), files=last.files, size=last.size)
    return row


@app.task(
    autoretry_for=(burpmq.Unavailable, burpmq.Busy, burpmq.Timeout),
    retry_backoff=True,
    retry_backoff_max=60,
    max_retries=15,
)
def report() -> Row:
    """It retries while the broker is down. A burp server that is down is a row of the report."""
    rows = [describe(health) for health in burp.health()]
    return {
        "severity": max((row["severity"] for row in rows), key=SEVERITIES.index),
        "clients": rows,
        "size": sum(row.get("size") or 0 for row in rows),
    }


if __name__ == "__main__":
    print(json.dumps(report.delay().get(), indent=2))
