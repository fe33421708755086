"""Makes `backend = zmq` work in an unmodified Burp-UI.

Burp-UI and its agent import a backend from their own packages. burpmq.pth runs this as Python
starts, so it imports nothing until one of them asks.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # typing itself is slow to import
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in ("burpui.misc.backend.zmq", "burpui_agent.misc.backend.zmq"):
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from burpmq._burpui.backend import make_backend

        vars(module)["Burp"] = make_backend(module.__name__.partition(".")[0])


sys.meta_path.append(Finder())
