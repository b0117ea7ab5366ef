"""Credentials that are known by their own shape, and telling them from chance runs in other text."""

from collections.abc import Iterator
from functools import partial

from ..spans import BY_POSITION, REACH, TERMINAL_CODE, Span, Trigger, regex
from .formats import FORMATS, Format
from .surprise import wordiness
from .values import ANY_BASE64, BASE64, is_random, is_sample, is_wordy

_LONGEST_BODY = 8192
_BLOB = 64
"""This much random base64 beside a token makes it part of something else."""

_ESCAPED_BASE64 = rb"\\{1,8}/|%2[BbFf]|\\{1,8}u002[BbFf]"
_PADDING = rb"(?:=|%3[Dd]|\\{1,8}u003[Dd]){0,2}"
_WRAP = rb"(?:\r{0,2}\n|(?:\\{1,8}r)?\\{1,8}n)[ \t]{0,40}"
_ENDS_ESCAPE = (
    rb"(?:\\[nrtfbv0]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|%(?:25)?[0-9a-fA-F]{2}"
    rb"|\[[0-9;]*[mK]|" + TERMINAL_CODE + rb"|(?s:[\0-\x08\x12\x1a\x7f-\xff].))\Z"
)
"""An escape, a terminal code, or a string's tag and length in binary data. Each may end in a letter."""
_OPAQUE_OPENING = (
    rb"(?i)(?:(?:signature|encrypted_?(?:content|index))\\*[\"']\s*[:=]\s*\\*[\"']|;base64,|sha\d+="
    rb"|(?:signature|encrypted_content)[=\x1f\0]+[\"']?)\Z"
)

UNLISTED_RULE = "api-token"
_TELLING_WORDS = (rb"sk_", rb"_(?:pat|api|key|apikey|token|secret|live|prod)_", rb"sk_[a-z]{2,12}_")
_UNLISTED_PROBE = 20
_UNLISTED_PREFIX = rb"(?:(?<![\w\\/-])|(?<=\\[nrt]))(?:sk_(?:[a-z]+_)?|(?:[a-z][a-z0-9]*_){1,3}%b_)\Z" % (
    rb"(?:sk|pat|api|key|apikey|token|secret|live|prod)"
)
_PUBLIC_PREFIX = rb"(?:\b|_)(?:pk|pub|public|publishable|cs|rzp|id|cache|idempotency|client)_"


def triggers() -> Iterator[Trigger]:
    for token in FORMATS:
        probe = b"[%b]{%d}" % (token.alphabet, token.probe) if token.probe else b""
        lead = b"[%b]" % token.lead[0] if token.lead and token.probe else b""
        for prefix in token.prefixes.split():
            expression = lead + _literal(prefix) + probe + _literal(token.mark)
            yield Trigger(expression, partial(_confirm, token, prefix))
    for word in _TELLING_WORDS:
        yield Trigger(word + rb"[0-9A-Za-z]{%d}" % _UNLISTED_PROBE, _confirm_unlisted)


def _literal(text: bytes) -> bytes:
    return text.replace(b".", rb"\.").replace(b"|", rb"\|").replace(b"$", rb"\$")


def _confirm_unlisted(text: bytes, hit: int) -> Iterator[Span]:
    """Most newer tokens are a vendor's name, a word that says what they are, and a random body."""
    body_start = hit - _UNLISTED_PROBE
    end = _run_end(rb"[\w-]{0,%d}+" % _LONGEST_BODY, text, body_start)
    body = text[body_start:end]
    prefix = regex(_UNLISTED_PREFIX).search(text, max(0, body_start - 48), body_start)
    if not prefix or len(body) < 24 or regex(_PUBLIC_PREFIX).search(prefix[0]):
        return
    # A body in one case may be a hash, as in the name of a cache's key or of a test's table.
    if (body.islower() or body.isupper()) and not regex(rb"(?:\b|_)(?:sk|pat|live)_").search(prefix[0]):
        return
    is_secret = is_random(body[:_UNLISTED_PROBE]) and wordiness(body) < -16 and not is_sample(body)
    if is_secret and not is_inside_blob(text, prefix.start(), end, weak=True):
        yield Span(prefix.start(), end, UNLISTED_RULE, BY_POSITION)


