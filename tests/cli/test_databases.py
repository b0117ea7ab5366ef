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
    assert "openai-agents thread 'c'" in again[2]["error"] and "--subjects" in again[2]["error"]
    assert "erase the session" in refused("import", "--rollback", "--session", "b", "--yes")
    assert "no imported transcript" in refused("transcript", "--session", "b", file.parent)


def test_a_live_database_with_odd_ids_and_a_list_from_windows(cli, store, tmp_path):
    file, listing, id = tmp_path / "live.db", tmp_path / "subjects.json", "x" * 200
    listing.write_bytes(f'\ufeff{{\r\n\r\n"{id}": 42}}\r\n'.encode())
    with SqliteSaver.from_conn_string(str(file)) as saver:
        say(echo(saver), thread(id), "hi")
        (done,) = cli("import", file, "--subjects", listing, "--json").json["transcripts"]
        assert done["thread"] == id != done["session"] and done["size"] > file.stat().st_size
        (refused,) = cli("import", file, "--json", status=2).json["transcripts"]
    assert "first imported with" in refused["error"]
    assert [info.subject for info in store.sessions()] == ["42"]


def test_what_a_database_cannot_take_is_refused(refused, file):
    assert "--session" in refused("import", file, "--session", "one")
    assert "JSON object" in refused("import", file, "--subjects", file)
    assert f"{file.parent} is none" in refused("import", file.parent, "--subject-from", "user_id")
    file.write_bytes(file.read_bytes()[:100] + b"\xff" * 4000)
    assert "damaged" in refused("import", file)
