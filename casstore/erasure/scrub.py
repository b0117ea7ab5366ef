"""`scrub` and `rescan`: removing what redaction missed, by rewriting documents and replacing payloads."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self, TypeVar

from msgspec.structs import replace

from casstore_index.audit import Detail
from casstore_index.directory import Address, Kind
from casstore_index.engine import Tier
from casstore_index.errors import (
    LegalHold,
    PayloadNotFound,
    PayloadRevoked,
    StoreCorrupt,
    ValidationError,
)
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.shredder import Shredder
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Principal
from casstore_redaction import Policy, Redacted
from casstore_redaction.blocks import MARGIN
from casstore_redaction.layouts import looks_like_json
from casstore_redaction.rules.custom import reach
from casstore_redaction.spans import join_ranges
from casstore_redaction.structured import with_distinct_keys

from ..blobs.collect import dead_uploads
from ..blobs.read import BLOCK_BYTES, read_from
from ..blobs.write import Content, Upload
from ..contract import format_ref
from ..core.batches import in_batches
from ..core.blocklist import EVERYONE, with_matcher
from ..core.fingerprints import FingerprintKey
from ..core.markers import common_ends
from ..core.owner import Owner, archive_prefix, open_session, session_address
from ..core.scopes import OpenScope, open_any
from ..core.services import Services
from ..core.tables import RECORDS, QueueRow, Spelling, Target
from ..core.values import to_bytes
from ..payloads.rows import Found, all_of, look_up
from .blocking import block, stored_rows
from .copies import replace_payloads
from .documents import Place, Rewritten, Version, documents, move_to_vault, rewrite
from .holds import HoldsByAddress
from .queue import enqueue
from .receipts import Item, Receipt
from .retention import drop_if_abandoned
from .revoke import mark_revoked, payloads_item
from .steps import Erasure, Step, damaged_reason, held_reason, locks_to_rekey

T = TypeVar("T")

Texts = str | bytes | Iterable[str | bytes]

_READ_BYTES = 4 * BLOCK_BYTES


MIN_SECRET_BYTES = 6
"""Anything shorter would also destroy text that only happens to contain it."""

# An audit record is at most 1 KiB.
_CHECKS_PER_RECORD = 8
# Numbering the keys that became equal takes the whole text, so JSON up to this size is not streamed.
_WHOLE_JSON_BYTES = 256 * BLOCK_BYTES

# The end of each cleaned copy waits in memory until it is published, so this bounds a step's copies.
_STEP_BYTES = 64 * BLOCK_BYTES
_LEAST_COPY_BYTES, _MOST_COPY_BYTES = 4096, 16 * BLOCK_BYTES


class Removal(NamedTuple):
    """What to remove. The policy must not call the host, since it runs in transactions."""

    policy: Policy
    reach: int
    """The most text that one match can depend on."""
    keeps_values: bool = False
    """Whether what exact records lose goes to the vault."""
    blocked: Policy | None = None
    """What must not go there even so."""

    @classmethod
    def of_secrets(cls, services: Services, texts: Sequence[bytes], spellings: Sequence[Spelling]) -> Self:
        """A text's fingerprint is applied beside it, so that a restore removes what the scrub did."""
        texts = [form for text in texts for form in _accented_forms(text)]
        policy = Policy(secrets=texts, builtin=False)
        if spellings:
            policy = with_matcher(policy, services.blocklist.matcher(spellings))
        return cls(policy, max(map(reach, [*texts, *(bytes(each.size) for each in spellings)])))


