"""The calls that read payloads."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from casstore_index.blob import Blob, Withheld
from casstore_index.errors import PayloadHashOnly, PrincipalMismatch, ValidationError
from casstore_index.scope import Scope

from ..blobs.grep import Hit, compile_pattern, grep
from ..blobs.read import BlobSource, PayloadFile, read
from ..blobs.text import text_in
from ..contract import parse_ref
from ..core.owner import OpenSession, Owner
from ..core.services import to_datetime
from ..core.values import check_count, check_limit
from . import pages
from .pages import Page
from .puts import MIN_PREVIEW_BYTES, PREVIEW_BYTES, preview_of
from .rows import START, Found, PayloadInfo, Place, Ref, describe, find, following, look_up

T = TypeVar("T")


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
        check_count("max_bytes", max_bytes, pages.MIN_PAGE_BYTES)

        def page(scope: Scope, blob: Blob) -> Page:
            text = text_in(scope, blob)
            return pages.page(text, text.position(start) or text.line_start(first_line), max_bytes)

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
            max_line_bytes=check_count("max_line_bytes", max_line_bytes, pages.MIN_PAGE_BYTES),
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


def _readable(found: Found) -> Blob:
    blob = found.content()
    if isinstance(blob, Withheld):
        raise PayloadHashOnly(blob.size)
    return blob
