"""What every step shares: the store beside its model, whom a step acts on, and the checks after it."""

import itertools
import sys
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant

import casstore
from tests.model import comparing, searching
from tests.model.comparing import SUBJECTS, WORKSPACES
from tests.model.session import Refused, Session
from tests.model.texts import CHUNK_BYTES
from tests.model.world import World
from tests.support import KEY, VAULT_KEY, Clock

MAX_SESSIONS = 3

PICKS = st.integers(0, 59)
"""Chooses among things whose number is known only when the step runs."""
SELDOM = st.sampled_from([False, False, False, True])
OWNERS = st.tuples(st.sampled_from(WORKSPACES), st.sampled_from(SUBJECTS))


def choose(options, pick):
    options = list(options)
    return options[pick % len(options)] if options else None


class Backup(NamedTuple):
    path: object
    key: bytes
    time: float
    world: World


class Machine(RuleBasedStateMachine):
    def __init__(self, new_location, folder):
        super().__init__()
        self.new_location = new_location
        self.paths = (folder / f"file-{number}" for number in itertools.count())
        self.numbers = itertools.count(1)
        self.clock, self.key, self.location = Clock(), KEY, new_location()
        self.store = self.open(self.location)
        self.world, self.compared = World(), World()
        self.backup = None
        self.scrubbed = {}
        """The text of each scrub of the whole store, by its run."""
        self.erasures = []
        """What a restore must repeat on the backup: each a method of `World`, and its arguments."""

    def open(self, location):
        limits = casstore.Limits(source_event_bytes=CHUNK_BYTES)
        return casstore.open(location, key=self.key, vault_key=VAULT_KEY, clock=self.clock, limits=limits)

    @property
    def now(self):
        return self.clock.now

    # Whom a step acts on

    def free_name(self, workspace):
        taken = self.world.sessions.keys() | self.world.tombstones.keys()
        return next(id for number in itertools.count() if (workspace, id := f"chat-{number}") not in taken)

    def usable(self):
        return [session for session in self.world.sessions.values() if not self.world.is_fenced(session)]

    def new_session(self, workspace, subject, **fields):
        return Session(workspace, self.free_name(workspace), subject, next(self.numbers), self.now, **fields)

    def visit(self, pick):
        """A session's model, and its owner's handle. Now and then it is one that was never written."""
        usable = self.usable()
        if not usable or (len(usable) < MAX_SESSIONS and pick >= 48):
            session = self.new_session(choose(WORKSPACES, pick % 5 == 4), choose(SUBJECTS, pick % 3 == 2))
        else:
            session = choose(usable, pick)
        return session, self.handle(session)

    def handle(self, session):
        if session.principal:
            return self.store.claim(session.principal, worktree=session.worktree)
        return self.store.session(session.id, workspace=session.workspace, subject=session.subject)

    def exists(self, session):
        return session.place in self.world.sessions

    # Changing the model

    def written(self, session):
        self.world.sessions[session.place] = session
        session.updated = self.now

    def erase_in_model(self, method, *arguments):
        method(self.world, *arguments)
        self.erasures.append((method, arguments))

    @contextmanager
    def doing(self, call, dry_run=False):
        """Make a call and give its result. The block does the same to the model, or raises `Refused`."""
        before = deepcopy(self.world), list(self.erasures)
        result = error = None
        try:
            result = call()
        except casstore.CasstoreError as raised:
            error = raised
        try:
            yield result
        except Refused as refusal:
            if not isinstance(error, refusal.args[0]):
                raise AssertionError(f"expected {refusal.args[0]}, and got {error or result!r}") from error
            self.world, self.erasures = before
            return
        except Exception:
            if error is None:
                raise
        if error is not None:
            raise error
        if dry_run:
            self.world, self.erasures = before

    # Checking

    @invariant()
    def agrees_with_the_model(self):
        """Reads whatever the step should have changed. Time passes between steps."""
        self.compare(self.compared)
        self.clock.now += 1

    def compare(self, known=None):
        """Sessions that are as in `known` are left out."""
        world, store = self.world, self.store
        comparing.compare_listing(store, world)
        comparing.compare_governance(store, world)
        changed = [each for each in world.sessions.values() if not known or known.living(each.life) != each]
        for session in changed:
            is_fenced = world.is_fenced(session)
            if is_fenced and any(each.place == session.place for each in world.archives):
                continue  # Only an admin can open it, and an admin sees those archives mixed in with it.
            chat = store.admin.session(session.id, session.workspace) if is_fenced else self.handle(session)
            comparing.compare_session(chat, session)
            searching.compare_session(chat, session)
        if changed or not known or known.sessions.keys() != world.sessions.keys():
            searching.compare_store(store, world)
        for owner in itertools.product(WORKSPACES, SUBJECTS):
            is_affected = any((each.workspace, each.subject) == owner for each in changed)
            if not known or is_affected or known.catalogs[owner] != world.catalogs[owner]:
                comparing.compare_catalog(store, world, owner)
        if not known or (known.archives, known.tombstones) != (world.archives, world.tombstones):
            comparing.compare_remains(store, world)
        self.compared = deepcopy(world)

    def teardown(self):
        try:
            if sys.exception() is None:  # Otherwise a step has failed, and that is the error to show.
                self.finish()
        finally:
            self.store.close()

    def finish(self):
        self.compare()
        assert self.store.admin.verify().problems == []
