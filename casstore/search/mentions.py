"""`Admin.grep`: every line that matches a pattern, in whatever kind of row. It uses no summary."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from casstore_index.blob import Blob, Inline
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreCorrupt
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import ContentRef, Principal, Record

from ..blobs.deadlines import check_time
from ..blobs.grep import Hit, Search, compile_pattern, grep
from ..blobs.read import BLOCK_BYTES, BlobSource, read_many
from ..core import audit
from ..core.batches import in_batches
from ..core.scopes import OpenScope, open_any
from ..core.services import Services
from ..core.tables import HEAD, PAYLOADS
from ..core.values import check_limit
from ..erasure.documents import documents_in, versions
from ..payloads.rows import Found
from .passages import unescaped
from .searches import check_owner

_MAX_LINE_BYTES = 1024
_MAX_WHOLE_BYTES = 16 * BLOCK_BYTES

_Prepare = Callable[[bytes], Search]


class Mention(Record, frozen=True):
    """A line that matched. Its owner's names are empty where the content is not one session's."""

    _content = ("text",)

    workspace: str
    subject: str
    session: str
    place: str
    """The kind of row, such as `payloads`, `records` or `title`."""
    ref: ContentRef | None
    """Set for a payload, which a committed message is too, and for a payload's name."""
    line: int
    text: str


def grep_store(
    services: Services,
    pattern: str | bytes,
    literal: bool,
    ignore_case: bool,
    workspace: str | None,
    session: str | None,
    subject: str | None,
    limit: int | None,
) -> Iterator[Mention]:
    """The arguments are checked and the audit record made at once. Each scope is read in its turn."""
    prepare, limit = compile_pattern(pattern, literal, ignore_case), check_limit(limit)
    about = check_owner(workspace, session, subject)
    audit.record_disclosure(services, "grep", about)
    return islice(_everywhere(services, prepare, about, limit), limit)


def _everywhere(
    services: Services, prepare: _Prepare, about: Principal, limit: int | None
) -> Iterator[Mention]:
    """Damage is raised last, so that it hides nothing else, and yet the list cannot pass for complete."""
    index, damage = services.index, None
    group = index.group(about.subject_id) if about.subject_id else None

    def in_scope(address: Address, txn: Transaction) -> list[Mention]:
        opened = open_any(index, txn, address, 0)
        if opened is None or not _is_among(opened.owner, about):
            return []
        return list(islice(_mentions(opened, prepare), limit))

    for address in index.read(lambda txn: txn.directory.addresses(group=group)):
        check_time()
        try:
            if address[:1] not in (Kind.HIDDEN, Kind.AUDIT):
                yield from index.read(partial(in_scope, address))
        except StoreCorrupt as error:
            damage = error
    if damage:
        raise damage


def _is_among(owner: Principal, about: Principal) -> bool:
    return about.workspace_id in ("", owner.workspace_id) and about.session_id in ("", owner.session_id)


def _mentions(opened: OpenScope, prepare: _Prepare) -> Iterator[Mention]:
    scope, owner, session = opened.scope, opened.owner, opened.session
    mention = partial(Mention, owner.workspace_id, owner.subject_id, owner.session_id)
    rows = [each for each in scope.all_rows() if each[0].blob_fields]
    payloads = {id: Found(session, id, row) for table, id, row in rows if session and table is PAYLOADS}
    readable = sorted(
        (each for each in payloads.values() if each.row.is_readable), key=lambda each: each.place
    )
    for batch in in_batches(readable, lambda found: found.row.size, BLOCK_BYTES):
        small = iter(
            read_many(scope, [each.content() for each in batch if each.row.size <= _MAX_WHOLE_BYTES])
        )
        for found in batch:
            is_small = found.row.size <= _MAX_WHOLE_BYTES
            hits = (
                _hits_in(scope, next(small) or b"", prepare)
                if is_small
                else _hits(scope, found.content(), prepare)
            )
            yield from (mention(PAYLOADS.name, found.ref, hit.line, hit.text) for hit in hits)
    for place, version in versions(scope, documents_in(rows)):
        name, ref = "title" if place.table is HEAD else place.table.name, None
        if place.table is PAYLOADS:
            name, ref = "payload names", payloads[place.key].ref
        yield from (mention(name, ref, hit.line, hit.text) for hit in _hits_in(scope, version.data, prepare))


def _hits_in(scope: Scope, data: bytes, prepare: _Prepare) -> list[Hit]:
    """A name may be spelt with escapes or loose accents, so lines are also searched as they read."""
    hits = list(_hits(scope, Inline(len(data), data), prepare))
    if data.isascii() and b"\\" not in data:
        return hits
    text = data.decode(errors="replace")
    if (read := unicodedata.normalize("NFC", unescaped(text))) != text:
        plain = read.encode()
        lines = {hit.line for hit in hits}
        hits += (hit for hit in _hits(scope, Inline(len(plain), plain), prepare) if hit.line not in lines)
    return sorted(hits, key=lambda hit: hit.line)


def _hits(scope: Scope, blob: Blob, prepare: _Prepare) -> Iterator[Hit]:
    return grep(BlobSource(lambda work: work(scope, blob)), prepare, 0, 1, _MAX_LINE_BYTES)
