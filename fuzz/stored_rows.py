"""Keys sort as their counters do, any table's rows round-trip and survive re-keying, and damage is refused.

An input is a table's code, two positions or names, a choice of damage, and then a row in MessagePack.
"""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import inspect

import casstore  # noqa: F401 (it defines the tables)
from casstore_index.keys import Sealer
from casstore_index.scope import ROWS
from casstore_index.tables import TABLES, Ordered, Position, Table, table_at

from ._support import ROOT, Choices, Memory, refused

_SEALER = Sealer(ROOT)
_SCALARS = {
    inspect.IntType: 300,
    inspect.FloatType: 1.5,
    inspect.BoolType: True,
    inspect.StrType: "text",
    inspect.BytesType: b"\0bytes",
    inspect.DateTimeType: datetime(2026, 8, 30, tzinfo=UTC),
}


def _example(kind: Any) -> object:
    """A value of a row's type as MessagePack holds it, so that a new table has a seed at once."""
    match kind:
        case inspect.StructType(array_like=True):
            return [*([] if kind.tag is None else [kind.tag]), *(_example(each.type) for each in kind.fields)]
        case inspect.StructType():
            return {each.encode_name: _example(each.type) for each in kind.fields}
        case inspect.NamedTupleType():
            return [_example(each.type) for each in kind.fields]
        case inspect.UnionType():
            return _example(kind.types[0])
        case inspect.TupleType():
            return list(map(_example, kind.item_types))
        case inspect.CollectionType():
            return [_example(kind.item_type)]
        case inspect.DictType():
            return {_example(kind.key_type): _example(kind.value_type)}
        case inspect.EnumType():
            return next(iter(kind.cls))
    return _SCALARS.get(type(kind))


def _seed(table: Table[Any, Any]) -> bytes:
    row = msgspec.msgpack.encode(_example(inspect.type_info(table.row_type)))
    keys = b"\x02\x01\xff\x00" + b"\x01\x02\x01\x00" if isinstance(table, Ordered) else b"\x04name\x00"
    return bytes([sorted(TABLES).index(table.code)]) + keys + b"\x03\x00\x0c\x00" + row


SEEDS: list[bytes] = [_seed(table) for table in TABLES.values()]

TOKENS: list[bytes] = [
    msgspec.msgpack.encode(value) for value in (None, True, -1, 2**64 - 1, float("nan"), "", b"", [], {})
]


def check(data: bytes) -> None:
    choices = Choices(data)
    table = TABLES[sorted(TABLES)[choices.below(len(TABLES))]]
    is_ordered = isinstance(table, Ordered)
    first, second = (_position(choices) if is_ordered else choices.piece() for _ in range(2))
    _check_keys(table, first, second)

    damage = Choices(choices.piece(8))
    plain = choices.read()
    try:
        row = table.unpack(plain if is_ordered else table.pack(first, msgspec.Raw(plain or b"\xc0")))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return  # Only rows that were authenticated are ever unpacked.
    _check_row(table, first, second, row, damage)


def _position(choices: Choices) -> Position:
    return tuple(int.from_bytes(choices.piece(10)) for _ in range(choices.below(4)))


def _check_keys(table: Table[Any, Any], first: Any, second: Any) -> None:
    one, other = table.locate(first, _SEALER), table.locate(second, _SEALER)
    assert table_at(one) is table
    assert table.key_of(one, table.pack(first, None)) == first
    assert (one == other) == (first == second)
    if isinstance(table, Ordered):
        assert (one < other) == (first < second)


def _check_row(table: Table[Any, Any], key: Any, other: Any, row: object, damage: Choices) -> None:
    memory, packed = Memory(), table.pack(key, row)
    scope = memory.scope
    scope.put(table, key, row)
    before = {place: memory.rows[place] for place in memory.stored(ROWS)}
    memory.txn.rekey(scope.address)
    scope = memory.scope

    # Rows are compared packed, since NaN equals nothing.
    assert table.pack(key, scope.get(table, key)) == packed
    assert [(each, found, each.pack(found, row)) for each, found, row in scope.all_rows()] == [
        (table, key, packed)
    ]
    assert key == other or scope.get(table, other) is None

    (place,) = memory.stored(ROWS)
    sealed = memory.rows[place]
    for wrong in damage.damaged(sealed), packed, *before.values():
        memory.rows[place] = wrong
        with refused():
            scope.get(table, key)
    if key != other:
        scope.put(table, other, row)
        for each in memory.stored(ROWS):
            memory.rows[each] = sealed
        with refused():
            scope.get(table, other)
