"""What every page shares: who is asking, the checks on a form, and errors as pages."""

import hmac
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, urlsplit

from litestar import Request, Response, route
from litestar.handlers import HTTPRouteHandler

import casstore
from casstore import aio

from ..access import Caller, Role
from ..logins import Login
from ..problems import BadRequest, Forbidden, NotFound, Unauthorized, problem_of, respond
from ..site import site_of
from .rendering import HEADERS, render

AnyRequest = Request[Any, Any, Any]
Answer = Response[Any]
Handler = Callable[["Visit"], Awaitable[Answer]]

LOCAL_OPERATOR = casstore.Token("local", "local-operator", "operator")

_AUDITED_SECONDS = 600
_OPENED_SESSIONS = 64
_MAX_FIELDS = 32
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


class Visit:
    """One request to the console."""

    caller: Caller
    login: Login

    def __init__(self, request: AnyRequest) -> None:
        self.request = request
        self.site = site_of(request)
        self.path: dict[str, str] = request.scope["path_params"]
        self.query = _fields(request.scope["query_string"])
        self.form: dict[str, str] = {}
        self.is_signed_in = False

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies among a host's ports, so each server names its own."""
        return f"{'__Host-' * self.site.config.is_secure}casstore-{urlsplit(self.site.url).port}"

    @property
    def cookie(self) -> str:
        return self.request.cookies.get(self.cookie_name, "")

    @property
    def is_operator(self) -> bool:
        return self.caller.token.has_role("operator")

    @property
    def is_unconfined(self) -> bool:
        return self.caller.token.reaches(None, None)

    def reaches(self, workspace: str | None, subject: str | None) -> bool:
        return self.caller.token.reaches(workspace or None, subject or None)

    async def identify(self) -> None:
        """By the cookie. A program may also read pages with a bearer token, and then has no login to keep."""
        scheme, _, bearer = self.request.headers.get("authorization", "").partition(" ")
        login = self.site.logins.find(self.cookie)
        if login is None and scheme.lower() != "bearer":
            is_form = self.request.method == "POST"
            raise Unauthorized("your sign-in has ended, so that form was not acted on" * is_form)
        self.login = login or Login(bearer.strip())
        access, secret = self.site.access, self.login.secret
        try:
            self.caller = (
                access.caller(LOCAL_OPERATOR) if secret is None else await access.authenticate(secret)
            )
        except Unauthorized:
            self.site.logins.end(self.cookie)
            raise
        self.is_signed_in = True
        self.request.scope["state"]["actor"] = self.caller.token.name

    async def read_form(self) -> None:
        headers, config = self.request.headers, self.site.config
        # A proxy may give another Host than the browser did.
        own = {f"{'https' if config.is_secure else 'http'}://{headers['host']}".lower()}
        own.update(f"https://{name.lower()}" for name in config.allowed_hosts if config.behind_tls_proxy)
        is_foreign = "origin" in headers and headers["origin"] not in own
        if is_foreign or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise Forbidden("this form was sent from another site")
        self.form = _fields(await self.request.body())

    def check_csrf(self) -> None:
        if not hmac.compare_digest(self.form.get("csrf", "").encode(), self.login.csrf.encode()):
            raise Forbidden("this form is from an earlier sign-in; go back, reload the page and try again")

    def text(self, name: str) -> str | None:
        """A field of the form or the query, unless it is empty."""
        return (self.form if self.request.method == "POST" else self.query).get(name) or None

    def number(self, name: str) -> int | None:
        if (text := self.path.get(name) or self.text(name)) is None:
            return None
        digits = text.strip().replace(",", "")
        if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
            raise casstore.ValidationError(name, "must be a whole number")
        return int(digits)

    def date(self, name: str) -> datetime | None:
        if (text := self.text(name)) is None:
            return None
        with suppress(ValueError):
            if 1970 <= (day := datetime.strptime(text, "%Y-%m-%d")).year < 3000:
                return day.replace(tzinfo=UTC)
        raise casstore.ValidationError(name, "must be a date since 1970, such as 2026-03-31")

    def back(self, otherwise: str = "/") -> str:
        """The page that a form came from."""
        address = self.form.get("next", "")
        return address if _OWN_ADDRESS.fullmatch(address) else otherwise

    def filters(self) -> tuple[str | None, str | None]:
        """The workspace and the subject that were asked for, within the token's scope."""
        return self.caller.confine(self.text("workspace"), self.text("subject"))

    async def session(self) -> aio.Session:
        """The one in the path. An operator's opening is audited, and then stands for ten minutes."""
        key = workspace, id = self.path["workspace"], self.path["id"]
        opened, now = self.login.opened, time.monotonic()
        until, session = opened.pop(key, (now, None))
        self.caller.confine(workspace, None)
        owner = await self.caller.store.admin.subject_of(id, workspace)
        if session is None or now >= until or session.subject != owner:
            if owner is not None and not self.reaches(workspace, owner):
                raise casstore.SessionNotFound(id)
            until, session = now + _AUDITED_SECONDS, await self.caller.inspect(workspace, id)
        opened[key] = until, session
        if len(opened) > _OPENED_SESSIONS:
            del opened[next(iter(opened))]
        return session

    async def show(self, template: str, status: int = 200, **facts: object) -> Answer:
        notice = ""
        if self.is_signed_in:
            notice, self.login.notice = self.login.notice, ""
        body = await aio.run(render, template, visit=self, notice=notice, **facts)
        return Response(body, status_code=status, media_type="text/html")

    def go(self, address: str, notice: str = "") -> Answer:
        if notice:
            self.login.notice = notice
        return Response(b"", status_code=303, headers={"location": address})

    async def explain(self, error: Exception) -> Answer:
        if isinstance(error, casstore.ValidationError) and error.field == "after":
            error = NotFound("the list has no such page")
        problem = problem_of(error)
        self.request.scope["state"]["error"] = problem.title
        if isinstance(error, Unauthorized):
            back = self.back() if self.request.method == "POST" else self.address
            answer = await self.show("sign_in", 401, error=str(error), next=back)
            answer.headers["www-authenticate"] = "Bearer"
            return answer
        return await self.show("error", problem.status, problem=problem)

    @property
    def address(self) -> str:
        scope = self.request.scope
        return (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1").removesuffix("?")


def saved_as(name: str, answer: Answer) -> Answer:
    answer.headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return answer


def _fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MAX_FIELDS))
    except ValueError:
        raise BadRequest("the form or query is not UTF-8, or has too many fields") from None