class Leak:
    """Applies a policy to successive documents, searching only what each does not share with the last."""

    def __init__(self, removal: Removal) -> None:
        self._policy = removal.policy
        self._reach = removal.reach
        self._edit: tuple[int, int, bytes] | None = None
        """The one range that covers every change to the previous document, and its replacement."""
        self._kind = b"", False

    def remove(self, version: Version) -> bytes:
        data = version.data
        # Redaction marks text and masks binary data, so an edit carries over only to the same kind.
        kind, last_kind = (data[:1], b"\0" in data), self._kind
        self._kind = kind
        if not version.shared or kind != last_kind or self._is_in_new_text(version):
            return self._redact(data)
        if self._edit is None:
            return data
        start, end, cleaned = self._edit
        match [each for each in version.shared if each[0] < end + each[2] and start + each[2] < each[1]]:
            case []:
                self._edit = None
                return data
            case [(low, high, shift)] if low <= start + shift and end + shift <= high:
                self._edit = start + shift, end + shift, cleaned
                return b"".join([data[: start + shift], cleaned, data[end + shift :]])
        return self._redact(data)

    def _is_in_new_text(self, version: Version) -> bool:
        data = version.data
        gaps = [(low, high) for low, high in version.gaps() if high and low < len(data)]
        stretches = join_ranges(((low - self._reach, high + self._reach) for low, high in gaps), len(data))
        return any(self._policy.classify(data[low:high]) for low, high in stretches)

    def _redact(self, data: bytes) -> bytes:
        cleaned = _redact_whole(self._policy, data).data
        self._edit = None
        if cleaned != data:
            head, tail = common_ends(data, cleaned)
            self._edit = head, len(data) - tail, cleaned[head : len(cleaned) - tail]
        return cleaned


def _redact_whole(policy: Policy, data: bytes) -> Redacted:
    """Stored bytes do not say whether they were a JSON value, so any that look like one are treated so."""
    redacted = policy.sanitize(data)
    if redacted.counts and looks_like_json(data):
        return Redacted(with_distinct_keys(redacted.data), redacted.counts)
    return redacted


@dataclass(frozen=True)
class _CopyTarget:
    """Where a cleaned copy is uploaded. It may be an archive, which no owner can write to."""

    index: Index
    address: Address

    def stage(self, work: Callable[[Scope], T]) -> T:
        def run(txn: Transaction) -> T:
            if (scope := txn.open(self.address)) is None:
                raise PayloadNotFound("")
            txn.buffer.update.set_tier(Tier.REWRITE)
            return work(scope)

        return self.index.write(run, [self.address], urgent=True)


def holds_secret(policy: Policy, found: Found) -> bool:
    blocks = (_block(start, found) for start in _starts(found.row.size))
    return any(piece.counts for piece in policy.stream().through(blocks))


def upload_cleaned(
    services: Services, policy: Policy, address: Address, id: bytes, size: int, uploads: ExitStack
) -> Content:
    """Raises `PayloadNotFound` or `PayloadRevoked` if the payload goes in the meantime."""

    def read(start: int, txn: Transaction) -> bytes:
        session = open_session(services.index, txn, address)
        if not (found := session and look_up(session, id)):
            raise PayloadNotFound(format_ref(id))
        return _block(start, found)

    blocks = (services.index.read(partial(read, start)) for start in _starts(size))
    first, whole = next(blocks, b""), None
    if size <= _WHOLE_JSON_BYTES and looks_like_json(first):
        whole = _redact_whole(policy, b"".join([first, *blocks]))
        first, policy = whole.data, Policy.off()
    upload = Upload(_CopyTarget(services.index, address), policy, services.limits.chunk_bytes)
    uploads.enter_context(closing(upload))
    upload.write(first)
    for data in blocks:
        upload.write(data)
    return upload.finish() if whole is None else replace(upload.finish(), redactions=whole.counts)


def _starts(size: int) -> range:
    return range(0, size, _READ_BYTES)


def _block(start: int, found: Found) -> bytes:
    return read_from(found.session.scope, found.content(), start, start + _READ_BYTES)[0]


class _Survey(NamedTuple):
    policy: Policy
    sizes: dict[bytes, int]
    """The sizes of the payloads that hold the secret, by id."""
    in_documents: bool
    has_leftovers: bool
    """What was deleted but not yet swept may hold the secret too."""
    held: list[Item]
    unsearched: list[Item]
    found: list[Item]


