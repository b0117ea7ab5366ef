"""An erased or expired import stays out, until it is asked for again."""

import json

import pytest

import casstore
from casstore import ImportRecord, Message
from tests.forensics import recover
from tests.support import DAY, KEY


def records(source="zq-source", count=1):
    return [ImportRecord(source, Message("user", f"message {number}")) for number in range(count)]


def expire(store, chat, clock):
    store.admin.set_retention(DAY)
    clock.now += 2 * DAY
    store.admin.sweep()


def outlive_the_tombstone(store, chat, clock):
    chat.delete()
    clock.now += 366 * DAY
    store.admin.sweep()


def erase_the_subject(store, chat, clock):
    store.admin.erase_subject("alice")


@pytest.mark.parametrize("end", [expire, outlive_the_tombstone, erase_the_subject])
def test_it_stays_out_even_once_it_has_grown(store, chat, clock, location, end):
    chat.import_records(records())
    end(store, chat, clock)
    chat = store.session("chat-1", workspace="acme", subject="alice")
    for grown in records(), records(count=3), records("zq-source/agent"), records("new") + records():
        report = chat.import_records(grown)
        assert (report.status, report.imported, store.sessions()) == ("erased", 0, [])
    assert chat.import_was_erased("zq-source") and "zq-source" not in recover(location)

    assert chat.import_records(records("another")).imported == 1
    assert chat.import_records(records(count=2), again=True).imported == 2
    assert chat.import_records(records(count=3)).imported == 1


@pytest.mark.parametrize("sources", [1, 20])
def test_it_stays_out_of_a_backup_that_never_had_it(open_store, store, chat, tmp_path, sources):
    store.admin.backup(tmp_path / "backup")
    for number in range(sources):
        chat.import_records([ImportRecord(f"file-{number}", Message("user", str(number)))])
    chat.erase()
    store.admin.erasure_log(tmp_path / "log")
    casstore.restore(tmp_path / "backup", tmp_path / "new", erasures=tmp_path / "log", key=KEY)
    chat = open_store(tmp_path / "new").session("chat-1", workspace="acme", subject="alice")
    assert all(chat.import_was_erased(f"file-{number}") for number in range(sources))


def test_a_transcript_says_why_it_was_left_out(store, chat, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": "hello"}]))
    casstore.import_transcript(chat, path)
    chat.erase()
    assert "again=True" in casstore.import_transcript(chat, path).warnings[0]
    assert casstore.import_transcript(chat, path, again=True).imported == 1
