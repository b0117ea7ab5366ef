"""Every route, with every kind of token."""

import pytest

import casstore
from tests.server.support import CHAT, all_pages, problem
from tests.support import DAY

ROLES = ["reader", "writer", "operator"]
SCOPES = [{}, {"workspace": "acme"}, {"subject": "alice"}, {"workspace": "acme", "subject": "alice"}]
STRANGERS = [{"workspace": "other"}, {"subject": "bob"}, {"workspace": "acme", "subject": "bob"}]

# Written out, so that a change to any route's role shows here too.
WRITERS = {"put_payload", "offload", "set_title", "commit_turn", "write_records", "append_events"}
OPERATORS = {
    *("export_session", "export_subject", "revoke_payloads", "scrub_session", "scrub_store", "erase_session"),
    *(
        "delete_session",
        "erase_subject",
        "list_queued_erasures",
        "hold_session",
        "hold_subject",
        "list_holds",
    ),
    *("release_hold", "list_audit", "grep_store", "cancel_erasure", "list_queued_receipts"),
}
# These answer any scope, with what lies within it.
FILTERED = {"list_sessions", "search", "list_queued_erasures", "list_holds", "list_audit"}
FILTERED |= {"grep_store", "list_queued_receipts"}
IMPERSONAL = {"get_token", "get_public_key"}
WHOLE_STORE = {"scrub_store", "get_metrics"}
BODIES = {
    "set_title": {"title": "private"},
    "commit_turn": {"messages": []},
    "write_records": {},
    "append_events": {"events": [{"type": "t"}]},
    "scrub_session": {"texts": ["private words"]},
    "scrub_store": {"texts": ["private words"]},
    "hold_session": {},
    "hold_subject": {},
    "call_mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
}
QUERIES = {"dry_run": "true", "timeout": "0", "pattern": "private", "q": "private"}


class Walk:
    def __init__(self, served, chat):
        self.admin, self.ref = served.store.admin, str(chat.put("private words"))
        chat.commit([casstore.Message("user", "private words")], "private words")
        chat.records.write(put=[("g", "k", "private words")])
        chat.journal("s").append([casstore.JournalEvent("t", "private words")], "private words")
        paths = served.client("reader").get("/openapi.json").json()["paths"]
        self.operations = [(path, method, each) for path in paths for method, each in paths[path].items()]

    def call(self, client, path, method, operation, role=None):
        name = operation["operationId"]
        hold = self.admin.hold(session="chat-1", workspace="acme").id if name == "release_hold" else ""
        erasure = "none"
        if name == "cancel_erasure" and role == "operator":  # The erasure would revoke any other token.
            self.admin.hold(subject="alice")
            self.admin.erase_subject("alice", workspace="acme")
            erasure = self.admin.queued_erasures()[0].id
        ids = {
            "workspace": "acme",
            "session": "chat-1",
            "subject": "alice",
            "group": "g",
            "key": "k",
            "stream": "s",
        }
        response = client.request(
            method,
            path.format(ref=self.ref, hold=hold, erasure=erasure, **ids),
            params={
                each["name"]: QUERIES[each["name"]]
                for each in operation["parameters"]
                if each["name"] in QUERIES
            },
            json={"refs": [self.ref]} if name == "revoke_payloads" else BODIES.get(name),
        )
        for each in self.admin.holds() if "hold" in name or name == "cancel_erasure" else ():
            self.admin.release_hold(each)
        return response


@pytest.fixture
def walk(served, chat):
    return Walk(served, chat)


def is_allowed(name, role, scope):
    least = "operator" if name in OPERATORS else "writer" if name in WRITERS else "reader"
    if ROLES.index(role) < ROLES.index(least) or (name in WHOLE_STORE and scope):
        return False
    if name == "hold_subject":  # Such a hold covers every workspace.
        return scope in ({}, {"subject": "alice"})
    return name in FILTERED | IMPERSONAL or scope in SCOPES


def test_each_token_reaches_just_its_role_and_scope(served, walk):
    for role in ROLES:
        for scope in SCOPES + STRANGERS:
            client = served.client(role, **scope)
            for path, method, operation in walk.operations:
                name, response = operation["operationId"], walk.call(client, path, method, operation, role)
                if name == "get_health" or is_allowed(name, role, scope):
                    assert response.is_success, (name, role, scope, response.text)
                else:
                    assert response.status_code in (403, 404), (name, role, scope)
                if scope in STRANGERS:
                    assert "private" not in response.text, (name, role, scope)
                    assert "chat-1" not in response.text or response.is_error, (name, role, scope)


def test_nothing_but_health_works_without_a_token_in_force(served, walk, clock):
    expired, (token, revoked) = served.token(expires_in=DAY), walk.admin.create_token("operator")
    client = served.client(None)
    for secret in expired, revoked:
        assert client.get("/v1/token", headers={"authorization": f"bearer {secret}"}).is_success
    clock.now += DAY
    walk.admin.revoke_token(token)
    for header in (
        None,
        f"Bearer {expired}",
        f"Bearer {revoked}",
        "Bearer",
        f"Basic {served.token()}",
        "Bearer x",
    ):
        client.headers = {"authorization": header} if header else {}
        assert problem(client.get("/openapi.json")) == (401, "Unauthorized")
        for path, method, operation in walk.operations:
            response = walk.call(client, path, method, operation)
            assert response.status_code == (200 if path == "/health" else 401), path


