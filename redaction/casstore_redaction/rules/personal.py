"""Personal data, which is removed only on request.

Each kind has hints for the scan, and a reader for the text around them, which it gets without escapes.
"""

import binascii
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

from ..spans import REACH, Find, Search, Span, View, join_ranges, regex, unescaped
from .tokens import is_inside_blob

Ranges = Iterator[tuple[int, int]]

_AROUND = 512
_CONTEXT = 96
"""What a reader may need to see on each side of a value."""

_START = rb"(?<![\w.+\\-])(?<!\d/)"
_END = rb"(?![\w-]|\.\d)"
_AFTER_LABEL = (
    rb"(?i:s|[ _-]?(?:numbers?|nummer|num|no|nr|#|\d(?=[\"'*:=>]))\.?)?"
    rb"(?:\xe5\x8f\xb7|\xe7\xa0\x81|\xe7\x95\xaa|\xeb\xb2\x88\xed\x98\xb8)*"  # "number" in CJK languages
    rb"""(?:["'],\s*["']value)?(?:[\s"'*:=>\[\0\x1f]|\xef\xbc\x9a|\xe6\x98\xaf|\xe3\x81\xaf|\b(?:is|ist|es|est|at)\b){0,12}?"""
)


def _labelled(labels: bytes, value: bytes, text: bytes) -> Iterator[re.Match[bytes]]:
    """Values after a label, which may end a longer name. The label is group 1, and the value group 2."""
    word_start = rb"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[\x80-\xff]))"
    return regex(rb"%b(?i:(%b))%b(%b)%b" % (word_start, labels, _AFTER_LABEL, value, _END)).finditer(text)


def _digits(value: bytes) -> bytes:
    return regex(rb"\D").sub(b"", value)


def _is_among_numbers(text: bytes, start: int, end: int) -> bool:
    """Whether a value is only a stretch of a row of numbers."""
    before = regex(rb"(?<![\w:/.-])-?[\d.]*\d[ ,]\Z").search(text, max(0, start - 24), start)
    return bool(before or regex(rb"[ ,]-?\d[\d.]*+(?![\w:/-])").match(text, end))


def _is_in_drawing(text: bytes, start: int, end: int) -> bool:
    """Whether a value is coordinates in SVG."""
    alphabet = b"0123456789 ,.+-MmLlHhVvCcSsQqTtAaZz"
    before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
    opening = before.rstrip(alphabet)
    run = before[len(opening) :] + text[start:end] + after[: len(after) - len(after.lstrip(alphabet))]
    commands = regex(rb"(?:^ ?[Mm]|[\d ][A-Za-z]) ?-?\.?(?=\d)").findall(run)
    return len(commands) > 1 or bool(regex(rb"\b(?:d|points|viewBox|values)[=:] ?[\"']\Z").search(opening))


# Email

_LETTER = rb"[\xc3-\xdf][\x80-\xbf]|[\xe0\xe1][\x80-\xbf]{2}"
_IDEOGRAPH = rb"[\xe4-\xed][\x80-\xbf]{2}|\xe3[\x81-\x83][\x80-\xbf]"
"""These scripts put no space before an address, so a part of one is either in them or not."""
_AT = rb"@|\xef\xbc\xa0|&commat;| ?[\[(]at[\])] ?"
_DOT = rb"(?:\.| ?[\[(]dot[\])] ?)"
_LOCAL_PART = rb"(?:(?:\w|%b)(?:[\w.%%+'-]|%b){0,63}+|(?:%b){1,16}+)\Z" % (_LETTER, _LETTER, _IDEOGRAPH)
_DOMAIN = rb"(?:(?:(?:[A-Za-z0-9-]|%b){1,63}+|(?:%b){1,16}+)%b){1,8}" % (
    _LETTER,
    _IDEOGRAPH,
    _DOT,
) + rb"(?:xn--[a-z0-9-]++|(?:[A-Za-z]|%b){2,24}+|(?:%b){2,3})(?![\w(]|-\w)" % (_LETTER, _IDEOGRAPH)
_NO_DOMAIN = (
    rb"v?\d+\.[\dx]|(?:self|np|torch)\."  # a package's version, or a product of matrices
    rb"|.*\.(?:png|jpe?g|gif|svg|webp|service|socket|timer|js|json|css)\Z"
)


