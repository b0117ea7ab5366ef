"""What a session's checkpoints take on disk, counting every file of the store."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casstore
from tests.support import KEY, MIB, disk_bytes, noise, prose

TEXT = prose(4 * MIB)
RESERVE_BYTES = 96 * 1024  # The least that a folder keeps back for a full disk.


@pytest.fixture
def chat(folder):
    with casstore.open(folder, key=KEY) as store:
        yield store.session("s")
        assert store.admin.verify().problems == []


@pytest.mark.parametrize("rekeyed", [False, True])
@pytest.mark.parametrize(("sliding", "most"), [(False, 1.6), (True, 2.5)])
def test_300_checkpoints_take_little_more_than_the_conversation(folder, chat, sliding, most, rekeyed):
    turns = [json.dumps({"role": "user", "content": prose(3400, n).decode()}) for n in range(300)]
    for n in range(1, 301):
        shown = [f'"The time is {n * 7919}."', *turns[max(n - 200, 0) : n]] if sliding else turns[:n]
        chat.commit([], context := f"[{','.join(shown)}]")
        if rekeyed and n % 10 == 0:
            chat.revoke(chat.put(f"scrap {n}"))
    assert chat.context() == context.encode()
    assert disk_bytes(folder) <= most * sum(map(len, turns))


def test_twice_the_checkpoints_take_twice_the_space(folder, chat):
    text, sizes = base64.b16encode(noise(2_048_000)).replace(b"A", b" "), {}
    for n in range(1, 1001):
        chat.commit([], text[: n * 4096])
        sizes[n] = disk_bytes(folder)
    assert 1.7 < sizes[1000] / sizes[500] < 2.2


def test_an_image_at_a_hundred_offsets_is_stored_about_once(folder, chat):
    image = noise(MIB)
    for n in range(1, 101):
        chat.commit([], context := TEXT[: n * 97] + image + TEXT[-n * 31 :])
    assert chat.context() == context
    assert disk_bytes(folder) < 1.8 * MIB + RESERVE_BYTES


def test_a_fork_shares_chunks_with_its_own_later_checkpoints(folder, chat):
    chat.commit([], image := noise(MIB))
    fork = chat.fork("copy")
    before = disk_bytes(folder)
    fork.commit([], image + b"more")
    assert disk_bytes(folder) - before < MIB / 5


_edits = st.tuples(st.floats(0, 1), st.integers(0, 30_000), st.integers(0, 30_000), st.booleans())


@settings(max_examples=30)
@given(st.lists(_edits, max_size=5))
def test_a_context_reads_back_whatever_the_last_one_was(chat, edits):
    context = TEXT[:100_000]
    for place, removed, added, is_repetitive in edits:
        at = int(place * len(context))
        new = b"x" * added if is_repetitive else TEXT[removed : removed + added]
        context = context[:at] + new + context[at + removed :] or b"."
        chat.commit([], context)
        assert chat.context() == context
