"""The tools with which a model reads one session, for every host. No answer holds more than `max_bytes`.

Each tool is a struct. Its fields are the arguments, and its docstring is what the model reads.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

import casstore
from casstore.contract import REF_PREFIX

T = TypeVar("T")

MIN_BYTES = 1024
FOOTER_BYTES = 256
"""Room for the line that says how to go on."""

_REVOKED = "[revoked]"
_NAME_CHARACTERS = 80
_SEARCH = "casstore_search"
_MAX_MATCHES = 50

_Ref = Annotated[
    str, Meta(description="A payload's ref, which starts with ctxp_, or enough of its start.", max_length=128)
]
_Limit = Annotated[int, Meta(ge=1)]


class Answer(NamedTuple):
    texts: list[str]
    is_error: bool = False
    markers: tuple[str, ...] = ()
    """The markers that the model has now been shown, for the guard."""

    @property
    def text(self) -> str:
        """For a host that takes one text."""
        return "\n".join(self.texts)


class _Call(msgspec.Struct, forbid_unknown_fields=True):
    def run(self, session: casstore.Session, budget: int) -> Answer:
        raise NotImplementedError


class _List(_Call):
    """List the stored payloads, newest first: number, ref, size and name. `before` is such a number."""

    before: int | None = None
    limit: _Limit = 50

    def run(self, session: casstore.Session, budget: int) -> Answer:
        infos = [info for info in session.payloads() if self.before is None or info.serial < self.before]
        shown, rest = _fit(((info.serial, _describe(info)) for info in reversed(infos)), self.limit, budget)
        footer = "" if rest is None else f"[more: call casstore_list with before={rest + 1}]"
        return _from_session(shown + footer or "[no payloads]")


class _Preview(_Call):
    """Show a stored payload's size, its number of lines, and the excerpts that say most."""

    ref: _Ref

    def run(self, session: casstore.Session, budget: int) -> Answer:
        ref = whole_ref(session, self.ref)
        return from_payload(session, ref, session.preview(ref, min(budget, 2048)))


