"""burpmq's own programs as processes, each with a directory for its configuration and log."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from lab.gauges import PLAIN_BUILD
from lab.host import BUILD, SOURCE, children_of, command_of, free_port, process_state, wait_for
from lab.legacy import Caller
from lab.library import Client

SANITIZER_REPORT = re.compile(r"\w+Sanitizer|: runtime error: ")

D = TypeVar("D", bound="Daemon")


def distant_endpoint() -> str:
    """Its peers dial from 127.0.0.1, so a broker takes them for remote, and compression is on."""
    return f"tcp://127.0.0.2:{free_port()}"


def format_settings(settings: dict[str, Any], preferred: str = "worker") -> str:
    """A configuration file, with each setting in the section that conf/settings.c gives it.

    A name that two sections have goes to the one `preferred`. `health` holds the settings of
    [Health], and `groups` those of each [Health NAME] by its name.
    """
    declared = re.findall(r"\{AT\((\w+), (\w+)\)", (SOURCE / "conf/settings.c").read_text())
    section_of = {name: section for section, name in declared}
    section_of |= {name: section for section, name in declared if section == preferred}
    sections: dict[str, dict[str, object]] = {}
    for name, value in settings.items():
        if name == "health":
            sections["Health"] = value
        elif name == "groups":
            sections |= {f"Health {group}": entries for group, entries in value.items()}
        else:
            sections.setdefault(section_of[name].title(), {})[name] = value
    return "\n".join(
        f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for section, entries in sections.items()
    )


def run(
    program: str, *args: object, prefix: Sequence[str] = (), build: Path = BUILD, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs one of the built programs to its end. `options` go to subprocess.run."""
    standard: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "timeout": 120}
    if "input" not in options:
        standard["stdin"] = subprocess.DEVNULL
    command = [*prefix, str(build / "bin" / program), *map(str, args)]
    result = subprocess.run(command, capture_output=True, **{**standard, **options})
    assert not SANITIZER_REPORT.search(str(result.stderr)), result.stderr
    return result


