"""What a session has to be searched, as a person would see it.

A *unit* is a message, or a piece of a payload, whose row has been read and not yet its content. A *passage*
is the part of a unit that is ranked. Neither depends on what has been summarised.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec

from casstore_index.blob import Blob, Withheld
from casstore_index.lazy import lazy

from ..blobs.read import read_many
from ..blobs.text import BlobText, Screen, character_start, text_in
from ..conversation import listing
from ..conversation.homes import Home, Unread, homes_of
from ..conversation.reader import END, unread_messages
from ..core.batches import in_batches
from ..core.owner import OpenSession
from ..core.tables import Form
from ..payloads.rows import Found, all_of, with_serials

TITLE, MESSAGE, PAYLOAD = range(3)
Key = tuple[int, int, int]
"""Orders a session's units: one of those kinds, a message's sequence or a payload's serial, and a piece."""

Wanted = Callable[[str], bool]
"""Whether a text, or any part of it, may be of use."""

_PIECE_BYTES = 1 << 16
_READ_BYTES = 1 << 19
_PASSAGE_CHARACTERS = 1536
_WHOLE_MESSAGE_CHARACTERS = 8192
_AT_HAND_BYTES = 512
"""What a message is taken to weigh if it is part of a larger document."""
_BREAKS = "\n", " ", "\t", ",", '"', "\u3002", "/"
_SEAM_BYTES = 4096
"""How far past its nominal end a piece may go, to end at a break."""

