"""Judging a value: one score for how like a secret it is, the bar that it must clear, and exceptions."""

from enum import Enum, auto
from math import inf

from ..spans import either, regex, unescaped
from . import vocabulary
from .names import FOREIGN, PASSWORD, Holds, Name, any_of
from .surprise import SAMPLE, wordiness

BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
ANY_BASE64 = BASE64 + b"-_"
UUID = rb"[0-9a-f]{8}-[0-9a-f-]{27}"


class Syntax(Enum):
    """How sure the surroundings make it that a value is a literal, and the one that the name means."""

    SETTING = auto()
    """An environment variable, a flag, a connection string: a literal unless it is a reference."""
    QUOTED = auto()
    """A string literal, though perhaps a label or another name."""
    BARE = auto()
    """Unquoted after `:` or `=`, so perhaps code or prose."""
    LOOSE = auto()
    """Merely the next word or argument."""
    NEARBY = auto()
    """Some word of the same sentence."""


# The score is in bits. Noise scores about three for each character, and text scores below zero.
WORDS, MIXED, NUMBERED, RANDOM, DOUBTFUL, UNMISTAKABLE = -12, -8, -4, 1, 8, 16
_CERTAIN = 2 * UNMISTAKABLE

_CHOSEN = (
    # Tundra34!x, Blue#Sky42
    (rb"(?=.*[A-Za-z]{3})(?=.*\d)(?=.*[A-Za-z\d][!#$%&*?@^])(?=.*[a-z])[\w!#$%&*?@^+-]{8,}", UNMISTAKABLE),
    # Winter2024
    (rb"[A-Z]?[a-z]{6,}\d{2,4}|[A-Z][a-z]{4,}\d{2,4}", NUMBERED),
    # hunter2, pa$sword
    (rb"(?=.*\d)(?=.*[A-Za-z\x80-\xff])\S+|\S*[A-Za-z][!@#$%^&*+~?]+[A-Za-z]\S*|\d+", MIXED),
    # Blue Horse 42, p@ss w0rd
    (rb"(?:[A-Za-z]++ ){2,}+\d+[!?]?(?: [A-Za-z]++)*+|[A-Z][a-z]+ \d{2,4}!?(?: [A-Za-z]++)*+", MIXED),
    (rb"(?=.*(?:[a-z][0-9@$][a-z]{2}|[a-z] \d+[a-z]\Z))\S+ \S+(?: \S+)?", MIXED),
    # letmein, correct horse battery staple
    (rb"(?=.*[a-z])[A-Za-z-]{7,}|[a-z]+(?: [a-z]+){3,}", WORDS),
)
"""People choose secrets that read as text. These are the least that such shapes score."""
_ANY_CHOSEN = either(*(b"(%b)" % shape for shape, _ in _CHOSEN))

_BARS = {  # the shortest length and the lowest score, for each Syntax in order
    Holds.PASSWORD: ((4, -inf), (5, WORDS), (6, MIXED), (8, RANDOM), (8, UNMISTAKABLE)),
    Holds.LIKELY_PASSWORD: ((8, NUMBERED), (8, NUMBERED), (8, NUMBERED), (10, RANDOM), (10, UNMISTAKABLE)),
    Holds.TOKEN: ((8, WORDS), (8, MIXED), (8, RANDOM), (12, RANDOM), (16, _CERTAIN)),
    Holds.LIKELY_TOKEN: ((12, RANDOM), (12, RANDOM), (12, RANDOM), (12, DOUBTFUL), (20, _CERTAIN)),
    Holds.ANY_KEY: ((16, UNMISTAKABLE), (16, UNMISTAKABLE), (20, UNMISTAKABLE), (inf, inf), (20, _CERTAIN)),
}

