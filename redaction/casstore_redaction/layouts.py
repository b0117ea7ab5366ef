"""How spans are replaced in text, JSON and MessagePack, so that what is left can still be parsed.

In MessagePack any byte can be a header or a small integer, so a match could run on into structure. Rules
therefore search a flattened copy of the same length, in which structure is blank.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import attrgetter

from .spans import TERMINAL_CODE, Span, View, marker, merge, regex

HEAD = 8192
"""The bytes at the start of the content that decide its kind."""

# JSON

_PROBE = 1024
_TOKENS = (
    rb'(?:[\s,:\[\]{}]++|"(?:[^"\\\n]++|\\.)*+"|-?\d[\d.eE+-]*+|true|false|null|NaN|-?Infinity)*+'
    rb'(?:"(?:[^"\\\n]++|\\.)*+\\?|[a-z-]{0,4})'  # the last token may be cut short
)
_REST_OF_KEY = rb'[^"\\]{0,256}+"\s*:'
_PUNCTUATION = b' \t\r\n,:[]{}"'
_SCALAR = b"0123456789+-.eEtrufalsn"


def looks_like_json(head: bytes) -> bool:
    """Whether content that opens with `head` is JSON or JSON Lines."""
    head = head[:_PROBE].removeprefix(b"\xef\xbb\xbf").lstrip()
    return head.startswith((b"{", b"[", b'"')) and regex(_TOKENS).fullmatch(head) is not None


def _fit_to_json(text: bytes, spans: list[Span], *, from_start: bool) -> Iterator[Span]:
    """Reshape ordered spans so that each replaces whole characters of one string, or one whole number."""
    strings = _Strings(text, from_start)
    for span in spans:
        start, end = _escape_around(text, span.start)[0], _escape_around(text, span.end)[1]
        content = text[start:end]
        # An escaped quote is safe in a string, where it keeps a nested document parseable too.
        inner_quote = span.quote if span.quote.count(b"\\") % 2 else b""
        if b'"' not in content and content.translate(None, _PUNCTUATION + _SCALAR):
            yield Span(start, end, span.rule, span.rank, span.continues, inner_quote)  # surely in a string
            continue
        inside, continues = strings.holds(start), span.continues
        for part in regex(rb'(?s)(?:[^"\\]|\\.?)++|"').finditer(text, start, end):
            if part[0] == b'"':
                inside = not inside
                continue
            if inside and part.start() > start and regex(_REST_OF_KEY).match(text, part.end()):
                continue  # a span that only runs on through a key does not take it
            quote = inner_quote if inside else b'"'
            for low, high in [part.span()] if inside else _numbers(text, *part.span()):
                yield Span(low, high, span.rule, span.rank, continues, quote)
                continues = True


def _numbers(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The whole tokens, other than true, false and null, that a range between strings touches."""
    for token in regex(rb'[^\s,:\[\]{}"]+').finditer(text, start, end):
        low, high = token.span()
        before, after = text[max(0, low - 4400) : low], text[high : high + 4400]
        low -= len(before) - len(before.rstrip(_SCALAR))
        high += len(after) - len(after.lstrip(_SCALAR))
        if text[low:high] not in (b"true", b"false", b"null"):
            yield low, high


def _escape_around(text: bytes, offset: int) -> tuple[int, int]:
    """The escape that `offset` would split, or else the empty range there. A surrogate pair is one escape."""
    low = max(0, offset - 11)
    if text.find(b"\\", low, offset) >= 0:
        while low and text[low - 1] == 0x5C:  # only the start of a run of backslashes tells their pairing
            low -= 1
        escapes = regex(rb"(?s)\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|.)")
        for escape in escapes.finditer(text, low, offset + 11):
            if escape.start() < offset < escape.end():
                return escape.span()
    return offset, offset


class _Strings:
    """Tells whether offsets lie inside a string, by counting quotes from the last offset asked about."""

    def __init__(self, text: bytes, from_start: bool) -> None:
        self._text = text
        self._offset = 0
        self._inside = False
        if not from_start:
            # A later window opens anywhere. Its first comma is outside a string if tokens follow it.
            self._offset = max(0, text.find(b","))
            probe = text[self._offset : self._offset + 16 * _PROBE]
            self._inside = regex(_TOKENS).fullmatch(probe) is None

    def holds(self, offset: int) -> bool:
        passed = self._text[min(self._offset, offset) : max(self._offset, offset)]
        quotes = passed.count(b'"') - passed.replace(b"\\\\", b"").count(b'\\"')
        self._offset, self._inside = offset, self._inside ^ bool(quotes % 2)
        return self._inside


# MessagePack

_VALUE_FOLLOWS = 0x1F
"""Stands just before a map's value in flattened data, as a colon would in text. Other structure is NUL."""

