"""The filters of `list` and `search`."""

from typing import Any


def look_up(value: Any, name: str) -> Any:
    """The field of that name, or else the one that its dots lead to. None if there is neither."""
    if isinstance(value, dict) and name in value:
        return value[name]
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value
