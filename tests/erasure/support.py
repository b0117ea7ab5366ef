"""Sessions that hold a text in every kind of place, and each kind of erasure as a case."""

import json
from collections.abc import Callable
from typing import NamedTuple

from casstore import ImportRecord, JournalEvent, Message, Principal, WorktreeInstance
from tests.support import DAY, prose

MARKER = "zq-marker-7731"
TEXT = f"The patient {MARKER} was seen on Monday, and sent home."
TREE = WorktreeInstance("feature", "one")


def chat_of(store, id="chat-1"):
    return store.session(id, workspace="acme", subject="alice")


def catalog_of(store):
    return store.catalog(workspace="acme", subject="alice")


def long(text, seed=0):
    """Enough for a tree of chunks, with the text in several."""
    return "\n".join(f"{prose(5000, seed + part).decode()}\n{text}" for part in range(4))


def quote_everywhere(store, chat, text):
    """In every kind of content but payloads."""
    chat.commit([], json.dumps([{"role": "tool", "content": long(text)}]), summary={"gist": text})
    chat.set_title(text)
    chat.put("an unrelated payload", name=text)
    chat.records.write(put=[("notes", "text", f"see {text}"), ("notes", "json", {"a": [text]})])
    events = [JournalEvent("note", {"n": 1}), JournalEvent("note", {"text": text}), JournalEvent("note", 3)]
    chat.journal("run").append(events, checkpoint={"last": text})
    chat.commands("run").run("one", "f", lambda: {"output": text})
    chat.commands("run").begin("two", "f")
    chat.commands("run").complete("two", "f", error=f"failed on {text}")
    chat.import_records([ImportRecord("log", {"note": text, "body": Message("user", "hello")})])
    catalog_of(store).save(chat.id, [text], session_id=chat.id)


def read_everywhere(chat):
    """Whatever `quote_everywhere` wrote, but for the projection, which the active context hides."""
    return {
        "context": json.loads(chat.context()),
        "summary": json.loads(chat.load().active.summary_metadata),
        "title": chat.info().title,
        "names": [info.name for info in chat.payloads() if info.name],
        "records": chat.records.scan("notes"),
        "events": [event.payload for event in chat.journal("run").query().events],
        "checkpoint": chat.journal("run").checkpoint().state,
        "commands": [(each.result, each.error) for each in chat.commands("run").list()],
        "imports": [record.value for record in chat.imported_records()],
    }


