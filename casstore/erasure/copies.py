"""Cleaned copies. A payload cannot change under its ref, so one that must lose text gives way to a copy."""

from collections import Counter

from ..blobs.write import Content
from ..contract import ref_id
from ..core.owner import OpenSession
from ..core.tables import EVENTS, PAYLOADS
from ..payloads.rows import Found, NewPayload, look_up, publish
from ..turns.events import read_events


def replace_payloads(session: OpenSession, payloads: list[Found], copies: dict[bytes, Content]) -> None:
    """Publish each cleaned copy in its original's place, and point the events at it."""
    cleaned: dict[bytes, Found] = {}
    for found in payloads:
        content, old = copies[found.id], found.row
        id = ref_id(session.head.principal, content.sha256.hex())
        is_new = look_up(session, id) is None
        (new,) = publish(session, [NewPayload(id, content, old.retention, is_imported=old.is_imported)])
        if is_new:
            new.row.serial, new.row.created, new.row.name = old.serial, old.created, old.name
            new.row.redactions = dict(Counter(old.redactions) + Counter(new.row.redactions))
            session.head.payloads -= 1
            session.scope.put(PAYLOADS, id, new.row)
        old.replacement, cleaned[found.id] = id, new
    for sequence, event in read_events(session):
        if event.payload in cleaned:
            event.payload, event.size = cleaned[event.payload].id, cleaned[event.payload].row.size
            session.scope.put(EVENTS, (sequence,), event)
