"""What a transcript shows of an export's files: a card for each message or stored item."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from casstore_index.blob import Blob

from ..blobs.read import read_from
from ..blobs.text import text_prefix
from ..conversation.messages import ConversationMessage, read_message
from ..conversation.parts import outline
from ..core.tables import Form
from ..core.values import restore
from ..markup.elements import Html, isolated, join, note, tag
from ..markup.messages import ABSENT, SHOWN_BYTES, only_the_start, passage, render_conversation
from ..markup.wording import size, when
from .listings.payloads import JSON_SUFFIX, PayloadEntry
from .listings.turns import EventEntry
from .parts import BINARY_SUFFIX, BagPart

PARSED_BYTES = 1 << 18
"""Larger content is not looked into, and only its start is shown."""


class Card(NamedTuple):
    """A message, with its payload if it has one."""

    event: EventEntry
    payload: PayloadEntry[Blob] | None


def weight_of(content_bytes: int) -> int:
    """About how many bytes of HTML a card takes."""
    return 400 + min(content_bytes, SHOWN_BYTES)


def address(part: BagPart, file: str) -> str:
    return f"{part.facts.folder}/{file}"


def read_cards(part: BagPart, cards: list[Card]) -> Iterator[ConversationMessage]:
    for (event, payload), contents in part.capture.read_ahead(
        cards, lambda card: _small_blob(part, card.payload)
    ):
        value, is_cut, state = "", False, payload.state if payload else "stored"
        if payload and state == "stored":
            blob = part.blobs[payload.ref]
            value, is_cut = _value(part, payload.file, blob, contents.get(blob))
        yield read_message(
            value,
            event.role,
            event.kind,
            event.tool_call_id,
            sequence=event.sequence,
            time=event.time,
            truncated=is_cut,
            revoked=state == "revoked",
            hash_only=state == "withheld",
        )


def render_cards(part: BagPart, prefix: str, cards: list[Card]) -> Iterator[Html]:
    stored = (card for card in cards if card.payload and card.payload.state == "stored")
    links = {event.sequence: address(part, payload.file) for event, payload in stored if payload}
    yield render_conversation(
        read_cards(part, cards), link=lambda each: links.get(each.sequence), prefix=prefix
    )


def render_items(part: BagPart, payloads: list[PayloadEntry[Blob]]) -> Iterator[Html]:
    """The payloads that no message names."""
    for payload, contents in part.capture.read_ahead(
        payloads, lambda each: _small_blob(part, each) + ([each.name] if each.name else [])
    ):
        name = (contents[payload.name] or b"").decode(errors="replace") if payload.name else ""
        if payload.state == "stored":
            blob = part.blobs[payload.ref]
            body = render_file(part, payload.file, blob, contents.get(blob))
        else:
            body = note(ABSENT[payload.state])
        heading = tag("strong", isolated(name or f"Item {payload.serial}"))
        yield tag("article", tag("header", heading, tag("time", when(payload.time))), body)


def render_file(part: BagPart, file: str, blob: Blob, data: bytes | None = None) -> Html:
    value, is_cut = _value(part, file, blob, data)
    encoded, link = outline(value).encode(errors="replace"), address(part, file)
    is_cut |= len(encoded) > SHOWN_BYTES
    ending = only_the_start(link) if is_cut else note(tag("a", f"As stored, {size(blob.size)}", href=link))
    return join(passage(text_prefix(encoded, SHOWN_BYTES)[0]), ending)


def _small_blob(part: BagPart, payload: PayloadEntry[Blob] | None) -> list[Blob]:
    blob = part.blobs.get(payload.ref) if payload and payload.size <= PARSED_BYTES else None
    return [blob] if blob else []


def _value(part: BagPart, file: str, blob: Blob, data: bytes | None) -> tuple[Any, bool]:
    """What the file holds, and whether that is only its start, which is all that is read without `data`."""
    if file.endswith(BINARY_SUFFIX):
        return f"[This is not text: {size(blob.size)}]", False
    if data is None and blob.size:
        data = part.capture.read(partial(read_from, blob=blob, start=0, stop=SHOWN_BYTES + 4))[0]
    data = data or b""
    if len(data) < blob.size:
        return text_prefix(data, SHOWN_BYTES)[0], True
    value = restore(data, Form.JSON) if file.endswith(JSON_SUFFIX) else data
    return value.decode(errors="replace") if isinstance(value, bytes) else value, False
