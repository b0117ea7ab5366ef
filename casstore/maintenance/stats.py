"""`Admin.stats`."""

from casstore_index.audit import AuditLog
from casstore_index.keyring import FORMAT
from casstore_index.transaction import Transaction
from casstore_index.types import Record

from ..conversation.listing import live_sessions, size_of
from ..core.audit import audit_address
from ..core.custody import governance
from ..core.services import Services
from ..core.tables import HOLDS


class Stats(Record, frozen=True, kw_only=True):
    format: int
    sessions: int
    subjects: int
    events: int
    payloads: int
    """How many payloads the sessions have stored, including revoked ones."""
    payload_bytes: int
    """The size of the readable payloads, before compression."""
    content_bytes: int
    """The sum of every `SessionInfo.size`, which includes the payloads."""
    disk_bytes: int
    holds: int
    audit_records: int
    unswept: int
    """The scopes from which something was deleted that only the next sweep will erase,
    and those whose erasure is not finished."""


def stats(services: Services) -> Stats:
    index = services.index
    disk_bytes = index.engine.size()

    def count(txn: Transaction) -> Stats:
        sessions = list(live_sessions(services, txn, None, None))
        heads = [session.head for session in sessions]
        entries = map(txn.directory.get, txn.directory.addresses())
        marked = {entry.number for entry in entries if entry and entry.marked}
        ends = AuditLog(txn.view(audit_address(index))).ends
        return Stats(
            format=FORMAT,
            sessions=len(heads),
            subjects=len({head.subject for head in heads}),
            events=sum(head.counters.source for head in heads),
            payloads=sum(head.payloads for head in heads),
            payload_bytes=sum(head.size for head in heads),
            content_bytes=sum(map(size_of, sessions)),
            disk_bytes=disk_bytes,
            holds=sum(1 for _ in txn.view(governance(index)).rows(HOLDS)),
            audit_records=ends.last - ends.first + 1,
            unswept=len(marked | txn.directory.unfinished()),
        )

    return index.read(count)
