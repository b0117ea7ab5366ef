import re
from datetime import UTC, datetime, timedelta
from html import unescape
from io import BytesIO
from zipfile import ZipFile

import pytest

import casstore
from casstore import ImportRecord, Message, Policy
from casstore.server.console import charts, links
from tests.console.conftest import receipt_in
from tests.server.support import serving

CHAT = "/sessions/acme/chat-1"
on_lmdb = pytest.mark.engine("lmdb")


def follow(browser, address, rel):
    """Each page, from this one on."""
    while address:
        yield (page := browser.get(address).text)
        link = re.search(rf'rel="{rel}" href="(.*?)"', page)
        address = link and unescape(link[1])


def test_every_link_leads_to_a_page_whatever_the_names_and_content(store, sign_in):
    odd = '../<i>"é?#%2F {{7*7}}\u202e'
    for name in odd, "..":
        chat = store.session(name, workspace=name, subject=name)
        chat.commit([Message("user", f"<i>jam</i> {odd}"), Message(odd, odd, odd)])
        chat.records.write(put=[("group", "key", odd)])
        chat.revoke(chat.put_many({odd: b"\0\xff" * 9, "": b"", "gone": "to be revoked"})[-1])
    chat.set_title(odd)
    store.admin.hold(subject=odd, reason=odd)
    store.admin.erase_subject(odd)
    browser, waiting, seen = sign_in(), ["/", "/search?q=jam"], set()
    while waiting:
        page = browser.get(address := waiting.pop())
        assert page.status_code == 200, address
        if page.headers["content-type"].startswith("text/html"):
            assert "<i>" not in page.text and "\u202e" not in page.text, address
            found = {unescape(each) for each in re.findall(r'href="(/[^"#]*)', page.text)}
            new = {each for each in found - seen if not ("action=" in each and "&" in each)}
            waiting += new
            seen |= new
    assert {links.session(odd, odd, at=2), links.subject(".."), "/audit"} <= seen


@on_lmdb
def test_lists_are_paged_without_gaps(store, chat, sign_in):
    chat.commit([Message("user", f"said {n}") for n in range(1, 231)])
    for n in range(60):
        store.session(f"s{n}").put("text")
        store.admin.session(f"s{n}")
    browser = sign_in()

    def numbers(address, rel, pattern):
        return [[int(n) for n in re.findall(pattern, page)] for page in follow(browser, address, rel)]

    forwards, backwards = (
        numbers(CHAT + "?after=0", "next", r'id="m(\d+)'),
        numbers(CHAT, "prev", r'id="m(\d+)'),
    )
    assert [(page[0], page[-1]) for page in forwards] == [(1, 100), (101, 200), (201, 230)]
    assert [(page[0], page[-1]) for page in backwards] == [(131, 230), (31, 130), (1, 30)]
    for address, pattern, wanted in (
        (CHAT + "/payloads", r"Payload (\d+)", range(1, 231)),
        ("/sessions", r"/default/s(\d+)", range(60)),
        ("/audit?action=read&workspace=default", r"<bdi>s(\d+)", range(60)),
    ):
        pages = numbers(address, "next", pattern)
        assert len(pages) > 1 and sorted(n for page in pages for n in page) == list(wanted)


@on_lmdb
def test_an_imported_session_says_when_it_began(chat, sign_in):
    said = {"message": Message("user", "Long ago")}
    chat.import_records([ImportRecord("old", said, datetime(2021, 3, 4, tzinfo=UTC))])
    assert re.search("Long ago .* Began 4 Mar 2021 1 message", sign_in().read("/sessions"))
    assert "Began 4 March 2021" in sign_in().read(CHAT)


@on_lmdb
def test_the_viewer_pages_both_ways_and_greps(chat, sign_in):
    lines = [f"line {n} " + "é" * (n % 90) for n in range(1, 1501)]
    ref, browser = chat.put("\n".join(lines)), sign_in("reader")

    def shown(page):
        return [(int(n), text) for n, text in re.findall(r">(\d+)</a><span>(.*?)</span></div>", page)]

    whole = list(enumerate(lines, 1))
    assert [each for page in follow(browser, links.payload(ref), "next") for each in shown(page)] == whole
    backwards = follow(browser, links.payload(ref, before=ref.size), "prev")
    assert sorted({each for page in backwards for each in shown(page)}) == whole
    hits = follow(browser, links.payload(ref, grep="^LINE .*7", regex="on"), "next")
    assert [each for page in hits for each in shown(page)] == [each for each in whole if "7" in each[1]]
    assert 'id="L1500"' in browser.get(links.payload(ref, line=9999)).text
    assert browser.get(links.payload(ref, "/download")).content == chat.get(ref)


@on_lmdb
def test_bad_input_is_explained(sign_in, talk):
    browser, ref = sign_in(), talk.payloads()[0].ref
    for address, status, words in (
        (CHAT + "?at=x", 422, "whole number"),
        (CHAT + "/messages/99", 404, "No such message"),
        (CHAT + "/payloads/junk", 422, "ref"),
        (links.payload(ref, grep="(", regex="on"), 422, "pattern"),
        ("/sessions?after=junk", 404, "no such page"),
        ("/search?q=a&until=9999-12-31", 422, "must be a date"),
        ("/sessions/acme/absent", 404, "No such session"),
        ("/plans/absent", 404, "only for the sign-in"),
        ("/absent", 404, "Nothing is here"),
    ):
        page = browser.get(address, headers={"accept": "text/html"})
        assert (page.status_code, words in page.text.partition("<main")[2]) == (status, True), address
    assert browser.post("/scrub", secret="a").status_code == 422


