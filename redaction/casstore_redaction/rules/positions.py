"""Secrets known by where they stand: in a URL, a header, a statement, a call or a file, or after a flag."""

import binascii
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from ..spans import BY_FORMAT, BY_POSITION, Span, Trigger, regex
from . import vocabulary
from .literals import wrapped_end
from .names import A_PASSWORD, LIKELY_TOKEN, PASSWORD, SECRET, any_of
from .tokens import is_inside_blob
from .values import Syntax, is_placeholder, is_random, is_sample, is_secret


def _is_token(value: bytes) -> bool:
    return is_random(value) and not is_placeholder(value)


class Position(msgspec.Struct, frozen=True):
    rule: str
    triggers: tuple[bytes, ...]
    pattern: bytes
    """Must reach the end of a trigger. The last group to match is the secret."""
    back: int
    """How far before the end of a trigger the pattern may start."""
    check: Callable[[bytes], bool] = _is_token
    is_format: bool = False
    """The secret is known by its own shape, which could occur by chance in base64 data."""


def triggers() -> Iterator[Trigger]:
    for position in POSITIONS:
        yield from (Trigger(expression, partial(_confirm, position)) for expression in position.triggers)


def _confirm(position: Position, text: bytes, hit: int) -> Iterator[Span]:
    at = max(0, hit - position.back)
    # The lazy lead bounds where a match may start, which `search` cannot do without bounding its end too.
    pattern = regex(rb"(?s:.{0,%d}?)(?:%b)" % (position.back, position.pattern))
    while at < hit and (found := pattern.match(text, at, hit + 4096)):
        at = found.end()
        start, end = found.span(found.lastindex or 0)
        if at < hit or not position.check(text[start:end]):
            continue
        if not position.is_format:
            yield Span(start, wrapped_end(text, start, end), position.rule, BY_POSITION)
        elif not is_inside_blob(text, start, end, weak=True):
            yield Span(start, end, position.rule, BY_FORMAT)


# What a value in each kind of position must look like


def _is_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.SETTING)


def _is_unusual_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.BARE) and not value.isdigit()


def _is_typed_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.QUOTED)


def _is_url_password(value: bytes) -> bool:
    has_port_and_path = regex(rb"\d{1,5}[/?#]").match(value)
    is_path = b"/" in value and not is_random(value) and not regex(rb"[!#$^*@].*/").search(value)
    return not has_port_and_path and not is_path and _is_password(value)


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
    return login is not None and _is_password(login[1])


# Command lines

_OPTIONAL_QUOTE = rb"(?:\\*+[\"'])?"
_ARGUMENT = rb"(?:\\*+\"([^\"\\\n]{1,256})\\*+\"|\\*+'((?:[^'\"\\\n]|''){1,256})\\*+'|([^\s\"'\\;|]{1,256}+))"
_WORD = rb"([^\s\"'\\]{1,256}+)"
_SAME_COMMAND = rb"(?>[^\n|;\\]|\\++(?![nr])(?:\r?\n)?|\\{3,}+(?:r\\++)?n){0,200}?"
"""Anything up to the end of a command, which a backslash before a line break puts off."""

_SHORT_P = rb" -p +(?!-[a-z-])" + _ARGUMENT

_FLAGS = {
    b"mysql mysqldump mysqladmin mariadb mariadb-dump 7z 7za unrar": rb" -p(?! )" + _ARGUMENT,
    b"sshpass": rb" -p *" + _ARGUMENT,
    b"docker+login podman+login registry+login az+login oc+login cf+login": _SHORT_P,
    b"mongo mongosh mongodump mongorestore twine+upload": _SHORT_P,
    b"redis-cli valkey-cli": rb" -a +" + _ARGUMENT,
    b"sqlcmd bcp (?:^|[^g])zip mosquitto_pub mosquitto_sub ipmitool": rb" -P +" + _ARGUMENT,
    b"ldapsearch ldapadd ldapmodify": rb" -w +(?!-)" + _ARGUMENT,
    b"ssh-keygen": rb" -[NP] +" + _ARGUMENT,
    b"openssl+enc nuget+push": rb" -k +" + _ARGUMENT,
    b"openssl": rb" -pass(?:in|out|word)? pass:" + _WORD,
    b"smbclient rpcclient": rb" -U ?%b[^\s%%]+%%%b" % (_OPTIONAL_QUOTE, _WORD),
    b"htpasswd": rb" -[a-zA-Z]*b[a-zA-Z]*(?: [^\s\\]+){1,2}? (?![^\s\\\"]++ [^\s|>&])" + _ARGUMENT,
    b"net+user": rb"(?: /\w+)* [^\s/]+ (?![/*])" + _ARGUMENT,
    b"useradd usermod": _SHORT_P,
    b"wifi+connect": rb" password " + _ARGUMENT,
    b"lftp": rb" -u [^\s,]+," + _WORD,
    b"rabbitmqctl": rb" (?:add_user|change_password) \S+ " + _ARGUMENT,
    b"gh+secret+set": rb" (?:-b|--body)[ =]" + _ARGUMENT,
    b"ConvertTo-SecureString": rb" (?=\\*[\"'])" + _ARGUMENT,
}
"""Expressions for programs, with + for a space, and what leads up to their password."""


