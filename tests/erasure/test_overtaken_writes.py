"""A write with nothing new to store must not bring back a session that is erased just before it commits."""

import pytest

from casstore import JournalEvent, Lifetimes
from tests.support import until

WRITES = {
    "release": lambda chat: chat.lease.release(),
    "trim": lambda chat: chat.journal("run").trim(2),
    "delete": lambda chat: chat.records.write(delete=[("group", "key")]),
    "clear": lambda chat: chat.records.write(clear=["group"]),
}


@pytest.fixture
def before_next_write():
    return []


@pytest.fixture
def store(open_store, clock, before_next_write):
    def interfering_clock():  # A write reads the clock just before its transaction.
        if before_next_write:
            before_next_write.pop()()
        return clock()

    return open_store(clock=interfering_clock, lifetimes=Lifetimes(lease_seconds=0.03))


@pytest.mark.parametrize("write", WRITES)
def test_a_removal_leaves_the_session_erased(store, chat, before_next_write, write):
    chat.lease.renew()
    chat.journal("run").append([JournalEvent("step", 1)])
    chat.records.write(put=[("group", "key", "value")])
    before_next_write.append(lambda: store.admin.erase_subject(chat.subject))
    WRITES[write](chat)
    assert not before_next_write and store.sessions() == []


def test_a_lease_that_is_kept_alive_leaves_the_session_erased(store, chat, before_next_write):
    with chat.lease.keep_alive():
        before_next_write.append(lambda: store.admin.erase_subject(chat.subject))
        until(lambda: not before_next_write)
    assert store.sessions() == []
