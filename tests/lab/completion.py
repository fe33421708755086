"""Presses Tab in bash."""

from __future__ import annotations

import shlex
from pathlib import Path


def tab_script(completion: str | Path, words: list[str]) -> str:
    """A bash script that prints what the file `completion` offers for the last of the words."""
    *_, previous, current = words
    return f"""
        . {shlex.quote(str(completion))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _burpmq {shlex.join([words[0], current, previous])}
        echo "${{COMPREPLY[@]}}"
    """
