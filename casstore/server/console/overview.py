"""The first page: what the store holds."""

import asyncio
from contextlib import suppress

import casstore
from casstore import aio

from ..site import Site
from .pages import Answer, Pages, Visit
from .sessions import listed

pages = Pages()

_RECENT_SESSIONS = 6
_PAGE_SECONDS, _SLICE_SECONDS = 0.1, 0.02


@pages.get("/")
async def overview(visit: Visit) -> Answer:
    workspace, subject = visit.filters()
    usage = await usage_of(visit, workspace, subject)
    recent = await listed(visit, workspace, subject, None, _RECENT_SESSIONS)
    return await visit.show("overview", usage=usage, recent=recent, workspace=workspace, subject=subject)


async def usage_of(visit: Visit, workspace: str | None, subject: str | None) -> casstore.Usage:
    """A page does not wait for a large store's first count, which goes on behind it."""
    site = visit.site
    is_counting = site.counting is not None and not site.counting.done()
    timeout = _SLICE_SECONDS if is_counting else _PAGE_SECONDS
    usage = await aio.run(site.store.admin.usage, workspace=workspace, subject=subject, timeout=timeout)
    if usage.uncounted and (site.counting is None or site.counting.done()):
        site.counting = asyncio.create_task(_count(site))
    return usage


async def _count(site: Site) -> None:
    """It rests whenever writers outpace it."""
    left = None
    with suppress(casstore.CasstoreError):  # The next page meets the same error, and shows it.
        while left != 0 and not site.draining.is_set():
            before, left = left, (await aio.run(site.store.admin.usage, timeout=_SLICE_SECONDS)).uncounted
            if before is not None and left > before:
                await asyncio.sleep(1)
