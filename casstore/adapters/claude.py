"""A session store for the Claude Agent SDK."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import casstore
from casstore import aio

from . import Name, Sessions
from .decoders.claude import MESSAGES, is_message, transcript

with casstore.needs_extra("claude", "CasstoreSessionStore"):
    from claude_agent_sdk import (
        SessionKey,
        SessionListSubkeysKey,
        SessionStore,
        SessionStoreEntry,
        SessionStoreListEntry,
        SessionSummaryEntry,
        fold_session_summary,
    )

__all__ = ["CasstoreSessionStore"]

_MAX_UUID_CHARACTERS = 256


def _landmarks(project: str) -> tuple[str, ...]:
    """The group whose keys, `(session id, entry's key)`, name the few entries that the summary rests on.

    The summary itself is not kept. It has the start of a prompt, cut anywhere, where neither redaction nor a
    scrub would recognise half of a secret.
    """
    return "claude", "landmarks", project


class CasstoreSessionStore(SessionStore):
    """The SDK's `SessionStore`, whose entries are exact records of the casstore session of the same id.

    `workspace` and `subject` are each a name, or a function of the project key. With `restore=False` nothing
    is kept in the vault, and entries load with markers. Loading a pending call that has a marker in place of
    a value raises `NotRestored`, unless `allow_markers` is true.
    """

    def __init__(
        self,
        store: casstore.Store | aio.Store,
        *,
        workspace: Name[str] = "default",
        subject: Name[str] = "default",
        restore: bool = True,
        allow_markers: bool = False,
    ) -> None:
        self._sessions = Sessions(aio.blocking(store), workspace, subject)
        self._restores = restore
        self._allows_markers = allow_markers

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """An entry whose `uuid` is there already replaces that one, so a batch may be sent again."""
        if entries:
            await aio.run(self._append, key, list(entries))

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        return await aio.run(self._load, key)

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        listed = await aio.run(lambda: list(self._listed(project_key)))
        return [{"session_id": keys[0][0], "mtime": mtime} for _, keys, mtime in listed]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        def summaries() -> Iterator[SessionSummaryEntry]:
            for records, keys, mtime in self._listed(project_key):
                key: SessionKey = {"project_key": project_key, "session_id": keys[0][0]}
                summary = fold_session_summary(None, key, list(_entries(records, project_key, keys).values()))
                summary["mtime"] = mtime
                yield summary

        return await aio.run(lambda: list(summaries()))

    async def delete(self, key: SessionKey) -> None:
        """Erase the session, with its payloads. If it is held or serves another project, only entries go."""
        await aio.run(self._delete, key)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        places = await aio.run(lambda: _transcripts(self._session(key)))
        return [subpath for project, subpath in places if project == key["project_key"] and subpath]

    # What runs on a worker thread

    def _session(self, key: SessionKey | SessionListSubkeysKey) -> casstore.Session:
        return self._sessions.open(key["project_key"], key["session_id"])

    def _records(self, session: casstore.Session) -> casstore.Records:
        return session.records.exact(vault=self._restores, strict=False)

    def _append(self, key: SessionKey, entries: list[Any]) -> None:
        project, subpath = key["project_key"], key.get("subpath") or ""
        records, new = self._records(self._session(key)), {_key_of(entry): entry for entry in entries}
        marks: list[Any] = [
            (MESSAGES, (project, subpath, name)) for name, entry in new.items() if is_message(entry)
        ]
        outdated = []
        if not subpath:
            old = records.keys(_landmarks(project))
            needed = _needed(key, _entries(records, project, old) | new)
            marks += [(_landmarks(project), (key["session_id"], name)) for name in needed]
            outdated = [(_landmarks(project), each) for each in old if each[1] not in needed]
        records.write(
            put=[(transcript(project, subpath), name, entry) for name, entry in new.items()],
            add=[(group, name, "") for group, name in marks],
            delete=outdated,
        )

    def _load(self, key: SessionKey) -> list[Any] | None:
        session = self._session(key)
        group = transcript(key["project_key"], key.get("subpath") or "")
        values = [value for _, value in self._records(session).scan(group)]
        for call in () if self._allows_markers else _pending_calls(values):
            if isinstance(call, casstore.Unrestored):
                otherwise = "pass allow_markers=True to go on regardless"
                needs_key = self._restores and call.needs_key
                raise casstore.NotRestored(session.id, "a pending call", needs_key, otherwise)
        return [entry for entry in map(_entry, values) if entry is not None] or None

    def _listed(self, project: str) -> Iterator[tuple[casstore.Records, list[Any], int]]:
        """For each of the project's sessions: its records, its landmarks, and its time in milliseconds."""
        store, (workspace, subject) = self._sessions.store, self._sessions.owner(project)
        for info in store.sessions(workspace=workspace, subject=subject):
            records = self._records(store.session(info.id, workspace=workspace, subject=subject))
            # A claimed session is not the SDK's, and any other may be deleted meanwhile.
            with suppress(casstore.PrincipalMismatch, casstore.SessionTombstoned):
                if keys := records.keys(_landmarks(project)):
                    yield records, keys, int(info.updated_at.timestamp() * 1000)

    def _delete(self, key: SessionKey) -> None:
        session, project, subpath = self._session(key), key["project_key"], key.get("subpath")
        places = _transcripts(session)
        doomed = {place for place in places if place[0] == project and (not subpath or place[1] == subpath)}
        if not doomed:
            return
        if not subpath and len(doomed) == len(places):
            with suppress(casstore.LegalHold):
                session.erase()
                return
        session.records.write(
            clear=[transcript(*place) for place in doomed] + [_landmarks(project)] * (not subpath),
            delete=[(MESSAGES, name) for name in session.records.keys(MESSAGES) if name[:2] in doomed],
        )


