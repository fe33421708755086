"""One exception class for each way in which a request can fail."""

from __future__ import annotations

from dataclasses import dataclass


class Error(Exception):
    """A failure, with a sentence that names its cause. It is raised itself for a new status."""

    status = "unknown"


class NotFound(Error):
    """burp has no such client or backup."""

    status = "not_found"


class BadQuery(Error):
    """Not a query that burpmq passes on."""

    status = "bad_query"


class Denied(Error):
    """The key is unknown or revoked, or may not ask this."""

    status = "denied"


class Busy(Error):
    """A limit was reached: try again later."""

    status = "busy"


class Timeout(Error):
    """The deadline passed."""

    status = "timeout"


class Unavailable(Error):
    """No broker, worker or burp server can be reached."""

    status = "unavailable"


class BurpError(Error):
    """burp could not give a valid answer."""

    status = "burp_error"


class TooLarge(Error):
    """The request or its reply is over a limit."""

    status = "too_large"


class Unsupported(Error):
    """The broker or the worker is too old for this request."""

    status = "unsupported"


class Cancelled(Error):
    """The request was cancelled, or its client was closed."""

    status = "cancelled"


@dataclass(frozen=True)
class Missing:
    """Backups that a result leaves out. With no `client`, it is a server that failed to answer."""

    server: str | None  # None if the call asked the key's default
    client: str | None
    backups: tuple[int, ...]  # empty if they could not even be listed
    reason: str


class Incomplete(Error):
    """All the results that there are have been given, but they leave out what is `missing`."""

    status = "incomplete"
    missing: tuple[Missing, ...] = ()


class CredentialsError(ValueError):
    """The credentials file is missing, unreadable or wrong."""


TRANSIENT = Unavailable, Busy, Timeout  # the same request may succeed later
NO_FAULT_OF_THE_SERVER = BadQuery, TooLarge, Cancelled  # another would fail in the same way

_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


def error_for(status: str, text: str) -> Error:
    error = _BY_STATUS.get(status, Error)(text or status)
    error.status = status
    return error
