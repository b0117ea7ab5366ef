"""What the scan looks for on behalf of the rules that go by names. A hint may be loose, and never decides.

Such names are all over source code, and every hit takes the GIL. So a hint also asks for a value that a
variable would not be, unless the name or the syntax is telling in itself. Each expression that a common word
sets off costs time as well, and thrice as much once it is too large for Hyperscan to make a DFA of it.
Rare forms are therefore found by their own marks, without the name.
"""

from ..scanner import exactly
from ..spans import either
from . import vocabulary
from .names import FOREIGN, PACKED_GAP, any_of

_BREAK = rb"(?:[\r\n]|\\+[nr])"
_LINE_NUMBER = rb"\d+(?:[\t\xe2]|\\+(?:t|u2192))"
_CLOSING = rb"[\\\"'\]]* ?"
_FILLER = b"(?:%b)+" % either(
    rb"[^\w.\r\n\x1b;/,()-]|[ \n+<]-|\.=|\\t|\) ",
    rb"[,()] ?[bu@]?[\\\"']|[buN][\\\"']",
    rb"(?:is|was|to|or|As|str|[Ss]tring|\d):? ",
    rb"[:(\[>]%b+-?|%b" % (_BREAK, _LINE_NUMBER),
)
"""What may stand between a name and its value."""
# What generated values have and names seldom do: a digit among letters, an odd change of case, or a symbol.
_ODDITY = b"(?:%b)" % either(
    rb"[A-Za-z]\d[^.(_,;) ]|\d[A-Za-z\d][^(]",
    rb"[A-Z][a-z][A-Z]|[a-z][A-Z]{2}|[A-Z]{2}[a-z][A-Z\d]",
    rb"\w[!#$%&*+@^~|?]\w|/[A-Z\d]\w*/",
)
_SWITCH = rb"(?:[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]{2}|[A-Z][a-z][A-Z])"
_LEAD = rb"[A-Za-z_+=~!#$%&*@^|?-]*"
"""A value up to its first oddity. With digits in this, a hint would hit again at each later one."""
_TELLING = rb"(?:(?:%b\d[_-])?%b(?:/%b)?%b|\w+:\d*[A-Za-z+/]*%b)" % (_LEAD, _LEAD, _LEAD, _ODDITY, _SWITCH)
"""The start of a value, up to something that names seldom have."""
_PLAIN_START = rb"[^\s\\\"'*$<{\[]"
"""Masks and references open otherwise, and a log may have one on every line."""

_PAIR = (
    rb"(?:[\"'<,\r\n]|\\+[nr\"])(?:[^A-Za-z_.]|\\[nrtu]|name>|key>)*"
    rb"(?:(?:Parameter)?[Vv]alue[\\\"]*[:=>]|default *=|content=|string>)"
)
_BLOCK = rb": [|>]"

_NAME = b"(?:KEY|(?i:%b))" % either(
    b"password|passwd|passphrase|passcode|secret|token|credentials?|authorization|_pass",
    b"[a-df-z0-9]_key|[a-gi-z]e_key|[a-z0-9. -]key|[ist]_keys|[ist]keys",  # not "key" alone, nor cache_key
)
_ENDING = any_of(vocabulary.NEUTRAL_ENDINGS - {b"key", b"b"} | {b"b64", b"base64"})
_SHORT_NAME = rb"(?:(?i:pass|pwd?|psk|auth|jwt|bearer|_pat)|_SALT)"
_VARIABLE = rb"(?:PASSWORD|_PASS|SECRET|TOKEN|API_KEY)"

