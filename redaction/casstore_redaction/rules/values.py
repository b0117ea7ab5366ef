"""Judging a value: whether it is random, or only words, code, a path, a reference or a placeholder."""

from functools import cache
from itertools import pairwise
from math import log2

from ..spans import regex

SAMPLE = 96
"""The bytes at the start of a value that are judged."""

# The surprise, in bits as hex digits, of each symbol after each other in the identifiers of Python code.
# Rows and columns run: the edge of a word, a to z, a digit. In ASCII those are "`" to "{".
_SURPRISE = (
    "f453444564875455484345659aa6 5b544a75b5c7344e5c343577779f 43867398645b38847a5573bcc4af "
    "43a7938a35c448a27b47359ac7ff 14695288a3aa58958c65759ba7ff 25844767a9ba55386733496757cf "
    "44a87449c2ea49739c4654cac6ff 2597a2a664ce67568d44759ae7af 239a92bfb4f97793af5756ccf7cf "
    "66644565daf945236a533c6e7f6f 34c9929ca5c8cc936ca294a5c9cc 25997187a4bb6a676a7486a5f8bf "
    "2478528ab3e949948f95457ad5cf 336782abc4fa75743da476bef7ef 2494445495a778656b93366bc8df "
    "46654977b69644245e3554657baf 32a8639875f94aa35c36449aa5ff 4996878999dd4a797d7690b9dddd "
    "33956286c4d776647f54557ad6ef 25b5938954c77885499435a9c6df 24a7829b43eb88a46d4566a9b5bf "
    "85565466c5ed34384f3439cfaeaf 42a8a1a9d3ffa9a59f999abddbff 23a8739952f879449c358ab8bfff "
    "25b4839a84cf87a83fa829ab75bf 18767799c6cd56472f954d87ba8f 43dd818d83bd87b58d9775ddd56d "
    "1eeeeeeeeeeeeeeeeeeeeeeeeee1"
)
_DIGITS_AS_ONE = bytes.maketrans(b"0123456789", b"{" * 10)


BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

