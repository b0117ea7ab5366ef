"""The OpenAPI document is true: Schemathesis finds nothing, and a client that is typed from it works."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import casstore

pytestmark = pytest.mark.engine("lmdb")

EXAMPLE = Path(__file__).parents[2] / "examples" / "typescript"

# Every check is on. Some of the time, requests get these ids, so that they reach stored data.
SETTINGS = """
[dictionaries]
workspace.values = ["acme"]
session.values = ["chat-1"]
subject.values = ["alice"]
name.values = ["known"]
ref.values = ["{ref}"]

[parameters]
"path.workspace" = {{ dictionary = "workspace", probability = 0.8 }}
"path.session" = {{ dictionary = "session", probability = 0.8 }}
"path.subject" = {{ dictionary = "subject", probability = 0.8 }}
"query.subject" = {{ dictionary = "subject", probability = 0.8 }}
"path.ref" = {{ dictionary = "ref", probability = 0.8 }}
"path.group" = {{ dictionary = "name", probability = 0.8 }}
"path.key" = {{ dictionary = "name", probability = 0.8 }}
"path.stream" = {{ dictionary = "name", probability = 0.8 }}

[[operations]]
include-operation-id = "follow_events"
parameters = {{ timeout = 0 }}

# No schema can say which patterns are valid in RE2.
[[operations]]
include-operation-id = "grep_payload"
checks.positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "422"]
"""


def test_schemathesis_finds_nothing(served, chat, tmp_path):
    """For a longer run, set SCHEMATHESIS_EXAMPLES, and perhaps SCHEMATHESIS_SEED."""
    chat.commit([casstore.Message("user", "some words"), casstore.Message("tool", b"\xff")], "a context")
    chat.records.write(put=[("known", "known", {"a": 1})])
    chat.journal("known").append([casstore.JournalEvent("t", "words")], {"a": 1})
    served.store.admin.hold(subject="alice")  # Or the first erasure would leave nothing to read.
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.format(ref=chat.put("some\nwords\n" * 500)))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json", "--no-color"]
    command += ["--header", f"Authorization: Bearer {served.token()}", "--generation-database", "none"]
    command += ["--suppress-health-check", "too_slow", "--request-timeout", "120"]
    command += ["--seed", os.environ.get("SCHEMATHESIS_SEED", "1")]
    command += ["--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "5")]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert " generated, " in ran.stdout


def test_the_typescript_example_compiles_and_runs(served, tmp_path, request):
    if not (EXAMPLE / "node_modules").exists():
        missing = pytest.fail if request.config.getoption("require_servers") else pytest.skip
        missing("run npm ci in examples/typescript")
    copy = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("node_modules"))
    (copy / "node_modules").symlink_to(EXAMPLE / "node_modules")
    (copy / "openapi.json").write_bytes(served.client("reader").get("/openapi.json").content)
    environment = os.environ | {"CASSTORE_URL": served.url, "CASSTORE_TOKEN": served.token("writer")}
    for script in "build", "start":
        command = ["npm", "run", "--silent", "--no-update-notifier", script]
        ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.splitlines() == [
        "line 1: DB_PASSWORD=[redacted:password]",
        "line 3143: test_3141 FAILED: timeout",
        "messages: user, tool",
        "found in: builds/nightly",
    ]
