"""A minimal Debian with burp and what the packages need, as a chroot or booted. It needs root."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab.host import SOURCE, children_of, wait_for
from lab.network import Host

INSTALL = "apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io"
ALSO = "burp systemd procps pkg-config curl ca-certificates python3-venv"
# What a command mounts or leaves running ends with it.
APART = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
CLEAN = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive", "HOME=/root"]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


class Root:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __truediv__(self, name: str | Path) -> Path:
        return self.path / name

    def command(self, script: str) -> list[str]:
        shell = ["bash", "-eo", "pipefail", "-c", script]
        return [*APART, f"--root={self.path}", "--mount-proc", *CLEAN, *shell]

    def run(self, script: str) -> str:
        return run(*self.command(script))

    @contextlib.contextmanager
    def serving(self, unit: str) -> Iterator[None]:
        """Runs the unit's command as its user."""
        text = (self / f"lib/systemd/system/{unit}.service").read_text()
        settings = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
        script = "exec setpriv --reuid={User} --regid={User} --init-groups {ExecStart}"
        with subprocess.Popen(self.command(script.format(**settings))) as process:
            try:
                yield
            finally:
                for pid in children_of(process.pid):
                    os.kill(pid, signal.SIGKILL)


def _bootstrap(root: Root) -> None:
    own = run("sh", "-c", ". /etc/os-release && echo $VERSION_CODENAME").strip()
    targets = ["--format", "$(REPO_URI)", f"Codename: {own}", "Label: Debian"]
    mirrors = run("apt-get", "indextargets", *targets).split()
    run(*APART, "debootstrap", "--variant=minbase", own, root.path, *mirrors[:1])
    root.run(f"{INSTALL} {ALSO}")


def base(place: Path) -> Root:
    """Makes it in `place` unless another process has, and so leave it unchanged.

    Its /root/build/dist is that of `./dev package`.
    """
    root, finished = Root(place / "debian"), place / "debian.finished"
    with (place / "debian.lock").open("w") as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            packaging = pool.submit(run, SOURCE / "dev", "package")
            _bootstrap(root)
            packaging.result()
            shutil.copytree(SOURCE / "build/dist", root / "root/build/dist")
            root.run(f"""
                {INSTALL} /root/build/dist/*.deb
                dpkg --purge burpmq libburpmq-dev libburpmq1
                rm -r /var/lib/burpmq && userdel burpmq
                rm -f /var/cache/apt/archives/*.deb /var/lib/apt/lists/*_*
            """)
            finished.touch()
    return root


@contextlib.contextmanager
def copy_of(root: Root) -> Iterator[Root]:
    with tempfile.TemporaryDirectory(prefix="burpmq-root-") as path:
        run("cp", "-a", f"{root.path}/.", path)
        yield Root(Path(path))


@contextlib.contextmanager
def _own_cgroups(leaf: str) -> Iterator[list[Path]]:
    """New ones below this process's, in the hierarchies that systemd manages."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    mounts = {"": ["unified", ""], "name=systemd": ["systemd"]}
    made = []
    for name in mounts.keys() & own.keys():
        parents = (Path(f"/sys/fs/cgroup/{mount}{own[name]}") for mount in mounts[name])
        parent = next(path for path in parents if path.is_dir())
        made.append(parent / leaf)
        made[-1].mkdir()
    try:
        yield made
    finally:
        for top in made:
            for directory, _, _ in os.walk(top, topdown=False):
                os.rmdir(directory)


class Machine:
    """The root, booted by systemd on a host of the lab's network. What it writes is thrown away."""

    def __init__(self, root: Root, name: str, host: Host, exits: contextlib.ExitStack) -> None:
        self.name, self.address, self._exports = name, host.address, ""
        cgroups = exits.enter_context(_own_cgroups(host.name))
        joins = "".join(f"echo $$ >{path}/cgroup.procs; " for path in cgroups)
        options = "--boot --quiet --register=no --keep-unit --volatile=overlay --console=passive"
        nspawn = (
            f"{joins}exec systemd-nspawn {options} --directory={root.path} --machine={host.name}"
            f" --network-namespace-path=/run/netns/{host.name}"
        )
        env = {**os.environ, "SYSTEMD_NSPAWN_LOCK": "0"}  # several machines share the root
        self._process = subprocess.Popen(
            ["sh", "-c", nspawn], env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        exits.enter_context(self._process)
        exits.callback(self._stop)
        self._init = wait_for(f"{name} to boot", self._booted_init)
        self.run(f"""
            hostname {name}; echo 127.0.0.1 localhost {name} >/etc/hosts
            systemctl is-system-running --wait || systemctl --failed
        """)

    def _booted_init(self) -> int | None:
        assert self._process.poll() is None, "systemd-nspawn has failed"
        pids = children_of(self._process.pid)
        return next(
            (p for p in pids if os.path.exists(f"/proc/{p}/root/run/systemd/private")), None
        )

    def _stop(self) -> None:
        for pid in children_of(self._process.pid):
            os.kill(pid, signal.SIGKILL)

    def __truediv__(self, path: str) -> Path:
        return Path(f"/proc/{self._init}/root/{path}")

    def run(self, script: str, *, online: bool = False) -> str:
        """As root, in one shell's environment. If it is `online`, it has this machine's network."""
        spaces = ["--mount", "--uts", "--ipc", "--pid", "--cgroup", *["--net"] * (not online)]
        if script.startswith("export "):
            self._exports += script + "\n"
        shell = ["bash", "-ec", f"cd; exec 2>&1; {self._exports}{script}"]
        return run("nsenter", f"--target={self._init}", *spaces, *CLEAN, *shell)
