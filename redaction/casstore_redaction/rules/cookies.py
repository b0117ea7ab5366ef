"""Cookies that carry a session. Attributes, preferences and analytics ids are kept."""

from collections.abc import Iterator

from ..spans import BY_POSITION, Span, Trigger, regex
from .values import is_code, is_placeholder, is_random

RULE = "cookie"

_PAIR = rb"[ \t\\\"'\[]*+([\w.$%-]{1,128})=(?:\\*+\")?+([^\s;\"'\\]{0,8192}+)(?:\\*+\"(?=;))?(;?)"
_SESSION = rb"(?i)sess|sid|auth|token|jwt|login|remember|secret|key|identity"
_HARMLESS = (
    rb"(?i)_(?:ga[ct]?|gid|gcl|fbp)(?:_|\Z)|_hj|__utm|ajs_|amp_|mp_"
    rb"|(?:expires|path|domain|max-age|samesite)\Z"
)

_JAR = rb"\d*+(?:\t|\\++t)([\w.$%-]{1,128})(?:\t|\\++t)([^\s\"\\]{1,8192})"
_OBJECT = (
    rb"\"name\\*\": ?\\*\"([\w.$%-]{1,128})\\*\",(?:\s|\\+[nr])*+\\*\"value\\*\": ?\\*\"([^\s\"\\]{1,4096})"
)


def _in_header(text: bytes, hit: int) -> Iterator[Span]:
    at = hit
    while pair := regex(_PAIR).match(text, at, hit + 16384):
        if _is_session(pair[1], pair[2]):
            yield Span(*pair.span(2), RULE, BY_POSITION)
        if not pair[3]:
            break
        at = pair.end()


def _in_jar(text: bytes, hit: int) -> Iterator[Span]:
    """A line of curl's cookie file, after its secure flag."""
    if (cookie := regex(_JAR).match(text, hit)) and _is_session(cookie[1], cookie[2]):
        yield Span(*cookie.span(2), RULE, BY_POSITION)


def _in_object(text: bytes, hit: int) -> Iterator[Span]:
    """A cookie as browsers export it, up to its domain."""
    start = text.rfind(b'"name', max(0, hit - 4400), hit)
    if (
        start >= 0
        and (cookie := regex(_OBJECT).match(text, start, hit))
        and _is_session(cookie[1], cookie[2])
    ):
        yield Span(*cookie.span(2), RULE, BY_POSITION)


def _is_session(name: bytes, value: bytes) -> bool:
    is_opaque = is_random(value, 8 if regex(_SESSION).search(name) else 20)
    return is_opaque and not (is_placeholder(value) or is_code(value) or regex(_HARMLESS).match(name))


TRIGGERS = (
    Trigger(rb"""(?i)cookie[\\"' ]*[:=,]""", _in_header),
    Trigger(rb"--cookie ", _in_header),
    Trigger(rb""" -b ['"\\]""", _in_header),
    Trigger(rb"(?:\t|\\t)(?:TRUE|FALSE)(?:\t|\\+t)\d", _in_jar),
    Trigger(rb""""value\\*": ?\\*"[^\s"]{8,}",(?:[ \t\r\n]|\\+[nr])*\\*"domain""", _in_object),
)
