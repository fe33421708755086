"""Fixtures of the system tests. Those that last a session are slow to make: leave them as found."""

import contextlib
import os
import signal

import pytest
from lab import burpui
from lab.burp import BURP, Lab, Monitor
from lab.debian import base
from lab.network import Network, NoNamespaces
from lab.scripted_burp import ScriptedBurp
from lab.scripted_worker import ScriptedWorker
from lab.showcase import Showcase
from lab.stack import Stack
from lab.terminal import Terminal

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

# It warns that it is deprecated.
IMPORT_EVENTLET = (
    "import warnings; warnings.filterwarnings('ignore', '(?s).*Eventlet'); import eventlet"
)

# A shell ignores SIGINT in its background jobs, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

needs_burpui = pytest.mark.skipif(bool(burpui.missing()), reason=str(burpui.missing()))


# These take minutes, so a run that started them last would end with one core idle.
SLOWEST = ["guide_on_debian", "journal", "catalog", "children", "restore_outcomes", "event_chaos"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOWEST)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that would be skipped fails."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"CI runs every test. {report.longrepr[2]}"
    return report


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
        lab.restart()
        yield lab


@pytest.fixture(scope="session")
def real(burp):
    """The settings with which a worker asks `burp`."""
    return burp.worker_settings


@pytest.fixture(scope="session")
def bare(burp):
    """A child of `burp` with no burpmq around it."""
    with Monitor(burp.monitor_conf) as monitor:
        yield monitor


@pytest.fixture(scope="session")
def shared_broker(real, bare, tmp_path_factory):
    """`bare` warms up alongside."""
    with Stack(tmp_path_factory.mktemp("service")) as stack:
        yield stack.broker(pool=2, **real)


@pytest.fixture(scope="module")
def service(shared_broker):
    """A broker with two ready children of `burp`, even if an earlier file has cost it one.

    It remembers whatever earlier files have asked, and which those are varies from run to run.
    """
    return shared_broker.wait_ready()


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


@pytest.fixture(scope="module")
def network():
    try:
        network = Network()
    except NoNamespaces as reason:
        pytest.skip(str(reason))
    with network:
        yield network


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """One for all the processes of a run."""
    if os.geteuid() != 0:
        pytest.skip("only root can install packages in a chroot")
    place = tmp_path_factory.getbasetemp()
    return base(place.parent if "PYTEST_XDIST_WORKER" in os.environ else place)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The two sites of `./dev demo`, on this host's own network."""
    with contextlib.ExitStack() as exits:
        yield Showcase(tmp_path_factory.mktemp("demo"), exits, isolated=False)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.close()


@pytest.fixture
def unshimmed_burp(tmp_path):
    """A `burpbin` that runs the real one without the shim."""
    wrapper = tmp_path / "burp"
    wrapper.write_text(f'#!/bin/sh\nunset LD_PRELOAD\nexec {BURP} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


@pytest.fixture
def scripted(tmp_path, stack):
    """A stand-in for burp: give a broker or worker its `settings`."""
    burp = ScriptedBurp(tmp_path / "scripted")
    yield burp
    burp.release()  # before the stack stops, which waits for the requests in hand


@pytest.fixture(scope="module")
def scripted_sites(tmp_path_factory):
    """A broker, and the scripted workers of lyon and paris."""
    with Stack(tmp_path_factory.mktemp("sites")) as stack:
        broker = stack.broker(pool=0)
        with ScriptedWorker(broker, "lyon") as lyon, ScriptedWorker(broker, "paris") as paris:
            yield broker, lyon, paris
