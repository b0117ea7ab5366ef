"""A query's terms, and how well a text answers them, by BM25.

A *level* is BM25's reward for how often a term occurs in a text of some length, in steps. Length is measured
against a constant, and not the texts' average. So a summary can hold levels, and in a chat of short turns, a
remark of three words does not outrank the turn that says something.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, pairwise, repeat
from math import fsum, inf, log, log2
from typing import Any, NamedTuple, TypeVar

from casstore_index.errors import ValidationError

from ..core.values import check_limit
from .words import Vocabulary, is_unspaced, spell

T = TypeVar("T")

_K1, _B = 1.2, 0.75
_USUAL_TOKENS = 128
_STEPS_PER_DOUBLING = 4
_EVEN_LEVEL = 32
"""The level at which a term earns half of what it can."""
_REWARDS = [(_K1 + 1) / (1 + 2 ** ((_EVEN_LEVEL - step) / _STEPS_PER_DOUBLING)) for step in range(256)]

_ROUNDING = 1e-6
"""More than a sum of scores can be out by."""

_MAX_NEEDLES = 64
_MAX_REMEMBERED_TOKENS = 1 << 18

_QUOTES = re.compile('["\u201c\u201d\u201e\u00ab\u00bb]')
_BETWEEN_NAMES = re.compile("[\\s,;'\u2019\u2013\u2014\u3001\u3002\uff0c]+")
_NUMBER = re.compile(b"[0-9e]+")
_NEGATED = re.compile("\\b[a-z]{2,6}n['\u2019]t\\b", re.IGNORECASE)
_FILLERS = b"""
    a about am an and any are as at be been being but by can could d did do does doing for from had has have
    having he her hers him his how i if in into is it its ll m me of on or our re s she should so some t
    than that the their them there these they this those to ve was we were what when where which while who
    whom whose why with would you your
"""
_FUNCTION_WORDS = frozenset(_FILLERS.split())

Levels = Mapping[int, int]
"""By the number of a word or a term. One that does not occur is left out."""


def level(count: int, tokens: int) -> int:
    damping = _K1 * (1 - _B + _B * tokens / _USUAL_TOKENS)
    return max(_EVEN_LEVEL + round(_STEPS_PER_DOUBLING * log2(count / damping)), 1)


class Reading(NamedTuple):
    """How often a query's words occur in one text, and its terms. Without a required one it has no terms."""

    tokens: int
    words: Mapping[int, int]
    terms: Mapping[int, int]


class Tally:
    """What BM25 needs to know of all the texts that are searched."""

    def __init__(self) -> None:
        self.texts = 0
        self.holding = Counter[int]()
        """How many of them hold each word."""


class Query:
    """`terms` are words and phrases, each as the numbers of its `words`. It is for one thread.

    A quoted phrase is `required`, unless `is_strict` is false.
    """

    def __init__(self, text: str, *, is_strict: bool = True) -> None:
        if not isinstance(text, str):
            raise ValidationError("query", f"must be a string, not {type(text).__name__}")
        self._text = text
        self._vocabulary = Vocabulary()
        phrases, loose = _parse(text)
        self._has_loose_words = bool(loose)
        parts = [[token] for phrase in phrases for token in phrase if token not in _FUNCTION_WORDS]
        spelt = [tuple(map(self._vocabulary.word, term)) for term in phrases + loose + parts]
        self.words = {word: at for at, word in enumerate(dict.fromkeys(w for term in spelt for w in term))}
        numbered = [tuple(map(self.words.__getitem__, term)) for term in spelt]
        self.terms = list(dict.fromkeys(numbered))
        self.required = frozenset(range(len(set(numbered[: len(phrases)])) if is_strict else 0))
        self._starting: dict[int, list[tuple[int, tuple[int, ...]]]] = {}
        for number, term in enumerate(self.terms):
            self._starting.setdefault(term[0], []).append((number, term))
        self.numbers = [at for word, at in self.words.items() if _NUMBER.fullmatch(word)]
        """The words that may be part of a number, such as `1e5`."""
        is_short = len(self.words) <= _MAX_NEEDLES
        self.needles = [self._vocabulary.needles(word) if is_short else [b""] for word in self.words]
        """For each word. A text that has it holds one of them, once it is spelt in lower case."""
        self._needles = list(dict.fromkeys(chain.from_iterable(self.needles)))
        self._has_needle = re.compile(b"|".join(map(re.escape, self._needles))).search
        self._seen: set[bytes] = set()
        self._words_of: dict[bytes, list[int]] = {}
        """For each token that was seen and gives any of the words."""
        self._letter_of: dict[bytes, str] = {}
        """A character for each token that is one of the words, so that a phrase is a substring."""

    def answered_by(self, search: Callable[["Query"], list[T]]) -> list[T]:
        """If no text has the phrases, their words will do: a question may quote what its answer does not."""
        found = search(self)
        if not found and self.required and self._has_loose_words:
            return search(Query(self._text, is_strict=False))
        return found

    def read(self, text: str) -> Reading | None:
        """None if the text has none of the words."""
        spelt = spell(text)
        if not any(map(spelt.lower().__contains__, self._needles)):
            return None
        tokens = spelt.split()
        if not self._seen.issuperset(tokens):
            self._learn(tokens)
        counts: dict[int, int] = {}
        for token in filter(self._words_of.__contains__, tokens):
            for word in self._words_of[token]:
                counts[word] = counts.get(word, 0) + 1
        if not counts:
            return None
        terms, letters = {}, ""
        for number, most in self._possible(counts):
            if len(term := self.terms[number]) == 1:
                terms[number] = most
                continue
            letters = letters or "".join(map(self._letter_of.get, tokens, repeat("\0")))
            if count := letters.count("".join(map(_letter, term))):
                terms[number] = count
        return Reading(len(tokens), counts, terms if self.required <= terms.keys() else {})

    def bound(self, words: Levels) -> Levels:
        """The most that the terms can have in a text where the words have at most these levels."""
        terms = dict(self._possible(words))
        return terms if self.required <= terms.keys() else {}

    def starting_with(self, word: int) -> Iterable[tuple[int, tuple[int, ...]]]:
        """The terms whose first word this is, with their numbers."""
        return self._starting.get(word, ())

    def words_in(self, token: bytes) -> Iterable[int]:
        """The query's words that this token gives. The token must be from a text that was `read`."""
        return self._words_of.get(token, ())

    def own_word(self, token: bytes) -> int | None:
        """As `words_in`, but not for the token's parts."""
        return self._words_of[token][0] if token in self._letter_of else None

    def _possible(self, words: Levels) -> Iterable[tuple[int, int]]:
        for word in words:
            for number, term in self.starting_with(word):
                if best := min(map(words.get, term, repeat(0))):
                    yield number, best

    def _learn(self, tokens: list[bytes]) -> None:
        if len(self._seen) > _MAX_REMEMBERED_TOKENS:
            self._seen.clear()
        new = set(tokens) - self._seen
        self._seen |= new
        for token in new:
            if self._has_needle(token.lower()):
                words = self._vocabulary.words(token)
                if numbers := [self.words[word] for word in words if word in self.words]:
                    self._words_of[token] = numbers
                    if words[0] in self.words:
                        self._letter_of[token] = _letter(numbers[0])


