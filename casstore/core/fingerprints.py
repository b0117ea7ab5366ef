"""Fingerprints: finding a secret in text without keeping any of the secret.

Secrets and text are compared in their bare form, without the bytes that wrapping, quoting and UTF-16 add.
A fingerprint has a keyed digest of that form, and some probes that say where to try the digest. A probe is
the start of the AES encryption of a 16-byte window of the secret. Encrypting a text as it lies gives the
probe of every 16th window at once, so with the probes of 16 consecutive windows, one is sure to be met.
A shorter secret has fewer windows, and the text is then encrypted from several offsets.
"""

import binascii
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from blake3 import blake3
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from casstore_index.index import Index
from casstore_index.lazy import lazy
from casstore_redaction.rules.custom import KNOWN_RULE, unnumbered
from casstore_redaction.rules.encodings import base64_cores
from casstore_redaction.scanner import Hit, Scanner, exactly
from casstore_redaction.spans import CERTAIN, Find, Span, View, regex, unescaped

from .tables import Shape, Spelling

WINDOW = 16
"""The windows' size, and so the least that a secret must have in its bare form."""

# Long enough for no chance hits, and short enough that decrypting a probe leaves 2**80 candidates.
_PROBE_BYTES = 6
_DIGEST_BYTES = 16
# A window of fewer different bytes could be guessed, and would be met at every step of some padding.
_LEAST_VARIETY = 5
_PREFIX_BYTES = 8
_MOST_WINDOWS_COMPARED = 4096

_FILLER = b" \t\r\n\0+'\"\\"
_ESCAPE = rb"\\[nrtux0]|\x1b[\[(]|%[0-9a-fA-F]{2}|&(?:quot|apos|amp|lt|gt|#)"
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
_HEX = b"0123456789abcdefABCDEF"
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")

_RUN = rb"[0-9A-Za-z]{%d}"
# One break leaves half of a run. Two leave a piece between them, and UTF-16 leaves only single characters.
_BROKEN_RUN = b"|".join(
    [
        rb"[0-9A-Za-z]\r?\n[ \t]*[0-9A-Za-z]+[\r\n\x1b]",
        rb"[0-9A-Za-z]\\+n[ \t]*[0-9A-Za-z]+\\",
        rb"(?:\x1b|1[bB]|033)\[[0-9;:]*[mK][0-9A-Za-z]+[\x1b\\\r\n]",
        rb"\x00[0-9A-Za-z]\x00[0-9A-Za-z]\x00|\\u0000[0-9A-Za-z]\\",
    ]
)
# Ordinary words are no shorter than this, so that looking for such runs would spare nothing.
_SHORTEST_RUN, _LONGEST_RUN = 12, 32
_LONGEST_HINT = 64
_FIRST_SCAN_BYTES = 1024
_NEAR = 128
"""How far a secret's probed windows can lie from an escape within them."""
# Below this, looking probes up one by one costs less than compiling them would.
_SCANNED_BYTES = 1 << 18
# Up to this, a text's samples are probed as one, since the calls cost more than the bytes.
_JOINED_BYTES = 1 << 12


def _bare(text: bytes) -> bytes:
    return text.translate(None, _FILLER)


