"""A short run of lab/event_chaos.py. CHAOS_SEED chooses other backups and other kills."""

import os

from lab import event_chaos


def test_a_follower_hears_of_every_backup_while_parts_are_killed(stack):
    outcome = event_chaos.run(stack, int(os.environ.get("CHAOS_SEED", "1")), seconds=45)
    assert outcome.wrong == []
    assert (len(outcome.deeds), len(outcome.kills)) == (4, 3)
    assert outcome.excused < sum(outcome.deeds.values()) / 3
