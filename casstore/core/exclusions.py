"""Exclusions: what keeps an erased import from coming back with the next run of the same job.

Each is a keyed hash of a session's name and a *tag*, a short keyed hash of a source's. They lie in the
audit log's scope, which every erasure and every import locks in any case, and they are never removed.

A *suspension* keeps every import out of a session, even of a source that it holds, until one is asked for
again. A restore leaves one where it lost both an import and an erasure of part of that import.
"""

from collections.abc import Iterable

from casstore_index.directory import Address, Kind
from casstore_index.index import Index
from casstore_index.scope import Scope, pass_over
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction

from .audit import audit_address
from .tables import EXCLUSIONS, IMPORT_STAMPS, IMPORTS

EVERY_SOURCE = 0
"""The tag that excludes them all, for when it is not known which a session held."""

_SUSPENSION = 1 << 32  # Above every tag.


def tag_of(index: Index, session: Address, source: str) -> int:
    """Sources with the same name before a slash are one transcript's, which may gain more as it grows."""
    return int.from_bytes(index.address(Kind.SESSION, session, source.partition("/")[0], b"tag")[1:5]) or 1


def tags_in(index: Index, session: Scope) -> set[int]:
    """The tags of all that a session has imported."""
    tags: set[int] = set()
    for _, row in session.rows(IMPORTS, lambda: tags.add(EVERY_SOURCE)):
        tags.update(tag_of(index, session.address, source) for source in row.marks)
    return tags


def other_names(index: Index, session: Scope, workspace: str) -> dict[Address, list[int]]:
    """The sessions that its files would go to if it were gone, as renamed ones would, with their tags."""
    names = {name.decode().partition("/")[0] for name, _ in session.rows(IMPORT_STAMPS, pass_over)}
    addresses = {name: index.address(Kind.SESSION, workspace, name) for name in names}
    return {address: [tag_of(index, address, name)] for name, address in addresses.items()}


def exclude(index: Index, session: Address, tags: Iterable[int], txn: Transaction) -> None:
    for tag in tags:
        txn.ensure(audit_address(index)).put(EXCLUSIONS, name_of(session, tag), True)


def suspend(index: Index, session: Address, txn: Transaction) -> None:
    exclude(index, session, [_SUSPENSION], txn)


def end_suspension(index: Index, session: Address, txn: Transaction) -> None:
    txn.ensure(audit_address(index)).delete(EXCLUSIONS, name_of(session, _SUSPENSION))


def is_excluded(index: Index, txn: Transaction, session: Address, sources: Iterable[str]) -> bool:
    """Whether any of the sources is. One that the session holds again, by request, may go on growing."""
    tags = {tag_of(index, session, source) for source in sources}
    asked = [_SUSPENSION, EVERY_SOURCE, *tags]
    found = txn.view(audit_address(index)).get_many(EXCLUSIONS, [name_of(session, tag) for tag in asked])
    present = {tag for tag, row in zip(asked, found, strict=True) if row}
    if _SUSPENSION in present:
        return True
    excluded = tags if EVERY_SOURCE in present else present
    return bool(excluded and excluded - tags_in(index, txn.view(session)))