_PUBLIC = (
    rb"[a-z][a-z0-9+.-]{1,20}://|arn:|vault:|pass:|env:|file:|unix:|ENC[\[(]|!(?:vault|Ref|Sub|secret|env)\b"
    rb"|\$(?:[1256y]|2[abxy]|argon2\w*|apr1|scrypt|pbkdf2[\w-]*)\$|SCRAM-SHA"
    rb"|(?:pbkdf2_)?(?i:sha)\d+[$:-]|(?:md5|argon2|[bs]crypt\w*)\$"
    rb"|\{(?:S?SHA\d*|S?MD5|CRYPT|bcrypt|PBKDF2\w*|ARGON2\w*)\}|urn:|MIIBIjANBg|MFkwEwYH|MIGfMA0G"
    rb"|pk_(?:live|test)_|pk-lf-|sb_publishable_|age1|ssh-(?:rsa|ed25519)|-----"
)
"""Locations, hashes and public keys."""
_REFERENCE = (
    rb"(?s)\\*\$[{(]|\{[{%][-\s]*+[\w.$\"\'\\]{2}|<%|[#%]\{|%\(\w+\)|@\{|\(\(\w|`|&(?:lt|#x3C|#60);"
    rb"|(?:\$env:\w+|\$\d+|%[\w()]+%|%[-.\d]*[a-z]|<[^<>!#$%&*+@^~]*>|\{[\w.\[\]'\"()!:, -]*\}?"
    rb"|\[[\w :-]*\]|__\w+__|@\w+@|@[A-Z\d]+_[A-Z\d_]+)\Z"
)
_ELISION = (
    rb"(?i)\*{3}|x{5}|\.{3}|#{4}|_{4}|0{12}|\xe2\x80[\xa2\xa6]|\[redacted|example(?:key)?\Z|(?-i:EXAMPLE)"
)
_COUNTING = rb"(?i)abcdefghij|1234567890?abcdef|abcdef0?123456789"
_STAND_IN = (
    rb"(?i)(?<![a-z])(?:your|xxx|fake|todo|tbd|fixme|insert|enter|paste|put|generate|some|sample)(?![a-z])|here\W*\Z"
    rb"|your[a-z]*(?:key|token|secret|pass)|example|placeholder|dummy|redacted|change[-_ ]?(?:me|this|i[nt])"
    rb"|replace[-_ ]?(?:me|this|with)|not[-_ ]?(?:a[-_ ]?)?(?:real|set|needed|used)"
)
_CODE = rb"[(\[{<]|[A-Za-z_)\]]\??\.[A-Za-z_]|->|::|[=!]=[^=]|\|\||&&|\?\?|[a-z]\?\w+:|\A[&*@!][a-z_-]{3}"

