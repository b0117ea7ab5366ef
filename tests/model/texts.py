"""What the machine writes. There are few phrases, so that payloads repeat and documents quote them."""

import json
import re
from dataclasses import dataclass
from functools import partial

from hypothesis import strategies as st

from casstore.erasure.cleaner import Cleaner
from casstore.erasure.documents import Version
from casstore.erasure.excerpts import Excerpts
from casstore.erasure.quotes import Quotes
from casstore.erasure.shingles import Shingles
from tests.support import github_token, noise, prose

CHUNK_BYTES = 1024
MISSED_SECRETS = "marzipan-41", "liquorice-77"
"""No rule knows these, so they stay until a scrub."""
SCRUBBED = "[redacted:known-secret]"
TOKEN, REDACTED_TOKEN = re.compile(r"ghp_\w{36}"), "[redacted:github]"
FORMS = "text", "bytes", "json"

_SHORT = {
    "note": "the quarterly figures are in the blue folder",
    "missed": MISSED_SECRETS[0],
    "escapes": 'she said "déjà vu" \\ <b> and left early 😀',
    "token": github_token(),
    "word": "hello",
    "missed again": MISSED_SECRETS[1],
}
PHRASES = _SHORT | {"one chunk": prose(700, 1).decode().strip(), "many": prose(20_000, 2).decode().strip()}


@dataclass(frozen=True)
class Text:
    """Phrases by name, which keeps a failing history short enough to read."""

    phrases: tuple[str, ...]

    @property
    def given(self):
        return " ".join(PHRASES[name] for name in self.phrases)

    @property
    def stored(self):
        return TOKEN.sub(REDACTED_TOKEN, self.given)


@dataclass(frozen=True)
class Value:
    """A text in one of the forms that the store gives back as it was given."""

    text: Text
    form: str

    @property
    def given(self):
        return shaped(self.text.given, self.form)

    @property
    def stored(self):
        return shaped(self.text.stored, self.form)


def shaped(text, form):
    return {"text": text, "bytes": text.encode(), "json": {"said": [text, 1.5, None]}}[form]


@dataclass(frozen=True)
class Binary:
    size: int

    @property
    def given(self):
        return b"\0\xff\r\n" + noise(self.size)

    stored = given


def as_bytes(value):
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return value.encode() if isinstance(value, str) else value


def replaced(value, old, new):
    """The value, of the same shape, with `new` for each `old` in its text."""
    match value:
        case str():
            return value.replace(old, new)
        case bytes():
            return value.replace(old.encode(), new.encode())
        case list():
            return [replaced(item, old, new) for item in value]
        case dict() if as_bytes(value) == old.encode():
            return new
        case dict():
            return {key: replaced(item, old, new) for key, item in value.items()}
    return value


def cleaner_of(payloads):
    """The machine writes no previews, so no heading occurs."""
    shingles = Shingles([partial(list, [data]) for data in payloads], 0, ())
    return Cleaner(
        Quotes([partial(bytes, data) for data in payloads]),
        Excerpts(shingles, {b"[ctxp_": 0}, payloads.__getitem__),
    )


def cleaned_value(cleaner, value):
    if not value:
        return value
    cleaned = cleaner.clean(Version(as_bytes(value)))
    return (
        cleaned.decode()
        if isinstance(value, str)
        else cleaned
        if isinstance(value, bytes)
        else json.loads(cleaned)
    )


def _texts(phrases, least, most):
    return st.lists(st.sampled_from(list(phrases)), min_size=least, max_size=most).map(tuple).map(Text)


LABELS = _texts(_SHORT, 0, 2)
TEXTS = _texts(PHRASES, 1, 3)
VALUES = st.builds(Value, TEXTS, st.sampled_from(FORMS))
PAYLOADS = st.one_of(
    st.builds(Value, _texts(PHRASES, 0, 2), st.sampled_from(["text", "bytes"])),
    st.builds(Value, _texts(PHRASES, 1, 1), st.just("text")),
    st.builds(Binary, st.sampled_from([0, 252, 253, CHUNK_BYTES - 4, 40 * CHUNK_BYTES])),
)
RETENTIONS = st.sampled_from(["session", "session", "compliance"])