_JSON = re.compile(r'\s*(?:\[\s*)*["{]')
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\[\\"/bfnrt]')


class Unit(msgspec.Struct, frozen=True, gc=False):
    key: Key
    size: int
    message: Unread | None
    payload: Found | None
    """Set if the unit is read as a payload, which a message may be too."""

    @property
    def blob(self) -> Blob | None:
        return self.message.blob if self.message else self.payload.row.content if self.payload else None

    def identity(self) -> object:
        """Equal only for units that say the same. A message within a document has no blob to stand for it."""
        if self.blob or not self.message:
            return self.blob, self.message.time if self.message else None
        message = self.message.finish(None, sequence=0)
        return [(part.tool + part.text).encode(errors="replace") for part in message.parts], message.time


class Span(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Consecutive units of a session, and the times of their passages."""

    first: Key
    last: Key
    earliest: float = float("-inf")
    latest: float = float("inf")
    serials: list[tuple[int, int]] = []
    """The first and last of each run of payloads. Those between the runs are searched as messages."""


class Passage(msgspec.Struct, frozen=True, gc=False):
    key: Key
    start: int
    """Its place in its unit's text."""
    text: str
    time: float | None
    role: str = ""
    payload: Found | None = None
    line: int = 0
    """Of that payload."""


class Contents:
    """One session's units and passages, within one transaction."""

    def __init__(self, session: OpenSession) -> None:
        self.session = session
        self._texts: dict[Blob, tuple[BlobText, bool]] = {}

    @lazy
    def _homes(self) -> list[Home]:
        return homes_of(self.session)

    def units(self) -> list[Unit]:
        """All of them, in order. A payload that a message holds is searched as that message."""
        units = self._messages(range(1, END))
        said = {unit.message.payload.id for unit in units if unit.message and unit.message.payload}
        return units + payload_units(found for found in all_of(self.session) if found.id not in said)

    def _messages(self, sequences: range) -> list[Unit]:
        units: list[Unit] = []
        for sequence, unread in unread_messages(self.session, self._homes, sequences):
            blob, found = unread.blob, unread.payload
            if isinstance(blob, Withheld) or (found and blob is None):
                continue
            if blob and found and _is_plain(unread, blob):
                units += _pieces(MESSAGE, sequence, unread, found)
            else:
                units.append(
                    Unit((MESSAGE, sequence, 0), blob.size if blob else _AT_HAND_BYTES, unread, None)
                )
        return units

    def within(self, span: Span, wanted: Wanted | None = None) -> list[Passage]:
        """JSON is slow to take apart, so a message is left out if, as it is stored, it is not `wanted`."""
        (kind, first, _), (last_kind, last, _) = span.first, span.last
        if kind == TITLE:
            return list(filter(None, [title_of(self.session)]))
        units = (
            self._messages(range(first, last + 1 if last_kind == MESSAGE else END)) if kind == MESSAGE else []
        )
        if span.serials:
            serials = {serial for start, end in span.serials for serial in range(start, end + 1)}
            units += payload_units(with_serials(self.session, serials))
        return list(self.passages((unit for unit in units if span.first <= unit.key <= span.last), wanted))

    def passages(self, units: Iterable[Unit], wanted: Wanted | None = None) -> Iterator[Passage]:
        for batch in in_batches(units, lambda unit: unit.size, _READ_BYTES):
            whole = {
                at: blob for at, unit in enumerate(batch) if (blob := unit.blob) and blob.size == unit.size
            }
            contents = dict(zip(whole, read_many(self.session.scope, list(whole.values())), strict=True))
            for at, unit in enumerate(batch):
                data = contents.get(at)
                if unit.payload:
                    yield from self._of_payload(unit, unit.payload, data)
                elif unit.message and not (wanted and data and _is_unwanted(unit.message, data, wanted)):
                    yield from self._of_message(unit, unit.message, data)

    def _of_message(self, unit: Unit, unread: Unread, data: bytes | None) -> Iterator[Passage]:
        message = unread.finish(data, sequence=unit.key[1])
        if unread.payload and unread.form is None and not (data or b"").startswith(b"{"):
            yield from self._of_payload(unit, unread.payload, data)
            return
        text = "\n".join(unescaped(said) for part in message.parts for said in (part.tool, part.text) if said)
        if "\x1b" in text or "\r" in text:
            text = Screen(text.encode(errors="replace")).data.decode()
        time = message.time.timestamp() if message.time else None
        for start, passage in _cut(text, _WHOLE_MESSAGE_CHARACTERS):
            yield Passage(unit.key, start, passage, time, message.role)

    def _of_payload(self, unit: Unit, found: Found, data: bytes | None) -> Iterator[Passage]:
        newlines, is_json = 0, None
        if data is None or data.startswith((b"\xff\xfe", b"\xfe\xff")):
            data, newlines, is_json = self._piece(found.content(), unit.key[2])
        text = Screen(data).data.decode(errors="replace")
        if 8 * text.count("\ufffd") > len(text):  # It is binary.
            return
        text = unescaped(text, is_json)
        time, role, most, line, counted = found.row.created, "", _PASSAGE_CHARACTERS, newlines + 1, 0
        if message := unit.message:
            time, role, most = message.time or time, message.role, _WHOLE_MESSAGE_CHARACTERS
        is_named = not message or message.form is None or found.row.size > most
        for start, passage in _cut(text, most):
            line, counted = line + text.count("\n", counted, start), start
            yield Passage(unit.key, start, passage, time, role, found if is_named else None, line)

    def _piece(self, blob: Blob, number: int) -> tuple[bytes, int, bool]:
        """Its bytes in UTF-8, the newlines before it, and whether the payload is JSON."""
        if blob not in self._texts:
            text = text_in(self.session.scope, blob)
            self._texts = {blob: (text, bool(_JSON.match(text.read(0, 256)[0].decode(errors="replace"))))}
        text, is_json = self._texts[blob]
        low, high = (text.position(each * _PIECE_BYTES) for each in (number, number + 1))
        data, newlines = text.read(low, high + _SEAM_BYTES)
        start = _seam(data, 0) if number else 0
        return data[start : _seam(data, high - low)], newlines + data.count(b"\n", 0, start), is_json


def title_of(session: OpenSession) -> Passage | None:
    title = listing.title_of(session)
    return Passage((TITLE, 0, 0), 0, title, None) if title else None


def span_of(units: Sequence[Unit], times: set[float | None]) -> Span:
    serials = dict.fromkeys(unit.key[1] for unit in units if unit.key[0] == PAYLOAD)
    firsts = (serial for serial in serials if serial - 1 not in serials)
    runs = list(zip(firsts, (serial for serial in serials if serial + 1 not in serials), strict=True))
    known = [time for time in times if time is not None]
    if not known or None in times:
        return Span(units[0].key, units[-1].key, serials=runs)
    return Span(units[0].key, units[-1].key, min(known), max(known), runs)


def payload_units(payloads: Iterable[Found]) -> list[Unit]:
    readable = (found for found in payloads if found.row.is_readable)
    return [unit for found in readable for unit in _pieces(PAYLOAD, found.row.serial, None, found)]


def unescaped(text: str, is_json: bool | None = None) -> str:
    """In JSON, an escape hides the word that it is in or before. Lines keep their numbers."""
    if "\\" in text and (_JSON.match(text) if is_json is None else is_json):
        return _ESCAPE.sub(_unescape, text)
    return text


def _unescape(escape: re.Match[str]) -> str:
    if escape[0][1] != "u":
        return " " if escape[0][1].isalpha() else escape[0][1]
    with suppress(UnicodeError):
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be").replace("\n", " ")
    return " "


def _is_unwanted(message: Unread, data: bytes, wanted: Wanted) -> bool:
    """An event's JSON shows every word of its passages, unless an escape or a colour code splits one."""
    shows_words = message.payload is not None and data.startswith(b"{") and b"\\u" not in data
    return (
        shows_words
        and b"\x1b" not in data
        and b"\0" not in data
        and not wanted(data.decode(errors="replace"))
    )


def _is_plain(message: Unread, blob: Blob) -> bool:
    """Whether the message is no more than its payload's text, or is too large to be taken apart."""
    is_long_ref = message.form is None and blob.size > _PIECE_BYTES
    return message.form in (Form.TEXT, Form.BYTES) or is_long_ref or message.size < blob.size


def _pieces(kind: int, number: int, message: Unread | None, found: Found) -> list[Unit]:
    size = found.row.size
    return [
        Unit((kind, number, piece), min(size - start, _PIECE_BYTES), message, found)
        for piece, start in enumerate(range(0, size, _PIECE_BYTES))
    ]


def _seam(data: bytes, nominal: int) -> int:
    """Where one piece ends and the next begins. Each works it out from the same bytes."""
    for mark in map(str.encode, _BREAKS):
        if (found := data.find(mark, nominal, nominal + _SEAM_BYTES)) >= 0:
            return found + len(mark)
    return character_start(data, min(nominal, len(data)))


def _cut(text: str, most: int) -> Iterator[tuple[int, str]]:
    """The text whole if it has at most `most` characters, and otherwise in passages that end at breaks."""
    start = 0
    while len(text) - start > (_PASSAGE_CHARACTERS if start else most):
        stop = start + _PASSAGE_CHARACTERS
        breaks = (text.rfind(mark, start + _PASSAGE_CHARACTERS // 4, stop) + 1 for mark in _BREAKS)
        stop = next(filter(None, breaks), stop)
        yield start, text[start:stop]
        start = stop
    if text:
        yield start, text[start:]
