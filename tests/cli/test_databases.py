"""`casstore import` of a framework's database."""

import asyncio
import json

import pytest
from agents import SQLiteSession
from langgraph.checkpoint.sqlite import SqliteSaver

from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import dialogue, echo, say, texts, thread
from tests.support import github_token


@pytest.fixture
def file(tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "old.db")) as saver:
        say(echo(saver), thread("a", user_id="alice"), github_token())
        say(echo(saver), thread("b", user_id="ignored"), "hi")
    session = SQLiteSession("c", tmp_path / "old.db")
    asyncio.run(session.add_items([{"role": "user", "content": "hello"}]))
    session.close()
    (tmp_path / "subjects.json").write_text(json.dumps({"b": "bob"}))
    return tmp_path / "old.db"


def test_each_thread_goes_to_its_subject(cli, refused, store, file):
    command = "import", file, "--subject-from", "user_id", "--subjects", file.with_name("subjects.json")
    rehearsed = cli(*command, "--subject", "carol", "--dry-run", "--json").json
    assert (rehearsed["sessions"], store.sessions()) == (3, [])
    done = cli(*command, "--subject", "carol", "--json").json
    assert done["transcripts"] == rehearsed["transcripts"]
    assert done["redactions"] and done["bytes_before"] == file.stat().st_size
    assert {info.id: info.subject for info in store.sessions()} == {"a": "alice", "b": "bob", "c": "carol"}
    assert texts(echo(CasstoreSaver(store, subject="bob")), thread("b")) == dialogue("hi")

    store.admin.erase_subject("alice")
    again = cli(*command, "--json", status=2).json["transcripts"]
    assert [outcome["state"] for outcome in again] == ["erased", "unchanged", "failed"]
    assert "thread 'c'" in again[2]["error"]
    assert "erase the session" in refused("import", "--rollback", "--session", "b", "--yes")
    assert "no imported transcript" in refused("transcript", "--session", "b", file.parent)


def test_what_a_database_cannot_take_is_refused(refused, file):
    assert "--session" in refused("import", file, "--session", "one")
    assert "JSON object" in refused("import", file, "--subjects", file)
    assert "databases only" in refused("import", file.parent, "--subject-from", "user_id")
    file.write_bytes(file.read_bytes()[:100] + b"\xff" * 4000)
    assert "damaged" in refused("import", file)
