"""Saving the whole records on a line that is not one JSON value.

A crash leaves runs of NULs, and records that stop short with the next one written straight after them.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

BLANK = re.compile(r"[ \t\r\n\ufeff]*")
_OBJECT = re.compile(r'\{\s*"')
_NOT_TEXT = re.compile("[\udc80-\udcff]")
# Each failure to parse costs the line's length.
_MOST_FAILURES = 200


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError
    return number


decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).raw_decode

# Some writers spell out NaN and infinity, which JSON cannot hold.
_decode_leniently = json.JSONDecoder(
    parse_float=lambda literal: number if math.isfinite(number := float(literal)) else None,
    parse_constant=lambda literal: None,
).raw_decode


class Salvage(NamedTuple):
    records: list[Any]
    faults: list[str]
    is_torn: bool
    """Whether its only fault is that it ends within a record, as a line does while it is being written."""


def salvage(line: bytes, is_record: Callable[[Any], bool]) -> Salvage:
    """`is_record` tells a record from an object within one, where the syntax cannot."""
    text = line.decode(errors="surrogateescape").rstrip(" \t\r\n")
    records: list[Any] = []
    faults: list[str] = []
    lost, is_torn, alone = 0, False, len(text.strip("\ufeff \t"))
    for piece in filter(None, text.split("\0")):
        start = _past_blanks(piece, 0)
        while start < len(piece):
            try:
                record, end = _decode_leniently(piece, start)
            except (ValueError, RecursionError) as error:
                end = _next_record(piece, start, getattr(error, "pos", len(piece)), is_record)
                is_torn = not lost and end == len(piece) and _stops_short(piece, start, error)
                lost += _size(piece[start:end])
            else:
                is_torn = False
                if isinstance(record, dict) or end - start == alone:
                    records.append(_mended(piece[start:end], faults))
                else:  # It is from the tail of a lost record.
                    end = _next_record(piece, start, end, is_record)
                    lost += _size(piece[start:end])
            start = _past_blanks(piece, end)
    is_torn = is_torn and not faults and "\0" not in text.rstrip("\0")
    if lost := lost + text.count("\0"):
        faults.append(f"{lost:,} damaged {'byte was' if lost == 1 else 'bytes were'} left out")
    return Salvage(records, faults, is_torn)


def _mended(text: str, faults: list[str]) -> Any:
    """A whole record, less what cannot be kept of it."""
    text, replaced = _NOT_TEXT.subn("\ufffd", text)
    if replaced:
        faults.append("the text is not valid UTF-8, and U+FFFD stands for the bytes that are not")
    try:
        return decode(text)[0]
    except RecursionError:
        faults.append("null stands for a record that nests too deeply")
        return None
    except ValueError:
        faults.append("null stands for NaN, infinity or a number out of range")
        return _decode_leniently(text)[0]


def _next_record(text: str, start: int, broken_at: int, is_record: Callable[[Any], bool]) -> int:
    """Where a whole record begins, after the damaged one at `start`. Without one, the text's length."""
    place, failures = start + 1, 0
    while failures < _MOST_FAILURES and (opening := _OBJECT.search(text, place)):
        try:
            found, place = _decode_leniently(text, opening.start())
        except (ValueError, RecursionError):
            place, failures = opening.start() + 1, failures + 1
            continue
        after = _past_blanks(text, place)
        # An object that the damaged record's own parse broke on is no part of it.
        is_apart = opening.start() <= broken_at < place
        if text[after : after + 1] in ("", "{") and (is_apart or is_record(found)):
            return opening.start()
    return len(text)


def _stops_short(text: str, start: int, error: Exception) -> bool:
    if text[start] != "{" or not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w\\.+-]{0,12}", text[error.pos :]))


def _past_blanks(text: str, start: int) -> int:
    blank = BLANK.match(text, start)
    assert blank
    return blank.end()


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
