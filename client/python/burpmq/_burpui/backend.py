"""Sets the backend up, and holds the parts that need burp's own files on this host."""

from __future__ import annotations

import importlib
import os
import threading
from typing import Any, ClassVar, NoReturn

from burpmq._burpui.monitor import Monitor
from burpmq._burpui.pages import Pages
from burpmq._client import Client

SECTION = "ZMQ"
SETTINGS = "credentials", "server", "timeout", "max_age"


def _read_settings(conf: Any) -> dict[str, Any]:
    """Strictly, where Burp-UI's own reader would put a default in a bad value's place."""
    section = conf.options.get(SECTION, {}) if conf else {}
    for name in section:
        if name not in SETTINGS:
            raise ValueError(f"[{SECTION}] has no setting {name!r}, only {', '.join(SETTINGS)}")
    settings = {name: section[name] for name in SETTINGS if section.get(name)}
    settings.setdefault("credentials", os.environ.get("BURPMQ_CREDS"))
    if not settings["credentials"]:
        raise ValueError(
            f"set credentials in [{SECTION}] to a file made by `burpmq key add NAME --role client`"
        )
    for name, value in settings.items():
        if not isinstance(value, str):
            raise ValueError(f"{name} in [{SECTION}] holds a comma, and must be one value")
        if name in ("timeout", "max_age"):
            try:
                settings[name] = float(value)
            except ValueError:
                raise ValueError(f"{name} in [{SECTION}] must be seconds, not {value!r}") from None
    return settings


class MissingParser:
    """Stands in for Burp-UI's settings parser, and explains itself to whatever uses it."""

    def __init__(self, failure: Exception) -> None:
        self._failure = failure

    def __getattr__(self, name: str) -> NoReturn:
        raise self._failure


class Backend(Pages):
    package: ClassVar[str]  # burpui, or burpui_agent
    batch_list_supported = True

    def __init__(self, server: Any = None, conf: Any = None) -> None:
        # Not burp2's own __init__, which would start a monitor.
        self._part("misc.backend.interface").BUIbackend.__init__(self, server, conf)
        Pages.__init__(self, self._part("utils").utc_to_local)
        self._failure = self._part("exceptions").BUIserverException
        self._parser: Any = None
        self._parser_lock = threading.Lock()

        settings = _read_settings(conf)
        in_celery = os.environ.get("BUI_MODE") == "celery"
        client = Client(**settings, priority="background" if in_celery else "interactive")
        self.monitor = Monitor(client, settings.get("max_age", 2.0), self._failure)

    @classmethod
    def _part(cls, name: str) -> Any:
        return importlib.import_module(f"{cls.package}.{name}")

    def _lack(self, what: str, *paths: str | None) -> str | None:
        if all(path and os.path.isfile(path) for path in paths):
            return None
        return (
            f"{what} need burp's own files, which are not on this host. "
            "Run bui-agent on the burp server for them"
        )

    @property
    def parser(self) -> Any:
        """Made once burp's version is known, on which it depends. A second one would raise."""
        if self._parser is None:
            if lack := self._lack("Settings and server-started jobs", self.burpconfsrv):
                return MissingParser(self._failure(f"{lack}: bconfsrv is {self.burpconfsrv}"))
            try:
                self.monitor.versions()
            except self._failure as failure:
                return MissingParser(failure)
            with self._parser_lock:
                if self._parser is None:
                    self._parser = self._part("misc.parser.burp2").Parser(self)
        return self._parser

    def get_server_version(self, agent: object = None) -> str:
        return self.monitor.versions()["server"]

    def server_backup(self, client: str | None = None, agent: object = None) -> Any:
        """Here and in cancelling, `burp2` hides the parser's failure and reports success."""
        return self.parser.server_initiated_backup(client)

    def cancel_server_backup(self, client: str | None = None, agent: object = None) -> Any:
        return self.parser.cancel_backup(client)

    def restore_files(self, *args: Any, **kwargs: Any) -> Any:
        lack = self._lack("Restores", self.burpbin, self.burpconfcli)
        return (None, lack) if lack else super().restore_files(*args, **kwargs)

    def delete_backup(
        self, name: str | None = None, backup: int | None = None, agent: object = None
    ) -> Any:
        error = self._lack("Deletions", self.burpbin, self.burpconfcli) or super().delete_backup(
            name, backup
        )
        if name and not error:
            self.monitor.outlast(name)
        return error


def make_backend(package: str) -> type:
    """The class for Burp-UI or for its agent, which has its own copy of everything."""
    burp2 = importlib.import_module(f"{package}.misc.backend.burp2").Burp
    return type(burp2)("Burp", (Backend, burp2), {"package": package})  # type: ignore[no-any-return]
