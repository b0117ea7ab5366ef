"""Making a segment's sieves from its texts, within a budget of bytes. Only this needs NumPy."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import Any, NamedTuple, TypeAlias, cast
from zlib import crc32

import numpy as np
import zstandard
from numpy.typing import NDArray

from ..core.tables import Sieve
from .query import level
from .sieves import part_of, probes
from .words import Vocabulary, spell

_Column: TypeAlias = NDArray[Any]

_PAGE_BYTES = 4096
_FRAMING_BYTES = 96
"""A row's key, seal and small fields, and a page's header."""
_ENOUGH_PAGES = 4
_TIGHT_WORD_BYTES, _AMPLE_WORD_BYTES = 3.3, 5
"""What a table takes for each word, in real text."""
_MAX_REMEMBERED_TOKENS = 1 << 17
_WANTED_FILTER_BITS, _MAX_FILTER_BITS = 10, 16
"""For each word in each block."""
_FILTER_SHARE = 0.25
"""The filter may crowd the table out of this much of the budget."""
_ENTROPY_ONLY = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, write_content_size=True)
"""Short repeats in the columns are chance, and cost more to name than to spell."""


class _Choice(NamedTuple):
    """A way to make a table. The last three fields are numbers of passages that hold a word."""

    codes_per_word: int
    """One in this many absent words is taken for one of the table's."""
    exact_from: int = 1
    """A rarer word's levels are raised to `_VAGUE_LEVEL`, which is a looser bound and takes fewer bits."""
    alphabetic_from: int = 1
    other_from: int = 1
    """A rarer word of either kind is left to the filter."""


_VAGUE_LEVEL = level(1, 1)
_CHOICES = (
    _Choice(1024),
    _Choice(512),
    _Choice(512, 3),
    _Choice(512, 9),
    _Choice(256, 33),
    _Choice(512, 9, 1, 2),
    _Choice(512, 9, 1, 16),
    _Choice(512, 9, 2, 16),
    _Choice(512, 9, 4, 16),
    _Choice(512, 1, 16, 64),
    _Choice(512, 1, 2**62, 2**62),
)
"""The first that fits is taken."""


