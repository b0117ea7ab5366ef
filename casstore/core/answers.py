"""What an operator's calls answered, kept so that a retry is not carried out again.

A session's writes have operation ids of their own. These rows lie in the audit log's scope, since the calls
that need them erase the sessions that they are about.
"""

from collections.abc import Callable
from contextlib import suppress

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


def once(services: Services, id: str, fingerprint: str, call: Callable[[], bytes]) -> bytes:
    index, address = services.index, audit_address(services.index)
    key = index.secret("answers")
    name = int.from_bytes(blake3(check_identifier("id", id).encode(), key=key).digest(8))
    asked = blake3(check_string("fingerprint", fingerprint).encode(), key=key).digest(16)
    today = int(services.clock() // DAY)
    days = range(max(today - _KEPT_DAYS, 0), today + 2)  # Another machine's clock may be ahead.

    def admit(txn: Transaction) -> AnswerRow | None:
        scope = txn.ensure(address)
        for place, _ in list(scope.between(ANSWERS, (0, 0), (days.start, 0))):
            scope.delete(ANSWERS, place)
        known = next(filter(None, scope.get_many(ANSWERS, [(day, name) for day in days])), None)
        if known is None:
            scope.put(ANSWERS, (today, name), AnswerRow(asked))
        return known

    def settle(answer: bytes | None) -> None:
        def work(txn: Transaction) -> None:
            if answer is None:
                txn.ensure(address).delete(ANSWERS, (today, name))
            else:
                txn.ensure(address).put(ANSWERS, (today, name), AnswerRow(asked, answer))

        with suppress(StoreFull, StoreUnavailable):  # The caller must still learn the call's own outcome.
            index.write(work, [address], urgent=True)

    if known := index.write(admit, [address], urgent=True):
        if known.asked != asked:
            raise CommandConflict(_EXECUTION, id)
        if known.answer is None:
            raise CommandPending(_EXECUTION, id)
        return known.answer
    try:
        answer = call()
    except CasstoreError as error:
        if not isinstance(error, StoreUnavailable):  # After an outage, nobody knows whether it was done.
            settle(None)
        raise
    settle(answer)
    return answer
