"""A privacy officer's pages: subjects, holds, the erasures that wait for them, and the audit log."""

from contextlib import suppress
from functools import partial

from litestar import Response

import casstore
from casstore import aio

from ..problems import NotFound
from ..routes.downloads import exported
from . import links
from .overview import usage_of
from .pages import Answer, Pages, Visit, saved_as
from .sessions import listed

pages = Pages()

_SESSIONS_SHOWN = 4
_RECEIPTS_SHOWN = 20
_RECORDS_PER_PAGE, _RECORDS_PER_SEARCH = 50, 5000


@pages.get("/privacy", role="operator")
async def privacy(visit: Visit) -> Answer:
    receipts = (await _swept_receipts(visit))[: -_RECEIPTS_SHOWN - 1 : -1]
    return await visit.show(
        "privacy", holds=await _holds(visit), queue=await _queue(visit), receipts=receipts
    )


@pages.get("/subjects", role="operator")
async def find_subject(visit: Visit) -> Answer:
    id = visit.text("subject")
    return visit.go(links.subject(id.strip() or id) if id else "/privacy")


@pages.get("/subjects/{subject}", role="operator")
async def subject(visit: Visit) -> Answer:
    id, admin = visit.path["subject"], visit.caller.store.admin
    workspace, _ = visit.caller.confine(None, id)
    rows = await listed(visit, workspace, id, None, _SESSIONS_SHOWN)
    others: list[casstore.Item] = []
    if not rows:  # Catalogs and archives have no listing of their own, and an erasure's plan names them.
        with suppress(casstore.SubjectNotFound):
            plan = await admin.erase_subject(id, workspace=workspace, dry_run=True)
            others = [*plan.erased, *plan.held, *plan.retained]
    return await visit.show(
        "subject",
        subject=id,
        rows=rows,
        others=others,
        usage=await usage_of(visit, workspace, id),
        holds=[hold for hold, owner in await _holds(visit) if owner == id],
        queue=[each for each in await _queue(visit) if each.subject == id],
        receipts=[
            receipt
            for receipt in reversed(await _swept_receipts(visit))
            if any(item.subject_id == id for item in receipt.erased)
        ],
    )


@pages.post("/subjects/{subject}/export")
async def export(visit: Visit) -> Answer:
    id = visit.path["subject"]
    workspace, _ = visit.caller.confine(None, id)
    write = partial(visit.caller.store.admin.export_subject, id, workspace=workspace)
    return saved_as(links.export_name(id), await exported(visit.request, write))


async def _holds(visit: Visit) -> list[tuple[casstore.Hold, str | None]]:
    """The holds within the token's scope, each with the subject whose data it covers."""
    admin = visit.caller.store.sync.admin

    def owner(hold: casstore.Hold) -> str | None:
        return (
            admin.subject_of(hold.session, hold.workspace)
            if hold.session and hold.workspace
            else hold.subject
        )

    holds = await aio.run(lambda: [(hold, owner(hold)) for hold in admin.holds()])
    return [(hold, owner) for hold, owner in holds if visit.reaches(hold.workspace, owner)]


@pages.post("/subjects/{subject}/hold")
async def hold_subject(visit: Visit) -> Answer:
    id = visit.path["subject"]
    visit.caller.require_reach(None, id)  # It covers every workspace.
    await visit.caller.store.admin.hold(subject=id, reason=visit.text("reason") or "")
    return visit.go(links.subject(id), "The hold is in force.")


@pages.post("/sessions/{workspace}/{id}/hold")
async def hold_session(visit: Visit) -> Answer:
    session, reason = await visit.session(), visit.text("reason") or ""
    await visit.caller.store.admin.hold(session=session.id, workspace=session.workspace, reason=reason)
    return visit.go(links.session(session.workspace, session.id, "/privacy"), "The hold is in force.")


@pages.post("/holds/{id}/release")
async def release(visit: Visit) -> Answer:
    if all(hold.id != visit.path["id"] for hold, _ in await _holds(visit)):
        raise NotFound("no such hold is in force")
    await visit.caller.store.admin.release_hold(visit.path["id"])
    notice = "The hold was released. The next sweep erases whatever waited only for it."
    return visit.go(visit.back("/privacy"), notice)


async def _queue(visit: Visit) -> list[casstore.QueuedErasure]:
    queue = await visit.caller.store.admin.queued_erasures()
    return [each for each in queue if visit.reaches(each.workspace, each.subject)]


@pages.post("/queue/{id}/cancel")
async def cancel(visit: Visit) -> Answer:
    if all(each.id != visit.path["id"] for each in await _queue(visit)):
        raise NotFound("no such erasure is pending")
    await visit.caller.store.admin.cancel_erasure(visit.path["id"])
    return visit.go(visit.back("/privacy"), "The erasure was cancelled, so the held data stays.")


@pages.get("/receipts/{id}", role="operator")
async def swept_receipt(visit: Visit) -> Answer:
    for receipt in await _swept_receipts(visit):
        if receipt.audit_id == visit.path["id"]:
            file = Response(receipt.to_json(), media_type="application/json")
            return saved_as(links.receipt_name(receipt), file)
    raise NotFound("no sweep has left such a receipt")


async def _swept_receipts(visit: Visit) -> list[casstore.Receipt]:
    def is_within_scope(receipt: casstore.Receipt) -> bool:
        items = (*receipt.erased, *receipt.held, *receipt.retained)
        return bool(items) and all(visit.reaches(item.workspace_id, item.subject_id) for item in items)

    receipts = await visit.caller.store.admin.queued_receipts()
    return [receipt for receipt in receipts if visit.is_unconfined or is_within_scope(receipt)]


@pages.get("/audit", role="operator")
async def audit(visit: Visit) -> Answer:
    """The log has no index, so a filtered page looks through a bounded part of it, and says how far."""
    (workspace, subject), action, before = visit.filters(), visit.text("action"), visit.number("before")
    count = _RECORDS_PER_SEARCH if workspace or subject or action else _RECORDS_PER_PAGE + 1
    read = await visit.caller.store.admin.audit(before=before, last=count)
    found = [
        entry
        for entry in reversed(read)
        if workspace in (None, entry.workspace_id)
        and subject in (None, entry.subject_id)
        and action in (None, entry.action)
    ]
    shown, older = found[:_RECORDS_PER_PAGE], None
    if len(found) > len(shown) or len(read) == count:
        edge = shown[-1] if len(found) > len(shown) else read[0]
        older = links.url("/audit", **{**visit.query, "before": edge.sequence})
    return await visit.show("audit", entries=shown, older=older, searched=count)
