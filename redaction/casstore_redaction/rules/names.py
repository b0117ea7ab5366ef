"""Which names hold secrets, how the scan finds them, and which values are believable under them.

Such names are all over source code, and every hit takes the GIL. So the scan also asks for a value that a
variable would not be, unless the name or the syntax is telling in itself. Each expression that a name sets
off costs time too, which is why most alternatives share one. A hint may be loose; only `named` decides.
"""

from enum import Enum, auto
from functools import lru_cache

import msgspec

from ..spans import regex, unescaped
from .values import is_code, is_identifier, is_path, is_placeholder, is_random, is_wordy

PASSWORD, SECRET, AUTHORIZATION = RULES = ("password", "named-secret", "authorization")


PACKED_GAP = rb"[\xa4-\xbf\xd9\x1f]|\x00\x1f"
"""The header of a MessagePack string, raw or flattened."""
_CLOSING = rb"[\\\"'\]]* ?"
_BREAK = rb"(?:[\r\n]|\\+[nr])"
_LINE_NUMBER = rb"\d+(?:[\t\xe2]|\\+(?:t|u2192))"
_FILLER = (
    rb"(?:[^\w.\r\n]|[:(\[>]%b+|\\t|u2502|(?:is:?|was|to|or|As|str|[Ss]tring|[Kk]ey|\d:?) |provided:"
    rb"|for [^\s:]+:|[buN][\\\"']|None\]|(?:Some|SecretStr|String::from|aws\.String|byte|Field)\(|default="
    rb"|CDATA|%b)" % (_BREAK, _LINE_NUMBER)
)
_ODD_CASE = rb"[A-Z][a-z][A-Z]|[a-z][A-Z]{2}|[A-Z]{2}[a-z]"
_TELLING_VALUE = (
    rb"(?:[A-Za-z_.-]*\d[^\s\"',;()]{4}|[A-Za-z_.-]{4,}\d|[A-Za-z_-]*(?:%b)|[a-z]{16}|[A-Z]{16}"
    rb"|\w[^\s\"'\\]{0,10}(?:[!#$%%&*+/@^~|?]\w|\d[A-Za-z]|%b))" % (_ODD_CASE, _ODD_CASE)
)
_AFTER_NAME = (
    _FILLER + b"+" + _TELLING_VALUE,
    _CLOSING + rb"[:=]>? ?\\*[\"'][^\s\"']{20}",  # a long literal
    rb"=[\w-]{20}",
    rb": [|>]",  # a YAML block
    rb" \w+=\\*\"[^<>\n]*>[^\s<]",  # an element with attributes
    rb"(?:[^\w .]|\\[nrt])(?:[^\w.]|\\[nrt]|name>|key>|%b)*" % _LINE_NUMBER  # the rest of a pair
    + rb"(?:(?i:(?:parameter)?value)[\\\"]*[:=>]|default *=|content=|string>)",
    PACKED_GAP,
)
_VARIABLE = rb"(?:PASSWORD|_PASS|SECRET|TOKEN|API_KEY)"
_PLAIN_START = rb"[^\s\\\"'*$<{\[]"
"""Masks and references open otherwise, and a log may have one on every line."""


class Syntax(Enum):
    """How sure the surroundings make it that a value is a literal."""

    SETTING = auto()
    """An environment variable, a flag, a connection string: a literal unless it is a reference."""
    QUOTED = auto()
    """A string literal, though perhaps a label or another name."""
    BARE = auto()
    """Unquoted after `:` or `=`, so perhaps code or prose."""
    LOOSE = auto()
    """Merely the next word or argument."""


class Name(msgspec.Struct, frozen=True):
    rule: str
    sure: bool
    """False if the name also labels harmless things, so that only a long random value counts."""


