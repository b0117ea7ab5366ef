"""The addresses of the console's pages, and the names of its downloads."""

import base64
from datetime import UTC, datetime
from urllib.parse import urlencode

import casstore

from ..paths import segment


def url(path: str, /, **query: object) -> str:
    """Parameters that are None or empty are left out."""
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given)}" if given else path


def session(workspace: str, id: str, tail: str = "", **query: object) -> str:
    return url(f"/sessions/{segment(workspace)}/{segment(id)}{tail}", **query)


def message(workspace: str, id: str, sequence: int, mark: str = "") -> str:
    return f"{session(workspace, id, at=sequence, mark=mark)}#m{sequence}"


def payload(ref: casstore.ContentRef, tail: str = "", **query: object) -> str:
    return session(ref.workspace_id, ref.session_id, f"/payloads/{ref.ref}{tail}", **query)


def line(ref: casstore.ContentRef, number: int, mark: str = "") -> str:
    return f"{payload(ref, line=number, mark=mark)}#L{number}"


def subject(id: str, tail: str = "") -> str:
    return f"/subjects/{segment(id)}{tail}"


def receipt(receipt: casstore.Receipt) -> str:
    """The address holds the receipt itself, so it needs no server or sign-in."""
    return f"data:application/json;base64,{base64.b64encode(receipt.to_json()).decode()}"


def receipt_name(receipt: casstore.Receipt) -> str:
    return f"receipt-{receipt.action}-{receipt.time:%Y%m%d-%H%M%S}.json"


def export_name(id: str) -> str:
    """It says whose it is, so that one person's export is not handed to another."""
    return f"export-{id}-{datetime.now(UTC):%Y%m%d}.zip"
