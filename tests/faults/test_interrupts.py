"""An interrupt at each step of sharing commits, threads or connections, which a timer would seldom hit."""

import itertools
import sys
import threading
from contextlib import suppress

import pytest

import casstore
from casstore.blobs import pool
from casstore_index.local import commits
from casstore_index.postgres import server
from tests.support import KEY, MIB, Child, prose


def interrupt_at(step, module):
    """Python delivers a signal on entering a function, and on returning from one that is written in C.

    The `__enter__` of a `with` statement is the exception, though newer Pythons report it to a profiler.
    """
    steps = itertools.count()

    def profile(frame, event, argument):
        if event == "c_return" and argument.__name__ == "__enter__":
            return
        caller = frame.f_back or frame
        is_ours = module.__file__ in (frame.f_code.co_filename, caller.f_code.co_filename)
        if is_ours and event in ("call", "c_return") and next(steps) == step:
            raise KeyboardInterrupt

    sys.setprofile(profile)


def test_no_interrupt_leaves_later_writers_waiting(folder):
    def interrupt_every_step():
        with casstore.open(folder) as store:
            chat = store.session("chat")
            for step in itertools.count():
                with suppress(KeyboardInterrupt):
                    interrupt_at(step, commits)
                    chat.put(f"interrupted at {step}")
                    break
                other = threading.Thread(target=chat.put, args=[f"after {step}"], daemon=True)
                other.start()
                other.join(60)
                assert not other.is_alive(), step
        return step

    assert Child(interrupt_every_step).result() > 5


def test_no_interrupt_stops_later_large_reads(folder):
    def interrupt_every_step():
        with casstore.open(folder) as store:
            chat, data = store.session("chat"), prose(3 * MIB)
            ref = chat.put(data)
            for step in itertools.count():
                with suppress(KeyboardInterrupt):
                    interrupt_at(step, pool)
                    assert chat.get(ref) == data
                    break
                assert chat.get(ref) == data
            sys.setprofile(None)
        return step

    assert Child(interrupt_every_step).result() > 5


@pytest.mark.engine("postgres")
def test_no_interrupt_costs_the_pool_a_place(location):
    def interrupt_every_step():
        with casstore.open(location + "&max_connections=1", key=KEY) as store:
            chat = store.session("chat")
            ref = chat.put("text")
            for step in itertools.count():
                with suppress(KeyboardInterrupt):
                    interrupt_at(step, server)
                    chat.get(ref)
                    break
                assert chat.get(ref) == b"text"
            sys.setprofile(None)
        return step

    assert Child(interrupt_every_step).result() > 5
