"""What an export says about itself."""

from datetime import datetime
from typing import Literal

import msgspec

from casstore_index.types import Record

SUMMARY = "export.json"
VERSION = 1


class ExportPart(Record, frozen=True, kw_only=True):
    """A session, a subject's catalog in one workspace, or the `compliance` payloads of an erased session."""

    kind: Literal["session", "catalog", "archive"]
    folder: str
    """Under `data/`."""
    workspace_id: str
    session_id: str
    subject_id: str
    payloads: int
    """How many of its payloads are files in the export."""
    retained: int
    """How many values it keeps only because of a legal hold."""


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    id: str
    time: datetime
    subject_id: str
    parts: tuple[ExportPart, ...]


class ExportReport(Record, frozen=True, kw_only=True):
    """An export that was written, verified or imported."""

    path: str
    id: str
    time: datetime
    """The moment whose state it holds."""
    subject_id: str
    public_key: str
    """The signer's key, in hex. An unknown key shows only that the export is whole."""
    parts: tuple[ExportPart, ...]
    """After an import, those that were stored."""
    files: int
    size: int
    """The bytes of the files under `data/`."""
    audit_id: str = ""
    """The id of the export's audit record, or of the import's last."""
    changed_refs: dict[str, str] = msgspec.field(default_factory=dict)
    """After an import, the old and new ref of each payload that the store's redaction changed."""
    warnings: tuple[str, ...] = ()
    """After an import, what was left out."""

    @property
    def sessions(self) -> int:
        return sum(part.kind == "session" for part in self.parts)

    @property
    def payloads(self) -> int:
        return sum(part.payloads for part in self.parts)


def folder_name(number: int, kind: str) -> str:
    return f"{number:04}-{kind}"


def report_of(summary: Summary, path: object, public_key: str, files: int, size: int) -> ExportReport:
    return ExportReport(
        path=str(path),
        id=summary.id,
        time=summary.time,
        subject_id=summary.subject_id,
        public_key=public_key,
        parts=summary.parts,
        files=files,
        size=size,
    )
