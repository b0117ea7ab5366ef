"""Reading checkpoints, with what a `DeltaChannel` is rebuilt from, and planning their writes."""

from collections.abc import Container, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

import msgspec
from langgraph.checkpoint.base import WRITES_IDX_MAP, ChannelVersions, DeltaChannelHistory, PendingWrite
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _TranscriptRef, _TranscriptWrite

from ..decoders import graph_layout as layout
from ..decoders.graph_layout import (
    FIELDS,
    METADATA_FIELDS,
    OUTLINE,
    VALUES,
    WRITE,
    Document,
    Outline,
    Source,
    Stored,
    Write,
    ancestry,
    named,
)
from . import guard, values
from .thread import KnownMessages, Stakes, Thread
from .values import ChannelEncoder, decode

_ANCESTORS_KEPT = 1024
_ANCESTOR_BYTES = 4096


class CheckpointDecoder:
    def __init__(
        self, serde: SerializerProtocol, thread: Thread, seen: KnownMessages, stakes: Stakes
    ) -> None:
        self._stakes = stakes
        self._serde = serde
        self._thread = thread
        self._seen = seen

    def fields(self, stored: Stored) -> tuple[dict[str, Any], dict[str, Any]]:
        """The checkpoint without its values, and its metadata."""
        content = decode(self._serde, self._thread, self._seen, [stored.content]) if stored.content else []
        # A revoke may have put its marker in the place of either.
        metadata, rest = (part if isinstance(part, dict) else {} for part in (content or [({}, {})])[0])
        return {"id": stored.id, **stored.outline.fields, **rest}, stored.outline.metadata | metadata

    def values(
        self, sources: Mapping[str, Source], writes: Sequence[Write]
    ) -> tuple[dict[str, Any], list[PendingWrite]]:
        """The channels' values and the writes', from two reads however many they are."""
        numbers = {channel: at for channel, at in sources.items() if at and isinstance(at, int)}
        stored = self._thread.numbered(VALUES, numbers.values())
        documents = [stored[number] for number in numbers.values()] + [write[2] for write in writes]
        decoded = iter(decode(self._serde, self._thread, self._seen, documents))
        channels = [*numbers, *(write[1] for write in writes)]
        guard.check(self._thread, self._seen, self._stakes, zip(channels, documents, strict=True))
        values = {
            channel: _TranscriptRef(*at) if isinstance(at, tuple) else next(decoded) if at else None
            for channel, at in sources.items()
        }
        return values, [(task, channel, next(decoded)) for task, channel, _ in writes]

    def histories(self, ns: str, id: str | None, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
        sources, past = ancestry(self._ancestor, self._thread.checkpoint(ns, id), channels)
        seeds, writes = self.values(sources, [(*write[:2], _unshared(write[2])) for write in past])
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        for write in writes:
            histories[write[1]]["writes"].append(write)
        for channel, seed in seeds.items():
            histories[channel]["seed"] = seed
        return histories

    def _ancestor(self, ns: str, id: str) -> Stored:
        """Each load of a `DeltaChannel` walks back to its last snapshot, much as the one before did."""
        ancestors, group = self._seen.ancestors, layout.checkpoint(ns, id)
        if (stored := ancestors.get(group)) is None:
            stored = self._thread.checkpoint(ns, id)
            if (size := len(repr(stored.documents))) <= _ANCESTOR_BYTES:
                if len(ancestors) >= _ANCESTORS_KEPT:
                    ancestors.clear()
                ancestors[group] = stored
                self._seen.size += size
        return stored


def _unshared(document: Document) -> Document:
    """A plain value is given to the graph as it is, and a remembered one must not change with it."""
    if not isinstance(named(document)[1], dict | list):
        return document
    copied = copy(document)
    copied[0] = deepcopy(document[0])
    return copied


def put_checkpoint(
    encoder: ChannelEncoder,
    ns: str,
    parent_id: str | None,
    checkpoint: Mapping[str, Any],
    metadata: Mapping[str, Any],
    new_versions: ChannelVersions,
) -> None:
    thread, change, id = encoder.thread, encoder.change, checkpoint["id"]
    group = layout.checkpoint(ns, id)
    if (known := thread.known.latest) and known[:2] == (ns, parent_id):
        _, latest_id, parent = known
    else:
        latest_id = thread.last_key(layout.order(ns)) or ""
        parent = thread.checkpoint(ns, parent_id).outline if parent_id else Outline(None, {}, {}, {})

    later: list[Any] = []
    is_replay = False
    if id <= latest_id:
        later = [other for other in map(str, thread.records.keys(layout.order(ns))) if other > id]
        replaced = thread.checkpoint(ns, id)
        is_replay = bool(replaced)
        parent_id = replaced.outline.parent if parent_id == id else parent_id
        change.delete += [(group, key) for key in replaced.outline_keys]
    change.delete += [(layout.order(ns), other) for other in later]
    change.put += [(layout.order(ns), each, "") for each in [id, *later]]

    sources = unchanged_sources(parent, checkpoint["channel_versions"], new_versions)
    outline = put_outline(encoder, ns, parent_id, checkpoint, metadata, sources, is_replay)
    change.learned.latest = None if later else (ns, id, outline)


def unchanged_sources(
    parent: Outline, versions: ChannelVersions, changed: Container[str]
) -> dict[str, Source]:
    return {
        channel: source
        for channel, source in parent.sources.items()
        if channel in versions
        and channel not in changed
        and versions[channel] == parent.fields["channel_versions"].get(channel)
    }


def put_outline(
    encoder: ChannelEncoder,
    ns: str,
    parent_id: str | None,
    checkpoint: Mapping[str, Any],
    metadata: Mapping[str, Any],
    sources: dict[str, Source],
    is_replay: bool = False,
) -> Outline:
    """Store the values that have no source yet, and the outline. Gives what a child needs to know of it."""
    change, group = encoder.change, layout.checkpoint(ns, checkpoint["id"])
    for channel, value in checkpoint["channel_values"].items():
        if channel not in sources:
            sources[channel] = _store(encoder, ns, channel, value, is_replay)

    fields = {name: checkpoint[name] for name in FIELDS if name in checkpoint}
    identifiers = {name: metadata[name] for name in METADATA_FIELDS if name in metadata}
    pieces = layout.to_pieces(msgspec.structs.astuple(Outline(parent_id, fields, identifiers, sources)))
    content = [
        {name: value for name, value in metadata.items() if name not in identifiers},
        {name: value for name, value in checkpoint.items() if name not in (*FIELDS, "id", "channel_values")},
    ]
    document = encoder.metadata(content) if any(content) else ""
    change.put += [(group, (OUTLINE, *piece), "" if piece[0] else document) for piece in pieces]
    return Outline(parent_id, {"channel_versions": dict(checkpoint["channel_versions"])}, {}, sources)


def put_writes(
    encoder: ChannelEncoder, ns: str, id: str, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
) -> None:
    """A task's first ordinary writes stand. Errors, interrupts and resumes replace earlier ones."""
    thread, change, group = encoder.thread, encoder.change, layout.checkpoint(ns, id)
    if group in change.learned.writes:
        stored = change.learned.writes[group]
    elif group in thread.known.writes:
        stored = dict(thread.known.writes[group])
    else:
        keys: list[Any] = thread.records.keys(group)
        stored = {key[1:3]: key for key in keys if key[0] == WRITE}
    change.learned.writes[group] = stored
    indexed = {WRITES_IDX_MAP.get(write[0], index): write for index, write in enumerate(writes)}
    for index, (channel, value) in indexed.items():
        if (task_id, index) in stored:
            if index >= 0:
                continue
            change.delete.append((group, stored[task_id, index]))
        key = stored[task_id, index] = WRITE, task_id, index, channel, task_path
        change.put.append((group, key, encoder.document(channel, value)))


def _store(encoder: ChannelEncoder, ns: str, channel: str, value: object, is_replay: bool) -> Source:
    if isinstance(value, _TranscriptRef):
        value = _TranscriptWrite(value.transcript_id, value.head, value.head)
    if isinstance(value, _TranscriptWrite):
        values.append(encoder, ns, channel, value, is_replay)
        return value.transcript_id, value.head
    if value is None:
        return 0
    return encoder.thread.append(encoder.change, VALUES, encoder.document(channel, value))
