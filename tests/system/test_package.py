"""The Debian packages, installed in a new, minimal root of this host's release."""

import json
import shutil
import subprocess

import pytest
from lab.burp import Lab
from lab.completion import tab_script
from lab.debian import copy_of
from lab.host import free_port, wait_for

pytestmark = pytest.mark.timeout(900)

DAEMONS = ["burpmq-broker", "burpmq-worker", "burpmq-gateway"]
UNITS = [*DAEMONS, "burpmq-exporter"]


@pytest.fixture(scope="module")
def root(debian):
    with copy_of(debian) as root:
        root.run("dpkg --install /root/build/dist/*.deb")
        yield root


def test_installing_enables_no_unit_and_hides_no_configuration(root):
    assert root.run(f"systemctl is-enabled {' '.join(UNITS)} || true").split() == ["disabled"] * 4
    assert list((root / "etc/burpmq").iterdir()) == []
    assert root.run("stat -c '%U %a' /var/lib/burpmq") == "burpmq 700\n"


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_accepts_the_unit_and_finds_it_hardened(root, unit):
    assert root.run(f"systemd-analyze verify --man=no {unit}.service 2>&1") == ""
    path = f"/lib/systemd/system/{unit}.service"
    root.run(f"systemd-analyze security --offline=true --threshold=25 {path}")
    conflicts = "Conflicts=bui-monitor.service" in root.run(f"cat {path}")
    assert conflicts == (unit in ("burpmq-broker", "burpmq-gateway"))
    writes = "\nStateDirectory=burpmq\n" in root.run(f"cat {path}")
    assert writes == (unit in ("burpmq-broker", "burpmq-worker"))


def test_the_exporters_unit_names_its_key_when_that_is_missing(root):
    key = "/etc/burpmq/exporter.creds"
    check = "systemd-analyze condition --unit=burpmq-exporter.service 2>&1"
    assert f"{key} failed" in root.run(f"! {check}")
    root.run(f"touch {key}; {check}; rm {key}")


def test_the_unit_for_events_is_hardened_and_names_what_it_lacks(root):
    unit, key, script = "burpmq-events@hook.service", "events.creds", "events/hook"
    assert root.run(f"systemd-analyze verify --man=no {unit} 2>&1") == ""
    root.run(f"systemd-analyze security --offline=true --threshold=25 /lib/systemd/system/{unit}")
    check = f"systemd-analyze condition --unit={unit} 2>&1"
    for path in (f"/etc/burpmq/{script}", f"/etc/burpmq/{key}"):
        assert f"{path} failed" in root.run(f"! {check}")
        root.run(f"install -D /bin/true {path}")
    root.run(f"{check}; rm -r /etc/burpmq/events*")


@pytest.mark.parametrize("program", ["burpmq", *DAEMONS])
def test_the_program_has_the_packages_version_and_a_man_page(root, program):
    version = root.run("dpkg-query -W -f '${Version}' burpmq")
    assert root.run(f"{program} --version") == f"{program} {version}\n"
    page = root.run(f"zcat /usr/share/man/man?/{program}.?.gz")
    assert (r"\-\-role" if program == "burpmq" else r"\-\-logfile") in page


def test_pkg_config_finds_the_library_and_its_header(root):
    root.run("test -e $(pkg-config --variable=includedir burpmq)/burpmq.h")
    root.run("test -e $(pkg-config --variable=libdir burpmq)/libburpmq.so")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("cl", "clients"),
        ("ke", "key"),
        ("key re", "revoke"),
        ("key add x --ro", "--role"),
        ("ls web 1 --r", "--recursive"),
        ("log web --f", "--follow"),
        ("events --type server_u", "server_up"),
        ("report --ht", "--html"),
        ("find status --ig", "--ignore-case"),
        ("diff web 1 l", "latest"),
    ],
)
def test_bash_completes(root, line, offered):
    script = tab_script("/usr/share/bash-completion/completions/burpmq", ["burpmq", *line.split()])
    assert root.run(script).split() == [offered]


def test_the_service_answers_from_bui_monitors_file_without_the_stall(root):
    with Lab() as lab:
        lab.fleet(1, 1)
        shutil.copytree(lab.pki, root / lab.pki.relative_to("/"))
        shutil.copy(lab.monitor_conf, root / "etc/burp/burp.conf")
        (root / "etc/burp/bui-monitor.cfg").write_text(
            f"[Global]\npool = 1\nport = {free_port()}\npassword = secret\n"
            f"[Broker]\nlisten = tcp://127.0.0.1:{free_port()}\n"
        )
        root.run(f"chown -R burpmq /etc/burp/burp.conf {lab.dir}")
        root.run("burpmq key add web --role client --out /root/web.creds")
        with root.serving("burpmq-broker"):
            ask = root.command("burpmq query c:client0000 --creds /root/web.creds")
            reply = wait_for(
                "an answer", lambda: subprocess.run(ask, stdout=subprocess.PIPE).stdout
            )
            (server,) = json.loads(root.run("burpmq status --json"))["servers"]
    assert json.loads(reply)["clients"][0]["name"] == "client0000"
    assert (server["children_ready"], server["children_stalling"]) == (1, 0)
    assert server["problem"] is None


def test_keys_and_configuration_outlast_a_purge_and_data_all_but_that(root):
    root.run("""
        cp /usr/share/burpmq/burpmq.sample.cfg /etc/burpmq/burpmq.cfg
        burpmq key add kept --role client --out /etc/burpmq/kept.creds
        mkdir -p /var/lib/burpmq/data/paris && touch /var/lib/burpmq/data/paris/journal.db
        chown -R nobody /var/lib/burpmq
        dpkg-deb --raw-extract /root/build/dist/burpmq_*.deb /root/next
        sed -i 's/^Version: .*/&+next/' /root/next/DEBIAN/control
        dpkg-deb --build /root/next /root/next.deb
    """)
    survey = "find /etc/burpmq /var/lib/burpmq -name data -prune -o -printf '%p %u %m\\n'"
    survey += " -type f -exec cksum {} ';'"
    before = root.run(survey)
    assert "broker.key" in before
    for step in ("--install /root/next.deb", "--remove burpmq", "--purge burpmq"):
        root.run(f"dpkg {step}")
        assert not list(root.path.glob("etc/systemd/system/*/burpmq*")), step
        assert root.run(survey) == before, step
        assert (root / "var/lib/burpmq/data/paris/journal.db").exists() == ("purge" not in step)
    assert not (root / "usr/bin/burpmq").exists()

    root.run("dpkg --install /root/build/dist/burpmq_*.deb")
    assert "kept" in root.run("burpmq key list")
    root.run("rm /etc/burpmq/* && chown -R burpmq /var/lib/burpmq")
