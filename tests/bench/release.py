"""The rows of `service`, and Burp-UI's pages under `zmq`, beside the last release."""

from __future__ import annotations

import contextlib
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

from lab import release
from lab.burp import Lab
from lab.burpui import BurpUI, missing
from lab.release import TODAY, Release

from bench import burpui, service
from bench.figure import Figure
from bench.tools import scratch_stack, wait_for_inventory

ROUNDS = 6  # each starts new daemons. It is even, so that each release goes first equally often
UNITS = service.UNITS | {what: unit for what, (unit, _) in burpui.ROWS.items()}

Samples = Iterator[tuple[Release, dict[str, float]]]


def service_round(lab: Lab, fleet: service.Fleet, pair: list[Release]) -> Samples:
    with scratch_stack() as stack:
        brokers = {each: service.start_broker(stack, lab, each.build) for each in pair}
        for broker in brokers.values():
            wait_for_inventory(broker.wait_ready())
        for each in pair:
            yield each, service.idle_memory(brokers[each])
        for each in pair + pair[::-1]:
            yield each, service.latencies(brokers[each], fleet, count=600)
        for each in pair:
            yield each, service.uncached_rate(brokers[each], fleet)
        for each in pair + pair[::-1]:
            yield each, service.cached_rate(brokers[each], fleet, count=25_000)


@contextlib.contextmanager
def serving(lab: Lab, pair: list[Release]) -> Iterator[dict[Release, BurpUI]]:
    with contextlib.ExitStack() as exits:
        yield {each: exits.enter_context(burpui.serving(lab, "zmq", each)) for each in pair}


def burpui_round(lab: Lab, fleet: service.Fleet, pair: list[Release]) -> Samples:
    with serving(lab, pair) as uis:
        for each in pair:
            yield each, burpui.cold_pages(uis[each], fleet.clients)
        for each in pair:
            yield each, burpui.repeated_page(uis[each], fleet.clients)
    with serving(lab, pair) as uis:
        for each in pair:
            yield each, {burpui.REPORT: burpui.time_report(uis[each])}
        for order in (pair, pair[::-1]):
            time.sleep(burpui.REPORT_PAUSE)
            for each in order:
                yield each, {burpui.AGAIN: burpui.time_report(uis[each])}


def measure() -> Iterator[Figure]:
    if reason := release.missing():
        print(f"The last release is not measured: {reason}", file=sys.stderr)
        return
    kinds = [service_round, burpui_round]
    if reason := missing():
        print(f"Burp-UI is not measured: {reason}", file=sys.stderr)
        kinds.remove(burpui_round)
    last = release.last()
    with Lab() as lab:
        fleet = service.Fleet(lab)
        for kind in kinds:
            values: dict[str, dict[Release, list[float]]] = defaultdict(lambda: defaultdict(list))
            for number in range(ROUNDS):
                for each, sample in kind(lab, fleet, [TODAY, last][:: (-1) ** number]):
                    for what, value in sample.items():
                        values[what][each].append(value)
            for what, of in values.items():
                now, then = statistics.median(of[TODAY]), statistics.median(of[last])
                yield Figure(what, now, UNITS[what], release.LAST, then, at_most=1.1, cost=True)