def peak_memory(credentials: Path, *args: object) -> int:
    """The most resident bytes that `burpmq` takes for a command, which must succeed."""
    # The kernel's figure for a child starts from its parent's size, so the parent must be small.
    parent = """if True:
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    env = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}  # or what is freed would count
    prefix = [sys.executable, "-ISc", parent]
    result = run("burpmq", "--creds", credentials, *args, prefix=prefix, env=env)
    assert result.returncode == 0, result.stderr
    return int(result.stdout) * 1024


class Daemon:
    """Made stopped. `with` starts it, and in the end stops it and checks how it went.

    It runs under `prefix`, a command that must exec its arguments, as `ip netns exec NAME` does.
    Its program is that of `build`, which may be another release's.
    """

    program: str

    def __init__(
        self,
        directory: Path,
        *,
        prefix: Sequence[str] = (),
        build: Path = BUILD,
        **settings: object,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.dir, self.prefix, self.build = directory, list(prefix), build
        self.conf, self.log_path = directory / "burpmq.conf", directory / "log"
        self.log_path.touch()
        self.arguments: list[object] = ["-c", self.conf]
        self.settings: dict[str, object] = {}
        self.process: subprocess.Popen[bytes] | None = None
        if self.program != Gateway.program and build in (BUILD, PLAIN_BUILD):
            settings.setdefault("data_dir", directory / "data")  # 199fc0f has no such setting
        self.configure(**settings)

    def __enter__(self: D) -> D:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def configure(self, **settings: object) -> None:
        """Rewrites the file with these settings changed."""
        self.settings.update(settings)
        self.conf.write_text(format_settings(self.settings))

    def reload(self, **settings: object) -> None:
        """Configures it and sends SIGHUP, without waiting."""
        self.configure(**settings)
        self.signal(signal.SIGHUP)

    @property
    def data_dir(self) -> Path:
        return Path(str(self.settings["data_dir"]))

    @property
    def pid(self) -> int:
        assert self.process, f"{self.program} is not running"
        return self.process.pid

    def start(self: D) -> D:
        assert not self.process, f"{self.program} is running"
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.prefix, str(self.build / "bin" / self.program), *map(str, self.arguments)],
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def stop(self) -> None:
        """Sends SIGTERM, if it has not been ended yet, and then does as `wait`."""
        if self.process:
            self.process.terminate()
            self.process.send_signal(signal.SIGCONT)
        self.wait()

    def wait(self) -> None:
        """Waits for its end. Fails unless it exits with 0 and no sanitizer has reported."""
        code = 0
        if self.process:
            try:
                code = self.process.wait(60)
            finally:
                self.kill()
        log = self.log()
        assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log}"
        assert code == 0, f"{self.program} exited with {code}:\n{log}"

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)
        wait_for(f"{self.program} to freeze", lambda: process_state(self.pid) == "T")

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def log(self) -> str:
        """That of all its runs. A broker's includes its local worker's."""
        return self.log_path.read_text(errors="replace")

    def check_alive(self) -> None:
        assert self.process, f"{self.program} is not running"
        assert self.process.poll() is None, f"{self.program} has exited:\n{self.log()}"

    def wait_for_log(self, text: str, times: int = 1) -> str:
        """The first line that holds `text`, or the second, and so on."""

        def find() -> str | None:
            self.check_alive()
            lines = [line for line in self.log().splitlines() if text in line]
            return lines[times - 1] if len(lines) >= times else None

        return wait_for(f"{text!r} in {self.log_path}", find)

    def caller(self) -> Caller:
        """For the gateway that it is or runs, once that has served."""
        self.wait_for_log(Gateway.SERVING)
        port, password = int(str(self.settings["port"])), str(self.settings.get("password", ""))
        return Caller(port, password, tls=self.settings.get("ssl") == "true")


class Worker(Daemon):
    """A worker on its own. It needs the setting `credentials`."""

    program = "burpmq-worker"

    def burp_pids(self) -> list[int]:
        return children_of(self.pid)


class Gateway(Daemon):
    """A gateway on its own. It needs the settings `credentials` and `port`."""

    program = "burpmq-gateway"
    SERVING = "serving bui-monitor's protocol"

    def configure(self, **settings: object) -> None:
        self.settings.update(settings)
        self.conf.write_text(format_settings(self.settings, preferred="gateway"))


class Broker(Daemon):
    """A broker, with a local worker unless `pool` is 0. It listens on a free port by default."""

    program = "burpmq-broker"

    def __init__(self, directory: Path, **settings: Any) -> None:
        settings.setdefault("listen", f"tcp://127.0.0.1:{free_port()}")
        settings.setdefault("state_dir", directory / "state")
        super().__init__(directory, **settings)
        self.endpoint = str(settings["listen"]).split(",")[0]
        self.port = int(self.endpoint.rpartition(":")[2])
        self.state_dir = Path(str(settings["state_dir"]))
        self.admin = self.state_dir / "admin.creds"

    def start(self) -> Broker:
        """Returns once it listens."""
        starts = self.log().count("listening on")
        super().start()

        def listens() -> bool:
            self.check_alive()
            return self.log().count("listening on") > starts

        wait_for("the broker to listen", listens)
        return self

    def _supervised_pid(self, program: str) -> int | None:
        for pid in children_of(self.pid):
            command = command_of(pid)
            if "".join(command[:1]).endswith(program) and "--check" not in command:
                return pid
        return None

    def worker_pid(self) -> int | None:
        """That of the local worker, while there is one."""
        return self._supervised_pid(Worker.program)

    def gateway_pid(self) -> int | None:
        return self._supervised_pid(Gateway.program)

    def burp_pids(self) -> list[int]:
        """The local worker's children."""
        worker = self.worker_pid()
        return children_of(worker) if worker else []

    def add_key(
        self,
        name: str,
        role: str = "client",
        servers: Sequence[str] = (),
        endpoints: Sequence[str] = (),
        *,
        clients: Sequence[str] = (),
        restore: bool = False,
    ) -> Path:
        """Returns the credentials."""
        out = self.dir / f"{name}.creds"
        options = [f"--server={server}" for server in servers]
        options += [f"--endpoint={endpoint}" for endpoint in endpoints]
        options += [f"--client={glob}" for glob in clients] + ["--allow=restore"] * restore
        self._key("add", name, "--role", role, *options, "--out", out)
        return out

    def revoke_key(self, name: str) -> None:
        self._key("revoke", name)

    def _key(self, *args: object) -> None:
        result = run("burpmq", "key", *args, "-c", self.conf, build=self.build)
        assert result.returncode == 0, result.stderr

    def cli(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `burpmq` beside the broker, as its administrator unless given --creds."""
        options["env"] = {**os.environ, "BURPMQ_CREDS": str(self.admin), **options.get("env", {})}
        return run("burpmq", *args, **{"prefix": self.prefix, "build": self.build, **options})

    def status(self) -> Any:
        if self.prefix:  # this process may have no way to reach the broker
            result = self.cli("status", "--json")
            assert result.stdout, result.stderr
            return json.loads(result.stdout)
        with Client(self.admin) as client:
            return client.servers().json()

    def metrics(self, server: str = "default") -> dict[str, Any]:
        """The server's entry in the status: see proto/metrics.h. Empty for an unknown server."""
        return next((entry for entry in self.status()["servers"] if entry["name"] == server), {})

    def wait_for_metrics(self, server: str = "default", **wanted: object) -> dict[str, Any]:
        metrics: dict[str, Any] = {}

        def have_come() -> bool:
            self.check_alive()
            metrics.update(self.metrics(server))
            return all(metrics.get(name) == value for name, value in wanted.items())

        with contextlib.suppress(TimeoutError):
            wait_for("metrics", have_come)
            return metrics
        raise TimeoutError(f"waited for {wanted}, but {server} has {metrics}:\n{self.log()}")

    def wait_ready(self, children: int | None = None, server: str | None = None) -> Broker:
        """Waits until so many children are ready; by default, all of the local worker's."""
        self.wait_for_metrics(
            server or str(self.settings.get("server", "default")),
            children_ready=int(str(self.settings.get("pool", 5))) if children is None else children,
        )
        return self


class Stack:
    """Starts daemons and opens clients, and in the end closes and stops them all, last first."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory
        self.daemons: list[Daemon] = []
        self._exits = contextlib.ExitStack()

    def __enter__(self) -> Stack:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _place(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.dir))

    def _adopt(self, daemon: D, start: bool) -> D:
        self.daemons.append(daemon)
        self._exits.callback(daemon.stop)
        return daemon.start() if start else daemon

    def broker(self, *, start: bool = True, **settings: Any) -> Broker:
        return self._adopt(Broker(self._place("broker"), **settings), start)

    def worker(self, credentials: Path, *, start: bool = True, **settings: Any) -> Worker:
        worker = Worker(self._place("worker"), credentials=credentials, **settings)
        return self._adopt(worker, start)

    def gateway(self, credentials: Path, *, start: bool = True, **settings: Any) -> Gateway:
        gateway = Gateway(self._place("gateway"), credentials=credentials, **settings)
        return self._adopt(gateway, start)

    def client(self, credentials: Path, **options: Any) -> Client:
        return self._exits.enter_context(Client(credentials, **options))
