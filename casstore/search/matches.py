"""A passage as a search shows it: the part that says most, with the query's words marked."""

import unicodedata
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from casstore_index.types import ContentRef, Record

from ..conversation.parts import ROLES
from ..core.services import to_datetime
from ..core.tables import Head
from ..display import inert_page_text
from .passages import MESSAGE, Passage
from .query import Query
from .words import tokens_in

_TEXT_CHARACTERS = 320
_LEAD_CHARACTERS = 80
_KINDS = "title", "message", "payload"


class Match(Record, frozen=True):
    """A passage that a search found."""

    _content = ("text",)

    workspace: str
    subject: str
    session: str
    kind: str
    """`message`, `payload` or `title`."""
    sequence: int | None
    ref: ContentRef | None
    """A message has one too if it was committed by its ref, or is long plain text."""
    line: int | None
    """The line of that payload on which `text` starts."""
    role: str
    time: datetime
    """That of the session's last write, if the passage has none of its own."""
    text: str
    highlights: tuple[tuple[int, int], ...]
    """Where the query's words start and end in `text`."""
    score: float


class _Occurrence(NamedTuple):
    start: int
    end: int
    term: int


def match_of(head: Head, passage: Passage, score: float, query: Query, weights: list[float]) -> Match:
    text = unicodedata.normalize(
        "NFC", inert_page_text(passage.text.replace("\r\n", "\n").replace("\r", " "))
    )
    occurrences, found = _occurrences(text, query), passage.payload
    start = _start(text, _densest(occurrences, weights), by_line=found is not None)
    stop = start + _TEXT_CHARACTERS
    if stop < len(text):
        stop = max(text.rfind(space, stop - _LEAD_CHARACTERS // 2, stop + 1) for space in " \n") + 1 or stop
    shown = text[start : min(stop, start + _TEXT_CHARACTERS)].rstrip()
    highlights: list[tuple[int, int]] = []
    for each in occurrences:
        low, high = max(each.start - start, 0), min(each.end - start, len(shown))
        if highlights and low <= highlights[-1][1]:
            highlights[-1] = highlights[-1][0], max(high, highlights[-1][1])
        elif low < high:
            highlights.append((low, high))
    kind, number, _ = passage.key
    return Match(
        workspace=head.workspace,
        subject=head.subject,
        session=head.session,
        kind=_KINDS[kind],
        sequence=number if kind == MESSAGE else None,
        ref=found.ref if found else None,
        line=passage.line + text.count("\n", 0, start) if found else None,
        role=ROLES.get(passage.role.lower(), passage.role),
        time=to_datetime(head.updated if passage.time is None else passage.time),
        text=shown,
        highlights=tuple(highlights),
        score=score,
    )


def _occurrences(text: str, query: Query) -> list[_Occurrence]:
    tokens = list(tokens_in(text))
    return [
        _Occurrence(start, tokens[at + len(term) - 1][2], number)
        for at, (token, start, _) in enumerate(tokens)
        for word in query.words_in(token)
        for number, term in query.starting_with(word)
        if len(term) == 1 or tuple(query.own_word(each[0]) for each in tokens[at : at + len(term)]) == term
    ]


def _densest(occurrences: list[_Occurrence], weights: list[float]) -> int:
    """Where the shortest stretch begins that fits in a match's text and has the weightiest terms."""
    best, start, first, inside = (0.0, 0), 0, 0, Counter[int]()
    for last, each in enumerate(occurrences):
        inside[each.term] += 1
        while first < last and (
            inside[occurrences[first].term] > 1
            or each.end - occurrences[first].start > _TEXT_CHARACTERS - _LEAD_CHARACTERS
        ):
            inside[occurrences[first].term] -= 1
            first += 1
        merit = sum(weights[term] for term in sorted(+inside)), occurrences[first].start - each.end
        if merit > best:
            best, start = merit, occurrences[first].start
    return start


def _start(text: str, first: int, by_line: bool) -> int:
    """A little before the first occurrence. A payload's text starts on that occurrence's own line."""
    floor = text.rfind("\n", 0, first) + 1 if by_line else 0
    start = min(first - _LEAD_CHARACTERS, len(text) - _TEXT_CHARACTERS)
    if start <= floor:
        return floor
    return text.find(" ", start, min(start + _LEAD_CHARACTERS // 2, first)) + 1 or start
