"""What a process leaves behind when it closes a store, is interrupted, loses its server, or ends."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import casstore
from casstore_index.postgres.connection import Connection
from tests.postgres.support import blocked_writes, connections, waiting
from tests.support import KEY, STAGED_BYTES, until

pytestmark = pytest.mark.engine("postgres")

MAX_CONNECTIONS = 16

OPENING = "import os, sys, threading, time, casstore\nstore = casstore.open(sys.argv[1], key=sys.argv[2])\n"
CARELESS = """
store.session("s").put(b"first")
threading.Thread(target=store.state.wait, args=[0], daemon=True).start()
print(flush=True)
input()
store.session("s").put(b"second")
"""
INTERRUPTED = """
import random, signal
# Compiling the rules takes longer than any delay here, and so would never end.
store = casstore.open(sys.argv[1], key=sys.argv[2], policy=casstore.Policy(builtin=False))
chat, delays = store.session("s"), random.Random(0)
chat.put(b"first")
signal.signal(signal.SIGALRM, signal.default_int_handler)
for number in range(600):
    try:
        signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 1e-3))
        try:
            chat.put(str(number))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
print(chat.get(chat.put(b"last")), store.admin.verify().ok)
"""
FORKING = f"""
writer = store.session("s").writer()
writer.write(os.urandom({STAGED_BYTES}))
if os.fork():
    os._exit(0)
input()
"""


def script(text, url):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", OPENING + text, url, KEY.hex()], text=True, **pipes)


def test_closing_ends_queued_calls_and_waiters_at_once(postgres, location, named):
    store = casstore.open(named + "&connect_timeout=8", key=KEY)
    chat = store.session("s")
    chat.put(b"first")
    with ThreadPoolExecutor(MAX_CONNECTIONS + 2) as pool:
        waiter = pool.submit(store.state.wait, 0)
        with blocked_writes(postgres, location):
            running = [pool.submit(chat.put, f"put {number}") for number in range(MAX_CONNECTIONS)]
            until(lambda: waiting(postgres) == MAX_CONNECTIONS)
            queued = pool.submit(chat.payloads)
            until(queued.running)
            store.close()
            for call in queued, waiter:
                with pytest.raises(casstore.StoreUnavailable, match="the store is closed"):
                    call.result(timeout=5)
        assert len({call.result() for call in running}) == MAX_CONNECTIONS
    until(lambda: not connections(postgres, location))


def test_callers_that_queue_open_no_more_connections(postgres, relay, location):
    with (
        casstore.open(relay.in_front_of(location) + "&connect_timeout=60", key=KEY) as store,
        ThreadPoolExecutor(3 * MAX_CONNECTIONS) as pool,
    ):
        chat = store.session("s")
        chat.put(b"first")
        before = relay.accepted
        with blocked_writes(postgres, location):
            puts = pool.map(chat.put, [f"put {number}" for number in range(3 * MAX_CONNECTIONS)])
            until(lambda: waiting(postgres) == MAX_CONNECTIONS)
        assert len(set(puts)) == 3 * MAX_CONNECTIONS
        assert relay.accepted - before == MAX_CONNECTIONS - 1


def test_an_interrupted_wait_for_a_lock_leaves_nothing_held(postgres, location, chat):
    def interrupt():
        until(lambda: waiting(postgres))
        os.kill(os.getpid(), signal.SIGINT)

    chat.put(b"first")
    for _ in range(MAX_CONNECTIONS + 1):
        with blocked_writes(postgres, location), pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            chat.put(b"interrupted")
        until(lambda: not waiting(postgres))
    chat.put(b"second")
    assert len(chat.payloads()) == 2


def test_interrupts_at_any_moment_leave_the_store_usable(location):
    with script(INTERRUPTED, location) as child:
        try:
            printed, complaints = child.communicate(timeout=60)
        finally:
            child.kill()
    assert printed == "b'last' True\n", complaints


def test_an_interrupt_that_breaks_a_pipeline_still_reaches_the_caller(store, chat, monkeypatch):
    execute = Connection.execute

    def interrupt(connection, *args, **options):
        if connection._pipeline is None:
            return execute(connection, *args, **options)
        # An interrupt can leave psycopg's queues out of step. Ending the pipeline then pops an empty one.
        connection._pipeline.command_queue.append([].pop)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Connection, "execute", interrupt)
        chat.put("interrupted")
    assert chat.get(chat.put("afterwards")) == b"afterwards"


def test_a_host_that_loses_its_connections_and_never_closes_says_nothing(postgres, location, named):
    with script(CARELESS, named) as child:
        child.stdout.readline()
        assert connections(postgres, location, "pg_terminate_backend(pid, 5000)")
        assert child.communicate("\n", timeout=30) == ("", "")
    assert child.returncode == 0


def test_a_forked_child_does_not_keep_its_dead_parents_locks(postgres, location, named, store):
    before = postgres.lock_holders()
    with script(FORKING, named) as parent:
        try:
            assert parent.wait(timeout=30) == 0
            until(lambda: postgres.lock_holders() <= before)
        finally:
            parent.communicate("\n")
    assert [item.kind for item in store.admin.sweep().erased] == ["leftovers"]
