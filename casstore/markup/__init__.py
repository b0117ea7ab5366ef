"""Stored text as HTML in which it is inert. An export's transcript and the console both show it this way."""

from .elements import Html, render_text
from .messages import SHOWN_BYTES, render_conversation, style_sheet
from .wording import counted, size, when

__all__ = [
    "SHOWN_BYTES",
    "Html",
    "counted",
    "render_conversation",
    "render_text",
    "size",
    "style_sheet",
    "when",
]
