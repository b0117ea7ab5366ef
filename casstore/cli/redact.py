"""`redact`: removing secrets from text, without a store."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .exits import NO
from .inputs import expanded, input_argument, open_input, pieces
from .output import say, show_content, show_json, show_json_content, show_table


@command(
    owner=(),
    examples="""
    env | casstore redact
    casstore redact build.log > shareable.log
    casstore redact --check config.yaml
    """,
)
@input_argument
@click.option(
    "--policy",
    "settings",
    type=Path,
    metavar="FILE",
    help="A casstore.toml, in place of the store's.",
)
@click.option("--check", is_flag=True, help="Only list where secrets are, and exit with 1 if there are any.")
@json_option
def redact(options: SharedOptions, path: str, settings: Path | None, check: bool, as_json: bool) -> int:
    """Print a file or standard input without its secrets.

    It stores nothing, and needs neither a store nor its key.
    """
    policy = (casstore.load_settings(expanded(settings)) if settings else _settings(options)).policy
    with open_input(path) as file:
        if check:
            return _report(policy.findings(file.read()), as_json)
        counts: Counter[str] = Counter()
        content = _redacted(policy, pieces(file), counts)
        if as_json:
            show_json_content(content, lambda: {"redactions": dict(counts)})
        else:
            show_content(content)
    if counts:
        say(wording.redactions(counts))
    return 0


def _settings(options: SharedOptions) -> casstore.Settings:
    settings = casstore.settings_at(options.location)
    if options.store and "://" not in options.store and not expanded(options.store).is_dir():
        say(f"warning: there is no folder {options.store}, so no policy is read from it")
    return settings


def _redacted(policy: casstore.Policy, source: Iterable[bytes], counts: Counter[str]) -> Iterator[bytes]:
    for redacted in policy.stream().through(source):
        counts.update(redacted.counts)
        yield redacted.data


def _report(findings: list[casstore.Finding], as_json: bool) -> int:
    if as_json:
        show_json(findings)
    else:
        rows = ((each.line, each.start, each.end - each.start, each.rule) for each in findings)
        show_table([">line", ">offset", ">bytes", "rule"], rows, "no secrets found")
    return NO if findings else 0
