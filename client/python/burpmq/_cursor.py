"""The one string that holds a reader's place in the events of every server.

    1:1700000000,lyon::down,paris:1-5f1c09be77e0a1d2-60a24181e4000-6553f2a4:

It has the format and `since`, and then each server's name, the worker's cursor, and a mark if the
reader was last told that it had lost that server.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_PLACE = r",([\w.@-]{0,64}):([A-Za-z0-9-]{0,100}):(down)?"
_CURSOR = rf"1:(\d{{0,12}})((?:{_PLACE})+)"


@dataclass
class Place:
    after: str = ""  # the worker's cursor, once it has given one
    down: bool = False


@dataclass
class Cursor:
    since: int | None  # where a server starts that has no place yet. None is its whole journal
    places: dict[str, Place] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Cursor:
        """It ignores what saving the text in a file may have put around it."""
        if not isinstance(text, str):
            raise TypeError(f"cursor must be the str from an Event, not {type(text).__name__}")
        text = text.lstrip("\ufeff").strip()
        if match := re.fullmatch(_CURSOR, text, re.ASCII):
            found = re.findall(_PLACE, match[2])
            places = {name: Place(after, bool(down)) for name, after, down in found}
            return cls(int(match[1]) if match[1] else None, places)
        if re.match(r"[2-9]:", text):
            raise ValueError("the cursor is from a later release of burpmq: upgrade this package")
        raise ValueError(f"{text[:60]!r} is not the cursor of an Event, or has been cut short")

    def __str__(self) -> str:
        return f"1:{'' if self.since is None else self.since}" + "".join(
            f",{name}:{place.after}:{'down' if place.down else ''}"
            for name, place in self.places.items()
        )
