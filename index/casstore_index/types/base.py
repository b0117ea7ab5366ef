"""What the contract's records share: their base class, the checks on names, and an operator's ceilings."""

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec

from casstore_redaction.errors import ValidationError

# The contract's unsigned integers. A field typed as plain `int` is signed and 64 bits wide.
Uint32 = Annotated[int, range(2**32)]
Uint64 = Annotated[int, range(2**64)]


MAX_IDENTIFIER_BYTES = 128
MAX_SESSION_DIR_BYTES = 4096
MAX_SESSION_TITLE_BYTES = 256

# Go's unicode.IsSpace. Python's own idea of a space also takes in U+001C to U+001F.
SPACES = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_TITLE_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


DEFAULT_PAYLOAD_CHUNK_BYTES = 64 * 1024
DEFAULT_MAX_SUMMARY_METADATA = 12 * 1024
DEFAULT_MAX_CHECKPOINT_METADATA = 16 * 1024


class Record(msgspec.Struct, frozen=True):
    """An immutable value whose fields default to their zero values.

    Building a record checks nothing; `casstore.contract.validate` does. In a field of bytes or a list,
    None means absent, which is not the same as empty.
    """

    # Fields that hold content. A repr leaves them out, because reprs end up in logs.
    _content: ClassVar[tuple[str, ...]] = ()

    def __rich_repr__(self) -> Iterator[tuple[str, object]]:  # type: ignore[override]
        return ((name, getattr(self, name)) for name in self.__struct_fields__ if name not in self._content)

    def __repr__(self) -> str:
        fields = [f"{name}={value!r}" for name, value in self.__rich_repr__()]
        fields += [f"{name}=<hidden>" for name in self._content]
        return f"{type(self).__name__}({', '.join(fields)})"


def check_string(field: str, value: object, max_bytes: int | None = None) -> str:
    """Any string that UTF-8 can encode, in at most `max_bytes` if that is given."""
    if not isinstance(value, str):
        raise ValidationError(field, f"must be a string, not {type(value).__name__}")
    size = len(value) if value.isascii() else _utf8_size(value)
    if size is None:
        raise ValidationError(field, "must not hold a lone surrogate")
    if max_bytes is not None and size > max_bytes:
        raise ValidationError(field, f"must be at most {max_bytes} bytes of UTF-8")
    return value


def check_text(field: str, value: object, max_bytes: int) -> str:
    """A string of at most `max_bytes` that is not blank and has no ASCII control character."""
    text = check_string(field, value, max_bytes)
    if not text.strip(SPACES):
        raise ValidationError(field, "must not be blank")
    if not text.isprintable() and _CONTROL.search(text):
        raise ValidationError(field, "must not hold a control character")
    return text


def check_identifier(field: str, value: object) -> str:
    """Text of at most 128 bytes."""
    return check_text(field, value, MAX_IDENTIFIER_BYTES)


def check_name(field: str, value: object) -> str:
    """An identifier without a path separator."""
    name = check_text(field, value, MAX_IDENTIFIER_BYTES)
    if "/" in name or "\\" in name:
        raise ValidationError(field, "must not hold / or \\")
    return name


def check_dir(field: str, value: object) -> str:
    """A session's directory: at most 4,096 bytes, without NUL. Empty means that none is recorded."""
    path = check_string(field, value, MAX_SESSION_DIR_BYTES)
    if "\0" in path:
        raise ValidationError(field, "must not hold NUL")
    return path


def is_valid_dir(value: object) -> bool:
    """Whether `check_dir` accepts the value."""
    try:
        check_dir("dir", value)
    except ValidationError:
        return False
    return True


def normalize_title(title: str) -> str:
    """Trim a title, which may then be empty, and refuse one that a terminal could not show safely."""
    title = check_string("title", title).strip(SPACES)
    if _TITLE_CONTROL.search(title):
        raise ValidationError("title", "must not hold a control character")
    return check_string("title", title, MAX_SESSION_TITLE_BYTES)


def _utf8_size(text: str) -> int | None:
    # The codec's error holds the whole text, so it must not become the context of ours.
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        return None


class Limits(Record, frozen=True):
    """Zero, the default, sets no ceiling, because a ceiling refuses work that is already finished.

    Three fields fall back to a built-in size instead; the properties give the value in effect.
    """

    source_event_bytes: int = 0
    """The size of a payload's chunks. It refuses nothing."""
    checkpoint_bytes: int = 0
    """A checkpoint's context and summary metadata together."""
    commit_events: int = 0
    """The number of events in one turn."""
    commit_event_bytes: int = 0
    """The payloads of one turn together."""
    session_state_bytes: int = 0
    """A session's active context."""
    export_bytes: int = 0
    """One export."""
    summary_metadata_bytes: int = 0
    """A summary."""
    checkpoint_metadata_bytes: int = 0
    """A checkpoint's summary metadata."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if type(value) is not int or not 0 <= value < 2**63:
                raise ValidationError(f"limits.{name}", "must be a positive 64-bit integer, or 0 for none")

    @property
    def chunk_bytes(self) -> int:
        return self.source_event_bytes or DEFAULT_PAYLOAD_CHUNK_BYTES

    @property
    def summary_limit(self) -> int:
        return self.summary_metadata_bytes or DEFAULT_MAX_SUMMARY_METADATA

    @property
    def checkpoint_metadata_limit(self) -> int:
        return self.checkpoint_metadata_bytes or DEFAULT_MAX_CHECKPOINT_METADATA


def exceeds(size: int, bound: int) -> bool:
    """Whether `size` is over `bound`, where a bound of zero allows everything."""
    return 0 < bound < size
