"""What an operator does: export, erasure, holds and the audit log."""

from collections.abc import Callable, Iterable
from functools import partial
from hashlib import sha256
from typing import Annotated, TypeVar

import msgspec
from litestar import delete, get, post
from litestar.params import FromPath, JSONBody, QueryParameter
from litestar.response import Stream
from msgspec import Meta, Struct
from msgspec.structs import replace

import casstore
from casstore import aio

from ..access import Caller
from ..problems import NotFound
from ..site import site_of
from .calls import SESSION, Call
from .downloads import ZIP, exported
from .shapes import (
    PAGE_ITEMS,
    After,
    Body,
    Cursor,
    Filter,
    Limit,
    Listing,
    Ref,
    page_by_id,
    page_by_place,
    page_of,
)

T = TypeVar("T")

_SUBJECT = "/v1/subjects/{subject:str}"
_QUEUED = "/v1/queued-erasures/{erasure:str}"
_AUDIT_ENTRIES_READ = 4096

DryRun = Annotated[bool, QueryParameter(description="Only say what would be erased.")]


class Revocation(Body, frozen=True):
    refs: Annotated[list[Ref], Meta(min_length=1, max_length=1000)]


class Secrets(Body, frozen=True):
    texts: Annotated[list[Annotated[str, Meta(min_length=6)]], Meta(min_length=1, max_length=1000)]


class NewHold(Body, frozen=True):
    reason: Annotated[str, Meta(description="At most 4,096 bytes of UTF-8.")] = ""


class PublicKey(Struct):
    public_key: str


def _operation_id(request: Call) -> str | None:
    """It includes the token's id, so that one token cannot get the answer to another's key."""
    return request.key and sha256(f"{request.caller.token.id} {request.key}".encode()).hexdigest()


async def _once(request: Call, call: Callable[[], T], kind: type[T], about: object = None) -> T:
    """Make the call, or if it has been made under the request's key, give what it gave.

    `about` tells two bodies apart. Neither it nor the answer may hold content, or a digest of any.
    """
    if (id := _operation_id(request)) is None:
        return await aio.run(call)
    query = sorted(each for each in request.query_params.items() if each[0] != "dry_run")
    asked = repr((request.method, request.scope["path_template"], request.path_params, query, about))
    answer = await request.caller.store.admin.once(id, asked, lambda: msgspec.json.encode(call()))
    return msgspec.json.decode(answer, type=kind)


async def _erasure(
    request: Call, erase: Callable[..., casstore.Receipt], dry_run: bool, about: object = None
) -> casstore.Receipt:
    async with site_of(request).slow_call():
        if dry_run:
            return await aio.run(erase, dry_run=True)
        return await _once(request, erase, casstore.Receipt, about)


async def _end(
    request: Call,
    id: str,
    reached: Callable[[Caller], Iterable[casstore.Hold | casstore.QueuedErasure]],
    end: Callable[[str], None],
    missing: str,
) -> None:
    """End a hold or a queued erasure. One beyond the token's reach is 404, as a missing one is."""

    def attempt() -> bool:
        if all(each.id != id for each in reached(request.caller)):
            raise NotFound(missing)
        end(id)
        return True

    await _once(request, attempt, bool)


# Export


@post(SESSION + "/export", role="operator", gives=ZIP, status_code=200)
async def export_session(request: Call) -> Stream:
    """The session as a signed bag."""
    return await exported(request, (await request.to_read()).export)


@post(_SUBJECT + "/export", role="operator", gives=ZIP, status_code=200)
async def export_subject(request: Call, subject: FromPath[str], workspace: Filter = None) -> Stream:
    """Everything about the subject as a signed bag."""
    admin, (workspace, _) = request.caller.store.admin, request.caller.confine(workspace, subject)
    return await exported(request, partial(admin.export_subject, subject, workspace=workspace))


@get("/v1/public-key", role="reader")
async def get_public_key(request: Call) -> PublicKey:
    """The key that checks this store's receipts and exports."""
    return PublicKey(request.caller.store.admin.public_key)


# Erasure


