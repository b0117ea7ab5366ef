"""Secrets known by where they stand: in a URL, a header, a statement or a file, or around a fixed mark."""

import binascii

from ..spans import regex
from . import vocabulary
from .names import A_PASSWORD, LIKELY_TOKEN, SECRET, any_of
from .positions import SecretPosition, is_password
from .values import Syntax, is_random, is_sample, is_secret


def _is_unusual_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.BARE) and not value.isdigit()


def _is_typed_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.QUOTED)


def _is_url_password(value: bytes) -> bool:
    has_port_and_path = regex(rb"\d{1,5}[/?#]").match(value)
    is_path = b"/" in value and not is_random(value) and not regex(rb"[!#$^*@].*/").search(value)
    return not has_port_and_path and not is_path and is_password(value)


def _is_url_token(value: bytes) -> bool:
    """`key` and `code` name too much to trust, except in a URL and before one long random word."""
    return is_secret(value, LIKELY_TOKEN, Syntax.LOOSE) and value.count(b"/") + value.count(b"%2F") < 2


def _is_client_key(value: bytes) -> bool:
    return is_secret(value, LIKELY_TOKEN, Syntax.NEARBY)


def _is_mixed_token(value: bytes) -> bool:
    return not (value.islower() or value.isupper()) and is_random(value) and not is_sample(value)


def _is_login(value: bytes) -> bool:
    """Whether a value is `user:password` in base64."""
    try:
        login = regex(rb"[!-9;-~]*:([ -~]+)\n?").fullmatch(binascii.a2b_base64(value + b"=="))
    except binascii.Error:
        return False
    return login is not None and is_password(login[1])


_USER_PART = rb"://[^\s@\"/]*(?::[^\s@\"]*)?@"
_HOST_AND_PATH = (
    rb"(?:[a-z\d_-]*|[A-Z_-]+|[A-Z]?[a-z]+\d*|[\w-]+[.,][\w.,:-]+|\[[\da-f:]+\]|\$\w+|[^\s@/]*[}>]|%\w*)"
    rb"(?::[\w${}]+)?/"
)
"""What follows the `@` that ends a password. A path may hold another."""
_Q = rb"\\*+[\"']"
_LITERAL = (
    rb"(?:\\*+'((?:[^'\"\\\n]|''|\\++(?![n'])|\"(?![,}])){1,256}+)\\*+'"
    rb"|\\*+\"((?:[^\"\\\n]|\"\"(?=\w)){1,256}+)\\*+\")"
)
"""A string in either kind of quotes, which it may hold doubled."""
_FIELD = "(?i:pass(?:word|wort|wd|phrase|code)?|pwd|contraseña|senha|mot de passe|密码|パスワード)".encode()
_TO_TYPING = (
    rb"(?:(?:[_-](?:field|input))?[\\\"'\]/i]++[^\n;.]{0,40}?|_?(?i:field|input|box))"
    rb"(?:\.(?:clear|click|first)\(\))*"
)
_TYPING = rb"(?:\.(?:fill|type|send_?[kK]eys|SendKeys|setValue|pressSequentially|set)\(|with: )"
_TYPED = rb"\"(?:text|value)\\*\": ?"
_CLIENT = rb"(?:Client|Api|API|Sdk|SDK|AI|(?i:%b))(?:\.new|::new)?" % any_of(vocabulary.SERVICES)
_BEFORE_CLASS = rb"(?:new|(?i:client|api|sdk) :?=) "
_ANY_CLASS = rb"(?:\w+\.)*+(?!\w*?(?=[A-Z])(?i:%b)(?![a-z]))[A-Z]\w*+" % any_of(
    vocabulary.VALUE_TYPES | vocabulary.IDENTIFIERS | vocabulary.HARMLESS_KEYS
)
"""A class that may be a client, since its name is not that of a value, such as `BigInteger` or `ObjectId`."""
_ONLY_ARGUMENT = rb"\(%b(%%b)%b(?:\)|, ?(?!.{0,24}(?i:token|secret|key))(?:\{|\w+[=:]))" % (_Q, _Q)
"""Options may follow it. If one of them is the secret, the argument is an account's id."""
_CELL_GAP = rb"(?: {2,}+|(?:\t|\\++t)++)"
_WORD_START = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=\[[mK])|(?<=[0-9]m)|(?<=%[0-9][0-9A-F]))"
_LINE_START = rb"(?:(?<![^\n\t\"\0\x1f])|(?<=\\n))"

