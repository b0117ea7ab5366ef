"""Erased means unrecoverable, even with the store's files, an older data file and the master key."""

import hashlib
import itertools
import os
import shutil
from contextlib import nullcontext, suppress

import pytest

import casstore
from casstore import Message
from casstore.blobs.tree import leaf_digest
from casstore_index.local.engine import LmdbEngine
from casstore_index.local.slots import SlotFile
from casstore_index.shredder import Shredder
from casstore_index.transaction import Transaction
from tests.erasure.support import CASES, MARKER, TEXT, chat_of, long
from tests.forensics import decrypt, recover, scope_keys, seize
from tests.support import KEY, MIB, Child, noise, short_steps

BYSTANDER = "zq-bystander-1146"
KILLED = 9

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(params=["at once", "in steps"])
def pace(request):
    with short_steps(4) if request.param == "in steps" else nullcontext():
        yield


def fill(store, clock, case):
    store.session("other", subject="bob").put(long(BYSTANDER))
    case.fill(store, clock)
    before = seize(store.location)
    case.prepare(store)
    return before


@every_case
def test_the_text_is_recovered_before_an_erasure_and_not_after(store, clock, case, pace):
    before = fill(store, clock, case)
    plan = case.erase(store, dry_run=True)
    assert MARKER in recover(store.location, before)
    receipt = case.erase(store)
    found = recover(store.location, before)
    assert MARKER not in found and BYSTANDER in found
    assert receipt.verify(store.admin.public_key) and not plan.verify()
    assert set(map(repr, plan.erased)) == set(map(repr, receipt.erased)) != set()
    assert (receipt.audit_id, receipt.audit_hash) in {(each.id, each.hash) for each in store.admin.audit()}


def die_at(step, folder, clock, case):
    """A step is a write to the keyring or a commit."""
    steps = itertools.count()

    def counted(function):
        def call(*args):
            if next(steps) == step:
                os._exit(KILLED)
            function(*args)

        return call

    with casstore.open(folder, key=KEY, clock=clock) as store:
        SlotFile.write = counted(SlotFile.write)
        LmdbEngine._attempt_commit = counted(LmdbEngine._attempt_commit)
        case.erase(store)


@every_case
def test_an_erasure_that_is_killed_at_any_step_is_finished_or_can_be_repeated(tmp_path, clock, case, pace):
    with casstore.open(tmp_path / "original", key=KEY, clock=clock) as store:
        before = fill(store, clock, case)
    finished_by_opening = 0
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "original", tmp_path / str(step))
        child = Child(die_at, step, folder, clock, case).process
        child.join()
        was_recoverable = MARKER in recover(folder, before)
        with casstore.open(folder, key=KEY, clock=clock) as store:
            finished_by_opening += was_recoverable and MARKER not in recover(folder, before)
            is_due = False
            with suppress(IndexError, casstore.SubjectNotFound):
                plan = case.erase(store, dry_run=True)
                is_due = plan.dry_run and bool(plan.erased)
            if is_due:
                case.erase(store)
            assert store.admin.verify().ok
        found = recover(folder, before)
        assert MARKER not in found and BYSTANDER in found, step
        if child.exitcode != KILLED:
            break
    assert child.exitcode == 0 and step > 4 and finished_by_opening


class TestTheSearchCanFail:
    @pytest.mark.engine("lmdb")
    def test_it_finds_what_was_only_deleted_in_free_pages(self, store, chat):
        chat.records.write(put=[("notes", "a", TEXT), ("notes", "b", long("zq-chunked"))])
        chat.records.write(clear=["notes"])
        assert MARKER in recover(store.location) and "zq-chunked" in recover(store.location)

    @pytest.mark.engine("lmdb")
    @every_case
    def test_it_finds_the_text_if_old_keys_are_not_wiped(self, store, clock, monkeypatch, case):
        before = fill(store, clock, case)
        monkeypatch.setattr(Shredder, "pay_wipes", lambda txn: None)
        case.erase(store)
        assert MARKER in recover(store.location, before)

    def test_it_finds_the_text_with_an_old_keyring(self, store, chat):
        chat.put(long(TEXT))
        rows, keys = seize(store.location), scope_keys(store.location)
        chat.erase()
        assert MARKER in decrypt(rows, keys) and MARKER not in recover(store.location, rows)


@pytest.mark.parametrize("action", ["erase", "delete"])
def test_ending_a_session_leaves_no_ref_digest_or_fingerprint(store, chat, tmp_path, action):
    kept = chat.put("for the auditors", retention="compliance")
    refs = [chat.put("4111"), chat.put(long(TEXT)), chat.put("holds swordfish")]
    chat.commit([Message("user", TEXT)], "a context", operation_id="turn-1")
    chat.commands("run").run("one", "zq-fingerprint", lambda: None)
    refs.append(chat.messages()[0].ref)
    before = seize(store.location)
    receipts = [chat.revoke(refs[0]), chat.scrub("swordfish"), getattr(chat, action)()]
    store.admin.erasure_log(tmp_path / "log")
    proof = b"".join([*(receipt.to_json() for receipt in receipts), (tmp_path / "log").read_bytes()])
    found = recover(store.location, before)
    digests = [hashlib.sha256(text).hexdigest() for text in (b"a context", b"swordfish")]
    for digits in digests + [ref.sha256 for ref in refs] + [ref.ref[5:] for ref in refs]:
        assert digits[:16].encode() not in proof
        assert digits[:16] not in found and bytes.fromhex(digits[:16]) not in found
    assert "zq-fingerprint" not in found and b"zq-fingerprint" not in proof
    assert bytes.fromhex(kept.sha256) in found


def test_a_revoked_payloads_name_and_chunk_digests_go_too(store, chat):
    data = noise(200_000)
    ref = chat.put(data, name=MARKER)
    digest, before = leaf_digest(data[: store.limits.chunk_bytes]), seize(store.location)
    assert digest in recover(store.location)
    chat.revoke(ref)
    found = recover(store.location, before)
    assert digest not in found and MARKER not in found


def test_a_deleted_sessions_equal_payload_survives_in_another(store, chat):
    other = chat_of(store, "chat-2")
    ref = other.put(long(TEXT))
    chat.put(long(TEXT))
    fork = chat.fork("fork")
    chat.delete()
    assert other.get(ref) == fork.get(fork.payloads()[0].ref) == long(TEXT).encode()


@pytest.mark.parametrize("cure", [lambda admin: admin.sweep(), lambda admin: admin.scrub(MARKER)])
@pytest.mark.parametrize("work", ["upload", "fork"])
def test_what_a_dead_writer_left_is_erased(store, chat, monkeypatch, run_to_death, work, cure):
    def pieces():
        yield from (TEXT.encode() + bytes([number]) * MIB for number in range(1, 40))
        os._exit(0)

    def fork():
        monkeypatch.setattr(Transaction, "rename", lambda *_: os._exit(0))
        chat.fork("fork")

    chat.put(TEXT if work == "fork" else "stays")
    run_to_death(fork if work == "fork" else lambda: chat.put(pieces()))
    if work == "fork":
        chat.erase()
    before = seize(store.location)
    assert MARKER in recover(store.location)
    cure(store.admin)
    assert MARKER not in recover(store.location, before)
