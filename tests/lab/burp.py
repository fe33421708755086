"""A throwaway burp server, made with Debian's burp and openssl. It needs no root."""

from __future__ import annotations

import contextlib
import gzip
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lab.host import free_port, wait_for

BURP = shutil.which("burp") or "/usr/sbin/burp"

# EC keys and a named DH group need no search for primes.
NEW_KEY = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
NEW_DH = "genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048"


def openssl(command: str, *args: object) -> None:
    subprocess.run(["openssl", *command.split(), *map(str, args)], check=True, capture_output=True)


def _manifest_entry(path: str, is_directory: bool) -> bytes:
    def record(kind: bytes, text: bytes) -> bytes:
        return b"%b%04X%b\n" % (kind, len(text), text)

    name = os.fsencode(path)
    mode = b"EHt" if is_directory else b"IGk"  # struct stat is written in burp's base 64
    stat = record(b"r", b"P4A qwEb %b B A A A D BAA I BrLj5m BrLj5m BrLj5m A A J A A A" % mode)
    if is_directory:
        return stat + record(b"d", name)
    return record(b"t", b"t" + name) + stat + record(b"f", name) + record(b"x", b"3:" + b"0" * 32)


class Lab:
    """A running server. `monitor_conf` is the configuration of a client that may see all others.

    `settings` replace or add to the server's. The server and its backups run under `prefix`, such
    as ["ip", "netns", "exec", NAME], and it listens on the address `host`.
    """

    def __init__(
        self, *, prefix: Sequence[str] = (), host: str = "127.0.0.1", **settings: object
    ) -> None:
        self.prefix, self.host = list(prefix), host
        self.dir = Path(tempfile.mkdtemp(prefix="burplab-"))
        self.pki, self.spool, self.data = self.dir / "pki", self.dir / "spool", self.dir / "data"
        for directory in (self.pki, self.spool, self.data, self.dir / "clients"):
            directory.mkdir()
        self.port, self.status_port = free_port(), free_port()
        ca = ["-keyout", self.pki / "ca.key", "-out", self.pki / "ca.crt"]
        openssl(NEW_KEY, "-subj", "/CN=lab", *ca)
        openssl(NEW_DH, "-out", self.pki / "dh.pem")
        standard = {
            "mode": "server",
            "listen": f"{host}:{self.port}",
            "max_children": 10,
            "listen_status": f"{host}:{self.status_port}",
            "max_status_children": 40,
            "directory": self.spool,
            "clientconfdir": self.dir / "clients",
            "dedup_group": "lab",
            "keep": 100,
            "hardlinked_archive": 1,
            "working_dir_recovery_method": "delete",
            "ca_crl_check": 0,
            "ssl_dhfile": self.pki / "dh.pem",
            "restore_client": "monitor",
        }
        self.server_conf = self._write_conf("server", {**standard, **settings})
        self.monitor_conf = self.add_client("monitor")
        self.worker_settings: dict[str, Any] = {"burpbin": BURP, "bconfcli": self.monitor_conf}
        self.start()

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.dir)

    def issue_certificate(self, name: str, *options: str) -> None:
        """Makes pki/NAME.crt and pki/NAME.key anew. `options` go to `openssl req`."""
        openssl(
            NEW_KEY,
            *("-subj", f"/CN={name}", "-addext", "basicConstraints=CA:FALSE"),
            *("-CA", self.pki / "ca.crt", "-CAkey", self.pki / "ca.key"),
            *("-keyout", self.pki / f"{name}.key", "-out", self.pki / f"{name}.crt"),
            *options,
        )

    def _write_conf(self, name: str, settings: dict[str, object]) -> Path:
        self.issue_certificate(name)
        standard = {
            "pidfile": self.dir / f"{name}.pid",
            "syslog": 0,
            "stdout": 1,
            "ssl_cert_ca": self.pki / "ca.crt",
            "ssl_cert": self.pki / f"{name}.crt",
            "ssl_key": self.pki / f"{name}.key",
        }
        lines = (f"{k} = {v}\n" for k, v in {**standard, **settings}.items() if v is not None)
        conf = self.dir / f"{name}.conf"
        conf.write_text("".join(lines))
        return conf

    def start(self) -> None:
        with (self.dir / "server.log").open("wb") as out:
            self.server = subprocess.Popen(
                [*self.prefix, "stdbuf", "-oL", BURP, "-c", str(self.server_conf), "-F"],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        has_status = "\nlisten_status =" in self.server_conf.read_text()
        sign = "server status" if has_status else f":{self.port}"
        wait_for("burp's server", lambda: sign in self.log() or self.server.poll() is not None)
        if self.server.poll() is not None:
            raise RuntimeError(f"burp's server did not start:\n{self.log()}")

    def stop(self) -> None:
        """Ends the server and its forks."""
        if self.server.poll() is None:
            os.killpg(self.server.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.server.wait(5)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGKILL)
            self.server.wait()

    def restart(self) -> None:
        """Without this, it lists a client that has just backed up as running for five seconds."""
        self.stop()
        self.start()

    def log(self) -> str:
        return (self.dir / "server.log").read_text(errors="replace")

    def register(self, name: str) -> None:
        (self.dir / "clients" / name).write_text("password = lab\n")

    def add_client(self, name: str, **settings: object) -> Path:
        """Returns its configuration. `backup` saves whatever is put in data/NAME."""
        (self.data / name).mkdir()
        self.register(name)
        standard = {
            "mode": "client",
            "server": f"{self.host}:{self.port}",
            "status_port": self.status_port,
            "cname": name,
            "password": "lab",
            "ssl_peer_cn": "server",
            "progress_counter": 0,
            "include": self.data / name,
        }
        return self._write_conf(name, {**standard, **settings})

    def throttle(self, name: str, megabits: float) -> None:
        """Limits what the client sends each second.

        burp ignores a ratelimit in a connection's first second, and then stalls to make up for it.
        So the server lets that second pass.
        """
        pause = self.dir / "pause"
        if not pause.exists():
            pause.write_text("#!/bin/sh\nexec sleep 1\n")
            pause.chmod(0o755)
        with (self.dir / "clients" / name).open("a") as conf:
            conf.write(f"server_script_pre = {pause}\n")
        with (self.dir / f"{name}.conf").open("a") as conf:
            conf.write(f"ratelimit = {megabits}\n")

    def client_command(self, name: str, *args: str) -> list[str]:
        return [*self.prefix, BURP, "-c", str(self.dir / f"{name}.conf"), *args]

    def run_client(self, name: str, *args: str) -> None:
        command = self.client_command(name, *args)
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)

    @contextlib.contextmanager
    def running_client(self, name: str, *args: str) -> Iterator[subprocess.Popen[bytes]]:
        """On leaving, it is killed."""
        command, quiet = self.client_command(name, *args), subprocess.DEVNULL
        with subprocess.Popen(command, stdin=quiet, stdout=quiet) as client:
            try:
                yield client
            finally:
                client.kill()

    def backup(self, name: str) -> None:
        """A real backup. Waits for the server too, which finishes after the client has gone."""
        self.run_client(name, "-a", "b")
        spool = self.spool / name

        def is_finished() -> bool:
            busy = any((spool / link).is_symlink() for link in ("working", "finishing"))
            return not busy and (spool / "current/log.gz").exists()

        wait_for("the backup to finish", is_finished, 300)

    def clone(self, source: str, name: str, backups: int) -> None:
        """A client whose daily backups are copies of `source`'s newest, without the file data."""
        for number in range(1, backups + 1):
            date = time.gmtime(1_700_000_000 + number * 86_400)
            label = f"{number:07d} " + time.strftime("%Y-%m-%d %H:%M:%S +0000", date)
            backup = self.spool / name / label
            backup.mkdir(parents=True)
            for file in ("manifest.gz", "log.gz", "backup_stats"):
                shutil.copy(self.spool / source / "current" / file, backup)
            (backup / "timestamp").write_text(label + "\n")
        (backup.parent / "current").symlink_to(label)
        self.register(name)

    def fleet(self, clients: int, backups: int) -> list[str]:
        """One real client, `seed`, and its clones client0000, client0001 and so on."""
        self.add_client("seed")
        (self.data / "seed/docs").mkdir()
        (self.data / "seed/docs/notes.txt").write_text("hello\n")
        self.backup("seed")
        names = [f"client{n:04d}" for n in range(clients)]
        for name in names:
            self.clone("seed", name, backups)
        return names

    def manifest(self, name: str) -> Path:
        """That of the client's newest backup."""
        return self.spool / name / "current/manifest.gz"

    def invent(self, name: str, entries: Iterable[tuple[str, bool]]) -> None:
        """After `fleet`: a client whose one backup lists these (path, is_directory), in this order.

        Its backup_stats still holds `seed`'s counts.
        """
        self.clone("seed", name, 1)
        with gzip.open(self.manifest(name), "wb", 1) as manifest:
            manifest.write(b"".join(_manifest_entry(*entry) for entry in entries))

    def huge(self, name: str, directories: int, files_each: int) -> None:
        """After `fleet`: a client whose backup lists /srv/dNNNNN/fileNNNNNNN.dat."""

        def entries() -> Iterator[tuple[str, bool]]:
            for d in range(directories):
                yield f"/srv/d{d:05d}", True
                for f in range(files_each):
                    yield f"/srv/d{d:05d}/file{f:07d}.dat", False

        self.invent(name, entries())

    def windows(self, name: str) -> None:
        """After `fleet`: a client with the drives C: and D:, and no /."""
        entries = [
            ("C:/", True),
            ("C:/Program Files", True),
            ("C:/Program Files/app.exe", False),
            ("C:/Users", True),
            ("C:/Users/Zoë", True),
            ("C:/Users/Zoë/NTUSER.DAT", False),
            ("D:/data/report.xlsx", False),
        ]
        self.invent(name, entries)

    def corrupt(self, name: str) -> None:
        """Spoils the manifest of the client's newest backup after its last entry."""
        manifest = self.manifest(name)
        manifest.write_bytes(gzip.compress(gzip.decompress(manifest.read_bytes()) + b"rubbish\n"))


