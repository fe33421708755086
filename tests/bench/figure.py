"""One measured result, and how it is printed: as a row of a Markdown table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar


def spell(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    digits = f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"
    return digits + (unit if unit.startswith("/") else f" {unit}").rstrip()


@dataclass
class Figure:
    """With a peer, the bounds are on the ratio; without, on the value.

    The ratio is how many times better than the peer it is, or with `cost`, how many times the
    peer's time or memory it takes.
    """

    what: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float = 0
    at_least: float | None = None
    at_most: float | None = None
    cost: bool = False

    HEADING: ClassVar[str] = "| Work | burpmq | Peer | Ratio | Target |\n|---|---|---|---|---|"

    def ratio(self) -> float:
        is_rate = self.unit.startswith("/")
        cost = self.peer_value / self.value if is_rate else self.value / self.peer_value
        return cost if self.cost else 1 / cost

    def row(self) -> str:
        judged, unit = (self.ratio(), "times") if self.peer else (self.value, self.unit)
        target = ""
        if self.at_least is not None:
            target = f"at least {spell(self.at_least, unit)}" + ": MISSED" * (
                judged < self.at_least
            )
        if self.at_most is not None:
            target = f"at most {spell(self.at_most, unit)}" + ": MISSED" * (judged > self.at_most)
        peer = f"{self.peer}: {spell(self.peer_value, self.unit)}" if self.peer else ""
        ratio = spell(judged, "") if self.peer else ""
        return f"| {self.what} | {spell(self.value, self.unit)} | {peer} | {ratio} | {target} |"
