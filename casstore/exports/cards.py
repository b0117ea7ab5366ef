"""The transcript's HTML, in which text is inert: one card for each message or stored item."""

import html
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from casstore_index.blob import Blob

from ..blobs.read import head, read_from
from ..conversation.messages import ConversationMessage
from ..conversation.parts import ROLES, SUBAGENT, Part, Said, interpret, outline, parsed
from ..core.tables import Form
from ..core.values import restore
from ..display import inert_page_text
from .listings.payloads import JSON_SUFFIX, PayloadEntry
from .listings.turns import EventEntry
from .parts import BINARY_SUFFIX, BagPart

PARSED_BYTES = 1 << 18
"""Larger content is not looked into, and only its start is shown."""
_SHOWN_BYTES = 16_000
# Longer than this, whatever is not speech starts folded.
_UNFOLDED_CHARACTERS = 400

_LABELS = {
    "message": "",
    "context": "Context",
    "reasoning": "Reasoning",
    "tool_call": "Used a tool",
    "tool_result": "Result",
    "image": "An image, which is in the stored file",
    "file": "An attachment, which is in the stored file",
    "data": "Data",
}

ABSENT = {
    "revoked": "This was erased, and is no longer held.",
    "withheld": "The content was never stored; only its size was.",
}


class Html(str):
    """Markup. Any other string is escaped on its way into an element."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """`kind` stands for the attribute `class`."""
    pairs = (
        f' {"class" if key == "kind" else key}="{html.escape(value)}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{''.join(pairs)}>{join(*children)}</{name}>")


def join(*children: str) -> Html:
    return Html("".join([child if isinstance(child, Html) else _escape(child) for child in children]))


def isolated(text: str) -> Html:
    """A name, which then cannot change the direction of the words around it."""
    return tag("bdi", text)


def note(*children: str) -> Html:
    return tag("p", *children, kind="note")


def when(time: datetime) -> str:
    return f"{time.day} {time:%B %Y, %H:%M} UTC"


def size(count: int) -> str:
    for unit, scale in ("GB", 10**9), ("MB", 10**6), ("kB", 10**3):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return counted(count, "byte")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _escape(text: str) -> str:
    return html.escape(inert_page_text(text), quote=False)


class Card(NamedTuple):
    """A message, with its payload if it has one; or a payload that no message names."""

    event: EventEntry | None
    payload: PayloadEntry[Blob] | None


def weight_of(content_bytes: int) -> int:
    """About how many bytes of HTML a card takes."""
    return 400 + min(content_bytes, _SHOWN_BYTES)


def render_cards(part: BagPart, cards: list[Card]) -> Iterator[Html]:
    def blobs_of(card: Card) -> list[Blob]:
        if card.payload is None:
            return []
        content = part.blobs.get(card.payload.ref) if card.payload.size <= PARSED_BYTES else None
        return [blob for blob in (content, card.payload.name) if blob]

    for (event, payload), contents in part.capture.read_ahead(cards, blobs_of):
        name = (contents[payload.name] or b"").decode(errors="replace") if payload and payload.name else ""
        said = interpret("", event.role, event.kind) if event else Said("", "message", ())
        if payload is None or payload.state != "stored":
            body = note(ABSENT[payload.state] if payload else "This entry has no content.")
        else:
            blob = part.blobs[payload.ref]
            said, body = _file(part, payload.file, blob, contents.get(blob), said)
        if event:
            yield _card(said.role, said.kind, body, event.time, name)
        elif payload:
            yield _article("other", name or f"Item {payload.serial}", body, payload.time)


def render_message(part: BagPart, file: str, message: ConversationMessage) -> Html:
    """A message that lies inside a file."""
    if message.revoked or message.hash_only:
        body = note(ABSENT["revoked" if message.revoked else "withheld"])
    else:
        body = _body(part, file, Said(message.role, message.kind, message.parts), "Open the file")
    return _card(message.role, message.kind, body, message.time)


def render_file(part: BagPart, file: str, blob: Blob) -> Html:
    return _file(part, file, blob, None, Said("", "message", ()))[1]


def _file(part: BagPart, file: str, blob: Blob, data: bytes | None, stated: Said) -> tuple[Said, Html]:
    """What the file says, and its HTML. Without `data`, it reads only the start."""
    if file.endswith(BINARY_SUFFIX):
        return stated, note("This is not text. ", link(part, file, f"Open the file ({size(blob.size)})"))
    if blob.size == 0:
        return stated, note("This is empty.")
    start = _SHOWN_BYTES + 4  # A character more than is shown, so that the cut is noticed.
    if data is None:
        data = part.capture.read(partial(read_from, blob=blob, start=0, stop=start))[0]
    is_json = file.endswith(JSON_SUFFIX) and len(data) == blob.size
    content = restore(data, Form.JSON) if is_json else data[:start].decode(errors="replace")
    said = interpret(content, stated.role, stated.kind)
    return said, _body(part, file, said, f"Open all {size(blob.size)}")


def link(part: BagPart, file: str, label: str) -> Html:
    return tag("a", label, href=f"{part.facts.folder}/{file}")


def _card(role: str, kind: str, body: Html, time: datetime | None, *remarks: str) -> Html:
    if kind.removeprefix(SUBAGENT) == "context":
        return _article("system", "Added by the application", body, time, *remarks)
    style, speaker = (role, role.capitalize()) if role in ROLES else ("other", role)
    return _article(style, speaker, body, time, "" if kind == "message" else kind.replace("_", " "), *remarks)


def _article(style: str, heading: str, body: Html, time: datetime | None, *remarks: str) -> Html:
    spans = [tag("span", isolated(remark)) for remark in remarks if remark]
    header = tag("header", tag("strong", isolated(heading)), *spans, tag("time", when(time)) if time else "")
    return tag("article", header, body, kind=style)


def _body(part: BagPart, file: str, said: Said, whole: str) -> Html:
    shown, room = [], _SHOWN_BYTES
    is_speech = said.role in ("user", "assistant") and said.kind.endswith("message")
    for each in said.parts:
        encoded = (outline(parsed(each.text)) if each.kind == "tool_result" else each.text).encode(
            errors="replace"
        )
        shown.append(_passage(head(encoded, room)[0], _label(each), is_speech))
        room -= len(encoded) + 100 * (len(shown) > 1)
        if room < 0:
            return join(*shown, note("Only the start is shown. ", link(part, file, whole)))
    return join(*shown, tag("footer", link(part, file, "As stored")))


def _label(part: Part) -> str:
    return (
        f"Used the tool {part.tool[:128]}" if part.tool and part.kind == "tool_call" else _LABELS[part.kind]
    )


def _passage(text: str, label: str, is_speech: bool) -> Html:
    if is_speech and not label:
        return tag("div", text, kind="speech", dir="auto")
    if not text:
        return note(isolated(label))
    if len(text) > _UNFOLDED_CHARACTERS:
        start = tag("span", isolated(" ".join(text[:300].split())[:80] + "…"))
        return tag("details", tag("summary", isolated(label or "Show"), start), tag("pre", text))
    return (
        tag("details", tag("summary", isolated(label)), tag("pre", text), open="")
        if label
        else tag("pre", text)
    )
