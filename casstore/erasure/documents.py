"""Rewriting the content that a scope's rows hold, whatever kind of row holds it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from casstore_index.blob import Blob, Chunk, Withheld
from casstore_index.scope import AnyRow, Scope
from casstore_index.tables import Table
from casstore_index.types import Principal
from casstore_redaction import Policy, Redacted

from ..blobs.collect import leaves_under, reach
from ..blobs.read import read_many
from ..blobs.tree import Drafter, draft_bulk
from ..blobs.write import save
from ..core.exact import Kept, without_blocked
from ..core.tables import CHECKPOINTS, IMPORT_BATCHES, PAYLOADS, RECORDS, UPLOADS, Loss
from ..core.vault import Vault, followed
from ..turns.moves import forget_fingerprint
from .receipts import Item
from .steps import item_about

VAULT = "vault"

_LEAVES_PER_READ = 256


class Place(NamedTuple):
    """A field of a row that holds content."""

    table: Table[Any, Any]
    key: Any
    row: Any
    field: str
    blob: Blob

    @property
    def exact_size(self) -> int:
        """At least that of the content with its secrets restored."""
        secrets = self.row.secrets if self.table is RECORDS else ()
        return self.blob.size + sum(len(secret.sealed) for secret in secrets)


class Version(NamedTuple):
    """A document, and the ranges that it shares with the document read before it."""

    data: bytes
    shared: Sequence[tuple[int, int, int]] = ()
    """Each range's start and end in `data`, and how far it has shifted since the previous document."""

    def gaps(self) -> list[tuple[int, int]]:
        """The ranges before, between and after the shared ones. Some may be empty."""
        edges = [0, *(edge for start, end, _ in self.shared for edge in (start, end)), len(self.data)]
        return list(zip(edges[::2], edges[1::2], strict=True))


def documents(scope: Scope) -> list[Place]:
    """Every place that holds content, except payloads' own content, which cannot change under its ref."""
    return documents_in(scope.all_rows())


def documents_in(rows: Iterable[AnyRow]) -> list[Place]:
    return [
        Place(table, key, row, field, blob)
        for table, key, row in rows
        if table is not UPLOADS
        for field, blob in table.blobs(row)
        if not ((table is PAYLOADS and field == "content") or isinstance(blob, Withheld))
    ]


class Rewritten(NamedTuple):
    places: dict[str, int]
    """How many documents changed, by table."""
    unsearched: int = 0
    """How many records have secrets that this process's vault key does not open."""

    def retained(self, owner: Principal) -> list[Item]:
        if not self.unsearched:
            return []
        reason = "not searched, for want of the vault key"
        return [item_about(VAULT, owner, places={RECORDS.name: self.unsearched}, reason=reason)]


def rewrite(
    scope: Scope,
    vault: Vault,
    places: list[Place],
    clean: Callable[[Version], bytes],
    *,
    only_count: bool = False,
) -> Rewritten:
    """Replace each document with what `clean` returns. The caller must purge the scope afterwards."""
    changed: Counter[str] = Counter()
    drafter, unsearched = Drafter(), 0
    for place, version in versions(
        scope, [each for each in places if each.table is RECORDS and each.row.secrets]
    ):
        surviving, is_searched = vault.surviving(
            version.data, place.row.secrets, lambda data: clean(Version(data))
        )
        unsearched += not is_searched
        if len(surviving) < len(place.row.secrets):
            changed[VAULT] += 1
            if not only_count:
                place.row.secrets, place.row.loss = surviving, max(place.row.loss, Loss.ERASED)
                scope.put(RECORDS, place.key, place.row)
    for place, version in versions(scope, places):
        if (cleaned := clean(version)) != version.data:
            changed[place.table.name] += 1
            if not only_count:
                # It was redacted on its way in, and has only lost text since.
                draft = draft_bulk if place.table is IMPORT_BATCHES else drafter.draft
                setattr(place.row, place.field, save(scope, draft(Redacted(cleaned, {}))))
                if place.table is RECORDS:
                    place.row.secrets = followed(place.row.secrets, version.data, cleaned)
                    place.row.loss = max(place.row.loss, Loss.ERASED)
                scope.put(place.table, place.key, place.row)
                if place.table is CHECKPOINTS:
                    forget_fingerprint(scope, place.row.idempotency_key)
    return Rewritten(dict(changed), unsearched)


