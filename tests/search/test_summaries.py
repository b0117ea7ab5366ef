"""Summaries change how much a search reads, and nothing else. No erasure leaves one behind."""

import json
import random
import subprocess
import sys
import threading
from contextlib import nullcontext
from importlib import metadata
from importlib.util import find_spec
from unittest.mock import patch

import msgspec
import pytest

import casstore
from casstore import Message, Principal
from casstore.core.owner import session_address
from casstore.core.tables import EVENTS, SIEVES
from casstore.erasure import revoke
from casstore.search import ranking, summaries, weaving
from casstore.search.query import Query, level
from casstore.search.sieves import Sifter
from casstore.search.weaving import Weaver
from casstore_index.postgres.transaction import PostgresTransaction
from tests.forensics import recover, seize
from tests.search.support import (
    betrayed,
    by_plain_scan,
    counting_reads,
    sieves,
    small_segments,
    talk,
    texts,
)
from tests.support import DAY, KEY, noise, prose, short_steps

WORD = "quillfeather"
WORDS = sorted(set(prose(20_000).decode().split()))
ITEMS = "agents", "items"


@pytest.mark.parametrize("budget", [-5, 100, 400, 1500, 3000, 20_000])
def test_a_sieve_never_misses_a_word_nor_understates_its_level(budget):
    rng = random.Random(budget)
    words = [
        *(word for word in WORDS if len(word) > 4),
        *(f"{rng.getrandbits(32):x}" for _ in range(600)),
        "getUserName",
        "東京",
    ]
    blocks = [[" ".join(rng.choices(words, k=rng.choice([1, 9, 90]))) for _ in range(15)] for _ in range(7)]
    woven, query = Weaver().weave([*blocks, []], budget), Query(" ".join(words))
    assert sum(len(msgspec.msgpack.encode(each)) for each in woven) <= max(budget, 30)
    spelt = list(query.words)
    for at, block in enumerate(blocks):
        for text in block:
            reading = query.read(text)
            for word, count in reading.words.items():
                sifter = Sifter({spelt[word]: word})
                ((part, sought),) = sifter.parts(len(woven)).items()
                sifted = sifter.sift(woven[part], sought)
                least = level(count, reading.tokens)
                assert sifted.levels[at][word] >= least if sifted.holding else at in sifted.unsure


@pytest.mark.parametrize("share", [0.045, 0.15, 1])
def test_the_best_are_those_of_a_plain_scan(store, clock, share):
    rng = random.Random(share)
    for number in range(4):
        session = store.session(f"s{number}")
        talk(session, 24_000, number % 3)  # Two are alike, so that there are ties.
        session.put_many([prose(size, number + size) for size in (200, 9000)])
        clock.now += number % 2
    queries = [" ".join(rng.sample(WORDS, count)) for count in (1, 1, 1, 2, 3, 6)]
    queries += [prose(200, 1).decode().split("\n")[1], '"{} {}"'.format(*prose(200, 2).decode().split()[3:])]
    with by_plain_scan():
        expected = [store.search(query, limit=7) for query in queries]
    assert all(expected) and not sieves(store)
    # With longer codes no two words share one, and so the weights are exact too.
    choices = [each._replace(codes_per_word=1 << 14) for each in weaving._CHOICES]
    with small_segments(16_384, share), patch.object(weaving, "_CHOICES", choices):
        assert [store.search(query, limit=7) for query in queries] == expected
        with patch.multiple(ranking, _FEW_BLOCKS=0, _MAX_KEPT_BYTES=0):
            assert [store.search(query, limit=7) for query in queries] == expected
    assert len(sieves(store)) > 8


@pytest.mark.engine("lmdb")
def test_a_summary_is_small_and_spares_most_of_the_reading(store, chat):
    talk(chat, 1_200_000)
    chat.commit([Message("user", f"a {WORD}")])
    store.session("ids").put(noise(100_000).hex(" ", 8))
    listed = store.sessions()
    store.admin.sweep()
    assert store.sessions() == listed
    assert 0 < sum(len(msgspec.msgpack.encode(each)) for each in sieves(store)) < 0.05 * 1_410_000
    for query, most in (WORD, 0.1), ("absentword", 0), (prose(50).decode().split()[1], 0.7):
        with counting_reads() as sizes:
            chat.search(query, limit=1)
        assert sum(sizes) <= most * 1_200_000
    with counting_reads() as sizes:
        chat.commit([Message("user", "a newword")])
        assert texts(chat.search("newword")) == ["a newword"]
    assert sizes == [len("a newword")]


def test_what_changes_after_it_was_summarised_is_found_as_it_now_is(store, chat):
    def item(text, at):
        return ITEMS, (0, at, 1), {"role": "user", "content": text}

    with small_segments():
        chat.records.write(put=[item("first badger", 0), item(prose(9000).decode(), 1)])
        ref = chat.put("loose ferret")
        assert len(store.search("badger ferret")) == 2
        chat.records.write(put=[item("first beaver", 0)])
        assert texts(chat.reader().search("badger beaver")) == ["first beaver"]
        chat.commit([Message("tool", ref)])
        for search in chat.reader().search, store.search:
            assert [(each.sequence, each.ref) for each in search("ferret beaver")] == [(1, ref), (2, None)]
        chat.records.write(delete=[item("", 0)[:2]])
        assert store.search("beaver") == []


