"""A sieve: which of a segment's blocks may hold a word. It never misses one that does.

It has two parts. The *table* gives a word's best level in each block, and the number of passages that hold
it. The *filter*, a Bloom filter, gives only the blocks, and takes the words that the table has no room for.
Both know a word by a short hash alone. A segment has several sieves, each for a part of all hashes, so that
a search reads one page for a word. docs/format.md has the bytes.
"""

from collections.abc import Iterator, Mapping
from zlib import crc32

import zstandard

from ..core.tables import Sieve

MAX_BLOCKS = 8
"""A set of blocks is one byte."""
_MIXER = 0x9E3779B1

Sought = tuple[int, int, bool]
"""A word's number, its hash, and whether it is all ASCII letters."""

_MEMBERS = [[block for block in range(MAX_BLOCKS) if mask >> block & 1] for mask in range(256)]


class Sifted:
    """What a segment's sieves say of some words, which are given by their numbers."""

    def __init__(self) -> None:
        self.holding: dict[int, int] = {}
        """How many passages hold each of those that a table has."""
        self.levels: dict[int, dict[int, int]] = {}
        """By block, the best levels of those."""
        self.unsure: set[int] = set()
        """The blocks that a filter lets through."""


class Sifter:
    """Looks for the same words in many segments."""

    def __init__(self, words: Mapping[bytes, int]) -> None:
        self._words = [(number, crc32(word), word.isalpha()) for word, number in words.items()]
        self._parts: dict[int, dict[int, list[Sought]]] = {}
        self._decompress = zstandard.ZstdDecompressor().decompress

    def parts(self, sieves: int) -> dict[int, list[Sought]]:
        """The words, by which of a segment's sieves each would be in."""
        if sieves not in self._parts:
            parts = self._parts[sieves] = {}
            for word in self._words:
                parts.setdefault(part_of(word[1], sieves), []).append(word)
        return self._parts[sieves]

    def sift(self, sieve: Sieve, words: list[Sought], sifted: Sifted | None = None) -> Sifted | None:
        """Add to what the segment's other sieves said. None means that no word has passed so far."""
        details, count = b"", len(sieve.lows)
        for number, hash, is_alphabetic in words:
            if (entry := _entry(sieve, hash)) >= 0:
                sifted, details = sifted or Sifted(), details or self._decompress(sieve.details)
                blocks = _MEMBERS[details[entry]]
                sifted.holding[number] = (
                    len(blocks) + details[count + entry] + 256 * details[2 * count + entry]
                )
                for at, block in enumerate(blocks, 3 * count + _ones(details[:entry])):
                    sifted.levels.setdefault(block, {})[number] = details[at]
            elif sieve.is_complete or (is_alphabetic and sieve.has_alphabetic):
                continue
            elif passed := _passed(sieve, hash):
                sifted = sifted or Sifted()
                sifted.unsure.update(_MEMBERS[passed])
        return sifted


def part_of(hash: int, sieves: int) -> int:
    return hash * sieves >> 32


def _entry(sieve: Sieve, hash: int) -> int:
    """The place of the word's code among the table's, or -1. They are in Elias and Fano's encoding."""
    if not sieve.codes:
        return -1
    code, lows, highs = hash % sieve.codes, sieve.lows, sieve.highs
    expected = code * len(lows) // sieve.codes
    entry, stop = max(expected - sieve.slack, 0) - 1, expected + sieve.slack + 1
    while (entry := lows.find(code & 255, entry + 1, stop)) >= 0:
        byte, bit = divmod((code >> 8) + entry, 8)
        if highs[byte] >> bit & 1 and _ones(highs[:byte]) + (highs[byte] % (1 << bit)).bit_count() == entry:
            break
    return entry


def _passed(sieve: Sieve, hash: int) -> int:
    """The filter has a bit for each block in each of its slots. With no slots, it passes everything."""
    blocks = (1 << sieve.blocks) - 1
    for slot in probes(hash, sieve.probes, 8 * len(sieve.filter) // sieve.blocks):
        byte, bit = divmod(slot * sieve.blocks, 8)
        blocks &= int.from_bytes(sieve.filter[byte : byte + 2], "little") >> bit
        if not blocks:
            break
    return blocks


def probes(hash: int, count: int, slots: int) -> Iterator[int]:
    for _ in range(count):
        hash = (hash ^ hash >> 15) * _MIXER & 0xFFFFFFFF
        yield hash * slots >> 32


def _ones(data: bytes) -> int:
    return int.from_bytes(data).bit_count()
