"""The filters of `list` and `search`."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import casstore


def look_up(value: Any, name: str) -> Any:
    """The field of that name, or else the one that its dots lead to. None if there is neither."""
    if isinstance(value, dict) and name in value:
        return value[name]
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def matcher(filter: Mapping[str, Any]) -> Callable[[Any], bool]:
    """A field must equal what the filter has for it, pass its operators, or match its nested filter."""
    if any(not isinstance(name, str) or "$" in name for name in filter):
        reason = 'Invalid filter key: name a field, as in {"user.age": {"$gt": 17}}'
        raise casstore.ValidationError("filter", reason)
    tests = [(name, _test(wanted)) for name, wanted in filter.items()]
    return lambda value: isinstance(value, dict) and all(test(look_up(value, name)) for name, test in tests)


def _test(wanted: Any) -> Callable[[Any], bool]:
    if not isinstance(wanted, Mapping):
        return partial(_equals, wanted=wanted)
    if not any(str(name).startswith("$") for name in wanted):
        return matcher(wanted)
    if not wanted.keys() <= _OPERATORS.keys():
        raise casstore.ValidationError("filter", f"its operators must be among {', '.join(_OPERATORS)}")
    return lambda value: all(_OPERATORS[name](value, operand) for name, operand in wanted.items())


def _equals(value: Any, wanted: Any) -> bool:
    return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))


def _ordered(compare: Callable[[Any, Any], bool], value: Any, bound: Any) -> bool:
    """Text is read as a number if it is compared with one. What cannot be compared does not match."""
    try:
        if isinstance(value, str) != isinstance(bound, str):
            return compare(float(value), float(bound))
        return compare(value, bound)
    except (OverflowError, TypeError, ValueError):
        return False


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": _equals,
    "$ne": lambda value, unwanted: not _equals(value, unwanted),
    "$gt": partial(_ordered, operator.gt),
    "$gte": partial(_ordered, operator.ge),
    "$lt": partial(_ordered, operator.lt),
    "$lte": partial(_ordered, operator.le),
}
