"""Ask a burpmq broker about burp's clients, backups, logs and files.

>>> with burpmq.Client("client.creds") as client:
...     for backup in client.backups("web1"):
...         print(backup.number, client.backup_stats("web1", backup.number).size)
"""

from burpmq._client import Client
from burpmq._errors import (
    BadQuery,
    BurpError,
    Busy,
    Cancelled,
    CredentialsError,
    Denied,
    Error,
    NotFound,
    Timeout,
    TooLarge,
    Unavailable,
    Unsupported,
)
from burpmq._records import Backup, BackupStats, BurpClient, Entry, Server

__all__ = [
    "Backup",
    "BackupStats",
    "BadQuery",
    "BurpClient",
    "BurpError",
    "Busy",
    "Cancelled",
    "Client",
    "CredentialsError",
    "Denied",
    "Entry",
    "Error",
    "NotFound",
    "Server",
    "Timeout",
    "TooLarge",
    "Unavailable",
    "Unsupported",
]