def scrub_session(owner: Owner, texts: Texts, dry_run: bool) -> Receipt:
    """Scrub one session. Only an admin's scrub covers its archives, which may be an earlier owner's."""
    secrets = _to_secrets(texts)
    if holds := owner.read(lambda session: session.custody.holds):
        raise LegalHold(holds)
    return _scrub_texts(Erasure(owner.services, "scrub", dry_run), secrets, owner.principal, owner.is_admin)


def scrub_store(services: Services, texts: Texts, dry_run: bool) -> Receipt:
    return _scrub_texts(Erasure(services, "scrub", dry_run), _to_secrets(texts), None, True)


def rescan(erasure: Erasure) -> Receipt:
    """Apply the rules of the store's policy, and the blocklist, to all that is stored."""
    blocklist, rules = erasure.services.blocklist, erasure.services.policy.rules_only()
    blocklist.refresh()

    def removal(owner: Principal) -> Removal:
        return Removal(blocklist.policy(owner, rules), MARGIN, True, blocklist.alone(owner))

    def begin(step: Step) -> None:
        step.then(Shredder.spare_the_reserve)
        step.record("rescan", EVERYONE, detail | {"rules": rules_digest(rules)})

    detail: Detail = {"run": os.urandom(8).hex()}
    erasure.step(begin, [])
    return Scrub(erasure, removal, detail, None).run()


def rules_digest(policy: Policy) -> str:
    return policy.rules_only().snapshot().policy_digest[:16]


def to_secret(field: str, text: object) -> bytes:
    if len(secret := to_bytes(field, text).strip()) < MIN_SECRET_BYTES:
        raise ValidationError(field, f"must be at least {MIN_SECRET_BYTES} bytes, besides white space")
    return secret


def check_of(key: FingerprintKey, run: str, secret: bytes) -> int:
    """Sixteen bits: enough for a restore to refuse a wrong text, and too few to single out the right one."""
    return int.from_bytes(key.digest(name_of("check", run, secret))[:2])


def _accented_forms(secret: bytes) -> list[bytes]:
    """The secret, and the same with its accents composed and apart, which no reader can tell from it."""
    text = secret.decode(errors="surrogateescape")
    forms = unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)
    encoded = (form.encode(errors="surrogateescape") for form in forms)
    return [form for form in dict.fromkeys([secret, *encoded]) if len(form) >= MIN_SECRET_BYTES]


def _fingerprint(key: FingerprintKey, secret: bytes) -> list[Spelling]:
    """Nothing unless every form has one, since a restore that has a fingerprint does not ask for the text."""
    forms = list(map(key.spellings, _accented_forms(secret)))
    return [each for spellings in forms for each in spellings] if all(forms) else []


def _to_secrets(texts: Texts) -> list[bytes]:
    is_several = isinstance(texts, Iterable) and not isinstance(texts, str | bytes | bytearray | memoryview)
    if not (secrets := [to_secret("text", text) for text in (texts if is_several else [texts])]):
        raise ValidationError("text", "must be a text, or a list of at least one")
    return secrets


def _scrub_texts(
    erasure: Erasure, secrets: list[bytes], session: Principal | None, with_archives: bool
) -> Receipt:
    """Block and record first: no write may pass the search, and a backup may hold what it does not find."""
    services, run, whose = erasure.services, os.urandom(8).hex(), session or EVERYONE
    spellings = [_fingerprint(services.blocklist.key, secret) for secret in secrets]
    checks = [check_of(services.blocklist.key, run, secret) for secret in secrets]
    detail: Detail = {"run": run, "whole_store": int(session is None), "archives": int(with_archives)}

    def begin(step: Step) -> None:
        step.then(Shredder.spare_the_reserve)
        block(step, whose, run, spellings)
        for first in range(0, len(checks), _CHECKS_PER_RECORD):
            own: Detail = {"first": first, "checks": checks[first : first + _CHECKS_PER_RECORD]}
            step.record("scrub", whose, detail | own)

    erasure.blocked = tuple(map(bool, spellings))
    erasure.step(begin, None if any(spellings) else [])
    services.blocklist.refresh()
    removal = Removal.of_secrets(services, secrets, [each for forms in spellings for each in forms])
    Scrub(erasure, lambda owner: removal, detail, session, with_archives=with_archives).run()
    if session is None:
        queue_held(erasure, run, len(secrets))
    return erasure.receipt()


