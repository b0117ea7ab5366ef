"""The transcripts that other hosts wrote: finding, importing and writing them, through the public API."""

from .archiver import Archiver, Outcome
from .parser import TranscriptError
from .sessions import find_transcripts, import_found, import_transcript, rollback_import
from .transcript import Transcript
from .writer import write_transcripts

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
