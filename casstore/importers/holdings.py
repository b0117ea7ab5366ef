"""What a session already holds of a source, and which of an import's records are among it.

No digest of an unredacted record may be kept, and a digest of a redacted one changes with the policy. So a
record is compared with what is stored: by ref where it was redacted alike, and otherwise by its text, in
which a marker stands for anything.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

from casstore_index.errors import CheckpointConflict
from casstore_index.tables import Position
from casstore_redaction.rules.custom import KNOWN_RULE
from casstore_redaction.stream import HOST_RULE

from ..blobs.read import read
from ..core.owner import OpenSession, Owner
from ..core.tables import IMPORT_BATCHES, Event, Import
from ..payloads.rows import latest, look_up
from ..turns.events import read_events, read_messages
from . import outlines
from .outlines import ERASED, Part, SplitRecord

# How many of those not yet matched are compared by their text, which costs a read each.
_WINDOW = 8
_MARKER = re.compile(r"\[redacted:[\w-]+\](?:#\d+$)?|\[revoked\]")
_ERASURES = ERASED, f"[redacted:{KNOWN_RULE}]"


class _Message(NamedTuple):
    sequence: int
    payload: bytes
    time: float
    role: str
    record: int


class _Record(NamedTuple):
    batch: Position
    line: int
    outline: int
    """The hash of its line."""
    messages: range


class _Unmatched:
    """Stored things in their order, each of which can be matched once."""

    def __init__(self) -> None:
        self.count = 0
        self._taken: set[int] = set()
        self._next = 0
        self._by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)

    def add(self, *keys: Hashable) -> None:
        for key in keys:
            self._by_key[key].append(self.count)
        self.count += 1

    def take(self, index: int) -> None:
        self._taken.add(index)
        self._next = index + 1

    def is_taken(self, index: int) -> bool:
        return index in self._taken

    def upcoming(self, most: int) -> list[int]:
        """Those just after the last that was taken."""
        ahead = range(self._next, min(self._next + most, self.count))
        return [index for index in ahead if index not in self._taken]

    def under(self, key: Hashable) -> Iterator[int]:
        queue = self._by_key.get(key, deque())
        while queue and queue[0] in self._taken:
            queue.popleft()
        return (index for index in queue if index not in self._taken)


class Holding:
    """The stored records of one source. Give `match` each of the source's present records, in order."""

    def __init__(self, owner: Owner, source: str, values_of: Callable[[Position], list[Any]]) -> None:
        self._owner = owner
        self._source = source
        self._values_of = values_of
        self._messages: list[_Message] = []
        self._records: list[_Record] = []
        self._free_messages, self._free_records = _Unmatched(), _Unmatched()
        self._versions: defaultdict[int, list[int]] = defaultdict(list)
        """By a message's sequence, the later records that point back to it."""
        self._passed: dict[int, int] = {}
        """By import, the message that matching has got to. Each import's are in the source's order."""
        self._may_be_rewritten = False

    def add(self, batch: Position, line: int, outline: bytes, events: list[tuple[int, Event]]) -> None:
        first = len(self._messages)
        for sequence, event in events:
            message = _Message(sequence, event.payload, event.created, event.role, len(self._records))
            self._messages.append(message)
            self._free_messages.add(message.payload, message.time, (message.payload, message.time))
        for sequence in outlines.pointed_to(outline):
            self._versions[sequence].append(len(self._records))
        self._records.append(_Record(batch, line, hash(outline), range(first, len(self._messages))))
        self._free_records.add(*([] if events else [hash(outline)]))

    def match(self, record: SplitRecord) -> dict[int, int] | None:
        """None if the record is held. Otherwise the sequences of those of its messages that are, by place."""
        self._may_be_rewritten = record.rewritten
        found = [self._take_message(part, record.time) for part in record.parts]
        held = {place: self._messages[index] for place, index in enumerate(found) if index is not None}
        if not held:
            return None if self._take_record(record) else {}
        newest = max(message.record for message in held.values())
        later = {index for message in held.values() for index in self._versions.get(message.sequence, ())}
        versions = [*sorted(later - {newest}), newest]
        for index in versions:
            self._free_records.take(index)
        if len(held) == len(found):
            if any(self._is_same(index, record) for index in reversed(versions)):
                return None
            if not record.rewritten:
                raise self._conflict()
            if any(map(self._shows_erasure, versions)):  # Its new version could have that text anywhere.
                return None
        return {place: message.sequence for place, message in held.items()}

    def finish(self) -> None:
        """Unless it may be rewritten, the source must still have all that was imported from it."""
        if not self._may_be_rewritten and not all(map(self._is_matched, range(len(self._records)))):
            raise self._conflict()

    def _conflict(self) -> CheckpointConflict:
        return CheckpointConflict(
            self._source, "was imported before with other records; roll that back first"
        )

    def _is_matched(self, index: int) -> bool:
        messages = self._records[index].messages
        return (
            all(map(self._free_messages.is_taken, messages))
            if messages
            else self._free_records.is_taken(index)
        )

    def _take_message(self, part: Part, time: float | None) -> int | None:
        free = self._free_messages
        index = next(self._timed(part, time) if time is not None else self._untimed(part), None)
        if index is not None:
            if index == 0 or free.is_taken(index - 1):  # A lone match further on may be chance.
                self._passed[self._import_of(index)] = index
            free.take(index)
        return index

    def _timed(self, part: Part, time: float) -> Iterator[int]:
        free = self._free_messages
        yield from free.under((part.id, time))
        yield from (index for index in free.upcoming(1) if self._messages[index].payload == part.id)
        yield from (index for index in islice(free.under(time), _WINDOW) if self._says(index, part, True))

    def _untimed(self, part: Part) -> Iterator[int]:
        """Only its place tells one "yes" from another, so matching does not go back."""
        free = self._free_messages
        yield from (index for index in free.upcoming(1) if self._says(index, part, True))
        same = islice(free.under(part.id), _WINDOW * _WINDOW)
        yield from (index for index in same if index > self._passed.get(self._import_of(index), -1))
        yield from (index for index in free.upcoming(_WINDOW)[1:] if self._says(index, part, False))

    def _import_of(self, message: int) -> int:
        return self._records[self._messages[message].record].batch[0]

    def _says(self, index: int, part: Part, is_in_place: bool) -> bool:
        """Whether the stored message is this part. One that cannot be read is, if it is in its place."""
        held = self._messages[index]

        def compare(session: OpenSession) -> bool:
            stored, again = look_up(session, held.payload), look_up(session, part.id)
            events = list(read_events(session, held.sequence, held.sequence))
            if (
                stored is None or not events
            ):  # It was rolled back meanwhile, which the last transaction finds.
                return False
            if again and latest(again).id == held.payload:
                return True
            redactions = stored.row.redactions or {}
            if stored.row.content is None or HOST_RULE in redactions:
                return is_in_place
            if not stored.row.is_readable:
                return is_in_place and bool(redactions or part.redacted.counts)
            return alike(read_messages(session, events)[0].content, part.message.content)

        return held.payload == part.id or (held.role == part.message.role and self._owner.read(compare))

    def _take_record(self, record: SplitRecord) -> bool:
        """Match it whole, since it has no messages, or was stored as having none."""
        free = self._free_records

        def near(most: int) -> Iterator[int]:
            for each in free.upcoming(most):
                if not (record.parts and self._records[each].messages) and self._is_same(each, record):
                    yield each

        same = () if record.parts else free.under(hash(record.line))
        index = next(chain(near(1), same, near(_WINDOW)), None)
        if index is None:
            return False
        free.take(index)
        for message in self._records[index].messages:
            self._free_messages.take(message)
        return True

    def _shows_erasure(self, index: int) -> bool:
        held = self._records[index]
        text = repr(self._values_of(held.batch)[held.line : held.line + 1])
        return any(marker in text for marker in _ERASURES)

    def _is_same(self, index: int, record: SplitRecord) -> bool:
        held = self._records[index]
        if len(held.messages) == len(record.parts) and held.outline == hash(record.line):
            return True
        values = self._values_of(held.batch)
        if held.line >= len(values) or values[held.line] is None:  # Its outline was withheld.
            return len(held.messages) == len(record.parts)
        return alike(values[held.line], record.value())


