"""What the server says of itself."""

from typing import Literal

from litestar import Response, get, head
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

import casstore

from ..site import site_of
from .calls import Call


class Health(Struct):
    status: Literal["ok"] = "ok"


@get("/health")
async def get_health(request: Call) -> Health:
    """Whether the server can read its store. It takes no token."""
    try:
        await site_of(request).access.probe()
    except casstore.CasstoreError:  # Its text may say where the database is.
        raise casstore.StoreUnavailable("the store", "it cannot be read") from None
    return Health()


@head("/health", include_in_schema=False)
async def probe_health(request: Call) -> None:
    """Many monitors ask with HEAD."""
    await get_health.fn(request)


@get("/v1/token", role="reader")
async def get_token(request: Call) -> casstore.Token:
    """What the caller's own token may do."""
    return request.caller.token


@get("/metrics", role="reader", gives="text/plain")
async def get_metrics(request: Call) -> Response[bytes]:
    """Prometheus's metrics. They count everyone's requests, so a confined token is refused."""
    request.caller.require_reach(None, None)
    text = generate_latest(site_of(request).metrics.registry)
    return Response(text, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})


ROUTES = [get_token, get_metrics]