def replaced(value, old, new):
    if isinstance(value, dict):
        return {key: replaced(item, old, new) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(replaced(item, old, new) for item in value)
    return value.replace(old, new) if isinstance(value, str) else value


def everywhere(store, clock):
    chat = chat_of(store)
    chat.commit([Message("user", TEXT)])
    quote_everywhere(store, chat, TEXT)


def in_payloads_too(store, clock):
    everywhere(store, clock)
    chat_of(store).put(long(TEXT) * 4)
    chat_of(store).put("kept for the auditors", retention="compliance")


def in_the_catalog_too(store, clock):
    in_payloads_too(store, clock)
    catalog_of(store).save("copy", long(TEXT))


def in_the_whole_store(store, clock):
    in_the_catalog_too(store, clock)
    store.state.update(lambda state: {"note": TEXT})
    ended = chat_of(store, "ended")
    ended.put(TEXT, retention="compliance")
    ended.delete()


def left_idle(store, clock):
    store.admin.set_retention(30 * DAY, "acme")
    in_payloads_too(store, clock)
    clock.now += 31 * DAY


def archived(store, clock):
    chat_of(store).put(long(TEXT), retention="compliance")
    chat_of(store).erase()
    clock.now += 366 * DAY


def in_snapshots(store, clock):
    chat_of(store).put("a live session")
    catalog_of(store).save("chat-1", long(TEXT), session_id="chat-1")
    catalog_of(store).save("copy", long(TEXT))
    catalog_of(store).save("other", "stays")


def in_a_worktree(store, clock):
    catalog = catalog_of(store)
    catalog.worktrees.begin(TREE, "/trees/feature")
    catalog.worktrees.register(TREE, "/trees/feature")
    store.claim(Principal.mint("acme", "chat-1", "alice"), worktree=TREE).put(long(TEXT))
    catalog.save("copy", long(TEXT), worktree=TREE)
    catalog.worktrees.begin_deletion(TREE)


def imported(store, clock):
    chat_of(store).put("the host's own")
    record = ImportRecord("log", {"note": TEXT, "body": Message("user", long(TEXT))}, title=TEXT)
    chat_of(store).import_records([record])


def replaceable(store, clock):
    chat = chat_of(store)
    chat.set_title(TEXT)
    chat.records.write(put=[("notes", "a", long(TEXT)), ("notes", "b", TEXT)])
    chat.journal("run").append([JournalEvent("note", TEXT), JournalEvent("note", "stays")], checkpoint=TEXT)
    catalog_of(store).save("chat-1", long(TEXT), session_id="chat-1")
    catalog_of(store).save("copy", long(TEXT))
    store.state.update(lambda state: {"note": TEXT})


def overwrite(store):
    chat = chat_of(store)
    chat.set_title("another")
    chat.records.write(put=[("notes", "a", "another")], delete=[("notes", "b")])
    chat.journal("run").append([], checkpoint="another")
    chat.journal("run").trim(before=2)
    catalog_of(store).save("chat-1", "another", session_id="chat-1")
    catalog_of(store).save("copy", "another")
    store.state.update(lambda state: {"note": "another"})


def revoke(store, **options):
    return chat_of(store).revoke(chat_of(store).messages()[0].ref, **options)


def roll_back(store, **options):
    return chat_of(store).rollback_import(chat_of(store).imports()[0].rollback, **options)


def sweep(store, **options):
    return store.admin.sweep(**options)


class Case(NamedTuple):
    fill: Callable
    erase: Callable
    prepare: Callable = lambda store: None


CASES = {
    "revoke": Case(everywhere, revoke),
    "scrub": Case(in_payloads_too, lambda store, **o: chat_of(store).scrub(MARKER, **o)),
    "scrub the store": Case(in_the_whole_store, lambda store, **o: store.admin.scrub(MARKER, **o)),
    "erase": Case(in_payloads_too, lambda store, **o: chat_of(store).erase(**o)),
    "delete": Case(everywhere, lambda store, **o: chat_of(store).delete(**o)),
    "erase a subject": Case(in_the_catalog_too, lambda store, **o: store.admin.erase_subject("alice", **o)),
    "expire": Case(left_idle, sweep),
    "expire an archive": Case(archived, sweep),
    "delete snapshots": Case(
        in_snapshots, lambda store, **o: catalog_of(store).prune(["chat-1", "copy"], **o)
    ),
    "delete a worktree": Case(
        in_a_worktree, lambda store, **o: catalog_of(store).worktrees.finish_deletion(TREE, **o)
    ),
    "roll back": Case(imported, roll_back),
    "overwrite and sweep": Case(replaceable, sweep, overwrite),
}


def damage(store, session, how):
    """Spoil a session's head, one of its other rows, its chunks or its key, on either engine."""
    address = session._owner.address

    def spoil(txn):
        scope = txn.open(address)
        number = scope.entry.number.to_bytes(4)
        if how == "key":
            txn.buffer.slots.write({scope.entry.slot: bytes(128)})
            return
        prefix = {"head": b"r" + number + b"\x03", "row": b"r" + number + b"\x09", "chunk": b"h" + number}[
            how
        ]
        key, value = next(txn.buffer.scan(prefix, prefix + b"\xff"))
        txn.buffer.changes[key] = bytes([value[0] ^ 1]) + value[1:]

    store._services.index.write(spoil, None, alone=True)
