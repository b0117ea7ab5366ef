"""Secrets known by the name beside them: settings, literals, headers, flags, and name-value pairs."""

import re
from collections.abc import Iterator

from ..spans import BY_NAME, MARKER_OPENING, Find, Search, Span, regex
from .literals import (
    LINE_BREAK,
    NEXT_LINE,
    QUOTE,
    read_bare,
    read_block,
    read_items,
    read_quoted,
    wrapped_end,
)
from .names import AUTHORIZATION, HINTS, PASSWORD, Name, Syntax, classify_name, is_secret
from .values import is_random

_NAME_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
_KEYWORD = rb"pass|pw|psk|secret|token|key|credential|auth|jwt|bearer|_pat|_salt"
_LOOKBACK = 160

_WRAPPER = rb"(?:Some|Secret[A-Z]\w+|String::from|\w+\.String|\[\]byte|Buffer\.from)\("
# What may stand between a name and its value. The group that matches tells the syntax.
GAP = (
    rb"(?P<closing>%(quote)b)?(?:\[\d*\]|\]|\*++)?(?:"
    rb"(?:: ?|[ ])&?[A-Za-z'][\w\[\]<>|' ]{1,24}? = (?:Field\((?:default=)?)?%(literal)b"  # a type
    rb"|[ \t]*+(?P<loose>[=!]==?|[,(]|\)? or|\|\||\?\?)(?:[ \t]|%(break)b)*+%(literal)b"
    rb"|(?:[ ](?:for \S{1,64}?|provided|\[\w*\])(?=: )|%(blank)b*+)"  # a prompt may say more before its colon
    rb"(?P<assign>=>|<-(?= )|(?:[:?]|\|\|)?=(?!=)|:(?!:)|\0*+\x1f)(?:\*\*(?= ))?%(blank)b*+"
    rb"(?:(?<=: )(?:!!\w+|&[\w-]+) |%(wrapper)b%(literal)b)?"  # a YAML tag or anchor, or a conversion
    rb"|(?P<attributes> \w+=[^<>\n]{1,160})?(?P<element>>)(?:<!\[CDATA\[)?"
    rb"|(?P<space>%(blank)b++(?:(?:is|was|to|\||0|\xe2\x94\x82|\\++u2502):?[ \t]++)?)"
    rb"|(?P<line_end>(?=%(break)b)))"
) % {
    b"quote": QUOTE,
    b"literal": rb"(?=[a-zN@]?%b)" % QUOTE,
    b"break": NEXT_LINE,
    b"wrapper": _WRAPPER,
    b"blank": rb"(?:[ \t]|\\++t)",
}
_SCHEME = (
    rb"(?i)(?:bearer|basic|token|bot|[\w-]*key(?:lite)?|negotiate|ntlm|oauth|ssws|splunk|dpop|aws|jwt)[ +]++"
)
_WITH_PARAMETERS = rb"[\\\"']*(?:[A-Za-z]{3,9}|[\w-]*SHA\w*) \w{3,24}=[^=\s]"
_ELEMENT_CONTENT = (
    rb"[^<\"\r\n]*?(?=\]\]>)|(?:%b|\s)*+((?:[^<\"\r\n\\]|\\++(?![nr]))++)(?:%b|\s)*+(?=<\\*/)"
    % (NEXT_LINE, NEXT_LINE)
)
_IDENTIFIER = rb"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9A-F]{16}|[0-9A-F]{40}|key_\w+"
_VALUE_END = LINE_BREAK + rb"|\0|\\*\"[,}]|\Z"
_DIRECTIVES = (b"requirepass", b"masterauth", b"rootpw", b"bindpw")

# Names and values that are given apart, as in Kubernetes, XML settings, Terraform and CloudFormation.
_TO_VALUE = (
    rb"(?i)(?>%b|\\++[nrt]|[^\w]|name>|key>|type\W+string){1,80}?" % NEXT_LINE
    + rb"(?:(?:Parameter)?value(?=[\\\"]*[:=>])|(?:default|content)(?= *=)|string(?=>))"
)
_NAME_MEMBER = rb"(?i)(?:name|key)\\*\": ?\\*\"\Z"
_VALUE_MEMBER = rb"\"(?:Parameter)?[Vv]alue(?=\\*\")"

Value = tuple[int, int, Syntax]


def _search(text: bytes, hits: list[int], _: Find) -> Iterator[Span]:
    """Try each name shortly before a hit."""
    searched = 0
    for hit in hits:
        low = max(searched, hit - _LOOKBACK)
        for keyword in regex(_KEYWORD).finditer(text[low:hit].lower()):
            if (at := low + keyword.start()) < searched:
                continue
            start, searched = _name_around(text, at)
            if name := classify_name(text[start:searched]):
                for span in _secrets(text, start, searched, name):
                    yield span
                    searched = max(searched, span.end)


