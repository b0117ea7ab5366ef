"""Looks through what tools do to text: escapes, colour codes, base64 and UTF-16.

The rules read JSON escaping themselves, since it is everywhere. For the rarer encodings a hint picks out a
stretch of text, which is decoded and searched again with every rule.
"""

import binascii
from collections.abc import Iterator

from ..spans import REACH, Find, Search, Span, View, as_shown, join_ranges, regex, unescaped
from .formats import FORMATS
from .literals import LINE_BREAK
from .names import FOREIGN
from .tokens import is_inside_blob
from .values import ANY_BASE64


def _spelt_in_json(name: bytes) -> bytes:
    """The expression for the start of a name whose characters outside ASCII are escaped."""
    letters = (c if c.isascii() else rf"\\+u{ord(c):04x}" for c in name.decode().replace("_", " ")[:10])
    return b"(?i)" + "".join(letters).encode()


_ESCAPE_HINTS = (
    rb"[\w./-]{2}\x1b[\x1b\[0-9;?A-Khlm]*[A-Khlm][\w./-]{2}",
    rb"[\w-](?:\\+u001[bB]\[[0-9;?]*[A-Khlm])+[\w-]",
    rb"""(?i)(?:word|secret|token|key|ization|cookie|bearer)[\\"':= ]{0,6}(?:\x1b|u00[123]|%[23]|&[q#])""",
    rb"(?i)(?:pwd|pass|passwd|phrase|auth)(?:%3[ad]|%22|&quot;|=&quot;|\\u0022|[:=] ?(?:\x1b|\\+u001b))",
    rb"[=(] ?(?:\\+u002[27]|&quot;)[^\s]{8}",
    rb"%3A%2F%2F[\w.-]*%3A",
    rb":\\+/\\+/[\w.-]*:",
    rb"slack\.com\\",
    rb"slack\.com%2F",
    rb"PRIVATE%20KEY",
    # Names in other scripts, and the full-width colon, as JSON may spell them
    *sorted({_spelt_in_json(name) for name in FOREIGN if not name.isascii()}),
    rb"(?i)\\uff1[ad][!-\[\]-~]{6}",
    # Tokens with a mark that gets escaped
    rb"1(?:%2F%2F|\\+/\\+/)0",
    rb"\d{8}%3AA",
    rb"\dQ%7E",
)
_BASE64_WORDS = (
    b"PRIVATE KEY",
    b"assword",
    b"PASSWORD",
    b"ecret",
    b"SECRET",
    b"token",
    b"Token",
    b"TOKEN",
    b"_KEY",
    b"-key",
    b"_PWD",
    b"_PASS",
    b"passw",
    b"uthoriz",
    b"_key",
    b"piKey",
    b'"auth"',
    b"Bearer ",
    b"postgres",
    b"mysql:",
    b"mongodb",
    b"redis:",
    b"amqp",
    b"hooks.slack",
)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_PRINTABLE = b"\t\r\n" + bytes(range(0x20, 0x7F))
_CLUSTER_GAP = 256
_WHOLE_RUN = 8192
"""A base64 run up to this long is one value, and goes whole. A longer one loses only the secret's part."""


