"""`CasstoreStore`, LangGraph's long-term memory."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from deepagents.backends import StoreBackend
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import casstore
from casstore.adapters import memory_session_id
from casstore.adapters.langgraph import CasstoreSaver, CasstoreStore, memories
from casstore.conversation import listing
from tests.adapters.saver.graphs import echo, everything_in, say, thread
from tests.support import until

SECRET = "Qm7xT2vLp9Zk"
URL = f"postgres://app:{SECRET}@db/shop"
ALICE, BOB = ("users", "alice"), ("users", "bob")


def second(namespace):
    return namespace[1]


@pytest.fixture
def memory(store):
    return CasstoreStore(store, subject=second)


@pytest.fixture
def wait(monkeypatch):
    times = [datetime.now(UTC)]
    monkeypatch.setattr(memories, "now", lambda: times[-1])
    return lambda minutes: times.append(times[-1] + timedelta(minutes=minutes))


def keys(items):
    return [item.key for item in items]


@pytest.mark.parametrize(
    "subject",
    [
        "one",
        lambda namespace: namespace[-1],
        lambda namespace: namespace[1] if len(namespace) > 1 else "shared",
        lambda namespace: "deep" if namespace[1:] == ("b", "a") else "shallow",
    ],
)
def test_it_answers_as_langgraphs_own_store_does(store, subject, monkeypatch):
    monkeypatch.setattr(memories, "_FIRST_PAGE", 1)
    ours, theirs, chance = CasstoreStore(store, subject=subject), InMemoryStore(), random.Random(1)

    def labels(fewest, among="ab"):
        return tuple(chance.choices(among, k=chance.randint(fewest, 3)))

    def facts(items):
        return sorted((item.namespace, item.key, item.value) for item in items if item)

    filters = [None, {"n": 3}, {"n": {"$gt": 1, "$lte": 4}}, {"n": {"$ne": 2}}, {"in": {"tags": [1]}}]
    for _ in range(25):
        n, get = chance.randrange(6), GetOp(labels(1), chance.choice("xyz"))
        put = PutOp(labels(1), chance.choice("xyz"), {"n": n, "in": {"tags": [n % 2]}} if n else None)
        assert facts(ours.batch([put, get])) == facts(theirs.batch([put, get]))
        prefix, filter = labels(0)[:2], chance.choice(filters)
        found = ours.search(prefix, filter=filter, limit=99)
        assert facts(found) == facts(theirs.search(prefix, filter=filter, limit=99))
        assert ours.search(prefix, filter=filter, offset=2, limit=3) == found[2:5]
        assert [item.updated_at for item in found] == sorted(
            (item.updated_at for item in found), reverse=True
        )
    items, theirs = theirs.search((), limit=99), InMemoryStore()  # It lists namespaces that are empty.
    theirs.batch([PutOp(item.namespace, item.key, item.value) for item in items])
    for _ in range(20):
        asked = {
            "prefix": labels(0, "ab*"),
            "suffix": labels(0, "ab*")[:1],
            "max_depth": chance.randint(1, 3),
        }
        assert ours.list_namespaces(**asked) == theirs.list_namespaces(**asked)


def test_one_subjects_search_lists_no_sessions(store, memory, monkeypatch):
    memory.put((*ALICE, "notes"), "k", {"a": 1})
    monkeypatch.setattr(casstore.Store, "sessions", None)
    assert keys(memory.search(ALICE)) == ["k"]
    assert memory.list_namespaces(prefix=(*ALICE, "*")) == [(*ALICE, "notes")]


def test_everyones_search_reads_no_thread_and_gives_each_item_once(store, memory, monkeypatch):
    for namespace in ALICE, BOB:
        memory.put(namespace, namespace[1], {"a": 1})
    store.session(memory_session_id("alice"), subject="alice").fork(memory_session_id("a copy"))
    monkeypatch.setattr(listing, "live_sessions", None)
    assert keys(memory.search(("users",))) == ["bob", "alice"]
    assert (memory.list_namespaces(), memory.sweep_ttl()) == ([ALICE, BOB], 0)


def test_values_and_times_come_back(memory):
    value = {"when": datetime(2026, 1, 2, tzinfo=UTC), "data": b"\xff", "url": URL, "none": None}

    async def main():
        await memory.aput(ALICE, "k", {})
        first = await memory.aget(ALICE, "k")
        await memory.aput(ALICE, "k", value)
        return first, await memory.aget(ALICE, "k")

    first, second = asyncio.run(main())
    assert (first.value, second.value) == ({}, value)
    assert first.created_at == second.created_at == first.updated_at < second.updated_at


def test_a_query_ranks_the_indexed_text_and_finds_no_secret(store, memory):
    memory.put(ALICE, "both", {"text": "Deploying the billing service", "kind": "work"})
    memory.put(ALICE, "one", {"text": "The billing address is in Lyon", "kind": "home"})
    memory.put(ALICE, "hidden", {"text": "deploy billing"}, index=False)
    memory.put(ALICE, "partly", {"title": "database", "text": f"deploy billing {URL}"}, index=["title"])
    memory.put(ALICE, "secret", {"text": URL})
    memory.put(BOB, "bob's", {"text": "deploy billing"})
    best, other = memory.search(ALICE, query="deploy billing")
    assert (best.key, other.key) == ("both", "one") and best.score > other.score
    assert keys(memory.search(ALICE, query="deploy billing", filter={"kind": "home"}, limit=1)) == ["one"]
    assert keys(memory.search(ALICE, query="database")) == ["partly"]
    assert memory.search(ALICE, query="postgres")[0].value == {"text": URL}
    assert memory.search(ALICE, query=SECRET) == []
    assert CasstoreStore(store, subject=second, fields=["kind"]).search(ALICE, query="billing") == []


def test_items_expire_unless_they_are_read(store, wait):
    memory = CasstoreStore(store, subject=second, ttl={"default_ttl": 10})
    for key in "got", "found", "glanced at":
        memory.put(ALICE, key, {"key": key})
    memory.put(ALICE, "for good", {}, ttl=None)
    memory.put(BOB, "brief", {}, ttl=1)
    wait(6)
    memory.get(ALICE, "got")
    memory.search(ALICE, filter={"key": "found"})
    memory.get(ALICE, "glanced at", refresh_ttl=False)
    wait(6)
    assert memory.get(ALICE, "glanced at") is None
    assert sorted(keys(memory.search((), refresh_ttl=False))) == ["for good", "found", "got"]
    assert memory.list_namespaces() == [ALICE]
    assert (memory.sweep_ttl(), memory.sweep_ttl()) == (2, 0)
    wait(6)
    memory.start_ttl_sweeper(0.0001)
    session = store.session(memory_session_id("alice"), subject="alice")
    until(lambda: "found" not in everything_in(session))
    memory.stop_ttl_sweeper()
    assert keys(memory.search(())) == ["for good"]


def test_export_and_erasure_reach_it_and_no_thread_does(store, memory, tmp_path):
    memory.put(ALICE, "k", {"fact": f"lives in Lyon, uses {URL}"})
    memory.put(BOB, "k", {"fact": "lives in Oslo"})
    saver = CasstoreSaver(store, subject="alice")
    say(echo(saver), thread(memory_session_id("alice")), "hi")
    saver.delete_thread(memory_session_id("alice"))
    store.admin.export_subject("alice", tmp_path / "bag")
    files = [path for path in (tmp_path / "bag").rglob("*") if path.is_file()]
    exported = "".join(path.read_text(errors="replace") for path in files)
    assert ("Lyon" in exported, SECRET in exported, "Oslo" in exported) == (True, False, False)
    store.admin.erase_subject("alice")
    assert [item.namespace for item in memory.search(("users",))] == [BOB]
    memory.put(ALICE, "k", {"fact": "new"})
    assert memory.get(ALICE, "k").value == {"fact": "new"}


def test_a_marker_is_never_given_silently(open_store, caplog):
    store = open_store(vault_key=b"a" * 32)
    memory = CasstoreStore(store, subject=second)
    memory.put(ALICE, "secret", {"url": URL})
    memory.put(ALICE, "plain", {"url": "none"})
    other = open_store(vault_key=b"b" * 32)
    keyless = CasstoreStore(other, subject=second)
    for read in lambda: keyless.get(ALICE, "secret"), lambda: keyless.search(ALICE):
        with pytest.raises(casstore.NotRestored):
            read()
    assert keys(keyless.search(ALICE, limit=1)) == ["plain"]
    lenient = CasstoreStore(other, subject=second, allow_markers=True)
    assert casstore.find_markers(lenient.get(ALICE, "secret").value)

    store.admin.scrub(SECRET)
    caplog.clear()
    assert casstore.find_markers(memory.get(ALICE, "secret").value)
    assert "has a marker" in caplog.text


@pytest.mark.parametrize("restore", [True, False])
def test_a_rule_that_takes_dates_leaves_items_usable(open_store, restore):
    store = open_store(policy=casstore.Policy(patterns=[r"\d{4}-\d\d-\d\d"], pii=True))
    memory = CasstoreStore(store, subject=second, restore=restore)
    for n in 1, 2:
        memory.put(ALICE, "k", {"n": n}, ttl=5)
    assert memory.search(ALICE, query="n") == memory.search(ALICE) == [memory.get(ALICE, "k")]
    assert memory.get(ALICE, "k").value == {"n": 2}
    memory.delete(ALICE, "k")
    assert memory.list_namespaces() == []


def test_writers_of_one_item_leave_one_version(memory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memory.put(ALICE, "k", {"n": n}, ttl=5 if n % 2 else None), range(24)))
    assert memory.search(ALICE) == [memory.get(ALICE, "k")]
    memory.delete(ALICE, "k")
    assert memory.store.session(memory_session_id("alice"), subject="alice").records.groups() == []


def test_deepagents_keeps_its_files_in_it(memory):
    files = StoreBackend(store=memory, namespace=lambda runtime: ALICE)
    files.write("/notes/env.md", f"region: eu\nurl: {URL}\n")
    assert files.edit("/notes/env.md", "region: eu", "region: us").error is None
    assert files.download_files(["/notes/env.md"])[0].content == f"region: us\nurl: {URL}\n".encode()
    assert [match["path"] for match in files.grep("region").matches] == ["/notes/env.md"]


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("namespace", lambda memory: memory.put(("nobody",), "k", {})),
        ("namespace", lambda memory: memory.put("alice", "k", {})),
        ("namespace", lambda memory: memory.search("alice")),
        ("namespace", lambda memory: memory.list_namespaces(prefix="alice")),
        ("value", lambda memory: memory.put(ALICE, "k", {"a": object()})),
        ("ttl", lambda memory: memory.put(ALICE, "k", {}, ttl=float("nan"))),
        ("index", lambda memory: memory.put(ALICE, "k", {}, index="text")),
        ("filter", lambda memory: memory.search(ALICE, filter={"$or": []})),
        ("filter", lambda memory: memory.search(ALICE, filter={"a": {"$near": 1}})),
        ("limit", lambda memory: memory.search(ALICE, limit=-1)),
    ],
)
def test_bad_arguments_are_named(folder, field, call):
    with casstore.open(folder) as store, pytest.raises(casstore.ValidationError) as raised:
        call(CasstoreStore(store, subject=second))
    assert raised.value.field == field
