"""A conversation as HTML: a numbered article for each message, with each result folded beside its call."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from importlib.resources import files

from ..blobs.text import text_prefix
from ..conversation.messages import ConversationMessage
from ..conversation.parts import ROLES, SUBAGENT, Part, outline, parsed
from .elements import Html, isolated, join, note, render_text, tag
from .markdown import render_markdown
from .wording import when

SHOWN_BYTES = 16_000
ABSENT = {
    "revoked": "This was erased, and is no longer held.",
    "withheld": "The content was never stored; only its size was.",
}

# Longer than this, whatever is not speech starts folded.
_UNFOLDED_CHARACTERS = 400
_GIST_CHARACTERS = 120
_PART_BYTES = 100
"""What each part but the first counts for, besides its text."""

_ADDED = "Added by the application"
_LABELS = {
    "context": _ADDED,
    "reasoning": "Reasoning",
    "tool_call": "Used a tool",
    "tool_result": "Result",
    "image": "An image, which is not shown here",
    "file": "An attachment, which is not shown here",
    "data": "Data",
}


@dataclass
class _Shown:
    """As much of a message as is shown, so that a page of large ones is never in memory whole."""

    sequence: int
    role: str
    kind: str
    time: datetime | None
    link: str | None
    absent: str
    is_cut: bool
    parts: list[Part] = field(default_factory=list)
    results: dict[int, tuple["_Shown", Part]] = field(default_factory=dict)
    """By the position of the call that they answer."""


def style_sheet() -> str:
    """The CSS for this markup, with a page's colours, light and dark."""
    return files(__package__).joinpath("style.css").read_text(encoding="utf-8")


def render_conversation(
    messages: Iterable[ConversationMessage],
    *,
    link: Callable[[ConversationMessage], str | None] = lambda message: None,
    cite: Callable[[int], str] = lambda sequence: "",
    prefix: str = "m",
    max_bytes: int = SHOWN_BYTES,
) -> Html:
    """Each message has the id `prefix` and its sequence, and is cut after `max_bytes`.

    `link` gives the address of a message as it is stored, and `cite` that of a page which shows it.
    """
    articles = _paired(_shorten(message, link(message), max_bytes) for message in messages)
    return Html("\n".join(map(_Writer(cite, prefix).article, articles)))


def _shorten(message: ConversationMessage, link: str | None, room: int) -> _Shown:
    absent = ABSENT["revoked"] if message.revoked else ABSENT["withheld"] if message.hash_only else ""
    shown = _Shown(
        message.sequence, message.role, message.kind, message.time, link, absent, message.truncated
    )
    for part in message.parts:
        text = outline(parsed(part.text)) if part.kind == "tool_result" else part.text
        encoded = text[: room + 1].encode(errors="replace")
        shown.parts.append(Part(part.kind, text_prefix(encoded, room)[0], part.tool, part.tool_call_id))
        room -= len(encoded) + _PART_BYTES * (len(shown.parts) > 1)
        if room < 0:
            shown.is_cut = True
            break
    if absent and message.kind.endswith("tool_result"):
        shown.parts.append(Part("tool_result", "", "", message.tool_call_id))
    return shown


def _paired(messages: Iterable[_Shown]) -> Iterator[_Shown]:
    """Move each result to the nearest call before it that has its id. What is then empty is left out."""
    calls: dict[str, tuple[_Shown, int]] = {}
    kept = []
    for message in messages:
        own: list[Part] = []
        for part in message.parts:
            if part.kind == "tool_result" and (call := calls.pop(part.tool_call_id, None)):
                call[0].results[call[1]] = message, part
                continue
            if part.kind == "tool_call":
                calls[part.tool_call_id] = message, len(own)
            own.append(part)
        if own or not message.parts:
            kept.append(message)
        message.parts = own
    return iter(kept)


