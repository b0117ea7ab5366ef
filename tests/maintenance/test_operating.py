"""Backup, restore, compaction, key rotation and statistics."""

import multiprocessing
import threading

import pytest

import casstore
from casstore import Message
from casstore.erasure import log
from tests.erasure.support import CASES, MARKER, TEXT, chat_of, damage, overwrite, replaceable
from tests.forensics import recover, scope_keys, seize
from tests.support import DAY, KEY, MIB, Child, disk_bytes, noise

NEW_KEY = bytes(reversed(KEY))


@pytest.fixture
def restore(store, open_store, tmp_path):
    """Restores the backup in `tmp_path` with the store's log as it is now. Gives the report and the store."""

    def restore(**options):
        store.admin.erasure_log(tmp_path / "log")
        report = casstore.restore(
            tmp_path / "backup", tmp_path / "new", erasures=tmp_path / "log", key=KEY, **options
        )
        return report, open_store(tmp_path / "new")

    return restore


def test_a_backup_taken_during_writes_and_erasures_is_one_consistent_state(store, chat, open_store, tmp_path):
    stop, turns = threading.Event(), threading.Semaphore(0)

    def write():
        while not stop.is_set():
            count = chat.commit([]).source + 1
            chat.commit([Message("user", f"turn {count}")], str(count))
            chat.revoke(chat.put(noise(5000, count)))
            turns.release()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for number in range(5):
            assert turns.acquire(timeout=60)
            store.admin.backup(tmp_path / str(number))
    finally:
        stop.set()
        writer.join()
    for number in range(5):
        copy = chat_of(open_store(tmp_path / str(number)))
        assert int(copy.context()) == len(copy.messages()) > number


@pytest.mark.parametrize("method", ["backup", "copy"])
class TestTheMasterKey:
    @pytest.fixture
    def store(self, folder):
        with casstore.open(folder) as store:
            chat_of(store).put(TEXT)
            yield store

    def test_is_not_copied_unasked(self, store, tmp_path, method):
        copy, to = getattr(store.admin, method), tmp_path / "backup"
        for cause, options in [
            ("key_to=FILE.*include_key=True", {}),
            ("inside the copy", {"key_to": to / "key"}),
            ("cannot be given", {"key_to": tmp_path / "key", "include_key": True}),
            ("True or False", {"include_key": "no"}),
        ]:
            with pytest.raises(casstore.ValidationError, match=cause):
                copy(to, **options)
        assert [path.name for path in tmp_path.iterdir()] == ["folder"] and store.admin.audit() == []

    def test_is_included_on_request(self, store, tmp_path, method):
        getattr(store.admin, method)(tmp_path / "backup", include_key=True)
        casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=None)
        with casstore.open(tmp_path / "new") as restored:
            assert len(chat_of(restored).payloads()) == 1

    def test_goes_to_one_file_every_day_until_it_is_rotated(self, store, tmp_path, method):
        copy, key_file = getattr(store.admin, method), tmp_path / "keys" / "store.key"
        for day in "monday", "tuesday":
            copy(tmp_path / day, key_to=key_file)
        key = key_file.read_text()
        assert key_file.stat().st_mode & 0o077 == 0
        with pytest.raises(casstore.WrongKey):
            casstore.open(tmp_path / "tuesday")
        store.admin.rotate_key()
        with pytest.raises(casstore.ValidationError, match="name a new file"):
            copy(tmp_path / "wednesday", key_to=key_file)
        assert key_file.read_text() == key and not (tmp_path / "wednesday").exists()
        with casstore.open(tmp_path / "tuesday", key=key) as backup:
            assert len(chat_of(backup).payloads()) == 1

    def test_cannot_be_asked_of_a_store_that_does_not_hold_it(self, open_store, tmp_path, method):
        copy = getattr(open_store().admin, method)
        with pytest.raises(casstore.ValidationError, match="kept elsewhere"):
            copy(tmp_path / "backup", include_key=True)
        copy(tmp_path / "backup")
        assert not (tmp_path / "backup" / "master.key").exists()
        with pytest.raises(casstore.ValidationError, match="exists"):
            copy(tmp_path / "backup")