class _Grep(_Call):
    """Find the lines of a stored payload that match a pattern, with their line numbers."""

    ref: _Ref
    pattern: Annotated[str, Meta(description="An RE2 regular expression, unless literal is set.")]
    literal: bool = False
    ignore_case: bool = False
    context: Annotated[int, Meta(ge=0, le=20, description="Lines on either side.")] = 0
    start_line: int = 1
    skip: Annotated[int, Meta(ge=0, le=(1 << 31) - 1, description="Hits to pass over on a long line.")] = 0
    limit: _Limit = 50

    def run(self, session: casstore.Session, budget: int) -> Answer:
        ref = whole_ref(session, self.ref)
        # One hit with its context and their numbers must always fit.
        lines = 2 * min(self.context, budget // 256) + 1
        hits = session.grep(
            ref,
            self.pattern,
            literal=self.literal,
            ignore_case=self.ignore_case,
            context=lines // 2,
            start_line=self.start_line,
            max_line_bytes=min(1024, budget // lines - 48),
        )
        entries = (
            (f"start_line={line}" + f" and skip={place}" * (place > 0), "".join(_numbered(hit)))
            for line, on_line in groupby(hits, lambda hit: hit.line)
            for place, hit in enumerate(on_line)
        )
        shown, rest = _fit(islice(entries, self.skip, None), self.limit, budget)
        footer = "" if rest is None else f"[more: call casstore_grep with {rest}]"
        return from_payload(session, ref, shown + footer or "[no line matches]")


class _Page(_Call):
    """Read one page of a stored payload. A last line, in brackets, says where the next page starts."""

    ref: _Ref
    line: Annotated[int | None, Meta(description="The line to start at. The first is 1.")] = None
    offset: Annotated[int | None, Meta(description="Or else the byte to start at.")] = None
    max_bytes: Annotated[int | None, Meta(description="To read less than a full page.")] = None

    def run(self, session: casstore.Session, budget: int) -> Answer:
        ref = whole_ref(session, self.ref)
        budget = budget if self.max_bytes is None else min(self.max_bytes, budget)
        page = session.page(ref, line=self.line, offset=self.offset, max_bytes=budget)
        footer = position(page, f"call casstore_page with offset={page.next_offset}")
        return from_payload(session, ref, page.text, footer)


class _Search(_Call):
    """Find the passages that best match some words, in all stored payloads and messages or in one payload."""

    query: Annotated[str, Meta(description="Plain words or a question. Put an exact phrase in quotes.")]
    ref: Annotated[str | None, Meta(description="To search this payload alone.")] = None
    limit: Annotated[int, Meta(ge=1, le=_MAX_MATCHES)] = 5

    def run(self, session: casstore.Session, budget: int) -> Answer:
        ref = whole_ref(session, self.ref) if self.ref else None
        # Where the conversation is stored too, nothing matches a query better than the call that gave it.
        found = session.search(self.query, limit=self.limit + _MAX_MATCHES * (ref is None), ref=ref)
        matches = [each for each in found if each.kind != "message" or _SEARCH not in each.text][: self.limit]
        shown, rest = _fit(enumerate(_located(each, ref) for each in matches), self.limit, budget)
        footer = "" if rest is None else "[more matched; use other words, or give a ref]"
        text = shown + footer or "[nothing matches]"
        return from_payload(session, ref, text) if ref else _from_session(text)


_CALLS: dict[str, type[_Call]] = {
    "casstore_list": _List,
    "casstore_preview": _Preview,
    "casstore_grep": _Grep,
    "casstore_page": _Page,
    _SEARCH: _Search,
}


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""


def _tool(name: str, call: type[_Call]) -> Tool:
    schema = msgspec.json.schema(call)["$defs"][call.__name__]
    del schema["title"]
    return Tool(name, " ".join(schema.pop("description").split()), schema)


TOOLS = {name: _tool(name, call) for name, call in _CALLS.items()}


def check_max_bytes(max_bytes: int) -> int:
    if type(max_bytes) is not int or max_bytes < MIN_BYTES:
        raise casstore.ValidationError("max_bytes", f"must be a whole number, at least {MIN_BYTES}")
    return max_bytes


def answer(session: casstore.Session, name: str, arguments: object, max_bytes: int) -> Answer:
    """Run one of `TOOLS`. A bad argument, or any of casstore's errors, is an answer too."""
    if isinstance(arguments, dict):  # Models often give null for what they mean to leave out.
        arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        call = msgspec.convert(arguments, _CALLS[name], strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        fields = ", ".join(_CALLS[name].__struct_fields__)
        return Answer([f"invalid arguments: {str(error)[:200]}; {name} takes {fields}"], is_error=True)
    try:
        return call.run(session, max_bytes - FOOTER_BYTES)
    except casstore.CasstoreError as error:
        return Answer([str(error)[:FOOTER_BYTES]], is_error=True)


def whole_ref(session: casstore.Session, ref: str) -> str:
    """The ref that starts so. Models often cut a long one short."""
    prefix = REF_PREFIX + ref.removeprefix(REF_PREFIX)
    if not re.fullmatch(f"{REF_PREFIX}[0-9a-f]{{1,63}}", prefix):
        return prefix  # The session says what is wrong with it, if anything is.
    refs = {info.ref.ref for info in session.payloads() if info.ref.ref.startswith(prefix)}
    if len(refs) > 1:
        raise casstore.ValidationError("ref", f"starts {len(refs)} payloads' refs; give more of it")
    if not refs:
        raise casstore.PayloadNotFound(prefix)
    return refs.pop()


def from_payload(session: casstore.Session, ref: str, *texts: str) -> Answer:
    """All of the payload's markers count as shown, since a page may end in the middle of one."""
    markers = [f"[redacted:{rule}]" for rule in session.stat(ref).redactions]
    # No payload counts this one among its redactions.
    markers += [_REVOKED] * any(_REVOKED in text for text in texts)
    return Answer(list(texts), markers=tuple(markers))


def position(page: casstore.Page, how: str) -> str:
    more = "this is the end" if page.next_offset is None else f"for more, {how}"
    return f"[from line {page.line}, byte {page.offset} of {page.size}; {more}]"


def _from_session(text: str) -> Answer:
    return Answer([text], markers=tuple(casstore.find_markers(text)))


def _fit(entries: Iterable[tuple[T, str]], limit: int, room: int) -> tuple[str, T | None]:
    """As many entries as fit, and the place of the first that did not."""
    shown: list[str] = []
    for place, text in entries:
        room -= len(text.encode())
        if len(shown) == limit or room < 0:
            return "".join(shown), place
        shown.append(text)
    return "".join(shown), None


def _describe(info: casstore.PayloadInfo) -> str:
    state = " revoked" if info.revoked else " withheld" if info.hash_only else ""
    name = " ".join(info.name.split())[:_NAME_CHARACTERS]
    return f"{info.serial} {info.ref.ref} {info.size} bytes, {info.lines} lines{state} {name}".rstrip() + "\n"


def _located(match: casstore.Match, searched: str | None) -> str:
    """A passage below where it is, in the terms that `casstore_page` takes."""
    if match.ref is None:
        place = f"message {match.sequence}, {match.role}" if match.kind == "message" else match.kind
    else:
        place = f"{match.ref.ref}, " * (searched is None) + f"line {match.line or 1}"
    return f"[{place}]\n{match.text}\n"


def _numbered(hit: casstore.Hit) -> Iterator[str]:
    """As grep does. The offset lets the model page from a match deep within a long line."""
    for number, text in enumerate(hit.before, hit.line - len(hit.before)):
        yield f"{number}- {text}\n"
    yield f"{hit.line} (offset {hit.offset}): {hit.text}\n"
    for number, text in enumerate(hit.after, hit.line + 1):
        yield f"{number}- {text}\n"
