"""A celery application that reports on the latest backup of every client of every server.

export BURPMQ_CREDS=client.creds REDIS_URL=redis://localhost
celery -A fleet_report worker &
python fleet_report.py
"""

from __future__ import annotations

import json
import os
from typing import Any

import burpmq
from celery import Celery, Task, chord

Row = dict[str, Any]

app = Celery("fleet_report", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])

# It is made before celery forks, and each process connects when it first asks.
burp = burpmq.Client(os.environ["BURPMQ_CREDS"], priority="background")

RETRY = {
    "autoretry_for": (burpmq.Unavailable, burpmq.Busy, burpmq.Timeout),
    "retry_backoff": True,
    "retry_backoff_max": 60,
    "max_retries": 15,
}


@app.task(bind=True, **RETRY)
def report(self: Task) -> Any:
    """A server that is down is waited for, and never left out."""
    rows = [
        describe.s(server.name, client.name, client.latest and client.latest.number)
        for server in burp.servers()
        for client in burp.clients(server=server.name)
    ]
    return self.replace(chord(rows, gather.s()))


@app.task(**RETRY)
def describe(server: str, client: str, number: int | None) -> Row:
    row = {"server": server, "client": client, "backup": number}
    if number is None:
        return {**row, "problem": "it has no backup"}
    try:
        stats = burp.backup_stats(client, number, server=server)
    except (burpmq.NotFound, burpmq.BadQuery, burpmq.BurpError) as error:
        return {**row, "problem": str(error)}
    return {**row, "ended": stats.end.isoformat(), "files": stats.files, "size": stats.size}


@app.task
def gather(rows: list[Row]) -> Row:
    return {"clients": rows, "size": sum(row.get("size", 0) for row in rows)}


if __name__ == "__main__":
    print(json.dumps(report.delay().get(), indent=2))