def _words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_PASSWORDS = (b"password", b"passwd", b"passphrase", b"passcode", b"requirepass", b"masterauth")
_SHORT_PASSWORDS = _words("pass pwd pw storepass keypass dbpass pgpass smtppass sshpass rootpw bindpw psk")
_SECRETS = (b"secret", b"credential", b"credentials", b"apikey", b"authtoken", b"accesstoken")
_SECRET_KEYS = _words(
    "access api auth crypto decryption enc encrypt encryption fernet hmac jwt master preshared priv private "
    "secret sign signing"
)
_LIKELY_KEYS = _words(
    "account admin app application client consumer deploy developer ingest integration licence license "
    "recovery root server service session shared storage subscription tls unseal webhook write"
)
_VENDORS = _words(
    "algolia anthropic aws azure cloudflare cohere cursor datadog dd deepseek functions gemini google groq "
    "heroku mailgun mistral openai pinecone role sendgrid stripe together twilio wandb"
)
KEY_QUALIFIERS = _SECRET_KEYS | _LIKELY_KEYS | _VENDORS
_HARMLESS_KEYS = _words(
    "cache commit composite dedup dedupe foreign gpg group hash host idempotency index issue kms lock lookup "
    "message object partition pgp primary project pub public publishable range registry routing row s3 "
    "search shard site sort state translation unique"
)
_HARMLESS_TOKENS = _words(
    "bos cancel cancellation change continuation continue design end eos idempotency last lock marker mask "
    "next pad page pagination prev previous public request resume sep sequence start starting stop sync unk "
    "update"
)
_IDEMPOTENCY_TOKENS = (b"ClientToken", b"clientToken", b"--client-token")
_ABOUT_A_SECRET = _words("allow ask enable forgot has hide icon is label require show use")
NEUTRAL_ENDINGS = _words(
    "b base confirm confirmation data dev hex input key live new old plain prod production raw staging str "
    "string test text val value"
)
_HARMLESS_ENDINGS = _words(
    "account address algorithm arn at auth aud audience cache checksum command count digest dir email "
    "enabled encoder endpoint env expiration expires expiry field file fingerprint format hash hashed hasher "
    "header hint host id identifier ids issuer label len length limit location method mode model name names "
    "param path pattern policy prefix prompt provider pub public ref regex region salt scope scopes "
    "sha size sock store time timeout ttl type uid uri url user username uuid var version"
)
_NOT_PASSWORDS = (
    rb"(?i)\W*(?:(?:my|the|a|db|new|old|user|test|root|admin|wrong|bad|no)(?:[\W_]|%20)?)?"
    rb"(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key)\W*\Z|(?:pass(?:word)?|pwd?)\d\Z"
    rb"|(?:true|false|yes|no|on|off|none|null|nil|undefined|empty|unset|required|optional|hidden|masked"
    rb"|string|text|bytes|auto|default|prompt|stdin|enabled|disabled|include|omit|inherit|ask|value|foo"
    rb"|test(?:ing)?|bar|spam|baz|foobar|name|tiger|user|username|unknown|sensitive|anonymous@?"
    rb"|missing|present|absent|(?:in)?valid|(?:in)?correct|mismatch|pending|strong|secure|boolean|number"
    rb"|object|varchar|[bs]crypt|argon2\w*|sha\d+|plain(?:text)?|(?-i:[A-Z]?[a-z]{4,12}ed))\Z"
    rb"|(?:required|nullable|sometimes)\||0x[0-9a-f]{1,8}\Z|\d+:\d+\Z|\d{4}-\d\d-\d\d(?:T|\Z)"
    rb"|\([a-z]+\Z|\(?\.[*+][/)$]"  # a remark in brackets, or a pattern
)
_SENTENCE_WORD = (
    rb"(?i)\b(?:the|an?|is|are|be|to|of|for|in|at|or|and|if|else|not|no|must|your?|with|pass\w*|char\w*"
    rb"|min\w*|max\w*|step|error)\b"
)
_WORD_AND_NUMBER = rb"[A-Z]?[a-z]{6,}\d{2,4}[!?#*]?|[A-Z][a-z]{4,}\d{4}!?"
_NESTED_JSON = rb"[\[{](?:\s|\\+n)*\\*\""
_NOT_TOKENS = (
    rb"(?:[\d.:+TZ-]{1,32}|0x[0-9A-Fa-f]{1,40}|[0-9a-f]+\.\.[0-9a-f]+)\Z"
    rb"|(?:[v^~]|[\w-]+-)?\d+[.:]\d+\.\d|[a-z]+=[a-z]|HTTP/\d|[A-Z]{3,}(?:_[A-Z0-9]+){2,}\Z"
    rb"|\([a-z-]{4}|.*aws4_request|alias/"
    rb"|.*(?:\[A-Z|\[a-z|\[0-9|A-Za-z|\(\?|\\[wds][+*{])"
)


