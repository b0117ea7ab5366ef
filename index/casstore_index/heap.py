"""A scope's heap: its chunks' ciphertext, end to end, in an address space that only grows.

The heap is stored in segments that each fill one LMDB page. Chunks of any size therefore waste no space,
and no write has to search a churned file for a run of free pages.
"""

from collections.abc import Iterable, Sequence

from .blob import Chunk
from .buffer import KeyRange
from .errors import StoreCorrupt
from .scope import Scope, heap_prefix
from .tables import Ordered

SEGMENT_BYTES = 4000

END = Ordered(0, "heap end", int, inherited=False)


def end(scope: Scope) -> int:
    """Where the next chunk goes."""
    return scope.get(END, ()) or 0


def append(scope: Scope, offset: int, data: bytes) -> None:
    """Add ciphertext at `offset`, which is what `end` gave."""
    number, used = divmod(offset, SEGMENT_BYTES)
    scope.put(END, (), offset + len(data))
    prefix, changes = heap_prefix(scope.entry.number), scope.buffer.changes
    if used:
        # The last segment is gone if nothing in it survived a collection.
        tail = scope.buffer.get(_key(prefix, number)) or b""
        data = tail[:used].ljust(used, b"\0") + data
    for start in range(0, len(data), SEGMENT_BYTES):
        changes[_key(prefix, number)] = data[start : start + SEGMENT_BYTES]
        number += 1


def read(scope: Scope, chunks: Sequence[Chunk]) -> list[memoryview]:
    """Each chunk's ciphertext, in one batch. Only the chunk's key can authenticate it."""
    numbers = sorted(_segments(chunks))
    prefix = heap_prefix(scope.entry.number)
    segments = scope.buffer.get_many([_key(prefix, number) for number in numbers])
    # Padding keeps a short segment from displacing the chunks after it.
    joined = memoryview(
        b"".join([(segment or b"").ljust(SEGMENT_BYTES)[:SEGMENT_BYTES] for segment in segments])
    )
    if None in segments:
        raise StoreCorrupt("a chunk is missing")
    shift = {number: (place - number) * SEGMENT_BYTES for place, number in enumerate(numbers)}
    starts = [chunk.offset + shift[chunk.offset // SEGMENT_BYTES] for chunk in chunks]
    return [joined[start : start + chunk.length] for start, chunk in zip(starts, chunks, strict=True)]


def keep_only(scope: Scope, chunks: Iterable[Chunk]) -> list[KeyRange]:
    """Return the ranges of segments that hold none of these chunks, for this commit's re-keying to delete.

    If the last segment is unused it is deleted at once, since later writes append to it.
    """
    prefix, live = heap_prefix(scope.entry.number), _segments(chunks)
    last, used = divmod(end(scope), SEGMENT_BYTES)
    if used and last not in live:
        scope.buffer.changes[_key(prefix, last)] = None
    debris, start = [], 0
    for number in sorted(live | {last}):
        if number > start:
            debris.append((_key(prefix, start), _key(prefix, number)))
        start = number + 1
    return debris


def _key(prefix: bytes, number: int) -> bytes:
    return prefix + number.to_bytes(5)


def _segments(chunks: Iterable[Chunk]) -> set[int]:
    numbers: set[int] = set()
    for chunk in chunks:
        last = chunk.offset + chunk.length - 1
        numbers.update(range(chunk.offset // SEGMENT_BYTES, last // SEGMENT_BYTES + 1))
    return numbers
