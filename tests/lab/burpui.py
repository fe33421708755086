"""An unmodified Burp-UI and its companions as processes, from the environment that ./dev makes.

Each is made stopped, in a directory of its own. `with` starts it and waits until it serves.
Keyword arguments with a capital are sections of its configuration: `ZMQ={"credentials": FILE}`.
"""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from lab.burp import BURP, Lab
from lab.host import SOURCE, free_port, wait_for

VENV = Path(os.environ.get("BURPMQ_BURPUI", SOURCE / "build/venv/burpui"))
HOST, PASSWORD = "127.0.0.1", "lab"

Section = Mapping[str, object]
S = TypeVar("S", bound="Service")


def missing() -> str | None:
    """Why Burp-UI can't be run here, if it can't."""
    if any(VENV.glob("lib/*/site-packages/burpmq.pth")):
        return None
    return f"Burp-UI is not installed in {VENV}. `./dev test` does that where it can reach PyPI"


def local_burp(lab: Lab) -> dict[str, Section]:
    """The sections for a host that has the lab's burp. Without them, a host has no burp."""
    return {
        "Burp": {"burpbin": BURP, "bconfcli": lab.monitor_conf, "bconfsrv": lab.server_conf},
        "Security": {"includes": lab.dir},
    }


class Service:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.dir, self.conf, self.log_path = directory, directory / "conf.cfg", directory / "log"
        self.log_path.touch()
        self.port = free_port()
        self.command: list[object] = []
        self.env: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self: S) -> S:
        try:
            return self.start().wait_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _configure(self, *layers: Mapping[str, Section]) -> None:
        """A later layer's settings replace an earlier one's."""
        # Burp-UI's defaults are this host's own /etc/burp and /tmp/bui.
        no_burp = {name: self.dir / f"no-{name}" for name in ("bconfcli", "bconfsrv")}
        sections: dict[str, dict[str, object]] = {"Burp": {**no_burp, "tmpdir": self.dir / "tmp"}}
        for layer in layers:
            for name, settings in layer.items():
                sections.setdefault(name, {}).update(settings)
        with self.conf.open("w") as conf:
            for name, settings in sections.items():
                conf.write(f"[{name}]\n")
                conf.writelines(f"{key} = {value}\n" for key, value in settings.items())

    def start(self: S) -> S:
        """Doesn't wait, so that several can start at once. Does nothing while it runs."""
        env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "BURPMQ_CREDS")}
        if not self.process:
            with self.log_path.open("wb") as log:
                self.process = subprocess.Popen(
                    list(map(str, self.command)),
                    cwd=self.dir,
                    env={**env, **self.env},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        return self

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def wait_ready(self: S) -> S:
        """Raises RuntimeError, with its log, if it exits instead."""

        def is_ready() -> bool:
            if not self.process or self.process.poll() is not None:
                raise RuntimeError(f"{type(self).__name__} has exited:\n{self.log()}")
            return self._is_ready()

        wait_for(f"{type(self).__name__} to serve: see {self.log_path}", is_ready, 120)
        return self

    def stop(self) -> None:
        """Kills it and its children: none has anything to save."""
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.process = None

    def log(self) -> str:
        """That of its latest run."""
        return self.log_path.read_text(errors="replace")


class Response(NamedTuple):
    status: int
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """Fails unless the request succeeded."""
        assert 200 <= self.status < 300, f"{self.status}: {self.text}"
        return json.loads(self.body)


class BurpUI(Service):
    """The web app under gunicorn, with no login unless its sections ask for one."""

    LOADED = "a worker has loaded Burp-UI"
    login: tuple[str, str] | None = None  # a user and a password for `request`

    def __init__(
        self,
        directory: Path,
        backend: str,
        *,
        workers: int = 1,
        worker_class: str = "sync",
        **sections: Section,
    ) -> None:
        super().__init__(directory)
        self.workers, self.url = workers, f"http://{HOST}:{self.port}"
        standard: dict[str, Section] = {
            "Global": {"backend": backend, "auth": "none", "acl": "none"},
            "Security": {"appsecret": PASSWORD, "scookie": "false"},
            "WebSocket": {"enabled": "false"},
        }
        self._configure(standard, sections)
        (directory / "gunicorn.conf.py").write_text(
            f"bind = '{HOST}:{self.port}'\n"
            f"workers, worker_class, timeout = {workers}, {worker_class!r}, 600\n"
            "control_socket_disable = True\n"
            f"def post_worker_init(worker): worker.log.info({self.LOADED!r})\n"
        )
        self.command = [
            VENV / "bin/gunicorn",
            f"burpui:create_app(conf={str(self.conf)!r}, verbose=1)",
        ]

    def _is_ready(self) -> bool:
        return self.log().count(self.LOADED) >= self.workers

    def request(
        self, method: str, path: str, form: Section | None = None, **query: object
    ) -> Response:
        """It bypasses Burp-UI's own cache of pages. `path` is not yet quoted."""
        headers = {"X-No-Cache": "True"}
        if self.login:
            headers["Authorization"] = (
                "Basic " + base64.b64encode(":".join(self.login).encode()).decode()
            )
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        target = quote(path) + ("?" + urlencode(query, doseq=True) if query else "")
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=600)) as web:
            web.request(method, target, urlencode(form, doseq=True) if form else None, headers)
            response = web.getresponse()
            return Response(response.status, response.read())

    def get(self, path: str, **query: object) -> Response:
        return self.request("GET", path, None, **query)

    def post(self, path: str, **form: object) -> Response:
        return self.request("POST", path, form)

    def api(self, route: str, **query: object) -> Any:
        """The JSON of a route such as "clients/stats", which must succeed."""
        return self.get(f"/api/{route}", **query).json()


