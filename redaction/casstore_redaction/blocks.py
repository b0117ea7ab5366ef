"""Applies the rules to content of any size, one block at a time.

Blocks lie at fixed offsets, and each is searched in a window with a fixed margin on both sides. Whole and
streamed content therefore pass through the same windows, and give the same bytes however they were split.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from io import BytesIO
from operator import attrgetter

import msgspec

from .containers import Container, is_container
from .finder import Finder
from .floods import DENSE, floods
from .layouts import HEAD, Binary, Text, flatten_near, is_packed, layout_of
from .results import Redacted
from .scanner import Hit
from .spans import REACH, Span, View, join_ranges, merge

BLOCK = 1 << 21
MARGIN = 2 * REACH

_MAX_PASSES = 8
_NEIGHBOURHOOD = 4096
_GLANCE = 256


class RedactedBlock(msgspec.Struct, frozen=True):
    """The redacted form of the content's bytes `[start, end)`."""

    start: int
    end: int
    output: memoryview
    spans: list[Span]
    """Those found with this block. A container holds output back, so theirs may follow in a later one."""
    base: int
    """The offset in the content from which the spans count."""
    is_changed: bool

    def redacted(self) -> Redacted:
        return Redacted(bytes(self.output), count(self.spans))


class Blocks:
    """Redacts one content, given in pieces. `json` vouches that it is JSON, which saves guessing."""

    def __init__(self, finder: Finder, margin: int, *, json: bool = False) -> None:
        self._finder = finder
        self._margin = margin
        self._block = max(BLOCK, 4 * margin)
        self._json = json
        self._head = b""
        self._is_dense = False  # the last window was, so the next may be a flood that needs no scan
        self._container: Container | None = None
        self._pending: deque[bytes | bytearray | memoryview] = deque()  # the next window and beyond
        self._size = 0
        self._offset = 0  # of the next window, in the content
        self._done = 0  # bytes at the start of the next window that have been handed on already

    def add(self, data: bytes | memoryview) -> None:
        if len(data) >= 4096:
            self._pending.append(memoryview(data))
        elif self._pending and isinstance(tail := self._pending[-1], bytearray):
            tail += data
        else:
            self._pending.append(bytearray(data))
        self._size += len(data)

    @property
    def ready(self) -> bool:
        """Whether a window is complete, with content after it."""
        return self._size > self._window_size

    @property
    def _window_size(self) -> int:
        return self._block + self._margin * (2 if self._offset else 1)

    def take(self, *, final: bool) -> Iterator[RedactedBlock]:
        """Redact each complete block, and if `final` the rest."""
        while self.ready:
            window = self._pop(self._window_size)
            advance = len(window) - 2 * self._margin
            yield self._redact(window, last=False)
            self._pending.appendleft(window[advance:])
            self._size -= advance
            self._offset += advance
            self._done -= advance
        if final:
            yield self._redact(self._pop(self._size), last=True)

    def _pop(self, size: int) -> bytes:
        parts = []
        while size:
            part = memoryview(self._pending.popleft())
            if len(part) > size:
                self._pending.appendleft(part[size:])
            parts.append(part[:size])
            size -= len(parts[-1])
        return b"".join(parts)

    def _redact(self, window: bytes, *, last: bool) -> RedactedBlock:
        offset, first = self._offset, not self._offset
        if first:
            self._head = window[:HEAD]
            self._container = Container() if is_container(self._head) else None
        start, end = self._done, len(window) if last else len(window) - self._margin
        if self._container:
            return self._redact_container(self._container, window, end, last=last)
        output, own = memoryview(window)[start:end], []
        hits = None if self._is_dense else self._finder.scan(window)
        if self._is_dense or (hits is not None and (first or self._is_suspect(window, hits))):
            layout = layout_of(window, self._head, first=first, last=last, json=self._json)
            hits = hits if layout.text is window else None
            spans, replaced = _settle(self._finder, layout, hits, is_dense=self._is_dense)
            self._is_dense = len(spans) >= DENSE
            # The block before may have ended inside a span that this window sees differently.
            first_own = bisect_right(spans, start, key=attrgetter("end"))
            own = spans[first_own : bisect_left(spans, end, key=attrgetter("start"))]
            if replaced and own:
                own[0] = own[0].at(max(start, own[0].start), own[0].end)
                end = max(end, own[-1].end)
                low, high = replaced.from_source(start), replaced.from_source(end)
                output = memoryview(layout.output(replaced, spans))[low:high]
        self._done = end
        return RedactedBlock(offset + start, offset + end, output, own, offset, bool(own))

    def _is_suspect(self, window: bytes, hits: list[list[Hit]]) -> bool:
        """Whether a window needs searching. MessagePack is slow to flatten, so its hits are tried first."""
        if not is_packed(self._head):
            return True
        ends = sorted(end for found in hits for end, _ in found)
        near = list(join_ranges(((max(0, end - _GLANCE), end + _GLANCE) for end in ends), len(window)))
        return bool(self._finder.find_within(flatten_near(window, near), near))

    def _redact_container(
        self, container: Container, window: bytes, end: int, *, last: bool
    ) -> RedactedBlock:
        offset, start, output, own = self._offset, self._done, window, []
        container.read(window, offset, len(window) if last else len(window) - REACH)
        if self._finder.scan(window) is not None:
            view = container.without_structure(window, offset)
            spans, replaced = _settle(self._finder, Binary(view.text), None)
            if replaced:
                output = view.with_source_parts(replaced.text)
                own = [s for s in view.to_source(spans) if start <= s.start < end]
        self._done, released = end, container.released
        mended, is_changed = container.mend(
            memoryview(window)[start:end], memoryview(output)[start:end], last=last
        )
        return RedactedBlock(released, container.released, memoryview(mended), own, offset, is_changed)


