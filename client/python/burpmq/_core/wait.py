"""How a method is written once for both drivers: as a generator that yields what it waits for.

For each Wait, a driver passes its calls to Session.expect, works until it `is_over`, and calls
`finish`. When the generator ends or is abandoned, the driver cancels the calls that have not ended.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TypeVar, Union

from burpmq._core.call import Call, Stream

T = TypeVar("T")


class Wait:
    """Until all the calls have ended."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self._unended = list(calls)

    def is_over(self) -> bool:
        while self._unended and self._unended[-1].ended:
            self._unended.pop()
        return not self._unended

    def finish(self) -> bool:
        """True if that has left something to send."""
        return False


class WaitForChunk(Wait):
    """Until a stream has a chunk or has ended. Afterwards `stream` is the first such, and `chunk`
    is empty if that stream has no more."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        super().__init__(streams)
        self._streams = streams

    def is_over(self) -> bool:
        return any(stream.chunks or stream.ended for stream in self._streams)

    def finish(self) -> bool:
        for stream in self._streams:
            stream.deadline = math.inf  # the application may take its time over the chunk
        self.stream = next(stream for stream in self._streams if stream.chunks or stream.ended)
        self.chunk = self.stream.take() if self.stream.chunks else b""
        return True


class WaitForAny(Wait):
    """Until a call has ended or a stream has a chunk. Afterwards `chunks` has the oldest chunk of
    each stream that had any."""

    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__(calls)
        self._streams = [call for call in calls if isinstance(call, Stream)]

    def is_over(self) -> bool:
        return any(call.ended for call in self.calls) or any(each.chunks for each in self._streams)

    def finish(self) -> bool:
        for stream in self._streams:
            stream.deadline = math.inf
        self.chunks = {stream: stream.take() for stream in self._streams if stream.chunks}
        return bool(self.chunks)


# A method with one result, which it returns.
Steps = Generator[Wait, None, T]

# A method that the application iterates over. Between waits, it yields batches of items.
StreamSteps = Iterator[Union[Wait, Iterable[T]]]