_FIXED_SIZES = {0xC0: 1, 0xC2: 1, 0xC3: 1, 0xCA: 5, 0xCB: 9} | {0xCC + n: 1 + (1 << n % 4) for n in range(8)}
_LENGTH_WIDTHS = {0xC4 + n: 1 << n % 3 for n in range(6)} | {0xD9 + n: 1 << n for n in range(3)}
_MAX_NESTING = 4
_LIKELY_STRUCTURE = (
    rb"(?s)(?=[\x80-\xff])(?:[\xc4\xd9].|[\xc5\xda\xdc\xde]..|[\xc6\xdb]...."
    rb"|((?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf])|.)"
)


def flatten(data: bytes, *, complete: bool, nesting: int = 0) -> bytes | None:
    """Blank the structure of `data`, or return None if it is not MessagePack.

    Unless `complete`, the data may stop in the middle of a value.
    """
    size, at = len(data), 0
    flat = bytearray(size)
    owed: list[int] = []  # the items that each open container still holds; negative for a map
    while at < size:
        kind, is_value = data[at], False
        if owed:
            is_value = owed[-1] < 0 and owed[-1] % 2 == 1
            owed[-1] += 1 if owed[-1] < 0 else -1
            if not owed[-1]:
                owed.pop()
        elif not 0x80 <= kind < 0xE0:
            return None  # any text would pass as a row of small integers
        header, length, items = _read_header(data, at)
        if not header:
            return None
        at += header
        if items:
            owed.append(items)
        elif length and at <= size:
            payload = data[at : at + length]
            if nesting < _MAX_NESTING and 0xC4 <= kind <= 0xD8 and payload >= b"\x80":
                whole = len(payload) == length
                payload = flatten(payload, complete=whole, nesting=nesting + 1) or payload
            flat[at - 1] = _VALUE_FOLLOWS if is_value else 0
            flat[at : at + len(payload)] = payload
        at += length
    return None if complete and (owed or at != size) else bytes(flat)


def flatten_unaligned(data: bytes) -> bytes:
    """Blank whatever may be structure, in data cut from the middle of a MessagePack stream."""
    return regex(_LIKELY_STRUCTURE).sub(lambda found: found[1] or _blank(found), data)


def flatten_near(data: bytes, ranges: Iterable[tuple[int, int]]) -> bytes:
    """`flatten_unaligned` in some ranges only."""
    flat = bytearray(data)
    for start, end in ranges:
        flat[start:end] = flatten_unaligned(data[start:end])
    return bytes(flat)


def is_packed(head: bytes) -> bool:
    """Whether content that opens with `head` may be MessagePack. One in seven random files does."""
    return b"\x80" <= head < b"\xe0" and flatten(head, complete=False) is not None and not _is_text(head)


def _blank(header: re.Match[bytes]) -> bytes:
    """A short string that directly follows a word may be that key's value."""
    kind, start = header[0][0], header.start()
    is_value = (0xA0 <= kind < 0xC0 or kind == 0xD9) and header.string[start - 1 : start].isalpha()
    return bytes(len(header[0]) - 1) + bytes([_VALUE_FOLLOWS if is_value else 0])


def _read_header(data: bytes, at: int) -> tuple[int, int, int]:
    """The header's size (0 if invalid), the length of the bytes that follow, and a container's items."""
    kind = data[at]
    if 0xA0 <= kind < 0xC0:
        return 1, kind - 0xA0, 0
    if kind < 0x80 or kind >= 0xE0:
        return 1, 0, 0
    if kind < 0xA0:
        return 1, 0, kind - 0x90 if kind >= 0x90 else -2 * (kind - 0x80)
    if 0xD4 <= kind <= 0xD8:
        return 2, 1 << (kind - 0xD4), 0
    if width := _LENGTH_WIDTHS.get(kind):
        has_type_byte = 0xC7 <= kind <= 0xC9
        return 1 + width + has_type_byte, int.from_bytes(data[at + 1 : at + 1 + width]), 0
    if kind >= 0xDC:
        width = 4 if kind % 2 else 2
        count = int.from_bytes(data[at + 1 : at + 1 + width])
        return 1 + width, 0, count if kind < 0xDE else -2 * count
    return _FIXED_SIZES.get(kind, 0), 0, 0


# The layouts

_MASK = bytes(byte if byte in (0, 0x0A, 0x0D, _VALUE_FOLLOWS) else 0x2A for byte in range(256))
_NOT_CONTROLS = b"\a\b\t\n\v\f\r\x1b" + bytes(range(0x20, 0x100))


