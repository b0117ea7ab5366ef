"""An MCP server over one session's payloads, and a proxy that redacts and bounds another's results."""

from collections.abc import Sequence

import casstore

with casstore.needs_extra("mcp", "casstore mcp"):
    from anyio.from_thread import start_blocking_portal

    from .proxy import Proxy
    from .results import ResultFilter
    from .server import make_server
    from .upstream import UpstreamError

__all__ = ["UpstreamError", "make_server", "serve"]


def serve(
    session: casstore.Session, policy: casstore.Policy, command: Sequence[str] = (), *, max_bytes: int = 16384
) -> None:
    """Speak MCP on stdio until the client leaves.

    With a `command`, also proxy the server that it starts, whose messages `policy` redacts. Raises
    `UpstreamError` if that server cannot start, or ends first.
    """
    server = make_server(session, max_bytes=max_bytes)
    session.messages(last=0)  # A session that is not the caller's should fail now, not on each call.
    if command:
        with start_blocking_portal() as portal:
            Proxy(server, ResultFilter(session, policy, max_bytes), portal).run(command)
    else:
        server.run()
