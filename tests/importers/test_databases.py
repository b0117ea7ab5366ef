"""Importing the threads of LangGraph's savers and of the Agents SDK's `SQLiteSession`."""

import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypedDict

import ormsgpack
import pytest
from agents import SQLiteSession
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command
from pydantic import SecretStr

import casstore
from casstore.adapters.langgraph import CasstoreSaver, import_threads, sources
from casstore.adapters.openai_agents import CasstoreSession
from casstore.importers.databases import DatabaseError, import_database
from tests.adapters.saver.graphs import STATES, approving, dialogue, echo, everything_in, say, texts, thread

SECRET = "Qm7xT2vLp9Zk"
URL = f"postgres://app:{SECRET}@db/shop"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source" / "a host's?.db"


@pytest.fixture
def source(file):
    with SqliteSaver.from_conn_string(str(file)) as saver:
        saver.conn.execute("PRAGMA synchronous = OFF")
        yield saver


@pytest.fixture
def saver(store):
    return CasstoreSaver(store)


def states(outcomes):
    return [outcome.state for outcome in outcomes]


def history(saver, id="t"):
    listed = sorted(saver.list(thread(id)), key=lambda saved: saved.checkpoint["id"])
    return [(*saved[:4], saved.pending_writes or []) for saved in listed]


@pytest.mark.parametrize("state", ["plain", "delta", "snapshots"])
def test_a_thread_comes_whole_and_grows(store, saver, source, file, state, monkeypatch):
    monkeypatch.setattr("casstore.adapters.langgraph.intake._CHECKPOINTS_PER_COMMIT", 4)
    theirs, ours = echo(source, STATES[state]), echo(saver, STATES[state])
    say(theirs, thread(), "a", "b", "c")
    (rehearsed,) = import_database(store, file, dry_run=True)
    assert (store.sessions(), rehearsed.checkpoints) == ([], 9)
    assert import_database(store, file) == [rehearsed]
    assert states(import_database(store, file)) == ["unchanged"]
    earlier = list(theirs.get_state_history(thread()))[3].config
    say(theirs, earlier, "d")
    say(theirs, thread(), "e")
    (grown,) = import_database(store, file)
    assert grown.checkpoints == 6
    assert history(saver) == history(source)
    say(ours, thread(), "f")
    assert texts(ours, thread()) == dialogue(*"abdef")
    assert [message.text for message in store.session("t").conversation()] == dialogue(*"abdef")


def test_growth_does_not_store_the_earlier_messages_again(store, source, file):
    say(echo(source), thread(), *"abcdefghij")
    import_database(store, file)
    say(echo(source), thread(), "k")
    assert 2 <= import_database(store, file)[0].messages <= 4


def test_an_import_that_was_cut_short_goes_on(store, saver, source, file, monkeypatch):
    monkeypatch.setattr("casstore.adapters.langgraph.intake._CHECKPOINTS_PER_COMMIT", 2)
    say(approving(source), thread(), "go")
    for answer in "yes", "no":
        approving(source).invoke(Command(resume=answer), thread())

    def interrupt(self, values):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("casstore.adapters.intake.Intake.count_secrets", interrupt)
        import_database(store, file)
    assert len(history(saver)) == 2
    assert states(import_database(store, file)) == ["imported"]
    assert history(saver) == history(source)


def test_a_paused_call_runs_with_its_secret(store, saver, source, file):
    ran = []

    def connect(url: str) -> str:
        """Connect."""
        ran.append(url)
        return "done"

    def graph(saver):
        call = AIMessage("", tool_calls=[{"name": "connect", "args": {"url": URL}, "id": "1"}])
        builder = StateGraph(MessagesState).add_sequence(
            [("model", lambda state: {"messages": [call]}), ("tools", ToolNode([connect]))]
        )
        return builder.add_edge(START, "model").compile(saver, interrupt_before=["tools"])

    say(graph(source), thread(), "go")
    assert import_database(store, file)[0].redactions
    assert SECRET not in everything_in(store.session("t"))
    graph(saver).invoke(None, thread())
    assert ran == [URL]


