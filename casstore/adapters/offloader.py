"""What happens around a tool's call, in every host: its arguments are guarded, and its result is offloaded.

Most calls have no marker in their arguments, and a small result with no secret. Those cost one read of the
store, which tells whether a secret has been scrubbed since the last.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import casstore

from . import tools
from .tools import Answer

T = TypeVar("T")

MAX_BYTES = 16384
ADVICE = (
    "\n[This is a preview. For the rest, give its ref to casstore_grep, casstore_search or casstore_page.]"
)

_TEXT_TYPE = re.compile(r"text/|application/(.+\+|x-)?(json|ndjson|xml|yaml|toml)\b", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([^,]*);base64,")


class Shape(NamedTuple, Generic[T]):
    """How a host holds the parts of a result."""

    read: Callable[[T], Any]
    """The text or JSON value that a model sees of a part. None for media, which pass unchanged."""
    write: Callable[[T, Any], T]
    """A part like this one, which holds this text or value instead."""


class Shown(NamedTuple, Generic[T]):
    parts: Sequence[T]
    """The very sequence that was given, if nothing in it had to change."""
    is_error: bool = False


class Offloader:
    """Stands between a model and its tools, for one session. `advice` ends each preview.

    `is_local` says that the store is a folder, so that an event loop may wait for a read of it.
    """

    def __init__(
        self,
        find_session: Callable[[], casstore.Session],
        policy: casstore.Policy,
        max_bytes: int = MAX_BYTES,
        advice: str = ADVICE,
        is_local: bool = False,
    ) -> None:
        self._find_session = cache(find_session)
        self._base = self.last_policy = policy
        self._is_local = is_local
        self.max_bytes = max_bytes
        self._advice = advice
        self._markers: frozenset[str] = frozenset()
        """Those that were shown. The session keeps them too, but it may be erased."""

    @classmethod
    def at(
        cls, store: casstore.Store, find_session: Callable[[], casstore.Session], max_bytes: int
    ) -> Offloader:
        return cls(find_session, store.policy, max_bytes, is_local="://" not in store.location)

    @property
    def session(self) -> casstore.Session:
        return self._find_session()

    # What a host calls. None of these raises.

    def refusal(self, arguments: object) -> str | None:
        """What to tell the model instead of running a call, if it must not run."""
        try:
            self.check(arguments)
        except casstore.MarkerRefused as error:
            return str(error)
        except Exception as error:
            return f"This call was not made, since casstore could not check it for markers: {reason(error)}"
        return None

    def show(self, parts: Sequence[T], shape: Shape[T], name: str) -> Shown[T]:
        """A result without its secrets. If its texts are too much together, one preview stands for them."""
        contents = list(map(shape.read, parts))
        if all(content is None for content in contents):
            return Shown(parts)
        try:
            if sum(map(size_of, contents)) <= self.max_bytes:
                return Shown(_rewritten(parts, shape, contents, self.redact(contents)))
            text = "\n".join(as_text(content) for content in contents if content is not None)
            return Shown(_replaced(parts, shape, contents, self.offload(text, name).text))
        except Exception as error:
            text = f"The tool ran, but casstore could not keep its result: {reason(error)}"
            return Shown(_replaced(parts, shape, contents, text), is_error=True)

    def answer(self, name: str, arguments: object) -> Answer:
        """Run one of casstore's own tools. They accept markers, so that a model can search for one."""
        try:
            answer = tools.answer(self.session, name, arguments, self.max_bytes)
            self.note(answer.markers)
        except Exception as error:
            return Answer([f"casstore could not answer: {reason(error)}"], is_error=True)
        return answer

    async def arefusal(self, arguments: object) -> str | None:
        if not casstore.find_markers(arguments, decode=True):
            return None
        return await casstore.aio.run(self.refusal, arguments)

    async def ashow(self, parts: Sequence[T], shape: Shape[T], name: str) -> Shown[T]:
        if self._is_plain(list(map(shape.read, parts))):
            return Shown(parts)
        return await casstore.aio.run(self.show, parts, shape, name)

    async def aanswer(self, name: str, arguments: object) -> Answer:
        return await casstore.aio.run(self.answer, name, arguments)

    # The steps, for a host whose messages need a walk of their own

    def check(self, arguments: object) -> None:
        """Raises `MarkerRefused`."""
        if markers := casstore.find_markers(arguments, decode=True):
            casstore.check_markers(self.session, markers, self._markers)

    def policy(self) -> casstore.Policy:
        """Any process may scrub a secret at any time. `last_policy` is for when the store has failed."""
        self.last_policy = self.session.current_policy(self._base)
        return self.last_policy

    def redact(self, value: T) -> T:
        shown = self.policy().redact_value(value)
        if shown is not value:
            self.note(shown, value)
        return shown

    def offload(self, text: str | bytes, name: str) -> casstore.Offloaded:
        """Store a text that is too large, and give its preview."""
        data = text.encode(errors="replace") if isinstance(text, str) else text
        room, name = max(self.max_bytes - len(self._advice), 0), self.label(name)
        offloaded = self.session.offload(data, room, name=name)
        if offloaded.ref is None:
            # Without its secrets it fits. `offloaded.text` has lost its colour codes, and edits need them.
            return casstore.Offloaded(self.redact(data.decode(errors="replace")))
        self.note(tools.from_payload(self.session, offloaded.ref.ref).markers)
        return casstore.Offloaded(offloaded.text + self._advice, offloaded.ref)

    def label(self, name: str) -> str:
        """A payload's name. It is redacted before it is cut, or the start of a secret could stay."""
        return self.policy().redact_value(name)[:128].encode(errors="replace").decode()

    def note(self, shown: object, original: object = None) -> None:
        if casstore.find_markers(shown):
            self._markers |= set(casstore.note_markers(self.session, shown, original))

    def _is_plain(self, contents: list[Any]) -> bool:
        """Whether the result is small and has no secret, if an event loop can afford to find that out.

        A read of a folder takes microseconds, but a server or a host's classifier could take any time.
        """
        try:
            return (
                self._is_local
                and not self._base.calls_host
                and sum(map(size_of, contents)) <= self.max_bytes
                and self.policy().redact_value(contents) is contents
            )
        except Exception:
            return False  # `show` meets the same error, and explains it.


