"""Values that a program has declared secret by wrapping them in a type, such as pydantic's `SecretStr`."""

from collections.abc import Iterator

from ..spans import BY_POSITION, MARKER_OPENING, REACH, Span, Trigger, regex
from .values import is_placeholder

RULE = "secret-type"
FIELD = "_secret_value"
"""The field in which a wrapper keeps its value. Whatever text stands under this name goes."""


def _quoted(text: bytes, hit: int) -> tuple[int, int]:
    """The content of the string whose opening quote ends at `hit`, at any depth of JSON escaping."""
    quote, before = text[hit - 1 : hit], text[max(0, hit - 17) : hit - 1]
    escapes = len(before) - len(before.rstrip(b"\\"))
    for found in regex(rb"(?<!\\)(\\*+)%b|[\n\0]" % quote).finditer(text, hit, hit + REACH):
        if found[1] is None:
            return hit, found.start()
        # Each level of escaping doubles the string's own backslashes, and adds one before a quote.
        if (len(found[1]) - escapes) % (2 * escapes + 2) == 0:
            return hit, found.end() - 1 - escapes
    return hit, min(len(text), hit + REACH)


def _span(text: bytes, start: int, end: int) -> Iterator[Span]:
    if text[start:end].strip(b"*") and not regex(rb"\%b[\w-]+\]" % MARKER_OPENING).fullmatch(
        text, start, end
    ):
        yield Span(start, end, RULE, BY_POSITION)


def _confirm_field(text: bytes, hit: int) -> Iterator[Span]:
    return _span(text, *_quoted(text, hit))


def _confirm_call(text: bytes, hit: int) -> Iterator[Span]:
    start, end = _quoted(text, hit)
    if not is_placeholder(text[start:end]):
        yield from _span(text, start, end)


def _confirm_packed(text: bytes, hit: int) -> Iterator[Span]:
    """In MessagePack the value follows its class's name, and the headers around it have been blanked."""
    if found := regex(rb"(?<=\0)\0{0,2}+([^\0]++)").match(text, hit, hit + REACH):
        yield from _span(text, *found.span(1))


def _confirm_pickled(text: bytes, hit: int) -> Iterator[Span]:
    width = 1 if text[hit - 1] in b"\x8cC" else 4
    size = min(REACH, int.from_bytes(text[hit : hit + width], "little"))
    return _span(text, min(len(text), hit + width), min(len(text), hit + width + size))


TRIGGERS = (
    Trigger(rb"""_secret_value\\*["']: ?b?\\*["']""", _confirm_field),
    Trigger(rb"""Secret(?:Str|Bytes|String)\((?:secret_value=)?b?\\*["']""", _confirm_call),
    Trigger(
        rb"pydantic\.types[\x00\xa9\xab]Secret(?:Str|Bytes)[\x00\xa1-\xbf\xc4\xc5\xd9\xda]", _confirm_packed
    ),
    Trigger(rb"_secret_value\x94[\x8cCXB]", _confirm_pickled),
)
