"""Digests, and the refs derived from them."""

import hashlib
import os
import re
from functools import lru_cache

from casstore_index.types import ContentRef, Principal
from casstore_redaction.errors import ValidationError

NAMESPACE = "mivia.context.payload.v1"
REF_PREFIX = "ctxp_"
HASH_PREFIX = "sha256:"
AUDIT_PREFIX = "ctxaudit_"

_REF_DOMAIN = "mivia.context.payload.ref.v2"
_HEX_DIGEST = re.compile("[0-9a-f]{64}")


def digest(*chunks: bytes) -> str:
    """The hex SHA-256 of the chunks, joined."""
    state = hashlib.sha256()
    for chunk in chunks:
        state.update(check_bytes("data", chunk))
    return state.hexdigest()


def check_bytes(field: str, value: object) -> bytes:
    """Bytes, or a copy of a bytearray or a memoryview."""
    if not isinstance(value, bytes | bytearray | memoryview):
        raise ValidationError(field, f"must be bytes, not {type(value).__name__}")
    return bytes(value)


def check_digest(field: str, value: object) -> str:
    """64 lowercase hex digits."""
    if not isinstance(value, str) or not _HEX_DIGEST.fullmatch(value):
        raise ValidationError(field, "must be 64 lowercase hex digits")
    return value


def mint(*chunks: bytes) -> str:
    """The chunks' owner-free address, `sha256:<hex>`. A store takes only `ctxp_` refs."""
    return HASH_PREFIX + digest(*chunks)


def is_ref(text: object) -> bool:
    """Whether this has the form that `mint` gives. A `ctxp_` ref does not."""
    return _is_digest_after(HASH_PREFIX, text)


def ref_id(principal: Principal, sha256_hex: str) -> bytes:
    """The 32 bytes behind the ref of this owner's content. The caller has validated both arguments."""
    owner = _framed_owner(principal.workspace_id, principal.session_id, principal.subject_id)
    return hashlib.sha256(owner + _framed(sha256_hex)).digest()


@lru_cache(maxsize=256)
def _framed_owner(*names: str) -> bytes:
    return b"".join(map(_framed, (_REF_DOMAIN, *names)))


def _framed(part: str) -> bytes:
    encoded = part.encode()
    return len(encoded).to_bytes(8) + encoded


def content_ref(principal: Principal, sha256_hex: str, size: int) -> ContentRef:
    """The address of this owner's content. The caller has validated the arguments."""
    return ContentRef(
        format_ref(ref_id(principal, sha256_hex)),
        NAMESPACE,
        sha256_hex,
        principal.workspace_id,
        principal.session_id,
        principal.subject_id,
        size,
    )


def format_ref(raw: bytes) -> str:
    """The `ctxp_` string for the bytes that `ref_id` or `parse_ref` gave."""
    return REF_PREFIX + raw.hex()


def parse_ref(ref: ContentRef | str, field: str = "ref") -> bytes:
    """The 32 bytes that a ref spells."""
    text = ref.ref if isinstance(ref, ContentRef) else ref
    if isinstance(ref, list | tuple):
        raise ValidationError(field, "must be one ref; pass several as separate arguments")
    if not _is_digest_after(REF_PREFIX, text):
        raise ValidationError(field, f"must be a ContentRef, or {REF_PREFIX} and 64 lowercase hex digits")
    return bytes.fromhex(text.removeprefix(REF_PREFIX))


def new_id() -> str:
    """A random UUID, version 4."""
    import uuid  # Only here, since it would slow every start of the command line.

    return str(uuid.uuid4())


def new_audit_id() -> str:
    """A random id for an audit record."""
    return AUDIT_PREFIX + os.urandom(16).hex()


def _is_digest_after(prefix: str, text: object) -> bool:
    return (
        isinstance(text, str) and text.startswith(prefix) and bool(_HEX_DIGEST.fullmatch(text, len(prefix)))
    )
