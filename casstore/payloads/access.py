"""How others reach a session's payloads: a subagent by a reader's token, an operator by the master key."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from casstore_index.directory import Address, Kind
from casstore_index.errors import SessionNotFound, StoreCorrupt, ValidationError
from casstore_index.keys import Sealer
from casstore_index.transaction import Transaction
from casstore_index.types import ContentRef, Principal

from ..contract import REF_PREFIX, check_identifier
from ..core import audit
from ..core.owner import OpenSession, Owner, archive_prefix, open_session, session_address
from ..core.services import Services
from ..core.tables import PAYLOADS
from .rows import Found, Ref, find, look_up

_TOKEN_PREFIX = "casr_"
_PARTIAL_REF = re.compile(f"(?:{REF_PREFIX})?([0-9a-f]{{4,64}})")


class _Grant(msgspec.Struct, array_like=True, frozen=True):
    """What a token holds. It ends when a reclaim changes the capability, or an erasure the incarnation."""

    workspace: str
    session: str
    subject: str
    capability_digest: str
    incarnation: bytes
    refs: frozenset[bytes] | None


def mint_token(owner: Owner, refs: Iterable[Ref] | None) -> str:
    if not isinstance(refs, Iterable | ContentRef | None):
        raise ValidationError("refs", "must be a list of refs")
    named = None if refs is None else [refs] if isinstance(refs, str | ContentRef) else list(refs)

    def grant(session: OpenSession) -> _Grant:
        head = session.head
        ids = None if named is None else frozenset(find(owner, session, ref).id for ref in named)
        return _Grant(
            head.workspace, head.session, head.subject, head.capability_digest, head.incarnation, ids
        )

    # The token names an incarnation, so the session must exist first.
    granted = (owner.read if owner.read(lambda session: session.scope.exists) else owner.write)(grant)
    return _spell(_sealer(owner.services).seal(msgspec.msgpack.encode(granted), b""))


def open_token(services: Services, token: str) -> tuple[Owner, frozenset[bytes] | None]:
    """The owner that the token reads as, and the refs that it is confined to."""
    grant = _unseal(services, token.strip()) if isinstance(token, str) else None
    if grant is None:
        raise ValidationError("token", "is not a reader token of this store")
    owner = Owner(services, Principal(grant.workspace, grant.session, grant.subject), None)
    owner.capability_digest, owner.incarnation = grant.capability_digest, grant.incarnation
    return owner, grant.refs


def _spell(sealed: bytes) -> str:
    return _TOKEN_PREFIX + base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def _unseal(services: Services, token: str) -> _Grant | None:
    with suppress(ValueError, StoreCorrupt):
        sealed = base64.urlsafe_b64decode(token.removeprefix(_TOKEN_PREFIX) + "==")
        if _spell(sealed) == token:
            return msgspec.msgpack.decode(_sealer(services).unseal(sealed, b""), type=_Grant)
    return None


def _sealer(services: Services) -> Sealer:
    return Sealer(services.index.secret("reader tokens"))


def _address(services: Services, workspace: str, session: str) -> Address:
    names = check_identifier("workspace", workspace), check_identifier("session", session)
    return session_address(services.index, *names)


def admin_owner(services: Services, workspace: str, session: str) -> Owner:
    """An operator's access to a session, or to what is archived of it. The audit log records it."""
    index, address = services.index, _address(services, workspace, session)
    now = services.clock()

    def enter(txn: Transaction) -> Principal:
        for each in address, *txn.directory.addresses(archive_prefix(address)):
            if found := open_session(index, txn, each):
                head = found.head
                audit.record(services, txn, now, "read", head.principal, revision=head.counters.session)
                return head.principal
        raise SessionNotFound(session)

    return Owner(services, index.write(enter, [address], urgent=True), None, is_admin=True)


def subject_of(services: Services, workspace: str, session: str) -> str | None:
    index, address = services.index, _address(services, workspace, session)
    return index.read(
        lambda txn: found.head.subject if (found := open_session(index, txn, address)) else None
    )


def find_refs(services: Services, prefix: str) -> list[ContentRef]:
    match = _PARTIAL_REF.fullmatch(prefix.strip().lower()) if isinstance(prefix, str) else None
    if match is None:
        raise ValidationError("ref", f"must be {REF_PREFIX} and from 4 to 64 hex digits")
    digits, index = match[1], services.index

    def search(txn: Transaction) -> list[ContentRef]:
        found: list[Found] = []
        damage = None
        for address in txn.directory.addresses(Kind.SESSION) + txn.directory.addresses(Kind.ARCHIVE):
            try:
                if (session := open_session(index, txn, address)) is None:
                    continue
                if len(digits) == 64:
                    found += filter(None, [look_up(session, bytes.fromhex(digits))])
                else:
                    rows = session.scope.rows(PAYLOADS)
                    found += (Found(session, id, row) for id, row in rows if id.hex().startswith(digits))
            except StoreCorrupt as error:
                damage = error
        if damage and not found:
            raise damage
        # A fork also matches its parent's refs, by alias. List it only if no session holds the ref itself.
        own = [each for each in found if each.id.hex().startswith(digits)]
        return list({each.ref: None for each in own or found})

    return index.read(search)
