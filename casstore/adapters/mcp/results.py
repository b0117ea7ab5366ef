"""What the proxy does to every message from the server, whatever its method.

One rule covers them all: a field is content unless the protocol needs it as it is. Content is redacted, and
if it is too large to show, it is stored and replaced with a preview. The tables below name the exceptions, so
a method or field that they have never heard of is safe.
"""

import base64
import codecs
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import casstore

from ..offloader import Offloader, as_text
from .resources import MIME_TYPE, PAYLOADS_URI
from .wire import Json, encode

# The protocol's own objects, or lists of them. The rule applies to each of their fields in turn.
_PARTS = frozenset(
    {"params", "result", "error", "_meta", "related-task", "task", "tasks", "serverInfo", "completion"}
    | {"content", "contents", "messages", "resource", "icons", "elicitations"}
    | {"tools", "prompts", "resources", "resourceTemplates", "arguments"}
)
# Lists whose texts are read together, and so share one limit.
_PASSAGES = frozenset({"content", "contents", "messages"})
# The client hands these back unread.
_HANDLES = frozenset(
    {"nextCursor", "requestState", "progressToken"}
    | {"requestId", "taskId", "elicitationId", "subscriptionId", "toolUseId"}
)
# These hold a number or a word of the protocol's, which a host's own rules must not take for a secret.
_KEYWORDS = frozenset(
    {"jsonrpc", "method", "code", "protocolVersion", "resultType", "cacheScope"}
    | {"type", "mimeType", "role", "level", "mode", "status"}
)
_KEYWORD = re.compile(r"[a-z][A-Za-z_/+.-]{0,63}|[\d.-]{1,10}")
# The client asks for things by these, so one that redaction changes is changed back on its return.
_ADDRESSES = ("uri", "uriTemplate", "name")
_SCHEMAS = frozenset({"inputSchema", "requestedSchema"})
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_SCHEMA_VALUES = frozenset({"default", "const", "enum", "examples"})
_SCHEMA_SYNTAX = frozenset({"type", "format", "pattern", "required", "$ref", "$schema", "$id", "$anchor"})
_MEDIA = ("image", "audio", "video")
_MAX_FIELDS = 32
_VARIABLE = re.compile(r"\{[^{}]*\}")


class ResultFilter:
    """Cleans what goes to the client, and keeps what is needed to check what comes back."""

    def __init__(self, offloader: Offloader) -> None:
        self.offloader = offloader
        self._aliases: dict[tuple[str, str], str] = {}
        self._originals: dict[tuple[str, str], str] = {}
        self._template_pieces: dict[str, str] = {}

    def clean(self, message: Json, name: str) -> None:
        """Change the message in place. Whatever is stored is called `name`."""
        _Cleaning(self, name).run(message)

    def admit(self, message: Json) -> None:
        """Put back the addresses in a message from the client. Raises `MarkerRefused` for other markers."""
        params = message.get("params")
        if isinstance(params, dict) and self._originals:
            self._restore_addresses(params)
        self.offloader.check([params, message.get("result")])

    def alias(self, field: str, original: str, shown: str) -> str:
        """What the client knows a redacted address by. Those that redaction made equal are numbered."""
        if field == "uriTemplate":
            self._template_pieces = self._template_pieces | {
                unquote(new): old
                for new, old in zip(_VARIABLE.split(shown), _VARIABLE.split(original), strict=False)
                if casstore.find_markers(new)
            }
            field = "uri"
        if (field, original) not in self._aliases:
            if (field, unquote(shown)) in self._originals:
                shown += f"#{len(self._originals)}"
            self._aliases[field, original] = shown
            self._originals[field, unquote(shown)] = original
        return self._aliases[field, original]

    def _restore_addresses(self, params: Json) -> None:
        for holder in params, params.get("ref"):
            for field in "uri", "name":
                if isinstance(holder, dict) and isinstance(holder.get(field), str):
                    holder[field] = self._original(field, holder[field])
        match params:
            case {"notifications": {"resourceSubscriptions": list(uris)}}:
                uris[:] = [self._original("uri", uri) if isinstance(uri, str) else uri for uri in uris]

    def _original(self, field: str, address: str) -> str:
        if original := self._originals.get((field, unquote(address))):
            return original
        if field == "uri":
            for shown, piece in self._template_pieces.items():
                address = address.replace(shown, piece)
        return address


