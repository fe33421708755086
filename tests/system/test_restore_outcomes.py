"""All that can go wrong between burp and a restored file. None of it may end with exit code 0."""

import contextlib
import gzip
import json
import os
import random
import shutil
import signal
import socket
import stat
import struct
import subprocess

import burpmq
import pytest
from lab.burp import Lab
from lab.catalog_storage import Entry, Storage, compress, manifest_record
from lab.host import command_of, wait_for
from lab.restores import Site, backup_dir, below, held, stored, vss_stream
from lab.small_disk import SmallDisk
from lab.stack import Stack, run

LONG = [f"{n}{'x' * 200}" for n in range(8)]  # three are too long for a regex
FILES = {name: random.Random(name).randbytes(100_000) for name in ["a", "b\nb", "b", "c", *LONG]}
LARGE = 30 << 20


@pytest.fixture(scope="module")
def module_lab():
    """web has two backups with the same FILES, and db has one with a large file."""
    with Lab(max_children=4) as lab:
        lab.fleet(0, 0)
        lab.add_client("web")
        for name, data in FILES.items():
            (lab.data / "web" / name).write_bytes(data)
        os.link(lab.data / "web/a", lab.data / "web/link")
        lab.backup("web")
        lab.backup("web")
        lab.add_client("db")
        (lab.data / "db/large").write_bytes(bytes(LARGE))
        lab.backup("db")
        lab.restart()
        shutil.copytree(lab.spool, lab.dir / "pristine", symlinks=True)
        yield lab


@pytest.fixture
def lab(module_lab):
    yield module_lab
    for name in ("web", "db"):
        shutil.rmtree(module_lab.spool / name)
        shutil.copytree(module_lab.dir / "pristine" / name, module_lab.spool / name, symlinks=True)
        module_lab.register(name)


@pytest.fixture(scope="module")
def module_site(module_lab, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("site")) as stack:
        yield Site(stack, module_lab).wait_ready()


@pytest.fixture
def site(module_site, lab):
    yield module_site
    module_site.wait_until_clean()


def arrived(lab, directory, client="web"):
    top = below(directory, lab.data / client)
    return {path.name: path.read_bytes() for path in top.glob("*")}


def get(site, lab, directory, *names, number=1):
    """The exit code, the messages, and the files that came."""
    paths = [lab.data / "web" / name for name in names] or ["/"]
    result = site.cli("get", "web", number, *paths, "--to", directory)
    return result.returncode, result.stderr, arrived(lab, directory)


def all_but(*names):
    return {name: data for name, data in {**FILES, "link": FILES["a"]}.items() if name not in names}


def finish(process):
    errors = process.communicate(timeout=60)[1]
    return process.returncode, errors.decode()


def configure(lab, name, line):
    with (lab.dir / "clients" / name).open("a") as conf:
        conf.write(line + "\n")


# The stored files


def cut_short(path):
    path.write_bytes(path.read_bytes()[:50_000])


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[50_000] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (cut_short, "stored copy damaged"),
        (flip_a_byte, "could not unpack"),
        (os.unlink, "did not restore"),
    ],
)
def test_a_damaged_file_is_named_and_the_others_come(site, lab, tmp_path, harm, cause):
    harm(stored(lab, "web", lab.data / "web/a", 2))
    code, errors, files = get(site, lab, tmp_path, number=2)
    assert (code, files) == (3, all_but("a", "link"))
    assert f"failed: {lab.data}/web/a: " in errors
    assert cause in errors

    result = site.cli("cat", "web", 2, lab.data / "web/link")
    assert (result.returncode, result.stdout) == (3, "")


def test_damage_to_a_name_with_a_newline_is_noticed(site, lab, tmp_path):
    flip_a_byte(stored(lab, "web", lab.data / "web/b\nb"))
    code, _, files = get(site, lab, tmp_path)
    assert (code, files) == (3, all_but("b\nb", "b"))


def test_a_later_backups_file_is_not_taken_for_a_missing_one(site, lab, tmp_path):
    stored(lab, "web", lab.data / "web/c").unlink()
    code, errors, files = get(site, lab, tmp_path, "c")
    assert (code, files, "a later one's" in errors) == (3, {}, True)


