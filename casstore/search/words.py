"""From text to the words that it is found by.

A *token* is a run of letters and digits, or one character of a script without spaces. A *word* is a token, or
a part of one such as `getUserName`, in lower case, without accents and stemmed. Both are UTF-8.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import cast

import snowballstemmer

_ASCII = bytes(range(128))
_TOKENS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_ASCII_TOKENS = _TOKENS[:128] + b" " * 128
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_TOKEN = re.compile(r"[0-9A-Za-z\x80-\U0010ffff]+")
_PART = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_MAX_WORD_BYTES = 96
# The English stemmer cuts endings off, and may then leave one of these: `dying`, `sensibility`, `hoping`.
_RESPELT_END = re.compile(rb"(?<=.)(?:ie|(?<=b)le?|[eiy])$")
_CYRILLIC = b"\xd0", b"\xd1"
_ARABIC_ARTICLE = re.compile("^\u0627\u0644(?=...)")

# Thai to Myanmar, Khmer, the scripts of China, Japan and Korea, and pictographs.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u9fff\uac00-\ud7a3\U0001f300-\U0001faff\U00020000-\U0003ffff]"
)
# Accents, the vowel points of Hebrew and Arabic, and variation selectors. Other scripts spell with marks.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u06ed\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe00-\ufe2f]")
_UNDECOMPOSED = dict(zip("øłđðħıæœþß", ["o", "l", "d", "d", "h", "i", "ae", "oe", "th", "ss"], strict=True))

# A question says "did she buy" of a text that says "bought", and no stemmer joins the two.
_IRREGULAR = b"""
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank,
    drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found,
    fly flew flown, foot feet, forget forgot forgotten, freeze froze frozen, get got gotten, give gave given,
    go goes went gone, grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept,
    know knew known, lead led, learn learnt, lend lent, lose lost, make made, man men, mean meant, meet met,
    pay paid, ride rode ridden, run ran, say said, see saw seen, seek sought, sell sold, send sent,
    shoot shot, show shown, sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent,
    stand stood, steal stole stolen, swim swam, take took taken, teach taught, tell told, think thought,
    throw threw thrown, tooth teeth, understand understood, wake woke, wear wore worn, win won, woman women,
    write wrote written
"""
_BASES = {form: base for base, *forms in map(bytes.split, _IRREGULAR.split(b",")) for form in forms}
_DAYS = {
    form % day: b"%d" % day for day in range(1, 32) for form in (b"%02d", b"%dst", b"%dnd", b"%drd", b"%dth")
}


@cache
def recipe() -> str:
    """Summaries that were made by another recipe are made again.

    Raise the number whenever a stored message or payload would give other passages or words.
    """
    from importlib.metadata import version  # Slow to import.

    # snowballstemmer hands over to PyStemmer where that is installed, and their releases stem differently.
    is_compiled = snowballstemmer.stemmer.__module__ == "Stemmer"
    package = "pystemmer" if is_compiled else "snowballstemmer"
    return f"2 {package} {version(package)}"


def spell(text: str) -> bytes:
    """The text's tokens, with spaces between them. ASCII letters keep their case, which shows their parts."""
    data = text.encode(errors="replace")
    # Most text that is not ASCII has only a few dashes, quotes or arrows, and needs no folding.
    if text.isascii() or all(map(_is_separator, set(data.translate(None, _ASCII).decode()))):
        return data.translate(_ASCII_TOKENS)
    return _NOT_ASCII.sub(lambda run: _folded(run[0]), text).encode().translate(_TOKENS)


def tokens_in(text: str) -> Iterator[tuple[bytes, int, int]]:
    """Each token, and where it starts and ends in the text."""
    spelt, origins = text, cast(Sequence[int], range(len(text)))
    if not text.isascii():
        letters = [each if each.isascii() else spell(each).decode() for each in text]
        spelt, origins = "".join(letters), [at for at, each in enumerate(letters) for _ in each]
    for token in _TOKEN.finditer(spelt):
        yield token[0].encode(), origins[token.start()], origins[token.end() - 1] + 1


def is_unspaced(token: bytes) -> bool:
    return bool(_UNSPACED.match(token.decode()))


def _folded(run: str) -> str:
    return "".join(map(_fold, unicodedata.normalize("NFKC", run)))


@lru_cache(maxsize=1 << 15)
def _is_separator(character: str) -> bool:
    return _folded(character).isspace()


@lru_cache(maxsize=1 << 15)
def _fold(character: str) -> str:
    kind = unicodedata.category(character)
    if _UNSPACED.match(character):
        return " " if kind[0] == "P" else f" {character} "
    if kind == "Cf" or (kind[0] == "M" and _ACCENT.match(character)):
        return ""
    if kind[0] not in "LMN":
        return " "
    if character in "Йй":  # It is a letter of its own, and Russian endings turn on it.
        return "й"
    letters = unicodedata.normalize("NFD", character.casefold())
    bare = (each for each in letters if not (unicodedata.combining(each) and _ACCENT.match(each)))
    folded = "".join(_UNDECOMPOSED.get(each, each) for each in bare)
    return folded.upper() if character.isupper() and folded.isascii() else folded


class Vocabulary:
    """For one thread. Its stemmers remember tokens, which may be erased, so keep it for one job only."""

    def __init__(self) -> None:
        self._english: Callable[[str], str] = snowballstemmer.stemmer("english").stemWord
        self._russian: Callable[[str], str] = snowballstemmer.stemmer("russian").stemWord

    def word(self, token: bytes) -> bytes:
        lower = token.lower()
        if len(lower) > _MAX_WORD_BYTES:
            return lower
        if lower.isalpha():
            return self._english(_BASES.get(lower, lower).decode()).encode()
        if lower.isascii():
            return _DAYS.get(lower, lower)
        if lower.startswith(_CYRILLIC):
            return self._russian(lower.decode()).encode()
        return _ARABIC_ARTICLE.sub("", lower.decode()).encode()

    def words(self, token: bytes) -> tuple[bytes, ...]:
        """The token's own word, and then those of its parts. Random letters and digits have no parts."""
        whole = self.word(token)
        is_plain = token.isalpha() and (token[1:].islower() or token.isupper())
        if is_plain or token.isdigit() or len(token) > _MAX_WORD_BYTES or not token.isascii():
            return (whole,)
        parts = _PART.findall(token)
        if len(token) < 3 * (len(parts) - 1):
            return (whole,)
        return tuple(dict.fromkeys([whole, *(self.word(part) for part in parts if len(part) > 1)]))

    def needles(self, word: bytes) -> list[bytes]:
        """In lower case, each token that gives this word holds one of these."""
        if not word.isalpha():
            return [word]
        forms = (form for form, base in _BASES.items() if base[0] == word[0] and self.word(base) == word)
        return [_RESPELT_END.sub(b"", word), *forms]