def test_a_fork_and_an_export_take_no_summary(store, chat, tmp_path):
    talk(chat, 20_000)
    revision = chat.commit([Message("user", "before")], b"context")
    chat.commit([Message("user", WORD)])
    bare = chat.export(tmp_path / "bare").files
    store.admin.sweep()
    made = sieves(store)
    fork = chat.fork("fork", revision)
    assert made and sieves(store) == made and chat.export(tmp_path / "bag").files == bare
    assert fork.search(WORD) == [] and [each.session for each in store.search(WORD)] == ["chat-1"]


def test_a_damaged_or_outdated_summary_loses_nothing(store, chat):
    talk(chat, 20_000)
    chat.put(WORD)
    with small_segments():
        with (
            patch.object(summaries, "recipe", lambda: "older"),
            patch("casstore.search.weaving.crc32", lambda _: 1),
        ):
            store.admin.sweep()
        assert texts(chat.reader().search(WORD)) == texts(store.search(WORD)) == [WORD]
        index = store._services.index
        address = session_address(index, "acme", "chat-1")

        def lose_the_sieves(txn):
            scope = txn.open(address)
            for key, _ in list(scope.rows(SIEVES)):
                scope.delete(SIEVES, key)

        index.write(lose_the_sieves, [address])
        assert texts(store.search(WORD)) == [WORD]


@pytest.mark.engine("lmdb")
def test_a_large_session_is_summarised_over_several_commits(store, chat):
    talk(chat, 40_000)
    chat.put(WORD)
    with small_segments(), patch.object(summaries, "BYTES_AT_ONCE", 10_000):
        store.admin.sweep()
        with counting_reads() as sizes:
            assert texts(chat.reader().search(WORD)) == [WORD]
    assert sum(sizes) < 4096


