"""An export's JSON files: arrays with an entry on each line, whose content is exact and not repeated."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import replace

from casstore_index.blob import Blob, Chunk, Withheld
from casstore_redaction import Policy, Redacted

from ..blobs.collect import leaves_under, reach
from ..blobs.read import read, read_from
from ..blobs.text import character_start
from ..core.services import to_datetime
from ..core.tables import Form
from ..core.values import restore
from .captures import Capture

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]

_LARGE_BYTES = 8192
"""From this size on a value has a number, and may be built from one of the `_BASES` before it."""
_BASES = 8
_MIN_COPY_BYTES = 64

_NO_JSON = msgspec.Raw()
_MAX_JSON_DEPTH = 48


C = TypeVar("C")
"""An entry's content: a `Blob` in a store, a `JsonContent` in a file, and `Plain` in between."""
Plain = bytes | Withheld

Time = Annotated[datetime, msgspec.Meta(tz=True)]
FormName = Literal["text", "bytes", "json"]

FORMS: dict[FormName, Form] = {"text": Form.TEXT, "bytes": Form.BYTES, "json": Form.JSON}
FORM_NAMES = {form: name for name, form in FORMS.items()}

_encode = msgspec.json.Encoder().encode


class JsonContent(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Content in a JSON file: one of `text`, `json`, `base64`, `withheld` and `parts`, or a part's `copy`."""

    number: Count | None = None
    text: str | None = None
    json: msgspec.Raw = _NO_JSON
    base64: bytes | None = None
    withheld: Count | None = None
    base: Count | None = None
    parts: "list[JsonContent] | None" = None
    copy: tuple[Count, Count] | None = None
    """The start and the end of a run of the base's bytes."""


class _Stretch(NamedTuple):
    """Bytes of a document, and where its base has them, if it does."""

    start: int
    stop: int
    source: int | None


class _Base(NamedTuple):
    number: int
    size: int
    positions: dict[int, int]
    """Where each leaf starts in the document, by heap offset."""


def _is_large(blob: Blob | bytes) -> bool:
    return isinstance(blob, Chunk) and blob.size >= _LARGE_BYTES


def _plain_value(content: Blob | bytes, read_ahead: Mapping[Blob, bytes | None]) -> JsonContent:
    if isinstance(content, bytes):
        return _whole(content)
    data = read_ahead[content]
    return JsonContent(withheld=content.size) if data is None else _whole(data)


class _ValueEncoder:
    """Encodes one file's large values. Versions that share chunks in the store share bytes in the export."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._children: dict[int, list[Chunk]] = {}
        self._bases: deque[_Base] = deque(maxlen=_BASES)

    def encode(self, blob: Blob) -> JsonContent:
        assert isinstance(blob, Chunk)
        number = self._bases[0].number + 1 if self._bases else 1
        leaves, positions, position = self._leaves(blob), {}, 0
        for leaf in leaves:
            positions[leaf.offset] = position
            position += leaf.size
        base = max(self._bases, key=lambda base: len(base.positions.keys() & positions.keys()), default=None)
        self._bases.appendleft(_Base(number, blob.size, positions))
        runs = _runs(leaves, base) if base else []
        if (
            base is None
            or 2 * sum(run.stop - run.start for run in runs if run.source is not None) < blob.size
        ):
            return _whole(self._capture.read(partial(read, blob=blob)), number)
        # Three bytes on each side are enough to move a cut out of the middle of a character.
        around = [(max(run.start - 3, 0), run.stop + 3) for run in runs if run.source is None]
        texts = self._capture.read(lambda scope: [read_from(scope, blob, *span)[0] for span in around])
        return JsonContent(number, base=base.number, parts=list(_parts(runs, iter(texts))))

    def _leaves(self, root: Chunk) -> list[Chunk]:
        known = self._children
        known |= self._capture.read(partial(reach, blobs=[root], skip=known)).children
        return leaves_under(root, known)


class _ValueDecoder:
    """Decodes one file's values, in order. Raises `ValueError` for one that is malformed."""

    def __init__(self) -> None:
        self._bases: deque[tuple[int, bytes]] = deque(maxlen=_BASES)

    def decode(self, value: JsonContent) -> bytes | Withheld:
        if value.withheld is not None:
            return Withheld(value.withheld)
        data = _literal(value) if value.parts is None else self._assemble(value.base, value.parts)
        if value.number is not None:
            self._bases.appendleft((value.number, data))
        return data

    def _assemble(self, number: int | None, parts: list[JsonContent]) -> bytes:
        base = next((memoryview(data) for each, data in self._bases if each == number), None)
        if base is None:
            raise ValueError("a value's base is missing")
        # Without this bound, each value could be twice the size of the one before it.
        if sum(len(base[slice(*part.copy)]) for part in parts if part.copy) > len(base):
            raise ValueError("a value copies more than its base has")
        return b"".join([base[slice(*part.copy)] if part.copy else _literal(part) for part in parts])


def _whole(data: bytes, number: int | None = None) -> JsonContent:
    return JsonContent(number, json=msgspec.Raw(data)) if _is_plain_json(data) else _plain(data, number)


def _is_plain_json(data: bytes) -> bool:
    """Whether `data` can be embedded unchanged in a line of JSON: valid, on one line, and not too deep."""
    if data[:1] not in (b"{", b"[") or data[-1:].isspace() or b"\n" in data or b"\r" in data:
        return False
    with suppress(ValueError, RecursionError):
        level = [msgspec.json.decode(data)]
        for _ in range(_MAX_JSON_DEPTH):
            members = (each.values() if type(each) is dict else each for each in level)
            if not (level := [each for each in chain.from_iterable(members) if type(each) in (dict, list)]):
                return True
    return False


def _plain(data: bytes, number: int | None = None) -> JsonContent:
    try:
        return JsonContent(number, text=data.decode())
    except UnicodeDecodeError:
        return JsonContent(number, base64=data)


def _literal(value: JsonContent) -> bytes:
    if value.text is not None:
        return value.text.encode()
    if value.base64 is None and not value.json:
        raise ValueError("a value has no content")
    return bytes(value.json) if value.base64 is None else value.base64


def _runs(leaves: list[Chunk], base: _Base) -> list[_Stretch]:
    runs: list[_Stretch] = []
    start = stop = 0
    source: int | None = None
    allowance = base.size
    for leaf in leaves:
        found = base.positions.get(leaf.offset) if _MIN_COPY_BYTES <= leaf.size <= allowance else None
        if found is not None:
            allowance -= leaf.size
        if found != (None if source is None else source + stop - start):
            runs.append(_Stretch(start, stop, source))
            start, source = stop, found
        stop += leaf.size
    return [run for run in (*runs, _Stretch(start, stop, source)) if run.stop > run.start]


def _parts(runs: list[_Stretch], texts: Iterator[bytes]) -> Iterator[JsonContent]:
    """A value's parts. Each literal takes bytes from the copies beside it, so as to split no character."""
    pending: tuple[int, int] | None = None
    taken = 0
    for run in runs:
        if run.source is not None:
            if pending:
                yield JsonContent(copy=pending)
            pending, taken = (run.source + taken, run.source + run.stop - run.start), 0
            continue
        text, start = next(texts), min(run.start, 3)
        stop = start + run.stop - run.start
        while pending and start and 0x80 <= text[start] < 0xC0:
            pending, start = (pending[0], pending[1] - 1), start - 1
        if pending:
            yield JsonContent(copy=pending)
        pending, taken = None, character_start(text, stop) - stop
        yield _plain(text[start : stop + taken])
    if pending:
        yield JsonContent(copy=pending)


class ListingEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    _content: ClassVar[tuple[str, ...]] = ()
    """The fields of type `C`."""

    def contents(self) -> dict[str, Any]:
        return {name: value for name in self._content if (value := getattr(self, name)) is not None}

    def redact(self, policy: Policy, data: bytes) -> Redacted:
        """Redact the entry's content under the importing store's policy."""
        return policy.sanitize(data)

    def as_changed(self) -> Self:
        """The entry as it is to be stored, if that redaction changed its content."""
        return self


def redact_json_text(policy: Policy, data: bytes) -> Redacted:
    """Redact JSON so that it still parses. If nothing is found it keeps its bytes, and so its ref."""
    redacted = policy.sanitize(data)
    if not redacted.counts or isinstance(value := restore(data, Form.JSON), bytes):
        return redacted
    return policy.sanitize_value(value)


def to_timestamp(time: datetime) -> float:
    """Raises `ValueError` or `OverflowError` for a time that could not be read back."""
    return to_datetime(time.timestamp()).timestamp()


def encode_entries(capture: Capture, entries: Iterable[ListingEntry]) -> Iterator[bytes]:
    encoder, separator = _ValueEncoder(capture), b"[\n"
    for entry, small in capture.read_ahead(entries, _small_blobs):
        values = {
            name: encoder.encode(content) if _is_large(content) else _plain_value(content, small)
            for name, content in entry.contents().items()
        }
        yield separator + _encode(replace(entry, **values) if values else entry)
        separator = b",\n"
    yield b"\n]\n"


def decode_entries(blocks: Iterable[bytes], entry_type: Any) -> Iterator[Any]:
    """Entries with `Plain` content. Raises `ValueError` or `RecursionError` for one that is malformed."""
    decode, decoder = msgspec.json.Decoder(entry_type).decode, _ValueDecoder()
    for line in _lines(blocks):
        if line not in (b"[", b"]", b""):
            entry = decode(line.removesuffix(b","))
            yield replace(entry, **{name: decoder.decode(value) for name, value in entry.contents().items()})


def _small_blobs(entry: ListingEntry) -> list[Blob]:
    return [blob for blob in entry.contents().values() if not (isinstance(blob, bytes) or _is_large(blob))]


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for block in chain(blocks, [b"\n"]):
        *ended, rest = block.split(b"\n")
        for line in ended:
            yield b"".join([*unfinished, line])
            unfinished = []
        unfinished.append(rest)
