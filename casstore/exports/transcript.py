"""The HTML transcript: an export as someone who is no engineer would want to read it."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from itertools import chain
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from casstore_index.blob import Blob, Withheld
from casstore_index.types import Principal

from ..blobs.read import BLOCK_BYTES, read_many
from ..conversation.homes import Unread
from ..conversation.messages import ConversationMessage, read_message
from ..conversation.parts import messages_in
from ..core.tables import Form
from ..core.values import restore
from ..markup.elements import Html, isolated, join, note, render_text, tag
from ..markup.messages import ABSENT, render_conversation, style_sheet
from ..markup.wording import counted, opening, when
from .bags import BagWriter
from .cards import PARSED_BYTES, Card, address, read_cards, render_cards, render_file, render_items, weight_of
from .listings import LISTINGS
from .listings.payloads import PAYLOAD_LIST
from .listings.state import RECORD_LIST, SNAPSHOT_LIST
from .listings.turns import EVENT_LIST, HEAD_LIST
from .parts import BagPart
from .reports import Summary

T = TypeVar("T")

_CARDS_PER_SECTION = 50
_CHAT_BYTES = 2 * BLOCK_BYTES
_PAGE_BYTES = 4 << 20
_LABEL_CHARACTERS = 80
_LABEL_MESSAGES = 8
"""How many messages are searched for the user's first words."""
_NEVER = datetime.max.replace(tzinfo=UTC)


class Section(NamedTuple):
    """What goes on one page together. It is rendered only when that page is written."""

    weight: int
    """About how many bytes of HTML it takes."""
    render: Callable[[], Iterable[Html]]