@post(SESSION + "/revoke", role="operator", is_keyed=True, status_code=200)
async def revoke_payloads(
    request: Call, data: JSONBody[Revocation], dry_run: DryRun = False
) -> casstore.Receipt:
    """Erase payloads, and remove their text from whatever else in the session quotes them."""
    session = (await request.to_read()).sync
    serials = await aio.run(lambda: [session.stat(ref).serial for ref in data.refs])
    return await _erasure(request, partial(session.revoke, *data.refs), dry_run, serials)


@post(SESSION + "/scrub", role="operator", is_keyed=True, status_code=200)
async def scrub_session(request: Call, data: JSONBody[Secrets], dry_run: DryRun = False) -> casstore.Receipt:
    """Erase secrets from the session, and block them there."""
    scrub = (await request.to_read()).sync.scrub
    return await _scrub(request, partial(scrub, data.texts), dry_run)


@post("/v1/scrub", role="operator", is_keyed=True, status_code=200)
async def scrub_store(request: Call, data: JSONBody[Secrets], dry_run: DryRun = False) -> casstore.Receipt:
    """Erase secrets from the whole store, except what is held, and block them."""
    request.caller.require_reach(None, None)
    return await _scrub(request, partial(request.caller.store.sync.admin.scrub, data.texts), dry_run)


async def _scrub(request: Call, scrub: Callable[..., casstore.Receipt], dry_run: bool) -> casstore.Receipt:
    """Refuse a key that was first used for other texts.

    No digest of a secret is kept to compare with. So a repeat is a conflict if its texts are still stored.
    """
    is_repeat = True

    def attempt(dry_run: bool = False) -> casstore.Receipt:
        nonlocal is_repeat
        is_repeat = False
        return scrub(dry_run=dry_run)

    receipt = await _erasure(request, attempt, dry_run)
    if is_repeat and (await request.slowly(scrub, dry_run=True)).erased:
        raise casstore.CommandConflict("admin", request.key or "")
    return receipt


@post(SESSION + "/erase", role="operator", is_keyed=True, status_code=200)
async def erase_session(request: Call, dry_run: DryRun = False) -> casstore.Receipt:
    """Erase the session, and leave its id free to use again."""
    session = (await request.to_read()).sync

    def erase(dry_run: bool = False) -> casstore.Receipt:
        receipt = session.erase(dry_run=dry_run)
        if receipt.complete and not receipt.erased:  # A misspelt id must not pass for an erasure.
            raise casstore.SessionNotFound(session.id)
        return receipt

    return await _erasure(request, erase, dry_run)


@post(SESSION + "/delete", role="operator", is_keyed=True, status_code=200)
async def delete_session(request: Call, dry_run: DryRun = False) -> casstore.Receipt:
    """Erase the session, and leave a tombstone that refuses its id."""
    return await _erasure(request, (await request.to_read()).sync.delete, dry_run)


@post(_SUBJECT + "/erase", role="operator", is_keyed=True, status_code=200)
async def erase_subject(
    request: Call, subject: FromPath[str], workspace: Filter = None, dry_run: DryRun = False
) -> casstore.Receipt:
    """Erase everything about the subject, and queue what is held. See the receipt's `complete`."""
    admin, (workspace, _) = request.caller.store.sync.admin, request.caller.confine(workspace, subject)
    return await _erasure(request, partial(admin.erase_subject, subject, workspace=workspace), dry_run)


@get("/v1/queued-erasures", role="operator")
async def list_queued_erasures(
    request: Call, after: Cursor = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.QueuedErasure]:
    """The erasures that wait for a hold's release, by id."""
    return page_by_id(await aio.run(_queued, request.caller), after, limit, lambda each: each.id)


@delete(_QUEUED, role="operator", is_keyed=True)
async def cancel_erasure(request: Call, erasure: FromPath[str]) -> None:
    """Take an erasure off the queue, so that what holds kept from it stays."""
    admin = request.caller.store.sync.admin
    await _end(request, erasure, _queued, admin.cancel_erasure, "no such erasure is queued")


