"""The way back from a model: no marker that it was shown may reach a tool in place of the real value.

A session remembers the markers that were shown, as the keys of one group of records, so the process that
checks a call need not be the one that showed them. A marker names a rule and holds no content.
"""

from __future__ import annotations

import base64
import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote

from casstore_index.errors import MarkerRefused

from .core.markers import all_markers, texts_in

if TYPE_CHECKING:
    from .session import Session

_GROUP = ("casstore", "markers")
_MAX_LAYERS = 4
# Decoding is slow, and can reveal a marker only where there is its word or the escape of a letter.
_HINTS = ("redacted", "revoked", "u006", "u007", "\\x6", "\\x7", "%6", "%7", "%25", "#x6", "#x7", "#1", "#9")
_BACKSLASHES = re.compile(r"\\\\*+(?:(?:u00|x)([2-7][0-9a-fA-F])|(?=[\[\]:_.-]))")
# What a marker's opening becomes in base64, when it starts at each of the three bytes of a group.
_ENCODED_OPENINGS = [
    base64.b64encode(opening[skipped : skipped + 6]).decode()
    for opening in (b"[redacted:", b"[revoked]")
    for skipped in range(3)
]
_BASE64 = re.compile(r"[A-Za-z0-9+/]{0,200}")


def find_markers(value: object, *, decode: bool = False) -> list[str]:
    """The markers in text or bytes, or anywhere in nested dicts, lists and tuples, each once.

    With `decode`, also those behind backslash, percent and HTML escapes, and in base64.
    """
    if decode:
        value = [reading for text in texts_in(value) for reading in _readings(text)]
    return list(dict.fromkeys(all_markers(value)))


def note_markers(session: Session, shown: object, original: object = None) -> list[str]:
    """Remember the markers in what a model is about to be shown, for `check_markers`, and return them.

    Give the `original` from before redaction, so that text which only looks like a marker is left out.
    """
    counts = Counter(all_markers(shown))
    markers = list(counts - Counter(all_markers(original))) if counts else []
    if markers and (new := set(markers).difference(session.records.keys(_GROUP))):
        session.records.write(add=[(_GROUP, marker, "") for marker in sorted(new)], since=b"")
    return markers


def check_markers(session: Session, arguments: object, shown: Iterable[str] = ()) -> None:
    """Raise `MarkerRefused` if a call's arguments hold a marker that was noted, or is among `shown`.

    It looks through nesting, escapes and base64. Arguments with no marker cost no read of the store.
    """
    if found := find_markers(arguments, decode=True):
        known = {*shown, *session.records.keys(_GROUP)}
        if refused := [marker for marker in found if marker in known]:
            raise MarkerRefused(refused)


def _readings(text: str) -> Iterator[str]:
    """The text, and what a tool that decodes it would get."""
    for _ in range(_MAX_LAYERS):
        yield text
        if not any(hint in text for hint in _HINTS):
            break
        decoded = _BACKSLASHES.sub(_unescaped, html.unescape(unquote(text)))
        if decoded == text:
            break
        text = decoded
    joined = text.replace("\\n", "").replace("\n", "").replace("\r", "")
    for index, opening in enumerate(_ENCODED_OPENINGS):
        at = -1
        while (at := joined.find(opening, at + 1)) >= 0:
            run = _BASE64.match(joined, at)
            assert run
            digits = run[0] + "A" * (-len(run[0]) % 4)
            yield "[r"[: index % 3] + base64.b64decode(digits).decode(errors="replace")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else ""
