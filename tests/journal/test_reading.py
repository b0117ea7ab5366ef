import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import casstore
from casstore import HistoryBoundary, JournalEvent
from tests.support import KEY, Child, in_processes


@pytest.fixture
def journal(chat):
    return chat.journal("run")


def steps(first, last):
    return [JournalEvent("step", number, f"e{number}") for number in range(first, last + 1)]


def numbers(events):
    assert [event.payload for event in events] == [event.sequence for event in events]
    return [event.sequence for event in events]


@pytest.mark.parametrize(
    ("bounds", "expected", "has_more", "cursor"),
    [
        ({}, [8, 9, 10], True, 8),
        ({"before": 8}, [5, 6, 7], True, 5),
        ({"before": 4}, [1, 2, 3], False, 1),
        ({"before": 1}, [], False, 1),
        ({"before": 99}, [8, 9, 10], True, 8),
        ({"after": 2}, [3, 4, 5], True, 5),
        ({"after": 7}, [8, 9, 10], False, 10),
        ({"after": 10}, [], False, 10),
        ({"after": 99}, [], False, 99),
        ({"after": 2, "before": 6}, [3, 4, 5], False, 5),
        ({"after": 2, "before": 7}, [3, 4, 5], True, 5),
        ({"after": 6, "before": 2}, [], False, 6),
    ],
)
def test_pages_ascend_between_exclusive_bounds(journal, bounds, expected, has_more, cursor):
    journal.append(steps(1, 10))
    page = journal.query(**bounds, limit=3)
    assert (numbers(page.events), page.has_more, page.next_cursor) == (expected, has_more, cursor)
    assert (page.retained_from_sequence, page.head_sequence) == (1, 10)


def test_an_unwritten_stream_is_empty(journal):
    assert journal.query() == casstore.JournalPage([], False, 0, 0, 1)


def test_paging_either_way_gives_what_appends_and_trims_left(journal):
    rng, first, head = random.Random(0), 1, 0
    for _ in range(40):
        size = rng.choice([1, 1, 2, 63, 64, 65, 150])
        journal.append(steps(head + 1, head + size))
        head += size
        if rng.random() < 0.4:
            before = rng.randint(first, head)
            assert journal.trim(before) == before - first
            first = before
        limit = rng.choice([7, 64, 100])
        page = journal.query(limit=limit)
        backwards = page.events
        while page.has_more:
            page = journal.query(before=page.next_cursor, limit=limit)
            backwards = page.events + backwards
        page = journal.query(after=first, limit=limit)
        forwards = page.events
        while page.has_more:
            page = journal.query(after=page.next_cursor, limit=limit)
            forwards += page.events
        assert numbers(backwards) == [first, *numbers(forwards)] == [*range(first, head + 1)]


@pytest.mark.parametrize(
    "read",
    [
        lambda journal: journal.query(after=3),
        lambda journal: journal.query(before=4),
        lambda journal: journal.wait(3, 0),
        lambda journal: next(journal.follow()),
    ],
)
def test_a_cursor_before_the_boundary_gets_the_checkpoint(journal, read):
    journal.append(steps(1, 6), {"seen": 6})
    journal.append(steps(7, 9))
    journal.trim(5)
    with pytest.raises(HistoryBoundary) as caught:
        read(journal)
    error = caught.value
    assert (error.stream_id, error.retained_from_sequence, error.head_sequence) == ("run", 5, 9)
    assert (error.checkpoint_sequence, error.checkpoint) == (6, {"seen": 6})


def test_a_cursor_at_the_boundary_has_missed_nothing(journal, clock):
    stored = journal.append(steps(1, 9))
    clock.now += 60
    journal.trim(5)
    assert journal.query(after=4).events == journal.query().events == journal.wait(4) == stored[4:]
    assert journal.query(before=5).events == []


def test_sequences_go_on_after_everything_is_trimmed(journal):
    journal.append(steps(1, 3))
    assert (journal.trim(99), journal.trim(99), journal.trim(1)) == (3, 0, 0)
    assert journal.query() == casstore.JournalPage([], False, 0, 3, 4)
    with pytest.raises(casstore.SequenceConflict):
        journal.append([JournalEvent("step", 3, sequence=3)])
    assert numbers(journal.append(steps(4, 4))) == [4]


def test_follow_gives_the_past_and_ends_after_a_silence(journal):
    assert journal.wait(0, 0.02) == []
    journal.append(steps(1, 700))
    assert numbers(list(journal.follow(timeout=0))) == [*range(1, 701)]
    assert numbers(list(journal.follow(698, timeout=0.02))) == [699, 700]


def test_follow_sees_another_process_create_and_extend_the_stream(journal):
    seen = multiprocessing.get_context("fork").Semaphore(0)

    def write():
        for number in range(1, 21):
            journal.append(steps(number, number))
            assert seen.acquire(timeout=60)

    writer, events = Child(write), journal.follow(timeout=60)
    for number in range(1, 21):
        assert next(events).sequence == number
        seen.release()
    writer.result()


def test_waiting_does_not_spin(journal):
    def cost():
        before = time.thread_time()
        assert journal.wait(1, 0.4) == []
        return time.thread_time() - before

    journal.append(steps(1, 1))
    assert any(cost() < 0.1 for _ in range(5))  # One wait may also pay for a collection of garbage.


@pytest.mark.parametrize(
    ("ending", "error"), [("erase", HistoryBoundary), ("delete", casstore.SessionTombstoned)]
)
def test_a_follower_learns_that_its_session_is_gone(chat, journal, ending, error):
    journal.append(steps(1, 3))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(journal.wait, 3, 60)
        getattr(chat, ending)()
        with pytest.raises(error):
            waiting.result()


def test_processes_append_to_one_stream_without_gaps_or_duplicates(store, location):
    def append(writer):
        with casstore.open(location, key=KEY) as own:
            journal = own.session("shared").journal("run")
            return [
                journal.append([JournalEvent("step", [writer, n], f"{writer}-{n}")])[0].sequence
                for n in range(200)
            ]

    acknowledged = in_processes(8, append)
    events = store.session("shared").journal("run").query(limit=2000).events
    assert [event.sequence for event in events] == [*range(1, 1601)]
    for writer, sequences in enumerate(acknowledged):
        assert sequences == sorted(sequences)
        assert [events[sequence - 1].payload for sequence in sequences] == [[writer, n] for n in range(200)]


def test_processes_that_append_the_same_events_store_them_once(journal):
    in_processes(4, lambda _: [journal.append(steps(n, n + 9)) for n in range(1, 100, 5)])
    assert numbers(journal.query(limit=500).events) == [*range(1, 106)]
