"""The tools and resources that read one session. No answer holds more than a set number of bytes of text."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from importlib.metadata import version
from itertools import groupby, islice
from typing import Annotated, ParamSpec, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

import casstore

P = ParamSpec("P")
T = TypeVar("T")

PAYLOADS_URI = "casstore://payloads"
MIN_BYTES = 1024

# Room for the line that says how to go on.
_FOOTER_BYTES = 256
_PREFIX = "ctxp_"
_MAX_CONTEXT = 20
_NAME_CHARACTERS = 80
_INSTRUCTIONS = (
    "Large outputs are stored under refs that start with ctxp_. Search one with casstore_grep, and read the "
    "part that you need with casstore_page."
)

Ref = Annotated[
    str,
    Field(description="A payload's ref, which starts with ctxp_, or enough of its start.", max_length=128),
]


def make_server(session: casstore.Session, *, max_bytes: int = 16384) -> MCPServer:
    """A server to run on any transport, or to add further tools to."""
    if type(max_bytes) is not int or max_bytes < MIN_BYTES:
        raise casstore.ValidationError("max_bytes", f"must be a whole number, at least {MIN_BYTES}")
    views = _Views(session, max_bytes - _FOOTER_BYTES)
    server = MCPServer("casstore", instructions=_INSTRUCTIONS, version=version("casstore"), log_level=None)
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    tools: dict[str, Callable[..., object]] = {
        "casstore_list": views.listing,
        "casstore_preview": views.preview,
        "casstore_grep": views.grep,
        "casstore_page": views.page,
    }
    for name, tool in tools.items():
        server.add_tool(_explained(tool, ToolError), name, annotations=hints, structured_output=False)
    resources: dict[str, Callable[..., object]] = {
        PAYLOADS_URI: views.payloads,
        PAYLOADS_URI + "/{ref}": views.payload,
        PAYLOADS_URI + "/{ref}/{offset}": views.payload_from,
    }
    for uri, resource in resources.items():
        server.resource(uri, mime_type="text/plain")(_explained(resource, ResourceError))
    return server


def _explained(function: Callable[P, T], kind: type[Exception]) -> Callable[P, T]:
    """The SDK hides an exception's message from the model unless it is of one of its own kinds."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except casstore.CasstoreError as error:
            raise kind(str(error)) from None

    return call