def redact_small(finder: Finder, data: bytes, *, json: bool) -> Redacted:
    """What `Blocks` gives for content of at most one block, without its buffering."""
    if (hits := finder.scan(data)) is None:
        return Redacted(data, {})
    if is_container(data[:HEAD]):
        return redact_large(Blocks(finder, MARGIN), data)
    layout = layout_of(data, data[:HEAD], first=True, last=True, json=json)
    spans, replaced = _settle(finder, layout, hits if layout.text is data else None)
    return Redacted(layout.output(replaced, spans), count(spans)) if replaced else Redacted(data, {})


def redact_large(blocks: Blocks, data: bytes) -> Redacted:
    """Redact content that is all at hand. Clean content is returned as is."""
    blocks.add(data)
    output = None  # Blocks are copied as they come, so that the next can reuse their memory.
    counts: Counter[str] = Counter()
    for block in blocks.take(final=True):
        if block.is_changed and output is None:
            output = BytesIO()
            output.write(memoryview(data)[: block.start])
        if output is not None:
            output.write(block.output)
        counts.update(count(block.spans))
    return Redacted(data if output is None else output.getvalue(), dict(counts))


def _settle(
    finder: Finder, layout: Text, hits: list[list[Hit]] | None, *, is_dense: bool = False
) -> tuple[list[Span], View | None]:
    """Find spans until replacing them shows no more, so that redacting the result changes nothing.

    A replacement can expose a secret that was glued to it, or bring a name and its value within reach.
    """
    if not is_dense:
        hits = hits or finder.scan(layout.text) or []
    flooded = list(floods(finder, layout)) if is_dense or sum(map(len, hits or ())) >= DENSE else []
    if flooded or is_dense:
        edges = [0, *(at for flood in flooded for at in (flood.start, flood.end)), len(layout.text)]
        spans = layout.fit(finder.find_within(layout.text, zip(edges[::2], edges[1::2], strict=True)))
    else:
        spans = layout.fit(finder.confirm(layout.text, hits)) if hits else []
    bulk = [span for flood in flooded for span in flood.spans]  # too many to search around each
    if not (spans or bulk):
        return [], None
    replaced = layout.replace(every := _with_bulk(spans, bulk))
    for _ in range(_MAX_PASSES):
        edges = replaced.offsets()[1][1:-1]
        if bulk:
            edges = [replaced.from_source(at) for span in spans for at in (span.start, span.end)]
        near = join_ranges(((at - _NEIGHBOURHOOD, at + _NEIGHBOURHOOD) for at in edges), len(replaced.text))
        exposed = list(replaced.to_source(finder.find_within(replaced.text, near)))
        if not exposed or (wider := layout.fit(merge(spans + exposed))) == spans:
            break
        spans, replaced = wider, layout.replace(every := _with_bulk(wider, bulk))
    return every, replaced


def _with_bulk(spans: list[Span], bulk: list[Span]) -> list[Span]:
    return merge(_linked(spans) + bulk) if bulk else _linked(spans)


def _linked(spans: list[Span]) -> list[Span]:
    """Count a span as a secret of its own if the one that it continued was merged into another rule's."""
    return [
        msgspec.structs.replace(span, continues=False)
        if span.continues and span.rule != rule_before
        else span
        for span, rule_before in zip(spans, ["", *(span.rule for span in spans)], strict=False)
    ]


def count(spans: list[Span]) -> Mapping[str, int]:
    """Secrets by rule. The parts of one secret count once."""
    return dict(Counter([span.rule for span in spans if not span.continues]))
