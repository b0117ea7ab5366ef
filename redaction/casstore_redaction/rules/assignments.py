"""Reading the value that goes with a name, in whatever syntax joins them. Nothing here judges it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import msgspec

from ..spans import either, regex
from . import vocabulary
from .literals import (
    LINE_BREAK,
    NEXT_LINE,
    QUOTE,
    read_bare,
    read_block,
    read_items,
    read_quoted,
    starts_line,
)
from .names import A_PASSWORD, AUTHORIZATION, PASSWORD, Name, split_name
from .values import UUID, Syntax, is_generated, is_random

_WRAPPER = rb"(?:Some|Secret[A-Z]\w+|String::from|\w+\.String|\[\]byte|Buffer\.from)\("
# What may stand between a name and its value. The group that matches tells the syntax.
GAP = (
    rb"(?P<closing>%(quote)b)?(?:\[\d*\]|\]|\*++)?(?:"
    rb"(?:: ?|[ ])&?[A-Za-z'][\w\[\]<>|' ]{1,24}? = (?:Field\((?:default=)?)?%(literal)b"  # a type
    rb"|[ \t]*+(?P<loose>[=!]==?|[,(]|\)? or|\|\||\?\?)(?:[ \t]|%(break)b)*+%(literal)b"
    rb"|(?:[ ](?:for \S{1,64}?|provided|\[\w*\])(?=: )|%(blank)b*+)"  # a prompt may say more before its colon
    rb"(?P<assign>=>|<-(?= )|(?::{1,3}|[.+]|\?\??|\|\|)?=(?!=)|:(?!:)|\0*+\x1f|\xef\xbc[\x9a\x9d])"
    rb"(?:\*\*(?= ))?%(blank)b*+"
    rb"(?:(?<=: )(?:!!\w+|&[\w-]+) |%(wrapper)b%(literal)b)?"  # a YAML tag or anchor, or a conversion
    rb"|(?P<attributes> \w+=[^<>\n]{1,160})?(?P<element>>)(?:<!\[CDATA\[)?"
    rb"|(?P<space>%(blank)b++(?:(?:is|was|to|\||0|\xe2\x94\x82|\\++u2502):?[ \t]++)?)"
    rb"|(?P<line_end>(?=%(break)b))|(?P<equals>=))"
) % {
    b"quote": QUOTE,
    b"literal": rb"(?=[a-zN@]?%b)" % QUOTE,
    b"break": NEXT_LINE,
    b"wrapper": _WRAPPER,
    b"blank": rb"(?:[ \t]|\\++t|\xc2\xa0|\xe3\x80\x80)",
}
_SCHEME = (
    rb"(?i)(?:bearer|basic|token|bot|[\w-]*key(?:lite)?|negotiate|ntlm|oauth|ssws|splunk|dpop|aws|jwt)[ +]++"
)
_WITH_PARAMETERS = rb"[\\\"']*(?:[A-Za-z]{3,9}|[\w-]*SHA\w*) \w{3,24}=[^=\s]"
_ELEMENT_CONTENT = (
    rb"[^<\"\r\n]*?(?=\]\]>)|(?:%b|\s)*+((?:[^<\"\r\n\\]|\\++(?![nr]))++)(?:%b|\s)*+(?=<\\*/)"
    % (NEXT_LINE, NEXT_LINE)
)
_IDENTIFIER = UUID + rb"|[0-9A-F]{16}|[0-9A-F]{40}|key_\w+"
_OWNER = rb"(?:usr|user|uid|acct|account|cus|org|team)_\w"
_CHANGE = rb"(?i)(?:\b|(?<=\\n))(?:chang|(?:re)?set|updat|rotat|switch)[a-z]*(?: [\w'-]+){1,4} to \Z"
_VALUE_END = LINE_BREAK + rb"|\0|\\*\"[,}]|\Z"
_AFTER_FIELD = rb"(?!(?:%b|\s)*+[)}\]])(?:%b|;\w[\w ]*=| (?!(?:or|if|and) )[\w-])" % (NEXT_LINE, _VALUE_END)

# Names and values that are given apart, as in Kubernetes, XML settings, Terraform and CloudFormation.
_TO_VALUE = (
    rb"(?i)(?>%b|\\++[nrt]|[^\w]|name>|key>|type\W+string){1,80}?" % NEXT_LINE
    + rb"(?:(?:Parameter)?value(?=[\\\"]*[:=>])|(?:default|content)(?= *=)|string(?=>))"
)
_NAME_MEMBER = rb"(?i)(?:name|key)\\*\": ?\\*\"\Z"
_VALUE_MEMBER = rb"\"(?:Parameter)?[Vv]alue(?=\\*\")"

_SYNTAX = either(
    rb"\A(?:[\w.:\[\]]{4,}[(\[]|[bruN@\[(])?\\*(?:\"|(['`]).*\1[)\]},;]*\Z)",
    rb"[;&,](?:[A-Z]?[a-z]{2}|[A-Z]{3}|X-)[A-Za-z_-]*=",
    rb"-\]\{\+",
)
"""A literal, a further setting or a word diff, in what would otherwise be one generated value."""

_NO_ASSIGNMENT = either(
    rb"\0PASS\0:",  # a test's verdict
    rb":!?\0[^\0]*\0:\Z",  # a part of an ARN or of a list of ciphers
    rb"::\0[^\0]*\0[\\\"']",
    rb"checksum/\0",
    rb"/\0passwd\0 ",  # a file that a command is given
    rb"(?:get|describe|delete|edit|patch) \0secrets?\0 \Z",  # the name of a resource
    rb"\0(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass\0\s",  # nginx
    rb"\| \\*[\"']\0[^\0]*\0\\*[\"'] =",  # the last member of a union type
    rb"\? ?\\*[\"']\0[^\0]*\0\\*[\"'] ?:",  # the first branch of a condition
)
"""Exceptions, searched for in what precedes a name, the name and the gap, with a NUL between each."""


class Value(msgspec.Struct, frozen=True, gc=False):
    start: int
    end: int
    syntax: Syntax
    continues: bool = False
    """A further line of the value before it."""


class _Site(msgspec.Struct, frozen=True, gc=False):
    """A name and the gap after it."""

    text: bytes
    name: Name
    before: bytes
    """The few bytes before the name."""
    label: bytes
    """The name as it is written. Empty if the name was given apart from its value."""
    gap: re.Match[bytes]
    at: int
    """Where the gap ends."""

    @property
    def starts_line(self) -> bool:
        return starts_line(self.text, self.gap.start() - len(self.label))


def read_values(text: bytes, start: int, end: int, name: Name) -> Iterator[Value]:
    """What may be the values of the name at `[start, end)`. Where two overlap, the first is the better."""
    if label := _value_label(text, start, end):
        start = end = label
    if not (gap := regex(GAP).match(text, end)):
        return
    site = _Site(text, name, text[max(0, start - 9) : start], text[start:end], gap, gap.end())
    if regex(_NO_ASSIGNMENT).search(b"\0".join((site.before, site.label, gap[0]))):
        return
    yield from _whole_line(site)
    for form in _FORMS:
        if (values := form(site)) is not None:
            for value in values:
                yield value
                yield from _new_side(text, value)
            return


def _value_label(text: bytes, start: int, end: int) -> int | None:
    """The end of the word "value" that goes with a name, if they are a pair."""
    if after := regex(_TO_VALUE).match(text, end):
        return after.end()
    if text[start - 1 : start] != b'"' or not regex(_NAME_MEMBER).search(text, max(0, start - 64), start):
        return None
    low, high = text.rfind(b"{", max(0, start - 1024), start), text.find(b"}", end, end + 1024)
    member = regex(_VALUE_MEMBER).search(text, low, high) if 0 <= low < high else None
    return member.end() if member else None


def _whole_line(site: _Site) -> list[Value]:
    """A generated password fills its line, whatever quotes, brackets and signs it holds."""
    word = rb"(?:=|: | = )((?:[!#-\[\]-~]|\\++(?![nr\"]|u001)|(?!\\*\"[,}])\\*+\"){8,128}+)(?=%b)"
    word %= _VALUE_END
    if not (found := regex(word).match(site.text, site.gap.start())) or not is_generated(found[1], 2):
        return []
    has_syntax = regex(_SYNTAX).search(found[1])
    return [] if has_syntax or not site.starts_line else [Value(*found.span(1), Syntax.SETTING)]


def _new_side(text: bytes, old: Value) -> list[Value]:
    """The value on a diff's `+` line that replaces `old`, when their name is on an unchanged line above."""
    lead = regex(rb"(?:\n|\\n)-([ \t]*+[\w\"\\<]{0,24}+[:=>] ?[\\\"']*+)\Z").search(
        text, max(0, old.start - 96), old.start
    )
    at = text.find(b"+" + lead[1], old.end, old.end + 512) if lead else -1
    if not lead or at < 0:
        return []
    at += 1 + len(lead[1].rstrip(b"\\\"'"))
    return [Value(*(read_quoted(text, at) or (at, read_bare(text, at, b""))), old.syntax)]


