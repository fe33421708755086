"""The Python package in whole programs: threads, gevent, fork, signals, exit and installation."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from conftest import IMPORT_EVENTLET, needs_burpui
from lab.burpui import VENV
from lab.host import SOURCE

needs_pypi = needs_burpui  # which is installed wherever PyPI can be reached

PACKAGE = SOURCE / "client/python"
START = """
import gc, os, sys
import burpmq
from lab.host import wait_for
client = burpmq.Client(sys.argv[1])

def ask(name, times=1):
    for number in range(times):
        assert client.query(f"c:{name}{number}")["clients"][0]["name"] == f"{name}{number}"

def is_held():
    with open(sys.argv[2]) as journal:
        return '["held"' in journal.read()

def wait_until_held():
    wait_for("the held query", is_held, 30)
"""


@pytest.fixture
def broker(stack, scripted):
    return stack.broker(pool=2, **scripted.settings)


@pytest.fixture
def run(broker, scripted):
    """Runs a program, which must exit cleanly with no warning. burp never answers `c:held`."""
    scripted.hold("c:held")

    def run(program, python=sys.executable, first=""):
        code, journal = first + START + textwrap.dedent(program), scripted.dir / "journal"
        result = subprocess.run(
            [python, "-W", "always::ResourceWarning", "-c", code, broker.admin, journal],
            env={**os.environ, "PYTHONPATH": f"{PACKAGE}:{SOURCE / 'tests'}"},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


def test_threads_share_a_client_and_one_that_waits_holds_up_no_other_nor_the_exit(run):
    run("""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        waiter = threading.Thread(target=client.query, args=["c:held"], daemon=True)
        waiter.start()
        wait_until_held()
        with ThreadPoolExecutor(40) as threads:
            list(threads.map(lambda n: ask(f"thread{n}-", 20), range(40)))
        assert waiter.is_alive()
    """)


@needs_pypi
@pytest.mark.parametrize("patch", ["patch_all", "patch_socket"])
def test_greenlets_share_a_client_and_one_that_waits_holds_up_no_other(run, patch):
    program = """
        import gevent
        waiter = gevent.spawn(client.query, "c:held")
        wait_for("the held query", lambda: gevent.sleep(0.01) or is_held())
        gevent.joinall([gevent.spawn(ask, f"green{n}-", 20) for n in range(40)], raise_error=True)
        assert not waiter.ready()
        waiter.kill()
        with gevent.Timeout(0.2, False):
            client.query("c:held")
        ask("after", 5)
    """
    run(program, VENV / "bin/python", f"import gevent.monkey; gevent.monkey.{patch}()")


@needs_pypi
@pytest.mark.parametrize("patch", ["", "socket=True", "select=True"])
def test_eventlets_threads_share_a_client_and_one_that_waits_holds_up_no_other(run, patch):
    program = """
        waiter = eventlet.spawn(client.query, "c:held")
        wait_for("the held query", lambda: eventlet.sleep(0.01) or is_held())
        list(eventlet.GreenPool().imap(lambda n: ask(f"green{n}-", 5), range(10)))
        assert not waiter.dead
        waiter.kill()
        with eventlet.Timeout(0.2, False):
            client.query("c:held")
        ask("after", 5)
    """
    run(program, VENV / "bin/python", f"{IMPORT_EVENTLET}; eventlet.monkey_patch({patch})")


def test_parent_and_children_go_on_with_one_client_after_fork(run):
    run("""
        import warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")  # libzmq's own
        ask("before")
        children = []
        for number in range(4):
            if not (pid := os.fork()):
                ask(f"child{number}-", 50 * number)  # the first only exits
                sys.exit()
            children.append(pid)
        ask("parent", 50)
        assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
        ask("after")
    """)


def test_interrupted_call_does_not_disturb_the_next(run):
    output = run("""
        import signal, threading
        ask("before")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        main = threading.get_ident()
        threading.Thread(
            target=lambda: wait_until_held() or signal.pthread_kill(main, signal.SIGINT)
        ).start()
        try:
            client.query("c:held")
        except KeyboardInterrupt:
            print("interrupted")
        ask("after", 5)
    """)
    assert output == "interrupted\n"


def test_clients_that_are_dropped_leave_no_descriptor_open(run):
    run("""
        def count():
            return len(os.listdir("/proc/self/fd"))
        ask("first")
        before = count()
        for _ in range(20):
            client = burpmq.Client(sys.argv[1])
            ask("again")
            client.cycle = client
        del client
        gc.collect()
        wait_for("the sockets to close", lambda: count() <= before, 20)
    """)


def test_package_imports_neither_burp_ui_nor_gevent_nor_what_gevent_must_patch_first(run):
    modules = run("ask('x'); print(*sys.modules)").split()
    assert "burpmq" in modules
    assert [name for name in modules if "burpui" in name or "gevent" in name] == []
    assert "ssl" not in modules


def succeed(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@needs_pypi
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_answers_a_query(broker, tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    copy, python, pip = (
        tmp_path / "copy",
        tmp_path / "venv/bin/python",
        [sys.executable, "-m", "pip"],
    )
    shutil.copytree(PACKAGE, copy / "client/python", ignore=shutil.ignore_patterns("__pycache__"))
    if source == "wheel":
        succeed(*pip, "wheel", "--no-deps", copy / "client/python")
        [wanted] = tmp_path.glob("burpmq-*-py3-none-any.whl")
    else:
        git = ["git", "-c", "user.name=lab", "-c", "user.email=lab@example.org"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
            succeed(*git, *step, cwd=copy)
        wanted = f"git+{copy.as_uri()}#subdirectory=client/python"
    succeed(sys.executable, "-m", "venv", "--without-pip", "venv")
    succeed(*pip, "--python", python, "install", "--no-compile", wanted)
    shutil.rmtree(copy)

    program = "import burpmq, sys; print(burpmq.Client(sys.argv[1]).backups('x')[0].number)"
    assert succeed(python, "-c", program, broker.admin) == "1\n"
    assert any(tmp_path.glob("venv/lib/*/site-packages/burpmq/py.typed"))