def _key_of(entry: Any) -> str:
    """An entry's uuid. One that has none is never taken for another."""
    if not isinstance(entry, dict):
        raise casstore.ValidationError("entries", "must be JSON objects")
    uuid = entry.get("uuid")
    is_usable = isinstance(uuid, str) and uuid.isascii() and len(uuid) <= _MAX_UUID_CHARACTERS
    return (is_usable and uuid) or secrets.token_urlsafe(12)


def _entry(value: Any) -> Any:
    """None where a revoke put its marker in the place of an entry that was the payload."""
    value = value.value if isinstance(value, casstore.Unrestored) else value
    return value if isinstance(value, dict) else None


def _entries(records: casstore.Records, project: str, landmarks: list[Any]) -> dict[str, Any]:
    names = [name for _, name in landmarks]
    try:
        entries = map(_entry, records.get_many([(transcript(project), name) for name in names]))
    except casstore.PayloadHashOnly:  # The policy keeps no content, and so no summary.
        return {}
    return {name: entry for name, entry in zip(names, entries, strict=True) if entry is not None}


def _transcripts(session: casstore.Session) -> list[Any]:
    """The project and subpath of each transcript in the session."""
    return [group[2:] for group in session.records.groups() if group[:2] == transcript("")[:2]]


def _needed(key: SessionKey, entries: dict[str, Any]) -> list[str]:
    """The first entry, and the last that changed each field. Together they give the same summary as all."""
    summary = fold_session_summary(None, key, [])
    changers: dict[str | None, str] = {}
    for name, entry in entries.items():
        changers.setdefault(None, name)
        before, summary = summary["data"], fold_session_summary(summary, key, [entry])
        after = summary["data"]
        changers |= {field: name for field in {*before, *after} if before.get(field) != after.get(field)}
    needed = set(changers.values())
    return [name for name in entries if name in needed]


def _pending_calls(values: list[Any]) -> Iterator[Any]:
    """The entries since the user's last message with an unanswered call, which resuming may run."""
    answered = set()
    for value in reversed(values):
        if not is_message(entry := _entry(value)):
            continue
        content = entry["message"].get("content")
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        results = {str(block.get("tool_use_id")) for block in blocks if block.get("type") == "tool_result"}
        if entry["type"] == "user" and not (results or entry.get("isMeta")):
            return
        answered |= results
        if any(block.get("type") == "tool_use" and str(block.get("id")) not in answered for block in blocks):
            yield value
