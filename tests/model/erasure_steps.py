"""Erasures, the holds that stop them, and retention as time passes."""

from contextlib import suppress

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule

from casstore import LegalHold, PayloadRevoked, SessionNotFound, SessionTombstoned, SubjectNotFound
from tests.exports.support import values_in
from tests.forensics import recover
from tests.model.comparing import SUBJECTS, WORKSPACES
from tests.model.machine import PICKS, SELDOM, Machine, choose
from tests.model.owner_steps import assert_shut_out
from tests.model.session import require
from tests.model.texts import MISSED_SECRETS, PHRASES, as_bytes
from tests.model.world import YEAR, World
from tests.support import DAY, VAULT_KEY

ANY_WORKSPACE = st.sampled_from([None, *WORKSPACES])
LONG_LINES = PHRASES["many"].encode().splitlines()[1::50]
SECRETS = st.sampled_from(MISSED_SECRETS)


def sessions_in(items):
    return {(item.workspace_id, item.session_id) for item in items if item.kind == "session"}


class ErasureSteps(Machine):
    def check_receipt(self, receipt, dry_run):
        assert receipt.verify(self.store.admin.public_key) != dry_run
        assert receipt.complete == (not receipt.held and not receipt.retained)

    @rule(who=PICKS, picks=st.lists(PICKS, min_size=1, max_size=2), dry_run=SELDOM)
    def revoke(self, who, picks, dry_run):
        session, chat = self.visit(who)
        if not session.payloads:
            return
        contents = [choose(session.payloads, pick) for pick in picks]
        live = [data for data in dict.fromkeys(map(session.latest, contents)) if data in session.readable()]
        files = [chat.open(session.ref(data)) for data in live]
        with self.doing(
            lambda: chat.revoke(*map(session.ref, contents), dry_run=dry_run), dry_run
        ) as receipt:
            # A backup may have a payload as it was before it was cleaned.
            originals = [data for data in session.payloads if session.latest(data) in live]
            self.erase_in_model(World.revoke, session.life, [*live, *originals])
            self.check_receipt(receipt, dry_run)
            assert sum(item.size for item in receipt.erased[:1]) == sum(map(len, live))
            if live and receipt.complete and not dry_run:
                chat.export(bag := next(self.paths))
                left = b"".join(path.read_bytes() for path in bag.rglob("*.*"))
                assert not [
                    line for line in LONG_LINES if line in left and any(line in data for data in live)
                ]
            for file in () if dry_run else files:
                with pytest.raises(PayloadRevoked):
                    file.read()

    @rule(who=PICKS, secret=SECRETS, dry_run=SELDOM)
    def scrub(self, who, secret, dry_run):
        session, chat = self.visit(who)
        with self.doing(lambda: chat.scrub(secret, dry_run=dry_run), dry_run) as receipt:
            require(not self.world.is_held(session), LegalHold)
            self.erase_in_model(World.scrub, secret, session.place)
            self.check_receipt(receipt, dry_run)
            if self.exists(session) and not dry_run:  # An export also has what a past hold retained.
                chat.export(bag := next(self.paths))
                assert not [path for path in bag.rglob("*.*") if secret.encode() in path.read_bytes()]

    @rule(secret=SECRETS, dry_run=SELDOM)
    def scrub_everywhere(self, secret, dry_run):
        with self.doing(lambda: self.store.admin.scrub(secret, dry_run=dry_run), dry_run) as receipt:
            self.erase_in_model(World.scrub, secret)
            if not dry_run:
                self.scrubbed[self.store.admin.audit()[-1].detail["run"]] = secret
            self.check_receipt(receipt, dry_run)
        self.compare()

    @rule(who=PICKS, deletes=st.booleans(), dry_run=SELDOM)
    def erase_or_delete(self, who, deletes, dry_run):
        session, chat = self.visit(who)
        with self.doing(
            lambda: (chat.delete if deletes else chat.erase)(dry_run=dry_run), dry_run
        ) as receipt:
            require(self.exists(session) or not deletes, SessionNotFound)
            doomed = {session.place} & self.world.sessions.keys()
            self.erase_in_model(World.end, session.life, self.now, deletes)
            self.check_receipt(receipt, dry_run)
            assert sessions_in(receipt.erased) == doomed
            assert bool(receipt.retained) == any(each.life == session.life for each in self.world.archives)
            if deletes and not dry_run:
                assert_shut_out(chat, SessionTombstoned)
                assert chat.delete() == receipt

    @rule(subject=st.sampled_from(SUBJECTS), workspace=ANY_WORKSPACE, dry_run=SELDOM)
    def erase_subject(self, subject, workspace, dry_run):
        world, owners = self.world, [(name, subject) for name in WORKSPACES if workspace in (None, name)]
        sessions = [each for each in world.sessions.values() if (each.workspace, each.subject) in owners]
        is_known = (
            sessions
            or any((each.workspace, each.subject) in owners for each in world.archives)
            or any(world.catalogs[owner].holds_something() for owner in owners)
        )

        def erase():
            with suppress(
                *[] if is_known else [SubjectNotFound]
            ):  # A catalog that was emptied may still count.
                return self.store.admin.erase_subject(subject, workspace=workspace, dry_run=dry_run)

        with self.doing(erase, dry_run) as receipt:
            if receipt is None:
                return
            held = {each.place for each in sessions if world.is_held(each)}
            assert sessions_in(receipt.held) == held
            assert sessions_in(receipt.erased) == {each.place for each in sessions} - held
            self.check_receipt(receipt, dry_run)
            for session in sessions:
                if session.place not in held:
                    self.erase_in_model(World.end, session.life, self.now, False)
            for owner in () if subject in world.holds.values() else owners:
                self.erase_in_model(World.erase_catalog, owner)
            if receipt.held:
                self.erase_in_model(World.enqueue, receipt.action, workspace, subject)
        self.compare()

    @rule(who=PICKS, of_subject=SELDOM)
    def hold(self, who, of_subject):
        session, _ = self.visit(who)
        named = (
            {"subject": session.subject}
            if of_subject
            else {"session": session.id, "workspace": session.workspace}
        )
        with self.doing(lambda: self.store.admin.hold(**named, reason="a claim")) as hold:
            has_archive = any(each.place == session.place for each in self.world.archives)
            require(of_subject or self.exists(session) or has_archive, SessionNotFound)
            self.erase_in_model(World.place_hold, hold.id, session.subject if of_subject else session.place)

    @rule(who=PICKS)
    def delete_under_a_hold(self, who):
        """The host's deletions succeed, and not even a sweep takes the old values from an export."""
        session, chat = self.visit(who)
        if not (session.records and self.world.is_held(session)):
            return
        old = {as_bytes(each.value) for each in (session.title, *session.records.values()) if each.value}
        chat.records.write(clear=chat.records.groups())
        chat.set_title("")
        session.records, session.title.value = {}, ""
        self.written(session)
        self.wait_and_sweep(0, dry_run=False)
        chat.export(bag := next(self.paths))
        retained = values_in(next(bag.rglob("retained.json")), "content")
        assert old <= {data.strip(b'"') for data in retained}  # A JSON value that was revoked is a string.

    @rule(keeps_one=SELDOM)
    def release_holds(self, keeps_one):
        for id in list(self.world.holds)[keeps_one:]:
            self.store.admin.release_hold(id)
            self.erase_in_model(World.release_hold, id)

    @rule(idle=st.sampled_from([None, 100, 30 * DAY]), workspace=ANY_WORKSPACE)
    def set_retention(self, idle, workspace):
        self.store.admin.set_retention(idle, workspace)
        self.erase_in_model(World.set_retention, workspace, idle)

    @rule(seconds=st.sampled_from([0, 0, 98, 119, 31 * DAY, YEAR - 2]), dry_run=SELDOM)
    def wait_and_sweep(self, seconds, dry_run):
        self.clock.now += seconds
        world, last = self.world, max((entry.sequence for entry in self.store.admin.audit()), default=0)
        with self.doing(lambda: self.store.admin.sweep(dry_run=dry_run), dry_run) as receipt:
            for run in {
                each.detail["run"] for each in self.store.admin.audit(last) if each.action == "scrub"
            }:
                self.erase_in_model(World.scrub_again, self.scrubbed[run])
            before = dict(world.sessions)
            self.erase_in_model(World.carry_out, self.now)
            queued = before.keys() - world.sessions.keys()
            for remains, drop in (
                (world.archives, World.drop_archive),
                (world.tombstones.values(), World.drop_tombstone),
            ):
                for each in list(remains):
                    if self.now >= each.updated + YEAR and not world.is_held(each):
                        self.erase_in_model(drop, each.life)
            idle = [each for each in world.sessions.values() if world.is_idle(each, self.now)]
            assert sessions_in(receipt.held) == {each.place for each in idle if world.is_held(each)}
            assert sessions_in(receipt.erased) == queued | {
                each.place for each in idle if not world.is_held(each)
            }
            for session in idle:
                if not world.is_held(session):
                    self.erase_in_model(World.end, session.life, self.now, False)
        self.compare()

    def finish(self):
        """Whatever came before, what is erased now cannot be found with the store's files and its key."""
        super().finish()
        self.release_holds(keeps_one=False)
        for secret in MISSED_SECRETS:
            self.scrub_everywhere(secret, dry_run=False)
        found = recover(self.location, key=self.key, vault_key=VAULT_KEY)
        assert not [secret for secret in MISSED_SECRETS if secret in found]

        for subject in SUBJECTS:
            self.erase_subject(subject, None, dry_run=False)
        self.store.state.update(lambda document: {})
        self.clock.now += YEAR
        self.store.admin.sweep()
        assert self.store.admin.queued_erasures() == []
        found = recover(self.location, key=self.key, vault_key=VAULT_KEY)
        assert not [name for name, phrase in PHRASES.items() if phrase[:8] in found]
        assert self.store.admin.verify().problems == []
