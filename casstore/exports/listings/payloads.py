"""Payloads: a file for each that can be read, and a listing of them all."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from graphlib import TopologicalSorter
from typing import Annotated, Generic, Literal

import msgspec

from casstore_index.blob import Blob, Withheld

from ...blobs.read import BLOCK_BYTES
from ...blobs.write import content_of
from ...contract import format_ref, parse_ref, ref_id
from ...core.owner import OpenSession
from ...core.scopes import OpenScope
from ...core.services import to_datetime
from ...core.tables import ALIASES, PAYLOADS, Payload
from ...payloads.puts import Intake, new_payload
from ...payloads.rows import NewPayload, publish
from ..entries import C, Count, JsonContent, ListingEntry, Plain, Time, redact_json_text, to_timestamp
from .base import Arrival, Listing, in_commits, require

JSON_SUFFIX = ".json"
"""The suffix of a payload whose message was given as a JSON value."""


class PayloadEntry(ListingEntry, Generic[C], frozen=True, kw_only=True):
    _content = ("name",)

    serial: Count
    ref: str
    state: Literal["stored", "withheld", "revoked"]
    file: str = ""
    name: C | None = None
    time: Time
    size: Count
    lines: Count
    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    retention: Literal["session", "compliance"]
    redactions: dict[str, Count] | None = None
    replacement: str = ""
    imported: bool = False
    """Whether only imports of transcripts stored it, so that a rollback erases it."""


class AliasEntry(ListingEntry, frozen=True):
    """In a fork: an ancestor's ref, and the session's own for the same payload."""

    inherited: str
    ref: str


def _read_payloads(opened: OpenScope) -> Iterator[PayloadEntry[Blob]]:
    for id, row in sorted(opened.scope.rows(PAYLOADS), key=lambda item: (item[1].serial, item[0])):
        yield PayloadEntry(
            serial=row.serial,
            ref=format_ref(id),
            state="stored" if row.is_readable else "withheld" if row.content else "revoked",
            name=row.name,
            time=to_datetime(row.created),
            size=row.size,
            lines=row.lines,
            sha256=row.sha256.hex(),
            retention="compliance" if row.retention == "compliance" else "session",
            redactions=row.redactions,
            replacement=format_ref(row.replacement) if row.replacement else "",
            imported=row.is_imported,
        )


def _read_aliases(opened: OpenScope) -> list[AliasEntry]:
    return [AliasEntry(format_ref(old), format_ref(own)) for old, own in sorted(opened.scope.rows(ALIASES))]


PAYLOAD_LIST = Listing("payloads.json", "Stored items", PayloadEntry[JsonContent], _read_payloads)
ALIAS_LIST = Listing("aliases.json", "References inherited from another session", AliasEntry, _read_aliases)


def restore_payloads(arrival: Arrival) -> None:
    replaced: dict[str, str] = {}
    for entries in in_commits(arrival.source.entries(PAYLOAD_LIST), lambda entry: entry.size):
        with Intake(arrival.owner) as intake:
            taken = [_take(arrival, intake, entry) for entry in entries]
            arrival.owner.write(partial(publish, payloads=[payload for payload in taken if payload]))
        replaced |= {entry.ref: entry.replacement for entry in entries if entry.replacement}
    # A commit follows replacements to their end, so a cycle must be refused.
    TopologicalSorter(
        {own_id(arrival, old): [own_id(arrival, new)] for old, new in replaced.items()}
    ).prepare()
    arrival.store(PAYLOAD_LIST, partial(_describe, arrival))
    arrival.store(ALIAS_LIST, partial(_put_aliases, arrival))


def own_id(arrival: Arrival, ref: str) -> bytes:
    id = arrival.ids.get(parse_ref(ref), b"")
    require(id, "a ref names no payload")
    return id


def _take(arrival: Arrival, intake: Intake, entry: PayloadEntry[Plain]) -> NewPayload | None:
    id, services = parse_ref(entry.ref), arrival.owner.services
    require(id == ref_id(arrival.principal, entry.sha256), "a ref is not that of its owner and digest")
    require(id not in arrival.ids, "a payload is listed twice")
    arrival.ids[id] = id
    if entry.state != "stored":
        return None
    require(arrival.source.digest(entry.file) == entry.sha256, "a payload's file does not have its digest")
    blocks, is_json = _sized(arrival.source.blocks(entry.file), entry.size), entry.file.endswith(JSON_SUFFIX)
    if is_json or entry.size <= BLOCK_BYTES:
        data = b"".join(blocks)
        policy = arrival.owner.policy
        redacted = redact_json_text(policy, data) if is_json else policy.sanitize(data)
        content = content_of(redacted, services.limits.chunk_bytes)
    else:
        content = intake.take(blocks)
    payload = new_payload(arrival.owner, content, entry.retention)
    arrival.ids[id] = payload.id
    arrival.is_changed |= payload.id != id
    return msgspec.structs.replace(payload, is_imported=entry.imported)


def _sized(blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
    for block in blocks:
        size -= len(block)
        require(size >= 0, "a payload's file is larger than its entry says")
        yield block


def _describe(arrival: Arrival, session: OpenSession, entries: list[PayloadEntry[Blob]]) -> None:
    """Restore the stored payloads' serials, times and names, and add the rows that have no content."""
    scope, head = session.scope, session.head
    ids = [own_id(arrival, entry.ref) for entry in entries]
    for entry, id, row in zip(entries, ids, scope.get_many(PAYLOADS, ids), strict=True):
        if row is None:
            row = Payload(bytes.fromhex(entry.sha256), entry.size, entry.lines, 0, 0, Withheld(entry.size))
            row.is_imported = entry.imported
        if entry.state == "revoked":
            # Redaction may have turned another payload into this very content, which must stay revoked.
            if row.is_readable:
                head.size -= row.size
                scope.mark()
            row.content = None
            row.replacement = own_id(arrival, entry.replacement) if entry.replacement else b""
        if entry.retention == "compliance":
            row.retention = entry.retention
        row.serial, row.created, row.name = entry.serial, to_timestamp(entry.time), entry.name
        row.redactions = dict(Counter(row.redactions) + Counter(entry.redactions)) or None
        head.payloads = max(head.payloads, entry.serial)
        scope.put(PAYLOADS, id, row)


def _put_aliases(arrival: Arrival, session: OpenSession, entries: list[AliasEntry]) -> None:
    for entry in entries:
        session.scope.put(ALIASES, parse_ref(entry.inherited), own_id(arrival, entry.ref))
