"""`Session.inherit`: what a fork does for payloads, for a session that exists already."""

from contextlib import suppress
from functools import partial

from casstore_index.errors import PayloadHashOnly, PayloadRevoked, PrincipalMismatch

from ..contract import parse_ref
from ..core.owner import OpenSession, Owner
from ..core.tables import ALIASES, PAYLOADS
from . import puts
from .views import PayloadView


def inherit(heir: Owner, parent: Owner) -> None:
    """Each payload is put afresh, so the heir's own revocations and blocked secrets apply to it."""
    whose = heir.principal.workspace_id, heir.principal.subject_id
    if (parent.principal.workspace_id, parent.principal.subject_id) != whose:
        raise PrincipalMismatch(parent.principal.session_id, "it has another workspace or subject")
    view, ids = PayloadView(parent), {}
    for info in view.payloads():
        with suppress(PayloadRevoked, PayloadHashOnly), view.open(info.ref) as file:
            ids[parse_ref(info.ref)] = parse_ref(puts.put(heir, file, info.name, info.retention))
    inherited = parent.read(lambda session: list(session.scope.rows(ALIASES)))
    ids |= {alias: ids[id] for alias, id in inherited if id in ids}
    if aliases := {alias: id for alias, id in ids.items() if alias != id}:
        heir.write(partial(_put, aliases))


def _put(aliases: dict[bytes, bytes], session: OpenSession) -> None:
    for alias, id in aliases.items():
        if session.scope.get(PAYLOADS, id):  # The heir may have been erased meanwhile.
            session.scope.put(ALIASES, alias, id)
