"""Recognising pieces of revoked payloads by their words, whatever has been done to the rest.

Escapes are decoded, and colour codes, punctuation and spacing are ignored. What is left is known by two
kinds of *key*: each line, and each *shingle*, which is five words in a row. A *letter* is a byte
of a word, so digits count.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from casstore_redaction.spans import unescaped

SHINGLE_WORDS = 5

Source = Callable[[], Iterable[bytes]]
"""Reads a payload in blocks, as often as it is called."""

# A key takes about 150 bytes, and text has up to one for every four bytes.
_MOST_KEYS = 1 << 20
_MOST_BYTES = 4 << 20

_TO_SPACES = bytes(
    byte if byte > 127 or bytes([byte]).isalnum() else 10 if byte in b"\r\n" else 32 for byte in range(256)
)
# Unicode's punctuation, arrows and box drawing, and the replacement for a byte that was not text.
_SYMBOL = re.compile(rb"\xe2[\x80-\xbf]{2}|\xef\xbf\xbd")
# Base64, or a script without spaces, is cut where its content says, so that an excerpt is cut alike.
_LONGEST_WORD = 24
_ENDINGS = re.escape(bytes([*range(0, 128, 5), *range(128, 192, 2)]))
_SYLLABLE = re.compile(rb"(?:[^%b]++|.(?=[\x80-\xbf]))*+.?" % _ENDINGS)
_LINE_NUMBER = re.compile(rb"\n *+\d++ ")
LOCATION = re.compile(rb"[:-]\d++[:-]")
"""What ends the path and line number that a search puts before a line."""

# A shorter line says too little to be worth a closer look.
_LEAST_LINE_LETTERS = 4


def spaced(text: bytes) -> bytes:
    """Text of the same length, in which all but words and line breaks are spaces."""
    return (text if text.isascii() else _SYMBOL.sub(b"   ", text)).translate(_TO_SPACES)


def words_of(text: bytes) -> list[bytes]:
    """`text` must be `spaced`, here and in `line_keys`."""
    words = text.split()
    if max(map(len, words), default=0) <= _LONGEST_WORD:
        return words
    pieces = (_SYLLABLE.findall(word) if len(word) > _LONGEST_WORD else (word,) for word in words)
    return list(filter(None, chain.from_iterable(pieces)))


def shingle_keys(words: Sequence[bytes]) -> Iterator[int]:
    return map(hash, zip(*(words[start:] for start in range(SHINGLE_WORDS)), strict=False))


def line_keys(text: bytes, least: int = 1) -> Iterator[int]:
    """The key of each line's letters, with and without a number at its start."""
    for form in {text, _LINE_NUMBER.sub(b"\n", b"\n" + text)[1:]}:
        yield from [hash(line) for line in form.translate(None, b" ").split() if len(line) >= least]


def count_letters(text: bytes) -> int:
    return len(text.translate(None, b" \n"))


def _piece_keys(plain: bytes, least: int) -> Iterator[int]:
    """Keys for what lies between quotation marks and locations, where a raw text may start or end a line."""
    parted = LOCATION.sub(b"\n", plain.replace(b'"', b"\n"))
    return iter(()) if parted == plain else line_keys(spaced(parted), least)


def _hints(plain: bytes) -> Iterator[int]:
    """A line too short for a shingle must be noticed by its pieces, if `_piece_keys` would cut it up."""
    lines = [line for line in plain.split(b"\n") if b'"' in line] if b'"' in plain else []
    short = [line for line in lines if len(spaced(line).split(None, SHINGLE_WORDS)) < SHINGLE_WORDS]
    return _piece_keys(b"\n".join(short), _LEAST_LINE_LETTERS)


def _telling_keys(text: bytes, least: int) -> Iterator[int]:
    plain = unescaped(text).text
    whole = spaced(plain)
    return chain(shingle_keys(words_of(whole)), line_keys(whole, least), _piece_keys(plain, least))


class Shingles:
    """The keys of some payloads.

    Of large payloads it keeps only the keys that also occur in `others`, which are the texts that it will be
    asked about. So memory follows how much was copied, and not the payloads' size.
    """

    def __init__(self, sources: Sequence[Source], size: int, others: Iterable[bytes]) -> None:
        self.owners: dict[int, int] = {}
        """For each key, the number of a payload that has it."""
        self._telling: set[int] = set()
        self.letters = [0] * len(sources)
        """How many letters each payload has."""
        for wanted in [None] if size <= _MOST_BYTES else _key_sets(others):
            for number, source in enumerate(sources):
                self.letters[number] = sum(self._add(number, block, wanted) for block in source())

    def touch(self, text: bytes) -> bool:
        """A quick test, which any text passes that has an excerpt."""
        return not self._telling.isdisjoint(_telling_keys(text, _LEAST_LINE_LETTERS))

    def _add(self, number: int, block: bytes, wanted: set[int] | None) -> int:
        plain = unescaped(block).text
        text, keep = spaced(plain), set if wanted is None else wanted.intersection
        keys = keep(chain(shingle_keys(words_of(text)), line_keys(text)))
        self.owners.update(dict.fromkeys(keys, number))
        self._telling.update(keys, keep(_hints(plain)))
        return count_letters(text)


def _key_sets(texts: Iterable[bytes]) -> Iterator[set[int]]:
    keys: set[int] = set()
    for text in texts:
        keys.update(_telling_keys(text, 1))
        if len(keys) >= _MOST_KEYS:
            yield keys
            keys.clear()
    if keys:
        yield keys
