"""Message headers and compressed payloads. See docs/protocol.md."""

from __future__ import annotations

import contextlib
from typing import Any

import msgpack
import zstandard

VERSION = 1
HEADER_MAX = 64 * 1024
CHUNK_MAX = 256 * 1024
FRAME_MAX = CHUNK_MAX + 1024
CREDIT_STEP = 128 * 1024
STREAM_WINDOW = 1024 * 1024
FEATURE_CALL = "call"

Header = dict[str, Any]

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["id", "version", "instance", "window", "max_request", "caller", "ready"], int),
    **dict.fromkeys(["timeout_ms", "max_age_ms", "age_ms", "size", "offset", "bytes"], int),
    **dict.fromkeys(["type", "role", "server", "priority", "status", "text"], str),
    **dict.fromkeys(["features", "methods", "method"], str),
    **dict.fromkeys(["query", "client"], bytes),
    **dict.fromkeys(["ready_since", "plain_size"], int),
    **dict.fromkeys(["no_wait", "zstd"], bool),
}


def encode(header: Header) -> bytes:
    packed: bytes = msgpack.packb({name: value for name, value in header.items() if value})
    return packed


def decode(frame: bytes) -> Header:
    """The known fields that are set. Raises ValueError if the header is malformed."""
    fields = msgpack.unpackb(
        frame, unicode_errors="replace", strict_map_key=False, object_pairs_hook=tuple
    )
    if not isinstance(fields, tuple) or len(frame) > HEADER_MAX:
        raise ValueError("a header must be a small map")
    header = {}
    for name, value in fields:
        if not isinstance(name, str):
            raise ValueError("a field's name must be a string")
        kind = _TYPES.get(name)
        if kind is bytes and isinstance(value, str):
            value = value.encode()
        if kind and value is not None and (type(value) is not kind or (kind is int and value < 0)):
            raise ValueError(f"the field {name} has the wrong type")
        if kind and value:
            header[name] = value
    if "type" not in header:
        raise ValueError("a header must have a type")
    return header


def content(header: Header, payload: memoryview) -> memoryview | bytes | None:
    """The payload, expanded if it is compressed. None if it is damaged or too large."""
    size = header.get("plain_size")
    if (size or len(payload)) > CHUNK_MAX:
        return None
    if not size:
        return payload
    with contextlib.suppress(zstandard.ZstdError):
        # zstandard allocates whatever the frame claims, so that is checked first.
        if payload[:4] == zstandard.FRAME_HEADER and zstandard.frame_content_size(payload) == size:
            return zstandard.ZstdDecompressor().decompress(payload, allow_extra_data=False)
    return None