class FingerprintKey:
    def __init__(self, index: Index) -> None:
        self._cipher = Cipher(algorithms.AES(index.secret("fingerprint probes")[:16]), modes.ECB())
        self._digest_key = index.secret("fingerprint digests")
        self._local = threading.local()  # To make an encryptor costs more than to use it on a short text.

    def digest(self, data: bytes) -> bytes:
        return blake3(data, key=self._digest_key).digest(_DIGEST_BYTES)

    def encrypt(self, data: bytes | memoryview) -> bytes:
        """Each whole window's encryption, in its place."""
        if (encryptor := getattr(self._local, "encryptor", None)) is None:
            encryptor = self._local.encryptor = self._cipher.encryptor()
        # Given only whole windows, it keeps nothing for the next call.
        return encryptor.update(memoryview(data)[: len(data) - len(data) % WINDOW])

    def spellings(self, secret: bytes) -> list[Spelling]:
        """The secret's fingerprint, or nothing if it is too short or too plain for a safe one."""
        text, plain = secret.decode(errors="surrogateescape"), [secret, unescaped(secret).text]
        forms = [*plain, json.dumps(text).encode()]
        forms += [text.encode(order, "surrogatepass") for order in ("utf-16-le", "utf-16-be")]
        encoded = [core for form in forms for core in base64_cores(form)]
        shape = Shape(_sure_run(plain), _sure_run(encoded), b"\n" in secret)
        found = [self._spelling(form, shape) for form in dict.fromkeys(map(_bare, forms))]
        return [each for each in found if each] if found[0] else []

    def _spelling(self, bare: bytes, shape: Shape) -> Spelling | None:
        """Probe the most varied windows, away from the start, where a token has its well-known prefix."""
        windows = len(bare) - WINDOW + 1
        if windows < 1:
            return None
        count = min(WINDOW, 1 << max(windows - _PREFIX_BYTES, (windows + 1) // 2).bit_length() - 1)
        lowest = max(min(_PREFIX_BYTES, windows - count), windows - _MOST_WINDOWS_COMPARED)
        variety = [len(set(bare[at : at + WINDOW])) for at in range(lowest, windows)]
        least, best = max((min(variety[at : at + count]), at) for at in range(len(variety) - count + 1))
        if least < _LEAST_VARIETY:
            return None
        first = lowest + best
        probes = [self.encrypt(bare[at : at + WINDOW])[:_PROBE_BYTES] for at in range(first, first + count)]
        return Spelling(len(bare), self.digest(bare), first, probes, shape)


def _sure_run(texts: Iterable[bytes]) -> int:
    """How many letters and digits in a row each of the texts has, even if a line break halves them."""
    longest = min(max(map(len, regex(rb"[^0-9A-Za-z]").split(text))) for text in texts)
    return min(max(1, (longest + 1) // 2), _LONGEST_RUN)


class _Reading(NamedTuple):
    """A text with some encoding undone, and the way from a span of it back to the original."""

    text: bytes
    back: Callable[[Span], Span] = lambda span: span

    def through(self, text: bytes, view: Callable[[], View]) -> "_Reading":
        """`view` must also give `text`. It is far slower, so it is made only when a secret is found."""
        made = cache(view)
        return _Reading(text, lambda span: self.back(next(made().to_source([span]))))

    def without(self, unwanted: bytes) -> "_Reading":
        def view() -> View:
            return View.rewriting(self.text, b"([%b]+)" % exactly(unwanted), lambda _: b"")

        return self.through(self.text.translate(None, unwanted), view)

    def rewritten(self, view: View) -> "_Reading":
        return self.through(view.text, lambda: view)


@cache
def _all_but(wanted: bytes) -> bytes:
    return bytes(range(256)).translate(None, wanted)


def _decodings(reading: _Reading) -> Iterator[_Reading]:
    """The text read as hex and as base64, from each alignment, and with all other characters passed over."""

    def back(digits: _Reading, skip: int, bits: int, span: Span) -> Span:
        start, end = skip + -(-8 * span.start // bits), skip + -(-8 * span.end // bits)
        return digits.back(span.at(start, min(end, len(digits.text))))

    def padded(span: Span) -> Span:
        padding = regex(rb"={0,2}").match(reading.text, span.end)
        return reading.back(span.at(span.start, padding.end() if padding else span.end))

    digits = reading.without(_all_but(_HEX))
    for skip in range(2):
        even = digits.text[skip : skip + (len(digits.text) - skip) // 2 * 2]
        yield _Reading(binascii.a2b_hex(even), partial(back, digits, skip, 4))
    digits = _Reading(reading.text, padded).without(_all_but(_BASE64))
    standard = digits.text.translate(_FROM_URL_SAFE)
    for skip in range(4):
        whole = standard[skip:] + b"A" * (-len(standard[skip:]) % 4)
        yield _Reading(binascii.a2b_base64(whole), partial(back, digits, skip, 6))


class _Hint:
    """Picks out the parts of a text that lie within `radius` of a match of a Hyperscan expression."""

    def __init__(self, expression: bytes, radius: int) -> None:
        self._scanner = _first_match(expression)
        self._radius = radius

    def parts(self, text: bytes) -> bytes:
        """The parts, joined. They grow where matches are dense, so that those cost few scans."""
        parts, margin, end, stride = list[bytes](), self._radius + _LONGEST_HINT, 0, 0
        while end < len(text) and (found := self._find(text, max(0, end - self._radius))):
            stride = 2 * stride if parts and found < end else margin
            parts.append(text[max(end, found - margin) : found + stride])
            end = found + stride
        return b"".join(parts)

    def _find(self, text: bytes, start: int) -> int | None:
        """Where the next match ends. A scan may read all that it is given, so the first are given little."""
        size = _FIRST_SCAN_BYTES
        while start < len(text):
            if hits := self._scanner.scan(memoryview(text)[start : start + size + _LONGEST_HINT]):
                return start + hits[0][0]
            start, size = start + size, 2 * size
        return None


@cache
def _first_match(expression: bytes) -> Scanner:
    return Scanner([expression], [True])


class Matcher:
    """Finds the secrets of some fingerprints. To a policy it is one more set of rules."""

    def __init__(self, key: FingerprintKey, spellings: Sequence[Spelling]) -> None:
        self._key = key
        self._probes: defaultdict[bytes, list[tuple[int, Spelling]]] = defaultdict(list)
        for spelling in spellings:
            for offset, probe in enumerate(spelling.probes, spelling.first):
                self._probes[probe].append((offset, spelling))
        self._starts = {memoryview(probe[:4]).cast("I")[0] for probe in self._probes}
        self._stride = min(len(spelling.probes) for spelling in spellings)
        self.longest = max(spelling.size for spelling in spellings)
        plain, encoded, has_lines = zip(*(spelling.shape for spelling in spellings), strict=True)
        self._has_lines, run, radius = any(has_lines), min(*plain, *encoded), 4 * self.longest + _LONGEST_HINT
        self._tokens = _Hint(_RUN % run + b"|" + _BROKEN_RUN, radius) if run >= _SHORTEST_RUN else None
        self._encoded = _Hint(_RUN % min(encoded) + b"|" + _BROKEN_RUN, radius)
        self._escapes = _Hint(_ESCAPE, _NEAR)

    def scan(self, text: bytes | memoryview) -> list[Hit]:
        """Each occurrence's end and length."""
        text = bytes(text)
        if len(text) < WINDOW:
            return []
        samples = self._samples(text)
        if len(text) <= _JOINED_BYTES:
            samples = iter([b"".join(samples)])
        if not any(any(self._probed(_bare(each))) for each in samples):
            return []
        spans = {span for reading in self._readings(text) for span in self._find(reading.without(_FILLER))}
        return [(span.end, span.end - span.start) for span in spans]

    def confirm(self, text: bytes, hits: list[Hit], find: Find) -> list[Span]:
        return [Span(end - size, end, KNOWN_RULE, CERTAIN) for end, size in hits]

    def hides_later_hits(self, hit: Hit) -> bool:
        return False

    def _readings(self, text: bytes) -> Iterator[_Reading]:
        for reading in self._as_text(text):
            yield reading
            yield from _decodings(reading)

    def _samples(self, text: bytes) -> Iterator[bytes]:
        """What `_readings` would give, cut down to the parts in which each could differ from the text."""
        if self._tokens and len(text) >= _SCANNED_BYTES:
            text = self._tokens.parts(text)
        yield text
        plain = [
            reading.text for reading in self._as_text(text if self._has_lines else self._escapes.parts(text))
        ][1:]
        yield from plain
        for each in text, *plain:
            if runs := self._encoded.parts(each):
                yield from (reading.text for reading in _decodings(_Reading(runs)))

    def _as_text(self, text: bytes) -> Iterator[_Reading]:
        """As it stands; without escapes, if it has any; and without line numbers, if they can matter."""
        reading = _Reading(text)
        yield reading
        if (view := unescaped(text)).text != text:
            yield (reading := reading.rewritten(view))
        if self._has_lines and (view := unnumbered(reading.text)).text != reading.text:
            yield reading.rewritten(view)

    def _find(self, reading: _Reading) -> Iterator[Span]:
        for at, probe in self._probed(reading.text):
            for offset, spelling in self._probes[probe]:
                start, end = at - offset, at - offset + spelling.size
                if start >= 0 and self._key.digest(reading.text[start:end]) == spelling.digest:
                    yield reading.back(Span(start, end, KNOWN_RULE, CERTAIN))

    def _probed(self, bare: bytes) -> Iterator[tuple[int, bytes]]:
        """The windows whose probes are known."""
        for skip in range(0, min(WINDOW, len(bare) - WINDOW + 1), self._stride):
            encrypted = self._key.encrypt(memoryview(bare)[skip:])
            for at in self._candidates(encrypted):
                if not at % WINDOW and (probe := encrypted[at : at + _PROBE_BYTES]) in self._probes:
                    yield skip + at, probe

    def _candidates(self, encrypted: bytes) -> Iterable[int]:
        if len(encrypted) >= _SCANNED_BYTES:
            return [end - _PROBE_BYTES for end, _ in self._scanner.scan(encrypted)]
        is_clean = self._starts.isdisjoint(memoryview(encrypted).cast("I")[:: WINDOW // 4])
        return () if is_clean else range(0, len(encrypted), WINDOW)

    @lazy
    def _scanner(self) -> Scanner:
        return Scanner(list(map(exactly, self._probes)), [False] * len(self._probes))
