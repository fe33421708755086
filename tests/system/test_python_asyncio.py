"""What is particular to AsyncClient: tasks, one shared connection, loops and closing."""

import asyncio
import gc
import inspect
import os
import threading

import burpmq
import pytest
from lab.host import wait_for
from lab.scripted_broker import ScriptedBroker, rows, write_credentials
from lab.scripted_burp import standard_reply

pytestmark = pytest.mark.filterwarnings("error")


def run(coroutine):
    """Fails if the loop reports an exception from a callback or a forgotten task."""
    reports = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
        return await coroutine

    result = asyncio.run(main(), debug=True)
    assert reports == []
    return result


async def receive(broker, type_=None):
    return await asyncio.to_thread(broker.receive, type_)


@pytest.fixture
def broker():
    with ScriptedBroker() as broker:
        yield broker


@pytest.fixture
def client(broker, tmp_path):
    return burpmq.AsyncClient(write_credentials(tmp_path / "creds", broker))


async def start(broker, *coroutines, **welcome):
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    await asyncio.to_thread(broker.welcome, **welcome)
    return tasks


def test_it_has_the_calls_of_client_with_their_parameters():
    def calls(kind):
        names = {name for name in dir(kind) if not name.startswith("_")} - {"aclose"}
        return {name: inspect.signature(getattr(kind, name)) for name in {*names, "__init__"}}

    assert calls(burpmq.AsyncClient) == calls(burpmq.Client)


def test_each_call_gives_what_clients_does(service):
    calls = [
        ("servers",),
        ("clients",),
        ("backups", "client0001"),
        ("backup_stats", "seed", 1),
        ("directory", "windows", 1, "C:/Users"),
        ("query", "c:big:b:1:p:*"),
        ("query_raw", b"c:seed"),
        ("batch", ["c:seed", "c:windows"]),
    ]

    async def main():
        async with burpmq.AsyncClient(service.admin) as client:
            with pytest.raises(burpmq.NotFound):
                await client.backups("nobody")
            return await asyncio.gather(*(getattr(client, name)(*args) for name, *args in calls))

    with burpmq.Client(service.admin) as client:
        assert run(main()) == [getattr(client, name)(*args) for name, *args in calls]


def test_many_calls_share_one_connection_and_no_thread(stack, scripted):
    broker = stack.broker(pool=2, max_in_flight=50, **scripted.settings).wait_ready()
    queries = [f"c:client{n % 20}" for n in range(500)]
    scripted.hold("c:held")

    async def main():
        threads = threading.active_count()
        async with burpmq.AsyncClient(broker.add_key("app")) as client:
            held = asyncio.ensure_future(client.query_raw("c:held"))
            replies = await asyncio.gather(*map(client.query_raw, queries))
            assert replies == list(map(standard_reply, queries))
            assert threading.active_count() == threads
            assert [row["key"] for row in broker.status()["connections"]].count("app") == 1
            scripted.release()
            assert await held == standard_reply("c:held")

    run(main())


def test_each_call_has_its_own_deadline_and_cancellation(client, broker):
    async def main():
        patient, cancelled = await start(broker, client.query("c:a"), client.query("c:b"))
        requests = [await receive(broker, "query") for _ in range(2)]
        with pytest.raises(burpmq.Timeout):
            await client.query("c:c", timeout=0.2)
        assert (await receive(broker, "query"))["id"] == (await receive(broker, "cancel"))["id"]
        cancelled.cancel()
        assert await receive(broker) == {"type": "cancel", "id": requests[1]["id"]}
        for request in requests:
            broker.reply(request, b"1")
        assert await patient == 1
        assert cancelled.cancelled()

    run(main())


def test_at_a_full_window_interactive_calls_go_first_and_cancelled_ones_never(client, broker):
    async def main():
        batch = client.batch(["c:b1", "c:b2"], priority="background")
        tasks = await start(broker, batch, window=1)
        request = await receive(broker, "query")
        dropped = asyncio.ensure_future(client.query("c:dropped"))
        tasks.append(asyncio.ensure_future(client.query("c:urgent")))
        await asyncio.sleep(0)
        dropped.cancel()
        await asyncio.wait([dropped])
        for query in (b"c:urgent", b"c:b2"):
            broker.reply(request, b"1")
            request = await receive(broker)
            assert request["query"] == query
        broker.reply(request, b"1")
        assert await asyncio.gather(*tasks) == [[1, 1], 1]

    run(main())


def test_call_that_awaits_another_broker_holds_up_no_other(broker, tmp_path):
    async def main(spare):
        client = burpmq.AsyncClient(write_credentials(tmp_path / "creds", broker, spare))
        [refused] = await start(broker, client.query("c:a", server="away"))
        broker.refuse(await receive(broker, "query"), "unavailable", "no worker")
        await asyncio.to_thread(broker.sync)
        other = asyncio.ensure_future(client.query("c:b"))
        request = await receive(broker, "query")
        assert request["query"] == b"c:b"
        broker.reply(request, b"1")
        assert await other == 1
        refused.cancel()

    with ScriptedBroker() as silent:
        run(main(silent))


@pytest.mark.parametrize("how", ["break", "aclose", "cancel"])
def test_abandoned_stream_is_cancelled(client, broker, how):
    async def read(entries):
        async for _ in entries.pop():
            if how == "break":
                break

    async def main():
        kept = client.walk("web", 1) if how == "aclose" else None
        [task] = await start(broker, kept.__anext__() if kept else read([client.walk("web", 1)]))
        broker.chunk(request := await receive(broker, "call"), rows("/a"))
        await receive(broker, "credit")
        if how == "cancel":
            task.cancel()
        elif kept:
            assert await task == burpmq.Entry("/a", 0o100644, 3, 4, 1, 2, "")
            await kept.aclose()
        assert await receive(broker, "cancel") == {"type": "cancel", "id": request["id"]}

    run(main())


def test_closing_ends_calls_and_streams_and_a_later_call_connects_again(client, broker):
    async def main():
        entries = client.walk("web", 1)
        first, query = await start(broker, entries.__anext__(), client.query("c:x"))
        broker.chunk(await receive(broker, "call"), rows("/a"))
        await first
        await client.aclose()
        for pending in (query, entries.__anext__()):
            with pytest.raises(burpmq.Cancelled, match="closed"):
                await pending
        assert broker.is_cut_off()

        [query] = await start(broker, client.query("c:y"))
        broker.reply(await receive(broker, "query"), b"1")
        assert await query == 1
        client.close()

    run(main())


def test_client_outlives_its_loops_and_leaves_no_descriptor_open(service):
    def count():
        return len(os.listdir("/proc/self/fd"))

    run(burpmq.AsyncClient(service.admin).servers())  # libzmq's own descriptors stay
    gc.collect()
    before, client = count(), burpmq.AsyncClient(service.admin)
    for _ in range(10):
        assert run(client.servers())
    wait_for("the earlier loops' sockets to close", lambda: count() < before + 10, 20)
    del client
    wait_for("the last to close", lambda: count() <= before, 20)
