"""The credentials file. See docs/protocol.md."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

import zmq
from zmq.utils import z85

from burpmq._errors import CredentialsError

SECTION = re.compile(r"\[([^]]+)\]\s*([#;].*)?")
ENTRY = re.compile(
    r"""(?P<name>[^=[]+)=\s*((?P<quote>["'])(?P<quoted>.*?)(?P=quote)\s*([#;].*)?|(?P<bare>[^#]*).*)"""
)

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
    """By the rules of base/ini.c. configparser has others, and its errors quote the secret key."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(1 << 20)
    except OSError as error:
        raise CredentialsError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise CredentialsError(f"{path} holds NUL bytes, as UTF-16 does. Save it as UTF-8")

    sections: dict[str, dict[str, str]] = {}
    section: dict[str, str] = {}
    for number, saved in enumerate(text.split("\n"), 1):
        line = saved.removeprefix("\N{BYTE ORDER MARK}").strip()  # files get joined, marks and all
        if not line or line[0] in "#;":
            continue
        if found := SECTION.fullmatch(line):
            section = sections.setdefault(found[1].strip().lower(), {})
        elif found := ENTRY.fullmatch(line):
            name = found["name"].strip().lower()
            if name in section:
                raise CredentialsError(f"{path}:{number}: {name} is already set")
            section[name] = found["quoted"] if found["quote"] else found["bare"].strip()
        else:
            raise CredentialsError(f"{path}:{number}: expected `name = value` or [Section]")
    return sections


def load(file: str | os.PathLike[str]) -> Credentials:
    path = os.fspath(file)
    sections = _read_sections(path)

    def value(section: str, name: str, rule: tuple[str, str]) -> str:
        text = sections.get(section, {}).get(name)
        if text is None:
            raise CredentialsError(f"{path}: [{section}] has no {name}")
        if not re.fullmatch(rule[0], text, re.ASCII):
            raise CredentialsError(f"{path}: {name} in [{section}] must {rule[1]}")
        return text

    def key(section: str, name: str) -> bytes:
        return bytes.fromhex(value(section, name, KEY))

    def address(section: str) -> Address:
        endpoint = value(section, "endpoint", ENDPOINT)
        if not 0 < int(endpoint.rpartition(":")[2]) < 65536:
            raise CredentialsError(f"{path}: endpoint in [{section}] must {ENDPOINT[1]}")
        return Address(endpoint, key(section, "public_key"))

    value("credentials", "format", FORMAT)
    public_key, secret_key = key("credentials", "public_key"), key("credentials", "secret_key")
    if zmq.curve_public(z85.encode(secret_key)) != z85.encode(public_key):
        raise CredentialsError(f"{path}: secret_key does not belong to public_key")
    names = [name for name in sections if name.startswith("broker") and sections[name]]
    if len(names) > BROKERS_MAX:
        raise CredentialsError(f"{path}: the limit is {BROKERS_MAX} brokers")
    return Credentials(public_key, secret_key, tuple(map(address, names or ["broker 1"])))
