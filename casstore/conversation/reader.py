"""Reading a conversation a page at a time, each page in a short transaction of its own."""

from collections.abc import Iterator, Sequence
from itertools import islice

from casstore_index.scope import Scope

from ..blobs.read import BLOCK_BYTES, read_from, read_many
from ..core.owner import OpenSession, Owner
from ..core.values import check_count
from ..turns.checkpoints import head_checkpoint
from .homes import DocumentHome, Home, Saved, Unread, homes_of, recorded
from .messages import ConversationMessage
from .parts import ROLES

_FIRST_PAGE, _MAX_PAGE = 4, 256
END = 2**63 - 1
"""Beyond every sequence."""


def conversation(
    owner: Owner, after: int, before: int | None, last: int | None, limit: int | None
) -> Iterator[ConversationMessage]:
    """The arguments are checked at once, and the store is read as the messages are taken."""
    for field, count in ("before", before), ("last", last), ("limit", limit):
        if count is not None:
            check_count(field, count)
    span = range(check_count("after", after) + 1, END if before is None else before)
    return _pages(owner, span, last, min(count for count in (last, limit, END) if count is not None))


def _pages(owner: Owner, span: range, last: int | None, wanted: int) -> Iterator[ConversationMessage]:
    homes: list[Home] = []
    key_id, size = None, _FIRST_PAGE if wanted == END else _MAX_PAGE

    def next_page(session: OpenSession) -> tuple[bytes, list[Home], list[ConversationMessage], range]:
        # Every erasure changes the key, and the homes may remember what it erased.
        current = homes if session.scope.key_id == key_id else homes_of(session)
        rest = span if last is None else _newest(session, current, span, last)
        page, rest = _page(session, current, rest, min(size, wanted))
        return session.scope.key_id, current, _finish(session.scope, page), rest

    while span and wanted:
        key_id, homes, messages, span = owner.load(next_page)
        yield from messages
        last, wanted, size = None, wanted - len(messages), min(4 * size, _MAX_PAGE)


def _shares(homes: Sequence[Home], span: range) -> Iterator[tuple[Home, int, range]]:
    """Each home's numbers follow the last one's. This gives its offset, and its own part of `span`."""
    offset = 0
    for home in homes:
        if share := range(max(span.start - offset, 1), min(span.stop - offset, home.last + 1)):
            yield home, offset, share
        offset += home.last


def _newest(session: OpenSession, homes: Sequence[Home], span: range, count: int) -> range:
    backwards = (
        offset + number
        for home, offset, share in reversed(list(_shares(homes, span)))
        for number in home.numbers(session, share[::-1])
    )
    return range(min(islice(backwards, count), default=span.stop), span.stop)


def _page(
    session: OpenSession, homes: Sequence[Home], span: range, count: int
) -> tuple[dict[int, Unread], range]:
    """At most `count` messages and about a block of content, and what is then left of `span`."""
    for home, offset, share in _shares(homes, span):
        if numbers := list(islice(home.numbers(session, share), count)):
            page: dict[int, Unread] = {}
            size = 0
            for number, unread in zip(numbers, home.fetch(session, numbers), strict=True):
                if unread:
                    page[offset + number] = unread
                    size += unread.size
                if size >= BLOCK_BYTES:
                    break
            end = min(span.stop, sum(each.last for each in homes) + 1)
            return page, range(offset + number + 1, end)
    return {}, range(0)


def unread_messages(session: OpenSession, homes: Sequence[Home], span: range) -> Iterator[tuple[int, Unread]]:
    """Those of `span`, with their sequences, for a caller that reads only some of their content."""
    for home, offset, share in _shares(homes, span):
        if numbers := list(home.numbers(session, share)):
            fetched = zip(numbers, home.fetch(session, numbers), strict=True)
            yield from ((offset + number, unread) for number, unread in fetched if unread)


def _finish(scope: Scope, page: dict[int, Unread]) -> list[ConversationMessage]:
    """Read the content of these messages, which are given by sequence."""
    whole = [each.blob for each in page.values() if each.blob and each.size == each.blob.size]
    contents = dict(zip(whole, read_many(scope, whole), strict=True))

    def content(unread: Unread) -> bytes | None:
        if unread.blob is None or unread.blob in contents:
            return contents[unread.blob] if unread.blob else None
        return read_from(scope, unread.blob, 0, unread.size)[0]

    return [unread.finish(content(unread), sequence) for sequence, unread in page.items()]


def first_user_message(session: OpenSession) -> str:
    """Compaction drops a conversation's start, so the earliest state that is kept is asked first."""

    def candidates() -> Iterator[list[Home]]:
        if oldest := head_checkpoint(session, session.head.oldest):
            yield [DocumentHome(session, Saved(oldest.context, oldest.created))]
        yield recorded(session, at_start=True)
        yield homes_of(session)

    messages = (message for homes in candidates() for message in _maybe_users(session, homes))
    return next(filter(None, map(_users_words, messages)), "")


def _maybe_users(session: OpenSession, homes: Sequence[Home]) -> Iterator[ConversationMessage]:
    span, size = range(1, END), 1
    while span:
        page, span = _page(session, homes, span, size)
        likely = {
            at: each for at, each in page.items() if not each.role or ROLES.get(each.role.lower()) == "user"
        }
        yield from _finish(session.scope, likely)
        size = min(4 * size, _MAX_PAGE)


def _users_words(message: ConversationMessage) -> str:
    if message.role != "user" or message.kind != "message" or message.tool_call_id:
        return ""
    return "\n".join(part.text for part in message.parts if part.kind == "message")