def _flag(programs: bytes, flag: bytes) -> Position:
    names = [name.replace(b"+", b" ") for name in programs.split()]
    pattern = rb"(?:%b)(?= )%b%b" % (b"|".join(names), _SAME_COMMAND, flag)
    return Position(
        PASSWORD, tuple(name + b" " for name in names), pattern, max(map(len, names)) + 1, _is_password
    )


_IN_COMMANDS = (
    *(_flag(programs, flag) for programs, flag in _FLAGS.items()),
    Position(SECRET, (rb"wandb login ", rb"vault login ", rb"cargo login "), rb"login ([\w.]{20,}+)", 6),
    # These programs are too common to be triggers themselves.
    Position(
        PASSWORD,
        (rb" -u ?[^\s:]+:", rb"curl -[sSLfkiv]+u [^\s:]+:", rb"-user[ =][^\s:]+:"),
        rb"(?:curl|wget|http)(?= )%b (?:-[sSLfkiv]*u ?|--(?:proxy-)?user[ =])%b"
        rb"(?:[^\s:\"']{1,128}:%b|([\w-]{16,128}):)" % (_SAME_COMMAND, _OPTIONAL_QUOTE, _WORD),
        340,
        _is_password,
    ),
    Position(
        PASSWORD,
        (rb"chpasswd", rb"passwd --stdin", rb"--password-stdin", rb"sudo -S"),
        rb"echo (?:-n )?%b(?:\w+:)?([^\s\"'\\|]{1,256})%b *" % (_OPTIONAL_QUOTE, _OPTIONAL_QUOTE)
        + rb"\|[^\n|]{0,120}?(?:chpasswd|passwd --stdin|--password-stdin|sudo -S)",
        300,
        _is_password,
    ),
)

# Everything else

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
_CLIENT_ENDING = rb"(?:Client|Service|Api|API|Sdk|SDK|AI|(?i:%b))(?:\.new|::new)?" % any_of(
    vocabulary.SERVICES
)
_CLIENT = rb"(?:\b(?!(?<=\\)n)|(?<=\\n))(?!(?i:%b)[A-Z_])\w{0,40}?%b" % (
    any_of(vocabulary.LOOKUPS),
    _CLIENT_ENDING,
)
"""A client's class, or a function that makes one. One such as `getClient` takes an id."""
_BEFORE_CLASS = rb"(?:new|(?i:client|api|sdk) :?=) "
_VALUE_WORD = any_of(vocabulary.VALUE_TYPES | vocabulary.IDENTIFIERS | vocabulary.HARMLESS_KEYS)
_ANY_CLASS = rb"(?:\w+\.)*+(?!\w*?(?=[A-Z])(?i:%b)(?![a-z]))[A-Z]\w*+" % _VALUE_WORD
"""A class that may be a client, since its name is not that of a value, such as `BigInteger` or `ObjectId`."""
_SPACE = rb"(?:[ \t\r\n]|\\+[nrt])*"
_CALL = rb"\(%b\\*[\"'`]" % _SPACE
_CALL_END = rb"\\*[\"'`](?:,?%b\)|,%b(?!.{0,24}(?i:token|secret|key))(?:\{|\w+[=:]))" % (_SPACE, _SPACE)
"""Options may follow a client's key. If one of them is the secret, the argument was an account's id."""
_CELL_GAP = rb"(?: {2,}+|(?:\t|\\++t)++)"
_WORD_START = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=\[[mK])|(?<=[0-9]m)|(?<=%[0-9][0-9A-F]))"
_LINE_START = rb"(?:(?<![^\n\t\"\0\x1f])|(?<=\\n))"

