"""What a query means. `rank` needs no store, and a search ranks its passages the same way."""

import sqlite3
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import casstore
from casstore import rank
from casstore.search.words import Vocabulary, spell


def found(query, *texts):
    return [texts[at] for at, _ in rank(query, texts)]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "She runs daily"),
        ("buy", "I bought it"),
        ("went", "going home"),
        ("dying", "they die"),
        ("CAFE", "un café"),
        ("café", "CAFE\u0301"),
        ("ÅNGSTRÖM", "angstrom"),
        ("strasse", "Straße"),
        ("Lodz", "Łódź"),
        ("ΟΔΟΣ", "οδός"),
        ("юля", "ЮЛЯ!"),
        ("file", "\ufb01le"),
        ("abc", "\uff21\uff22\uff23"),
        ("hidden", "hid\u200bden"),
        ("caroline", "Caroline\u2019s dog"),
        ("getusername", "call getUserName()"),
        ("name", "call getUserName()"),
        ("server", "HTTPServer"),
        ("retry", "MAX_RETRY_COUNT"),
        ("max_retry_count", "MAX_RETRY_COUNT = 3"),
        ("sha", "sha256"),
        ("app/main.py", "/srv/app/main.py:12"),
        ("main", "/srv/app/main.py:12"),
        ("alice@example.com", "<Alice@Example.com>"),
        ("alice", "alice@example.com"),
        ("東京", "明日は東京都に行きます"),
        ("猫", "我的猫很可爱"),
        ("我们什么时候去北京", "下周去北京开会"),
        ("python", "使用Python编程"),
        ("서울", "서울에서 만나요"),
        ("ภาษาไทย", "ฉันพูดภาษาไทยได้"),
        ("किताब", "यह किताब है"),
        ("машина", "купил новую машину"),
        ("новый", "Новая"),
        ("مدرسة", "ذهب إلى المدرسة"),
        ("7", "on the 7th"),
        ("3rd", "2023-05-03"),
        ("doesn't", "it doesn\u2019t"),
        ("the", "the end"),
        ("Where is the key that I lost?", "a key"),
    ],
)
def test_a_word_is_found_however_it_is_written(query, text):
    assert found(query, "something else", text, "其他内容") == [text]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("cat", "concatenate"),
        ("alice@example.com", "bob@example.com wrote to alice"),
        ("東京", "京の東"),
        ("7", "agent 007"),
        ("why won't it start", "we win"),
        ("किताब", "कुतुब"),
        ("what is the plan", "what is the time"),
        ('"red apple"', "apple red"),
        ('"to be"', "be to"),
    ],
)
def test_what_is_only_alike_is_not_found(query, text):
    assert found(query, text) == []


def test_rarer_words_more_words_and_shorter_texts_come_first():
    assert found("common rare", "common", "rare", "common rare", "common one", "common two")[:2] == [
        "common rare",
        "rare",
    ]
    long = "word " + "filler " * 200
    assert found("word", long, "word here", "word word") == ["word word", "word here", long]


def test_a_short_remark_does_not_outrank_the_turn_that_answers():
    answer = "We flew to Lisbon for our anniversary and ate our weight in tarts on the packed trams."
    chatter = ["Lisbon!", "An anniversary?", *["Thanks, you too."] * 20]
    assert found("What about the anniversary in Lisbon?", *chatter, answer)[0] == answer


def test_a_quoted_phrase_is_required_unless_nothing_has_it():
    texts = "red apples", "a red apple pie", "apple pie, red"
    assert found('"red apple" pie', *texts) == [texts[1], texts[0]]
    assert found("\u201cred apple\u201d pie", *texts) == [texts[1], texts[0]]
    assert set(found('"green apple" pie', *texts)) == set(texts)
    assert found('"green apple"', *texts) == []


@pytest.mark.parametrize(
    "query", ["cat NOT dog", "cat AND dog", "-cat +dog", "cat* (dog", 'cat" dog', "cat: ^dog\0"]
)
def test_no_character_is_an_operator(query):
    assert found(query, "cat", "dog", "cats and more", "catalog") == ["dog", "cat", "cats and more"]


@given(st.text(st.characters()), st.lists(st.text(st.characters()), max_size=3))
def test_no_query_is_an_error(query, texts):
    assert all(score > 0 for _, score in rank(query, [*texts, query]))


def test_arguments_are_checked():
    for query, texts in (None, []), ("x", "text"), ("x", [b"text"]), ("x", 3):
        with pytest.raises(casstore.ValidationError):
            rank(query, texts)
    assert rank("x", ["x", "x"], limit=1) == rank("x", ["x", "x"])[:1]


def test_the_shortcut_past_texts_without_a_word_loses_none():
    library, vocabulary = Path(sysconfig.get_path("stdlib")), Vocabulary()
    text = (library / "pydoc_data/topics.py").read_text()
    text += " skies lying vying idly sensibility went men news 07 1st красивейшими длинный المدرسة"
    for token in set(spell(text).split()):
        for word in vocabulary.words(token):
            assert any(needle in token.lower() for needle in vocabulary.needles(word)), token


def test_questions_find_their_paragraph_as_often_as_with_fts5():
    """Each question is a summary line of the standard library, and its answer the rest of that docstring."""
    import argparse, asyncio, collections, decimal, inspect, logging, mailbox, pathlib, tarfile  # noqa: E401, I001

    modules = argparse, asyncio, collections, decimal, inspect, logging, mailbox, pathlib, tarfile
    things = [each for module in modules for each in vars(module).values() if callable(each)]
    things += [each for thing in things if inspect.isclass(thing) for each in vars(thing).values()]
    docs = sorted({inspect.getdoc(each) or "" for each in things})
    pairs = [doc.split("\n\n", 1) for doc in docs if "\n\n" in doc][:240]
    answers, db = [answer for _, answer in pairs], sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='porter unicode61')")
    db.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(answers))
    ours = theirs = 0
    for at, (question, _) in list(enumerate(pairs))[::2]:
        words = " OR ".join(f'"{token.decode()}"' for token in spell(question).split())
        theirs += (at,) in db.execute("SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT 10", [words])
        ours += at in dict(rank(question, answers, limit=10))
    db.close()
    assert ours >= 0.95 * theirs > 40
