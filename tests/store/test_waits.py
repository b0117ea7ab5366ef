"""Nothing that a caller keeps, and no long read, holds others up. Every wait ends."""

import fcntl
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import lmdb
import pytest

import casstore
from casstore_index import patience
from casstore_index.engine import all_rows
from casstore_index.local import environment, files, write_lock
from casstore_index.local.folder import open_folder
from tests.support import KEY, MIB, Child, in_new_interpreter, noise

pytestmark = pytest.mark.engine("lmdb")

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def db(store):
    index = open_folder(Path(store.location), KEY, create=False)
    yield index.engine
    index.close()


@pytest.fixture
def impatient(monkeypatch):
    @contextmanager
    def impatient(awaited):
        with monkeypatch.context() as patch, pytest.raises(casstore.StoreUnavailable, match=awaited):
            patch.setattr(patience, "LIMIT_SECONDS", 0.05)
            yield

    return impatient


@contextmanager
def paused(begin, then=lambda snapshot: None):
    """Keep another thread in the middle of a transaction."""
    reached, released = threading.Event(), threading.Event()

    def work(snapshot, *slots):
        reached.set()
        assert released.wait(60)
        return then(snapshot)

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(begin, work)
        try:
            assert reached.wait(60)
            yield outcome
        finally:
            released.set()
    outcome.result()


@contextmanager
def stuck_writer(db):
    reached = FORK.Event()
    child = Child(db.write, lambda update: (reached.set(), time.sleep(120)), None)
    try:
        assert reached.wait(60)
        yield
    finally:
        child.kill()


def rows(snapshot):
    return [row for batch in all_rows(snapshot) for row in batch]


def is_queueing(db, child):
    """Whether a lock lies past that of the holder, which is this process."""
    try:
        fcntl.lockf(db._write_lock._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 0, 1)
    except OSError:
        return True
    assert child.process.is_alive()
    fcntl.lockf(db._write_lock._file, fcntl.LOCK_UN, 0, 1)
    return False


def test_kept_errors_hold_nothing(chat, location):
    kept, gone, errors = chat.put("kept"), chat.put("gone"), []
    chat.revoke(gone)
    for _ in range(2000):
        with pytest.raises(casstore.CasstoreError) as caught:
            chat.get(gone)
        errors.append(caught.value)
    assert not any(isinstance(error, casstore.StoreUnavailable) for error in errors)
    assert chat.get(kept) == b"kept"
    assert in_new_interpreter(location, "print(store.admin.verify().ok)") == "True"


def test_kept_snapshots_hold_nothing(db):
    kept = [db.read(lambda snapshot: (snapshot, snapshot.get, all_rows(snapshot))) for _ in range(300)]
    kept += [db.freeze(lambda snapshot, slots: snapshot) for _ in range(300)]
    kept += [db.wait_for(lambda snapshot: snapshot, b"", 0) for _ in range(300)]
    assert "no active readers" in db._attached().readers()


def test_a_lack_of_readers_slots_is_not_damage(chat, db, location, impatient):
    ref = chat.put("text")
    held = [db._attached().begin() for _ in range(254)]
    with impatient("reader's slot"):
        chat.get(ref)
    with impatient("reader's slot"):
        casstore.open(location, key=KEY)
    held.clear()
    assert chat.get(ref) == b"text"


@pytest.mark.parametrize(
    "kind", [lmdb.ReadersFullError, lmdb.BadRslotError, lmdb.MapResizedError, lmdb.VersionMismatchError]
)
def test_lmdb_s_limits_are_not_damage(kind, folder):
    assert isinstance(environment.explain(kind("failed"), folder), casstore.StoreUnavailable)


@pytest.mark.parametrize("holder", ["thread", "process"])
def test_a_write_that_gave_up_never_lands(chat, db, impatient, holder):
    ref = chat.put("before")

    def give_up(number):
        with pytest.raises(casstore.StoreUnavailable, match="write lock"):
            chat.put(f"never {number}")

    with stuck_writer(db) if holder == "process" else paused(lambda work: db.write(work, None)):
        with impatient("write lock"), ThreadPoolExecutor(4) as pool:
            list(pool.map(give_up, range(4)))
            chat.put("never")
        assert chat.get(ref) == b"before"
    chat.put("after")
    assert [chat.get(info.ref) for info in chat.payloads()] == [b"before", b"after"]


