"""Ending a session: erasing all of it but its `compliance` payloads, with or without a tombstone."""

import os
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from casstore_index import heap
from casstore_index.audit import Detail
from casstore_index.directory import Address
from casstore_index.errors import LegalHold, StoreCorrupt
from casstore_index.scope import Scope, pass_over
from casstore_index.shredder import Shredder
from casstore_index.types import RetentionClass

from ..blobs.collect import reach
from ..core.exclusions import EVERY_SOURCE, exclude, other_names, tags_in
from ..core.owner import OpenSession, Owner, archive_prefix
from ..core.services import to_datetime
from ..core.settings import DAY
from ..core.tables import ALIASES, HEAD, PAYLOADS, RECEIPT, Head, Payload
from .receipts import Receipt, parse_receipt
from .steps import Erasure, Step, item_about

_TAGS_PER_RECORD = 8


def erase(owner: Owner, dry_run: bool) -> Receipt:
    erasure = Erasure(owner.services, "erase", dry_run)

    def work(step: Step) -> None:
        session = owner.open(step.txn, step.now)
        if session.scope.exists and session.head.ended is None:
            end_session(step, session, "erase")

    erasure.step(work, [owner.address])
    return erasure.receipt()


def delete(owner: Owner, dry_run: bool) -> Receipt:
    def keep_receipt(step: Step, txn: Shredder) -> None:
        txn.view(owner.address).put(RECEIPT, (), step.receipt().to_json())

    def work(step: Step) -> Receipt | None:
        session = owner.open(step.txn, step.now, tombstone=True)
        session.require()
        if session.head.ended is None:
            end_session(step, session, "delete")
            step.then(partial(keep_receipt, step))
        elif kept := session.scope.get(RECEIPT, ()):
            return parse_receipt(kept)
        return None

    erasure = Erasure(owner.services, "delete", dry_run)
    return erasure.step(work, [owner.address]) or erasure.receipt()


def end_session(step: Step, session: OpenSession, action: str, reason: str = "") -> Address | None:
    """Plan a session's erasure, and return the address of its archive if it leaves one.

    The action `delete` leaves a tombstone. A held session raises `LegalHold` before anything changes.
    """
    if session.custody.holds:
        raise LegalHold(session.custody.holds)
    head, address = session.head, session.scope.address
    live = {id: row for id, row in session.scope.rows(PAYLOADS, pass_over) if row.content is not None}
    kept = {
        id: row
        for id, row in live.items()
        if row.retention == RetentionClass.COMPLIANCE and _is_reachable(session.scope, row)
    }
    kept_size = sum(row.size for row in kept.values() if row.is_readable)
    counters = head.counters._replace(session=head.counters.session + (action == "delete"))
    size = sum(row.size for row in live.values() if row.is_readable) - kept_size
    step.erased.append(
        item_about(
            "session",
            head.principal,
            payloads=len(live) - len(kept),
            size=size,
            revision=counters.revision,
            reason=reason,
        )
    )
    if kept:
        serials = tuple(sorted(row.serial for row in kept.values()))
        why = retained_reason(step, step.now)
        step.retained.append(
            item_about(
                "archive", head.principal, payloads=len(kept), serials=serials, size=kept_size, reason=why
            )
        )
    if step.dry_run:
        return None
    tags = sorted(tags_in(step.services.index, session.scope))
    for other, its_tags in other_names(step.services.index, session.scope, head.workspace).items():
        step.then(partial(exclude, step.services.index, other, its_tags))
    archive = _archive(step, session, kept, kept_size) if kept else None
    if archive is None:
        step.drop(address)
    if action == "delete":
        remains = replace(_remains(head, step.now), counters=counters)
        group = step.services.index.group(head.subject)
        step.then(lambda txn: txn.ensure(address, group).put(HEAD, (), remains))
    detail: Detail = {"incarnation": head.incarnation.hex(), "retained": len(kept), "reason": reason}
    if tags:
        step.then(partial(exclude, step.services.index, address, tags))
        # A backup may be older than the imports, so its restore takes their tags from here.
        detail["imports"] = tags if len(tags) <= _TAGS_PER_RECORD else [EVERY_SOURCE]
    step.record(action, head.principal, detail, revision=counters.session, size=size)
    return archive


def retained_until(step: Step, ended: float) -> float:
    return ended + step.services.lifetimes.compliance_days * DAY


def retained_reason(step: Step, ended: float) -> str:
    return f"class compliance, kept until {to_datetime(retained_until(step, ended)):%Y-%m-%d}"


def _remains(head: Head, now: float) -> Head:
    return Head(
        workspace=head.workspace,
        session=head.session,
        subject=head.subject,
        capability_digest=head.capability_digest,
        incarnation=head.incarnation,
        created=head.created,
        updated=now,
        ended=now,
    )


def _is_reachable(scope: Scope, row: Payload) -> bool:
    with suppress(StoreCorrupt):
        reach(scope, [blob for _, blob in PAYLOADS.blobs(row)])
        return True
    return False


def _archive(step: Step, session: OpenSession, kept: dict[bytes, Payload], size: int) -> Address:
    """Strip the scope down to these payloads, and move it aside. No content is copied."""
    scope, heap_end = session.scope, heap.end(session.scope)
    step.txn.require_idle(scope)
    address, archive = scope.address, Address(archive_prefix(scope.address) + os.urandom(8))
    head = replace(_remains(session.head, step.now), payloads=session.head.payloads, size=size)
    aliases = [(alias, id) for alias, id in scope.rows(ALIASES, pass_over) if id in kept]
    live = reach(scope, [blob for row in kept.values() for _, blob in PAYLOADS.blobs(row)])
    debris = heap.keep_only(scope, live.chunks.values())

    def strip(txn: Shredder) -> None:
        txn.allowance = max(txn.allowance - len(kept) - len(aliases), 0)  # These are written in any case.
        stripped = txn.restart(address, debris)
        stripped.put(heap.END, (), heap_end)
        stripped.put(HEAD, (), head)
        for id, row in kept.items():
            stripped.put(PAYLOADS, id, row)
        for alias, id in aliases:
            stripped.put(ALIASES, alias, id)
        txn.rename(stripped, archive)

    step.vacated.add(address)
    step.then(strip)
    return archive
