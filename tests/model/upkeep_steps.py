"""Steps that must change nothing that a host can see, and steps that carry data out and back in."""

import base64
import json
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

import casstore
from casstore import CheckpointConflict, SessionNotFound, WrongKey
from tests.model import comparing
from tests.model.erasure_steps import ErasureSteps
from tests.model.machine import PICKS, Backup
from tests.model.session import require
from tests.model.world import YEAR, World
from tests.support import VAULT_KEY


class UpkeepSteps(ErasureSteps):
    exported = None
    """The latest bag of one session, and that session as it was."""

    def reopen_at(self, location):
        self.store.close()
        self.location, self.store = location, self.open(location)
        self.compare()

    @rule()
    def reopen(self):
        self.reopen_at(self.location)

    @rule()
    def compact(self):
        self.store.admin.compact()
        self.compare()

    @rule(sweeps=st.booleans())
    def rotate_key(self, sweeps):
        """The sweep after a rotation re-keys every scope."""
        old, self.key = self.key, next(self.numbers).to_bytes(32)
        self.store.admin.rotate_key(self.key)
        with pytest.raises(WrongKey):
            casstore.open(self.location, key=old)
        if sweeps:
            self.wait_and_sweep(0, dry_run=False)
        self.reopen_at(self.location)

    @rule()
    def move(self):
        self.store.admin.copy(location := self.new_location())
        self.reopen_at(location)

    @precondition(lambda self: self.now > self.backup.time + 20)
    @rule()
    def back_up(self):
        self.store.admin.backup(path := next(self.paths))
        self.backup, self.erasures = Backup(path, self.key, self.now, deepcopy(self.world)), []

    def can_restore(self):
        """A year on, the audit records that a restore would need may have expired."""
        return self.now < self.backup.time + YEAR

    @precondition(can_restore)
    @rule()
    def restore(self):
        """Go back to the backup, less whatever was erased since."""
        backup, log, folder = self.backup, next(self.paths), next(self.paths)
        self.store.admin.erasure_log(log)
        secrets = [arguments[0] for method, arguments in self.erasures if method is World.scrub]
        casstore.restore(
            backup.path, folder, erasures=log, key=backup.key, vault_key=VAULT_KEY, secrets=secrets
        )
        backup.world.erased_imports |= self.world.erased_imports
        self.world, self.key = backup.world, backup.key
        for method, arguments in self.erasures:
            method(self.world, *arguments)
        with self.open(folder) as restored:
            restored.admin.copy(location := self.new_location())
        self.reopen_at(location)
        self.back_up()

    @rule(who=PICKS, suffix=st.sampled_from(["", ".zip"]))
    def export(self, who, suffix):
        session, chat = self.visit(who)
        path = next(self.paths).with_suffix(suffix)
        with self.doing(lambda: chat.export(path)) as report:
            require(self.exists(session), SessionNotFound)
            assert casstore.verify_export(path, self.store.admin.public_key).id == report.id
            self.exported = path, deepcopy(session)
            envelope = json.loads(chat.export(None, "json").records)
            assert [base64.b64decode(each.get("bytes", "")) for each in envelope["payloads"] or ()] == sorted(
                session.readable(), key=session.ref
            )

    @precondition(lambda self: self.exported)
    @rule(makes_way=st.booleans())
    def import_bag(self, makes_way):
        path, session = self.exported
        occupant = self.world.sessions.get(session.place)
        if makes_way and occupant in self.usable() and not self.world.is_held(occupant):
            self.handle(occupant).erase()
            self.erase_in_model(World.end, occupant.life, self.now, False)
        with self.doing(lambda: self.store.admin.import_bag(path)) as report:
            self.world.require_free(session.place, CheckpointConflict)
            assert report.changed_refs == {}
            self.written(self.arrived(session))

    def arrived(self, session):
        changes = {"principal": None, "worktree": None, "leased": None, "updated": self.now}
        session = replace(deepcopy(session), life=next(self.numbers), **changes)
        for record in session.exact_records().values():
            record.lose_secrets()
        return session

    @rule(who=PICKS)
    def export_a_subject_to_another_store(self, who):
        session, _ = self.visit(who)
        if not self.exists(session):
            return
        self.store.admin.export_subject(session.subject, path := next(self.paths))
        world = World()
        for place, each in self.world.sessions.items():
            if each.subject == session.subject:
                world.sessions[place] = self.arrived(each)
        with self.open(next(self.paths)) as other:
            other.admin.import_bag(path, public_key=self.store.admin.public_key)
            comparing.compare_listing(other, world)
            for (workspace, id), each in world.sessions.items():
                comparing.compare_session(other.session(id, workspace=workspace, subject=each.subject), each)
            for (workspace, subject), catalog in self.world.catalogs.items():
                for (name, tree), copy in catalog.copies.items():
                    if subject == session.subject and tree is None:
                        found = other.catalog(workspace=workspace, subject=subject).load(name)[0]
                        assert comparing.same_document(found, copy.value)
            assert other.admin.verify().problems == []

    def finish(self):
        """Every history ends with a revocation and a restore, which chance alone seldom brings together."""
        self.revoke(0, [0, 1], dry_run=False)
        self.compare()
        assert self.store.admin.verify().problems == []
        if self.can_restore():
            self.restore()
        super().finish()