def holdings(owner: Owner, imports: Mapping[int, Import]) -> Callable[[str], Holding | None]:
    """The function from a source to what the session holds of it. Each is read when it is first asked for."""
    numbers: defaultdict[str, list[int]] = defaultdict(list)
    for number, row in imports.items():
        for source, before in outlines.continued(row).items():
            numbers[source] = [*numbers[source], number] if before else [number]
    found: dict[str, Holding] = {}
    loaded: set[int] = set()

    @lru_cache(maxsize=4)
    def values_of(position: Position) -> list[Any]:
        def values(session: OpenSession) -> list[Any]:
            batch = session.scope.get(IMPORT_BATCHES, position)
            return [record.value for record in outlines.records_in(session, batch, ERASED)] if batch else []

        return owner.read(values)

    def load(number: int) -> None:
        start: Position = (number,)
        while batch := owner.read(partial(_next_batch, start)):
            position, records = batch
            for line, (source, outline, events) in enumerate(records):
                if source in numbers and number >= numbers[source][0]:
                    if source not in found:
                        found[source] = Holding(owner, source, values_of)
                    found[source].add(position, line, outline, events)
            start = number, position[1] + 1

    def holding(source: str) -> Holding | None:
        if source in numbers and not loaded:
            loaded.update(number for each in numbers.values() for number in each)
            for number in sorted(loaded):
                load(number)
        return found.get(source)

    return holding


def _next_batch(
    start: Position, session: OpenSession
) -> tuple[Position, list[tuple[str, bytes, list[tuple[int, Event]]]]] | None:
    for position, batch in session.scope.between(IMPORT_BATCHES, start, (start[0] + 1,)):
        events = read_events(session, batch.first, batch.last)
        lines = zip(batch.listed(), read(session.scope, batch.outlines).split(b"\n"), strict=True)
        return position, [(source, line, list(islice(events, count))) for (source, count), line in lines]
    return None


def alike(stored: Any, original: Any) -> bool:
    """Whether redaction and erasure could have made `stored` of `original`."""
    pairs = [(stored, original)]
    while pairs:
        stored, original = pairs.pop()
        if isinstance(stored, dict) and isinstance(original, dict) and len(stored) == len(original):
            if stored.keys() == original.keys():
                pairs += [(item, original[key]) for key, item in stored.items()]
            else:
                pairs += zip(stored.items(), original.items(), strict=True)
        elif isinstance(stored, list | tuple) and isinstance(original, list | tuple):
            if len(stored) != len(original):
                return False
            pairs += zip(stored, original, strict=True)
        elif stored != original and not _fills(stored, original):
            return False
    return True


def _fills(stored: Any, original: Any) -> bool:
    """Whether some text in place of each marker gives the original."""
    if isinstance(stored, bytes) and isinstance(original, bytes):
        stored, original = stored.decode("latin-1"), original.decode("latin-1")
    if not isinstance(stored, str) or len(pieces := _MARKER.split(stored)) == 1:
        return False
    if not isinstance(original, str):
        return not any(pieces)
    first, *middle, last = pieces
    place = len(first)
    for piece in middle:
        if (place := original.find(piece, place)) < 0:
            return False
        place += len(piece)
    return original.startswith(first) and original.endswith(last, place)
