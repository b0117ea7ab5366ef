"""One long LangGraph thread, beside `SqliteSaver` with and without `DeltaChannel`."""

import random
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

import casstore
from bench.harness import Figure, Run, disk_bytes, seconds
from casstore.adapters.langgraph import CasstoreSaver, CasstoreStore

QUESTION_BYTES, ANSWER_BYTES = 500, 3000


def _extend(messages: list[AnyMessage], writes: Sequence[list[AnyMessage]]) -> list[AnyMessage]:
    return [*messages, *(message for write in writes for message in write)]


class DeltaState(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_extend)]


def _texts(size: int, count: int) -> list[str]:
    """Distinct texts of made-up words, whose frequencies fall as those of real words do."""
    rng = random.Random(size)
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 9))) for _ in range(2000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=size // 3))[:size] for _ in range(count)]


def converse(checkpointer: BaseCheckpointSaver[Any], *, delta: bool, turns: int) -> float:
    """Run one thread, of 1 MB of messages at 300 turns, and give the seconds that it took."""
    questions, answers = _texts(QUESTION_BYTES, turns), _texts(ANSWER_BYTES, turns)
    builder = StateGraph(DeltaState if delta else MessagesState)
    builder.add_node("model", lambda state: {"messages": [AIMessage(answers[len(state["messages"]) // 2])]})
    graph = builder.add_edge(START, "model").compile(checkpointer)
    config: Any = {"configurable": {"thread_id": "thread"}}

    def talk() -> None:
        for question in questions:
            graph.invoke({"messages": [HumanMessage(question)]}, config, durability="sync")

    took = seconds(talk)
    texts = [message.content for message in graph.get_state(config).values["messages"]]
    assert (texts[::2], texts[1::2]) == (questions, answers)
    return took


class BinaryState(TypedDict):
    data: bytes


def _binary_figures(run: Run) -> Iterator[Figure]:
    data = random.Random(0).randbytes(run.scaled(10_000_000, 100_000))
    builder = StateGraph(BinaryState).add_node("keep", lambda state: {}).add_edge(START, "keep")
    sizes = {}

    def timed(name: str, keep: Callable[[casstore.Store], object]) -> float:
        with casstore.open(path := run.path()) as store:
            store.session("warm").put(data[:50_000])
            took = seconds(lambda: keep(store))
        sizes[name] = disk_bytes(path)
        return took

    def in_state(store: casstore.Store) -> None:
        builder.compile(CasstoreSaver(store)).invoke(
            {"data": data}, {"configurable": {"thread_id": "thread"}}
        )

    ways = {"casstore": in_state, "put": lambda store: store.session("thread").put(data)}
    times = run.race({name: partial(timed, name, keep) for name, keep in ways.items()}, rounds=3)
    work = f"{len(data) / 1e6:g} MB of binary data in LangGraph state"
    yield Figure(f"{work}, end to end", times["casstore"], "put", times["put"], target=1 / 3)
    yield Figure(f"{work}, on disk", sizes["casstore"], "put", sizes["put"], "bytes", target=0.95)


def _lookup_figures(run: Run) -> Iterator[Figure]:
    """Neither call is told whose data it is after, and neither may cost more as threads pile up."""
    few, many = run.scaled(50, 2), run.scaled(5000, 20)
    config: Any = {"configurable": {"thread_id": "thread"}}

    def calls(store: casstore.Store, sessions: int) -> dict[str, Callable[[], object]]:
        def start(number: int) -> None:
            store.session(f"chat-{number}", subject=f"user-{number % few}").set_title("A chat")

        with ThreadPoolExecutor(16) as pool:  # So that they share commits.
            list(pool.map(start, range(sessions)))
        converse(CasstoreSaver(store, subject="alice"), delta=False, turns=1)
        saver = CasstoreSaver(store, workspace=lambda config: None, subject=lambda config: None)
        memory = CasstoreStore(store, subject=lambda namespace: namespace[1])
        for number in range(10):
            memory.put(("users", f"user-{number}"), "food", {"text": "Likes tomatoes"})
        assert saver.get_tuple(config) and len(memory.search(("users",))) == 10
        return {
            "LangGraph thread found by its id alone": partial(saver.get_tuple, config),
            "search of 10 subjects' memories": partial(memory.search, ("users",)),
        }

    with casstore.open(run.path()) as small, casstore.open(run.path()) as large:
        among_few, among_many = calls(small, few), calls(large, many)
        for work in among_few:
            rivals = {"few": partial(seconds, among_few[work]), "many": partial(seconds, among_many[work])}
            times = run.race(rivals, rounds=101)
            yield Figure(
                f"{work}, among {many:,} sessions", times["many"], f"among {few}", times["few"], target=0.8
            )


def figures(run: Run) -> Iterator[Figure]:
    yield from _thread_figures(run)
    yield from _binary_figures(run)
    yield from _lookup_figures(run)


def _thread_figures(run: Run) -> Iterator[Figure]:
    turns = run.scaled(300, 10)
    sizes = {}

    def ours() -> float:
        with casstore.open(path := run.path()) as store:
            took = converse(CasstoreSaver(store), delta=False, turns=turns)
        sizes["casstore"] = disk_bytes(path)
        return took

    def sqlite(name: str, delta: bool) -> float:
        with closing(sqlite3.connect(path := run.path(), check_same_thread=False)) as db:
            took = converse(SqliteSaver(db), delta=delta, turns=turns)
        sizes[name] = disk_bytes(path)
        path.unlink()
        return took

    plain, delta = "SqliteSaver", "SqliteSaver with DeltaChannel"
    rivals = {"casstore": ours, plain: partial(sqlite, plain, False), delta: partial(sqlite, delta, True)}
    times = run.race(rivals, rounds=3)
    work = f"LangGraph thread of {turns} turns"
    yield Figure(f"{work}, end to end", times["casstore"], plain, times[plain], target=1.5)
    yield Figure(f"{work}, end to end", times["casstore"], delta, times[delta], target=1.1)
    yield Figure(f"{work}, on disk", sizes["casstore"], plain, sizes[plain], "bytes", target=150)
    yield Figure(f"{work}, on disk", sizes["casstore"], delta, sizes[delta], "bytes", target=2)