class BuiMonitor(Service):
    """The real bui-monitor. `section` is the [Parallel] section with which Burp-UI asks it."""

    def __init__(self, directory: Path, lab: Lab, pool: int = 5, **tls: object) -> None:
        super().__init__(directory)
        common = {"port": self.port, "password": PASSWORD, "ssl": tls.get("ssl", "false")}
        self.section = {"host": HOST, **common}
        self._configure({"Global": {"bind": HOST, "pool": pool, **common, **tls}}, local_burp(lab))
        self.command = [VENV / "bin/bui-monitor", "-c", self.conf]


class Agent(Service):
    """bui-agent. `section` is the [Agent:NAME] section with which `backend = multi` asks it."""

    def __init__(self, directory: Path, backend: str, **sections: Section) -> None:
        super().__init__(directory)
        common = {"port": self.port, "password": PASSWORD, "ssl": "false"}
        self.section = {"host": HOST, "timeout": 60, **common}
        self._configure({"Global": {"bind": HOST, "backend": backend, **common}}, sections)
        self.command = [VENV / "bin/bui-agent", "-c", self.conf]


class Redis(Service):
    """`section` is the [Production] section with which Burp-UI uses it, and celery."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.url = f"redis://{HOST}:{self.port}"
        self.section = {
            **dict.fromkeys(["storage", "session", "cache"], "redis"),
            "redis": f"{HOST}:{self.port}",
            "celery": "true",
            "database": "none",
        }
        self.command = ["redis-server", "--bind", HOST, "--port", self.port, "--save", ""]


class CeleryWorker(Service):
    """A prefork worker of the application `app`. `options` go to `celery worker`."""

    def __init__(
        self, directory: Path, app: str, *options: str, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(directory)
        self.env = dict(env or {})
        self.command = [VENV / "bin/celery", "-A", app, "worker", "--concurrency=2"]
        self.command += ["--loglevel=INFO", "--without-mingle", "--without-gossip", *options]

    @classmethod
    def of(cls, directory: Path, ui: BurpUI, *options: str) -> CeleryWorker:
        """Burp-UI's own. With "--beat" it also starts the periodic tasks."""
        env = {"BUI_CONFIG": str(ui.conf), "BUI_MODE": "celery"}
        return cls(directory, "burpui.engines.worker.celery", *options, env=env)

    def _is_ready(self) -> bool:
        return " ready." in self.log()