def move_to_vault(
    scope: Scope,
    vault: Vault,
    places: list[Place],
    clean: Callable[[Version], bytes],
    blocked: Policy | None,
    *,
    only_count: bool = False,
) -> Rewritten:
    """As `rewrite`, for exact records, which keep their values: only `blocked` secrets miss the vault.

    A record stays as it is if this process lacks its vault key.
    """
    changed, unsearched, drafter = 0, 0, Drafter()
    for place, version in versions(scope, places):
        row, cleaned = place.row, clean(version)
        if cleaned == version.data and not (blocked and row.secrets):
            continue
        exact, spans = vault.restore(version.data, row.secrets)
        if cleaned == version.data and not (blocked and blocked.classify(exact)):
            unsearched += None in spans
        elif None in spans:
            unsearched += 1
        elif only_count:
            changed += 1
        elif (secrets := vault.seal(exact, cleaned)) is None:
            unsearched += 1
        else:
            kept = Kept(Redacted(cleaned, {}), row.form, row.loss, secrets)
            kept = without_blocked(vault, blocked, kept) if blocked else kept
            row.content, row.loss, row.secrets = (
                save(scope, drafter.draft(kept.content)),
                kept.loss,
                kept.secrets,
            )
            scope.put(RECORDS, place.key, row)
            changed += 1
    return Rewritten({RECORDS.name: changed} if changed else {}, unsearched)


def versions(scope: Scope, places: list[Place]) -> Iterator[tuple[Place, Version]]:
    """Read the documents: small ones in batches, then trees in the order in which they were written."""
    small: list[Place] = []
    trees: list[tuple[Place, Chunk]] = []
    for place in places:
        if isinstance(place.blob, Chunk) and place.blob.is_node:
            trees.append((place, place.blob))
        else:
            small.append(place)
    for start in range(0, len(small), _LEAVES_PER_READ):
        batch = small[start : start + _LEAVES_PER_READ]
        for place, data in zip(batch, read_many(scope, [place.blob for place in batch]), strict=True):
            yield place, Version(data or b"")
    reader = _TreeReader(scope, [root for _, root in trees])
    for place, root in sorted(trees, key=lambda tree: (tree[0].table.code, tree[0].field, tree[1].offset)):
        yield place, reader.read(root)


class _TreeReader:
    """Reads documents one after another, fetching only the leaves that the previous one lacked."""

    def __init__(self, scope: Scope, roots: list[Chunk]) -> None:
        self._scope = scope
        self._children = reach(scope, roots).children
        self._last = b""
        self._positions: dict[int, int] = {}
        """Where each leaf lies in the last document, by its offset in the heap."""

    def read(self, root: Chunk) -> Version:
        leaves, last = leaves_under(root, self._children), memoryview(self._last)
        new = [leaf for leaf in leaves if leaf.offset not in self._positions]
        contents = iter(read_many(self._scope, new))
        pieces: list[bytes | memoryview] = []
        shared: list[list[int]] = []
        positions, start = {}, 0
        for leaf in leaves:
            positions[leaf.offset], end = start, start + leaf.size
            if (was := self._positions.get(leaf.offset)) is None:
                pieces.append(next(contents) or b"")
            else:
                pieces.append(last[was : was + leaf.size])
                if shared and shared[-1][1:] == [start, start - was]:
                    shared[-1][1] = end
                else:
                    shared.append([start, end, start - was])
            start = end
        self._last, self._positions = b"".join(pieces), positions
        return Version(self._last, [(start, end, shift) for start, end, shift in shared])
