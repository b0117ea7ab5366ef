"""Reading a blob, whole, in part or as a file, touching only the chunks that hold what was asked for."""

import io
import operator
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from casstore_index import heap
from casstore_index.blob import Blob, Chunk, Inline, Withheld
from casstore_index.errors import PayloadHashOnly
from casstore_index.scope import Scope

from ..core.batches import in_batches
from .chunks import Bytes, open_inline, open_leaves, open_leaves_into, open_node
from .pool import in_order, zeroed_buffer

BLOCK_BYTES = 1 << 20
"""One worker's share. A read of up to two blocks stays on its caller's thread."""

# The ciphertext that a large read fetches at once, which from a bucket is one request for each object.
_FETCH_BYTES = 2 << 20
# Decompressing into the result saves a copy, but gives up the GIL for each leaf. From this size, that pays.
_LONG_LEAF_BYTES = 16 << 10

T = TypeVar("T")

# How long a check that a blob still exists stays valid. This is shorter than the syncs of the fastest
# erasure, and long enough that a tight loop of reads seldom pays for a check.
_TRUST_SECONDS = 0.0002


class _LeafRun(NamedTuple):
    """Consecutive leaves, and how many bytes and newlines come before them."""

    offset: int
    newlines: int
    leaves: list[Chunk]


def read(scope: Scope, blob: Blob) -> bytes:
    return read_from(scope, blob, 0, blob.size)[0]


def read_many(scope: Scope, blobs: Sequence[Blob]) -> list[bytes | None]:
    """Many blobs, with the small ones in one batch. None stands for content that was withheld."""
    leaves = [blob for blob in blobs if isinstance(blob, Chunk) and not blob.is_node]
    batch = io.BytesIO(_open(scope, leaves))
    contents: list[bytes | None] = []
    for blob in blobs:
        if isinstance(blob, Inline):
            contents.append(open_inline(blob))
        elif isinstance(blob, Withheld):
            contents.append(None)
        else:
            contents.append(read(scope, blob) if blob.is_node else batch.read(blob.size))
    return contents


def read_from(scope: Scope, blob: Blob, start: int, stop: int) -> tuple[bytes, int]:
    """The bytes in `[start, stop)`, and the number of newlines before them."""
    offset, newlines, data = _read_around(scope, blob, start, stop)
    return data[start - offset : stop - offset], newlines + data.count(b"\n", 0, start - offset)


def _read_around(scope: Scope, blob: Blob, start: int, stop: int) -> tuple[int, int, bytes]:
    """Whole leaves that cover `[start, stop)`: their offset, the newlines before them, and their bytes."""
    if isinstance(blob, Withheld):
        raise PayloadHashOnly(blob.size)
    if isinstance(blob, Inline):
        return 0, 0, open_inline(blob)
    span = _locate(scope, blob, start, stop)
    return span.offset, span.newlines, _open(scope, span.leaves)


def line_offset(scope: Scope, blob: Blob, line: int) -> int:
    """Where a line starts, counting from 1. Past the last line, the blob's size."""
    wanted, offset = line - 1, 0
    if wanted == 0:
        return 0
    while isinstance(blob, Chunk) and blob.is_node:
        for child in children(scope, [blob])[0]:
            if wanted <= child.newlines:
                blob = child
                break
            wanted -= child.newlines
            offset += child.size
        else:
            return offset
    data = read(scope, blob)
    if wanted > data.count(b"\n"):
        return offset + len(data)
    return offset + len(data) - len(data.split(b"\n", wanted)[-1])


def children(scope: Scope, nodes: Sequence[Chunk]) -> list[list[Chunk]]:
    return list(map(open_node, nodes, heap.read(scope, nodes)))


def batches(chunks: Sequence[Chunk], max_bytes: int) -> Iterator[Sequence[Chunk]]:
    """Runs of chunks, each ending once its leaves hold `max_bytes` of content."""
    return in_batches(chunks, lambda chunk: chunk.length if chunk.is_node else chunk.size, max_bytes)


def _locate(scope: Scope, root: Chunk, start: int, stop: int) -> _LeafRun:
    """Descend a level at a time, fetching each level's nodes in one batch."""
    offset = newlines = 0
    chunks = [root]
    while nodes := [chunk for chunk in chunks if chunk.is_node]:
        opened = iter(children(scope, nodes))
        level = [child for chunk in chunks for child in (next(opened) if chunk.is_node else (chunk,))]
        chunks, position = [], offset
        for chunk in level:
            position += chunk.size
            if position <= start:
                offset, newlines = position, newlines + chunk.newlines
                continue
            chunks.append(chunk)
            if position >= stop:
                break
    return _LeafRun(offset, newlines, chunks)


