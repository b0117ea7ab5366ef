"""The model's tools for one session, over MCP's streamable HTTP."""

from typing import Any

from litestar import post
from litestar.types import ASGIApp

import casstore
from casstore import aio

from ..site import site_of
from .calls import SESSION, Call


@post(SESSION + "/mcp", role="reader", is_mcp=True, status_code=200)
async def call_mcp(request: Call) -> ASGIApp:
    """MCP's streamable HTTP, without state: each request stands alone, and is answered in JSON."""
    session, body = await request.to_read(), await request.body()
    manager = await aio.run(_manager, session.sync, len(body))
    site, unread = site_of(request), [{"type": "http.request", "body": body}]

    async def answer(scope: Any, receive: Any, send: Any) -> None:
        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        with casstore.time_limit(site.config.search_seconds):
            async with site.slow_call(), manager.run():
                await manager.handle_request(scope, receive_again, send)

    return answer


def _manager(session: casstore.Session, body_bytes: int) -> Any:
    """The MCP SDK is slow to import, so that waits for the first request, and is done on a thread."""
    from mcp.server.transport_security import TransportSecuritySettings

    from casstore.adapters.mcp import make_server

    session.messages(last=0)  # A session that is not the caller's should fail now, not in each tool.
    server = make_server(session)
    server.streamable_http_app(
        json_response=True,
        stateless_http=True,
        max_request_body_size=body_bytes,
        # The gate and the guard have checked Host and Origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    return server.session_manager


ROUTES = [call_mcp]
