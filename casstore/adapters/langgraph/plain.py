"""Serialised values as plain JSON, with their types beside it.

Cutting a secret out of MessagePack breaks it. As JSON, a model is its fields and bytes are text, so that
redaction, scrub and revoke see each value under its own name, and what they leave still parses. A value's
*shape* says how to get its types back. It goes by position, since a key may be redacted too.

Long bytes would double in size as JSON, so a caller may set them aside as *binaries*, to store as they are.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol

import casstore

Shape = list[Any] | None
"""None for a value that is JSON already."""

SetAside = Callable[[bytes], tuple[str, int]]
"""Takes a binary, and gives the note for its place and its number."""

_ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS
_BINARY_BYTES = 16 << 10
_NO_BINARIES: dict[int, bytes] = {}


class _Tag(IntEnum):
    PARTS = 0
    """A list or dict: `[tag, [position, shape], ...]`."""
    PAIRS = 1
    """A dict with keys that are not text, as a list of pairs: `[tag, shape]`."""
    BYTES = 2
    FLOAT = 3
    OBJECT = 4
    """An object as its constructor's argument: `[tag, shape, code, module, class, ...]`."""
    EXTENSION = 5
    """Any other extension type, as its content: `[tag, shape, code]`."""
    OPAQUE = 6
    """A whole value in another format: `[tag, the serializer's name for it]`."""
    SECRET = 7
    """What a `SecretStr` or the like holds, under a name that redaction knows: `[tag, shape]`."""
    BINARY = 8
    """Bytes that are stored apart, with a note of their size in their place: `[tag, number]`."""


class _Extension(NamedTuple):
    code: int
    data: bytes


def flatten(serde: SerializerProtocol, value: object, aside: SetAside | None = None) -> tuple[Any, Shape]:
    if value is None or isinstance(value, bytes):
        return _flatten(value, aside)
    format, data = serde.dumps_typed(value)
    if format == "msgpack":
        return _flatten(_unpack(data), aside)
    return data.decode(errors="surrogateescape"), [_Tag.OPAQUE, format]


def is_opaque(shape: Shape) -> bool:
    return bool(shape and shape[0] == _Tag.OPAQUE)


def binaries_in(shape: Shape) -> Iterator[int]:
    if shape and shape[0] == _Tag.BINARY:
        yield shape[1]
    elif shape and shape[0] == _Tag.PARTS:
        for _, inner in shape[1:]:
            yield from binaries_in(inner)
    elif shape and shape[0] in (_Tag.PAIRS, _Tag.OBJECT, _Tag.EXTENSION, _Tag.SECRET):
        yield from binaries_in(shape[1])


def mask(policy: casstore.Policy, opaque: str) -> str:
    """Overwrite the secrets in a value of another format. Formats such as pickle count their bytes."""
    masked = bytearray(opaque.encode(errors="surrogateescape"))
    for found in policy.findings(bytes(masked)):
        masked[found.start : found.end] = b"*" * (found.end - found.start)
    return masked.decode(errors="surrogateescape")


def revive(
    serde: SerializerProtocol,
    flat: Sequence[tuple[Any, Shape]],
    binary: Callable[[int], bytes] = _NO_BINARIES.__getitem__,
) -> list[Any]:
    """The values, each a new object. One call of the serializer makes nearly all of them."""
    opaque = {at: shape[1] for at, (_, shape) in enumerate(flat) if shape and shape[0] == _Tag.OPAQUE}
    trees = [None if at in opaque else _restore(*each, binary) for at, each in enumerate(flat)]
    values = trees
    if any(shape and shape[0] not in (_Tag.BYTES, _Tag.BINARY, _Tag.OPAQUE) for _, shape in flat):
        values = serde.loads_typed(("msgpack", _pack(trees)))
    for at, format in opaque.items():
        values[at] = serde.loads_typed((format, flat[at][0].encode(errors="surrogateescape")))
    return values


def _pack(tree: object) -> bytes:
    return ormsgpack.packb(tree, option=_ANY_KEYS)


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_Extension, option=_ANY_KEYS)


def _flatten(tree: Any, aside: SetAside | None) -> tuple[Any, Shape]:
    if tree is None or type(tree) is str:
        return tree, None
    if isinstance(tree, _Extension):
        match content := _unpack(tree.data):
            case [str(module), str(name), argument, *method] if all(isinstance(m, str) for m in method):
                plain, shape = _flatten(argument, aside)
                if _holds_a_secret(module, name):
                    plain, shape = {"_secret_value": plain}, [_Tag.SECRET, shape]
                return plain, [_Tag.OBJECT, shape, tree.code, module, name, *method]
        plain, shape = _flatten(content, aside)
        return plain, [_Tag.EXTENSION, shape, tree.code]
    if isinstance(tree, bytes):
        if aside and len(tree) >= _BINARY_BYTES:
            note, number = aside(tree)
            return note, [_Tag.BINARY, number]
        return tree.decode(errors="surrogateescape"), [_Tag.BYTES]
    if isinstance(tree, float) and not math.isfinite(tree):
        return repr(tree), [_Tag.FLOAT]
    if isinstance(tree, dict) and not all(isinstance(key, str) for key in tree):
        plain, shape = _flatten(list(tree.items()), aside)
        return plain, [_Tag.PAIRS, shape]
    if not isinstance(tree, dict | list | tuple):
        return tree, None
    parts = [_flatten(part, aside) for part in (tree.values() if isinstance(tree, dict) else tree)]
    items = [plain for plain, _ in parts]
    shapes = [[at, shape] for at, (_, shape) in enumerate(parts) if shape]
    plain = dict(zip(tree, items, strict=True)) if isinstance(tree, dict) else items
    return plain, [_Tag.PARTS, *shapes] if shapes else None


def _holds_a_secret(module: str, name: str) -> bool:
    """An imported value may name anything, and asking a module for an attribute could run its code."""
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return isinstance(kind, type) and hasattr(kind, "get_secret_value")


def _restore(plain: Any, shape: Shape, binary: Callable[[int], bytes]) -> Any:
    """A revoke may have put its marker in the place of a whole list or dict. The marker then stays."""
    if shape is None:
        return plain
    tag = shape[0]
    if tag == _Tag.OBJECT:
        _, inner, code, module, name, *method = shape
        return ormsgpack.Ext(code, _pack([module, name, _restore(plain, inner, binary), *method]))
    if tag == _Tag.EXTENSION:
        return ormsgpack.Ext(shape[2], _pack(_restore(plain, shape[1], binary)))
    if tag == _Tag.SECRET:
        return _restore(next(iter(plain.values())) if isinstance(plain, dict) else plain, shape[1], binary)
    if tag == _Tag.BINARY:
        return binary(shape[1])
    if isinstance(plain, str):
        if tag == _Tag.BYTES:
            return plain.encode(errors="surrogateescape")
        return float(plain) if tag == _Tag.FLOAT and plain in ("nan", "inf", "-inf") else plain
    if tag == _Tag.PAIRS:
        return {_hashable(pair[0]): pair[1] for pair in _restore(plain, shape[1], binary)}
    items = list(plain.values() if isinstance(plain, dict) else plain)
    for at, inner in shape[1:]:
        items[at] = _restore(items[at], inner, binary)
    return dict(zip(plain, items, strict=True)) if isinstance(plain, dict) else items


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key
