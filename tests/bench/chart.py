"""Draws the README's chart from the figures that the last runs left in build/bench."""

from __future__ import annotations

import json
import math
from html import escape

from lab.host import BUILD

from bench.figure import Figure

# The label, the benchmark, and how its figure's `what` starts.
BARS = [
    ("Finding a name in 30 backups, against burp -a l", "catalog", "`burpmq find` a name"),
    ("Comparing two backups, against burp -a d", "catalog", "`burpmq diff` of a day"),
    ("Uncached queries through the gateway, against bui-monitor", "gateway", "Uncached"),
    ("One uncached query, against a bare burp child", "service", "An uncached `c:X`, median"),
    ("Burp-UI: a client's page, first view, against bui-monitor", "burpui", "20 clients"),
    (
        "Burp-UI: the same page under load, against bui-monitor",
        "burpui",
        "`client/stats`, `ab -c 10 -n 1000`",
    ),
    (
        "Burp-UI: the report on 100 clients, against bui-monitor",
        "burpui",
        "`clients/report`, the first",
    ),
    ("A directory in a million-file backup, against burp", "memory", "A directory"),
    ("The same, against burp with monitor_browse_cache", "memory", "That directory again"),
]
LEFT, DECADE, ROW, TOP = 400, 105, 28, 40


def _ratio(benchmark: str, start: str) -> float:
    figures = json.loads((BUILD / f"bench/{benchmark}.json").read_text())
    return next(Figure(**figure) for figure in figures if figure["what"].startswith(start)).ratio()


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def draw() -> str:
    bottom = TOP + ROW * len(BARS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + 3 * DECADE + 110}" '
        f'height="{bottom + 28}" font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(LEFT, 24, "Times faster with burpmq (log scale)", "start"),
    ]
    for power in range(4):
        x = LEFT + power * DECADE
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(_text(x, bottom + 16, f"{10**power:,}", "middle"))
    for row, (label, benchmark, start) in enumerate(BARS):
        ratio, y = _ratio(benchmark, start), TOP + row * ROW
        width = DECADE * math.log10(max(ratio, 1))
        parts.append(_text(LEFT - 10, y + 18, label, "end"))
        parts.append(
            f'<rect x="{LEFT}" y="{y + 5}" width="{width:.0f}" height="18" fill="#2b7bb9"/>'
        )
        parts.append(_text(LEFT + width + 6, y + 18, f"{ratio:,.{int(ratio < 10)}f}", "start"))
    return "\n".join([*parts, "</svg>\n"])
