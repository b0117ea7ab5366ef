"""The host's own rules: its patterns and allow list, its known secrets, and its names for secrets."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ..errors import ValidationError
from ..layouts import looks_like_json
from ..scanner import exactly
from ..spans import (
    BY_FORMAT,
    BY_NAME,
    CERTAIN,
    MARKER_OPENING,
    Find,
    Search,
    Span,
    Trigger,
    View,
    join_ranges,
    regex,
    unescaped,
    unwrapped,
)
from .assignments import GAP
from .encodings import base64_cores
from .literals import read_bare, read_block, read_leaves, read_quoted
from .names import PACKED_GAP

KNOWN_RULE = "known-secret"
KEY_NAME_RULE = "key-name"

# Patterns and the allow list

_JSON_VALUE_END = rb'(?<!\\)(?:\\++[nr]|\\*+"(?=\s*[,}\]]|\s*\Z))'
_FIELD_END = rb"[\0\x1f]+"


def _compile(field: str, pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    # As UTF-8, `.` and `\S` would stop at an invalid byte and leave the rest of a secret behind.
    if pattern.isascii() and not any(escape in pattern for escape in (r"\p", r"\P", r"\x{")):
        options.encoding = re2.Options.Encoding.LATIN1
    try:
        return re2.compile(pattern.encode(errors="surrogatepass"), options)
    except re2.error as error:
        problem = (
            error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        )
        reason = f"{pattern!r} is not an RE2 pattern: {problem}"
        raise ValidationError(field, reason) from None


class Patterns:
    def __init__(self, patterns: Iterable[tuple[str, str]]) -> None:
        self._patterns = [
            (rule, _compile(f"patterns[{index}]", pattern)) for index, (rule, pattern) in enumerate(patterns)
        ]

    def search(self, text: bytes) -> Iterator[Span]:
        """Match the text as it stands, and as it reads without its escapes and colour codes."""
        field_end = _JSON_VALUE_END if b'":' in text or looks_like_json(text) else _FIELD_END
        yield from self._matches(text, field_end)
        if any(mark in text for mark in (b"\\", b"\x1b", b"%")):
            view = unescaped(text)
            if view.text != text:
                yield from view.to_source(self._matches(view.text, field_end))

    def _matches(self, text: bytes, field_end: bytes) -> Iterator[Span]:
        for rule, pattern in self._patterns:
            group = pattern.groupindex.get(b"secret", 0)
            for match in pattern.finditer(text):
                for part in _within_fields(pattern, match, text, field_end):
                    start, end = part.span(group)
                    if start < end:
                        yield Span(start, end, rule, BY_FORMAT)


def _within_fields(pattern: Any, match: Any, text: bytes, field_end: bytes) -> list[Any]:
    """Cut back a match that ran past the end of its value, as `\\S+` does in compact JSON or a tar file."""
    start, end = match.span()
    cuts = [cut.span() for cut in regex(field_end).finditer(text, start, end + 8) if cut.start() < end]
    if not cuts:
        return [match]
    starts, ends = [start, *(high for _, high in cuts)], [*(low for low, _ in cuts), end]
    if not pattern.match(text, start, ends[0]):
        return [match]  # the pattern means to span several values
    return [
        part
        for low, high in zip(starts, ends, strict=True)
        if low < high
        for part in pattern.finditer(text, low, high)
    ]


class AllowList:
    """Values that stay: each entry is an exact text, or a pattern for the whole value."""

    def __init__(self, entries: tuple[str, ...]) -> None:
        self._texts = {entry.encode(errors="surrogatepass") for entry in entries}
        self._patterns = [_compile(f"allow[{index}]", entry) for index, entry in enumerate(entries)]

    def __call__(self, value: bytes) -> bool:
        return value in self._texts or any(pattern.fullmatch(value) for pattern in self._patterns)


# Known secrets

_GUTTER = (
    rb"(\n[ \t]*+(?:(?:[\w./-]+?[:-])??\d++(?:[\t:-]|\xe2\x86\x92| *+(?:\||\xe2\x94\x82)| |(?=[\r\n]))"
    rb"|[\w/-]++\.[\w./]++[:-]|[<>+-]))"
)
"""A line break and what a tool puts before the next line: its number, its file's name, or a diff's mark."""

_FRAGMENT = 8
_SHORTEST_ENCODED = 6
"""The base64 or hex of anything shorter would match other data by chance."""


def reach(secret: bytes) -> int:
    """The most text that one spelling of the secret can take up."""
    return 12 * len(secret) + 256


def search_for(secret: bytes) -> Search:
    """Hints are fragments of each spelling: both its ends, as a line break or a colour may split one."""
    spellings = {text: is_base64 for form in _forms(secret) for text, is_base64 in _spellings(form).items()}
    fragments = set()
    for spelling in spellings:
        fragments |= {spelling[:_FRAGMENT], spelling[-_FRAGMENT:]}
        # Escaping leaves letters and digits alone, in whichever style and however often it is applied.
        longest = max(regex(rb"[0-9A-Za-z]*").findall(spelling), key=len)
        if len(longest) >= 3:
            fragments |= {longest[: _FRAGMENT // 2 + 1], longest[-_FRAGMENT // 2 - 1 :]}
    expressions = (b"(?i)" + exactly(fragment) for fragment in sorted(fragments))
    return Search(tuple(expressions), partial(_search, spellings, reach(secret)))


def _forms(secret: bytes) -> list[bytes]:
    """The secret, and how programs print it if it has several lines or is a JSON document."""
    import json

    forms = [secret]
    if b"\n" in secret.strip():
        forms += b" ".join(secret.split()), secret.strip()
    if secret.lstrip().startswith((b"{", b"[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(secret)
            styles: list[dict[str, Any]] = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}]
            styles += [style | {"ensure_ascii": False} for style in styles]
            texts = [json.dumps(value, sort_keys=sort, **style) for style in styles for sort in (False, True)]
            forms += [
                text.encode(errors="replace") for text in (*texts, repr(value)) if len(text) >= _FRAGMENT
            ]
    return list(dict.fromkeys(forms))


def _spellings(secret: bytes) -> dict[bytes, bool]:
    """Each way to write the secret, and whether it is base64."""
    import html
    import json
    from urllib.parse import quote, quote_plus

    text = secret.decode(errors="surrogateescape")
    plain = [secret, secret.replace(b"\n", b"\r\n"), repr(secret)[2:-1].encode()]
    escaped = [json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], html.escape(text)]
    escaped += quote(secret, safe=""), quote_plus(secret), text.replace("'", "''"), text.replace('"', '""')
    plain += [spelling.encode(errors="surrogateescape") for spelling in escaped]
    wide = [text.encode(order, "surrogatepass") for order in ("utf-16-le", "utf-16-be")]
    plain += [spelling.strip(b"\0") or spelling for spelling in wide]
    if len(secret) < _SHORTEST_ENCODED:
        return dict.fromkeys(plain, False)
    plain += secret.hex().encode(), secret.hex().upper().encode()
    cores = [core for source in {secret, plain[3], wide[0]} for core in base64_cores(source)]
    cores += [core.translate(bytes.maketrans(b"+/", b"-_")) for core in cores]
    return dict.fromkeys(sorted(cores), True) | dict.fromkeys(plain, False)


def _search(spellings: dict[bytes, bool], size: int, text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    for start, end in join_ranges(((hit - size, hit + size) for hit in hits), len(text)):
        stretch = text[start:end]
        for span in _occurrences(spellings, stretch):
            yield span.at(start + span.start, start + span.end)
        decoded = unescaped(stretch)
        if decoded.text != stretch:
            yield from decoded.to_source(_occurrences(spellings, decoded.text), start)
        joined = unwrapped(decoded.text)
        if joined.text != decoded.text:
            long = {spelling: base64 for spelling, base64 in spellings.items() if len(spelling) >= _FRAGMENT}
            yield from decoded.to_source(joined.to_source(_occurrences(long, joined.text)), start)
            yield from decoded.to_source(_across_gutters(spellings, decoded.text), start)


def unnumbered(text: bytes) -> View:
    """Drop each line break that has a gutter after it, with that gutter."""
    return View.rewriting(text, _GUTTER, lambda _: b"")


def _across_gutters(spellings: dict[bytes, bool], text: bytes) -> Iterator[Span]:
    """A gutter's own white space cannot be told from the secret's, so none is compared."""
    lines = unnumbered(text)
    if lines.text == text:
        return iter(())
    dense = View.rewriting(lines.text, rb"(\s+)", lambda _: b"")
    squeezed = {b"".join(spelling.split()): base64 for spelling, base64 in spellings.items()}
    long = {spelling: base64 for spelling, base64 in squeezed.items() if len(spelling) >= _SHORTEST_ENCODED}
    found = lines.to_source(dense.to_source(_occurrences(long, dense.text)))
    return (span for span in found if b"\n" in text[span.start : span.end])


def _occurrences(spellings: dict[bytes, bool], text: bytes) -> Iterator[Span]:
    for spelling, is_base64 in spellings.items():
        start = text.find(spelling)
        while start >= 0:
            end = start + len(spelling)
            if is_base64 and (last := regex(rb"[\w+/-]?={0,2}").match(text, end)):
                end = last.end()  # the next character holds the secret's last bits
            yield Span(start, end, KNOWN_RULE, CERTAIN)
            start = text.find(spelling, end)


# Names

_GAP_BYTES = b" \t\\\"'`]*?:=>,(|\0\x1f"
_LOOKBACK = 480


class KeyNames:
    """The host's own names for secrets. `user_pin` also matches `userPin`, `USER-PIN` and `old_user_pin`."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._patterns = [_ending(name) for name in names]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and any(
            regex(pattern).search(key.encode(errors="replace")) for pattern in self._patterns
        )


