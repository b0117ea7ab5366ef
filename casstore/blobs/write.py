"""Storing blobs: drafts in one transaction, uploads in stages, and copies in another scope."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec

from casstore_index import heap
from casstore_index.blob import Blob, Chunk, Inline, Withheld
from casstore_index.directory import Address
from casstore_index.errors import CasstoreError, StoreFull, StoreUnavailable
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_redaction import Policy, Redacted

from ..core.tables import DIGESTS, UPLOADS, PendingUpload
from .chunks import Sealed, count_newlines, open_inline, open_leaves, seal_again, seal_leaf, seal_node
from .collect import purge_upload, reach
from .pool import WRITERS, Pipeline, Task
from .read import BLOCK_BYTES, batches, read_from
from .tree import PAYLOAD_FAN_OUT, Draft, Spine, Subtree, draft_payload, seal_leaves

T = TypeVar("T")

# A stage is one transaction: large enough to spread the cost of its syncs, and small enough to hold other
# writers up only briefly.
_STAGE_BYTES = 3 << 20
_STAGE_LEAVES = 256

# Longer content compresses well alone, and whoever lists a session's rows would have to hold it.
_BUNDLED_BYTES = 8192

_PAYLOAD_ERASED = (
    "this payload was erased while it was being written, with its session or by a sweep "
    "that took this host for dead; write it again"
)

InScope = Callable[[Callable[[Scope], Any]], Any]


def save(scope: Scope, draft: Draft) -> Blob:
    """The blob must be put in a row in this same transaction, or the next re-keying drops its chunks."""
    return place(scope, [draft])[0] if isinstance(draft, Subtree) else draft


def save_many(scope: Scope, drafts: Sequence[Draft]) -> list[Blob]:
    chunks = iter(place(scope, [draft for draft in drafts if isinstance(draft, Subtree)]))
    return [next(chunks) if isinstance(draft, Subtree) else draft for draft in drafts]


def place(scope: Scope, parts: list[Subtree]) -> list[Chunk]:
    """Append whatever of these trees the scope lacks, children before their parents."""
    if not parts:
        return []
    known = _find(scope, parts)
    appender = _Appender(scope)
    chunks = [_place(scope, part, known, appender) for part in parts]
    appender.finish()
    return chunks


class _Appender:
    """Gives chunks their places, and then writes them to the heap together."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._start = self._end = heap.end(scope)
        self._ciphertexts: list[bytes] = []

    def add(self, sealed: Sealed) -> Chunk:
        chunk = sealed.at(self._end)
        self._end += chunk.length
        self._ciphertexts.append(sealed.ciphertext)
        return chunk

    def finish(self) -> None:
        if self._ciphertexts:
            heap.append(self._scope, self._start, b"".join(self._ciphertexts))


def _place(scope: Scope, part: Subtree, known: dict[bytes, Chunk], appender: _Appender) -> Chunk:
    body = known.get(part.digest, part.body)
    if isinstance(body, Chunk):
        return body
    if isinstance(body, list):
        body = seal_node([_place(scope, child, known, appender) for child in body])
    elif isinstance(body, bytes):
        body = seal_leaf(body)
    chunk = appender.add(body)
    if part.digest:
        known[part.digest] = chunk
        scope.put(DIGESTS, part.digest, chunk)
    return chunk


def _find(scope: Scope, parts: list[Subtree]) -> dict[bytes, Chunk]:
    """Look from the top down, so that a node that is found spares every look-up below it."""
    known: dict[bytes, Chunk] = {}
    while parts:
        digests = [part.digest for part in parts if part.digest and not isinstance(part.body, Chunk)]
        if digests:
            found = zip(digests, scope.get_many(DIGESTS, digests), strict=True)
            known.update((digest, chunk) for digest, chunk in found if chunk)
        parts = [
            child
            for part in parts
            if isinstance(part.body, list) and part.digest not in known
            for child in part.body
        ]
    return known


class UploadTarget(Protocol):
    """The scope that an upload goes to."""

    @property
    def index(self) -> Index: ...

    @property
    def address(self) -> Address: ...

    def stage(self, work: Callable[[Scope], T]) -> T:
        """Run `work` in a write transaction."""


