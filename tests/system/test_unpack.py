"""What `get --to` makes of archives that no honest worker would send, and of files in its way."""

import io
import tarfile
from tarfile import DIRTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest
from lab.restores import describe
from lab.scripted_worker import ScriptedWorker
from lab.stack import Stack


@pytest.fixture(scope="module")
def scripted_site(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("site")) as stack:
        broker = stack.broker(pool=0)
        with ScriptedWorker(broker, "default") as worker:
            yield broker, worker, broker.add_key("clerk", restore=True)


@pytest.fixture
def get(scripted_site, tmp_path):
    """Unpacks entries of (name, type, link or contents) into `to`, beside `outside`."""
    broker, worker, key = scripted_site
    (tmp_path / "to").mkdir()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("mine")

    def get(entries, *options, cut=None):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
            for name, kind, text in entries:
                info = tarfile.TarInfo(name.format(tmp_path))
                info.type, info.mode, info.mtime = kind, 0o707, 1000
                info.size, info.linkname = (
                    (len(text), "") if kind == REGTYPE else (0, text.format(tmp_path))
                )
                archive.addfile(info, io.BytesIO(text.encode()))
        worker.archive = buffer.getvalue()[:cut]
        return broker.cli(f"--creds={key}", "get", "web", 1, "/", "--to", tmp_path / "to", *options)

    return get


HOSTILE = {
    "dots": [("../outside/file", REGTYPE, "theirs")],
    "inner dots": [("a/../../outside/new", REGTYPE, "theirs")],
    "the parent": [("..", DIRTYPE, "")],
    "absolute": [("{}/outside/file", REGTYPE, "theirs")],
    "through a link": [("a", SYMTYPE, "../outside"), ("a/file", REGTYPE, "theirs")],
    "deep through a link": [("a", SYMTYPE, "{}"), ("a/outside/new", DIRTYPE, "")],
    "through an old link": [("old/file", REGTYPE, "theirs")],
    "an old link's folder": [("old/.", DIRTYPE, "")],
    "a link in a folder's place": [("a", DIRTYPE, ""), ("a", SYMTYPE, "../outside")],
    "hard link out": [("a", LNKTYPE, "../outside/file")],
    "absolute hard link": [("a", LNKTYPE, "{}/outside/file")],
    "hard link through a link": [("a", LNKTYPE, "old/file")],
}
HARMLESS_WITH_FORCE = {
    "a file over a link": [("a", SYMTYPE, "../outside/file"), ("a", REGTYPE, "theirs")],
    "a folder over a link": [("old", DIRTYPE, ""), ("old/file", REGTYPE, "theirs")],
    "a file over a hard link to a link": [
        ("a", SYMTYPE, "../outside/file"),
        ("b", LNKTYPE, "a"),
        ("b", REGTYPE, "x"),
    ],
}


@pytest.mark.parametrize("options", [[], ["--force"]])
@pytest.mark.parametrize("case", [*HOSTILE, *HARMLESS_WITH_FORCE])
def test_nothing_is_written_outside(get, tmp_path, case, options):
    (tmp_path / "to/old").symlink_to("../outside")
    before = describe(tmp_path / "outside"), tmp_path.stat()
    result = get({**HOSTILE, **HARMLESS_WITH_FORCE}[case], *options)
    assert result.returncode == (0 if options and case in HARMLESS_WITH_FORCE else 3), result.stderr
    assert describe(tmp_path / "outside") == before[0]
    assert (tmp_path.stat().st_mode, tmp_path.stat().st_mtime) == (
        before[1].st_mode,
        before[1].st_mtime,
    )
    assert (tmp_path / "outside/file").stat().st_nlink == 1


def test_only_force_replaces_a_file(get, tmp_path):
    (tmp_path / "to/folder").mkdir(mode=0o750)
    (tmp_path / "to/folder/a").write_text("mine")
    entries = [
        ("folder", DIRTYPE, ""),
        ("folder/a", REGTYPE, "theirs"),
        ("b", LNKTYPE, "folder/a"),
        ("c", REGTYPE, "new"),
    ]
    result = get(entries)
    assert (result.returncode, "folder/a: it exists. --force" in result.stderr) == (3, True)
    assert [(tmp_path / "to" / name).read_text() for name in ("folder/a", "c")] == ["mine", "new"]
    assert not (tmp_path / "to/b").exists()
    assert (tmp_path / "to/folder").stat().st_mode & 0o777 == 0o750
    assert get(entries, "--force").returncode == 0
    assert (tmp_path / "to/b").read_text() == "theirs"
    assert not list(tmp_path.rglob(".burpmq-*"))


def test_half_a_file_replaces_nothing(get, tmp_path):
    (tmp_path / "to/a").write_text("mine")
    assert get([("a", REGTYPE, "x" * 5000)], "--force", cut=2048).returncode == 3
    assert [(path.name, path.read_text()) for path in (tmp_path / "to").iterdir()] == [
        ("a", "mine")
    ]


def test_a_hostile_name_stays_text_in_the_message(get):
    assert "\x1b" not in get([("../\x1b[2J", REGTYPE, "x")]).stderr
