"""Reading one state of a scope over many short transactions.

The chunks that rows name stay as they are until the scope is re-keyed, which every erasure does. So a reader
takes all its rows at one moment, and each later transaction need only check that the key is still the same.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from casstore_index.errors import StoreUnavailable
from casstore_index.index import Index
from casstore_index.scope import Scope
from casstore_index.transaction import Transaction

T = TypeVar("T")

_ATTEMPTS = 5


class _Rekeyed(Exception):
    """Something was erased, and what has been read so far may hold it."""


class Pin:
    """A scope under the key that it had when it was read. Use it within `until_undisturbed`."""

    def __init__(self, scope: Scope) -> None:
        self.address = scope.address
        self._key_id = scope.key_id

    def unchanged(self, txn: Transaction) -> Scope:
        scope = txn.open(self.address)
        if scope is None or scope.key_id != self._key_id:
            raise _Rekeyed
        return scope


def until_undisturbed(index: Index, job: str, attempt: Callable[[], T]) -> T:
    """Start again, from a new state, whenever an erasure overtakes the attempt. `job` is for the error."""
    for _ in range(_ATTEMPTS):
        with suppress(_Rekeyed):
            return attempt()
    reason = f"erasures overtook the {job} {_ATTEMPTS} times; {job} again when they are over"
    raise StoreUnavailable(index.location, reason)
