"""Bringing a store of an earlier format up to date when it is opened."""

from collections.abc import Callable

from .transaction import Transaction


def _from_format_1(txn: Transaction) -> None:
    """Format 2 reads every row of format 1 as it is. What it adds is built afterwards, in short commits."""
    txn.directory.set_behind(True)


STEPS: dict[int, Callable[[Transaction], None]] = {1: _from_format_1}
"""By format, the step that takes a store from it to the next, under the whole store's lock.

A folder's header is written after the step's commit, so a step must do no harm if it is run again.
"""
