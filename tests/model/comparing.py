"""Reading a store through its public calls, and comparing all of it with the model."""

import hashlib
import json
from datetime import timedelta

import pytest

import casstore
from casstore import BindingRevision
from casstore.core.census import Census
from casstore.core.owner import session_address
from tests.model.texts import as_bytes

SUBJECTS = "alice", "bob"
WORKSPACES = "acme", "zenith"
UNBOUND = BindingRevision("default", "default", 1)


def same_document(found, value):
    """JSON may be spelled anew when text is removed from it."""
    if isinstance(value, dict | list):
        return json.loads(found) == value
    return found == as_bytes(value)


def compare_session(chat, session):
    _compare_payloads(chat, session)
    _compare_turns(chat, session)
    _compare_state(chat, session)
    _compare_exact_records(chat, session)
    assert [report.rollback.idempotency_key for report in chat.imports()] == list(session.imports)
    assert [record.value for record in chat.imported_records()] == [
        {"body": _content(session, event), "about": each.outline.value}
        for each in session.imports.values()
        for event in session.events
        if event.source == each.id
    ]


def _compare_payloads(chat, session):
    listed = {str(info.ref): info for info in chat.payloads()}
    assert chat.payloads(limit=len(listed) + 1) == list(listed.values())
    assert listed.keys() == set(map(session.ref, session.payloads))
    for data, payload in session.payloads.items():
        ref = session.ref(data)
        info = listed[ref]
        assert (info.size, info.revoked) == (len(data), payload.revoked)
        if payload.revoked:
            with pytest.raises(casstore.PayloadRevoked):
                chat.get(ref)
            cleaned = payload.replacement
            while cleaned and session.payloads[cleaned].replacement:
                cleaned = session.payloads[cleaned].replacement
            assert info.replacement == (cleaned and session.ref(cleaned))
        else:
            assert chat.get(ref) == data
            assert (info.name, info.retention) == (payload.name.value, payload.retention)
            assert info.sha256 == hashlib.sha256(data).hexdigest()
            assert info.lines == len(lines_of(data))


def lines_of(data):
    return data.removesuffix(b"\n").split(b"\n") if data else []


def _content(session, event):
    if event.data is None or session.payloads[event.data].revoked:
        return None
    return {"text": bytes.decode, "json": json.loads, "bytes": bytes}[event.form](event.data)


def _compare_turns(chat, session):
    for sequence, (message, event) in enumerate(zip(chat.messages(), session.events, strict=True), 1):
        assert (message.sequence, message.role) == (sequence, event.role)
        if event.data is None:
            assert (message.kind, message.ref) == ("rolled_back", None)
        else:
            assert str(message.ref) == session.ref(event.data)
            assert message.revoked == session.payloads[event.data].revoked
            assert message.content == (message.ref if event.form == "ref" else _content(session, event))
    snapshot = chat.load()
    assert (snapshot.revision, snapshot.binding) == (session.revision, session.binding or UNBOUND)
    assert same_document(chat.context(), session.context)
    for index, (info, checkpoint) in enumerate(zip(chat.history.list(), session.checkpoints, strict=True)):
        assert (info.revision, info.active) == (checkpoint.revision, index == session.active)
        record = chat.history.get(info.key)
        assert same_document(record.active_context, checkpoint.context.value)
        assert same_document(record.summary_metadata, checkpoint.summary.value)


def _compare_state(chat, session):
    groups = {group for group, _ in session.records}
    assert set(chat.records.groups()) == groups
    for group in groups:
        expected = [(key, each.value) for (name, key), each in session.records.items() if name == group]
        assert chat.records.scan(group) == expected

    assert [(each.stream_id, each.retained_from_sequence, each.head_sequence) for each in chat.streams()] == [
        (name, stream.trimmed + 1, stream.head) for name, stream in session.streams.items()
    ]
    for name, stream in session.streams.items():
        journal = chat.journal(name)
        assert [
            (each.sequence, each.event_id, each.payload) for each in journal.query(limit=1000).events
        ] == [(sequence, id, payload.value) for sequence, (id, payload) in stream.numbered()]
        checkpoint = journal.checkpoint()
        assert (checkpoint and (checkpoint.sequence, checkpoint.state)) == (
            stream.checkpoint.value and (stream.checkpoint_sequence, stream.checkpoint.value)
        )

    commands = chat.commands("run").list()
    assert [
        (each.command_id, each.fingerprint, each.status, each.result, each.error) for each in commands
    ] == [
        (id, each.fingerprint, each.status, each.result.value, each.error.value)
        for id, each in session.commands.items()
    ]


