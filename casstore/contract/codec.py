"""Converting records and plain values to canonical JSON and back, checking each field's type."""

import functools
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin, overload

import msgspec

from casstore_index import types
from casstore_index.types import ZERO_TIME
from casstore_index.types.base import check_string
from casstore_redaction.errors import ValidationError

from .canonical import MAX_JSON_DEPTH, at_any_depth, encode, parse, too_deep, unique_keys

_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"(?:[01]\d|2[0-3]):\d\d:\d\d(?:[.,]\d+)?"
_RFC_3339 = rf"{_DATE}T{_CLOCK}(?:Z|[+-]\d\d:[0-5]\d)"
_SQL = rf"{_DATE} {_CLOCK}"


T = TypeVar("T")

_INT64 = range(-(2**63), 2**63)

# An error names a field after the record that holds it, not after the path that leads there.
_PREFIXES: dict[type, str] = {
    types.BindingRevision: "binding.",
    types.CheckpointID: "checkpoint.",
    types.CheckpointRecord: "checkpoint.",
    types.ContentRef: "content.",
    types.Limits: "limits.",
    types.PayloadRecord: "payload.",
    types.Principal: "principal.",
    types.Revision: "revision.",
    types.SanitizedPayload: "payload.",
    types.SourceEvent: "source.",
    types.SourceID: "source_id.",
    types.SourceRange: "source_range.",
    types.WorktreeInstance: "worktree_instance.",
}

# Go's `omitempty`. It has no effect on a struct, so `worktree_instance` is always written.
_OMIT_EMPTY: dict[type, tuple[str, ...]] = {
    types.AdvanceRequest: ("active_checkpoint_id",),
    types.CommitRequest: ("payloads",),
    types.EnsureSessionRequest: ("dir", "worktree"),
    types.PayloadRecord: ("data",),
    types.PolicySnapshot: ("endpoint_allowlist",),
    types.SanitizedPayload: ("bytes",),
    types.SessionCatalogInfo: ("session_id", "title", "dir", "worktree", "worktree_route"),
    types.SourceEvent: ("tool_call_id", "payload_ref"),
}


# An unknown key is named in an error only if it could be a misspelt field, since it may be content.
_FIELD_NAME = re.compile("[A-Za-z_]{1,24}")
_INTEGER = re.compile(rb"-?[0-9]{1,20}")


def format_timestamp(time: datetime) -> str:
    """An aware time in RFC 3339, with `Z` for UTC and no trailing zeros in the fraction."""
    text = time.isoformat(timespec="microseconds")
    clock, offset = text[:26], text[26:]
    return clock.rstrip("0").removesuffix(".") + ("Z" if offset == "+00:00" else offset)


def _parse_timestamp(text: str) -> datetime | None:
    """The time in RFC 3339 text, cut to microseconds, or None if it is anything else."""
    if re.fullmatch(_RFC_3339, text, re.ASCII):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def parse_catalog_timestamp(text: str) -> datetime:
    """Read RFC 3339, or SQL's `2026-08-30 12:00:00` as UTC. Anything else gives `ZERO_TIME`."""
    if not isinstance(text, str):
        return ZERO_TIME
    if re.fullmatch(_SQL, text, re.ASCII):
        text = text.replace(" ", "T") + "Z"
    return _parse_timestamp(text) or ZERO_TIME


class Nullable(NamedTuple):
    shape: object


class ListOf(NamedTuple):
    shape: object


class Field(NamedTuple):
    name: str
    key: str
    label: str
    shape: object
    required: bool
    omit_empty: bool


