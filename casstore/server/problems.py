"""Errors as problem documents (RFC 9457), under casstore's names for them."""

from http import HTTPStatus
from typing import Any

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException

import casstore

from .log import report

MEDIA_TYPE = "application/problem+json"


class Problem(msgspec.Struct, frozen=True):
    type: str
    title: str
    """The error's name, such as `PayloadNotFound`."""
    status: int
    detail: str
    fields: dict[str, Any]
    """The error's facts, as the reference lists them."""


class Refusal(casstore.CasstoreError):
    """An error that only a server has."""

    status = 400


class BadRequest(Refusal):
    pass


class Malformed(casstore.ValidationError):
    """A request that does not fit its route's schema. The library's own refusals are 422."""


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class TimedOut(Refusal):
    status = 408


class TooLarge(Refusal):
    status = 413


class UnsupportedEncoding(Refusal):
    status = 415


class RangeNotSatisfiable(Refusal):
    status = 416

    def __init__(self, size: int) -> None:
        super().__init__(f"the range lies beyond the payload's {size} bytes")
        self.size = size


class HeadTooLarge(Refusal):
    status = 431


class Busy(Refusal):
    status = 503


_GONE = casstore.PayloadHashOnly, casstore.PayloadRevoked, casstore.SessionTombstoned
_STATUSES: dict[int, tuple[type[Exception], ...]] = {
    400: (Malformed,),
    403: (casstore.PrincipalMismatch,),
    404: (LookupError, *_GONE),
    422: (casstore.ValidationError, casstore.OutOfTime),
    500: (casstore.StoreCorrupt, casstore.WrongKey, casstore.StateResetError, casstore.MissingExtra),
    503: (casstore.StoreUnavailable,),
    507: (casstore.StoreFull,),
}
# Every other error of casstore's is at odds with what is stored.
_CONFLICT = 409


def problem_of(error: Exception) -> Problem:
    name, detail, fields = type(error).__name__, str(error), {}
    if isinstance(error, Malformed):
        name = "ValidationError"
    match error:
        case casstore.ValidationError(field="after") if not isinstance(error, Malformed):
            name, status, detail = "NotFound", 404, "`after` names no page; give the `next` of the one before"
        case casstore.CommandConflict():  # The library's words for these two are about the journal.
            status, detail = _CONFLICT, "this Idempotency-Key was used for another request; send a new one"
        case casstore.CommandPending():
            status, detail = _CONFLICT, "an attempt with this Idempotency-Key may still be running; try again"
        case casstore.CasstoreError():
            statuses = (status for status, kinds in _STATUSES.items() if isinstance(error, kinds))
            status = error.status if isinstance(error, Refusal) else next(statuses, _CONFLICT)
            fields = {key: value for key, value in vars(error).items() if not key.startswith("_")}
            if location := fields.pop("path", None):  # Where the store lies is the operator's business.
                detail = detail.replace(str(location), "the store")
        case ValidationException(extra=[{"key": field, "message": reason}, *_]):
            reason = "must be the `next` of the page before" if field == "after" else reason
            name, status, fields = "ValidationError", 400, {"field": field, "reason": reason}
            detail = f"invalid {field}: {reason}"
        case ValidationException():  # Its text may go on to quote the query.
            name, status, detail = "ValidationError", 400, error.detail.partition(" for ")[0]
        case HTTPException(status_code=status) if status < 500:
            name, detail = HTTPStatus(status).phrase.replace(" ", ""), HTTPStatus(status).description
        case _:
            report(error)
            name, status, detail = "InternalError", 500, "the server failed; its log says where"
    return Problem(f"urn:casstore:error:{name}", name, status, detail, fields)


def headers_of(error: Exception, problem: Problem) -> dict[str, str]:
    match error:
        case Unauthorized():
            return {"www-authenticate": "Bearer"}
        case RangeNotSatisfiable(size=size):
            return {"content-range": f"bytes */{size}"}
        case HTTPException(headers=dict(headers)):
            return headers
    return {"retry-after": "1"} if problem.status == 503 or problem.title == "CommandPending" else {}


def respond(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    problem = problem_of(error)
    if isinstance(error, _GONE) and request.method != "GET":  # It is not missing, but in the write's way.
        problem = msgspec.structs.replace(problem, status=_CONFLICT)
    request.scope["state"]["error"] = problem.title
    body, headers = msgspec.json.encode(problem), headers_of(error, problem)
    return Response(body, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)
