"""Any content, however it is written, gives back its bytes, ranges and lines; a damaged heap gives none.

An input is up to 63 bytes of choices, and then the material from which content is made.
"""

import hashlib
import random
from contextlib import suppress
from itertools import accumulate, pairwise

from casstore import Policy, StoreCorrupt
from casstore.blobs.collect import purge, reach
from casstore.blobs.read import line_offset, read, read_from, read_many
from casstore.blobs.tree import Drafter, Spine, draft_document, draft_payload, seal_leaves
from casstore.blobs.write import Upload, copy_blobs, place, save
from casstore.core.tables import PAYLOADS, Payload
from casstore_index import heap
from casstore_index.blob import Blob
from casstore_index.scope import HEAP, Scope
from casstore_redaction import Redacted

from ._support import Choices, Memory, refused

_VERBATIM = Policy.off()
_MAX_LEAVES = 150
_MAX_DOCUMENT_BYTES = 1 << 17

SEEDS: list[bytes] = [
    b"",
    *(
        b"\x3f" + bytes([way]) + random.Random(number).randbytes(62) + material
        for way in range(4)
        for number, material in enumerate(
            [b"\n", b"\0" * 300, b"one line\r\nand the next\n\n\xff" * 20, bytes(range(256)) * 2]
        )
    ),
]

TOKENS: list[bytes] = [b"\n", b"\n" * 8, b"\r\n", b"\0" * 64]


def check(data: bytes) -> None:
    source = Choices(data)
    choices, material = Choices(source.piece(64)), source.read()
    memory = Memory()
    way = (_whole, _uploaded, _staged, _versions)[choices.below(4)]
    stored = way(memory.scope, material, choices)
    for blob, content in stored:
        _check_reads(memory.scope, blob, content, choices)
    assert read_many(memory.scope, [blob for blob, _ in stored]) == [content for _, content in stored]

    # An erasure keeps one of them, and what is stored next may share chunks with what went.
    blob, content = stored[choices.below(len(stored))]
    memory.scope.put(PAYLOADS, b"kept", Payload(b"", blob.size, 0, 1, 0, blob))
    purge(memory, memory.txn, memory.scope)(memory.txn)
    again = stored[-1][1]
    assert read(memory.scope, save(memory.scope, draft_document(Redacted(again, {})))) == again

    copy = Memory()
    blob = copy_blobs(lambda work: work(memory.scope), lambda work: work(copy.scope), [blob])(blob)
    assert read(copy.scope, blob) == content
    _check_damage(copy, blob, content, choices)


def _chunk_bytes(content: bytes, choices: Choices) -> int:
    """Tiny chunks give a small input a tall tree."""
    return len(content) // _MAX_LEAVES + 1 + choices.below(256)


def _pieces(content: bytes, choices: Choices) -> list[bytes]:
    cuts = sorted(choices.below(len(content) + 1) for _ in range(choices.below(6)))
    return [content[start:stop] for start, stop in pairwise([0, *cuts, len(content)])]


def _whole(scope: Scope, material: bytes, choices: Choices) -> list[tuple[Blob, bytes]]:
    size = _chunk_bytes(material, choices)
    contents = material, material[: choices.below(len(material) + 1)]
    return [(save(scope, draft_payload(Redacted(content, {}), size)), content) for content in contents]


def _uploaded(scope: Scope, material: bytes, choices: Choices) -> list[tuple[Blob, bytes]]:
    upload = Upload(None, _VERBATIM, _chunk_bytes(material, choices))  # Too small to need its target.
    for piece in _pieces(material, choices):
        upload.write(piece)
    content = upload.finish()
    assert (content.size, content.sha256) == (len(material), hashlib.sha256(material).digest())
    assert content.lines == len(material.removesuffix(b"\n").split(b"\n")) * bool(material)
    return [(save(scope, content.draft), material)]


def _staged(scope: Scope, material: bytes, choices: Choices) -> list[tuple[Blob, bytes]]:
    """As a large upload goes: a pending manifest after each stage, whose chunks the next one builds on."""
    spine, size = Spine(2 + choices.below(7)), _chunk_bytes(material, choices)
    pieces, stored = list(filter(None, _pieces(material, choices))) or [b"\n"], []
    for piece, content in zip(pieces, accumulate(pieces), strict=True):
        spine.extend(seal_leaves(piece, size))
        *chunks, root = place(scope, [*spine.parts(), spine.root()])
        spine.settle(chunks)
        stored.append((root, content))
    return stored


def _versions(scope: Scope, material: bytes, choices: Choices) -> list[tuple[Blob, bytes]]:
    """Edits of one document. Its cuts are kilobytes apart, so the material is set among filler."""
    filler = random.Random(choices.below(4)).randbytes(choices.below(256) * _MAX_DOCUMENT_BYTES // 256)
    content, document, stored = filler, Drafter(), []
    for piece in _pieces(material, choices):
        start = len(content) * choices.below(16) // 15
        stop = start + choices.below(4) ** 8
        content = content[:start] + piece * (1 + choices.below(16)) + content[stop:]
        stored.append((save(scope, document.draft(Redacted(content, {}))), content))
    return stored


def _check_reads(scope: Scope, blob: Blob, content: bytes, choices: Choices) -> None:
    assert blob.size == len(content)
    start = choices.below(len(content) + 1)
    for stop in start, start + 1, start + choices.below(len(content) + 2):
        assert read_from(scope, blob, start, stop) == (content[start:stop], content.count(b"\n", 0, start))
    lines = content.split(b"\n")
    for line in 1 + choices.below(len(lines)), len(lines), len(lines) + 1:
        expected = sum(map(len, lines[: line - 1])) + line - 1
        assert line_offset(scope, blob, line) == min(expected, len(content))


def _check_damage(memory: Memory, blob: Blob, content: bytes, choices: Choices) -> None:
    """The heap holds this blob alone, so a whole read meets any damage, and a partial one may not."""
    scope = memory.scope
    if not (chunks := list(reach(scope, [blob]).chunks.values())):
        return
    chunk = chunks[choices.below(len(chunks))]
    number, at = divmod(chunk.offset + choices.below(chunk.length), heap.SEGMENT_BYTES)
    key = memory.stored(HEAP)[number]
    segment = memory.rows.pop(key)
    if choices.below(4):
        memory.rows[key] = segment[:at] + bytes([segment[at] ^ 1 + choices.below(255)]) + segment[at + 1 :]
    with refused():
        read(scope, blob)
    with suppress(StoreCorrupt):
        _check_reads(scope, blob, content, choices)
