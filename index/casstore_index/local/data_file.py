"""Building a data file from scratch, as creation, copying and compaction all do."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import lmdb

from . import files, maps
from .environment import DATA, explain, open_lmdb


def write_data_draft(folder: Path, batches: Iterable[Sequence[tuple[bytes, bytes]]]) -> None:
    """Build a data file from rows in key order. It holds them and nothing else, not even in free pages."""
    draft = files.draft_of(folder / DATA)
    draft.unlink(missing_ok=True)
    try:
        with open_lmdb(draft, draft=True) as env:
            for batch in batches:
                while not _try_append(env, batch):
                    env.set_mapsize(maps.larger_size(env))
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, lmdb.Error):
            raise explain(error, folder) from error
        raise


def _try_append(env: lmdb.Environment, batch: Sequence[tuple[bytes, bytes]]) -> bool:
    try:
        with env.begin(write=True) as txn:
            txn.cursor().putmulti(batch)
    except lmdb.MapFullError:
        return False
    return True
