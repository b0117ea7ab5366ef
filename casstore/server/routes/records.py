"""Records: a session's named values."""

from typing import Annotated, Any, Literal

import msgspec
from litestar import get, post
from litestar.params import FromPath, JSONBody
from msgspec import UNSET, Meta, Struct

import casstore
from casstore import aio

from ..problems import NotFound
from .calls import SESSION, Call
from .shapes import (
    BASE64,
    IS_BASE64,
    PAGE_ITEMS,
    Body,
    Cursor,
    Encoding,
    Era,
    Flag,
    Limit,
    Listing,
    decoded,
    encoding_of,
    era_of,
    implying,
    page_by_id,
    page_of,
    pin_era,
    read_gradually,
)

Name = Annotated[str, Meta(min_length=1, max_length=1024)]
Key = str | tuple[str | int, ...]


class RecordName(Body, frozen=True):
    group: Name
    key: Name


class NewRecord(RecordName, frozen=True):
    value: Any
    encoding: Literal["json", "base64"] = "json"


Entries = tuple[Annotated[NewRecord, implying(({"encoding": IS_BASE64}, {"value": BASE64}))], ...] | None
Names = tuple[RecordName, ...] | None
"""Go writes an empty list as null."""


class RecordChange(Body, frozen=True):
    present: Names = ()
    absent: Names = ()
    last: Names = ()
    clear: tuple[Name, ...] | None = ()
    delete: Names = ()
    put: Entries = ()
    add: Entries = ()
    era: Era = ""


class Written(Struct):
    era: str


class StoredRecord(Struct):
    key: Key
    value: Any
    encoding: Encoding
    era: str


@post(SESSION + "/records", role="writer", is_keyed=True, status_code=200)
async def write_records(request: Call, data: JSONBody[RecordChange]) -> Written:
    """Make all of these changes or none.

    Each of `present` must exist, each of `absent` must not, and each of `last` must end its group. Then
    `clear` and `delete` go, each of `put` is stored, and each of `add` whose key is free.
    """
    session = await request.to_write()
    await pin_era(session, data.era)
    era = await session.records.write(
        present=_names(data.present),
        absent=_names(data.absent),
        last=_names(data.last),
        clear=data.clear or (),
        delete=_names(data.delete),
        put=_entries(data.put),
        add=_entries(data.add),
        operation_id=request.key,
    )
    return Written(era.hex())


def _names(records: Names) -> list[tuple[str, str]]:
    return [(each.group, each.key) for each in records or ()]


def _entries(records: Entries) -> list[tuple[str, str, Any]]:
    return [
        (each.group, each.key, decoded("value", each.value, each.encoding == "base64"))
        for each in records or ()
    ]


@get(SESSION + "/records", role="reader")
async def list_groups(request: Call, after: Cursor = None, limit: Limit = PAGE_ITEMS) -> Listing[str]:
    """The groups that hold a record, by name. Those that Python names by a tuple are left out."""
    groups = await (await request.to_read()).records.groups()
    return page_by_id((group for group in groups if isinstance(group, str)), after, limit, str)


@get(SESSION + "/records/{group:str}", role="reader")
async def scan_records(
    request: Call,
    group: FromPath[str],
    reverse: Flag = False,
    after: Cursor = None,
    limit: Limit = PAGE_ITEMS,
) -> Listing[StoredRecord]:
    """A group's records in the order of insertion, or its reverse."""
    session, start = await request.to_read(), None if after is None else _key_at(after)
    era = await era_of(session)
    records = session.sync.records

    def following(last: StoredRecord | None, count: int) -> list[StoredRecord]:
        key = start if last is None else last.key
        found = records.scan(group, reverse=reverse, limit=count, after=key)
        if not found and key is not None and records.get(group, key, UNSET) is UNSET:
            raise casstore.RecordConflict("present", 0)  # An empty page would pass for the group's end.
        return [StoredRecord(key, value, encoding_of(value), era) for key, value in found]

    return await aio.run(
        page_of, read_gradually(following), limit, lambda each: msgspec.msgpack.encode(each.key).hex()
    )


def _key_at(cursor: str) -> Key:
    try:
        return msgspec.msgpack.Decoder(Key).decode(bytes.fromhex(cursor))
    except (ValueError, msgspec.DecodeError):
        raise casstore.ValidationError("after", "must be the `next` of a page") from None


@get(SESSION + "/records/{group:str}/{key:str}", role="reader")
async def get_record(request: Call, group: FromPath[str], key: FromPath[str]) -> StoredRecord:
    """One record."""
    session = await request.to_read()
    era, value = await era_of(session), await session.records.get(group, key, UNSET)
    if value is UNSET:
        raise NotFound("the session has no such record")
    return StoredRecord(key, value, encoding_of(value), era)


ROUTES = [write_records, list_groups, scan_records, get_record]