_QUOTED_PRINTABLE = (
    rb"(?m)(^[\w+/]++=++\r?$"  # an empty setting or a line of base64, which does not go on below
    rb"|=\r?\n|=[C-F][0-9A-F](?:(?:=\r?\n)?=[89AB][0-9A-F]){1,3}%b)"
)
"""How mail breaks a long line, and spells a letter outside ASCII."""


def _emails(text: bytes) -> Ranges:
    """The addresses, also as quoted-printable mail spells them."""
    # A header's encoded words spell the signs too. Elsewhere `=40` is more likely a number.
    pattern = _QUOTED_PRINTABLE % (
        rb"|=(?:40|2[BDE]|5F)" if regex(rb"=\?[\w-]+\?[Qq]\?").search(text) else b""
    )
    view = View.rewriting(
        text, pattern, lambda part: binascii.a2b_qp(part) if part.startswith(b"=") else part
    )
    spans = (Span(start, end, "email") for start, end in _plain_emails(view.text))
    return ((span.start, span.end) for span in view.to_source(spans))


def _plain_emails(text: bytes) -> Ranges:
    for found in regex(rb"(?:%b)(%b)" % (_AT, _DOMAIN)).finditer(text):
        low = max(0, found.start() - 2 * _CONTEXT)
        word = max(low, text.rfind(b" ", low, found.start()))
        local = regex(_LOCAL_PART).search(text, word, found.start())
        if not local or local[0] == b"git" or regex(_NO_DOMAIN).match(found[1]):
            continue
        if not regex(rb"://(?:[^\s/@\"]*[:\]])?\Z").search(text, low, local.start()):  # the login in a URL
            yield local.start(), found.end()


# Phones

_PHONE_LABELS = (
    "phone|telephone|cellphone|telefon[eo]?|teléfono|téléphone|whatsapp|msisdn|celular|cellulare|móvil"
    "|телефон|Телефон|电话|電話|手机|手機|携帯|전화|휴대폰"
    "|(?:call|text|reach) (?:me|us|him|her|them)(?: on)?|my number"
).encode()
_LOOSE_PHONE_LABELS = rb"tel\.?|mobile?|cell|fax|handy|portable|contact"
"""These name other things too, so the number must be long."""
_LABELLED_PHONE = rb"\+?\(?\d{1,15}+(?:(?:[ ./-]| ?\(|\) ?-?| - )\d{1,12}+){0,6}"
_PHONE = (
    rb"(?=[+(\d])" + _START + rb"(?:(?<![)\]])\+[1-9]\d{0,14}+(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d{1,10}+){0,5}"
    rb"|(?:[18] ?)?\(\d{2,5}\) ?\d{2,8}+(?:[ .-]\d{2,6}+){0,2}"
    rb"|(?:\d{1,5}+[ .-]|0\d{2,4}/)\d{2,8}+(?:[ .-]\d{2,8}+){0,3})" + _END
)
_OTHER_FIGURE = (
    rb"(?:19|20)\d\d([./-])\d\d?\1\d\d?\b|\d\d?([./-])\d\d?\2(?:19|20)\d\d\b"  # a date
    rb"|\d+\.\d+\Z|(?:\d{1,3}\.){3}\d{1,3}\Z"  # a decimal, or an IP address
)

_WITH_TRUNK_ZERO = "GB DE FR IT NL BE CH AT SE IE AU NZ JP KR CN IN ID PH TR ZA NG IL UA"
_NORTH_AMERICAN = r"(?:1[ .-]?)?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1|[2-9]\d\d \d{3}-)\d{4}"
_REGIONS = (
    (r"\(?0[1-9](?!\d{3}-\d{4}\Z)", _WITH_TRUNK_ZERO),  # but for a ZIP code
    (r"(?:1 )?\d{3} \d{3} \d{4}\Z", "US CA"),
    (r"1\d\d[ -]\d{4}[ -]\d{4}\Z", "CN"),
    (r"\(\d\d\)", "BR"),
    (r"8 ?\(", "RU"),
    (r"[67]\d\d \d\d \d\d \d\d\Z", "ES"),
)
"""Where a number that opens so may be from. Other national forms look too much like any figures."""


