"""From what the user typed to a session or a payload."""

from contextlib import suppress

import casstore

from ..contract import REF_PREFIX
from . import wording
from .command import DEFAULT, SharedOptions
from .exits import Failure

# Errors that refuse the host's way into a session, where an admin may still get in.
_NOT_THE_HOSTS = (
    casstore.PrincipalMismatch,
    casstore.WorktreeDeleted,
    casstore.SessionTombstoned,
    casstore.SessionNotFound,
    casstore.PayloadNotFound,
)


def enter(store: casstore.Store, workspace: str, id: str, subject: str) -> casstore.Session:
    """Open a session as its host if that works, and otherwise as an admin, which is audited."""
    with suppress(*_NOT_THE_HOSTS):
        session = store.session(id, workspace=workspace, subject=subject)
        session.info()
        return session
    return store.admin.session(id, workspace)


def find_session(store: casstore.Store, options: SharedOptions, *, anywhere: bool = True) -> casstore.Session:
    """The session that the options name.

    Without --workspace, the default workspace is searched and then, if `anywhere`, the others.
    """
    with suppress(*_NOT_THE_HOSTS):
        session = options.session_in(store)
        session.info()
        return session
    id, workspace = options.session or DEFAULT, options.workspace or DEFAULT
    named = {info.workspace: info for info in store.sessions(workspace=options.workspace, id=id)}
    if anywhere and len(named) == 1:
        (workspace,) = named
    try:
        info = named.get(workspace)
        # One that is not listed may have left a tombstone, or payloads that outlive it.
        session = enter(store, workspace, id, info.subject) if info else store.admin.session(id, workspace)
    except casstore.SessionNotFound:
        if named:
            places = " and ".join(map(repr, sorted(named)))
            raise Failure(f"session {id!r} is in workspace {places}; name it with --workspace") from None
        raise Failure(f"no session {id!r}; casstore sessions lists them") from None
    if options.subject not in (None, session.subject):
        raise casstore.PrincipalMismatch(id, "it belongs to another subject")
    return session


def find_payload(
    store: casstore.Store, options: SharedOptions, typed: str
) -> tuple[casstore.Session, casstore.PayloadInfo]:
    """`typed` is a ref or a unique prefix of one, with or without `ctxp_`."""
    with suppress(casstore.ValidationError, *_NOT_THE_HOSTS):  # The usual case needs no search.
        session = options.session_in(store)
        return session, session.stat(typed)
    ref = _only_ref(store, options, typed)
    with suppress(*_NOT_THE_HOSTS):
        session = store.session(ref.session_id, workspace=ref.workspace_id, subject=ref.subject_id)
        return session, session.stat(ref)
    session = store.admin.session(ref.session_id, ref.workspace_id)
    return session, session.stat(ref)


def short(ref: casstore.ContentRef) -> str:
    """A prefix that is all but sure to be unique."""
    return ref.ref[: len(REF_PREFIX) + 12]


def _only_ref(store: casstore.Store, options: SharedOptions, typed: str) -> casstore.ContentRef:
    found = store.admin.find(typed)
    refs = [ref for ref in found if options.admits(ref.workspace_id, ref.session_id, ref.subject_id)]
    if len(refs) == 1:
        return refs[0]
    if refs:
        some = ", ".join(f"{short(ref)} in session {ref.session_id!r}" for ref in refs[:3])
        raise Failure(f"{typed} could be any of {len(refs)} payloads ({some}); give more of it, or --session")
    if found:
        owner = wording.owner(found[0].workspace_id, found[0].session_id, found[0].subject_id)
        raise Failure(f"no payload {typed} where the options say; there is one in {owner}")
    raise Failure(f"no payload {typed} in {store.location}; casstore ls lists them")
