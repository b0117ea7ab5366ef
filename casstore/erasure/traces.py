"""Searching a session for what it has derived from payloads that are being revoked."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from casstore_index.errors import StoreCorrupt
from casstore_index.lazy import lazy
from casstore_index.scope import Scope
from casstore_redaction import Redacted

from ..blobs.read import BLOCK_BYTES, read, read_from, read_many
from ..blobs.text import UTF16_BY_BOM, text_in
from ..blobs.write import Content, content_of
from ..contract import format_ref
from ..core.batches import in_batches
from ..core.markers import common_ends
from ..core.owner import OpenSession
from ..core.tables import Form
from ..payloads.rows import Found, latest
from ..turns.events import read_events
from .cleaner import Cleaner, added
from .documents import Place, Version, documents, rewrite, versions
from .excerpts import Excerpt, Excerpts
from .quotes import MIN_QUOTE_BYTES, Quotes
from .receipts import Item
from .shingles import Shingles
from .steps import Step

# A payload can be this many times larger than its quotation, if the host dropped white space.
_SHRINKAGE = 8
# A cleaned copy is made in memory, so a larger payload is only reported.
_MOST_CLEANED_BYTES = 8 * BLOCK_BYTES
_BATCH_BYTES = 16 << 10
_OVERLAP_BYTES = 4096
_PROBES = 256


@dataclass
class Traces:
    places: dict[str, int] = field(default_factory=dict)
    """How many documents were cleaned, by table."""
    copies: dict[bytes, Content] = field(default_factory=dict)
    """Cleaned copies of messages and of derived payloads, by id. The caller must publish them."""
    independent: list[Found] = field(default_factory=list)
    """The other payloads that hold a substantial part."""
    structured: dict[str, int] = field(default_factory=dict)
    """How many documents still hold a substantial part, as JSON values too short to remove safely."""
    unsearched: list[Item] = field(default_factory=list)
    damaged: list[tuple[Found, StoreCorrupt]] = field(default_factory=list)


def remove_traces(
    step: Step, session: OpenSession, revoked: list[Found], stored: list[Found], places: list[Place]
) -> Traces:
    """Clean the session's documents, and work out what to do with its other `stored` payloads."""
    sources = [found for found in revoked if found.row.is_readable and found.row.size]
    if not sources:
        return Traces()
    ids = {found.id for found in revoked}
    others = [found for found in stored if found.id not in ids and found.row.is_readable]
    # A preview names the ref that its payload had at the time, which may since have been cleaned.
    numbers = {found.id: number for number, found in enumerate(sources)}
    headings = {
        f"[{format_ref(found.id)}:".encode(): number
        for found in chain(sources, (found for found in stored if found.row.replacement))
        if (number := numbers.get(latest(found).id)) is not None
    }
    return _Search(step, sources, headings, others, places).run()


