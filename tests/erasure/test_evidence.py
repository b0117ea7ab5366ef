"""The audit log and receipts."""

import hashlib
import json
import os
import pwd

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

import casstore
from casstore import ImportRecord, WorktreeInstance
from casstore.contract import MAX_AUDIT_BYTES
from casstore.core.audit import audit_address
from casstore_index.audit import ENTRIES, first_break
from tests.erasure.support import MARKER, TEXT, chat_of
from tests.support import DAY, KEY, in_processes


def compact(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def do_everything(store, clock, folder, name, payloads):
    admin, chat = store.admin, store.session(name, workspace=name, subject=name)
    catalog, tree = store.catalog(workspace=name, subject=name), WorktreeInstance(name, name)
    clock.now += 0.123456
    chat.revoke(*chat.put_many([f"{number} {TEXT}" for number in range(payloads)]))
    chat.put_many([f"{MARKER} {number}" for number in range(20)], retention="compliance")
    chat.scrub(MARKER)
    chat.rollback_import(chat.import_records([ImportRecord(name, TEXT)], key=name).rollback)
    admin.session(name, name).export(folder / "bag")
    hold = admin.hold(session=name, workspace=name, reason=TEXT * 50)
    chat.set_title(TEXT)
    chat.set_title("")
    admin.release_hold(hold)
    admin.sweep()
    catalog.worktrees.begin(tree, "/tree")
    catalog.worktrees.register(tree, "/tree")
    catalog.save(name, TEXT, worktree=tree)
    catalog.delete(name, worktree=tree)
    catalog.worktrees.begin_deletion(tree)
    catalog.worktrees.finish_deletion(tree)
    admin.set_retention(1234567.891, name)
    admin.erase_subject(name)
    admin.import_bag(folder / "bag")
    admin.backup(folder / "backup")
    chat.delete()


@pytest.mark.parametrize(
    ("letter", "encode"), [("é", msgspec.json.encode), ('"', msgspec.msgpack.encode)], ids=["json", "stored"]
)
def test_every_action_is_recorded_in_at_most_1_kib_without_content(
    open_store, clock, tmp_path, letter, encode
):
    """JSON doubles each quotation mark in an identifier, which the stored record does not."""
    store = open_store(actor=letter * (48 // len(letter.encode())))
    do_everything(store, clock, tmp_path, letter * (128 // len(letter.encode())), payloads=1000)
    entries = store.admin.audit()
    assert " ".join(dict.fromkeys(entry.action for entry in entries)) == (
        "revoke scrub import rollback read export hold release-hold release-retained sweep delete-snapshot "
        "delete-worktree retention erase-catalog erase erase-subject backup delete"
    )
    assert max(len(encode(entry)) for entry in entries) <= MAX_AUDIT_BYTES
    assert not any(MARKER.encode() in encode(entry) for entry in entries)
    revoked = [serial for entry in entries if entry.action == "revoke" for serial in entry.detail["serials"]]
    assert revoked == list(range(1, 1001))


def test_the_chain_can_be_checked_with_the_standard_library(store, tmp_path):
    in_processes(3, lambda number: [store.admin.set_retention(DAY, f"w{number}") for _ in range(5)])
    assert store.admin.erasure_log(tmp_path / "log") == 15
    *entries, seal = map(json.loads, (tmp_path / "log").read_bytes().splitlines())
    previous = ""
    for sequence, entry in enumerate(entries, 1):
        assert (entry["sequence"], entry["previous"]) == (sequence, previous)
        previous = hashlib.sha256(compact(entry | {"hash": ""})).hexdigest()
        assert entry["hash"] == previous
    assert seal["last_hash"] == previous and store.admin.audit(after=13) == store.admin.audit()[13:]


def test_a_record_says_who_acted(open_store, monkeypatch):
    monkeypatch.setenv("USER", "someone-else")
    open_store().admin.hold(subject="a")
    monkeypatch.setenv("CASSTORE_ACTOR", "nightly job")
    open_store().admin.hold(subject="b")
    admin = open_store(actor="privacy desk").admin
    admin.hold(subject="c")
    user = pwd.getpwuid(os.geteuid()).pw_name
    assert [entry.actor for entry in admin.audit()] == [user, "nightly job", "privacy desk"]
    assert first_break([msgspec.structs.replace(admin.audit()[0], actor="")]) == 1
    for bad in "", "x" * 49, "a\nb", 7:
        with pytest.raises(casstore.ValidationError, match="actor"):
            open_store(actor=bad)


def test_verify_finds_a_rewritten_record(location):
    with casstore.open(location, key=KEY) as store:
        for subject in "abc":
            store.admin.hold(subject=subject)
        index, forged = store._services.index, msgspec.structs.replace(store.admin.audit()[1], subject_id="x")
        forged = msgspec.structs.replace(forged, hash=forged.compute_hash())
        index.write(lambda txn: txn.open(audit_address(index)).put(ENTRIES, (2,), forged), None)
        assert [problem.reason for problem in store.admin.verify().problems] == [
            "the hash chain breaks at entry 3"
        ]


def test_records_expire_after_a_year_unless_anything_is_held(store, clock):
    store.admin.set_retention(DAY)
    clock.now += 365 * DAY
    hold = store.admin.hold(subject="anyone")
    store.admin.sweep()
    first = store.admin.audit()[0]
    store.admin.release_hold(hold)
    store.admin.sweep()
    entries = store.admin.audit()
    assert (first.sequence, entries[0].sequence, entries[0].previous) == (1, 2, first.hash)
    assert first_break(entries) is None


class TestReceipts:
    @pytest.fixture
    def receipt(self, store):
        chat_of(store, "zoë").put_many([TEXT, "more"])
        chat_of(store, "zoë").put("for the auditors", retention="compliance")
        return store.admin.erase_subject("alice")

    def test_is_verified_without_the_store(self, store, receipt):
        key, document = store.admin.public_key, receipt.to_json()
        store.close()
        for saved in document, document.decode(), b"\xef\xbb\xbf" + document.replace(b"\n", b"\r\n"):
            assert casstore.verify_receipt(saved, key) == receipt
        assert casstore.verify_receipt(json.dumps(json.loads(document)), bytes.fromhex(key)) == receipt

    def test_is_verified_without_casstore(self, store, receipt):
        fields = json.loads(receipt.to_json())
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(store.admin.public_key))
        key.verify(
            bytes.fromhex(fields["signature"]), b"casstore receipt\n" + compact(fields | {"signature": ""})
        )

    def test_fails_when_any_part_is_altered_added_or_removed(self, receipt):
        def alterations(value):
            if isinstance(value, dict):
                yield value | {"note": 1}
                for name, item in value.items():
                    yield from (value | {name: other} for other in alterations(item))
                    if item:
                        yield {key: item for key, item in value.items() if key != name}
            elif isinstance(value, list):
                yield value[1:] if value else [{"kind": "session"}]
                for at, item in enumerate(value):
                    yield from ([*value[:at], other, *value[at + 1 :]] for other in alterations(item))
            elif isinstance(value, str):
                yield value[:3] + ("1" if value[3:4] != "1" else "2") + value[4:]
            else:
                yield not value if isinstance(value, bool) else (value or 0) + 1

        document = receipt.to_json()
        repeated = document.replace(b"{", b'{"complete": true,', 1)
        for altered in repeated, *map(json.dumps, alterations(json.loads(document))):
            with pytest.raises((casstore.BadSignature, casstore.ValidationError)):
                casstore.verify_receipt(altered)

    def test_fails_under_another_stores_key(self, open_store, new_location, receipt):
        with pytest.raises(casstore.BadSignature, match="another key"):
            casstore.verify_receipt(receipt, open_store(new_location()).admin.public_key)

    @pytest.mark.parametrize("bad", [None, 7, {}, b"", b"\xff", "\ud800", "[" * 100_000, "{}"], ids=range(8))
    def test_anything_else_is_refused_clearly(self, bad):
        with pytest.raises(casstore.ValidationError, match="receipt"):
            casstore.verify_receipt(bad)