@pytest.mark.parametrize("name", [name for name in CASES if name != "overwrite and sweep"])
def test_a_restore_repeats_each_kind_of_erasure(open_store, store, clock, restore, tmp_path, name):
    other = store.session("other", subject="bob").put("stays")
    CASES[name].fill(store, clock)
    store.admin.backup(tmp_path / "backup")
    CASES[name].erase(store)
    assert MARKER in recover(tmp_path / "backup")
    report, restored = restore(secrets=[MARKER] * name.startswith("scrub"))
    assert report.warnings == [] and report.replayed
    assert MARKER not in recover(tmp_path / "new", seize(tmp_path / "backup"))
    assert restored.session("other", subject="bob").get(other) == b"stays"
    assert {info.id for info in restored.sessions()} == {info.id for info in store.sessions()}
    *continued, last = restored.admin.audit(after=store.admin.audit()[0].sequence - 1)
    assert (continued, last.action) == (store.admin.audit(), "restore")


def test_a_restore_applies_later_holds_and_rules_in_their_order(store, chat, restore, tmp_path):
    chat.put(TEXT)
    chat_of(store, "early").put(TEXT)
    released = store.admin.hold(subject="alice")
    store.admin.backup(tmp_path / "backup")
    store.admin.release_hold(released)
    hold = store.admin.hold(session="chat-1", workspace="acme")
    store.admin.erase_subject("alice")
    store.admin.set_retention(DAY, "acme")
    _, restored = restore()
    assert restored.admin.holds() == [hold] and restored.admin.retention() == store.admin.retention()
    assert [info.id for info in restored.sessions()] == ["chat-1"]
    with pytest.raises(casstore.LegalHold):
        chat_of(restored).erase()


def test_a_restore_erases_what_was_kept_for_a_hold_and_then_swept(store, clock, restore, tmp_path):
    replaceable(store, clock)
    hold = store.admin.hold(subject="alice")
    overwrite(store)
    store.admin.sweep()
    store.admin.backup(tmp_path / "backup")
    store.admin.release_hold(hold)
    store.admin.sweep()
    restore()
    assert MARKER in recover(tmp_path / "backup")
    assert MARKER not in recover(tmp_path / "new", seize(tmp_path / "backup"))


def test_a_restore_erases_a_session_that_was_damaged_when_its_subject_went(store, chat, restore, tmp_path):
    chat.put(TEXT)
    store.admin.backup(tmp_path / "backup")
    damage(store, chat, "head")
    store.admin.erase_subject("alice")
    assert restore()[1].sessions() == []


def test_a_restore_spares_a_later_session_of_the_same_name_and_unnamed_payloads(
    store, chat, restore, tmp_path
):
    chat.put(TEXT)
    chat.erase()
    refs = chat.put_many([f"payload {number}" for number in range(30)])
    store.admin.backup(tmp_path / "backup")
    chat.revoke(*refs[5:])
    assert [info.ref for info in chat_of(restore()[1]).payloads() if not info.revoked] == refs[:5]