@pytest.mark.parametrize("names", [["c"], ["a", "c"], []])
def test_a_tar_reader_notices_a_failure(site, lab, tmp_path, names):
    cut_short(stored(lab, "web", lab.data / "web/c"))
    paths = [lab.data / "web" / name for name in names] or ["/nowhere"]
    process = site.start("get", "web", 1, *paths, "--tar", "-", stdout=subprocess.PIPE)
    assert subprocess.run(["tar", "-t"], stdin=process.stdout, capture_output=True).returncode == 2
    assert finish(process)[0] in (1, 3)
    assert site.cli("get", "web", 1, *paths, "--tar", tmp_path / "out.tar").returncode in (1, 3)
    assert not list(tmp_path.iterdir())


def test_a_file_that_changed_while_it_was_backed_up_comes_with_a_note(site, lab, tmp_path):
    """The manifest gets the size that the file had before it grew."""
    manifest = backup_dir(lab, "web", 1) / "manifest.gz"
    listed, smaller = b" Yag ", b" Yaa "  # 100,000 and 99,994
    manifest.write_bytes(
        gzip.compress(gzip.decompress(manifest.read_bytes()).replace(listed, smaller))
    )
    code, errors, files = get(site, lab, tmp_path / "few", "c")
    assert (code, files) == (0, {"c": FILES["c"]})
    assert errors == f"burpmq: changed: {lab.data}/web/c: it changed while it was being backed up\n"
    assert get(site, lab, tmp_path / "all")[::2] == (0, all_but())
    with burpmq.Client(site.key) as burp, pytest.warns(UserWarning, match="changed: .*/web/c"):
        list(burp.restore("web", 1, [f"{lab.data}/web/c"]))

    configure(lab, "web", "client_can_verify = 0")
    code, errors, files = get(site, lab, tmp_path / "unchecked", "c")
    assert (code, files, "could not check" in errors) == (3, {}, True)


@pytest.mark.parametrize("tail", [b"rubbish\n", b""])
def test_a_corrupt_or_short_manifest_gives_nothing(site, lab, tmp_path, tail):
    manifest = backup_dir(lab, "web", 1) / "manifest.gz"
    text = gzip.decompress(manifest.read_bytes())
    manifest.write_bytes(gzip.compress(text[: text.rindex(b"\nt0") + 1] + tail))
    code, errors, files = get(site, lab, tmp_path)
    assert (code, files, "manifest" in errors) == (3, {}, True)


def invent(lab, name, entries):
    """A client whose backup has these (path, mode, listed size, stored bytes, link)."""
    records = [
        manifest_record(path, Entry(mode, 0, 0, size, 1, 1, link), data)
        for path, mode, size, data, link in entries
    ]
    Storage(lab, name).add(1, 1_700_000_000, compress(records), has_stats=False)
    for path, _, _, data, _ in entries:
        if data is not None:
            copy = backup_dir(lab, name, 1) / f"data/t{path}"
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(gzip.compress(data))


def get_new_client(site, name, directory):
    wait_for(name, lambda: f'"{name}"' in site.cli("query", "c:").stdout)
    return site.cli("get", name, 1, "/", "--to", directory)


def test_windows_files_come_without_their_headers(site, lab, tmp_path):
    security, zone = vss_stream(3, b"acl"), vss_stream(4, b"[Zone]", ":Zone.Identifier:$DATA")
    blocks = [
        vss_stream(9, struct.pack("<Q", at) + data)
        for at, data in [(2, b"x"), (200_000, b"y"), (200_003, b"")]
    ]
    files = {
        "efs": (5, b"\0\1\0\0R\0O\0B\0S\0" + bytes(50), None),
        "empty": (0, security, b""),
        "halved": (5, (security + vss_stream(1, b"hello"))[:-2], None),
        "plain": (5, security + vss_stream(1, b"hello") + zone, b"hello"),
        "sparse": (
            200_003,
            vss_stream(1, b"", attributes=8) + b"".join(blocks),
            b"\0\0x" + bytes(199_997) + b"y\0\0",
        ),
        "split": (len(security), security, security),
    }
    file = stat.S_IFREG | 0o644
    invent(
        lab,
        "windows",
        [(f"C:/Zoë/{name}", file, size, data, "") for name, (size, data, _) in files.items()],
    )
    result = get_new_client(site, "windows", tmp_path)
    assert (result.returncode, "EFS" in result.stderr) == (3, True)
    came = {path.name: path.read_bytes() for path in (tmp_path / "C:/Zoë").iterdir()}
    assert came == {name: data for name, (_, _, data) in files.items() if data is not None}
    assert site.cli("cat", "windows", 1, "C:\\Zoë\\plain").stdout == "hello"


