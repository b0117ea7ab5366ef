"""Thousands of tasks that fail or wait leave the store as usable as before."""

import asyncio
import threading

import pytest

import casstore
from casstore import JournalEvent, aio

pytestmark = pytest.mark.engine("lmdb")


def test_gathered_errors_hold_nothing(chat, store):
    kept, gone = chat.put("kept"), chat.put("gone")
    chat.revoke(gone)

    async def gather():
        twin = aio.Store(store).session("chat-1", workspace="acme", subject="alice")
        errors = await asyncio.gather(*(twin.get(gone) for _ in range(2000)), return_exceptions=True)
        return {type(error) for error in errors}, await twin.get(kept)

    (kind,), data = asyncio.run(asyncio.wait_for(gather(), 60))
    assert data == b"kept"
    with pytest.raises(kind, match="revoked"):
        chat.get(gone)


def test_idle_followers_need_no_threads(store):
    async def follow():
        chat, threads = aio.Store(store).session("chat"), threading.active_count()
        tasks = [asyncio.ensure_future(anext(chat.journal(f"s{n % 20}").follow())) for n in range(2000)]
        for number in range(20):
            assert await chat.get(await chat.put(str(number))) == b"%d" % number
        assert not any(task.done() for task in tasks)
        assert threading.active_count() < threads + 100
        for number in range(20):
            await chat.journal(f"s{number}").append([JournalEvent(type=f"t{number}", payload={})])
        return [event.type for event in await asyncio.gather(*tasks)]

    assert asyncio.run(asyncio.wait_for(follow(), 60)) == [f"t{n % 20}" for n in range(2000)]


def test_closing_the_store_ends_its_followers(folder):
    async def follow():
        async with aio.open(folder) as store:
            task = asyncio.ensure_future(store.session("chat").journal("s").wait())
            await store.session("other").put("text")
        with pytest.raises(casstore.StoreUnavailable, match="closed"):
            await task

    asyncio.run(asyncio.wait_for(follow(), 60))


def test_a_small_put_shares_a_commit_whenever_it_comes(store, monkeypatch):
    monkeypatch.delattr(casstore.Session, "put")  # What a put that is made alone calls.

    async def put_after_pauses():
        chat = aio.Store(store).session("chat")
        for pauses in range(6):
            for _ in range(pauses):
                await asyncio.sleep(0)
            await chat.put(str(pauses))
        return len(await chat.payloads())

    assert asyncio.run(asyncio.wait_for(put_after_pauses(), 60)) == 6
