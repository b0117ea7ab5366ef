"""Who a session belongs to, and the secret that proves it."""

import base64
import hashlib
import os
from contextlib import suppress
from typing import Self

from casstore_redaction.errors import ValidationError

from .base import Record, check_identifier

CAPABILITY_BYTES = 32

_TOKEN_PREFIX = "casp_"


class Principal(Record, frozen=True, dict=True):
    """A workspace, session and subject, and, once bound, a capability.

    The capability is not a field, so no encoder, pickle or repr sees it, and `==` ignores it: compare
    `capability_digest` to tell two holders apart. Only `token` hands it on.
    """

    workspace_id: str = ""
    session_id: str = ""
    subject_id: str = ""

    @classmethod
    def mint(cls, workspace: str, session: str, subject: str) -> Self:
        """A principal with a fresh random capability."""
        return cls.bind(workspace, session, subject, os.urandom(CAPABILITY_BYTES))

    @classmethod
    def bind(cls, workspace: str, session: str, subject: str, capability: bytes) -> Self:
        """A principal with the given capability."""
        principal = cls(
            check_identifier("principal.workspace_id", workspace),
            check_identifier("principal.session_id", session),
            check_identifier("principal.subject_id", subject),
        )
        if not isinstance(capability, bytes) or len(capability) != CAPABILITY_BYTES or not any(capability):
            raise ValidationError("capability", f"must be {CAPABILITY_BYTES} bytes, not all zero")
        vars(principal)["capability"] = capability
        return principal

    @classmethod
    def from_token(cls, token: str) -> Self:
        """The principal whose `token` this is."""
        if isinstance(token, str):
            with suppress(ValueError):
                raw = base64.urlsafe_b64decode(token.removeprefix(_TOKEN_PREFIX) + "==")
                workspace, session, subject = raw[CAPABILITY_BYTES:].decode().split("\0")
                principal = cls.bind(workspace, session, subject, raw[:CAPABILITY_BYTES])
                if principal.token == token:
                    return principal
        raise ValidationError("token", "is not a principal's token")

    @property
    def is_bound(self) -> bool:
        return "capability" in vars(self)

    @property
    def capability_digest(self) -> str:
        """The capability's hex SHA-256, which is what a store keeps. Empty if there is no capability."""
        return hashlib.sha256(vars(self)["capability"]).hexdigest() if self.is_bound else ""

    @property
    def token(self) -> str:
        """The owner and the capability as one string. It is a secret: its holder is this principal."""
        if not self.is_bound:
            raise ValidationError("principal", "has no capability; make one with Principal.mint")
        owner = "\0".join((self.workspace_id, self.session_id, self.subject_id))
        encoded = base64.urlsafe_b64encode(vars(self)["capability"] + owner.encode())
        return _TOKEN_PREFIX + encoded.decode().rstrip("=")

    # The inherited copies are made field by field, and would lose the capability.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
