import json


def test_tokens_are_created_listed_and_revoked(cli):
    secret = cli("token", "create", "--role", "reader", "--subject", "alice", "--expires", "30d").out.strip()
    named = [
        json.loads(cli("token", "create", "--role", "writer", "--name", "ci", "--json").out) for _ in range(2)
    ]
    listed = cli("token", "list").out
    assert "alice" in listed
    assert secret not in listed + cli("token", "list", "--json").out + cli("audit", "--json").out
    assert "2 tokens have that name" in cli("token", "revoke", "ci", status=2).err
    for which in named[0]["id"], "ci", secret:
        cli("token", "revoke", which)
    assert secret not in cli("token", "revoke", secret, status=1).err
    assert json.loads(cli("token", "list", "--json").out) == []
