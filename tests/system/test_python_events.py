"""The Python package's `events`, blocking and async, on real backups at two sites."""

import asyncio
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import burpmq
import pytest
from burpmq import _events
from lab.burp import Lab
from lab.failures import exceed_quota
from lab.host import wait_for
from lab.scripted_broker import ScriptedBroker, write_credentials
from lab.stack import Stack

ENDS = ["backup_finished", "backup_failed"]


def blocking_events(credentials, *args, **options):
    with burpmq.Client(credentials) as client:
        yield from client.events(*args, **options)


def async_events(credentials, *args, **options):
    """Like a blocking iterator, its loop runs only while the test waits for an event."""
    client, loop = burpmq.AsyncClient(credentials), asyncio.new_event_loop()
    events = client.events(*args, **options)
    try:
        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield loop.run_until_complete(events.__anext__())
    finally:
        loop.run_until_complete(events.aclose())
        client.close()
        loop.close()


@pytest.fixture(params=[blocking_events, async_events])
def events(request):
    return request.param


def brief(events):
    return [(each.server, each.client, each.type, each.backup) for each in events]


def until(events, seen, wanted):
    """Adds events to `seen` until it has one whose `brief` is `wanted`."""
    while wanted not in brief(seen):
        seen.append(next(events))


@contextlib.contextmanager
def two_sites(directory):
    """paris has the client `web`, and lyon has `db`. Both workers are watching."""
    with Lab() as paris, Lab() as lyon, Stack(directory) as stack:
        broker, workers = stack.broker(pool=0), {}
        for server, lab, name in [("paris", paris, "web"), ("lyon", lyon, "db")]:
            lab.add_client(name)
            (lab.data / name / "file").write_text("hello\n")
            key = broker.add_key(server, "worker", [server])
            workers[server] = stack.worker(key, pool=1, server=server, **lab.worker_settings)
        with burpmq.Client(broker.wait_ready(1, "paris").wait_ready(1, "lyon").admin) as client:
            client.health()
            yield SimpleNamespace(
                paris=paris, lyon=lyon, broker=broker, workers=workers, client=client, stack=stack
            )


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """web has had a backup, and db has failed one. `followed` is what a follower saw of those."""
    with two_sites(tmp_path_factory.mktemp("sites")) as sites:
        with contextlib.closing(sites.client.events(follow=True, types=ENDS)) as follower:
            sites.paris.backup("web")
            exceed_quota(sites.lyon, "db")
            ends = (each for each in follower if each.type != "gap")
            sites.followed = [next(ends), next(ends)]
        yield sites