class _Cleaning:
    """One message's way through the filter. Its content is gathered first, so that one scan covers it."""

    def __init__(self, results: ResultFilter, name: str) -> None:
        self._results = results
        self._offloader = results.offloader
        self._max_bytes = results.offloader.max_bytes
        self._name = name
        self._content: list[tuple[Json, Json]] = []
        self._addresses: list[tuple[Json, str, str]] = []

    def run(self, message: Json) -> None:
        self._visit(message)
        redacted = self._offloader.redact([fields for _, fields in self._content])
        for (part, fields), shown in zip(self._content, redacted, strict=True):
            for key in fields.keys() - shown.keys():
                del part[key]
            part.update(shown)
        for part, field, original in self._addresses:
            if part.get(field, original) != original:
                part[field] = self._results.alias(field, original, part[field])

    def _visit(self, part: Json) -> None:
        overflow = self._overflow(part) if "structuredContent" in part else None
        content = {}
        for key, value in part.items():
            field = key.removeprefix("io.modelcontextprotocol/")
            if _must_stay(part, field, value):
                continue
            if field in _SCHEMAS and isinstance(value, dict):
                self._visit_schema(value, "")
            elif field == "blob" and _is_base64(value):
                part[key] = self._redacted_blob(part)
            elif (inner := _parts_in(field, value)) is not None:
                if field in _PASSAGES and isinstance(value, list):
                    inner = part[key] = self._fitted(field, value)
                for each in inner:
                    self._visit(each)
            else:
                content[key] = value
        if overflow:
            part["content"] += self._offload(overflow, " (structured)")
        self._addresses += [(part, key, part[key]) for key in _ADDRESSES if isinstance(content.get(key), str)]
        if len(content) > _MAX_FIELDS and len(encode(content)) > self._max_bytes:
            rest = {key: part.pop(key) for key in list(content)[_MAX_FIELDS:]}
            content = {key: content[key] for key in content if key not in rest}
            content["preview"] = self._offload(as_text(rest))[0]["text"]
        if content:
            self._content.append((part, {key: self._bounded(key, value) for key, value in content.items()}))

    def _visit_schema(self, schema: Any, name: str) -> None:
        """Each keyword is judged alone, or all that describes a property named `password` would go."""
        if isinstance(schema, list):
            for each in schema:
                self._visit_schema(each, name)
        if not isinstance(schema, dict):
            return
        for key, value in schema.items():
            if key in _SCHEMA_MAPS and isinstance(value, dict):
                for inner_name, inner in value.items():
                    self._visit_schema(inner, inner_name)
            elif key == "default" and isinstance(value, str):
                (schema[key],) = self._offloader.redact({name: self._bounded(key, value)}).values()
            elif key in _SCHEMA_SYNTAX:
                continue
            elif isinstance(value, str):
                self._content.append((schema, {key: self._bounded(key, value)}))
            elif key in _SCHEMA_VALUES or (isinstance(value, list) and str in map(type, value)):
                self._content.append((schema, {key: value}))
            else:
                self._visit_schema(value, name)

    def _bounded(self, key: str, value: Any) -> Any:
        """A preview has the type of what it replaces, except in `data`, which may have any."""
        if _size(value) <= self._max_bytes:
            return value
        preview = self._offload(as_text(value))[0]["text"]
        if isinstance(value, str) or key == "data":
            return preview
        return [preview] if isinstance(value, list) else {"preview": preview}

    def _fitted(self, field: str, items: list[Json]) -> list[Json]:
        """If the texts are too much together, one preview stands for them all. The same goes for links."""
        for text_of in _text_of, _link_of:
            texts = list(map(text_of, items))
            text = "\n".join(text for text in texts if text is not None)
            if _size(text) <= self._max_bytes:
                continue
            first = next(index for index, text in enumerate(texts) if text is not None)
            shown = self._offload(text)
            if field == "messages":
                shown = [items[first] | {"content": shown[0]}]
            elif field == "contents":
                shown = [{"uri": items[first].get("uri"), "mimeType": "text/plain", "text": shown[0]["text"]}]
            items = [item for item, text in zip(items, texts, strict=True) if text is None]
            items[first:first] = shown
        return items

    def _overflow(self, result: Json) -> str | None:
        """Take out structured content that is too large, and give its text if that must be stored."""
        blocks = result.setdefault("content", [])
        if _size(result["structuredContent"]) <= self._max_bytes or not isinstance(blocks, list):
            return None
        structured = result.pop("structuredContent")
        return None if _repeats(structured, list(map(_text_of, blocks))) else as_text(structured)

    def _redacted_blob(self, resource: Json) -> Any:
        text, encoding = _decoded(resource)
        if text is None or (redacted := self._offloader.redact(text)) == text:
            return resource["blob"]
        return base64.b64encode(redacted.encode(encoding, "replace")).decode()

    def _offload(self, text: str, suffix: str = "") -> list[Json]:
        offloaded = self._offloader.offload(text, self._name + suffix)
        shown: list[Json] = [{"type": "text", "text": offloaded.text}]
        if ref := offloaded.ref:
            name = self._offloader.label(self._name + suffix)
            link = {"uri": f"{PAYLOADS_URI}/{ref.ref}", "name": name, "mimeType": MIME_TYPE, "size": ref.size}
            shown.append({"type": "resource_link", **link})
        return shown