class Chapter:
    def __init__(self, part: BagPart) -> None:
        self._part = part
        self._anchor = f"part-{part.facts.folder}"
        self._head = next(iter(part.entries(HEAD_LIST)), None)
        payloads = {entry.ref: entry for entry in part.entries(PAYLOAD_LIST)}
        events = part.entries(EVENT_LIST)
        named = {event.payload_ref for event in events}
        self._messages = [Card(event, payloads.get(event.payload_ref)) for event in events]
        # A cleaned copy stands for its original, which would otherwise look like an erased item.
        self._items = [
            entry for entry in payloads.values() if entry.ref not in named and not entry.replacement
        ]
        self._numbered = list(enumerate(part.thread, len(events) + 1))
        self._recorded = list(enumerate(self._other_messages(), 1))
        self._title = self._read_title()
        # An imported conversation is older than its session.
        self.start = min([self._head.created_at, *(each.time for each in events)]) if self._head else _NEVER
        self._started = when(self.start) if self._head else ""

    def contents_row(self, page: str) -> Html:
        counts = (
            (len(self._messages) + len(self._part.thread or self._recorded), "message"),
            (len(self._items), "stored item"),
            (len(self._part.entries(SNAPSHOT_LIST)), "saved conversation"),
        )
        cells = (
            tag("a", isolated(render_text(self._title)), href=f"{page}#{self._anchor}"),
            isolated(self._part.facts.workspace_id),
            self._started,
            ", ".join(counted(*each) for each in counts if each[0]) or "Data files",
        )
        return tag("tr", *(tag("td", cell) for cell in cells))

    def sections(self) -> Iterator[Section]:
        part = self._part
        cards = partial(render_cards, part, f"{self._anchor}-m")
        yield Section(1000, self._opening)
        yield from _runs("Conversation", self._messages, _payload_size, cards)
        yield from _runs("Conversation", self._numbered, lambda each: each[1].size, self._thread)
        saved = (
            "Other messages and earlier versions" if part.thread else "Messages that the application saved"
        )
        yield from _runs(saved, self._recorded, lambda each: each[1].size, self._records)
        yield from _runs("Stored items", self._items, lambda each: each.size, partial(render_items, part))
        for number, entry in enumerate(part.entries(SNAPSHOT_LIST), 1):
            heading = tag("h3", "Saved as ", isolated(entry.snapshot.info.name))
            yield self._chat(heading, f"saved{number}-", SNAPSHOT_LIST.name, entry.messages)
        if part.context:
            heading = tag("h3", "What the model was last given")
            if self._messages or part.thread or self._recorded:
                yield Section(
                    weight_of(part.context[1].size), partial(self._document, heading, *part.context)
                )
            else:
                yield self._chat(heading, "context", *part.context)
        yield Section(2000, self._closing)

    def _read_title(self) -> str:
        facts = self._part.facts
        if self._head is None:
            return "Saved conversations and settings"
        if facts.kind == "archive":
            return f"Kept from the erased session {facts.session_id}"
        blob = self._head.title
        title = self._part.capture.read(partial(read_many, blobs=[blob]))[0] if blob else None
        return (
            title.decode(errors="replace") if title else self._first_words() or f"Session {facts.session_id}"
        )

    def _first_words(self) -> str:
        cards = [card for card in self._messages[:_LABEL_MESSAGES] if card.event.role != "tool"]
        for message in chain(read_cards(self._part, cards), self._read(self._numbered[:_LABEL_MESSAGES])):
            if (message.role, message.kind) == ("user", "message"):
                return opening(message.text, _LABEL_CHARACTERS)
        return ""

    def _opening(self) -> Iterator[Html]:
        facts, head = self._part.facts, self._head
        yield tag("h2", isolated(render_text(self._title)), id=self._anchor)
        known = {"Session": facts.session_id, "Workspace": facts.workspace_id, "Started": self._started}
        if head:
            known["Erased" if head.erased_at else "Last changed"] = when(head.erased_at or head.updated_at)
            known["Model"] = f"{head.binding.model} ({head.binding.provider})" if head.binding else ""
        pairs = (join(tag("dt", key), tag("dd", isolated(value))) for key, value in known.items() if value)
        yield tag("dl", *pairs)
        if facts.kind == "archive":
            yield note(
                "These items were marked for compliance, and so are kept for a time after the erasure."
            )

    def _messages_in(self, blobs: list[Blob]) -> Iterator[tuple[Blob, list[ConversationMessage]]]:
        for blob, contents in self._part.capture.read_ahead(blobs, lambda blob: [blob]):
            found = messages_in(restore(contents[blob] or b"", Form.JSON))
            yield blob, [read_message(each, sequence=at, time=None) for at, each in enumerate(found, 1)]

    def _render(self, series: str, file: str, messages: Iterable[ConversationMessage]) -> Html:
        """Messages that lie inside one file. Each series is numbered by itself."""
        link = address(self._part, file)
        return render_conversation(messages, link=lambda _: link, prefix=f"{self._anchor}-{series}")

    def _thread(self, messages: list[tuple[int, Unread]]) -> Iterator[Html]:
        yield self._render("m", RECORD_LIST.name, self._read(messages))

    def _read(self, messages: list[tuple[int, Unread]]) -> Iterator[ConversationMessage]:
        fetched = self._part.capture.read_ahead(messages, lambda each: filter(None, [each[1].blob]))
        for (sequence, unread), contents in fetched:
            yield unread.finish(contents[unread.blob] if unread.blob else None, sequence)

    def _other_messages(self) -> Iterator[Blob]:
        """Records also hold messages that were edited or removed, a subgraph's own, and other frameworks'."""
        thread = self._part.thread
        shown, said = {unread.blob for unread in thread}, set(map(_gist, self._read(self._numbered)))
        values = [each.value for each in self._part.entries(RECORD_LIST) if each.form == "json"]
        small = [blob for blob in values if blob.size <= PARSED_BYTES and blob not in shown]
        for blob, messages in self._messages_in(small):
            if len(messages) == 1 and _gist(messages[0]) not in said:
                yield blob
                if thread:
                    said.add(_gist(messages[0]))

    def _records(self, numbered: list[tuple[int, Blob]]) -> Iterator[Html]:
        found = enumerate(self._messages_in([blob for _, blob in numbered]), numbered[0][0])
        yield self._render(
            "other", RECORD_LIST.name, (replace(said, sequence=at) for at, (_, [said]) in found)
        )

    def _chat(self, heading: Html, series: str, file: str, blob: Blob) -> Section:
        """A document that may be a list of messages."""
        blobs = [blob] if blob.size <= _CHAT_BYTES else []

        def render() -> Iterator[Html]:
            if messages := [said for _, found in self._messages_in(blobs) for said in found]:
                yield from (heading, self._render(series, file, messages))
            elif isinstance(blob, Withheld):
                yield from (heading, note(ABSENT["withheld"]))
            else:
                yield from self._document(heading, file, blob)

        return Section(2 * blob.size if blobs else weight_of(blob.size), render)

    def _document(self, heading: Html, file: str, blob: Blob) -> Iterator[Html]:
        yield heading
        yield tag("article", render_file(self._part, file, blob))

    def _closing(self) -> Iterator[Html]:
        rows = [
            tag(
                "tr",
                tag("td", listing.label),
                tag("td", tag("a", listing.name, href=address(self._part, listing.name))),
            )
            for listing in LISTINGS
            if self._part.entries(listing)
        ]
        yield tag("h3", "Data files")
        yield tag("table", *rows) if rows else note("There are none.")