# The forms. Each gives None if the text is not of its form, and the first that knows the text decides.


def _folder(site: _Site) -> list[Value] | None:
    """The shell's `PWD=/home/me`. In a connection string, or before one word, it names a password."""
    if site.label not in (b"PWD", b"OLDPWD") or site.before.endswith(b";"):
        return None
    return None if regex(rb"=\w{4,}+(?![/:.])").match(site.text, site.gap.start()) else []


def _shell_default(site: _Site) -> list[Value] | None:
    """`${NAME:-value}`"""
    if not site.before.endswith(b"${"):
        return None
    default = regex(rb":?+[-=]?+([^{}\s?+$][^{}\s]{0,512})\}").match(site.text, site.gap.start())
    return [Value(*default.span(1), Syntax.SETTING)] if default else []


def _element(site: _Site) -> list[Value] | None:
    """`<name>value</name>`"""
    gap = site.gap
    if not gap["element"]:
        return None
    is_tag = site.before.endswith((b"<", b":")) or (
        (gap["closing"] or not site.label) and not gap["attributes"]
    )
    content = regex(_ELEMENT_CONTENT).match(site.text, site.at, site.at + 4096) if is_tag else None
    return [Value(*content.span(content.lastindex or 0), Syntax.QUOTED)] if content else []