def queue_held(erasure: Erasure, run: str, texts: int) -> None:
    """Queue what holds kept from a scrub of the whole store."""

    def work(step: Step) -> None:
        queued = enqueue(step, "scrub", Principal(session_id=run), erasure.waiting, texts=texts)
        step.record("queue-scrub", Principal(), {"run": run, **queued})

    if erasure.waiting:
        erasure.step(work, [])


def scrub_again(erasure: Erasure, row: QueueRow) -> None:
    """Carry out a queued scrub by its fingerprints, in the whole store, as held sessions may have forks."""
    services, run = erasure.services, row.name
    rows = services.index.read(partial(stored_rows, services.index)).values()
    known = {number: each.spellings for each in rows for its_run, number in each.scrubs if its_run == run}
    if known:
        removal = Removal.of_secrets(services, [], [each for forms in known.values() for each in forms])
        detail: Detail = {"run": run, "whole_store": 1, "archives": 1}
        erasure.step(lambda step: step.record("scrub", EVERYONE, detail), [])
        Scrub(erasure, lambda owner: removal, detail, None).run()
        queue_held(erasure, run, row.texts)
    else:
        holds = services.index.read(partial(HoldsByAddress, services.index))
        erasure.waiting += [each for each in row.targets if holds.on(each.address, each.subject)]
    if lacking := row.texts - len(known):
        reason = f"{lacking} of a queued scrub's texts had no fingerprint to search by; scrub them again"
        erasure.retained.append(Item(kind="text", reason=reason))


