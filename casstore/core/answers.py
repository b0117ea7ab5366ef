"""What an operator's calls answered, kept so that a retry is not carried out again.

A session's writes have operation ids of their own. These rows lie in the audit log's scope, since the calls
that need them erase the sessions that they are about.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from blake3 import blake3

from casstore_index.errors import (
    CasstoreError,
    CommandConflict,
    CommandPending,
    StoreFull,
    StoreUnavailable,
)
from casstore_index.transaction import Transaction

from ..contract import check_identifier, check_string
from .audit import audit_address
from .services import Services
from .settings import DAY
from .tables import ANSWERS, AnswerRow

_KEPT_DAYS = 7
_EXECUTION = "admin"
_BEAT_SECONDS = 5
_LOST_SECONDS = 30
"""A call that has given no sign of life for this long has died with its process."""


def once(services: Services, id: str, fingerprint: str, call: Callable[[], bytes]) -> bytes:
    index, address = services.index, audit_address(services.index)
    key = index.secret("answers")
    name = int.from_bytes(blake3(check_identifier("id", id).encode(), key=key).digest(8))
    asked = blake3(check_string("fingerprint", fingerprint).encode(), key=key).digest(16)
    today = int(services.clock() // DAY)
    days = range(max(today - _KEPT_DAYS, 0), today + 2)  # Another machine's clock may be ahead.

    def admit(txn: Transaction) -> AnswerRow | None:
        scope, now = txn.ensure(address), services.clock()
        for place, _ in list(scope.between(ANSWERS, (0, 0), (days.start, 0))):
            scope.delete(ANSWERS, place)
        for day, known in zip(days, scope.get_many(ANSWERS, [(day, name) for day in days]), strict=True):
            if known is None:
                continue
            if known.asked != asked or known.answer is not None or now < known.alive + _LOST_SECONDS:
                return known
            scope.delete(ANSWERS, (day, name))
        scope.put(ANSWERS, (today, name), AnswerRow(asked, alive=now))
        return None

    def record(row: AnswerRow | None) -> None:
        def work(txn: Transaction) -> None:
            scope = txn.ensure(address)
            if (known := scope.get(ANSWERS, (today, name))) and known.answer is not None:
                return  # This attempt was taken for dead, and another has answered.
            if row:
                scope.put(ANSWERS, (today, name), row)
            elif known:
                scope.delete(ANSWERS, (today, name))

        with suppress(StoreFull, StoreUnavailable):  # The caller must still learn the call's own outcome.
            index.write(work, [address], urgent=True)

    if known := index.write(admit, [address], urgent=True):
        if known.asked != asked:
            raise CommandConflict(_EXECUTION, id)
        if known.answer is None:
            raise CommandPending(_EXECUTION, id)
        return known.answer
    try:
        with _beating(lambda: record(AnswerRow(asked, alive=services.clock()))):
            answer = call()
    except CasstoreError as error:
        if not isinstance(error, StoreUnavailable):  # After an outage, its commit may still be on its way.
            record(None)
        raise
    record(AnswerRow(asked, answer))
    return answer


@contextmanager
def _beating(beat: Callable[[], None]) -> Iterator[None]:
    is_over = threading.Event()

    def run() -> None:
        while not is_over.wait(_BEAT_SECONDS):
            beat()

    (thread := threading.Thread(target=run, name="casstore-beat", daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
