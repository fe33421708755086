"""The web request that Burp-UI is serving, if any. The agent has no Flask at all."""

from __future__ import annotations

import sys
from typing import Any

# These answer Burp-UI's own exception with an empty list, and cache that for half an hour.
FORGIVING_ROUTES = "api.clients_all", "api.history"


def _request() -> Any:
    flask = sys.modules.get("flask")
    return flask.request._get_current_object() if flask and flask.has_request_context() else None


def request_view() -> dict[object, Any] | None:
    """A place for replies that lasts as long as the request."""
    request = _request()
    return None if request is None else vars(request).setdefault("burpmq_view", {})


def route() -> str | None:
    request = _request()
    return None if request is None else str(request.endpoint)


def names_a_server() -> bool:
    request = _request()
    return request is not None and bool(
        (request.view_args or {}).get("server") or request.args.get("serverName")
    )


def forbid_caching() -> None:
    """Keeps the answer to this request out of the browser's cache."""
    if _request() is not None:
        sys.modules["flask"].g.DONOTCACHE = True


def never_cache(app: Any, uncached_route: str) -> None:
    """Burp-UI would keep that route's answer for half an hour, also on the server."""
    app.before_request(lambda: forbid_caching() if route() == uncached_route else None)


def abort_if_forgiving(message: str) -> None:
    """Ends the request with an error where its route would hide one."""
    if route() in FORGIVING_ROUTES:
        sys.modules["flask"].abort(500, message)
