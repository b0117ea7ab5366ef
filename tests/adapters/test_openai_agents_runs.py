"""Whole runs with secrets in them, beside the same runs on `SQLiteSession`."""

import asyncio
import json
import os
from contextlib import closing
from types import SimpleNamespace

import pytest
from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, UserError, function_tool
from agents.extensions.memory.encrypt_session import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession
from agents.testing import ScriptedModel, assistant_message, function_call
from cryptography.fernet import InvalidToken

import casstore
from casstore import NotRestored
from casstore.adapters.decoders.items import ITEMS
from casstore.adapters.openai_agents import CasstoreSession
from casstore.core.vault import default_key_path
from tests.adapters.test_openai_agents import kept, user
from tests.forensics import recover
from tests.support import VAULT_KEY, Child, github_token

CONFIG = RunConfig(tracing_disabled=True)
PASSWORD, TOKEN = "Qm7xT2vLp9", github_token()
ARGUMENTS = {"password": PASSWORD}
CALL = {"type": "function_call", "call_id": "c", "name": "log_in", "arguments": json.dumps(ARGUMENTS)}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": TOKEN}
SUMMARY = {"type": "compaction", "id": "summary", "encrypted_content": "opaque"}
PAUSED = "runs", "paused"


@pytest.fixture
def store(open_store):
    return open_store(vault_key=VAULT_KEY)


@pytest.fixture
def sqlite():
    with closing(SQLiteSession("s")) as session:
        yield session


def reply(number=0):
    return [assistant_message(f"Reply {number}.", item_id=f"m{number}")]


def log_in_call(id="c"):
    return [function_call("log_in", ARGUMENTS, call_id=id)]


class Host:
    def __init__(self, *steps, needs_approval=True):
        @function_tool(needs_approval=needs_approval)
        def log_in(password: str) -> str:
            self.passwords.append(password)
            return f"GITHUB_TOKEN={TOKEN}"

        self.passwords, self.model = [], ScriptedModel(steps)
        self.agent = Agent("assistant", model=self.model, tools=[log_in])

    def run(self, session, given, is_streamed=False):
        async def stream():
            result = Runner.run_streamed(self.agent, given, session=session, run_config=CONFIG)
            async for _ in result.stream_events():
                pass
            return result

        return asyncio.run(
            stream() if is_streamed else Runner.run(self.agent, given, session=session, run_config=CONFIG)
        )

    def approved(self, saved):
        state = asyncio.run(RunState.from_json(self.agent, saved))
        for call in state.get_interruptions():
            state.approve(call)
        return state

    def seen(self, session):
        return self.passwords, [call.input for call in self.model.calls], asyncio.run(session.get_items())


def paused(session):
    return Host(log_in_call()).run(session, f"Log in, and use {TOKEN}").to_state().to_json()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_another_process_runs_what_was_approved(open_store, store, sqlite, is_streamed):
    def resume(session, saved):
        host = Host(reply(1), reply(2))
        host.run(session, host.approved(saved), is_streamed)
        host.run(session, "And now?", is_streamed)
        return host.seen(session)

    def pause():
        session = CasstoreSession("s", open_store(vault_key=VAULT_KEY))
        session.session.records.exact().write(put=[(*PAUSED, paused(session))])

    Child(pause).result()
    session = CasstoreSession("s", store)
    ours = resume(session, session.session.records.exact().get(*PAUSED))
    assert ours == resume(sqlite, paused(sqlite)) and ours[0] == [PASSWORD]
    found, shown = recover(store.location), str(list(session.session.conversation()))
    assert not [secret for secret in (PASSWORD, TOKEN) if secret in found or secret in shown]
    with pytest.raises(NotRestored):
        open_store().session("s").records.exact().get(*PAUSED)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("wrap", [lambda session: session, lambda session: Compactor(session).session])
def test_without_restoring_an_approved_call_still_runs_and_its_output_is_kept(store, wrap, is_streamed):
    session, host = wrap(CasstoreSession("s", store, restore=False)), Host(reply())
    saved = paused(session)
    with pytest.raises(NotRestored, match="allow_markers=True"):
        host.run(session, "Something else", is_streamed)
    host.run(session, host.approved(saved), is_streamed)
    passwords, _, items = host.seen(session)
    assert passwords == [PASSWORD] and items[2]["output"] == "GITHUB_TOKEN=[redacted:github]"
    found = recover(store.location, vault_key=VAULT_KEY)
    assert PASSWORD not in found and TOKEN not in found


