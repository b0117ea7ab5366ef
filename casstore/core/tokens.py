"""Bearer tokens, for a server. Only their digests are stored, in the audit log's scope."""

import hashlib
import hmac
import secrets
from datetime import datetime, timedelta
from typing import Literal, get_args

from casstore_index.errors import ValidationError
from casstore_index.index import Index
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Record

from ..contract import check_identifier
from . import audit
from .actors import check_actor
from .services import Services, to_datetime
from .settings import to_seconds
from .tables import TOKENS, TokenRow

Role = Literal["reader", "writer", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""

REVOKED = "revoke-token"

_PREFIX = "casstore_"


class Token(Record, frozen=True):
    """What the bearer of a secret may do. A workspace or subject of None stands for all of them."""

    id: str
    name: str
    """What the audit log calls its bearer."""
    role: Role
    workspace: str | None = None
    subject: str | None = None
    created_at: datetime | None = None
    expires_at: datetime | None = None

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def reaches(self, workspace: str | None, subject: str | None) -> bool:
        """Whether all of this lies within the token's scope."""
        return self.workspace in (None, workspace) and self.subject in (None, subject)


def create(
    services: Services,
    role: Role,
    workspace: str | None,
    subject: str | None,
    name: str | None,
    expires_in: float | timedelta | None,
) -> tuple[Token, str]:
    if role not in ROLES:
        raise ValidationError("role", f"must be one of {', '.join(ROLES)}")
    secret, now = _PREFIX + secrets.token_hex(32), services.clock()
    id, digest = _identify(secret)
    row = TokenRow(
        digest,
        id if name is None else check_actor("name", name),
        role,
        "" if workspace is None else check_identifier("workspace", workspace),
        "" if subject is None else check_identifier("subject", subject),
        now,
        None if expires_in is None else now + to_seconds("expires_in", expires_in),
    )
    address = audit.audit_address(services.index)

    def work(txn: Transaction) -> None:
        txn.ensure(address).put(TOKENS, id.encode(), row)
        detail = {"token": id, "name": row.name, "role": role}
        audit.record(services, txn, now, "create-token", _about(row), {**detail})

    services.index.write(work, [address], urgent=True)
    return _describe(id, row), secret


def authenticate(services: Services, secret: str) -> Token | None:
    if not isinstance(secret, str) or not secret.isascii():
        return None
    index, (id, digest) = services.index, _identify(secret)
    row = index.read(lambda txn: txn.view(audit.audit_address(index)).get(TOKENS, id.encode()))
    if row is None or not hmac.compare_digest(row.digest, digest):
        return None
    return _describe(id, row) if row.expires is None or services.clock() < row.expires else None


def all_tokens(index: Index, txn: Transaction) -> list[Token]:
    rows = sorted(txn.view(audit.audit_address(index)).rows(TOKENS), key=lambda each: each[1].created)
    return [_describe(id.decode(), row) for id, row in rows]


def revoke(services: Services, token: Token | str) -> None:
    id, now = check_identifier("token", token.id if isinstance(token, Token) else token), services.clock()

    def work(txn: Transaction) -> None:
        if not withdraw(services, now, id, txn):  # Without the id, which may be a secret given by mistake.
            raise ValidationError("token", "is not the id of one of this store's tokens")

    services.index.write(work, [audit.audit_address(services.index)], urgent=True)


def withdraw(services: Services, now: float, id: str, txn: Transaction) -> bool:
    """Revoke a token within a transaction, and say whether there was one."""
    if row := remove(services.index, id, txn):
        audit.record(services, txn, now, REVOKED, _about(row), {"token": id, "name": row.name})
    return row is not None


def remove(index: Index, id: str, txn: Transaction) -> TokenRow | None:
    scope = txn.ensure(audit.audit_address(index))
    if row := scope.get(TOKENS, id.encode()):
        scope.delete(TOKENS, id.encode())
    return row


def withdraw_subjects(services: Services, now: float, erased: Principal, txn: Transaction) -> None:
    """Revoke an erased subject's tokens, which would otherwise reach whoever has that id next.

    An operator's stays, since it is that of whoever carries the erasure out.
    """
    for token in all_tokens(services.index, txn):
        is_theirs = token.subject == erased.subject_id and erased.workspace_id in ("", token.workspace)
        if is_theirs and token.role != "operator":
            withdraw(services, now, token.id, txn)


def _identify(secret: str) -> tuple[str, bytes]:
    """A secret has 256 random bits, so a quick hash is as safe as a slow one."""
    digest = hashlib.sha256(secret.encode()).digest()
    return f"token_{digest[:8].hex()}", digest


def _about(row: TokenRow) -> Principal:
    return Principal(row.workspace, "", row.subject)


def _describe(id: str, row: TokenRow) -> Token:
    times = to_datetime(row.created), None if row.expires is None else to_datetime(row.expires)
    return Token(id, row.name, row.role, row.workspace or None, row.subject or None, *times)