def _phones(text: bytes) -> Ranges:
    for labels, shortest in (_PHONE_LABELS, 7), (_LOOSE_PHONE_LABELS, 9):
        for found in _labelled(labels, _LABELLED_PHONE, text):
            if _may_be_phone(found[2], shortest):
                yield found.span(2)
    for found in regex(_PHONE).finditer(text):
        if len(found[0]) >= 9 and (end := _phone_end(text, *found.span())):
            yield found.start(), end


def _may_be_phone(number: bytes, shortest: int) -> bool:
    return shortest <= len(_digits(number)) <= 15 and not regex(_OTHER_FIGURE).match(number)


def _phone_end(text: bytes, start: int, end: int) -> int | None:
    number = text[start:end]
    is_operand = number[1:].isdigit() and regex(rb" ?(?:[*/%^]|<<|>>) ?[\w(]").match(text, end)
    if is_operand or regex(_OTHER_FIGURE).match(number.lstrip(b"+")) or _is_in_drawing(text, start, end):
        return None
    if _is_subtraction(text, start, end):
        return None
    if not number.startswith(b"+"):
        is_in_row = not regex(rb"[(.-]").search(number) and _is_among_numbers(text, start, end)
        return end if not is_in_row and _is_national(number.decode()) else None
    while number and not _is_international(number.decode()):  # another number may follow it
        number = number.rpartition(b" ")[0]
    return start + len(number) if number else None


def _is_subtraction(text: bytes, start: int, end: int) -> bool:
    """Whether three numbers stand where code has an expression, and look more like sizes than a phone's."""
    terms, before = text[start:end].split(b"-"), text[max(0, start - 12) : start]
    if len(terms) != 3 or not all(map(bytes.isdigit, terms)) or terms[0].startswith(b"0"):
        return False
    if not regex(rb"(?:= ?|[*+] |\w[(\[]|return )\Z").search(before):
        return False
    are_round = all(int(term) % 8 == 0 or int(term) % 10 == 0 for term in terms)
    is_no_exchange = len(terms[0]) == len(terms[1]) == 3 and terms[1].startswith((b"0", b"1"))
    is_variable = regex(rb"(?:\b[a-z] |[\w)] [-+*=])= \Z|[\w)] \* \Z").search(before)
    return are_round or is_no_exchange or bool(is_variable)


@lru_cache(maxsize=1024)
def _is_international(number: str) -> bool:
    """Grouped digits need only a possible length. A short run may be a signed figure, so must be in use."""
    import phonenumbers  # few policies need its numbering plans

    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        return False
    if phonenumbers.is_possible_number_with_reason(parsed) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return False
    if not number[1:].isdigit():
        return len(re.sub(r"\D", "", number)) >= 8
    return not number.endswith("00000") and (len(number) > 11 or phonenumbers.is_valid_number(parsed))


@lru_cache(maxsize=1024)
def _is_national(number: str) -> bool:
    """Whether some country has such a number, and groups its digits so."""
    if re.fullmatch(_NORTH_AMERICAN, number):
        return True
    groups = re.findall(r"\d+", number)
    if not 9 <= sum(map(len, groups)) <= 12:
        return False
    regions = next((regions for opening, regions in _REGIONS if re.match(opening, number)), "")
    return any(_is_written_so(groups, region) for region in regions.split())


def _is_written_so(groups: list[str], region: str) -> bool:
    import phonenumbers

    try:
        parsed = phonenumbers.parse("".join(groups), region)
    except phonenumbers.NumberParseException:
        return False
    if not phonenumbers.is_possible_number(parsed):
        return False
    usual = re.findall(r"\d+", phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL))
    if region in ("US", "CA"):
        return phonenumbers.is_valid_number(parsed)
    # People agree on where the area code ends, and less on how to group the rest.
    is_split_alike = usual[0] == groups[0] and len(groups) <= 3 and min(map(len, groups[1:])) > 2
    return usual == groups or (is_split_alike and phonenumbers.is_valid_number(parsed))


# Cards, accounts and social security numbers

_CARD_LABELS = rb"card|cc|pan"
_CARD = (
    rb"(?=[2-6])%b(?:\d{13,19}|\d{4}([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3}(?!/))?|3\d{3}[ -]\d{6}[ -]\d{4,5})%b"
    % (_START, _END)
)
_ISSUED = rb"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|62\d{17}|3[47]\d{13}|3[0689]\d{12}"


def _passes_luhn(digits: bytes) -> bool:
    values = [byte - 0x30 for byte in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * value, 10)) for value in values[1::2])) % 10 == 0


