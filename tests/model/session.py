"""The model of one session: plain values, and the documented rules for what it holds."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace

from casstore import BindingRevision, Principal, Revision, WorktreeInstance
from casstore.core.markers import follow
from casstore.erasure.documents import Version
from tests.model.texts import (
    REDACTED_TOKEN,
    SCRUBBED,
    TOKEN,
    as_bytes,
    cleaned_value,
    cleaner_of,
    replaced,
    shaped,
)

MIN_QUOTE_BYTES = 32


class Refused(Exception):
    """The store must raise this error, and change nothing."""


def require(condition, error):
    if not condition:
        raise Refused(error)


@dataclass
class Document:
    """Content other than a payload's, from which a revocation or a scrub removes text."""

    value: object = None

    def remove(self, text, mark):
        before, self.value = self.value, replaced(self.value, text, mark)
        return self.value != before

    def clean(self, cleaner):
        before, self.value = self.value, cleaned_value(cleaner, self.value)
        return self.value != before


@dataclass
class ExactRecord(Document):
    """`value` is what plain reads give, and `text` is its text with the secrets that the vault has."""

    text: str = ""
    form: str = "text"
    is_erased_from: bool = False
    lacks_secrets: bool = False
    """Some were never put in this store's vault."""

    @classmethod
    def of(cls, text, form):
        return cls(shaped(TOKEN.sub(REDACTED_TOKEN, text), form), text, form)

    @property
    def restored(self):
        return shaped(self.text, self.form)

    @property
    def secrets(self):
        return TOKEN.findall(self.text)

    def lose_secrets(self):
        self.lacks_secrets |= bool(self.secrets)
        self.text = TOKEN.sub(REDACTED_TOKEN, self.text)

    def remove(self, text, mark):
        """A secret that is scrubbed leaves its marker, and one whose marker is removed goes with it."""
        before = self.text
        if TOKEN.fullmatch(text):
            self.text = self.text.replace(text, REDACTED_TOKEN)
        elif super().remove(text, mark):
            marker = re.escape(REDACTED_TOKEN)
            self.text = re.sub(re.escape(text).replace(marker, f"(?:{marker}|{TOKEN.pattern})"), mark, before)
        self.is_erased_from |= self.text != before
        return self.text != before

    def clean(self, cleaner):
        """A secret stays if its marker does."""
        before = as_bytes(self.value)
        if not super().clean(cleaner):
            return False
        marker, after = re.escape(REDACTED_TOKEN), as_bytes(self.value)
        spans = follow([each.span() for each in re.finditer(marker.encode(), before)], before, after)
        values = re.findall(f"{marker}|{TOKEN.pattern}", self.text)
        kept = {span[0]: value for span, value in zip(spans, values, strict=True) if span}
        exact = re.sub(marker.encode(), lambda each: kept.get(each.start(), REDACTED_TOKEN).encode(), after)
        if isinstance(self.value, dict):
            self.text = json.loads(exact)["said"][0]
        else:
            self.text, self.form = exact.decode(), "text" if self.form == "json" else self.form
        self.is_erased_from = True
        return True


@dataclass
class Payload:
    time: float
    name: Document
    retention: str
    is_imported: bool
    revoked: bool = False
    replacement: bytes | None = None


@dataclass
class Event:
    role: str
    data: bytes | None
    """Its payload, or None in place of an event that was rolled back."""
    form: str
    time: float
    source: object = None
    """The import that added it."""
    is_opening: bool = False
    """Whether it stands in for a title."""


@dataclass
class Checkpoint:
    revision: Revision
    context: Document
    summary: Document
    operation_id: str | None


@dataclass
class Stream:
    events: list[tuple[str, Document]] = field(default_factory=list)
    trimmed: int = 0
    checkpoint: Document = field(default_factory=Document)
    checkpoint_sequence: int = 0

    def numbered(self):
        return list(enumerate(self.events, self.trimmed + 1))

    @property
    def head(self):
        return self.trimmed + len(self.events)


@dataclass
class Command:
    fingerprint: str
    time: float
    status: str = "pending"
    result: Document = field(default_factory=Document)
    error: Document = field(default_factory=lambda: Document(""))


@dataclass
class Import:
    id: object
    contents: list[str]
    last: int
    outline: Document
    made_session: bool


