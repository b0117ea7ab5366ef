"""Exports: a session or a subject as a signed bag that a person can read and another store can import."""

from ..core.outputs import Location, Progress
from .reports import ExportReport


def verify_export(
    path: Location, public_key: str | bytes | None = None, *, progress: Progress | None = None
) -> ExportReport:
    """Check an export's signature and every file, without a store. Raises `BadSignature` if any differs.

    Anyone can sign an export, so give the `public_key` that you expect, or compare the report's with it.
    """
    from . import intake  # Loaded on first use, since most processes never export.

    return intake.verify_export(path, public_key, progress)
