"""The journal: appending, reading, and following by server-sent events."""

import math
from collections.abc import AsyncIterator
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from litestar import get, post
from litestar.params import FromPath, HeaderParameter, JSONBody, QueryParameter
from litestar.response import Stream
from msgspec import Meta, Struct

import casstore
from casstore import aio

from ..problems import NotFound, problem_of
from ..site import site_of
from .calls import SESSION, Call
from .shapes import (
    PAGE_ITEMS,
    After,
    Body,
    Cursor,
    Era,
    Id,
    Limit,
    Listing,
    MaybeId,
    era_of,
    page_by_id,
    page_of,
    pin_era,
    read_gradually,
)

EVENTS = "text/event-stream"

_STREAM = SESSION + "/streams/{stream:str}"
_HEARTBEAT_SECONDS = 15


class NewOrigin(Body, frozen=True):
    kind: MaybeId = None
    provider: MaybeId = None
    driver: MaybeId = None
    channel: MaybeId = None
    confidence: Annotated[float, Meta(ge=-1e15, le=1e15)] | MaybeId = None


class NewEvent(Body, frozen=True):
    type: Id
    payload: Any = None
    event_id: MaybeId = None
    execution_id: MaybeId = None
    turn_id: MaybeId = None
    caused_by: MaybeId = None
    occurred_at: Annotated[datetime, Meta(tz=True)] | None = None
    origin: NewOrigin | None = None


class NewEvents(Body, frozen=True):
    events: Annotated[list[NewEvent], Meta(min_length=1)]
    checkpoint: Any = None
    era: Era = ""


class Appended(Struct):
    events: list[casstore.JournalEvent]


class Checkpoint(casstore.JournalCheckpoint, frozen=True, kw_only=True):
    era: str


@get(SESSION + "/streams", role="reader")
async def list_streams(
    request: Call, after: Cursor = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.Execution]:
    """Where each of the journal's streams stands, by id."""
    return page_by_id(await (await request.to_read()).streams(), after, limit, lambda each: each.stream_id)


@post(_STREAM + "/events", role="writer", is_keyed=True)
async def append_events(request: Call, stream: FromPath[str], data: JSONBody[NewEvents]) -> Appended:
    """Store the events and the checkpoint, all or none. An event whose id is known is not stored again."""
    session, key = await request.to_write(), request.key
    await pin_era(session, data.era)
    events = []
    for place, new in enumerate(data.events):
        fields = _given(new)
        fields["origin"] = casstore.Origin(**_given(new.origin or NewOrigin()))
        if key is not None:
            fields.setdefault("event_id", sha256(f"{place} {key}".encode()).hexdigest()[:32])
        events.append(casstore.JournalEvent(**fields))
    return Appended(await session.journal(stream).append(events, data.checkpoint))


def _given(body: Body) -> dict[str, Any]:
    fields = msgspec.structs.asdict(body).items()
    return {name: value for name, value in fields if name == "payload" or value not in (None, "")}


@get(_STREAM + "/events", role="reader")
async def list_events(
    request: Call, stream: FromPath[str], after: After = None, limit: Limit = PAGE_ITEMS
) -> Listing[casstore.JournalEvent]:
    """The stream's events, oldest first. `after` is a sequence."""
    journal = (await request.to_read()).sync.journal(stream)

    def following(last: casstore.JournalEvent | None, count: int) -> list[casstore.JournalEvent]:
        if start := last.sequence if last else int(after or 0):
            return journal.query(after=start, limit=count).events
        execution = journal.execution()  # Without a sequence to start after, a query gives the newest.
        first = execution.retained_from_sequence if execution else 1
        return journal.query(before=first + count, limit=count).events

    return await aio.run(page_of, read_gradually(following), limit, lambda event: event.sequence)


@get(_STREAM + "/checkpoint", role="reader")
async def get_checkpoint(request: Call, stream: FromPath[str]) -> Checkpoint:
    """The last checkpoint that was appended."""
    session = await request.to_read()
    era, checkpoint = await era_of(session), await session.journal(stream).checkpoint()
    if checkpoint is None:
        raise NotFound("the stream has no checkpoint")
    return Checkpoint(**msgspec.structs.asdict(checkpoint), era=era)


@get(_STREAM + "/follow", role="reader", gives=EVENTS)
async def follow_events(
    request: Call,
    stream: FromPath[str],
    after: After = None,
    last_event_id: Annotated[
        str | None,
        HeaderParameter(name="Last-Event-ID", pattern="^[0-9]{1,15}$", description="It overrides `after`."),
    ] = None,
    timeout: Annotated[
        int | None,
        QueryParameter(ge=0, le=86400, description="End when no event has come for so many seconds."),
    ] = None,
) -> Stream:
    """Every event beyond `after`, past and future, as server-sent events whose ids are their sequences.

    An error ends the stream with an event of the type `problem`.
    """
    journal, start = (await request.to_read()).journal(stream), int(last_event_id or after or 0)
    events = await journal.wait(start, 0)  # What is wrong from the start gets a status of its own.
    feed = _feed(request, journal, start, events, math.inf if timeout is None else timeout)
    return Stream(feed, media_type=EVENTS, headers={"x-accel-buffering": "no"})


async def _feed(
    request: Call, journal: aio.Journal, after: int, events: list[casstore.JournalEvent], timeout: float
) -> AsyncIterator[bytes]:
    site, left = site_of(request), timeout
    try:
        while True:
            lines = (b"id: %d\ndata: %b\n\n" % (each.sequence, msgspec.json.encode(each)) for each in events)
            yield b"".join(lines) or b": waiting\n\n"
            if events:
                after, left = events[-1].sequence, timeout
            elif left <= 0:
                return
            seconds = min(left, _HEARTBEAT_SECONDS)
            if (news := await site.unless_draining(journal.wait(after, seconds))) is None:
                return
            events, left = news, left - seconds
            await site.access.authenticate(request.scope["state"]["secret"])
    except casstore.CasstoreError as error:
        yield b"event: problem\ndata: %b\n\n" % msgspec.json.encode(problem_of(error))


ROUTES = [list_streams, append_events, list_events, get_checkpoint, follow_events]