@lru_cache(maxsize=1024)
def _words(name: str) -> bytes:
    """The expression for a name's words, with any joint between them."""

    def spell(character: str) -> bytes:
        if character.isascii():
            return re.escape(character.encode())
        cases = {character, character.upper(), character.lower()}
        literal = [exactly(case.encode()) for case in sorted(cases)]
        return b"(?:%b)" % b"|".join([*literal, rb"\\+u%04x" % ord(character)])

    words = re.split(r"[_. -]+|(?<=[a-z])(?=[A-Z])", name)
    return b"[_. -]?".join(b"".join(map(spell, word)) for word in words if word)


def _ending(name: str) -> bytes:
    return rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=[a-z])(?=[A-Z]))(?i:%b)\Z" % _words(name)


def trigger_for(name: str) -> Trigger:
    expression = rb"""(?i)%b(?:[\\"'`\]*? \t]*[:=>]|%b| )""" % (_words(name), PACKED_GAP)
    return Trigger(expression, partial(_confirm, _ending(name)))


def _confirm(ending: bytes, text: bytes, hit: int) -> Iterator[Span]:
    low = max(0, hit - _LOOKBACK)
    end = low + len(text[low:hit].rstrip(_GAP_BYTES))
    name, gap = regex(ending).search(text, low, end), regex(GAP).match(text, end)
    if not name or not gap or MARKER_OPENING in text[max(0, end - 74) : end].rpartition(b"]")[2]:
        return
    is_flag = text.endswith(b"--", 0, name.start()) and gap["space"]
    if gap["loose"] or (gap["space"] and not is_flag):
        return
    for index, (start, stop, quote) in enumerate(_leaves(text, gap)):
        value = text[start:stop]
        if value.strip(b"* ") and not value.startswith((MARKER_OPENING, b"${", b"{{")):
            yield Span(start, stop, KEY_NAME_RULE, BY_NAME, index > 0, quote)


def _leaves(text: bytes, gap: re.Match[bytes]) -> list[tuple[int, int, bytes]]:
    """The parts of the value after `gap`, each with the quote that its marker needs."""
    at, is_colon = gap.end(), gap["assign"] == b":"
    if quoted := read_quoted(text, at):
        return [(*quoted, b"")]
    if is_colon and gap["closing"]:
        return read_leaves(text, at, gap["closing"])
    if lines := list(read_block(text, at)):
        return [(*line, b"") for line in lines]
    field_end = rb"[\"\\\r\n\0-\x1f,;]"
    to_field_end = rb"[^\"\\\r\n\0-\x1f,;]*?(?= [\w.-]+[=:]| ?(?:%b|\Z))" % field_end
    rest = regex(rb"[^<\"\\\r\n]*" if gap["element"] else to_field_end)
    found = rest.match(text, at, at + 4096) if gap["element"] or is_colon else None
    return [(at, found.end() if found else read_bare(text, at, b"&;", fields=True), b"")]
