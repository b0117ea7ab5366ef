"""Markers, which stand where text was removed: finding them, and working out what each replaced."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Span = tuple[int, int]

MARKER = r"\[(?:redacted:[^\s\[\]]{1,128}|revoked)\]"
_IN_TEXT = re.compile(MARKER)
# A marker that replaces a number or an object in JSON brings its own quotation marks.
_QUOTED = rf'(?:\\{{0,15}}")?({MARKER})(?:\\{{0,15}}")?'
# One that makes two keys equal brings a number, at the end of the later key.
_NUMBERED = rf'({MARKER})(?:[^"]{{0,256}}#\d+(?="\s*:))?'
_IN_DATA = [re.compile(each.encode()) for each in (f"({MARKER})", _QUOTED, _NUMBERED)]


def all_markers(value: object) -> Iterator[str]:
    return (marker for text in texts_in(value) for marker in _IN_TEXT.findall(text))


def texts_in(value: object) -> Iterator[str]:
    waiting, seen = [value], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, bytes | bytearray):
            yield item.decode(errors="replace")
        elif isinstance(item, dict | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            waiting += reversed([*item, *item.values()] if isinstance(item, dict) else item)


class Edit(NamedTuple):
    """A range of a text, and the range of its later version that took its place."""

    before: Span
    after: Span


def edits(before: bytes, after: bytes, backwards: bool = False) -> list[Edit]:
    """What was replaced, in order. Undoing these always gives `before`, however `after` was made.

    Where markers explain the difference there is one edit for each. Otherwise one edit covers all of it.
    """
    # Markers of the kinds that were not added are text like any other, and help to tell where an edit ends.
    added = Counter(_IN_DATA[0].findall(after)) - Counter(_IN_DATA[0].findall(before))
    for pattern in _IN_DATA:
        markers = [match.span() for match in pattern.finditer(after) if match[1] in added or not added]
        if not backwards:
            found = _align(before, after, markers)
        elif found := _align(before[::-1], after[::-1], [_mirror(span, after) for span in markers[::-1]]):
            found = [Edit(_mirror(old, before), _mirror(new, after)) for old, new in found[::-1]]
        if found is not None:
            return found
    head, tail = common_ends(before, after)
    return [Edit((head, len(before) - tail), (head, len(after) - tail))]


def follow(spans: Sequence[Span], before: bytes, after: bytes) -> list[Span | None]:
    """Where these ranges of `before` lie in `after`. None stands for one that was edited, or is in doubt."""
    ways = [_shifted(spans, edits(before, after, backwards)) for backwards in (False, True)]
    return [one if one == other else None for one, other in zip(*ways, strict=True)]


def common_ends(one: bytes, other: bytes) -> tuple[int, int]:
    """How many bytes the two share at their start, and how many more at their end."""
    view, most = memoryview(other), min(len(one), len(other))
    head = bisect_left(range(1, most + 1), True, key=lambda size: not one.startswith(view[:size]))
    tail = bisect_left(range(1, most - head + 1), True, key=lambda size: not one.endswith(view[-size:]))
    return head, tail


def _align(before: bytes, after: bytes, markers: list[Span]) -> list[Edit] | None:
    """Find the text between the markers in `before`, each piece as early as it can be."""
    if not markers:
        return [] if before == after else None
    found, position = [], markers[0][0]
    if not before.startswith(after[:position]):
        return None
    for (start, end), (next_start, _) in zip(markers, [*markers[1:], (None, None)], strict=True):
        marker, piece = after[start:end], after[end:next_start]
        if next_start is None:
            stop = len(before) - len(piece) if before.endswith(piece) else -1
        elif before.startswith(marker + piece, position):
            stop = position + len(marker)
        else:
            stop = before.find(piece, position)
        if stop < position:
            return None
        if before[position:stop] != marker:
            found.append(Edit((position, stop), (start, end)))
        position = stop + len(piece)
    return found


def _shifted(spans: Sequence[Span], made: list[Edit]) -> list[Span | None]:
    ends = [edit.before[1] for edit in made]
    shifted: list[Span | None] = []
    for start, end in spans:
        count = bisect_right(ends, start)
        shift = made[count - 1].after[1] - ends[count - 1] if count else 0
        is_edited = count < len(made) and made[count].before[0] < end
        shifted.append(None if is_edited else (start + shift, end + shift))
    return shifted


def _mirror(span: Span, text: bytes) -> Span:
    return len(text) - span[1], len(text) - span[0]
