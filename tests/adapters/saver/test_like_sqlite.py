"""Corners in which the saver answers as `SqliteSaver` does."""

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

from casstore.adapters.langgraph import CasstoreSaver
from tests.adapters.saver.graphs import dialogue, echo, say, texts, thread


@pytest.fixture
def sqlite():
    with SqliteSaver.from_conn_string(":memory:") as saver:
        yield saver


def test_a_thread_with_text_versions_goes_on(saver, sqlite):
    say(echo(sqlite), thread(), "a", "b", "c")
    for saved in reversed(list(sqlite.list(thread()))):
        config = saved.parent_config or thread(checkpoint_ns="")
        saver.put(config, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"])
    say(echo(saver), thread(), "d", "e")
    assert texts(echo(saver), thread()) == dialogue(*"abcde")


@pytest.mark.parametrize("start", "abc")
def test_a_cycle_of_parents_ends(saver, sqlite, start):
    def history(saver):
        for id, parent in ("a", None), ("b", "a"), ("c", "b"), ("a", "b"):
            config = thread(checkpoint_ns="", checkpoint_id=parent)
            saver.put_writes(
                saver.put(config, empty_checkpoint() | {"id": id}, {}, {}), [("log", id)], "task"
            )
        return saver.get_delta_channel_history(config=thread(checkpoint_id=start), channels=["log"])

    assert history(saver) == history(sqlite)


@pytest.mark.parametrize("filter", [{"user.id": 1}, {"user.id": 3}, {"user.id": None}, {"user": {"id": 2}}])
def test_a_filter_follows_dots(saver, sqlite, filter):
    def found(saver):
        for id, user in ("a", {"id": 1}), ("b", {"id": 2}), ("c", "nobody"):
            saver.put(thread(checkpoint_ns=""), empty_checkpoint() | {"id": id}, {"user": user}, {})
        return [saved.checkpoint["id"] for saved in saver.list(thread(), filter=filter)]

    assert found(saver) == found(sqlite)


def test_a_history_is_never_stale_or_shared(store, saver):
    first = saver.put(thread(checkpoint_ns=""), empty_checkpoint(), {}, {})
    second = saver.put(first, empty_checkpoint(), {}, {})

    def history():
        found = saver.get_delta_channel_history(config=second, channels=["log"])
        return [value for _, _, value in found["log"]["writes"]]

    saver.put_writes(first, [("log", ["a"])], "1")
    history()[0].append("changed by the graph")
    assert history() == [["a"]]
    saver.put_writes(first, [("log", ["b"])], "2")
    assert history() == [["a"], ["b"]]
    CasstoreSaver(store).put_writes(first, [("log", ["to be scrubbed"])], "3")
    assert history() == [["a"], ["b"], ["to be scrubbed"]]
    store.session("t").scrub("to be scrubbed")
    assert "to be scrubbed" not in str(history())
