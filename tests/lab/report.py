"""`burpmq report`, read as a script, a spreadsheet or a browser reads it."""

from __future__ import annotations

import csv
import io
import json
import re
from html.parser import HTMLParser
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from lab.stack import Broker

MARKS = {"none": ".", "good": "o", "both": "^", "bad": "x"}


def report(broker: Broker, *args: object, code: int = 0, zone: str = "UTC") -> str:
    """Strictly: the output must be UTF-8, and free of control characters."""
    result: Any = broker.cli("report", *args, env={"TZ": zone}, encoding=None, errors=None)
    assert result.returncode == code, result.stderr
    text: str = result.stdout.decode()
    assert re.sub(r"^\ufeff|\r?\n", "", text).isprintable()
    return text


def servers(broker: Broker, *args: object, code: int = 0) -> dict[str, Any]:
    """By name, and so are their clients."""
    listed = json.loads(report(broker, "--json", *args, code=code))["servers"]
    for server in listed:
        if "clients" in server:
            server["clients"] = {client["name"]: client for client in server["clients"]}
    return {server["name"]: server for server in listed}


def sheet(broker: Broker, *args: object, code: int = 0) -> list[dict[str, str]]:
    text = report(broker, "--csv", *args, code=code)
    assert text.startswith("\ufeff")
    assert text.count("\n") == text.count("\r\n")
    titles, *rows = csv.reader(io.StringIO(text[1:], newline=""), strict=True)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())


class Page(HTMLParser):
    """The page as a tree. A cell or a row ends where the next begins."""

    def __init__(self, broker: Broker, *args: object, code: int = 0, zone: str = "UTC") -> None:
        super().__init__()
        self.root = Element("page")
        self._open = [self.root]
        self.source = report(broker, "--html", *args, code=code, zone=zone)
        self.feed(self.source)
        assert self._open == [self.root]
        self.text = text_of(self.root.findall(".//body")[0])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        ended = {"td": ("td", "th"), "th": ("td", "th"), "tr": ("td", "th", "tr")}.get(tag, ())
        while self._open[-1].tag in ended:
            self._open.pop()
        element = SubElement(self._open[-1], tag, {name: value or "" for name, value in attrs})
        if tag not in ("meta", "input"):
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        while (ended := self._open.pop().tag) != tag:
            assert ended in ("td", "th", "tr"), f"</{tag}> ends <{ended}>"

    def handle_data(self, data: str) -> None:
        parent = self._open[-1]
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + data
        else:
            parent.text = (parent.text or "") + data

    def table(self, id_: str) -> list[list[str]]:
        rows = self.root.findall(f".//table[@id='{id_}']/tr")
        return [[text_of(cell) for cell in row] for row in rows]

    def row(self, client: str) -> Element:
        (row,) = (tr for tr in self.root.iter("tr") if tr.findtext("th/bdi") == client)
        return row

    def cells(self, client: str, mark: str) -> set[tuple[int, int]]:
        """The (column, row) of each day that has the mark in the client's calendar."""
        paths = self.row(client).findall(f".//svg[@class='days']/path[@class='{mark}']")
        runs = re.findall(r"M(\d+) (\d+)(?:h(\d+))?", "".join(p.attrib["d"] for p in paths))
        return {
            (int(x) // 10 + step, int(y) // 10)
            for x, y, length in runs
            for step in range(int(length or 10) // 10)
        }

    def strip(self, client: str) -> str:
        """A calendar of one row, as one of MARKS for each day, or a space."""
        (calendar,) = self.row(client).findall(".//svg[@class='days']")
        days = [" "] * (int(calendar.attrib["viewbox"].split()[2]) // 10)
        for mark, letter in MARKS.items():
            for column, _ in self.cells(client, mark):
                assert days[column] == " "
                days[column] = letter
        return "".join(days)