def test_a_subgraphs_answers_come_as_they_are_given(store, saver, source, file, tmp_path):
    say(approving(source), thread(), "go")
    import_database(store, file)
    with closing(sqlite3.connect(tmp_path / "older.db")) as older:
        source.conn.backup(older)
    approving(source).invoke(Command(resume="yes"), thread())
    assert states(import_database(store, file)) == ["imported"]
    assert states(import_database(store, tmp_path / "older.db")) == ["unchanged"]
    assert history(saver) == history(source)
    assert approving(saver).invoke(Command(resume="no"), thread())["messages"][-1].content == "yes no"


def test_what_was_done_here_is_not_undone(store, saver, source, file):
    ids = "continued", "erased", "deleted", "pruned", "revoked"
    for id in ids:
        say(echo(source), thread(id), "a long enough question to be revoked from the thread")
    say(approving(source), thread("answered"), "go")
    import_database(store, file)
    say(echo(saver), thread("continued"), "here")
    approving(saver).invoke(Command(resume="here"), thread("answered"))
    saver.delete_thread("erased")
    store.session("deleted").delete()
    saver.prune(["pruned"])
    session = store.session("revoked")
    session.revoke(session.put("a long enough question to be revoked from the thread"))
    kept = {id: history(saver, id) for id in ("answered", "continued", "revoked")}
    assert (
        states(import_database(store, file)) == ["unchanged"] * 2 + ["deleted", "erased"] + ["unchanged"] * 2
    )

    for id in ids:
        say(echo(source), thread(id), "there")
    approving(source).invoke(Command(resume="there"), thread("answered"))
    assert states(import_database(store, file)) == ["diverged"] * 2 + [
        "deleted",
        "erased",
        "imported",
        "diverged",
    ]
    assert {id: history(saver, id) for id in kept} == kept
    assert (len(history(saver, "pruned")), texts(echo(saver), thread("pruned"))[2:]) == (4, dialogue("there"))
    assert states(import_database(store, file, again=True))[3] == "imported"
    assert history(saver, "erased") == history(source, "erased")


def test_each_thread_has_its_subject_and_an_erased_one_stays_out(store, source, file):
    say(echo(source), thread("a", user="alice"), "hi")
    say(echo(source), thread("b", user="bob"), "hi")
    say(echo(source), thread("c"), "hi")

    def run():
        return import_database(store, file, subject=lambda config: config["configurable"]["user"])

    assert states(run()) == ["imported", "imported", "failed"]
    assert {info.id: info.subject for info in store.sessions()} == {"a": "alice", "b": "bob"}
    store.admin.erase_subject("alice")
    assert states(run()) == ["erased", "unchanged", "failed"]
    assert [info.id for info in store.sessions()] == ["b"]


def test_a_function_that_trips_over_one_thread_fails_only_that_one(store, source, file):
    say(echo(source), thread("anonymous"), "a")
    say(echo(source), thread("named", user_id="Alice"), "a")
    outcomes = import_database(store, file, subject=lambda config: config["metadata"].get("user_id").lower())
    assert [(each.state, each.subject) for each in outcomes] == [("failed", ""), ("imported", "alice")]


def test_another_thread_of_the_same_id_is_left_alone(store, saver, source, file):
    other = InMemorySaver()
    say(echo(source), thread(), "older")
    say(echo(source), thread("u"), "older")
    say(echo(other), thread(), "imported")
    say(echo(saver), thread("u"), "native")
    import_threads(store, other)
    assert states(import_database(store, file)) == ["failed", "failed"]
    assert texts(echo(saver), thread()) + texts(echo(saver), thread("u")) == dialogue("imported", "native")


@dataclass
class Order:
    placed: datetime
    key: SecretStr
    data: bytes


