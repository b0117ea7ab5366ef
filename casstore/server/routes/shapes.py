"""What many routes' requests and answers share: parameters, values that may be bytes, and pages of lists."""

import binascii
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from litestar.params import QueryParameter
from msgspec import Meta

import casstore
from casstore import aio
from casstore.contract import REF_PREFIX

from ..config import MIB

T = TypeVar("T")

MAX_NUMBER = 2**53 - 1
"""The largest that JavaScript holds exactly."""
PAGE_ITEMS = 100
_PAGE_BYTES = 4 * MIB

_SPACES = r"\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
ID_PATTERN = rf"^[ {_SPACES}]*[^\x00-\x20\x7f{_SPACES}][^\x00-\x1f\x7f]*$"
REF_PATTERN = f"^{REF_PREFIX}[0-9a-f]{{64}}$"

ID_SIZE = "At most 128 bytes of UTF-8."
"""A schema's `maxLength` counts characters, and so cannot say this."""

Id = Annotated[str, Meta(pattern=ID_PATTERN, description=ID_SIZE)]
MaybeId = Annotated[str, Meta(pattern=f"^$|{ID_PATTERN}", description=ID_SIZE)] | None
"""Answers have an empty text for an id that was not given, and so has a struct in Go."""
Ref = Annotated[str, Meta(pattern=REF_PATTERN)]
Number = Annotated[float, Meta(ge=0, le=MAX_NUMBER, multiple_of=1)]
"""JSON has no integers apart from its other numbers, and some languages write 1 as 1.0."""
Era = Annotated[str, Meta(pattern="^([0-9a-f]{24})?$")]
Retention = Literal["session", "compliance"]
Encoding = Literal["json", "base64", "ref"]

IS_BASE64 = {"const": "base64"}
BASE64 = {"type": "string", "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"}

Filter = Annotated[str | None, QueryParameter(pattern=ID_PATTERN, description=ID_SIZE)]
Limit = Annotated[int, QueryParameter(ge=1, le=1000, description="The most items on the page.")]
After = Annotated[
    str | None, QueryParameter(pattern="^[0-9]{1,15}$", description="The `next` of the page before.")
]
Cursor = Annotated[str | None, QueryParameter(description="The `next` of the page before.")]
Pattern = Annotated[str, QueryParameter(pattern=r"^[^\n]+$", max_length=4096, description="In RE2's syntax.")]
Flag = Annotated[bool, QueryParameter()]


def implying(*rules: tuple[dict[str, Any], dict[str, Any]]) -> Meta:
    """For the schema of a body: if its fields fit the first of a pair, they must fit the second."""
    clauses = [
        {"if": {"properties": given, "required": [*given]}, "then": {"properties": due, "required": [*due]}}
        for given, due in rules
    ]
    return Meta(extra_json_schema={"allOf": clauses})


class Body(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A request's JSON."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Listing(msgspec.Struct, Generic[T]):
    items: list[T]
    next: str | None
    """The `after` of the next page, or None if this is the last."""


def page_of(items: Iterable[T], limit: int, cursor: Callable[[T], object]) -> Listing[T]:
    """The first items, as many as `limit` and a page's size allow. Give more than `limit`, if there are."""
    taken: list[T] = []
    size = 0
    for item in items:
        if len(taken) == limit or size > _PAGE_BYTES:
            return Listing(taken, str(cursor(taken[-1])))
        taken.append(item)
        size += len(msgspec.json.encode(item))
    return Listing(taken, None)


def read_gradually(following: Callable[[T | None, int], list[T]]) -> Iterator[T]:
    """The items that `following(last, count)` gives. They may be large, so few are read beyond a page."""
    last, count = None, 4
    while True:
        yield from (batch := following(last, count))
        if len(batch) < count:
            return
        last, count = batch[-1], min(2 * count, 64)


def page_by_id(items: Iterable[T], after: str | None, limit: int, id: Callable[[T], str]) -> Listing[T]:
    """For lists that the library gives whole. In this order, a cursor outlives the item that it names."""
    return page_of(sorted((item for item in items if after is None or id(item) > after), key=id), limit, id)


def page_by_place(rest: Iterable[T], start: int, limit: int) -> Listing[T]:
    """For items that have no id. `rest` is what follows the first `start` of them."""
    page = page_of(enumerate(rest, start + 1), limit, lambda each: each[0])
    return Listing([item for _, item in page.items], page.next)


def encoding_of(value: object) -> Encoding:
    """Bytes are sent in base64, so they must be told from text."""
    return (
        "base64" if isinstance(value, bytes) else "ref" if isinstance(value, casstore.ContentRef) else "json"
    )


def decoded(field: str, value: Any, is_base64: bool) -> Any:
    if not is_base64:
        return value
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except (TypeError, ValueError):
        raise casstore.ValidationError(field, "must be text in base64") from None


async def era_of(session: aio.Session) -> str:
    """Read this before the state that it goes with, so that an erasure in between makes it stale."""
    return (await session.records.era()).hex()


async def pin_era(session: aio.Session, era: str) -> None:
    """Have the session refuse to write state, if anything was erased since the client read its own."""
    if era:
        await session.records.get_many([])  # After a read, the object's writes check the era themselves.
        if await era_of(session) != era:
            raise casstore.StaleState(session.id, await revision_of(session))


async def revision_of(session: aio.Session) -> casstore.Revision:
    try:
        return (await session.info()).revision
    except casstore.SessionNotFound:
        return casstore.Revision()