def _next_argument(site: _Site) -> list[Value] | None:
    """A flag or a form's field, with its value on a later line."""
    if site.gap["line_end"] is None:
        return None
    is_argument = site.label.startswith(b"--") or site.before.rstrip(b'\\"').endswith(b"name=")
    return [Value(*item, Syntax.LOOSE) for item in read_items(site.text, site.at)[:1]] if is_argument else []


def _without_value(site: _Site) -> list[Value] | None:
    """A comparison, or a header whose parameters have names of their own."""
    has_parameters = site.name.rule == AUTHORIZATION and regex(_WITH_PARAMETERS).match(site.text, site.at)
    return [] if site.gap["equals"] or has_parameters else None


def _lookup(site: _Site) -> list[Value] | None:
    """`get_secret("id")`. Only a setter is taken to be given an id as the secret itself."""
    if site.gap["loose"] != b"(":
        return None
    verb = split_name(site.label.rpartition(b".")[2])[:1]
    an_id = regex(rb"%b(?:%b|%b)" % (QUOTE, UUID, _OWNER))
    takes_id = verb not in ([b"set"], [b"with"]) and an_id.match(site.text, site.at)
    return [] if takes_id or not vocabulary.LOOKUPS.isdisjoint(verb) else None


def _word_diff(site: _Site) -> list[Value] | None:
    """`name: [-old-]{+new+}`"""
    side = rb"[\\\"']*+(\S{1,256}?)[\\\"',;]*"
    found = regex(rb"[\\\"']*+(?=\[-|\{\+)(?:\[-%b-\])?(?:\{\+%b\+\})?" % (side, side)).match(
        site.text, site.at
    )
    if not found or not found.lastindex:
        return None
    return [Value(*found.span(group), Syntax.QUOTED) for group in (1, 2) if found[group]]


def _block(site: _Site) -> Iterable[Value] | None:
    """A YAML block. Its further lines are read only if its first is a secret."""
    if not site.gap["assign"] or not (first := next(lines := read_block(site.text, site.at), None)):
        return None
    return chain([Value(*first, Syntax.QUOTED)], (Value(*line, Syntax.QUOTED, True) for line in lines))


