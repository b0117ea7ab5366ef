"""An MCP server over one session's payloads, and a proxy that redacts and bounds another's results.

The SDK takes most of a second to import, so the proxy does without it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import casstore

from ..offloader import MAX_BYTES, Offloader
from ..tools import check_max_bytes

with casstore.needs_extra("mcp", "casstore mcp"):
    from .proxy import Proxy
    from .upstream import UpstreamError

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

__all__ = ["UpstreamError", "make_server", "serve"]


def make_server(session: casstore.Session, *, max_bytes: int = MAX_BYTES) -> "MCPServer":
    """A server to run on any transport, or to add further tools to. It never writes to the session."""
    from .server import Server

    return Server(session, max_bytes)


def serve(
    session: casstore.Session,
    policy: casstore.Policy,
    command: Sequence[str] = (),
    *,
    max_bytes: int = MAX_BYTES,
) -> None:
    """Speak MCP on stdio until the client leaves.

    With a `command`, also proxy the server that it starts, whose messages `policy` redacts. Raises
    `UpstreamError` if that server cannot start, or ends first.
    """
    check_max_bytes(max_bytes)
    session.messages(last=0)  # A session that is not the caller's should fail now, not on each call.
    if command:
        Proxy(Offloader(lambda: session, policy, max_bytes)).run(command)
    else:
        make_server(session, max_bytes=max_bytes).run()
