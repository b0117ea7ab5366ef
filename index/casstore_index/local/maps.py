"""The size of LMDB's map, which takes address space and neither memory nor disk."""

import errno
import mmap

import lmdb

_STEP_BYTES = 1 << 20
_LEFT_FOR_THE_HOST_BYTES = 128 << 20


def affordable(wanted: int) -> int:
    """As much of this as the process can map while leaving as much again, or 0."""
    while wanted >= _STEP_BYTES:
        try:
            mmap.mmap(-1, wanted + max(wanted, _LEFT_FOR_THE_HOST_BYTES), mmap.MAP_PRIVATE, prot=0).close()
        except OSError:
            wanted //= 2
        else:
            break
    return wanted - wanted % _STEP_BYTES


def first_size(wanted: int) -> int:
    """LMDB raises it to the size of the data."""
    return affordable(wanted) or _STEP_BYTES


def is_outgrown(env: lmdb.Environment) -> bool:
    """Whether another process has written past the end of this one's map."""
    return used_bytes(env) > env.info()["map_size"]


def used_bytes(env: lmdb.Environment) -> int:
    return (env.info()["last_pgno"] + 1) * env.stat()["psize"]


def larger_size(env: lmdb.Environment) -> int:
    """Fourfold, if there is room. It looks first, since LMDB is left with no map if a new one fails."""
    size = env.info()["map_size"]
    more = affordable(3 * size)
    if not more:
        raise OSError(errno.ENOMEM, "mmap")
    return size + more
