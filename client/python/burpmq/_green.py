"""Waiting and threads that work whether or not gevent or eventlet has patched the program."""

from __future__ import annotations

import _thread
import math
import select
import sys
from collections.abc import Container
from typing import Callable


def wait_readable(descriptors: set[int], seconds: float) -> Container[int]:
    """Returns those that are readable. Other greenlets run meanwhile."""
    patcher = sys.modules.get("eventlet.patcher")
    if patcher and (patcher.is_monkey_patched("socket") or patcher.is_monkey_patched("select")):
        import eventlet.green.select

        return set(eventlet.green.select.select(list(descriptors), [], [], seconds)[0])
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("socket"):  # Burp-UI patches nothing else
        import gevent.select

        poll = gevent.select.poll()
    else:
        poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return dict(poll.poll(math.ceil(seconds * 1000)))


def start_thread(work: Callable[[], None]) -> None:
    """One of the system's, never a greenlet. The program does not wait for it when it exits."""
    patcher = sys.modules.get("eventlet.patcher")
    if patcher and patcher.is_monkey_patched("thread"):
        patcher.original("_thread").start_new_thread(work, ())
    elif monkey := sys.modules.get("gevent.monkey"):
        monkey.get_original("_thread", "start_new_thread")(work, ())
    else:
        _thread.start_new_thread(work, ())
