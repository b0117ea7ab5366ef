"""The data of a Kubernetes Secret, in YAML or JSON, whatever its keys are called."""

from collections.abc import Iterator

from ..spans import BY_NAME, REACH, Span, Trigger, View, regex, unescaped
from .literals import GUTTER
from .values import is_placeholder

RULE = "kubernetes-secret"

_BLOCK = (
    rb"(?m)^( *)(?:data|stringData):[ \t]*\r?\n((?:\1 +.*\n?)+)"
    rb"|\"(?:data|stringData)\": ?\{([^{}]*)\}"
)
_ENTRY = rb"""(?m)(?:^ *|")([\w.-]+)"?: ?["']?([^\s"'|>][^\s"']{3,})(?=["']|\s*$)"""
_HARMLESS = (
    rb"(?:(?<![a-z])|(?![a-z]))"  # a whole word, so that "passport" is no port
    rb"(?i:user(?:name)?|login|host(?:name)?|port|namespace|database|db|(?:db)?name|region|\.(?:crt|pub))\Z"
)


def _confirm(text: bytes, hit: int) -> Iterator[Span]:
    start, end = _extent(text, hit)
    if text.find(b"ata", start, end) < 0:
        return
    plain = unescaped(text[start:end])
    # A diff's marks stand in the column where its other lines have a space.
    view = View.rewriting(plain.text, rb"(?<=\n)(%b|-(?!-))" % GUTTER, lambda mark: b" " * (mark in b"+-"))
    entries = (
        entry
        for block in regex(_BLOCK).finditer(view.text)
        for entry in regex(_ENTRY).finditer(view.text, *block.span(block.lastindex or 0))
        if not regex(_HARMLESS).search(entry[1]) and not is_placeholder(entry[2])
    )
    yield from plain.to_source(
        view.to_source(Span(*entry.span(2), RULE, BY_NAME) for entry in entries), start
    )


def _extent(text: bytes, hit: int) -> tuple[int, int]:
    """The object around a `kind`. kubectl sorts keys, so data may come before it, but apiVersion first."""
    low, high = max(0, hit - REACH), min(len(text), hit + REACH)
    before = regex(rb"(?s).*(?:(apiVersion)|kind\W+\w|---(?<!----)[\r\n\\])").match(
        text, low, text.rfind(b"kind", low, hit)
    )
    start = before.end() if before else low
    member = rb"(?s).{0,48}(?:apiVersion|metadata)|(?:\W|(?<=\\)[nr]){0,24}(?:data|stringData)\W"
    if not (before and before[1]) and not regex(member).match(text, hit):
        return hit, hit  # only a reference to a Secret
    after = regex(rb"apiVersion|kind\W+\w|(?<!-)---[\r\n\\]").search(
        text, hit + (0 if before and before[1] else 40), high
    )
    return start, after.start() if after else high


TRIGGER = Trigger(rb"""kind[\\"]*: ?[\\"]*Secret[^A-Za-z]""", _confirm)