class Staging:
    """Chunks that are stored ahead of the transaction that publishes them. End with `close`.

    A pending manifest keeps them alive for as long as its beacon is lit. `if_erased` is the error's reason
    should the manifest go meanwhile.
    """

    def __init__(self, target: UploadTarget, if_erased: str) -> None:
        self._target = target
        self._if_erased = if_erased
        self._is_begun = self._filled_the_disk = False
        self._beacon = target.index.engine.light_beacon()

    def store(self, place_stage: Callable[[Scope], list[Chunk]]) -> list[Chunk]:
        """Commit one stage. The last chunk that it gives must be a root over all the stages so far."""
        is_first, self._is_begun = not self._is_begun, True

        def commit(scope: Scope) -> list[Chunk]:
            if not is_first:
                self.require_pending(scope)
            chunks = place_stage(scope)
            scope.put(UPLOADS, self._beacon.id, PendingUpload(chunks[-1]))
            return chunks

        try:
            return self._target.stage(commit)
        except StoreFull:
            self._filled_the_disk = True
            raise

    def hand_over(self, scope: Scope) -> None:
        """Drop the pending manifest, in the transaction that publishes the content."""
        if self._is_begun:
            self.require_pending(scope)
            scope.delete(UPLOADS, self._beacon.id)

    def close(self, was_refused: bool) -> None:
        """Stages that were not handed over are erased by the next sweep, since the beacon is then out.

        They are erased at once if the store refused the content (as revoked, say) or if they filled the disk.
        That re-keys the scope, which costs too much to do whenever a caller gives up.
        """
        self._beacon.close()
        if was_refused or self._filled_the_disk:
            with suppress(CasstoreError):
                purge_upload(self._target.index, self._target.address, self._beacon.id)

    def require_pending(self, scope: Scope) -> None:
        """Without the manifest the stages are gone, and other chunks may lie in their places."""
        if scope.get(UPLOADS, self._beacon.id) is None:
            raise StoreUnavailable(self._target.index.location, self._if_erased)


class _Stages:
    """Stores an upload's leaves in stages, committing one while the next fills.

    Always end with `close`, whether or not the content was published.
    """

    def __init__(self, target: UploadTarget) -> None:
        self._target = target
        self._spine = Spine(PAYLOAD_FAN_OUT)
        self._leaves: list[Subtree] = []
        self._bytes = 0
        self._staging: Staging | None = None
        self._committing: Task[None] | None = None

    def add(self, leaves: list[Subtree]) -> None:
        if self._bytes >= _STAGE_BYTES or len(self._leaves) >= _STAGE_LEAVES:
            self._catch_up()
            self._staging = self._staging or Staging(self._target, _PAYLOAD_ERASED)
            self._committing = WRITERS.submit(partial(self._commit, self._staging))
        self._leaves += leaves
        self._bytes += sum([len(leaf.body.ciphertext) for leaf in leaves if isinstance(leaf.body, Sealed)])

    def root(self, tail: Sealed | None) -> Subtree:
        """The whole tree, of which the last leaves are still to be stored."""
        self._catch_up()
        return self._spine.root(tail)

    def hand_over(self, scope: Scope) -> None:
        if self._staging:
            self._staging.hand_over(scope)

    def require_pending(self, scope: Scope) -> None:
        if self._staging:
            self._staging.require_pending(scope)

    def close(self, was_refused: bool) -> None:
        staging, self._staging = self._staging, None
        if staging:
            try:
                if self._committing:
                    self._committing.cancel()
                    self._committing.finish()
            finally:
                staging.close(was_refused)

    def _catch_up(self) -> None:
        if self._committing:
            self._committing.result()
        self._spine.extend(self._leaves)
        self._leaves, self._bytes = [], 0

    def _commit(self, staging: Staging) -> None:
        parts = [*self._spine.parts(), self._spine.root()]
        self._spine.settle(staging.store(partial(place, parts=parts))[:-1])


class Content(msgspec.Struct, frozen=True, gc=False):
    """A payload's redacted content, ready to be published."""

    draft: Draft
    sha256: bytes
    size: int
    lines: int
    redactions: Mapping[str, int]
    upload: "Upload | None" = None
    """The upload that has already stored part of it, if one did."""

    def __repr__(self) -> str:
        return f"Content(size={self.size})"


def content_of(
    redacted: Redacted, chunk_bytes: int, sha256: bytes = b"", *, is_bundled: bool = False
) -> Content:
    """For a payload that is small enough to prepare on this thread and store in one transaction.

    If its row `is_bundled`, short content is left plain, to be compressed with the other rows'.
    """
    data = redacted.data
    is_plain = is_bundled and len(data) <= _BUNDLED_BYTES and not redacted.withheld
    draft = Inline(len(data), data) if is_plain else draft_payload(redacted, chunk_bytes)
    leaf = draft.body if isinstance(draft, Subtree) else None
    lines = (leaf.newlines if isinstance(leaf, Sealed) else count_newlines(data)) + (data[-1:] not in b"\n")
    return Content(draft, sha256 or hashlib.sha256(data).digest(), len(data), lines, redacted.counts)


