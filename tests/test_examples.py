import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))

OFFLOADED = (
    "stored 21 MB; the model saw under 3 KB: True\nanswer: test_31337 took 430 ms",
    "after erasure: []",
)
EXPECTED = {
    "agents_offload": OFFLOADED,
    "claude_offload": [*OFFLOADED, "kept: message tool_call tool_result tool_call tool_result message"],
    "langchain_offload": OFFLOADED,
    "pydantic_ai_offload": OFFLOADED,
    "agents_session": ["the real password: True", "in the 4 stored messages: False"],
    "asyncio_host": ["1 started\n2 finished\nreplayed: True\nline 100000: compiled 99999"],
    "host": ["> Did any fail?\nThe output ends: 31337: test_31337 FAILED: timeout"],
    "langgraph_memory": ["recalled the database", "took her threads and her memory"],
    "langgraph_saver": [
        "the token: True\nstored, user: Deploy with [redacted:",
        "assistant: Deployed.\nafter erasure: {}",
    ],
}


def test_the_examples_are_found():
    assert {example.stem for example in EXAMPLES} >= set(EXPECTED)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_runs_and_leaves_nothing_behind(example, tmp_path):
    result = subprocess.run(
        [sys.executable, example], capture_output=True, text=True, cwd=tmp_path, timeout=300
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert [text for text in EXPECTED.get(example.stem, []) if text not in result.stdout] == [], result.stdout
    assert list(tmp_path.iterdir()) == []
