"""`mcp`: serving a session's payloads to a model."""

from contextlib import suppress

import click

from .command import SharedOptions, command
from .exits import Failure
from .targets import find_session


@command(
    examples="""
    casstore mcp --session chat-1
    casstore mcp --session chat-1 -- npx some-mcp-server --flag
    """,
    allow_interspersed_args=False,
)
@click.argument("upstream", metavar="[-- CMD...]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--max-bytes", type=int, default=16384, metavar="N", help="The most text in one result. By default 16384."
)
@click.option("--json", is_flag=True, expose_value=False, help="No effect: MCP is JSON already.")
def mcp(options: SharedOptions, upstream: tuple[str, ...], max_bytes: int) -> None:
    """Let a model page and grep one session's payloads, over MCP on stdio.

    With a command, it also stands in front of that MCP server: all that it sends loses its secrets, what is
    too large is stored and replaced with a preview, and a call that would write a marker back is refused.
    """
    from casstore.adapters.mcp import serve

    store = options.open_store(create=bool(upstream))
    session = options.session_in(store)
    if not upstream:
        with suppress(Failure):  # The host may not have created the session yet.
            session = find_session(store, options)
    serve(session, store.policy, upstream, max_bytes=max_bytes)
