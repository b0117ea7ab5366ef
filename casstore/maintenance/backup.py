"""Backup, and a restore that does not bring erased data back."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from casstore_index.audit import AuditEntry, AuditLog
from casstore_index.errors import SecretsNeeded, ValidationError
from casstore_index.local.folder import open_folder
from casstore_index.local.upkeep import copy_to_folder
from casstore_index.transaction import Transaction
from casstore_index.types import Record

from ..core import audit
from ..core.locations import copier, is_url, settings_at
from ..core.outputs import Location, new_output, to_path
from ..core.services import Services
from ..core.vault import Vault, VaultKey
from ..erasure.log import read_erasure_log
from .replay import replay

Secrets = Sequence[str | bytes | None]


class RestoreReport(Record, frozen=True):
    replayed: int
    """The audit records that the backup lacked."""
    warnings: list[str]


def copy(
    services: Services,
    action: str,
    to: Location,
    objects: str | None,
    key_to: Location | None,
    include_key: bool,
) -> None:
    with copier(services.index, to, objects, key_to, include_key) as copy_there:
        append = partial(audit.record, services, now=services.clock(), action=action)
        # Recorded first, so that the copy's log has the record too.
        audit.record_copy(services.index, append, [audit.audit_address(services.index)])
        copy_there()


def restore(
    source: Location,
    to: Location,
    erasures: Location | None,
    key: bytes | str | None,
    vault_key: VaultKey,
    secrets: Secrets,
    clock: Callable[[], float],
) -> RestoreReport:
    if is_url("backup", source) or is_url("to", to):
        raise ValidationError("to", "and the backup must be folders; restore into one, and then copy that")
    path, settings = to_path("backup", source), settings_at(source)
    with closing(open_folder(path, key, create=False)) as original:
        log = original.read(lambda txn: AuditLog(txn.view(audit.audit_address(original))).ends)
        entries = (
            [] if erasures is None else _later(erasures, audit.public_key(original), log.last, log.last_hash)
        )
        texts = _texts_by_run(entries, secrets)
        with new_output(to, is_folder=True) as folder:
            copy_to_folder(original, folder)
            with closing(open_folder(folder, key, create=False)) as index:
                services = Services(
                    index,
                    settings.policy,
                    settings.limits,
                    settings.lifetimes,
                    clock,
                    Vault(index, vault_key),
                )
                warnings = replay(services, entries, texts)
                index.write(partial(_continue_log, services, entries, clock()), None)
    return RestoreReport(len(entries), warnings)


def _later(erasures: Location, public_key: str, last: int, last_hash: str) -> list[AuditEntry]:
    """The entries after the backup's last, which must follow from it without a gap."""
    later, seal = read_erasure_log(erasures, public_key, after=last)
    if seal.last_sequence < last:
        raise ValidationError("erasures", "is older than the backup; use the newest erasure log")
    follows = (later[0].sequence - 1, later[0].previous) if later else (seal.last_sequence, seal.last_hash)
    if follows != (last, last_hash):
        raise ValidationError(
            "erasures",
            "does not continue from this backup, so erasures may be missing: the log starts too late, "
            "or the backup was itself used as a store, if only for an export",
        )
    return later


def _texts_by_run(entries: list[AuditEntry], secrets: Secrets) -> dict[object, str | bytes | None]:
    runs = {entry.detail["run"]: entry for entry in reversed(entries) if entry.action == "scrub"}
    firsts = sorted(runs.values(), key=lambda entry: entry.sequence)
    if isinstance(secrets, str | bytes) or not isinstance(secrets, Sequence) or len(secrets) > len(firsts):
        raise ValidationError("secrets", f"must be a list with one text for each of {len(firsts)} scrub(s)")
    if len(secrets) < len(firsts):
        raise SecretsNeeded([f"{entry.id} at {entry.created_at:%Y-%m-%d %H:%M} UTC" for entry in firsts])
    return {entry.detail["run"]: text for entry, text in zip(firsts, secrets, strict=True)}


def _continue_log(services: Services, entries: list[AuditEntry], now: float, txn: Transaction) -> None:
    log = AuditLog(txn.ensure(audit.audit_address(services.index)))
    for entry in entries:
        log.append(entry)
    audit.record(services, txn, now, "restore", detail={"replayed": len(entries)})