def test_a_manifest_cannot_fetch_a_file_of_the_workers_host(site, lab, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("12345")
    entries = [
        ("/a", stat.S_IFLNK | 0o777, 0, None, f"{tmp_path}/private"),
        ("/a/key", stat.S_IFREG | 0o644, 5, b"other", ""),
    ]
    invent(lab, "sly", entries)
    result = get_new_client(site, "sly", tmp_path / "out")
    assert (result.returncode, "no real file can have this path" in result.stderr) == (3, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]
    assert (tmp_path / "private/key").read_text() == "12345"


def test_each_file_of_the_wrong_size_is_judged_alone_whatever_its_name(site, lab, tmp_path):
    names = ["log", "disk needs recovery", "café", "restore found it"]
    sizes = dict(zip(names, [4, 50_000, 50_000, 50_000]))
    data, file = random.randbytes(50_000), stat.S_IFREG | 0o644
    invent(lab, "odd", [(f"/{name}", file, sizes[name], data, "") for name in sorted(names)])
    for name in names[1:3]:
        os.truncate(backup_dir(lab, "odd", 1) / "data/t" / name, 20_000)
    wait_for("odd", lambda: '"odd"' in site.cli("query", "c:").stdout)
    result = site.cli("get", "odd", 1, *(f"/{name}" for name in names), "--to", tmp_path)
    assert (result.returncode, "changed: /log" in result.stderr) == (3, True), result.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "log": data,
        names[3]: data,
    }


def test_a_check_that_gets_another_list_proves_nothing(site, lab, tmp_path):
    for name in LONG[:3]:
        cut_short(stored(lab, "web", lab.data / "web" / name))
    with held(lab, "web", 1, "verifylog") as begun:
        process = start_list(site, lab, tmp_path, 1, LONG[:3])
        wait_for(
            "the check",
            lambda: (backup_dir(lab, "web", 1) / "restorelog.gz").exists() and not site.restoring(),
        )
        begun()
        path = os.fsencode(lab.data / "web" / LONG[3])
        (lab.spool / "web/restore_list").write_bytes(b"f%04X%b\n" % (len(path), path))
    code, errors = finish(process)
    assert (code, arrived(lab, tmp_path), "could not check" in errors) == (3, {}, True)


# Refusals


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (["web", 1, "/nowhere", "/"], 1, "backup 1 of web has no /nowhere"),
        (["web", 9, "/"], 1, "web has no finished backup 9"),
        (["nobody", 1, "/"], 1, 'no client named "nobody"'),
        (["web", "a", "/"], 2, 'a backup is "latest", a date'),
        (["web", 1, ""], 2, "cannot be empty"),
        (["web", 1, "/", "--tar=x"], 2, "not both"),
        (["web", 1, "/", "--password-file=/dev/null"], 2, "must be the password"),
        (["web", 1, "/", "--password-file=/nowhere"], 2, "cannot read /nowhere"),
    ],
)
def test_mistakes_are_named(site, tmp_path, args, code, cause):
    result = site.cli("get", *args, "--to", tmp_path)
    assert (result.returncode, cause in result.stderr) == (code, True), result.stderr
    assert not list(tmp_path.iterdir())


def test_both_the_worker_and_the_key_must_allow_it(stack, lab, tmp_path):
    site = Site(stack, lab, restore="false").wait_ready()
    code, errors, _ = get(site, lab, tmp_path, "a")
    assert (code, "restore = true" in errors) == (4, True)
    site.worker.reload(restore="true")
    site.worker.wait_for_log("reloaded")
    result = site.broker.cli("cat", "web", 1, lab.data / "web/a")
    assert (result.returncode, "--allow restore" in result.stderr) == (4, True)
    assert get(site, lab, tmp_path, "a")[0] == 0


def test_burps_server_must_allow_it_too(site, lab, tmp_path):
    configure(lab, "web", "client_can_restore = 0")
    code, errors, files = get(site, lab, tmp_path, "a")
    assert (code, files, "client_can_restore = 1" in errors) == (4, {}, True)