class _Views:
    """The docstrings here are what the model reads."""

    def __init__(self, session: casstore.Session, budget: int) -> None:
        self._session = session
        self._budget = budget

    def listing(self, before: int | None = None, limit: Annotated[int, Field(ge=1)] = 50) -> str:
        """List the stored payloads, newest first: number, ref, size and name. `before` is such a number."""
        infos = [info for info in self._session.payloads() if before is None or info.serial < before]
        shown, rest = self._fit(((info.serial, _describe(info)) for info in reversed(infos)), limit)
        footer = "" if rest is None else f"[more: call casstore_list with before={rest + 1}]"
        return shown + footer or "[no payloads]"

    def preview(self, ref: Ref) -> str:
        """Show a stored payload's size, its number of lines, and the excerpts that say most."""
        return self._session.preview(self._whole(ref), min(self._budget, 2048))

    def grep(
        self,
        ref: Ref,
        pattern: Annotated[str, Field(description="An RE2 regular expression, unless literal is set.")],
        literal: bool = False,
        ignore_case: bool = False,
        context: Annotated[int, Field(ge=0, le=_MAX_CONTEXT, description="Lines on either side.")] = 0,
        start_line: int = 1,
        skip: Annotated[int, Field(ge=0, lt=1 << 31, description="Hits to pass over on a long line.")] = 0,
        limit: Annotated[int, Field(ge=1)] = 50,
    ) -> str:
        """Find the lines of a stored payload that match a pattern, with their line numbers."""
        # One hit with its context and their numbers must always fit.
        lines = 2 * min(context, self._budget // 256) + 1
        hits = self._session.grep(
            self._whole(ref),
            pattern,
            literal=literal,
            ignore_case=ignore_case,
            context=lines // 2,
            start_line=start_line,
            max_line_bytes=min(1024, self._budget // lines - 48),
        )
        entries = (
            (f"start_line={line}" + f" and skip={place}" * (place > 0), "".join(_numbered(hit)))
            for line, on_line in groupby(hits, lambda hit: hit.line)
            for place, hit in enumerate(on_line)
        )
        shown, rest = self._fit(islice(entries, skip, None), limit)
        footer = "" if rest is None else f"[more: call casstore_grep with {rest}]"
        return shown + footer or "[no line matches]"

    def page(
        self,
        ref: Ref,
        line: Annotated[int | None, Field(description="The line to start at. The first is 1.")] = None,
        offset: Annotated[int | None, Field(description="Or else the byte to start at.")] = None,
        max_bytes: Annotated[int | None, Field(description="To read less than a full page.")] = None,
    ) -> list[str]:
        """Read one page of a stored payload. A second text says where the next page starts."""
        budget = self._budget if max_bytes is None else min(max_bytes, self._budget)
        page = self._session.page(self._whole(ref), line=line, offset=offset, max_bytes=budget)
        return [page.text, _position(page, f"call casstore_page with offset={page.next_offset}")]

    def payloads(self) -> str:
        """The newest stored payloads."""
        return self.listing()

    def payload(self, ref: str) -> str:
        """A stored payload, or its first page."""
        return self.payload_from(ref, 0)

    def payload_from(self, ref: str, offset: int) -> str:
        """One page of a stored payload, from a byte offset."""
        page = self._session.page(self._whole(ref), offset=offset, max_bytes=self._budget)
        if page.next_offset is None:
            return page.text
        return f"{page.text}\n{_position(page, f'read {PAYLOADS_URI}/{ref}/{page.next_offset}')}"

    def _whole(self, ref: str) -> str:
        """The ref that starts so. Models often cut a long one short."""
        prefix = _PREFIX + ref.removeprefix(_PREFIX)
        if not re.fullmatch(f"{_PREFIX}[0-9a-f]{{1,63}}", prefix):
            return prefix  # The session says what is wrong with it, if anything is.
        refs = {info.ref.ref for info in self._session.payloads() if info.ref.ref.startswith(prefix)}
        if len(refs) > 1:
            raise casstore.ValidationError("ref", f"starts {len(refs)} payloads' refs; give more of it")
        if not refs:
            raise casstore.PayloadNotFound(prefix)
        return refs.pop()

    def _fit(self, entries: Iterable[tuple[T, str]], limit: int) -> tuple[str, T | None]:
        """As many entries as fit, and the place of the first that did not."""
        shown: list[str] = []
        room = self._budget
        for place, text in entries:
            room -= len(text.encode())
            if len(shown) == limit or room < 0:
                return "".join(shown), place
            shown.append(text)
        return "".join(shown), None


def _position(page: casstore.Page, how: str) -> str:
    more = "this is the end" if page.next_offset is None else f"for more, {how}"
    return f"[from line {page.line}, byte {page.offset} of {page.size}; {more}]"


def _describe(info: casstore.PayloadInfo) -> str:
    state = " revoked" if info.revoked else " withheld" if info.hash_only else ""
    name = " ".join(info.name.split())[:_NAME_CHARACTERS]
    return f"{info.serial} {info.ref.ref} {info.size} bytes, {info.lines} lines{state} {name}".rstrip() + "\n"


def _numbered(hit: casstore.Hit) -> Iterator[str]:
    """As grep does. The offset lets the model page from a match deep within a long line."""
    for number, text in enumerate(hit.before, hit.line - len(hit.before)):
        yield f"{number}- {text}\n"
    yield f"{hit.line} (offset {hit.offset}): {hit.text}\n"
    for number, text in enumerate(hit.after, hit.line + 1):
        yield f"{number}- {text}\n"
