"""`python -m tests.formats.build` makes the store that pins a new format. A released one never changes."""

import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import casstore
from casstore import ImportRecord, JournalEvent, Message, Principal, SessionAdmission, WorktreeInstance
from casstore.erasure.steps import Erasure
from casstore_index.index import Index
from casstore_index.keyring import FORMAT
from casstore_index.scope import MovingScope
from tests.support import short_steps

KEY = bytes(range(32))
NOW = 1_800_000_000
OWNER = {"workspace": "acme", "subject": "alice"}
TREE = WorktreeInstance("feature", "one")
CLAIMANT = Principal.bind("acme", "claimed", "alice", bytes(range(1, 33)))
LOG = b"".join(b"line %d of the log\n" % number for number in range(9000))


def fill(store, scratch):
    chat = store.session("chat", **OWNER)
    chat.put_many({"inline": b"\0\xff", "leaf": LOG[:3000], "tree": LOG, "secret": "https://u:hunter2@host/"})
    chat.commit([Message("user", "Hello."), Message("tool", {"ok": True}, tool_call_id="c1")], LOG[:30_000])
    chat.commit([Message("assistant", b"Hi.")], LOG[:40_000], operation_id="turn-2", summary="a summary")
    chat.history.rebind(casstore.BindingRevision("provider", "model", 1))
    chat.set_title("A title")
    chat.revoke(chat.put("revoked"))
    chat.put("a leaked-text, since scrubbed")
    chat.scrub("leaked-text")
    store.admin.scrub("a-text-that-is-blocked-0123456789")
    chat.records.write(put=[("notes", "text", "one"), ("notes", ("json", 2), {"two": 2})])
    chat.commands("run").run("done", "f", lambda: {"result": 1})
    chat.commands("run").begin("pending", "f")
    chat.fork("fork")
    events = (JournalEvent("tick", number, event_id=f"e{number}") for number in range(4100))
    chat.journal("run").append(events, checkpoint={"state": "running"})
    chat.journal("run").append([JournalEvent("tick", 4100, event_id="e4100")])
    chat.journal("run").trim(before=3)

    catalog = store.catalog(**OWNER)
    catalog.save("copy", LOG[:5000])
    catalog.save("chat", b"projected", session_id="chat")
    catalog.admissions.save("chat", SessionAdmission(agent="coder", digest="v1", names=["grep"]))
    catalog.worktrees.begin(TREE, "/trees/feature")
    catalog.worktrees.register(TREE, "/trees/feature")
    store.claim(CLAIMANT, worktree=TREE).put("claimed")
    store.state.update(lambda state: state | {"note": "kept"})

    store.session("imported", **OWNER).import_records(
        [ImportRecord("log", {"body": Message("user", "Old.")})], stamps={"log": b"stamp"}
    )
    with casstore.open(scratch / "other", key=KEY) as other:
        other.session("bagged", **OWNER).put("from a bag")
        other.session("bagged", **OWNER).export(scratch / "bag")
    store.admin.import_bag(scratch / "bag")

    held = store.session("held", **OWNER)
    held.records.write(put=[("notes", "key", "retained")])
    store.admin.hold(session="held", workspace="acme", reason="a dispute")
    held.records.write(put=[("notes", "key", "current")], operation_id="write")
    store.admin.set_retention(10**9, "acme")
    store.admin.create_token("reader", workspace="acme", name="dashboard")
    store.admin.once("request", "fingerprint", lambda: b"answer")
    with casstore.open(store.location, key=KEY, policy=casstore.Policy.metadata_only()) as withholding:
        withholding.session("held", **OWNER).put("withheld")

    store.session("carried out", subject="carol").import_records([ImportRecord("log", "gone")])
    hold = store.admin.hold(subject="carol")
    store.admin.erase_subject("carol")
    store.admin.release_hold(hold)
    store.admin.sweep()
    store.catalog(**OWNER).save("held", b"queued", session_id="held")
    store.catalog(**OWNER).prune(["held"])

    store.session("deleted", **OWNER).put("for the auditors", retention="compliance")
    store.session("deleted", **OWNER).delete()
    unfinished = store.session("unfinished", **OWNER).writer()
    unfinished.write(bytes(64 << 20))
    moving = store.session("moving", **OWNER)
    refs = moving.put_many([f"payload {number}" for number in range(60)])
    for number in range(3):
        store.session(f"leaving {number}", subject="bob").put("gone")
    with (
        short_steps(2),
        mock.patch.object(Erasure, "in_steps", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        store.admin.erase_subject("bob")
    for id in "erased", "half erased":
        store.session(id, **OWNER).put("gone")
    store.session("erased", **OWNER).erase()
    with mock.patch.object(Index, "pay_wipes"):
        store.session("half erased", **OWNER).erase()
        with (
            short_steps(8),
            mock.patch.object(MovingScope, "adopt", stopping_midway()),
            suppress(KeyboardInterrupt),
        ):
            moving.revoke(refs[0])


def stopping_midway():
    """Stops a re-keying with rows under both keys, and some under each."""
    turns, adopt = iter(range(3)), MovingScope.adopt

    def stopping(scope, rows):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        adopt(scope, rows)

    return stopping


if __name__ == "__main__":
    options = {"key": KEY, "clock": lambda: NOW, "host_name": "host", "actor": "operator"}
    with tempfile.TemporaryDirectory() as scratch, casstore.open(Path(scratch, "store"), **options) as store:
        fill(store, Path(scratch))
        store.admin.backup(Path(__file__).parent / str(FORMAT))