# Exceptions. Each is matched at the start of a value.
_NEVER = either(
    rb"(?s:.*)[\0-\x08\x0e-\x1a\x1c-\x1f]",  # binary data
    rb"[^0-9A-Za-z\x80-\xff]*\Z",  # punctuation alone
    rb"(?:[~^]|[<>=~!]=|[<>]|~> |v)\d+\.[\dx*]|(?:[\w-]+-)?\d+[.:]\d+\.[\dx*]",  # versions
    rb"(?:workspace|npm|link|github|catalog):|dev-(?:main|master)",
    rb"(?:[a-z]+[_.-])?\d{4}-\d\d-\d\d(?:[T.]|\Z)|\d+:\d+\Z",  # dates and times
    rb"0x[0-9a-f]{1,8}\Z|\(?[A-Z]{0,4}#\d+\)?\Z",  # codes and references
    rb"(?:required|nullable|sometimes|string|confirmed)[|,]",  # validation rules
    rb"(?:min|max|between|size|digits|len)[A-Za-z_]*[:=(]\d|(?:same|different|required_with):",
    rb"[a-z]\w+:\\*\"\w",  # the tag of a field in Go
    rb"_0x[0-9a-f]{4,8}(?:[(\[.,;]|\Z)",  # a name that an obfuscator made up
    rb"void 0|\d*\*[A-Z]+\Z",  # JavaScript's undefined, and a grammar's repeat
    rb"\d+/\d*[smhd](?:/|\Z)|\d+-(?:byte|bit|digit|char)",  # a rate, or a size
    rb".*(?:\[A-Z|\[a-z|\[0-9|A-Za-z|\(\?(?::|P<|i\))[\w\\\[]{2}|\\[wds][+*{])",  # patterns
    rb"\(?\.[*+][/)$]|/\^\[",
    rb"[\[{](?:\s|\\+n)*\\*\"\w*\\*\"",  # JSON, whose members are judged by their own names
)
_NOT_PASSWORDS = either(
    rb"(?i:\W*(?:(?:my|the|a|db|new|old|user|test|root|admin|wrong|bad|no)(?:[\W_]|%20)?)?"
    rb"(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key)\W*|(?:pass(?:word)?|pwd?)\d)\Z",
    rb"(?i:true|false|yes|no|on|off|none|null|nil|undefined|empty|unset|required|optional|hidden|masked"
    rb"|string|text|bytes|auto|default|prompt|stdin|enabled|disabled|include|omit|inherit|ask|value|foo"
    rb"|test(?:ing)?|bar|spam|baz|foobar|name|tiger|user|username|unknown|sensitive|anonymous@?|void"
    rb"|missing|present|absent|(?:in)?valid|(?:in)?correct|mismatch|pending|strong|secure|boolean|number"
    rb"|object|varchar|[bs]crypt|argon2\w*|pbkdf2|sha\d+|plain(?:text)?)\Z",
    rb"[A-Z]?[a-z]{4,12}ed\Z|\([a-z]+\Z",  # a state, or a remark in brackets
    rb"[A-Z]+(?:_[A-Z]+)+\Z|[a-z_]*_pass(?:word)?\Z",  # another variable
)
_LABELS = either(
    rb"[A-Z\x80-\xff][a-z\x80-\xff]+(?:[ -][A-Z]?[a-z\x80-\xff]+)*[.:!?*]?\Z",  # in any language
    rb"(?=.*[\x80-\xff])(?:\D*\Z|(?!.*[A-Za-z-]\d))|.*[\xe3-\xed].*\d-\d",
    rb"[A-Za-z_.:-]*(?i:pass|pwd|%b)[A-Za-z_.:-]*(?:(?<=[_.-][vV])\d)?\Z" % any_of(FOREIGN),
    rb"[a-z]{3,}(?:[A-Z][a-z]{3,})+\Z",  # a message's key
    rb"(?=.* )(?:.* )?(?i:\d?pass(?:word|e)\w*|%b)(?:[ ,.]|\Z)" % any_of(vocabulary.SENTENCE_WORDS),
    rb"[a-z][a-z\d.-]+:\d{2,5}\Z|[a-z]+@[a-z.]+\.[a-z]{2,3}\Z",  # an address
)
"""Text that is no password, unless it is a setting's."""
_NOT_TOKENS = either(
    rb"(?:[\d.:+TZ-]{1,32}|0x[0-9A-Fa-f]{1,40}|[0-9a-f]+\.\.[0-9a-f]+)\Z",
    rb"[a-z]+=[a-z]|HTTP/\d|[A-Z]{3,}(?:_[A-Z0-9]+){2,}\Z|\([a-z-]{4}|.*aws4_request|alias/|.*[\x80-\xff]",
    rb"\d{4}_[a-z]+_|[\w-]{1,12}-(?:and|to|with)-[\w-]{1,16}\Z",  # a migration, or a mode
)
_VARIABLES = either(
    rb"[A-Z][A-Z\d]*(?:_[A-Z\d]+)*_[A-Z]{3,}\d?\Z|[A-Z]{3,}_[A-Z]{2,}_\d{1,4}\Z",  # a constant
    rb"_[a-z]{3}\w*\$[_a-z]{2}[\w$]*\Z",  # as a compiler makes it up
    rb"(?:[a-z]{4,}+|[A-Za-z][a-z]++(?:[A-Z][a-z]++)++)\$\d(?:\Z|\??\.)",  # as a bundler renames it
    rb"[&*]?\w+<[\w<>]+>|[A-Z][A-Za-z]*(?:8|16|32|64|128|256|509|512)(?:[A-Z][a-z]{2,}+)+\Z",  # a type
    rb"[\w.$]*(?:[a-z\d](?:Key|Token)|[A-Za-z\d]Password|[._](?:key|token|secret|password))\(?\Z",
)
_WORDY_VARIABLES = either(
    rb"[_$]*[A-Za-z]+\d{0,3}(?:[_$][A-Za-z]+\d{0,3})*_[A-Za-z]{2,}\Z|[_$][A-Za-z_$]+\d?\Z",
    rb"(?i:[a-z_.-]*(?:pass(?:word|wd)?|pwd?|arg|val|value|str|utf|int))_?\d{0,2}\Z",
    rb"(?:[A-Z][a-z]{3,})+[UI](?:8|16|32|64)\Z|[A-Z]{2,}_\w+,\d+L\Z",  # a type, or a macro
)
"""Unquoted values that are names in code, unless they are far too random."""


