"""Every erasure takes the same three steps: its plan, a confirmation, and its receipt."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import casstore

from ..problems import NotFound
from . import links
from .pages import Answer, Pages, Visit

pages = Pages()

_PLAN_SECONDS = 15 * 60
_PLANS_PER_LOGIN = 100
_WORD = "erase"

_Erase = Callable[..., Awaitable[casstore.Receipt]]
"""Takes `dry_run`."""


@dataclass(repr=False)
class Plan:
    title: str
    word: str
    """What must be typed to confirm it."""
    back: str
    erase: _Erase | None
    """A scrub's holds the secret, which is thus in no page or address. It goes once it is used, or lapses."""
    receipt: casstore.Receipt
    """The dry run's, until the erasure's own takes its place."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def lapse(self) -> None:
        self.erase = None


@pages.post("/subjects/{subject}/erase")
async def erase_subject(visit: Visit) -> Answer:
    id = visit.path["subject"]
    workspace, _ = visit.caller.confine(None, id)
    erase = partial(visit.caller.store.admin.erase_subject, id, workspace=workspace)
    title = f"Erase the subject {id}" + (f" in {workspace}" if workspace else "")
    return await _propose(visit, title, erase, links.subject(id), word=id if id.isprintable() else _WORD)


@pages.post("/sessions/{workspace}/{id}/erase")
async def erase_session(visit: Visit) -> Answer:
    session = await visit.session()
    return await _propose(
        visit, f"Erase the session {session.id}", session.erase, links.subject(session.subject)
    )


@pages.post("/sessions/{workspace}/{id}/payloads/{ref}/revoke")
async def revoke(visit: Visit) -> Answer:
    session = await visit.session()
    info = await session.stat(visit.path["ref"])
    title = f"Revoke payload {info.serial} of {session.id}"
    return await _propose(
        visit, title, partial(session.revoke, info.ref), links.session(session.workspace, session.id)
    )


@pages.post("/sessions/{workspace}/{id}/scrub")
async def scrub_session(visit: Visit) -> Answer:
    session = await visit.session()
    back = links.session(session.workspace, session.id)
    return await _propose(
        visit, f"Scrub a secret from {session.id}", partial(session.scrub, _secret(visit)), back
    )


@pages.post("/scrub")
async def scrub_store(visit: Visit) -> Answer:
    visit.caller.require_reach(None, None)
    scrub = partial(visit.caller.store.admin.scrub, _secret(visit))
    return await _propose(visit, "Scrub a secret from the whole store", scrub, "/privacy")


def _secret(visit: Visit) -> str:
    """A browser sends each line break as CRLF, and a paste often brings one along."""
    return visit.form.get("secret", "").replace("\r\n", "\n").strip()


@pages.post("/sweep")
async def sweep(visit: Visit) -> Answer:
    visit.caller.require_reach(None, None)
    return await _propose(visit, "Sweep the store", visit.caller.store.admin.sweep, "/privacy")


async def _propose(visit: Visit, title: str, erase: _Erase, back: str, word: str = _WORD) -> Answer:
    id, plans = secrets.token_hex(8), visit.login.plans
    plans[id] = Plan(title, word, back, erase, await erase(dry_run=True))
    asyncio.get_running_loop().call_later(_PLAN_SECONDS, plans[id].lapse)
    if len(plans) > _PLANS_PER_LOGIN:
        del plans[next(iter(plans))]
    return visit.go(f"/plans/{id}")


@pages.get("/plans/{id}", role="operator")
async def show(visit: Visit) -> Answer:
    return await visit.show("plan", plan=_find(visit), error="")


@pages.post("/plans/{id}")
async def confirm(visit: Visit) -> Answer:
    """The answer itself carries the receipt: the server may have stopped before a redirect was followed."""
    plan, error = _find(visit), ""
    async with plan.lock:  # A second click waits for the first, and gets the same receipt.
        if (erase := plan.erase) and visit.form.get("word", "").split() != plan.word.split():
            error = "What you typed does not match, so nothing was erased."
        elif erase:
            seen, plan.receipt = plan.receipt, await erase(dry_run=True)
            if _targets(plan.receipt) <= _targets(seen):
                plan.receipt, plan.erase = await erase(dry_run=False), None
            else:
                error = "It would now reach more than you saw, so nothing was erased. This is the new plan."
    return await visit.show("plan", 409 if error else 200, plan=plan, error=error)


def _targets(receipt: casstore.Receipt) -> set[tuple[str, ...]]:
    return {
        (item.kind, item.workspace_id, item.session_id, item.name)
        for item in receipt.erased
        if item.kind != "leftovers"
    }


@pages.post("/plans/{id}/cancel")
async def cancel(visit: Visit) -> Answer:
    plan = _find(visit)
    async with plan.lock:
        if not plan.receipt.dry_run:
            return visit.go(f"/plans/{visit.path['id']}", "It was too late to cancel.")
        plan.lapse()
        visit.login.plans.pop(visit.path["id"], None)
    return visit.go(plan.back, "Nothing was erased.")


def _find(visit: Visit) -> Plan:
    if (plan := visit.login.plans.get(visit.path["id"])) is None:
        raise NotFound("a plan or a receipt is kept only for the sign-in that made it")
    return plan
