"""The one form that every host's messages are read in."""

from datetime import datetime
from typing import Any, ClassVar

from casstore_index.types import ContentRef

from ..turns.events import Message
from .parts import SUBAGENT, Part, interpret


class ConversationMessage(Message, frozen=True, kw_only=True):
    """A message of any host. `content` is as it was stored, and `text` and `parts` are what it says."""

    _content: ClassVar[tuple[str, ...]] = ("content", "text")

    sequence: int
    time: datetime | None
    """None if its host kept none."""
    text: str = ""
    """The words of those parts that are of the message's own kind."""
    parts: tuple[Part, ...] = ()
    ref: ContentRef | None = None
    """Its payload, if it is one."""
    truncated: bool = False
    """Whether only the start of the payload was read. `content` is then the ref."""
    revoked: bool = False
    hash_only: bool = False
    provenance: str = "host"


def read_message(
    value: Any, role: str = "", kind: str = "message", tool_call_id: str = "", **facts: Any
) -> ConversationMessage:
    role, kind, parts = interpret(value, role, kind, tool_call_id)
    if facts.get("revoked") or facts.get("hash_only"):
        parts = ()
    own = [part for part in parts if part.kind == kind.removeprefix(SUBAGENT)] or parts
    return ConversationMessage(
        role=role,
        kind=kind,
        tool_call_id=tool_call_id or next((part.tool_call_id for part in parts if part.tool_call_id), ""),
        text="\n".join(filter(None, map(_words, own))),
        parts=parts,
        **{"content": value} | facts,
    )


def _words(part: Part) -> str:
    return f"{part.tool}\n{part.text}".strip() if part.kind == "tool_call" else part.text
