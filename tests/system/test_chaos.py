"""A short run of lab/chaos.py. CHAOS_SEED chooses another order of faults."""

import os

from lab.burp import Lab
from lab.chaos import Chaos
from lab.stack import Stack


def test_every_request_ends_once_in_time_and_rightly_while_parts_fail(tmp_path):
    seed = int(os.environ.get("CHAOS_SEED", "1"))
    with Lab() as lab, Stack(tmp_path) as stack:
        chaos = Chaos(lab, stack, seed, afresh=0.3)
        outcome = chaos.run(requests=2000, pause=2)
        assert outcome.wrong == []
        assert len(outcome.faults) == 10
        assert outcome.statuses["ok"] > sum(outcome.statuses.values()) / 3, outcome.statuses
        assert {"ok", "cancelled"} <= set(outcome.streams), outcome.streams
        chaos.check_recovery()
