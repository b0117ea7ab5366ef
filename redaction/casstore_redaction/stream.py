"""Redacting content that arrives in pieces, by the rules and then by the classifier and redactor."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from .blocks import Blocks
from .errors import ValidationError
from .results import Redacted

Classifier = Callable[[bytes], object]
Redactor = Callable[[bytes], bytes]

HOST_RULE = "host-redactor"
WINDOW = 1 << 22
"""The most that a callback is given at once."""


class Review:
    """Passes one content through the host's callbacks, in windows that do not depend on how it arrives."""

    def __init__(self, classifier: Classifier | None, redactor: Redactor | None) -> None:
        self._classifier = classifier
        self._redactor = redactor
        self._buffer = bytearray()
        self._counts: Counter[str] = Counter()
        self._withheld = False

    def take(self, pieces: Iterable[Redacted], *, final: bool) -> list[Redacted]:
        reviewed = []
        for piece in pieces:
            self._buffer += piece.data
            self._counts.update(piece.counts)
            while len(self._buffer) > WINDOW:
                reviewed.append(self._review(self._cut()))
        if final:
            reviewed.append(self._review(len(self._buffer)))
        return reviewed

    def _cut(self) -> int:
        """End a window after a line, or else a word, or else a character, so callbacks can decode it."""
        for separator in (b"\n", b" "):
            if (found := self._buffer.rfind(separator, WINDOW // 2, WINDOW)) >= 0:
                return found + 1
        return next((at for at in range(WINDOW, WINDOW - 4, -1) if self._buffer[at] & 0xC0 != 0x80), WINDOW)

    def _review(self, size: int) -> Redacted:
        data = original = bytes(self._buffer[:size])
        del self._buffer[:size]
        counts, self._counts = self._counts, Counter()
        if not self._withheld:
            try:
                data, self._withheld = self._ask_host(data)
            except Exception:  # a faulty callback costs the content, never the turn
                self._withheld = True
        if data != original:
            counts[HOST_RULE] += 1
        return Redacted(data, dict(counts), self._withheld)

    def _ask_host(self, data: bytes) -> tuple[bytes, bool]:
        """The data after the redactor, and whether it is still flagged."""
        if self._classifier and not self._classifier(data):
            return data, False
        if not self._redactor:
            return data, True
        data = bytes(memoryview(self._redactor(data)))
        return data, bool(self._classifier and self._classifier(data))


class Stream:
    """Made by `Policy.stream`, for one content and one thread at a time.

    The pieces that come back join to exactly what `Policy.sanitize` gives for the whole. Once a piece is
    withheld all later ones are, and the caller must withhold the earlier ones too.
    """

    def __init__(self, blocks: Blocks, review: Review | None, *, withhold: bool) -> None:
        self._blocks = blocks
        self._review = review
        self._withhold = withhold
        self._finished = False

    def feed(self, data: bytes | memoryview) -> list[Redacted]:
        """Add content. Returns the pieces that are ready, most often none."""
        self._check_open()
        is_frozen = type(data) is memoryview and type(data.obj) is bytes and data.c_contiguous
        self._blocks.add(memoryview(data).cast("B") if is_frozen and data else as_bytes(data))
        return self._take(final=False) if self._blocks.ready else []

    def finish(self) -> list[Redacted]:
        """End the content. Returns the remaining pieces, at least one."""
        self._check_open()
        self._finished = True
        return self._take(final=True)

    def through(self, source: Iterable[bytes | memoryview]) -> Iterator[Redacted]:
        """Feed all of `source` and then finish, yielding each piece as soon as it is ready."""
        for data in source:
            yield from self.feed(data)
        yield from self.finish()

    def _check_open(self) -> None:
        if self._finished:
            raise ValidationError("stream", "it is finished; start another with Policy.stream()")

    def _take(self, *, final: bool) -> list[Redacted]:
        redacted = (block.redacted() for block in self._blocks.take(final=final))
        pieces = self._review.take(redacted, final=final) if self._review else list(redacted)
        return [Redacted(piece.data, piece.counts, True) for piece in pieces] if self._withhold else pieces


def as_bytes(data: bytes | memoryview) -> bytes:
    """Copy any other buffer, since its owner may reuse it while we still hold it."""
    if type(data) is bytes:
        return data
    try:
        return bytes(memoryview(data))
    except TypeError:
        raise ValidationError("data", f"must be bytes, not {type(data).__name__}") from None
