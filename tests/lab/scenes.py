"""Steps that bring a request to a known place, so that a test needs no luck with timing."""

from __future__ import annotations

from collections.abc import Iterable

from lab.host import wait_for
from lab.library import Client
from lab.scripted_burp import ScriptedBurp


def submit(client: Client, queries: Iterable[str]) -> dict[int, str]:
    """Returns the queries by id, once they have reached the worker."""
    client.servers()  # it connects
    ids = {client.submit(query): query for query in queries}
    client.servers()  # it follows them
    return ids


def hold_request(client: Client, scripted: ScriptedBurp, query: str, **how: bool) -> int:
    """Leaves a child at work on the query, and returns its pid. `how` is as for `hold`."""
    scripted.hold(query, **how)
    submit(client, [query])
    return wait_for("a child to take the query", lambda: scripted.held(query))[0]
