"""A store's settings, and how `casstore.toml` gives them."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import msgspec

from casstore_index.errors import ValidationError
from casstore_index.types import Limits
from casstore_redaction import Policy, read_settings

S = TypeVar("S", bound=msgspec.Struct)

DAY = 86_400.0

# A thousand years keeps every date within what `datetime` can hold.
_MAX_SECONDS = 365_000 * DAY


class Lifetimes(msgspec.Struct, frozen=True, kw_only=True):
    """How long things last."""

    lease_seconds: float = 120
    """A lease, from its last renewal."""
    compliance_days: float = 365
    """A payload of class `compliance`, from its session's erasure."""
    tombstone_days: float = 365
    """A deleted session's tombstone."""
    audit_days: float = 365
    """An audit record."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            unit = DAY if name.endswith("_days") else 1
            if type(value) not in (int, float) or not 0 <= value * unit <= _MAX_SECONDS:
                raise ValidationError(
                    f"lifetimes.{name}", "must be a number, from zero to 1,000 years' worth"
                )
        if not self.lease_seconds:
            raise ValidationError("lifetimes.lease_seconds", "must be above zero")


class Settings(NamedTuple):
    policy: Policy
    limits: Limits
    lifetimes: Lifetimes


def load_settings(path: str | os.PathLike[str] | None) -> Settings:
    """The file's settings, or with no file the defaults."""
    if not isinstance(path, str | os.PathLike | None) or path == "":
        raise ValidationError("path", "must be the path of a casstore.toml")
    try:
        tables = read_settings(path) if path else {}
    except OSError as error:
        raise ValidationError(str(path), f"cannot be read ({error.strerror})") from None
    for name, table in tables.items():
        if name not in ("redaction", "limits", "lifetimes") or not isinstance(table, dict):
            raise ValidationError(
                name, f"is not a table of {path}: those are redaction, limits and lifetimes"
            )
    return Settings(
        Policy.from_settings(tables.get("redaction", {})),
        _from_table("limits", tables.get("limits", {}), Limits),
        _from_table("lifetimes", tables.get("lifetimes", {}), Lifetimes),
    )


def _from_table(name: str, table: dict[str, Any], kind: type[S]) -> S:
    for field in table:
        if field not in kind.__struct_fields__:
            raise ValidationError(f"{name}.{field}", f"is not one of {', '.join(kind.__struct_fields__)}")
    return kind(**table)


def to_seconds(field: str, duration: float | timedelta) -> float:
    """A duration in seconds, whether the caller gave a number or a timedelta."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if type(seconds) not in (int, float) or not 0 <= seconds <= _MAX_SECONDS:
        raise ValidationError(field, "must be a timedelta or a number of seconds, from zero to 1,000 years")
    return seconds


def checked_clock(clock: object) -> Callable[[], float]:
    """Wrap a host's clock in a check, since a wrong time would make a sweep erase what is not due."""
    if not callable(clock):
        raise ValidationError("clock", "must be a function that returns Unix seconds")

    def read() -> float:
        now = clock()
        if not isinstance(now, int | float) or not 0 <= now <= _MAX_SECONDS:
            raise ValidationError("clock", "must return Unix seconds, not a date or a finer unit")
        return float(now)

    read()
    return read
