"""Repeating on a restored backup what the audit log says was done after it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import msgspec

from casstore_index.audit import AuditEntry, Detail
from casstore_index.directory import Address, Kind
from casstore_index.scope import Scope
from casstore_index.types import Principal

from ..catalog.deletion import replay_deletion
from ..core import tokens
from ..core.custody import governance
from ..core.exclusions import exclude, suspend
from ..core.owner import OpenSession, archive_prefix, open_session, session_address
from ..core.scopes import open_any
from ..core.services import Services
from ..core.tables import HoldRow
from ..core.workspaces import catalog_address
from ..erasure.documents import VAULT
from ..erasure.endings import end_session
from ..erasure.holds import add_hold, remove_hold
from ..erasure.retention import clear_leftovers, put_rule
from ..erasure.revoke import revoke_in
from ..erasure.scrub import Removal, Scrub, queue_held, rescan, rules_digest
from ..erasure.steps import Erasure, Step
from ..erasure.subjects import ERASE_SUBJECT, drop_damaged, erase_catalog, requeue
from ..importers.rollback import roll_back_in
from ..payloads.rows import all_of, latest
from .queued import CANCELLED, CARRIED_OUT, replay_queued
from .scrubs import Scrubbed


def replay(services: Services, entries: list[AuditEntry], scrubs: dict[str, list[Scrubbed]]) -> list[str]:
    """Repeat the entries, and return warnings.

    They run in the log's order and at its times, so that each erasure meets the same holds as before.
    """
    warnings: list[str] = []
    runs: set[str] = set()
    for entry in _with_revocations_joined(entries):
        as_then = replace(services, clock=entry.created_at.timestamp, actor=entry.actor)
        erasure = Erasure(as_then, entry.action, is_audited=False)
        if entry.action == "release-hold":
            runs.clear()  # A queued scrub may now go on, under the same run.
        if entry.action in _ACTIONS:
            warnings += erasure.step(partial(_replay, entry), None)
        elif entry.action in ("scrub", "rescan") and (run := str(entry.detail["run"])) not in runs:
            runs.add(run)
            warnings += _scrub(erasure, entry, scrubs[run]) if run in scrubs else _rescan(erasure, entry)
        elif entry.action == "rotate-key":
            warnings.append(
                f"{entry.id} replaced the master key that the restored store has; rotate it again"
            )
        if any(item.kind == VAULT for item in erasure.retained):
            warnings.append(f"{entry.id} could not search the vault; restore again with the vault key")
    index = services.index
    for entry in _undone_by_importing(entries, scrubs):
        address = session_address(index, entry.workspace_id, entry.session_id)
        index.write(partial(suspend, index, address), None)
        warnings.append(
            f"session {entry.session_id!r} in workspace {entry.workspace_id!r} takes no more imports, since "
            f"they may undo {entry.action} {entry.id}; import with --again, and then repeat its erasures"
        )
    return warnings


def _undone_by_importing(entries: list[AuditEntry], scrubs: dict[str, list[Scrubbed]]) -> list[AuditEntry]:
    """Imports after the backup are lost and will be run again, and their files still have what was erased."""
    imported: set[tuple[str, str]] = set()
    erasures: dict[tuple[str, str], AuditEntry] = {}
    for entry in entries:
        session = entry.workspace_id, entry.session_id
        texts = scrubs[str(entry.detail["run"])] if entry.action == "scrub" else []
        if entry.action == "import":
            imported.add(session)
        elif _ACTIONS.get(entry.action) is _end:  # Its imports stay out altogether.
            imported.discard(session)
            erasures.pop(session, None)
        elif session in imported and (entry.action == "revoke" or not all(each.spellings for each in texts)):
            erasures[session] = entry
    return list(erasures.values())


def _with_revocations_joined(entries: list[AuditEntry]) -> Iterator[AuditEntry]:
    """Merge the records of one revocation. Its cleaned copies depend on which payloads went together."""
    for is_revocation, group in groupby(
        entries,
        lambda each: each.action == "revoke" and (each.detail["incarnation"], each.detail.get("run")),
    ):
        run = list(group)
        if is_revocation:
            serials = [serial for each in run for serial in _serials(each)]
            detail: Detail = {"serials": serials, "quotes": int(any(each.detail["quotes"] for each in run))}
            run = [msgspec.structs.replace(run[0], detail=run[0].detail | detail)]
        yield from run


def _serials(entry: AuditEntry) -> list[int]:
    serials = entry.detail["serials"]
    assert isinstance(serials, list)
    return serials


def _scrub(erasure: Erasure, entry: AuditEntry, scrubbed: list[Scrubbed]) -> list[str]:
    texts = [each.text for each in scrubbed if each.text]
    spellings = [spelling for each in scrubbed for spelling in each.spellings]
    if texts or spellings:
        removal = Removal.of_secrets(erasure.services, texts, spellings)
        session = None if entry.detail["whole_store"] else Principal(entry.workspace_id, entry.session_id)
        Scrub(erasure, lambda owner: removal, {}, session, with_archives=bool(entry.detail["archives"])).run()
        if session is None and (spellings or "checks" in entry.detail):  # Release 0.1 queued nothing.
            queue_held(erasure, str(entry.detail["run"]), len(scrubbed))
    if not all(each.is_known for each in scrubbed):
        return [f"scrub {entry.id} was skipped, so its secret may be in the restored store"]
    if any(each.text and each.check is None for each in scrubbed):
        found = "" if erasure.erased else ", and it is not in the backup"
        return [f"the log has nothing by which to check the text given for scrub {entry.id}{found}"]
    return []


def _rescan(erasure: Erasure, entry: AuditEntry) -> list[str]:
    rescan(erasure)
    if entry.detail.get("rules") != rules_digest(erasure.services.policy):
        return [
            f"rescan {entry.id} had other rules, so what they removed may be back; "
            "restore with that policy (--policy), or give it to the store and rescan"
        ]
    return []


def _replay(entry: AuditEntry, step: Step) -> list[str]:
    return _ACTIONS[entry.action](step, entry) or []


def _holders(step: Step, entry: AuditEntry) -> Iterator[OpenSession]:
    """The session, tombstone and archives of the incarnation that the entry names."""
    index = step.services.index
    address = session_address(index, entry.workspace_id, entry.session_id)
    for each in address, *step.txn.directory.addresses(archive_prefix(address)):
        session = open_session(index, step.txn, Address(each), step.now)
        if session and session.head.incarnation.hex() == entry.detail["incarnation"]:
            yield session


def _end(step: Step, entry: AuditEntry) -> None:
    for session in list(_holders(step, entry)):
        if session.head.ended is None:
            end_session(step, session, entry.action)
    if isinstance(tags := entry.detail.get("imports"), list):
        index = step.services.index
        step.then(partial(exclude, index, session_address(index, entry.workspace_id, entry.session_id), tags))


def _expire(kind: bytes, step: Step, entry: AuditEntry) -> None:
    for session in list(_holders(step, entry)):
        if session.scope.address[:1] == kind and session.head.ended is not None:
            step.drop(session.scope.address)


def _revoke(step: Step, entry: AuditEntry) -> list[str] | None:
    serials = set(_serials(entry))
    for session in list(_holders(step, entry)):
        named = (latest(found) for found in all_of(session) if found.row.serial in serials)
        revoke_in(step, session, list({found.id: found for found in named}.values()))
        if entry.detail.get("quotes") and session.head.ended is None and max(serials) > session.head.payloads:
            return [
                f"{entry.id} revoked a payload newer than the backup, which an older context may still quote"
            ]
    return None


def _rollback(step: Step, entry: AuditEntry) -> None:
    number = entry.detail["import"]
    assert isinstance(number, int)
    for session in list(_holders(step, entry)):
        roll_back_in(step, session, number)


def _hold(step: Step, entry: AuditEntry) -> None:
    row = HoldRow(entry.workspace_id, entry.session_id, entry.subject_id, step.now, None)
    _govern(step, lambda scope: add_hold(scope, str(entry.detail["hold"]), row))


def _release_hold(step: Step, entry: AuditEntry) -> None:
    _govern(step, lambda scope: remove_hold(scope, str(entry.detail["hold"])))


def _retention(step: Step, entry: AuditEntry) -> None:
    seconds = entry.detail["idle_seconds"]
    assert isinstance(seconds, float | None)
    _govern(step, lambda scope: put_rule(scope, entry.workspace_id, seconds))


def _revoke_token(step: Step, entry: AuditEntry) -> None:
    step.then(partial(tokens.remove, step.services.index, str(entry.detail["token"])))


def _govern(step: Step, change: Callable[[Scope], object]) -> None:
    step.then(lambda txn: change(txn.ensure(governance(step.services.index))))


def _erase_catalog(step: Step, entry: AuditEntry) -> None:
    address = catalog_address(step.services.index, entry.workspace_id, entry.subject_id)
    erase_catalog(step, address, Principal(entry.workspace_id, "", entry.subject_id))


def _erase_damaged(step: Step, entry: AuditEntry) -> None:
    drop_damaged(step, Address(bytes.fromhex(str(entry.detail["scope"]))))


def _release_retained(step: Step, entry: AuditEntry) -> None:
    index = step.services.index
    for address in step.txn.directory.addresses(group=index.group(entry.subject_id)):
        opened = open_any(index, step.txn, address, step.now)
        if opened and opened.owner == Principal(entry.workspace_id, entry.session_id, entry.subject_id):
            clear_leftovers(step, opened)


_ACTIONS: dict[str, Callable[[Step, AuditEntry], list[str] | None]] = {
    "erase": _end,
    "delete": _end,
    "expire": _end,
    "expire-archive": partial(_expire, Kind.ARCHIVE),
    "expire-tombstone": partial(_expire, Kind.SESSION),
    "revoke": _revoke,
    "rollback": _rollback,
    "hold": _hold,
    "release-hold": _release_hold,
    "retention": _retention,
    tokens.REVOKED: _revoke_token,
    ERASE_SUBJECT: requeue,
    CARRIED_OUT: replay_queued,
    CANCELLED: replay_queued,
    "erase-catalog": _erase_catalog,
    "erase-damaged": _erase_damaged,
    "release-retained": _release_retained,
    "delete-snapshot": replay_deletion,
    "delete-worktree": replay_deletion,
}
