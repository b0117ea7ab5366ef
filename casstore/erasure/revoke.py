"""`Session.revoke`: erasing payloads, and their text wherever else the session quotes it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from casstore_index.audit import Detail
from casstore_index.blob import Blob
from casstore_index.errors import LegalHold, StoreCorrupt, ValidationError
from casstore_index.scope import Scope
from casstore_index.types import Principal

from ..blobs.read import read
from ..core.owner import OpenSession, Owner
from ..core.tables import HEAD, PAYLOADS
from ..payloads.rows import Found, Ref, all_of, find
from ..turns.commits import latest
from .documents import Rewritten, documents, rewrite
from .quotes import MIN_QUOTE_BYTES, Quotes
from .receipts import Item, Receipt
from .steps import Erasure, Step, item_about

# An audit record is at most 1 KiB.
_SERIALS_PER_RECORD = 8
# A payload can be this many times larger than its quotation, if the host dropped white space.
_SHRINKAGE = 8


def revoke(owner: Owner, refs: Sequence[Ref], dry_run: bool) -> Receipt:
    if not refs:
        raise ValidationError("refs", "must name at least one payload")

    def work(step: Step) -> None:
        session = owner.open(step.txn, step.now)
        # Revoking a scrubbed payload revokes its cleaned copy, which holds nearly all of its content.
        payloads = [latest(find(owner, session, ref)) for ref in refs]
        for holder in {found.session.scope.address: found.session for found in payloads}.values():
            held = {found.id: found for found in payloads if found.session.scope is holder.scope}
            revoke_in(step, holder, list(held.values()))

    erasure = Erasure(owner.services, "revoke", dry_run)
    erasure.step(work, [owner.address])
    return erasure.receipt()


def revoke_in(step: Step, session: OpenSession, payloads: list[Found]) -> None:
    if session.custody.holds:
        raise LegalHold(session.custody.holds)
    payloads = [found for found in payloads if found.row.content is not None]
    if payloads:
        quoted = [found for found in payloads if found.row.is_readable and found.row.size >= MIN_QUOTE_BYTES]
        blobs = [found.content() for found in quoted]
        rewritten = _remove_quotes(step, session.scope, blobs) if blobs else Rewritten({})
        places = rewritten.places
        step.retained += rewritten.retained(session.head.principal)
        if places:  # The title is in the head, which may just have been rewritten.
            session.head = session.scope.get(HEAD, ()) or session.head
            session.head.revocations += 1
        logged = payloads + _originals(session, payloads)
        mark_revoked(step, session, logged, "revoke", {"quotes": sum(places.values())})
        step.erased.append(payloads_item("payloads", session.head.principal, payloads, places=places))
        step.purge(session.scope)


def _originals(session: OpenSession, payloads: list[Found]) -> list[Found]:
    """The scrubbed payloads whose cleaned copies are among `payloads`, under another serial number.

    The audit record names them too, because in a restored backup the copy may have the original's serial.
    """
    serials = {found.id: found.row.serial for found in payloads}
    scrubbed = (found for found in all_of(session) if found.row.replacement)
    return [found for found in scrubbed if serials.get(latest(found).id) not in (None, found.row.serial)]


def mark_revoked(
    step: Step, session: OpenSession, payloads: list[Found], action: str, detail: Detail
) -> None:
    """Leave only what events need: the ref, the size and the serial number."""
    head = session.head
    for found in payloads:
        row = found.row
        head.size -= row.size if row.is_readable else 0
        row.content = row.name = row.redactions = None
        session.scope.put(PAYLOADS, found.id, row)
    session.save_head()
    for start in range(0, len(payloads), _SERIALS_PER_RECORD):
        rows = [found.row for found in payloads[start : start + _SERIALS_PER_RECORD]]
        named: Detail = {"incarnation": head.incarnation.hex(), "serials": [row.serial for row in rows]}
        size = sum(row.size for row in rows if action == "scrub" or not row.replacement)
        step.record(action, head.principal, detail | named, revision=head.counters.session, size=size)


def payloads_item(
    kind: str,
    owner: Principal,
    payloads: list[Found],
    *,
    places: dict[str, int] | None = None,
    reason: str = "",
) -> Item:
    serials = tuple(sorted(found.row.serial for found in payloads))
    size = sum(found.row.size for found in payloads)
    return item_about(
        kind, owner, payloads=len(payloads), serials=serials, size=size, places=places, reason=reason
    )


def _remove_quotes(step: Step, scope: Scope, blobs: list[Blob]) -> Rewritten:
    places = documents(scope)
    largest = max((place.exact_size for place in places), default=0)
    texts = [partial(_text, scope, blob) for blob in blobs if blob.size <= _SHRINKAGE * largest]
    if not texts:
        return Rewritten({})
    return rewrite(scope, step.services.vault, places, Quotes(texts).remove, only_count=step.dry_run)


def _text(scope: Scope, blob: Blob) -> bytes:
    """A damaged payload can still be revoked, though its quotations cannot be found."""
    with suppress(StoreCorrupt):
        return read(scope, blob)
    return b""
