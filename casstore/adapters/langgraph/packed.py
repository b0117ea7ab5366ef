"""Reading another saver's values without making their objects.

LangGraph's serializer imports and calls whatever a value names, and gives a plain dict if it cannot or may
not. Here an object stays *packed*, so no code runs, and it is stored with its type as the source had it.
"""

from dataclasses import dataclass
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptRef

import casstore

ONLY_EXACT_TYPES = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS
_MODELS = jsonplus.EXT_PYDANTIC_V1, jsonplus.EXT_PYDANTIC_V2
_MESSAGE_FIELDS = {"content", "type", "additional_kwargs"}


@dataclass(slots=True, repr=False)
class PackedObject:
    code: int
    data: bytes


class PackedMessage(PackedObject):
    __slots__ = ()


class PackedSerializer:
    """`trusted` is the host's own serializer, for values in other formats. Without one they are refused."""

    def __init__(self, trusted: SerializerProtocol | None = None) -> None:
        self._trusted = trusted
        self._plain = trusted or jsonplus.JsonPlusSerializer()

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if obj is None or isinstance(obj, bytes | bytearray):
            return self._plain.dumps_typed(obj)
        try:
            return "msgpack", _pack(obj)
        except TypeError:  # The trusted serializer made it.
            return self._plain.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] == "msgpack":
            return _unpack(data[1])
        if self._trusted or data[0] in ("null", "bytes", "bytearray"):
            return self._plain.loads_typed(data)
        raise casstore.ValidationError(
            "thread",
            "it is pickled, encrypted or in another format that only its host can safely read; "
            "call casstore.adapters.langgraph.import_threads with the host's own saver",
        )


def _pack(value: object) -> bytes:
    return ormsgpack.packb(value, default=_to_extension, option=_ANY_KEYS | ONLY_EXACT_TYPES)


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_from_extension, option=_ANY_KEYS)


def _to_extension(value: object) -> ormsgpack.Ext:
    if isinstance(value, PackedObject):
        return ormsgpack.Ext(value.code, value.data)
    if isinstance(value, _DeltaSnapshot):
        return ormsgpack.Ext(jsonplus.EXT_DELTA_SNAPSHOT, _pack(value.value))
    raise TypeError


def _from_extension(code: int, data: bytes) -> object:
    if code in _MODELS and _is_a_message(data):
        return PackedMessage(code, data)
    if code == jsonplus.EXT_DELTA_SNAPSHOT:
        return _DeltaSnapshot(_unpack(data))
    if code == jsonplus.EXT_TRANSCRIPT_REF:
        return _TranscriptRef(*_unpack(data))
    return PackedObject(code, data)


def _is_a_message(model: bytes) -> bool:
    """A model is packed as its module, class and fields. A host's own kind of message shows in the last."""
    if model.startswith(b"langchain_core.messages.", 2) or model.startswith(b"langchain_core.messages.", 3):
        return True
    fields = ormsgpack.unpackb(model, ext_hook=PackedObject, option=_ANY_KEYS)[2]
    return isinstance(fields, dict) and fields.keys() >= _MESSAGE_FIELDS
