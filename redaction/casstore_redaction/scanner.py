"""The candidate scan: one Hyperscan pass for all expressions, with the GIL released."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import hyperscan

T = TypeVar("T")

Hit = tuple[int, int]
"""The offset at which an expression ended, and the expression's index."""


def exactly(data: bytes) -> bytes:
    """The expression that matches these bytes, whatever they are."""
    return b"".join(rb"\x%02x" % byte for byte in data)


def shared(build: Callable[[], T]) -> Callable[[], T]:
    """`functools.cache`, but threads that arrive during the build wait for it, and do not each repeat it."""
    built: list[T] = []
    locks: dict[int, Any] = {}  # By process, since a fork may inherit one that is held.

    def get() -> T:
        if not built:
            with locks.setdefault(os.getpid(), threading.RLock()):
                if not built:
                    built.append(build())
        return built[0]

    return get


def _record(index: int, _start: int, end: int, _flags: int, hits: Any) -> None:
    hits.append((end, index))


class Scanner:
    """Scans for a fixed list of expressions. It takes no lock, so threads and forks can share it."""

    def __init__(self, expressions: Sequence[bytes], once: Sequence[bool]) -> None:
        # Block mode scans no faster, and doubles the compile time to build a matcher for tiny inputs.
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_VECTORED)
        # Without `ids`, each expression's id is its index. The binding would never free a list's numbers.
        self._database.compile(
            expressions=list(expressions),
            flags=[hyperscan.HS_FLAG_SINGLEMATCH if single else 0 for single in once],
        )
        self._idle: list[hyperscan.Scratch] = []

    def scan(self, text: bytes | memoryview) -> list[Hit]:
        """Return the hits, in no fixed order."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        try:
            self._database.scan([text], _record, 0, hits, scratch)  # type: ignore[type-var]
        except hyperscan.ScanTerminated:
            # A signal's handler raised inside `_record`, and the binding drops that.
            raise KeyboardInterrupt from None
        self._idle.append(scratch)
        return hits


class LazyScanner:
    """Gives a `Scanner`'s hits, but puts off compiling one until the process has shown that it will pay.

    Until then the hits come from RE2, which builds its automata as it reads. The expressions must mean the
    same to both engines. RE2's `\\s` lacks the vertical tab, which is added, so use it only inside brackets.
    """

    _PATIENCE = 1 << 22
    """The bytes that RE2 may read in one process."""
    _LEAST_CHARGE = _PATIENCE // 32

    def __init__(self, expressions: Sequence[bytes], once: Sequence[bool]) -> None:
        self._expressions = [expression.replace(rb"\s", rb"\s\v") for expression in expressions]
        self._once = once
        self._scanner = shared(lambda: Scanner(expressions, once))
        self._sieve = shared(self._build_sieve)
        self._allowance = self._PATIENCE

    def scan(self, text: bytes | memoryview) -> list[Hit]:
        if self._allowance > 0 and (hits := self._scan_with_re2(bytes(text))) is not None:
            return hits
        self._allowance = 0
        return self._scanner().scan(text)

    def _scan_with_re2(self, text: bytes) -> list[Hit] | None:
        import re2  # a process that only reads never needs it

        self._allowance -= max(4 * len(text), self._LEAST_CHARGE)  # locating each hit reads it again
        # A set that runs out of memory reports nothing at all, not even the empty pattern that comes last.
        if self._allowance < 0 or not (present := self._sieve().Match(text)):
            return None
        hits: list[Hit] = []
        for index in set(present) - {len(self._expressions)}:
            up_to_last_hit = re2.compile(rb"(?s:.*)(?:%b)" % self._expressions[index], _re2_options())
            ends, limit = [], len(text)
            while found := up_to_last_hit.match(text, 0, limit):
                ends.append(found.end())
                limit = found.end() - 1
                self._allowance -= limit
                if self._allowance < 0:
                    return None
            hits += [(end, index) for end in (ends[-1:] if self._once[index] else ends)]
        return hits

    def _build_sieve(self) -> Any:
        import re2

        sieve = re2.Set.SearchSet(_re2_options())
        for expression in (*self._expressions, b""):
            sieve.Add(expression)
        sieve.Compile()
        return sieve


def _re2_options() -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.longest_match = options.never_capture = True
    options.log_errors = False
    return options
