"""Gets files back from a backup, as a tar archive."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from burpmq import _methods
from burpmq._core.call import Call, SingleStream
from burpmq._core.wait import StreamSteps, Wait, WaitForChunk
from burpmq._requests import BROWSE_TIMEOUT, Options, Requests

if TYPE_CHECKING:
    from typing_extensions import Unpack

BATCH_SIZE = 16_000  # bytes of paths in one request, well within a broker's max_request


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for path in paths:
        cost = len(json.dumps(path)) + 1
        if batch and size + cost > BATCH_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(path)
        size += cost
    yield batch


def _receive(
    requests: Requests, client: str, parameters: dict[str, object], paths: list[str]
) -> StreamSteps[bytes]:
    *ahead, last = _batches(paths)
    ticket = None
    for batch in ahead:
        choice = {"paths": batch, "ticket": ticket}
        yield Wait([call := requests.method(Call, "choose", client, choice)])
        ticket = _methods.parsed(call)["ticket"]
    parameters = {**parameters, "paths": last, "ticket": ticket}
    stream = requests.method(SingleStream, "restore", client, parameters, BROWSE_TIMEOUT)
    is_in_archive = False
    while True:
        yield (wait := WaitForChunk([stream]))
        if not wait.chunk:
            break
        if is_in_archive:
            yield [wait.chunk]
            continue
        for row in _methods.rows_in(wait.chunk):
            is_in_archive |= "archive" in row
            if "outcome" in row:
                warnings.warn(f"{row['outcome']}: {row['path']!r}: {row['reason']}", stacklevel=3)
    if stream.error:
        raise stream.error


def restore(
    requests: Requests,
    client: str,
    number: int,
    paths: Iterable[str],
    *,
    password: str | None = None,
    **options: Unpack[Options],
) -> StreamSteps[bytes]:
    """A tar archive of these files and folders, in pieces. It is whole only if nothing is raised.

    Each file that is damaged, or that changed while it was being backed up, causes a warning.
    Damaged files are left out, and BurpError is raised after the others.
    """
    if isinstance(paths, (str, bytes)):
        raise TypeError(f"paths takes a list, such as [{paths!r}]")
    _methods.about(client, number)  # refuses what `directory` would
    parameters: dict[str, object] = {"backup": number, "password": password}
    return _receive(requests.using(options), client, parameters, list(paths))
