"""Real backups come back equal, through a worker that is not root, to another host."""

import asyncio
import io
import os
import random
import shutil
import socket
import stat
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import burpmq
import pytest
from conftest import AWKWARD_NAMES
from lab.burp import Lab
from lab.host import BUILD
from lab.network import Network, NoNamespaces
from lab.restores import backup_dir, below, describe
from lab.stack import Stack

NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
NAMES = [*AWKWARD_NAMES, "a.b", "axb", "(x|y) [z]*+?{1}^$\\", "e\u0301", "\xe9", "-r", "L" * 255]
PASSWORD = 'it\'s a \\ "secret" # é '
MANY = 10_500


def make_tree(top):
    for name in NAMES:
        (top / "odd" / name).mkdir(parents=True)
        (top / "odd" / name / name).write_bytes(os.fsencode(name))
    (top / "empty/inside").mkdir(parents=True)
    (top / "nothing").touch()
    (top / "first").write_text("shared")
    (top / "links").mkdir()
    for name in ("second", "third"):
        os.link(top / "first", top / "links" / name)
    (top / "links/outside").symlink_to("/etc")
    (top / "links/dangling").symlink_to("caf\udce9" * 40)
    with (top / "sparse").open("wb") as sparse:
        sparse.seek(20 << 20)
        sparse.write(b"middle")
        sparse.truncate(40 << 20)
    for size in (511, 512, 513, 96 << 10, (96 << 10) + 1025, 1_000_001):
        (top / f"size{size}").write_bytes(random.Random(size).randbytes(size))
    os.mkfifo(top / "pipe")
    os.mknod(top / "device", stat.S_IFCHR | 0o640, os.makedev(1, 3))
    (top / "shut").mkdir()
    (top / "shut/secret").write_text("the worker's user owns this, and may not read it")
    for path in (top / "shut/secret", top / "shut"):
        shutil.chown(path, "nobody", "nogroup")
        path.chmod(0)
    os.chown(top / "size511", 3_000_000, 1234)
    (top / "size511").chmod(0o4750)
    os.utime(top / "size512", (0, -86_400))
    os.utime(top / "empty", (0, 1_000_000_000))


def back_up(lab):
    """Returns the tree of `web` as it was in backup 1, which then has to be rebuilt from deltas."""
    lab.add_client("web")
    top = lab.data / "web"
    make_tree(top)
    lab.backup("web")
    first = describe(top)
    with (top / "size1000001").open("r+b") as file:
        file.write(b"changed")
    os.utime(top / "size1000001", (0, 1_900_000_000))
    (top / "nothing").unlink()
    lab.backup("web")

    lab.add_client("vault")
    with (lab.dir / "vault.conf").open("a") as conf:
        escaped = PASSWORD.replace("\\", "\\\\").replace("'", "\\'")
        conf.write(f"encryption_password = '{escaped}'\n")
    for name in ("a", "b"):
        (lab.data / "vault" / name).write_text(name * 5000)
    lab.backup("vault")

    lab.add_client("dump", read_all_fifos=1)
    os.mkfifo(pipe := lab.data / "dump/pipe")
    threading.Thread(target=pipe.write_text, args=["rows" * 1000], daemon=True).start()
    lab.backup("dump")

    lab.add_client("plug")
    with socket.socket(socket.AF_UNIX) as plug:
        plug.bind(str(lab.data / "plug/socket"))
    lab.backup("plug")

    lab.add_client("many")
    for n in range(MANY):
        (lab.data / "many" / f"{n} é").write_text(str(n))
    lab.backup("many")
    return first


