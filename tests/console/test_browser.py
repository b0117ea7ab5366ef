"""The console's jobs, done in Chromium against the real server."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import casstore
from casstore import Message
from casstore.maintenance import usage
from casstore.server.console import overview

pytestmark = pytest.mark.engine("lmdb")

CHAT = "/sessions/acme/chat-1"
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def chromium(request):
    if not (path := shutil.which("chromium")):
        (pytest.fail if request.config.getoption("require_servers") else pytest.skip)("no chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(chromium, served):
    """Signed in. It must ask for nothing elsewhere, break no policy and meet no error in its script."""
    faults = []
    with chromium.new_context(base_url=served.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        own = served.url, "data:"
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(served.server.sign_in_link())
        yield page
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name).click()


def go(page, *keys):
    """Press keys, of which the last leads to another page, and wait until its script has run."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def saved(page, text, path):
    with page.expect_download() as download:
        page.get_by_text(text).click()
    download.value.save_as(path)
    return Path(path)


def test_a_search_leads_by_keyboard_to_a_folded_result(talk, page):
    page.keyboard.press("/")
    page.keyboard.type("marmalade")
    go(page, "Enter")
    expect(page.locator("mark")).to_have_text("marmalade")
    go(page, "j", "Enter")
    expect(page.locator("#m3 .marker")).to_have_text("[redacted:password]")
    expect(page.locator("#m3")).to_be_in_viewport()
    expect(page.locator("#m2 .speech strong")).to_have_text("look")
    page.keyboard.press("e")
    expect(page.locator("#m3")).to_be_hidden()
    go(page, "g", "s")
    expect(page.locator(".rows .name")).to_have_text("Why did the deploy fail?")


def test_a_match_far_into_a_result_is_marked_and_in_view(talk, page):
    talk.commit([Message("tool", "step passed\n" * 300 + "two Quinces fell\n" + "step passed\n" * 300)])
    page.goto("/search?q=quince")
    go(page, "j", "Enter")
    assert page.evaluate("""() => {
        const [range] = CSS.highlights.get("match") ?? [], box = range?.getBoundingClientRect();
        return `${range}` === "Quince" && document.elementFromPoint(box.x, box.y + 1)?.matches("#m4 pre");
    }""")


def test_a_conversation_follows_writes_and_erasures(talk, page):
    page.goto(CHAT)
    page.get_by_text("Used the tool").click()
    text = f"![a]({page.url}/image) <img src=x> <script>document.title = 'ran'</script>"
    talk.commit([Message("assistant", text)])
    expect(page.locator("#m4")).to_contain_text("<script>")
    assert page.locator("main :is(img, script)").count() == 0
    expect(page.locator("#m3")).to_be_visible()
    talk.scrub("marmalade")
    expect(page.locator("#m3")).not_to_contain_text("marmalade")
    talk.erase()
    expect(page.locator("h1")).to_have_text("No such session")


def test_a_line_is_found_in_a_payload_which_is_then_revoked(talk, page):
    ref = talk.put(
        "".join(f"step {n} passed\n" for n in range(1, 9000)) + "step 9000 FAILED\n", name="ci.log"
    )
    page.goto(CHAT + "/payloads")
    page.get_by_text("ci.log").click()
    page.get_by_label("Find in this payload").fill("failed")
    press(page, "Find")
    page.get_by_role("link", name="9000").click()
    expect(page.locator(":target")).to_contain_text("step 9000 FAILED")
    press(page, "Revoke")
    page.get_by_label("to confirm").fill("erase")
    assert not talk.stat(ref).revoked
    press(page, "Erase for good")
    expect(page.get_by_role("status")).to_contain_text("gone for good")
    assert talk.stat(ref).revoked


def test_a_request_is_answered_from_start_to_finish(store, talk, page, tmp_path):
    page.get_by_role("link", name="Privacy").click()
    page.get_by_label("Subject").fill("alice")
    press(page, "Open")
    assert (
        casstore.verify_export(saved(page, "Download the export", tmp_path / "a.zip")).subject_id == "alice"
    )
    press(page, "Plan the erasure")
    expect(page.get_by_role("table")).to_contain_text("chat-1")
    page.get_by_label("to confirm").fill("alice")
    with page.expect_download() as unasked:
        press(page, "Erase for good")
    receipt = unasked.value.path().read_bytes()
    page.context.set_offline(True)
    assert saved(page, "Download the receipt", tmp_path / "receipt.json").read_bytes() == receipt
    page.context.set_offline(False)
    assert casstore.verify_receipt(receipt, store.admin.public_key).complete and store.sessions() == []
    page.get_by_role("link", name="Audit log").click()
    expect(page.locator("tbody tr").first).to_contain_text("erase-subject")


def test_a_token_signs_in_on_a_narrow_dark_screen(served, talk, page):
    talk.commit([Message("user", "x" * 500 + "\n\n| a |\n|-|\n| " + "y" * 300)])
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    press(page, "local-operator")
    press(page, "Sign out")
    page.get_by_label("Token").wait_for()
    page.goto(CHAT)
    page.get_by_label("Token").fill(served.token(workspace="acme"))
    press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Why did the deploy fail?")
    for address in CHAT, "/", "/audit", "/subjects/alice":
        page.goto(address)
        assert page.locator("html").evaluate("root => root.scrollWidth") <= 360
    expect(page.get_by_role("link", name="Audit log")).to_be_in_viewport(ratio=1)
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")


def test_the_overview_fills_in_when_it_had_no_time_to_count(store, clock, page, monkeypatch):
    monkeypatch.setattr(usage, "_SESSIONS_PER_READ", 1)
    monkeypatch.setattr(overview, "_PAGE_SECONDS", 0)
    for number in range(3):
        store.session(f"s{number}", workspace=f"w{number}").put("password=Tr0ub4dor-and-3")
    assert "Still counting" in page.goto("/").text()
    clock.now += 60
    expect(page.locator(".bars li").last).to_have_text("password 3")
    expect(page.locator(".bars .workspace")).to_have_count(3)
