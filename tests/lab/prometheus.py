"""burpmq's exporter, and a real Prometheus that scrapes it."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lab.host import SOURCE, free_port, wait_for
from lab.stack import Broker, Daemon

RULES = SOURCE / "packaging/burpmq.rules.yml"
DASHBOARD = SOURCE / "packaging/burpmq.dashboard.json"

Samples = dict[tuple[str, ...], float]


def get(url: str, data: bytes | None = None) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, data, timeout=20) as response:
        return str(response.read().decode())


def promtool(*args: str | Path, text: str | None = None) -> None:
    result = subprocess.run(["promtool", *args], input=text, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr


class Exporter(Daemon):
    program = "burpmq"

    def __init__(self, broker: Broker, directory: Path, *options: object) -> None:
        super().__init__(directory / "exporter")
        self.address = f"127.0.0.1:{free_port()}"
        self.arguments = ["exporter", "--creds", broker.admin, "--listen", self.address]
        self.arguments += ["--max-age=0.2", *options]

    def page(self) -> str:
        self.wait_for_log("serving http")
        return get(f"http://{self.address}/metrics")

    def scrape(self) -> Samples:
        """Each sample, under its name and then its labels' values."""
        samples = {}
        for series, value in re.findall(r"^(\w.*) (\S+)$", self.page(), re.M):
            labels = map(json.loads, re.findall(r'"(?:\\.|[^"\\])*"', series))
            key = (series.partition("{")[0], *labels)
            assert key not in samples
            samples[key] = float(value)
        return samples

    def when(self, what: str, holds: Callable[[Samples], object]) -> Samples:
        """The first scrape of which that holds."""
        return wait_for(what, lambda: samples if holds(samples := self.scrape()) else None)

    def once(self, *series: str, value: float | None) -> Samples:
        """The first scrape in which the series has that value, or with None is absent."""
        return self.when(f"{series} to be {value}", lambda samples: samples.get(series) == value)


class Prometheus:
    """It has the packaged rules, and scrapes five times a second."""

    def __init__(self, exporter: Exporter) -> None:
        self.dir, self.address = exporter.dir, f"127.0.0.1:{free_port()}"
        job = {"job_name": "burpmq", "static_configs": [{"targets": [exporter.address]}]}
        config = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [job],
            # A race at its first sample can make it close the current two hours. Without this,
            # it then drops every sample as too old.
            "storage": {"tsdb": {"out_of_order_time_window": "1d"}},
        }
        (self.dir / "prometheus.yml").write_text(json.dumps(config))

    @contextlib.contextmanager
    def running(self) -> Iterator[Prometheus]:
        """Returns at once. The first scrape comes some seconds later."""
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        command += [f"--web.listen-address={self.address}", "--log.level=warn"]
        with subprocess.Popen(command, cwd=self.dir) as server:
            try:
                yield self
            finally:
                server.kill()

    def ask(self, what: str, **params: object) -> Any:
        """The `data` of an answer from its HTTP API."""
        url = f"http://{self.address}/api/v1/{what}?{urllib.parse.urlencode(params)}"
        return json.loads(get(url))["data"]

    def query(self, expression: str) -> list[dict[str, Any]]:
        return list(self.ask("query", query=expression)["result"])

    def wait_for(self, expression: str) -> list[dict[str, Any]]:
        def result() -> list[dict[str, Any]] | None:
            with contextlib.suppress(OSError):  # it is still starting
                return self.query(expression)
            return None

        return wait_for(f"Prometheus to have {expression}", result)