class TestHistory:
    def test_every_server_is_read_and_gives_what_a_follower_saw(self, sites, events):
        history = list(events(sites.broker.admin, types=ENDS))
        assert sorted(brief(history)) == [
            ("lyon", "db", "backup_failed", 1),
            ("paris", "web", "backup_finished", 1),
        ]
        assert set(history) == set(sites.followed)

    def test_a_record_has_the_figures_or_the_cause(self, sites):
        failed, finished = sorted(sites.followed, key=lambda each: each.server)
        [backup] = sites.client.backups("web", server="paris")
        stats = sites.client.backup_stats("web", 1, server="paris")
        assert (finished.backup_time, finished.duration) == (backup.time, stats.duration)
        assert (finished.files, finished.size, finished.warnings) == (1, 6, 0)
        assert finished.received == stats.received > 0
        assert backup.time <= finished.time <= datetime.now(timezone.utc)
        assert (failed.note, failed.files, failed.state) == ("Hard quota exceeded", None, None)

        def verdicts():
            changes = sites.client.events("web", types=["health_changed"])
            return [each for each in changes if each.state == "good"]

        [good] = wait_for("web's verdict", verdicts)
        assert (good.severity, good.previous in ("never", "running")) == ("ok", True)

    def test_each_cursor_goes_on_with_just_the_rest_of_every_server(self, sites, events):
        types = ["backup_started", *ENDS]
        history = list(events(sites.broker.admin, types=types))
        assert len(history) >= 2
        for count, event in enumerate(history, 1):
            saved = f"\ufeff{event.cursor} \r\n"
            assert list(events(sites.broker.admin, types=types, cursor=saved)) == history[count:]

    def test_a_cursor_from_one_server_leaves_all_of_another_to_follow(self, sites, events):
        [web] = events(sites.broker.admin, types=ENDS, server="paris")
        follower = events(sites.broker.admin, types=ENDS, cursor=web.cursor, follow=True)
        assert brief([next(follower)]) == [("lyon", "db", "backup_failed", 1)]

    def test_client_server_key_and_since_choose_the_events(self, sites):
        def clients(credentials=sites.broker.admin, **options):
            found = blocking_events(credentials, types=ENDS, **options)
            return {each.client or each.type for each in found}

        assert clients(client="db") == {"db"}
        assert clients(client="nobody") == set()
        assert clients(server="paris") == {"web"}
        assert clients(sites.broker.add_key("limited", servers=["lyon"])) == {"db"}
        assert clients(since=timedelta(days=1)) == {"gap", "web", "db"}
        last = time.time()
        wait_for("the next second", lambda: int(time.time()) > last)
        assert clients(since=datetime.now()) == set()

    def test_a_gap_says_when_nobody_watched(self, sites):
        since = datetime(2020, 1, 1, tzinfo=timezone.utc)
        gap = next(sites.client.events(since=since, server="paris"))
        assert (gap.type, gap.since, gap.client) == ("gap", since, None)

    @pytest.mark.parametrize("follow", [False, True])
    def test_what_the_worker_or_broker_refuses_is_raised(self, sites, follow):
        with pytest.raises(burpmq.BadQuery, match="backup_done"):
            next(sites.client.events(types=["backup_done"], follow=follow))
        key = sites.broker.add_key(f"lyon-{follow}", servers=["lyon"])
        with pytest.raises(burpmq.Denied):
            next(blocking_events(key, server="paris", follow=follow))

    def test_a_follower_ends_when_its_key_is_revoked(self, sites):
        key = sites.broker.add_key("revoked")
        follower = blocking_events(key, follow=True, since=timedelta(days=1))
        next(follower)
        sites.broker.revoke_key("revoked")
        with pytest.raises(burpmq.Denied):
            list(follower)

    def test_closing_an_async_client_ends_its_follower(self, sites):
        async def main():
            client = burpmq.AsyncClient(sites.broker.admin)
            with pytest.raises(burpmq.Cancelled):  # noqa: PT012
                async for _ in client.events(follow=True, since=timedelta(days=1)):
                    client.close()

        asyncio.run(main())


def test_a_follower_outlives_a_broker_and_a_worker_and_misses_nothing(tmp_path, monkeypatch):
    with two_sites(tmp_path) as sites:
        types = [*ENDS, "server_down", "server_up"]
        follower = sites.client.events(follow=True, types=types)
        sites.paris.backup("web")
        until(follower, seen := [], ("paris", "web", "backup_finished", 1))

        sites.workers["lyon"].kill()
        sites.broker.kill()
        sites.lyon.backup("db")
        sites.paris.backup("web")
        sites.broker.start().wait_ready(1, "paris")
        with monkeypatch.context() as patch:
            patch.setattr(_events, "DOWN_AFTER", 1)
            until(follower, seen, ("lyon", None, "server_down", None))

        history = sites.client.events(types=ENDS)
        assert next(history).server == "paris"
        with pytest.raises(burpmq.Unavailable, match=r"^the events of lyon are incomplete"):
            list(history)

        follower.close()
        sites.workers["lyon"].start()
        follower = async_events(
            sites.broker.admin, follow=True, types=types, cursor=seen[-1].cursor
        )
        with contextlib.closing(follower):
            until(follower, seen, ("lyon", "db", "backup_finished", 1))
            until(follower, seen, ("paris", "web", "backup_finished", 2))

    def of(server):
        return [(each.type, each.backup) for each in seen if each.server == server]

    assert [backup for kind, backup in of("paris") if kind in ENDS] == [1, 2]
    assert [kind for kind, _ in of("lyon") if kind != "gap"] == [
        "server_down",
        "server_up",
        "backup_finished",
    ]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"client": ""}, burpmq.BadQuery, "empty"),
        ({"since": "30d"}, TypeError, "since must be a datetime"),
        ({"since": timedelta(days=-1)}, ValueError, "in the future"),
        ({"types": "backup_failed"}, TypeError, "takes a list"),
        ({"types": []}, ValueError, "one or more"),
        ({"types": ["gap,server_up"]}, ValueError, "names such as"),
        ({"cursor": b"1:,paris:a:"}, TypeError, "not bytes"),
        ({"cursor": ""}, ValueError, "not the cursor of an Event"),
        ({"cursor": "1:,paris:1-5f1c"}, ValueError, "cut short"),
        ({"cursor": "2:whatever"}, ValueError, "upgrade"),
    ],
)
def test_a_wrong_argument_is_refused_by_the_call_itself(tmp_path, arguments, error, cause):
    with ScriptedBroker() as broker, pytest.raises(error, match=cause):
        burpmq.Client(write_credentials(tmp_path / "creds", broker)).events(**arguments)


