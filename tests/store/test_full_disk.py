"""A full disk can be emptied, and copied from."""

import errno
import fcntl
import itertools
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import lmdb
import pytest

import casstore
from casstore_index import chores, patience
from casstore_index.local import reserve
from tests.formats import build
from tests.support import KEY, MIB, Child, disk_bytes, in_processes, noise

SECRET = "zebra-quartz-lantern"
FORMAT_1 = Path(build.__file__).with_name("1")


def fill_with_puts(store):
    chat, seeds = store.session("filler", subject="bob"), itertools.count()
    for size in 200_000, 10_000, 500:
        with pytest.raises(casstore.StoreFull):
            for _ in range(5000):
                chat.put(noise(size, next(seeds)))


def fill_from_outside(volume):
    with (volume / "other").open("ab", buffering=0) as file, pytest.raises(OSError) as caught:
        while True:
            file.write(bytes(4096))
    assert caught.value.errno == errno.ENOSPC


def carry_on(folder, elsewhere, fill, sessions=12):
    """`fill` leaves no room at all, and is called again before each step."""
    with casstore.open(folder, key=KEY) as store:
        chats = [store.session(f"chat-{number}", subject="alice") for number in range(sessions)]
        refs = [chat.put(noise(600_000 // sessions, number)) for number, chat in enumerate(chats)]
        fill(store)
    with casstore.open(folder, key=KEY) as store:
        admin, chats = store.admin, [store.session(f"chat-{n}", subject="alice") for n in range(sessions)]
        for number in range(4):
            fill(store)
            admin.release_hold(admin.hold(subject="alice", reason="a dispute").id)
            assert chats[number].revoke(refs[number]).erased
            fill(store)
            assert chats[number].erase().erased
            admin.sweep()
        fill(store)
        if elsewhere:
            admin.backup(elsewhere / "backup")
            assert chats[-1].export(elsewhere / "export.zip")
            with casstore.open(elsewhere / "backup", key=KEY) as copy:
                assert copy.session(chats[-1].id, subject="alice").get(refs[-1]) == chats[-1].get(refs[-1])
        assert admin.verify().ok
        assert admin.erase_subject("alice").erased
        chat = store.session("filler", subject="bob")
        assert chat.get(chat.put(noise(100_000, -1))) == noise(100_000, -1)
        assert admin.verify().ok


SCENARIOS = {}


def scenario(function):
    """It runs in a process of its own, with a store's folder on a new volume of 8 MiB."""
    SCENARIOS[function.__name__] = function
    return function


def messages(count):
    return [casstore.Message("user", os.urandom(100).hex()) for _ in range(count)]


@scenario
def filled_by_the_store(folder, elsewhere):
    carry_on(folder, elsewhere, fill_with_puts)


@scenario
def filled_by_another_program(folder, elsewhere):
    def fill(store):
        if not (folder.parent / "other").exists():
            store.session("filler", subject="bob").put("first")
        fill_from_outside(folder.parent)
        fill_with_puts(store)

    # With 30 sessions and the filler, the keyring ends just where a block does.
    carry_on(folder, elsewhere, fill, sessions=30)


@scenario
def filled_by_one_sessions_messages(folder, elsewhere):
    with casstore.open(folder, key=KEY) as store:
        chat = store.session("chat")
        refs = [chat.put("first"), chat.put("second")]
        with pytest.raises(casstore.StoreFull):
            while True:
                chat.commit(messages(100))
        fill_from_outside(folder.parent)
        assert all(chat.revoke(ref).complete for ref in refs)
        assert store.admin.stats().unswept == 0 and store.admin.verify().ok
        assert chat.erase().complete and chat.put(noise(100_000))


@scenario
def scrubbing_more_than_the_reserve_holds(folder, elsewhere):
    with casstore.open(folder, key=KEY) as store:
        chat = store.session("chat")
        with pytest.raises(casstore.StoreFull):
            while True:
                chat.put(f"{os.urandom(50_000).hex()} {SECRET}")
        fill_from_outside(folder.parent)
        count = len(chat.payloads())
        assert store.admin.scrub(SECRET).complete
        cleaned = [chat.get(info.ref) for info in chat.payloads() if not info.revoked]
        assert len(cleaned) == count and not any(SECRET.encode() in each for each in cleaned)
        assert store.admin.verify().ok


@scenario
def records_cannot_take_the_last_room(folder, elsewhere):
    with casstore.open(folder, key=KEY) as store:
        admin = store.admin
        for number in range(200):
            store.session(f"chat-{number}", subject="alice").put(noise(2000, number))
        hold = admin.hold(subject="alice")
        fill_from_outside(folder.parent)
        for add in lambda: admin.hold(subject="bob", reason="why " * 50), lambda: admin.session("chat-0"):
            with pytest.raises(casstore.StoreFull):
                for _ in range(20_000):
                    add()
        chat = store.session("chat-0", subject="alice")
        assert not all(chat.export(elsewhere / f"{number}.zip").audit_id for number in range(20))
        assert casstore.verify_export(elsewhere / "0.zip")
        admin.backup(elsewhere / "backup")
        admin.release_hold(hold)
        assert len(admin.erase_subject("alice").erased) == 200
        assert admin.sweep().complete and admin.verify().ok
    with casstore.open(elsewhere / "backup", key=KEY) as copy:
        assert len(copy.sessions()) == 200


@scenario
def a_roomy_disk_that_fills_at_a_stroke(folder, elsewhere):
    with patch.object(reserve, "_LOW_BYTES", 0), casstore.open(folder, key=KEY) as store:
        admin, chat = store.admin, store.session("chat")
        for number in range(100):
            store.session(f"chat-{number}", subject="alice").put(noise(1000, number))
        fill_from_outside(folder.parent)
        assert len(admin.erase_subject("alice").erased) == 100
        (folder.parent / "other").unlink()

        ref = chat.put("erased")
        for _ in range(75):
            chat.commit(messages(100))
        store.session("marked").records.write(put=[("notes", "key", "1")])
        store.session("marked").records.write(put=[("notes", "key", "2")])
        fill_from_outside(folder.parent)
        fill_with_puts(store)
        # Whether the rewrite fits depends on how the pages fall, so it is made not to.
        no_room = patch.object(chores, "_move", side_effect=casstore.StoreFull(str(folder)))
        with no_room, pytest.raises(casstore.StoreFull, match="part of the erasure is committed") as caught:
            chat.revoke(ref)
        assert caught.value.partly_erased and chat.stat(ref).revoked and admin.stats().unswept == 2
        assert "an unfinished erasure" in [item.reason for item in admin.sweep(dry_run=True).erased]
        assert store.session("marked").erase().erased
        with no_room, pytest.raises(casstore.StoreFull, match="part of the erasure is committed"):
            admin.sweep()
        (folder.parent / "other").unlink()
        assert [item.reason for item in admin.sweep().erased] == ["an unfinished erasure"]
        assert admin.stats().unswept == 0 and admin.verify().ok


@scenario
def free_pages_past_the_end_of_the_file(folder, elsewhere):
    """Whether an erasure leaves such pages depends on how the pages fall, so here they are made to order."""
    with casstore.open(folder, key=KEY) as store:
        for number in range(100):
            store.session(f"chat-{number}", subject="alice").put(noise(1000, number))
    with lmdb.open(str(folder), lib_version=0) as env:
        with env.begin(write=True) as txn:
            txn.put(b"z", bytes(12 * 4096))
            txn.delete(b"z")
        used = (env.info()["last_pgno"] + 1) * 4096
    os.truncate(folder / "data.mdb", used - 2 * 4096)
    with casstore.open(folder, key=KEY) as store:
        fill_from_outside(folder.parent)
        assert all(store.session(f"chat-{number}", subject="alice").erase().complete for number in range(100))
        assert store.admin.verify().ok


@scenario
def a_store_of_format_1(folder, elsewhere):
    shutil.copytree(FORMAT_1, folder)
    with (folder / "lock.mdb").open("wb") as file:  # As that release leaves it, mostly a hole.
        file.write(bytes(64))
        file.truncate(16384)
    fill_from_outside(folder.parent)
    with casstore.open(folder, key=build.KEY, clock=lambda: build.NOW + 60) as store:
        assert store.admin.verify().ok
        store.admin.backup(elsewhere / "backup")
        other = folder.parent / "other"  # This store has no free page at all, so an erasure needs a few.
        os.truncate(other, other.stat().st_size - (128 << 10))
        assert store.session("imported", **build.OWNER).erase().complete
        assert store.admin.verify().ok
    with casstore.open(elsewhere / "backup", key=build.KEY, clock=lambda: build.NOW + 60) as copy:
        assert copy.session("imported", **build.OWNER).imported_records()


def run_scenario(name, volume, elsewhere):
    SCENARIOS[name](Path(volume) / "store", Path(elsewhere))


@pytest.mark.parametrize("name", SCENARIOS)
def test_on_a_small_volume(tmp_path, name):
    (volume := tmp_path / "volume").mkdir()
    mounted = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', volume]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], check=False).returncode:
        pytest.skip("mounting is not allowed here")
    program = "import sys, tests.store.test_full_disk as this; this.run_scenario(*sys.argv[1:])"
    command = [*mounted, sys.executable, "-c", program, name, volume, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=120)


def test_the_upgrade_waits_for_an_earlier_releases_processes(folder):
    shutil.copytree(FORMAT_1, folder)
    keyring = (folder / "keyring").read_bytes()
    with (folder / "data.mdb").open("rb") as file, patch.object(patience, "LIMIT_SECONDS", 0.05):
        fcntl.flock(file, fcntl.LOCK_SH)
        with pytest.raises(casstore.StoreUnavailable, match=r"earlier release.*stop them"):
            casstore.open(folder, key=build.KEY)
    assert (folder / "keyring").read_bytes() == keyring

    def open_and_outlast_the_others(number):
        with casstore.open(folder, key=build.KEY) as store:
            store.session("count").put(str(number))
            patience.Patience("", "the others").until(lambda: len(store.session("count").payloads()) == 4)

    in_processes(4, open_and_outlast_the_others)


def test_under_a_limit_on_the_size_of_files(folder):
    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * MIB, 3 * MIB))
        carry_on(folder, None, fill_with_puts)

    Child(run).result()


def test_the_reserve_of_a_small_store_is_small(folder):
    with casstore.open(folder) as store:
        store.session("chat").put("text")
    assert disk_bytes(folder) < 144 << 10
