"""What Client and AsyncClient share: the arguments that make one."""

from __future__ import annotations

import abc
import os
from typing import Literal

from burpmq import _credentials
from burpmq._errors import CredentialsError
from burpmq._requests import Options, Requests


class BaseClient(abc.ABC):
    def __init__(
        self,
        credentials: str | os.PathLike[str] | None = None,
        *,
        server: str | None = None,
        timeout: float | None = None,
        max_age: float = 2.0,
        priority: Literal["interactive", "background"] = "interactive",
    ) -> None:
        """Reads the credentials file, which is by default the one that $BURPMQ_CREDS names.

        The options hold for every call that doesn't give its own.

        server: by default the one that the key is limited to, or else "default". Without it,
            `health`, `events` and `find` ask every server.
        timeout: seconds for a whole call, or for a stream to be idle. By default 30, and 300 to
            browse, walk, restore or ask the catalog.
        max_age: how old a cached answer may be, in seconds. With 0, burp is asked afresh.
        priority: "interactive" requests overtake "background" ones.
        """
        if credentials is None and not (credentials := os.environ.get("BURPMQ_CREDS")):
            raise CredentialsError(
                "name a file from `burpmq key add`, as the first argument or in BURPMQ_CREDS"
            )
        loaded = _credentials.load(credentials)
        self._requests = Requests(
            Options(server=server, timeout=timeout, max_age=max_age, priority=priority)
        )
        self._set_up(loaded)

    @abc.abstractmethod
    def _set_up(self, credentials: _credentials.Credentials) -> None: ...
