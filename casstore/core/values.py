"""What callers pass: checks on plain arguments, and values that come back as the type they went in as."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from casstore_index.errors import ValidationError
from casstore_index.types import ContentRef, Record
from casstore_redaction import Policy, Redacted
from casstore_redaction.structured import encode_json

from ..contract import check_identifier, validate
from ..contract.canonical import at_any_depth
from .tables import Form

R = TypeVar("R", bound=Record)


def check_count(field: str, value: object, minimum: int = 0) -> int:
    """A whole number that a row can hold."""
    if not isinstance(value, int) or isinstance(value, bool) or not minimum <= value < 2**63:
        raise ValidationError(field, f"must be a whole number, at least {minimum} and below 2**63")
    return value


def optional_identifier(field: str, value: object) -> str:
    return "" if value == "" else check_identifier(field, value)


def check_limit(limit: object) -> int | None:
    return None if limit is None else check_count("limit", limit)


def to_bytes(field: str, data: object) -> bytes:
    """Text becomes UTF-8, in which a lone surrogate is kept as the three bytes that spell it."""
    if isinstance(data, str):
        return data.encode(errors="surrogatepass")
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise ValidationError(field, f"must be bytes or text, not {type(data).__name__}")


def check_record(field: str, value: object, kind: type[R]) -> R:
    if not isinstance(value, kind):
        raise ValidationError(field, f"must be a {kind.__name__}, not {type(value).__name__}")
    validate(value)
    return value


def form_of(value: object) -> Form:
    if isinstance(value, str):
        return Form.TEXT
    return Form.BYTES if isinstance(value, bytes | bytearray | memoryview) else Form.JSON


def size_of(value: object, field: str) -> int:
    """A value's size in bytes, before redaction."""
    if isinstance(value, ContentRef):
        return value.size
    with _about(field):
        return len(encode_json(value) if form_of(value) is Form.JSON else to_bytes(field, value))


def redact(policy: Policy, value: object, field: str = "value") -> Redacted:
    if form_of(value) is not Form.JSON:
        return policy.sanitize(to_bytes(field, value))
    with _about(field):
        return policy.sanitize_value(value)


def redact_many(policy: Policy, values: Sequence[object]) -> list[Redacted]:
    """Text and bytes are scanned together, and so are JSON values."""
    plain = [to_bytes("value", value) for value in values if form_of(value) is not Form.JSON]
    structured = [value for value in values if form_of(value) is Form.JSON]
    texts = iter(policy.sanitize_many(plain) if plain else ())
    documents = iter(redact_json(policy, "value", structured) if structured else ())
    return [next(documents if form_of(value) is Form.JSON else texts) for value in values]


def redact_json(policy: Policy, field: str, values: Sequence[object]) -> list[Redacted]:
    """Redact each value as JSON, even one that is a string."""
    with _about(field):
        return policy.sanitize_values(values)


def restore(data: bytes, form: Form) -> Any:
    """Decode stored bytes as `form`. If a host's redactor left them invalid, they come back as bytes."""
    with suppress(ValueError):
        if form is Form.TEXT:
            return data.decode(errors="surrogatepass")
        if form is Form.JSON:
            return parse_json(data)
    return data


@at_any_depth
def parse_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:  # msgspec is the faster, but refuses lone surrogates.
        return json.loads(data)


@contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError(field, error.reason) from None
