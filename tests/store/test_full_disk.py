"""A full disk can be emptied, and copied from."""

import errno
import itertools
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import casstore
from tests.support import KEY, MIB, Child, disk_bytes, noise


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


def revoke_from_most_of_the_volume(folder):
    with casstore.open(folder, key=KEY) as store:
        chat, refs = store.session("chat"), []
        with pytest.raises(casstore.StoreFull):
            for start in itertools.count(step=50):
                refs += chat.put_many([noise(200, seed) for seed in range(start, start + 50)])
        for ref in refs[:3]:
            assert chat.revoke(ref).complete
        assert chat.get(refs[-1]) == noise(200, len(refs) - 1) and store.admin.verify().ok
        assert chat.erase().complete and chat.put(noise(100_000))


def on_a_volume(volume, elsewhere, filler):
    volume, elsewhere = Path(volume), Path(elsewhere)
    if filler == "one session":
        revoke_from_most_of_the_volume(volume / "store")
        return
    if filler == "store":
        carry_on(volume / "store", elsewhere, fill_with_puts)
        return

    def fill(store):
        if not (volume / "other").exists():
            store.session("filler", subject="bob").put("first")
        fill_from_outside(volume)
        fill_with_puts(store)

    # With 30 sessions and the filler, the keyring ends just where a block does.
    carry_on(volume / "store", elsewhere, fill, sessions=30)


@pytest.mark.parametrize("filler", ["store", "one session", "another program"])
def test_on_a_small_volume(tmp_path, filler):
    (volume := tmp_path / "volume").mkdir()
    mounted = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', volume]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], check=False).returncode:
        pytest.skip("mounting is not allowed here")
    program = "import sys, tests.store.test_full_disk as this; this.on_a_volume(*sys.argv[1:])"
    command = [*mounted, sys.executable, "-c", program, volume, tmp_path, filler]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=120)


def test_under_a_limit_on_the_size_of_files(folder):
    def run():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * MIB, 3 * MIB))
        carry_on(folder, None, fill_with_puts)

    Child(run).result()


def test_the_reserve_of_a_small_store_is_small(folder):
    with casstore.open(folder) as store:
        store.session("chat").put("text")
    assert disk_bytes(folder) < 128 << 10
