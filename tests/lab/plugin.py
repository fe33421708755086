"""`burpmq check` and `burpmq clients`, read as a monitoring system or a script reads them."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from lab.stack import Broker

OK, WARNING, CRITICAL, UNKNOWN = range(4)
WORDS = ["OK", "WARNING", "CRITICAL", "UNKNOWN"]


class Check(NamedTuple):
    code: int
    text: str
    data: dict[str, str]
    details: list[str]


def check(broker: Broker, *args: object, **options: Any) -> Check:
    """Fails unless the output has a plugin's form, and fits the buffers of NRPE and Nagios."""
    result = broker.cli("check", *args, **options)
    first, *details = result.stdout.splitlines()
    line = re.fullmatch(r"BURPMQ (\w+) - ([^|]+?)(?: \|((?: \w+=[-\d;sB]+)+))?", first)
    assert line, result
    assert line[1] == WORDS[result.returncode]
    assert len(first.encode()) < 1024
    assert len(result.stdout.encode()) < 8192
    assert all(text.isprintable() and "|" not in text for text in [line[2], *details])
    data = dict(item.split("=") for item in (line[3] or "").split())
    return Check(result.returncode, line[2], data, details)


def clients(broker: Broker, *args: object) -> dict[str, Any]:
    """Those of the first server, by name."""
    result = broker.cli("clients", "--json", *args)
    assert result.returncode == 0, result.stderr
    return {client["name"]: client for client in json.loads(result.stdout)["servers"][0]["clients"]}
