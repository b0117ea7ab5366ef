"""Structured values. They are redacted as JSON text, so the same rules see keys, pairs and arguments."""

import copy
import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import msgspec

from .errors import ValidationError
from .rules import wrappers
from .spans import MARKER_OPENING, regex

MAX_NESTING = 512

_TOO_DEEP = f"it nests deeper than {MAX_NESTING} levels, or holds itself"
_SCALARS = frozenset({str, int, bool, type(None)})


def encode_json(value: object) -> bytes:
    """Compact JSON with the keys in their order. Raises `ValidationError` for anything but a JSON value."""
    _check_json((value,))
    return dump_json(value)


def encode_each(values: Sequence[object]) -> list[bytes]:
    _check_json(values)
    return list(map(dump_json, values))


def _check_json(values: Iterable[object]) -> None:
    """Refuse what msgspec would quietly convert, such as NaN, sets, bytes and integer keys."""
    stack: list[tuple[Iterable[object], int]] = [(values, 0)]
    while stack:
        items, depth = stack.pop()
        if depth > MAX_NESTING:
            raise ValidationError("value", _TOO_DEEP)
        for item in items:
            if type(item) in _SCALARS:
                continue
            if isinstance(item, dict):
                for key in item:
                    if not isinstance(key, str):
                        raise ValidationError("value", f"a key must be a string, not {type(key).__name__}")
                stack.append((item.values(), depth + 1))
            elif isinstance(item, (list, tuple)):
                stack.append((item, depth + 1))
            elif not isinstance(item, (str, int, float)):
                raise ValidationError("value", f"JSON cannot hold a {type(item).__name__}")
            elif isinstance(item, float) and not math.isfinite(item):
                raise ValidationError("value", "JSON cannot hold NaN or infinity")


def dump_json(value: object) -> bytes:
    """`encode_json`, for a value that is known to hold only what JSON can."""
    try:
        try:
            return msgspec.json.encode(value)
        except (UnicodeEncodeError, TypeError):  # a lone surrogate, or a subclass of a scalar type
            import json

            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            return text.encode(errors="backslashreplace")
    except RecursionError:
        raise ValidationError("value", _TOO_DEEP) from None
    except ValueError:
        raise ValidationError("value", "an integer has more digits than a JSON parser accepts") from None


def _load(data: bytes, pairs: Callable[[list[tuple[str, Any]]], object]) -> Any:
    import json  # msgspec refuses lone surrogates and drops repeated keys

    try:
        return json.loads(data.decode(), object_pairs_hook=pairs, parse_constant=int)
    except RecursionError:
        raise ValidationError("value", _TOO_DEEP) from None


def is_json(data: bytes) -> bool:
    try:
        _load(data, dict)
    except ValueError:
        return False
    return True


def with_distinct_keys(data: bytes) -> bytes:
    """Number the keys that redaction made equal, so that no entry is lost when the JSON is parsed.

    Nothing else changes, and `data` may be JSON Lines.
    """
    if not regex(rb'\[redacted:(?:[^"\\\[]|\\.|\[(?!redacted:))*+"\s*:').search(data):
        return data
    open_objects: list[set[bytes]] = [set()]

    def number(token: re.Match[bytes]) -> bytes:
        if token[0] == b"{":
            open_objects.append(set())
        elif token[0] == b"}" and len(open_objects) > 1:
            open_objects.pop()
        elif token[2]:
            key, keys = token[1], open_objects[-1]
            while key in keys and MARKER_OPENING in key:
                key += b"#%d" % len(keys)
            keys.add(key)
            return b'"%b"%b' % (key, token[2])
        return token[0]

    return regex(rb'[{}]|"((?:[^"\\\n]++|\\.)*+)"?(\s*+:)?').sub(number, data)


