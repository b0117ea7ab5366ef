"""Rows that arrive in bulk fill their pages, wherever in the tree they go."""

import lmdb
import pytest

from casstore_index.local.environment import LmdbUpdate


@pytest.mark.parametrize("later_rows", [0, 1, 5, 40, 400])
def test_a_run_of_rows_fills_its_pages(tmp_path, later_rows):
    later = {b"t%04d" % number: b"small" for number in range(later_rows)}
    run = {b"r0001%04d" % number: bytes(200) for number in range(1000)}
    with lmdb.open(str(tmp_path)) as env, env.begin(write=True) as txn:
        update = object.__new__(LmdbUpdate)
        update.txn = txn
        update.apply(later)
        before = txn.stat()["leaf_pages"]
        update.apply(run)
        assert dict(txn.cursor()) == run | later
        assert (txn.stat()["leaf_pages"] - before) * txn.stat()["psize"] < 1000 * 280
