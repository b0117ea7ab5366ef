"""Saving, listing and loading snapshots, which are plain copies or projections of a live session."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from casstore_index.blob import Withheld
from casstore_index.errors import SessionNotFound, SessionTombstoned, StaleState, ValidationError
from casstore_index.scope import Scope
from casstore_index.types import Principal, SessionCatalogInfo, SessionSaveOptions, WorktreeInstance

from ..blobs import write
from ..blobs.read import read
from ..blobs.tree import Draft, draft_document
from ..contract import check_dir, check_name, exceeds, format_timestamp
from ..conversation.homes import saved_conversation
from ..conversation.listing import live_sessions, title_of
from ..core.blocklist import EVERYONE
from ..core.owner import NO_WORKTREE, OpenSession
from ..core.services import Services, to_datetime
from ..core.tables import COPIES, PROJECTION, ROUTES, Binding, Route, SnapshotRow
from ..core.values import check_count, check_record, optional_identifier, redact
from ..core.workspaces import active_instances, require_bound_to
from .shelf import NameLookup, OpenShelf, Shelf, projection_of

Line = tuple[float, SessionCatalogInfo]
"""When an entry last changed, and the entry."""


Messages = bytes | str | list[Any] | dict[str, Any]


def list_entries(opened: OpenShelf) -> list[SessionCatalogInfo]:
    instance = opened.shelf.instance
    shown = _visible(opened) if instance.is_zero else {instance}
    lines = [line for line in _conversations(opened) if line[1].worktree_instance in shown]
    if instance.is_zero:
        covered = {(info.worktree, id) for _, info in lines for id in ("", info.worktree_instance.id)}
        lines += [
            line
            for line in _routes(opened, shown)
            if (line[1].name, line[1].worktree_instance.id) not in covered
        ]
    return _newest_first(lines)


def list_routes(opened: OpenShelf) -> list[SessionCatalogInfo]:
    return _newest_first(_routes(opened, _visible(opened)))


def describe_copy(row: SnapshotRow) -> SessionCatalogInfo:
    return SessionCatalogInfo(
        name=row.name,
        model=row.model,
        provider=row.provider,
        created_at=_timestamp(row.created),
        updated_at=_timestamp(row.updated),
        turn_count=row.turn_count,
        token_count=row.token_count,
        message_count=row.message_count,
        dir=row.dir,
        worktree=row.worktree,
        worktree_instance=row.instance,
    )


def describe_session(session: OpenSession, projection: SnapshotRow | None) -> SessionCatalogInfo:
    """A session's catalog entry. Values saved with its projection take precedence over its head's."""
    head = session.head
    saved = describe_copy(projection) if projection else SessionCatalogInfo()
    bound = head.bound or Binding("", "", 0)
    return SessionCatalogInfo(
        session_id=head.session,
        title=title_of(session),
        name=head.session,
        model=saved.model or bound.model,
        provider=saved.provider or bound.provider,
        created_at=_timestamp(head.created),
        updated_at=_timestamp(head.updated),
        turn_count=saved.turn_count or head.turns,
        token_count=saved.token_count,
        message_count=saved.message_count or head.counters.source,
        dir=saved.dir or head.dir,
        worktree=saved.worktree or head.worktree,
        worktree_instance=head.worktree_instance,
    )


def describe_route(row: Route) -> SessionCatalogInfo:
    return SessionCatalogInfo(
        name=row.name,
        created_at=_timestamp(row.created),
        updated_at=_timestamp(row.updated),
        dir=row.dir,
        worktree=row.worktree,
        worktree_route=True,
        worktree_instance=row.instance,
    )


def _visible(opened: OpenShelf) -> set[WorktreeInstance]:
    return {NO_WORKTREE, *active_instances(opened.index, opened.txn, opened.shelf.workspace)}


def _conversations(opened: OpenShelf) -> Iterator[Line]:
    shelf, copied = opened.shelf, set()
    for _, row in opened.scope.rows(COPIES):
        copied.add((row.name, row.instance))
        yield row.updated, describe_copy(row)
    sessions = list(live_sessions(shelf.services, opened.txn, shelf.workspace, shelf.subject))
    projections = Scope.get_across([session.scope for session in sessions], PROJECTION, ())
    for session, projection in zip(sessions, projections, strict=True):
        head = session.head
        if (projection or head.counters.source) and (head.session, head.worktree_instance) not in copied:
            yield head.updated, describe_session(session, projection)


def _routes(opened: OpenShelf, shown: set[WorktreeInstance]) -> list[Line]:
    return [
        (row.updated, describe_route(row)) for _, row in opened.scope.rows(ROUTES) if row.instance in shown
    ]


def _newest_first(lines: list[Line]) -> list[SessionCatalogInfo]:
    lines.sort(key=lambda line: (-line[0], line[1].name, line[1].worktree, line[1].worktree_instance.id))
    return [info for _, info in lines]


def _timestamp(seconds: float) -> str:
    return format_timestamp(to_datetime(seconds))


class NewSnapshot(NamedTuple):
    row: SnapshotRow
    draft: Draft


def draft_messages(services: Services, messages: Messages, writer: Principal = EVERYONE) -> Draft:
    if not isinstance(messages, bytes | bytearray | memoryview | str | list | dict):
        raise ValidationError(
            "messages", f"must be bytes, text, a list or a dict, not {type(messages).__name__}"
        )
    content, limit = redact(services.blocklist.policy(writer), messages), services.limits.session_state_bytes
    if exceeds(size := len(content.data), limit):
        raise ValidationError("messages", f"is {size:,} bytes, over this store's limit of {limit:,}")
    return draft_document(content)


def new_snapshot(info: SessionCatalogInfo, session_revision: int | None) -> SnapshotRow:
    """Check everything that is saved beside the content. The times and the content are yet to be set."""
    instance = check_record("worktree", info.worktree_instance, WorktreeInstance)
    worktree = instance.worktree if info.worktree == "" else check_name("worktree", info.worktree)
    if not instance.is_zero and worktree != instance.worktree:
        raise ValidationError("worktree", "must be the name of the worktree instance")
    if session_revision is not None:
        check_count("session_revision", session_revision)
    return SnapshotRow(
        name=check_name("name", info.name),
        worktree=worktree,
        worktree_id=instance.id,
        dir=check_dir("dir", info.dir),
        created=0,
        updated=0,
        model=optional_identifier("model", info.model),
        provider=optional_identifier("provider", info.provider),
        turn_count=check_count("turn_count", info.turn_count),
        token_count=check_count("token_count", info.token_count),
        message_count=check_count("message_count", info.message_count),
        session_revision=session_revision,
        content=Withheld(0),
    )


Loaded = dict[tuple[str, WorktreeInstance], bytes]
"""What one `Catalog` has loaded, by name and instance: the session's era, or nothing for a plain copy."""


