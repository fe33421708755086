"""Turns a method's arguments and options into calls."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Literal, TypedDict, TypeVar, Union

from burpmq._core.call import Call
from burpmq._core.message import Header

Query = Union[str, bytes]
C = TypeVar("C", bound=Call)

TIMEOUT, BROWSE_TIMEOUT, LONGEST_TIME = 30.0, 300.0, 7 * 86400.0


class Options(TypedDict, total=False):
    server: str | None
    timeout: float | None
    max_age: float
    priority: Literal["interactive", "background"]


_OPTION_NAMES = frozenset(Options.__annotations__)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Requests:
    """Makes calls with one set of options, all of which must be given."""

    def __init__(self, options: Options) -> None:
        if unknown := options.keys() - _OPTION_NAMES:
            raise TypeError(f"there is no option named {unknown.pop()!r}")
        server, timeout, priority = options["server"], options["timeout"], options["priority"]
        if server is not None and not re.fullmatch(r"[\w.@-]{1,64}", server, re.ASCII):
            raise ValueError(f"{server!r} is not the name of a server")
        for name, value in (("timeout", timeout), ("max_age", options["max_age"])):
            if isinstance(value, (str, bytes, timedelta)):
                raise TypeError(f"{name} must be a number of seconds, such as 10, not {value!r}")
        if not (timeout is None or timeout > 0) or not options["max_age"] >= 0:
            raise ValueError("timeout must be above 0, and max_age at least 0")
        if priority not in ("interactive", "background"):
            raise ValueError("priority must be 'interactive' or 'background'")
        self._options, self.server = options, server
        self._timeout = timeout and min(timeout, LONGEST_TIME)
        self._fields: Header = {
            "server": server,
            "max_age_ms": int(min(options["max_age"], LONGEST_TIME) * 1000),
            "priority": priority == "background" and priority,
        }

    def using(self, options: Options) -> Requests:
        """The same, with these options changed."""
        return Requests({**self._options, **options}) if options else self

    def queries(self, queries: Iterable[Query]) -> list[Call]:
        """They share one time limit."""
        texts = [_encoded(query) if isinstance(query, str) else query for query in queries]
        timeout = TIMEOUT
        for text in texts:
            if not isinstance(text, bytes):
                raise TypeError("a query must be str or bytes")
            if b":p:" in text:
                timeout = BROWSE_TIMEOUT
        timeout = self._timeout or timeout
        return [Call({"type": "query", **self._fields, "query": text}, timeout) for text in texts]

    def message(self, kind: Literal["status", "versions"]) -> Call:
        return Call({"type": kind, **self._fields}, self._timeout or TIMEOUT)

    def method(
        self,
        kind: type[C],
        name: str,
        client: str,
        parameters: Mapping[str, object],
        default_timeout: float = TIMEOUT,
    ) -> C:
        """A Call or a Stream for a row of proto/method.h. `client` may be empty."""
        request = {"type": "call", **self._fields, "method": name, "client": _encoded(client)}
        text = json.dumps(parameters, ensure_ascii=False, separators=(",", ":"))
        return kind(request, self._timeout or default_timeout, _encoded(text))
