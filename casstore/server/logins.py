"""Who is signed in to the console. It is kept in memory alone, so a restart signs everyone out."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from casstore import aio

    from .console.erasures import Plan

LOGIN_SECONDS = 12 * 3600
LINK_SECONDS = 15 * 60
_LOGINS_PER_TOKEN = 32


@dataclass(repr=False)
class Login:
    """One browser's stay."""

    secret: str | None
    """The token's, which is checked again for each request. The local operator has none."""
    csrf: str = field(default_factory=secrets.token_urlsafe)
    ends: float = field(default_factory=lambda: time.monotonic() + LOGIN_SECONDS)
    plans: dict[str, "Plan"] = field(default_factory=dict)
    opened: dict[tuple[str, str], tuple[float, "aio.Session"]] = field(default_factory=dict)
    """The sessions whose opening was audited lately, and until when that stands."""
    notice: str = ""
    """What the next page says was done."""


class Logins:
    """Cookies and codes are looked up by digest, so that the time taken tells nothing about them."""

    def __init__(self) -> None:
        self._logins: dict[bytes, Login] = {}
        self._codes: dict[bytes, float] = {}

    def new_code(self) -> str:
        code = secrets.token_urlsafe()
        self._codes[_digest(code)] = time.monotonic() + LINK_SECONDS
        return code

    def redeem(self, code: str) -> bool:
        return time.monotonic() < self._codes.pop(_digest(code), float("-inf"))

    def begin(self, secret: str | None) -> str:
        """Gives the cookie. A token that signs in very often ends its own oldest login, and nobody else's."""
        now, cookie = time.monotonic(), secrets.token_urlsafe()
        own = [key for key, login in self._logins.items() if login.secret == secret]
        self._logins = {key: login for key, login in self._logins.items() if now < login.ends}
        if len(own) >= _LOGINS_PER_TOKEN:
            self._logins.pop(own[0], None)
        self._logins[_digest(cookie)] = Login(secret)
        return cookie

    def find(self, cookie: str) -> Login | None:
        login = self._logins.get(_digest(cookie))
        return login if login and time.monotonic() < login.ends else None

    def end(self, cookie: str) -> None:
        self._logins.pop(_digest(cookie), None)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
