"""`burpmq get` beside `burp -a r`: one small file, a large one, and many."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from lab.burp import Lab
from lab.catalog_storage import Entry, compress, manifest_record
from lab.gauges import cpu_seconds_with_forks, megabytes
from lab.restores import Site, below, describe
from lab.stack import peak_memory

from bench.figure import Figure
from bench.tools import scratch_stack, timed

LARGE, MANY, ENTRIES = 500_000_000, 10_000, 1_000_000


def back_up(lab: Lab) -> None:
    for name in ("small", "large", "many", "crowded"):
        lab.add_client(name)
    for name in ("small", "crowded"):
        (lab.data / name / "file").write_bytes(os.urandom(1000))
    (lab.data / "large/file").write_bytes(os.urandom(LARGE))
    for n in range(MANY):
        (lab.data / "many" / str(n)).write_bytes(os.urandom(1000))
    for name in ("small", "large", "many", "crowded"):
        lab.backup(name)
    # gzip files may follow each other, and these paths come after the real one.
    entry = Entry(0o100644, 0, 0, 1, 1, 1)
    records = (
        manifest_record(f"/zz/{n // 1000:04d}/{n:07d}", entry._replace(inode=n))
        for n in range(ENTRIES)
    )
    with lab.manifest("crowded").open("ab") as manifest:
        manifest.write(compress(records))
    lab.restart()


class Race:
    """Each way restores the client's files in turn, and must get them right."""

    def __init__(self, lab: Lab, site: Site, name: str, times: int) -> None:
        top, out = lab.data / name, site.worker.dir / "out"
        burp = lab.client_command(
            "monitor", "-a", "r", "-C", name, "-b", "1", "-d", str(out), "-r", f"^{top}"
        )
        ours, theirs = [], []
        for _ in range(times):
            ours.append(
                self._cost(
                    lab,
                    top,
                    out,
                    lambda: site.cli("get", name, 1, top, "--to", out).check_returncode(),
                )
            )
            site.wait_until_clean()
            theirs.append(
                self._cost(
                    lab, top, out, lambda: subprocess.run(burp, check=True, capture_output=True)
                )
            )
        self.seconds, self.cpu = map(statistics.median, zip(*ours))
        self.burp_seconds, self.burp_cpu = map(statistics.median, zip(*theirs))

    @staticmethod
    def _cost(lab: Lab, top: Path, out: Path, work: Callable[[], object]) -> tuple[float, float]:
        before = cpu_seconds_with_forks(lab.server.pid)
        cost = timed(work), cpu_seconds_with_forks(lab.server.pid) - before
        assert describe(below(out, top)) == describe(top)
        shutil.rmtree(out)
        return cost

    def time(self, what: str, at_most: float) -> Figure:
        return Figure(
            what, self.seconds, "s", "`burp -a r`", self.burp_seconds, at_most=at_most, cost=True
        )

    def server(self) -> Figure:
        return Figure(
            "The same: the burp server's CPU",
            self.cpu,
            "s",
            "`burp -a r`",
            self.burp_cpu,
            cost=True,
        )


def measure() -> Iterator[Figure]:
    with Lab() as lab, scratch_stack() as stack:
        back_up(lab)
        site = Site(stack, lab).wait_ready()
        daemons = {"broker": site.broker.pid, "worker": site.worker.pid}
        idle = {name: megabytes(pid, "VmRSS") for name, pid in daemons.items()}
        yield Race(lab, site, "small", 15).time("One file of 1 KB", 1)
        for name, what in ("large", "One file of 500 MB"), ("many", "10,000 files of 1 KB"):
            race = Race(lab, site, name, 3)
            yield race.time(what, 2.5)
            yield race.server()
        for name, pid in daemons.items():
            growth = megabytes(pid, "VmHWM") - idle[name]
            yield Figure(
                f"Growth of the {name}'s memory through all those", growth, "MB", at_most=32
            )
        peaks = [
            peak_memory(site.key, "get", name, 1, "/", "--to", stack.dir / name)
            for name in ("large", "many")
        ]
        growth = (max(peaks) - peak_memory(site.key, "status")) / 1e6
        yield Figure("The command's memory, above that for `status`", growth, "MB", at_most=32)

        what = f"One file of 1 KB among {ENTRIES:,} entries"
        race = Race(lab, site, "crowded", 1)
        yield race.time(what, 1)
        yield race.server()
        site.cli("du", "crowded", 1).check_returncode()
        yield Race(lab, site, "crowded", 3).time(f"{what}, once the backup is catalogued", 1)