class Held(TypedDict):
    value: Any


class Unserialisable:
    pass


def holding(saver):
    return StateGraph(Held).add_node("keep", lambda state: {}).add_edge(START, "keep").compile(saver)


def test_objects_keep_their_types_and_no_code_runs(store, saver, source, file, tmp_path, monkeypatch):
    order = Order(datetime(2026, 1, 2, tzinfo=UTC), SecretStr("hunter2"), b"\xff\x00")
    holding(source).invoke({"value": {1: order}}, thread())
    (tmp_path / "named_by_the_file.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    thing = ormsgpack.Ext(5, ormsgpack.packb(["named_by_the_file", "Thing", {}, "model_validate_json"]))
    source.put(thread("u", checkpoint_ns=""), empty_checkpoint() | {"channel_values": {"x": thing}}, {}, {})
    assert states(import_database(store, file)) == ["imported"] * 2
    assert "named_by_the_file" not in sys.modules
    assert "hunter2" not in everything_in(store.session("t"))
    assert holding(saver).get_state(thread()).values == {"value": {1: order}}


def test_a_pickle_needs_the_hosts_own_saver_and_damage_costs_one_thread(store, source, file):
    source.serde = JsonPlusSerializer(pickle_fallback=True)
    holding(source).invoke({"value": Unserialisable()}, thread("pickled"))
    for id in "damaged", "sound":
        say(echo(source), thread(id), "a")
    source.conn.execute("UPDATE writes SET value = x'c1' WHERE thread_id = 'damaged'")
    source.conn.commit()
    damaged, pickled, _ = import_database(store, file)
    assert "damaged" in damaged.error and "import_threads" in pickled.error
    assert [info.id for info in store.sessions()] == ["sound"]
    assert states(import_threads(store, source, thread_ids=["pickled", "absent"])) == ["failed", "imported"]
    loaded = holding(CasstoreSaver(store, serde=source.serde)).get_state(thread("pickled"))
    assert isinstance(loaded.values["value"], Unserialisable)


def test_a_damaged_page_costs_only_the_thread_on_it(store, source, file):
    for id in "abc":
        source.put(thread(id, checkpoint_ns=""), empty_checkpoint(), {"filler": id * 3000}, {})
    source.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    ((size,),), data = source.conn.execute("PRAGMA page_size"), bytearray(file.read_bytes())
    start = data.index(b"b" * 3000) // size * size
    data[start : start + size] = bytes(size)
    (copy := file.with_name("damaged.db")).write_bytes(data)
    assert states(import_database(store, copy)) == ["imported", "failed", "imported"]


def test_memory_that_stays_out_is_told_of(store, source, file, caplog):
    say(echo(source), thread(), "a")
    with SqliteStore.from_conn_string(str(file)) as memory:
        memory.setup()
        import_database(store, file)
        assert "long-term memory" not in caplog.text
        memory.put(("users",), "k", {"a": 1})
    assert states(import_database(store, file)) == ["unchanged"]
    assert "long-term memory" in caplog.text


@pytest.mark.parametrize("suffixes", [[], ["-wal"], ["-wal", "-shm"]])
@pytest.mark.parametrize("mode", [0o555, 0o755])
def test_the_source_is_only_read(folder, source, file, tmp_path, suffixes, mode):
    say(echo(source), thread(), "a")
    if not suffixes:
        source.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (copy := tmp_path / "copy").mkdir()
    for suffix in "", *suffixes:
        shutil.copy(f"{file}{suffix}", copy / f"db{suffix}")
    copy.chmod(mode)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    with casstore.open(folder) as store:
        import_database(store, copy / "db")
        assert texts(echo(CasstoreSaver(store)), thread()) == dialogue("a")
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_other_files_are_refused(store, file):
    with pytest.raises(DatabaseError, match="No such file"):
        import_database(store, file)
    with closing(sqlite3.connect(file)) as other:
        other.execute("CREATE TABLE notes (text)")
    with pytest.raises(DatabaseError, match="is not a database of"):
        import_database(store, file)
    file.write_bytes(file.read_bytes()[:100] + b"\xff" * 4000)
    with pytest.raises(DatabaseError, match="damaged"):
        import_database(store, file)


@pytest.mark.parametrize("state", STATES)
def test_any_saver_is_a_source(store, saver, state):
    source = InMemorySaver()
    for questions in "abcd", "ef":
        say(echo(source, STATES[state]), thread(), *questions)
        assert states(import_threads(store, source)) == ["imported"]
    assert history(saver) == history(source)
    say(echo(saver, STATES[state]), thread(), "g")
    assert texts(echo(saver, STATES[state]), thread()) == dialogue(*"abcdefg")


def test_postgresqls_saver_is_read_in_pages(folder, postgres, monkeypatch):
    monkeypatch.setattr(sources, "_PAGE", 2)
    url, schema = postgres.new_url().split("?schema=")
    with PostgresSaver.from_conn_string(url) as source, casstore.open(folder) as store:
        source.conn.execute(f"CREATE SCHEMA {schema}")
        source.conn.execute(f"SET search_path = {schema}")
        source.setup()
        say(echo(source, STATES["snapshots"]), thread(), *"abcd")
        say(approving(source), thread("paused"), "go")
        shared = empty_checkpoint()
        for id in "xyz":
            source.put(thread(id, checkpoint_ns=""), shared, {}, {})
        assert states(import_threads(store, source)) == ["imported"] * 5
        saver = CasstoreSaver(store)
        assert history(saver) == history(source)
        for answer in "yes", "no":
            result = approving(saver).invoke(Command(resume=answer), thread("paused"))
        assert result["messages"][-1].content == "yes no"


def said(*contents):
    return [{"role": "user", "content": content} for content in contents]


@pytest.fixture
def sessions(file, store):
    """By id, the SDK's own session and casstore's."""
    opened = []

    def sessions(id, at=file, **options):
        opened.append(SQLiteSession(id, at, **options))
        return opened[-1], CasstoreSession(id, store)

    yield sessions
    for session in opened:
        session.close()


def test_items_come_exactly_and_follow_their_source(store, file, sessions):
    theirs, ours = sessions("chat", messages_table="own_name")

    async def main():
        await theirs.add_items(said(URL, "\ud83d", "popped"))
        assert (import_database(store, file, dry_run=True)[0].messages, store.sessions()) == (3, [])
        assert import_database(store, file)[0].redactions
        await theirs.pop_item()
        await theirs.add_items(said("next"))
        assert states(import_database(store, file) + import_database(store, file)) == [
            "imported",
            "unchanged",
        ]
        assert await ours.get_items() == said(URL, "\ud83d", "next")
        assert SECRET not in everything_in(ours.session)

        await ours.pop_item()
        assert states(import_database(store, file)) == ["unchanged"]
        await theirs.add_items(said("more"))
        assert states(import_database(store, file)) == ["diverged"]
        assert await ours.get_items() == said(URL, "\ud83d")
        await ours.clear_session()
        assert (states(import_database(store, file)), store.sessions()) == (["erased"], [])

    asyncio.run(main())


def test_another_databases_session_is_not_taken_for_growth(store, file, sessions, tmp_path):
    (theirs, ours), (other, _) = sessions("chat"), sessions("chat", tmp_path / "other.db")
    asyncio.run(theirs.add_items(said("a", "bad")))
    asyncio.run(other.add_items(said("x", "y", "z")))
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE agent_messages SET message_data = '{' WHERE id = 2")
    assert import_database(store, file)[0].warnings == ["1 of its rows hold no JSON object"]
    assert states(import_database(store, tmp_path / "other.db")) == ["failed"]
    assert asyncio.run(ours.get_items()) == said("a")