_REFERENCE = (
    rb"(?s)\\*\$[{(]|\{[{%][-\s]*+[\w.$\"\'\\]{2}|<%|[#%]\{|%\(\w+\)|@\{|\(\(\w|`"
    rb"|(?:\$env:\w+|\$\d+|%\w+%|%[-.\d]*[a-z]|<[^<>!#$%&*+@^~]*>|\{[\w.\[\]'\"()!:, -]*\}?"
    rb"|\[[\w :-]*\]|__\w+__|@\w+@)\Z"
    rb"|[a-z][a-z0-9+.-]{1,20}://|&(?:lt|#x3C|#60);|arn:|vault:|pass:|env:|file:|ENC[\[(]|!(?:vault|Ref|Sub|secret|env)\b"
    rb"|\$(?:[1256y]|2[abxy]|argon2\w*|apr1|scrypt|pbkdf2[\w-]*)\$|(?:pbkdf2_)?sha\d+[$:-]|SCRAM-SHA|\{S?SHA\}"
    rb"|pk_(?:live|test)_|pk-lf-|sb_publishable_|age1|ssh-(?:rsa|ed25519)|-----"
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
_CODE = rb"[-*&!@:(\[{]*([A-Za-z_]\w*+)(?:\??\.[A-Za-z_]|[(\[<{]|->|::|!\()"
_ENDS_IN_NAME = (
    rb"[\w.]+(?:[a-z0-9](?:Key|Token)|[._](?:key|token|secret|password))\(?|\(?lambda:?"
    rb"|[\w:]+->[a-z_]{3,}(?:\(\))?"
)


@cache
def _surprise() -> dict[tuple[int, int], int]:
    rows = enumerate(_SURPRISE.split(), ord("`"))
    return {
        (first, second): int(bits, 16) for first, row in rows for second, bits in enumerate(row, ord("`"))
    }


def wordiness(value: bytes) -> float:
    """The evidence, in bits, that a value is made of words, as names, paths and prose are."""
    value = value[:SAMPLE]
    words = regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(value)
    if not words:
        return 0
    symbols = b"`%b`" % b"`".join(words).lower().translate(_DIGITS_AS_ONE)
    digits, joined = symbols.count(b"{"), b"".join(words)
    cases = (joined != joined.lower()) + (joined != joined.upper())
    is_hex = digits and not joined.translate(None, b"0123456789abcdefABCDEF")
    bits_each = log2(16 if is_hex else 26 * cases + 10 * bool(digits))
    as_random = (len(joined) - digits) * bits_each  # a digit is as likely either way
    as_words = sum(map(_surprise().__getitem__, pairwise(symbols))) - digits
    changes = len(words) - len(regex(rb"[0-9A-Za-z]+").findall(value))  # of case, or to and from digits
    separators = len(value) - len(value.translate(None, b"_-./ "))
    # No generator mixes separators with letters of one case and nothing else.
    return as_random - as_words + separators * (3 if digits or cases > 1 else 10) - 2 * changes + 4


def is_wordy(value: bytes) -> bool:
    return wordiness(value) > 0


def is_random(value: bytes, shortest: int = 8) -> bool:
    return len(value) >= shortest and len(set(value[:SAMPLE])) > 4 and not is_wordy(value)


def is_placeholder(value: bytes) -> bool:
    """Whether a value only stands for a secret: a reference, a hash, a public key, a mask or a sample."""
    if regex(_REFERENCE).match(value):
        return True
    if regex(rb"<[^<>!#$%&*+@^~]*").fullmatch(value) and not is_random(value, 12):
        return True  # the first word of a placeholder
    if variable := regex(rb"\\*\$([A-Za-z_][\w.]*)").match(value):
        name = variable[1]
        if (variable.end() == len(value) and (len(name) < 8 or name.isupper())) or is_wordy(value):
            return True
    return (
        is_sample(value)
        or regex(rb"\$\{(?:\{|\w+[}.:])").search(value) is not None
        or (b"{" in value and b"}" in value and is_wordy(value))
    )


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
    """Whether an unquoted value is a call, an attribute, an index or a type."""
    if regex(_ENDS_IN_NAME).fullmatch(value):
        return True
    if not (code := regex(_CODE).match(value)):
        return False
    if not (code[1].islower() or is_wordy(code[1]) or (code[1].istitle() and is_wordy(value))):
        return False
    rest = value[code.end() :]
    if wordiness(value) < (-20 if code[1].islower() else -12) and not regex(rb"[()\]]\Z|\(\)").search(value):
        return False  # a generated password whose first few letters happen to spell something
    if value[code.end() - 1] in b"([":
        return wordiness(value) > -12 or len(code[1]) > 3 or rest.startswith((b'"', b"'", b"\\"))
    return not any(map(is_random, regex(rb"[^\W_]{12,}").findall(rest))) and wordiness(value) > -24


def is_identifier(value: bytes) -> bool:
    """Whether an unquoted value could well be a variable. People end their secrets in digits, not names."""
    if regex(rb"_*[a-z]{2,}\d{0,3}(?:_[a-z]+\d{0,3})*_[a-z]{2,}").fullmatch(value):
        return wordiness(value) > -16
    return regex(rb"_*[A-Za-z]+_[A-Za-z_]+|_[A-Za-z]+").fullmatch(value) is not None and wordiness(value) > -4


def is_path(value: bytes) -> bool:
    path = rb"(?:[~.]{0,2}/|[A-Za-z]:\\|[\w.-]++/[\w.-]++/)[\w./\\@ -]*\Z"
    if regex(path).match(value):
        return is_wordy(value) or (b"." in value and value.count(b"/") > 1)
    return regex(rb"[\w./-]+\.(?:pem|key|json|txt|ya?ml|env|crt|p12|py)").fullmatch(value) is not None
