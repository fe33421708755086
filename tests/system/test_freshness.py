"""What real burp's changes look like to callers while its children never get a second of rest."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lab.burp import Lab
from lab.host import children_of, command_of, wait_for
from lab.library import Client

PROMISED = 15
MAX_AGE = 2
STEADY = [f"client{number:04d}" for number in range(8)]


def finished_backups(listing):
    """Each client in a reply to `c:`, and the number of its newest finished backup, or 0."""
    return {
        row["name"]: max(
            (b["number"] for b in row["backups"] if not {"working", "finishing"} & {*b["flags"]}),
            default=0,
        )
        for row in listing["clients"]
    }


class Audience:
    """Callers who keep all of a broker's children at work, and watch its list of clients.

    Any failed request fails the test, as does a listed client that can't be found or browsed.
    """

    def __init__(self, broker):
        self.broker = broker
        self.sightings = []  # (when `c:` was asked, its finished_backups)
        self._over = threading.Event()
        self._threads = ThreadPoolExecutor()
        self._runs = [self._threads.submit(self._repeat, step) for step in (self._ask, self._watch)]

    def _repeat(self, step):
        with Client(self.broker.admin, timeout=60) as client:
            while not self._over.wait(0.2):
                step(client)

    def _ask(self, client):
        for reply in client.set(max_age=0).batch(f"c:{name}" for name in STEADY):
            assert reply.status == "ok", reply.message

    def _watch(self, client):
        asked_at = time.monotonic()
        seen = finished_backups(client.set(max_age=MAX_AGE).query("c:").json())
        self.sightings.append((asked_at, seen))
        if "newcomer" in seen:
            queries = ["c:newcomer", "c:newcomer:b:1", "c:newcomer:b:1:p:"]
            for reply in client.set(max_age=0).batch(queries):
                assert reply.status == "ok", reply.message

    def _next(self, what, wanted):
        def find():
            for run in self._runs:
                if run.done():
                    run.result()
            return next((sighting for sighting in self.sightings if wanted(*sighting)), None)

        return wait_for(what, find)

    def await_list(self, since):
        self._next("a list", lambda asked_at, _: asked_at > since)

    def expect(self, shows, since, within=PROMISED):
        """Time counts until a request is made, so a slow answer is not taken for a stale one."""
        asked_at, seen = self._next(
            "the change", lambda at, seen: at > since + within or (at > since and shows(seen))
        )
        assert shows(seen), f"pool {self.broker.settings['pool']}: {asked_at - since:.1f} s old"

    def history(self, name):
        """Each state in which the client has been seen, in order. None is absence."""
        states = [seen.get(name) for _, seen in self.sightings]
        return [state for n, state in enumerate(states) if n == 0 or state != states[n - 1]]

    def close(self):
        self._over.set()
        self._threads.shutdown()
        for run in self._runs:
            run.result()


@pytest.fixture
def lab(request):
    with Lab(**getattr(request, "param", {})) as lab:
        lab.fleet(len(STEADY), 1)
        lab.restart()
        yield lab


@pytest.fixture
def gather(lab, stack):
    """Gives an audience for each size of pool, once each has seen the list."""
    with contextlib.ExitStack() as exits:

        def gather(pools, **settings):
            settings.update(lab.worker_settings)
            brokers = [stack.broker(pool=pool, **settings) for pool in pools]
            audiences = [exits.enter_context(contextlib.closing(Audience(b))) for b in brokers]
            for audience in audiences:
                audience.await_list(since=0)
            return audiences

        yield gather


def primary_of(broker):
    """It is the child that writes most while `c:` is asked over and over."""

    def writes(pid):
        return int(Path(f"/proc/{pid}/io").read_text().partition("syscw:")[2].split()[0])

    before = {pid: writes(pid) for pid in broker.burp_pids() if command_of(pid)}
    with Client(broker.admin, max_age=0) as client:
        for _ in range(30):
            assert client.query("c:").status == "ok"
    return max(before, key=lambda pid: writes(pid) - before[pid])


def kill_primary(broker):
    os.kill(primary_of(broker), signal.SIGKILL)


def test_changes_show_in_time_and_stay_even_if_the_listing_child_is_killed(lab, gather):
    lab.clone("seed", "leaver", 1)
    audiences = bereaved, *_ = gather([3, 1, 2])
    bereaved.broker.wait_ready()

    lab.clone("seed", "newcomer", 1)
    (lab.dir / "clients/leaver").unlink()
    changed_at = time.monotonic()
    for audience in audiences:
        audience.expect(lambda seen: "newcomer" in seen and "leaver" not in seen, changed_at)
        if audience is bereaved:
            kill_primary(bereaved.broker)

    lab.backup("seed")
    changed_at = time.monotonic()
    for audience in audiences:
        audience.expect(lambda seen: seen["seed"] == 2, changed_at)
    kill_primary(bereaved.broker)
    bereaved.await_list(since=time.monotonic() + MAX_AGE)

    for audience in audiences:
        assert audience.history("newcomer") == [None, 1]
        assert audience.history("leaver") == [1, None]
        assert audience.history("seed") == [1, 2]


@pytest.fixture
def running(lab):
    """The names of clients whose backups outlast the test. Their counters keep off rescans."""
    names = [f"slow{number}" for number in range(4)]
    for name in names:
        lab.add_client(name)
        lab.throttle(name, 0.5)
        (lab.data / name / "noise").write_bytes(os.urandom(12 << 20))
    with contextlib.ExitStack() as exits:
        backups = [exits.enter_context(lab.running_client(name, "-a", "b")) for name in names]
        yield names
        assert [backup.poll() for backup in backups] == [None] * len(names)


def test_finished_backup_shows_in_time_while_others_keep_running(lab, running, gather):
    audiences = gather([1, 3])
    lab.backup("seed")
    changed_at = time.monotonic()
    for audience in audiences:
        audience.expect(lambda seen: seen["seed"] == 2, changed_at)
        assert audience.history("seed") == [1, 2]

    with Client(audiences[0].broker.admin) as client:
        rows = client.query("c:").json()["clients"]
    assert {row["name"] for row in rows if row["run_status"] == "running"} >= {*running}


def test_client_that_one_child_has_shown_is_known_to_the_methods(lab, running, stack):
    broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
    primary = primary_of(broker)
    lab.clone("seed", "newcomer", 1)
    (other,) = {*broker.burp_pids()} - {primary}
    os.kill(other, signal.SIGKILL)
    with Client(broker.admin, max_age=0) as client:
        wait_for("a child to know it", lambda: client.query("c:newcomer").status == "ok")
        reply = client.drain(client.set(max_age=60).submit_stream("health", "newcomer"))
        assert reply.status == "ok", reply.message
        assert "newcomer" in finished_backups(client.set(max_age=0).query("c:").json())


def test_client_is_refused_only_by_a_list_that_is_newer_than_the_request(lab, stack):
    broker = stack.broker(pool=2, **lab.worker_settings).wait_ready()
    broker.wait_for_metrics(inventory_unread=0)
    with Client(broker.admin, max_age=60) as client:
        assert client.drain(client.submit_stream("health", "seed")).status == "ok"
        before = broker.metrics()["burp_queries"]
        for _ in range(10):
            assert client.drain(client.submit_stream("health", "nobody")).status == "not_found"
    assert broker.metrics()["burp_queries"] >= before + 5  # a poll may stand in for some


@pytest.mark.parametrize(
    "lab",
    [{"restore_client": None, "max_status_children": 1 + 2}],
    ids=["no-spare-slot"],
    indirect=True,
)
def test_replacing_children_fails_nothing_and_shows_a_withdrawn_permission(lab, gather):
    # No rescan notices a change to an included file.
    permit = lab.dir / "permit"
    permit.write_text("restore_client = monitor\n")
    (lab.dir / "clients/seed").write_text(f"password = lab\n. {permit}\n")
    for name in STEADY:
        (lab.dir / "clients" / name).write_text("password = lab\nrestore_client = monitor\n")
    audiences = gather([1, 2], child_lifetime=2)
    workers = {a.broker.worker_pid(): a.broker.settings["pool"] for a in audiences}

    def monitors():
        found = set()
        for worker, pool in workers.items():
            pids = [pid for pid in children_of(worker) if "-a" in command_of(pid)]
            assert len(pids) <= pool
            found.update(pids)
        time.sleep(0.05)
        return found

    permit.write_text("")
    old = monitors()
    wait_for("every child to be replaced", lambda: not old & monitors())
    replaced_at = time.monotonic()
    for audience in audiences:
        audience.expect(lambda seen: "seed" not in seen, replaced_at, within=MAX_AGE)
        with Client(audience.broker.admin, max_age=0) as client:
            assert client.query("c:seed:b:1:p:").status == "not_found"
        assert audience.history("seed") == [1, None]
