"""The addresses of the console's pages."""

from urllib.parse import urlencode

import casstore

from ..paths import segment


def url(path: str, /, **query: object) -> str:
    """Parameters that are None or empty are left out."""
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given)}" if given else path


def session(workspace: str, id: str, tail: str = "", **query: object) -> str:
    return url(f"/sessions/{segment(workspace)}/{segment(id)}{tail}", **query)


def message(workspace: str, id: str, sequence: int) -> str:
    return f"{session(workspace, id, at=sequence)}#m{sequence}"


def payload(ref: casstore.ContentRef, tail: str = "", **query: object) -> str:
    return session(ref.workspace_id, ref.session_id, f"/payloads/{ref.ref}{tail}", **query)


def line(ref: casstore.ContentRef, number: int) -> str:
    return f"{payload(ref, line=number)}#L{number}"


def subject(id: str, tail: str = "") -> str:
    return f"/subjects/{segment(id)}{tail}"
