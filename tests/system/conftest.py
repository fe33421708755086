"""Fixtures of the system tests. Those that last a session are slow to make: leave them as found."""

import pytest
from lab.burp import BURP, Lab, Monitor
from lab.scripted_burp import ScriptedBurp
from lab.stack import Stack

AWKWARD_NAMES = [
    "two words",
    "co:lon",
    "x:j:pretty-print-on",
    'quo"te',
    "it's",
    "back\\slash",
    "t\tab",
    "caf\udce9",  # the byte 0xE9
    "naïve ☃",
    "esc\x1b[31m",
    "100%s",
    " leading",
    "twin",
    "twin ",
    "twin\t",
    "twin\n",
    "twin\nc:",
]


@pytest.fixture(scope="session")
def awkward():
    """Each directory in the backup of the client `awkward`, and the one file that it holds."""
    return {name: f"{number} {name}" for number, name in enumerate(AWKWARD_NAMES)}


@pytest.fixture(scope="session")
def burp(awkward):
    """A real server. client0000 to client0002 have three backups, and these have one:

    seed and awkward (real backups), windows, we:ird, corrupt, and big (5,000 files).
    """
    with Lab() as lab:
        lab.fleet(3, 3)
        lab.add_client("awkward")
        for directory, file in awkward.items():
            (lab.data / "awkward" / directory).mkdir()
            (lab.data / "awkward" / directory / file).write_text("x")
        lab.backup("awkward")
        lab.windows("windows")
        lab.huge("big", 5, 1000)
        lab.clone("seed", "we:ird", 1)
        lab.clone("seed", "corrupt", 1)
        lab.corrupt("corrupt")
        lab.stop()  # or it may list the clients that have just backed up as running
        lab.start()
        yield lab


@pytest.fixture(scope="session")
def real(burp):
    """The settings with which a worker asks `burp`."""
    return {"burpbin": BURP, "bconfcli": burp.monitor_conf}


@pytest.fixture(scope="session")
def bare(burp):
    """A child of `burp` with no burpmq around it."""
    with Monitor(burp.monitor_conf) as monitor:
        yield monitor


@pytest.fixture(scope="session")
def service(real, bare, tmp_path_factory):
    """A broker with two ready children of `burp`. `bare` warms up alongside."""
    with Stack(tmp_path_factory.mktemp("service")) as stack:
        yield stack.broker(pool=2, **real).wait_ready()


@pytest.fixture
def client(service, stack):
    """A connection to `service`."""
    return stack.client(service.admin)


@pytest.fixture
def stack(tmp_path):
    """Brokers, workers and clients of the test's own. A failure shows their logs."""
    with Stack(tmp_path) as stack:
        yield stack
        for daemon in stack.daemons:
            print(f"{daemon.log_path}:\n{daemon.log()}")


@pytest.fixture
def scripted(tmp_path, stack):
    """A stand-in for burp: give a broker or worker its `settings`."""
    burp = ScriptedBurp(tmp_path / "scripted")
    yield burp
    burp.release()  # before the stack stops, which waits for the requests in hand
