"""The policy: what to remove from content, and every way to apply it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import msgspec

from .blocks import BLOCK, MARGIN, Blocks, redact_large, redact_small
from .errors import ValidationError
from .finder import Finder, Rules
from .options import WITHHELD_RULE, Options
from .results import Finding, PolicySnapshot, Redacted, join
from .rules import builtin_names, custom
from .rules.custom import KeyNames
from .spans import marker
from .stream import HOST_RULE, Classifier, Redactor, Review, Stream, as_bytes
from .structured import Walk, encode_each, encode_json, is_json, with_distinct_keys

T = TypeVar("T")

_LIST_SETTINGS = ("patterns", "key_names", "secrets", "pii", "allow")
_SETTINGS = ("mode", "builtin", *_LIST_SETTINGS)
_MODES = ("redact", "metadata-only", "off")


class Policy:
    """What to remove from content before it is stored. Immutable, and safe across threads and forks.

    Args:
        patterns: RE2 patterns, or a mapping from rule names to them. The match is removed, or only its
            group named `secret`.
        key_names: names whose values are removed, whatever those look like.
        secrets: exact secrets, removed in every encoding that is known.
        pii: True, or some of "email", "phone", "card", "iban", "ssn" and "ip".
        allow: values that stay, each an exact text or an RE2 pattern for the whole value. It does not
            override `secrets`.
        classifier: is given the redacted content, and returns something true to flag it.
        redactor: rewrites flagged content, or all content if there is no classifier. Content that is still
            flagged, or that makes either function raise, is withheld.
        builtin: whether the built-in rules apply.

    Raises:
        ValidationError: naming the option or the pattern that is wrong.
    """

    __slots__ = ("_compiled", "_finder", "_margin", "_metadata_only", "_options", "_reviewed")

    def __init__(
        self,
        *,
        patterns: Iterable[str] | Mapping[str, str] = (),
        key_names: Iterable[str] = (),
        secrets: Iterable[str | bytes] = (),
        pii: bool | Iterable[str] = False,
        allow: Iterable[str] = (),
        classifier: Classifier | None = None,
        redactor: Redactor | None = None,
        builtin: bool = True,
    ) -> None:
        options = Options.checked(
            patterns=patterns,
            key_names=key_names,
            secrets=secrets,
            pii=pii,
            allow=allow,
            classifier=classifier,
            redactor=redactor,
            builtin=builtin,
        )
        self._options = options
        self._compiled = options.compile_patterns()
        self._finder: Finder | None = None
        self._margin = max([MARGIN, *map(custom.reach, options.secrets)])
        self._reviewed = classifier is not None or redactor is not None
        self._metadata_only = False

    @classmethod
    def off(cls) -> "Policy":
        """Store content verbatim."""
        return cls(builtin=False)

    @classmethod
    def metadata_only(cls) -> "Policy":
        """Withhold all content. The built-in rules still run, so that no digest is a secret's."""
        return _restore({}, True)

    @classmethod
    def from_settings(cls, table: Mapping[str, object]) -> "Policy":
        """Build the policy that the `[redaction]` table of a `casstore.toml` describes."""
        if not isinstance(table, Mapping):
            raise ValidationError("redaction", "must be a table")
        for name in table:
            if name not in _SETTINGS:
                raise ValidationError(f"redaction.{name}", f"unknown setting; use {', '.join(_SETTINGS)}")
        given = dict(table)
        mode = given.pop("mode", "redact")
        if mode not in _MODES:
            raise ValidationError("redaction.mode", f"must be one of {', '.join(_MODES)}")
        if mode == "off" and given:
            raise ValidationError(f"redaction.{next(iter(given))}", 'has no effect when the mode is "off"')
        try:
            return cls.off() if mode == "off" else _restore(given, mode == "metadata-only")
        except ValidationError as error:
            raise ValidationError(f"redaction.{error.field}", error.reason) from None

    @property
    def calls_host(self) -> bool:
        """Whether it has a classifier or a redactor."""
        return self._reviewed

    def replace(self, **changes: Any) -> "Policy":
        """A policy like this one, with some of the constructor's arguments changed."""
        return _restore(self._options.arguments() | changes, self._metadata_only)

    def with_rules(self, rules: Rules, reach: int) -> "Policy":
        """For the store: this policy and `rules`, whose matches fit in `reach`. A copy loses `rules`."""
        policy = self.replace()
        policy._finder, policy._margin = self._get_finder().with_rules(rules), max(self._margin, reach)
        return policy

    def rules_only(self) -> "Policy":
        """For the store: this policy's rules, without the host's functions, and withholding nothing."""
        return _restore(self._options.arguments() | {"classifier": None, "redactor": None}, False)

    def sanitize(self, data: bytes) -> Redacted:
        """Apply the rules, then the host's classifier and redactor. No content makes this raise."""
        return self._conclude(self._apply_rules(as_bytes(data)))

    def sanitize_many(self, items: Sequence[bytes]) -> list[Redacted]:
        """`sanitize` each item. Small items share one scan."""
        results = self._apply_rules_to_each([as_bytes(item) for item in items])
        return list(map(self._conclude, results)) if self._reviewed or self._metadata_only else results

    def sanitize_value(self, value: object) -> Redacted:
        """`sanitize` a JSON value, giving compact JSON that always parses.

        Raises `ValidationError` for what JSON cannot hold: NaN, sets, cycles, nesting over 512 levels.
        """
        return self._conclude_json(self._apply_rules(encode_json(value), json=True))

    def sanitize_values(self, values: Sequence[object]) -> list[Redacted]:
        """`sanitize_value` each value. Small values share one scan."""
        return self.sanitize_json(encode_each(values))

    def sanitize_json(self, documents: list[bytes]) -> list[Redacted]:
        """For the store: `sanitize_values`, of values that are compact JSON already."""
        return list(map(self._conclude_json, self._apply_rules_to_each(documents, json=True)))

    def stream(self) -> Stream:
        """`sanitize` one content that arrives in pieces, in bounded memory."""
        review = self._new_review() if self._reviewed else None
        return Stream(Blocks(self._get_finder(), self._margin), review, withhold=self._metadata_only)

    def redact(self, data: bytes) -> bytes:
        """The content without its secrets. If the host's callbacks withhold it, only a marker is left."""
        return self._review_or_drop(self._apply_rules(as_bytes(data)).data)

    def redact_value(self, obj: T) -> T:
        """Redact the strings and bytes in nested dicts, lists and tuples, and any `SecretStr` there.

        Other objects are left alone. Nothing is changed in place, and whatever holds no secret is returned
        as the same object. Raises `ValidationError` for a cycle or nesting over 512 levels.
        """
        walk = Walk(
            lambda outline: self._apply_rules(outline, json=True).data,
            lambda data: self._apply_rules(data).data,
            self._review_or_drop if self._reviewed else None,
            KeyNames(self._options.key_names),
            all_numbers=bool(self._options.pii),
        )
        return cast(T, walk.redact(obj))

    def findings(self, data: bytes) -> list[Finding]:
        """What the rules would remove, in order."""
        data = as_bytes(data)
        blocks = Blocks(self._get_finder(), self._margin)
        blocks.add(data)
        found: list[Finding] = []
        line, counted = 1, 0
        for block in blocks.take(final=True):
            for span in block.spans:
                start, end = block.base + span.start, block.base + span.end
                if span.continues and found:
                    found[-1] = msgspec.structs.replace(found[-1], end=end)
                    continue
                line += data.count(b"\n", counted, start)
                counted = start
                found.append(Finding(span.rule, start, end, line))
        return found

    def classify(self, data: bytes) -> bool:
        """Whether the content is flagged: a rule matches, or the host's classifier flags it or raises."""
        ruled = self._apply_rules(as_bytes(data))
        classifier = self._options.classifier
        if ruled.counts or classifier is None:
            return bool(ruled.counts)
        return Review(classifier, None).take([ruled], final=True)[-1].withheld

    def snapshot(self) -> PolicySnapshot:
        """Describe the policy. Its digest covers the number of exact secrets, and nothing else about them."""
        import hashlib

        options = self._options
        described = {
            **options.arguments(),
            "secrets": len(options.secrets),
            "classifier": options.classifier is not None,
            "redactor": options.redactor is not None,
            "builtin": sorted(builtin_names()) if options.builtin else [],
            "metadata_only": self._metadata_only,
        }
        return PolicySnapshot(
            summary_enabled=False,
            redaction_configured=not self._metadata_only and (options.has_rules or self._reviewed),
            provider="",
            model="",
            credential_scope="",
            network_enabled=False,
            policy_digest=hashlib.sha256(encode_json(described)).hexdigest(),
        )

    def __repr__(self) -> str:
        options = self._options
        sizes = "".join(
            f", {name}={size}" for name in _LIST_SETTINGS if (size := len(getattr(options, name)))
        )
        return f"<Policy builtin={options.builtin}{sizes}{', metadata only' * self._metadata_only}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._options.arguments(), self._metadata_only)

    def _get_finder(self) -> Finder:
        # Built on first use, as a process that only reads never needs it. Racing threads build equal ones.
        if self._finder is None:
            self._finder = self._options.finder(*self._compiled)
        return self._finder

    def _apply_rules(self, data: bytes, *, json: bool = False) -> Redacted:
        finder = self._finder or self._get_finder()
        if len(data) <= BLOCK:
            return redact_small(finder, data, json=json)
        return redact_large(Blocks(finder, self._margin, json=json), data)

    def _apply_rules_to_each(self, contents: list[bytes], *, json: bool = False) -> list[Redacted]:
        suspects = self._get_finder().suspects([data if len(data) <= MARGIN else b"" for data in contents])
        return [
            self._apply_rules(data, json=json)
            if index in suspects or len(data) > MARGIN
            else Redacted(data, {})
            for index, data in enumerate(contents)
        ]

    def _conclude_json(self, ruled: Redacted) -> Redacted:
        if ruled.counts:
            ruled = Redacted(with_distinct_keys(ruled.data), ruled.counts)
        if not (self._reviewed or self._metadata_only):
            return ruled
        result = self._conclude(ruled)
        if HOST_RULE in result.counts and not is_json(result.data):
            return Redacted(ruled.data, ruled.counts, withheld=True)
        return result

    def _conclude(self, ruled: Redacted) -> Redacted:
        if self._reviewed:
            ruled = join(self._new_review().take([ruled], final=True))
        return Redacted(ruled.data, ruled.counts, withheld=True) if self._metadata_only else ruled

    def _new_review(self) -> Review:
        return Review(self._options.classifier, self._options.redactor)

    def _review_or_drop(self, data: bytes) -> bytes:
        if not self._reviewed:
            return data
        reviewed = join(self._new_review().take([Redacted(data, {})], final=True))
        return marker(WITHHELD_RULE) if reviewed.withheld else reviewed.data


def _restore(arguments: dict[str, Any], metadata_only: bool) -> Policy:
    policy = Policy(**arguments)
    policy._metadata_only = metadata_only
    return policy
