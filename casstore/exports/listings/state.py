"""A session's records and own snapshot, what a legal hold retains, and a catalog's entries."""

from collections.abc import Iterator
from typing import Any, Generic, Literal, Self, get_args

from msgspec.structs import replace

from casstore_index.blob import Blob, Chunk
from casstore_index.types import Principal, SessionCatalogInfo
from casstore_redaction import Policy, Redacted

from ... import records
from ...blobs.tree import Subtree
from ...catalog import transfer
from ...catalog.transfer import SavedAdmission, SavedSnapshot
from ...core.owner import OpenSession
from ...core.scopes import OpenScope
from ...core.services import Services, to_datetime
from ...core.tables import RETAINED, Loss
from ...records import Change, Key, NewValue, RecordName, all_groups, pack_key, unpack_key, values_of
from ..entries import FORM_NAMES, FORMS, C, FormName, JsonContent, ListingEntry, Time, redact_json_text
from .base import Arrival, Listing, PartSource

Markers = Literal["", "erased", "redacted"]
_MARKERS: tuple[Markers, ...] = get_args(Markers)
"""By `Loss`."""


class RecordEntry(ListingEntry, Generic[C], frozen=True):
    _content = ("value",)

    group: Key
    key: Key
    form: FormName
    value: C
    markers: Markers = ""
    """Why the value is not exactly what was written. An export never holds the vault's secrets."""
    plain: bool = False
    """Whether it was written without the vault, so that a rescan destroys what it finds there."""

    def redact(self, policy: Policy, data: bytes) -> Redacted:
        return redact_json_text(policy, data) if self.form == "json" else policy.sanitize(data)

    def as_changed(self) -> Self:
        """It must not pass for exact, or its markers would be acted on."""
        return replace(self, markers="redacted")


class RetainedEntry(ListingEntry, Generic[C], frozen=True):
    _content = ("content",)

    kind: str
    about: dict[str, Any]
    retired_at: Time
    content: C | None = None


def _read_records(opened: OpenScope) -> Iterator[RecordEntry[Blob]]:
    for group in all_groups(opened.scope):
        for row in values_of(opened.scope, group):
            yield RecordEntry(
                unpack_key(group),
                unpack_key(row.key),
                FORM_NAMES[row.form],
                row.content,
                _MARKERS[Loss.NOT_KEPT if row.secrets else row.loss],
                row.is_plain,
            )


def _read_retained(opened: OpenScope) -> Iterator[RetainedEntry[Blob]]:
    for _, row in opened.scope.rows(RETAINED):
        yield RetainedEntry(row.kind, row.about, to_datetime(row.retired), row.content)


RECORD_LIST = Listing(
    "records.json", "Values that the application saved", RecordEntry[JsonContent], _read_records
)
RETAINED_LIST = Listing(
    "retained.json",
    "Deleted or replaced, and kept under a legal hold",
    RetainedEntry[JsonContent],
    _read_retained,
)


def restore_records(arrival: Arrival) -> None:
    arrival.store(RECORD_LIST, _put_records)


def _put_records(session: OpenSession, entries: list[RecordEntry[Blob]]) -> None:
    values = [
        NewValue(
            RecordName(pack_key("group", entry.group), pack_key("key", entry.key)),
            Subtree(b"", entry.value) if isinstance(entry.value, Chunk) else entry.value,
            FORMS[entry.form],
            Loss(_MARKERS.index(entry.markers)),
            is_plain=entry.plain,
        )
        for entry in entries
    ]
    records.apply(session, Change([], [], [], [], [], [], values))


class SnapshotEntry(ListingEntry, Generic[C], frozen=True):
    _content = ("messages",)

    snapshot: SavedSnapshot
    messages: C


class AdmissionEntry(ListingEntry, frozen=True):
    admission: SavedAdmission


class RouteEntry(ListingEntry, frozen=True):
    route: SessionCatalogInfo


def _read_snapshots(opened: OpenScope) -> Iterator[SnapshotEntry[Blob]]:
    found = (
        [transfer.read_projection(opened.session)]
        if opened.session
        else transfer.read_snapshots(opened.scope)
    )
    return (SnapshotEntry(*each) for each in found if each)


def _read_admissions(opened: OpenScope) -> Iterator[AdmissionEntry]:
    return map(AdmissionEntry, transfer.read_admissions(opened.scope))


def _read_routes(opened: OpenScope) -> Iterator[RouteEntry]:
    return map(RouteEntry, transfer.read_routes(opened.scope))


SNAPSHOT_LIST = Listing("snapshots.json", "Saved conversations", SnapshotEntry[JsonContent], _read_snapshots)
ADMISSION_LIST = Listing(
    "admissions.json", "Tools that a session was allowed", AdmissionEntry, _read_admissions
)
ROUTE_LIST = Listing("routes.json", "Working folders", RouteEntry, _read_routes)


def restore_projection(arrival: Arrival) -> None:
    for entry in arrival.source.entries(SNAPSHOT_LIST):
        transfer.write_projection(arrival.owner, entry.snapshot, entry.messages)


def restore_catalog(services: Services, source: PartSource, owner: Principal) -> list[str]:
    """Gives a warning for each entry whose name was taken."""
    return transfer.write_catalog(
        services,
        owner.workspace_id,
        owner.subject_id,
        ((entry.snapshot, entry.messages) for entry in source.entries(SNAPSHOT_LIST)),
        (entry.admission for entry in source.entries(ADMISSION_LIST)),
        (entry.route for entry in source.entries(ROUTE_LIST)),
    )
