"""Changing the blocklist: a scrub adds to it, an operator lists and removes, and a restore replaces it."""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime

from casstore_index.errors import ValidationError
from casstore_index.index import Index
from casstore_index.shredder import Shredder
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Record

from ..contract import check_identifier
from ..core.custody import governance
from ..core.services import Services, to_datetime
from ..core.tables import FINGERPRINTS, FingerprintRow, Spelling
from .steps import Erasure, Step

Rows = dict[bytes, FingerprintRow]


class Fingerprint(Record, frozen=True):
    """A scrubbed secret that later writes lose. Without a session, it is blocked in the whole store."""

    id: str
    created_at: datetime
    workspace: str | None
    session: str | None
    subject: str | None


def stored_rows(index: Index, txn: Transaction) -> Rows:
    return dict(txn.view(governance(index)).rows(FINGERPRINTS))


def all_fingerprints(services: Services) -> list[Fingerprint]:
    rows = services.index.read(lambda txn: stored_rows(services.index, txn))
    return [
        Fingerprint(
            row.id, to_datetime(row.created), row.workspace or None, row.session or None, row.subject or None
        )
        for row in sorted(rows.values(), key=lambda row: (row.created, row.scrubs))
    ]


def block(step: Step, whose: Principal, run: str, spellings: Sequence[list[Spelling]]) -> None:
    """Add the fingerprints of a scrub's texts. Those of texts that cannot be blocked are empty."""
    names = whose.workspace_id, whose.session_id, whose.subject_id

    def add(txn: Shredder) -> None:
        scope = txn.ensure(governance(step.services.index))
        for number, forms in enumerate(spellings):
            if forms:
                name = name_of(*names, forms[0].digest)
                if (row := scope.get(FINGERPRINTS, name)) is None:
                    row = FingerprintRow(f"fp_{os.urandom(8).hex()}", *names, step.now, forms, [])
                    txn.directory.restamp()
                row.scrubs.append((run, number))
                scope.put(FINGERPRINTS, name, row)

    if any(spellings):
        step.then(add)


def unblock(services: Services, fingerprint: Fingerprint | str) -> None:
    id = check_identifier("id", fingerprint.id if isinstance(fingerprint, Fingerprint) else fingerprint)

    def work(step: Step) -> None:
        rows = {name: row for name, row in stored_rows(services.index, step.txn).items() if row.id == id}
        if not rows:
            raise ValidationError("id", "names no fingerprint of this store")
        _erase(step, rows)
        for row in rows.values():
            step.record("unblock", Principal(row.workspace, row.session, row.subject), {"fingerprint": id})

    Erasure(services, "unblock").step(work, None)
    services.blocklist.refresh()


def replace_all(services: Services, rows: Mapping[bytes, FingerprintRow]) -> None:
    """Make the list what an erasure log says that it was."""

    def put(txn: Shredder) -> None:
        scope = txn.ensure(governance(services.index))
        for name, row in rows.items():
            scope.put(FINGERPRINTS, name, row)
        txn.directory.restamp()

    def work(step: Step) -> None:
        stored = stored_rows(services.index, step.txn)
        _erase(step, {name: row for name, row in stored.items() if name not in rows})
        if rows:
            step.then(put)

    Erasure(services, "unblock", is_audited=False).step(work, None)


def _erase(step: Step, rows: Rows) -> None:
    """A fingerprint can confirm a guess, so it is erased like content."""
    if rows and (scope := step.txn.open(governance(step.services.index))):
        for name in rows:
            scope.delete(FINGERPRINTS, name)
        step.purge(scope)
        step.then(lambda txn: txn.directory.restamp())
