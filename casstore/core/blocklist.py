"""The blocklist: the fingerprints of scrubbed secrets, which every process redacts from what it writes.

Content is redacted before its transaction, by the list as this process last read it. The transaction compares
that list's stamp with the store's, in the same trip as its other reads. If they differ it stores nothing,
and the content is redacted again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from casstore_index.directory import Address
from casstore_index.errors import StoreUnavailable
from casstore_index.index import Index
from casstore_index.lazy import lazy
from casstore_index.transaction import Transaction
from casstore_index.types import Principal
from casstore_redaction import Policy
from casstore_redaction.rules.custom import reach

from .tables import FINGERPRINTS, FingerprintRow, Spelling

if TYPE_CHECKING:
    from .fingerprints import FingerprintKey, Matcher

T = TypeVar("T")

EVERYONE = Principal()

_redacted_by: ContextVar[tuple[Blocklist, bytes] | None] = ContextVar("redacted_by", default=None)


class Outdated(Exception):
    """The blocklist changed after this write's content was redacted."""


class _Edition:
    """The list as of one stamp. Matchers and policies are made when they are first needed."""

    def __init__(self, stamp: bytes, rows: Sequence[FingerprintRow]) -> None:
        self.stamp = stamp
        self.spellings: defaultdict[tuple[str, str, str], list[Spelling]] = defaultdict(list)
        for row in rows:
            self.spellings[row.workspace, row.session, row.subject] += row.spellings
        self.matchers: dict[tuple[str, str, str], Matcher] = {}
        self.policies: dict[tuple[Policy, tuple[str, str, str]], Policy] = {}


class Blocklist:
    """A session's own fingerprints apply to it alone, or other owners could test what it had held."""

    def __init__(self, index: Index, governance: Address, policy: Policy) -> None:
        self._index = index
        self._governance = governance
        self._policy = policy
        self._edition = _Edition(b"", [])

    @lazy
    def key(self) -> FingerprintKey:
        from .fingerprints import FingerprintKey

        return FingerprintKey(self._index)

    @lazy
    def _no_rules(self) -> Policy:
        return Policy.off()

    @property
    def stamp(self) -> bytes:
        """Take this before `policy`, which is then at least as new."""
        return self._edition.stamp

    def recent_stamp(self) -> bytes:
        """For content that cannot be read twice, and so must not lose a text that is no longer blocked."""
        return self.refresh() if self._edition.spellings else self.stamp

    def refresh(self) -> bytes:
        """Read the list if it has changed, and give its stamp."""
        while True:
            known = self._edition
            edition = self._index.read(partial(self._read, known))
            if self._edition is known:  # Otherwise another thread's reading may be the newer one.
                self._edition = edition
                return edition.stamp

    def _read(self, known: _Edition, txn: Transaction) -> _Edition:
        if (stamp := txn.directory.stamp()) == known.stamp:
            return known
        return _Edition(stamp, [row for _, row in txn.view(self._governance).rows(FINGERPRINTS)])

    def policy(self, writer: Principal = EVERYONE, base: Policy | None = None) -> Policy:
        """The store's policy, or `base`, with the secrets that are blocked for this writer."""
        edition, base = self._edition, base or self._policy
        if not edition.spellings:
            return base
        everyone, own = ("", "", ""), (writer.workspace_id, writer.session_id, writer.subject_id)
        own = own if own in edition.spellings else everyone
        if (policy := edition.policies.get((base, own))) is None:
            policy = base
            for whose in {everyone, own} & edition.spellings.keys():
                if whose not in edition.matchers:
                    edition.matchers[whose] = self.matcher(edition.spellings[whose])
                policy = with_matcher(policy, edition.matchers[whose])
            edition.policies[base, own] = policy
        return policy

    def alone(self, writer: Principal = EVERYONE) -> Policy | None:
        """The policy that removes only the writer's blocked secrets, if it has any."""
        policy = self.policy(writer, self._no_rules)
        return None if policy is self._no_rules else policy

    def matcher(self, spellings: Sequence[Spelling]) -> Matcher:
        from .fingerprints import Matcher

        return Matcher(self.key, spellings)

    def guard(self) -> Callable[[Transaction], None]:
        """The check for a transaction to make, on any thread, if this one is within `as_of`."""
        current = _redacted_by.get()

        def check(txn: Transaction) -> None:
            if current and current[0] is self and txn.directory.stamp() != current[1]:
                raise Outdated

        return check

    def as_of(self, stamp: bytes, write: Callable[[], T]) -> T:
        """Run `write`, whose guarded transactions raise `Outdated` unless the store still has this stamp."""
        token = _redacted_by.set((self, stamp))
        try:
            return write()
        finally:
            _redacted_by.reset(token)

    def enforce(self, write: Callable[[], T]) -> T:
        """Run `write`, which redacts and then commits once, until it has done so by the latest list."""
        while True:
            try:
                return self.as_of(self.stamp, write)
            except Outdated:
                self.refresh()

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """For an import that cannot start over by itself, and so fails if the list changes under it."""
        token = _redacted_by.set((self, self.refresh()))
        try:
            yield
        except Outdated:
            reason = "a secret was blocked or unblocked during this import; run it again"
            raise StoreUnavailable(self._index.location, reason) from None
        finally:
            _redacted_by.reset(token)


def with_matcher(policy: Policy, matcher: Matcher) -> Policy:
    return policy.with_rules(matcher, reach(bytes(matcher.longest)))