def _runs(
    heading: str, items: list[T], size_of: Callable[[T], int], render: Callable[[list[T]], Iterable[Html]]
) -> Iterator[Section]:
    def headed(start: int, some: list[T]) -> Iterable[Html]:
        return render(some) if start else [tag("h3", heading), *render(some)]

    for start in range(0, len(items), _CARDS_PER_SECTION):
        some = items[start : start + _CARDS_PER_SECTION]
        yield Section(sum(weight_of(size_of(item)) for item in some), partial(headed, start, some))


def _gist(message: ConversationMessage) -> int:
    """A thread stores a message again when it gets an id or another type, and it says the same."""
    return hash((message.role, message.parts))


def _payload_size(card: Card) -> int:
    return card.payload.size if card.payload else 0


def write_transcript(
    bag: BagWriter, summary: Summary, about: Principal, parts: list[BagPart], public_key: str
) -> None:
    """`about` names what was asked for: a session, or a subject in one workspace or in all."""
    pages: list[list[Section]] = [[]]
    rows, weight = [], 0
    for chapter in sorted(map(Chapter, parts), key=lambda chapter: chapter.start):
        for number, section in enumerate(chapter.sections()):
            if weight >= _PAGE_BYTES:
                pages.append([])
                weight = 0
            if number == 0:
                rows.append(chapter.contents_row(_page_name(len(pages)) if len(pages) > 1 else ""))
            pages[-1].append(section)
            weight += section.weight
    pages[0].insert(0, Section(0, partial(_introduction, summary, about, rows, public_key)))
    for number, sections in enumerate(pages, 1):
        bag.add(_page_name(number), _page(about, sections, number, len(pages)))


def _page_name(number: int) -> str:
    return "transcript.html" if number == 1 else f"transcript-{number}.html"


def _heading(about: Principal, name: Callable[[str], str]) -> Html:
    if about.session_id:
        return join("One session of ", name(about.subject_id), ": ", name(about.session_id))
    where = join(" in ", name(about.workspace_id)) if about.workspace_id else ""
    return join("Data held for ", name(about.subject_id), where)


def _page(about: Principal, sections: list[Section], number: int, count: int) -> Iterator[bytes]:
    style = style_sheet() + files(__package__).joinpath("style.css").read_text()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    links = [
        tag("a", label, href=_page_name(target))
        for label, target in (("Contents", 1), ("Previous page", number - 1), ("Next page", number + 1))
        if 1 <= target <= count and target != number
    ]
    navigation = tag("nav", f"Page {number} of {count}", *links) if links else ""
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', _heading(about, str))}\n<style>{style}</style></head>\n"
        f"<body><main>{navigation}\n"
    ).encode()
    for section in sections:
        yield "".join(f"{each}\n" for each in section.render()).encode()
    yield f"{navigation}</main></body></html>\n".encode()


def _introduction(summary: Summary, about: Principal, rows: list[Html], public_key: str) -> Iterator[Html]:
    yield tag("h1", _heading(about, isolated))
    if about.session_id or about.workspace_id:
        limit = "session" if about.session_id else "workspace"
        yield tag("p", f"This export is of one {limit} only. Other data may be held about the same person.")
    yield tag(
        "p",
        f"This is a copy of what is listed below, as it stood on {when(summary.time)}. Long items are cut "
        "short here, and each links to a file that has all of it. A mark such as [redacted:…] shows "
        "where something, such as a password, was removed.",
    )
    headings = tag("tr", *(tag("th", each) for each in ("Contents", "Workspace", "Started", "What it has")))
    yield tag("table", tag("thead", headings), tag("tbody", *rows), kind="contents")
    yield tag(
        "details",
        tag("summary", "How to check that this copy is genuine"),
        tag(
            "p",
            "The export is digitally signed. Ask whoever sent it for their public key, and run this on the "
            "export's folder or zip file. It fails if any file was changed, added or removed.",
        ),
        tag("pre", "casstore verify-export EXPORT --public-key KEY"),
        tag("p", "The export says that its key is ", tag("code", public_key), "."),
    )
