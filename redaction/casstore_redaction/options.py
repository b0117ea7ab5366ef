"""A policy's options, from arguments or `casstore.toml`, and the finder that they describe."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from .errors import ValidationError
from .finder import Finder, RuleSet
from .rules import builtin_names, builtin_rules, custom, personal
from .rules.custom import AllowList, Patterns
from .rules.encodings import WIDE_TEXT
from .rules.recurrences import find_recurrences
from .scanner import LazyScanner, Scanner, shared
from .spans import Search, Trigger, regex
from .stream import HOST_RULE, Classifier, Redactor

WITHHELD_RULE = "withheld"
_PATTERN_RULE = "pattern"


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse a `casstore.toml`. Each package reads its own table from the result.

    Raises `ValidationError` naming the line of a syntax error, and `OSError` if the file cannot be read.
    """
    # Most processes have no settings file, and these imports cost 10 ms.
    import re
    import tomllib
    from pathlib import Path

    file = Path(path)
    raw = file.read_bytes()
    try:
        return tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        reason = f"line {line} is not UTF-8"
    except tomllib.TOMLDecodeError as error:
        # The parser's message may quote the file, which can hold secrets, so only its position is kept.
        position = re.search(r"\(at (line \d+, column \d+)\)$", str(error))
        last_line = raw.rstrip().count(b"\n") + 1
        reason = f"TOML syntax error at {position[1] if position else f'line {last_line}'}"
    raise ValidationError(file.name, reason)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    patterns: tuple[tuple[str, str], ...]
    """Pairs of a rule's name and its pattern."""
    key_names: tuple[str, ...]
    secrets: tuple[bytes, ...]
    pii: tuple[str, ...]
    allow: tuple[str, ...]
    classifier: Classifier | None
    redactor: Redactor | None
    builtin: bool

    def __repr__(self) -> str:
        return "Options(...)"

    @classmethod
    def checked(cls, **given: Any) -> "Options":
        """Raises `ValidationError` naming the option, and the entry, that is wrong."""
        for name in ("classifier", "redactor"):
            if given[name] is not None and not callable(given[name]):
                raise ValidationError(name, "must be a function or None")
        if not isinstance(given["builtin"], bool):
            raise ValidationError("builtin", "must be true or false")
        secrets = _entries("secrets", given["secrets"], (str, bytes))
        return cls(
            patterns=_named_patterns(given["patterns"]),
            key_names=_key_names(given["key_names"]),
            secrets=tuple(s.encode(errors="surrogatepass") if isinstance(s, str) else s for s in secrets),
            pii=_pii_kinds(given["pii"]),
            allow=_entries("allow", given["allow"], (str,)),
            classifier=given["classifier"],
            redactor=given["redactor"],
            builtin=given["builtin"],
        )

    def arguments(self) -> dict[str, Any]:
        """The arguments that give these options again."""
        unnamed = all(name == _PATTERN_RULE for name, _ in self.patterns)
        patterns = [pattern for _, pattern in self.patterns] if unnamed else dict(self.patterns)
        return msgspec.structs.asdict(self) | {"patterns": patterns}

    @property
    def has_rules(self) -> bool:
        return bool(self.builtin or self.patterns or self.key_names or self.secrets or self.pii)

    def compile_patterns(self) -> tuple[Patterns | None, AllowList | None]:
        """Raises `ValidationError` naming a pattern that RE2 refuses."""
        patterns = Patterns(self.patterns) if self.patterns else None
        return patterns, AllowList(self.allow) if self.allow else None

    def finder(self, patterns: Patterns | None, allowed: AllowList | None) -> Finder:
        own: list[Trigger | Search] = [
            *map(custom.trigger_for, self.key_names),
            *map(custom.search_for, self.secrets),
            *personal.triggers(self.pii),
        ]
        if not self.builtin and (self.patterns or self.key_names or self.pii):
            own += WIDE_TEXT
        rule_sets = [_builtin_rule_set()] if self.builtin else []
        if own:
            rule_sets.append(RuleSet(own, Scanner))
        names = [*builtin_names(), *personal.KINDS, *(name for name, _ in self.patterns)]
        names += custom.KNOWN_RULE, custom.KEY_NAME_RULE, _PATTERN_RULE, HOST_RULE, WITHHELD_RULE
        readers = [patterns.search] if patterns else []
        return Finder(rule_sets, readers, allowed, names, is_default=not (own or patterns or allowed))


@shared
def _builtin_rule_set() -> RuleSet:
    return RuleSet(builtin_rules(), LazyScanner, find_recurrences)


def _entries(option: str, given: object, types: tuple[type, ...]) -> tuple[Any, ...]:
    if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
        raise ValidationError(option, "must be a list of strings")
    entries = tuple(given)
    for index, entry in enumerate(entries):
        if not isinstance(entry, types):
            raise ValidationError(f"{option}[{index}]", f"must be a string, not {type(entry).__name__}")
        if not entry.strip():  # type: ignore[attr-defined]
            raise ValidationError(f"{option}[{index}]", "must not be blank")
    return entries


def _named_patterns(given: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping):
        return tuple((_PATTERN_RULE, pattern) for pattern in _entries("patterns", given, (str,)))
    for name in given:
        if not (isinstance(name, str) and name.isascii() and regex(rb"[\w-]{1,64}").fullmatch(name.encode())):
            raise ValidationError("patterns", f"the rule name {name!r} must be 1-64 letters, digits, - or _")
    return tuple(zip(given, _entries("patterns", given.values(), (str,)), strict=True))


def _key_names(given: object) -> tuple[str, ...]:
    names = _entries("key_names", given, (str,))
    for index, name in enumerate(names):
        if len(name) > 64 or not name.isprintable() or not any(map(str.isalnum, name)):
            raise ValidationError(f"key_names[{index}]", "must be a name of at most 64 printable characters")
    return names


def _pii_kinds(given: object) -> tuple[str, ...]:
    if isinstance(given, bool):
        return personal.KINDS if given else ()
    kinds = _entries("pii", given, (str,))
    for kind in kinds:
        if kind not in personal.KINDS:
            raise ValidationError("pii", f"unknown kind {kind!r}; the kinds are {', '.join(personal.KINDS)}")
    return tuple(kind for kind in personal.KINDS if kind in kinds)
