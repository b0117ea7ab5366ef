import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.base import empty_checkpoint

import casstore
from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import STATES, approving, dialogue, echo, everything_in, say, texts, thread


def test_pruning_after_70_steps_keeps_every_message(store, saver):
    graph, questions = echo(saver, STATES["delta"]), [f"q{number}" for number in range(24)]
    say(graph, thread(), *questions)
    saver.prune(["t"])
    assert len(list(saver.list(thread()))) == 1
    graph = echo(CasstoreSaver(store), STATES["delta"])
    say(graph, thread(), "last")
    assert texts(graph, thread()) == dialogue(*questions, "last")


def test_pruning_again_and_again(store, saver, state):
    graph = echo(saver, state)
    for questions in "ab", "c", "", "def":
        say(graph, thread(), *questions)
        CasstoreSaver(store).prune(["t", "unknown"])
    assert texts(graph, thread()) == dialogue(*"abcdef")
    assert [info.id for info in store.sessions()] == ["t"]


@pytest.mark.parametrize("kind", ["plain", "transcript"])
def test_pruning_drops_what_only_the_past_held(store, saver, kind):
    graph, doomed = echo(saver, STATES[kind]), HumanMessage("regretted", id="m")
    graph.invoke({"messages": [doomed, HumanMessage("a")]}, thread())
    graph.update_state(thread(), {"messages": [RemoveMessage("m")]})
    assert "regretted" in everything_in(store.session("t"))
    CasstoreSaver(store).prune(["t"])
    assert "regretted" not in everything_in(store.session("t"))
    graph.update_state(thread(), {"messages": [doomed]})
    assert texts(echo(CasstoreSaver(store), STATES[kind]), thread()) == ["a", "re: a", "regretted"]


def test_deleting_a_run_leaves_the_others_whole(saver, state):
    graph = echo(saver, state)
    for question in "abcd":
        say(graph, thread() | {"metadata": {"run_id": question}}, question)
    before = {
        each.config["configurable"]["checkpoint_id"]: each for each in graph.get_state_history(thread())
    }
    saver.delete_for_runs(["b", "d"])
    after = list(graph.get_state_history(thread()))
    assert [each.metadata["run_id"] for each in after] == list("cccaaa")
    for each in after:
        old = before[each.config["configurable"]["checkpoint_id"]]
        assert [m.content for m in each.values["messages"]] == [m.content for m in old.values["messages"]]
    say(graph, thread(), "e")
    assert texts(graph, thread()) == dialogue(*"abce")


def test_a_copy_is_independent_and_has_the_payloads(store, saver, state):
    graph, ref = echo(saver, state), store.session("t").put("output")
    say(graph, thread(), "a", "b")
    saver.copy_thread("t", "copy " * 50)
    saver.copy_thread("copy " * 50, "u")
    say(graph, thread("u"), "c")
    saver.prune(["t", "copy " * 50], strategy="delete")
    assert texts(graph, thread("u")) == dialogue("a", "b", "c")
    assert {each.config["configurable"]["thread_id"] for each in saver.list(None)} == {"u"}
    assert store.session("u").get(ref) == b"output"


def test_a_copy_into_a_session_that_exists_has_the_payloads(store, saver):
    graph, source = echo(saver), store.session("t")
    ref, revoked = source.put_many({"make": "output", "cat": "to be revoked"})
    source.revoke(revoked)
    say(graph, thread(), "a")
    saver.copy_thread("t", "u")
    own = store.session("v").put("the host's")
    saver.copy_thread("u", "v")
    saver.prune(["t", "u"], strategy="delete")
    copy = store.session("v")
    assert (copy.get(ref.ref), copy.stat(ref.ref).name, copy.get(own)) == (b"output", "make", b"the host's")
    assert len(copy.payloads()) == 2
    with pytest.raises(casstore.PrincipalMismatch):
        store.session("w", subject="bob").inherit(copy)


def test_a_thread_is_found_by_its_id_without_reading_other_sessions(store, monkeypatch):
    saver = CasstoreSaver(store, workspace=by_key("tenant"), subject=by_key("user"))
    for id in "tuv":
        say(echo(saver), thread(id, tenant=f"of {id}", user="alice"), id)
    store.session("t", workspace="deleted").put("x")
    store.session("t", workspace="deleted").delete()
    monkeypatch.setattr("casstore.conversation.listing.live_sessions", None)
    assert texts(echo(saver), thread()) == dialogue("t")
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    assert store.sessions(id="t") == store.sessions(id="copy", subject="bob") == []
    assert [info.workspace for info in store.sessions(id="copy")] == ["of t"]


def test_a_copy_overwrites_no_thread(saver):
    graph = echo(saver)
    say(graph, thread("t"), "a")
    say(graph, thread("u"), "b")
    with pytest.raises(casstore.CheckpointConflict):
        saver.copy_thread("t", "u")
    assert texts(graph, thread("u")) == dialogue("b")


def test_deleting_erases_and_leaves_the_id_usable(store, saver, state):
    graph = echo(saver, state)
    say(graph, thread(), "a", "b")
    CasstoreSaver(store).delete_thread("t")
    assert (store.sessions(), store.admin.audit()[-1].action) == ([], "erase")
    assert texts(graph, thread()) == []
    say(graph, thread(), "c", "d")
    assert texts(graph, thread()) == dialogue("c", "d")


