"""`rescan`: today's rules, applied to what is already stored."""

import pytest

import casstore
from casstore import Message, Policy
from tests.erasure.support import MARKER, TEXT, chat_of, quote_everywhere, read_everywhere, replaced
from tests.erasure.test_blocking import LEAKED
from tests.forensics import recover
from tests.support import github_token

RULES = {"patient": r"zq-marker-\d+"}
MARK = "[redacted:patient]"
VAULT_KEY = b"v" * 32


@pytest.mark.parametrize(
    "policy",
    [
        Policy(patterns=RULES),
        Policy(patterns=RULES, classifier=lambda data: True),
        Policy.metadata_only().replace(patterns=RULES),
    ],
    ids=["rules", "classifier", "metadata only"],
)
def test_a_new_rule_reaches_every_kind_of_content_and_nothing_is_withheld(store, chat, open_store, policy):
    chat.commit([Message("user", TEXT)])
    quote_everywhere(store, chat, TEXT)
    before, admin = read_everywhere(chat), open_store(policy=policy, vault_key=VAULT_KEY).admin
    plan = admin.rescan(dry_run=True)
    assert read_everywhere(chat) == before and admin.audit()[-1].action != "rescan"
    receipt = admin.rescan()
    assert receipt.erased == plan.erased != () and receipt.complete and receipt.verify()
    assert (receipt.action, admin.audit()[-1].action) == ("rescan", "rescan")
    assert read_everywhere(chat) == replaced(before, MARKER, MARK)
    assert chat.messages()[0].content == TEXT.replace(MARKER, MARK)
    assert MARKER not in recover(store.location, vault_key=VAULT_KEY)
    assert admin.rescan().erased == ()


def test_what_the_same_rules_stored_is_left_alone(store, chat):
    text = f"password=hunter2hunter2 and {github_token()}"
    quote_everywhere(store, chat, text)
    chat.records.exact().write(put=[("state", "a", {"password": "hunter2hunter2", "text": text})])
    assert store.admin.rescan().erased == ()


def test_an_exact_record_keeps_its_value_or_is_left_for_whoever_has_the_vault_key(open_store):
    records = chat_of(open_store(vault_key=VAULT_KEY)).records
    value = {MARKER: github_token(), "zq-marker-1": TEXT}
    records.exact().write(put=[("state", "a", value)])
    stranger = open_store(policy=Policy(patterns=RULES), vault_key=b"w" * 32).admin.rescan()
    assert (stranger.erased, [item.kind for item in stranger.retained]) == ((), ["vault"])
    store = open_store(policy=Policy(patterns=RULES), vault_key=VAULT_KEY)
    assert store.admin.rescan().complete
    assert MARKER not in recover(store.location) and len(records.get("state", "a")) == 2
    assert records.exact().get("state", "a") == value


def test_it_removes_a_blocked_secret_that_a_hold_had_kept(open_store):
    store, token = open_store(vault_key=VAULT_KEY), github_token()
    chat = chat_of(store)
    chat.put(LEAKED)
    chat.records.exact().write(put=[("state", "a", [LEAKED]), ("state", "b", [token])])
    hold = store.admin.hold(subject="alice")
    assert not store.admin.scrub([LEAKED, token]).complete and store.admin.rescan().held
    store.admin.release_hold(hold)
    assert store.admin.rescan().complete
    found = recover(store.location, vault_key=VAULT_KEY)
    assert LEAKED not in found and token not in found
    with pytest.raises(casstore.NotRestored):
        chat_of(store).records.exact().get("state", "a")


def test_a_plain_record_from_an_export_gives_nothing_to_the_vault(open_store, new_location, tmp_path):
    source = chat_of(open_store(new_location()))
    source.records.write(put=[("notes", "a", TEXT)])
    source.export(tmp_path / "bag")
    open_store().admin.import_bag(tmp_path / "bag")
    store = open_store(policy=Policy(patterns=RULES), vault_key=VAULT_KEY)
    assert store.admin.rescan().erased
    assert MARKER not in recover(store.location, vault_key=VAULT_KEY)