class Upload:
    """Redacts, cuts and stores a payload as it arrives, in bounded memory.

    Always end with `close`, whether or not the content was published.
    """

    def __init__(self, target: UploadTarget, policy: Policy, chunk_bytes: int) -> None:
        self._stages = _Stages(target)
        self._redaction = policy.stream()
        self._chunk_bytes = chunk_bytes
        self._sha256 = hashlib.sha256()
        self._redactions: Counter[str] = Counter()
        self._size = self._newlines = 0
        self._last_byte = b""
        self._uncut = b""
        self._sealing = Pipeline[list[Subtree]]()
        self._is_withheld = self._is_finished = False

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        for start in range(0, len(view), BLOCK_BYTES):
            for piece in self._redaction.feed(view[start : start + BLOCK_BYTES]):
                self._take(piece)

    def finish(self) -> Content:
        for piece in self._redaction.finish():
            self._take(piece)
        self._collect(self._sealing.finish())
        self._newlines += self._uncut.count(b"\n")
        draft: Draft
        if self._is_withheld:
            draft = Withheld(self._size)
        elif self._size < self._chunk_bytes:
            draft = draft_payload(Redacted(self._uncut, {}), self._chunk_bytes)
        else:
            draft = self._stages.root(seal_leaf(self._uncut) if self._uncut else None)
        lines = self._newlines + (self._last_byte not in b"\n")
        self._is_finished = True
        return Content(draft, self._sha256.digest(), self._size, lines, self._redactions, self)

    def hand_over(self, scope: Scope) -> None:
        """Call this in the transaction that publishes the content."""
        if not self._is_withheld:
            self._stages.hand_over(scope)

    def require_pending(self, scope: Scope) -> None:
        """Call this in each transaction that reads the content before it is published."""
        self._stages.require_pending(scope)

    def close(self) -> None:
        self._sealing.cancel()
        self._stages.close(was_refused=self._is_withheld or self._is_finished)

    def _take(self, piece: Redacted) -> None:
        data = piece.data
        self._sha256.update(data)
        self._size += len(data)
        self._last_byte = data[-1:] or self._last_byte
        self._redactions.update(piece.counts)
        self._is_withheld |= piece.withheld
        if self._is_withheld:
            self._newlines += data.count(b"\n")
            return
        left = (len(self._uncut) + len(data)) % self._chunk_bytes
        if left >= len(data):
            self._uncut += data
        else:
            whole = self._uncut, memoryview(data)[: len(data) - left]
            self._uncut = data[len(data) - left :]
            self._collect(self._sealing.add(partial(self._seal, *whole)))

    def _seal(self, start: bytes, rest: memoryview) -> list[Subtree]:
        """Seal `start + rest`, without the copy that joining them would make."""
        cut = -len(start) % self._chunk_bytes
        return seal_leaves(start + rest[:cut], self._chunk_bytes) + seal_leaves(rest[cut:], self._chunk_bytes)

    def _collect(self, blocks: Iterable[list[Subtree]]) -> None:
        for leaves in blocks:
            self._newlines += sum(leaf.body.newlines for leaf in leaves if isinstance(leaf.body, Sealed))
            if not self._is_withheld:
                self._stages.add(leaves)


def read_draft(draft: Draft, read: InScope) -> Iterator[bytes]:
    """The content of a draft, part of which its upload may have stored already. Withheld content is empty."""
    body = draft.body if isinstance(draft, Subtree) else draft
    if isinstance(body, list):
        for child in body:
            yield from read_draft(child, read)
    elif isinstance(body, Sealed):
        yield open_leaves([body.at(0)], [body.ciphertext])
    elif isinstance(body, Chunk):
        for start in range(0, body.size, BLOCK_BYTES):
            yield read(partial(read_from, blob=body, start=start, stop=start + BLOCK_BYTES))[0]
    elif not isinstance(body, Withheld):
        yield body if isinstance(body, bytes) else open_inline(body)


def copy_blobs(read: InScope, write: InScope, blobs: Iterable[Blob]) -> Callable[[Blob], Blob]:
    """Copy in short transactions, each shared chunk once, and give the function from a blob to its copy.

    Neither scope may be re-keyed until the copies are in rows. `read` and `write` must see to that.
    """
    reachable = read(partial(reach, blobs=list(blobs)))
    digests = read(lambda scope: {chunk.offset: digest for digest, chunk in scope.rows(DIGESTS)})
    copies: dict[int, Chunk] = {}

    def store(batch: Sequence[Chunk], leaves: dict[int, Sealed], scope: Scope) -> None:
        appender = _Appender(scope)
        for chunk in batch:
            sealed = leaves.get(chunk.offset)
            sealed = sealed or seal_node([copies[child.offset] for child in reachable.children[chunk.offset]])
            copies[chunk.offset] = appender.add(sealed)
            if chunk.offset in digests:
                scope.put(DIGESTS, digests[chunk.offset], copies[chunk.offset])
        appender.finish()

    # A node lies after its children, so heap order is an order in which to copy.
    for batch in batches([chunk for _, chunk in sorted(reachable.chunks.items())], 16 * BLOCK_BYTES):
        leaves = [chunk for chunk in batch if not chunk.is_node]
        ciphertexts = read(partial(heap.read, chunks=leaves))
        sealed = {leaf.offset: seal_again(leaf, data) for leaf, data in zip(leaves, ciphertexts, strict=True)}
        write(partial(store, batch, sealed))
    return lambda blob: copies[blob.offset] if isinstance(blob, Chunk) else blob