@lru_cache(maxsize=4096)
def classify_name(name: bytes) -> Name | None:
    """What a name such as `DB_PASSWORD`, `x-api-key` or `clientSecret` says about its value."""
    words = [word.lower() for word in regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]
    if words[:2] in ([b"next", b"public"], [b"expo", b"public"]):
        del words[:2]  # a build tool's prefix, which says where the value goes and not what it is
    if name == b"signingkey" or not {b"hashed", b"public", b"publishable"}.isdisjoint(words):
        return None  # git's signingkey names a key and does not hold one
    if len(words) > 1 and words[0] in _ABOUT_A_SECRET:
        return None
    for size in range(len(words), 0, -1):
        if found := _classify_words(words[:size], name):
            return found if NEUTRAL_ENDINGS.issuperset(words[size:]) else Name(found.rule, sure=False)
        if not _HARMLESS_ENDINGS.isdisjoint((words[size - 1], words[size - 1].removesuffix(b"s"))):
            break
    return None


def _classify_words(words: list[bytes], name: bytes) -> Name | None:
    last, before = words[-1], words[-2] if len(words) > 1 else b""
    if last.endswith(_PASSWORDS):
        return Name(PASSWORD, sure=True)
    if last in _SHORT_PASSWORDS:
        return Name(PASSWORD, sure=last != b"pass" or name.isupper() or before in (b"db", b"smtp", b"auth"))
    if last == b"authorization":
        return Name(AUTHORIZATION, sure=True)
    if last.endswith(_SECRETS):
        return Name(SECRET, sure=True)
    if last.endswith(b"token"):
        qualifier = last.removesuffix(b"token") or before
        is_harmless = (
            qualifier in _HARMLESS_TOKENS or words[0] == b"next" or name.endswith(_IDEMPOTENCY_TOKENS)
        )
        return None if is_harmless else Name(SECRET, sure=bool(qualifier))
    if last.endswith((b"key", b"keys")):
        qualifier = last.removesuffix(b"s").removesuffix(b"key") or before
        if qualifier in KEY_QUALIFIERS:
            return Name(SECRET, sure=last.endswith(b"key") and qualifier not in _LIKELY_KEYS)
        is_variable = name.isupper() and last == b"key" and (before or name == b"KEY")
        return Name(SECRET, sure=False) if is_variable and qualifier not in _HARMLESS_KEYS else None
    if last in (b"auth", b"bearer", b"jwt") or (last in (b"pat", b"salt") and before and name.isupper()):
        return Name(SECRET, sure=False)
    return None


def is_secret(value: bytes, name: Name, syntax: Syntax) -> bool:
    """Whether `value`, found under `name`, is a secret and not a mention of one."""
    if len(value) < 4 or (syntax is not Syntax.QUOTED and is_code(value)):
        return False
    if syntax is Syntax.BARE and is_identifier(value):
        return False
    if regex(rb"\\u|&(?:quot|lt|gt|amp|#\w+);").search(value):
        value = unescaped(value).text
        if syntax is not Syntax.QUOTED and (is_code(value) or regex(rb"[\"']").search(value)):
            return False  # the search through escapes reads it with its real quotes
    if is_placeholder(value) or is_path(value) or regex(_NESTED_JSON).match(value):
        return False
    if name.rule == PASSWORD and name.sure and syntax is not Syntax.LOOSE:
        return _is_password(value, syntax)
    if b" " in value or not value.isascii():
        return name.sure and all(is_random(word, 6) for word in value.split()) and value.isascii()
    if name.sure and syntax is Syntax.SETTING and regex(rb"[a-z]{12,}|\d{16,}").fullmatch(value):
        return True
    if regex(_NOT_TOKENS).match(value):
        return False
    if name.rule == PASSWORD and syntax is not Syntax.LOOSE and regex(_WORD_AND_NUMBER).fullmatch(value):
        return True
    if is_random(value, 8 if name.sure and (syntax is not Syntax.LOOSE or name.rule == PASSWORD) else 12):
        return syntax is not Syntax.LOOSE or _is_mixed(value, humps=1)
    # People choose secrets too, and those are wordy.
    is_literal = syntax is Syntax.SETTING or (syntax is Syntax.QUOTED and len(value) >= 12)
    return name.sure and is_literal and len(value) >= 8 and _is_mixed(value) and not value.isupper()