class Scrub:
    """One scrub or rescan, of a session or of the whole store. A held scope is reported and left alone.

    Scopes are searched, and payloads copied, before the write lock is taken. `removal` says what to remove
    from an owner's scopes, and `detail` goes into each audit record.
    """

    def __init__(
        self,
        erasure: Erasure,
        removal: Callable[[Principal], Removal],
        detail: Detail,
        session: Principal | None,
        *,
        with_archives: bool = True,
    ) -> None:
        self._erasure = erasure
        self._index = erasure.services.index
        self._removal = removal
        self._detail = detail
        self._session = session
        self._with_archives = with_archives

    def run(self) -> Receipt:
        erasure, done = self._erasure, set[Address]()
        # A second pass covers any fork or archive that took the secret from a scope before it was scrubbed.
        for _ in range(2):
            for address in self._index.read(self._addresses):
                if address not in done:
                    done.add(address)
                    with erasure.passing_damage("text"):
                        self._scrub(address)
        with erasure.passing_damage("text"):
            erasure.finish_others(done)
        return erasure.receipt()

    def _addresses(self, txn: Transaction) -> list[Address]:
        if self._session is None:
            return txn.directory.addresses()
        address = session_address(self._index, self._session.workspace_id, self._session.session_id)
        return [address, *(txn.directory.addresses(archive_prefix(address)) if self._with_archives else ())]

    def _scrub(self, address: Address) -> None:
        erasure = self._erasure
        if address[:1] == Kind.HIDDEN:
            erasure.step(lambda step: drop_if_abandoned(step, address), [address])
            return
        survey = self._index.read(partial(self._survey, address))
        if survey is None:
            return
        erasure.held += survey.held
        erasure.waiting += [Target(address, item.subject_id) for item in survey.held]
        erasure.retained += survey.unsearched
        if erasure.dry_run:
            erasure.erased += survey.found
        elif survey.found or survey.has_leftovers:
            attempt = partial(self._replace, address, survey)
            for ids in _batches(survey.sizes):
                erasure.in_shrinking_batches(ids, len(ids), attempt)
            if not survey.sizes:
                with erasure.reporting_partial():
                    attempt([])

    def _replace(self, address: Address, survey: _Survey, ids: Sequence[bytes]) -> None:
        """One step, which frees the originals' room for the next. The first also cleans the documents."""
        services, copies = self._erasure.services, {}
        with ExitStack() as uploads:
            for id in ids:
                with suppress(PayloadNotFound, PayloadRevoked):  # It was erased since the survey.
                    size = survey.sizes[id]
                    copies[id] = upload_cleaned(services, survey.policy, address, id, size, uploads)
            is_first = not ids or ids[0] == next(iter(survey.sizes))
            work = partial(self._apply, address, copies, survey.in_documents and is_first)
            self._erasure.try_step(work, locks_to_rekey(address))

    def _survey(self, address: Address, txn: Transaction) -> _Survey | None:
        opened = open_any(self._index, txn, address, 0)
        if opened is None:
            return None
        scope, policy, payloads, damaged = opened.scope, self._removal(opened.owner).policy, [], []
        for found in all_of(opened.session) if opened.session else ():
            try:
                if found.row.is_readable and holds_secret(policy, found):
                    payloads.append(found)
            except StoreCorrupt as error:
                damaged.append(payloads_item("text", opened.owner, [found], reason=damaged_reason(error)))
        rewritten = self._rewrite(opened, only_count=True)
        places, damaged = rewritten.places, damaged + rewritten.retained(opened.owner)
        items = _items(opened, payloads, places)
        if opened.holds:
            return _Survey(policy, {}, False, False, items, damaged, [])
        has_leftovers = scope.entry.marked or bool(dead_uploads(self._index.engine, scope))
        sizes = {found.id: found.row.size for found in payloads}
        return _Survey(policy, sizes, bool(places), has_leftovers, [], damaged, items)

    def _apply(self, address: Address, copies: dict[bytes, Content], in_documents: bool, step: Step) -> None:
        opened = open_any(self._index, step.txn, address, step.now)
        if opened is None:
            return
        places = self._rewrite(opened, only_count=bool(opened.holds)).places if in_documents else {}
        # The title is in the head, which may just have been rewritten.
        session = opened.session and open_session(self._index, step.txn, address, step.now)
        found = (look_up(session, id) for id in copies) if session else ()
        payloads = [each for each in found if each and each.row.is_readable]
        if opened.holds:  # A hold was placed after the survey.
            step.held += _items(opened, payloads, places)
            step.waiting += [Target(address, item.subject_id) for item in step.held]
            return
        step.erased += _items(opened, payloads, places)
        # If a text has no fingerprint, a host could write it back from state that it read earlier, so the era
        # ends. `blocked` is unset for a rescan, a replay and a queued scrub.
        if session and places and not all(self._erasure.blocked or ()):
            session.head.revocations += 1
            session.save_head()
        if session and payloads:
            replace_payloads(session, payloads, copies)
            mark_revoked(step, session, payloads, self._erasure.action, self._detail)
        elif places:
            step.record(self._erasure.action, opened.owner, self._detail)
        step.purge(opened.scope)

    def _rewrite(self, opened: OpenScope, only_count: bool) -> Rewritten:
        scope, vault, removal = opened.scope, self._erasure.services.vault, self._removal(opened.owner)
        exact: list[Place] = []
        others: list[Place] = []
        for place in documents(scope):
            is_exact = removal.keeps_values and place.table is RECORDS and not place.row.is_plain
            (exact if is_exact else others).append(place)
        moved = move_to_vault(
            scope, vault, exact, Leak(removal).remove, removal.blocked, only_count=only_count
        )
        lost = rewrite(scope, vault, others, Leak(removal).remove, only_count=only_count)
        return Rewritten(
            dict(Counter(lost.places) + Counter(moved.places)), lost.unsearched + moved.unsearched
        )


def _items(opened: OpenScope, payloads: list[Found], places: dict[str, int]) -> list[Item]:
    reason = held_reason(opened.holds) if opened.holds else ""
    item = payloads_item("text", opened.owner, payloads, places=places, reason=reason)
    return [item] if payloads or places else []


def _batches(sizes: dict[bytes, int]) -> Iterable[Sequence[bytes]]:
    """Split the payloads' ids into steps."""
    return in_batches(sizes, lambda id: _LEAST_COPY_BYTES + min(sizes[id], _MOST_COPY_BYTES), _STEP_BYTES)
