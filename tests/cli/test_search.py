import json

import pytest

from casstore import Message, Principal
from tests.search.support import sieves
from tests.support import prose

pytestmark = pytest.mark.engine("lmdb")


@pytest.fixture
def ref(store, chat):
    chat.commit([Message("user", "Where did the \x1b]0;x\x07herons\u2028nest?")])
    return store.claim(Principal.mint("acme", "other", "bob")).put("one\na heron\tflew\n")


def test_search_shows_the_best_passages_and_where_they_are(cli, refused, ref):
    out = cli("search", "heron", "nests").out.splitlines()
    assert out[0].startswith("session 'chat-1' of subject 'alice' in workspace 'acme', message 1 (user), ")
    assert out[1] == "    Where did the herons\\u2028nest?"
    assert f"{ref.ref} line 2" in out[3] and out[4] == "    a heron flew"
    assert [each["sequence"] for each in cli("search", "heron", "-s", "chat-1", "--json").json] == [1]
    assert [each["line"] for each in cli("search", "heron", "--ref", ref.ref[:12], "--json").json] == [2]
    assert len(cli("search", "heron", "--subject", "bob", "--json").json) == 1
    assert len(cli("search", "heron", "-n", 1, "--json").json) == 1
    assert cli("search", "heron", "--before", "2001-01-01", status=1).out == ""
    assert "--since" in refused("search", "heron", "-s", "chat-1", "--since", "1d")


@pytest.mark.parametrize("command", ["search", "grep"])
def test_a_misspelt_owner_does_not_pass_for_one_without_matches(cli, ref, command):
    assert "no session fits --subject 'alic'" in cli(command, "heron", "--subject", "alic", status=1).err
    assert "no session" not in cli(command, "egret", "--subject", "bob", status=1).err


def test_an_import_leaves_its_sessions_summarised(cli, store, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps([{"role": "user", "content": prose(20_000).decode()}]))
    cli("import", tmp_path / "chat.json")
    assert sieves(store)


def test_grep_without_a_ref_covers_the_store(cli, refused, ref):
    assert cli("grep", "-i", "A HERON").out == f"acme\tbob\tother\t{ref.ref}:2\ta heron\\tflew\n"
    assert cli("grep", "-c", "heron").out == "2\n"
    assert cli("grep", "heron", "-s", "chat-1", "--json").json["place"] == "payloads"
    assert cli("grep", "-q", "heron").out == cli("grep", "egret", status=1).out == ""
    assert "needs a REF" in refused("grep", "-C", 2, "heron")