def _cards(text: bytes) -> Ranges:
    for found in _labelled(_CARD_LABELS, rb"\d(?:[ .-]?\d){12,18}", text):
        if _passes_luhn(_digits(found[2])):
            yield found.span(2)
    for found in regex(_CARD).finditer(text):
        start = found.start()
        for end in (found.end(), start + 19) if len(found[0]) > 19 else (found.end(),):
            digits = _digits(text[start:end])
            if (
                regex(_ISSUED).fullmatch(digits)
                and _passes_luhn(digits)
                and not _is_in_drawing(text, start, end)
            ):
                yield start, end
                break


_IBAN = rb"[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?:[ -][A-Z0-9]{4}){2}(?:[ -](?=[A-Z]{0,3}\d)[A-Z0-9]{1,4}){1,6})"


def _ibans(text: bytes) -> Ranges:
    spans = [found.span() for found in regex(_START + _IBAN + _END).finditer(text)]
    spans += [found.span(2) for found in _labelled(b"iban", rb"(?i:%b)" % _IBAN, text)]
    for start, end in spans:
        compact = text[start:end].translate(None, b" -").decode()
        number = "".join(str(int(character, 36)) for character in compact[4:] + compact[:4])
        if 15 <= len(compact) <= 34 and int(number) % 97 == 1:
            yield start, end


_SSN_LABELS = rb"ssn|itin|social[ _-]?security|tax[ _-]?id"
_SSN = rb"(?=\d)" + _START + rb"(?!000|666|9)\d{3}([ -])(?!00)\d\d\1(?!0000)\d{4}" + _END


def _ssns(text: bytes) -> Ranges:
    for found in _labelled(_SSN_LABELS, rb"(?!000)\d{3}[ .-]?\d\d[ .-]?\d{4}", text):
        yield found.span(2)
    for found in regex(_SSN).finditer(text):
        span = found.span()
        if found[1] == b"-" or not (_is_among_numbers(text, *span) or _is_in_drawing(text, *span)):
            yield span


# IP addresses

_IPV4 = rb"(?=\d)(?<![\w.+])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\w|-[A-Za-z])"
_IPV6 = rb"(?=[23])(?<![\w.])(?<![0-9A-Fa-f:]:)[23][0-9A-Fa-f]{3}(?::[0-9A-Fa-f]{0,4}){2,7}(?<![^:]:)(?!\w)"
_BEFORE_VERSION = (
    rb"(?:(?i:version|ver|release|build|section|oid|identifier)\W{0,5}"
    rb"|[=~<>]=|[A-Za-z]-|\b[A-Z][A-Za-z]+/|\xc2\xa7 ?)\Z"
)
_BEFORE_ADDRESS = rb"(?:(?i:ip|addr|address|from|host|client|server|peer|for|ping|dns)\W{1,5}|://|@)\Z"
_INTERNAL = rb"(?:0|10|127|22[4-9]|2[3-5]\d|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01]))\.|.*\.0\.0\Z"
"""Private, local and multicast addresses, masks and whole networks point to nobody."""


def _ips(text: bytes) -> Ranges:
    import ipaddress

    for found in (*regex(_IPV4).finditer(text), *regex(_IPV6).finditer(text)):
        try:
            address = ipaddress.ip_address(found[0].decode())
        except ValueError:
            continue
        if address.version == 6 or _is_public_ipv4(text, *found.span()):
            yield found.span()


def _is_public_ipv4(text: bytes, start: int, end: int) -> bool:
    value, before = text[start:end], text[max(0, start - 24) : start]
    if regex(_INTERNAL).match(value) or regex(_BEFORE_VERSION).search(before):
        return False
    if regex(rb"\d\d?(?:\.\d\d?){3}\Z").match(value) and max(map(int, value.split(b"."))) < 20:
        return bool(regex(_BEFORE_ADDRESS).search(before))  # more often a version or a heading's number
    return not _is_in_drawing(text, start, end)


# Tables

_COLUMN_LABELS = {"phone": _PHONE_LABELS + b"|tel|mobile|fax", "ssn": _SSN_LABELS}
_CELL = rb'(?:^|%b) *+(?:"([^"]*+)"|([^%b]*+))'


