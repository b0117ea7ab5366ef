"""Outlines of JSON and JSON Lines: the shape, a typical item, and the items that stand out."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from .excerpts import Line, Sheet, counted
from .logs import show_failures, show_log

PARSED_BYTES = 8 << 20
"""A larger document is shown as text is. Of JSON Lines and of a diff, this much is summed up."""

# These bound the memory that a great many tiny values would take.
_MAX_COMMAS = 1_000_000
_MAX_ITEMS = 100_000
_BATCH_ITEMS = 1000
_MAX_DEPTH = 4
_MAX_FIELDS = 40
_MAX_VALUES = 12
_VALUE_CHARACTERS = 60
_ALARMS = "error", "fail", "fatal", "exception", "panic", "denied", "timeout", "timed out"
_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
# JSON Lines may follow a few lines of text.
_START = rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*([\[{"]|[-\d.]+\s*,))|(.*+\n){1,5}\{".*+\n\{"'

Span = tuple[int, int]


@dataclass
class _Field:
    """What the items of a collection hold at one path."""

    count: int = 0
    types: set[str] = field(default_factory=set)
    values: Counter[Any] | None = field(default_factory=Counter)
    """None once there are too many different ones to list."""
    first: dict[Any, int] = field(default_factory=dict)
    """The first item that has each value."""
    first_item: int = 0


def show_json(sheet: Sheet) -> bool:
    if not re.match(_START, sheet.start):
        return False
    data = sheet.read(0, PARSED_BYTES)
    if data.count(b",") > _MAX_COMMAS:
        return False
    try:
        shape, path, items, others = _outline(data, len(data) == sheet.text.size)
        fields, alarming = _survey(data, items)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return False
    if len(items) == _MAX_ITEMS:
        shape.insert(0, f"only the first {_MAX_ITEMS} items are summed up")
    unusual = list(dict.fromkeys([*alarming[:1], *_rare(fields, len(items)), *alarming]))
    floor = sheet.room // 2
    # Fields that hold something rare come first, in case there is no room for all.
    for name, each in sorted(fields.items(), key=lambda each: not any(_rare(dict([each]), len(items)))):
        shape.append(f"{path}{name}: {_describe(each, len(items))}")
    for remark in shape:
        if sheet.room - len(remark) > floor:
            sheet.remark(remark)
    if not items:
        show_log(sheet)
        return True
    if others:
        _show_others(sheet, data, others)
    typical = min(set(range(min(len(unusual) + 1, len(items)))).difference(unusual), default=0)
    width = sheet.room // min(len(unusual) + 2, 4)
    for index in dict.fromkeys([typical, *unusual[:_MAX_VALUES], len(items) - 1]):
        _show_item(sheet, data, items[index], width)
    return True


def _outline(data: bytes, is_whole: bool) -> tuple[list[str], str, list[Span], list[Span]]:
    """Remarks on the outer levels, the largest collection's path and items, and lines that are not JSON."""
    start = 3 * data.startswith(b"\xef\xbb\xbf")
    try:
        document = bytes(msgspec.json.decode(data[start:], type=msgspec.Raw)).strip()
    except msgspec.DecodeError:
        stop = len(data) if is_whole else data.rfind(b"\n")
        items, others = _sort_lines(data, start, stop)
        if len(items) < max(len(others), 2):
            raise
        part = "" if is_whole and len(items) < _MAX_ITEMS else " at its start"
        rest = f", and {counted(len(others), 'other line')}" if others else ""
        return [f"JSON Lines: {counted(len(items), 'item')}{part}{rest}"], "", items, others
    shape, largest = list[str](), (0, "", list[Span]())
    pending = [("", data.index(document[:1], start), document, 0)]
    for path, position, raw, depth in pending:
        name = path or "JSON"
        if raw[:1] not in b"[{":
            shape.append(f"{name}: {_short(raw[: 4 * _VALUE_CHARACTERS].decode(errors='ignore'))}")
            continue
        members: Any = msgspec.json.decode(raw, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
        is_object = isinstance(members, dict)
        size = f"an object of {counted(len(members), 'key')}" if is_object else f"an array of {len(members)}"
        shape.append(f"{name}: {size}")
        spans = _spans(data, position + 1, members.values() if is_object else members)
        # An array of a few large items, such as one suite of many tests, is looked into as an object is.
        if len(members) <= (_MAX_FIELDS if is_object else 3):
            if depth < _MAX_DEPTH and len(pending) < 5 * _MAX_FIELDS:
                steps = [f".{_short(key)}" for key in members] if is_object else ["[0]", "[1]", "[2]"]
                for step, (low, high) in zip(steps, spans, strict=False):
                    pending.append((path + step, low, data[low:high], depth + 1))
        elif len(raw) > largest[0]:
            largest = len(raw), f"{path}[]", list(islice(spans, _MAX_ITEMS))
    return shape, *largest[1:], []


def _sort_lines(data: bytes, start: int, stop: int) -> tuple[list[Span], list[Span]]:
    """The lines that are JSON, and the others, such as a traceback or a record that was cut off."""
    items, others = list[Span](), list[Span]()
    decode = msgspec.json.Decoder(msgspec.Raw).decode
    for line in re.compile(rb"\S.*").finditer(data, start, stop):
        try:
            decode(line[0])
            items.append(line.span())
        except msgspec.DecodeError:
            others.append(line.span())
        if len(items) == _MAX_ITEMS or len(others) > len(items) + _BATCH_ITEMS:
            break
    return items, others


def _show_others(sheet: Sheet, data: bytes, others: list[Span]) -> None:
    """The failures among the lines that are not JSON, and the last and the first of those lines."""
    ends = {stop for _, stop in others}
    show_failures(sheet, lambda line: line.position + len(line.data) in ends)
    for span in others[-1], others[0]:
        _show_span(sheet, data, *span, sheet.room // 6)


def _spans(data: bytes, position: int, members: Any) -> Iterator[Span]:
    """Where the members of a collection stand."""
    for member in map(bytes, members):
        start = data.find(member, position)
        if start >= 0:  # A repeated key's value is out of order.
            position = start + len(member)
            yield start, position


def _survey(data: bytes, items: list[Span]) -> tuple[dict[str, _Field], list[int]]:
    """What the items hold, and the first of those with a word of alarm that most others lack."""
    fields: dict[str, _Field] = {}
    alarms: dict[str, list[int]] = {}

    def take(path: str, column: dict[int, Any], depth: int) -> None:
        types = set(map(type, column.values()))
        if dict in types and depth < _MAX_DEPTH:
            objects = {index: value for index, value in column.items() if type(value) is dict}
            for key in islice(
                {key: None for keys in dict.fromkeys(map(tuple, objects.values())) for key in keys},
                _MAX_FIELDS,
            ):
                inner = {index: value[key] for index, value in objects.items() if key in value}
                take(f"{path}.{_short(key)}", inner, depth + 1)
            if types == {dict}:
                return
        if path not in fields and len(fields) == 5 * _MAX_FIELDS:
            return
        seen = fields.setdefault(path, _Field(first_item=next(iter(column))))
        seen.count += len(column)
        seen.types.update(_TYPES.get(kind, "null") for kind in types)
        if str in types and len(found := alarms.setdefault(path, [])) < _BATCH_ITEMS:
            texts = {index: value for index, value in column.items() if type(value) is str}
            found += _alarming(texts)
        if seen.values is not None:
            if types & {dict, list}:
                column = {index: _blank(value) for index, value in column.items()}
            seen.values.update(column.values())
            seen.first = dict(zip(reversed(column.values()), reversed(column), strict=True)) | seen.first
            if len(seen.values) > _MAX_VALUES:
                seen.values, seen.first = None, {}

    for base in range(0, len(items), _BATCH_ITEMS):
        batch = b",".join([data[start:stop] for start, stop in items[base : base + _BATCH_ITEMS]])
        values = msgspec.json.decode(b"[%b]" % batch)
        take("", dict(enumerate(values, base)), 0)
    most = min(len(items) // 2 + 1, _BATCH_ITEMS)
    few = sorted((found for found in alarms.values() if len(found) < most), key=len)
    return fields, [index for found in few for index in found[:3]]


def _alarming(texts: dict[int, str]) -> list[int]:
    """The items whose text has a word of alarm. Most words are in none, which one search shows."""
    joined = "\0".join(texts.values()).lower()
    words = [word for word in _ALARMS if word in joined]
    lowered = {index: text.lower() for index, text in texts.items()} if words else {}
    return sorted({index for word in words for index, text in lowered.items() if word in text})


def _rare(fields: dict[str, _Field], total: int) -> Iterator[int]:
    """An item for each field and each value that under a tenth of the items have, the rarest first."""
    found = [(each.count, each.first_item) for each in fields.values()]
    found += [
        (count, each.first[value]) for each in fields.values() for value, count in (each.values or {}).items()
    ]
    return (index for count, index in sorted(found) if count * 10 < total)


def _describe(seen: _Field, total: int) -> str:
    if seen.values is None:
        return " or ".join(sorted(seen.types)) + f", in {seen.count}" * (seen.count < total)
    spelt = (
        (value[0] if type(value) is tuple else _short(msgspec.json.encode(value).decode()), count)
        for value, count in seen.values.most_common()
    )
    return ", ".join(f"{value} in {count}" for value, count in spelt)


def _blank(value: Any) -> Any:
    """A collection counts only as empty or not."""
    if type(value) not in (dict, list):
        return value
    return (("{...}" if value else "{}") if type(value) is dict else ("[...]" if value else "[]"),)


def _short(text: str) -> str:
    return text if len(text) <= _VALUE_CHARACTERS else f"{text[:_VALUE_CHARACTERS]}..."


def _show_item(sheet: Sheet, data: bytes, span: Span, width: int) -> None:
    """An item's start and, if what is alarming in it lies beyond that, that part too."""
    reached = _show_span(sheet, data, *span, width)
    if alarm := re.compile("|".join(_ALARMS).encode(), re.IGNORECASE).search(data, reached, span[1]):
        quote = data.rfind(b'"', max(alarm.start() - _VALUE_CHARACTERS, reached), alarm.start())
        _show_span(sheet, data, alarm.start() if quote < 0 else quote, span[1], width // 2)


def _show_span(sheet: Sheet, data: bytes, start: int, stop: int, width: int) -> int:
    """Show about `width` bytes from `start` on. Gives the position that was reached."""
    line_start = data.rfind(b"\n", 0, start) + 1
    if not data[line_start:start].strip():
        start = line_start
    number, limit = data.count(b"\n", 0, start) + 1, min(stop, start + max(width, _VALUE_CHARACTERS))
    floor = sheet.room - width
    while start < limit and sheet.room > floor:
        end = data.find(b"\n", start, stop + len(b",\r\n"))
        has_end = end >= 0 or stop == sheet.text.size
        end = stop if end < 0 else end
        shown = max(min(limit - start + 2, sheet.room - _VALUE_CHARACTERS), _VALUE_CHARACTERS)
        if not sheet.add(Line(number, start, data[start:end], start == line_start, has_end), shown):
            break
        if end - start > shown:
            return start + shown
        number, start, line_start = number + 1, end + 1, end + 1
    return start