def base64_cores(data: bytes) -> Iterator[bytes]:
    """The base64 characters that depend on `data` alone, for each of its three possible alignments."""
    for shift in range(3):
        encoded = binascii.b2a_base64(bytes(shift) + data, newline=False)
        yield encoded[(8 * shift + 5) // 6 : 8 * (shift + len(data)) // 6]


def _search_escaped(text: bytes, hits: list[int], find: Find) -> Iterator[Span]:
    # Coloured output has several hits on every line, so only the ends of each cluster are looked at.
    clusters = join_ranges(((hit, hit + _CLUSTER_GAP) for hit in hits), len(text) + _CLUSTER_GAP)
    lines = (_lines_around(text, first, end - _CLUSTER_GAP) for first, end in clusters)
    for start, end in join_ranges(lines, len(text)):
        view = unescaped(text[start:end])
        if len(view.text) < end - start:
            yield from view.to_source(find(view.text), start)
        if b"\x1b]" in view.text or b"\\033]" in view.text:
            view = as_shown(text[start:end])
            yield from view.to_source(find(view.text), start)


def _lines_around(text: bytes, first: int, last: int) -> tuple[int, int]:
    """The lines from one hit to another, and the next line, which may hold a value or a wrapped end."""
    low, high = max(0, first - 1024), last + REACH // 4
    end = text.find(b"\n", last, high)
    end = text.find(b"\n", end + 1, high) if end >= 0 else end
    return max(low, text.rfind(b"\n", low, first)), high if end < 0 else end + 1


def _search_base64(text: bytes, hits: list[int], find: Find) -> Iterator[Span]:
    searched = 0
    for hit in hits:
        if hit <= searched or (aligned := _aligned_text(text, hit)) is None:
            continue
        start, searched = _run_around(text, hit, searched)
        if (
            is_inside_blob(text, start, start, weak=False)
            and b"base64," not in text[max(0, start - 8) : start]
        ):
            continue
        view = View.rewriting(text[start:searched], rb"((?:\s|\\+[nr]?)+)", lambda _: b"")
        skip = view.from_source(aligned - start) % 4
        spans = find(_decode_base64(view.text[skip:]))
        if spans and len(view.text) <= _WHOLE_RUN:
            yield Span(start, searched, spans[0].rule, spans[0].rank)
        elif spans:
            quads = (span.at(skip + span.start // 3 * 4, skip + -(-span.end // 3) * 4) for span in spans)
            yield from view.to_source((q.at(q.start, min(q.end, len(view.text))) for q in quads), start)


def _aligned_text(text: bytes, hit: int) -> int | None:
    """An offset near `hit` from which base64 decodes to text. Chance hits in media and code have none."""
    for start in range(max(0, hit - 7), hit - 3):
        for low in (start, start - 16):
            sample = text[max(0, low) : low + 20]
            if len(sample) == 20 and not sample.translate(None, ANY_BASE64):
                decoded = _decode_base64(sample)
                if not decoded.translate(None, _PRINTABLE):
                    return start
    return None


def _run_around(text: bytes, hit: int, floor: int) -> tuple[int, int]:
    """The base64 run that holds `hit`, with the other lines of it if it is wrapped."""
    low = max(floor, hit - REACH // 2)
    start = hit
    while True:
        start = low + len(text[low:start].rstrip(ANY_BASE64))
        if text[start - 1 : start] == b"\\" and text[start : start + 1] in b"nrt":
            start += 1
        above = regex(rb"[\w+/-]{60}%b {0,40}\Z" % LINE_BREAK).search(text, max(low, start - 110), start)
        if not above:
            break
        start = above.start()
    further_lines = rb"(?:(?<=[\w+/-]{60})%b {0,40}+[\w+/-]++(?=[=\r\n\\\"]|\Z))*+" % LINE_BREAK
    found = regex(rb"(?:[\w+/-]|\\+/)*+%b={0,2}" % further_lines).match(text, hit, hit + REACH // 2)
    return start, found.end() if found else hit


def _decode_base64(run: bytes) -> bytes:
    run = run.rstrip(b"=").translate(_FROM_URL_SAFE)
    return binascii.a2b_base64(run[: len(run) - (len(run) % 4 == 1)] + b"==")


def _search_utf16(text: bytes, _hits: list[int], find: Find) -> Iterator[Span]:
    """Read every other byte, both ways, which covers either byte order at any alignment."""
    low, high = max(0, text.find(b"\0") - 1), text.rfind(b"\0") + 2
    for first in (low, low + 1):
        for span in find(text[first:high:2]):
            start, end = 2 * span.start + first, 2 * span.end + first - 1
            if 4 * text[start + 1 : end : 2].count(0) >= span.end - span.start:
                yield span.at(start, end)


def _search_escaped_utf16(text: bytes, _hits: list[int], find: Find) -> Iterator[Span]:
    view = unescaped(text)
    return view.to_source(find(view.text))


WIDE_TEXT = (
    # A narrow first class lets Hyperscan skip the runs of NUL that fill binary files.
    Search(
        tuple(rb"\x00[%b](?:\x00[ -~]){4}\x00" % first for first in (b"a-z", b"A-Z", b"0-9")),
        _search_utf16,
        once=True,
    ),
    Search((rb"\\u0000[ -~]\\u0000[ -~]\\u0000",), _search_escaped_utf16, once=True),
)


def searches() -> list[Search]:
    prefixes = {prefix for token in FORMATS for prefix in token.prefixes.split()}
    # The base64 of a short prefix is too short to go by, but for what commonly stands before it.
    prefixes |= {bytes([before]) + prefix for prefix in prefixes if len(prefix) < 4 for before in b'= "\n'}
    cores = {core for word in (*prefixes, *_BASE64_WORDS) for core in base64_cores(word) if len(core) >= 4}
    return [
        Search(_ESCAPE_HINTS, _search_escaped),
        Search(tuple(core.replace(b"+", rb"\+") for core in sorted(cores)), _search_base64),
        *WIDE_TEXT,
    ]
