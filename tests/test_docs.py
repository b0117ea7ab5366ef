"""The documentation runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import casstore

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def first_job(name):
    """The shell commands in a page's first section, which a reader follows from top to bottom."""
    return re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "docs" / name).read_text().split("\n## ")[1])


def shell(commands, folder):
    script = "\n".join(['casstore() { "$0" -m casstore "$@"; }', *commands])
    ran = subprocess.run(["sh", "-ec", script, sys.executable], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    ran = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    if page.name == "README.md":
        assert [ran.stdout.strip()] == [shown.strip() for shown in blocks(page, "text")]


def test_a_privacy_officer_can_follow_the_first_job(tmp_path):
    shell(first_job("privacy.md"), tmp_path)
    with casstore.open(tmp_path / "practice", create=False) as store:
        assert [session.subject for session in store.sessions()] == ["bob"]
        assert list(store.admin.grep("Moreau|plum-otter")) == []


def test_an_operator_can_follow_the_first_job_and_repeat_its_daily_part(tmp_path):
    keys, create, daily, restore = first_job("operations.md")
    days = [f"date() {{ echo {day}; }}\n{daily}" for day in ("monday", "tuesday")]
    shell([keys, create, *days, restore], tmp_path)
    assert len(list(tmp_path.glob("backups/*/data.mdb"))) == 2
    assert {path.parent.name for path in tmp_path.rglob("*.key")} == {"keys"}
    with casstore.open(tmp_path / "restored", key=(tmp_path / "keys/master.key").read_text()) as store:
        assert store.admin.stats().payloads == 1


def test_an_operator_can_rotate_the_key_of_the_first_store(tmp_path):
    keys, create, _, _ = first_job("operations.md")
    (rotate,) = [each for each in blocks(ROOT / "docs/operations.md", "sh") if "rotate-key" in each]
    shell([keys, create, rotate], tmp_path)
    (old,), (backup,) = tmp_path.glob("keys/until-*"), tmp_path.glob("backups/*")
    with pytest.raises(casstore.WrongKey):
        casstore.open(backup, key=old.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.is_file() else []
        )
        anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
        if not target.exists() or anchor not in anchors:
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text()
    classes = casstore.Store, casstore.Session, casstore.Admin
    members = [name for kind in classes for name in dir(kind) if not name.startswith("_")]
    assert [
        name for name in [*casstore.__all__, *members] if not re.search(rf"[`.]{name}\b", reference)
    ] == []