def test_a_permission_that_the_monitor_does_not_yet_know_to_be_gone(stack):
    with Lab(restore_client=None) as lab:
        lab.fleet(0, 0)
        configure(lab, "seed", "restore_client = monitor")
        lab.restart()
        site = Site(stack, lab).wait_ready()
        args = "cat", "seed", 1, lab.data / "seed/docs/notes.txt"
        assert site.cli(*args).stdout == "hello\n"
        conf = lab.dir / "clients/seed"
        before = conf.stat()
        lab.register("seed")
        os.utime(conf, ns=(before.st_atime_ns, before.st_mtime_ns))
        result = site.cli(*args)
        assert (result.returncode, "restore_client" in result.stderr) == (4, True), result.stderr


def test_a_full_server_is_busy(site, lab, tmp_path):
    with contextlib.ExitStack() as slots:
        for _ in range(4):
            slots.enter_context(socket.create_connection((lab.host, lab.port)))
        code, errors, _ = get(site, lab, tmp_path, "a")
        assert (code, "busy" in errors, "max_children" in errors) == (3, True, True), errors
    wait_for("a free slot", lambda: get(site, lab, tmp_path, "a")[0] == 0)


def test_too_much_is_refused_with_a_command_that_works(stack, lab, tmp_path):
    with SmallDisk(tmp_path / "disk") as disk:
        site = Site(
            stack, lab, data_dir=disk.path, prefix=disk.prefix, max_restore_size="150K"
        ).wait_ready()
        code, errors, _ = get(site, lab, tmp_path / "out", "a", "c")
        assert (code, "max_restore_size is 150 KiB" in errors) == (3, True)
        command = errors.partition("instead: ")[2].replace("burp ", f"burp -c {lab.monitor_conf} ")
        subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
        assert list(arrived(lab, tmp_path / "restored")) in (["a", "c"], ["c", "a"])

        site.worker.reload(max_restore_size="1G")
        site.worker.wait_for_log("reloaded")
        result = site.cli("get", "db", 1, "/", "--to", tmp_path / "out")
        assert (result.returncode, "data_dir can spare" in result.stderr) == (3, True)
        assert not (backup_dir(lab, "db", 1) / "restorelog.gz").exists()
        site.worker.stop()


# Other things that burp is doing


def test_a_running_backup_is_not_disturbed_and_cannot_be_restored(site, lab, tmp_path):
    lab.add_client("slow")
    lab.backup("slow")
    wait_for("the new client", lambda: '"slow"' in site.cli("query", "c:").stdout)
    (lab.data / "slow/file").write_bytes(random.randbytes(4 << 20))
    lab.throttle("slow", 1)
    with lab.running_client("slow", "-a", "b") as client:
        wait_for("the backup", lambda: '"working"' in site.cli("query", "c:slow").stdout)
        result = site.cli("get", "slow", 2, "/", "--to", tmp_path)
        assert "no finished backup 2" in result.stderr
        assert result.returncode == 1
        assert get(site, lab, tmp_path, "a")[::2] == (0, {"a": FILES["a"]})
        assert client.poll() is None


def test_the_newest_backup_after_an_interrupted_one(site, lab, tmp_path):
    (lab.spool / "web/0000003 2030-01-01 00:00:00 +0000").mkdir()
    (lab.spool / "web/finishing").symlink_to("0000003 2030-01-01 00:00:00 +0000")
    assert get(site, lab, tmp_path, number=2) == (0, "", all_but())
    assert b"needs recovery" in gzip.decompress(
        (backup_dir(lab, "web", 2) / "restorelog.gz").read_bytes()
    )


def test_a_restore_that_the_server_has_planned_does_not_replace_it(site, lab, tmp_path):
    (lab.spool / "monitor").mkdir(exist_ok=True)
    (lab.spool / "monitor/restore").write_text(
        f"orig_client = db\nbackup = 1\nrestoreprefix = {tmp_path}/planned\n"
    )
    code, errors, files = get(site, lab, tmp_path / "out", "a")
    assert (code, files) == (0, {"a": FILES["a"]}), errors
    assert not (tmp_path / "planned").exists()


