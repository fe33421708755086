"""Events at 100 clients: how soon they come, what followers cost, and a run with random kills."""

from __future__ import annotations

import contextlib
import json
import random
import statistics
import subprocess
import time
from collections.abc import Iterator

from lab import event_chaos
from lab.burp import Lab
from lab.gauges import cpu_seconds, cpu_seconds_with_forks, megabytes
from lab.host import BUILD, wait_for
from lab.journal import Follower, read, told
from lab.library import Client
from lab.stack import Broker, Stack

from bench.figure import Figure
from bench.tools import scratch_stack, wait_for_inventory

CLIENTS, BACKUPS, FOLLOWERS, QUIET_SECONDS, KILL_SECONDS = 100, 15, 1000, 30, 300


def delays(lab: Lab, broker: Broker, backups: int) -> list[float]:
    """From the moment that burp's server has finished a backup until the command prints that."""
    command = [BUILD / "bin/burpmq", "--creds", broker.admin, "events", "--follow", "--json"]
    options = ["seed", "--type=backup_finished"]
    chance, seconds = random.Random(1), []
    with subprocess.Popen([*map(str, command), *options], stdout=subprocess.PIPE) as follower:
        assert follower.stdout
        for _ in range(backups):
            time.sleep(chance.uniform(5, 7))  # so that none starts in step with the worker's polls
            lab.backup("seed")
            ended = time.perf_counter()
            assert json.loads(follower.stdout.readline())["type"] == "backup_finished"
            seconds.append(time.perf_counter() - ended)
        follower.terminate()
    return seconds


def take_all(followers: list[Follower], seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for follower in followers:
            follower.take()
        time.sleep(0.5)


def quiet_cost(lab: Lab, broker: Broker, followers: list[Follower]) -> tuple[float, ...]:
    """Queries to burp each second, and the percent of a core that burp's server and ours take."""

    def counts() -> list[float]:
        metrics = broker.metrics()
        return [
            metrics["burp_queries"] + metrics["upkeep_queries"],
            100 * cpu_seconds_with_forks(lab.server.pid),
            100 * (cpu_seconds(broker.pid) + cpu_seconds(broker.worker_pid() or 0)),
        ]

    before = counts()
    take_all(followers, QUIET_SECONDS)
    return tuple((end - start) / QUIET_SECONDS for start, end in zip(before, counts()))


def crowd(lab: Lab, broker: Broker) -> Iterator[Figure]:
    alone = quiet_cost(lab, broker, [])
    before = broker.metrics()["burp_queries"]
    with contextlib.ExitStack() as exits:
        clients = [exits.enter_context(Client(broker.admin)) for _ in range(FOLLOWERS // 10)]
        followers = [Follower(client) for client in clients for _ in range(10)]
        together = quiet_cost(lab, broker, followers)
        lab.backup("seed")
        ended = time.perf_counter()
        wait_for("all", lambda: all(told(each.take(), "backup_finished") for each in followers))
        last = time.perf_counter() - ended
        asked = broker.metrics()["burp_queries"] - before
    yield Figure("Queries to burp for 1,000 followers", asked, "", at_most=0)
    what = "The worker's own queries meanwhile, each second"
    yield Figure(what, together[0], "", "with no follower", alone[0], at_most=1.1, cost=True)
    what = "burp's server meanwhile, of a core"
    yield Figure(what, together[1], "%", "with no follower", alone[1], cost=True)
    yield Figure("The broker and the worker meanwhile, of a core", together[2], "%")
    yield Figure("A backup's end has reached all 1,000", last, "s")


def churn(lab: Lab, follower: Follower, rounds: int) -> list[str]:
    """Adds and removes 1,000 clients again and again. Returns the ids of the events."""
    files = [lab.dir / f"clients/extra{number:04d}" for number in range(1000)]
    ids = []
    for _ in range(rounds):
        follower.rows.clear()
        for file in files:
            file.write_text("password = lab\n")
        wait_for("them", lambda: len(told(follower.take(), "client_added")) == len(files))
        for file in files:
            file.unlink()
        wait_for("them", lambda: len(told(follower.take(), "client_removed")) == len(files))
        ids += ids_of(follower)
    return ids


def ids_of(follower: Follower) -> list[str]:
    return [row["id"] for row in follower.take() if "id" in row]


def stall(lab: Lab, broker: Broker, stack: Stack) -> Iterator[Figure]:
    def memory() -> float:
        return megabytes(broker.pid, "VmRSS") + megabytes(broker.worker_pid() or 0, "VmRSS")

    reader = Follower(stack.client(broker.admin))
    stalled = Follower(stack.client(broker.admin, timeout=3600))
    ids = churn(lab, reader, 3)  # more than its stream's window holds
    early, before = len(ids), memory()
    ids += churn(lab, reader, 7)
    what = f"One follower stalls: the broker's and worker's memory, {len(ids):,} events later"
    yield Figure(what, memory(), "MB", f"after {early:,}", before, at_most=1.1, cost=True)
    what = "A backup's end reaches another meanwhile: median"
    yield Figure(what, statistics.median(delays(lab, broker, 5)), "s", at_most=3)
    wait_for("it to catch up", lambda: told(stalled.take(), "backup_finished"))
    missing = len(set(ids) - set(ids_of(stalled)))
    yield Figure("Events that the stalled one lacks once it reads again", missing, "", at_most=0)


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        lab.fleet(CLIENTS, 30)
        broker = stack.broker(pool=4, **lab.worker_settings)
        wait_for_inventory(broker.wait_ready())
        # So that the worker has no old backups' figures left to read.
        read(stack.client(broker.admin), since=0, recap=True)
        seconds = delays(lab, broker, BACKUPS)
        what = "A backup's end reaches `burpmq events --follow`"
        yield Figure(f"{what}: median", statistics.median(seconds), "s", at_most=3)
        yield Figure(f"The slowest of {BACKUPS}", max(seconds), "s")
        yield from crowd(lab, broker)
        yield from stall(lab, broker, stack)
    with scratch_stack() as stack:
        outcome = event_chaos.run(stack, random.randrange(1000), KILL_SECONDS)
    deeds, kills = sum(outcome.deeds.values()), sum(outcome.kills.values())
    yield Figure(
        f"Wrong or missing, of {deeds} events through {kills} kills",
        len(outcome.wrong),
        "",
        at_most=0,
    )
    yield Figure(f"Starts and failures missed inside the {outcome.gaps} gaps", outcome.excused, "")
