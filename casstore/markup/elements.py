"""Building HTML, so that no text can become markup."""

import html
import re

from ..core.markers import MARKER
from ..display import inert_page_text

_MARKER = re.compile(MARKER)


class Html(str):
    """Markup. Any other string is escaped on its way into an element."""

    def __html__(self) -> str:
        """Template engines take this as the sign that it needs no escaping."""
        return self


def tag(name: str, *children: str, **attributes: str | None) -> Html:
    """`kind` stands for the attribute `class`. An attribute that is None is left out."""
    pairs = (
        f' {"class" if key == "kind" else key}="{html.escape(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{''.join(pairs)}>{join(*children)}</{name}>")


def join(*children: str) -> Html:
    return Html("".join([child if isinstance(child, Html) else _escape(child) for child in children]))


def render_text(text: str) -> Html:
    """Plain text, in which each marker stands out."""
    return Html(_MARKER.sub(r'<span class="marker">\g<0></span>', _escape(text)))


def isolated(text: str) -> Html:
    """A name, which then cannot change the direction of the words around it."""
    return tag("bdi", text)


def note(*children: str) -> Html:
    return tag("p", *children, kind="note")


def _escape(text: str) -> str:
    return html.escape(inert_page_text(text), quote=False)
