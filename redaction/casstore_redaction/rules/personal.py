"""Personal data, which is removed only on request."""

from collections.abc import Iterable, Iterator

from ..spans import Trigger, regex
from . import positions
from .positions import SecretPosition

_START = rb"(?:(?<![\w.+/\\-])|(?<=\\[nrt])|(?<=\[[mK])|(?<=[0-9]m))"
_END = rb"(?![\w-]|\.\d)"


def _is_email(value: bytes) -> bool:
    """Not an SSH login such as git@github.com, nor a file such as icon@2x.png."""
    return not value.startswith(b"git@") and not regex(rb"\.(?:png|jpe?g|gif|svg|webp|service)\Z").search(
        value
    )


def _is_phone(value: bytes) -> bool:
    return 8 <= len(value.translate(None, b"+(). -")) <= 15


def _is_card(value: bytes) -> bool:
    digits = [byte - 0x30 for byte in reversed(value.translate(None, b" -"))]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return 13 <= len(digits) <= 19 and luhn % 10 == 0


def _is_iban(value: bytes) -> bool:
    compact = value.replace(b" ", b"").decode()
    number = "".join(str(int(character, 36)) for character in compact[4:] + compact[:4])
    return 15 <= len(compact) <= 34 and int(number) % 97 == 1


_POSITIONS = (
    SecretPosition(
        "email",
        (rb"[\w+-]@[A-Za-z0-9]",),
        _START + rb"(?<!%)(\w[\w.%+'-]{0,63}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24})(?![\w-])",
        66,
        _is_email,
    ),
    SecretPosition(
        "phone",
        (rb"\+[1-9][\d ().-]{7}", rb"\d{3}\)?[ .-]?\d{3}[ .-]\d{4}"),
        _START + rb"(\+[1-9]\d{0,14}+(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d{1,8}+){0,5}"
        rb"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4})" + _END,
        17,
        _is_phone,
    ),
    SecretPosition(
        "card",
        (rb"(?:^|\D)[2-6]\d{3}[ -]?\d{4}[ -]?\d\d",),
        _START + rb"([2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5})" + _END,
        12,
        _is_card,
    ),
    SecretPosition(
        "iban",
        (rb"[A-Z]{2}\d\d ?[A-Z0-9]{4}",),
        _START
        + rb"([A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2}(?: (?=[A-Z]{0,3}\d)[A-Z0-9]{1,4}){1,6}))"
        + _END,
        12,
        _is_iban,
    ),
    SecretPosition(
        "ssn",
        (rb"\d{3}[ -]\d\d[ -]\d{4}",),
        _START + rb"((?!000|666|9)\d{3}(?:-(?!00)\d\d-| (?!00)\d\d )(?!0000)\d{4})" + _END,
        11,
        bool,
    ),
)

KINDS = tuple(position.rule for position in _POSITIONS)


def triggers(kinds: Iterable[str]) -> Iterator[Trigger]:
    return positions.triggers(position for position in _POSITIONS if position.rule in kinds)