def _column(labels: bytes, text: bytes) -> Ranges:
    """The numbers under a label in the heading of CSV, or of a table drawn with bars."""
    heading = regex(rb"(?i)(?<![a-z])(?:%b)(?:[ _-]?number)?\Z" % labels)
    cell, width = regex(b""), 0
    columns: list[int] = []
    for line in regex(rb"[^\r\n]+").finditer(text):
        cells = list(cell.finditer(line[0])) if columns else []
        if cells and (closing := regex(rb'(?<=\d)"(?:[}\]]|, ?"\w+":)').search(line[0])):
            cells = list(cell.finditer(line[0], 0, closing.start()))  # the table ends a JSON string
        if columns and len(cells) == width:
            for found in (cells[column] for column in columns):
                number = regex(_LABELLED_PHONE).fullmatch(found[found.lastindex or 0].rstrip())
                if number and _may_be_phone(number[0], 7):
                    start = line.start() + found.start(found.lastindex or 0)
                    yield start, start + number.end()
        elif not regex(rb"[-+|: ]+").fullmatch(line[0]):
            row = line[0].rpartition(b'": "')[2]  # the table may open a JSON string
            separator = re.escape(max((b",", b";", b"|", b"\t"), key=row.count))
            cell = regex(_CELL % (separator, separator))
            names = [found[found.lastindex or 0].rstrip() for found in cell.finditer(row)]
            width, columns = len(names), [at for at, name in enumerate(names) if heading.search(name)]
            if width < 2:
                columns = []


_KINDS: dict[str, tuple[Callable[[bytes], Ranges], tuple[bytes, ...]]] = {
    "email": (
        _emails,
        (rb"[\w\n+\x80-\xff-](?:%b|[%%=]40|%%2540|\\u0040|&#0?64;|&#x40;)[\w\x80-\xff\\%%=]" % _AT,),
    ),
    "phone": (
        _phones,
        (
            rb"(?:\+|%2[Bb]|u002[Bb])[1-9][\d ().%-]{7}",
            rb"\d\d[ .)-] ?\d\d+[ .-]\d\d",
            rb"(?:^|\D)0\d{1,4}[ )/-] ?\d{3} ?\d\d",
            rb"(?i)(?:%b|%b|\\u[0-9a-f]{4})[^\n]{0,32}\d[\d ().\\/-]{6}"
            % (_PHONE_LABELS, _LOOSE_PHONE_LABELS),
        ),
    ),
    "card": (_cards, (rb"(?:^|\D)[2-6]\d{3}[ .-]?\d{4}[ .-]?\d\d",)),
    "iban": (_ibans, (rb"[A-Z]{2}\d\d[ -]?[A-Z0-9]{4}", rb"(?i)iban")),
    "ssn": (_ssns, (rb"\d{3}[ -]\d\d[ -]\d{4}", rb"(?i)(?:%b)" % _SSN_LABELS)),
    "ip": (_ips, (rb"\d\.\d{1,3}\.\d{1,3}\.\d", rb"[23][0-9A-Fa-f]{3}:[0-9A-Fa-f]{0,4}:")),
}
KINDS = tuple(_KINDS)


def triggers(kinds: Iterable[str]) -> Iterator[Search]:
    for kind in kinds:
        read, hints = _KINDS[kind]
        yield Search(hints, partial(_search, kind, read, _AROUND))
        if labels := _COLUMN_LABELS.get(kind):
            heading = rb"""(?i)(?:%b)(?:[ _-]?number)?[\\" ]*(?:[,;|\t\r\n]|\\[nrt])""" % labels
            yield Search((heading,), partial(_search, kind, partial(_column, labels), REACH))


def _search(
    kind: str, read: Callable[[bytes], Ranges], ahead: int, text: bytes, hits: list[int], _: Find
) -> Iterator[Span]:
    for low, high in join_ranges(((max(0, hit - _AROUND), hit + ahead) for hit in hits), len(text)):
        view = unescaped(text[low:high])
        # A value near a cut may be part of something longer. If not, it has a hit and a range of its own.
        first, last = low and low + _CONTEXT, high if high == len(text) else high - _CONTEXT
        spans = (Span(start, end, kind) for start, end in read(view.text))
        for span in view.to_source(spans, low):
            if (
                first <= span.start
                and span.end <= last
                and not is_inside_blob(text, span.start, span.end, weak=True)
            ):
                yield span
