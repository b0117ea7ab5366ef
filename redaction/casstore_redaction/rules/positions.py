"""Rules that know a secret by what surrounds it, such as the flag of a program."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec

from ..spans import BY_FORMAT, BY_POSITION, Span, Trigger, regex
from .literals import wrapped_end
from .names import A_PASSWORD, PASSWORD, SECRET
from .tokens import is_inside_blob
from .values import Syntax, is_placeholder, is_random, is_secret

_QUOTE = rb"(?:\\*+[\"'])?"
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
    b"smbclient rpcclient": rb" -U ?%b[^\s%%]+%%%b" % (_QUOTE, _WORD),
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


def is_password(value: bytes) -> bool:
    return is_secret(value, A_PASSWORD, Syntax.SETTING)


def _is_token(value: bytes) -> bool:
    return is_random(value) and not is_placeholder(value)


class SecretPosition(msgspec.Struct, frozen=True):
    rule: str
    triggers: tuple[bytes, ...]
    pattern: bytes
    """Must reach the end of a trigger. The last group to match is the secret."""
    back: int
    """How far before the end of a trigger the pattern may start."""
    check: Callable[[bytes], bool] = _is_token
    is_format: bool = False
    """The secret is known by its own shape, which could occur by chance in base64 data."""


def triggers(positions: Iterable[SecretPosition]) -> Iterator[Trigger]:
    for position in positions:
        yield from (Trigger(expression, partial(_confirm, position)) for expression in position.triggers)


def _confirm(position: SecretPosition, text: bytes, hit: int) -> Iterator[Span]:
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


def _flag(programs: bytes, flag: bytes) -> SecretPosition:
    names = [name.replace(b"+", b" ") for name in programs.split()]
    pattern = rb"(?:%b)(?= )%b%b" % (b"|".join(names), _SAME_COMMAND, flag)
    return SecretPosition(
        PASSWORD, tuple(name + b" " for name in names), pattern, max(map(len, names)) + 1, is_password
    )


POSITIONS = (
    *(_flag(programs, flag) for programs, flag in _FLAGS.items()),
    SecretPosition(
        SECRET, (rb"wandb login ", rb"vault login ", rb"cargo login "), rb"login ([\w.]{20,}+)", 6
    ),
    # These programs are too common to be triggers themselves.
    SecretPosition(
        PASSWORD,
        (rb" -u ?[^\s:]+:", rb"curl -[sSLfkiv]+u [^\s:]+:", rb"-user[ =][^\s:]+:"),
        rb"(?:curl|wget|http)(?= )%b (?:-[sSLfkiv]*u ?|--(?:proxy-)?user[ =])%b"
        rb"(?:[^\s:\"']{1,128}:%b|([\w-]{16,128}):)" % (_SAME_COMMAND, _QUOTE, _WORD),
        340,
        is_password,
    ),
    SecretPosition(
        PASSWORD,
        (rb"chpasswd", rb"passwd --stdin", rb"--password-stdin", rb"sudo -S"),
        rb"echo (?:-n )?%b(?:\w+:)?([^\s\"'\\|]{1,256})%b *" % (_QUOTE, _QUOTE)
        + rb"\|[^\n|]{0,120}?(?:chpasswd|passwd --stdin|--password-stdin|sudo -S)",
        300,
        is_password,
    ),
)
