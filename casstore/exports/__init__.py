"""Exports: a session or a subject as a signed bag that a person can read and another store can import.

Each function loads its module when it is first called, since most processes never export.
"""

from casstore_index.types import ExportResult

from ..core.outputs import Location, Progress
from ..core.owner import Owner
from ..core.services import Services
from .reports import ExportPart, ExportReport

__all__ = ["ExportPart", "ExportReport", "export_session", "export_subject", "import_bag", "verify_export"]


def export_session(
    owner: Owner, to: Location | None, format: str, progress: Progress | None
) -> ExportReport | ExportResult:
    from . import export

    return export.export_session(owner, to, format, progress)


def export_subject(
    services: Services, subject: str, to: Location, workspace: str | None, progress: Progress | None
) -> ExportReport:
    from . import export

    return export.export_subject(services, subject, to, workspace, progress)


def import_bag(
    services: Services, path: Location, public_key: str | bytes | None, progress: Progress | None
) -> ExportReport:
    from . import intake

    return intake.import_bag(services, path, public_key, progress)


def verify_export(
    path: Location, public_key: str | bytes | None = None, *, progress: Progress | None = None
) -> ExportReport:
    """Check an export's signature and every file, without a store. Raises `BadSignature` if any differs.

    Anyone can sign an export, so give the `public_key` that you expect, or compare the report's with it.
    """
    from . import intake

    return intake.verify_export(path, public_key, progress)
