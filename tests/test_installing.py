"""casstore is on no index, so a line that installs it by name might fetch a stranger's package."""

import re
import shlex
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

import casstore

ROOT = Path(__file__).parent.parent
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
FOLDERS = "bench", "casstore", "docs", "examples", "fuzz", "index", "redaction", "rigs"
BY_NAME = re.compile(
    r"""
    (?<![\w/.-]) casstore (?! \[[\w,-]+\]\ @\ git\+ ) (\[ | \ ?[=>~]=\ ?\d | @)
    | \b (uvx | (pip[3x]?|uv|poetry|pdm|conda|pipenv) \ (tool\ )? (install|add|download)
          | (pipx|uv\ tool)\ run | --with)
      [^`&|;\n]*? [\s"'] casstore (?! [\w/.-] | \[[\w,-]+\]\ @\ git\+ )
    | "uvx"
    """,
    re.VERBOSE,
)


def names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def packages_of(extra):
    own = [each for each in EXTRAS[extra] if each.startswith("casstore[")]
    included = [name for each in own for name in each[len("casstore[") : -1].split(",")]
    return names(set(EXTRAS[extra]) - set(own)).union(*map(packages_of, included))


def advice(extra):
    with pytest.raises(casstore.MissingExtra) as caught, casstore.needs_extra(extra, "This"):
        from os import a_name_that_only_later_versions_have  # noqa: F401
    assert caught.value.extra == extra and not BY_NAME.search(str(caught.value))
    return shlex.split(str(caught.value).partition("run: ")[2])


@pytest.mark.parametrize(
    ("line", "is_by_name"),
    [
        ("pip install casstore", True),
        ("python -m pip install -U rich 'casstore'", True),
        ("Install one as `casstore[s3]`.", True),
        ("casstore>=0.1", True),
        ("uv add casstore", True),
        ("uvx casstore mcp", True),
        ("pipx run casstore", True),
        ("pip install '.[s3]' && casstore ls", False),
        ("pip install './casstore[s3]'", False),
        ("pip install 'casstore[s3] @ git+https://example.com/casstore.git'", False),
    ],
)
def test_an_install_by_name_is_recognised(line, is_by_name):
    assert bool(BY_NAME.search(line)) == is_by_name


def test_nothing_says_to_install_casstore_by_name():
    patterns = "*.md", "*.py", "*.json"
    sources = [path for folder in FOLDERS for pattern in patterns for path in (ROOT / folder).rglob(pattern)]
    text = "\n".join(path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob(".ci/*"), *sources])
    assert [line for line in text.splitlines() if BY_NAME.search(line)] == []
    assert set(",".join(re.findall(r"'\.\[([\w,-]+)\]'", text)).split(",")) <= set(EXTRAS)


def test_the_installed_package_does_not_require_its_own_name():
    """The build spells out each extra that includes another."""
    assert "casstore" not in names(metadata.requires("casstore"))


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"bench", "fuzz", "lint", "test"}))
def test_a_missing_extra_gives_a_command_for_its_own_packages_and_this_interpreter(extra):
    command = advice(extra)
    assert sys.executable in command
    assert names(
        word for word in command[command.index("install") + 1 :] if word not in ("-p", sys.executable)
    ) == packages_of(extra)


def test_without_pip_the_command_is_for_uv(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert advice("mcp")[:-1] == ["uv", "pip", "install", "-p", sys.executable]


def test_a_copy_that_was_never_installed_points_to_its_clone(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter([]))
    assert advice("s3")[-1] == ".[s3]"


@pytest.mark.parametrize(
    ("package", "adapter", "extra"),
    [
        ("agents", "openai_agents", "openai-agents"),
        ("claude_agent_sdk", "claude", "claude"),
        ("langchain", "langchain", "langchain"),
        ("langchain_core", "langgraph", "langgraph"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_an_adapter_names_its_missing_extra(package, adapter, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import casstore.adapters.{adapter}"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f"needs the {extra} extra" in shown and shown.endswith(f"run: {shlex.join(advice(extra))}\n")
