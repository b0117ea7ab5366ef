"""Signing in, by the link that `serve` prints or by a token, and signing out."""

from ..config import is_loopback
from ..logins import LOGIN_SECONDS
from ..problems import Unauthorized
from .pages import Answer, Pages, Visit

pages = Pages()


@pages.get("/sign-in", role=None)
async def follow_link(visit: Visit) -> Answer:
    code, client = visit.text("code"), visit.request.client
    is_local = client is not None and (is_loopback(client.host) or client.host == visit.site.config.host)
    if code and is_local and visit.site.logins.redeem(code):
        return _begin(visit, None, "/")
    if visit.site.logins.find(visit.cookie):
        return visit.go("/")
    spent = (
        "that link works once, for 15 minutes, on the server's own machine. Restart the server for another"
    )
    return await visit.show("sign_in", 401 if code else 200, error=spent if code else "", next="/")


@pages.post("/sign-in", role=None)
async def present_token(visit: Visit) -> Answer:
    if not (secret := visit.form.get("token", "").strip()):
        raise Unauthorized("paste a token first")
    await visit.site.access.authenticate(secret)
    return _begin(visit, secret, visit.back())


@pages.post("/sign-out", role="reader")
async def sign_out(visit: Visit) -> Answer:
    visit.site.logins.end(visit.cookie)
    return _with_cookie(visit, visit.go("/sign-in"), "", 0)


def _begin(visit: Visit, secret: str | None, address: str) -> Answer:
    visit.site.logins.end(visit.cookie)
    return _with_cookie(visit, visit.go(address), visit.site.logins.begin(secret), LOGIN_SECONDS)


def _with_cookie(visit: Visit, answer: Answer, value: str, seconds: int) -> Answer:
    # Lax, so that a cited message opens from another site. Nothing but a POST changes the store's content.
    is_secure = visit.site.config.is_secure
    answer.set_cookie(
        visit.cookie_name, value, max_age=seconds, secure=is_secure, httponly=True, samesite="lax"
    )
    return answer
