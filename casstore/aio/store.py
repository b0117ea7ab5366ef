"""Opening a store, its administration and catalogs, and the functions at the top level."""

from collections.abc import Callable, Coroutine, Iterable
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

import casstore

from ..core.outputs import Location
from .journal import HostState
from .session import Reader, Session
from .twins import Opening, Twin, direct_to, iterated, threaded, threaded_to
from .workers import run

P = ParamSpec("P")
T = TypeVar("T")


class Admissions(Twin[casstore.Admissions]):
    save = threaded(casstore.Admissions.save)
    load = threaded(casstore.Admissions.load)


class Routes(Twin[casstore.Routes]):
    save = threaded(casstore.Routes.save)
    list = threaded(casstore.Routes.list)
    delete = threaded(casstore.Routes.delete)


class Worktrees(Twin[casstore.Worktrees]):
    begin = threaded(casstore.Worktrees.begin)
    register = threaded(casstore.Worktrees.register)
    abandon = threaded(casstore.Worktrees.abandon)
    begin_deletion = threaded(casstore.Worktrees.begin_deletion)
    finish_deletion = threaded(casstore.Worktrees.finish_deletion)
    get = threaded(casstore.Worktrees.get)
    list = threaded(casstore.Worktrees.list)


class Catalog(Twin[casstore.Catalog]):
    save = threaded(casstore.Catalog.save)
    load = threaded(casstore.Catalog.load)
    list = threaded(casstore.Catalog.list)
    delete = threaded(casstore.Catalog.delete)
    prune = threaded(casstore.Catalog.prune)

    def __init__(self, sync: casstore.Catalog) -> None:
        super().__init__(sync)
        self.admissions = Admissions(sync.admissions)
        self.routes = Routes(sync.routes)
        self.worktrees = Worktrees(sync.worktrees)


class Admin(Twin[casstore.Admin]):
    """A `progress` function is called on a worker thread."""

    session = threaded_to(Session, casstore.Admin.session)
    subject_of = threaded(casstore.Admin.subject_of)
    find = threaded(casstore.Admin.find)
    search = threaded(casstore.Admin.search)
    grep = iterated(casstore.Admin.grep)
    export_subject = threaded(casstore.Admin.export_subject)
    import_bag = threaded(casstore.Admin.import_bag)
    erase_subject = threaded(casstore.Admin.erase_subject)
    scrub = threaded(casstore.Admin.scrub)
    rescan = threaded(casstore.Admin.rescan)
    fingerprints = threaded(casstore.Admin.fingerprints)
    remove_fingerprint = threaded(casstore.Admin.remove_fingerprint)
    sweep = threaded(casstore.Admin.sweep)
    summarise = threaded(casstore.Admin.summarise)
    queued_erasures = threaded(casstore.Admin.queued_erasures)
    queued_receipts = threaded(casstore.Admin.queued_receipts)
    cancel_erasure = threaded(casstore.Admin.cancel_erasure)
    hold = threaded(casstore.Admin.hold)
    holds = threaded(casstore.Admin.holds)
    release_hold = threaded(casstore.Admin.release_hold)
    set_retention = threaded(casstore.Admin.set_retention)
    retention = threaded(casstore.Admin.retention)
    create_token = threaded(casstore.Admin.create_token)
    tokens = threaded(casstore.Admin.tokens)
    revoke_token = threaded(casstore.Admin.revoke_token)
    authenticate = threaded(casstore.Admin.authenticate)
    once = threaded(casstore.Admin.once)
    audit = threaded(casstore.Admin.audit)
    erasure_log = threaded(casstore.Admin.erasure_log)
    verify = threaded(casstore.Admin.verify)
    stats = threaded(casstore.Admin.stats)
    usage = threaded(casstore.Admin.usage)
    reconcile_commands = threaded(casstore.Admin.reconcile_commands)
    backup = threaded(casstore.Admin.backup)
    copy = threaded(casstore.Admin.copy)
    compact = threaded(casstore.Admin.compact)
    rotate_key = threaded(casstore.Admin.rotate_key)

    @property
    def public_key(self) -> str:
        return self.sync.public_key


class Store(Twin[casstore.Store]):
    """Made by `casstore.aio.open`, or around a blocking store. Any number of loops may share it."""

    session = direct_to(Session, casstore.Store.session)
    claim = threaded_to(Session, casstore.Store.claim)
    reclaim = threaded_to(Session, casstore.Store.reclaim)
    sessions = threaded(casstore.Store.sessions)
    search = threaded(casstore.Store.search)
    reader = threaded_to(Reader, casstore.Store.reader)
    catalog = direct_to(Catalog, casstore.Store.catalog)
    close = threaded(casstore.Store.close)

    def __init__(self, sync: casstore.Store) -> None:
        super().__init__(blocking(sync))
        self.admin = Admin(self.sync.admin)
        self.state = HostState(self.sync.state)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def acting_as(self, actor: str) -> "Store":
        return Store(self.sync.acting_as(actor))

    @property
    def location(self) -> str:
        return self.sync.location

    @property
    def policy(self) -> casstore.Policy:
        return self.sync.policy

    @property
    def limits(self) -> casstore.Limits:
        return self.sync.limits


def blocking(store: casstore.Store | Store) -> casstore.Store:
    """The blocking store, for code that accepts either kind."""
    if not isinstance(store, casstore.Store | Store):
        raise casstore.ValidationError("store", f"must be an open store, not {type(store).__name__}")
    return store.sync if isinstance(store, Store) else store


def _opener(function: Callable[P, casstore.Store]) -> Callable[P, Opening[Store]]:
    async def open(*args: P.args, **kwargs: P.kwargs) -> Store:
        return Store(await run(function, *args, **kwargs))

    return wraps(function)(lambda *args, **kwargs: Opening(open(*args, **kwargs)))


def _function(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run(function, *args, **kwargs)

    return call


async def import_transcript(
    session: Session, path: Location, *, key: str | None = None, again: bool = False
) -> casstore.ImportReport:
    """Import another host's transcript, whole or not at all."""
    # The importers are loaded on first use, which is best done off the loop.
    return await run(lambda: casstore.import_transcript(_unwrapped(session), path, key=key, again=again))


async def note_markers(session: Session, shown: object, original: object = None) -> list[str]:
    """Remember the markers in what a model is about to be shown."""
    return await run(lambda: casstore.note_markers(_unwrapped(session), shown, original))


async def check_markers(session: Session, arguments: object, shown: Iterable[str] = ()) -> None:
    """Raise `MarkerRefused` if a call's arguments hold a marker that was shown."""
    await run(lambda: casstore.check_markers(_unwrapped(session), arguments, shown))


async def rollback_import(
    session: Session, token: casstore.RollbackToken, *, dry_run: bool = False
) -> casstore.Receipt:
    """Erase what an import added."""
    return await run(lambda: casstore.rollback_import(_unwrapped(session), token, dry_run=dry_run))


def _unwrapped(session: Session) -> casstore.Session:
    """The blocking session. Anything else passes through, for the callee to refuse."""
    return session.sync if isinstance(session, Session) else session


open = _opener(casstore.open)
restore = _function(casstore.restore)
load_settings = _function(casstore.load_settings)
settings_at = _function(casstore.settings_at)
verify_export = _function(casstore.verify_export)