def score(value: bytes) -> float:
    """The evidence, in bits, that a value was generated or chosen to be a secret."""
    value = value[:SAMPLE]
    shape = regex(_ANY_CHOSEN).fullmatch(value)
    chosen = _CHOSEN[shape.lastindex - 1][1] if shape and shape.lastindex else -inf
    if b" " in value:  # a phrase is as telling as its most telling word
        return max([chosen, *(bits for bits in map(score, value.split()) if bits >= NUMBERED)])
    if len(value) < 8 or len(set(value)) < 5:
        return chosen  # too little to measure
    noise = -wordiness(value) - DOUBTFUL * value.isalpha()
    return max(chosen, noise) if noise >= RANDOM else chosen


def is_secret(value: bytes, name: Name, syntax: Syntax) -> bool:
    """Whether `value`, found with `name`, is a secret and not a mention of one."""
    shortest, bar = _BARS[name.holds][syntax.value - 1]
    if len(value) < shortest:
        return False
    if regex(rb"\\[ux]|&(?:quot|lt|gt|amp|#\w+);").search(value):
        if (plain := unescaped(value).text).decode(errors="surrogateescape").isprintable():
            value = plain
        if syntax is not Syntax.QUOTED and regex(rb"[\"']").search(value):
            return False  # the search through escapes reads it with its real quotes
    if bar > -inf and score(value) < bar:
        return False
    if regex(_NEVER).match(value) or is_placeholder(value) or is_path(value) or _is_source(value, syntax):
        return False
    if syntax in (Syntax.LOOSE, Syntax.NEARBY) and not regex(rb"\d|[a-z].*[A-Z]").search(value):
        return False  # a plain word, in a language that the model does not know
    if name.rule == PASSWORD:
        is_label = syntax is not Syntax.SETTING and regex(_LABELS).match(value[:SAMPLE])
        return not is_label and not regex(_NOT_PASSWORDS).match(value)
    return _is_token(value, name, syntax)


def _is_source(value: bytes, syntax: Syntax) -> bool:
    """Whether a value is a piece of a program."""
    if syntax is Syntax.QUOTED:  # then the quote before it closed a string
        return regex(rb"[),;\]}]|\s*\+|:\Z").match(value) is not None and is_code(value)
    if syntax is not Syntax.SETTING and regex(_VARIABLES).match(value):
        return True
    if syntax is Syntax.BARE and regex(_WORDY_VARIABLES).match(value):
        return wordiness(value) > -UNMISTAKABLE
    return is_code(value)


