"""A random-looking word near a credential's name, in any language and whatever the phrasing.

People write "the staging login is admin / ...", and tools print a secret alone, below the words that
announce it or the command that asked for it.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain

from ..spans import BY_NAME, MARKER_OPENING, Find, Search, Span, regex
from . import hints, vocabulary
from .literals import LINE_BREAK, NEXT_LINE, read_bare
from .named import named_secrets
from .names import (
    A_PASSWORD,
    A_TOKEN,
    ANY_KEY,
    FOREIGN,
    LIKELY_PASSWORD,
    LIKELY_TOKEN,
    PASSWORD,
    Name,
    any_of,
    classify_name,
    name_around,
    split_name,
)
from .values import BASE64, Syntax, is_secret

_LOOKBACK = 200
_LONGEST_KEYWORD, _LONGEST_WORD = 16, 4096
_MOST_WORDS = 10

_KEYWORD = rb"pass|pw|secret|token|key|cred|log ?in|sign in|ssh in|bearer|" + b"|".join(
    sorted(vocabulary.ACCOUNTS)
)
_FOREIGN_LENGTHS = sorted(set(map(len, FOREIGN)), reverse=True)
# Spaces, quotes, arrows, and the scripts and punctuation that may have no space before a value
_BETWEEN = (
    rb"(?:'s|[:,.?]|(?=[ \x80-\xff]|\\*[\"'`] ))"
    rb"(?:[ \t]|[-=]+>(?= )|\\*+[\"'`](?![,}]|\\*\")|\*\*"
    rb"|[\xe0-\xef][\x80-\xbf]{2}|\xc2[\xa0\xab\xbb]){1,32}+"
    rb"|(?<=[\x80-\xff])(?=[!-~])|(?:(?<=admin)|(?<=root)):"
)
_NOT_PROSE = rb"\A\$\Z|[=\[\]{}<>;|]|\w\("
_USER = rb"[a-z][a-z\d_.@-]{1,31}[:/](?=[^\s/]{8})"
_HEX = rb"[0-9a-f-]+|[0-9A-F-]+"
_NO_SECRET = (
    rb"[a-z_.-]{3,}=[^=]|[\w.+-]+@[\w-]+\.[a-z.]+\Z|.*://|.*\w/[a-z]{3,}[/.]"  # a setting, or an address
    rb"|[\w.\[\]]*\(\\*[\"']|[_$][A-Za-z$_]+\d?\Z|.*&#"  # code
    rb"|\(?[A-Z][A-Za-z]*\d*(?:[-+/][A-Z\d]+[a-z]*\d*)+\)?\Z(?<![A-Za-z\d]{12})"  # a standard's name
    rb"|(?:req|key|user|acct|msg|run|job|call)_|[a-z]{1,4}_[0-9a-f]{1,16}\Z"  # an id
    rb"|[a-z]{3,}-[a-z]{3,}-[a-z\d-]+\Z"  # a resource's name
)
_WITH_SYMBOL = rb"(?=.*\d)(?=.*\w[!#$%&*?@^])[\w!#$%&*?@^+-]+"
_STATED = rb"[A-Za-z]{5,}\d+[!?]?|.* .*"
_QUOTED_PHRASE = rb"(?<=[\"'`])\w+(?: \w+){1,8}(?=\\*[\"'`])"
_BEFORE = (
    rb"(?:(?<![^\s\"'`])|(?<=\\n))(?![A-Z]?[a-z]+\b[,.]? )([!#-&(-\[\]-_a-~]{8,128})(?<![,.])[\\\"'`,.]*+"
    rb"(?: [A-Za-z'\x80-\xff-]++,?){0,8}+ ?\Z"
)
_BELOW = (
    rb"((?:[^\r\n\\]|\\++(?![nr])){0,120}+)%b{1,3}+[ \t`]*+" % NEXT_LINE
    + rb"([!#-&(-\[\]-_a-~]{8,4096}+)`?[ \t]*+(?:%b|\\*\"[,}]|\Z)" % LINE_BREAK
)
_ANNOUNCEMENT = rb"(?:,? [A-Za-z ,'()-]*)?[:.] *"
_QUALIFIED_KEY = (
    rb"(?:(?<![\w\\./-])|(?<=\\n))([A-Za-z][A-Za-z\d.]{1,24})"
    rb"(?<!\.)(?<!\w\w\wed)(?<!\w\wing) [Kk]ey\Z"  # no participle, as in "evicting key"
)
_UP_TO_KEY = rb"(?i)(?:\b|(?<=\\n))(?:%b)(?: [\w.]+){0,2} key\Z"
_OWNED_KEY = _UP_TO_KEY % (any_of(vocabulary.OWNERS) + rb"|\w+'s")
_PARTICULAR_KEY = _UP_TO_KEY % (any_of(vocabulary.DETERMINERS) + rb" [\w.]+|an? (?-i:[A-Z])[\w.]+")
_NO_SERVICE = (
    vocabulary.NO_SERVICES | vocabulary.HARMLESS_KEYS | vocabulary.IDENTIFIERS | vocabulary.SENTENCE_WORDS
)
_COMMAND = rb"(?:\A\S*|\"|\] ?)\$ [a-z]|\b(?:cat|echo|printenv|base64) "


class _Lead(Enum):
    """What leads up to a word."""

    NONE = auto()
    LINK = auto()
    """A colon, or a word such as "using"."""
    DIRECT = auto()
    """The name itself and "is"."""


Mention = tuple[int, int, Name]
Word = tuple[int, int, _Lead]


def _search_english(text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    """Try each name shortly before the word that a hit lies in."""
    searched = 0
    for hit in hits:
        if hit <= searched:
            continue
        lead = text[max(searched, hit - _LONGEST_WORD) : hit - 8]
        low = max(searched, hit - len(lead) + len(lead.rstrip(BASE64)) - _LOOKBACK)
        for keyword in regex(_KEYWORD).finditer(text[low:hit].lower()):
            start, end = low + keyword.start(), low + keyword.end()
            if start >= searched and (mention := _in_english(text, start, end)):
                searched = mention[1]
                for span in _nearby(text, *mention):
                    yield span
                    searched = max(searched, span.end)
        searched = max(searched, hit - _LONGEST_KEYWORD)


def _search_foreign(text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    searched = 0
    for hit in hits:
        lead = text[max(searched, hit - _FOREIGN_LENGTHS[0]) : hit].lower()
        size = next((size for size in _FOREIGN_LENGTHS if size <= len(lead) and lead[-size:] in FOREIGN), 0)
        if size and (mention := _in_another_language(text, hit - size, hit)):
            for span in named_secrets(text, *mention) or _nearby(text, *mention):
                yield span
                searched = max(searched, span.end)


def _in_another_language(text: bytes, start: int, end: int) -> Mention | None:
    """A word, with the ending that grammar gives it, or a part of a setting's name."""
    word = text[start:end]
    if word.isascii():
        low, high = name_around(text, start)
        if high >= end and (name := classify_name(text[low:high])):
            return low, high, name
        if (low < start and len(word) < 8) or (len(word) < 5 and high > end):
            return None
    elif word[0] >= 0xE0:
        return start, end, FOREIGN[word.lower()]
    ending = regex(rb"(?:[a-z]|[\xc3-\xd9][\x80-\xbf](?<!\xc2\xa0)){0,4}").match(text, end)
    return start, ending.end() if ending else end, FOREIGN[word.lower()]


