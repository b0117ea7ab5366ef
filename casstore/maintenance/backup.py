"""Backup, and a restore that does not bring erased data back."""

import time
from contextlib import closing
from datetime import datetime
from functools import partial

from casstore_index.audit import AuditEntry, AuditLog
from casstore_index.errors import ValidationError
from casstore_index.local.folder import open_folder
from casstore_index.local.upkeep import copy_to_folder
from casstore_index.transaction import Transaction
from casstore_index.types import Record
from casstore_redaction import Policy

from ..core import audit, tokens
from ..core.fingerprints import FingerprintKey
from ..core.locations import copier, is_url, settings_at
from ..core.outputs import Location, new_output, to_path
from ..core.services import Services
from ..core.vault import Vault, VaultKey
from ..erasure.blocking import replace_all
from ..erasure.log import ErasureLog, read_erasure_log
from .replay import replay
from .scrubs import Secrets, scrubbed_by_run


class RestoreReport(Record, frozen=True):
    replayed: int
    """The audit records that the backup lacked."""
    warnings: list[str]
    log_written_at: datetime | None = None
    """Whatever was erased after this is back. For a log of release 0.1, the time of its last record."""


def copy(
    services: Services,
    action: str,
    to: Location,
    objects: str | None,
    key_to: Location | None,
    include_key: bool,
) -> None:
    with copier(services.index, to, objects, key_to, include_key) as copy_there:
        audit.record_disclosure(services, action)  # First, so that the copy's log has the record too.
        copy_there()


def restore(
    source: Location,
    to: Location,
    erasures: Location | None,
    key: bytes | str | None,
    vault_key: VaultKey,
    secrets: Secrets,
    policy: Policy | None,
    actor: str,
) -> RestoreReport:
    if is_url("backup", source) or is_url("to", to):
        raise ValidationError("to", "and the backup must be folders; restore into one, and then copy that")
    if not isinstance(policy, Policy | None):
        raise ValidationError("policy", f"must be a Policy, not {type(policy).__name__}")
    path, settings = to_path("backup", source), settings_at(source)
    with closing(open_folder(path, key, create=False, catch_up=False)) as original:
        log = original.read(lambda txn: AuditLog(txn.view(audit.audit_address(original))).ends)
        later = (
            None
            if erasures is None
            else _later(erasures, audit.public_key(original), log.last, log.last_hash)
        )
        entries, rows = (later.entries, later.fingerprints(original)) if later else ([], None)
        scrubs = scrubbed_by_run(FingerprintKey(original), entries, (rows or {}).values(), secrets)
        with new_output(to, is_folder=True) as folder:
            copy_to_folder(original, folder)
            with closing(open_folder(folder, key, create=False)) as index:
                services = Services(
                    index,
                    policy or settings.policy,
                    settings.limits,
                    settings.lifetimes,
                    time.time,
                    Vault(index, vault_key),
                    actor=actor,
                )
                if rows is not None:
                    replace_all(services, rows)
                warnings = replay(services, entries, scrubs)
                index.write(partial(_continue_log, services, entries, services.clock()), None)
                if later is None and index.write(partial(_revoke_tokens, services, services.clock()), None):
                    warnings.append("without an erasure log, every token was revoked; create new ones")
    last_time = entries[-1].created_at if entries else None
    return RestoreReport(len(entries), warnings, (later.seal.written_at or last_time) if later else None)


def _later(erasures: Location, public_key: str, last: int, last_hash: str) -> ErasureLog:
    """The log from after the backup's last entry, which must follow from it without a gap."""
    log = read_erasure_log(erasures, public_key, after=last)
    later, seal = log.entries, log.seal
    if seal.last_sequence < last:
        raise ValidationError("erasures", "is older than the backup; use the newest erasure log")
    follows = (later[0].sequence - 1, later[0].previous) if later else (seal.last_sequence, seal.last_hash)
    if follows != (last, last_hash):
        raise ValidationError(
            "erasures",
            "does not continue from this backup, so erasures may be missing: the log starts too late, "
            "or the backup was itself used as a store, if only for an export",
        )
    return log


def _revoke_tokens(services: Services, now: float, txn: Transaction) -> int:
    """Any of them may have been revoked since the backup."""
    return sum(
        tokens.withdraw(services, now, each.id, txn) for each in tokens.all_tokens(services.index, txn)
    )


def _continue_log(services: Services, entries: list[AuditEntry], now: float, txn: Transaction) -> None:
    log = AuditLog(txn.ensure(audit.audit_address(services.index)))
    for entry in entries:
        log.append(entry)
    audit.record(services, txn, now, "restore", detail={"replayed": len(entries)})