def _must_stay(part: Json, field: str, value: Any) -> bool:
    if not isinstance(value, str | int):
        return False
    match field:
        case "id":
            return "jsonrpc" in part or part.get("type") == "tool_use"
        case "data":  # A provider refuses media that has been altered.
            return part.get("type") in _MEDIA
        case "src":
            return str(value).startswith("data:image/")
        case "url":  # It is for the user's browser, and no model sees it.
            return part.get("mode") == "url"
    return field in _HANDLES or (field in _KEYWORDS and bool(_KEYWORD.fullmatch(str(value))))


def _parts_in(field: str, value: Any) -> list[Json] | None:
    """The protocol's objects in a field, or None if it is content."""
    if field == "inputRequests" and isinstance(value, dict):
        value = list(value.values())
    elif not (field in _PARTS or (field == "data" and isinstance(value, dict) and "elicitations" in value)):
        return None
    parts = value if isinstance(value, list) else [value]
    return parts if all(isinstance(part, dict) for part in parts) else None


def _size(value: Any) -> int:
    return len(value.encode() if isinstance(value, str) else encode(value))


def _text_of(item: Any) -> str | None:
    """That of a text block, a resource or a message, even one that was sent as base64."""
    if not isinstance(item, dict):
        return None
    if isinstance(text := item.get("text"), str):
        return text
    if "blob" in item:
        return _decoded(item)[0]
    return _text_of(item.get("resource") or item.get("content"))


def _link_of(item: Json) -> str | None:
    return encode(item).decode() if item.get("type") == "resource_link" else None


def _is_base64(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9+/\r\n]*+[=\r\n]*", value))


def _decoded(resource: Json) -> tuple[str | None, str]:
    """A blob's text, or None if it is binary, and the encoding of that text."""
    kind = str(resource.get("mimeType"))
    if isinstance(resource["blob"], str) and not kind.startswith(_MEDIA):
        with suppress(ValueError):
            data = base64.b64decode(resource["blob"] + "==")
            encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
            with suppress(ValueError):
                return data.decode(encoding), encoding
            if kind.startswith("text/"):
                return data.decode("latin-1"), "latin-1"
    return None, ""


def _repeats(structured: Any, texts: list[str | None]) -> bool:
    """Servers send most results twice, and one copy is enough to store."""
    if len(texts) != 1 or texts[0] is None:
        return bool(structured == {"result": texts})
    with suppress(ValueError, RecursionError):
        return structured in ({"result": texts[0]}, {"content": texts[0]}) or structured == json.loads(
            texts[0]
        )
    return False