def _in_english(text: bytes, start: int, end: int) -> Mention | None:
    low, high = name_around(text, start)
    label = text[low : max(end, high)].rstrip(b".")
    if text.endswith((MARKER_OPENING, b"checksum/"), 0, low):
        return None
    if text.startswith(b",", high) and regex(rb"_|[a-z][A-Z]").search(label):
        return None  # one of a list of names in code
    name = classify_name(label)
    if label.lower() in vocabulary.LOGINS or label.lower() in vocabulary.ACCOUNTS:
        name = LIKELY_PASSWORD
    elif label.lower().removesuffix(b" key") in vocabulary.DETERMINERS:
        name = LIKELY_TOKEN
    elif not name and _follows_service(text, low + len(label)):
        name = _introduced_key(text, low + len(label)) or ANY_KEY
    return (low, low + len(label), name) if name else None


def _follows_service(text: bytes, end: int) -> bool:
    """Whether "key" ends at `end`, after what may be the name of a service, known or not."""
    found = regex(_QUALIFIED_KEY).search(text, max(0, end - 32), end)
    return found is not None and found[1].lower() not in _NO_SERVICE


def _introduced_key(text: bytes, end: int) -> Name | None:
    """What "my key" or "the weather key" promises. The key may follow these with no "is" or colon."""
    if not text.endswith((b" key", b" Key"), 0, end):
        return None
    if regex(_OWNED_KEY).search(text, max(0, end - 64), end):
        return A_TOKEN
    return LIKELY_TOKEN if regex(_PARTICULAR_KEY).search(text, max(0, end - 64), end) else None