def _compare_exact_records(chat, session):
    for name, record in session.exact_records().items():
        if record.is_erased_from or record.lacks_secrets:
            found = chat.records.exact(strict=False).get(*name)
            assert (found.value, found.needs_key) == (record.restored, record.lacks_secrets)
            with pytest.raises(casstore.NotRestored):
                chat.records.exact().get(*name)
        else:
            assert chat.records.exact().get(*name) == record.restored


def _document_bytes(store, info):
    """Measured afresh from the rows, since the model does not know how each kind of document is encoded."""
    index = store._services.index
    address = session_address(index, info.workspace, info.id)
    return index.read(lambda txn: Census.of(txn.view(address)).documents)


def compare_listing(store, world):
    listed = store.sessions()
    assert store.sessions(limit=2) == listed[:2]
    assert [info.updated_at for info in listed] == sorted((info.updated_at for info in listed), reverse=True)
    assert {
        (info.workspace, info.id): (
            info.subject,
            info.title,
            info.revision,
            info.updated_at.timestamp(),
            info.size - _document_bytes(store, info),
        )
        for info in listed
    } == {
        place: (
            each.subject,
            each.listed_title(),
            each.revision,
            each.updated,
            sum(map(len, each.readable())),
        )
        for place, each in world.sessions.items()
    }


def compare_catalog(store, world, owner):
    catalog, model = store.catalog(workspace=owner[0], subject=owner[1]), world.catalogs[owner]
    shown = {
        None,
        *(tree for (name, tree), state in world.worktrees.items() if (name, state) == (owner[0], "active")),
    }
    contents = {
        (session.id, session.worktree): _conversation(session)
        for session in world.sessions.values()
        if (session.workspace, session.subject) == owner and (session.events or session.projection)
    }
    contents |= {key: copy.value for key, copy in model.copies.items()}
    contents = {key: value for key, value in contents.items() if key[1] in shown}

    def instance(info):
        return None if info.worktree_instance.is_zero else info.worktree_instance

    listed = catalog.list()
    assert {(info.name, instance(info)) for info in listed if not info.worktree_route} == contents.keys()
    for (name, tree), value in contents.items():
        assert same_document(catalog.load(name, worktree=tree)[0], value)
    assert set(map(instance, catalog.routes.list())) == model.routes & shown
    assert {instance(info) for info in listed if info.worktree_route} == {
        tree for tree in model.routes & shown if tree is None or all(tree != key[1] for key in contents)
    }
    for name, tree in {*model.admissions, *contents}:
        if tree in shown:
            names = catalog.admissions.load(name, worktree=tree).names
            assert list(names or ()) == model.admissions.get((name, tree), [])


def _conversation(session):
    if session.context is not None:
        return session.context
    is_stale = session.projected_at is not None and session.moves > session.projected_at
    return b"" if session.projection is None or is_stale else session.projection.value


def compare_governance(store, world):
    holds = {hold.id: hold.subject or (hold.workspace, hold.session) for hold in store.admin.holds()}
    assert holds == world.holds
    assert {rule.workspace: rule.idle for rule in store.admin.retention()} == {
        workspace: timedelta(seconds=idle) for workspace, idle in world.idle_rules.items()
    }
    document, revision = store.state.get()
    assert (document.get("note"), revision) == (world.host_note.value, world.host_revision)
    for workspace in WORKSPACES:
        assert {
            each.instance: each.state for each in store.catalog(workspace=workspace).worktrees.list()
        } == {
            tree: state
            for (name, tree), state in world.worktrees.items()
            if name == workspace and state != "deleted"
        }


def compare_remains(store, world):
    """What is left of sessions that ended."""
    for (workspace, id), tombstone in world.tombstones.items():
        with pytest.raises((casstore.SessionTombstoned, casstore.PrincipalMismatch)):
            store.session(id, workspace=workspace, subject=tombstone.subject).context()
    for archive in world.archives:
        namesakes = [
            each for each in (*world.archives, *world.sessions.values()) if each.place == archive.place
        ]
        audited = store.admin.session(archive.id, workspace=archive.workspace)
        for data in archive.readable():
            if not any(each.payloads[data].revoked for each in namesakes if data in each.payloads):
                assert audited.get(archive.ref(data)) == data
