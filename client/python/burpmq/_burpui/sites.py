"""`server = *`: a backend for every server that the key may ask. Burp-UI takes it for `multi`."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import math
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Callable

from burpmq._burpui import monitor, web
from burpmq._burpui.settings import in_celery
from burpmq._client import Client
from burpmq._errors import Error, Unavailable
from burpmq._records import Server

if TYPE_CHECKING:
    from burpmq._burpui.backend import Backend

LIST_AGE = 1.0
NAMES_AGE = 30.0  # for the search box, which every page has

# These go on to ask about each client of each server.
ROUTES_OF_EVERY_CLIENT = "api.servers_report", "api.history"


class Servers(Mapping[str, "Backend"]):
    """Each server's backend, by name. Burp-UI goes through them one after another, so the start of
    that asks them all at once, for the rest of the web request."""

    def __init__(
        self,
        client: Client,
        make_site: Callable[[str], Backend],
        failure: Callable[[str], Exception],
    ) -> None:
        self._client, self._make_site, self._failure = client, make_site, failure
        self._sites: dict[str, Backend] = {}
        self._listed: dict[str, Server] = {}
        self._listed_at = self._tried_at = -math.inf

    def _list(self) -> dict[str, Server]:
        """The same for a whole view."""
        view = monitor.view_of(self)
        if "list" not in view:
            if time.monotonic() >= self._listed_at + LIST_AGE:
                self._tried_at = time.monotonic()
                try:
                    servers = self._client.servers()
                except Error as error:
                    web.abort_if_forgiving(f"burpmq: {error}")
                    raise self._failure(f"burpmq: {error}") from None
                self._listed = {
                    server.name: server for server in sorted(servers, key=lambda each: each.name)
                }
                self._listed_at = time.monotonic()
            view["list"] = self._listed
        listed: dict[str, Server] = view["list"]
        return listed

    def names(self) -> list[str]:
        """In an outage, the last known."""
        if time.monotonic() >= self._tried_at + NAMES_AGE:
            with contextlib.suppress(Exception):
                self._list()
        return list(self._listed)

    def __getitem__(self, name: str) -> Backend:
        """A server that is known needs no list, so another one's trouble can't delay it."""
        if name not in self._sites:
            if name not in self._listed and name not in self._list():
                raise KeyError(name)
            self._sites.setdefault(name, self._make_site(name))
        return self._sites[name]

    def __len__(self) -> int:
        return len(self._list())

    def __iter__(self) -> Iterator[str]:
        listed = self._list()
        if monitor.has_view():
            self._ask_all(listed)
        return iter(listed)

    def _ask_all(self, listed: Mapping[str, Server]) -> None:
        ready = []
        for name, server in listed.items():
            if server.children_ready:
                ready.append(self[name].monitor)
            else:
                self[name].monitor.presume(
                    Unavailable(f"{name}: {server.problem or 'it is starting'}")
                )
        monitor.prefetch_all({each: ["c:"] for each in ready})
        if web.route() in ROUTES_OF_EVERY_CLIENT:
            monitor.prefetch_all({each: each.client_queries() for each in ready})


class _Names:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers

    def __iter__(self) -> Iterator[str]:
        return iter(self._servers.names())


class Sites:
    """Passes each of Burp-UI's calls to the backend of the server that it names as `agent`."""

    def __init__(self, app: Any, client: Client, make_site: Callable[[str], Backend]) -> None:
        self._interface = importlib.import_module("burpui.misc.backend.interface").BUIbackend
        self._failure = importlib.import_module("burpui.exceptions").BUIserverException
        self.logger = self._interface.logger
        self.servers = Servers(client, make_site, self._failure)
        app.config.update(STANDALONE=False, SERVERS=_Names(self.servers))
        web.never_cache(app, "api.servers_stats")
        # The ACL has already been read, as for one server. This has it read again.
        for acl in app.acl_handler.backends.values() if app.acl_handler else ():
            acl.conf_id = None

    def _site(self, name: str | None) -> Backend:
        if not name:
            raise self._failure("burpmq: this page needs the name of a server")
        if name not in self.servers:
            names = ", ".join(self.servers.names())
            raise self._failure(f"burpmq: the key may ask no server of that name, only: {names}")
        return self.servers[name]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in self._interface.__abstractmethods__:
            raise AttributeError(method)
        signature = inspect.signature(getattr(self._interface, method))

        def forward(*args: Any, **kwargs: Any) -> Any:
            _, *given = signature.bind(self, *args, **kwargs).arguments.items()
            arguments = dict(given)
            return getattr(self._site(arguments.pop("agent", None)), method)(**arguments)

        setattr(self, method, forward)
        return forward

    def _of_each(self, ask: Callable[[Backend], Any], if_down: Any) -> dict[str, Any]:
        with monitor.one_view():
            answers = dict.fromkeys(self.servers, if_down)
            for name in answers:
                with contextlib.suppress(self._failure):
                    self.servers[name].ping()
                    answers[name] = ask(self.servers[name])
        return answers

    def is_one_backup_running(self, agent: str | None = None) -> Any:
        if agent:
            return self._site(agent).is_one_backup_running()
        return self._of_each(lambda site: site.is_one_backup_running(), [])

    def get_client_version(self, agent: str | None = None) -> Any:
        if agent:
            return self._site(agent).get_client_version()
        return self._of_each(lambda site: site.get_client_version(), "Unknown")

    def get_server_version(self, agent: str | None = None) -> Any:
        if agent:
            return self._site(agent).get_server_version()
        return self._of_each(lambda site: site.get_server_version(), "Unknown")

    def get_all_clients(self, agent: str | None = None, last_attempt: bool = True) -> Any:
        """Otherwise the calendar and celery's tasks give up on all servers if one is down."""
        site = self._site(agent)
        try:
            return site.get_all_clients(last_attempt=last_attempt)
        except self._failure as failure:
            if not in_celery() and not (web.route() == "api.history" and not web.names_a_server()):
                raise
            self.logger.warning("%s is left out: %s", agent, failure)
            return []
