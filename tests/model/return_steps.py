"""What must stay gone: an erasure whose hold is released, and an import that is run again."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from casstore import ImportRecord, Message
from tests.model.erasure_steps import ErasureSteps
from tests.model.machine import PICKS, SELDOM, choose
from tests.model.texts import LABELS, TEXTS
from tests.model.world import World


class ReturnSteps(ErasureSteps):
    @rule(who=PICKS, of_subject=st.booleans(), releases=st.booleans())
    def erase_under_a_hold(self, who, of_subject, releases):
        session, _ = self.visit(who)
        if not self.exists(session):
            return
        self.hold(who, of_subject)
        self.erase_subject(session.subject, None, dry_run=False)
        assert session.subject in [each.subject for each in self.store.admin.queued_erasures()]
        if releases:
            self.release_holds(keeps_one=False)
            self.wait_and_sweep(0, dry_run=False)
            assert not self.exists(session) and self.store.admin.queued_erasures() == []

    @rule(which=PICKS)
    def cancel_a_subjects_erasure(self, which):
        admin = self.store.admin
        if queued := choose(
            (each for each in admin.queued_erasures() if each.action == "erase-subject"), which
        ):
            admin.cancel_erasure(queued)
            self.erase_in_model(World.cancel, queued.action, queued.workspace, queued.subject)

    @rule(who=PICKS, text=TEXTS, about=LABELS, deletes=SELDOM)
    def erase_an_import(self, who, text, about, deletes):
        self.import_records(who, "i1", [text], about)
        self.erase_or_delete(who, deletes, dry_run=False)
        self.repeat_the_erased_imports()

    @rule()
    def repeat_the_erased_imports(self):
        world = self.world
        for place, source in sorted(world.erased_imports):
            session = world.sessions.get(place)
            if place in world.tombstones or (session and world.is_fenced(session)):
                continue
            chat = self.handle(session) if session else self.store.session(place[1], workspace=place[0])
            if session and source in session.imports:
                assert not chat.import_was_erased(source)
            else:
                assert chat.import_records([ImportRecord(source, Message("user", "back"))]).status == "erased"