def _name_around(text: bytes, at: int) -> tuple[int, int]:
    before, after = text[max(0, at - 64) : at], text[at : at + 64]
    start = at - len(before) + len(before.rstrip(_NAME_BYTES))
    end = at + len(after) - len(after.lstrip(_NAME_BYTES))
    if start < at and (tail := regex(rb"(?<=\\)[nrt]|(?<=[\[;])\d{0,3}[mK]").match(text, start, at)):
        start = tail.end()  # of an escape or a colour code
    elif text[start:end] in (b"key", b"Key", b"KEY") and (
        word := regex(rb"(?<!\\)[A-Za-z]+ \Z").search(before)
    ):
        start -= len(word[0])  # such as "API key" and "Unseal Key 1"
        end += 2 * bool(regex(rb" \d:").match(text, end))
    return start, end


def _secrets(text: bytes, start: int, end: int, name: Name) -> Iterator[Span]:
    """The secrets that belong to the name at `[start, end)`."""
    if text.endswith(MARKER_OPENING, 0, start):
        return  # the name of a rule
    if label := _value_label(text, start, end):
        start = end = label
    if not (gap := regex(GAP).match(text, end)):
        return
    if gap["assign"] and (first := next(lines := read_block(text, gap.end()), None)):
        if is_secret(text[slice(*first)], name, Syntax.QUOTED):
            yield Span(*first, name.rule, BY_NAME)
            yield from (Span(*line, name.rule, BY_NAME, continues=True) for line in lines)
        return
    for low, high, syntax in _values(text, start, gap, name):
        if is_secret(text[low:high], name, syntax):
            yield Span(low, wrapped_end(text, low, high), name.rule, BY_NAME)


def _value_label(text: bytes, start: int, end: int) -> int | None:
    """The end of the word "value" that goes with a name, if they are a pair."""
    if after := regex(_TO_VALUE).match(text, end):
        return after.end()
    if text[start - 1 : start] != b'"' or not regex(_NAME_MEMBER).search(text, max(0, start - 64), start):
        return None
    low, high = text.rfind(b"{", max(0, start - 1024), start), text.find(b"}", end, end + 1024)
    member = regex(_VALUE_MEMBER).search(text, low, high) if 0 <= low < high else None
    return member.end() if member else None


def _values(text: bytes, start: int, gap: re.Match[bytes], name: Name) -> list[Value]:
    """What follows a gap. The name starts at `start`, and is empty if it was given apart."""
    label, before, at = text[start : gap.start()], text[max(0, start - 9) : start], gap.end()
    if _is_no_assignment(before, label, gap):
        return []
    if before.endswith(b"${"):
        default = regex(rb":?+[-=]?+([^{}\s?+$][^{}\s]{0,512})\}").match(text, gap.start())
        return [(*default.span(1), Syntax.SETTING)] if default else []
    if gap["element"]:
        is_tag = before.endswith((b"<", b":")) or ((gap["closing"] or not label) and not gap["attributes"])
        content = regex(_ELEMENT_CONTENT).match(text, at, at + 4096) if is_tag else None
        return [(*content.span(content.lastindex or 0), Syntax.QUOTED)] if content else []
    if gap["line_end"] is not None:
        is_argument = label.startswith(b"--") or before.rstrip(b'\\"').endswith(b"name=")
        return [(*item, Syntax.LOOSE) for item in read_items(text, at)[:1]] if is_argument else []
    if name.rule == AUTHORIZATION and regex(_WITH_PARAMETERS).match(text, at):
        return []  # each of them is judged by its own name
    if gap["assign"] and (items := read_items(text, at)):
        return [(*item, Syntax.LOOSE) for item in items]
    if not (quoted := read_quoted(text, at)):
        if gap["closing"] and gap["space"]:
            return []
        low = _after_scheme(text, at, name)
        if low > at:
            return [(low, read_bare(text, low, b",;&"), Syntax.BARE)]
        return [_read_unquoted(text, before, label, gap, name)]
    low, high = quoted
    if text[low - 1] == ord("`") and b" " in text[low:high]:
        return []  # a command's output
    is_setting = label.startswith(b"--") or (gap[0] == b"=" and label.isupper())
    syntax = Syntax.SETTING if is_setting else Syntax.LOOSE if gap["loose"] or gap["space"] else Syntax.QUOTED
    values = [(min(_after_scheme(text, low, name), high), high, syntax)]
    if (arrow := regex(QUOTE + rb" -> ").match(text, high)) and (new := read_quoted(text, arrow.end())):
        values.append((*new, syntax))  # a planned change
    return values


def _is_no_assignment(before: bytes, label: bytes, gap: re.Match[bytes]) -> bool:
    if label in (b"PWD", b"OLDPWD"):
        return not before.endswith(b";")  # a folder, except in a connection string
    is_verdict = label == b"PASS" and gap["assign"] == b":"
    in_arn = gap[0] == b":" and before.endswith(b":")
    return is_verdict or in_arn or before == b"checksum/" or (before.endswith(b"::") and bool(gap["closing"]))