def test_the_document_has_every_route_of_the_api(served, walk):
    routes = [route for route in served.server.app.routes if route.path.startswith("/v1/")]
    served_routes = {
        (route.path_format, each.lower()) for route in routes for each in route.methods - {"OPTIONS"}
    }
    assert served_routes == {(path, method) for path, method, _ in walk.operations if path.startswith("/v1/")}


def test_lists_and_search_hold_only_what_the_token_reaches(served, store):
    owners = [(workspace, subject) for workspace in ("acme", "other") for subject in ("alice", "bob")]
    for workspace, subject in owners:
        store.session(subject, workspace=workspace, subject=subject).put("the same words")
        store.admin.hold(session=subject, workspace=workspace)
        store.admin.erase_subject(subject, workspace=workspace)
    for scope in SCOPES:
        client = served.client(**scope)
        reached = [
            each
            for each in owners
            if each == (scope.get("workspace", each[0]), scope.get("subject", each[1]))
        ]
        for path, subject in [
            ("/v1/sessions", "subject"),
            ("/v1/search?q=words", "subject"),
            ("/v1/queued-erasures", "subject"),
            ("/v1/holds", "session"),
        ]:
            assert (
                sorted((each["workspace"], each[subject]) for each in all_pages(client, path, 1)) == reached
            )
        erasures = [each for each in all_pages(client, "/v1/audit", 2) if each["action"] == "erase-subject"]
        assert [(each["workspace_id"], each["subject_id"]) for each in erasures] == reached
    alice = served.client("writer", workspace="acme", subject="alice")
    for path in (
        "/v1/sessions?subject=bob",
        "/v1/search?q=words&workspace=other",
        f"{CHAT}/payloads?subject=bob",
    ):
        assert problem(alice.get(path)) == (403, "Forbidden")


def test_only_an_operator_reads_a_claimed_session(served, store):
    ref = store.claim(casstore.Principal.mint("acme", "chat-1", "alice")).put("private words")
    writer, operator = served.client("writer"), served.client(name="officer")
    assert problem(writer.get(f"{CHAT}/payloads/{ref}")) == (403, "PrincipalMismatch")
    assert problem(operator.post(f"{CHAT}/payloads", content="x")) == (403, "PrincipalMismatch")
    assert writer.get("/v1/search?q=words").json()["items"] == []
    assert operator.get(f"{CHAT}/payloads/{ref}").text == "private words"
    assert (store.admin.audit()[-1].action, store.admin.audit()[-1].actor) == ("read", "officer")


def test_a_subjects_operator_does_not_reach_what_an_earlier_owner_of_the_id_left(served, store):
    refs = {}
    for subject in "bob", "alice", "bob":
        session = store.session("chat-1", workspace="acme", subject=subject)
        (refs[subject], *_) = session.put_many(
            [f"{subject}'s contract {n}" for n in range(2)], retention="compliance"
        )
        session.erase()
    own = store.session("chat-1", workspace="acme", subject="bob").put("a new contract")
    bobs, everyones = served.client(subject="bob"), served.client()
    assert problem(bobs.get(f"{CHAT}/payloads/{refs['alice']}")) == (404, "PayloadNotFound")
    for path in "payloads", "search?q=contract":
        assert [each["ref"]["ref"] for each in bobs.get(f"{CHAT}/{path}").json()["items"]] == [own.ref]
    assert bobs.post(f"{CHAT}/scrub", json={"texts": ["alice's contract"]}).json()["erased"] == []
    assert everyones.get(f"{CHAT}/payloads/{refs['alice']}").text == "alice's contract 0"


def test_a_subjects_operator_reaches_its_own_archive_and_tombstone(served, store, chat):
    client, ref = served.client(subject="alice"), chat.put("a contract", retention="compliance")
    chat.erase()
    assert client.get(f"{CHAT}/payloads/{ref}").text == "a contract"
    store.session("other", workspace="acme", subject="alice").put("chatter")
    path, key = "/v1/workspaces/acme/sessions/other/delete", {"idempotency-key": "once"}
    assert client.post(path, headers=key).raise_for_status().json() == client.post(path, headers=key).json()


def test_another_sites_page_is_refused(served):
    client = served.client()
    assert client.get("/v1/token", headers={"origin": served.url}).is_success
    assert problem(client.get("/v1/token", headers={"origin": "http://other.example"})) == (403, "Forbidden")


def test_a_put_goes_to_whoever_has_the_session_now(served, store):
    host, alice = served.client("writer"), served.client("writer", subject="alice")
    for owner in "default", "alice", "bob", None, "alice":
        if owner:
            store.session("chat-1", workspace="acme", subject=owner).put("first")
        for _ in range(2):
            assert host.post(f"{CHAT}/payloads", content="x").json()["subject_id"] == (owner or "default")
            assert alice.post(f"{CHAT}/payloads", content="x").status_code == (
                201 if owner == "alice" else 403
            )
        store.admin.session("chat-1", "acme").erase()