class TestScripted:
    """What real workers can't be made to do at a chosen moment."""

    @pytest.fixture
    def play(self, tmp_path, events, monkeypatch):
        """Runs a broker's script in another thread, and gives an iterator that asks that broker."""
        monkeypatch.setattr(_events, "RETRY_EVERY", 0.05)
        with ScriptedBroker() as broker, ThreadPoolExecutor(1) as thread:
            credentials, scripts = write_credentials(tmp_path / "creds", broker), []

            def play(script, **options):
                scripts.append(thread.submit(lambda: broker.welcome() and script(broker)))
                return events(credentials, **options)

            yield play
            scripts[0].result()

    @staticmethod
    def rows(server, *numbers, worker="a"):
        """Event N has the id, the time and the backup N."""
        common = {"server": server, "client": "web", "type": "backup_started", "note": ""}
        own = ({"id": f"{n}", "time": n, "backup": n, "cursor": f"{worker}-{n}"} for n in numbers)
        return "".join(json.dumps({**common, **row}) + "\n" for row in own).encode()

    @staticmethod
    def list_servers(broker, *names):
        rows = [
            {"name": name, "workers": 1, "children_ready": 1, "problem": None} for name in names
        ]
        broker.reply(broker.receive("status"), json.dumps({"servers": rows}).encode())

    def test_history_is_merged_in_order_of_time(self, play):
        def script(broker):
            self.list_servers(broker, "lyon", "paris")
            for numbers in [(1, 4, 5), (2, 3, 6)]:
                call = broker.receive("call")
                broker.chunk(call, self.rows(call["server"], *numbers))
                broker.reply(call, b"")

        assert [each.backup for each in play(script)] == [1, 2, 3, 4, 5, 6]

    @pytest.mark.parametrize("follow", [False, True])
    def test_a_lost_stream_goes_on_from_its_bookmark_and_repeats_are_dropped(self, play, follow):
        def script(broker):
            bookmark = b'{"cursor":"a-9","watched_until":9}\n'
            broker.chunk(call := broker.receive("call"), self.rows("paris", 1, 2) + bookmark)
            broker.refuse(call, "unavailable", "the worker was lost")
            call = broker.receive("call")
            broker.chunk(call, self.rows("paris", 1, 2, 3, worker="b"))
            assert json.loads(call["payload"])["cursor"] == "a-9"

        events = play(script, server="paris", follow=follow)
        assert [next(events).backup for _ in range(3)] == [1, 2, 3]

    def test_history_gives_up_on_a_stream_that_gets_no_further(self, play):
        def script(broker):
            for _ in range(2):
                broker.chunk(call := broker.receive("call"), self.rows("paris", 1))
                broker.refuse(call, "timeout", "stuck")

        events = play(script, server="paris")
        assert next(events).backup == 1
        with pytest.raises(burpmq.Timeout, match="paris are incomplete: stuck"):
            next(events)

    @pytest.mark.parametrize(
        ("until", "cause"), [(0, "never answered"), (86400, "since 1970-01-02")]
    )
    def test_history_is_incomplete_while_burp_is_down(self, play, until, cause):
        def script(broker):
            bookmark = b'{"cursor":"a-1","watched_until":%d}\n' % until
            broker.chunk(call := broker.receive("call"), self.rows("paris", 1) + bookmark)
            broker.reply(call, b"")

        events = play(script, server="paris")
        assert next(events).backup == 1
        with pytest.raises(burpmq.Unavailable, match=cause):
            next(events)

    def test_a_server_in_the_cursor_is_asked_though_the_broker_has_forgotten_it(self, play):
        def script(broker):
            self.list_servers(broker, "paris")
            broker.refuse(broker.receive("call"), "unavailable", "no such server")
            broker.reply(broker.receive("call"), b"")

        with pytest.raises(burpmq.Unavailable, match="lyon are incomplete"):
            next(play(script, cursor="1:,lyon:a-1:"))

    def test_a_server_that_appears_later_is_followed_from_the_start(self, play, monkeypatch):
        def script(broker):
            self.list_servers(broker, "paris")
            first = broker.receive("call")
            self.list_servers(broker, "lyon", "paris")
            second = broker.receive("call")
            broker.chunk(second, self.rows("lyon", 1))
            assert (second["server"], second["payload"]) == ("lyon", first["payload"])
            assert began <= json.loads(first["payload"])["since"] <= time.time()

        monkeypatch.setattr(_events, "LIST_EVERY", 0.1)
        began = int(time.time())
        assert next(play(script, follow=True)).server == "lyon"

    def test_a_server_that_needs_an_upgrade_is_down_until_it_has_had_it(self, play, monkeypatch):
        def script(broker):
            while True:
                request = broker.receive()
                if request["type"] == "status":
                    broker.reply(request, listed)
                elif seen:
                    return broker.chunk(request, self.rows("paris", 1))
                else:
                    broker.refuse(request, "unsupported", "upgrade the worker")

        listed = b'{"servers":[{"name":"paris","workers":1,"children_ready":1,"problem":null}]}'
        monkeypatch.setattr(_events, "DOWN_AFTER", 1)
        seen, events = [], play(script, follow=True, cursor="1:1,paris:a-0:")
        seen.extend(next(events) for _ in range(3))
        assert [each.type for each in seen] == ["server_down", "server_up", "backup_started"]
        assert seen[0].note == "upgrade the worker"

    def test_the_time_that_the_application_takes_is_no_outage(self, play, monkeypatch):
        def script(broker):
            lyon, paris = broker.receive("call"), broker.receive("call")
            broker.chunk(lyon, self.rows("lyon", 1))
            while not seen:
                broker.poll(0.01)
            broker.chunk(paris, self.rows("paris", 2))

        skipped = [0]
        clock = SimpleNamespace(time=time.time, monotonic=lambda: time.monotonic() + skipped[0])
        monkeypatch.setattr(_events, "time", clock)
        seen, events = [], play(script, follow=True, cursor="1:1,lyon::,paris::")
        first = next(events)
        skipped[0] = 60
        seen.append(first)
        assert next(events).backup == 2


def test_a_follower_that_starts_before_any_broker_says_so(stack, events, scripted, monkeypatch):
    broker = stack.broker(pool=1, start=False, **scripted.settings)
    key = broker.add_key("follower")
    monkeypatch.setattr(_events, "DOWN_AFTER", 0.3)
    down = next(events(key, follow=True, timeout=0.1))
    assert (down.server, down.type) == ("", "server_down")
    assert broker.endpoint in down.note
    broker.start()
    up = next(events(key, follow=True, cursor=down.cursor))
    assert (up.server, up.type) == ("", "server_up")
