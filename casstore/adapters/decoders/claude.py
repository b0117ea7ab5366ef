"""The transcripts that the Claude Agent SDK mirrors: one main one, and one for each subagent.

A transcript is a group of records, one for each entry. Most entries are not messages, so the keys of one more
group name those that are, in the order in which they came.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from ...core.tables import RecordRow
from .source import RecordSource, key_of

MESSAGES = "claude", "messages"
"""Each key is `(project, subpath, entry's key)`."""

_FLAGS = ("isMeta", "isCompactSummary", "isSidechain")


def transcript(project: str, subpath: str = "") -> tuple[str, ...]:
    return "claude", "transcript", project, subpath


def is_message(entry: Any) -> bool:
    is_turn = isinstance(entry, dict) and entry.get("type") in ("user", "assistant")
    return is_turn and isinstance(entry.get("message"), dict)


class Messages:
    def __init__(self, last: int) -> None:
        self.last = last

    def numbers(self, source: RecordSource, span: range) -> Iterator[int]:
        return source.places(MESSAGES, span)

    def fetch(self, source: RecordSource, numbers: Sequence[int]) -> list[RecordRow | None]:
        names = [key_of(row) if row else None for row in source.at(MESSAGES, numbers)]
        rows: dict[Any, RecordRow | None] = {}
        for place in {name[:2] for name in names if name}:
            wanted = [name for name in names if name and name[:2] == place]
            rows.update(
                zip(wanted, source.rows(transcript(*place), [name[2] for name in wanted]), strict=True)
            )
        return list(map(rows.get, names))

    def unwrap(self, row: RecordRow, value: Any) -> tuple[Any, object]:
        if not is_message(value):
            return None, None
        seconds = None
        with suppress(TypeError, ValueError, OverflowError):
            seconds = int(datetime.fromisoformat(value.get("timestamp")).timestamp())
        flags = {flag: True for flag in _FLAGS if value.get(flag)}
        return {"role": value["type"], **value["message"], **flags}, seconds


def decode(source: RecordSource, at_start: bool) -> Messages | None:
    return Messages(last) if (last := source.last_place(MESSAGES)) else None