class Pages:
    """One module's routes. Each is guarded here, so that none can forget to be."""

    def __init__(self) -> None:
        self.handlers: list[HTTPRouteHandler] = []

    def get(self, path: str, role: Role | None = "reader") -> Callable[[Handler], Handler]:
        return self._add("GET", path, role)

    def post(self, path: str, role: Role | None = "operator") -> Callable[[Handler], Handler]:
        return self._add("POST", path, role)

    def _add(
        self, method: Literal["GET", "POST"], path: str, role: Role | None
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            async def serve(request: AnyRequest) -> Answer:
                visit = Visit(request)
                try:
                    if role:
                        await visit.identify()
                        visit.caller.require_role(role)
                    if method == "POST":
                        await visit.read_form()
                        if role:
                            visit.check_csrf()
                    answer = await handler(visit)
                except Exception as error:
                    answer = await visit.explain(error)
                answer.headers.update(HEADERS)
                return answer

            self.handlers.append(
                route(path.replace("}", ":str}"), http_method=method, status_code=200)(serve)
            )
            return handler

        return add


def not_found(request: AnyRequest, error: Exception) -> Answer:
    """For an address that no route has: a page for a browser, and a problem document for anything else."""
    if "text/html" not in request.headers.get("accept", "") or request.scope["path"].startswith("/v1"):
        return respond(request, error)
    body = render("error", visit=None, notice="", problem=problem_of(error))
    return Response(body, status_code=404, media_type="text/html", headers=HEADERS)
