"""Search, in one session or in all that the token reaches."""

from datetime import datetime
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

import casstore

from .calls import SESSION, Call
from .shapes import REF_PATTERN, Filter, Limit, Listing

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
    find = caller.store.admin.search if caller.token.has_role("operator") else caller.store.search
    matches = await find(
        q, workspace=workspace, subject=subject, since=since, before=before, limit=_wanted(after, limit)
    )
    return _page(matches, int(after), limit)


@get(SESSION + "/search", role="reader")
async def search_session(
    request: Call,
    q: Query,
    ref: Annotated[str | None, QueryParameter(pattern=REF_PATTERN, description="Only this payload.")] = None,
    after: Place = "0",
    limit: Limit = 10,
) -> Listing[casstore.Match]:
    """The session's passages that match best, up to the thousandth."""
    session = await request.to_read()
    return _page(await session.search(q, ref=ref, limit=_wanted(after, limit)), int(after), limit)


def _wanted(after: str, limit: int) -> int:
    return min(int(after) + limit + 1, _MOST_MATCHES)


def _page(matches: list[casstore.Match], start: int, limit: int) -> Listing[casstore.Match]:
    stop = start + limit
    return Listing(matches[start:stop], str(stop) if stop < len(matches) else None)


ROUTES = [search, search_session]