POSITIONS = (
    # URLs
    Position(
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
    Position(
        "url-password",
        (_USER_PART,),
        rb"://([\w-]{20,200})(?::|:x-oauth-basic)?@(?![\w.-]*sentry)",
        220,
    ),
    Position(
        "url-password",
        (rb"@tcp\(", rb"@unix\("),
        rb"[\w-]:([^\s\"':]{1,128})@(?:tcp|unix)\(",
        140,
        _is_password,
    ),
    Position(
        "url-password",
        (rb"jdbc:oracle:", rb"sqlplus "),
        rb"(?:jdbc:oracle:\w+:|sqlplus (?:-\w+ )*)\w+/([^\s\"'@]{1,128})@",
        12,
        _is_password,
    ),
    Position(
        "signed-url",
        (rb"Signature=", rb"[?&;]sig=", rb"u0026sig=", rb"-signature="),
        rb"(?:(?:[?&;]|u0026)(?:(?i:X-(?:Amz|Goog)-Signature)|Signature|sig)|, ?Signature)="
        rb"((?:[\w%+/=~-]|\\+/){20,}+)",
        24,
    ),
    Position(
        SECRET,
        (rb"[?&]key=[\w-]{24}", rb"[?&]code=[\w%.~/-]{24}", rb"(?i)[?&]appid=[0-9a-f]{24}"),
        rb"[?&](?:key|code|(?i:appid))=([\w%.~/-]{24,}+=*)",
        31,
        _is_url_token,
    ),
    Position("cookie", (rb";jsessionid=", rb"[?&]PHPSESSID="), rb"(?:id|ID)=([\w.-]{16,}+)", 3),
    Position(
        "slack-webhook",
        (rb"hooks\.slack\.com/",),
        rb"hooks\.slack\.com/(?:services|workflows|triggers)/(?:\w+/){1,3}(\w{16,}+)",
        16,
    ),
    Position("discord-webhook", (rb"/webhooks/",), rb"/webhooks/\d{15,22}/([\w-]{40,}+)", 10),
    Position("teams-webhook", (rb"/IncomingWebhook/",), rb"/IncomingWebhook/(\w{32}/[\w/-]{36,}+)", 17),
    # HTTP
    Position(
        "authorization",
        (rb"(?i)bearer [\w~+/|.\\-]{16}",),
        rb"(?i:bearer) ((?:[\w~+/|-]|\.(?=[\w-])|\\+/){16,}+=*)",
        23,
    ),
    Position("authorization", (rb"Basic [\w+/]{12}",), rb"Basic ([\w+/]{12,1024}+=*)", 18, _is_login),
    Position(
        "authorization",
        (rb"oauth_signature=", rb', ?response=\\*"[0-9a-f]{8}'),
        rb"(?:oauth_signature|response)=(?:%b)?([\w%%+/=-]{20,}+)" % _Q,
        28,
    ),
    # Statements, calls and password files
    Position(
        PASSWORD,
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
        _is_password,
    ),
    Position(
        PASSWORD,
        (rb"(?i)set password for ",),
        rb"(?i:set password for) \S+ = %b" % _LITERAL,
        17,
        _is_password,
    ),
    Position(
        PASSWORD,
        (rb"getConnection\(",),
        rb"getConnection\([^(),\n]{1,200},[^(),\n]{1,100}, ?%b([^\"'\\\n]{1,256})%b" % (_Q, _Q),
        14,
        _is_unusual_password,
    ),
    Position(
        SECRET,
        (rb"jwt\.sign\(", rb"jwt\.verify\(", rb"jwt\.encode\(", rb"jwt\.decode\("),
        rb"\((?:\{[^{}\n]{0,200}\}|\w+), ?%b([^\"'\\\n]{8,256})%b" % (_Q, _Q),
        1,
    ),
    Position(
        SECRET,
        (_CLIENT_ENDING + _CALL + rb"[\w-]{20}",),
        _CLIENT + _CALL + rb"([\w-]{20,200}+)" + _CALL_END,
        128,
        _is_client_key,
    ),
    Position(
        SECRET,
        (_BEFORE_CLASS + rb"[\w.]+" + _CALL + rb"[0-9A-Za-z]{20}",),
        _BEFORE_CLASS + _ANY_CLASS + _CALL + rb"([0-9A-Za-z]{30,200}+)" + _CALL_END,
        128,
        _is_client_key,
    ),
    Position(
        PASSWORD,
        (rb"> (?i:auth) ",),
        rb"\d\]?> (?i:auth) (?:\w+ )?([^\s\"\\]{1,256}+)(?! )",
        9,
        _is_password,
    ),
    Position(
        PASSWORD, (rb"snmp-server community ",), rb"community ([^\s\"\\]{1,256}+)", 10, _is_unusual_password
    ),
    Position(
        PASSWORD,
        (rb"auth=\(", rb"BasicAuth\(", rb"DigestAuth\(", rb"\.login\(", rb"NetworkCredential\("),
        rb"(?:auth=|Auth|\.login|Credential)\([^(),\n]{1,100}, ?%b([^\"'\\\n]{1,256})%b" % (_Q, _Q),
        11,
        _is_unusual_password,
    ),
    Position(
        PASSWORD,
        (rb":5432:", rb":6432:", rb":5433:", rb":\*:"),
        _LINE_START + rb"(?!arn:)[\w.*/-]{1,128}:(?:\d{4,5}|\*):(?!\d+:)[\w*-]{1,64}:[\w.@*-]{1,64}:"
        rb"([^\s\"\\]{1,256}+)(?![ \t])",
        140,
        _is_password,
    ),
    Position(
        PASSWORD,
        (rb"machine [^\s]+(?:\W|\\[nrt])+login ", rb"default login "),
        rb"(?:machine \S+?|default)(?:\s|\\+[nrt])+login [^\s\\]+(?:\s|\\+[nrt])+"
        rb"password ([^\s\"\\]{1,256}+)",
        200,
        _is_password,
    ),
    # A browser that is made to type into a password field
    Position(
        PASSWORD,
        (_TYPING + rb"\\*[\"']",),
        _FIELD + _TO_TYPING + _TYPING + _LITERAL,
        90,
        _is_typed_password,
    ),
    Position(
        PASSWORD,
        (rb"(?:fill|type|Text|text)\([^\n,]*%b[\\\"'\]/i)]+, ?[\\\"']" % _FIELD,),
        rb"%b[\\\"'\]/i)]++, ?%b" % (_FIELD, _LITERAL),
        30,
        _is_typed_password,
    ),
    Position(
        PASSWORD,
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
    Position(
        PASSWORD,
        (rb"\"(?:element|selector)\\*\": ?\\*\"[^\n,]*%b" % _FIELD,),
        rb"%b%b(?=, ?(?:[^{},]{1,40}, ?)?\\*\"(?:element|selector)\\*\": ?\\*\"[^\n,]{0,60}?%b)[^{}]{0,160}"
        % (_TYPED, _LITERAL, _FIELD),
        240,
        _is_typed_password,
    ),
    Position(
        PASSWORD,
        (rb"textbox \\*\"[\w ]*%b" % _FIELD,),
        rb"%b[ *:]*\\*\"(?: \[[\w=]+\])*: ([^\s\"\\]{1,256}+)" % _FIELD,
        12,
        _is_typed_password,
    ),
    Position(
        PASSWORD,
        (rb"Input Password[ \t\\]", rb"Fill Secret[ \t\\]", rb"Type Secret[ \t\\]"),  # Robot Framework
        rb"(?:Password|Secret)%b(?:[^\s\\]| (?! )|\\++\")++%b([^\s\"\\]{1,256}+)" % (_CELL_GAP, _CELL_GAP),
        9,
        _is_typed_password,
    ),
    # Values that a cloud tool labels as sensitive
    Position(
        SECRET,
        (rb'"SecureString', rb'"sensitive'),
        rb"(?:SecureString\\*\"|sensitive\\*\": ?true)[^{}]{0,80}?\"[Vv]alue\\*\": ?\\*\"([^\"\\]{1,4000})",
        12,
        _is_password,
    ),
    Position(
        SECRET,
        (rb"primaryKey", rb"secondaryKey", rb'"keyName'),
        rb"(?:aryKey|keyName[^{}]{1,80}?value)\\*\": ?\\*\"([0-9A-Za-z+/]{43}(?:=|[0-9A-Za-z+/]{43}==))",
        7,
    ),
    Position(
        PASSWORD, (rb"password is generated",), rb"generated for \S+: ([^\s\"\\]{8,64})", 9, _is_password
    ),
    # Secrets that have no mark of their own, beside an identifier that has
    Position(
        "aws-secret-key",
        (rb"AKIA", rb"ASIA"),
        rb"A[KS]IA[0-9A-Z]{16}(?![0-9A-Za-z])(?s:.{1,120}?)"
        rb"(?:(?<![0-9A-Za-z+/\\])|(?<=\\[nt]))([0-9A-Za-z+/]{40})(?![0-9A-Za-z+/=])",
        4,
        _is_mixed_token,
        is_format=True,
    ),
    Position(
        "alibaba-secret",
        (rb"LTAI",),
        rb"LTAI\w{12,21}\b(?s:.{1,80}?)\b([0-9A-Za-z]{30})\b",
        4,
        _is_mixed_token,
        is_format=True,
    ),
    # Tokens with no mark that could open or anchor a format
    Position(
        "discord",
        # A dot alone would set the scan off all along a test runner's progress line.
        tuple(rb"[\w-]{23}\.[\w-]{5}%b\.[\w-]{8}" % last for last in (rb"[A-Za-z_]", rb"\d", b"-")),
        _WORD_START + rb"([MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}+)",
        44,
        _is_mixed_token,
        is_format=True,
    ),
    Position(
        "mailchimp", (rb"-us\d",), _WORD_START + rb"([0-9a-f]{32}-us\d\d?)(?![\w-])", 36, is_format=True
    ),
    *_IN_COMMANDS,
)
