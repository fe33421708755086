"""Checks that includes point only down. `./dev lint` runs it."""

from __future__ import annotations

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]

SHARED = ["conf", "proto", "base/runtime", "base"]
WORKER = [
    "methods",
    "session",
    "restore",
    "catalog",
    "inventory",
    "journal",
    "cache",
    "fetch",
    "burp",
    "common",
]

# A folder may include its own headers, and those of the folders after it on one of these lists.
STACKS = [
    ["broker", *SHARED],
    ["worker", *(f"worker/{layer}" for layer in WORKER), *SHARED],
    ["client/cli", "client/lib", "proto", "base"],
    ["client/cli", *SHARED],
    ["client/gateway", "client/lib"],
    ["client/gateway", *SHARED],
]
LAYERS = {layer for stack in STACKS for layer in stack}


def layer_of(path: str) -> str:
    """The file's folder, except that the command's subfolders are one layer with it."""
    folder = path.rpartition("/")[0]
    return "client/cli" if folder.startswith("client/cli/") else folder


def may_include(upper: str, lower: str) -> bool:
    return any(upper in stack and lower in stack[stack.index(upper) :] for stack in STACKS)


def faults() -> list[str]:
    found = []
    for top in sorted({layer.partition("/")[0] for layer in LAYERS}):
        for file in sorted((SOURCE / top).rglob("*.[ch]")):
            path = str(file.relative_to(SOURCE))
            for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
                if not may_include(layer_of(path), layer_of(header)):
                    found.append(f"{path} includes {header}, which is not below it")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
