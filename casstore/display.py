"""Making stored text inert, so that showing it cannot drive a terminal or disguise the text around it."""

import re

# Controls other than tab and newline, surrogates, and the marks that reverse the text after them.
_UNSAFE_ANYWHERE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
# A terminal is also kept from line separators and from what hides text. Joiners stay: scripts need them.
_UNSAFE_IN_A_TERMINAL = _UNSAFE_ANYWHERE + (
    "\u061c\u200b\u200e\u200f\u2028\u2029\u2060-\u206f\ufeff\ufff9-\ufffb\U000e0000-\U000e007f"
)
# Colours and CRLF say nothing that a reader would miss, and escapes in their place would bury a build log.
_DECORATION = "\x1b\\[[0-9;:]{0,64}[mK]|\r(?=\n)"


def inert_line(text: str) -> str:
    """For a name or a cell: one line, with an escape such as `\\x1b` for each unsafe character."""
    return text if text.isprintable() else re.sub(f"[\t\n{_UNSAFE_IN_A_TERMINAL}]", _escape, text)


def inert_text(text: str) -> str:
    """For content: as `inert_line`, except that lines and tabs stay, and colours are dropped."""
    return re.sub(f"[{_UNSAFE_IN_A_TERMINAL}]", _escape, re.sub(_DECORATION, "", text))


def inert_json(document: str) -> str:
    """The same JSON value, with unsafe characters spelt as JSON's escapes."""
    return re.sub(f"[{_UNSAFE_IN_A_TERMINAL}]", _escape_in_json, document)


def inert_page_text(text: str) -> str:
    """For a web page, where U+FFFD stands for each unsafe character. The caller must still escape markup."""
    return re.sub(f"[{_UNSAFE_ANYWHERE}]", "\ufffd", re.sub(_DECORATION, "", text).replace("\r", "\n"))


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _escape_in_json(match: re.Match[str]) -> str:
    return "\\u" + match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")
