"""Values that come back exactly: redacted like any other, with what was removed set aside in the vault."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from casstore_index.errors import NotRestored
from casstore_redaction import Policy, Redacted
from casstore_redaction.structured import encode_json, with_distinct_keys

from .owner import Owner
from .tables import Form, Loss, RecordRow, Secret
from .values import form_of, redact_many, restore, to_bytes
from .vault import Vault, followed

_WITHHELD = "[redacted:withheld]"


class Unrestored:
    """A value that came back with markers. Writing it to exact records copies its record, secrets too."""

    def __init__(self, value: Any, needs_key: bool, kept: "Kept") -> None:
        self.value = value
        self.needs_key = needs_key
        """False if the markers stand only for what was erased or withheld."""
        self._kept = kept

    def __repr__(self) -> str:
        return f"<Unrestored needs_key={self.needs_key}>"


@dataclass(frozen=True, repr=False)
class Masked:
    """For exact records: a value in a format that only its writer can redact, and that redaction of it."""

    value: Any
    masked: Any


class Kept(NamedTuple):
    """A value as a record holds it."""

    content: Redacted
    form: Form
    loss: Loss = Loss.NONE
    secrets: tuple[Secret, ...] = ()


@dataclass(frozen=True)
class Exactness:
    """How one view of a session's records keeps and restores values. See `Records.exact`."""

    owner: Owner
    uses_vault: bool
    is_strict: bool

    def keep(self, values: Sequence[Any]) -> list[Kept]:
        policy = self.owner.policy
        pairs = [_pair(policy, value) for value in values if not isinstance(value, Unrestored)]
        kept = map(self._keep, pairs, redact_many(policy, [masked for _, masked in pairs]))
        result = [value._kept if isinstance(value, Unrestored) else next(kept) for value in values]
        if blocked := self.owner.services.blocklist.alone(self.owner.principal):
            for number, value in enumerate(values):
                if isinstance(value, Unrestored):  # It may have been read before the scrub.
                    result[number] = _redacted_again(blocked, result[number])
                result[number] = without_blocked(self.owner.services.vault, blocked, result[number])
        return result

    def restore(self, row: RecordRow, data: bytes) -> Any:
        vault, needs_key, exact = self.owner.services.vault, row.loss is Loss.NOT_KEPT, data
        if row.secrets:
            exact, spans = vault.restore(data, row.secrets) if self.uses_vault else (data, [None])
            needs_key = needs_key or None in spans
        value = restore(exact, row.form)
        if not (needs_key or row.loss):
            return value
        if form_of(value) is not row.form:  # An erasure took some of its secrets, and the rest no longer fit.
            value = restore(data, row.form)
        if self.is_strict:
            otherwise = "read it with exact(strict=False), to accept that"
            raise NotRestored(self.owner.principal.session_id, "a record", needs_key, otherwise)
        if needs_key and self.uses_vault:
            vault.warn()
        return Unrestored(value, needs_key, Kept(Redacted(data, {}), row.form, row.loss, row.secrets))

    def _keep(self, pair: tuple[Any, Any], content: Redacted) -> Kept:
        value, masked = pair
        services, form = self.owner.services, form_of(value)
        if content.withheld or (value is masked and not content.counts):
            return Kept(content, form)
        is_cut = services.policy.calls_host and _WITHHELD.encode() in content.data
        loss = Loss.ERASED if is_cut else Loss.NONE
        exact = encode_json(value) if form is Form.JSON else to_bytes("value", value)
        if exact == content.data:
            return Kept(content, form, loss)
        secrets = services.vault.seal(exact, content.data) if self.uses_vault else None
        return Kept(content, form, Loss.NOT_KEPT) if secrets is None else Kept(content, form, loss, secrets)


def without_blocked(vault: Vault, blocked: Policy, kept: Kept) -> Kept:
    """A scrubbed secret must not reach the vault, under whichever rule's marker it lies."""
    if not kept.secrets:
        return kept
    secrets, _ = vault.surviving(kept.content.data, kept.secrets, blocked.redact)
    return (
        kept if secrets == kept.secrets else kept._replace(loss=max(kept.loss, Loss.ERASED), secrets=secrets)
    )


def _redacted_again(blocked: Policy, kept: Kept) -> Kept:
    before = kept.content.data
    if (after := blocked.redact(before)) == before:
        return kept
    after = with_distinct_keys(after) if kept.form is Form.JSON else after
    return Kept(
        Redacted(after, {}), kept.form, max(kept.loss, Loss.ERASED), followed(kept.secrets, before, after)
    )


def _pair(policy: Policy, given: Any) -> tuple[Any, Any]:
    """What should come back, and what is redacted for storing.

    A classifier judges each string of a JSON value apart, so that it withholds no more than those it flags.
    """
    value, masked = (given.value, given.masked) if isinstance(given, Masked) else (given, given)
    if not (policy.calls_host and form_of(value) is Form.JSON):
        return value, masked
    reviewed = policy.redact_value(masked)
    return _without_withheld(value, reviewed), reviewed


def _without_withheld(value: Any, reviewed: Any) -> Any:
    """What a classifier withheld must not reach the vault."""
    if reviewed == _WITHHELD:
        return _WITHHELD
    if value is reviewed or not isinstance(value, dict | list | tuple):
        return value
    if isinstance(value, dict):
        return dict(zip(value, map(_without_withheld, value.values(), reviewed.values()), strict=True))
    return list(map(_without_withheld, value, reviewed))
