"""How an operator reaches any session or payload without its capability."""

import re

from casstore_index.errors import SessionNotFound, StoreCorrupt, ValidationError
from casstore_index.records import ContentRef, Principal
from casstore_index.transaction import Transaction

from ..contract import REF_PREFIX, check_identifier
from ..erasure import auditing
from ..owners.owner import Owner, archive_prefix, open_session, session_address
from ..owners.services import Kind, Services
from ..sessions.payloads import PAYLOADS, Found, look_up

_PREFIX = re.compile(f"(?:{REF_PREFIX})?([0-9a-f]{{4,64}})")


def admin_owner(services: Services, workspace: str, session: str) -> Owner:
    index = services.index
    address = session_address(
        index, check_identifier("workspace", workspace), check_identifier("session", session)
    )
    now = services.clock()

    def enter(txn: Transaction) -> Principal:
        for each in address, *txn.directory.addresses(archive_prefix(address)):
            if found := open_session(index, txn, each):
                head = found.head
                auditing.record(services, txn, now, "read", head.principal, revision=head.counters[0])
                return head.principal
        raise SessionNotFound(session)

    return Owner(services, index.write(enter, [address], urgent=True), None, is_admin=True)


def find_refs(services: Services, prefix: str) -> list[ContentRef]:
    match = _PREFIX.fullmatch(prefix.strip().lower()) if isinstance(prefix, str) else None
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
        # A fork answers to its parent's refs, and counts only when the parent no longer does.
        own = [each for each in found if each.id.hex().startswith(digits)]
        return list({each.ref: None for each in own or found})

    return index.read(search)