class Text:
    """Plain text: a marker replaces the span on each of its lines, and colour codes stay."""

    def __init__(self, window: bytes) -> None:
        self.text = window
        """What the rules search. It has the window's length."""

    def fit(self, spans: list[Span]) -> list[Span]:
        """Adjust ordered spans to what can safely be replaced."""
        whole_characters = (span.at(self._edge(span.start, -1), self._edge(span.end, 1)) for span in spans)
        return self._with_content(merge(whole_characters))

    def _with_content(self, spans: list[Span]) -> list[Span]:
        """Drop spans that hold only what a replacement leaves behind, or they would be found for ever."""
        leftovers = regex(rb"(?:[*\0\r\n\x1f]++|%b)*+" % TERMINAL_CODE)
        return [span for span in spans if not leftovers.fullmatch(self.text, span.start, span.end)]

    def _edge(self, offset: int, step: int) -> int:
        """Step out of the middle of a UTF-8 character."""
        for edge in range(offset, offset + 4 * step, step):
            if not 0 < edge < len(self.text) or self.text[edge] & 0xC0 != 0x80:
                return edge
        return offset

    def replace(self, spans: list[Span]) -> View:
        text, edges = self.text, [0] * (2 * len(spans) + 1)
        edges[1::2], edges[2::2] = [span.start for span in spans], [span.end for span in spans]
        before = [text[start:end] for start, end in pairwise([*edges, len(text)])]
        after = before.copy()
        after[1::2] = self._replacements(spans, before[1::2])
        return View(before, after)

    def output(self, replaced: View, spans: list[Span]) -> bytes:
        """The redacted window."""
        return replaced.text

    def _replacements(self, spans: list[Span], secrets: list[bytes]) -> list[bytes]:
        if regex(rb"[\r\n\\\x1b]").search(b"".join(secrets)):
            return list(map(self._replacement, spans, secrets))
        kinds = list(map(attrgetter("rule", "quote"), spans))
        marks = {(rule, quote): quote + marker(rule) + quote for rule, quote in set(kinds)}
        return list(map(marks.__getitem__, kinds))

    def _replacement(self, span: Span, secret: bytes) -> bytes:
        mark = span.quote + marker(span.rule) + span.quote
        if len(secret.translate(None, b"\r\n\\\x1b")) == len(secret):
            return mark
        lines = regex(rb"((?:[\r\n]|(?<!\\)\\++[rn])++[ \t]*+)").split(secret)
        codes = regex(rb"(?<!\\)" + TERMINAL_CODE)
        lines[::2] = [line and mark + b"".join(codes.findall(line)) for line in lines[::2]]
        return b"".join(lines)


class Json(Text):
    """JSON and JSON Lines: as text, but quotes and escapes stay whole, and a number becomes a string."""

    def __init__(self, window: bytes, *, first: bool) -> None:
        super().__init__(window)
        self._first = first

    def fit(self, spans: list[Span]) -> list[Span]:
        return merge(_fit_to_json(self.text, super().fit(spans), from_start=self._first))


class Binary(Text):
    """Binary data and UTF-16: asterisks replace the span byte for byte, but for NULs and line breaks."""

    def fit(self, spans: list[Span]) -> list[Span]:
        return self._with_content(spans)

    def _replacements(self, spans: list[Span], secrets: list[bytes]) -> list[bytes]:
        return [secret.translate(_MASK) for secret in secrets]


class Packed(Binary):
    """MessagePack: as binary data, but only strings are searched and masked."""

    def __init__(self, window: bytes, flat: bytes) -> None:
        super().__init__(flat)
        self._window = window

    def fit(self, spans: list[Span]) -> list[Span]:
        return Text.fit(self, spans)

    def output(self, replaced: View, spans: list[Span]) -> bytes:
        output = bytearray(self._window)
        for span in spans:
            for mask in regex(rb"\*+").finditer(replaced.text, span.start, span.end):
                output[mask.start() : mask.end()] = mask[0]
        return bytes(output)


def layout_of(window: bytes, head: bytes, *, first: bool, last: bool, json: bool) -> Text:
    """Choose the layout for one window of content that opens with `head`, or that is known to be `json`."""
    if json:
        return Json(window, first=first)
    if first and b"\x80" <= head < b"\xe0" and (flat := flatten(window, complete=last)):
        return Packed(window, flat)
    if not first and is_packed(head):
        return Packed(window, flatten_unaligned(window))
    if b"\0" in window or not _is_text(head):
        return Binary(window)
    return Json(window, first=first) if looks_like_json(head) else Text(window)


def _is_text(head: bytes) -> bool:
    try:
        codecs.utf_8_decode(head, "surrogatepass", False)
    except UnicodeDecodeError:
        return False
    return not head.translate(None, _NOT_CONTROLS)
