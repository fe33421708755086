"""The guide's pages that install things, followed on Debian machines that systemd has booted."""

import contextlib
import json
import shutil
import ssl

import pytest
from lab import release
from lab.burp import NEW_DH, openssl
from lab.debian import Machine
from lab.guide import Page
from lab.host import wait_for
from lab.network import Network

pytestmark = pytest.mark.timeout(900)

# Debian's own configuration, with one client.
BURP_SERVER = """
    cd /etc/burp
    mv clientconfdir/testclient clientconfdir/web1
    sed -i 's/^cname.*/cname = web1/; /^include/d' burp.conf
    printf 'include = /etc/%s\\n' apt debian_version >>burp.conf
    systemctl start burp
"""


def wait_for_success(machine, line):
    wait_for(
        line, lambda: machine.run(f"if ({line}) &>/dev/null; then echo yes; else sleep 0.3; fi")
    )


def wait_for_burp(machine):
    """Its unit counts as started before it listens."""
    wait_for_success(machine, f"grep ':{4971:X} 00000000:0000 0A' /proc/net/tcp")


def back_up(machine):
    """The server finishes a backup after the client has gone."""
    machine.run("burp -a b")
    wait_for_success(machine, "test -e /var/spool/burp/web1/current/log.gz")


class Site:
    """The machines that a page's prompts name."""

    def __init__(self, debian, exits):
        self._debian, self._exits = debian, exits
        self._network = exits.enter_context(Network())
        self._machines = {}

    def __getitem__(self, name):
        name = "paris" if name == "web1" else name  # the server backs itself up under that name
        if name not in self._machines:
            machine = Machine(self._debian, name, self._network.host(name), self._exits)
            self._machines[name] = machine
            machine.run("useradd burpui; useradd nagios")
            if name != "desk":
                openssl(NEW_DH, "-out", machine / "etc/burp/dhfile.pem")  # or burp seeks primes
                machine.run(BURP_SERVER)
                wait_for_burp(machine)
                back_up(machine)
            if name != "paris" and "paris" in self._machines:
                machine.run(f"echo {self['paris'].address} paris.example.org >>/etc/hosts")
        return self._machines[name]

    def follow(self, name, start="", end="\0", on=None):
        page = Page(name)
        commands = list(page.commands(start, end))
        assert commands
        for command in commands:
            machine = self[on or command.host]
            for file in command.files:
                with (machine / file.path).open("a" if file.appends else "w") as out:
                    out.write(file.text)
            if command.line.startswith(("curl", "burpmq clients")):
                wait_for_success(machine, command.line)  # a reader is slower than a service starts
            page.check(command, lambda line, at=machine: at.run(line, online="/pip " in line))
            if command.line == "systemctl restart burp":
                wait_for_burp(machine)

    def copy(self, file, to):
        shutil.copy(self["paris"] / f"root/{file}", self[to] / "root")


@pytest.fixture
def site(debian):
    with contextlib.ExitStack() as exits:
        yield Site(debian, exits)


@pytest.fixture(scope="module")
def started(debian):
    """Paris after the first page, for the pages that don't get in each other's way."""
    with contextlib.ExitStack() as exits:
        site = Site(debian, exits)
        site.follow("getting-started.md")
        yield site


def test_the_new_commands_work_under_the_shipped_unit(started):
    paris = started["paris"]
    assert "web1  /etc/debian_version" in paris.run("burpmq find debian_version")
    assert "/etc/apt" in paris.run("burpmq du web1 /etc")
    paris.run("burpmq get web1 /etc/apt --to restored; diff -r /etc/apt restored/etc/apt")
    assert "not allowed" in paris.run("! burp -c /etc/burpmq/burp.conf -C web1 -a delete -b 1")


def test_being_notified(started):
    started.follow("notifications.md")
    paris = started["paris"]
    paris.run("""
        printf '#!/bin/sh\\nburpmq cat web1 /x || echo $? $BURPMQ_TYPE >$STATE_DIRECTORY/ran\\n' \\
            >/etc/burpmq/events/probe
        chmod 755 /etc/burpmq/events/probe
        echo OPTIONS=--since 1h --type backup_finished >/etc/burpmq/events/probe.conf
        systemctl start burpmq-events@probe
    """)
    ran = "cat /var/lib/burpmq-events-probe/ran || true"
    wait_for("the script to be denied a restore", lambda: paris.run(ran) == "4 backup_finished\n")


def test_burpui(started):
    paris = started["paris"]
    shutil.copy(ssl.get_default_verify_paths().cafile, paris / "root/authorities.pem")
    (paris / "etc/pip.conf").write_text("[global]\ncert = /root/authorities.pem\n")
    started.follow("burp-ui.md")


def test_several_sites(site):
    site.follow("getting-started.md", end="## 5.")
    site.follow("sites.md", end="## 3.")
    site.follow("getting-started.md", end="## 4.", on="lyon")
    site.copy("lyon.creds", "lyon")
    site.follow("sites.md", "## 3.", "Install the two packages")
    site.follow("getting-started.md", end="## 2.", on="desk")
    site.copy("desk.creds", "desk")
    site.follow("sites.md", "Install the two packages")


def test_upgrading_from_the_last_release_keeps_every_key(site):
    paris = site["paris"]
    paris.run("mv build new")
    shutil.copytree(release.last_packages(), paris / "root/build/dist")
    site.follow("getting-started.md", end="## 4.")
    paris.run("""
        printf '[Burp]\\nbconfcli = /etc/burpmq/burp.conf\\n' >/etc/burpmq/burpmq.cfg
        systemctl enable --now burpmq-broker
        burpmq key add web --role client --out web.creds
        burpmq key add lyon --role worker --server default --out lyon.creds
        burpmq key add exporter --role client --out /etc/burpmq/exporter.creds
        systemctl enable --now burpmq-exporter
        rm -r build; mv new build
    """)
    state = "cksum /var/lib/burpmq/{keys,broker.key,admin.creds}"
    before = paris.run(state)
    site.follow("upgrading.md", end="## From bui-monitor")
    assert paris.run(state) == before
    assert paris.run("systemctl is-active burpmq-broker burpmq-exporter").split() == ["active"] * 2
    assert "/etc/debian_version" in paris.run("burpmq find debian_version --creds web.creds")
    (server,) = json.loads(paris.run("burpmq report --json --creds web.creds"))["servers"]
    assert server["succeeded"] == 1
    assert "burpmq_client_failures_total" in paris.run("curl -s 127.0.0.1:9645/metrics")


def test_moving_from_bui_monitor(site):
    site["lyon"].run("""
        cd /etc/burp
        printf 'listen_status = 127.0.0.1:4972\\nmax_status_children = 5\\n' >>burp-server.conf
        systemctl restart burp
        printf '[Global]\\nport = 11111\\npassword = secret\\npool = 2\\n' >bui-monitor.cfg
        chmod 600 bui-monitor.cfg
        chown -R burpui .
        printf '[Service]\\nExecStart=sleep infinity\\n[Install]\\nWantedBy=multi-user.target\\n' \\
            >/etc/systemd/system/bui-monitor.service
        systemctl enable --now bui-monitor
    """)
    wait_for_burp(site["lyon"])
    site.follow("upgrading.md", "## From bui-monitor")
