"""Retention rules, and the sweep that applies them and erases what else is due."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import islice, takewhile

from casstore_index.audit import AuditLog, Detail
from casstore_index.chores import STEP_ROWS
from casstore_index.directory import Address, Kind
from casstore_index.errors import StoreFull, ValidationError
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction
from casstore_index.types import Principal, Record

from ..blobs.collect import dead_uploads
from ..contract import check_identifier
from ..core import audit
from ..core.custody import governance
from ..core.outputs import Progress
from ..core.owner import OpenSession
from ..core.scopes import OpenScope, open_any
from ..core.services import Services
from ..core.settings import DAY, to_seconds
from ..core.tables import HELD, IDLE_RULES, QUEUE_RECEIPTS, RETAINED
from .endings import end_session, retained_until
from .receipts import Item, Receipt
from .steps import Erasure, Step, held_reason, item_about, locks_to_rekey
from .subjects import resume_erasures


class RetentionRule(Record, frozen=True):
    """A sweep erases each session that nothing has written to for `idle`."""

    idle: timedelta
    workspace: str | None


def set_retention(services: Services, idle: float | timedelta | None, workspace: str | None) -> None:
    name = "" if workspace is None else check_identifier("workspace", workspace)
    seconds = None if idle is None else float(to_seconds("idle", idle))
    if seconds == 0:
        raise ValidationError("idle", "must be above zero; None removes the rule")
    now = services.clock()

    def work(txn: Transaction) -> None:
        put_rule(txn.ensure(governance(services.index)), name, seconds)
        audit.record(services, txn, now, "retention", Principal(name), {"idle_seconds": seconds})

    services.index.write(work, None, urgent=True)


def put_rule(scope: Scope, workspace: str, seconds: float | None) -> None:
    if seconds is None:
        scope.delete(IDLE_RULES, workspace.encode())
    else:
        scope.put(IDLE_RULES, workspace.encode(), seconds)


def rules(services: Services) -> list[RetentionRule]:
    rows = services.index.read(lambda txn: sorted(txn.view(governance(services.index)).rows(IDLE_RULES)))
    return [RetentionRule(timedelta(seconds=seconds), name.decode() or None) for name, seconds in rows]


def sweep(
    services: Services,
    dry_run: bool,
    progress: Progress | None,
    queued: Callable[[Erasure], list[Callable[[], None]]],
) -> Receipt:
    """Each scope is first swept as a dry run, so that only those with something due take the write lock.

    `queued` gives the work that released holds have freed, some of which belongs to higher layers.
    """
    erasure = Erasure(services, "sweep", dry_run)
    # What finds no room must not stop the rest, which may make some. So it is tried again at the end.
    later: list[Callable[[], None]] = []

    def attempt(work: Callable[[], None]) -> None:
        try:
            with erasure.passing_damage("leftovers"):
                work()
        except StoreFull:
            later.append(work)

    def sweep_scope(address: Address) -> None:
        while address[:1] == Kind.AUDIT and not dry_run and erasure.step(_trim_ahead, [address]):
            continue
        work = partial(_sweep_scope, address)
        if dry_run or erasure.would_erase(work):
            erasure.step(work, locks_to_rekey(address))

    attempt(partial(_finish_erasures, erasure))
    attempt(lambda: erasure.add(resume_erasures(services, dry_run)))
    with erasure.passing_damage("leftovers"):
        for work in queued(erasure):
            attempt(work)
    addresses = services.index.read(lambda txn: txn.directory.addresses())
    for done, address in enumerate(addresses, 1):
        attempt(partial(sweep_scope, address))
        if progress:
            progress(done, len(addresses))
    attempt(partial(erasure.finish_others, addresses))
    for work in later:
        with erasure.reporting_partial(), erasure.passing_damage("leftovers"):
            work()
    if erasure.erased:
        counts: Detail = {"erased": len(erasure.erased), "held": len(erasure.held)}
        with erasure.passing_damage("leftovers"):
            erasure.step(lambda step: step.record("sweep", Principal(), counts), [])
    if not dry_run:
        services.index.engine.collect()
    return erasure.receipt()


def _finish_erasures(erasure: Erasure) -> None:
    index = erasure.services.index
    numbers = index.read(lambda txn: txn.directory.unfinished())
    if numbers and not erasure.dry_run:
        index.finish_erasures()
        numbers -= index.read(lambda txn: txn.directory.unfinished())
    erasure.erased += [Item(kind="leftovers", reason="an unfinished erasure") for _ in numbers]


def _sweep_scope(address: Address, step: Step) -> None:
    index, kind = step.services.index, address[:1]
    if kind == Kind.HIDDEN:
        if drop_if_abandoned(step, address):
            step.erased.append(Item(kind="leftovers", reason="an unfinished fork or import"))
    elif opened := open_any(index, step.txn, address, step.now):
        if kind == Kind.AUDIT:
            _trim(step, opened.scope, _expired_records(step, opened.scope, None))
        if not (opened.session and _expire(step, opened.session)):
            clear_leftovers(step, opened)


def drop_if_abandoned(step: Step, hidden: Address) -> bool:
    is_abandoned = step.txn.directory.get(hidden) and not step.services.index.engine.is_lit(hidden[1:])
    if is_abandoned:
        step.drop(hidden)
    return bool(is_abandoned)


def _expire(step: Step, session: OpenSession) -> bool:
    """Erase a session, tombstone or archive whose time is up, and say whether it went."""
    head, address = session.head, session.scope.address
    if head.ended is None:
        own, common = step.txn.view(governance(session.index)).get_many(
            IDLE_RULES, [head.workspace.encode(), b""]
        )
        kind, due = "session", head.updated + (own or common or float("inf"))
    elif address[:1] == Kind.ARCHIVE:
        kind, due = "archive", retained_until(step, head.ended)
    else:
        kind, due = "tombstone", head.ended + step.services.lifetimes.tombstone_days * DAY
    if step.now < due:
        return False
    if session.custody.holds:
        step.held.append(item_about(kind, head.principal, reason=held_reason(session.custody.holds)))
        return False
    if kind == "session":
        end_session(step, session, "expire", "idle")
    else:
        step.erased.append(item_about(kind, head.principal, size=head.size, reason="expired"))
        step.drop(address)
        step.record(f"expire-{kind}", head.principal, {"incarnation": head.incarnation.hex()}, size=head.size)
    return True


def clear_leftovers(step: Step, opened: OpenScope) -> None:
    """Erase what was deleted or overwritten, and what dead writers left."""
    scope = opened.scope
    released = [] if opened.holds else [position for position, _ in scope.rows(RETAINED)]
    if released or scope.entry.marked or dead_uploads(step.services.index.engine, scope):
        for position in released:
            scope.delete(RETAINED, position)
        step.erased.append(item_about("leftovers", opened.owner, reason="deleted, overwritten or unfinished"))
        step.purge(scope)
        if released:
            step.record("release-retained", opened.owner, {"rows": len(released)})


def _trim_ahead(step: Step) -> bool:
    """If more audit records have expired than one commit should delete, delete that many."""
    scope = step.txn.open(audit.audit_address(step.services.index))
    if scope is None or _expired_records(step, scope, STEP_ROWS) < STEP_ROWS:
        return False
    _trim(step, scope, STEP_ROWS)
    return True


def _expired_records(step: Step, scope: Scope, most: int | None) -> int:
    if next(step.txn.view(governance(step.services.index)).rows(HELD), None):
        return 0  # While any hold is in force, any record may be evidence for it.
    expired = takewhile(lambda entry: entry.expires_at.timestamp() <= step.now, AuditLog(scope).entries())
    return sum(1 for _ in islice(expired, most))


def _trim(step: Step, scope: Scope, count: int) -> None:
    if count:
        log = AuditLog(scope)
        log.trim(count)
        for position, _ in list(scope.between(QUEUE_RECEIPTS, (0,), (log.ends.first,))):
            scope.delete(QUEUE_RECEIPTS, position)
        scope.mark()
        step.erased.append(Item(kind="audit", places={"audit log": count}, reason="expired"))