class Scorer:
    """BM25 for one query, among the texts of a tally."""

    def __init__(self, query: Query, tally: Tally) -> None:
        # A phrase weighs as its rarest word does.
        rarest = (min(tally.texts, *(tally.holding[word] for word in term)) for term in query.terms)
        self.weights = [log(1 + (tally.texts - count + 0.5) / (count + 0.5)) for count in rarest]
        self._query = query

    def score(self, reading: Reading) -> float:
        return self.of_levels({term: level(count, reading.tokens) for term, count in reading.terms.items()})

    def may_reach(self, floor: float, words: Levels) -> Callable[[str], bool]:
        """A test that is much cheaper than reading, for texts whose words have at most these levels."""
        query, terms = self._query, self._query.bound(words)
        stakes = defaultdict[int, float](float)  # The least that a text forgoes if it lacks a word.
        for term, step in terms.items():
            stakes[query.terms[term][0]] += self.weights[term] * _REWARDS[step]
        stakes.update((word, inf) for term in query.required for word in query.terms[term])
        for word in query.numbers:  # The text may be JSON, which has several ways to spell one.
            stakes.pop(word, None)
        tests = [(query.needles[word], stakes[word]) for word in sorted(stakes, key=lambda at: -stakes[at])]
        spare = self.of_levels(terms) - floor + _ROUNDING

        def test(text: str) -> bool:
            has, left = spell(text).lower().__contains__, spare
            for needles, stake in tests:
                if not any(map(has, needles)) and (left := left - stake) < 0:
                    return False
            return True

        return test

    def of_levels(self, terms: Levels) -> float:
        """`fsum` rounds once, so a bound that is reached is equal to the score, in whatever order."""
        return fsum([self.weights[term] * _REWARDS[step] for term, step in terms.items()])


def rank(query: str, texts: Iterable[str], *, limit: int | None = None) -> list[tuple[int, float]]:
    """The index and score of each text that matches, best first, as a search would rank such passages."""
    asked, limit = Query(query), check_limit(limit)
    listed: list[Any] = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [None]
    if not all(isinstance(text, str) for text in listed):
        raise ValidationError("texts", "must be a list of strings")

    def scored(asked: Query) -> list[tuple[int, float]]:
        readings = {at: reading for at, text in enumerate(listed) if (reading := asked.read(text))}
        tally = Tally()
        tally.texts = len(listed)
        tally.holding.update(word for reading in readings.values() for word in reading.words)
        scorer = Scorer(asked, tally)
        return [(at, scorer.score(reading)) for at, reading in readings.items() if reading.terms]

    return sorted(asked.answered_by(scored), key=lambda each: -each[1])[:limit]


def _letter(word: int) -> str:
    return chr(min(word + 1, 0x10FFFF))


def _names(text: str) -> list[list[bytes]]:
    """The tokens of each word, address or path."""
    return [tokens for name in _BETWEEN_NAMES.split(text) if (tokens := spell(name).lower().split())]


def _parse(text: str) -> tuple[list[list[bytes]], list[list[bytes]]]:
    """The quoted phrases and the other terms, as tokens. A quotation mark without its partner is a space."""
    pieces = _QUOTES.split(text)
    if len(pieces) % 2 == 0:
        pieces[-2:] = [" ".join(pieces[-2:])]
    phrases = [tokens for piece in pieces[1::2] if (tokens := spell(piece).lower().split())]
    unquoted = " ".join(pieces[::2])
    names = _names(_NEGATED.sub(" ", unquoted))  # Or `won't` would ask for `win`.
    telling = [name for name in names if name[1:] or name[0] not in _FUNCTION_WORDS]
    names = telling if telling or phrases else _names(unquoted)
    loose = list(names)
    for name in names:
        if any(map(is_unspaced, name)):  # Nothing shows where its words end, so each pair stands for one.
            loose += (
                [one, other] for one, other in pairwise(name) if is_unspaced(one) and is_unspaced(other)
            )
        elif len(names) == 1:  # An address or a path that is asked for alone is not found by its parts.
            continue
        loose += ([token] for token in name if not (is_unspaced(token) or token in _FUNCTION_WORDS))
    return phrases, loose