class _Writer:
    def __init__(self, cite: Callable[[int], str], prefix: str) -> None:
        self._cite, self._prefix = cite, prefix
        self._anchored: set[int] = set()

    def article(self, message: _Shown) -> Html:
        kind = message.kind.removeprefix(SUBAGENT)
        style, speaker = message.role, message.role.capitalize()
        if kind == "context":
            style, speaker = "system", _ADDED
        elif message.role not in ROLES:
            style, speaker = "other", message.role
        remarks = ["subagent"] * (kind != message.kind)
        remarks += [kind.replace("_", " ")] * (kind != "message" and kind not in _LABELS)
        if message.absent:
            body = [note(message.absent)]
        else:
            body = [self._part(message, at) for at in range(len(message.parts))] or [note("This is empty.")]
        header = tag(
            "header",
            tag("strong", isolated(speaker)),
            *(tag("span", isolated(remark), kind="remark") for remark in remarks),
            *self._facts(message),
        )
        if kind in ("tool_call", "reasoning", "context"):
            style += " aside"
        return tag("article", header, *body, _cut(message), kind=style, id=self._anchor(message))

    def _part(self, message: _Shown, at: int) -> Html:
        part = message.parts[at]
        if part.kind == "tool_call":
            return self._call(part, message.results.get(at))
        if part.kind == "message" and message.role in ("user", "assistant"):
            return _speech(part.text)
        if part.kind == "reasoning" and part.text:
            return tag("details", _summary("Reasoning", [part.text.replace("**", "")]), _speech(part.text))
        is_named_above = part.kind == "context" and message.kind.endswith("context")
        label = "Context" if is_named_above else _LABELS.get(part.kind, "")
        return passage(part.text, label, is_folded=part.kind == "context")

    def _call(self, call: Part, answer: tuple[_Shown, Part] | None) -> Html:
        label = join("Used the tool ", tag("b", isolated(call.tool[:128]))) if call.tool else "Used a tool"
        inside = [tag("pre", render_text(call.text))] if call.text else []
        texts, number = [call.text], Html()
        if answer:
            message, result = answer
            texts.append("[revoked]" if message.absent == ABSENT["revoked"] else result.text)
            said = message.absent or ("" if result.text else "This is empty.")
            header = tag("header", tag("strong", "Result"), *self._facts(message))
            body = note(said) if said else tag("pre", render_text(result.text))
            anchor = None if message.parts else self._anchor(message)  # Or else its own article has it.
            inside.append(tag("div", header, body, _cut(message), kind="result", id=anchor))
            number = tag("span", f"result #{message.sequence}", kind="outcome")
        return tag("details", _summary(label, texts, number), *inside, kind="call")

    def _facts(self, message: _Shown) -> list[str]:
        time, target = message.time, f"{self._cite(message.sequence)}#{self._prefix}{message.sequence}"
        return [
            tag("a", "As stored", href=message.link, kind="stored") if message.link else "",
            tag("time", when(time)) if time else "",
            tag("a", f"#{message.sequence}", href=target, kind="number"),
        ]

    def _anchor(self, message: _Shown) -> str | None:
        """A message may hold the results of several calls, and only the first takes its id."""
        if message.sequence in self._anchored:
            return None
        self._anchored.add(message.sequence)
        return f"{self._prefix}{message.sequence}"


def _speech(text: str) -> Html:
    return tag("div", render_markdown(text), kind="speech", dir="auto")


def passage(text: str, label: str = "", *, is_folded: bool = False) -> Html:
    """Text that is not speech."""
    if not text:
        return note(label or "This is empty.")
    body = tag("pre", render_text(text))
    if is_folded or len(text) > _UNFOLDED_CHARACTERS:
        return tag("details", _summary(label or "Text", [text]), body)
    return tag("details", _summary(label, []), body, open="") if label else body


def _summary(label: str, texts: list[str], *extras: str) -> Html:
    """A fold's one line: what it is, how it starts, and whether anything in it was removed."""
    gist = " ".join(texts[0][: 4 * _GIST_CHARACTERS].split())[:_GIST_CHARACTERS] if texts else ""
    removals = sum(text.count("[redacted:") + text.count("[revoked]") for text in texts)
    return tag(
        "summary",
        tag("span", label, kind="what"),
        tag("span", gist, kind="gist", dir="auto"),
        tag("span", f"{removals:,} removed", kind="marker") if removals else "",
        *extras,
    )


def _cut(message: _Shown) -> str:
    return only_the_start(message.link) if message.is_cut else ""


def only_the_start(link: str | None) -> Html:
    return note("Only the start is shown. ", tag("a", "Open all of it", href=link) if link else "")
