"""The model of a store: its sessions, what outlives them, and the rules that govern erasure."""

from collections import defaultdict
from dataclasses import dataclass, field

from casstore import LegalHold, SessionTombstoned
from tests.model.session import Document, Session, require
from tests.model.texts import SCRUBBED
from tests.support import DAY

YEAR = 365 * DAY


@dataclass
class Catalog:
    """Snapshots and admissions are by name and worktree instance, and routes by instance alone."""

    copies: dict[tuple, Document] = field(default_factory=dict)
    admissions: dict[tuple, list[str]] = field(default_factory=dict)
    routes: set = field(default_factory=set)
    births: dict = field(default_factory=dict)
    """When each snapshot, and the route of no instance, was first saved."""

    def entries(self):
        return (
            {("copies", key, self.births.get(key)) for key in self.copies}
            | {("routes", key, self.births.get(key)) for key in self.routes}
            | {("admissions", key, None) for key in self.admissions}
        )

    def remove(self, entries):
        for kind, key, _ in entries & self.entries():
            (self.routes.remove if kind == "routes" else getattr(self, kind).pop)(key)

    def holds_something(self):
        return self.copies or self.routes or any(self.admissions.values())


@dataclass
class World:
    """A tombstone or an archive is a `Session` whose `updated` is when it ended."""

    sessions: dict[tuple, Session] = field(default_factory=dict)
    tombstones: dict[tuple, Session] = field(default_factory=dict)
    archives: list[Session] = field(default_factory=list)
    catalogs: dict[tuple, Catalog] = field(default_factory=lambda: defaultdict(Catalog))
    """By workspace and subject."""
    worktrees: dict[tuple, str] = field(default_factory=dict)
    """Each instance's state, by workspace and instance."""
    holds: dict[str, object] = field(default_factory=dict)
    """By id, the place or the subject that is held."""
    idle_rules: dict[str | None, float] = field(default_factory=dict)
    queue: dict[tuple, dict] = field(default_factory=dict)
    """By request: for a session's place its life, and for a catalog's owner its entries."""
    erased_imports: set = field(default_factory=set)
    """Each a place and a source."""
    host_note: Document = field(default_factory=Document)
    host_revision: int = 0

    def is_held(self, session):
        return session.place in self.holds.values() or session.subject in self.holds.values()

    def is_fenced(self, session):
        return bool(session.worktree) and self.worktrees[session.workspace, session.worktree] != "active"

    def require_free(self, place, error):
        require(place not in self.tombstones, SessionTombstoned)
        require(place not in self.sessions, error)

    def living(self, life):
        return next((session for session in self.sessions.values() if session.life == life), None)

    def end(self, life, now, leaves_tombstone):
        if (session := self.living(life)) is None:
            return
        require(not self.is_held(session), LegalHold)
        del self.sessions[session.place]
        self.erased_imports |= {(session.place, source) for source in session.imports}
        names = *session.place, session.subject, life, now
        kept = {data: each for data, each in session.readable().items() if each.retention == "compliance"}
        if kept:
            self.archives.append(Session(*names, payloads=kept))
        if leaves_tombstone:
            self.tombstones[session.place] = Session(*names)

    def revoke(self, life, contents):
        if session := self.living(life):
            require(not self.is_held(session), LegalHold)
            session.revoke(*contents)

    def scrub(self, secret, place=None):
        """One live session, or else everything. What is held is passed over."""
        for session in *self.sessions.values(), *([] if place else self.archives):
            if place in (None, session.place) and not self.is_held(session):
                session.scrub(secret)
        if place is None:
            self.host_note.remove(secret, SCRUBBED)
            for (_, subject), catalog in self.catalogs.items():
                if subject not in self.holds.values():
                    for copy in catalog.copies.values():
                        copy.remove(secret, SCRUBBED)

    def scrub_again(self, secret):
        """A sweep does this by the fingerprint, so a restore needs no text for it."""
        self.scrub(secret)

    def erase_catalog(self, owner):
        self.catalogs.pop(owner, None)

    def enqueue(self, action, workspace, name):
        """`name` is a subject, or a worktree instance."""
        targets = self.queue.setdefault((action, workspace, name), {})
        for session in self.sessions.values():
            is_named = workspace in (None, session.workspace) and name in (session.subject, session.worktree)
            if is_named and self.is_held(session):
                targets["session", session.place] = session.life
        for owner, catalog in self.catalogs.items():
            if workspace in (None, owner[0]) and name == owner[1] and name in self.holds.values():
                targets["catalog", owner] = catalog.entries()

    def cancel(self, action, workspace, name):
        self.queue.pop((action, workspace, name), None)

    def carry_out(self, now):
        for (action, _, _), targets in self.queue.items():
            for (kind, place), target in list(targets.items()):
                if kind == "catalog" and place[1] not in self.holds.values():
                    self.catalogs[place].remove(targets.pop((kind, place)))
                elif kind == "session" and not ((session := self.living(target)) and self.is_held(session)):
                    self.end(targets.pop((kind, place)), now, action == "delete-worktree")

    def drop_archive(self, life):
        self.archives = [archive for archive in self.archives if archive.life != life]

    def drop_tombstone(self, life):
        self.tombstones = {place: each for place, each in self.tombstones.items() if each.life != life}

    def place_hold(self, id, target):
        self.holds[id] = target

    def release_hold(self, id):
        del self.holds[id]

    def set_retention(self, workspace, idle):
        rules = self.idle_rules | {workspace: idle}
        self.idle_rules = {name: seconds for name, seconds in rules.items() if seconds}

    def is_idle(self, session, now):
        idle = self.idle_rules.get(session.workspace) or self.idle_rules.get(None)
        return bool(idle) and now >= session.updated + idle

    def own_session(self, owner, name):
        """The live session of that name, if it is the subject's."""
        session = self.sessions.get((owner[0], name))
        return session if session and session.subject == owner[1] else None

    def prune(self, owner, name, instance):
        catalog, session = self.catalogs[owner], self.own_session(owner, name)
        had_snapshot = catalog.copies.pop((name, instance), None)
        if session and session.worktree == instance and session.projection:
            had_snapshot, session.projection = True, None
        if had_snapshot:
            catalog.admissions.pop((name, instance), None)

    def delete_worktree(self, workspace, instance, now):
        self.worktrees[workspace, instance] = "deleted"
        for session in list(self.sessions.values()):
            if (session.workspace, session.worktree) == (workspace, instance) and not self.is_held(session):
                self.end(session.life, now, leaves_tombstone=True)
        for catalog in (each for owner, each in self.catalogs.items() if owner[0] == workspace):
            catalog.routes.discard(instance)
            for entries in catalog.copies, catalog.admissions:
                for key in [key for key in entries if key[1] == instance]:
                    del entries[key]

    def roll_back(self, life, key, id):
        session = self.living(life)
        if not (session and key in session.imports and session.imports[key].id == id):
            return
        require(not self.is_held(session), LegalHold)
        undone = session.imports.pop(key)
        added = {event.data for event in session.events if event.source == id}
        for event in session.events:
            if event.source == id:
                event.role, event.data = "system", None
        for data in added - {event.data for event in session.events}:
            if session.payloads[data].is_imported and not session.payloads[data].revoked:
                session.forget(data)
        covered = max((checkpoint.revision.source for checkpoint in session.checkpoints), default=0)
        while len(session.events) > covered and session.events[-1].data is None:
            session.events.pop()
        unused = Session(*session.place, session.subject, life, session.updated, session.principal)
        unused.projected_at = session.projected_at
        if undone.made_session and session == unused:
            del self.sessions[session.place]