def _list(site: _Site) -> list[Value] | None:
    """`name: ["value", "value"]`, or items on the lines below."""
    items = read_items(site.text, site.at) if site.gap["assign"] else []
    return [Value(*item, Syntax.LOOSE) for item in items] or None


def _quoted(site: _Site) -> list[Value] | None:
    """`name = "value"`, and a planned change from `"old" -> "new"`."""
    text, gap = site.text, site.gap
    if not (quoted := read_quoted(text, site.at)):
        return [] if gap["closing"] and gap["space"] else None
    low, high = quoted
    if text[low - 1] == ord("`") and b" " in text[low:high]:
        return []  # a command's output
    if regex(QUOTE + rb" ?[=!]==").match(text, high):
        return []  # one side of a comparison
    is_setting = site.label.startswith(b"--") or (gap[0] == b"=" and site.label.isupper())
    syntax = Syntax.SETTING if is_setting else Syntax.LOOSE if gap["loose"] or gap["space"] else Syntax.QUOTED
    values = [Value(min(_after_scheme(site, low), high), high, syntax)]
    if (arrow := regex(QUOTE + rb" -> ").match(text, high)) and (new := read_quoted(text, arrow.end())):
        values.append(Value(*new, syntax))
    return values


def _header(site: _Site) -> list[Value] | None:
    """`name: Bearer value`"""
    low = _after_scheme(site, site.at)
    return [Value(low, read_bare(site.text, low, b",;&"), Syntax.BARE)] if low > site.at else None


def _after_scheme(site: _Site, at: int) -> int:
    scheme = regex(_SCHEME).match(site.text, at) if site.name.rule != PASSWORD else None
    return scheme.end() if scheme else at


def _query(site: _Site) -> list[Value] | None:
    """`?name=value&`"""
    if site.gap[0] != b"=" or not site.before.endswith((b"?", b"&", b"u0026")):
        return None
    stops = b"&#" if site.name.rule == PASSWORD else b"&#)"
    return [Value(site.at, read_bare(site.text, site.at, stops), Syntax.SETTING)]


def _connection_string(site: _Site) -> list[Value] | None:
    """`;Name=value;`, where the value may be in braces or hold spaces."""
    text, at = site.text, site.at
    if site.gap[0] != b"=" or not (site.before.endswith(b";") or site.label in (b"Password", b"Pwd")):
        return None
    braced = regex(rb"\{((?:[^}\"\\\n]|\}\}){8,200}+)\}(?![^\s;\"'\\])").match(text, at)
    if braced and is_random(braced[1]):
        return [Value(*braced.span(1), Syntax.SETTING)]
    spaced = regex(rb"[^\s;=\"'\\]+(?: [^\s;=\"'\\+]+){1,4}(?=;\w[\w ]*=)").match(text, at, at + 200)
    return [Value(at, spaced.end() if spaced else read_bare(text, at, b";"), Syntax.SETTING)]


def _flag(site: _Site) -> list[Value] | None:
    """`--name value`"""
    label, gap = site.label, site.gap
    if not label.startswith(b"-") or not (
        gap[0] == b"=" or label.startswith(b"--") or (gap["space"] and site.name.is_sure)
    ):
        return None
    end = _argument_end(site)
    value = site.text[site.at : end]
    is_help = gap["space"] and (value.startswith(b"-") or b"  " in gap[0])  # or another flag
    is_word = (gap["space"] or value.isupper()) and value.rstrip(b".,").isalpha()
    return [Value(site.at, end, Syntax.NEARBY if is_help else Syntax.LOOSE if is_word else Syntax.SETTING)]


def _next_word(site: _Site) -> list[Value] | None:
    """`name value`, in a sentence, a table or a directive."""
    text, at = site.text, site.at
    if not site.gap["space"]:
        return None
    end = _word_end(site)
    is_prose = site.label.replace(b" ", b"").isalpha() and text[at - 2 : at - 1].isalpha()
    if (
        is_prose
        and site.gap[0] == b" "
        and site.name.rule != PASSWORD
        and regex(_IDENTIFIER).fullmatch(text, at, end)
    ):
        return []  # a message that says which secret it means
    if regex(rb"\w+=[\"'\\]").match(text, at):
        return []  # the next setting
    is_changed = site.gap[0] == b" to " and regex(_CHANGE).search(text, max(0, at - 64), at)
    is_stated = (is_changed and site.name.rule == PASSWORD) or site.label.lower() in vocabulary.DIRECTIVES
    return [Value(at, end, Syntax.BARE if is_stated else Syntax.LOOSE)]


