"""One session, archive or catalog: taking it from the store, and writing its folder."""

from collections.abc import Iterator
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from casstore_index.blob import Blob, Withheld
from casstore_index.index import Index

from ..blobs.read import BLOCK_BYTES
from ..blobs.text import text_prefix
from ..contract import format_ref
from ..conversation.homes import recorded_messages
from ..core.scopes import OpenScope
from ..core.tables import PAYLOADS
from .bags import BagWriter
from .captures import Capture, Meter
from .entries import ListingEntry, encode_entries
from .listings import LISTINGS
from .listings.base import Listing
from .listings.payloads import JSON_SUFFIX, PAYLOAD_LIST, PayloadEntry
from .listings.state import RETAINED_LIST
from .listings.turns import CHECKPOINT_LIST, EVENT_LIST
from .reports import ExportPart, folder_name

E = TypeVar("E", bound=ListingEntry)

BINARY_SUFFIX = ".bin"

_SNIFF_BYTES = 4096


class BagPart:
    """One part of an export. Create it within the export's one transaction, which reads its rows."""

    def __init__(self, index: Index, opened: OpenScope, number: int) -> None:
        self.capture = Capture(index, opened.scope)
        self._entries = {listing: list(listing.read(opened)) for listing in LISTINGS}
        self.blobs = {
            format_ref(id): row.content
            for id, row in opened.scope.rows(PAYLOADS)
            if row.content and row.is_readable
        }
        """The content of each payload that has some, by ref."""
        self.context: tuple[str, Blob] | None = None
        """The file of the active context, once it is written."""
        session, owner = opened.session, opened.owner
        self.thread = recorded_messages(session) if session else []
        """The conversation that an adapter keeps in records."""
        self.revision = session.head.revision.session if session else 0
        self.facts = ExportPart(
            kind=opened.kind,
            folder=folder_name(number, opened.kind),
            workspace_id=owner.workspace_id,
            session_id=owner.session_id,
            subject_id=owner.subject_id,
            payloads=len(self.blobs),
            retained=len(self.entries(RETAINED_LIST)),
        )

    @property
    def payload_bytes(self) -> int:
        return sum(blob.size for blob in self.blobs.values())

    @property
    def document_bytes(self) -> int:
        entries = chain.from_iterable(self._entries.values())
        return sum(_size(entry) for entry in entries)

    def entries(self, listing: Listing[E]) -> list[E]:
        return self._entries[listing]

    def write(self, bag: BagWriter, meter: Meter) -> None:
        self._entries[PAYLOAD_LIST] = list(self._write_payloads(bag, meter))
        for checkpoint in self.entries(CHECKPOINT_LIST):
            if checkpoint.active and not isinstance(checkpoint.context, Withheld):
                self.context = (
                    self._add(bag, "context", self.capture.blocks(checkpoint.context)),
                    checkpoint.context,
                )
        for listing, entries in self._entries.items():
            if entries:
                pieces = encode_entries(self.capture, listing.expand(self.capture, _metered(entries, meter)))
                bag.add(f"{self.facts.folder}/{listing.name}", pieces)

    def _write_payloads(self, bag: BagWriter, meter: Meter) -> Iterator[PayloadEntry[Blob]]:
        is_json = {event.payload_ref for event in self.entries(EVENT_LIST) if event.form == "json"}

        def if_small(entry: PayloadEntry[Blob]) -> list[Blob]:
            return [self.blobs[entry.ref]] if entry.state == "stored" and entry.size <= BLOCK_BYTES else []

        def metered(blocks: Iterator[bytes]) -> Iterator[bytes]:
            for block in blocks:
                yield block
                meter.advance(len(block))

        entries = self.capture.read_ahead(self.entries(PAYLOAD_LIST), if_small)
        for number, (entry, small) in enumerate(entries, 1):
            if blob := self.blobs.get(entry.ref):
                blocks = metered(iter([small[blob] or b""]) if blob in small else self.capture.blocks(blob))
                suffix = JSON_SUFFIX if entry.ref in is_json else None
                entry = replace(
                    entry, file=self._add(bag, f"payloads/{number:06}", blocks, suffix, entry.sha256)
                )
            yield entry

    def _add(
        self,
        bag: BagWriter,
        stem: str,
        blocks: Iterator[bytes],
        suffix: str | None = None,
        sha256: str | None = None,
    ) -> str:
        """Write a file, and return its name. No suffix used is one that a browser or a desktop would run."""
        first = next(blocks, b"")
        name = stem + (suffix or (".txt" if _is_text(first) else BINARY_SUFFIX))
        bag.add(f"{self.facts.folder}/{name}", chain([first], blocks), sha256)
        return name


def _is_text(start: bytes) -> bool:
    """A log with a few stray bytes is still text."""
    text, used = text_prefix(start, _SNIFF_BYTES)
    return "\0" not in text and 3 * text.count("\ufffd") <= used


def _metered(entries: list[ListingEntry], meter: Meter) -> Iterator[ListingEntry]:
    for entry in entries:
        yield entry
        if size := _size(entry):
            meter.advance(size)


def _size(entry: ListingEntry) -> int:
    return sum(blob.size for blob in entry.contents().values())
