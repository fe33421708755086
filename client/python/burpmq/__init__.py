"""Ask a burpmq broker about burp's clients, backups, logs and files.

>>> with burpmq.Client("client.creds") as client:
...     for backup in client.backups("web1"):
...         print(backup.number, client.backup_stats("web1", backup.number).size)
"""

from typing import TYPE_CHECKING

from burpmq._client import Client
from burpmq._errors import (
    BadQuery,
    BurpError,
    Busy,
    Cancelled,
    CredentialsError,
    Denied,
    Error,
    Incomplete,
    Missing,
    NotFound,
    Timeout,
    TooLarge,
    Unavailable,
    Unsupported,
)
from burpmq._records import (
    Backup,
    BackupStats,
    BurpClient,
    Change,
    Entry,
    Event,
    Health,
    LastBackup,
    Server,
    Usage,
    Version,
)

if TYPE_CHECKING:
    from burpmq._async_client import AsyncClient
else:

    def __getattr__(name: str) -> object:
        """asyncio is imported only on demand: it imports ssl, which gevent must patch first."""
        if name != "AsyncClient":
            raise AttributeError(f"module 'burpmq' has no attribute {name!r}")
        from burpmq._async_client import AsyncClient

        return AsyncClient


__all__ = [
    "AsyncClient",
    "Backup",
    "BackupStats",
    "BadQuery",
    "BurpClient",
    "BurpError",
    "Busy",
    "Cancelled",
    "Change",
    "Client",
    "CredentialsError",
    "Denied",
    "Entry",
    "Error",
    "Event",
    "Health",
    "Incomplete",
    "LastBackup",
    "Missing",
    "NotFound",
    "Server",
    "Timeout",
    "TooLarge",
    "Unavailable",
    "Unsupported",
    "Usage",
    "Version",
]
