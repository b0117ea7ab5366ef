"""Bringing other systems' data in: records of any kind, and the transcripts that other hosts wrote."""

from typing import TYPE_CHECKING

from casstore_index.lazy import lazy_names

if TYPE_CHECKING:
    from .transcripts import (
        Archiver,
        Outcome,
        Transcript,
        TranscriptError,
        find_transcripts,
        import_found,
        import_transcript,
        rollback_import,
        write_transcripts,
    )

__all__ = [
    "Archiver",
    "Outcome",
    "Transcript",
    "TranscriptError",
    "find_transcripts",
    "import_found",
    "import_transcript",
    "rollback_import",
    "write_transcripts",
]

if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, {"transcripts": __all__})
