"""Comparing search with a plain scan of the model. It makes summaries, for later steps to outdate."""

import re

from tests.model.texts import as_bytes

WORDS = "quarterly", "marzipan", "liquorice", "hello", "folder"
"""Each is in one of the short phrases, which a revocation or a scrub may remove."""
_QUERY, _ALL = " ".join(WORDS), 10_000
_WORD = re.compile(rb"\b(?:%b)\b" % "|".join(WORDS).encode())


def _scanned(session):
    """Each word, with the message, payload or title that holds it."""
    readable = [data for data, payload in session.payloads.items() if not payload.revoked]
    places = [
        (sequence, event.data) for sequence, event in enumerate(session.events, 1) if event.data in readable
    ]
    said = {data for _, data in places}
    if not session.events and isinstance(session.context, list):  # Only then is a context the conversation.
        places += [(sequence, as_bytes(each["content"])) for sequence, each in enumerate(session.context, 1)]
    places += [(session.ref(data), data) for data in readable if data not in said]
    places.append(("title", as_bytes(session.title.value or "")))
    return {(session.id, place, word.decode()) for place, data in places for word in _WORD.findall(data)}


def _place(match):
    return match.session, match.sequence or (match.ref.ref if match.ref else "title")


def compare_session(chat, session):
    """A reader makes no summary, so it meets whatever the last step left."""
    search = chat.search if session.worktree else chat.reader().search
    for word in WORDS[len(session.payloads) % 2 :: 2]:
        expected = {(id, place) for id, place, each in _scanned(session) if each == word}
        assert set(map(_place, search(word, limit=_ALL))) == expected


def compare_store(store, world):
    unclaimed = [each for each in world.sessions.values() if not each.principal]
    expected = {(each.workspace, id, place) for each in unclaimed for id, place, _ in _scanned(each)}
    matches = store.search(_QUERY, limit=_ALL)
    assert {(each.workspace, *_place(each)) for each in matches} == expected
