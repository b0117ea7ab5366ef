"""The calls that read payloads."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from casstore_index.blob import Blob, Withheld
from casstore_index.errors import PayloadHashOnly, PrincipalMismatch, ValidationError
from casstore_index.scope import Scope
from casstore_index.types import Record

from ..blobs.grep import Hit, compile_pattern, grep
from ..blobs.read import BLOCK_BYTES, BlobSource, PayloadFile, read
from ..blobs.text import BlobText, Screen, text_in, text_prefix
from ..contract import format_ref, parse_ref
from ..core.owner import OpenSession, Owner
from ..core.services import to_datetime
from ..core.values import check_count, check_limit
from .rows import START, Found, PayloadInfo, Place, Ref, describe, find, following, look_up

T = TypeVar("T")

PREVIEW_BYTES = 2048
MIN_PREVIEW_BYTES = 128
"""Room for a preview's heading."""
_MIN_PAGE_BYTES = 4
"""Room for the longest UTF-8 character."""

# Read beyond a page, so that a colour code or a progress bar at its end is seen whole.
_LOOKAHEAD_BYTES = 4096


class Page(Record, frozen=True):
    """Consecutive pages' texts join to the payload, less its colour codes and overwritten progress bars."""

    _content = ("text",)

    text: str
    offset: int
    line: int
    """The line that the page starts on, from 1."""
    next_offset: int | None
    """Where the next page starts, or None at the end."""
    size: int
    """The size of the whole payload."""