def _confirm(token: Format, prefix: bytes, text: bytes, hit: int) -> Iterator[Span]:
    body_start = hit - token.probe - len(token.mark)
    start = body_start - len(prefix)
    if _repeats(token, prefix, text, start):
        return
    if token.lead and (start := _lead_start(text, start, *token.lead)) < 0:
        return
    is_glued = not starts_word(text, start)
    if token.weak and is_glued:
        return
    lines = _read_body(token, text, body_start)
    if len(lines) > 1 and not _is_body(token, b"".join(text[low:high] for low, high in lines)):
        del lines[1:]
    if len(lines) == 1 and not _is_body(token, text[body_start : lines[0][1]]):
        return
    body = text[body_start : lines[0][1]]
    if is_glued and (len(body) > token.longest or wordiness(body) > -24):
        return  # such as a mangled symbol
    if token.near and token.near not in text[max(0, start - 200) : start].lower():
        return
    if prefix.startswith(b"key") and regex(rb"(?<=\w[-_])").match(text, start):
        return  # the end of a name, such as cache-key-, before a hash
    if not is_inside_blob(text, start, lines[0][1], weak=token.weak):
        yield Span(start, lines[-1][1], token.rule)


def starts_word(text: bytes, offset: int) -> bool:
    """Whether no word runs into `offset`. The last letter of an escape or a colour code is not a word."""
    if not text[offset - 1 : offset].isalnum():
        return True
    before = text[max(0, offset - 16) : offset]
    return not before.isalnum() and regex(_ENDS_ESCAPE).search(before) is not None


def _repeats(token: Format, prefix: bytes, text: bytes, start: int) -> bool:
    """Whether the prefix lies in the body after an earlier one, which has been judged with all of it."""
    earlier = text.rfind(prefix, max(0, start - 4 * _BLOB), start)
    return earlier >= 0 and bool(regex(b"[%b]*+" % token.alphabet).fullmatch(text, earlier, start))


def _lead_start(text: bytes, end: int, alphabet: bytes, least: int, most: int) -> int:
    """Where the part of a token before its prefix starts, or -1. It crosses a line only to be long enough."""
    on_one_line = rb"(?<!\\)[%b]{%d,%d}+\Z" % (alphabet, least, most)
    wrapped = rb"(?<!\\)(?:[%b](?:%b)?){%d}\Z" % (alphabet, _WRAP, least)
    lead = regex(on_one_line).search(text, max(0, end - most), end)
    lead = lead or regex(wrapped).search(text, max(0, end - least - 48), end)
    return lead.start() if lead else -1


def _read_body(token: Format, text: bytes, start: int) -> list[tuple[int, int]]:
    """The range of the body, and of its further lines if a terminal or an editor wrapped it."""
    run = rb"[%b]{0,%d}+" % (token.alphabet, _LONGEST_BODY)
    if b"=" in token.alphabet and b"+" not in token.alphabet:
        run = rb"(?:[%b]|%%3[Dd]|\\{1,8}u003[Dd]){0,%d}+" % (token.alphabet, _LONGEST_BODY)
    elif b"+" in token.alphabet:
        run = rb"(?:[%b]|%b){0,%d}+%b" % (token.alphabet, _ESCAPED_BASE64, _LONGEST_BODY, _PADDING)
    end = _run_end(run, text, start)
    lines, size = [(start, end)], end - start
    while (
        size < token.longest and text[end : end + 1] in b"\r\n\\" and (wrap := regex(_WRAP).match(text, end))
    ):
        end = _run_end(run, text, wrap.end())
        width = end - wrap.end()
        if not width or size + width > token.longest or not _continues(token, text, lines, wrap.end(), end):
            break
        lines.append((wrap.end(), end))
        size += width
    low, high = lines[-1]
    lines[-1] = low, low + len(text[low:high].rstrip(b"."))  # a full stop ends the sentence, not the token
    return lines


