"""Finding the chunks that rows still name, and erasing the rest. There are no reference counts."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from casstore_index import heap
from casstore_index.blob import Blob, Chunk
from casstore_index.directory import Address
from casstore_index.engine import Engine
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction

from ..core.census import Census
from ..core.tables import DERIVED, DIGESTS, PAYLOADS, UPLOADS
from .read import BLOCK_BYTES, batches, children


class Reachable(NamedTuple):
    """The chunks under some blobs, and each node's children, by heap offset."""

    chunks: dict[int, Chunk]
    children: dict[int, list[Chunk]]


def reach(scope: Scope, blobs: Iterable[Blob], skip: Container[int] = ()) -> Reachable:
    """Each node is read once, however many versions of a document share it."""
    found = Reachable({}, {})
    level = [blob for blob in blobs if isinstance(blob, Chunk)]
    while level:
        new = {
            chunk.offset: chunk
            for chunk in level
            if not (chunk.offset in found.chunks or chunk.offset in skip)
        }
        found.chunks.update(new)
        level = []
        for nodes in batches([chunk for chunk in new.values() if chunk.is_node], BLOCK_BYTES):
            for node, below in zip(nodes, children(scope, nodes), strict=True):
                found.children[node.offset] = below
                level += below
    return found


def leaves_under(root: Chunk, children: Mapping[int, list[Chunk]]) -> list[Chunk]:
    """A tree's leaves in order, given the children that `reach` found."""
    level = [root]
    while any(chunk.is_node for chunk in level):
        level = [child for chunk in level for child in children.get(chunk.offset) or (chunk,)]
    return level


def dead_uploads(engine: Engine, scope: Scope) -> list[bytes]:
    return [beacon_id for beacon_id, _ in scope.rows(UPLOADS) if not engine.is_lit(beacon_id)]


def purge(engine: Engine, txn: Transaction, scope: Scope) -> Callable[[Shredder], None]:
    """Plan the erasure of everything that was deleted from the scope, and return the step that commits it.

    Call this in an erasure's plan, after the last change to the scope's rows.
    """
    txn.require_idle(scope)
    for beacon_id in dead_uploads(engine, scope):
        scope.delete(UPLOADS, beacon_id)
    scope.evict_overridden(PAYLOADS)
    named: list[Blob] = []
    digests: list[tuple[bytes, int]] = []
    census = Census()
    for table, key, row in scope.all_rows():
        census.note(table, key, row)
        if table is DIGESTS:
            digests.append((key, row.offset))
        elif table in DERIVED:
            scope.delete_hint(table, key)
        elif table.blob_fields:
            named += [blob for _, blob in table.blobs(row) if isinstance(blob, Chunk)]
    census.correct(scope)
    live = reach(scope, named).chunks
    for digest, offset in digests:
        if offset not in live:
            scope.delete_hint(DIGESTS, digest)
    return partial(Shredder.rekey, address=scope.address, debris=heap.keep_only(scope, live.values()))


def purge_upload(index: Index, address: Address, beacon_id: bytes) -> None:
    """Erase an upload that ended unpublished. No row named its chunks, so this needs no audit record."""

    def plan(txn: Transaction) -> Callable[[Shredder], None]:
        scope = txn.open(address)
        return purge(index.engine, txn, scope) if scope else lambda _: None

    if index.read(lambda txn: txn.view(address).get(UPLOADS, beacon_id)):
        index.erase(plan, [address])
