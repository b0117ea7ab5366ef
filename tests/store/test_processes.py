import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest

import casstore
from casstore_index.local import environment
from tests.support import KEY, MIB, Child, disk_bytes, in_processes, noise, prose


def test_a_store_opens_twice_also_through_a_link(folder, tmp_path):
    first = casstore.open(folder)
    (tmp_path / "link").symlink_to(folder)
    with casstore.open(tmp_path / "link") as second:
        ref = first.session("chat").put("shared")
        first.close()
        assert second.session("chat").get(ref) == b"shared"
        assert second.session("chat").put("more")


def test_both_sides_of_a_fork_go_on_while_threads_are_busy(chat):
    data, stop = prose(3 * MIB), threading.Event()
    ref = chat.put(data)
    rounds = []

    def keep_busy():
        while not stop.is_set():
            rounds.append(chat.get(ref) == data and chat.put(str(len(rounds))))

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for number in range(8):
            assert (
                chat.get(Child(lambda n=number: chat.put(chat.get(ref) + b"%d" % n)).result())
                == data + b"%d" % number
            )
    finally:
        stop.set()
        thread.join()
    assert rounds and all(rounds)


def test_the_map_grows_under_two_writers_and_a_reader(folder, monkeypatch):
    monkeypatch.setattr(environment, "FIRST_MAP_BYTES", MIB)
    with casstore.open(folder) as store:
        chat = store.session("chat")
        first = chat.put("first")
        writers = [
            Child(lambda w=w: [chat.put(noise(3 * MIB, 10 * w + n)) for n in range(8)]) for w in range(2)
        ]
        while any(writer.process.is_alive() for writer in writers):
            assert chat.get(first) == b"first"
        for w, writer in enumerate(writers):
            assert [chat.get(ref) for ref in writer.result()] == [
                noise(3 * MIB, 10 * w + n) for n in range(8)
            ]
        assert store.admin.verify().ok


def test_readers_killed_in_mid_read_do_not_pin_space(folder):
    with casstore.open(folder) as store:
        chat = store.session("chat")
        ref = chat.put(prose(100_000))

        def die_reading():
            environment.LmdbUpdate.get_many = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            chat.get(ref)

        for _ in range(200):
            reader = Child(die_reading).process
            reader.join()
            assert reader.exitcode == -signal.SIGKILL
        time.sleep(0.06)
        for number in range(500):
            chat.put(str(number))
        assert disk_bytes(folder) < MIB
        assert store.admin.verify().ok


def test_a_writer_killed_in_mid_commit_leaves_no_lock_and_no_trace(folder):
    with casstore.open(folder) as store:
        chat = store.session("chat")
        chat.put("before")

        def die_writing():
            apply = environment.LmdbUpdate.apply
            environment.LmdbUpdate.apply = lambda *args: (apply(*args), os.kill(os.getpid(), signal.SIGKILL))
            chat.put("never")

        Child(die_writing).process.join()
        chat.put("after")
        assert [chat.get(info.ref) for info in chat.payloads()] == [b"before", b"after"]
        assert store.admin.verify().ok


def test_readers_follow_a_session_that_others_keep_rekeying(chat, open_store, location):
    kept = chat.put(prose(200_000))
    done = multiprocessing.get_context("fork").Event()

    def work(number):
        if number < 2:
            for step in range(40):
                chat.revoke(chat.put(f"{number} {step}"))
            return done.set()
        while not done.is_set():
            with casstore.open(location, key=KEY) as store:  # A new store has no keys cached.
                assert store.session("chat-1", workspace="acme", subject="alice").get(kept) == prose(200_000)
        return None

    in_processes(4, work)
    assert sum(info.revoked for info in chat.payloads()) == 80


def test_an_erasure_is_not_starved_by_busy_writers(chat):
    ref, stop = chat.put("doomed"), threading.Event()

    def write():
        while not stop.is_set():
            chat.put(os.urandom(8))

    threads = [threading.Thread(target=write) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        assert chat.revoke(ref).erased
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA counts all private memory only on Linux")
def test_a_stream_larger_than_memory_goes_in_and_out(folder):
    program = """if True:
        import hashlib, os, sys, casstore
        block = os.urandom(1 << 19).hex().encode()
        with casstore.open(sys.argv[1]) as store:
            chat = store.session("chat")
            ref = chat.put(b"%d" % n + block for n in range(400))
            assert hashlib.file_digest(chat.open(ref), "sha256").hexdigest() == ref.sha256
            assert list(chat.grep(ref, "needle")) == []
    """

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (320 * MIB, 320 * MIB))

    subprocess.run([sys.executable, "-c", program, folder], preexec_fn=limit, check=True)
