"""Canonical JSON text, as Go's encoder writes it. This is not RFC 8785.

Keys are in code-point order, there is no whitespace, numbers stay as they were written, and `<`, `>`, `&`,
U+2028 and U+2029 are escaped.

Text is parsed into a *tree* of dicts, lists, strings, booleans, None and, for each number, a `msgspec.Raw`
of its literal. The standard library parses, since it can report duplicate keys and `-0`; msgspec encodes.
"""

import functools
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import NoReturn, ParamSpec, TypeVar

import msgspec

from casstore_redaction.errors import ValidationError

from .refs import check_bytes

P = ParamSpec("P")
T = TypeVar("T")


MAX_JSON_DEPTH = 256
"""The most arrays and objects that may be open at once."""

_ESCAPES = [(char.encode(), rb"\u%04x" % ord(char)) for char in "<>&\u2028\u2029"]

_HIGH, _LOW = rb"[89abAB][0-9a-fA-F]{2}", rb"[c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:%(high)b(?!\\u[dD]%(low)b)|(?<!\\u[dD]%(high)b\\u[dD])%(low)b)"
    % {b"high": _HIGH, b"low": _LOW}
)

# Read as signed bytes, an opening bracket becomes 1 and a closing one -1.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[{]}"')


def at_any_depth(function: Callable[P, T]) -> Callable[P, T]:
    """If a pure function runs out of stack, run it again on a new thread, whose stack is empty.

    The JSON libraries recurse, and count that against the interpreter's limit. Raising the limit instead
    would change it for the whole process. The thread ends before the call does, and none is started for a
    call that has the stack it needs. docs/benchmarks.md shows how much that is.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with suppress(RecursionError):
            return function(*args, **kwargs)

        results: list[T] = []
        errors: list[Exception] = []

        def retry() -> None:
            try:
                results.append(function(*args, **kwargs))
            except Exception as error:
                errors.append(error)

        with suppress(RuntimeError):  # No thread, or not even the stack to start one.
            thread = threading.Thread(target=retry)
            thread.start()
            thread.join()
        if results:
            return results[0]
        if errors and not isinstance(errors[0], RecursionError):
            raise errors[0]
        raise ValidationError("json", "is nested too deeply for the interpreter's recursion limit")

    return call


@at_any_depth
def canonicalize(data: bytes) -> bytes:
    """The canonical form of one JSON value.

    An escaped lone surrogate becomes U+FFFD. Duplicate keys, invalid UTF-8, a byte order mark, NaN,
    trailing data and nesting beyond `MAX_JSON_DEPTH` raise `ValidationError`.
    """
    return encode(parse(data))


def encode(tree: object) -> bytes:
    """A tree's canonical text. The tree may also hold ints, and bytes, which are written as base64."""
    text = _encoder.encode(tree)
    for char, escape in _ESCAPES:
        if char[0] in text:  # Looking for one byte is many times faster than for three.
            text = text.replace(char, escape)
    return text


def parse(data: bytes, max_depth: int = MAX_JSON_DEPTH) -> object:
    """The tree of one JSON value."""
    data = check_bytes("json", data)
    # With the escaped backslashes blanked out, each one that is left starts an escape.
    masked = data.replace(b"\\\\", b"__")
    if _is_deeper(masked, max_depth):
        raise too_deep("json")
    try:
        return _decoder.decode(_replace_lone_surrogates(data, masked).decode())
    except UnicodeDecodeError as error:
        reason = f"is not UTF-8 at byte {error.start}"
    except json.JSONDecodeError as error:
        reason = f"is malformed at line {error.lineno}, column {error.colno}"
    # Raised out here because those errors hold the whole input, and would be chained.
    raise ValidationError("json", reason)


def too_deep(field: str) -> ValidationError:
    return ValidationError(field, f"is nested more than {MAX_JSON_DEPTH} deep")


def _is_deeper(masked: bytes, max_depth: int) -> bool:
    """Check the nesting before parsing, so that no input can make the parser overflow the C stack."""
    marks = masked.replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    if marks.count(1) <= max_depth:
        return False
    # Two quotes side by side enclose nothing, and dropping them first leaves little to split.
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max_depth + 1 in accumulate(memoryview(outside_strings).cast("b"))


def _replace_lone_surrogates(data: bytes, masked: bytes) -> bytes | bytearray:
    if not (first := _LONE_SURROGATE.search(masked)):
        return data
    replaced = bytearray(data)
    for match in _LONE_SURROGATE.finditer(masked, first.start()):
        replaced[match.start() : match.end()] = rb"\ufffd"
    return replaced


def unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValidationError("json", "has an object with a duplicate key")
    return members


def _refuse_constant(name: str) -> NoReturn:
    raise ValidationError("json", "must not hold NaN or Infinity")


_encoder = msgspec.json.Encoder(order="deterministic")
_decoder = json.JSONDecoder(
    object_pairs_hook=unique_keys,
    parse_int=msgspec.Raw,
    parse_float=msgspec.Raw,
    parse_constant=_refuse_constant,
)