class PayloadView:
    """Reads one owner's payloads, or only those in `allowed`.

    Each call raises `PayloadNotFound` for an unknown ref and `PrincipalMismatch` for another session's
    `ContentRef`. Those that need the content raise `PayloadRevoked` or `PayloadHashOnly` if it is not there.
    """

    def __init__(self, owner: Owner, allowed: frozenset[bytes] | None = None) -> None:
        self._owner = owner
        self._allowed = allowed

    def get(self, ref: Ref) -> bytes:
        """The payload, whole."""
        return self._with_content(ref, read)

    def open(self, ref: Ref) -> PayloadFile:
        """The payload as a seekable binary file, which reads only the chunks that are asked for."""
        return PayloadFile(BlobSource(partial(self._with_content, ref)))

    def stat(self, ref: Ref) -> PayloadInfo:
        """The payload's size, digest and other facts, even if it was revoked."""
        return self._with_found(ref, lambda found: next(describe(found.session.scope, [found])))

    def payloads(
        self, *, after: PayloadInfo | Ref | None = None, limit: int | None = None
    ) -> list[PayloadInfo]:
        """The payloads, oldest first, from beyond `after`: the last of the page before, or its ref."""
        limit = check_limit(limit)

        def listing(session: OpenSession) -> list[PayloadInfo]:
            holders, place = [*self._owner.archives(session), session], START
            if after is not None:
                holders, place = self._resume(holders, after)
            if self._allowed is not None:
                allowed = filter(None, (look_up(session, id) for id in self._allowed))
                beyond = sorted((each for each in allowed if each.place > place), key=lambda each: each.place)
                return list(describe(session.scope, beyond[:limit]))
            infos: list[PayloadInfo] = []
            for holder in holders:
                room = None if limit is None else limit - len(infos)
                infos += describe(holder.scope, following(holder, place, room))
                place = START
            return infos

        return self._owner.read(listing)

    def page(
        self, ref: Ref, *, line: int | None = None, offset: int | None = None, max_bytes: int = 16384
    ) -> Page:
        """Text of at most `max_bytes`, from a line (the first is 1) or a byte offset."""
        if line is not None and offset is not None:
            raise ValidationError("offset", "cannot be given together with line")
        first_line = check_count("line", 1 if line is None else line, 1)
        start = check_count("offset", 0 if offset is None else offset)
        check_count("max_bytes", max_bytes, _MIN_PAGE_BYTES)

        def page(scope: Scope, blob: Blob) -> Page:
            text = text_in(scope, blob)
            return _page(text, text.position(start) or text.line_start(first_line), max_bytes)

        return self._with_content(ref, page)

    def grep(
        self,
        ref: Ref,
        pattern: str | bytes,
        *,
        literal: bool = False,
        ignore_case: bool = False,
        context: int = 0,
        start_line: int = 1,
        limit: int | None = None,
        max_line_bytes: int = 1024,
    ) -> Iterator[Hit]:
        """The lines that match an RE2 pattern, each with up to `context` lines on either side.

        A line over `max_line_bytes` gives as many hits as it takes to show all of its matches.
        """
        hits = partial(
            grep,
            prepare=compile_pattern(pattern, literal, ignore_case),
            context=check_count("context", context),
            start_line=check_count("start_line", start_line, 1),
            max_line_bytes=check_count("max_line_bytes", max_line_bytes, _MIN_PAGE_BYTES),
        )
        limit = None if limit is None else check_count("limit", limit)
        return islice(hits(BlobSource(partial(self._with_content, ref))), limit)

    def preview(self, ref: Ref, max_bytes: int = PREVIEW_BYTES) -> str:
        """The ref, size and line count, and the excerpts that say most, all within `max_bytes`."""
        check_count("max_bytes", max_bytes, MIN_PREVIEW_BYTES)

        def preview(found: Found) -> str:
            _readable(found)
            return preview_of(found, max_bytes)

        return self._with_found(ref, preview)

    def _with_content(self, ref: Ref, work: Callable[[Scope, Blob], T]) -> T:
        return self._with_found(ref, lambda found: work(found.session.scope, _readable(found)))

    def _with_found(self, ref: Ref, work: Callable[[Found], T]) -> T:
        return self._owner.read(lambda session: work(self._find(session, ref)))

    def _find(self, session: OpenSession, ref: Ref) -> Found:
        found = find(self._owner, session, ref)
        if self._allowed is not None and found.id not in self._allowed:
            raise PrincipalMismatch(session.head.session, f"this reader was not given {ref}")
        return found

    def _searchable(self, session: OpenSession, ref: Ref | None) -> list[Found]:
        """That payload, which must be readable, or else those that this reader was given."""
        if ref is None:
            return list(filter(None, (look_up(session, id) for id in self._allowed or ())))
        _readable(found := self._find(session, ref))
        return [found]

    def _resume(
        self, holders: list[OpenSession], after: PayloadInfo | Ref
    ) -> tuple[list[OpenSession], Place]:
        """Those of the archives and the session that are still to be listed, and the place in the first."""
        found = self._find(holders[-1], after.ref if isinstance(after, PayloadInfo) else after)
        if isinstance(after, PayloadInfo):  # Several may hold the same ref, each from its own time.
            copies = filter(None, (look_up(holder, parse_ref(after.ref)) for holder in holders))
            found = next((each for each in copies if to_datetime(each.row.created) == after.time), found)
        addresses = [holder.scope.address for holder in holders]
        return holders[addresses.index(found.session.scope.address) :], found.place


def preview_of(found: Found, max_bytes: int) -> str:
    from .previews import preview  # Slow to import, and most commands show none.

    return preview(found.session.scope, found.content(), format_ref(found.id), found.row.lines, max_bytes)


def _page(text: BlobText, start: int, max_bytes: int) -> Page:
    """A page ends with a whole line, unless not even one fits."""
    start, span = min(start, text.size), max_bytes + _LOOKAHEAD_BYTES
    while True:
        data, newlines = text.read(start, start + span)
        screen, is_last = Screen(data), start + len(data) == text.size
        if is_last or len(screen.data) >= max_bytes + _LOOKAHEAD_BYTES or span >= BLOCK_BYTES + max_bytes:
            break
        span *= 4
    shown, used = text_prefix(screen.data, max_bytes, is_last)
    stop = screen.source(used)
    if start + stop < text.size and "\n" in shown:
        shown = shown[: shown.rindex("\n") + 1]
        stop = screen.source(screen.data.rindex(b"\n", 0, used)) + 1
    next_offset = text.offset(start + stop) if start + stop < text.size else None
    return Page(shown, start and text.offset(start), newlines + 1, next_offset, text.offset(text.size))


def _readable(found: Found) -> Blob:
    blob = found.content()
    if isinstance(blob, Withheld):
        raise PayloadHashOnly(blob.size)
    return blob
