"""The part of `import` that takes a framework's SQLite database."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import casstore

from ..adapters.intake import NO_OWNER, Owner
from ..importers import Outcome
from .command import DEFAULT, SharedOptions
from .exits import Failure

_MAGIC = b"SQLite format 3\0"


def is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_MAGIC)) == _MAGIC
    return False


def subject_rule(options: SharedOptions, listing: Path | None, key: str | None) -> Owner:
    """The listing's word, or else the metadata's, or else --subject. With either, there is no default."""
    if listing is None and key is None:
        return options.subject or DEFAULT
    listed = _read_subjects(listing) if listing else {}

    def subject(config: Any) -> str | None:
        names = listed.get(config["configurable"]["thread_id"]), config["metadata"].get(key), options.subject
        return next((str(name) for name in names if _is_name(name)), None)

    return subject


def outcomes(
    store: casstore.Store, path: Path, workspace: str, subject: Owner, again: bool, dry_run: bool
) -> Iterator[Outcome]:
    from ..importers.databases import DatabaseError, import_database

    try:
        size = sum(file.stat().st_size for file in (path, Path(f"{path.resolve()}-wal")) if file.exists())
        threads = import_database(
            store, path, workspace=workspace, subject=subject, again=again, dry_run=dry_run
        )
    except DatabaseError as error:
        yield Outcome(str(path), "failed", error=error.reason)
        return
    if not threads:
        yield Outcome(str(path), "passed over", error="it holds no threads")
    for thread in threads:
        where, is_new = f"{path}, {thread.format} thread {thread.thread!r}", thread.state == "imported"
        yield Outcome(
            str(path),
            thread.state,
            thread.session,
            thread.format,
            thread.messages,
            size if is_new else 0,
            dict(thread.redactions),
            warnings=[f"{where}: {warning}" for warning in thread.warnings],
            error=thread.error and f"{where}: {thread.error}{_advice(thread.error)}",
            thread=thread.thread,
        )
        size = 0 if is_new else size


def _is_name(value: object) -> bool:
    """A user's id is often a number. True and False are not."""
    return type(value) in (str, int) and value != ""


def _advice(error: str) -> str:
    if error.endswith("another subject"):
        return "; give the subject that it was first imported with, or choose another --workspace"
    return "; name it in --subjects, or give --subject for the rest" if error.endswith(NO_OWNER) else ""


def _read_subjects(path: Path) -> dict[str, str | int]:
    with suppress(ValueError, RecursionError):
        listed = json.loads(path.read_bytes())
        if isinstance(listed, dict) and all(map(_is_name, listed.values())):
            return listed
    raise Failure(f'{path} must be a JSON object of thread ids and subjects, such as {{"chat-1": "alice"}}')