def test_the_wait_for_the_folder_ends(folder, impatient):
    casstore.open(folder).close()
    with files.locked(folder), impatient("folder's lock"):
        casstore.open(folder)
    casstore.open(folder).close()


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_waiting_process_writes_next_unless_it_is_stopped(db, monkeypatch, is_stopped):
    monkeypatch.setattr(write_lock, "_COURTESY_SECONDS", 0.05 if is_stopped else 60)
    monkeypatch.setattr(write_lock, "_TURN_NANOSECONDS", 0)
    started = FORK.Event()

    def sign(name):
        db.write(lambda update: update.apply({b"z": (update.get(b"z") or b"") + name}), None)

    def hold():
        fcntl.lockf(db._write_lock._file, fcntl.LOCK_UN, 0, 1)
        started.set()
        while not is_queueing(db, child):
            time.sleep(0.01)
        if is_stopped:
            os.kill(child.process.pid, signal.SIGSTOP)
            os.waitpid(child.process.pid, os.WUNTRACED)

    child = Child(lambda: (started.wait(60), sign(b"waiter ")))
    db.without_writers(hold)
    sign(b"holder ")
    os.kill(child.process.pid, signal.SIGCONT)
    child.result()
    order = db.write(lambda update: (update.get(b"z"), update.apply({b"z": None}))[0], None)
    assert order == (b"holder waiter " if is_stopped else b"waiter holder ")


@pytest.mark.parametrize("call", ["read", "freeze"])
def test_a_fork_neither_waits_for_a_long_read_nor_spoils_it(chat, db, call):
    ref = chat.put(noise(MIB))
    before = db.read(rows)

    def churn():
        chat.revoke(ref)
        for number in range(10):
            chat.revoke(chat.put(noise(MIB, number + 1)))

    with paused(getattr(db, call), rows) as outcome:
        Child(churn).result()
        assert chat.get(chat.put("more")) == b"more"
    assert outcome.result() == before


def test_a_fork_that_cannot_wait_for_a_write_tells_the_child(chat, db, monkeypatch):
    def use():
        with pytest.raises(casstore.StoreUnavailable, match="forked during a write"):
            chat.payloads()

    with paused(lambda work: db.write(work, None)), monkeypatch.context() as patch:
        patch.setattr(patience, "LIMIT_SECONDS", 0.05)
        Child(use).result()
    assert chat.get(chat.put("parent")) == b"parent"


def test_a_fork_waits_for_an_import_that_casstore_began(location):
    program = """
        import os, signal, sys, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        began = threading.Event()

        class Slow:
            def create_module(self, spec): pass
            def exec_module(self, module):
                began.set()
                time.sleep(0.2)
                module.verify, module.VerifyError = lambda path: [], ValueError
            def find_spec(self, name, *rest):
                return type(os.__spec__)(name, self) if name == "lmdb.verify" else None

        sys.meta_path.insert(0, Slow())
        threading.Thread(target=store.admin.verify).start()
        began.wait()
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(not store.admin.verify().ok)
        print(os.wait()[1])
    """
    assert in_new_interpreter(location, program) == "0"


def test_the_map_grows_during_a_long_read(folder, monkeypatch):
    monkeypatch.setattr(environment, "FIRST_MAP_BYTES", MIB)
    with casstore.open(folder, key=KEY) as store:
        index = open_folder(folder, KEY, create=False)
        with paused(index.engine.freeze, rows) as outcome:
            assert store.session("chat").get(store.session("chat").put(noise(3 * MIB))) == noise(3 * MIB)
        assert outcome.result() == index.engine.read(rows)
        index.close()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_map_grows_while_there_is_address_space(folder, monkeypatch):
    def grow():
        with casstore.open(folder, key=KEY):
            db = open_folder(folder, KEY, create=False).engine
            mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped + 2048 * MIB,) * 2)
            with pytest.raises(casstore.StoreUnavailable, match="address space"):
                for _ in range(100):
                    db._mend(lmdb.MapFullError("full"))
            db.write(lambda update: update.apply({b"z": b"written"}), None)
            return db._attached().info()["map_size"]

    assert Child(grow).result() > 2560 * MIB


def test_two_containers_with_one_process_id_are_told_the_remedy(folder):
    contained = ["unshare", "-Urpf", sys.executable, "-c"]
    if not shutil.which("unshare") or subprocess.run([*contained, ""], check=False).returncode:
        pytest.skip("namespaces are not allowed here")
    program = "import casstore, sys; store = casstore.open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [*contained, program, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        second = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    assert first.returncode == 0
    assert all(word in second.stderr for word in ("StoreUnavailable", "another container", "PID namespace"))
