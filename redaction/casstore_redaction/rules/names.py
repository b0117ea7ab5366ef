"""Finding a name, and what it says about the value that goes with it."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

import msgspec

from ..spans import TERMINAL_CODE, regex
from . import vocabulary as words

PASSWORD, SECRET, AUTHORIZATION = RULES = ("password", "named-secret", "authorization")

PACKED_GAP = rb"[\xa4-\xbf\xd9\x1f]|\x00\x1f"
"""The header of a MessagePack string, raw or flattened."""

_NAME_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
_LONGEST = 64


class Holds(Enum):
    """What a name promises."""

    PASSWORD = auto()
    """Anything that a person might choose."""
    TOKEN = auto()
    """A credential, which is most often generated."""
    LIKELY_PASSWORD = auto()
    LIKELY_TOKEN = auto()
    """The name labels harmless things too, as `pass` and `token` do."""
    ANY_KEY = auto()
    """A key to something unknown, such as `mapbox_key`."""


class Name(msgspec.Struct, frozen=True):
    rule: str
    holds: Holds

    @property
    def is_sure(self) -> bool:
        return self.holds in (Holds.PASSWORD, Holds.TOKEN)


A_PASSWORD, LIKELY_PASSWORD = Name(PASSWORD, Holds.PASSWORD), Name(PASSWORD, Holds.LIKELY_PASSWORD)
A_TOKEN, LIKELY_TOKEN = Name(SECRET, Holds.TOKEN), Name(SECRET, Holds.LIKELY_TOKEN)
ANY_KEY = Name(SECRET, Holds.ANY_KEY)


def any_of(choices: Iterable[bytes]) -> bytes:
    """An expression for these words, longest first, that all the engines read alike."""
    return b"(?:%b)" % b"|".join(sorted(choices, key=lambda word: (-len(word), word)))


def spellings(phrases: Iterable[bytes]) -> set[bytes]:
    """Each phrase as a name or a sentence may write it. The engines fold only the case of ASCII."""
    texts = [phrase.decode() for phrase in phrases]
    cased = {form.encode().lower() for text in texts for form in (text, text.capitalize(), text.upper())}
    return {form.replace(b" ", joint) for form in cased for joint in (b" ", b"_", b"")}


FOREIGN = {
    **dict.fromkeys(spellings(words.FOREIGN_SECRETS), LIKELY_TOKEN),
    **dict.fromkeys(spellings(words.FOREIGN_PASSWORDS), A_PASSWORD),
}
"""Names in other languages, with their ASCII in small letters."""


def name_around(text: bytes, at: int) -> tuple[int, int]:
    """The whole name that holds the keyword at `at`."""
    before, after = text[max(0, at - _LONGEST) : at], text[at : at + _LONGEST]
    start = at - len(before) + len(before.rstrip(_NAME_BYTES))
    end = at + len(after) - len(after.lstrip(_NAME_BYTES))
    if start < at and (tail := regex(rb"(?<=\\)[nrt]|(?<=[\[;])\d{0,3}[mK]").match(text, start, at)):
        start = tail.end()  # of an escape or a colour code
    if start < at and (b"\x1b" in before or b"\\" in before):
        for code in regex(TERMINAL_CODE).finditer(text, at - len(before), at):
            start = max(start, code.end())
    if text[start:end] in (b"key", b"Key", b"KEY") and (
        word := regex(rb"(?<!\\)[A-Za-z]+ \Z").search(before)
    ):
        start -= len(word[0])  # such as "API key" and "Unseal Key 1"
        end += 2 * bool(regex(rb" \d:").match(text, end))
    return start, end


def split_name(name: bytes) -> list[bytes]:
    return [word.lower() for word in regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]


@lru_cache(maxsize=4096)
def classify_name(name: bytes) -> Name | None:
    """What a name such as `DB_PASSWORD`, `x-api-key` or `clientSecret` says about its value."""
    parts = split_name(name)
    if parts[:2] in ([b"next", b"public"], [b"expo", b"public"]):
        del parts[:2]  # a build tool's prefix, which says where the value goes and not what it is
    if name in words.HARMLESS_NAMES or not words.HARMLESS_WORDS.isdisjoint(parts):
        return None
    if len(parts) > 1 and parts[0] in words.HARMLESS_OPENINGS:
        return None
    for size in range(len(parts), 0, -1):
        if found := _classify_last(parts[:size], name):
            if found is ANY_KEY:
                return None if parts[size:] else found
            if words.NEUTRAL_ENDINGS.issuperset(parts[size:]):
                return found
            return LIKELY_PASSWORD if found.rule == PASSWORD else LIKELY_TOKEN
        if not words.HARMLESS_ENDINGS.isdisjoint((parts[size - 1], parts[size - 1].removesuffix(b"s"))):
            break
    return None


def _classify_last(parts: list[bytes], name: bytes) -> Name | None:
    last, before = parts[-1], parts[-2] if len(parts) > 1 else b""
    if last.endswith(tuple(words.PASSWORDS)):
        return A_PASSWORD
    if last in words.SHORT_PASSWORDS:
        is_sure = last != b"pass" or name.isupper() or before in (b"db", b"smtp", b"auth")
        return A_PASSWORD if is_sure else LIKELY_PASSWORD
    if last == b"authorization":
        return Name(AUTHORIZATION, Holds.TOKEN)
    if last.endswith(tuple(words.SECRETS)):
        return A_TOKEN
    if last.endswith(b"token"):
        qualifier = last.removesuffix(b"token") or before
        if qualifier in words.HARMLESS_TOKENS or parts[0] == b"next":
            return None
        return A_TOKEN if qualifier else LIKELY_TOKEN
    if last.endswith((b"key", b"keys")):
        qualifier = last.removesuffix(b"s").removesuffix(b"key") or before
        if qualifier in words.SECRET_KEYS or qualifier in words.LIKELY_KEYS:
            return A_TOKEN if last.endswith(b"key") and qualifier in words.SECRET_KEYS else LIKELY_TOKEN
        if last != b"key" or qualifier in words.HARMLESS_KEYS or b" " in name or b"s3" in name.lower():
            return None
        return LIKELY_TOKEN if name.isupper() else ANY_KEY if qualifier else None
    if last in (b"auth", b"bearer", b"jwt") or (last == b"salt" and before and name.isupper()):
        return LIKELY_TOKEN
    if last == b"pat" and before:
        return ANY_KEY
    return FOREIGN.get(last) or FOREIGN.get(b"".join(parts[-2:])) or FOREIGN.get(b"".join(parts[-3:]))
