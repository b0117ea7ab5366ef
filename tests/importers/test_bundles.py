"""Imported messages are compressed together, and each is still found, changed and erased alone."""

import lmdb
import pytest

import casstore
from casstore import ImportRecord, Message
from casstore.core.tables import PAYLOADS
from tests.forensics import recover, seize
from tests.support import KEY, noise, prose, short_steps


def texts(count, start=0):
    return [f"{noise(300, number).hex()} ends {number}" for number in range(start, start + count)]


def bring(session, said, source="log"):
    return session.import_records(ImportRecord(source, Message("user", text)) for text in said)


def contents(session):
    return [message.content for message in session.messages()]


def test_messages_that_are_alike_take_little_room(store, chat):
    shared = prose(2000).decode()
    before = store.admin.stats().disk_bytes
    bring(chat, [f"{number} {shared}" for number in range(2000)])
    assert store.admin.stats().disk_bytes - before < 2000 * 300


def test_each_is_found_however_many_imports_follow(store, chat):
    said = []
    for number, count in enumerate([1, 1, 1, 700, 3, 1, 1500, 2]):
        bring(chat, new := texts(count, len(said)), f"log-{number}")
        said += new
        assert contents(chat) == said
    bring(chat, said[::50], "repeats")
    assert [chat.get(info.ref).decode() for info in chat.payloads()[::50]] == said[::50]
    assert len(chat.payloads()) == len(said)
    assert store.admin.verify().problems == []


@pytest.mark.parametrize("step_rows", [2, 4096])
@pytest.mark.parametrize("how", ["revoke", "scrub"])
def test_one_is_erased_and_its_neighbours_stay(store, chat, location, how, step_rows):
    bring(chat, said := texts(30))
    secret, earlier = said[7][:40], seize(location)
    assert secret in recover(location)
    with short_steps(step_rows):
        receipt = chat.revoke(chat.messages()[7].ref) if how == "revoke" else store.admin.scrub(secret)
    assert receipt.complete
    assert secret not in recover(location, earlier)
    left = contents(chat)
    assert left[:7] + left[8:] == said[:7] + said[8:]
    assert store.admin.verify().problems == []


def test_an_archive_and_a_fork_take_only_their_own(store, chat, location):
    bring(chat, first := texts(3))
    revision = chat.load().revision
    bring(chat, later := texts(3, 3), "later")
    fork, kept = chat.fork("fork", at=revision), chat.put(later[0], retention="compliance")
    earlier = seize(location)
    chat.delete()
    plain = recover(location, earlier)
    assert [text in plain for text in later] == [True, False, False]
    assert contents(fork) == first
    assert kept.size == len(later[0])
    assert store.admin.verify().problems == []


@pytest.mark.parametrize("table", [PAYLOADS.parts, PAYLOADS.bins], ids=["part", "bin"])
def test_a_lost_row_is_damage(folder, table):
    with casstore.open(folder, key=KEY) as store:
        bring(store.session("chat"), texts(30))
        ref = store.session("chat").messages()[0].ref
    with lmdb.open(str(folder)) as env, env.begin(write=True) as txn:
        keys = txn.cursor().iternext(values=False)
        txn.delete([key for key in keys if key[:1] == b"r" and key[5:6] == table.prefix][-1])
    with casstore.open(folder, key=KEY) as store:
        with pytest.raises(casstore.StoreCorrupt):
            store.session("chat").get(ref)
        assert store.admin.verify().problems
