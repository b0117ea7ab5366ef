"""The rules. Each module holds one way of knowing a secret, as triggers for the finder."""

from ..spans import Search, Trigger
from . import (
    cookies,
    encodings,
    kubernetes,
    mentions,
    named,
    places,
    positions,
    private_keys,
    tables,
    tokens,
    wrappers,
)
from .formats import FORMATS
from .names import RULES as NAME_RULES

_POSITIONS = (*places.POSITIONS, *positions.POSITIONS)


def builtin_rules() -> list[Trigger | Search]:
    return [
        *tokens.triggers(),
        *private_keys.TRIGGERS,
        *positions.triggers(_POSITIONS),
        named.SEARCH,
        *mentions.SEARCHES,
        tables.SEARCH,
        *cookies.TRIGGERS,
        kubernetes.TRIGGER,
        *wrappers.TRIGGERS,
        *encodings.searches(),
    ]


def builtin_names() -> set[str]:
    return {
        *(token.rule for token in FORMATS),
        *(position.rule for position in _POSITIONS),
        *NAME_RULES,
        private_keys.RULE,
        tokens.UNLISTED_RULE,
        cookies.RULE,
        kubernetes.RULE,
        wrappers.RULE,
    }
