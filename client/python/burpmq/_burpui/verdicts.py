"""`health = true`: the worker's verdicts, in the place of burp's "idle"."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping
from typing import Any

from burpmq._burpui.pages import Pages, Row, in_one_view

STYLES = {"critical": "danger", "warning": "warning"}
TEXT_MAX = 100


def _label(verdict: Mapping[str, Any]) -> str:
    """Burp-UI shows a state as HTML. A note can quote whatever a client has logged."""
    text = verdict["state"] + (f": {verdict['note']}" if verdict["note"] else "")
    text = textwrap.shorten(text.encode(errors="replace").decode(), TEXT_MAX, placeholder="...")
    style = "danger" if verdict["state"] == "failed" else STYLES.get(verdict["severity"], "default")
    return f'<span class="label label-{style}">{html.escape(text)}</span>'


class Verdicts(Pages):
    shows_health: bool

    def _judge(self, row: Row, name: str) -> None:
        verdict = self.monitor.verdicts().get(name)
        if verdict and verdict["severity"] != "ok" and row["state"] != "running":
            row["state"] = _label(verdict)

    @in_one_view
    def get_all_clients(self, agent: object = None, last_attempt: bool = True) -> Any:
        """Only the list of clients asks for `last_attempt`, and only it shows a state."""
        rows = super().get_all_clients(last_attempt=last_attempt)
        if not self.shows_health:
            return rows
        own = self.monitor.versions().get("cname", "")
        rows = [row for row in rows if row["name"] != own or self._listed(own)["backups"]]
        for row in rows if last_attempt else ():
            self._judge(row, row["name"])
        return rows

    @in_one_view
    def get_client_status(self, name: str | None = None, agent: object = None) -> Any:
        status = super().get_client_status(name)
        if self.shows_health and name and status:
            self._judge(status, name)
        return status