POSITIONS = (
    # URLs
    SecretPosition(
        "url-password",
        (_USER_PART,),
        rb"://(?![^\s:/]*(?:[$}]|host)[^\s:/]*:\d{2,5}@)"  # a port, and sed's delimiter
        rb"([^\s:/\"'<>\[]{0,128}+):(?!\1@|[a-z%20]+@(?:www\.)?example\.|\d{2,5}@g\b)"
        rb"((?:[^\s\"'\\@]|\\++(?![nrt\"])){0,256}+"
        rb"(?:@(?!" + _HOST_AND_PATH + rb")(?:(?![,;][a-z_.]{3,}[=:@]|://)[^\s\"'\\@]){0,64}+(?=@)){0,4})"
        rb"@[\w\[${<%/]",
        400,
        _is_url_password,
    ),
    SecretPosition(
        "url-password",
        (_USER_PART,),
        rb"://([\w-]{20,200})(?::|:x-oauth-basic)?@(?![\w.-]*sentry)",
        220,
    ),
    SecretPosition(
        "url-password",
        (rb"@tcp\(", rb"@unix\("),
        rb"[\w-]:([^\s\"':]{1,128})@(?:tcp|unix)\(",
        140,
        is_password,
    ),
    SecretPosition(
        "url-password",
        (rb"jdbc:oracle:", rb"sqlplus "),
        rb"(?:jdbc:oracle:\w+:|sqlplus (?:-\w+ )*)\w+/([^\s\"'@]{1,128})@",
        12,
        is_password,
    ),
    SecretPosition(
        "signed-url",
        (rb"Signature=", rb"[?&;]sig=", rb"u0026sig=", rb"-signature="),
        rb"(?:(?:[?&;]|u0026)(?:(?i:X-(?:Amz|Goog)-Signature)|Signature|sig)|, ?Signature)="
        rb"((?:[\w%+/=~-]|\\+/){20,}+)",
        24,
    ),
    SecretPosition(
        SECRET,
        (rb"[?&]key=[\w-]{24}", rb"[?&]code=[\w%.~/-]{24}", rb"(?i)[?&]appid=[0-9a-f]{24}"),
        rb"[?&](?:key|code|(?i:appid))=([\w%.~/-]{24,}+=*)",
        31,
        _is_url_token,
    ),
    SecretPosition("cookie", (rb";jsessionid=", rb"[?&]PHPSESSID="), rb"(?:id|ID)=([\w.-]{16,}+)", 3),
    SecretPosition(
        "slack-webhook",
        (rb"hooks\.slack\.com/",),
        rb"hooks\.slack\.com/(?:services|workflows|triggers)/(?:\w+/){1,3}(\w{16,}+)",
        16,
    ),
    SecretPosition("discord-webhook", (rb"/webhooks/",), rb"/webhooks/\d{15,22}/([\w-]{40,}+)", 10),
    SecretPosition("teams-webhook", (rb"/IncomingWebhook/",), rb"/IncomingWebhook/(\w{32}/[\w/-]{36,}+)", 17),
    # HTTP
    SecretPosition(
        "authorization",
        (rb"(?i)bearer [\w~+/|.\\-]{16}",),
        rb"(?i:bearer) ((?:[\w~+/|-]|\.(?=[\w-])|\\+/){16,}+=*)",
        23,
    ),
    SecretPosition("authorization", (rb"Basic [\w+/]{12}",), rb"Basic ([\w+/]{12,1024}+=*)", 18, _is_login),
    SecretPosition(
        "authorization",
        (rb"oauth_signature=", rb', ?response=\\*"[0-9a-f]{8}'),
        rb"(?:oauth_signature|response)=(?:%b)?([\w%%+/=-]{20,}+)" % _Q,
        28,
    ),
    # Statements, calls and password files
    SecretPosition(
        "password",
        (
            rb"(?i)identified by ",
            rb"IDENTIFIED WITH",
            rb"(?i)password '",
            rb"(?i)password\('",
            rb"(?i)password \\",
        ),
        rb"(?:(?:IDENTIFIED|(?<=['\"`] )identified|(?i:user \S+ identified)) (?i:(?:with \w+ )?by) "
        rb"|(?i:(?:(?:with|encrypted|login|user \S+|role \S+) |= ?)password[ (](?=\\*')))"
        rb"(?:%b|(\w*\d[\w#$]*+))" % _LITERAL,
        80,
        is_password,
    ),
    SecretPosition(
        "password",
        (rb"(?i)set password for ",),
        rb"(?i:set password for) \S+ = %b" % _LITERAL,
        17,
        is_password,
    ),
    SecretPosition(
        "password",
        (rb"getConnection\(",),
        rb"getConnection\([^(),\n]{1,200},[^(),\n]{1,100}, ?%b([^\"'\\\n]{1,256})%b" % (_Q, _Q),
        14,
        _is_unusual_password,
    ),
    SecretPosition(
        SECRET,
        (rb"jwt\.sign\(", rb"jwt\.verify\(", rb"jwt\.encode\(", rb"jwt\.decode\("),
        rb"\((?:\{[^{}\n]{0,200}\}|\w+), ?%b([^\"'\\\n]{8,256})%b" % (_Q, _Q),
        1,
    ),
    SecretPosition(
        SECRET,
        (_CLIENT + rb"\(\\*[\"'][\w-]{20}",),
        _CLIENT + _ONLY_ARGUMENT % rb"[\w-]{20,200}+",
        48,
        _is_client_key,
    ),
    SecretPosition(
        SECRET,
        (_BEFORE_CLASS + rb"[\w.]+\(\\*[\"'][0-9A-Za-z]{20}",),
        _BEFORE_CLASS + _ANY_CLASS + _ONLY_ARGUMENT % rb"[0-9A-Za-z]{20,200}+",
        96,
        _is_client_key,
    ),
    SecretPosition(
        "password",
        (rb"> (?i:auth) ",),
        rb"\d\]?> (?i:auth) (?:\w+ )?([^\s\"\\]{1,256}+)(?! )",
        9,
        is_password,
    ),
    SecretPosition(
        "password", (rb"snmp-server community ",), rb"community ([^\s\"\\]{1,256}+)", 10, _is_unusual_password
    ),
    SecretPosition(
        "password",
        (rb"auth=\(", rb"BasicAuth\(", rb"DigestAuth\(", rb"\.login\(", rb"NetworkCredential\("),
        rb"(?:auth=|Auth|\.login|Credential)\([^(),\n]{1,100}, ?%b([^\"'\\\n]{1,256})%b" % (_Q, _Q),
        11,
        _is_unusual_password,
    ),
    SecretPosition(
        "password",
        (rb":5432:", rb":6432:", rb":5433:", rb":\*:"),
        _LINE_START + rb"(?!arn:)[\w.*/-]{1,128}:(?:\d{4,5}|\*):(?!\d+:)[\w*-]{1,64}:[\w.@*-]{1,64}:"
        rb"([^\s\"\\]{1,256}+)(?![ \t])",
        140,
        is_password,
    ),
    SecretPosition(
        "password",
        (rb"machine [^\s]+(?:\W|\\[nrt])+login ", rb"default login "),
        rb"(?:machine \S+?|default)(?:\s|\\+[nrt])+login [^\s\\]+(?:\s|\\+[nrt])+"
        rb"password ([^\s\"\\]{1,256}+)",
        200,
        is_password,
    ),
    # A browser that is made to type into a password field
    SecretPosition(
        "password",
        (_TYPING + rb"\\*[\"']",),
        _FIELD + _TO_TYPING + _TYPING + _LITERAL,
        90,
        _is_typed_password,
    ),
    SecretPosition(
        "password",
        (rb"(?:fill|type|Text|text)\([^\n,]*%b[\\\"'\]/i)]+, ?[\\\"']" % _FIELD,),
        rb"%b[\\\"'\]/i)]++, ?%b" % (_FIELD, _LITERAL),
        30,
        _is_typed_password,
    ),
    SecretPosition(
        "password",
        (
            rb"\"(?:element|selector|label|field|name|locator|target)\\*\": ?\\*\"[^\n,]*%b[^{}]*%b"
            % (_FIELD, _TYPED),
        ),
        rb"\"(?:element|selector|label|field|name|locator|target)\\*\": ?\\*\"[^\n,]{0,60}?(?<![A-Za-z])%b"
        rb"(?: (?:field|input|box|text ?box))*[\\\"'\]]*\"(?:(?!\"(?:name|element))[^{}]){0,120}?%b%b"
        % (_FIELD, _TYPED, _LITERAL),
        240,
        _is_typed_password,
    ),
    SecretPosition(
        "password",
        (rb"\"(?:element|selector)\\*\": ?\\*\"[^\n,]*%b" % _FIELD,),
        rb"%b%b(?=, ?(?:[^{},]{1,40}, ?)?\\*\"(?:element|selector)\\*\": ?\\*\"[^\n,]{0,60}?%b)[^{}]{0,160}"
        % (_TYPED, _LITERAL, _FIELD),
        240,
        _is_typed_password,
    ),
    SecretPosition(
        "password",
        (rb"textbox \\*\"[\w ]*%b" % _FIELD,),
        rb"%b[ *:]*\\*\"(?: \[[\w=]+\])*: ([^\s\"\\]{1,256}+)" % _FIELD,
        12,
        _is_typed_password,
    ),
    SecretPosition(
        "password",
        (rb"Input Password[ \t\\]", rb"Fill Secret[ \t\\]", rb"Type Secret[ \t\\]"),  # Robot Framework
        rb"(?:Password|Secret)%b(?:[^\s\\]| (?! )|\\++\")++%b([^\s\"\\]{1,256}+)" % (_CELL_GAP, _CELL_GAP),
        9,
        _is_typed_password,
    ),
    # Values that a cloud tool labels as sensitive
    SecretPosition(
        SECRET,
        (rb'"SecureString', rb'"sensitive'),
        rb"(?:SecureString\\*\"|sensitive\\*\": ?true)[^{}]{0,80}?\"[Vv]alue\\*\": ?\\*\"([^\"\\]{1,4000})",
        12,
        is_password,
    ),
    SecretPosition(
        SECRET,
        (rb"primaryKey", rb"secondaryKey", rb'"keyName'),
        rb"(?:aryKey|keyName[^{}]{1,80}?value)\\*\": ?\\*\"([0-9A-Za-z+/]{43}(?:=|[0-9A-Za-z+/]{43}==))",
        7,
    ),
    SecretPosition(
        "password", (rb"password is generated",), rb"generated for \S+: ([^\s\"\\]{8,64})", 9, is_password
    ),
    # Secrets that have no mark of their own, beside an identifier that has
    SecretPosition(
        "aws-secret-key",
        (rb"AKIA", rb"ASIA"),
        rb"A[KS]IA[0-9A-Z]{16}(?![0-9A-Za-z])(?s:.{1,120}?)"
        rb"(?:(?<![0-9A-Za-z+/\\])|(?<=\\[nt]))([0-9A-Za-z+/]{40})(?![0-9A-Za-z+/=])",
        4,
        _is_mixed_token,
        is_format=True,
    ),
    SecretPosition(
        "alibaba-secret",
        (rb"LTAI",),
        rb"LTAI\w{12,21}\b(?s:.{1,80}?)\b([0-9A-Za-z]{30})\b",
        4,
        _is_mixed_token,
        is_format=True,
    ),
    # Tokens with no mark that could open or anchor a format
    SecretPosition(
        "discord",
        # A dot alone would set the scan off all along a test runner's progress line.
        tuple(rb"[\w-]{23}\.[\w-]{5}%b\.[\w-]{8}" % last for last in (rb"[A-Za-z_]", rb"\d", b"-")),
        _WORD_START + rb"([MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}+)",
        44,
        _is_mixed_token,
        is_format=True,
    ),
    SecretPosition(
        "mailchimp", (rb"-us\d",), _WORD_START + rb"([0-9a-f]{32}-us\d\d?)(?![\w-])", 36, is_format=True
    ),
)
