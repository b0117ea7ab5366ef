"""Finding sessions by when they were last written, without a change to the directory at every write.

The directory files each live session under a *bucket*: a span of time that holds its last write. Only a write
outside that span files it anew. A session that keeps being written gets wider buckets, so it is seldom
refiled. Any other gets the narrowest, so that few sessions share one.

A session's first filing also *tags* it with a hash of its id, by which it is found without its workspace.
Ids that are the same up to a first colon are a *family*. Their tags start alike, to be found together.
"""

import heapq
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from casstore_index.directory import TAG_BYTES, Address
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction

from .tables import Head

_WIDTHS = 4, 128, 4096
"""In milliseconds, by tier."""
_BUCKET = Struct(">BQ")
"""The tier, and the bucket's number within it."""
_LAST_NUMBER = 2**64 - 1
_LABEL_BYTES = 4
_FAMILY_BYTES = 3


class Filed(NamedTuple):
    latest: float
    """The session was last written before this."""
    address: Address


def file(index: Index, txn: Transaction, scope: Scope, head: Head) -> None:
    tick, tier = _tick(index, head.updated), 0
    if scope.entry.bucket:
        tier, number = _BUCKET.unpack(scope.entry.bucket)
        if tick // _WIDTHS[tier] == number:
            return
        is_busy = 0 < tick - number * _WIDTHS[tier] < 2 * _WIDTHS[-1]
        tier = min(tier + 1, len(_WIDTHS) - 1) if is_busy else 0
    else:
        txn.directory.tag(scope.address, scope.entry, _tag(index, head.session))
    labels = _label(index, head.workspace) + _label(index, head.subject)
    txn.directory.file(scope.address, scope.entry, _BUCKET.pack(tier, tick // _WIDTHS[tier]), labels)


def is_filed(index: Index, txn: Transaction, scope: Scope, head: Head) -> bool:
    directory, address = txn.directory, scope.address
    if not (
        directory.is_filed(address, scope.entry) and directory.is_tagged(address, _tag(index, head.session))
    ):
        return False
    tier, number = _BUCKET.unpack(scope.entry.bucket)
    return bool(_tick(index, head.updated) // _WIDTHS[tier] == number)


def with_id(index: Index, txn: Transaction, id: str) -> list[Address]:
    """Every session of that id, in any workspace, and very rarely another."""
    return txn.directory.tagged(_tag(index, id))


def in_family(index: Index, txn: Transaction, id: str) -> list[Address]:
    """Every session in the family of this id, which has a colon, and rarely others."""
    return txn.directory.tagged(_family(index, id))


def newest_first(
    index: Index, txn: Transaction, until: float | None, workspace: str | None, subject: str | None
) -> Iterator[Filed]:
    """Every session last written at `until` or before that passes the filters, and a few others."""
    of_workspace, of_subject = (b"" if name is None else _label(index, name) for name in (workspace, subject))

    def in_tier(tier: int, width: int) -> Iterator[Filed]:
        # The extra tick, here and below, allows for times that were rounded to microseconds.
        stop = _LAST_NUMBER if until is None else (_tick(index, until) + 1) // width + 1
        for bucket, address, labels in txn.directory.filed(_BUCKET.pack(tier, 0), _BUCKET.pack(tier, stop)):
            if labels is None or (labels.startswith(of_workspace) and labels.endswith(of_subject)):
                end = (_BUCKET.unpack(bucket)[1] + 1) * width + 1
                yield Filed((end - index.epoch) / 1000, address)

    return heapq.merge(*(in_tier(*each) for each in enumerate(_WIDTHS)), reverse=True)


def _tick(index: Index, seconds: float) -> int:
    return int(seconds * 1000 // 1) + index.epoch


def _label(index: Index, name: str) -> bytes:
    return index.group(name)[:_LABEL_BYTES]


def _tag(index: Index, id: str) -> bytes:
    return (_family(index, id) + index.address(b"", id))[:TAG_BYTES]


def _family(index: Index, id: str) -> bytes:
    name, colon, _ = id.partition(":")
    return index.address(b"", name + colon)[:_FAMILY_BYTES] if colon else b""
