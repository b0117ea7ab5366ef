"""The way in for a payload of any size: redacted, hashed, sealed on threads, and stored as it arrives."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial

import msgspec

from casstore_index.blob import Withheld
from casstore_index.scope import Scope
from casstore_redaction import Policy, Redacted

from .chunks import Sealed, count_newlines, seal_leaf
from .drafts import Draft, draft_payload, seal_leaves
from .reading import BLOCK_BYTES
from .stages import Stages, Target
from .threads import Pipeline
from .tree import Part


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


def content_of(redacted: Redacted, chunk_bytes: int) -> Content:
    """For a payload that is small enough to prepare on this thread and store in one transaction."""
    data = redacted.data
    draft = draft_payload(redacted, chunk_bytes)
    leaf = draft.body if isinstance(draft, Part) else None
    lines = (leaf.newlines if isinstance(leaf, Sealed) else count_newlines(data)) + (data[-1:] not in b"\n")
    return Content(draft, hashlib.sha256(data).digest(), len(data), lines, redacted.counts)


class Upload:
    """Memory stays bounded whatever is written. End with `close`, after publishing or failing to."""

    def __init__(self, target: Target, policy: Policy, chunk_bytes: int) -> None:
        self._stages = Stages(target)
        self._redaction = policy.stream()
        self._chunk_bytes = chunk_bytes
        self._sha256 = hashlib.sha256()
        self._redactions: Counter[str] = Counter()
        self._size = self._newlines = 0
        self._last_byte = b""
        self._uncut = b""
        self._sealing = Pipeline[list[Part]]()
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

    def _seal(self, start: bytes, rest: memoryview) -> list[Part]:
        """Seal what the two join to, without the copy that joining them would make."""
        cut = -len(start) % self._chunk_bytes
        return seal_leaves(start + rest[:cut], self._chunk_bytes) + seal_leaves(rest[cut:], self._chunk_bytes)

    def _collect(self, blocks: Iterable[list[Part]]) -> None:
        for leaves in blocks:
            self._newlines += sum(leaf.body.newlines for leaf in leaves if isinstance(leaf.body, Sealed))
            if not self._is_withheld:
                self._stages.add(leaves)
