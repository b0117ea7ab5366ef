"""Removing revoked payloads' quotes and excerpts from a text, so that its format still parses."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from casstore_redaction.spans import join_ranges, unescaped

from .documents import Version
from .excerpts import Excerpt, Excerpts, joined, share_of
from .quotes import MARK, Cut, Quotes, count_json, is_text, splice
from .shingles import spaced, words_of

_STRING = rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"(\s*+:)?'
_STRINGS = re.compile(_STRING)
_SCALARS = re.compile(_STRING + rb"|-?\d[\d.eE+-]*+")
# Frameworks link their messages by such strings, which a payload may well repeat.
_IDENTIFIER = re.compile(rb"[\w./:@+|=-]{0,128}")
_PRINTABLE = re.compile(
    rb"(?:[\t\n\r\x1b -~]|[\xc2-\xd8][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}){24,}+"
)
# What a new version adds is searched with this much around it, which holds any shingle or short line.
_MARGIN_BYTES = 512
_SHORT_BYTES = 128
_OWN_SHARE = 0.2
_NUMBER_DIGITS = 6
_NEARLY_ALL = 0.9
_MOST_NESTING = 8


class _String(NamedTuple):
    cleaned: bytes
    line: Excerpt | None
    """Set if it is a line of a payload, however short."""


class Cleaner:
    """Cleans documents one after another, and spends little on what each shares with the one before.

    JSON is cleaned string by string, so its structure, keys and identifiers stay. Only `Quotes` takes those,
    with a whole payload.
    """

    def __init__(self, quotes: Quotes, excerpts: Excerpts) -> None:
        self._quotes = quotes
        self.excerpts = excerpts
        self._had_excerpts = False
        self._strings: dict[bytes, _String] = {}
        self._earlier: dict[bytes, _String] = {}

    def touch(self, data: bytes) -> bool:
        """A quick test, which any text passes that has something to remove."""
        return self.excerpts.touch(data) or self._quotes.touch(data)

    def clean(self, version: Version, *, is_state: bool = True) -> bytes:
        """`is_state` says that a program may depend on the short values, if this is JSON."""
        data = self._quotes.remove(version)
        if not (version.shared and self._had_excerpts) and not any(map(self.excerpts.touch, added(version))):
            self._had_excerpts = False
            return data
        self._earlier, self._strings = self._strings, {}
        if is_state and count_json(data):
            cleaned = self._json(data, 0)
        else:
            cleaned = self._printed(data, 0) if is_text(data) else splice(data, list(self._masks(data)))
        self._had_excerpts = cleaned != data
        return cleaned

    def is_derived(self, data: bytes, cleaned: bytes) -> bool:
        """Whether a text had little of its own. Words that repeat, as labels do, may count once."""
        before, after = (
            words_of(spaced(unescaped(each.replace(MARK, b" ")).text)) for each in (data, cleaned)
        )
        return self.excerpts.is_preview(data) or any(
            _letters(count(after)) <= _OWN_SHARE * _letters(count(before)) for count in (list, set)
        )

    def _text(self, data: bytes) -> bytes:
        return splice(data, [(start, end, MARK) for start, end in joined(data, self.excerpts.find(data))])

    def _masks(self, data: bytes) -> Iterator[Cut]:
        """Cuts of unchanged length, for binary formats such as MessagePack that count their bytes."""
        for text in _PRINTABLE.finditer(data):
            is_found = not _IDENTIFIER.fullmatch(text[0], 1) and self.excerpts.touch(text[0])
            found = self.excerpts.find(text[0], is_exact=True) if is_found else []
            for start, end in join_ranges((each[:2] for each in found), len(text[0])):
                mask = (MARK if end - start >= len(MARK) else b"").ljust(end - start, b"*")
                yield text.start() + start, text.start() + end, mask

    def _json(self, data: bytes, depth: int) -> bytes:
        """Short lines count together if they are in one array, or under one key, as a search's hits are."""
        cuts: list[Cut] = []
        lines: defaultdict[bytes, list[tuple[Excerpt, Cut]]] = defaultdict(list)
        key, has_numbers, mixed = b"", False, set()
        for match in _STRINGS.finditer(data):
            if match[2]:
                key = match[1]
                has_numbers |= key.startswith(b"line")
            elif not _IDENTIFIER.fullmatch(body := match[1]):
                string = self._strings.get(body) or self._earlier.get(body) or self._string(body, depth)
                self._strings[body] = string
                if string.line:
                    lines[key].append((string.line, (*match.span(1), MARK)))
                else:
                    mixed.add(key)
                if string.cleaned != body:
                    cuts.append((*match.span(1), string.cleaned))
        by_start = {cut[0]: cut for cut in cuts}
        for key, found in lines.items():
            is_listing = has_numbers and key not in mixed
            if self.excerpts.is_passage((line for line, _ in found), is_listing=is_listing):
                by_start |= {cut[0]: cut for _, cut in found}
        return splice(data, sorted(by_start.values()))

    def _string(self, body: bytes, depth: int) -> _String:
        if not self.excerpts.touch(body):
            return _String(body, None)
        is_one_line = b"\\n" not in body.replace(b"\\\\", b"").removesuffix(b"\\n")
        line = self.excerpts.as_line(body) if is_one_line else None
        if depth < _MOST_NESTING and (b'"' in body or body.startswith(b"[")):
            with suppress(ValueError):
                inner = json.loads(b'"%b"' % body).encode()
                if (cleaned := self._printed(inner, depth + 1)) != inner:
                    body = json.dumps(cleaned.decode(), ensure_ascii=body.isascii()).encode()[1:-1]
                return _String(body, line)
        return _String(self._text(body), line)

    def _printed(self, data: bytes, depth: int) -> bytes:
        """Text that was shown to someone. It may be JSON, or have some in it."""
        if count_json(data):
            return self._printed_json(data, depth)
        cleaned = self._text(data)
        return self._json(cleaned, depth) if b'":' in cleaned else cleaned

    def _printed_json(self, data: bytes, depth: int) -> bytes:
        """If it is a part of a payload, its short values go as well."""
        found = self.excerpts.find(data)
        if found and share_of(data, found) >= _NEARLY_ALL:
            starts, ends = zip(*joined(data, found), strict=True)
            values = (match.span() for match in _SCALARS.finditer(data) if not match[2])
            cuts = [
                (start, end, b'"%b"' % MARK)
                for start, end in values
                if end - start <= _SHORT_BYTES and bisect_right(ends, start) < bisect_left(starts, end)
            ]
            data = splice(data, cuts)
        return self._json(data, depth)


def _letters(words: Iterable[bytes]) -> int:
    """Line numbers do not count."""
    return sum(len(word) for word in words if len(word) > _NUMBER_DIGITS or not word.isdigit())


def added(version: Version) -> Iterable[bytes]:
    """What a document does not share with the one before, with a margin."""
    data = version.data
    gaps = ((max(low - _MARGIN_BYTES, 0), high + _MARGIN_BYTES) for low, high in version.gaps())
    return (data[low:high] for low, high in join_ranges(gaps, len(data)))
