"""An erasure request that a hold blocks, with the import that would undo it. Each has its own subject."""

import casstore
from casstore import ImportRecord, Message

from .ledger import Call

KIND = "request"


def perform(store: casstore.Store, call: Call) -> None:
    _import(store, call)
    hold = store.admin.hold(subject=call.id)
    store.admin.erase_subject(call.id)
    store.admin.release_hold(hold)
    store.admin.sweep()
    _import(store, call)


def unmet(store: casstore.Store, calls: list[Call]) -> list[Call]:
    """The requests whose data outlives a release, a sweep and another import, or went unasked."""
    admin, requests = store.admin, [call for call in calls if call.kind == KIND]
    if not requests:
        return []
    for hold in admin.holds():
        admin.release_hold(hold)
    admin.sweep()
    asked = {entry.subject_id for entry in admin.audit() if entry.action == "erase-subject"}
    return [call for call in requests if _import(store, call) == (call.is_acknowledged or call.id in asked)]


def _import(store: casstore.Store, call: Call) -> bool:
    """Whether the session is there afterwards."""
    session = store.session(f"request-{call.id}", subject=call.id)
    session.import_records([ImportRecord("transcript", Message("user", f"said by {call.id}"))])
    return bool(session.messages())