@pytest.mark.engine("lmdb")
@pytest.mark.parametrize("sessions", [1, 8])
def test_one_search_summarises_only_a_part_and_still_finds_all(store, sessions):
    for number in range(sessions):
        talk(store.session(f"s{number}"), 80_000 // sessions, number)
        store.session(f"s{number}").put(WORD)
    made = []
    with small_segments(), patch.object(summaries, "BYTES_AT_ONCE", 15_000):
        for _ in range(2):
            assert texts(store.search(WORD)) == [WORD] * sessions
            made.append(len(sieves(store)))
        store.admin.summarise(subject="nobody")
        assert len(sieves(store)) == made[1]
        store.admin.summarise()
    assert 0 < made[0] < made[1] < 0.7 * len(sieves(store))


def test_the_two_stemmers_have_different_recipes():
    script = "from casstore.search.words import recipe; print(recipe())"
    without = "import sys; sys.modules['Stemmer'] = None; "
    pure = subprocess.run(
        [sys.executable, "-c", without + script], capture_output=True, text=True, check=True
    )
    assert pure.stdout.split()[1:] == ["snowballstemmer", metadata.version("snowballstemmer")]
    assert (summaries.recipe() == pure.stdout.strip()) == (find_spec("Stemmer") is None)


@pytest.mark.engine("lmdb")
def test_a_passage_that_lacks_too_many_of_the_words_is_not_taken_apart(store, chat):
    best = "amber birch cedar"
    chat.commit(
        [Message("user", text) for text in [best, *["amber amber", "birch birch", "cedar cedar"] * 300]]
    )
    with small_segments(2048, 4), patch.object(ranking, "_FEW_BLOCKS", 0):
        store.admin.summarise()
        with patch.object(Query, "read", autospec=True, side_effect=Query.read) as read:
            assert texts(chat.search(best, limit=1)) == [best]
    assert read.call_count < 100


@pytest.mark.engine("lmdb")
@pytest.mark.parametrize("said", ["caf\u00e9 1000", "ca\x1b[1mfe 1000", "x\ncafe\u21921000"])
@pytest.mark.parametrize("ensure_ascii", [False, True])
def test_no_spelling_in_json_hides_a_message_from_those_shortcuts(store, chat, said, ensure_ascii):
    content = [{"type": "text", "text": said}], [{"type": "tool_use", "name": "cafe", "input": {"n": 7}}]
    stored = (json.dumps({"role": "user", "content": each}, ensure_ascii=ensure_ascii) for each in content)
    talk(chat, 3000)
    chat.commit([Message("user", chat.put(each.replace(": 7", ": 1e3"))) for each in stored])
    with small_segments(2048, 4), patch.object(ranking, "_FEW_BLOCKS", 0):
        assert len(chat.search('"cafe" "1000"')) == 2


@pytest.mark.engine("lmdb")
def test_a_damaged_session_hides_no_other(store, chat):
    store.session("other").put(WORD)
    chat.commit([Message("user", WORD)])
    index, address = store._services.index, chat._owner.address
    event = index.read(lambda txn: txn.open(address).get(EVENTS, (1,)))
    index.write(lambda txn: txn.open(address).delete(EVENTS, (1,)), [address])
    with small_segments():
        assert [each.session for each in store.search(WORD)] == ["other"]
        with pytest.raises(casstore.StoreCorrupt):
            chat.search(WORD)
    index.write(lambda txn: txn.open(address).put(EVENTS, (1,), event), [address])


ERASURES = {
    "revoke": lambda store, chat, ref: chat.revoke(ref),
    "scrub": lambda store, chat, ref: chat.scrub(WORD),
    "scrub the store": lambda store, chat, ref: store.admin.scrub(WORD),
    "erase": lambda store, chat, ref: chat.erase(),
    "delete": lambda store, chat, ref: chat.delete(),
    "erase the subject": lambda store, chat, ref: store.admin.erase_subject("alice"),
    "expire": lambda store, chat, ref: (store.admin.set_retention(DAY), store.admin.sweep()),
}


@pytest.fixture
def ref(chat, clock):
    talk(chat, 6000)
    chat.put("kept for the record", retention="compliance")
    ref = chat.put(f"the {WORD} account")
    clock.now += 2 * DAY
    with small_segments():
        yield ref


@pytest.mark.parametrize("erase", ERASURES.values(), ids=ERASURES)
def test_an_erased_word_leaves_no_trace_in_a_summary(store, chat, ref, erase):
    assert len(store.search(WORD)) == 1
    before = seize(store.location)
    assert betrayed(recover(store.location, before), WORD)
    erase(store, chat, ref)
    assert store.admin.search(WORD) == [] and list(store.admin.grep(WORD)) == []
    found = recover(store.location, before)
    assert WORD not in found and not betrayed(found, WORD)


def test_a_summary_that_an_erasure_overtakes_is_not_saved(store, chat, ref):
    write, erasures = store._services.index.write, [lambda: chat.revoke(ref)]

    def after_the_erasure(*arguments, **options):
        while erasures:
            erasures.pop()()
        return write(*arguments, **options)

    with patch.object(store._services.index, "write", after_the_erasure):
        assert store.search(WORD) == []
    assert not erasures and not betrayed(recover(store.location), WORD)


@pytest.mark.engine("lmdb")
@pytest.mark.parametrize("is_embargoed", [False, True])
def test_a_summary_that_is_made_while_an_erasure_is_planned_does_not_outlive_it(
    store, chat, ref, is_embargoed
):
    plan, found = revoke.revoke_in, []

    def searched_meanwhile(*arguments):
        plan(*arguments)
        thread = threading.Thread(target=lambda: found.append(len(store.search(WORD))))
        thread.start()
        thread.join()

    with (
        patch.object(revoke, "revoke_in", searched_meanwhile),
        short_steps(4) if is_embargoed else nullcontext(),
    ):
        chat.revoke(ref)
    assert set(found) == {1} and not sieves(store)


def test_a_store_that_cannot_be_written_is_still_searched(store, chat, ref):
    for error in casstore.StoreFull("here"), casstore.StoreUnavailable("here", "it is read-only"):
        with patch.object(store._services.index.engine, "write", side_effect=error):
            assert len(store.search(WORD)) == len(chat.search(WORD)) == 1
    assert not sieves(store)


@pytest.mark.engine("postgres")
def test_a_read_only_database_is_searched_without_a_warning(location, chat, ref, caplog):
    with casstore.open(f"{location}&options=-cdefault_transaction_read_only%3Don", key=KEY) as standby:
        assert [len(standby.search(WORD)) for _ in range(3)] == [1, 1, 1]
        assert not sieves(standby) and not caplog.records


@pytest.mark.engine("postgres")
def test_round_trips_do_not_grow_with_the_sessions(location, store):
    def trips(numbers):
        for number in numbers:
            session = store.claim(Principal.mint("w", str(number), "s"))
            session.commit(
                [Message("user", f"a {WORD}"), Message("tool", prose(6000 * (number % 2) + 20, 1))]
            )
            session.records.write(put=[(ITEMS, (0, 0, 1), {"role": "user", "content": f"{WORD} too"})])
        with casstore.open(location, key=KEY) as fresh:
            return count(fresh), count(fresh)

    def count(fresh):
        """The first search summarises, and the second still scans the small sessions."""
        with patch.object(
            PostgresTransaction, "ask", autospec=True, side_effect=PostgresTransaction.ask
        ) as ask:
            assert len(fresh.admin.search(WORD, limit=3)) == 3
        return ask.call_count

    few, many = trips(range(4)), trips(range(4, 44))
    assert many[0] < few[0] + 10 and many[1] < few[1] + 10, (few, many)
