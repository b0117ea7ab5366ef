"""`queue`: the erasures that legal holds blocked."""

import click

import casstore

from . import wording
from .command import SharedOptions, command, json_option
from .exits import NO, Failure
from .output import show_json, show_result, show_table


@command(
    owner=(),
    examples="""
    casstore queue
    casstore queue --cancel queued_5c1f0e9a7b3d2c48
    casstore queue --receipt-of queued_5c1f0e9a7b3d2c48 > alice-erased.json
    """,
)
@click.option("--cancel", metavar="ID", help="Take this erasure off the queue.")
@click.option("--done", is_flag=True, help="List the receipts of those that were carried out.")
@click.option(
    "--receipt-of", metavar="ID", help="Print a signed receipt: that of --done's row, or an erasure's newest."
)
@json_option
def queue(
    options: SharedOptions, cancel: str | None, done: bool, receipt_of: str | None, as_json: bool
) -> None:
    """List or cancel the erasures that wait for a legal hold.

    The first sweep after a hold's release carries out what it blocked, and keeps a receipt of that.
    """
    if (cancel is not None) + done + (receipt_of is not None) > 1:
        raise click.UsageError("give only one of --cancel, --done and --receipt-of")
    admin = options.open_store().admin
    if cancel is not None:
        admin.cancel_erasure(cancel)
        show_result(as_json, {"cancelled": cancel}, f"cancelled {cancel}")
    elif receipt_of is not None:
        by_record = [each for each in admin.queued_receipts() if each.audit_id == receipt_of]
        if not (receipts := by_record or admin.queued_receipts(receipt_of)):
            raise Failure(f"no sweep has left a receipt of {receipt_of}", NO)
        show_json(receipts[-1])
    elif as_json:
        show_json(admin.queued_receipts() if done else admin.queued_erasures())
    elif done:
        headings = ["receipt", "time", "action", ">erased", ">kept", "subjects"]
        show_table(headings, map(_done_row, admin.queued_receipts()), "no queued erasure was carried out")
    else:
        headings = ["erasure", "asked", "by", "action", "of", "waits for"]
        show_table(headings, map(_waiting_row, admin.queued_erasures()), "no erasure is queued")


def _waiting_row(queued: casstore.QueuedErasure) -> tuple[str, ...]:
    owner = wording.owner(queued.workspace or "", "", queued.subject or "")
    what = ", ".join(filter(None, [queued.name and repr(queued.name), owner])) or "the whole store"
    holds = ", ".join(queued.holds) or "the next sweep"
    return queued.id, wording.minute(queued.requested_at), queued.actor, queued.action, what, holds


def _done_row(receipt: casstore.Receipt) -> tuple[object, ...]:
    kept = *receipt.held, *receipt.retained
    subjects = ", ".join(sorted({item.subject_id for item in (*receipt.erased, *kept)}))
    return (
        receipt.audit_id,
        wording.minute(receipt.time),
        receipt.action,
        len(receipt.erased),
        len(kept),
        subjects,
    )
