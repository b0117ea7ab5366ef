from contextlib import suppress

import pytest

import casstore
from tests.erasure.support import CASES, MARKER, TEXT, catalog_of, chat_of, overwrite, replaceable
from tests.forensics import recover, seize
from tests.support import DAY

TARGETS = {"session": {"session": "chat-1", "workspace": "acme"}, "subject": {"subject": "alice"}}
REFUSED = {"revoke", "scrub", "erase", "delete", "roll back"}

every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


def exported(store, to):
    store.admin.export_subject("alice", to)
    return b"".join(path.read_bytes() for path in sorted(to.rglob("*")) if path.is_file())


@every_target
@pytest.mark.parametrize("name", [name for name in CASES if name != "overwrite and sweep"])
def test_an_erasure_refuses_or_skips_and_reports_until_the_hold_is_released(
    store, clock, tmp_path, name, target
):
    case = CASES[name]
    case.fill(store, clock)
    before, hold = seize(store.location), store.admin.hold(**target)
    for dry_run in True, False:
        if name in REFUSED:
            with pytest.raises(casstore.LegalHold) as caught:
                case.erase(store, dry_run=dry_run)
            assert caught.value.holds == [hold.id]
        else:
            receipt = case.erase(store, dry_run=dry_run)
            assert not receipt.complete and {item.reason for item in receipt.held} == {
                f"legal hold {hold.id}"
            }
            assert "chat-1" not in {item.session_id for item in receipt.erased}
    store.admin.sweep()
    assert MARKER.encode() in exported(store, tmp_path / "bag")
    store.admin.release_hold(hold)
    case.erase(store)
    store.admin.sweep()
    assert MARKER not in recover(store.location, before)


@every_target
def test_deletes_trims_and_overwrites_succeed_and_their_data_is_retained(store, clock, tmp_path, target):
    chat, catalog = chat_of(store), catalog_of(store)
    chat.set_title("zq-title")
    chat.records.write(put=[("a", "k", "zq-overwritten"), ("b", "k", "zq-deleted"), ("c", "k", "zq-cleared")])
    events = [casstore.JournalEvent("note", text) for text in ("zq-trimmed", "stays")]
    chat.journal("run").append(events, checkpoint="zq-checkpoint")
    catalog.save(chat.id, "zq-projection", session_id=chat.id)
    catalog.save("copy", "zq-copy")
    hold = store.admin.hold(**target)

    chat.set_title("")
    chat.records.write(put=[("a", "k", "new")], delete=[("b", "k")], clear=["c"])
    chat.journal("run").append([], checkpoint="new")
    chat.journal("run").trim(before=2)
    catalog.save(chat.id, "new", session_id=chat.id)
    catalog.save("copy", "new")
    assert (chat.info().title, chat.records.groups(), chat.records.get("a", "k")) == ("", ["a"], "new")
    assert [event.payload for event in chat.journal("run").query().events] == ["stays"]
    clock.now += 3650 * DAY
    store.admin.sweep()
    bag = exported(store, tmp_path / "held")
    for name in "title", "overwritten", "deleted", "cleared", "trimmed", "checkpoint", "projection":
        assert f"zq-{name}".encode() in bag
    assert (b"zq-copy" in bag) == ("subject" in target)

    before = seize(store.location)
    store.admin.release_hold(hold.id)
    store.admin.sweep()
    assert "zq-" not in recover(store.location, before)


def test_data_stays_until_its_last_hold_goes(store, clock):
    replaceable(store, clock)
    first, second = (store.admin.hold(**target) for target in TARGETS.values())
    overwrite(store)
    store.admin.release_hold(second)
    store.admin.sweep()
    assert store.admin.holds() == [first] and MARKER in recover(store.location)
    with pytest.raises(casstore.LegalHold):
        chat_of(store).erase()


def test_a_hold_on_a_subject_covers_later_sessions_in_every_workspace_and_no_one_else(open_store):
    open_store().admin.hold(subject="alice", reason="case 12")
    store = open_store()
    held, free = store.session("a", workspace="new", subject="alice"), store.session("b", subject="bob")
    for session in held, free:
        session.put(TEXT)
        with suppress(casstore.LegalHold):
            session.delete()
    assert [info.id for info in store.sessions()] == ["a"]
    assert [(hold.subject, hold.session, hold.reason) for hold in store.admin.holds()] == [
        ("alice", None, "case 12")
    ]


def test_a_hold_that_would_protect_nothing_is_refused(store, chat):
    chat.put(TEXT)
    with pytest.raises(casstore.SessionNotFound):
        store.admin.hold(session="chat-1")
    for target in (
        {},
        {"session": "chat-1", "subject": "alice"},
        {"subject": ""},
        {"subject": "a", "reason": 1},
    ):
        with pytest.raises(casstore.ValidationError):
            store.admin.hold(**target)
    with pytest.raises(casstore.ValidationError, match="not in force"):
        store.admin.release_hold("hold_0")
    assert store.admin.holds() == store.admin.audit() == []