def _unquoted(site: _Site) -> list[Value]:
    """`name=value` or `name: value`. Only the way that it is written tells a setting from code."""
    text, label, sign, end = site.text, site.label, site.gap[0], _word_end(site)
    if sign == b":" and (site.before.endswith(b"/") or b"-" in label):  # grep's line, or else an image's tag
        return [Value(site.at, end, Syntax.LOOSE)] if site.name.is_sure else []
    value, ends_line = text[site.at : end], regex(_VALUE_END).match(text, end) is not None
    is_variable = label.isupper() and text[end : end + 1] not in (b",", b")")
    if sign == b"=" and (
        is_variable or (site.name is A_PASSWORD and value.isalpha() and _is_plain_field(site, end))
    ):
        syntax = Syntax.SETTING
    elif ends_line and (not label or (label.isupper() and sign == b": ")):
        syntax = Syntax.BARE if value.istitle() and value.isalpha() else Syntax.SETTING
    elif ends_line and value.islower() and value.replace(b"-", b"").isalpha() and _is_configuration(site):
        syntax = Syntax.QUOTED
    else:
        syntax = Syntax.BARE
    return [*_passphrase(site, end), Value(site.at, end, syntax)]


def _is_plain_field(site: _Site, end: int) -> bool:
    """Whether `name=word` is a field of a log or a command. In code, a comma or a bracket would follow."""
    if b"." in site.label or regex(rb"(?:[(.{]|(?:\b|\\n)(?:var|let|const|the) )\Z").search(site.before):
        return False
    return regex(_AFTER_FIELD).match(site.text, end) is not None


def _is_configuration(site: _Site) -> bool:
    """Whether the line is YAML or INI. Code would be indented, and after a colon it would name a type."""
    is_outermost = regex(rb"(?:\A|\n|\\n|\")\Z").search(site.before) is not None
    return site.gap[0] == b": " or (is_outermost and site.gap[0] in (b"=", b" = "))


def _passphrase(site: _Site, end: int) -> list[Value]:
    """A value of several words, if the rest of the line is neither a remark nor a command."""
    if site.name.rule != PASSWORD or not site.text.startswith(b" ", end) or not _is_configuration(site):
        return []
    rest = regex(rb"(?: [0-9A-Za-z][\w!?@$%%&*+-]*+){1,11}(?=%b| +[#;] )" % _VALUE_END).match(site.text, end)
    if not rest or (words := rest[0].split())[0] in vocabulary.PROGRAMS:
        return []
    if rest[0].islower() and not regex(rb"[A-Za-z][a-z]*+[\d\W]*").fullmatch(site.text, site.at, end):
        return []  # plain words do not go on from a generated one
    if not vocabulary.SENTENCE_WORDS.isdisjoint(words):
        return []
    is_setting = site.label.isupper() and site.gap[0] == b"="
    return [Value(site.at, rest.end(), Syntax.SETTING if is_setting else Syntax.QUOTED)]


def _argument_end(site: _Site) -> int:
    """A generated password may end in what would otherwise be the punctuation around it."""
    text, end = site.text, _word_end(site)
    tail = regex(rb"[,.;)\]}>]{1,3}(?= -|%b)" % _VALUE_END).match(text, end)
    if not tail or not is_generated(text[site.at : end], 1):
        return end
    line = regex(rb"\n|\\n|\": ?\\*\"").split(text[max(0, site.at - 200) : site.at])[-1]
    is_enclosed = any(line.count(opener) > line.count(closer) for opener, closer in (b"()", b"[]", b"{}"))
    return end if is_enclosed else tail.end()


def _word_end(site: _Site) -> int:
    return read_bare(site.text, site.at, b"", fields=not site.label.isupper())


_FORMS: tuple[Callable[[_Site], Iterable[Value] | None], ...] = (
    _folder,
    _shell_default,
    _element,
    _next_argument,
    _without_value,
    _lookup,
    _word_diff,
    _block,
    _list,
    _quoted,
    _header,
    _query,
    _connection_string,
    _flag,
    _next_word,
    _unquoted,
)
