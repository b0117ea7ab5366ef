"""Drafts: the tree of chunks that content will be stored as, worked out before any transaction begins.

A node ends where a child's digest says so. Equal runs of content therefore give equal nodes wherever they
lie, and two versions of a document share all but the nodes above what changed.
"""

from itertools import pairwise
from typing import Any

import msgspec
from blake3 import blake3
from pyfastcdc import FastCDC

from casstore_index.blob import Chunk, Inline, Withheld
from casstore_redaction import Redacted

from .chunks import Sealed, make_inline, seal_leaf

_DIGEST_BYTES = 20

_NODE_DOMAIN = b"casstore 1 manifest node digests"

# Most tool results are smaller. Larger content stays out of rows, which each re-keying writes again.
_INLINE_BYTES = 1024

_BULK_BYTES = 2 << 20

# Wide nodes keep a seek in a large payload short. Narrow ones keep a document's new version small.
PAYLOAD_FAN_OUT = 32
_LEAVES_PER_NODE = 4
_NODES_PER_NODE = 8

_DOCUMENT_CUTS = {"avg_size": 2048, "min_size": 512, "max_size": 8192, "normalized_chunking": 1, "seed": 0}


class Subtree(msgspec.Struct, frozen=True, gc=False):
    """A leaf or node to be stored. One with a digest is stored only if the scope lacks it."""

    digest: bytes
    body: "bytes | Sealed | list[Subtree] | Chunk"
    """A leaf's content, plain or sealed; a node's children; or where either already is."""

    def __repr__(self) -> str:
        return "<Subtree>"


def leaf_digest(data: bytes) -> bytes:
    return blake3(data).digest(_DIGEST_BYTES)


def node(children: list[Subtree]) -> Subtree:
    digests = b"".join([child.digest for child in children])
    return Subtree(blake3(digests, key=_NODE_DOMAIN).digest(_DIGEST_BYTES), children)


class Spine:
    """The open right edge of a growing tree: at each height, the parts that no node holds yet."""

    def __init__(self, fan_out: int) -> None:
        self._fan_out = fan_out
        self._levels: list[list[Subtree]] = [[]]

    def extend(self, leaves: list[Subtree]) -> None:
        fan_out, parts, height = self._fan_out, leaves, 0
        while parts:
            if height == len(self._levels):
                self._levels.append([])
            level, nodes = self._levels[height], []
            for part in parts:
                level.append(part)
                if (part.digest[0] % fan_out == 0 and len(level) > 1) or len(level) == 4 * fan_out:
                    nodes.append(node(level))
                    level = self._levels[height] = []
            parts, height = nodes, height + 1

    def parts(self) -> list[Subtree]:
        """The parts that no node holds yet, in the order of their content."""
        return [part for level in reversed(self._levels) for part in level]

    def settle(self, chunks: list[Chunk]) -> None:
        """Note where `parts` were stored, and let go of their content."""
        places = iter(chunks)
        for level in reversed(self._levels):
            level[:] = [Subtree(part.digest, next(places)) for part in level]

    def root(self, tail: bytes | Sealed | None = None) -> Subtree:
        """The whole tree. Its root and its unfinished last leaf will not recur, so they get no digest."""
        parts = self.parts()
        if tail:
            parts.append(Subtree(b"", tail))
        return parts[0] if len(parts) == 1 else Subtree(b"", parts)


Draft = Inline | Withheld | Subtree
"""What `save` turns into a blob. A draft goes into one scope only, or two would share its keys."""


def draft_payload(content: Redacted, chunk_bytes: int) -> Draft:
    """Cut a payload at fixed offsets, and seal its chunks at once, since they are nearly always new."""
    if (small := _draft_small(content)) is not None:
        return small
    if len(content.data) < chunk_bytes:
        return Subtree(b"", seal_leaf(content.data))
    whole = len(content.data) - len(content.data) % chunk_bytes
    spine = Spine(PAYLOAD_FAN_OUT)
    spine.extend(seal_leaves(memoryview(content.data)[:whole], chunk_bytes))
    tail = content.data[whole:]
    return spine.root(seal_leaf(tail) if tail else None)


