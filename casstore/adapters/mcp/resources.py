"""A session's payloads as MCP resources, and its tools as MCP lists them, all in plain JSON."""

import casstore

from .. import tools
from ..tools import FOOTER_BYTES, TOOLS, Answer
from .wire import Json

PAYLOADS_URI = "casstore://payloads"
MIME_TYPE = "text/plain"

LISTS: dict[str, list[Json]] = {
    "tools": [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema,
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }
        for tool in TOOLS.values()
    ],
    "resources": [
        {
            "name": "payloads",
            "uri": PAYLOADS_URI,
            "description": "The newest stored payloads.",
            "mimeType": MIME_TYPE,
        }
    ],
    "resourceTemplates": [
        {"name": name, "uriTemplate": PAYLOADS_URI + path, "description": description, "mimeType": MIME_TYPE}
        for name, path, description in [
            ("payload", "/{ref}", "A stored payload, or its first page."),
            ("payload_from", "/{ref}/{offset}", "One page of a stored payload, from a byte offset."),
        ]
    ],
}


def read(session: casstore.Session, uri: str, max_bytes: int) -> Answer:
    """The resource at a URI that starts with `PAYLOADS_URI`. An error is an answer too."""
    if uri == PAYLOADS_URI:
        return tools.answer(session, "casstore_list", {}, max_bytes)
    given, _, offset = uri.removeprefix(PAYLOADS_URI + "/").partition("/")
    try:
        if offset and not (offset.isdecimal() and len(offset) < 20):
            raise casstore.ValidationError("offset", "must be a whole number")
        ref = tools.whole_ref(session, given)
        page = session.page(ref, offset=int(offset or 0), max_bytes=max_bytes - FOOTER_BYTES)
        footer = tools.position(page, f"read {PAYLOADS_URI}/{given}/{page.next_offset}")
        return tools.from_payload(session, ref, page.text, *[footer] * (page.next_offset is not None))
    except casstore.CasstoreError as error:
        return Answer([str(error)], is_error=True)


def tool_result(answer: Answer) -> Json:
    content = [{"type": "text", "text": text} for text in answer.texts]
    return {"content": content, "isError": answer.is_error, "resultType": "complete"}
