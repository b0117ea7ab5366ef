"""Runs a set of rules over one text: scan for candidates, confirm them, look through encodings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Protocol

from .scanner import Hit, LazyScanner, Scanner
from .spans import CERTAIN, MARKER_OPENING, Find, Search, Span, Trigger, merge, regex

_MAX_DECODINGS = 3
"""How many encodings deep a secret is still seen, such as base64 in a URL in UTF-16."""

_LONGEST_MARKER = 80


class Rules(Protocol):
    """What a finder asks of a `RuleSet`, or of rules that scan in a way of their own."""

    def scan(self, text: bytes | memoryview, /) -> list[Hit]: ...

    def hides_later_hits(self, hit: Hit) -> bool:
        """Whether the hit's expression reports only its first match in a text."""

    def confirm(self, text: bytes, hits: list[Hit], find: Find) -> list[Span]: ...


class RuleSet:
    """Triggers and searches that share one scan. `sequel` finds more spans from the ones that they found."""

    def __init__(
        self,
        rules: Iterable[Trigger | Search],
        scanner: type[Scanner | LazyScanner],
        sequel: Callable[[bytes, list[Span]], list[Span]] | None = None,
    ) -> None:
        self._sequel = sequel
        owners: defaultdict[bytes, list[Trigger | Search]] = defaultdict(list)
        for rule in rules:
            for expression in rule.expressions if isinstance(rule, Search) else (rule.expression,):
                owners[expression].append(rule)
        self._owners = list(owners.values())
        self._once = [all(isinstance(rule, Search) and rule.once for rule in own) for own in self._owners]
        self.scan = scanner(list(owners), self._once).scan

    def hides_later_hits(self, hit: Hit) -> bool:
        return self._once[hit[1]]

    def confirm(self, text: bytes, hits: list[Hit], find: Find) -> list[Span]:
        """Turn hits into spans."""
        spans: list[Span] = []
        hints: defaultdict[Search, list[int]] = defaultdict(list)
        covered: dict[Trigger, int] = {}
        for end, index in sorted(hits):
            for rule in self._owners[index]:
                if isinstance(rule, Search):
                    hints[rule].append(end)
                elif end >= covered.get(rule, 0):
                    for span in rule.confirm(text, end):
                        spans.append(span)
                        covered[rule] = span.end
        for rule, ends in hints.items():
            spans += rule.search(text, ends, find)
        return spans + self._sequel(text, spans) if spans and self._sequel else spans


class Finder:
    """Finds what a policy's rules remove.

    `readers` are rules with no trigger, which read all of the text. `rule_names` says which markers are
    genuine: those are never redacted again, while anything else in a marker's shape is ordinary content.
    """

    def __init__(
        self,
        rule_sets: Sequence[Rules],
        readers: Sequence[Callable[[bytes], Iterable[Span]]],
        allowed: Callable[[bytes], bool] | None,
        rule_names: Iterable[str],
        *,
        is_default: bool,
    ) -> None:
        self.is_default = is_default
        """Whether it has the built-in rules alone, and no allow list."""
        self._rule_sets = rule_sets
        self._readers = readers
        self._allowed = allowed
        self._rule_names = {name.encode() for name in rule_names}

    def with_rules(self, rules: Rules) -> "Finder":
        finder = copy(self)
        finder._rule_sets = [*self._rule_sets, rules]
        return finder

    def scan(self, text: bytes) -> list[list[Hit]] | None:
        """Each rule set's hits, or None if the text is surely clean."""
        hits = [rules.scan(text) for rules in self._rule_sets]
        return hits if self._readers or any(hits) else None

    def suspects(self, items: Sequence[bytes]) -> set[int]:
        """The indexes of the items that may hold a secret, from one scan over all of them."""
        if self._readers:
            return set(range(len(items)))
        joined = b"\n".join(items)
        found: set[int] = set()
        for rules in self._rule_sets:
            index, item_end = -1, -1
            for hit in sorted(rules.scan(joined)):
                while item_end < hit[0]:
                    index += 1
                    item_end += 1 + len(items[index])
                found.add(index)
                if rules.hides_later_hits(hit):
                    found.update(range(index, len(items)))
                    break
        return found

    def find(self, text: bytes, depth: int = 0) -> list[Span]:
        hits = self.scan(text) if depth <= _MAX_DECODINGS else None
        return self.confirm(text, hits, depth) if hits is not None else []

    def find_within(self, text: bytes, ranges: Iterable[tuple[int, int]]) -> list[Span]:
        """Like `find`, for the candidates in some ranges only. Their checks still see all of the text."""
        hits: list[list[Hit]] = [[] for _ in self._rule_sets]
        for start, end in ranges:
            for rules, found in zip(self._rule_sets, hits, strict=True):
                found += [(start + at, index) for at, index in rules.scan(memoryview(text)[start:end])]
        return self.confirm(text, hits)

    def confirm(self, text: bytes, hits: list[list[Hit]], depth: int = 0) -> list[Span]:
        """The spans that the hits lead to, in order and disjoint."""
        find = partial(self.find, depth=depth + 1)
        spans: list[Span] = []
        for rules, found in zip(self._rule_sets, hits, strict=True):
            if found:
                spans += rules.confirm(text, found, find)
        for read in self._readers:
            spans += read(text)
        if allowed := self._allowed:
            spans = [
                span for span in spans if span.rank == CERTAIN or not allowed(text[span.start : span.end])
            ]
        return [part for span in merge(spans) for part in self._outside_markers(text, span)]

    def _outside_markers(self, text: bytes, span: Span) -> Iterator[Span]:
        start, low, high = span.start, max(0, span.start - _LONGEST_MARKER), span.end + _LONGEST_MARKER
        if text.find(MARKER_OPENING, low, high) >= 0:
            for found in regex(rb"\[redacted:([\w-]+)\]").finditer(text, low, high):
                if found[1] in self._rule_names and found.start() < span.end and found.end() > start:
                    if found.start() > start:
                        yield span.at(start, found.start())
                    start = found.end()
        if start < span.end:
            yield span.at(start, span.end)