@on_lmdb
def test_content_that_is_absent_or_outlives_its_session_is_explained(open_store, chat, sign_in):
    kept = chat.put("for the regulator", retention="compliance")
    chat.erase()
    assert "for the regulator" in sign_in().read(links.payload(kept))
    assert "Compliance archive" in sign_in().read("/subjects/alice")
    store = open_store(policy=Policy.metadata_only())
    store.session("s").commit([Message("user", "hello")])
    with serving(store) as served:
        for address in "/sessions/default/s", links.payload(store.session("s").payloads()[0].ref):
            assert "never stored" in served.client("reader").get(address).text


def test_an_erasure_goes_no_further_than_the_plan_that_was_confirmed(store, sign_in, talk):
    browser = sign_in(name="officer")
    plan = browser.post("/subjects/alice/erase").url.path
    assert "does not match" in browser.post(plan, word="bob").text
    assert "data:application/json" not in browser.get(plan).text and sign_in().get(plan).status_code == 404
    store.session("later", subject="alice").put("text")
    assert "new plan" in browser.post(plan, word="alice").text and len(store.sessions()) == 2
    for _ in range(2):
        assert "gone for good" in browser.post(plan, word="alice").text
    receipt = casstore.verify_receipt(receipt_in(browser.get(plan)), store.admin.public_key)
    assert len(receipt.erased) == 2 and store.sessions() == []
    assert receipt.audit_id in browser.read("/audit") and "incarnation" not in browser.read("/audit")
    assert plan in browser.get("/subjects/alice").text and plan not in browser.get("/subjects/bob").text
    assert store.admin.audit()[-1].actor == "officer"
    assert "Nothing is held" in browser.read("/subjects/alice") and "acme" not in browser.read("/")


@on_lmdb
def test_a_held_erasure_waits_and_its_receipt_comes_after_the_release(store, sign_in, talk):
    browser = sign_in()
    browser.post(CHAT + "/hold", reason="Case 2291")
    assert "A legal hold covers this" in browser.post(CHAT + "/erase").text
    for is_cancelled in True, False:
        done = browser.post(browser.post("/subjects/alice/erase").url.path, word="alice")
        assert "not everything" in done.text and "Waits for 1 hold" in browser.read("/privacy")
        if is_cancelled:
            browser.post(f"/queue/{store.admin.queued_erasures()[0].id}/cancel")
            assert store.admin.queued_erasures() == []
    assert "0 payloads" not in done.text and store.admin.holds()[0].id in browser.read("/privacy")
    back = browser.post(f"/holds/{store.admin.holds()[0].id}/release", next="/subjects/alice")
    assert back.url.path == "/subjects/alice" and "Sweep now" in back.text
    browser.post(browser.post("/sweep").url.path, word="erase")
    address = re.search(r'href="(/receipts/.*?)"', browser.get("/privacy").text)[1]
    assert casstore.verify_receipt(browser.get(address).content).complete and store.sessions() == []
    assert address in browser.get("/subjects/alice").text and address not in browser.get("/subjects/bob").text
    assert sign_in(subject="bob").get(address).status_code == 404


@on_lmdb
def test_the_answer_to_a_confirmation_is_the_receipt_or_says_that_nothing_was_done(store, sign_in, talk):
    browser = sign_in()
    plan = browser.post("/subjects/alice/erase").url.path
    cookies = dict(browser.http.cookies)
    browser.http.cookies.clear()
    assert "not acted on" in browser.post(plan, word="alice").text and store.sessions()
    browser.http.cookies.update(cookies)
    browser.http.follow_redirects = False
    assert casstore.verify_receipt(receipt_in(browser.post(plan, word="alice"))).complete


@on_lmdb
def test_a_match_leads_on_with_typed_words_and_no_stored_ones(sign_in, talk):
    page = sign_in().get("/search", params={"q": "Deploying unicorns"}).text
    assert re.findall("mark=(.*?)#", page) == ["deploy"]


@on_lmdb
def test_an_export_is_named_for_its_subject_and_titled_in_any_script(store, sign_in):
    store.session("s", subject="zoë/1").commit([Message("user", "請" * 200)])
    answer = sign_in().post(links.subject("zoë/1", "/export"))
    assert "''export-zo%C3%AB%2F1-" in answer.headers["content-disposition"]
    transcript = ZipFile(BytesIO(answer.content)).read("export/data/transcript.html").decode()
    assert f">{'請' * 80}…<" in transcript


@on_lmdb
def test_a_scrubs_plan_does_not_say_that_whole_payloads_go(sign_in, chat):
    chat.put("marmalade " + "x" * 5000)
    plan = sign_in().post(CHAT + "/scrub", secret="marmalade").text.partition("<main")[2]
    assert "The matching text in 1 payload" in plan and "5.0 kB" not in plan


@on_lmdb
def test_a_cancelled_plan_cannot_be_confirmed(sign_in, talk):
    browser = sign_in()
    plan = browser.post(CHAT + "/scrub", secret="marmalade").url.path
    assert "Nothing was erased" in browser.post(plan + "/cancel").text
    assert browser.post(plan, word="erase").status_code == 404 and "marmalade" in browser.read(CHAT)


@pytest.mark.parametrize("hours", [0, 46, 47, 48, 500, 1127, 1128, 1129, 90_000])
def test_the_chart_of_growth_spans_all_that_was_stored(hours):
    for hour in 0, 11, 23:
        end = datetime(2027, 1, 15, hour, tzinfo=UTC)
        by_hour = {end - timedelta(hours=hours): 300, end: 700}
        growth = charts.growth(by_hour)
        assert sum(each.added for each in growth.columns) == growth.columns[-1].total == sum(by_hour.values())
        assert growth.columns[-1].total <= growth.top <= 2 * growth.columns[-1].total
