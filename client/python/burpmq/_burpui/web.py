"""The web request that Burp-UI is serving, if any. The agent has no Flask at all."""

from __future__ import annotations

import sys
from typing import Any

# These answer Burp-UI's own exception with an empty list, and cache that for half an hour.
FORGIVING_ROUTES = "api.clients_all", "api.history"


def _request() -> Any:
    flask = sys.modules.get("flask")
    return flask.request._get_current_object() if flask and flask.has_request_context() else None


def request_view() -> dict[str, Any] | None:
    """A place for replies that lasts as long as the request."""
    request = _request()
    return None if request is None else vars(request).setdefault("burpmq_view", {})


def abort_if_forgiving(message: str) -> None:
    """Ends the request with an error where its route would hide one."""
    request = _request()
    if request is not None and request.endpoint in FORGIVING_ROUTES:
        sys.modules["flask"].abort(500, message)
