import logging
import re

import pytest

from casstore import Message, Principal
from casstore.server import console, logins
from tests.server.support import serving

pytestmark = pytest.mark.engine("lmdb")

OPEN = {("GET", "/sign-in"), ("POST", "/sign-in")}
ROUTES = sorted(
    (method, route.path)
    for route in console.make_router().routes
    for method in route.methods - {"OPTIONS"}
    if (method, route.path) not in OPEN | {("POST", "/sign-out")}
)
READERS = re.compile(r"/|/search|/sessions(/\{workspace:str\}/\{id:str\}(/(changes|messages|payloads).*)?)?")
FIELDS = {"secret": "marmalade", "word": "erase", "reason": "a case"}


def addresses(chat):
    names = {"workspace": "acme", "id": "chat-1", "subject": "alice", "sequence": 1}
    names["ref"] = chat.payloads()[-1].ref.ref
    return [(method, path, path.replace(":str", "").format(**names)) for method, path in ROUTES]


def call(browser, method, address):
    return (
        browser.post(address, **FIELDS)
        if method == "POST"
        else browser.get(address, params={"q": "marmalade"})
    )


def test_nothing_opens_without_signing_in(served, talk):
    client = served.client(None)
    assert len(ROUTES) > 25
    for method, _, address in addresses(talk):
        answer = client.request(method, address)
        assert answer.status_code == 401 and "Sign in" in answer.text and "deploy" not in answer.text
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("role", ["reader", "writer"])
def test_only_an_operator_does_more_than_read(sign_in, talk, role):
    browser = sign_in(role)
    for method, path, address in addresses(talk):
        may = method == "GET" and READERS.fullmatch(path)
        assert call(browser, method, address).status_code == (200 if may else 403), address


@pytest.mark.parametrize("scope", [{"workspace": "other"}, {"subject": "bob"}])
def test_no_page_reaches_beyond_the_tokens_scope(store, sign_in, talk, scope):
    store.session("own", workspace="other", subject="bob").commit([Message("user", "marmalade of my own")])
    hold = store.admin.hold(subject="alice", reason="Case 2291")
    store.admin.erase_subject("alice")
    (queued,) = store.admin.queued_erasures()
    browser = sign_in(**scope)
    for method, _, address in addresses(talk):
        answer = call(browser, method, address)
        assert not re.search("deploy|region|2291|password<", answer.text), address
        assert "alice" in address or not re.search("alice", answer.text), address
        is_about_them = "acme" in address or (method == "POST" and "alice" in address)
        assert answer.status_code in ((403, 404) if is_about_them else (200, 403, 404)), address
    for address in f"/holds/{hold.id}/release", f"/queue/{queued.id}/cancel", "/scrub", "/sweep":
        assert browser.post(address, **FIELDS).status_code in (403, 404)
    assert (store.admin.holds(), store.admin.queued_erasures()) == ([hold], [queued])
    assert "Sessions 1 " in browser.read("/") and "of my own" in browser.read("/search?q=marmalade")


def test_a_form_needs_its_origin_and_its_token(store, served, sign_in, talk):
    browser, other = sign_in(), sign_in()
    for method, _, address in addresses(talk):
        if method == "POST":
            assert browser.post(address, csrf=other.csrf).status_code == 403
    form = {"csrf": browser.csrf, "token": browser.secret}
    for headers in {"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}:
        for address in "/subjects/alice/hold", "/sign-in":
            assert browser.http.post(address, data=form, headers=headers).status_code == 403
    assert served.client().post("/subjects/alice/hold").status_code == 403
    assert store.admin.holds() == []


def test_the_link_works_once_and_not_for_long(served, monkeypatch):
    first, second, link = served.client(None), served.client(None), served.server.sign_in_link()
    cookie = first.get(link).headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie
    assert first.get("/audit").status_code == 200 and first.get(link).headers["location"] == "/"
    assert second.get(link).status_code == second.get("/").status_code == 401
    monkeypatch.setattr(logins, "LINK_SECONDS", 0)
    assert second.get(served.server.sign_in_link()).status_code == 401


def test_behind_a_proxy_there_is_no_link_and_the_cookie_is_secure(store):
    with serving(store, behind_tls_proxy=True, allowed_hosts=("store.test",)) as served:
        assert served.server.sign_in_link() is None
        form, origin = {"token": served.token()}, {"origin": "https://store.test"}
        cookie = served.client(None).post("/sign-in", data=form, headers=origin).headers["set-cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie


def test_signing_in_leads_back_only_to_this_server(served):
    client, token = served.client(None), served.token()
    for back, to in ("/audit?a=1", "/audit?a=1"), ("//a.test", "/"), ("/\\a.test", "/"), ("/\t/a.test", "/"):
        assert client.post("/sign-in", data={"token": token, "next": back}).headers["location"] == to
    refused = served.client(None).post("/sign-in", data={"token": "cast_wrong"})
    assert refused.status_code == 401 and "cast_wrong" not in refused.text


def test_signing_out_or_revoking_the_token_ends_the_login(store, served, sign_in):
    first, second = sign_in(), sign_in()
    copy = served.client(None)
    copy.cookies.update(first.http.cookies)
    assert copy.get("/").status_code == 200
    first.post("/sign-out")
    store.admin.revoke_token(store.admin.authenticate(second.secret))
    assert copy.get("/").status_code == second.get("/").status_code == 401


def test_a_claimed_session_opens_only_to_an_operator_whose_reading_is_audited_once(store, sign_in):
    store.claim(Principal.mint("acme", "own", "alice")).commit([Message("user", "marmalade")])
    reader, operator = sign_in("reader"), sign_in(name="officer")
    assert reader.get("/sessions/acme/own").status_code == 403
    assert "marmalade" not in reader.read("/sessions") + reader.read("/search?q=marmalade") + operator.read(
        "/"
    )
    for tail in "", "/payloads", "":
        assert "marmalade" in operator.read(f"/sessions/acme/own{tail}")
    assert [entry.actor for entry in store.admin.audit() if entry.action == "read"] == ["officer"]


def test_a_scrubs_secret_is_in_no_address_page_or_log(sign_in, talk, caplog):
    browser = sign_in()
    with caplog.at_level(logging.INFO):
        plan = browser.post("/scrub", secret="marmalade\r\n")
        assert "marmalade" in talk.messages()[-1].content
        done = browser.post(plan.url.path, word="erase")
    assert "Will be erased" in plan.text and "marmalade" not in talk.messages()[-1].content
    assert "marmalade" not in f"{plan.url} {plan.text} {done.url} {done.text} {caplog.text}"
