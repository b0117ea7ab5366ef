"""What every command that erases does: show what would go, ask, erase, and hand over the receipt."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

import casstore

from . import wording
from .command import json_option
from .exits import INCOMPLETE, NO, Failure
from .inputs import expanded
from .output import say, show, show_json

_PLAN_LINES = 20
_LINES_WITHOUT_TOTALS = 5
_COUNTED_KINDS = "session", "snapshot", "catalog", "archive", "tombstone"


@dataclass(frozen=True)
class Consent:
    """What the options of a command that erases allow."""

    yes: bool
    dry_run: bool
    receipt: Path | None
    as_json: bool

    def erase(self, question: str, erasure: Callable[[bool], casstore.Receipt]) -> casstore.Receipt:
        """`erasure` takes whether it is a dry run, and `question` names its target."""
        if self.dry_run and self.receipt:
            raise click.UsageError("a dry run has no signed receipt; leave out --receipt or --dry-run")
        if str(self.receipt) == "-":
            raise click.UsageError("--receipt takes a file; --json prints the receipt")
        with _new_file(self.receipt) as save:
            if not (self.yes or self.dry_run):
                _confirm(question, erasure)
            receipt = erasure(self.dry_run)
            save(receipt.to_json())
        if self.as_json:
            show_json(receipt)
        else:
            show(*describe(receipt))
        if self.dry_run:
            say("this was a dry run, and nothing was erased")
        elif self.receipt:
            say(f"the signed receipt is in {self.receipt}")
        return receipt


def consent_options(function: Callable[..., int]) -> Callable[..., int]:
    """Adds the options of a command that erases, and passes them as `consent`."""

    @click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
    @click.option("-n", "--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
    @click.option("--receipt", type=Path, metavar="FILE", help="Save the signed receipt in this new file.")
    @json_option
    @wraps(function)
    def call(*shared: Any, yes: bool, dry_run: bool, receipt: Path | None, as_json: bool, **own: Any) -> int:
        return function(*shared, consent=Consent(yes, dry_run, receipt, as_json), **own)

    return call


def status(receipt: casstore.Receipt) -> int:
    return 0 if receipt.complete else INCOMPLETE


def describe(receipt: casstore.Receipt) -> list[str]:
    went, stayed = ("would erase", "would keep") if receipt.dry_run else ("erased", "kept")
    is_sweep = receipt.action == "sweep"  # Any other erasure's reason is just that it was asked for.
    lines = [f"{went} {_describe_item(item, item.reason if is_sweep else '')}" for item in receipt.erased]
    lines += [f"{stayed} {_describe_item(item, item.reason)}" for item in (*receipt.held, *receipt.retained)]
    if len(lines) > _LINES_WITHOUT_TOTALS:
        parts = (went, receipt.erased), (stayed, (*receipt.held, *receipt.retained))
        lines.append("in all: " + "; ".join(f"{verb} {_total(items)}" for verb, items in parts))
    return lines or ["nothing to erase"]


def _total(items: Sequence[casstore.Item]) -> str:
    kinds = Counter(item.kind if item.kind in _COUNTED_KINDS else "item" for item in items)
    amounts = ", ".join(wording.count(number, kind) for kind, number in kinds.most_common())
    if payloads := sum(item.payloads for item in items):
        amounts += f", with {wording.count(payloads, 'payload')}"
    if size := sum(item.size for item in items):
        amounts += f" ({wording.size(size)})"
    return amounts or "nothing"


def _describe_item(item: casstore.Item, reason: str) -> str:
    owner = wording.owner(item.workspace_id, item.session_id, item.subject_id)
    what = {"text": "the text", "audit": "old audit records"}.get(item.kind, item.kind)
    if item.kind != "session":
        owner = " from ".join(filter(None, [f"{what} {item.name!r}" if item.name else what, owner]))
    facts = [f"{number:,} in {place}" for place, number in item.places.items()]
    if item.payloads:
        serials = f" (serial {', '.join(map(str, item.serials))})" if 0 < len(item.serials) <= 10 else ""
        facts.insert(0, f"{wording.count(item.payloads, 'payload')}{serials}, {wording.size(item.size)}")
    details = "; ".join(filter(None, [*facts, reason]))
    return f"{owner}: {details}" if details else owner


def _confirm(question: str, erasure: Callable[[bool], casstore.Receipt]) -> None:
    plan = erasure(True)  # Report an unknown or held target before asking, not after.
    if not sys.stdin.isatty():
        raise Failure(f"there is no terminal to ask on; add --yes to {question}, or --dry-run to see more")
    lines = describe(plan)
    if unshown := lines[_PLAN_LINES:-1]:  # The last line has the totals.
        lines[_PLAN_LINES:-1] = [f"and {len(unshown):,} more, which --dry-run lists"]
    for line in lines:
        say(line)
    say(f"{question[0].upper()}{question[1:]}? This cannot be undone. [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Failure("nothing was erased", NO)


@contextmanager
def _new_file(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    """Create the receipt's file before the erasure, since a bad path found later would lose the receipt."""
    if path is None:
        yield lambda data: None
        return
    with expanded(path).open("xb") as file:
        try:
            yield file.write
        except BaseException:
            Path(file.name).unlink()
            raise
        file.flush()
        os.fsync(file.fileno())