class _Search:
    def __init__(
        self,
        step: Step,
        sources: list[Found],
        headings: dict[bytes, int],
        others: list[Found],
        places: list[Place],
    ) -> None:
        self._step, self._session, self._scope = step, sources[0].session, sources[0].session.scope
        self._places = places
        self._small = [found for found in others if found.row.size <= _MOST_CLEANED_BYTES]
        self._large = [found for found in others if found.row.size > _MOST_CLEANED_BYTES]
        self._traces = Traces()

        largest = max((place.exact_size for place in self._places), default=0) * _SHRINKAGE
        longest = max(largest, _MOST_CLEANED_BYTES if others else 0)
        quotes = Quotes(
            [partial(_whole, found) for found in sources if MIN_QUOTE_BYTES <= found.row.size <= longest]
        )
        size = sum(found.row.size for found in sources)
        shingles = Shingles([partial(_readable_blocks, found) for found in sources], size, self._texts())
        self._quotes = quotes
        self._excerpts = Excerpts(shingles, headings, lambda number: _shown(sources[number]))
        self._cleaner = Cleaner(quotes, self._excerpts)

        self._is_json = any(_starts_as_json(found) for found in sources)
        self._last = b""
        self._with_structure: set[int] = set()
        """The hashes of the documents that `Traces.structured` counts, before and after their cleaning."""

    def run(self) -> Traces:
        traces, scope, vault = self._traces, self._scope, self._step.services.vault
        # In their order, so that a restore gives a copy that several share the same serial number.
        suspects = sorted(self._suspects(), key=lambda found: found.place)
        for found in suspects:
            self._judge(found, read(scope, found.content()))
        for found in self._large:
            try:
                if self._holds_much(found):
                    traces.independent.append(found)
            except StoreCorrupt as error:
                traces.damaged.append((found, error))
        rewritten = rewrite(scope, vault, self._places, self._clean, only_count=self._step.dry_run)
        traces.places, traces.unsearched = rewritten.places, rewritten.retained(self._session.head.principal)
        if self._with_structure:
            for place, version in versions(scope, documents(scope)):
                if hash(version.data) in self._with_structure:
                    traces.structured[place.table.name] = traces.structured.get(place.table.name, 0) + 1
        return traces

    def _clean(self, version: Version) -> bytes:
        cleaned = self._cleaner.clean(version)
        if self._is_json:
            head, tail = common_ends(self._last, cleaned) if version.shared else (0, 0)
            is_inherited = bool(version.shared) and hash(self._last) in self._with_structure
            if self._has_much(cleaned if is_inherited else cleaned[head : len(cleaned) - tail]):
                self._with_structure |= {hash(version.data), hash(cleaned)}
            self._last = cleaned
        return cleaned

    def _has_much(self, data: bytes) -> bool:
        return self._excerpts.touch(data) and self._excerpts.is_substantial(self._excerpts.find(data))

    def _judge(self, found: Found, data: bytes) -> None:
        """A message is cleaned, as a context is. Another payload is cleaned only if it has little else."""
        cleaned = self._cleaner.clean(Version(data), is_state=False)
        if cleaned != data and self._forms.get(found.id) is Form.JSON:
            cleaned = self._cleaner.clean(Version(data))
        if cleaned != data and found.id not in self._forms and not self._cleaner.is_derived(data, cleaned):
            if self._quotes.remove(Version(data)) != data or self._has_much(data):
                self._traces.independent.append(found)
            return
        if self._is_json and self._has_much(cleaned):
            self._traces.independent.append(found)
        if cleaned != data:
            # It was redacted on its way in, and has only lost text since.
            chunk_bytes = self._step.services.limits.chunk_bytes
            self._traces.copies[found.id] = content_of(Redacted(cleaned, {}), chunk_bytes)

    def _holds_much(self, found: Found) -> bool:
        excerpts: set[Excerpt] = set()
        for block in filter(self._cleaner.touch, _blocks(found)):
            excerpts.update(each._replace(start=0, end=0) for each in self._excerpts.find(block))
            if self._quotes.remove(Version(block)) != block or self._excerpts.is_substantial(excerpts):
                return True
        return False

    @lazy
    def _forms(self) -> dict[bytes, Form]:
        """The payloads that were committed as messages, rather than stored and then named by ref."""
        return {
            event.payload: event.form for _, event in read_events(self._session) if event.form is not None
        }

    def _suspects(self) -> Iterator[Found]:
        touch = self._cleaner.touch
        for batch in self._small_batches(self._traces.damaged):
            if touch(b"\n".join([data for _, data in batch])):
                yield from (found for found, data in batch if len(batch) == 1 or touch(data))

    def _small_batches(
        self, damaged: list[tuple[Found, StoreCorrupt]]
    ) -> Iterator[list[tuple[Found, bytes]]]:
        for batch in in_batches(self._small, lambda found: found.row.size, _BATCH_BYTES):
            yield _read_batch(self._scope, batch, damaged)

    def _texts(self) -> Iterator[bytes]:
        """All that will be searched, except that evenly spread probes stand for a large payload."""
        documents = chain.from_iterable(added(version) for _, version in versions(self._scope, self._places))
        batches = (b"\n".join([data for _, data in batch]) for batch in self._small_batches([]))
        for text in chain(documents, batches, *map(_probes, self._large)):
            for start in range(0, len(text), BLOCK_BYTES):
                yield text[start : start + BLOCK_BYTES + _OVERLAP_BYTES]


def _read_batch(
    scope: Scope, batch: Sequence[Found], damaged: list[tuple[Found, StoreCorrupt]]
) -> list[tuple[Found, bytes]]:
    try:
        contents = read_many(scope, [found.content() for found in batch])
    except StoreCorrupt as error:
        if len(batch) > 1:
            return [each for found in batch for each in _read_batch(scope, [found], damaged)]
        damaged.append((batch[0], error))
        return []
    return [(found, data or b"") for found, data in zip(batch, contents, strict=True)]


def _part(found: Found, start: int, size: int) -> bytes:
    return read_from(found.session.scope, found.content(), start, start + size)[0]


def _blocks(found: Found) -> Iterator[bytes]:
    """They overlap, so that no shingle or short line is lost between two."""
    return (
        _part(found, start, BLOCK_BYTES + _OVERLAP_BYTES) for start in range(0, found.row.size, BLOCK_BYTES)
    )


def _probes(found: Found) -> Iterator[bytes]:
    with suppress(StoreCorrupt):
        for start in range(0, found.row.size, found.row.size // _PROBES):
            yield _part(found, start, _OVERLAP_BYTES)


def _readable_blocks(found: Found) -> Iterator[bytes]:
    """A damaged payload can still be revoked, though copies of what is unreadable cannot be found."""
    if found.row.size < MIN_QUOTE_BYTES:  # Only a preview's heading tells a copy of it from chance.
        return
    with suppress(StoreCorrupt):
        # Views show UTF-16 as text, and a block starts at an even offset.
        encoding = UTF16_BY_BOM.get(_part(found, 0, 2))
        for block in _blocks(found):
            yield block.decode(encoding, "replace").lstrip("\ufeff").encode() if encoding else block


def _shown(found: Found) -> bytes:
    from ..payloads.previews import as_shown  # Slow to import.

    with suppress(StoreCorrupt):
        text = text_in(found.session.scope, found.content())
        return as_shown(text.read(0, _MOST_CLEANED_BYTES)[0]).encode()
    return b""


def _whole(found: Found) -> bytes:
    with suppress(StoreCorrupt):
        return read(found.session.scope, found.content())
    return b""


def _starts_as_json(found: Found) -> bool:
    with suppress(StoreCorrupt):
        return _part(found, 0, _OVERLAP_BYTES).lstrip().startswith((b"{", b"["))
    return False
