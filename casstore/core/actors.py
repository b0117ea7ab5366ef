"""Who acts on a store: the name that its audit records give."""

import os
import pwd

from casstore_index.errors import ValidationError

from ..contract import check_identifier

_VARIABLE = "CASSTORE_ACTOR"
# An audit record has 1 KiB for this, three identifiers and its detail.
_MAX_BYTES = 48


def actor_name(given: str | None = None) -> str:
    """The name that the host gives, or else the one in the environment, or else the system's user."""
    field, name = ("actor", given) if given is not None else (_VARIABLE, os.environ.get(_VARIABLE))
    return _system_user() if name is None else check_actor(field, name)


def check_actor(field: str, name: str) -> str:
    if len(check_identifier(field, name).encode()) > _MAX_BYTES:
        raise ValidationError(field, f"must be at most {_MAX_BYTES} bytes")
    return name


def _system_user() -> str:
    """By the process's user id. `USER` and `LOGNAME` can be left over from another user."""
    try:
        return os.fsencode(pwd.getpwuid(os.geteuid()).pw_name)[:_MAX_BYTES].decode(errors="ignore")
    except KeyError:  # Containers often run under an id that has no name.
        return f"uid {os.geteuid()}"
