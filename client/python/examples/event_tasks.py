"""A celery application that starts a task for each event. Any part of it may be killed at any time.

export BURPMQ_CREDS=client.creds REDIS_URL=redis://localhost
celery -A event_tasks worker &
python event_tasks.py
"""

from __future__ import annotations

import json
import os
from datetime import datetime, timedelta, timezone
from typing import Any

import burpmq
import redis
from celery import Celery

CURSOR, SINCE, HISTORY = "burpmq:cursor", "burpmq:since", "burpmq:history"
REMEMBER = timedelta(days=30)  # longer than the follower or a task may be held up

app = Celery("event_tasks", broker=os.environ["REDIS_URL"])
store = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


@app.task(
    acks_late=True,  # with the next line, a task whose process dies is run again
    reject_on_worker_lost=True,
    autoretry_for=(redis.ConnectionError, redis.TimeoutError),
    retry_backoff=True,
    max_retries=None,
)
def handle(event: dict[str, Any]) -> None:
    """Adds the event to a list, once, however often it runs.

    The work and the note that it is done are one transaction. For work outside redis, make the
    event's id a unique key there.
    """
    done = f"burpmq:done:{event['id']}"

    def add_once(transaction: Any) -> None:
        if not transaction.exists(done):
            transaction.multi()
            transaction.rpush(HISTORY, json.dumps(event))
            transaction.set(done, 1, ex=REMEMBER)

    store.transaction(add_once, done)


def follow() -> None:
    # There is no cursor until the first event, so a restart before that needs the time.
    store.setnx(SINCE, datetime.now(timezone.utc).isoformat())
    since, cursor = datetime.fromisoformat(store.get(SINCE)), store.get(CURSOR)

    with burpmq.Client() as burp:
        for event in burp.events(follow=True, since=since, cursor=cursor):
            names = "id", "server", "client", "type", "backup", "note"
            row = {name: getattr(event, name) for name in names}
            handle.delay({**row, "time": event.time.isoformat()})
            store.set(CURSOR, event.cursor)  # only now: a crash repeats the event, and loses none


if __name__ == "__main__":
    follow()
