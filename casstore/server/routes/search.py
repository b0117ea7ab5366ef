"""Search and grep, in one session or in all that the token reaches."""

from datetime import datetime
from itertools import islice
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

import casstore

from .calls import SESSION, Call
from .shapes import PAGE_ITEMS, REF_PATTERN, After, Filter, Flag, Limit, Listing, Pattern, page_by_place

_MOST_MATCHES = 1000

Query = Annotated[str, QueryParameter(max_length=1024, description="Words, and phrases in quotes.")]
Place = Annotated[str, QueryParameter(pattern="^[0-9]{1,3}$", description="The `next` of the page before.")]
Moment = Annotated[datetime | None, QueryParameter()]


@get("/v1/search", role="reader")
async def search(
    request: Call,
    q: Query,
    workspace: Filter = None,
    subject: Filter = None,
    since: Moment = None,
    before: Moment = None,
    after: Place = "0",
    limit: Limit = 10,
) -> Listing[casstore.Match]:
    """The passages that match best, up to the thousandth. An operator's search is audited."""
    caller = request.caller
    workspace, subject = caller.confine(workspace, subject)
    store = caller.store.sync
    matches = await request.slowly(
        store.admin.search if caller.token.has_role("operator") else store.search,
        q,
        workspace=workspace,
        subject=subject,
        since=since,
        before=before,
        limit=_wanted(after, limit),
    )
    return page_by_place(matches[int(after) :], int(after), limit)


@get(SESSION + "/search", role="reader")
async def search_session(
    request: Call,
    q: Query,
    ref: Annotated[str | None, QueryParameter(pattern=REF_PATTERN, description="Only this payload.")] = None,
    after: Place = "0",
    limit: Limit = 10,
) -> Listing[casstore.Match]:
    """The session's passages that match best, up to the thousandth."""
    session = (await request.to_read()).sync
    matches = await request.slowly(session.search, q, ref=ref, limit=_wanted(after, limit))
    return page_by_place(matches[int(after) :], int(after), limit)


@get("/v1/grep", role="operator")
async def grep_store(
    request: Call,
    pattern: Pattern,
    literal: Flag = False,
    ignore_case: Flag = False,
    workspace: Filter = None,
    subject: Filter = None,
    session: Filter = None,
    after: After = None,
    limit: Limit = PAGE_ITEMS,
) -> Listing[casstore.Mention]:
    """Every line that matches, in any kind of content that the token reaches. It is audited.

    Each page is counted from the start, so a write between two pages can shift them.
    """
    workspace, subject = request.caller.confine(workspace, subject)
    start = int(after or 0)

    def find() -> Listing[casstore.Mention]:
        mentions = request.caller.store.sync.admin.grep(
            pattern,
            literal=literal,
            ignore_case=ignore_case,
            workspace=workspace,
            subject=subject,
            session=session,
            limit=start + limit + 1,
        )
        return page_by_place(islice(mentions, start, None), start, limit)

    return await request.slowly(find)


def _wanted(after: str, limit: int) -> int:
    return min(int(after) + limit + 1, _MOST_MATCHES)


ROUTES = [search, search_session, grep_store]
