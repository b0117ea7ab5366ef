"""The Claude Agent SDK's session store."""

import asyncio
import itertools
import random
from copy import deepcopy

import pytest
from claude_agent_sdk import InMemorySessionStore, SessionStore
from claude_agent_sdk.testing import run_session_store_conformance

import casstore
from casstore.adapters.claude import CasstoreSessionStore
from tests.forensics import recover
from tests.support import VAULT_KEY, github_token

TOKEN, MARKER = github_token(), "[redacted:github]"
KEY = {"project_key": "-home-alice-shop", "session_id": "chat-1"}
SUBAGENT = {**KEY, "subpath": "subagents/agent-1"}
OWNER = {"workspace": "acme", "subject": "alice"}


def turn(role, uuid, content, **more):
    message = {"role": role, "content": content}
    return {"type": role, "uuid": uuid, "timestamp": "2026-01-02T03:04:05.678Z", "message": message, **more}


ENTRIES = [
    {"type": "queue-operation", "operation": "enqueue"},
    turn("user", "meta", "Caveat.", isMeta=True),
    turn("user", "a", f"{'x' * 175} {TOKEN} is the quokka's key \ud800"),
    turn("assistant", "b", [{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": TOKEN}}]),
    turn("user", "c", [{"type": "tool_result", "tool_use_id": "t", "content": "done"}]),
]


@pytest.fixture
def mirror(store):
    return CasstoreSessionStore(store, **OWNER)


def test_the_sdks_conformance_suite_with_every_optional_method(store):
    for method in "list_sessions", "list_session_summaries", "delete", "list_subkeys":
        assert getattr(CasstoreSessionStore, method) is not getattr(SessionStore, method)
    numbers = itertools.count()
    asyncio.run(
        run_session_store_conformance(lambda: CasstoreSessionStore(store, workspace=f"w{next(numbers)}"))
    )


def test_entries_load_exactly_and_read_as_a_conversation_without_secrets(mirror, store, chat, location):
    aside = [turn("user", "a", "Look around.", isSidechain=True)]
    for key, entries in (KEY, ENTRIES[:3]), (SUBAGENT, aside), (KEY, ENTRIES[2:]):
        asyncio.run(mirror.append(key, entries))
    assert asyncio.run(mirror.load(KEY)) == ENTRIES and asyncio.run(mirror.load(SUBAGENT)) == aside

    messages = list(chat.conversation())
    kinds = ["context", "message", "subagent_message", "tool_call", "tool_result"]
    assert [each.kind for each in messages] == kinds and messages[0].time.second == 5
    assert messages[3].text == f"Bash\ncommand: {MARKER}" and MARKER in chat.first_user_message()
    assert [each.text for each in chat.conversation(last=1)] == ["done"]
    assert TOKEN[:20].encode() not in recover(location)  # The summary cuts the prompt within it.

    assert [match.sequence for match in chat.search("looking")] == [3]
    asyncio.run(mirror.delete(SUBAGENT))
    assert chat.search("looking") == []
    assert [each.sequence for each in chat.conversation()] == [1, 2, 4, 5]
    chat.scrub("quokka's key")
    assert "quokka" not in str([asyncio.run(mirror.load(KEY)), *chat.conversation()])
    chat.put("an output")
    asyncio.run(mirror.delete(KEY))
    assert store.sessions() == []


@pytest.mark.engine("lmdb")
def test_summaries_equal_the_sdks_own(store):
    rng, ours, theirs = random.Random(0), CasstoreSessionStore(store), InMemorySessionStore()

    def entry(number):
        field = rng.choice(["customTitle", "aiTitle", "lastPrompt", "gitBranch", "tag", "cwd", "other"])
        prompts = ["<command-name>/init</command-name>", "", f"Prompt {number}"]
        made = turn(rng.choice(["user", "tag", "x"]), str(number), rng.choice(prompts))
        return made | {field: rng.choice(["", "a", "b"])}

    async def compare():
        for number in range(0, 300, 3):
            key, batch = (
                {"project_key": "p", "session_id": f"é/ {rng.randrange(4)}" * 40},
                range(number, number + 3),
            )
            entries, found = list(map(entry, batch)), []
            for each in ours, theirs:
                await each.append(key, deepcopy(entries))
                found.append(
                    {one["session_id"]: one["data"] for one in await each.list_session_summaries("p")}
                )
            assert found[0] == found[1]

    asyncio.run(compare())


def test_without_the_vault_key_only_a_pending_call_stops_a_load(open_store):
    mirror = CasstoreSessionStore(open_store(vault_key=VAULT_KEY))
    keyless = open_store(vault_key=bytes(32))
    asyncio.run(mirror.append(KEY, ENTRIES[:4]))
    with pytest.raises(casstore.NotRestored, match="pending call"):
        asyncio.run(CasstoreSessionStore(keyless).load(KEY))
    assert len(asyncio.run(CasstoreSessionStore(keyless, allow_markers=True).load(KEY))) == 4
    asyncio.run(mirror.append(KEY, ENTRIES[4:]))
    loaded = str(asyncio.run(CasstoreSessionStore(keyless).load(KEY)))
    assert MARKER in loaded and TOKEN not in loaded


@pytest.mark.engine("lmdb")
def test_a_store_that_keeps_no_content_takes_every_batch(open_store):
    mirror = CasstoreSessionStore(open_store(policy=casstore.Policy.metadata_only()))
    for entry in ENTRIES:
        asyncio.run(mirror.append(KEY, [entry]))
    (summary,) = asyncio.run(mirror.list_session_summaries(KEY["project_key"]))
    assert summary["data"] == {}


def test_a_held_session_is_deleted_from_view_and_another_owner_sees_none(mirror, store, chat):
    asyncio.run(mirror.append(KEY, ENTRIES))
    other = CasstoreSessionStore(store, workspace="acme", subject=lambda project: "bob")
    assert asyncio.run(other.list_sessions(KEY["project_key"])) == []
    with pytest.raises(casstore.PrincipalMismatch):
        asyncio.run(other.load(KEY))
    store.admin.hold(subject="alice")
    asyncio.run(mirror.delete(KEY))
    assert asyncio.run(mirror.load(KEY)) is None and list(chat.conversation()) == []
    assert asyncio.run(mirror.list_sessions(KEY["project_key"])) == []