class Monitor:
    """A bare `burp -a m`: the reference for what a query's answer is.

    It warms up in the background, until the first `ask`.
    """

    def __init__(self, conf: Path, prefix: Sequence[str] = ()) -> None:
        self.child = subprocess.Popen(
            [*prefix, BURP, "-c", str(conf), "-a", "m"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._send(b"j:pretty-print-off\nj:response-markers-on")
        self._warm = False

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.communicate()

    def _send(self, line: bytes) -> None:
        assert self.child.stdin
        self.child.stdin.write(line + b"\n")
        self.child.stdin.flush()

    def _read(self) -> bytes:
        assert self.child.stdout
        reply = b""
        for line in self.child.stdout:
            if line.startswith(b'{"response-end"'):
                return reply.rstrip(b"\n")
            reply = line
        raise EOFError(f"burp exited after {reply[-200:]!r}")

    def ask(self, query: str | bytes) -> bytes:
        return self.ask_all([query])[0]

    def ask_all(self, queries: Sequence[str | bytes]) -> list[bytes]:
        """Sends several at a time, so that they share one stall."""
        if not self._warm:
            self._read()
            self._warm = True
        replies = []
        for start in range(0, len(queries), 20):
            for query in queries[start : start + 20]:
                self._send(os.fsencode(query))
            replies += [self._read() for _ in queries[start : start + 20]]
        return replies