@pytest.fixture(scope="module")
def site():
    try:
        network = Network()
    except NoNamespaces as reason:
        pytest.skip(str(reason))
    with network, tempfile.TemporaryDirectory() as place:
        server, desk = network.host("server"), network.host("desk")
        with Lab(prefix=server.prefix, hardlinked_archive=0) as lab, Stack(Path(place)) as stack:
            first = back_up(lab)
            lab.restart()
            broker = stack.broker(pool=0, prefix=desk.prefix, listen=f"tcp://{desk.address}:11112")
            shutil.copy(BUILD / "bin/burpmq-worker", stack.dir)
            (stack.dir / "bin").symlink_to(".")
            credentials = Path(shutil.copy(broker.add_key("site", "worker"), stack.dir))
            settings = {"pool": 2, "restore": "true", **lab.worker_settings}
            prefix = [*server.prefix, *NOBODY]
            worker = stack.worker(
                credentials, start=False, prefix=prefix, build=stack.dir, **settings
            )
            worker.configure(data_dir=worker.dir / "data")
            for path in (stack.dir, worker.dir, credentials, lab.dir, lab.pki / "monitor.key"):
                shutil.chown(path, "nobody")
            worker.start()
            broker.wait_ready(2)
            key = broker.add_key("clerk", restore=True)

            def cli(*args, **options):
                return broker.cli(f"--creds={key}", *args, **options)

            top = lab.data / "web"
            yield SimpleNamespace(
                lab=lab,
                cli=cli,
                top=top,
                first=first,
                desk=desk,
                key=key,
                worker=worker,
                broker=broker,
            )


def get(site, directory, *args, **options):
    result = site.cli("get", *args, "--to", directory, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("number", [1, "latest"])
def test_a_whole_backup_comes_back_equal(site, tmp_path, number):
    wanted = site.first if number == 1 else describe(site.top)
    assert get(site, tmp_path, "web", number, "/").startswith(f"Restored {len(wanted)} entries (41")
    assert describe(below(tmp_path, site.top)) == wanted
    assert (below(tmp_path, site.top) / "sparse").stat().st_blocks < 1000


def test_tar_unpacks_the_archive_to_the_same(site, tmp_path):
    result = site.cli("get", "web", 1, site.top, "--tar", tmp_path / "web.tar")
    assert result.returncode == 0, result.stderr
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        ("web.tar", 0o600)
    ]
    subprocess.run(["tar", "-xpf", "web.tar"], cwd=tmp_path, check=True)
    assert describe(below(tmp_path, site.top)) == site.first


@pytest.mark.parametrize("is_catalogued", [False, True])
def test_each_awkward_name_comes_alone(site, tmp_path, is_catalogued):
    number = 1 + is_catalogued
    if is_catalogued:
        assert site.cli("du", "web", number).returncode == 0
    for count, name in enumerate(NAMES):
        get(site, tmp_path / str(count), "web", number, site.top / "odd" / name)
        found = describe(below(tmp_path / str(count), site.top))
        wanted = [f"odd/{name}", f"odd/{name}/{name}"]
        assert list(found) == [".", "odd", *wanted]
        assert [found[path] for path in wanted] == [site.first[path] for path in wanted]
    get(site, tmp_path / "device", "web", number, site.top / "device")
    assert describe(below(tmp_path / "device", site.top))["device"] == site.first["device"]


def test_paths_that_fit_no_regex_come_alone_too(site, tmp_path):
    chosen = [f"odd/{name}/{name}" for name in NAMES[::2]] + ["links/second", "links/third"]
    get(site, tmp_path, "web", 1, *(site.top / path for path in chosen))
    top = below(tmp_path, site.top)
    assert sorted(
        os.path.relpath(path, top) for path in top.rglob("*") if path.is_file()
    ) == sorted(chosen)
    assert (top / "links/second").read_text() == "shared"
    assert (top / "links/second").samefile(top / "links/third")


def test_ten_thousand_chosen_paths(site, tmp_path):
    top = site.lab.data / "many"
    chosen = random.Random(1).sample(range(MANY), 10_000)
    get(site, tmp_path, "many", 1, *(top / f"{n} é" for n in chosen))
    found = {path.name: path.read_text() for path in below(tmp_path, top).iterdir()}
    assert found == {f"{n} é": str(n) for n in chosen}


