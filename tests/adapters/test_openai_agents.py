import asyncio
import base64
import itertools
import json

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from casstore import aio
from casstore.adapters.openai_agents import CasstoreSession
from tests.support import github_token, noise


def user(text):
    return {"role": "user", "content": text}


CONTENT = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
ODDITIES = st.sampled_from(["\ud800\0", github_token()])
LIMITS = st.none() | st.integers(-1, 4)
CALLS = st.one_of(
    st.tuples(st.just("add_items"), st.lists(st.builds(user, CONTENT | ODDITIES), max_size=4)),
    st.tuples(st.just("get_items"), LIMITS),
    st.tuples(st.sampled_from(["pop_item", "pop_item", "clear_session"])),
)


@pytest.mark.parametrize("is_held", [False, True])
def test_behaves_as_the_sqlite_session_does(store, is_held):
    ids = map(str, itertools.count())
    if is_held:
        store.admin.hold(subject="default")

    async def answers(session, calls):
        return [await getattr(session, name)(*args) for name, *args in [*calls, ("get_items", 100)]]

    @settings(max_examples=40)
    @given(st.lists(CALLS, min_size=4, max_size=12), LIMITS)
    def check(calls, limit):
        ours = CasstoreSession(next(ids), store, session_settings={"limit": limit})
        theirs = SQLiteSession("s", session_settings={"limit": limit})
        assert asyncio.run(answers(ours, calls)) == asyncio.run(answers(theirs, calls))
        theirs.close()

    check()


def test_a_runner_sends_the_model_the_same_history(open_store):
    @function_tool
    def weather(city: str) -> str:
        return f"Rain in {city}"

    async def inputs(new_session):
        steps = [
            [function_call("weather", {"city": "Oslo"}, call_id="c1")],
            [assistant_message("Take a coat.", item_id="m1")],
            [assistant_message("Oslo.", item_id="m2")],
        ]
        agent = Agent("assistant", model=(model := ScriptedModel(steps)), tools=[weather])
        for question in "Weather?", "Which city?":
            await Runner.run(
                agent, question, session=new_session(), run_config=RunConfig(tracing_disabled=True)
            )
        return [call.input for call in model.calls], await new_session().get_items()

    reference = SQLiteSession("s")
    ours = asyncio.run(inputs(lambda: CasstoreSession("s", aio.Store(open_store()))))
    assert ours == asyncio.run(inputs(lambda: reference))
    assert len(ours[1]) == 6
    reference.close()


def kept(session, items):
    asyncio.run(session.add_items(items))
    return asyncio.run(session.get_items())


def test_without_restoring_secrets_go_and_what_a_provider_checks_stays(store):
    token, image = github_token(), base64.b64encode(noise(30_000)).decode()
    opaque = [
        {"type": "reasoning", "id": "r", "encrypted_content": f"gAAAA-{token}-", "summary": []},
        {"type": "thinking", "thinking": "", "signature": f"Eq/{token}/=="},
        user([{"type": "input_image", "image_url": f"data:image/png;base64,{image}"}]),
    ]
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": json.dumps({"t": token})}
    *rest, last = kept(CasstoreSession("s", store, restore=False, allow_markers=True), [*opaque, call])
    assert rest == opaque
    assert json.loads(last["arguments"]) == {"t": store.policy.redact_value(token)}


def test_the_subject_can_export_and_erase(store, tmp_path):
    session = CasstoreSession("a long id " * 30, store, workspace="acme", subject="alice")
    assert isinstance(session, Session)
    kept(session, [user("from alice")])
    store.admin.export_subject("alice", tmp_path / "bag")
    assert any(b"from alice" in path.read_bytes() for path in tmp_path.glob("bag/**/*.*"))
    with pytest.raises(casstore.PrincipalMismatch):
        asyncio.run(CasstoreSession(session.session_id, store, workspace="acme", subject="bob").get_items())
    store.admin.erase_subject("alice")
    assert kept(session, []) == []


def test_clearing_erases_the_session_unless_the_host_uses_it_too(store):
    alone, shared = CasstoreSession("alone", store), CasstoreSession("shared", store)
    ref = shared.session.put("output")
    for session in alone, shared:
        kept(session, [user("a")])
        asyncio.run(session.clear_session())
        assert kept(session, []) == []
    assert [info.id for info in store.sessions()] == ["shared"]
    assert shared.session.get(ref) == b"output"


def test_clearing_spares_the_hosts_context_and_journal(store):
    one, other = CasstoreSession("one", store), CasstoreSession("other", store)
    one.session.commit([], "a context")
    other.session.journal("run").append([casstore.JournalEvent(type="started")])
    for session in one, other:
        kept(session, [user("a")])
        asyncio.run(session.clear_session())
        assert kept(session, []) == []
    assert one.session.context() == b"a context"
    assert [event.type for event in other.session.journal("run").query().events] == ["started"]


def test_concurrent_pops_take_each_item_once(store):
    async def pop_all():
        return await asyncio.gather(*(CasstoreSession("s", store).pop_item() for _ in range(12)))

    items = kept(CasstoreSession("s", store), [user(number) for number in range(10)])
    assert sorted(filter(None, asyncio.run(pop_all())), key=repr) == items


def test_an_item_that_was_revoked_is_neither_counted_nor_popped(store):
    session, items = CasstoreSession("s", store), [user(f"message number {n}, in full") for n in range(7)]
    kept(session, items)
    session.session.revoke(*(session.session.put(json.dumps(items[n])) for n in (0, 3, 4, 6)))
    left = [items[n] for n in (1, 2, 5)]
    assert [asyncio.run(session.get_items(n)) for n in range(5)] == [[], left[2:], left[1:], left, left]
    assert [asyncio.run(session.pop_item()) for _ in range(4)] == [*left[::-1], None]


def test_a_bad_item_stores_none_of_its_batch(store):
    with pytest.raises(casstore.ValidationError):
        kept(CasstoreSession("s", store), [user("a"), user(object())])
    assert store.sessions() == []