def test_bconfclis_own_restore_settings_are_not_applied(stack, lab, tmp_path):
    conf = tmp_path / "it's [a] client.conf"
    script = f"restore_script_pre = /usr/bin/touch\nrestore_script_pre_arg = {tmp_path}/ran\n"
    conf.write_text(lab.monitor_conf.read_text() + script + "stdout = 0\n")
    site = Site(stack, lab, bconfcli=f'"{conf}"').wait_ready()
    code, errors, files = get(site, lab, tmp_path / "out", "a")
    assert (code, files) == (0, {"a": FILES["a"]}), errors
    assert not (tmp_path / "ran").exists()


def test_somebody_else_is_restoring_the_backup(site, lab, tmp_path):
    with (
        held(lab, "web", 1) as begun,
        lab.running_client("web", "-a", "r", "-b", "1", "-d", str(tmp_path / "other")),
    ):
        begun()
        code, errors, _ = get(site, lab, tmp_path, "a")
    assert (code, "busy: somebody else is restoring" in errors) == (3, True)


def test_a_backup_that_is_deleted_meanwhile(site, lab, tmp_path):
    with held(lab, "web", 1) as begun:
        process = site.start("get", "web", 1, "/", "--to", tmp_path / "out")
        begun()
        backup_dir(lab, "web", 1).rename(tmp_path / "deleted")
    code, errors = finish(process)
    assert (code, arrived(lab, tmp_path / "out"), "deleted" in errors) == (1, {}, True), errors


# Restores at once


def start_list(site, lab, directory, number, names):
    return site.start(
        "get",
        "web",
        number,
        *(lab.data / "web" / name for name in names),
        "--to",
        directory,
        stdout=subprocess.DEVNULL,
    )


def stages(client, stream):
    while (chunk := client.stream_read(stream)).is_chunk and b"progress" in chunk.data:
        yield chunk.rows()[0]["progress"]["stage"]


@pytest.mark.parametrize(("limit", "other_waits"), [(1, True), (2, False)])
def test_restores_take_turns_and_those_of_one_client_always_do(
    stack, lab, tmp_path, limit, other_waits
):
    site = Site(stack, lab, max_restores=limit).wait_ready()
    client = stack.client(site.key)
    with held(lab, "web", 1) as begun:
        first = start_list(site, lab, tmp_path / "1", 1, LONG[:4])
        begun()
        second = start_list(site, lab, tmp_path / "2", 2, LONG[4:])
        other = client.submit_stream("restore", "seed", {"backup": 1, "paths": ["/"]})
        seen = [stage for stage, _ in zip(stages(client, other), range(6))]
        assert (seen == ["waiting"] * 6) == other_waits
        assert second.poll() is None
    assert (finish(first), finish(second), client.drain(other).status) == ((0, ""), (0, ""), "ok")
    assert arrived(lab, tmp_path / "1") == {name: FILES[name] for name in LONG[:4]}
    assert arrived(lab, tmp_path / "2") == {name: FILES[name] for name in LONG[4:]}


def test_two_workers_that_get_each_others_list_notice_it(stack, site, lab, tmp_path):
    other = Site(stack, lab, site.broker, server="other").wait_ready()
    with held(lab, "web", 1) as begun:
        first = start_list(site, lab, tmp_path / "1", 1, LONG[:4])
        begun()
        with held(lab, "web", 2) as also_begun:
            second = start_list(other, lab, tmp_path / "2", 2, LONG[4:])
            also_begun()
        assert finish(second) == (0, "")
    assert (finish(first)[0], arrived(lab, tmp_path / "1")) == (3, {})


def test_a_reader_that_stalls_holds_up_no_other_restore(site, lab, tmp_path):
    with site.start("cat", "db", 1, lab.data / "db/large", stdout=subprocess.PIPE) as stalled:
        assert stalled.stdout.read(1) == b"\0"
        assert get(site, lab, tmp_path, "a")[0] == 0
        assert len(stalled.stdout.read()) == LARGE - 1


# Interruptions


def test_cancelling_stops_burp_and_the_password_is_in_no_argument(site, lab, tmp_path):
    with held(lab, "web", 1) as begun:
        process = site.start(
            "get", "web", 1, "/", "--to", tmp_path, env={**os.environ, "BURPMQ_PASSWORD": "hush"}
        )
        begun()
        (burp,) = site.restoring()
        assert "hush" not in str(command_of(burp))
        assert site.staged()[0].stat().st_mode & 0o777 == 0o700
        process.send_signal(signal.SIGINT)
        assert finish(process)[0] == -signal.SIGINT
        site.wait_until_clean()
    wait_for("the lock to go", lambda: get(site, lab, tmp_path, "a")[0] == 0)


