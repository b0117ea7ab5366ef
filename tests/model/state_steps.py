"""Records, journals, commands, imports and the host's state."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from casstore import (
    CheckpointConflict,
    CommandConflict,
    CommandFailed,
    CommandPending,
    CommandUnknown,
    EventConflict,
    HistoryBoundary,
    ImportRecord,
    JournalEvent,
    Message,
    RecordConflict,
    ValidationError,
)
from tests.model.machine import PICKS, SELDOM, Machine, choose
from tests.model.session import Command, Document, Import, Stream, require
from tests.model.texts import LABELS, TEXTS, VALUES
from tests.model.world import World

GROUPS = st.sampled_from(["plan", ("thread", 1)])
NAMES = st.tuples(GROUPS, st.sampled_from(["a", "b", ("step", 2)]))
STREAMS = st.sampled_from(["main", "main", "side"])
EVENTS = st.lists(st.tuples(st.sampled_from(["", "", "e1", "e2"]), TEXTS), max_size=4)
COMMANDS = st.tuples(st.sampled_from(["c1", "c2", "c3"]), st.sampled_from(["ask", "ask", "ask", "other"]))


class StateSteps(Machine):
    @rule(
        who=PICKS,
        put=st.dictionaries(NAMES, VALUES, min_size=1, max_size=3),
        add=st.dictionaries(NAMES, VALUES, max_size=2),
        delete=st.lists(NAMES, max_size=2),
        clear=st.lists(GROUPS, max_size=1),
        guard=st.none() | st.tuples(st.sampled_from(["present", "absent"]), NAMES),
    )
    def write_records(self, who, put, add, delete, clear, guard):
        session, chat = self.visit(who)
        changes = {"delete": delete, "clear": clear} | ({guard[0]: [guard[1]]} if guard else {})
        for argument, values in ("put", put), ("add", add):
            changes[argument] = [(*name, value.given) for name, value in values.items()]
        with self.doing(lambda: chat.records.write(**changes)):
            require(not guard or (guard[1] in session.records) == (guard[0] == "present"), RecordConflict)
            kept = {
                name: each
                for name, each in session.records.items()
                if name not in delete and name[0] not in clear
            }
            session.records = kept | {name: Document(value.stored) for name, value in put.items()}
            for name, value in add.items():
                session.records.setdefault(name, Document(value.stored))
            self.written(session)

    @rule(who=PICKS, name=NAMES, limit=st.integers(1, 3), deletes=st.booleans())
    def read_and_delete_a_record(self, who, name, limit, deletes):
        session, chat = self.visit(who)
        assert chat.records.get(*name) == session.records.get(name, Document()).value
        keys = [key for group, key in session.records if group == name[0]]
        assert [key for key, _ in chat.records.scan(name[0], reverse=True, limit=limit)] == keys[::-1][:limit]
        if deletes and session.records.pop(name, None):
            chat.records.write(delete=[name])
            self.written(session)

    @rule(who=PICKS, name=STREAMS, events=EVENTS, checkpoint=st.none() | TEXTS)
    def append(self, who, name, events, checkpoint):
        session, chat = self.visit(who)
        batch = [JournalEvent(type="note", payload={"text": text.given}, event_id=id) for id, text in events]
        state = checkpoint and {"state": checkpoint.given}
        with self.doing(lambda: chat.journal(name).append(batch, state)) as stored:
            if not (events or checkpoint):
                return
            stream, sequences = session.streams.setdefault(name, Stream()), []
            for number, (id, text) in enumerate(events):
                payload = Document({"text": text.stored})
                known = [
                    (sequence, event[1]) for sequence, event in stream.numbered() if id and event[0] == id
                ]
                if known:
                    require(known[0][1] == payload, EventConflict)
                else:
                    stream.events.append((id or (stored and stored[number].event_id), payload))
                sequences.append(known[0][0] if known else stream.head)
            assert [event.sequence for event in stored] == sequences
            if checkpoint and (as_of := max(sequences, default=stream.head)) >= stream.checkpoint_sequence:
                stream.checkpoint.value, stream.checkpoint_sequence = {"state": checkpoint.stored}, as_of
            self.written(session)

    @rule(who=PICKS, name=STREAMS, before=st.integers(0, 8))
    def trim(self, who, name, before):
        session, chat = self.visit(who)
        stream = session.streams.get(name, Stream())
        count = sum(sequence < before for sequence, _ in stream.numbered())
        assert chat.journal(name).trim(before) == count
        if count:
            stream.events, stream.trimmed = stream.events[count:], stream.trimmed + count
            self.written(session)

    @rule(who=PICKS, name=STREAMS, after=st.integers(0, 6), limit=st.integers(1, 3))
    def query(self, who, name, after, limit):
        session, chat = self.visit(who)
        stream, journal = session.streams.get(name, Stream()), chat.journal(name)
        later = [sequence for sequence, _ in stream.numbered() if sequence > after]
        with self.doing(lambda: journal.query(after, limit=limit)) as page:
            require(not 0 < after < stream.trimmed, HistoryBoundary)
            assert [event.sequence for event in page.events] == (later[:limit] if after else later[-limit:])
            assert (page.has_more, page.head_sequence) == (len(later) > limit, stream.head)
        with self.doing(lambda: list(journal.follow(after, timeout=0))) as events:
            require(stream.trimmed <= after <= stream.head, HistoryBoundary)
            assert [event.sequence for event in events] == later

    def admitted(self, session, id, fingerprint):
        """The command, and whether it is new."""
        is_new = id not in session.commands
        command = session.commands.setdefault(id, Command(fingerprint, self.now))
        require(command.fingerprint == fingerprint, CommandConflict)
        self.written(session)
        return command, is_new

    @rule(who=PICKS, named=COMMANDS)
    def begin(self, who, named):
        session, chat = self.visit(who)
        with self.doing(lambda: chat.commands("run").begin(*named)) as answer:
            command, is_new = self.admitted(session, *named)
            assert (answer[0].status, answer[1]) == (command.status, is_new)

    @rule(who=PICKS, named=COMMANDS, result=VALUES, fails=SELDOM)
    def complete(self, who, named, result, fails):
        session, chat = self.visit(who)
        outcome = {"error": result.text.given} if fails else {"result": result.given}
        with self.doing(lambda: chat.commands("run").complete(*named, **outcome)):
            require(named[0] in session.commands, ValidationError)
            command, _ = self.admitted(session, *named)
            if command.status in ("pending", "unknown") and fails:
                command.status, command.error.value = "failed", result.text.stored
            elif command.status in ("pending", "unknown"):
                command.status, command.result.value = "completed", result.stored

    @rule(who=PICKS, named=COMMANDS, result=VALUES)
    def run(self, who, named, result):
        session, chat = self.visit(who)
        if (known := session.commands.get(named[0])) and known.fingerprint == named[1]:
            self.written(session)  # A repeat counts as use, whatever it raises.
        with self.doing(lambda: chat.commands("run").run(*named, lambda: result.given)) as answer:
            command, is_new = self.admitted(session, *named)
            if is_new:
                command.status, command.result.value = "completed", result.stored
            errors = {"pending": CommandPending, "unknown": CommandUnknown, "failed": CommandFailed}
            require(command.status == "completed", errors.get(command.status))
            assert answer == command.result.value

    @rule(max_age=st.sampled_from([0, 5, 3600]))
    def reconcile_commands(self, max_age):
        commands = (each for session in self.world.sessions.values() for each in session.commands.values())
        overdue = [each for each in commands if each.status == "pending" and each.time + max_age <= self.now]
        assert self.store.admin.reconcile_commands(max_age) == len(overdue)
        for command in overdue:
            command.status = "unknown"

    @rule(
        who=PICKS,
        key=st.sampled_from(["i1", "i2", "i3"]),
        texts=st.lists(TEXTS, min_size=1, max_size=3),
        about=LABELS,
    )
    def import_records(self, who, key, texts, about):
        session, chat = self.visit(who)
        role = "user" if len(texts) % 2 else "assistant"
        records = [
            ImportRecord(key, {"body": Message(role, each.given), "about": f"re: {about.given}"})
            for each in texts
        ]
        contents = [about.stored, *(text.stored for text in texts)]
        with self.doing(lambda: chat.import_records(records, key=key, again=True)) as report:
            if key in session.imports:
                require(session.imports[key].contents == contents, CheckpointConflict)
                return
            id = next(self.numbers)
            for text in texts:
                session.say(role, text.stored.encode(), "text", self.now, source=id)
            if role == "user" and (said := [at for at, text in enumerate(texts) if text.given.strip()]):
                session.note_opening(len(session.events) - len(texts) + said[0])
            outline, is_first = Document(f"re: {about.stored}"), not self.exists(session)
            session.imports[key] = Import(id, contents, len(session.events), outline, is_first)
            self.written(session)
            assert report.imported == len(texts)
            assert chat.import_records(records, key=key) == report

    @rule(who=PICKS, which=PICKS, dry_run=SELDOM)
    def roll_back(self, who, which, dry_run):
        session, chat = self.visit(who)
        if report := choose(chat.imports(), which):
            key = report.rollback.idempotency_key
            with self.doing(lambda: chat.rollback_import(report.rollback, dry_run=dry_run), dry_run):
                self.erase_in_model(World.roll_back, session.life, key, session.imports[key].id)

    @rule(text=TEXTS)
    def update_host_state(self, text):
        note = f"{next(self.numbers)} "
        self.store.state.update(lambda document: document | {"note": note + text.given})
        self.world.host_note.value = note + text.stored
        self.world.host_revision += 1
