"""What a session's head sums up about its rows: the size of its documents, and the order of its payloads.

Ordinary writes keep both up to date as they go. Work that goes through all of a session's rows anyway works
them out afresh: an erasure, a fork, an import, an upgrade and `verify`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Self

from casstore_index.scope import OnDamage, Scope
from casstore_index.tables import Table

from .tables import HEAD, PAYLOADS, SERIALS, Head

SERIALS_PER_BLOCK = 16
BLOCKS_PER_COMMIT = 2048

_ENTRY_BYTES = 33
_PAST_ALL_BLOCKS = (2**64,)


def add_serial(scope: Scope, head: Head, id: bytes) -> int:
    """Give a new payload its serial. The newest block waits in the head, which a put writes in any case."""
    head.payloads += 1
    if head.is_counted:
        number, place = divmod(head.payloads, SERIALS_PER_BLOCK)
        if place == 0 and head.newest:
            scope.put(SERIALS, (number - 1,), head.newest)
            head.newest = b""
        head.newest += bytes([place]) + id
    return head.payloads


def serials_from(scope: Scope, head: Head, first: int) -> Iterator[tuple[int, bytes]]:
    """The serial and id of each payload, in order, from the serial `first`."""

    def entries(number: int, block: bytes) -> Iterator[tuple[int, bytes]]:
        for start in range(0, len(block), _ENTRY_BYTES):
            if (serial := number * SERIALS_PER_BLOCK + block[start]) >= first:
                yield serial, block[start + 1 : start + _ENTRY_BYTES]

    for (number,), block in scope.between(SERIALS, (first // SERIALS_PER_BLOCK,), _PAST_ALL_BLOCKS):
        yield from entries(number, block)
    yield from entries(head.payloads // SERIALS_PER_BLOCK, head.newest)


def put_blocks(scope: Scope, blocks: Mapping[int, bytes]) -> None:
    for number, block in blocks.items():
        if block:
            scope.put(SERIALS, (number,), block)
        else:
            scope.delete(SERIALS, (number,))


class Census:
    """Give `note` every row of one scope."""

    def __init__(self) -> None:
        self.documents = 0
        self._entries: defaultdict[int, list[bytes]] = defaultdict(list)
        self._stored: dict[int, bytes] = {}

    @classmethod
    def of(cls, scope: Scope, on_damage: OnDamage = None) -> Self:
        census = cls()
        for row in scope.all_rows(on_damage):
            census.note(*row)
        return census

    def note(self, table: Table[Any, Any], key: Any, row: Any) -> None:
        if table is PAYLOADS:
            number, place = divmod(row.serial, SERIALS_PER_BLOCK)
            self._entries[number].append(bytes([place]) + key)
        elif table is SERIALS:
            self._stored[key[0]] = row
        elif table.is_sized:
            self.documents += table.size_of(row)

    def wrong_blocks(self, head: Head) -> dict[int, bytes]:
        """What the rows of `SERIALS` that are wrong should hold. An empty one should not be there."""
        newest = head.payloads // SERIALS_PER_BLOCK
        numbers = sorted(self._entries.keys() | self._stored.keys())
        wanted = ((number, b"" if number == newest else self._block(number)) for number in numbers)
        return {number: block for number, block in wanted if block != self._stored.get(number, b"")}

    def fill_in(self, head: Head) -> None:
        head.documents, head.newest = self.documents, self._block(head.payloads // SERIALS_PER_BLOCK)
        head.is_counted = True

    def correct(self, scope: Scope) -> None:
        """After an erasure, so that no erased payload's ref stays behind. A scope with no head is left."""
        head = scope.get(HEAD, ())
        scope.take_growth_as_counted()
        if head and head.is_counted:
            put_blocks(scope, self.wrong_blocks(head))
            self.fill_in(head)
            scope.put(HEAD, (), head)
        else:  # Any blocks are from a count that was cut short.
            put_blocks(scope, dict.fromkeys(self._stored, b""))

    def faults(self, head: Head) -> Iterator[str]:
        if head.documents != self.documents:
            yield "its size is not that of what it holds"
        if self.wrong_blocks(head) or head.newest != self._block(head.payloads // SERIALS_PER_BLOCK):
            yield "its list of payloads is not that of those it holds"

    def _block(self, number: int) -> bytes:
        return b"".join(sorted(self._entries.get(number, ())))
