"""Reads [ZMQ] strictly, where Burp-UI's own reader would put a default in a bad value's place."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from burpmq._client import Client

SECTION = "ZMQ"
EVERY_SERVER = "*"
SETTINGS = "credentials", "server", "timeout", "max_age", "health"
SITE_SETTINGS = "bconfcli", "bconfsrv", "burpbin"
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Settings:
    credentials: str
    server: str | None
    timeout: float | None
    max_age: float
    health: bool
    sites: Mapping[str, Mapping[str, str]]  # each [ZMQ:NAME], by name

    def connect(self) -> Client:
        return Client(
            self.credentials,
            server=None if self.server == EVERY_SERVER else self.server,
            timeout=self.timeout,
            max_age=self.max_age,
            priority="background" if in_celery() else "interactive",
        )


def in_celery() -> bool:
    return os.environ.get("BUI_MODE") == "celery"


def _given(title: str, section: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, str]:
    for name, value in section.items():
        if name not in known:
            raise ValueError(f"[{title}] has no setting {name!r}, only {', '.join(known)}")
        if not isinstance(value, str):
            raise ValueError(f"{name} in [{title}] holds a comma, and must be one value")
    return {name: value for name, value in section.items() if value}


def _seconds(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} in [{SECTION}] must be seconds, not {text!r}") from None


def read(conf: Any) -> Settings:
    sections = conf.options if conf else {}
    given = _given(SECTION, sections.get(SECTION, {}), SETTINGS)
    credentials = given.get("credentials", os.environ.get("BURPMQ_CREDS"))
    if not credentials:
        raise ValueError(
            f"set credentials in [{SECTION}] to a file made by `burpmq key add NAME --role client`"
        )
    health = BOOLEANS.get(given.get("health", "false").lower())
    if health is None:
        raise ValueError(f"health in [{SECTION}] must be true or false, not {given['health']!r}")
    sites = {
        title.partition(":")[2].strip(): _given(title, section, SITE_SETTINGS)
        for title, section in sections.items()
        if title.startswith(f"{SECTION}:")
    }
    if sites and given.get("server") != EVERY_SERVER:
        raise ValueError(f"[{SECTION}:{next(iter(sites))}] needs server = * in [{SECTION}]")
    timeout = _seconds("timeout", given["timeout"]) if "timeout" in given else None
    max_age = _seconds("max_age", given.get("max_age", "2"))
    return Settings(credentials, given.get("server"), timeout, max_age, health, sites)