@get(_QUEUED + "/receipts", role="operator")
async def list_queued_receipts(
    request: Call, erasure: FromPath[str], after: After = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.Receipt]:
    """The receipts of what sweeps have carried out of this erasure, oldest first."""
    token, start = request.caller.token, int(after or 0)

    def is_reached(receipt: casstore.Receipt) -> bool:
        items = (*receipt.erased, *receipt.held, *receipt.retained)
        owners = [(item.workspace_id or None, item.subject_id or None) for item in items] or [(None, None)]
        return all(token.reaches(*owner) for owner in owners)

    receipts = list(filter(is_reached, await request.caller.store.admin.queued_receipts(erasure)))
    return page_by_place(receipts[start:], start, limit)


def _queued(caller: Caller) -> list[casstore.QueuedErasure]:
    queued = caller.store.sync.admin.queued_erasures()
    return [each for each in queued if caller.token.reaches(each.workspace, each.subject)]


# Holds


@post(SESSION + "/holds", role="operator", is_keyed=True)
async def hold_session(request: Call, data: JSONBody[NewHold]) -> casstore.Hold:
    """Put the session under a legal hold."""
    session = await request.to_read()
    admin = request.caller.store.sync.admin
    return await _hold(request, partial(admin.hold, session=session.id, workspace=session.workspace), data)


@post(_SUBJECT + "/holds", role="operator", is_keyed=True)
async def hold_subject(request: Call, subject: FromPath[str], data: JSONBody[NewHold]) -> casstore.Hold:
    """Put the subject under a legal hold, in every workspace."""
    request.caller.require_reach(None, subject)
    return await _hold(request, partial(request.caller.store.sync.admin.hold, subject=subject), data)


async def _hold(request: Call, place: Callable[..., casstore.Hold], data: NewHold) -> casstore.Hold:
    """The reason is content, so it is not kept with the answer. It is read from the hold, if in force."""
    place = partial(place, reason=data.reason, operation_id=_operation_id(request))
    placed = await _once(request, lambda: replace(place(), reason=""), casstore.Hold)
    return next((each for each in await request.caller.store.admin.holds() if each.id == placed.id), placed)


@get("/v1/holds", role="operator")
async def list_holds(
    request: Call, after: Cursor = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.Hold]:
    """The holds in force, by id."""
    return page_by_id(await aio.run(_holds, request.caller), after, limit, lambda hold: hold.id)


@delete("/v1/holds/{hold:str}", role="operator", is_keyed=True)
async def release_hold(request: Call, hold: FromPath[str]) -> None:
    """End a hold. The next sweep erases what was kept only for it."""
    await _end(
        request, hold, _holds, request.caller.store.sync.admin.release_hold, "no such hold is in force"
    )


def _holds(caller: Caller) -> list[casstore.Hold]:
    admin, token = caller.store.sync.admin, caller.token

    def subject(hold: casstore.Hold) -> str | None:
        if token.subject and hold.session and hold.workspace:
            return admin.subject_of(hold.session, hold.workspace)
        return hold.subject

    return [hold for hold in admin.holds() if token.reaches(hold.workspace, subject(hold))]


# Evidence


@get("/v1/audit", role="operator")
async def list_audit(
    request: Call, after: After = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.AuditEntry]:
    """The audit log, oldest first. For a confined token, a page that has a `next` may be short or empty."""
    token = request.caller.token
    count = limit + 1 if token.reaches(None, None) else _AUDIT_ENTRIES_READ
    entries = await request.caller.store.admin.audit(int(after or 0), limit=count)
    reached = (each for each in entries if token.reaches(each.workspace_id or None, each.subject_id or None))
    page = page_of(reached, limit, lambda entry: entry.sequence)
    if page.next is None and len(entries) == count:
        page.next = str(entries[-1].sequence)
    return page


ROUTES = [
    export_session,
    export_subject,
    get_public_key,
    revoke_payloads,
    scrub_session,
    scrub_store,
    erase_session,
    delete_session,
    erase_subject,
    list_queued_erasures,
    cancel_erasure,
    list_queued_receipts,
    hold_session,
    hold_subject,
    list_holds,
    release_hold,
    list_audit,
]