def save(
    shelf: Shelf, loaded: Loaded, messages: Messages, info: SessionCatalogInfo, options: SessionSaveOptions
) -> SessionCatalogInfo:
    """Call this within `Blocklist.enforce`."""
    info = replace(
        info, dir=options.dir, worktree=options.worktree, worktree_instance=options.worktree_instance
    )
    projects = optional_identifier("session_id", options.session_id) == info.name
    writer = Principal(shelf.workspace, options.session_id, shelf.subject)
    new = NewSnapshot(
        new_snapshot(info, options.session_revision), draft_messages(shelf.services, messages, writer)
    )
    era = loaded.get((info.name, new.row.instance))

    def work(opened: OpenShelf) -> SessionCatalogInfo:
        found, now = opened.find(info.name), opened.now
        if era is not None and not _is_still_there(found, era):
            raise StaleState(info.name)
        row = replace(new.row, created=found.snapshot.created if found.snapshot else now, updated=now)
        if projects and found.session and found.session.head.ended is None:
            return _save_projection(found, found.session, row, new.draft)
        if found.projection:
            found.projection.remove()
        return describe_copy(save_copy(opened, row, new.draft))

    return shelf.within(new.row.instance).write(work, [info.name])


def _is_still_there(found: NameLookup, era: bytes) -> bool:
    return found.session is not None and found.session.era == era if era else found.snapshot is not None


def save_copy(opened: OpenShelf, row: SnapshotRow, draft: Draft) -> SnapshotRow:
    opened = opened.created()
    row = replace(row, session_revision=None, content=write.save(opened.scope, draft))
    opened.cell(COPIES, row.name).put(row)
    return row


def _save_projection(
    found: NameLookup, session: OpenSession, row: SnapshotRow, draft: Draft
) -> SessionCatalogInfo:
    require_bound_to(session.head, row.instance)
    found.copy.remove()
    row.content = write.save(session.scope, draft)
    session.head.updated = session.now
    projection_of(session).put(row)
    return describe_session(session, row)


def load(shelf: Shelf, loaded: Loaded, name: str) -> tuple[bytes, SessionCatalogInfo]:
    key = check_name("name", name), shelf.instance

    def work(opened: OpenShelf) -> tuple[bytes, bytes, SessionCatalogInfo]:
        found = opened.find(name)
        if copy := found.copy.row:
            return b"", read(opened.scope, copy.content), describe_copy(copy)
        session = named_session(shelf, found, name)
        if session.head.ended is not None:
            raise SessionTombstoned(name)
        saved = saved_conversation(session)
        data = read(session.scope, saved.content) if saved else b""
        return session.era, data, describe_session(session, found.snapshot)

    loaded.pop(key, None)
    loaded[key], data, info = shelf.read(work)
    return data, info


def named_session(shelf: Shelf, found: NameLookup, name: str) -> OpenSession:
    """The session or tombstone that answers to a name for which there is no plain copy."""
    if found.session is None:
        raise SessionNotFound(name)
    if found.session.head.ended is None:
        require_bound_to(found.session.head, shelf.instance)
    return found.session
