"""The Python package reads the credentials that the C library does, and refuses the rest."""

import re

import burpmq
import pytest
from lab.stack import Stack
from lab.wire import read_credentials

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "indented": lambda text: re.sub(r"(?m)^(?=[se])", "\t", text),
    "other case": lambda text: re.sub(r"(?m)^[\w\[]+", lambda name: name[0].upper(), text),
    "quoted": lambda text: re.sub(r"= (.*)", r'= "\1" ; why', text),
    "comments": lambda text: re.sub(r"(?m)(?<=[\w\]])$", " # why", text) + "; caf\udce9\n",
    "unknown settings": lambda text: f"a = 1\n{text}b = 2\n[DEFAULT]\nendpoint = c\n",
}
SPOILT = {
    "empty": (lambda text: "", "has no format"),
    "utf-16": (lambda text: "\0".join(text), "UTF-8"),
    "later format": (lambda text: text.replace("format = 1", "format = 2"), "format"),
    "short key": (lambda text: text.replace("secret_key = ", "secret_key = 0"), "secret_key"),
    "other key": (lambda text: re.sub("(?<=secret_key = ).*", "5" * 64, text), "secret_key"),
    "no equals sign": (lambda text: text.replace("secret_key = ", "secret_key "), ":5: expected"),
    "no broker": (lambda text: text.partition("[Broker")[0], "has no endpoint"),
    "no port": (lambda text: re.sub(r":\d+\n", "\n", text), "tcp://HOST:PORT"),
    "port too high": (lambda text: re.sub(r":\d+\n", ":70000\n", text), "tcp://HOST:PORT"),
    "repeated": (lambda text: text + text[text.index("[Broker") :].lower(), "already set"),
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("credentials")) as stack:
        yield stack.broker(pool=0)


def save(broker, directory, change):
    path = directory / "client.creds"
    path.write_bytes(change(broker.admin.read_text()).encode(errors="surrogateescape"))
    return path


@pytest.mark.parametrize("how", SAVED)
def test_file_is_read_as_an_editor_may_have_saved_it(broker, tmp_path, how):
    path = save(broker, tmp_path, SAVED[how])
    assert burpmq.Client(path).servers() == []
    assert broker.cli("status", "--json", "--creds", path).stdout.startswith("{")


@pytest.mark.parametrize("how", SPOILT)
def test_spoilt_file_is_refused_with_the_cause_and_without_the_secret(broker, tmp_path, how):
    change, cause = SPOILT[how]
    path = save(broker, tmp_path, change)
    with pytest.raises(burpmq.CredentialsError, match=cause) as caught:
        burpmq.Client(path)
    assert str(path) in str(caught.value)
    assert read_credentials(broker.admin)["Credentials"]["secret_key"] not in str(caught.value)
    assert broker.cli("status", "--creds", path).returncode == 2


def test_missing_file_is_named(tmp_path):
    with pytest.raises(burpmq.CredentialsError, match=r"absent\.creds: No such file"):
        burpmq.Client(tmp_path / "absent.creds")


@pytest.mark.parametrize("kind", [burpmq.Client, burpmq.AsyncClient])
def test_file_is_by_default_the_one_in_the_environment(kind, monkeypatch, tmp_path):
    monkeypatch.delenv("BURPMQ_CREDS", raising=False)
    with pytest.raises(burpmq.CredentialsError, match="or in BURPMQ_CREDS"):
        kind()
    monkeypatch.setenv("BURPMQ_CREDS", str(tmp_path / "named.creds"))
    with pytest.raises(burpmq.CredentialsError, match=r"named\.creds"):
        kind()


def test_what_only_the_command_takes_is_refused_with_what_to_give(broker, monkeypatch):
    monkeypatch.setenv("BURPMQ_CREDS", str(broker.admin))
    with pytest.raises(TypeError, match="timeout must be a number of seconds"):
        burpmq.Client(timeout="10s")
    with burpmq.Client() as client:
        for call in (
            lambda: client.directory("web1", "latest"),
            lambda: client.backup_stats("web1", "latest"),
            lambda: client.walk("web1", "latest"),
            lambda: client.du("web1", 1, against="latest"),
            lambda: client.diff("web1", 1, "latest"),
            lambda: client.restore("web1", "latest", ["/"]),
        ):
            with pytest.raises(TypeError, match="by its number, not 'latest'"):
                call()