def test_a_write_is_not_taken_for_one_that_another_saver_deleted(store, saver):
    checkpoint = empty_checkpoint()
    config = thread(checkpoint_id=checkpoint["id"])
    saver.put_writes(config, [("channel", "old")], "task")
    CasstoreSaver(store).delete_thread("t")
    saver.put_writes(config, [("channel", "new")], "task")
    saver.put(thread(), checkpoint, {}, {})
    assert saver.get_tuple(config).pending_writes == [("task", "channel", "new")]


def test_an_exported_thread_resumes_where_it_was_imported(store, saver, state, tmp_path):
    graph = echo(saver, state)
    say(graph, thread(), "a")
    store.admin.export_subject("default", tmp_path / "bag")
    say(graph, thread(), "b", "c")
    store.admin.erase_subject("default")
    store.admin.import_bag(tmp_path / "bag")
    say(graph, thread(), "d")
    assert texts(graph, thread()) == dialogue("a", "d")


def test_everything_works_under_a_hold_and_nothing_is_lost(store, saver, state, tmp_path):
    graph = echo(saver, state)
    say(graph, thread(), "evidence")
    say(graph, thread("u"), "b")
    hold = store.admin.hold(subject="default")
    saver.prune(["t", "u"])
    saver.delete_thread("t")
    assert texts(graph, thread()) == []
    saver.copy_thread("u", "t")
    say(graph, thread(), "c")
    assert texts(graph, thread()) == dialogue("b", "c")
    store.admin.sweep()
    assert "evidence" in exported(store, "default", tmp_path / "held")
    store.admin.release_hold(hold)
    store.admin.sweep()
    assert "evidence" not in exported(store, "default", tmp_path / "released")


def exported(store, subject, to):
    store.admin.export_subject(subject, to)
    return "".join(path.read_text(errors="replace") for path in to.rglob("*") if path.is_file())


def by_key(name):
    return lambda config: config["configurable"][name]


def with_default(name):
    return lambda config: config["configurable"].get(name, "anonymous")


def or_none(name):
    return lambda config: config["configurable"].get(name)


def through_an_object(name):
    return lambda config: config["configurable"].get(name).lower()


@pytest.mark.parametrize("reader", [by_key, with_default, or_none, through_an_object])
def test_subjects_come_from_the_config(store, reader, tmp_path):
    saver = CasstoreSaver(store, workspace="acme", subject=reader("user"))
    graph = echo(saver)
    say(graph, thread("t", user="alice"), "from alice")
    say(graph, thread("u", user="bob"), "from bob")
    assert texts(graph, thread("t")) == dialogue("from alice")
    assert texts(graph, thread("unknown")) == []
    with pytest.raises(casstore.PrincipalMismatch):
        texts(graph, thread("t", user="bob"))
    assert len(list(saver.list({"configurable": {"user": "bob"}}))) == 3
    saver.copy_thread("t", "copy")
    saver.prune(["t"])
    text = exported(store, "alice", tmp_path / "alice")
    assert "from alice" in text
    assert "from bob" not in text
    store.admin.erase_subject("alice")
    assert [texts(graph, thread(id)) for id in ("t", "copy", "u")] == [[], [], dialogue("from bob")]
    saver.delete_thread("u")
    assert store.sessions() == []


@pytest.mark.parametrize("reader", [by_key, with_default])
def test_workspaces_with_the_same_thread_id_stay_apart(store, reader, state):
    saver = CasstoreSaver(store, workspace=reader("tenant"), subject=reader("user"))
    graph, configs = echo(saver, state), [thread(tenant=name, user=name) for name in "xy"]
    for config, questions in zip(configs, ["ab", "cd"], strict=True):
        say(graph, config, *questions)
    past = [each for each in graph.get_state_history(configs[0]) if not each.next][-1]
    say(graph, past.config, "e")
    assert [texts(graph, config) for config in configs] == [dialogue("a", "e"), dialogue("c", "d")]
    with pytest.raises(casstore.ValidationError, match="several workspaces"):
        saver.delete_thread("t")
    CasstoreSaver(store, workspace="x", subject="x").delete_thread("t")
    saver.delete_thread("t")
    assert store.sessions() == []


@pytest.mark.parametrize("reader", [by_key, with_default])
def test_a_subgraphs_state_is_found_in_its_own_workspace(store, reader):
    graph = approving(CasstoreSaver(store, workspace=reader("tenant")))
    for name in "xy":
        say(graph, thread(tenant=name), name)
    for name in "xy":
        (task,) = graph.get_state(thread(tenant=name), subgraphs=True).tasks
        assert task.state.values["messages"][0].content == name


def test_a_new_thread_needs_an_owner(store):
    with pytest.raises(casstore.ValidationError, match="workspace and subject"):
        say(echo(CasstoreSaver(store, subject=by_key("user"))), thread(), "a")
    assert store.sessions() == []


def test_other_sessions_and_records_are_left_alone(store, saver):
    store.claim(casstore.Principal.mint("default", "claimed", "default")).put("x")
    store.session("t").records.write(put=[("own", "key", "value"), (("own", 1), "key", "value")])
    say(echo(saver), thread() | {"metadata": {"run_id": "r"}}, "a")
    saver.delete_for_runs(["r"])
    assert list(saver.list(None)) == []
    assert store.session("t").records.get("own", "key") == "value"


def test_a_lost_record_is_an_error(store, saver):
    say(echo(saver), thread(), "a")
    store.session("t").records.write(clear=[("graph", "messages")])
    with pytest.raises(casstore.ValidationError, match="lacks a record"):
        CasstoreSaver(store).get_tuple(thread())
