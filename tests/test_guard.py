"""`check_markers` refuses what `note_markers` was shown, and nothing else."""

import asyncio
import base64
import json
import re
from urllib.parse import quote

import pytest

import casstore
from tests.support import KEY

MARKER = "[redacted:url-password]"


def spellings(marker):
    yield {"edits": [{"new": f"a {marker} b"}]}
    yield {marker: 1}
    yield marker.encode()
    yield re.escape(marker)
    yield json.dumps(json.dumps(re.escape(marker)))
    yield "".join(f"\\u{ord(character):04x}" for character in marker)
    yield quote(quote(marker))
    yield marker.replace("[", "&#91;").replace("]", "&rsqb;")
    for length in range(45, 60):
        yield base64.encodebytes(b"x" * length + marker.encode()).decode()


@pytest.mark.parametrize("marker", [MARKER, "[revoked]"])
def test_a_marker_is_refused_in_any_spelling_once_it_was_shown(store, chat, marker):
    for arguments in spellings(marker):
        casstore.check_markers(chat, arguments)
    assert casstore.note_markers(chat, {"text": marker}) == [marker]
    again = store.session(chat.id, workspace=chat.workspace, subject=chat.subject)
    for arguments in spellings(marker):
        with pytest.raises(casstore.MarkerRefused, match="Edit around") as caught:
            casstore.check_markers(again, arguments)
        assert caught.value.markers == [marker]
    casstore.check_markers(store.session("other"), marker)
    casstore.check_markers(chat, ["[redacted:other]", "[redacted]", "redacted:url-password"])


def test_only_what_redaction_added_is_noted(store, chat):
    quoting = f"It prints {MARKER} or [redacted:jwt]"
    assert casstore.note_markers(chat, store.policy.redact_value(quoting), quoting) == []
    assert store.sessions() == []
    both = f"{quoting} for postgres://app:kT9vLq2xWm4z@db/shop"
    assert casstore.note_markers(chat, store.policy.redact_value(both), both) == [MARKER]


def test_the_guard_works_from_asyncio(location):
    async def run():
        async with casstore.aio.open(location, key=KEY) as store:
            await casstore.aio.note_markers(store.session("chat"), MARKER)
            with pytest.raises(casstore.MarkerRefused):
                await casstore.aio.check_markers(store.session("chat"), [MARKER])

    asyncio.run(run())
