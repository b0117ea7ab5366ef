"""`serve` and `token`: the store over HTTP, and who may call it."""

import gc
import resource
from datetime import UTC, datetime
from typing import Any

import click

import casstore

from . import wording
from .command import CONTEXT_SETTINGS, SHARED_OPTIONS, Command, SharedOptions, command, json_option
from .exits import NO, Failure
from .output import say, show, show_json, show_result, show_table

_COUNT = click.IntRange(1)


@command(
    owner=(),
    examples="""
    casstore serve
    casstore serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem --allow-host store.example.com
    casstore serve --host 0.0.0.0 --behind-tls-proxy --allow-host store.example.com
    """,
)
@click.option("--host", metavar="ADDRESS", help="Where to listen. By default 127.0.0.1.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="By default 8470. 0 takes a free one."
)
@click.option("--tls-cert", metavar="FILE", help="A certificate chain in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key.")
@click.option("--behind-tls-proxy", is_flag=True, help="State that a proxy in front provides TLS.")
@click.option("--allow-host", "allowed_hosts", metavar="NAME", multiple=True, help="A name that clients use.")
@click.option("--sweep-every", metavar="DURATION|off", default="1h", help="By default 1h.")
@click.option("--max-payload-bytes", type=_COUNT, metavar="N", help="By default, payloads have no limit.")
@click.option("--max-json-bytes", type=_COUNT, metavar="N", help="By default 16 MiB.")
@click.option("--max-connections", type=_COUNT, metavar="N", help="By default 1000.")
@click.option(
    "--max-slow-calls",
    type=click.IntRange(1, 48),
    metavar="N",
    help="Greps, searches, exports and erasures at once. By default 8.",
)
@click.option("--search-seconds", type=_COUNT, metavar="N", help="For a grep or search. By default 30.")
@click.option("--stall-seconds", type=_COUNT, metavar="N", help="How long a body may stall. By default 60.")
@click.option("--json", "as_json", is_flag=True, help="Print where it listens as JSON.")
def serve(options: SharedOptions, sweep_every: str, as_json: bool, **given: Any) -> None:
    """Serve the store: an HTTP API for any language, and a console for people.

    Requests are logged on stderr. On SIGTERM or Ctrl-C it finishes those that have begun, and exits.
    """
    from casstore.server import Server, ServerConfig, StderrLog

    sweep_seconds = None if sweep_every == "off" else wording.parse_lifetime(sweep_every)
    chosen = {name: value for name, value in given.items() if value is not None}
    config = ServerConfig(sweep_seconds=sweep_seconds, **chosen)
    _allow_files(2 * config.max_connections + 1024)
    server = Server(options.open_store(create=True), config)

    def announce() -> None:
        link = server.sign_in_link()
        lines = [f"open the console, once, at {link}"] if link else []
        show_result(as_json, {"url": server.url, "console": link}, f"listening on {server.url}", *lines)

    gc.freeze()  # What is loaded by now stays, so collections need not look at it.
    with StderrLog():
        server.run(announce)


def _allow_files(count: int) -> None:
    """A common default of 1,024 would run out before the limit on connections could refuse one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard))


@command(
    owner=("workspace", "subject"),
    examples="""
    casstore token create --role writer --workspace acme --name ci
    casstore token create --role reader --subject alice --expires 30d
    """,
)
@click.option(
    "--role",
    type=click.Choice(["reader", "writer", "operator"]),
    required=True,
    help="A writer also reads. An operator also exports, erases, holds and reads the audit log.",
)
@click.option("--name", metavar="NAME", help="What the audit log calls its bearer. By default, its id.")
@click.option("--expires", metavar="DURATION", help="Such as 90d or 12h. By default, never.")
@json_option
def create(options: SharedOptions, role: Any, name: str | None, expires: str | None, as_json: bool) -> None:
    """Print a new bearer token, once. With --workspace or --subject it reaches nothing else."""
    lifetime = None if expires is None else wording.parse_lifetime(expires)
    made, secret = options.open_store(create=True).admin.create_token(
        role, workspace=options.workspace, subject=options.subject, name=name, expires_in=lifetime
    )
    if as_json:
        show_json({"token": secret} | {field: getattr(made, field) for field in made.__struct_fields__})
    else:
        show(secret)
        say(f"created {made.id}; keep the token, which cannot be shown again")


@command(owner=(), examples="casstore token list")
@json_option
def list_(options: SharedOptions, as_json: bool) -> None:
    """List the tokens that are not revoked."""
    tokens = options.open_store().admin.tokens()
    if as_json:
        show_json(tokens)
    else:
        headings = ["token", "name", "role", "created", "expires", "reaches"]
        show_table(headings, map(_row, tokens), "there is no token")


def _row(token: casstore.Token) -> tuple[str, ...]:
    assert token.created_at
    end = token.expires_at
    expires = "never" if end is None else "expired" if end <= datetime.now(UTC) else wording.minute(end)
    scope = wording.owner(token.workspace or "", "", token.subject or "") or "the whole store"
    return token.id, token.name, token.role, wording.minute(token.created_at), expires, scope


@command(owner=(), examples="casstore token revoke ci")
@click.argument("which", metavar="ID|NAME")
@json_option
def revoke(options: SharedOptions, which: str, as_json: bool) -> None:
    """End a token at once, in every server. The token itself will do in place of its id."""
    admin = options.open_store().admin
    itself = admin.authenticate(which)
    found = [token for token in admin.tokens() if token == itself or which in (token.id, token.name)]
    if not found:
        raise Failure("no token has that id or name; see casstore token list", NO)
    if len(found) > 1:
        raise Failure(f"{len(found)} tokens have that name; give one's id")
    admin.revoke_token(found[0])
    show_result(as_json, {"revoked": found[0].id}, f"revoked {found[0].id}")


class _Group(Command, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


token = _Group(
    "token",
    commands=[create, list_, revoke],
    params=[SHARED_OPTIONS[part] for part in ("store", "objects", "key_file", "actor")],
    context_settings=CONTEXT_SETTINGS,
    help="Create, list or revoke the bearer tokens that the server takes.",
    epilog="""
    casstore token create --role writer --workspace acme --name ci
    casstore token list
    casstore token revoke ci
    """,
)
