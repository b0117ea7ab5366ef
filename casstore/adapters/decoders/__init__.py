"""How each adapter's records are read as a conversation.

Nothing here imports a framework or makes one of its objects, so any process can read any session. Unlike
the adapters themselves, this package lies below `casstore.conversation`, which calls it.
"""

from collections.abc import Callable

from . import claude, graph, items
from .source import Decoded, RecordSource

DECODERS: list[Callable[[RecordSource, bool], Decoded | None]] = [graph.decode, items.decode, claude.decode]
"""Each gives None for a session that is not its adapter's. The flag asks for the earliest state kept."""