def _distinct(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    entries: dict[Any, Any] = {}
    for key, item in pairs:
        while key in entries:
            suffix = f"#{len(entries)}"
            key += suffix.encode() if isinstance(key, bytes) else suffix
        entries[key] = item
    return entries


class Walk:
    """Redacts the strings and bytes in one nest of dicts, lists and tuples.

    The nest is outlined as JSON, with null for whatever is left alone. The outline is redacted in one scan,
    and the containers that differ from it afterwards are rebuilt.
    """

    def __init__(
        self,
        redact_json: Callable[[bytes], bytes],
        redact_binary: Callable[[bytes], bytes],
        review: Callable[[bytes], bytes] | None,
        secret_keys: Container[str],
        *,
        all_numbers: bool,
    ) -> None:
        self._redact_json = redact_json
        self._redact_binary = redact_binary
        self._review = review
        self._secret_keys = secret_keys
        self._all_numbers = all_numbers
        self._binary_changed = False

    def redact(self, value: Any) -> Any:
        try:
            outline = dump_json(self._outline(value, 0, self._all_numbers))
            redacted = self._redact_json(outline)
            if redacted == outline and not self._binary_changed and not self._review:
                return value
            return self._rebuild(value, _load(redacted, list))
        except RecursionError:
            raise ValidationError("value", _TOO_DEEP) from None

    # Both walks use plain loops: a comprehension would double the stack depth.

    def _outline(self, value: Any, depth: int, with_numbers: bool) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, bytes):
            text = _as_text(value)
            if text is None and self._redact_binary(value) != value:
                self._binary_changed = True
            return text
        if not isinstance(value, (dict, list, tuple)):
            if (wrapped := _unwrapped(value)) is not None:
                return {wrappers.FIELD: wrapped}
            return value if with_numbers and type(value) in (int, float) else None
        if depth >= MAX_NESTING:
            raise ValidationError("value", _TOO_DEEP)
        if not isinstance(value, dict):
            items = []
            for item in value:
                items.append(self._outline(item, depth + 1, with_numbers))
            return items
        entries: dict[str, Any] = {}
        for key, item in value.items():
            name = _key_text(key)
            while name in entries:
                name += f"\0{len(entries)}"
            entries[name] = self._outline(item, depth + 1, with_numbers or name in self._secret_keys)
        return entries

    def _rebuild(self, value: Any, outline: Any) -> Any:
        if isinstance(value, dict):
            pairs, changed = [], False
            for (key, item), (name, part) in zip(value.items(), outline, strict=True):
                new_key = key
                if name != (text := _key_text(key)) and not name.startswith(text + "\0"):
                    new_key = name.encode() if isinstance(key, bytes) else name
                pairs.append((new_key, self._rebuild(item, part)))
                changed = changed or new_key is not key or pairs[-1][1] is not item
            if changed:
                value = copy.copy(value)  # keeps a subclass and its state, such as a default factory
                value.clear()
                for key, item in _distinct(pairs).items():
                    value[key] = item
            return value
        if isinstance(value, (list, tuple)):
            items = []
            for item, part in zip(value, outline, strict=True):
                items.append(self._rebuild(item, part))
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return getattr(value, "_make", type(value))(items)
        if isinstance(outline, list):
            return self._rebuild_wrapper(value, outline[0][1])
        return self._rebuild_leaf(value, outline)

    def _rebuild_wrapper(self, wrapper: Any, text: str) -> Any:
        if text == _unwrapped(wrapper):
            return wrapper
        return type(wrapper)(text.encode() if isinstance(wrapper.get_secret_value(), bytes) else text)

    def _rebuild_leaf(self, value: Any, outline: Any) -> Any:
        new = outline
        if isinstance(value, bytes):
            new = self._redact_binary(value) if outline is None else outline.encode()
            new = self._review(new) if self._review else new
        elif not isinstance(outline, str):
            return value
        elif self._review:
            encoded = new.encode(errors="replace")
            if (reviewed := self._review(encoded)) != encoded:
                new = reviewed.decode(errors="replace")
        return value if new == value else new


def _unwrapped(value: Any) -> str | None:
    """What a wrapper such as `SecretStr` holds, as text. None for any other value."""
    if type(value) in _SCALARS or not hasattr(type(value), "get_secret_value"):
        return None
    held = value.get_secret_value()
    return held.decode(errors="replace") if isinstance(held, bytes) else str(held)


def _key_text(key: object) -> str:
    return key if isinstance(key, str) else (_as_text(key) or "") if isinstance(key, bytes) else ""


def _as_text(data: bytes) -> str | None:
    """Short printable bytes, such as an HTTP header's, are read with their neighbours like any string."""
    return text if len(data) <= 8192 and data.isascii() and (text := data.decode()).isprintable() else None
