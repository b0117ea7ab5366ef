"""Sessions and their conversations: the list of them, turns, the context and the messages."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from litestar import get, post, put
from litestar.params import JSONBody, QueryParameter
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple

import casstore
from casstore import aio

from .calls import SESSION, Call
from .shapes import (
    BASE64,
    ID_PATTERN,
    IS_BASE64,
    MAX_NUMBER,
    PAGE_ITEMS,
    REF_PATTERN,
    After,
    Body,
    Cursor,
    Encoding,
    Era,
    Filter,
    Limit,
    Listing,
    MaybeId,
    Number,
    Retention,
    decoded,
    encoding_of,
    era_of,
    implying,
    page_of,
    pin_era,
    revision_of,
)

Label = Annotated[str, Meta(pattern=ID_PATTERN, description="At most 256 bytes of UTF-8.")]


class Title(Body, frozen=True):
    title: Annotated[
        str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f]*$", description="At most 256 bytes of UTF-8.")
    ]


class NewMessage(Body, frozen=True):
    role: Label
    content: Any
    encoding: Encoding = "json"
    """Whether the content is itself, bytes in base64, or the ref of one of the session's payloads."""
    kind: Label = "message"
    tool_call_id: MaybeId = None
    retention: Retention = "session"


_ENCODED = implying(
    ({"encoding": IS_BASE64}, {"content": BASE64}),
    ({"encoding": {"const": "ref"}}, {"content": {"type": "string", "pattern": REF_PATTERN}}),
)


class ExpectedRevision(Body, frozen=True):
    session: Number
    durable: Number
    source: Number


class NewContext(Body, frozen=True):
    content: Annotated[str, Meta(min_length=1)]
    encoding: Literal["json", "base64"] = "json"
    summary: Any = None


class Turn(Body, frozen=True):
    messages: list[Annotated[NewMessage, _ENCODED]] | None
    context: Annotated[NewContext | None, implying(({"encoding": IS_BASE64}, {"content": BASE64}))] = None
    expected: ExpectedRevision | None = None
    era: Era = ""


class Context(Struct):
    content: str | None
    encoding: Literal["json", "base64"]
    revision: casstore.Revision
    era: str


class Message(casstore.ConversationMessage, frozen=True, kw_only=True):
    encoding: Encoding


@get("/v1/sessions", role="reader")
async def list_sessions(
    request: Call,
    workspace: Filter = None,
    subject: Filter = None,
    after: Cursor = None,
    limit: Limit = PAGE_ITEMS,
) -> Listing[casstore.SessionInfo]:
    """The sessions that the token reaches, most recently written first."""
    workspace, subject = request.caller.confine(workspace, subject)
    found = await request.caller.store.sessions(
        workspace=workspace, subject=subject, after=after, limit=limit + 1
    )
    return page_of(found, limit, lambda info: info.cursor)


@get(SESSION, role="reader")
async def get_session(request: Call) -> casstore.SessionInfo:
    """The session's subject, title, revision and size."""
    return await (await request.to_read()).info()


@put(SESSION + "/title", role="writer", status_code=204)
async def set_title(request: Call, data: JSONBody[Title]) -> None:
    """Set the session's title. An empty one removes it."""
    await (await request.to_write()).set_title(data.title)


@post(SESSION + "/turns", role="writer", is_keyed=True)
async def commit_turn(request: Call, data: JSONBody[Turn]) -> casstore.Revision:
    """Store one turn's messages and, if one is given, the new context.

    With a context, send as `expected` and `era` what came with the one that it was made from.
    """
    session = await request.to_write()
    await pin_era(session, data.era)
    messages = [await _message(session, each) for each in data.messages or ()]
    context = data.context
    return await session.commit(
        messages,
        decoded("context", context.content, context.encoding == "base64") if context else None,
        operation_id=request.key,
        expected=casstore.Revision(*map(int, astuple(data.expected))) if data.expected else None,
        summary=context.summary if context else None,
    )


async def _message(session: aio.Session, new: NewMessage) -> casstore.Message:
    if new.encoding == "ref":
        content = (await session.stat(new.content)).ref
    else:
        content = decoded("content", new.content, new.encoding == "base64")
    return casstore.Message(new.role, content, new.kind, new.tool_call_id or "", new.retention)


@get(SESSION + "/context", role="reader")
async def get_context(request: Call) -> Context:
    """The active context, which is null if there is none, and what the next turn should expect."""
    session = await request.to_read()
    # In this order, a write in between makes the next turn fail, and never overwrite what it did not see.
    era, revision = await era_of(session), await revision_of(session)
    context = await session.context()
    try:
        return Context(None if context is None else context.decode(), "json", revision, era)
    except UnicodeDecodeError:
        return Context(b64encode(context or b"").decode(), "base64", revision, era)


@get(SESSION + "/conversation", role="reader")
async def get_conversation(
    request: Call,
    after: After = None,
    before: Annotated[int | None, QueryParameter(ge=1, le=MAX_NUMBER)] = None,
    last: Annotated[int | None, QueryParameter(ge=1, le=MAX_NUMBER, description="Only the newest N.")] = None,
    limit: Limit = PAGE_ITEMS,
) -> Listing[Message]:
    """The messages in one form, whichever host stored them, oldest first. `after` is a sequence."""
    session = (await request.to_read()).sync

    def messages() -> Iterator[Message]:
        for each in session.conversation(after=int(after or 0), before=before, last=last, limit=limit + 1):
            yield Message(**asdict(each), encoding=encoding_of(each.content))

    return await aio.run(page_of, messages(), limit, lambda message: message.sequence)


ROUTES = [list_sessions, get_session, set_title, commit_turn, get_context, get_conversation]
