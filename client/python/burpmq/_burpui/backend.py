"""The backend for one server, with the parts that need burp's own files on this host."""

from __future__ import annotations

import importlib
import os
import threading
from typing import Any, ClassVar, NoReturn

from burpmq._burpui import settings as _settings
from burpmq._burpui import web
from burpmq._burpui.downloads import Downloads
from burpmq._burpui.monitor import Monitor
from burpmq._burpui.pages import Pages
from burpmq._burpui.settings import EVERY_SERVER, SECTION, Settings
from burpmq._burpui.sites import Sites
from burpmq._burpui.verdicts import Verdicts
from burpmq._client import Client

# burp has not had these since before the oldest version that burpmq accepts.
FORMER_INTEGERS = "port", "max_children", "status_port", "max_status_children"


class MissingParser:
    """Stands in for Burp-UI's settings parser, and explains itself to whatever uses it."""

    def __init__(self, failure: Exception) -> None:
        self._failure = failure

    def __getattr__(self, name: str) -> NoReturn:
        raise self._failure


class Backend(Downloads, Verdicts, Pages):
    package: ClassVar[str]  # burpui, or burpui_agent
    batch_list_supported = True

    def __init__(
        self, app: Any, conf: Any, settings: Settings, client: Client, site: str | None = None
    ) -> None:
        """With a `site` it is one of several, and uses no files but those named for that site."""
        # Not burp2's own __init__, which would start a monitor.
        self._part("misc.backend.interface").BUIbackend.__init__(self, app, conf)
        Pages.__init__(self, self._part("utils").utc_to_local)
        self._failure = self._part("exceptions").BUIserverException
        self._parser: Any = None
        self._parser_lock = threading.Lock()
        self._site, self.shows_health = site, settings.health
        self.monitor = Monitor(client, site, settings.max_age, self._failure)
        if site:
            files = settings.sites.get(site, {})
            self.burpconfcli, self.burpconfsrv = files.get("bconfcli"), files.get("bconfsrv")
            self.burpbin: str | None = files.get("burpbin", self.burpbin)

    @classmethod
    def _part(cls, name: str) -> Any:
        return importlib.import_module(f"{cls.package}.{name}")

    def _lack(self, what: str, **paths: str | None) -> str | None:
        """`paths` are by the names of their settings."""
        for name, path in paths.items():
            if path and os.path.isfile(path):
                continue
            if not self._site:
                advice = f"Run bui-agent on the burp server for them: {name} is {path}"
                return f"{what} need burp's own files, which are not on this host. {advice}"
            section = f"[{SECTION}:{self._site}]"
            cause = (
                f"{name} in {section} is {path}, which is no file"
                if path
                else f"set {name} in {section}"
            )
            return f"{what} on {self._site} need that server's own files: {cause}"
        return None

    def _make_parser(self) -> Any:
        """Burp-UI's own edits a list that all its parsers share, so a second one raises."""
        integers = self._part("misc.parser.burp1").Parser.integer_srv
        own = {"integer_srv": [name for name in integers if name not in FORMER_INTEGERS]}
        parser = self._part("misc.parser.burp2").Parser
        return type(parser)("Parser", (parser,), own)(self)

    @property
    def parser(self) -> Any:
        """Made once burp's version is known, on which it depends."""
        if self._parser is None:
            if lack := self._lack("Settings and server-started jobs", bconfsrv=self.burpconfsrv):
                return MissingParser(self._failure(lack))
            try:
                self.monitor.versions()
            except self._failure as failure:
                return MissingParser(failure)
            with self._parser_lock:
                if self._parser is None:
                    self._parser = self._make_parser()
        return self._parser

    def ping(self) -> bool:
        """For the list of servers, which Burp-UI caches unless this raises."""
        return bool(self.status("c:"))

    def get_server_version(self, agent: object = None) -> str:
        return self.monitor.versions()["server"]

    def server_backup(self, client: str | None = None, agent: object = None) -> Any:
        """Here and in cancelling, `burp2` hides the parser's failure and reports success."""
        return self.parser.server_initiated_backup(client)

    def cancel_server_backup(self, client: str | None = None, agent: object = None) -> Any:
        return self.parser.cancel_backup(client)

    def delete_backup(
        self, name: str | None = None, backup: int | None = None, agent: object = None
    ) -> Any:
        lack = self._lack("Deletions", burpbin=self.burpbin, bconfcli=self.burpconfcli)
        error = lack or super().delete_backup(name, backup)
        if name and not error:
            self.monitor.outlast(name)
        return error


def make_backend(package: str) -> Any:
    """What Burp-UI or its agent, which has its own copy of everything, calls for a backend."""
    burp2 = importlib.import_module(f"{package}.misc.backend.burp2").Burp
    kind = type(burp2)("Burp", (Backend, burp2), {"package": package})

    def make(server: Any = None, conf: Any = None) -> Any:
        settings = _settings.read(conf)
        client = settings.connect()
        if server is not None and settings.health:
            web.never_cache(server, "api.clients_stats")
        if settings.server != EVERY_SERVER:
            return kind(server, conf, settings, client)
        if server is None:
            raise ValueError(f"an agent serves one server. Name it with server in [{SECTION}]")
        return Sites(server, client, lambda site: kind(server, conf, settings, client, site))

    return make
