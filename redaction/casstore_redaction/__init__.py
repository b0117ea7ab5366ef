"""Removes secrets from text, JSON and binary data, whole or streamed. Start with `Policy`."""

from .errors import CasstoreError, ValidationError
from .options import read_settings
from .policy import Policy
from .results import Finding, PolicySnapshot, Redacted
from .stream import Stream

__all__ = [
    "CasstoreError",
    "Finding",
    "Policy",
    "PolicySnapshot",
    "Redacted",
    "Stream",
    "ValidationError",
    "read_settings",
]