class Weaver:
    """For one thread. It remembers the tokens that it has seen, so keep it for one job only."""

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._words: dict[bytes, tuple[bytes, ...]] = {}

    def weave(self, blocks: Sequence[Sequence[str]], budget: int) -> list[Sieve]:
        """As stored, the sieves take at most `budget` bytes, or a few dozen if that is more."""
        words, holding, levels = self._count(blocks)
        hashes = np.fromiter(map(crc32, words), np.int64, len(words))
        is_alphabetic = np.fromiter(map(bytes.isalpha, words), bool, len(words))
        count = _number_of_sieves(len(words), budget)
        room, parts = min(budget // count, _PAGE_BYTES) - _FRAMING_BYTES, part_of(cast(Any, hashes), count)
        return [
            _sieve(hashes[own], is_alphabetic[own], holding[own], levels[own], room)
            for own in (np.equal(parts, part) for part in range(count))
        ]

    def _count(self, blocks: Sequence[Sequence[str]]) -> tuple[list[bytes], _Column, _Column]:
        """The words, how many passages hold each, and each one's best level in each block."""
        passages = [spell(text).split() for texts in blocks for text in texts]
        lengths = np.array(list(map(len, passages)), np.int64)
        tokens, words = (defaultdict[bytes, int](count().__next__) for _ in range(2))
        said = np.fromiter(map(tokens.__getitem__, chain.from_iterable(passages)), np.int64)
        if len(self._words) > _MAX_REMEMBERED_TOKENS:
            self._words.clear()
        self._words.update(
            (token, self._vocabulary.words(token)) for token in tokens.keys() - self._words.keys()
        )
        given = list(map(self._words.__getitem__, tokens))
        numbers = np.fromiter(map(words.__getitem__, chain.from_iterable(given)), np.int64)

        # A token may give several words, so each that was said is repeated once for each of them.
        sizes = np.fromiter(map(len, given), np.int64)
        repeats = sizes[said]
        shifts = (sizes.cumsum() - sizes)[said] - (repeats.cumsum() - repeats)
        word = numbers[shifts.repeat(repeats) + np.arange(repeats.sum())]
        passage = np.arange(len(passages)).repeat(lengths).repeat(repeats)
        pairs, counts = np.unique(word << 32 | passage, return_counts=True)
        word, passage = pairs >> 32, pairs & 0xFFFFFFFF

        # `level` itself is asked, so that no difference in rounding can put a bound below a score.
        cases, case = np.unique(counts << 32 | lengths[passage], return_inverse=True)
        steps = np.array([level(each >> 32, each & 0xFFFFFFFF) for each in cases.tolist()], np.uint8)
        block = np.arange(len(blocks)).repeat(list(map(len, blocks)))[passage]
        levels = np.zeros(len(words) * len(blocks), np.uint8)
        np.maximum.at(levels, word * len(blocks) + block, steps[case])
        return list(words), np.bincount(word, minlength=len(words)), levels.reshape(-1, len(blocks))


def _number_of_sieves(words: int, budget: int) -> int:
    """A row takes whole pages in LMDB. So a budget is rounded down to them, unless it is small and tight."""
    pages = budget // _PAGE_BYTES
    if pages < _ENOUGH_PAGES and words * _TIGHT_WORD_BYTES > pages * _PAGE_BYTES:
        pages += 1
    return max(min(pages, words * _AMPLE_WORD_BYTES // _PAGE_BYTES + 1), 1)


def _sieve(hashes: _Column, is_alphabetic: _Column, holding: _Column, levels: _Column, budget: int) -> Sieve:
    for choice in _CHOICES:
        sieve = Sieve(levels.shape[1], has_alphabetic=choice.alphabetic_from == 1)
        is_chosen = holding >= np.where(is_alphabetic, choice.alphabetic_from, choice.other_from)
        if 2 * is_chosen.sum() > budget > 0:  # No table is that tight.
            continue
        is_vague = (levels > 0) & (holding < choice.exact_from)[:, None]
        bounds = np.where(is_vague, np.maximum(levels, _VAGUE_LEVEL), levels)
        sieve.codes = min(choice.codes_per_word * int(is_chosen.sum()), 1 << 32)
        is_left = ~_fill_table(sieve, hashes, holding, bounds, is_chosen)
        room = budget - len(sieve.highs) - len(sieve.lows) - len(sieve.details)
        wanted = np.count_nonzero(levels[is_left]) * _WANTED_FILTER_BITS / 8
        if room >= min(wanted, budget * _FILTER_SHARE):
            break
    _fill_filter(sieve, hashes[is_left], levels[is_left], max(room, 0))
    return sieve


def _fill_table(
    sieve: Sieve, hashes: _Column, holding: _Column, levels: _Column, is_chosen: _Column
) -> _Column:
    """Gives which words went in. One that shares a chosen word's code must, or the table would hide it."""
    if not sieve.codes:
        return is_chosen
    every = hashes % sieve.codes
    is_taken = np.isin(every, every[is_chosen], kind="sort")
    order = np.flatnonzero(is_taken)[every[is_taken].argsort()]
    codes, starts = np.unique(every[order], return_index=True)
    best = np.maximum.reduceat(levels[order], starts)
    more = np.minimum(np.add.reduceat(holding[order], starts) - np.count_nonzero(best, axis=1), 0xFFFF)

    places = np.arange(len(codes))
    highs = np.zeros((sieve.codes >> 8) + len(codes) + 1, bool)
    highs[(codes >> 8) + places] = True
    sieve.highs, sieve.lows = _bits(highs), _bytes(codes & 255)
    sieve.slack = int(abs(codes * len(codes) // sieve.codes - places).max())

    # A block of zstd's for each column gives each its own Huffman code.
    frame = zstandard.ZstdCompressor(compression_params=_ENTROPY_ONLY)
    columns = np.packbits(best > 0, axis=1, bitorder="little"), more & 255, more >> 8, best[best > 0]
    stream = frame.compressobj(sum(column.size for column in columns))
    for column in columns:
        sieve.details += stream.compress(_bytes(column)) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    sieve.details += stream.flush()
    return is_taken


def _fill_filter(sieve: Sieve, hashes: _Column, levels: _Column, room: int) -> None:
    word, block = levels.nonzero()
    sieve.is_complete = not len(word)
    size = min(room, len(word) * _MAX_FILTER_BITS // 8 + sieve.blocks)
    if sieve.is_complete or not (slots := 8 * size // sieve.blocks):
        return
    sieve.probes = min(max(round(0.69 * 8 * size / len(word)), 1), 8)
    bits = np.zeros(8 * size, bool)
    for slot in probes(cast(Any, hashes[word].astype(np.uint64)), sieve.probes, slots):
        bits[np.asarray(slot, np.int64) * sieve.blocks + block] = True
    sieve.filter = _bits(bits)


def _bits(column: _Column) -> bytes:
    return np.packbits(column, bitorder="little").tobytes()


def _bytes(column: _Column) -> bytes:
    return column.astype(np.uint8).tobytes()
