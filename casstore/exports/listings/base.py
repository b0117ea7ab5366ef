"""Listings, the JSON files of an export, and what they need to restore their entries."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from casstore_index.blob import Withheld
from casstore_index.types import Principal

from ...blobs.read import BLOCK_BYTES
from ...blobs.tree import Draft, Drafter
from ...blobs.write import save_many
from ...core.batches import in_batches
from ...core.owner import OpenSession, Owner
from ...core.scopes import OpenScope
from ..captures import Capture, Meter
from ..checks import Bag
from ..entries import ListingEntry, decode_entries

E = TypeVar("E", bound=ListingEntry)
T = TypeVar("T")

_COMMIT_ENTRIES = 2048
_COMMIT_BYTES = 8 * BLOCK_BYTES


@dataclass(frozen=True, eq=False)
class Listing(Generic[E]):
    """One JSON file of a part. It is left out if it has no entries."""

    name: str
    label: str
    """What the transcript calls it."""
    entry_type: Any
    """The type of its entries as the file holds them."""
    read: Callable[[OpenScope], Iterable[E]]
    """Runs in the export's one transaction, and leaves content unread."""
    expand: Callable[[Capture, Iterator[E]], Iterator[ListingEntry]] = lambda capture, entries: entries
    """Runs later, for a listing in which one row holds many entries."""


class PartSource:
    """One part of a bag."""

    def __init__(self, bag: Bag, folder: str, meter: Meter) -> None:
        self._bag = bag
        self._folder = folder
        self._meter = meter

    def digest(self, name: str) -> str | None:
        return self._bag.digest(f"{self._folder}/{name}")

    def blocks(self, name: str) -> Iterator[bytes]:
        for block in self._bag.blocks(f"{self._folder}/{name}"):
            self._meter.advance(len(block))
            yield block

    def entries(self, listing: Listing[Any]) -> Iterator[Any]:
        """The listing's entries, with `Plain` content."""
        return decode_entries(
            self.blocks(listing.name) if self.digest(listing.name) else (), listing.entry_type
        )


class Arrival:
    """A session on its way in, which is still hidden."""

    def __init__(self, source: PartSource, owner: Owner) -> None:
        self.source = source
        self.owner = owner
        self.principal: Principal = owner.principal
        self.ids: dict[bytes, bytes] = {}
        """Each payload's ref in the bag and here. They differ if this store's redaction changed it."""
        self.is_changed = False
        """Whether this store's redaction has changed anything so far."""

    def store(self, listing: Listing[E], put: Callable[[OpenSession, list[E]], object]) -> None:
        """Redact and save the listing's content, and have `put` make rows of each batch of entries."""
        policy, drafter = self.owner.policy, Drafter()

        def drafted(entry: E) -> tuple[E, dict[str, Draft]]:
            drafts: dict[str, Draft] = {}
            for field, data in entry.contents().items():
                if isinstance(data, Withheld):
                    drafts[field] = data
                    continue
                redacted = entry.redact(policy, data)
                if redacted.data != data:
                    self.is_changed, entry = True, entry.as_changed()
                drafts[field] = drafter.draft(redacted)
            return entry, drafts

        def commit(batch: list[tuple[E, dict[str, Draft]]], session: OpenSession) -> None:
            blobs = iter(
                save_many(session.scope, [draft for _, drafts in batch for draft in drafts.values()])
            )
            put(
                session,
                [replace(entry, **{field: next(blobs) for field in drafts}) for entry, drafts in batch],
            )

        for entries in in_commits(self.source.entries(listing), _size):
            self.owner.write(partial(commit, list(map(drafted, entries))))


def in_commits(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    return in_batches(items, size_of, _COMMIT_BYTES, _COMMIT_ENTRIES)


def require(holds: object, problem: str) -> None:
    """Check an entry. Anyone can sign a bag, so a signature does not show that its entries make sense."""
    if not holds:
        raise ValueError(problem)


def _size(entry: ListingEntry) -> int:
    return sum(len(data) for data in entry.contents().values() if isinstance(data, bytes))
