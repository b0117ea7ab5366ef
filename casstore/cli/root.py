"""The table of commands. Only the module of the one that runs is imported."""

from importlib import import_module
from typing import Any

import click

from .command import CONTEXT_SETTINGS, SHARED_OPTIONS, Command
from .exits import passing_closed_pipe

# Under each heading of the help, a command's name and where its function is.
COMMANDS = {
    "Store": {
        "put": "payloads.put",
        "run": "run.run",
        "import": "imports.import_",
        "redact": "redact.redact",
    },
    "Read": {
        "get": "payloads.get",
        "page": "payloads.page",
        "search": "search.search",
        "grep": "grep.grep",
        "preview": "payloads.preview",
        "stat": "payloads.stat",
        "ls": "listings.ls",
        "sessions": "listings.sessions",
        "log": "log.log",
        "transcript": "imports.transcript",
        "mcp": "mcp.mcp",
        "hook": "hook.hook",
    },
    "Serve": {
        "serve": "serve.serve",
        "token": "serve.token",
    },
    "Erase": {
        "revoke": "erasure.revoke",
        "scrub": "erasure.scrub",
        "rescan": "erasure.rescan",
        "fingerprints": "erasure.fingerprints",
        "delete": "erasure.delete",
        "erase-subject": "erasure.erase_subject",
        "sweep": "erasure.sweep",
        "hold": "erasure.hold",
        "queue": "queue.queue",
        "retention": "erasure.retention",
    },
    "Export and prove": {
        "export": "evidence.export",
        "verify-export": "evidence.verify_export",
        "import-bag": "evidence.import_bag",
        "verify-receipt": "evidence.verify_receipt",
        "public-key": "evidence.public_key",
        "audit": "evidence.audit",
    },
    "Operate": {
        "stats": "maintenance.stats",
        "verify": "maintenance.verify",
        "compact": "maintenance.compact",
        "rotate-key": "maintenance.rotate_key",
        "backup": "maintenance.backup",
        "erasure-log": "maintenance.erasure_log",
        "restore": "maintenance.restore",
        "copy": "maintenance.copy",
    },
}
_PLACES = {name: place for section in COMMANDS.values() for name, place in section.items()}


def _load(name: str) -> click.Command:
    module, function = _PLACES[name].split(".")
    command: click.Command = getattr(import_module(f".{module}", __package__), function)
    return command


class _Root(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _PLACES:
            return _load(cmd_name)
        if ctx.resilient_parsing:  # A shell is completing a word.
            return None
        from difflib import get_close_matches

        guesses = " or ".join(get_close_matches(cmd_name, _PLACES, 2))
        advice = f"; did you mean {guesses}?" if guesses else ""
        raise click.UsageError(f"no command {cmd_name!r}{advice}", ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(14), _load(name).get_short_help_str(90)) for name in section])
        super().format_options(ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        with passing_closed_pipe():
            return super().invoke(ctx)


@click.group(
    cls=_Root,
    params=list(SHARED_OPTIONS.values()),
    context_settings=CONTEXT_SETTINGS,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    epilog="""
    make 2>&1 | casstore put -           # prints a ref, such as ctxp_3fa9...
    casstore grep -i error 3fa9          # a unique prefix will do
    casstore page 3fa9 --line 1200
    casstore get 3fa9 > build.log
    casstore erase-subject --help
    """,
)
@click.version_option(None, "--version", package_name="casstore", message="casstore %(version)s")
@click.pass_context
def root(ctx: click.Context) -> None:
    """Keep an AI agent's outputs and conversations: redacted, compressed, encrypted and erasable.

    The exit status is 0 for success, 1 if the answer is no, 2 for an error, and 3 if an erasure had to
    leave something.
    """
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())
