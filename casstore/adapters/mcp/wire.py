"""JSON-RPC on pipes: lines, and the messages in them, however a peer has spoilt them."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json, to_json

Json = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR, CONNECTION_CLOSED = -32602, -32603, -32000

# The SDK's parser gives up at 200 levels, and its client then waits for ever.
_MAX_DEPTH = 100
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ID = re.compile(r'\s*:\s*(-?\d{1,20}|"[^"\\\x00-\x1f]{0,256}")')


def lines(descriptor: int) -> Iterator[bytes]:
    """Unbuffered, because a thread that waits in a buffered file keeps the interpreter from ending."""
    line = bytearray()
    while block := os.read(descriptor, 1 << 16):
        *ends, rest = block.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
    yield bytes(line)


def encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def parse(line: bytes) -> tuple[Any, bool]:
    """The line's value, or None if it has none, and whether it had to be mended for a peer to parse it.

    Mending turns lone surrogates and stray bytes into U+FFFD, and what lies too deep into a string of JSON.
    """
    try:
        return from_json(line), False
    except ValueError:
        pass
    try:
        value = json.loads(_shallow(line.decode("utf-8-sig", "replace")), strict=False)
        return from_json(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))), True
    except ValueError:
        return None, True


def salvage(line: bytes) -> Iterator[Json]:
    """The replies in a line that does not parse, as when a server prints something with no newline.

    One that is itself broken comes with only its id, so that its request can still be answered.
    """
    text, start, depth = line.decode(errors="replace"), 0, 0
    keys: dict[str, int] = {}
    for token in _TOKEN.finditer(text, max(text.find("{"), 0)):
        if depth == 0:
            start, keys = token.start(), {}
        elif depth == 1:
            keys.setdefault(token[0], token.end())
        depth = max(depth + _step(token), 0)
        if depth == 0 and _is_reply(keys):
            yield parse(text[start : token.end()].encode())[0] or _only_id(text, keys)
    # After other text, an unfinished reply is more likely a log's quotation of one.
    if depth and _is_reply(keys) and not text[:start].strip("[ "):
        yield _only_id(text, keys)


def success(id: object, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def failure(id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def _shallow(text: str) -> str:
    pieces, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        step = _step(token)
        depth += step
        if step > 0 and depth == _MAX_DEPTH + 1:
            pieces.append(text[start : token.start()])
            start = token.start()
        elif step < 0 and depth == _MAX_DEPTH:
            pieces.append(json.dumps(text[start : token.end()]))
            start = token.end()
    if depth:
        raise ValueError("its brackets do not match")
    return "".join(pieces) + text[start:]


def _step(token: re.Match[str]) -> int:
    first = token.string[token.start()]
    return (first in "[{") - (first in "]}")


def _is_reply(keys: dict[str, int]) -> bool:
    return '"jsonrpc"' in keys and '"id"' in keys and '"method"' not in keys


def _only_id(text: str, keys: dict[str, int]) -> Json:
    found = _ID.match(text, keys['"id"'])
    return {"jsonrpc": "2.0", "id": found and parse(found[1].encode())[0]}