def _is_token(value: bytes, name: Name, syntax: Syntax) -> bool:
    if b" " in value:
        return name.is_sure and value.isascii() and all(is_random(word, 6) for word in value.split())
    if name.is_sure and syntax is Syntax.SETTING and regex(rb"[a-z]{12,}|\d{16,}").fullmatch(value):
        return True
    if regex(_NOT_TOKENS).match(value) or (name.holds is Holds.ANY_KEY and regex(UUID).fullmatch(value)):
        return False
    if score(value) >= RANDOM:
        return True
    # People choose these too, but a wordy literal is more often the name of a token.
    is_name = syntax is Syntax.QUOTED and (len(value) < 12 or regex(rb"(?i)token|credential").search(value))
    return not (is_name or value.isupper()) and regex(rb"\d").search(value) is not None


def is_wordy(value: bytes) -> bool:
    return wordiness(value) > 0


def is_random(value: bytes, shortest: int = 8) -> bool:
    return len(value) >= shortest and len(set(value[:SAMPLE])) > 4 and not is_wordy(value)


def is_generated(value: bytes, symbols: int = 3) -> bool:
    """Whether a value is noise with several symbols, so that any syntax in it is there by chance."""
    kinds = set(value[:SAMPLE].translate(None, BASE64 + b"_-.=\\"))
    return len(kinds) >= symbols and wordiness(value) < -UNMISTAKABLE


def is_placeholder(value: bytes) -> bool:
    """Whether a value only stands for a secret: a reference, a hash, a public key, a mask or a sample."""
    if regex(_PUBLIC).match(value) or is_sample(value) or regex(rb"\$\{(?:\{|\w+[}.:])").search(value):
        return True
    if regex(_REFERENCE).match(value):
        return not is_generated(value, 2)
    if regex(rb"<[^<>!#$%&*+@^~]*").fullmatch(value) and not is_random(value, 12):
        return True  # the first word of a placeholder
    if variable := regex(rb"\\*\$([A-Za-z_][\w.]*)").match(value):
        name = variable[1]
        if (variable.end() == len(value) and (len(name) < 8 or name.isupper())) or is_wordy(value[1:]):
            return True
    return b"{" in value and b"}" in value and wordiness(value) > -DOUBTFUL


def is_sample(value: bytes) -> bool:
    """Whether a value is elided or made up, as in documentation."""
    if len(value) > 4 * SAMPLE:
        return b"[redacted" in value or len(set(value)) < 4
    if regex(_ELISION).search(value) or (len(value) >= 16 and regex(_COUNTING).search(value)):
        return True
    if not regex(_STAND_IN).search(value):
        return False
    return is_wordy(value) or (value.isalpha() and (value.islower() or value.isupper()))


def is_code(value: bytes) -> bool:
    """Whether an unquoted value is an expression or a type."""
    if not regex(_CODE).search(value) or regex(rb"[A-Z][A-Za-z.]+\d{2,}[!?#]?").fullmatch(value):
        return False
    is_call = regex(rb"[a-z_]{3}[\w.]*[(\[](?:[)\]]?\Z|[\\\"'])").match(value)
    callee = regex(rb"[A-Za-z_$][\w.:]{5,}(?=[(\[])").match(value)
    return is_call is not None or wordiness(value) > -DOUBTFUL or bool(callee and wordiness(callee[0]) > -4)


def is_path(value: bytes) -> bool:
    path = rb"(?:[~.]{0,2}/|[A-Za-z]:\\|[\w.-]++/[\w.-]++/)[\w./\\@ -]*\Z"
    if regex(path).match(value):
        return is_wordy(value) or (b"." in value and value.count(b"/") > 1)
    endings = rb"pem|key|json|txt|ya?ml|env|crt|p12|py|bak|old|log|csv|png|jpg|pdf|conf|html|zip|t?gz"
    return regex(rb"[\w./-]+\.(?:%b)" % endings).fullmatch(value) is not None
