"""Hosts as network namespaces, with links that can be cut, made lossy or made slow. It needs root.

The bridge that joins them has a namespace of its own, so this machine's network is never touched.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.host import wait_for

CLONE_NEWNET = 0x40000000


class NoNamespaces(Exception):
    """This machine, or this user, can't make network namespaces."""


def _run(*command: str, text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise OSError(f"{' '.join(command)}: {result.stderr.strip()}")
    return result.stdout


def _set_namespace(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    """A command runs in it under `prefix`."""

    def __init__(self, name: str, exits: contextlib.ExitStack) -> None:
        self.name = f"burpmq-{os.getpid()}-{secrets.token_hex(3)}-{name}"
        self.prefix = ["ip", "netns", "exec", self.name]
        self._exits = exits
        _run("ip", "netns", "add", self.name)
        exits.callback(_run, "ip", "netns", "delete", self.name)

    def run(self, *command: str, text: str = "") -> str:
        return _run(*self.prefix, *command, text=text)

    def ip(self, *lines: str) -> None:
        _run("ip", "-netns", self.name, "-batch", "-", text="\n".join(lines) + "\n")

    def link(self, device: str) -> Any:
        return json.loads(_run("ip", "-netns", self.name, "-j", "-s", "link", "show", device))[0]

    def spawn(self, *command: str) -> None:
        """Runs it until the network ends. Its input stays open, or vde's programs would exit."""
        process = subprocess.Popen(
            [*self.prefix, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._exits.enter_context(process)
        self._exits.callback(process.kill)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread there. A Client that first dials meanwhile stays there for good.

        That is only so for lab.library's. The Python package would dial from this machine.
        """
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as there:
            _set_namespace(there.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())


class Host(Namespace):
    """It has loopback, and `address` on a link to the bridge."""

    def __init__(
        self, name: str, number: int, switch: Namespace, exits: contextlib.ExitStack
    ) -> None:
        super().__init__(name, exits)
        self.address, self.mac = f"192.0.2.{number}", f"02:00:00:00:00:{number:02x}"
        self._switch, self._port = switch, f"port{number}"
        switch.ip(
            f"link add {self._port} type veth peer eth0 address {self.mac} netns {self.name}",
            f"link set {self._port} master switch up",
        )
        # Without offloading, a packet that is lost is one segment, as on a wire.
        self.ip(
            "link set lo up",
            f"address add {self.address}/24 dev eth0",
            "link set eth0 gso_max_segs 1 up",
        )

    def packets_sent(self) -> int:
        return int(self.link("eth0")["stats64"]["tx"]["packets"])

    def bytes_moved(self) -> int:
        """Over its link, in both directions."""
        counts = self.link("eth0")["stats64"]
        return int(counts["tx"]["bytes"] + counts["rx"]["bytes"])

    def disable_ipv6(self) -> None:
        if Path("/proc/sys/net/ipv6").exists():
            with self.entered():
                Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")

    @contextlib.contextmanager
    def losing(self, percent: int) -> Iterator[None]:
        """Meanwhile the bridge drops that share of the packets to and from the host, at random."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        rules = f"""table bridge {self._port} {{
            counter lost {{}}
            chain forward {{
                type filter hook forward priority 0
                iifname {self._port} {chance} counter name lost drop
                oifname {self._port} {chance} counter name lost drop
            }}
        }}"""
        self._switch.run("nft", "-f", "-", text=rules + "\n")
        try:
            yield
        finally:
            self._switch.run("nft", "delete", "table", "bridge", self._port)

    def packets_lost(self) -> int:
        """So far, within `losing`."""
        listing = self._switch.run("nft", "-j", "list", "counter", "bridge", self._port, "lost")
        return int(json.loads(listing)["nftables"][-1]["counter"]["packets"])

    def partitioned(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile nothing passes, and nobody is told."""
        return self.losing(100)

    def limit_rate(self, megabits: int) -> None:
        """From now on its link carries so much a second each way, and queues the rest."""
        shaper = ["root", "tbf", "rate", f"{megabits}mbit", "burst", "4kb", "latency", "200ms"]
        self.run("tc", "qdisc", "add", "dev", "eth0", *shaper)
        self._switch.run("tc", "qdisc", "add", "dev", self._port, *shaper)

    def with_names(self, hosts: str) -> list[str]:
        """A prefix under which this text is /etc/hosts. Only where that lacks a name does a
        lookup go on to DNS, which is port 53 of the host's own loopback."""
        etc = Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="etc-")))
        (etc / "hosts").write_text(hosts)
        (etc / "nsswitch.conf").write_text("hosts: files dns\n")
        (etc / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
        # `ip netns exec` gives each command mounts of its own.
        script = 'for file in "$0"/*; do mount --bind "$file" "/etc/${file##*/}"; done; exec "$@"'
        return [*self.prefix, "sh", "-ec", script, str(etc)]

    def delay(self, milliseconds: int) -> None:
        """From now on its packets take so long each way. Not every kernel has netem."""
        near, far, bridge = (f"{self._port}{end}" for end in ("near", "far", "bridge"))
        hub = Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="vde-"))) / "hub"
        self._switch.ip(
            f"link add {bridge} up type bridge",
            f"link set {self._port} master {bridge}",
            f"tuntap add {near} mode tap",
            f"tuntap add {far} mode tap",
            f"link set {near} master {bridge} up",
            f"link set {far} master switch up",
        )
        self._switch.spawn("vde_switch", "--hub", "--tap", near, "--sock", str(hub))
        wait_for("vde_switch", (hub / "ctl").exists)
        self._switch.spawn("wirefilter", "-v", f"{hub}:tap://{far}", "-d", str(milliseconds))
        for tap in (near, far):
            self._wait_until_up(tap)

    def _wait_until_up(self, device: str) -> None:
        wait_for(f"{device} to come up", lambda: self._switch.link(device)["operstate"] == "UP")


class Network:
    """Stop what runs on its hosts before it ends."""

    def __init__(self) -> None:
        self._hosts: list[Host] = []
        self._exits = contextlib.ExitStack()
        try:
            self._switch = Namespace("switch", self._exits)
            self._switch.ip("link add switch up type bridge")
        except OSError as error:
            self._exits.close()
            raise NoNamespaces(f"network namespaces need root and iproute2: {error}") from error

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def host(self, name: str) -> Host:
        host = Host(name, len(self._hosts) + 1, self._switch, self._exits)
        # With ARP, a host would learn of a partition. Behind a router it hears nothing.
        for other in self._hosts:
            host.ip(f"neighbour add {other.address} lladdr {other.mac} dev eth0")
            other.ip(f"neighbour add {host.address} lladdr {host.mac} dev eth0")
        self._hosts.append(host)
        return host