def test_an_append_that_lands_but_raises_resumes_if_it_can_be_read_back(store, sqlite):
    def outcome(session):
        async def add_and_raise(items):
            monkeypatch.undo()
            await session.add_items(items)
            raise ConnectionError

        host = Host(reply())
        state = host.approved(paused(session))
        monkeypatch.setattr(session, "add_items", add_and_raise)
        with pytest.raises(ConnectionError):
            host.run(session, state)
        records.write(put=[(*PAUSED, state.to_json())])
        host.run(session, host.approved(records.get(*PAUSED)))
        return host.seen(session)

    records, monkeypatch = store.session("s").records.exact(), pytest.MonkeyPatch()
    ours = outcome(CasstoreSession("s", store))
    assert ours == outcome(sqlite) and ours[0] == [PASSWORD] and len(ours[2]) == 4
    with pytest.raises(UserError, match="Cannot reconcile"):
        outcome(CasstoreSession("one way", store, restore=False, allow_markers=True))


REQUEST = {"type": "mcp_approval_request", "id": "r", "name": "f", "arguments": CALL["arguments"]}
HISTORIES = {
    "a call": ([CALL], True),
    "one of two": ([CALL, CALL | {"call_id": "d"}, OUTPUT | {"call_id": "d"}], True),
    "an id used again": ([CALL, OUTPUT, CALL], True),
    "before a remark": ([CALL, {"role": "assistant", "content": "One moment."}], True),
    "a shell call": ([{"type": "shell_call", "call_id": "c", "action": {"commands": [TOKEN]}}], True),
    "a request": ([REQUEST], True),
    "an answered request": (
        [REQUEST, {"type": "mcp_approval_response", "approval_request_id": "r"}],
        False,
    ),
    "an answered call": ([CALL, OUTPUT], False),
    "an abandoned call": ([CALL, user("Never mind.")], False),
    "a hosted call": ([REQUEST | {"type": "mcp_call", "output": "done"}], False),
    "a call without a secret": ([user(TOKEN), CALL | {"arguments": "{}"}], False),
}
"""Each with whether a secret is in a pending call."""


class TestMarkers:
    @pytest.mark.parametrize("name", HISTORIES)
    def test_without_the_key_only_a_pending_call_stops_a_load(self, open_store, store, caplog, name):
        items, is_pending = HISTORIES[name]
        assert kept(CasstoreSession("s", store), items) == items
        elsewhere = open_store(vault_key=bytes(32))
        marked = asyncio.run(CasstoreSession("s", elsewhere, allow_markers=True).get_items())
        assert marked == store.policy.redact_value(items) != items
        for limit in None, len(items):
            if is_pending:
                with pytest.raises(NotRestored, match=r"CASSTORE_VAULT_KEY.*allow_markers=True"):
                    asyncio.run(CasstoreSession("s", elsewhere).get_items(limit))
            else:
                assert asyncio.run(CasstoreSession("s", elsewhere).get_items(limit)) == marked
        assert len(caplog.records) == 1

    def test_a_scrubbed_call_is_guarded_until_it_is_popped(self, store):
        kept(session := CasstoreSession("s", store), [user(TOKEN), CALL])
        store.admin.scrub(PASSWORD)
        with pytest.raises(NotRestored, match=r"gone.*pop_item"):
            asyncio.run(session.get_items())
        assert PASSWORD not in asyncio.run(session.pop_item())["arguments"]
        assert asyncio.run(session.get_items()) == [user(TOKEN)]

    def test_a_call_that_was_stored_one_way_by_an_earlier_release_loads(self, store):
        store.session("s").records.write(put=[(ITEMS, ("batch", 0), CALL)])
        assert asyncio.run(CasstoreSession("s", store).get_items()) == [store.policy.redact_value(CALL)]

    def test_a_classifier_withholds_only_the_string_that_it_flags(self, open_store):
        store = open_store(policy=casstore.Policy(classifier=lambda data: b"diagnosis" in data))
        items = [user("a diagnosis"), user("hello")]
        assert kept(CasstoreSession("s", store), items) == [user("[redacted:withheld]"), items[1]]
        assert not default_key_path().exists()


