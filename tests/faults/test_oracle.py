"""The rigs notice the faults that they exist to find."""

import shutil
from contextlib import closing

import pytest

import casstore
from rigs import oracle, power_cuts
from rigs.ledger import Call, Ending, Ledger
from rigs.oracle import Fault
from rigs.remains import erased_remains
from rigs.workload import Host, payloads, secret
from tests.faults.support import run, without_syncs_of


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "ledger") as ledger:
        yield ledger


@pytest.fixture
def host(ledger, tmp_path):
    with closing(Host("host", ledger, tmp_path)) as host:
        host.call("open")
        yield host


def faults(host, ledger):
    return {finding.fault for finding in oracle.read_back(host.store, ledger.calls())}


def pretend(ledger, call, ending=Ending.ACKNOWLEDGED):
    ledger.begin(call)
    ledger.end(call, ending)


@pytest.mark.parametrize("kind", ["put", "put_many", "commit", "record", "exact", "append"])
def test_a_write_that_was_acknowledged_and_not_made_is_lost(host, ledger, kind):
    host.call(kind, "ada")
    assert faults(host, ledger) == set()
    pretend(ledger, Call("ghost", kind, "ada"))
    assert faults(host, ledger) == {Fault.LOST}


@pytest.mark.parametrize("kind", ["put", "commit", "record", "exact", "append"])
def test_a_write_that_outlives_its_erasure_has_returned(host, ledger, kind, tmp_path):
    host.call(kind, "ada")
    pretend(ledger, Call("ghost", "erase", "ada"))
    assert faults(host, ledger) == {Fault.RETURNED}
    assert erased_remains(tmp_path / "store", ledger.calls())


def test_a_secret_must_stay_until_it_is_scrubbed_and_no_longer(host, ledger, tmp_path):
    host.call("exact", "ada")
    write = ledger.calls()[-1]
    pretend(ledger, Call("ghost", "scrub_secret", "ada", write.id))
    assert faults(host, ledger) == {Fault.RETURNED} and erased_remains(tmp_path / "store", ledger.calls())
    host.store.session("ada").scrub(secret(write.id))
    assert faults(host, ledger) == set() and not erased_remains(tmp_path / "store", ledger.calls())
    assert {each.fault for each in oracle.read_back(host.store, [write])} == {Fault.LOST}


def test_a_secret_outside_the_vault_is_exposed(ledger, tmp_path):
    with closing(Host("host", ledger, tmp_path, policy=casstore.Policy(builtin=False))) as host:
        host.call("exact")
    assert [each.fault for each in erased_remains(tmp_path / "store", ledger.calls())] == [Fault.EXPOSED]


def test_part_of_a_batch_is_half_done(host, ledger):
    pretend(ledger, Call("ghost", "put_many", "ada"), Ending.UNKNOWN)
    assert faults(host, ledger) == set()
    host.store.session("ada").put(payloads("put_many", "ghost")[0])
    assert faults(host, ledger) == {Fault.HALF_DONE}


def test_a_stray_copy_of_the_keyring_brings_erased_content_back(host, ledger, tmp_path):
    host.call("put", "ada")
    old = shutil.copytree(tmp_path / "store", tmp_path / "old", ignore=shutil.ignore_patterns("lock.mdb"))
    host.call("revoke")
    (old / "data.mdb").rename(tmp_path / "store/data.mdb.old")
    assert erased_remains(tmp_path / "store", ledger.calls()) == []
    (old / "keyring").rename(tmp_path / "store/keyring.old")
    assert erased_remains(tmp_path / "store", ledger.calls())


@pytest.mark.parametrize("name", ["data.mdb", "keyring", "master.key.new", "store"])
def test_power_cuts_expose_a_sync_that_was_removed(name):
    assert run(power_cuts, 7, 17, without_syncs_of(name)).failures
