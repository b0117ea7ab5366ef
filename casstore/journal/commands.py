"""`Session.commands`, and giving up on those that a dead process left pending."""

import builtins
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from casstore_index.blob import Withheld
from casstore_index.directory import Address, Kind
from casstore_index.errors import (
    CasstoreError,
    CommandConflict,
    CommandFailed,
    CommandPending,
    CommandUnknown,
    PayloadHashOnly,
    ValidationError,
)
from casstore_index.scope import Scope
from casstore_index.tables import name_of
from casstore_index.transaction import Transaction
from casstore_index.types import Record
from casstore_index.types.base import check_text
from casstore_redaction import Policy

from ..blobs.tree import draft_document
from ..blobs.write import save
from ..contract import check_identifier
from ..core.owner import OpenSession, Owner
from ..core.services import Services, to_datetime
from ..core.settings import to_seconds
from ..core.tables import COMMANDS, PENDING_COMMANDS, CommandRow, CommandStatus, Form
from ..core.values import form_of, redact
from .events import load

_MAX_FINGERPRINT_BYTES = 256


class CommandRecord(Record, frozen=True):
    """One admitted command. Its result is text, bytes or JSON, and both that and its error are redacted."""

    _content = ("result", "error")

    execution_id: str
    command_id: str
    fingerprint: str
    status: CommandStatus
    created_at: datetime
    result: Any = None
    error: str = ""
    hash_only: bool = False
    """Set if the redaction policy withheld the result or the error."""


class CommandResult:
    """A result and an error, redacted and ready to be stored."""

    def __init__(self, policy: Policy, result: object, error: str) -> None:
        self._form = form_of(result)
        self._result = None if result is None else draft_document(redact(policy, result, "result"))
        self._error = draft_document(redact(policy, error)) if error else None

    def fill(self, scope: Scope, command: CommandRow) -> None:
        command.status = CommandStatus.COMPLETED if self._error is None else CommandStatus.FAILED
        command.result, command.form = save(scope, self._result) if self._result else None, self._form
        command.error = save(scope, self._error) if self._error else None


def put_command(scope: Scope, command: CommandRow) -> None:
    name = name_of(command.execution_id, command.command_id)
    scope.put(COMMANDS, name, command)
    if command.status is CommandStatus.PENDING:
        scope.put(PENDING_COMMANDS, name, command.created)
    else:
        scope.delete(PENDING_COMMANDS, name)


def to_record(scope: Scope, command: CommandRow) -> CommandRecord:
    return CommandRecord(
        command.execution_id,
        command.command_id,
        command.fingerprint,
        command.status,
        to_datetime(command.created),
        load(scope, command.result, command.form),
        load(scope, command.error, Form.TEXT) or "",
        isinstance(command.result, Withheld) or isinstance(command.error, Withheld),
    )


def list_commands(scope: Scope, execution_id: str) -> list[CommandRecord]:
    commands = [row for _, row in scope.rows(COMMANDS) if row.execution_id == execution_id]
    commands.sort(key=lambda command: (command.created, command.command_id))
    return [to_record(scope, command) for command in commands]


def reconcile_commands(services: Services, max_age: float | timedelta) -> int:
    """Mark overdue pending commands as unknown, and count them.

    Sessions' heads are left alone, so that this does not keep an idle session from expiring.
    """
    index, cutoff = services.index, services.clock() - to_seconds("max_age", max_age)

    def overdue(scope: Scope) -> list[bytes]:
        return [name for name, created in scope.rows(PENDING_COMMANDS) if created <= cutoff]

    def give_up(address: Address, txn: Transaction) -> int:
        if (scope := txn.open(address)) is None:
            return 0
        commands = list(filter(None, scope.get_many(COMMANDS, overdue(scope))))
        for command in commands:
            put_command(scope, replace(command, status=CommandStatus.UNKNOWN))
        return len(commands)

    def has_overdue(address: Address, txn: Transaction) -> bool:
        return bool(overdue(txn.view(address)))

    return sum(
        index.write(partial(give_up, address), [address])
        for address in index.read(lambda txn: txn.directory.addresses(Kind.SESSION))
        if index.read(partial(has_overdue, address))
    )