class Compactor:
    """Stands in for the provider's client. `meanwhile` is awaited while a summary is being made."""

    def __init__(self, session, meanwhile=None, **options):
        self.responses, self.inputs, self.meanwhile = self, [], meanwhile
        self.session = OpenAIResponsesCompactionSession(
            "s", session, client=self, compaction_mode="input", **options
        )

    async def compact(self, model, input):
        self.inputs.append(input)
        if self.meanwhile:
            await self.meanwhile()
        return SimpleNamespace(output=[SUMMARY], usage=None)


def converse(session, turns=20):
    steps = [step for n in range(turns) for step in [log_in_call(f"c{n}")] * (n % 5 == 3) + [reply(n)]]
    host = Host(*steps, needs_approval=False)
    for number in range(turns):
        host.run(session, f"Question {number}")
    return host.seen(session)


class TestCompaction:
    @pytest.mark.parametrize("limit", [None, 2, 15])
    def test_it_goes_as_on_sqlite(self, store, limit):
        settings = {"session_settings": {"limit": limit}}
        with closing(SQLiteSession("s", **settings)) as sqlite:
            ours, theirs = Compactor(CasstoreSession("s", store, **settings)), Compactor(sqlite)
            assert converse(ours.session) == converse(theirs.session)
        assert ours.inputs == theirs.inputs and (limit == 2 or len(ours.inputs) >= 2)

    def test_it_goes_on_without_restoring(self, store):
        compactor = Compactor(CasstoreSession("s", store, restore=False))
        *_, items = converse(compactor.session)
        assert len(compactor.inputs) >= 2 and items[0] == SUMMARY and len(items) < 20

    def test_it_goes_through_the_sdks_encryption(self, store, sqlite):
        def outcome(session):
            compactor = Compactor(session)
            return converse(EncryptedSession("s", compactor.session, "a key"), 12), compactor.inputs

        ours = outcome(CasstoreSession("s", store))
        assert ours == outcome(sqlite) and ours[1]
        other = EncryptedSession("s", CasstoreSession("s", store), "another key")
        count = len(store.session("s").records.keys(ITEMS))
        with pytest.raises(InvalidToken):
            asyncio.run(other.pop_item())
        assert len(store.session("s").records.keys(ITEMS)) == count

    @pytest.mark.parametrize("change", ["append", "scrub", "erase"])
    def test_it_does_not_undo_what_happened_meanwhile(self, store, change):
        async def meanwhile():
            if change == "append":
                await other.add_items([user("Wait.")])
            else:
                other.session.scrub("Mallory Quist") if change == "scrub" else other.session.erase()
            expected.extend(await other.get_items())

        other, expected = CasstoreSession("s", store), []
        compactor = Compactor(CasstoreSession("s", store), meanwhile, should_trigger_compaction=bool)
        Host(reply()).run(compactor.session, "Call Mallory Quist.")
        assert compactor.inputs and asyncio.run(other.get_items()) == expected

    def test_an_append_just_before_its_write_is_noticed(self, store, monkeypatch):
        def append_first(records, **changes):
            if changes.get("delete"):
                write(records, put=[(ITEMS, ("late", 0), user("Wait."))])
            write(records, **changes)

        write, session = casstore.Records.write, CasstoreSession("s", store)
        monkeypatch.setattr(casstore.Records, "write", append_first)
        Host(reply()).run(Compactor(session, should_trigger_compaction=bool).session, "Hello.")
        assert [item["role"] for item in asyncio.run(session.get_items())] == ["user", "assistant", "user"]

    @pytest.mark.parametrize("is_manual", [False, True])
    def test_a_death_after_its_first_write_leaves_the_summary(self, open_store, run_to_death, is_manual):
        async def die_after_one_change():
            for kind, name in (casstore.Records, "write"), (casstore.Session, "erase"):
                change = getattr(kind, name)
                setattr(kind, name, lambda *a, change=change, **k: (change(*a, **k), os._exit(0)))

        def compact():
            session = CasstoreSession("s", open_store(vault_key=VAULT_KEY))
            kept(session, [user(TOKEN)])
            wrapper = Compactor(session, die_after_one_change, should_trigger_compaction=bool).session
            asyncio.run(wrapper.run_compaction()) if is_manual else Host(reply()).run(wrapper, "Hello.")

        run_to_death(compact)
        assert asyncio.run(CasstoreSession("s", open_store()).get_items()) == [SUMMARY]
