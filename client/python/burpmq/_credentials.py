"""The credentials file. See docs/protocol.md."""

from __future__ import annotations

import configparser
import os
import re
from dataclasses import dataclass, field

import zmq
from zmq.utils import z85

from burpmq._errors import CredentialsError

BROKERS_MAX = 8
ENDPOINT = r"tcp://(\[[\w:.%]+\]|[\w.-]+):\d{1,5}", "read tcp://HOST:PORT"
KEY = r"[0-9a-fA-F]{64}", "be 64 hexadecimal digits"
FORMAT = r"1", "be 1, the only one that this release of burpmq reads"


@dataclass(frozen=True)
class Address:
    endpoint: str
    public_key: bytes


@dataclass(frozen=True)
class Credentials:
    public_key: bytes
    secret_key: bytes = field(repr=False)
    brokers: tuple[Address, ...]


def _read_sections(path: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, delimiters=("=",))
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(1 << 20)
        if "\0" in text:
            raise CredentialsError(f"{path} holds NUL bytes, as UTF-16 does. Save it as UTF-8")
        # No value holds a #, and to configparser an indented line would continue the one above.
        parser.read_file((line.partition("#")[0].strip() for line in text.split("\n")), path)
    except OSError as error:
        raise CredentialsError(f"cannot read {path}: {error.strerror}") from None
    except configparser.Error as error:
        # Its own message quotes the line, which may be the secret key.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [[0]])[0][0]
        raise CredentialsError(
            f"{path}:{line}: expected a new [Section] or `name = value`"
        ) from None
    return {name.strip().lower(): dict(parser[name]) for name in parser.sections()}


def load(file: str | os.PathLike[str]) -> Credentials:
    path = os.fspath(file)
    sections = _read_sections(path)

    def value(section: str, name: str, rule: tuple[str, str]) -> str:
        text = sections.get(section, {}).get(name)
        if text is None:
            raise CredentialsError(f"{path}: [{section}] has no {name}")
        text = text.strip("\"'")
        if not re.fullmatch(rule[0], text, re.ASCII):
            raise CredentialsError(f"{path}: {name} in [{section}] must {rule[1]}")
        return text

    def key(section: str, name: str) -> bytes:
        return bytes.fromhex(value(section, name, KEY))

    value("credentials", "format", FORMAT)
    public_key, secret_key = key("credentials", "public_key"), key("credentials", "secret_key")
    if zmq.curve_public(z85.encode(secret_key)) != z85.encode(public_key):
        raise CredentialsError(f"{path}: secret_key does not belong to public_key")
    names = [name for name in sections if name.startswith("broker") and sections[name]]
    if len(names) > BROKERS_MAX:
        raise CredentialsError(f"{path}: the limit is {BROKERS_MAX} brokers")
    brokers = (
        Address(value(name, "endpoint", ENDPOINT), key(name, "public_key"))
        for name in names or ["broker 1"]
    )
    return Credentials(public_key, secret_key, tuple(brokers))
