"""Search: the best passages, each leading to its place."""

from datetime import timedelta

import casstore

from . import links
from .pages import Answer, Pages, Visit
from .sessions import labels_of

pages = Pages()

_STEP, _MOST = 20, 200


@pages.get("/search")
async def search(visit: Visit) -> Answer:
    query, (workspace, subject), store = (visit.text("q") or "").strip(), visit.filters(), visit.caller.store
    limit, until = min(visit.number("limit") or _STEP, _MOST), visit.date("until")
    matches: list[casstore.Match] = []
    if query:
        matches = await (store.admin.search if visit.is_operator else store.search)(
            query,
            workspace=workspace,
            subject=subject,
            since=visit.date("since"),
            before=until and until + timedelta(days=1),
            limit=limit,
        )
    labels = await labels_of(visit, {(each.workspace, each.session, each.subject) for each in matches})
    found = [(each, labels[each.workspace, each.session, each.subject], _place(each)) for each in matches]
    more = (
        links.url("/search", **{**visit.query, "limit": 2 * limit}) if limit == len(matches) < _MOST else None
    )
    return await visit.show("search", query=query, found=found, more=more)


def _place(match: casstore.Match) -> str:
    """A conversation shows only the start of a long message, so a passage far into one opens by its line."""
    if match.ref and match.line and (match.sequence is None or match.ref.size > casstore.markup.SHOWN_BYTES):
        return links.line(match.ref, match.line)
    if match.sequence is not None:
        return links.message(match.workspace, match.session, match.sequence)
    return links.payload(match.ref) if match.ref else links.session(match.workspace, match.session)