def _open(scope: Scope, leaves: list[Chunk]) -> bytes:
    if not leaves:
        return b""
    size = sum([leaf.size for leaf in leaves])
    is_large = size > 2 * BLOCK_BYTES
    if len(leaves) == 1 or (not is_large and size < len(leaves) * _LONG_LEAF_BYTES):
        return open_leaves(leaves, heap.read(scope, leaves))
    result = zeroed_buffer(size)
    with result.getbuffer() as target:
        if is_large:
            for _ in in_order(_fill_tasks(scope, leaves, target)):
                pass
        else:
            open_leaves_into(target, leaves, heap.read(scope, leaves))
    return result.getvalue()


def _fill_tasks(scope: Scope, leaves: list[Chunk], target: memoryview) -> Iterator[Callable[[], None]]:
    """A task slices `target` only while it runs: the garbage collector mishandles a leftover memoryview."""

    def fill(part: slice, batch: Sequence[Chunk], ciphertexts: Sequence[Bytes]) -> None:
        with target[part] as view:
            open_leaves_into(view, batch, ciphertexts)

    start = 0
    for fetch in in_batches(leaves, operator.attrgetter("length"), _FETCH_BYTES):
        ciphertexts = iter(heap.read(scope, fetch))
        for batch in batches(fetch, BLOCK_BYTES):
            stop = start + sum([leaf.size for leaf in batch])
            yield partial(fill, slice(start, stop), batch, list(islice(ciphertexts, len(batch))))
            start = stop


class BlobSource:
    """A blob that is read across several transactions, and may be erased between them.

    `fetch(work)` looks the blob up in a new transaction, raises if it is gone, and otherwise runs `work`.
    """

    def __init__(self, fetch: Callable[[Callable[[Scope, Blob], Any]], Any]) -> None:
        self._fetch = fetch
        self.size: int = self.run(lambda scope, blob: blob.size)

    def run(self, work: Callable[[Scope, Blob], T]) -> T:
        started = time.monotonic()
        result: T = self._fetch(work)
        self._checked = started
        return result

    def check(self) -> None:
        """Raise if the blob was erased. Call this before handing out bytes that were read earlier."""
        if time.monotonic() - self._checked > _TRUST_SECONDS:
            self.run(lambda scope, blob: None)
            self._checked = time.monotonic()


class PayloadFile(io.BufferedIOBase):
    """A payload as a file. It holds no transaction between calls, and fails once the payload is erased."""

    def __init__(self, source: BlobSource) -> None:
        self._source = source
        self._position = 0
        self._window = b""
        self._window_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._check_open()
        bases = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._source.size}
        if whence not in bases or bases[whence] + operator.index(offset) < 0:
            raise ValueError("invalid seek")
        self._position = bases[whence] + offset
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        stop = self._stop(size)
        return self._take(stop) if self._position < stop else b""

    def read1(self, size: int | None = -1, /) -> bytes:
        return self.read(BLOCK_BYTES if size is None or size < 0 else size)

    def readline(self, size: int | None = -1, /) -> bytes:
        stop, pieces = self._stop(size), [b""]
        while self._position < stop and not pieces[-1].endswith(b"\n"):
            self._cover(self._position + 1)
            newline = self._window.find(b"\n", self._position - self._window_start)
            end = self._window_start + (len(self._window) if newline < 0 else newline + 1)
            pieces.append(self._take(min(end, stop)))
        return b"".join(pieces)

    def close(self) -> None:
        self._window = b""
        super().close()

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def _stop(self, size: int | None) -> int:
        self._check_open()
        self._source.check()
        return (
            self._source.size if size is None or size < 0 else min(self._position + size, self._source.size)
        )

    def _take(self, stop: int) -> bytes:
        self._cover(stop)
        data = self._window[self._position - self._window_start : stop - self._window_start]
        self._position = stop
        return data

    def _cover(self, stop: int) -> None:
        """Have the window hold `[position, stop)`, reading further ahead the longer reads run in sequence."""
        start, window_stop = self._position, self._window_start + len(self._window)
        if self._window_start <= start and stop <= window_stop:
            return
        if self._window_start <= start <= window_stop:
            stop = max(stop, start + min(2 * len(self._window), BLOCK_BYTES))
        self._window_start, _, self._window = self._source.run(partial(_read_around, start=start, stop=stop))
