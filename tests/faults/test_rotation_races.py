"""A rotation that finishes just as another user has opened, or read, one of the files that it replaces."""

import itertools
import multiprocessing
import sys
from functools import partial

import pytest

import casstore
from casstore_index import keys
from casstore_index.local import slots
from tests.support import Child


def racing(folder, step, work):
    """Run `work`, and rotate the key at one step of its reading. Say whether it got that far."""
    steps = itertools.count()

    def profile(frame, event, argument):
        if frame.f_code.co_filename in (slots.__file__, keys.__file__) and event == "c_call":
            is_reading = frame.f_code.co_name in ("read_key_file", "read_many", "<listcomp>")
            if is_reading and not is_writing(frame) and next(steps) == step:
                rotations.send(None)
                rotations.recv()

    def is_writing(frame):
        return frame is not None and (frame.f_code.co_name == "_attempt_commit" or is_writing(frame.f_back))

    def rotate():
        requests.recv()
        with casstore.open(folder) as store:
            store.admin.rotate_key()
        requests.send(None)

    rotations, requests = multiprocessing.Pipe()
    rotator = Child(rotate)
    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)
        rotator.kill()
    return next(steps) > step


@pytest.fixture
def ref(folder):
    with casstore.open(folder) as store:
        return store.session("chat").put("kept")


def test_the_store_opens(folder, ref):
    def read():
        with casstore.open(folder) as store:
            assert store.session("chat").get(ref) == b"kept"

    assert next(step for step in itertools.count() if not racing(folder, step, read)) > 3


def test_a_backup_gets_the_key_that_opens_it(folder, ref, tmp_path):
    with casstore.open(folder) as store:
        for step in itertools.count():
            backup = tmp_path / f"backup-{step}"
            has_raced = racing(folder, step, partial(store.admin.backup, backup, include_key=True))
            with casstore.open(backup) as copy:
                assert copy.session("chat").get(ref) == b"kept"
            if not has_raced:
                break
    assert step > 1
