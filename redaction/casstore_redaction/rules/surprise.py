"""A measured model of ordinary text: how surprising a value is as code, beside how surprising as noise.

A value is read as words and as an outline. `get_token(2)` has the words "get" and "token" and the outline
`a_a(0)`. Two tables give the surprise, in bits, of each symbol after each other in real code.
`python -m bench.redaction --tables FOLDER...` measures them again.
"""

from functools import cache
from itertools import pairwise
from math import log2
from string import ascii_lowercase, ascii_uppercase, digits, punctuation

from ..spans import regex

SAMPLE = 96
"""The bytes at the start of a value that are judged."""

LETTERS = b"\n" + ascii_lowercase.encode()
SHAPES = b"\naA0 " + punctuation.encode()
"""The rows and columns of the two tables. The line break stands for the edge of a word or of the value."""

_LETTER_BITS = (
    "745454466476554548444556789 4a544985b5a7344c5c34357876a 3376838aa44837848b5574bbc5d "
    "448683ac36d447a29a4735cdc8d 14785287849a68847e6576ac97e 25854767a8ba45387734496756b "
    "2487945ab3da5a83ad4663dcb7e 269892a654dc67559e4555bcd8b 23aaa2bcb2aa86837b6847ccd8b "
    "45654455dac945236a63496d7e6 3499919aa7b89a84878275a5bad 16767197a4c978679b8476a799c "
    "24795258a3c948938da5548ae6c 33588289b4bb66744cb586cdd8c 24a44464a6b789758ca4357bd8d "
    "46654966c68554264f3554658ab 339963a965d74a835c3545aaa8d 389897aaa8ba4989997770a9aae "
    "24966286b4d866539e554679d5e 16b6a38954e76885598435a7b7c 24a7a39c33ec78a47f4555c995c "
    "36566376c5db45384f3339cdadc 32a9b1b8b3daa9747ea989cbbbd 24a9849943a78a434e457ac6baf "
    "1695857b85cc97873d992abc87c 18788699b7cc56662b8459b7d9b 3388819995b976749c887698968 "
)
_SHAPE_BITS = (
    "f135f7f8597f467857476985a99768c6f897c 2f3549fc9c8f34b94636569598e677f4f987f "
    "51367efebebf77db787a89b8bbfa99f4fea9f 425f67f99a8f649935375586a9d844c5fc86f "
    "f0fffffffffffffffffffffffffffffffffff 715275fa6def4aada8a8ceb2fbb88bb8fcddb "
    "5555555555555555555555555555555555555 615339e488ce8acbc9977dab99b78886e6ade "
    "8064acfb8acf69eead76cccafddbcbe6f4acf 51534bd8877d38b97887b78898a8889bd598d "
    "525665f37d1f3dccf8b9adc9ddd9bbe9fabfb 5555555555555555555555555555555555555 "
    "414576fb5b9f639ce998bacff8c79fc7f6cfd 259c6bfdac6f53a8394843a7a7f898ddf374f "
    "623638f76adf542879857a8776a759d8f989c 32545bfb6baf53c3778686b496b866c9fc88b "
    "215527fe8eef7bedea9bedfffff7bcf8f6fdf 71437dfc8adf99bab45ac8a92bda78fbf9bce "
    "50439ffb8cffaaabcd66efcefdfcbbf5fcdef 61465bf788af777b6a63988a99676958f7abb "
    "224536fb7aff5bccc9b54ca9ecc688c9f5cfd 117969fead5f87e8dadadabdfcec8bfbfcc9f "
    "713456ea888e6bcbe7a3bd5476d86aeae8aed 514556fe89ef5cdbf9b8dfc25ce6acf8f5dcb "
    "415558fa789f57bc788796565ac767f6f398e 414557f97bbf46ba9757388778a669b8f789d "
    "70699ad87aad89daa8a8bdaddb5778b6d89db 31427bfc5abf8ca997796caccbc86468f7dfd "
    "7058ddfd9def8998e866ceccc9c858bcfaaaf 26ad6afb9d7f6265374754a486d586adf765f "
    "635579d6687d278a8666775649733877d768b a026bffcccdf88be9d8dcceafdfcdbf5fbdbf "
    "5555555555555555555555555555555555555 405569fb6aff8dacfc7baedffab9acf8f9c4f "
    "424455f98aaf4abbb6a9ac97adb66a89f61ab 428d5cfc7bbf52dd28767596aac986f8f9a3c "
    "525589b969ab589887958bb8ba987586ba7b1 "
)

_TO_SHAPE = bytes.maketrans(
    (ascii_lowercase + ascii_uppercase + digits).encode(), b"a" * 26 + b"A" * 26 + b"0" * 10
)
_UNPRINTABLE = bytes(range(0x20)) + bytes(range(0x7F, 0x100))
_SEPARATORS = b"_-./+= "
_HEAD_START = 8
"""Bits in favour of text, which is far more common than noise."""


def spelling(value: bytes) -> bytes:
    """The words of a value in small letters, between edges."""
    return b"\n%b\n" % b"\n".join(regex(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(value)).lower()


def outline(value: bytes) -> bytes:
    """A value between edges, with each run of letters or digits cut to its kind."""
    shapes = value.translate(_TO_SHAPE, _UNPRINTABLE)
    return b"\n%b\n" % regex(rb"(?<=a)a+|(?<=0)0+|(?<=AA)A+").sub(b"", shapes)


@cache
def _table(symbols: bytes, rows: str) -> dict[tuple[int, int], int]:
    return {
        (first, second): int(bits, 16)
        for first, row in zip(symbols, rows.split(), strict=True)
        for second, bits in zip(symbols, row, strict=True)
    }


def wordiness(value: bytes) -> float:
    """The evidence, in bits, that a value is a name, a path, code or prose, and not a generator's output."""
    value = value[:SAMPLE]
    words, shapes = spelling(value), outline(value.lower() if value.isupper() else value)
    letters, symbols = len(words) - words.count(b"\n"), shapes.translate(None, b"\naA0")
    if not letters:
        return 4
    as_text = sum(map(_table(LETTERS, _LETTER_BITS).__getitem__, pairwise(words)))
    as_text += sum(map(_table(SHAPES, _SHAPE_BITS).__getitem__, pairwise(shapes)))

    # A generator draws evenly from the smallest usual alphabet. A digit is as likely either way.
    cases, has_digits = (b"a" in shapes) + (b"A" in shapes), b"0" in shapes
    is_separated = not symbols.translate(None, _SEPARATORS)
    is_hex = has_digits and not words.translate(None, b"\nabcdef")
    alphabet = (16 if is_hex else 26 * cases + 10 * has_digits) + (0 if is_separated else 32)
    as_noise = (letters + len(symbols)) * log2(alphabet)
    if cases == 1:  # few generators mix symbols with letters of one case, and fewer still leave out digits
        as_noise += len(symbols) * (8 if is_separated and not has_digits else 2)
    return as_noise - as_text + _HEAD_START
