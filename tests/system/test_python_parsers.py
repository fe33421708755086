"""The Python package's parsers, on seeded mutations of good input."""

import contextlib
import json
import random

import burpmq
from burpmq._core import message
from burpmq._cursor import Cursor
from lab.host import SOURCE
from lab.library import Client

ROUNDS = 3000


def mutations(samples, pieces):
    """Each is a sample in which a few short spans have been replaced by pieces."""
    chance = random.Random(1)
    for _ in range(ROUNDS):
        data = chance.choice(samples)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            data = data[:at] + chance.choice(pieces) + data[at + chance.choice([0, 0, 1, 4]) :]
        yield data


def opens(kind, path, refusal):
    with contextlib.suppress(refusal), kind(path):
        return True
    return False


def test_credentials_that_the_c_library_opens_are_opened_and_the_rest_raise_one_error(stack):
    path = stack.dir / "mutated.creds"
    sample = stack.broker(pool=0, start=False).add_key("web").read_bytes()
    pieces = [b"", b"\xe9", b"\n[Broker 2]\n", *map(str.encode, "\ufeff\n\r\t #;=[]\"',:")]
    accepted = 0
    for text in mutations([sample], pieces):
        path.write_bytes(text)
        by_python = opens(burpmq.Client, path, burpmq.CredentialsError)
        assert by_python or not opens(Client, path, ValueError), text
        accepted += by_python
    assert 0 < accepted < ROUNDS


def test_a_header_is_refused_with_one_error_or_reads_the_same_when_written_again():
    vectors = json.loads((SOURCE / "proto/vectors.json").read_text())
    samples = [bytes.fromhex(vector["hex"]) for vector in vectors["exact"]]
    accepted = 0
    for frame in mutations(samples, [bytes([byte]) for byte in range(256)]):
        try:
            header = message.decode(frame)
        except ValueError:
            continue
        assert message.decode(message.encode(header)) == header, frame
        accepted += 1
    assert 0 < accepted < ROUNDS


def test_a_cursor_is_refused_with_one_error_or_reads_the_same_when_written_again():
    samples = ["1:1700000000,lyon::down,paris:1-5f1c09be77e0a1d2-60a24181e4000:", "1:,::down"]
    accepted = 0
    for text in mutations(samples, ["", "down", *":,-.19é٣\ufeff\udce9\0\n "]):
        try:
            cursor = Cursor.parse(text)
        except ValueError:
            continue
        assert Cursor.parse(str(cursor)) == cursor, text
        accepted += 1
    assert 0 < accepted < ROUNDS
