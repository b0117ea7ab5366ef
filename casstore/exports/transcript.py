"""The HTML transcript: an export as someone who is no engineer would want to read it."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.resources import files
from typing import NamedTuple, TypeVar

from casstore_index.blob import Blob, Withheld

from ..blobs.read import BLOCK_BYTES, read_many
from ..conversation.homes import Unread
from ..conversation.messages import ConversationMessage, read_message
from ..conversation.parts import messages_in
from ..core.tables import Form
from ..core.values import restore
from .bags import BagWriter
from .cards import (
    ABSENT,
    PARSED_BYTES,
    Card,
    Html,
    counted,
    isolated,
    join,
    link,
    note,
    render_cards,
    render_file,
    render_message,
    tag,
    weight_of,
    when,
)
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
        self._title = self._read_title()
        payloads = {entry.ref: entry for entry in part.entries(PAYLOAD_LIST)}
        events = part.entries(EVENT_LIST)
        named = {event.payload_ref for event in events}
        self._messages = [Card(event, payloads.get(event.payload_ref)) for event in events]
        self._items = [Card(None, entry) for entry in payloads.values() if entry.ref not in named]
        self._recorded = list(self._other_messages())
        # An imported conversation is older than its session.
        self._started = (
            when(min([self._head.created_at, *(each.time for each in events)])) if self._head else ""
        )

    def contents_row(self, page: str) -> Html:
        counts = (
            (len(self._messages) + len(self._part.thread or self._recorded), "message"),
            (len(self._items), "stored item"),
            (len(self._part.entries(SNAPSHOT_LIST)), "saved conversation"),
        )
        cells = (
            tag("a", isolated(self._title), href=f"{page}#{self._anchor}"),
            isolated(self._part.facts.workspace_id),
            self._started,
            ", ".join(counted(*each) for each in counts if each[0]) or "Data files",
        )
        return tag("tr", *(tag("td", cell) for cell in cells))

    def sections(self) -> Iterator[Section]:
        part = self._part
        cards = partial(render_cards, part)
        yield Section(1000, self._opening)
        yield from _runs("Conversation", self._messages, _payload_size, cards)
        yield from _runs("Conversation", part.thread, lambda unread: unread.size, self._thread)
        saved = (
            "Other messages and earlier versions" if part.thread else "Messages that the application saved"
        )
        yield from _runs(saved, self._recorded, _size, self._records)
        yield from _runs("Stored items", self._items, _payload_size, cards)
        for entry in part.entries(SNAPSHOT_LIST):
            heading = tag("h3", "Saved as ", isolated(entry.snapshot.info.name))
            yield self._chat(heading, SNAPSHOT_LIST.name, entry.messages)
        if part.context:
            heading = tag("h3", "What the model was last given")
            if self._messages or part.thread or self._recorded:
                yield Section(
                    weight_of(part.context[1].size), partial(self._document, heading, *part.context)
                )
            else:
                yield self._chat(heading, *part.context)
        yield Section(2000, self._closing)

    def _read_title(self) -> str:
        facts = self._part.facts
        if self._head is None:
            return "Saved conversations and settings"
        if facts.kind == "archive":
            return f"Kept from the erased session {facts.session_id}"
        blob = self._head.title
        title = self._part.capture.read(partial(read_many, blobs=[blob]))[0] if blob else None
        return title.decode(errors="replace") if title else f"Session {facts.session_id}"

    def _opening(self) -> Iterator[Html]:
        facts, head = self._part.facts, self._head
        yield tag("h2", isolated(self._title), id=self._anchor)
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

    def _thread(self, messages: list[Unread]) -> Iterator[Html]:
        for message in self._read(messages):
            yield render_message(self._part, RECORD_LIST.name, message)

    def _read(self, messages: list[Unread]) -> Iterator[ConversationMessage]:
        fetched = self._part.capture.read_ahead(messages, lambda unread: filter(None, [unread.blob]))
        for sequence, (unread, contents) in enumerate(fetched, 1):
            yield unread.finish(contents[unread.blob] if unread.blob else None, sequence)

    def _other_messages(self) -> Iterator[Blob]:
        """Records also hold messages that were edited or removed, a subgraph's own, and other frameworks'."""
        thread = self._part.thread
        shown, said = {unread.blob for unread in thread}, set(map(_gist, self._read(thread)))
        values = [each.value for each in self._part.entries(RECORD_LIST) if each.form == "json"]
        small = [blob for blob in values if blob.size <= PARSED_BYTES and blob not in shown]
        for blob, messages in self._messages_in(small):
            if len(messages) == 1 and _gist(messages[0]) not in said:
                yield blob
                if thread:
                    said.add(_gist(messages[0]))

    def _records(self, blobs: list[Blob]) -> Iterator[Html]:
        for _, messages in self._messages_in(blobs):
            yield render_message(self._part, RECORD_LIST.name, messages[0])

    def _chat(self, heading: Html, file: str, blob: Blob) -> Section:
        """A document that may be a list of messages."""
        blobs = [blob] if blob.size <= _CHAT_BYTES else []

        def render() -> Iterator[Html]:
            if messages := [said for _, found in self._messages_in(blobs) for said in found]:
                yield from (heading, *(render_message(self._part, file, said) for said in messages))
            elif isinstance(blob, Withheld):
                yield from (heading, note(ABSENT["withheld"]))
            else:
                yield from self._document(heading, file, blob)

        return Section(2 * blob.size if blobs else weight_of(blob.size), render)

    def _document(self, heading: Html, file: str, blob: Blob) -> Iterator[Html]:
        yield heading
        yield tag("article", render_file(self._part, file, blob), kind="other")

    def _closing(self) -> Iterator[Html]:
        rows = [
            tag("tr", tag("td", listing.label), tag("td", link(self._part, listing.name, listing.name)))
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


def _size(blob: Blob) -> int:
    return blob.size


def write_transcript(bag: BagWriter, summary: Summary, parts: list[BagPart], public_key: str) -> None:
    pages: list[list[Section]] = [[]]
    rows, weight = [], 0
    for chapter in map(Chapter, parts):
        for number, section in enumerate(chapter.sections()):
            if weight >= _PAGE_BYTES:
                pages.append([])
                weight = 0
            if number == 0:
                rows.append(chapter.contents_row(_page_name(len(pages)) if len(pages) > 1 else ""))
            pages[-1].append(section)
            weight += section.weight
    pages[0].insert(0, Section(0, partial(_introduction, summary, rows, public_key)))
    for number, sections in enumerate(pages, 1):
        bag.add(_page_name(number), _page(summary, sections, number, len(pages)))


def _page_name(number: int) -> str:
    return "transcript.html" if number == 1 else f"transcript-{number}.html"


def _page(summary: Summary, sections: list[Section], number: int, count: int) -> Iterator[bytes]:
    style = files(__package__).joinpath("style.css").read_text()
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
        f"{tag('title', 'Data held for ', summary.subject_id)}\n<style>{style}</style></head>\n"
        f"<body><main>{navigation}\n"
    ).encode()
    for section in sections:
        yield "".join(f"{each}\n" for each in section.render()).encode()
    yield f"{navigation}</main></body></html>\n".encode()


def _introduction(summary: Summary, rows: list[Html], public_key: str) -> Iterator[Html]:
    yield tag("h1", "Data held for ", isolated(summary.subject_id))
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