def _nearby(text: bytes, start: int, end: int, name: Name) -> Iterator[Span]:
    is_account = text[start:end].lower() in vocabulary.ACCOUNTS
    words = chain(
        _words_after(text, end, name), _words_before(text, start, end), _word_below(text, start, end)
    )
    for low, high, lead in words:
        if name.rule == PASSWORD and (user := regex(_USER).match(text, low, high)):
            low = user.end()
        word = text[low:high]
        if regex(_NO_SECRET).match(word) or (name is ANY_KEY and lead is not _Lead.DIRECT):
            continue
        needs_symbol = is_account or (name is LIKELY_PASSWORD and lead is _Lead.NONE)
        if needs_symbol and not regex(_WITH_SYMBOL).fullmatch(word):
            continue
        if regex(_HEX).fullmatch(word) and (lead is _Lead.NONE or (b"-" in word and not name.is_sure)):
            continue  # an id
        is_stated = lead is _Lead.DIRECT and name is A_PASSWORD and regex(_STATED).fullmatch(word)
        if is_secret(word, name, Syntax.QUOTED if is_stated else Syntax.NEARBY):
            yield Span(low, high, name.rule, BY_NAME)


def _words_after(text: bytes, at: int, name: Name) -> Iterator[Word]:
    """The rest of the sentence, as far as it is prose and speaks of no id."""
    lead = _Lead.NONE
    if _introduced_key(text, at):
        lead, at = _Lead.LINK, at + 2 * text.startswith((b" - ", b" = "), at)
    for number in range(_MOST_WORDS):
        between = regex(_BETWEEN).match(text, at)
        if not between or (between[0].startswith(b".") and not name.is_sure):
            return
        low = between.end()
        if not between[0].isascii() or between[0].startswith(b":"):
            lead = _Lead.DIRECT if number == 0 else _Lead.LINK
        if lead is _Lead.DIRECT and (phrase := regex(_QUOTED_PHRASE).match(text, low)):
            yield *phrase.span(), lead
        plain = regex(rb"[A-Z]?[a-z]++(?=[,.]? )").match(text, low)
        word = text[low : (at := plain.end() if plain else read_bare(text, low, b""))]
        if not plain and len(word) >= 7:
            yield low, at, lead
        spelt = word.strip(b"():?!").lower()
        if not word or spelt in vocabulary.IDENTIFIERS or (not plain and regex(_NOT_PROSE).search(word)):
            return
        if spelt in vocabulary.COPULAS:
            lead = _Lead.DIRECT if number == 0 else _Lead.LINK
        else:
            is_link = spelt in vocabulary.LINKS or word.endswith(b":") or not word.isascii()
            lead = _Lead.LINK if is_link else _Lead.NONE


def _words_before(text: bytes, start: int, end: int) -> Iterator[Word]:
    """As in "... is the root password". Other languages have too many ways of saying it to list."""
    is_foreign = text[start:end].lower() in FOREIGN
    if not is_foreign and not regex(hints.IS_THE).search(text, max(0, start - 48), start):
        return
    low = max(0, start - _LOOKBACK)
    found = regex(rb"\d").search(text, low, start) and regex(_BEFORE).search(text, low, start)
    if found and vocabulary.IDENTIFIERS.isdisjoint(
        split_name(text[max(0, found.start() - 16) : found.start()])
    ):
        yield *found.span(1), _Lead.LINK if regex(hints.IS_THE).match(text, found.end(1)) else _Lead.NONE


def _word_below(text: bytes, start: int, end: int) -> Iterator[Word]:
    """A word alone on the next line, below an announcement or a command."""
    if not (below := regex(_BELOW).match(text, end)):
        return
    line = regex(rb"\n|\\n").split(text[max(0, start - 120) : below.end(1)])[-1]
    is_announced = regex(_ANNOUNCEMENT).fullmatch(below[1]) and b" " in line.strip()
    if (is_announced or regex(_COMMAND).search(line)) and vocabulary.IDENTIFIERS.isdisjoint(split_name(line)):
        yield *below.span(2), _Lead.LINK


SEARCHES = Search(hints.NEARBY, _search_english), Search(hints.IN_ANOTHER_LANGUAGE, _search_foreign)