@dataclass
class Session:
    workspace: str
    id: str
    subject: str
    life: int
    """Tells it from an earlier session of the same name."""
    updated: float
    principal: Principal | None = None
    """Whoever claimed it."""
    worktree: WorktreeInstance | None = None
    leased: float | None = None
    payloads: dict[bytes, Payload] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    moves: int = 0
    binding: BindingRevision | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)
    active: int | None = None
    past: list[tuple] = field(default_factory=list)
    """The revision, active checkpoint and binding after each move."""
    operations: dict[str, tuple[object, Revision]] = field(default_factory=dict)
    title: Document = field(default_factory=lambda: Document(""))
    records: dict[tuple, Document] = field(default_factory=dict)
    streams: dict[str, Stream] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    imports: dict[str, Import] = field(default_factory=dict)
    projection: Document | None = None
    projected_at: int | None = None

    @property
    def place(self):
        return self.workspace, self.id

    @property
    def revision(self):
        return Revision(self.moves, self.moves, len(self.events))

    @property
    def context(self):
        return None if self.active is None else self.checkpoints[self.active].context.value

    def ref(self, data):
        digest = hashlib.sha256(data).hexdigest()
        parts = "mivia.context.payload.ref.v2", self.workspace, self.id, self.subject, digest
        framed = b"".join(len(part.encode()).to_bytes(8) + part.encode() for part in parts)
        return "ctxp_" + hashlib.sha256(framed).hexdigest()

    def exact_records(self):
        return {name: each for name, each in self.records.items() if isinstance(each, ExactRecord)}

    def readable(self):
        return {data: payload for data, payload in self.payloads.items() if not payload.revoked}

    def store(self, data, now, name="", retention="session", is_imported=False):
        payload = self.payloads.setdefault(data, Payload(now, Document(""), retention, is_imported))
        payload.is_imported &= is_imported
        payload.name.value = payload.name.value or name
        if retention == "compliance":
            payload.retention = retention
        return payload

    def forget(self, data):
        del self.payloads[data]
        for original in self.payloads.values():
            if original.replacement == data:
                original.replacement = None

    def latest(self, data):
        """A payload that was scrubbed stands for its cleaned copy."""
        cleaned = self.payloads[data].replacement
        return data if cleaned is None else self.latest(cleaned)

    def say(self, role, data, form, now, retention="session", source=None):
        if form != "ref":
            self.store(data, now, "", retention, bool(source))
        data = self.latest(data)
        if retention == "compliance":
            self.payloads[data].retention = retention
        self.events.append(Event(role, data, form, now, source))

    def _words(self, event):
        data = event.data and self.latest(event.data)
        return data.decode() if data in self.readable() else ""

    def note_opening(self, first):
        """An import of the user's words, from that event on, picks the earliest that can be read."""
        if any(event.is_opening and event.data is not None for event in self.events):
            return
        said = [each for each in self.events[:first] if (each.role, each.form) == ("user", "text")]
        next((each for each in said if self._words(each).strip()), self.events[first]).is_opening = True

    def listed_title(self):
        opening = "".join(self._words(event) for event in self.events if event.is_opening)
        words = "".join(filter(str.isprintable, " ".join(opening.split())))
        return self.title.value or (words if len(words) <= 80 else words[:77] + "...")

    def revoke(self, *contents):
        """The store's own cleaner says what a text loses. The model says which texts, and what follows."""
        latest = dict.fromkeys(self.latest(data) for data in contents if data in self.payloads)
        doomed = [data for data in latest if data in self.readable()]
        for data in doomed:
            self.payloads[data].revoked = True
        if not (sources := [data for data in doomed if len(data) >= MIN_QUOTE_BYTES]):
            return
        cleaner = cleaner_of(sources)
        self._change(lambda document: document.clean(cleaner))
        forms = {event.data: event.form for event in self.events if event.form != "ref"}
        for data in self.readable():
            cleaned = cleaner.clean(Version(data), is_state=forms.get(data) == "json")
            if cleaned != data and (data in forms or cleaner.is_derived(data, cleaned)):
                self._replace(data, cleaned)

    def scrub(self, secret):
        """Says whether the secret was anywhere."""
        changed = self._change(lambda document: document.remove(secret, SCRUBBED))
        for data in self.readable():
            if (cleaned := replaced(data, secret, SCRUBBED)) != data:
                self._replace(data, cleaned)
                changed = True
        return changed

    def _replace(self, data, cleaned):
        payload = self.payloads[data]
        if cleaned in self.payloads:
            self.store(cleaned, 0, "", payload.retention, payload.is_imported)
        else:
            self.payloads[cleaned] = replace(payload, name=Document(payload.name.value))
        payload.revoked, payload.replacement = True, cleaned
        for event in self.events:
            event.data = cleaned if event.data == data else event.data

    def _change(self, edit):
        changed = [edit(document) for document in self._documents()]
        for checkpoint in self.checkpoints:
            if edit(checkpoint.context) | edit(checkpoint.summary):
                changed.append(True)
                if done := self.operations.get(checkpoint.operation_id):
                    self.operations[checkpoint.operation_id] = None, done[1]
        return any(changed)

    def _documents(self):
        yield from (self.title, self.projection or Document(), *self.records.values())
        yield from (payload.name for payload in self.readable().values())
        yield from (each.outline for each in self.imports.values())
        for stream in self.streams.values():
            yield from (stream.checkpoint, *(payload for _, payload in stream.events))
        for command in self.commands.values():
            yield from (command.result, command.error)
