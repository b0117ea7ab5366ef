"""Who may use a session: claims, leases, readers and forks."""

from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from casstore import (
    CheckpointConflict,
    JournalEvent,
    Message,
    Principal,
    PrincipalMismatch,
    SessionLiveElsewhere,
    SessionNotFound,
    WorktreeDeleted,
)
from tests.model.machine import MAX_SESSIONS, OWNERS, PICKS, SELDOM, Machine, choose
from tests.model.session import require

LEASE_SECONDS = 120

has_room = precondition(lambda self: len(self.usable()) <= MAX_SESSIONS)


def assert_shut_out(chat, error):
    """Every kind of read, write and erasure is refused."""
    ref = "ctxp_" + "0" * 64
    for call in (
        lambda: chat.put("text"),
        lambda: chat.get(ref),
        lambda: chat.commit([Message("user", "text")]),
        lambda: chat.records.write(put=[("group", "key", 1)]),
        lambda: chat.records.scan("group"),
        lambda: chat.journal("stream").append([JournalEvent(type="note")]),
        lambda: chat.journal("stream").query(),
        lambda: chat.commands("run").begin("id", "fingerprint"),
        lambda: chat.fork("copy"),
        lambda: chat.export(None, "json"),
        lambda: chat.revoke(ref),
        lambda: chat.scrub("a secret"),
        *(chat.payloads, chat.writer, chat.context, chat.messages, chat.load, chat.reader, chat.imports),
        *(chat.history.list, chat.history.clear, chat.lease.renew, chat.lease.release),
    ):
        with pytest.raises(error):
            call()


class OwnerSteps(Machine):
    @has_room
    @rule(owner=OWNERS, in_worktree=st.booleans())
    def claim(self, owner, in_worktree):
        active = [
            tree
            for (name, tree), state in self.world.worktrees.items()
            if (name, state) == (owner[0], "active")
        ]
        session = self.new_session(*owner, worktree=choose(active, 0) if in_worktree else None)
        session.principal = Principal.mint(*session.place, session.subject)
        self.handle(session)
        self.written(session)

    @rule(who=PICKS, releases=SELDOM)
    def lease(self, who, releases):
        session, chat = self.visit(who)
        (chat.lease.release if releases else chat.lease.renew)()
        if not releases or session.leased is not None:
            self.written(session)
        session.leased = None if releases else self.now

    @rule(who=PICKS, renews=SELDOM)
    def reclaim(self, who, renews):
        if renews:
            self.lease(who, releases=False)
        session, former = self.visit(who)
        reader = former.reader() if self.exists(session) else None
        successor = Principal.mint(*session.place, session.subject)
        with self.doing(lambda: self.store.reclaim(successor)):
            require(self.exists(session), SessionNotFound)
            require(not session.worktree, WorktreeDeleted)
            require(
                session.leased is None or self.now >= session.leased + LEASE_SECONDS, SessionLiveElsewhere
            )
            session.principal, session.leased = successor, None
            self.written(session)
            assert_shut_out(former, PrincipalMismatch)
            with pytest.raises(PrincipalMismatch):
                reader.messages()

    @rule(who=PICKS)
    def intrude(self, who):
        session, _ = self.visit(who)
        if self.exists(session):
            error = WorktreeDeleted if session.worktree else PrincipalMismatch
            stranger = self.store.session(session.id, workspace=session.workspace, subject="mallory")
            assert_shut_out(stranger, error)
            for call in stranger.erase, stranger.delete, lambda: stranger.set_title("mine"):
                with pytest.raises(error):
                    call()
            with pytest.raises(error):
                self.store.claim(Principal.mint(*session.place, session.subject))

    @rule(who=PICKS, which=PICKS)
    def lend(self, who, which):
        session, chat = self.visit(who)
        if (lent := choose(session.readable(), which)) is not None:
            reader = self.store.reader(chat.reader([session.ref(lent)]).token)
            assert reader.get(session.ref(lent)) == lent
            assert [str(info.ref) for info in reader.payloads()] == [session.ref(lent)]
            assert self.store.reader(chat.reader().token).messages() == chat.messages()

    @has_room
    @rule(who=PICKS, which=st.none() | PICKS, collides=SELDOM)
    def fork(self, who, which, collides):
        parent, chat = self.visit(who)
        id = "chat-0" if collides else self.free_name(parent.workspace)
        index = None if which is None else choose(range(len(parent.checkpoints)), which)
        at = None if index is None else chat.history.list()[index].key
        with self.doing(lambda: chat.fork(id, at)) as fork:
            require(self.exists(parent), SessionNotFound)
            self.world.require_free((parent.workspace, id), CheckpointConflict)
            child = replace(deepcopy(parent), id=id, life=next(self.numbers), leased=None, projection=None)
            child.principal = parent.principal and fork.principal
            if index is not None:
                _rewind(child, parent.checkpoints[index].revision)
            self.written(child)
            for (action, _, _), targets in self.world.queue.items():
                if action == "erase-subject" and targets.get(("session", parent.place)) == parent.life:
                    targets["session", child.place] = child.life
            for data in child.readable():
                assert fork.get(parent.ref(data)) == data


def _rewind(session, at):
    """Later turns go, and with them the payloads that their messages brought."""
    firsts = {
        event.data: (sequence, event) for sequence, event in reversed(list(enumerate(session.events, 1)))
    }
    for data, (sequence, event) in firsts.items():
        if (
            data is not None
            and sequence > at.source
            and event.form != "ref"
            and session.payloads[data].time >= event.time
        ):
            session.forget(data)
    del session.events[at.source :], session.past[at.session :]
    session.moves, (_, session.active, session.binding) = at.session, session.past[-1]
    session.checkpoints = [each for each in session.checkpoints if each.revision.session <= at.session]
    session.operations = {
        id: done for id, done in session.operations.items() if done[1].session <= at.session
    }
    session.imports = {key: each for key, each in session.imports.items() if each.last <= at.source}
