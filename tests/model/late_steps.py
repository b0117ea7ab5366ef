"""Writers that read a session's state, and try to write it back after the session has gone."""

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from casstore import Message, PrincipalMismatch, SessionTombstoned, StaleState, WorktreeDeleted
from tests.model.machine import PICKS, Machine


class LateSteps(Machine):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.readers = []
        """Each reader's store, its handle, and the life of the session that it read."""

    def late_readers(self):
        return [
            chat for store, chat, life in self.readers if store is self.store and not self.world.living(life)
        ]

    @rule(who=PICKS)
    def read_for_later(self, who):
        session, chat = self.visit(who)
        if self.exists(session):
            chat.records.scan("plan")
            self.readers.append((self.store, chat, session.life))

    @precondition(lambda self: self.late_readers())
    @rule(way=st.sampled_from(["turn", "context", "record", "journal"]))
    def write_back_after_an_erasure(self, way):
        """The model does not change, so the comparison that follows shows that nothing was written."""
        for chat in self.late_readers():
            with pytest.raises((StaleState, SessionTombstoned, PrincipalMismatch, WorktreeDeleted)):
                match way:
                    case "turn" | "context":
                        chat.commit([Message("user", "as before")], "as before" if way == "context" else None)
                    case "record":
                        chat.records.write(put=[("plan", "a", "as before")])
                    case "journal":
                        chat.journal("main").append([], {"state": "as before"})
