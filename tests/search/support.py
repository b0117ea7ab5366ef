import random
from contextlib import contextmanager, suppress
from unittest.mock import patch

import msgspec

from casstore import Message
from casstore.core.tables import SIEVES, Sieve
from casstore.search import passages, summaries
from casstore.search.sieves import Sifter
from casstore.search.words import Vocabulary
from tests.support import prose


def small_segments(size=4096, share=1.0):
    """A little text then makes many segments. `share` decides how much their tables have room for."""
    return patch.multiple(
        summaries, SEGMENT_BYTES=size, MIN_BLOCK_BYTES=size // 16, MIN_SESSION_BYTES=1, _SHARE=share
    )


def by_plain_scan():
    """No summary is used or made."""
    return patch.multiple(summaries, recipe=lambda: "none", MIN_SESSION_BYTES=2**63)


@contextmanager
def counting_reads():
    """Gives a list of the sizes of the units whose content is read."""
    sizes, read = [], passages.Contents.passages

    def counted(self, units, *wanted):
        units = list(units)
        sizes.extend(unit.size for unit in units)
        return read(self, units, *wanted)

    with patch.object(passages.Contents, "passages", counted):
        yield sizes


def places(matches):
    return [(each.session, each.kind, each.sequence, each.line) for each in matches]


def texts(matches):
    return [each.text for each in matches]


def talk(session, size, seed=0):
    """Messages of many lengths, from one vocabulary."""
    rng, lines = random.Random(seed), prose(size, seed).decode().split("\n")
    messages = []
    while lines:
        count = rng.choice([1, 1, 2, 5, 20])
        messages.append(Message(rng.choice(["user", "assistant"]), "\n".join(lines[:count])))
        del lines[:count]
    session.commit(messages)


def sieves(store):
    """Those of every session."""

    def read(txn):
        scopes = txn.view_intact(txn.directory.addresses())
        return [row for scope in scopes for _, row in scope.rows(SIEVES)]

    return store._services.index.read(read)


def betrayed(plaintext, word):
    """Whether a sieve among what forensics recovered has the word's hash in its table."""
    sifter = Sifter({Vocabulary().word(word.encode()): 0})
    for piece in plaintext.pieces:
        with suppress(msgspec.DecodeError):
            sifted = sifter.sift(msgspec.msgpack.decode(piece, type=Sieve), sifter.parts(1)[0])
            if sifted and sifted.holding:
                return True
    return False