BESIDE = (
    _NAME + rb"(?:(?:_[A-Z0-9]+)+|\d)?(?:%b)" % either(_FILLER + _TELLING, _PAIR, _BLOCK, PACKED_GAP),
    rb"(?i:(?:word|secret|token|key)[_-]?%b)%b[:=>][^\w.\r\n]*%b" % (_ENDING, _CLOSING, _TELLING),
    # These are words of their own too, so a sign must follow at once.
    _SHORT_NAME + rb"(?:[:=>\"'\\\x1f]| [:=])[^\w.\r\n]*" + _TELLING,
    rb"(?i:(?:[_.-]|store|key|require)pass|_pw|rootpw|bindpw|masterauth)[ \t]+[\\\"']*" + _TELLING,
    # People choose passwords, so any literal may be one. A generated one may open with anything.
    rb"(?i:password|passwd|passphrase|pwd?|_pass|psk)%b" % _CLOSING
    + rb"(?:(?:[:=>]+ *[\\\"']+|[=>])%b[^\n\\\"']{3}|[:=] %b[^\n;,(.]{6}" % (_PLAIN_START, _PLAIN_START)
    + rb"|[:=] ?[^\s]*[!#%&*+;<>?@^|~\[][^\s]*[A-Za-z\d])",
    rb"(?i:secret|secret_key|_salt)%b[:=] ?[\\\"']*[^\s\"']*[()\[\]{}<>,;][^\s\"']*%b" % (_CLOSING, _ODDITY),
    # A variable with any value, or as the name in a pair whose value is not the next thing
    _VARIABLE
    + rb"(?:(?:[A-Z0-9_]*=|: )[\\\"']*%b[^\s]{3}" % _PLAIN_START
    + rb"|\\*\"(?:, *\\*\"[a-z]+[A-Z]| *\}|,?%b))" % _BREAK,
    rb"(?:[Pp]assword|Secret|Token|Key) \w+=\\*\"[^<>\n]*>[^\s<]",  # an element with attributes
    # A flag, whose value may be the next item of a list
    rb"--(?:[a-z]+-)*(?:password|secret|token|key)(?: [^\s-]|(?:\\*\",)?%b+ +[\\\"-])" % _BREAK,
    rb"(?i:authorization)%b[:=,][\\\"'\[ ]*\w+ [^\s{$\"']{8}" % _CLOSING,
    rb"(?i:name=\\*\"password)\\*\"" + _BREAK,  # a part of a form
    # Marks that may stand just before a value
    rb"(?:(?:Some|SecretStr|SecretBytes|::from|\.String|\]byte|Buffer\.from|Field)\(|default=)\\*[\"']"
    + _TELLING,
    rb"(?:CDATA\[|None\]: |provided: |u2502 +|assword for [^\s:]+: |: [!&][\w!-]+ )" + _TELLING,
    rb"-\]\{\+",
)
"""A name with its value beside it."""

IS_THE = rb"(?: is| as| was| be| for|'s) (?:the|my|our|your) "
_SPOKEN = b"(?i:%b)" % either(
    b"password|passphrase|passcode| pass|pwd?|secret|token| key",
    b"creds|credentials|log ?in|sign in|ssh in| bearer ",
)
_NOISY = rb"[\\\"'`]*(?:[\w-]*[:/=_-])?\d*[A-Za-z+~]*(?:%b)" % either(
    _SWITCH + rb"\d*[A-Za-z_+/-]*" + _SWITCH,
    rb"\w[!#$%&*?@^]+\w|[A-Za-z]\d+[A-Za-z]*[!#$%&*?@^]",
)
"""More telling still, since prose is full of words such as "OAuth2"."""
_BELOW = rb"%b+ *%b[^\s\\]*(?:%b|\\*\"|\z)" % (_BREAK, _NOISY, _BREAK)
_IN_SENTENCE = either(
    rb"(?:'s|[:,.?])?(?: [^\s=(;{]+| \([a-z ]+\):?)* " + _NOISY,
    rb" ?[\xe3-\xef]",  # Chinese, Japanese, Korean, or their punctuation
    rb" (?:is|->) (?:[^\s]*[!#$%&*+;<>?@^|~\[{]|[A-Za-z]+\d|\\*[\"'])",
    rb"(?:[ ,][a-z ,'()-]*)?[:.] *" + _BELOW,
)

NEARBY = (
    b"%b(?:%b)" % (_SPOKEN, _IN_SENTENCE),
    IS_THE + rb"(?:\w+ ){0,2}(?i:password|passphrase)",
    rb"(?i) (?:is|as) (?:the|my|our) (?:api |new |access )?(?:pw|secret|token|key)(?:[^a-z_]|\z)",
    rb" is (?:my|our) \w+ key",
    rb"[a-z] key = " + _NOISY,
    rb"(?:(?:admin|root)(?::| / )|(?: account|[Uu]sername:?)(?: [^\s=(;{]+)* )[\w:/-]*\w[!#$%&*?@^]",
    rb"(?:\$ [a-z]|cat |printenv |echo \\*\"?\$|base64 -)(?:[^\n\\]|\\[^n])*" + _BELOW,
)
"""A name with a telling word in its sentence, or on the line below."""

IN_ANOTHER_LANGUAGE = tuple(b"(?i)" + exactly(name) for name in sorted(FOREIGN))
"""These names are rare enough to need no value."""