@pytest.mark.parametrize("victim", ["worker", "command"])
def test_a_kill_in_mid_stream_leaves_no_half_file_and_no_repeat(stack, lab, tmp_path, victim):
    site = Site(stack, lab, max_unread="256K").wait_ready()
    top = below(tmp_path / "out", lab.data / "db")
    process = site.start("get", "db", 1, "/", "--to", tmp_path / "out")
    while not list(top.glob(".burpmq-*")):
        assert process.poll() is None
    site.worker.freeze()
    if victim == "worker":
        site.worker.kill()
        assert site.staged()
        site.worker.start()
    else:
        process.terminate()
        site.worker.thaw()
    assert finish(process)[0] == (3 if victim == "worker" else -signal.SIGTERM)
    assert not list(top.iterdir())
    site.wait_until_clean()
    assert site.worker.log().count("restoring from backup") == 1


def test_a_tar_reader_notices_a_command_that_is_ended(site, lab):
    with held(lab, "web", 1) as begun:
        process = site.start("get", "web", 1, "/", "--tar", "-", stdout=subprocess.PIPE)
        begun()
        process.terminate()
        listing = subprocess.run(["tar", "-t"], stdin=process.stdout, capture_output=True)
    assert (finish(process)[0], listing.returncode, listing.stdout) == (
        -signal.SIGTERM,
        2,
        b"RESTORE-FAILED\n",
    )


def test_a_tar_reader_notices_a_worker_that_is_killed(stack, lab):
    site = Site(stack, lab).wait_ready()
    process = site.start("get", "db", 1, "/", "--tar", "-", stdout=subprocess.PIPE)
    start = os.read(process.stdout.fileno(), 1000)
    site.worker.kill()
    archive = start + process.stdout.read()
    code, errors = finish(process)
    assert code == 3, errors
    assert subprocess.run(["tar", "-t"], input=archive, capture_output=True).returncode == 2


# What else is told


def test_a_restore_is_an_event_and_no_backup(stack, lab, tmp_path):
    site = Site(stack, lab).wait_ready()
    assert get(site, lab, tmp_path, "a", "c", number=2)[0] == 0
    lines = wait_for(
        "the event", lambda: site.cli("events", "--json", "--type=files_restored").stdout
    )
    (event,) = map(json.loads, lines.splitlines())
    assert [event[key] for key in ("client", "backup", "key", "files", "bytes")] == [
        "web",
        2,
        "clerk",
        2,
        200_000,
    ]
    assert event["note"] == f"{lab.data}/web/a and more, 195 KiB, by the key clerk"
    assert "backup_" not in site.cli("events", "monitor").stdout


def test_a_terminal_gets_a_bar_and_a_prompt(site, lab, terminal, tmp_path):
    with held(lab, "web", 1):
        terminal.burpmq(
            site.broker,
            "get",
            "web",
            "1",
            "/",
            "--ask-password",
            f"--to={tmp_path}/out",
            creds=site.key,
        )
        terminal.wait("password:")
        terminal.type("hush")
        terminal.wait(r"Restoring \[-+\] .* of 1.1 MiB")
    terminal.wait("^Restored 14 entries")
    assert "hush" not in terminal.screen()
    assert "Restoring" not in terminal.screen()


def test_doctor_checks_the_permission(stack, lab):
    broker = stack.broker(
        start=False, pool=1, restore="true", max_restore_size="1K", **lab.worker_settings
    )

    def verdicts():
        checks = json.loads(run("burpmq", "doctor", "--json", "-c", broker.conf).stdout)["checks"]
        return [
            (check["result"], check["message"]) for check in checks if check["check"] == "restore"
        ]

    assert [result for result, _ in verdicts()] == ["ok"]
    configure(lab, "monitor", "client_can_restore = 0")
    broker.configure(max_restore_size="100000G")
    found = verdicts()
    lab.register("monitor")
    assert [result for result, _ in found] == ["problem", "warning"]
    assert "client_can_restore" in found[0][1]