class TestWhatCannotBeReplayed:
    def test_it_asks_for_each_scrubs_text_even_if_only_the_backup_held_it(
        self, store, chat, restore, tmp_path
    ):
        chat.records.write(put=[("notes", "a", TEXT), ("notes", "b", "swordfish")])
        store.admin.backup(tmp_path / "backup")
        chat.records.write(delete=[("notes", "a")])
        receipts = [store.admin.scrub(MARKER), chat.scrub("swordfish"), chat.scrub("absent")]
        assert receipts[0].erased == ()
        with pytest.raises(casstore.SecretsNeeded) as caught:
            restore(secrets=[MARKER])
        begun = [entry.id for entry in store.admin.audit() if "checks" in entry.detail]
        assert [each.split()[0] for each in caught.value.scrubs] == begun[1:] != []
        for secrets in MARKER, None, [MARKER, "swordfish", "absent", "one more"], [MARKER, "x", None]:
            with pytest.raises(casstore.ValidationError):
                restore(secrets=secrets)
        assert sorted(path.name for path in tmp_path.iterdir() if "store" not in path.name) == [
            "backup",
            "log",
        ]
        report, restored = restore(secrets=[MARKER, None, "absent"])
        assert ["was skipped" in warning for warning in report.warnings] == [True]
        assert MARKER not in chat_of(restored).records.get("notes", "a")

    def test_it_warns_of_a_quote_whose_payload_the_backup_lacks(self, store, chat, restore, tmp_path):
        chat.commit([], TEXT)
        store.admin.backup(tmp_path / "backup")
        receipt = chat.revoke(chat.put(TEXT))
        (warning,) = restore()[0].warnings
        assert receipt.audit_id in warning and "may still quote" in warning

    def test_imports_that_would_undo_an_erasure_stay_out_until_asked_for(self, store, restore, tmp_path):
        def imported(chat, count=1, again=False):
            messages = [Message("user", f"{number}: swordfish, q7Zp0vXk3LmN9bTr5") for number in range(count)]
            return chat.import_records(
                [casstore.ImportRecord("file", each) for each in messages], again=again
            )

        ids = "earlier", "grown", "revoked", "erased", "unblocked", "blocked"
        chats = {id: store.session(id) for id in ids}
        imported(chats["earlier"])
        imported(chats["grown"])
        store.admin.backup(tmp_path / "backup")
        for id in ids[1:]:
            imported(chats[id], 2)
        for id in ids[:4]:
            chats[id].revoke(chats[id].payloads()[-1].ref)
        chats["erased"].erase()
        chats["unblocked"].scrub("swordfish")
        chats["blocked"].scrub("q7Zp0vXk3LmN9bTr5")

        report, restored = restore(secrets=["swordfish"])
        assert [each.split("'")[1] for each in report.warnings] == ["grown", "revoked", "unblocked"]
        kept_out = [id for id in ids if imported(restored.session(id), 2).status == "erased"]
        assert kept_out == ["grown", "revoked", "erased", "unblocked"]
        imported(grown := restored.session("grown"), 2, again=True)
        imported(grown, 3)
        assert len(grown.messages()) == 3

    def test_it_warns_that_the_backup_has_a_replaced_key(self, store, restore, tmp_path):
        store.admin.backup(tmp_path / "backup")
        store.admin.rotate_key(NEW_KEY)
        assert "rotate it again" in restore()[0].warnings[0]
        store.admin.rotate_key(KEY)


class TestErasureLogs:
    @pytest.fixture
    def lines(self, store, chat, tmp_path, monkeypatch):
        monkeypatch.setattr(log, "_ENTRIES_PER_READ", 2)
        store.admin.erasure_log(tmp_path / "old")
        refs = chat.put_many("abc"[number] for number in range(3))
        store.admin.backup(tmp_path / "backup")
        for ref in refs:
            chat.revoke(ref)
        assert store.admin.erasure_log(tmp_path / "log") == 4
        return (tmp_path / "log").read_text().splitlines()

    def restore(self, tmp_path, text=None, name="log"):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        return casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=tmp_path / name, key=KEY)

    def test_may_be_saved_by_an_editor(self, lines, tmp_path):
        assert self.restore(tmp_path, "\ufeff" + "\r\n\r\n".join(lines)).replayed == 3

    def test_no_line_can_be_removed_or_changed(self, lines, tmp_path):
        edits = [[*lines[:at], *lines[at + 1 :]] for at in range(1, 5)]
        edits += [
            lines[2:],
            lines[4:],
            [],
            ["[" * 50_000, *lines],
            [line.replace("[2]", "[1]") for line in lines],
        ]
        for edit in edits:
            with pytest.raises((casstore.BadSignature, casstore.ValidationError)):
                self.restore(tmp_path, "\n".join(edit))
        assert not (tmp_path / "new").exists()

    def test_must_be_this_stores_and_newer_than_the_backup(self, lines, open_store, new_location, tmp_path):
        with pytest.raises(casstore.ValidationError, match="older than the backup"):
            self.restore(tmp_path, name="old")
        with pytest.raises(casstore.ValidationError, match="cannot read"):
            self.restore(tmp_path, name="missing")
        other = open_store(new_location()).admin
        with pytest.raises(casstore.ValidationError, match="exists"):
            other.erasure_log(tmp_path / "log")
        other.erasure_log(tmp_path / "foreign")
        with pytest.raises(casstore.BadSignature, match="another key"):
            self.restore(tmp_path, name="foreign")

    @pytest.mark.parametrize("later_acts", [0, 5])
    def test_a_store_that_lacks_its_erasures_cannot_overwrite_it(
        self, lines, open_store, tmp_path, later_acts
    ):
        stale = open_store(tmp_path / "backup").admin
        for _ in range(later_acts):
            stale.search("anything")
        with pytest.raises(casstore.ValidationError, match="this store lacks, such as the revoke"):
            stale.erasure_log(tmp_path / "log")
        assert (tmp_path / "log").read_text().splitlines() == lines

    def test_a_restored_store_and_its_original_can_each_overwrite_it(
        self, lines, store, open_store, tmp_path
    ):
        self.restore(tmp_path)
        assert open_store(tmp_path / "new").admin.erasure_log(tmp_path / "log") == 5
        assert store.admin.erasure_log(tmp_path / "log") == 4

    def test_must_reach_back_to_the_backup(self, lines, store, clock, tmp_path):
        clock.now += 365 * DAY
        store.admin.sweep()
        assert store.admin.erasure_log(tmp_path / "log") == 1
        with pytest.raises(casstore.ValidationError, match="erasures may be missing"):
            self.restore(tmp_path)