def check_type(field: str, value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise ValidationError(field, f"must be {expected.__name__}, not {type(value).__name__}")
    return value


def _shape_of(annotation: object) -> object:
    """A `range` for an integer, a `Nullable`, a `ListOf`, or else the annotation itself."""
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is int:
        return _INT64
    if origin is Annotated and isinstance(args[1], range):
        return args[1]
    if origin in (Union, UnionType) and args[1:] == (NoneType,):
        return Nullable(_shape_of(args[0]))
    if origin is list and args:
        return ListOf(_shape_of(args[0]))
    return annotation


def _label_of(record_type: type, key: str) -> str:
    """What an error calls the field with this JSON key."""
    return _PREFIXES.get(record_type, "") + key


@functools.cache
def _fields_of(record_type: type[msgspec.Struct]) -> tuple[Field, ...]:
    return tuple(
        Field(
            name=field.name,
            key=field.encode_name,
            label=_label_of(record_type, field.encode_name),
            shape=_shape_of(field.type),
            required=field.required,
            omit_empty=field.name in _OMIT_EMPTY.get(record_type, ()),
        )
        for field in msgspec.structs.fields(record_type)
    )


@at_any_depth
def marshal_canonical(value: object) -> bytes:
    """The canonical JSON of a record, a JSON value, or any nesting of the two.

    Bytes become base64, times RFC 3339, floats what Go would write, and a `msgspec.Raw` its canonical
    form. A record's fields must have their declared types; nothing more is validated.
    """
    return encode(_value_tree("value", value, MAX_JSON_DEPTH))


def record_tree(record: msgspec.Struct, room: int = MAX_JSON_DEPTH) -> dict[str, object]:
    """A record's tree, in at most `room` levels. Refuses a field of the wrong type or out of range."""
    room = _descend("value", room)
    members = {}
    for name, key, label, shape, _, omit_empty in _fields_of(type(record)):
        tree = field_tree(label, getattr(record, name), shape, room)
        if tree or not omit_empty:
            members[key] = tree
    return members


def field_tree(field: str, value: object, shape: object, room: int = MAX_JSON_DEPTH) -> object:
    """A value's tree. Refuses a value that a record's field of this shape could not hold."""
    if shape is str:
        # msgspec takes no subclass of str, and a subclass may have its own __str__.
        return str.__str__(check_string(field, value))
    if isinstance(shape, range):
        if isinstance(value, bool) or not isinstance(value, int) or int(value) not in shape:
            raise ValidationError(field, f"must be an integer from {shape[0]} to {shape[-1]}")
        return int(value)
    if isinstance(shape, Nullable):
        return None if value is None else field_tree(field, value, shape.shape, room)
    if isinstance(shape, ListOf):
        if not isinstance(value, list | tuple):
            raise ValidationError(field, f"must be a list, not {type(value).__name__}")
        room = _descend(field, room)
        return [field_tree(field, item, shape.shape, room) for item in value]
    if isinstance(shape, type) and issubclass(shape, (msgspec.Struct, bool, bytes, datetime)):
        check_type(field, value, shape)
    return _value_tree(field, value, room)


def _value_tree(field: str, value: object, room: int) -> object:
    match value:
        case str():
            return _string(value)
        case None | bool():
            return value
        case msgspec.Struct():
            return record_tree(value, room)
        case int():
            return _write_integer(field, int(value))
        case float():
            return _float(field, float(value))
        case list() | tuple():
            room = _descend(field, room)
            return [_value_tree(field, item, room) for item in value]
        case Mapping():
            room = _descend(field, room)
            return unique_keys(
                [(_key(field, key), _value_tree(field, item, room)) for key, item in value.items()]
            )
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case datetime():
            return _write_timestamp(field, value)
        case msgspec.Raw():
            return parse(bytes(value), room)
    raise ValidationError(field, f"holds a {type(value).__name__}, which has no JSON form")


def _descend(field: str, room: int) -> int:
    if room == 0:
        raise too_deep(field)
    return room - 1


def _key(field: str, key: object) -> str:
    if not isinstance(key, str):
        raise ValidationError(field, f"has a key that is {type(key).__name__}, not a string")
    return _string(key)


def _string(text: str) -> str:
    """Surrogates are treated as their escapes would be: a pair is joined, and a lone one is replaced."""
    if text.isascii():
        return str.__str__(text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _write_integer(field: str, number: int) -> object:
    if number in _INT64:
        return number
    with suppress(ValueError):
        return msgspec.Raw(str(number))
    raise ValidationError(field, "holds an integer with more digits than the interpreter converts")


def _float(field: str, number: float) -> msgspec.Raw:
    """The shortest digits that read back exactly, with an exponent only where Go would use one."""
    if not math.isfinite(number):
        raise ValidationError(field, "must not hold NaN or infinity")
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return msgspec.Raw(format(Decimal(repr(number)), "f").removesuffix(".0"))
    return msgspec.Raw(repr(number).replace("e-0", "e-"))


def _write_timestamp(field: str, time: datetime) -> str:
    offset = time.utcoffset()
    if offset is None or offset % timedelta(minutes=1):
        raise ValidationError(field, "must have a time zone, a whole number of minutes from UTC")
    return format_timestamp(time)


@overload
def unmarshal_canonical(data: bytes, type: type[T]) -> T: ...
@overload
def unmarshal_canonical(data: bytes, type: object = ...) -> Any: ...
@at_any_depth
def unmarshal_canonical(data: bytes, type: object = Any) -> Any:
    """Decode any JSON that `canonicalize` accepts as a record, a list of records or a plain value.

    A field that is missing or null takes its zero value, and an unknown field is refused. The result is
    not validated.
    """
    return _load(parse(data), _shape_of(type), "json")


def _load(tree: object, shape: object, field: str) -> object:
    if isinstance(shape, Nullable):
        return None if tree is None else _load(tree, shape.shape, field)
    if shape is str:
        return _expect(tree, str, field, "a string")
    if shape is bool:
        return _expect(tree, bool, field, "true or false")
    if isinstance(shape, range):
        return 0 if tree is None else _read_integer(tree, shape, field)
    if shape is bytes:
        return _bytes(_expect(tree, str, field, "a base64 string"), field)
    if shape is datetime:
        return ZERO_TIME if tree is None else _read_timestamp(tree, field)
    if shape is msgspec.Raw:
        return msgspec.Raw(encode(tree))
    if isinstance(shape, ListOf):
        return [_load(item, shape.shape, field) for item in _expect(tree, list, field, "an array")]
    if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        return _record(_expect(tree, dict, field, "an object"), shape, field)
    value = _value(tree, field)
    with suppress(msgspec.ValidationError, TypeError):  # msgspec's errors can quote the value.
        return msgspec.convert(value, shape)
    raise ValidationError(field, "is not of the type asked for")


def _expect(tree: object, json_type: type[T], field: str, description: str) -> T:
    """The tree if it is of this type, or the type's zero value for null."""
    if tree is None:
        return json_type()
    if not isinstance(tree, json_type):
        raise ValidationError(field, f"must be {description}")
    return tree


def _record(members: dict[str, object], record_type: type[msgspec.Struct], field: str) -> msgspec.Struct:
    values = {
        name: _load(members.pop(key, None), shape, label)
        for name, key, label, shape, required, _ in _fields_of(record_type)
        if key in members or required
    }
    for unknown in members:
        if _FIELD_NAME.fullmatch(unknown):
            raise ValidationError(
                _label_of(record_type, unknown), f"is not a field of {record_type.__name__}"
            )
        raise ValidationError(field, f"has a key that is not a field of {record_type.__name__}")
    return record_type(**values)


def _read_integer(tree: object, bounds: range, field: str) -> int:
    literal = bytes(tree) if isinstance(tree, msgspec.Raw) else b""
    # An unsigned field takes no sign, not even that of -0.
    if _INTEGER.fullmatch(literal) and int(literal) in bounds and (bounds[0] < 0 or literal.isdigit()):
        return int(literal)
    raise ValidationError(field, f"must be an integer from {bounds[0]} to {bounds[-1]}")


def _bytes(text: str, field: str) -> bytes:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(text.replace("\r", "").replace("\n", ""), bytes)
    raise ValidationError(field, "must be padded base64")


def _read_timestamp(tree: object, field: str) -> datetime:
    if isinstance(tree, str) and (time := _parse_timestamp(tree)):
        return time
    raise ValidationError(field, "must be a time in RFC 3339")


def _value(tree: object, field: str) -> object:
    """The tree with each literal turned into an int or a float."""
    match tree:
        case dict():
            return {key: _value(item, field) for key, item in tree.items()}
        case list():
            return [_value(item, field) for item in tree]
        case msgspec.Raw():
            return _number(bytes(tree), field)
    return tree


def _number(literal: bytes, field: str) -> int | float:
    if literal.removeprefix(b"-").isdigit():
        with suppress(ValueError):
            return int(literal)
    elif math.isfinite(number := float(literal)):
        return number
    raise ValidationError(field, "holds a number too large to decode")