def test_cat_prints_one_file_and_refuses_what_is_none(site):
    result = site.cli("cat", "web", 1, site.top / "size1000001", encoding=None, errors=None)
    assert (result.returncode, result.stdout) == (0, random.Random(1_000_001).randbytes(1_000_001))
    assert site.cli("cat", "default/web", 1, site.top / "links/third").stdout == "shared"
    for name, cause in [("links", "not a regular file"), ("links/outside", "symlink to /etc")]:
        result = site.cli("cat", "web", 1, site.top / name)
        assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True)


def test_an_encrypted_backup_needs_its_password_which_is_never_shown(site, tmp_path):
    top = site.lab.data / "vault"
    for password in ("", "wrong"):
        result = site.cli(
            "get", "vault", 1, "/", "--to", tmp_path / "no", env={"BURPMQ_PASSWORD": password}
        )
        assert (result.returncode, "password is missing or wrong" in result.stderr) == (3, True)
        assert not list((tmp_path / "no").iterdir())
    get(site, tmp_path / "variable", "vault", 1, "/", env={"BURPMQ_PASSWORD": PASSWORD})
    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n")
    get(site, tmp_path / "file", "vault", 1, "/", "--password-file", tmp_path / "password")
    for way in ("variable", "file"):
        assert describe(below(tmp_path / way, top)) == describe(top)
    assert (
        "secret"
        not in site.worker.log() + site.broker.log() + site.lab.log() + site.cli("events").stdout
    )


def test_a_missing_delta_does_not_give_the_later_version(site, tmp_path):
    (delta,) = backup_dir(site.lab, "web", 1).glob("deltas.reverse/**/size1000001")
    delta.rename(tmp_path / "delta")
    result = site.cli("get", "web", 1, site.top, "--to", tmp_path)
    (tmp_path / "delta").rename(delta)
    assert (result.returncode, "size1000001: `burp -a v` finds" in result.stderr) == (3, True), (
        result.stderr
    )
    assert site.first.keys() - describe(below(tmp_path, site.top)).keys() == {"size1000001"}


def test_what_was_read_from_a_fifo_comes_as_a_file(site, tmp_path):
    pipe = site.lab.data / "dump/pipe"
    assert site.cli("cat", "dump", 1, pipe).stdout == "rows" * 1000
    get(site, tmp_path, "dump", 1, "/")
    assert below(tmp_path, pipe).is_file()
    assert site.cli("cat", "web", 1, site.top / "pipe").returncode == 2


def test_a_socket_is_left_out_with_a_note(site, tmp_path):
    result = site.cli("get", "plug", 1, "/", "--to", tmp_path)
    assert (result.returncode, "skipped: " in result.stderr) == (0, True), result.stderr


def test_python_gives_the_archive_in_pieces(stack, request):
    """On loopback, since this process's ZeroMQ thread can't follow it into another host."""
    lab = Lab()
    request.addfinalizer(lab.__exit__)
    lab.add_client("many")
    paths = [f"{lab.data}/many/{n} é" for n in range(1000)]
    for path in paths:
        Path(path).write_text(path)
    lab.backup("many")
    broker = stack.broker(pool=1, restore="true", **lab.worker_settings).wait_ready()
    key = broker.add_key("clerk", restore=True)

    async def gather():
        async with burpmq.AsyncClient(key) as burp:
            return [piece async for piece in burp.restore("many", 1, paths)]

    with burpmq.Client(key) as burp:
        pieces = list(burp.restore("many", 1, paths))
        assert asyncio.run(gather()) == pieces
        with pytest.raises(burpmq.NotFound, match="has no /nowhere"):
            list(burp.restore("many", 1, ["/nowhere"]))
        with pytest.raises(TypeError, match="takes a list"):
            burp.restore("many", 1, "/etc")
    with tarfile.open(fileobj=io.BytesIO(b"".join(pieces))) as archive:
        assert sorted("/" + name for name in archive.getnames()) == sorted(paths)