def draft_bulk(content: Redacted) -> Draft:
    """For content that is only ever read whole, and repeats itself at a distance. Its leaves are large."""
    if (small := _draft_small(content)) is not None:
        return small
    data = content.data
    pieces = (data[start : start + _BULK_BYTES] for start in range(0, len(data), _BULK_BYTES))
    leaves = [Subtree(b"", seal_leaf(piece, thorough=True)) for piece in pieces]
    return leaves[0] if len(leaves) == 1 else Subtree(b"", leaves)


def seal_leaves(block: bytes | memoryview, chunk_bytes: int) -> list[Subtree]:
    pieces = (bytes(block[start : start + chunk_bytes]) for start in range(0, len(block), chunk_bytes))
    return [Subtree(leaf_digest(piece), seal_leaf(piece)) for piece in pieces]


def draft_document(content: Redacted) -> Draft:
    """Cut a document by its content. Its chunks are left unsealed, since most are already stored."""
    return Drafter().draft(content)


class Drafter:
    """Drafts successive versions of a document, without cutting and hashing again what they have in common.

    Each remembered leaf is checked against the new bytes before it is reused, so threads may share an
    instance.
    """

    def __init__(self) -> None:
        self._after: dict[bytes, Any] = {}
        """By a leaf's digest, the leaf that came next in the last version. The first comes after b""."""

    def draft(self, content: Redacted) -> Draft:
        if (small := _draft_small(content)) is not None:
            return small
        leaves, tail = self._cut(content.data)
        if not leaves:
            return tail
        is_front_steady = self._after.get(b"", leaves[0]).digest == leaves[0].digest
        self._after = dict(zip([b"", *[leaf.digest for leaf in leaves]], leaves, strict=False))
        return Subtree(b"", [*_hang(leaves, _LEAVES_PER_NODE, is_front_steady), tail])

    def _cut(self, data: bytes) -> tuple[list[Subtree], Subtree]:
        """The leaves, and the unfinished one at the end, which will not recur and so gets no digest."""
        leaves: list[Subtree] = []
        after, start, digest = self._after, 0, b""
        chunker = FastCDC(**_DOCUMENT_CUTS)  # type: ignore[arg-type]
        while True:
            while (leaf := after.get(digest)) and data.startswith(body := leaf.body, start, -1):
                leaves.append(leaf)
                start, digest = start + len(body), leaf.digest
            for cut in chunker.cut_buf(memoryview(data)[start:]):
                piece = data[start : start + cut.length]
                start += cut.length
                if start == len(data):
                    return leaves, Subtree(b"", piece)
                leaves.append(Subtree(digest := leaf_digest(piece), piece))
                if digest in after:
                    break


def _hang(parts: list[Subtree], fan_out: int, fold_front: bool = True) -> list[Subtree]:
    """A finger tree: the runs at both ends lie next to the root, and the rest hang between them likewise.

    Versions differ mostly at their ends, so a new one needs few new nodes however long the document is.
    Without `fold_front` the first run gets no node, which suits a front that changes with every version.
    """
    ends = [0]
    for end, part in enumerate(parts, 1):
        if (count := end - ends[-1]) > 1 and (part.digest[0] % fan_out == 0 or count == 4 * fan_out):
            ends.append(end)
    if len(ends) < 4:
        return parts
    first, *middle = [node(parts[start:end]) for start, end in pairwise(ends)]
    front = [first] if fold_front else parts[: ends[1]]
    return [*front, node(_hang(middle, _NODES_PER_NODE)), *parts[ends[-1] :]]


def _draft_small(content: Redacted) -> Inline | Withheld | None:
    if content.withheld:
        return Withheld(len(content.data))
    return make_inline(content.data) if len(content.data) <= _INLINE_BYTES else None
