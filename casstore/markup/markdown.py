"""Markdown as HTML that loads nothing and leads nowhere: a link or an image shows its address as text."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from ..core.markers import MARKER
from ..display import inert_page_text
from .elements import Html, join, render_text, tag

_MARKER = re.compile(MARKER)
# Parsing costs a hundred times what escaping does, and most messages have nothing to parse.
_SYNTAX = re.compile(r"\*|`|~~|\]\(|_(?<!\w_)|\n *(?:[-+>#|=]|\d+[.)] )")
_BAR = re.compile(r"(?<!\\)\|")
_MAX_NESTING = 20


class _Parser(MarkdownIt):
    """An address is only ever shown, so each is allowed, and stays as it was written."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


def _marker(state: StateInline, silent: bool) -> bool:
    """Keeps a marker whole, where it would pass for the label of a link."""
    if not (match := _MARKER.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


# Raw HTML is off, as are the rules that would hide text or make characters: references and entities.
_BLOCKS = "blockquote", "code", "fence", "heading", "hr", "list", "table"
_SPANS = "backticks", "emphasis", "escape", "image", "link", "newline", "strikethrough"
_PARSER = _Parser("zero", {"maxNesting": _MAX_NESTING}).enable(_BLOCKS + _SPANS)
_PARSER.inline.ruler.before("link", "marker", _marker)


def render_markdown(text: str) -> Html:
    text = inert_page_text(text)
    tokens = _PARSER.parse(text) if _SYNTAX.search("\n" + text) else []
    if not tokens or _drops_text(tokens, text.split("\n")):
        return tag("p", render_text(text.strip("\n")))
    return Html("".join(_pieces(tokens)))


def _drops_text(tokens: Sequence[Token], lines: list[str]) -> bool:
    """The parser passes over what is nested too deeply, and the cells that a table's heading lacks."""
    cells = bars = 0
    for token in tokens:
        if token.type == "tr_open" and token.map:
            cells, bars = 0, len(_BAR.findall(lines[token.map[0]].strip(" \t>|")))
        cells += token.type == "td_open"
        if token.level >= _MAX_NESTING - 1 or (token.type == "tr_close" and 0 < cells <= bars):
            return True
    return False


def _pieces(tokens: Sequence[Token]) -> Iterator[str]:
    """Every element and attribute is written here, and none is taken from the text."""
    addresses: list[Html] = []
    for token in tokens:
        match token.type:
            case "inline":
                yield from _pieces(token.children or ())
            case "softbreak" | "hardbreak":
                yield "\n"
            case "code_inline":
                yield tag("code", render_text(token.content))
            case "fence" | "code_block":
                language = tag("span", render_text(token.info), kind="language") if token.info else ""
                yield tag("pre", language, tag("code", render_text(token.content.removesuffix("\n"))))
            case "hr":
                yield "<hr>"
            case "image":
                yield join(tag("span", "Image: ", render_text(token.content), kind="label"), _address(token))
            case "link_open":
                addresses.append(_address(token))
                yield '<span class="label">'
            case "link_close":
                yield "</span>" + addresses.pop()
            case "strong_open" | "strong_close" if token.markup == "__":  # Far more often, as in __init__.
                yield token.markup
            case "heading_open":  # The page's own headings come above a message's.
                yield "<h4>" if token.tag <= "h2" else "<h5>"
            case "heading_close":
                yield "</h4>" if token.tag <= "h2" else "</h5>"
            case "ordered_list_open":
                yield f'<ol start="{int(token.attrs.get("start", 1))}">'
            case "th_open" | "td_open" if token.attrs:  # The parser's only attribute is the alignment.
                yield f'<{token.tag} class="{str(token.attrs["style"]).removeprefix("text-align:")}">'
            case _ if token.nesting:
                yield f"<{token.tag}>" if token.nesting > 0 else f"</{token.tag}>"
            case _:
                yield render_text(token.content)


def _address(token: Token) -> Html:
    return tag(
        "span", " (", render_text(" ".join(map(str, filter(None, token.attrs.values())))), ")", kind="address"
    )