class Commands:
    """The commands of one execution. Each is admitted durably before it runs, and so runs at most once.

    A fingerprint is the host's own name for what a command asks. Using an id under another fingerprint
    raises `CommandConflict`.
    """

    def __init__(self, owner: Owner, execution_id: str) -> None:
        self._owner = owner
        self.execution_id = check_identifier("execution_id", execution_id)

    def __repr__(self) -> str:
        return f"<Commands {self.execution_id!r} of session {self._owner.principal.session_id!r}>"

    def begin(self, id: str, fingerprint: str) -> tuple[CommandRecord, bool]:
        """The command's record, and whether this call admitted it. Only the caller that did may run it."""
        return self._admit(id, fingerprint)[1:]

    def complete(
        self, id: str, fingerprint: str, result: object = None, error: BaseException | str | None = None
    ) -> CommandRecord:
        """Record the outcome of a command that is pending or unknown, and give its record.

        The first completion stands. With an error, the command has failed.
        """
        check_command(id, fingerprint)
        if isinstance(error, BaseException):
            error = str(error) or type(error).__name__
        if not isinstance(error, str | None):
            raise ValidationError("error", f"must be text or an exception, not {type(error).__name__}")
        return self._owner.services.blocklist.enforce(
            lambda: self._finish(id, fingerprint, CommandResult(self._owner.policy, result, error or ""))
        )

    def get(self, id: str) -> CommandRecord | None:
        """The command's record, or None if it was never admitted."""
        name = name_of(self.execution_id, check_identifier("id", id))

        def get(session: OpenSession) -> CommandRecord | None:
            command = session.scope.get(COMMANDS, name)
            return to_record(session.scope, command) if command else None

        return self._owner.read(get)

    def list(self) -> builtins.list[CommandRecord]:
        """The execution's commands, oldest first."""
        return self._owner.read(lambda session: list_commands(session.scope, self.execution_id))

    def run(self, id: str, fingerprint: str, fn: Callable[[], object]) -> Any:
        """Call `fn` if the command is new, and give its result as stored, which is what a repeat gives too.

        What `fn` raises is recorded and passes on, and a repeat raises `CommandFailed`. A command that has
        no outcome raises `CommandPending` or `CommandUnknown`.
        """
        if not callable(fn):
            raise ValidationError("fn", "must be a function of no arguments")
        command, record, is_leader = self._admit(id, fingerprint)
        if not is_leader:
            if record.status is CommandStatus.COMPLETED and isinstance(command.result, Withheld):
                raise PayloadHashOnly(command.result.size)
            return _replay(record)
        try:
            try:
                result = fn()
            except Exception as error:
                record = self.complete(id, fingerprint, error=error)
                raise
            record = self.complete(id, fingerprint, result)
        finally:
            # The call was interrupted, or the result could not be stored.
            if record.status is CommandStatus.PENDING:
                with suppress(CasstoreError):
                    self._finish(id, fingerprint, None)
        return result if record.hash_only else _replay(record)

    def _admit(self, id: str, fingerprint: str) -> tuple[CommandRow, CommandRecord, bool]:
        check_command(id, fingerprint)

        def admit(session: OpenSession) -> tuple[CommandRow, CommandRecord, bool]:
            known = self._find(session.scope, id, fingerprint)
            command = known or CommandRow(self.execution_id, id, fingerprint, session.now)
            if not known:
                put_command(session.scope, command)
            return command, to_record(session.scope, command), not known

        return self._owner.write(admit)

    def _finish(self, id: str, fingerprint: str, outcome: CommandResult | None) -> CommandRecord:
        """Record the outcome, unless one stands already. With None, the command becomes unknown."""

        def finish(session: OpenSession) -> CommandRecord:
            command = self._find(session.scope, id, fingerprint)
            if command is None:
                raise ValidationError("id", "names no command of this execution; call begin first")
            if not command.is_finished:
                command.status = CommandStatus.UNKNOWN
                if outcome:
                    outcome.fill(session.scope, command)
                put_command(session.scope, command)
            return to_record(session.scope, command)

        return self._owner.write(finish)

    def _find(self, scope: Scope, id: str, fingerprint: str) -> CommandRow | None:
        command = scope.get(COMMANDS, name_of(self.execution_id, id))
        if command and command.fingerprint != fingerprint:
            raise CommandConflict(self.execution_id, id)
        return command


def check_command(id: object, fingerprint: object) -> None:
    check_identifier("id", id)
    check_text("fingerprint", fingerprint, _MAX_FINGERPRINT_BYTES)


def _replay(record: CommandRecord) -> Any:
    if record.status is CommandStatus.PENDING:
        raise CommandPending(record.execution_id, record.command_id)
    if record.status is CommandStatus.UNKNOWN:
        raise CommandUnknown(record.execution_id, record.command_id)
    if record.status is CommandStatus.FAILED:
        raise CommandFailed(record.execution_id, record.command_id, record.error)
    return record.result