def _run_end(run: bytes, text: bytes, start: int) -> int:
    found = regex(run).match(text, start)
    return found.end() if found else start


def _continues(token: Format, text: bytes, lines: list[tuple[int, int]], start: int, end: int) -> bool:
    """Whether the run that opens a line is the rest of a token, and not the next thing in the output."""
    run, size = text[start:end], sum(high - low for low, high in lines)
    if regex(rb"[=:(/]|[_.-]?\w| +=").match(text, end):
        return False
    if len(lines) > 1 and lines[-1][1] - lines[-1][0] < max(len(run), lines[0][1] - lines[0][0]):
        return False  # the line above was not full
    if size < token.shortest or size + len(run) == token.longest:
        is_word = is_wordy(run) and (len(run) > 7 or run.islower() or run.istitle() or run.isupper())
        if size < token.shortest:
            return not is_word or len(run) < 8
        return not is_word or (len(run) < 3 and not run.islower())
    ends_in_hex = regex(rb"(?<=[0-9a-f-]{6})").match(text, lines[-1][1])
    is_hash = regex(rb"[0-9a-f-]+").fullmatch(run) and not ends_in_hex
    is_token = run.startswith(tuple(token.prefixes.split()))
    return is_random(run, 6) and not is_hash and not is_token


def _is_body(token: Format, body: bytes) -> bool:
    if len(body) < token.shortest or (token.shape and not regex(token.shape).match(body)):
        return False
    if is_sample(body):
        return False
    if token.weak:
        return is_random(body)
    return not (is_wordy(body) and regex(rb"[_./-][A-Za-z]+[_./-]").search(body))


def is_inside_blob(text: bytes, start: int, end: int, *, weak: bool) -> bool:
    """Whether a token-shaped run is part of base64 data, or of a field that a model provider signs."""
    before = text[max(0, start - 2 * _BLOB) : start]
    lead = before[len(before.rstrip(ANY_BASE64)) :]
    if len(lead) >= (_BLOB // 2 if weak else _BLOB) and is_random(lead[-_BLOB:]):
        one_alphabet = _one_alphabet(lead + text[start:end])
        if one_alphabet or len(lead) == len(before):
            return True
    if weak and (_is_wrapped_blob(text, start - len(lead), end) or _runs_on(text, start, end)):
        return True
    opening = start - len(lead)
    if len(lead) == 2 * _BLOB:
        before = text[max(0, start - REACH) : start]
        opening = start - len(before) + len(before.rstrip(ANY_BASE64))
    field = text[max(0, opening - 40) : opening]
    return regex(_OPAQUE_OPENING).search(field) is not None


def _runs_on(text: bytes, start: int, end: int) -> bool:
    """Whether base64 data leads into a run and goes on after it."""
    after = text[end : end + _BLOB]
    is_joined = text[start - 1 : start] in (b"+", b"/") and len(after) == _BLOB
    return is_joined and not after.translate(None, BASE64) and is_random(after)


def _one_alphabet(run: bytes) -> bool:
    return not (b"+" in run or b"/" in run) or not (b"-" in run or b"_" in run)


def _is_wrapped_blob(text: bytes, start: int, end: int) -> bool:
    """Whether the run from `start` is a line of base64 data, going by the line above it."""
    if text[start - 1 : start] not in (b"\n", b"\\") or text[start:end].translate(None, BASE64):
        return False
    above = text[max(0, start - 80) : start].rstrip(b"\r\n\\").removesuffix(b"\\r")
    width = len(above) - len(above.rstrip(BASE64))
    return width >= 60 and end - start <= width + 1 and is_random(above[-width:])