def _after_scheme(text: bytes, at: int, name: Name) -> int:
    scheme = regex(_SCHEME).match(text, at) if name.rule != PASSWORD else None
    return scheme.end() if scheme else at


def _read_unquoted(text: bytes, before: bytes, label: bytes, gap: re.Match[bytes], name: Name) -> Value:
    low = gap.end()
    if gap[0] == b"=" and before.endswith((b"?", b"&", b"u0026")):
        return low, read_bare(text, low, b"&#" if name.rule == PASSWORD else b"&#)"), Syntax.SETTING
    if gap[0] == b"=" and (before.endswith(b";") or label in (b"Password", b"Pwd")):
        return *_read_connection_setting(text, low), Syntax.SETTING
    high = read_bare(text, low, b"", fields=not label.isupper())
    if label.startswith(b"-") and (gap[0] == b"=" or label.startswith(b"--") or (gap["space"] and name.sure)):
        syntax = _after_flag(text[low:high], gap)
    elif gap["space"]:
        syntax = _after_space(text, low, high, label, name)
    elif gap[0] == b":" and (before.endswith(b"/") or b"-" in label):
        syntax = Syntax.LOOSE if name.sure else None  # grep's line from a file, or else an image's tag
    elif name.rule == PASSWORD and not label.isupper() and (words := _read_plain_words(text, before, gap)):
        high, syntax = words.end(), Syntax.QUOTED
    else:
        syntax = _after_sign(text, high, label, gap)
        if name.rule == PASSWORD:
            high = _passphrase_end(text, low, high)
    return (low, high, syntax) if syntax else (low, low, Syntax.LOOSE)


def _read_plain_words(text: bytes, before: bytes, gap: re.Match[bytes]) -> re.Match[bytes] | None:
    """A lower-case word or phrase that ends a line of YAML or INI. Code would go on, or be indented."""
    opens_line = regex(rb"(?:\A|\n|\\n|\")\Z").search(before)
    if gap[0] != b": " and not (gap[0] in (b"=", b" = ") and opens_line):
        return None
    return regex(rb"[a-z]++(?:(?: [a-z]++){3,11})?(?=%b)" % _VALUE_END).match(text, gap.end())


def _read_connection_setting(text: bytes, at: int) -> tuple[int, int]:
    braced = regex(rb"\{([^{}\"\\\n]{8,200})\}(?=;)").match(text, at)
    if braced and is_random(braced[1]):
        return braced.span(1)
    spaced = regex(rb"[^\s;=\"'\\]+(?: [^\s;=\"'\\+]+){1,4}(?=;\w[\w ]*=)").match(text, at, at + 200)
    return spaced.span() if spaced else (at, read_bare(text, at, b";"))


def _after_flag(value: bytes, gap: re.Match[bytes]) -> Syntax | None:
    if gap["space"] and (value.startswith(b"-") or b"  " in gap[0]) and not is_random(value, 12):
        return None  # another flag, or a column of help text
    is_word = (gap["space"] or value.isupper()) and not is_random(value) and value.rstrip(b".,").isalpha()
    return Syntax.LOOSE if is_word else Syntax.SETTING  # a word may be help text too


def _after_space(text: bytes, low: int, high: int, label: bytes, name: Name) -> Syntax | None:
    if regex(rb"\w+=[\"'\\]").match(text, low):
        return None  # the next setting
    is_prose = label.replace(b" ", b"").isalpha() and text[low - 2 : low - 1].isalpha()
    if is_prose and name.rule != PASSWORD and regex(_IDENTIFIER).fullmatch(text, low, high):
        return None  # a message that says which secret it means
    return Syntax.BARE if label.lower() in _DIRECTIVES else Syntax.LOOSE


def _after_sign(text: bytes, high: int, label: bytes, gap: re.Match[bytes]) -> Syntax:
    value, is_variable = text[gap.end() : high], label.isupper()
    if is_variable and gap[0] == b"=" and text[high : high + 1] not in (b",", b")"):
        return Syntax.SETTING
    if not regex(_VALUE_END).match(text, high):
        return Syntax.BARE
    if (not label or (is_variable and gap[0] == b": ")) and not (value.istitle() and value.isalpha()):
        return Syntax.SETTING
    # Small letters that end the line after a colon are YAML: code would go on, or name a type.
    return (
        Syntax.QUOTED
        if gap[0] == b": " and value.replace(b"-", b"").isalpha() and value.islower()
        else Syntax.BARE
    )


def _passphrase_end(text: bytes, low: int, high: int) -> int:
    """Take in the random words that follow a random word."""
    next_word = regex(rb" ([^\s\"'\\=:]+)(?![^\s\\])")
    while (
        (word := next_word.match(text, high, low + 256))
        and is_random(word[1], 6)
        and not word[1].islower()  # or it is the command that the variable is set for
        and is_random(text[low:high], 6)
    ):
        high = word.end()
    return high


SEARCH = Search(HINTS, _search)
