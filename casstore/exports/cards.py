"""The transcript's HTML, in which text is inert: one card for each message or stored item."""

import html
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from casstore_index.blob import Blob

from ..blobs.read import head, read_from
from ..conversation.passages import SPEAKERS, Passage, Said, passages_of
from .listings.payloads import JSON_SUFFIX, PayloadEntry
from .listings.turns import EventEntry
from .parts import BINARY_SUFFIX, BagPart

# Controls, and the characters that reverse the text after them.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")


PARSED_BYTES = 1 << 18
"""Larger content is not looked into, and only its start is shown."""
_SHOWN_BYTES = 16_000
# Longer than this, whatever is not speech starts folded.
_UNFOLDED_CHARACTERS = 400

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
    plain = _COLOURS.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    return html.escape(_UNSEEN.sub("\ufffd", plain), quote=False)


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
        if payload is None or payload.state != "stored":
            body = note(ABSENT[payload.state] if payload else "This entry has no content.")
        else:
            blob = part.blobs[payload.ref]
            is_speech = event is not None and event.kind.endswith("message") and _speaks(event.role)
            body = render_file(part, payload.file, blob, contents.get(blob), is_speech)
        if event:
            kind = "" if event.kind == "message" else event.kind.replace("_", " ")
            yield _card(event.role, body, event.time, kind, name)
        elif payload:
            yield _article("other", name or f"Item {payload.serial}", body, payload.time)


def render_said(part: BagPart, file: str, said: Said) -> Html:
    """A message that was found inside a file."""
    return _card(said.role, _body(part, file, said.passages, _speaks(said.role), "Open the file"))


def render_file(part: BagPart, file: str, blob: Blob, data: bytes | None, is_speech: bool) -> Html:
    """Without `data`, it reads only the start."""
    if file.endswith(BINARY_SUFFIX):
        return note("This is not text. ", link(part, file, f"Open the file ({size(blob.size)})"))
    if blob.size == 0:
        return note("This is empty.")
    start = _SHOWN_BYTES + 4  # A character more than is shown, so that the cut is noticed.
    if data is None:
        data = part.capture.read(partial(read_from, blob=blob, start=0, stop=start))[0]
    is_json = file.endswith(JSON_SUFFIX) and len(data) == blob.size
    passages = passages_of(data) if is_json else [Passage(data[:start].decode(errors="replace"))]
    return _body(part, file, passages, is_speech, f"Open all {size(blob.size)}")


def link(part: BagPart, file: str, label: str) -> Html:
    return tag("a", label, href=f"{part.facts.folder}/{file}")


def _speaks(role: str) -> bool:
    return SPEAKERS.get(role.lower()) in ("User", "Assistant")


def _card(role: str, body: Html, time: datetime | None = None, *remarks: str) -> Html:
    speaker = SPEAKERS.get(role.lower(), "")
    return _article(speaker.lower() or "other", speaker or role, body, time, *remarks)


def _article(style: str, heading: str, body: Html, time: datetime | None, *remarks: str) -> Html:
    spans = [tag("span", isolated(remark)) for remark in remarks if remark]
    header = tag("header", tag("strong", isolated(heading)), *spans, tag("time", when(time)) if time else "")
    return tag("article", header, body, kind=style)


def _body(part: BagPart, file: str, passages: Iterable[Passage], is_speech: bool, whole: str) -> Html:
    shown, room = [], _SHOWN_BYTES
    for passage in passages:
        encoded = passage.text.encode(errors="replace")
        shown.append(_passage(passage._replace(text=head(encoded, room)[0]), is_speech))
        room -= len(encoded) + 100 * (len(shown) > 1)
        if room < 0:
            return join(*shown, note("Only the start is shown. ", link(part, file, whole)))
    return join(*shown, tag("footer", link(part, file, "As stored")))


def _passage(passage: Passage, is_speech: bool) -> Html:
    text, label = passage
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
