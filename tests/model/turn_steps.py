"""Commits, the contract's requests, and moves through a session's history."""

import json

from hypothesis import strategies as st
from hypothesis.stateful import rule

from casstore import (
    BindingRevision,
    CheckpointConflict,
    Message,
    PromptBudgetExceeded,
    Revision,
    StaleBinding,
    StaleRevision,
    SummaryUnavailable,
)
from casstore import contract as c
from tests.model.comparing import UNBOUND, same_document
from tests.model.machine import PICKS, SELDOM, Machine, choose
from tests.model.session import Checkpoint, Document, require
from tests.model.texts import LABELS, RETENTIONS, TEXTS, VALUES, as_bytes

BINDINGS = st.builds(BindingRevision, st.just("provider"), st.just("model"), st.integers(1, 2))
MESSAGES = st.lists(st.tuples(st.sampled_from(["user", "tool"]), VALUES, RETENTIONS), max_size=3)
OPERATION_IDS = st.sampled_from([None, None, "op-1", "op-2"])


class TurnSteps(Machine):
    def moved(self, session, context=None, summary=None, operation_id=None):
        """Call this once the move's events are in the model."""
        session.moves += 1
        if context is not None:
            session.active = len(session.checkpoints)
            documents = Document(context), Document(summary)
            session.checkpoints.append(Checkpoint(session.revision, *documents, operation_id))
        session.past.append((session.revision, session.active, session.binding))
        self.written(session)
        return session.revision

    @rule(
        who=PICKS,
        messages=MESSAGES,
        text=st.none() | TEXTS,
        shape=st.sampled_from(["text", "grown", "chat"]),
        summary=LABELS,
        id=OPERATION_IDS,
        binding=st.none() | BINDINGS,
        is_stale=SELDOM,
    )
    def commit(self, who, messages, text, shape, summary, id, binding, is_stale):
        session, chat = self.visit(who)
        before = session.context + "\n" if shape == "grown" and isinstance(session.context, str) else ""
        given = context = None
        if text and shape == "chat":
            given = json.dumps([{"role": "user", "content": text.given}])
            context = [{"role": "user", "content": text.stored}]
        elif text:
            given, context = before + text.given, before + text.stored
        options = {"operation_id": id, "binding": binding, "summary": (text and summary.given) or None}
        turn = [Message(role, value.given, retention=retention) for role, value, retention in messages]
        said = [(role, as_bytes(value.stored), retention) for role, value, retention in messages]
        content = said, context, options["summary"] and summary.stored, binding
        expected = Revision(99, 99, 0) if is_stale else None

        with self.doing(lambda: chat.commit(turn, given, expected=expected, **options)) as revision:
            if id in session.operations:
                require(session.operations[id][0] in (content, None), CheckpointConflict)
                self.written(session)
                assert revision == session.operations[id][1]
                return
            require(not is_stale, StaleRevision)
            require(None in (binding, session.binding) or binding == session.binding, StaleBinding)
            session.binding = session.binding or binding
            for role, value, retention in messages:
                session.say(role, as_bytes(value.stored), value.form, self.now, retention)
            assert self.moved(session, context, summary.stored or None, id) == revision
            if id:
                session.operations[id] = content, revision
                assert chat.commit(turn, given, **options) == revision

    @rule(who=PICKS, which=PICKS, retention=RETENTIONS)
    def commit_a_ref(self, who, which, retention):
        session, chat = self.visit(who)
        if (data := choose(session.payloads, which)) is not None:
            revision = chat.commit([Message("tool", chat.stat(session.ref(data)).ref, retention=retention)])
            session.say("tool", data, "ref", self.now, retention)
            assert self.moved(session) == revision

    @rule(who=PICKS, first=TEXTS, second=TEXTS)
    def race_for_the_context(self, who, first, second):
        session, winner = self.visit(who)
        loser = self.handle(session)
        assert winner.commit([], first.given) == self.moved(session, first.stored)
        with self.doing(lambda: loser.commit([Message("user", second.given)], second.given)):
            require(False, StaleRevision)

    @rule(who=PICKS, said=TEXTS, context=TEXTS, binding=BINDINGS)
    def apply_a_commit(self, who, said, context, binding):
        session, chat = self.visit(who)
        at, id, data = session.revision, f"request-{next(self.numbers)}", said.given.encode()
        ref = c.content_ref(chat.principal, c.digest(data), len(data))
        position = c.SourceID(session.id, at.source + 1)
        event = c.SourceEvent(position, "message", "user", "", ref.ref, "host", "sanitized", len(data))
        span, after = (
            c.SourceRange(position, position),
            Revision(at.session + 1, at.durable + 1, at.source + 1),
        )
        name, active = c.CheckpointID(session.id, span, "structural", 1, "", id), context.given.encode()
        checkpoint = c.CheckpointRecord(name, after, binding, span, active, None, after.session, True)
        request = c.new_commit_request(
            *(
                chat.principal,
                session.id,
                at,
                session.binding or UNBOUND,
                [event],
                checkpoint,
                active,
                binding,
            ),
            after.session,
            payloads=[c.PayloadRecord(ref, "session", data=data)],
            worktree_instance=session.worktree or c.WorktreeInstance(),
        )
        applied, stored = chat.apply(request), said.stored.encode()
        session.binding = binding
        session.say("user", stored, "text", self.now)
        assert applied.revision == self.moved(session, context.stored)
        assert applied.refs == ({} if stored == data else {ref.ref: session.ref(stored)})
        assert chat.apply(request) == applied

    @rule(who=PICKS, which=PICKS, binding=BINDINGS)
    def apply_an_advance(self, who, which, binding):
        session, chat = self.visit(who)
        at, index = session.revision, choose(range(len(session.checkpoints)), which)
        request = c.AdvanceRequest(
            *(f"request-{next(self.numbers)}", chat.principal, session.id, at, session.binding or UNBOUND),
            *(at.session + 1, at.durable + 1, at.source, binding),
            active_checkpoint_id="" if index is None else chat.history.list()[index].key,
            reason="switch",
            worktree_instance=session.worktree or c.WorktreeInstance(),
        )
        session.active, session.binding = index, binding
        assert chat.apply(request).revision == self.moved(session)

    @rule(who=PICKS, which=PICKS)
    def switch_or_clear(self, who, which):
        session, chat = self.visit(who)
        index = session.active = choose([None, *range(len(session.checkpoints))], which)
        history = chat.history
        assert (
            history.clear() if index is None else history.switch(history.list()[index].key)
        ) == self.moved(session)

    @rule(who=PICKS, binding=BINDINGS)
    def rebind(self, who, binding):
        session, chat = self.visit(who)
        session.binding = binding
        assert chat.history.rebind(binding) == self.moved(session)

    @rule(who=PICKS, title=LABELS)
    def set_title(self, who, title):
        session, chat = self.visit(who)
        chat.set_title(title.given)
        session.title.value = title.stored
        self.written(session)

    @rule(who=PICKS, count=st.integers(1, 5))
    def resume(self, who, count):
        session, chat = self.visit(who)
        sequences = list(range(1, len(session.events) + 1))
        assert [message.sequence for message in chat.messages(last=count)] == sequences[-count:]
        assert [(event.payload_ref, event.size) for event in chat.events(count, count + 2)] == [
            ("", 0) if event.data is None else (session.ref(event.data), len(event.data))
            for event in session.events[count - 1 : count + 2]
        ]
        with self.doing(lambda: chat.context(max_bytes=400)) as context:
            require(len(as_bytes(session.context) or b"") <= 400, PromptBudgetExceeded)
            assert same_document(context, session.context)
        with self.doing(chat.history.summary) as summary:
            require(session.context and session.checkpoints[session.active].summary.value, SummaryUnavailable)
            assert summary.decode() == session.checkpoints[session.active].summary.value