def test_compacting_gives_back_the_space_of_what_was_deleted(store, chat):
    kept, block = chat_of(store, "kept").put(TEXT), noise(MIB)
    chat.put(b"%d" % number + block for number in range(200))
    chat.delete()
    before = store.admin.stats().disk_bytes
    saved = store.admin.compact()
    assert saved > 199 * MIB and store.admin.stats().disk_bytes == before - saved < MIB
    assert chat_of(store, "kept").get(kept) == TEXT.encode() and chat_of(store, "kept").put("more")


class Elsewhere:
    """Another process, which opens a store, waits, and then uses it."""

    def __init__(self, location, key, use):
        self._meeting = multiprocessing.get_context("fork").Barrier(2)

        def run():
            with casstore.open(location, key=key) as store:
                self._meeting.wait(60)
                self._meeting.wait(60)
                return use(store)

        self._child = Child(run)
        self._meeting.wait(60)

    def result(self):
        self._meeting.wait(60)
        return self._child.result()


@pytest.mark.engine("lmdb")
def test_compacting_refuses_while_another_process_is_attached(store, chat):
    chat.revoke(chat.put(noise(MIB)))
    other, size = (
        Elsewhere(store.location, KEY, lambda store: chat_of(store).put(TEXT)),
        disk_bytes(store.location),
    )
    with pytest.raises(casstore.StoreUnavailable, match="another process"):
        store.admin.compact()
    assert disk_bytes(store.location) == size
    ref = other.result()
    assert store.admin.compact() > 0 and chat.get(ref) == TEXT.encode()


def test_processes_that_take_the_key_from_the_folder_carry_on_through_a_rotation(folder):
    with casstore.open(folder) as store:
        ref, old = chat_of(store).put(TEXT), (folder / "master.key").read_text()
        other = Elsewhere(folder, None, lambda store: chat_of(store, "new").put(chat_of(store).get(ref)))
        store.admin.rotate_key()
        copy = other.result()
    with pytest.raises(casstore.WrongKey):
        casstore.open(folder, key=old)
    with casstore.open(folder) as store:
        assert chat_of(store, "new").get(copy) == TEXT.encode() and store.admin.verify().ok


def test_a_process_that_was_given_the_old_key_cannot_write_under_it(location):
    def start_a_session(store):
        with pytest.raises(casstore.WrongKey):
            chat_of(store, "new").put("more")

    with casstore.open(location, key=KEY) as store:
        ref, signer, old_keys = chat_of(store).put(TEXT), store.admin.public_key, scope_keys(location)
        for bad in None, b"short":
            with pytest.raises(casstore.ValidationError):
                store.admin.rotate_key(bad)
        other = Elsewhere(location, KEY, start_a_session)
        store.admin.rotate_key(NEW_KEY)
        other.result()
        store.admin.sweep()
    assert not scope_keys(location, NEW_KEY) & old_keys
    with casstore.open(location, key=NEW_KEY) as store:
        assert chat_of(store).get(ref) == TEXT.encode() and store.admin.public_key == signer
        assert store.admin.verify().ok and len(store.sessions()) == 1


def test_stats_count_what_is_live(store, chat):
    chat.commit([Message("user", "12345"), Message("assistant", "123")])
    chat.revoke(chat.put("revoked"))
    store.session("bobs", subject="bob").put("12")
    chat_of(store, "gone").put("gone")
    chat_of(store, "gone").delete()
    store.admin.hold(subject="bob")
    stats = store.admin.stats()
    assert (stats.sessions, stats.subjects, stats.events, stats.payloads, stats.payload_bytes) == (
        2,
        2,
        2,
        4,
        10,
    )
    assert (stats.holds, stats.audit_records, stats.unswept) == (1, 3, 0) and stats.disk_bytes > 0
