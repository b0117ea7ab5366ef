import resource
from functools import partial

import pytest

import casstore
from rigs import io_errors, shim
from tests.faults.support import or_skip, run, write_after_a_rotation_whose_last_sync_fails
from tests.support import MIB, Child, disk_bytes, noise


def test_any_step_that_replaces_a_file_may_fail():
    tally = run(io_errors, 7, None, ("create", "rotate", "compact"))
    assert tally.failures == []
    assert tally.figures["faults"] > 50


def test_a_given_key_is_not_forgotten_when_its_rotation_fails_late():
    assert or_skip(shim.preloaded, write_after_a_rotation_whose_last_sync_fails) == b"still works"


@pytest.mark.parametrize("room", [0, 1000, 50_000])
def test_a_write_that_runs_out_of_room_midway_is_store_full(folder, room):
    def fill():
        with casstore.open(folder) as store:
            chat = store.session("chat")
            kept = chat.put("kept")
            limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE)
            _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
            limit((disk_bytes(folder) + room, hard))
            with pytest.raises(casstore.StoreFull):
                chat.put(noise(MIB))
            limit((hard, hard))
            assert [chat.get(kept), chat.get(chat.put(noise(MIB)))] == [b"kept", noise(MIB)]
            assert store.admin.verify().ok
        return sorted(path.name for path in folder.iterdir())

    assert Child(fill).result() == ["ballast", "data.mdb", "keyring", "lock.mdb", "master.key", "write.lock"]
