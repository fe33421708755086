"""A million requests while children, workers, brokers and burp are killed, frozen and restarted."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from lab.burp import Lab
from lab.chaos import Chaos

from bench.figure import Figure
from bench.tools import scratch_stack


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        chaos = Chaos(lab, stack, seed=1, afresh=0.03)
        outcome = chaos.run(requests=1_000_000, pause=4)
        chaos.check_recovery()
    for line in outcome.wrong[:10]:
        print(line)
    yield Figure("Faults", sum(outcome.faults.values()), "")
    yield Figure("Requests", sum(outcome.statuses.values()), "", at_least=1_000_000)
    for status, count in outcome.statuses.most_common():
        yield Figure(f"Ended with `{status}`", count, "")
    for status, count in outcome.streams.most_common():
        yield Figure(f"Streams that ended with `{status}`", count, "")
    yield Figure("Streams that failed midway", outcome.cut_short, "")
    yield Figure("Ended wrongly or late", len(outcome.wrong), "", at_most=0)
    for program, samples in outcome.samples.items():
        quarter = len(samples) // 4
        for column, (what, unit) in enumerate([("resident memory", "MB"), ("descriptors", "")]):
            early = statistics.median(sample[column] for sample in samples[quarter : 2 * quarter])
            late = statistics.median(sample[column] for sample in samples[-quarter:])
            yield Figure(
                f"{program}'s {what}, last quarter", late, unit, "second quarter", early, cost=True
            )
