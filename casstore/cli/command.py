"""How a command is declared, and the options that all share: which store, and whose data in it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, wraps
from typing import Any

import click

import casstore

from .exits import Failure
from .inputs import read_text

OWNER = ("workspace", "session", "subject")
DEFAULT = "default"


CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
limit_option = click.option(
    "-n", "--limit", type=click.IntRange(1), metavar="N", help="Only the first N, and say how to go on."
)


class SharedOptions:
    """The options that every command takes. One that was not given is None."""

    store: str | None = None
    objects: str | None = None
    key_file: str | None = None
    actor: str | None = None
    workspace: str | None = None
    session: str | None = None
    subject: str | None = None

    @property
    def location(self) -> str:
        """The store's location, which may hold a password. Show `Store.location` instead."""
        location = os.environ.get("CASSTORE_STORE") if self.store is None else self.store
        if location == "":  # A script's unset variable looks like this, and must not select another store.
            raise Failure("CASSTORE_STORE is empty; name a store, or unset it")
        if location is None:
            from platformdirs import user_data_dir

            return user_data_dir("casstore")
        return location

    @property
    def objects_url(self) -> str | None:
        return os.environ.get("CASSTORE_OBJECTS") if self.objects is None else self.objects

    @cached_property
    def key(self) -> str | None:
        return None if self.key_file is None else read_text(self.key_file, "the master key")

    def open_store(self, *, create: bool = False) -> casstore.Store:
        """Open the store until the command ends. Only a command that writes may `create` it."""
        store = casstore.open(
            self.location, key=self.key, objects=self.objects_url, actor=self.actor, create=create
        )
        return click.get_current_context().with_resource(store)

    def session_in(self, store: casstore.Store) -> casstore.Session:
        """The session that writes go to."""
        return store.session(
            self.session or DEFAULT, workspace=self.workspace or DEFAULT, subject=self.subject or DEFAULT
        )

    def take(self, part: str, value: str | None) -> None:
        """Accept a shared option, or an argument that means the same. Two that disagree are refused."""
        if value is None:
            return
        flag = "--" + part.replace("_", "-")
        if getattr(self, part) not in (None, value):
            raise click.UsageError(f"{flag} was given twice, with different values")
        if part in OWNER:
            casstore.contract.check_identifier(part, value)
        elif not value:
            raise click.UsageError(f"{flag} is empty")
        setattr(self, part, value)

    def admits(self, workspace: str, session: str, subject: str) -> bool:
        """Whether data of this owner is among what the options name."""
        return (
            self.workspace in (None, workspace)
            and self.session in (None, session)
            and self.subject in (None, subject)
        )


def _shared(part: str, metavar: str, help: str, *aliases: str) -> click.Option:
    return click.Option(
        [*aliases, "--" + part.replace("_", "-")],
        metavar=metavar,
        help=help,
        expose_value=False,
        callback=lambda ctx, param, value: ctx.ensure_object(SharedOptions).take(part, value),
    )


SHARED_OPTIONS = {
    part: _shared(part, *details)
    for part, *details in [
        ("store", "PATH|URL", "A folder or postgresql:// URL. Else CASSTORE_STORE, or your data folder."),
        ("objects", "URL", "The s3:// URL of a PostgreSQL store's chunks. Else CASSTORE_OBJECTS."),
        ("key_file", "FILE", "The master key. Else CASSTORE_KEY, CASSTORE_KEY_FILE or the folder's own."),
        ("actor", "NAME", "Who acts, for the audit log. Else CASSTORE_ACTOR, or your user name."),
        ("workspace", "ID", "The workspace. Writes go to 'default' without it."),
        ("session", "ID", "The session. Writes go to 'default' without it.", "-s"),
        ("subject", "ID", "Whose data it is. Writes go to 'default' without it."),
    ]
}


class Command(click.Command):
    """A command whose help lists the shared options apart, and shows its epilog as examples."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._refuse_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def _refuse_repeats(self, ctx: click.Context, args: list[str]) -> None:
        """click keeps only an option's last value. A first pass, in which each may repeat, sees them all."""
        params = [copy(param) for param in self.get_params(ctx)]
        single = [param for param in params if isinstance(param, click.Option) and not param.multiple]
        for option in single:
            option.multiple = True
        given, _, _ = (
            click.Command(self.name, params=params, add_help_option=False)
            .make_parser(ctx)
            .parse_args(list(args))
        )
        for option in single:
            values = given.get(option.name or "")
            if isinstance(values, list) and len(set(values)) > 1:
                ctx.fail(f"{max(option.opts, key=len)} was given twice, with different values")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for heading, is_shared in (
            ("Options", False),
            ("Shared options, before or after the command", True),
        ):
            section = (option for option in options if (option in SHARED_OPTIONS.values()) == is_shared)
            with formatter.section(heading):
                formatter.write_dl([row for option in section if (row := option.get_help_record(ctx))])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog:
            with formatter.section("Examples"):
                for line in inspect.cleandoc(self.epilog).splitlines():
                    formatter.write(f"  {line}\n")


def command(
    name: str | None = None,
    *,
    examples: str = "",
    owner: Sequence[str] = OWNER,
    takes_secret: bool = False,
    **settings: Any,
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Declare a command. Its function gets the `SharedOptions` first, and may return an exit status.

    `owner` lists which of workspace, session and subject the command heeds. It refuses the others, since
    ignoring one would act on more than the user named. A command that `takes_secret` refuses stray arguments
    without echoing them.
    """
    if takes_secret:
        settings |= {"allow_extra_args": True, "ignore_unknown_options": True}

    def declare(function: Callable[..., int | None]) -> click.Command:
        @wraps(function)
        def call(**arguments: Any) -> int | None:
            ctx = click.get_current_context()
            options = ctx.ensure_object(SharedOptions)
            if ctx.args:
                ctx.fail(f"{ctx.info_name} takes only its options, and reads secrets from a file or stdin")
            for part in OWNER:
                if part not in owner and getattr(options, part) is not None:
                    ctx.fail(f"{ctx.info_name} takes no --{part}")
            return function(options, **arguments)

        declared = click.command(
            name or function.__name__.strip("_").replace("_", "-"),
            cls=Command,
            epilog=examples,
            context_settings=CONTEXT_SETTINGS | settings,
        )(call)
        declared.params += [
            option for part, option in SHARED_OPTIONS.items() if part in owner or part not in OWNER
        ]
        return declared

    return declare