def _is_password(value: bytes, syntax: Syntax) -> bool:
    if regex(_NOT_PASSWORDS).match(value) or not regex(rb"[0-9A-Za-z\x80-\xff]").search(value):
        return False
    if syntax is Syntax.SETTING:
        return not (is_wordy(value) and regex(rb"[A-Z]+(?:_[A-Z]+)+|[a-z_]*_pass(?:word)?").fullmatch(value))
    if len(value) < (5 if syntax is Syntax.QUOTED and _is_mixed(value) else 6):
        return False
    words = value.split()
    if len(words) > 1:
        is_mangled = len(words) < 4 and regex(rb"[a-z][0-9@$][a-z]{2}|[a-z] \d+[a-z]\Z").search(value)
        has_random_word = any(is_random(word) and word.isascii() and _is_mixed(word, 1) for word in words)
        return bool(is_mangled) or has_random_word or _is_passphrase(value)
    if is_random(value) or regex(rb"[A-Za-z][!@#$%^&*+~?]+[A-Za-z0-9]").search(value):
        return value.isascii() or _is_mixed(value)
    is_variable = regex(rb"(?i)[a-z_.-]*(?:pass(?:word|wd)?|pwd?|arg|val|value|str|utf|int)_?\d{0,2}")
    if regex(rb"\d").search(value):
        return syntax is Syntax.QUOTED or not is_variable.fullmatch(value)
    is_label = regex(rb"(?i)pass|pwd|\A[A-Z_]+\Z(?-i:(?<![a-z]))|[:_.]|[\x80-\xff]|(?-i:\A[A-Z][a-z]+\Z)")
    return syntax is Syntax.QUOTED and len(value) >= 7 and not is_label.search(value)


def _is_passphrase(value: bytes) -> bool:
    """Four or more lower-case words, or some words and a number, that do not make a sentence."""
    phrase = regex(rb"[a-z]+(?: [a-z]+){3,}|(?:[A-Za-z]++ ){2,}+\d{2,4}[!?]?|[A-Z][a-z]+ \d{4}!?")
    return bool(phrase.fullmatch(value)) and not regex(_SENTENCE_WORD).search(value)


def _is_mixed(value: bytes, humps: int = 3) -> bool:
    """Letters with digits, or capitals scattered among small letters."""
    if regex(rb"\d").search(value):
        return regex(rb"[A-Za-z]").search(value) is not None
    return len(regex(rb"[a-z][A-Z]").findall(value)) >= humps and not is_wordy(value)


_NAME = (
    rb"(?:(?i:password|passwd|passphrase|passcode|(?:[_.-]|store|key|require)pass|_pw|rootpw|bindpw"
    rb"|masterauth|secret|token|credentials?|authorization|(?:%b)[_. -]?keys?)|KEY|_PAT|_SALT)"
    rb"(?:(?:_[A-Z0-9]+)+|(?i:[_-]?(?:%b))|\d)?"
) % (b"|".join(sorted(KEY_QUALIFIERS)), b"|".join(sorted(NEUTRAL_ENDINGS)))

HINTS = (
    _NAME + b"(?:%b)" % b"|".join(_AFTER_NAME),
    # These are words of their own too, so a sign must follow at once.
    rb"(?i:pass|pwd?|psk|auth|jwt|bearer)(?:[:=>\"'\\\x1f]| [:=])" + _FILLER + b"*" + _TELLING_VALUE,
    # People choose passwords, so any literal may be one.
    rb"(?i:password|passwd|passphrase|pwd|_pass|psk)%b" % _CLOSING
    + rb"(?:(?:[:=>]+ *[\\\"']+|[=>])%b[^\n\\\"']{3}|[:=] %b[ -~]{6})" % (_PLAIN_START, _PLAIN_START),
    # A variable with any value, or as the name in a pair whose value is not the next thing.
    _VARIABLE
    + rb"(?:(?:[A-Z0-9_]*=|: )[\\\"']*%b[^\s]{3}" % _PLAIN_START
    + rb"|\\*\"(?:, *\\*\"[a-z]+[A-Z]| *\}|,?%b))" % _BREAK,
    # A flag, whose value may be the next item of a list.
    rb"-(?i:password|secret|token|key)(?: [^\s-]|(?:\\*\",)?%b+ +[\\\"-])" % _BREAK,
    rb"(?i:authorization)%b[:=,][\\\"'\[ ]*\w+ [^\s{$\"']{8}" % _CLOSING,
    rb"(?i:name=\\*\"password)\\*\"" + _BREAK,  # a part of a form
)
