"""Receipts: what an erasure removed, what it left and why, signed so that it stands without the store."""

from codecs import BOM_UTF8
from datetime import datetime

import msgspec
from msgspec.structs import replace

from casstore_index.errors import BadSignature, ValidationError
from casstore_index.index import Index
from casstore_index.types import DeleteResult, Record, Revision

from ..contract import canonicalize
from ..core import audit
from ..core.values import to_bytes

_PURPOSE = "receipt"

_encode = msgspec.json.Encoder(order="sorted").encode


class Item(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Something that was erased or kept. It has no ref or digest, which could confirm a guess at content."""

    kind: str
    """One of session, payloads, text, snapshot, catalog, archive, tombstone, leftovers, vault and audit."""
    workspace_id: str = ""
    session_id: str = ""
    subject_id: str = ""
    name: str = ""
    """The name of a snapshot."""
    payloads: int = 0
    serials: tuple[int, ...] = ()
    """The payloads' serial numbers. Empty if the item covers all of a session's payloads."""
    size: int = 0
    """The payloads' bytes."""
    places: dict[str, int] = msgspec.field(default_factory=dict)
    """Besides payloads, how many rows of each kind held the text."""
    revision: Revision | None = None
    reason: str = ""


class Receipt(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    action: str
    time: datetime
    dry_run: bool
    """If so, nothing was erased, and the receipt is not signed."""
    complete: bool
    """Whether nothing was held or retained."""
    erased: tuple[Item, ...]
    held: tuple[Item, ...]
    """What a legal hold kept."""
    retained: tuple[Item, ...]
    """What the `compliance` class kept, what still holds much of a revoked payload, and what was damaged."""
    blocked: tuple[bool, ...] | msgspec.UnsetType = msgspec.UNSET
    """Only for a scrub: whether each text is kept out of later writes. One that is too short is not."""
    audit_id: str = ""
    audit_hash: str = ""
    """With `audit_id`, identifies the erasure's last audit record."""
    public_key: str = ""
    signature: str = ""

    def to_json(self) -> bytes:
        return msgspec.json.format(_encode(self)) + b"\n"

    def verify(self, public_key: str | bytes | None = None) -> bool:
        """Whether the signature holds, and is by `public_key` if one is given."""
        try:
            verify_receipt(self, public_key)
        except BadSignature:
            return False
        return True

    @property
    def delete_result(self) -> DeleteResult:
        """The contract's form of a deletion's receipt."""
        if self.action != "delete" or not self.erased:
            raise ValidationError("receipt", "is not that of a deletion")
        item = self.erased[0]
        return DeleteResult(item.session_id, item.revision or Revision(), item.payloads, self.audit_id)


def signed(index: Index, receipt: Receipt) -> Receipt:
    receipt = replace(receipt, public_key=audit.public_key(index))
    return replace(receipt, signature=audit.sign(index, _PURPOSE, _encode(receipt)))


def parse_receipt(document: bytes | str) -> Receipt:
    """Parse a receipt, refusing repeated and unknown keys, which would show a reader unsigned text."""
    text = to_bytes("receipt", document).removeprefix(BOM_UTF8)
    try:
        canonical = canonicalize(text)
        receipt = msgspec.json.decode(canonical, type=Receipt)
    except ValueError as error:
        reason = error.reason if isinstance(error, ValidationError) else error
        raise ValidationError("receipt", f"is not a casstore receipt ({reason})") from None
    if canonicalize(_encode(receipt)) != canonical:
        raise BadSignature(_PURPOSE, "fields were added, removed or rewritten after it was signed")
    return receipt


def verify_receipt(receipt: Receipt | bytes | str, public_key: str | bytes | None = None) -> Receipt:
    """Check a receipt, or its JSON, without the store. Raises `BadSignature`, or gives the receipt."""
    if not isinstance(receipt, Receipt):
        receipt = parse_receipt(receipt)
    if not receipt.signature:
        raise BadSignature(_PURPOSE, "it is not signed, as that of a dry run is not")
    message = _encode(replace(receipt, signature=""))
    audit.check_signature(_PURPOSE, message, receipt.signature, receipt.public_key, public_key)
    return receipt
