"""Where a LangGraph thread's parts lie among its session's records.

Identifiers are in groups and keys, which nothing alters. Content is in values, which are redacted.

    group                   key                                      value
    NAME                    pieces of the thread id, if that is not the session's
    TICKS                   (epoch, count), one for each write
    MESSAGES                (number,)                                a message, and its time
    VALUES                  (number,)                                one version of a channel
    BINARIES                (number,)                                long bytes that a value names
    order(ns)               checkpoint id, in ascending order
    transcript(ns, id)      (head,)                                  the transcript up to there
    checkpoint(ns, id)      (OUTLINE, index, piece of its outline)   its metadata, with the first
                            (WRITE, task, index, channel, path)      a pending write
                            (SEED, channel, source)                  what it inherited from
                            (PAST, channel, index, task)             ancestors that were removed
"""

import base64
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import Any

import msgspec

Key = tuple[Any, ...]
Document = list[Any]
"""A stored value, as the saver's `ChannelEncoder` makes it."""

Source = int | tuple[str, int]
"""Where a channel's value is: its number in VALUES, 0 for None, or a transcript's id and head."""

GRAPH = "graph"
NAME, TICKS, MESSAGES, VALUES = ((GRAPH, part) for part in ("name", "ticks", "messages", "values"))
BINARIES = GRAPH, "binaries"
ORDER, TRANSCRIPT, CHECKPOINT = "order", "transcript", "at"
OUTLINE, WRITE, SEED, PAST = "outline", "write", "seed", "past"

_PIECE = 4000
_RAW = -12
# Part of the format: no outline can be read with another dictionary.
_USUAL = (
    b'"counters_since_delta_snapshot":{"messages":[,"run_id":"tools":{"branch:to:tools":"agent":{"branch:to:'
    b'model":{"branch:to:model":",{"v":4,"ts":"20+00:00","channel_versions":{"__start__":,"messages":'
    b'},"versions_seen":{"__input__":{},"__start__":{"__start__":}},"updated_channels":["messages"]},'
    b'{"source":"input","step":{"source":"loop","step":,"parents":{}},{"messages":'
)


def order(ns: str) -> Key:
    return GRAPH, ORDER, ns


def transcript(ns: str, id: str) -> Key:
    return GRAPH, TRANSCRIPT, ns, id


def checkpoint(ns: str, id: str) -> Key:
    return GRAPH, CHECKPOINT, ns, id


def to_pieces(identifiers: object) -> list[tuple[int, str]]:
    """JSON of any length, cut to fit in keys. It is compressed here, since the store compresses no key."""
    compressor = zlib.compressobj(wbits=_RAW, memLevel=4, zdict=_USUAL)
    data = compressor.compress(json.dumps(identifiers, separators=(",", ":"), default=str).encode())
    text = base64.b64encode(data + compressor.flush()).decode()
    return list(enumerate(text[start : start + _PIECE] for start in range(0, len(text), _PIECE)))


def from_pieces(keys: Iterable[Key]) -> Any:
    data = base64.b64decode("".join(key[-1] for key in sorted(keys)))
    return json.loads(zlib.decompressobj(_RAW, _USUAL).decompress(data))


class Outline(msgspec.Struct, array_like=True):
    """All of a checkpoint that is not content."""

    parent: str | None
    fields: dict[str, Any]
    metadata: dict[str, Any]
    sources: dict[str, Source]


FIELDS = ("v", "ts", "channel_versions", "versions_seen", "updated_channels")
METADATA_FIELDS = ("source", "step", "parents", "run_id", "counters_since_delta_snapshot")

Write = tuple[str, str, Document]
"""A task, a channel and what it wrote there."""


class Stored:
    """The records of one checkpoint. Its writes may arrive before its outline."""

    def __init__(self, ns: str, id: str, records: list[tuple[Any, Any]]) -> None:
        self.ns, self.id = ns, id
        self.documents: list[Document] = [document for _, document in records if document]
        kinds: dict[str, dict[Key, Any]] = {OUTLINE: {}, WRITE: {}, SEED: {}, PAST: {}}
        for key, document in records:
            kinds[key[0]][key] = document
        self.outline_keys = sorted(kinds[OUTLINE])
        self.content: Document = kinds[OUTLINE][self.outline_keys[0]] if self else []
        self.outline = (
            msgspec.convert(from_pieces(self.outline_keys), Outline) if self else Outline(None, {}, {}, {})
        )
        # By path, task and index, which is the order in which LangGraph applies them.
        ordered = sorted(kinds[WRITE], key=lambda key: (key[4], key[1], key[2]))
        self.writes: list[Write] = [(key[1], key[3], kinds[WRITE][key]) for key in ordered]
        self.past: list[Write] = [(key[3], key[1], kinds[PAST][key]) for key in sorted(kinds[PAST])]
        self.seeds: dict[str, Source] = {key[1]: key[2:] if key[3:] else key[2] for key in kinds[SEED]}

    def __bool__(self) -> bool:
        return bool(self.outline_keys)


def ancestry(
    load: Callable[[str, str], Stored], stored: Stored, channels: Iterable[str]
) -> tuple[dict[str, Source], list[Write]]:
    """Each channel's nearest value before a checkpoint, and the writes since then, oldest first."""
    remaining = set(channels)
    seeds: dict[str, Source] = {}
    writes: list[Write] = []
    visited: set[str] = set()
    while remaining and stored:
        visited.add(stored.id)  # A host may have put checkpoints whose parents form a cycle.
        parent_id = None if stored.outline.parent in visited else stored.outline.parent
        parent = load(stored.ns, parent_id) if parent_id else Stored("", "", [])
        sources, earlier = (parent.outline.sources, parent.writes) if parent else (stored.seeds, stored.past)
        writes += [write for write in reversed(earlier) if write[1] in remaining]
        seeds |= {channel: sources[channel] for channel in remaining & sources.keys()}
        remaining -= sources.keys()
        stored = parent
    return seeds, writes[::-1]


Plan = list[Any]


class PlanTag(IntEnum):
    ONE = 0
    """`[tag, number]`."""
    LIST = 1
    """`[tag, gap, length, gap, length, ...]`: runs of consecutive numbers."""
    SNAPSHOT = 2
    """`[tag, plan]`."""
    INPUT = 3
    """A graph's input: `[tag, [position, plan], ...]`."""


def numbers_in(document: Document) -> list[int]:
    return list(_numbers(document[2])) if document[2:] else []


def _numbers(plan: Plan) -> Iterator[int]:
    if plan[0] == PlanTag.ONE:
        yield plan[1]
    elif plan[0] == PlanTag.LIST:
        end = 0
        for gap, length in zip(plan[1::2], plan[2::2], strict=True):
            end += gap + length
            yield from range(end - length, end)
    elif plan[0] == PlanTag.SNAPSHOT:
        yield from _numbers(plan[1])
    else:
        for _, inner in plan[1:]:
            yield from _numbers(inner)


def named(document: Document) -> tuple[str, Any]:
    """A revoked payload may have been the name and the value together, and then only its marker is left."""
    entry = document[0]
    return next(iter(entry.items())) if isinstance(entry, dict) else ("", entry)
