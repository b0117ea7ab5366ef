"""One stream's rows within a transaction, with the index from its event ids to their sequences.

Ids arrive in random order, so a row for each would dirty a page for each. Instead the newest ids' short
hashes are listed in one row, in sequence order. When that is full they are spread over buckets, which
grow in number by linear hashing. A hash only names candidates: the caller compares the events' own ids.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import blake2s

from msgspec import to_builtins

from casstore_index.blob import Withheld
from casstore_index.errors import HistoryBoundary, StoreCorrupt
from casstore_index.log import Log
from casstore_index.scope import Scope

from ..blobs.read import read_many
from ..blobs.tree import Draft
from ..blobs.write import save, save_many
from ..core.custody import Custody
from ..core.tables import (
    BLOCKS,
    ID_BUCKETS,
    ID_HASH_BYTES,
    LAST_STREAM,
    RECENT_IDS,
    STREAMS,
    EventBlock,
    IdBucket,
    RecentIds,
    StreamRow,
    unpack_hashes,
)
from .events import (
    BLOCK_EVENTS,
    BlockDraft,
    Execution,
    JournalCheckpoint,
    JournalEvent,
    PackedEvent,
    draft_block,
    items_of,
    load,
    to_events,
)

_MAX_RECENT = 4000
_MEAN_BUCKET = 256
# Below this many ids, a search for each in the recent hashes costs less than unpacking them all.
_FEW = 12


def hash_ids(event_ids: Iterable[str]) -> list[bytes]:
    return [blake2s(event_id.encode()).digest()[:ID_HASH_BYTES] for event_id in event_ids]


class IdIndex:
    """A stream's index of event ids. `retained` is its sequences, without any that are being added."""

    def __init__(self, scope: Scope, stream: int, retained: range) -> None:
        self._scope = scope
        self._stream = stream
        self._retained = retained
        self._recent = scope.get(RECENT_IDS, (stream,)) or RecentIds()
        self._first_recent = retained.stop - len(self._recent.hashes) // ID_HASH_BYTES

    def candidates(self, hashes: Sequence[bytes]) -> set[int]:
        """The sequences of the retained events whose ids may have these hashes."""
        found: set[int] = set()
        recent, wanted = self._recent, unpack_hashes(b"".join(hashes))
        if len(hashes) < _FEW or not set(wanted).isdisjoint(unpack_hashes(recent.hashes)):
            found.update(
                self._first_recent + index for hash in hashes for index in _find(recent.hashes, hash)
            )
        if recent.buckets:
            homes = _homes(wanted, recent.buckets)
            buckets = self._read(homes)
            for hash, home in zip(hashes, homes, strict=True):
                if hash in buckets[home].hashes:
                    found.update(map(buckets[home].sequence, _find(buckets[home].hashes, hash)))
        return {sequence for sequence in found if sequence in self._retained}

    def add(self, hashes: Sequence[bytes]) -> None:
        """Index the events that follow the head. This object cannot be used afterwards."""
        recent = self._recent
        recent.hashes += b"".join(hashes)
        if len(recent.hashes) > _MAX_RECENT * ID_HASH_BYTES:
            count = max((len(self._retained) + len(hashes)) // _MEAN_BUCKET, recent.buckets, 1)
            self._spread(recent.buckets, count)
            recent = RecentIds(b"", count)
        self._scope.put(RECENT_IDS, (self._stream,), recent)

    def _spread(self, old: int, count: int) -> None:
        """Grow from `old` buckets to `count`, and add the recent ids. Changed buckets drop trimmed ids."""
        added = range(old, count)
        split = self._read(_homes(added, old) if old else [])
        entries = [entry for bucket in split.values() for entry in bucket.entries()]
        entries += zip(unpack_hashes(self._recent.hashes), itertools.count(self._first_recent))
        gains: dict[int, list[tuple[int, int]]] = defaultdict(list, {home: [] for home in (*split, *added)})
        for home, entry in zip(_homes([hash for hash, _ in entries], count), entries, strict=True):
            gains[home].append(entry)
        kept = self._read(home for home in gains if home < old and home not in split)
        for home, gain in gains.items():
            bucket = kept.get(home, IdBucket())
            bucket.extend(gain)
            bucket.drop_before(self._retained.start)
            self._scope.put(ID_BUCKETS, (self._stream, home), bucket)

    def _read(self, homes: Iterable[int]) -> dict[int, IdBucket]:
        distinct = list(set(homes))
        rows = self._scope.get_many(ID_BUCKETS, [(self._stream, home) for home in distinct])
        buckets = {home: row for home, row in zip(distinct, rows, strict=True) if row is not None}
        if len(buckets) < len(distinct):
            raise StoreCorrupt("part of a stream's index of event ids is missing")
        return buckets


def _homes(hashes: Iterable[int], buckets: int) -> list[int]:
    """Each hash's bucket: its low bits, less the highest of them if that bucket is not yet split off."""
    mask = (1 << (buckets - 1).bit_length()) - 1
    return [hash & mask if hash & mask < buckets else hash & mask >> 1 for hash in hashes]


def _find(hashes: bytes, hash: bytes) -> Iterator[int]:
    at = -1
    while (at := hashes.find(hash, at + 1)) >= 0:
        if at % ID_HASH_BYTES == 0:
            yield at // ID_HASH_BYTES


def list_streams(scope: Scope) -> list[Execution]:
    """Where each stream stands, the oldest stream first."""
    rows = sorted(scope.rows(STREAMS), key=lambda item: item[1].number)
    return [Execution(name.decode(), row.execution_id, row.head, row.first) for name, row in rows]


class OpenStream:
    """A stream that was never written reads as empty. A writer calls `ensure` first and `save` last."""

    def __init__(self, scope: Scope, stream_id: str) -> None:
        self._scope = scope
        self.id = stream_id
        self.row = scope.get(STREAMS, stream_id.encode()) or StreamRow(0, stream_id)

    @property
    def retained(self) -> range:
        return range(self.row.first, self.row.head + 1)

    def execution(self) -> Execution | None:
        row = self.row
        return Execution(self.id, row.execution_id, row.head, row.first) if row.number else None

    def checkpoint(self) -> JournalCheckpoint | None:
        if (blob := self.row.checkpoint) is None:
            return None
        return JournalCheckpoint(
            self.row.checkpoint_sequence, load(self._scope, blob), isinstance(blob, Withheld)
        )

    def boundary(self) -> HistoryBoundary:
        row = self.row
        state = load(self._scope, row.checkpoint)
        return HistoryBoundary(self.id, row.first, row.head, row.checkpoint_sequence, state)

    def events(self, sequences: range) -> list[JournalEvent]:
        """The events at these sequences, which must all be retained."""
        items = self._items(list(self._log.read(sequences)))
        return to_events(self.id, [(sequence, items[sequence]) for sequence in sequences])

    def blocks(self) -> list[tuple[int, EventBlock]]:
        """Every block with its first sequence, for a reader that gives `items_of` their payloads later."""
        return list(self._log.read(self.retained))

    def items_around(self, sequences: Iterable[int]) -> dict[int, PackedEvent]:
        """These retained events and their neighbours, by sequence. Those that lie close are read together."""
        spans: list[range] = []
        for sequence in sorted(sequences):
            is_close = spans and sequence < spans[-1].stop + BLOCK_EVENTS
            spans.append(range(spans.pop().start if is_close else sequence, sequence + 1))
        return self._items([block for span in spans for block in self._log.read(span)]) if spans else {}

    def id_index(self) -> IdIndex:
        return IdIndex(self._scope, self.row.number, self.retained)

    def ensure(self) -> None:
        if not self.row.number:
            self.row.number = (self._scope.get(LAST_STREAM, ()) or 0) + 1
            self._scope.put(LAST_STREAM, (), self.row.number)

    def extend(self, drafts: Sequence[BlockDraft], now: datetime) -> None:
        self._log.put(self.row.head + 1, self._save(drafts, now))
        self.row.head += sum(len(draft.entries) for draft in drafts)
        self.row.execution_id = drafts[-1].labels[drafts[-1].entries[-1].labels].execution_id

    def set_checkpoint(self, sequence: int, state: Draft, custody: Custody) -> None:
        row = self.row
        if row.checkpoint is not None:
            about = {"stream_id": self.id, "sequence": row.checkpoint_sequence}
            custody.retire("journal checkpoint", about, row.checkpoint)
        row.checkpoint_sequence, row.checkpoint = sequence, save(self._scope, state)

    def trim(self, doomed: range, custody: Custody, chunk_bytes: int) -> None:
        """Delete the first events."""
        log = self._log
        for first, block in log.read(doomed):
            log.delete([first + len(block.entries) - 1])
            if (count := doomed.stop - first) < len(block.entries):
                items = list(self._items([(first, block)]).values())
                halves = [draft_block(half, chunk_bytes) for half in (items[:count], items[count:])]
                block, rest = self._save(halves, block.appended)
                log.put(doomed.stop, [rest])
            custody.retire(
                "journal events", self._about(first, block) if custody.holds else {}, block.payloads
            )
        self.row.first = doomed.stop

    def save(self) -> None:
        self._scope.put(STREAMS, self.id.encode(), self.row)

    @property
    def _log(self) -> Log[EventBlock]:
        return Log(
            self._scope,
            BLOCKS,
            self.row.number,
            length=lambda block: len(block.entries),
            longest=BLOCK_EVENTS,
        )

    def _save(self, drafts: Sequence[BlockDraft], now: datetime) -> list[EventBlock]:
        blobs = zip(drafts, save_many(self._scope, [draft.payloads for draft in drafts]), strict=True)
        return [EventBlock(draft.entries, draft.labels, now, blob) for draft, blob in blobs]

    def _items(self, blocks: Sequence[tuple[int, EventBlock]]) -> dict[int, PackedEvent]:
        items: dict[int, PackedEvent] = {}
        contents = read_many(self._scope, [block.payloads for _, block in blocks])
        for (first, block), data in zip(blocks, contents, strict=True):
            items.update(enumerate(items_of(block, data), first))
        return items

    def _about(self, first: int, block: EventBlock) -> dict[str, object]:
        """What a hold records about a trimmed block: each event's fields except its payload."""
        events = to_events(self.id, list(enumerate(items_of(block, None), first)))
        facts = [
            {
                name: value
                for name, value in to_builtins(event).items()
                if name not in ("payload", "hash_only")
            }
            for event in events
        ]
        return {"stream_id": self.id, "events": facts}
