"""An import's first step: checking each record, splitting it, and redacting its outline and messages."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from casstore_index.errors import ValidationError
from casstore_redaction import Policy
from casstore_redaction.structured import dump_json, encode_json

from ..blobs.read import BLOCK_BYTES
from ..contract import MAX_LABEL_BYTES, check_identifier, check_text, ref_id
from ..core.owner import Owner
from ..core.tables import Form
from ..core.values import form_of, to_bytes
from ..payloads.rows import check_retention
from ..turns.events import Message
from . import outlines
from .outlines import ImportRecord, Part, SplitRecord

MAX_SOURCE_BYTES = 1024

# Records are redacted in groups, which share a scan.
_GROUP_BYTES = BLOCK_BYTES // 4
_GROUP_RECORDS = 256


class _Cut(msgspec.Struct, frozen=True, gc=False):
    """A record that was split, and is not yet redacted."""

    source: str
    time: float | None
    title: str
    rewritten: bool
    json: bytes
    parts: list[tuple[Message, Form, bytes]]
    size: int


class Splitter:
    def __init__(self, owner: Owner) -> None:
        self._principal = owner.principal
        self._call = ""
        self._sources: set[str] = set()
        self._labels: set[tuple[str, str, str]] = set()

    def groups(self, records: Iterable[ImportRecord]) -> Iterator[list[_Cut]]:
        """Each record is checked before the next is asked for, so that a reader knows which was refused."""
        group: list[_Cut] = []
        size = 0
        for record in records:
            group.append(cut := self._cut(record))
            size += cut.size
            if size >= _GROUP_BYTES or len(group) == _GROUP_RECORDS:
                yield group
                group, size = [], 0
        yield group

    def redact(self, policy: Policy, group: list[_Cut]) -> Iterator[SplitRecord]:
        documents: list[bytes] = []
        texts: list[bytes] = []
        for cut in group:
            documents.append(cut.json)
            for _, form, data in cut.parts:
                (documents if form is Form.JSON else texts).append(data)
        as_json, as_text = iter(policy.sanitize_json(documents)), iter(policy.sanitize_many(texts))
        for cut in group:
            redacted, parts = next(as_json), []
            for message, form, _ in cut.parts:
                content = next(as_json if form is Form.JSON else as_text)
                digest = hashlib.sha256(content.data).digest()
                parts.append(Part(message, form, content, digest, ref_id(self._principal, digest.hex())))
            yield SplitRecord(cut.source, cut.time, cut.title, cut.rewritten, cut.json, redacted, parts)

    def _cut(self, record: ImportRecord) -> _Cut:
        if not isinstance(record, ImportRecord):
            raise ValidationError("records", f"must each be an ImportRecord, not {type(record).__name__}")
        if not (record.time is None or isinstance(record.time, datetime)):
            raise ValidationError("record.time", "must be a datetime")
        if not isinstance(record.title, str):
            raise ValidationError("record.title", "must be a string")
        if not (isinstance(record.source, str) and record.source in self._sources):
            check_text("record.source", record.source, MAX_SOURCE_BYTES)
            self._sources.add(record.source)
        outline, messages = outlines.split(record.value)
        json, parts = dump_json(outline), list(map(self._encoded, messages))
        size = len(json)
        for _, _, data in parts:
            size += len(data)
        time = record.time.timestamp() if record.time else None
        return _Cut(record.source, time, record.title, record.rewritten, json, parts, size)

    def _encoded(self, message: Message) -> tuple[Message, Form, bytes]:
        labels = role, kind, retention = message.role, message.kind, message.retention
        if not (type(role) is type(kind) is type(retention) is str and labels in self._labels):
            check_text("message.role", role, MAX_LABEL_BYTES)
            check_text("message.kind", kind, MAX_LABEL_BYTES)
            check_retention(retention)
            self._labels.add(labels)
        if message.tool_call_id not in ("", self._call):  # A result mostly follows its call.
            self._call = check_identifier("message.tool_call_id", message.tool_call_id)
        form = form_of(content := message.content)
        return message, form, encode_json(content) if form is Form.JSON else to_bytes("value", content)
