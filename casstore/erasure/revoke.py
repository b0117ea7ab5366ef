"""`Session.revoke`: erasing payloads, and whatever the session has derived from them."""

import os
from collections.abc import Iterable, Sequence

from casstore_index.audit import Detail
from casstore_index.errors import LegalHold, ValidationError
from casstore_index.types import Principal

from ..core.owner import OpenSession, Owner
from ..core.tables import HEAD, PAYLOADS
from ..payloads.rows import Found, Ref, find, latest, look_up
from .copies import replace_payloads
from .documents import documents_in
from .receipts import Item, Receipt
from .steps import Erasure, Step, damaged_reason, item_about
from .traces import remove_traces

# An audit record is at most 1 KiB.
_SERIALS_PER_RECORD = 8
_STILL_THERE = "content of its own that holds a substantial part of what was revoked"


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
    if not payloads:
        return
    # Reading the rows is much of the cost, so one pass finds both the payloads and the documents.
    rows = [each for each in session.scope.all_rows() if each[0].blob_fields]
    stored = [Found(session, id, row) for table, id, row in rows if table is PAYLOADS]
    owner = session.head.principal
    logged = payloads + _originals(stored, payloads)
    traces = remove_traces(step, session, payloads, stored, documents_in(rows))
    if traces.places:  # The title is in the head, which may just have been rewritten.
        session.head = session.scope.get(HEAD, ()) or session.head
    session.head.revocations += bool(traces.places or traces.copies)
    if traces.copies:
        # A restore works these out again, so the audit record leaves them out.
        copied = _afresh(session, traces.copies)
        replace_payloads(session, copied, traces.copies)
        _drop_content(session, copied)
    quotes = sum(traces.places.values()) + len(traces.copies)
    detail: Detail = {"quotes": quotes, "run": os.urandom(4).hex()}
    mark_revoked(step, session, _afresh(session, [each.id for each in logged]), "revoke", detail)
    step.erased.append(payloads_item("payloads", owner, payloads, places=traces.places))
    if traces.copies:
        step.erased.append(payloads_item("text", owner, copied))
    step.retained += traces.unsearched
    if traces.independent or traces.structured:
        step.retained.append(
            payloads_item("text", owner, traces.independent, places=traces.structured, reason=_STILL_THERE)
        )
    for found, error in traces.damaged:
        step.retained.append(payloads_item("text", owner, [found], reason=damaged_reason(error)))
    step.purge(session.scope)


def _afresh(session: OpenSession, ids: Iterable[bytes]) -> list[Found]:
    """The rows as they now are, since a payload's name may have been rewritten."""
    return [found for id in ids if (found := look_up(session, id))]


def _originals(stored: list[Found], payloads: list[Found]) -> list[Found]:
    """The payloads whose cleaned copies are among `payloads`, under another serial number.

    The audit record names them too, because in a restored backup the copy may have the original's serial.
    """
    serials = {found.id: found.row.serial for found in payloads}
    replaced = (found for found in stored if found.row.replacement)
    return [found for found in replaced if serials.get(latest(found).id) not in (None, found.row.serial)]


def _drop_content(session: OpenSession, payloads: list[Found]) -> None:
    """Leave only what events need: the ref, the size and the serial number."""
    for found in payloads:
        row = found.row
        session.head.size -= row.size if row.is_readable else 0
        row.content = row.name = row.redactions = None
        session.scope.put(PAYLOADS, found.id, row)
    session.save_head()


def mark_revoked(
    step: Step, session: OpenSession, payloads: list[Found], action: str, detail: Detail
) -> None:
    _drop_content(session, payloads)
    head = session.head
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
