"""The store's evidence: its audit records, and the key that signs for it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from casstore_index.audit import AuditEntry, AuditLog, Detail
from casstore_index.directory import Address, Kind
from casstore_index.errors import BadSignature, StoreFull, ValidationError
from casstore_index.index import Index
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, RetentionClass

from ..contract import new_audit_id
from .pins import Pin
from .services import Services, to_datetime
from .settings import DAY
from .values import check_count, check_limit

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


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
    """Append an audit record in the transaction that performs `action`.

    Keep `detail` small, and free of content, refs and digests. The log is locked here, after the scopes that
    the record is about. A caller that locks the log before those scopes risks a deadlock.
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
        actor=services.actor,
        detail=detail or {},
    )
    return AuditLog(txn.ensure(audit_address(services.index))).append(entry)


def record_now(services: Services, action: str, about: Principal, detail: Detail) -> AuditEntry:
    """Append an audit record in a transaction of its own, for an action that changes no other row."""
    now = services.clock()
    return services.index.write(
        lambda txn: record(services, txn, now, action, about, detail),
        [audit_address(services.index)],
        urgent=True,
    )


def record_disclosure(
    services: Services,
    action: str,
    about: Principal = NOBODY,
    detail: Detail | None = None,
    *,
    pins: Sequence[Pin] = (),
    revision: int = 0,
    size: int = 0,
) -> str:
    """Record a backup, an export or a search, unless an erasure has overtaken `pins`, and give the id.

    The id is empty if a folder's disk has no room left even for this: data must always have a way out.
    """
    index, now = services.index, services.clock()

    def check(txn: Transaction) -> None:
        for pin in pins:
            pin.unchanged(txn)

    def work(txn: Transaction) -> str:
        check(txn)
        return record(services, txn, now, action, about, detail, revision=revision, size=size).id

    try:
        return index.write(work, [pin.address for pin in pins] or [audit_address(index)], urgent=True)
    except StoreFull:
        if not index.engine.is_embedded:
            raise
    index.read(check)
    return ""


def entries(
    index: Index, after: AuditEntry | int | None, before: int | None, last: int | None, limit: int | None
) -> list[AuditEntry]:
    if isinstance(after, AuditEntry):
        after = after.sequence
    start = 0 if after is None else check_count("after", after)
    before = None if before is None else check_count("before", before)
    last = None if last is None else check_count("last", last)
    limit = check_limit(limit)
    return index.read(
        lambda txn: list(AuditLog(txn.view(audit_address(index))).entries(start, limit, before, last))
    )


def public_key(index: Index) -> str:
    return _private_key(index).public_key().public_bytes_raw().hex()


def sign(index: Index, purpose: str, message: bytes) -> str:
    """The purpose is signed too, so that one kind of document cannot pass as another."""
    return _private_key(index).sign(_framed(purpose, message)).hex()


def check_signature(
    purpose: str, message: bytes, signature: str, signer: str, expected: str | bytes | None
) -> None:
    """Raise `BadSignature` unless `signer` signed the message.

    Without an `expected` key this shows only that the document is whole, since anyone can sign one.
    """
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    if expected is not None and _parse_public_key(expected).hex() != signer:
        raise BadSignature(purpose, "another key signed it")
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer))
        key.verify(bytes.fromhex(signature), _framed(purpose, message))
    except (InvalidSignature, ValueError):
        raise BadSignature(purpose, "it was changed after it was signed") from None


def _private_key(index: Index) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.from_private_bytes(index.secret("signing"))


def _parse_public_key(key: str | bytes) -> bytes:
    with suppress(ValueError, TypeError):
        if len(raw := key if isinstance(key, bytes) else bytes.fromhex(key)) == 32:
            return raw
    raise ValidationError("public_key", "must be 32 bytes, or as text 64 hex digits")


def _framed(purpose: str, message: bytes) -> bytes:
    return f"casstore {purpose}\n".encode() + message
