"""What was asked of a store and what it answered, in one order that every process agrees on."""

import enum
import math
import os
from pathlib import Path
from typing import Self

import msgspec


class Ending(enum.StrEnum):
    ACKNOWLEDGED = enum.auto()
    REFUSED = enum.auto()
    """It raised an error which promises that nothing was written."""
    UNKNOWN = enum.auto()
    """It failed, or has not returned. It may have taken effect, but only as a whole."""


class Call(msgspec.Struct):
    """`began` and `ended` are positions in the ledger."""

    id: str
    kind: str
    session: str = ""
    target: str = ""
    """The call whose payloads or secret this one erases."""
    began: float = 0
    ended: float = math.inf
    ending: Ending = Ending.UNKNOWN

    @property
    def is_acknowledged(self) -> bool:
        return self.ending is Ending.ACKNOWLEDGED

    def precedes(self, other: "Call") -> bool:
        return self.ended < other.began


class Ledger:
    """A file of one line for each beginning and ending. An append is atomic, and outlives its process."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b", buffering=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def position(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def begin(self, call: Call) -> None:
        self._append(call.id, call.kind, call.session, call.target)

    def end(self, call: Call, ending: Ending) -> None:
        self._append(call.id, ending)

    def calls(self, ended_by: float = math.inf, begun_by: float = math.inf) -> list[Call]:
        """The calls that began before one position. Those that had not ended by the other are unknown."""
        calls: dict[str, Call] = {}
        position = 0
        for line in os.pread(self._file.fileno(), self.position(), 0).decode().split("\n"):
            match line.split(" "):
                case [id, kind, session, target, "."] if position < begun_by:
                    calls[id] = Call(id, kind, session, target, position)
                case [id, ending, "."] if position < ended_by and id in calls:
                    calls[id].ended, calls[id].ending = position, Ending(ending)
            position += len(line) + 1
        return list(calls.values())

    def _append(self, *words: str) -> None:
        # A kill can cut a line short where it crosses a page. Such a line has no full stop, and ends here.
        self._file.write(f"\n{' '.join(words)} .".encode())
