"""Optional dependencies."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .errors import MissingExtra


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports that an extra provides, so that a missing or outdated one names what to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(extra, feature, _remedy(extra)) from error


def _remedy(extra: str) -> str:
    """The command that installs an extra's packages.

    It never asks an index for casstore itself, which is on none: that could fetch a stranger's package.
    """
    from importlib.util import find_spec

    install = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):  # As in an environment that uv made.
        install = ["uv", "pip", "install", "-p", sys.executable]
    if requirements := _requirements(extra):
        return f"run: {shlex.join([*install, *requirements])}"
    return f"in a clone of casstore, run: {shlex.join([*install, f'.[{extra}]'])}"


def _requirements(extra: str) -> list[str]:
    """An extra's requirements from casstore's installed metadata, or none if it is not installed."""
    from importlib import metadata  # Only here, since it would slow every start of the command line.

    with suppress(metadata.PackageNotFoundError):
        lines = "\n".join(metadata.requires("casstore") or [])
        return re.findall(rf"^(.+?) *; extra == .{re.escape(extra)}.$", lines, re.MULTILINE)
    return []
