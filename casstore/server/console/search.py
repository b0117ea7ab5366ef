"""Search: the best passages, each leading to its place."""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

import casstore

from . import links
from .pages import Answer, Pages, Visit
from .sessions import labels_of

pages = Pages()

_STEP, _MOST = 20, 200
_SHORTEST_STEM, _LONGEST_ENDING = 3, 4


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
    found = [
        (each, labels[each.workspace, each.session, each.subject], _place(each, query)) for each in matches
    ]
    more = (
        links.url("/search", **{**visit.query, "limit": 2 * limit}) if limit == len(matches) < _MOST else None
    )
    return await visit.show("search", query=query, found=found, more=more)


def _place(match: casstore.Match, query: str) -> str:
    """A conversation shows only the start of a long message, so a passage far into one opens by its line."""
    mark = " ".join(_stems(match, query))
    if match.ref and match.line and (match.sequence is None or match.ref.size > casstore.markup.SHOWN_BYTES):
        return links.line(match.ref, match.line, mark=mark)
    if match.sequence is not None:
        return links.message(match.workspace, match.session, match.sequence, mark=mark)
    return links.payload(match.ref) if match.ref else links.session(match.workspace, match.session)


def _stems(match: casstore.Match, query: str) -> Iterator[str]:
    """As much of each typed word as matched. No stored word goes into an address, which a browser keeps."""
    matched = " ".join(match.text[start:end] for start, end in match.highlights).lower()
    for word in dict.fromkeys(re.findall(r"\w+", query.lower())):
        shortest = min(len(word), max(_SHORTEST_STEM, len(word) - _LONGEST_ENDING))
        stems = (word[:length] for length in range(len(word), shortest - 1, -1))
        yield from islice((stem for stem in stems if stem in matched), 1)