def as_text(value: Any) -> str:
    """JSON goes on many lines, so that it can be searched and paged."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1, default=str)


def text_in(file: object, media_type: object = None) -> str | None:
    """The text of a file that is bytes, base64 or a data URL, if its type says that it is text."""
    if isinstance(file, str) and (url := _DATA_URL.match(file)):
        file, media_type = file[url.end() :], url[1]
    if isinstance(file, str | bytes) and _TEXT_TYPE.match(str(media_type)):
        with suppress(ValueError):
            data = file if isinstance(file, bytes) else base64.b64decode(file)
            return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
    return None


def size_of(value: Any) -> int:
    """In bytes, as a model is sent it."""
    if value is None:
        return 0
    text = value if isinstance(value, str) else _compact(value)
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def reason(error: Exception) -> str:
    """The text of any other error could hold content."""
    return str(error) if isinstance(error, casstore.CasstoreError) else f"unexpected {type(error).__name__}"


_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def _rewritten(parts: Sequence[T], shape: Shape[T], before: list[Any], after: list[Any]) -> Sequence[T]:
    if after is before:
        return parts
    changes = zip(parts, before, after, strict=True)
    return [part if new == old else shape.write(part, new) for part, old, new in changes]


def _replaced(parts: Sequence[T], shape: Shape[T], contents: list[Any], text: str) -> list[T]:
    """The text takes the first content's place, and the other contents go."""
    first = next(index for index, content in enumerate(contents) if content is not None)
    return [
        shape.write(part, text) if index == first else part
        for index, part in enumerate(parts)
        if index == first or contents[index] is None
    ]
