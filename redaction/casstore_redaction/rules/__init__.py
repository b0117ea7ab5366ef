"""The rules. Each way of knowing a secret is a module that gives the finder its triggers.

By shape: `tokens` (with `formats`) and `private_keys`.
By position: `positions`, `cookies`, `kubernetes` and `wrappers`.
By name: `named`, `mentions` and `tables`. They share `hints`, `names`, `vocabulary` and `assignments`.
From other finds: `encodings` decodes text and searches it again, and `recurrences` follows a found secret.
On request: `personal` and `custom`.

Any rule may ask `literals` where a value ends, and `values` (with `surprise`) whether it looks like a secret.
"""

from ..spans import Search, Trigger
from . import (
    cookies,
    encodings,
    kubernetes,
    mentions,
    named,
    positions,
    private_keys,
    tables,
    tokens,
    wrappers,
)
from .formats import FORMATS
from .names import RULES as NAME_RULES


def builtin_rules() -> list[Trigger | Search]:
    return [
        *tokens.triggers(),
        *private_keys.TRIGGERS,
        *positions.triggers(),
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
        *(position.rule for position in positions.POSITIONS),
        *NAME_RULES,
        private_keys.RULE,
        tokens.UNLISTED_RULE,
        cookies.RULE,
        kubernetes.RULE,
        wrappers.RULE,
    }
