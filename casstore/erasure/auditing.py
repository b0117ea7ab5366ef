"""Writing audit records."""

from casstore_index.audit import AuditEntry, AuditLog, Detail
from casstore_index.directory import Address
from casstore_index.index import Index
from casstore_index.records import Principal, RetentionClass
from casstore_index.transaction import Transaction

from ..contract import new_audit_id
from ..owners.services import Kind, Services, to_datetime
from ..settings import DAY

NOBODY = Principal()


def audit_address(index: Index) -> Address:
    return index.address(Kind.AUDIT)


def record(
    services: Services,
    txn: Transaction,
    now: float,
    action: str,
    about: Principal = NOBODY,
    detail: Detail | None = None,
    *,
    revision: int = 0,
    size: int = 0,
) -> AuditEntry:
    """In the transaction that does the thing. Keep `detail` small, and free of content, refs and digests.

    The log is locked here, after the scopes that the record is about. Naming it sooner invites a deadlock.
    """
    entry = AuditEntry(
        new_audit_id(),
        action,
        about.workspace_id,
        about.session_id,
        about.subject_id,
        revision,
        size,
        RetentionClass.COMPLIANCE.value,
        to_datetime(now),
        to_datetime(now + services.lifetimes.audit_days * DAY),
        detail=detail or {},
    )
    return AuditLog(txn.ensure(audit_address(services.index))).append(entry)


def record_now(
    services: Services,
    action: str,
    about: Principal = NOBODY,
    detail: Detail | None = None,
    *,
    revision: int = 0,
    size: int = 0,
) -> AuditEntry:
    """In a transaction of its own, for something that changes no rows."""
    now = services.clock()
    return services.index.write(
        lambda txn: record(services, txn, now, action, about, detail, revision=revision, size=size),
        [audit_address(services.index)],
        urgent=True,
    )
