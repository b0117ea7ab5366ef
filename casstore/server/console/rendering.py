"""Turning a template into a page, whose policy allows only its own style sheet and script."""

import base64
import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.resources import files

import jinja2

from casstore import markup
from casstore.display import inert_page_text
from casstore.markup import Html

from . import charts, links


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


# Both are in each page, so that nothing has to be served to someone who is not signed in.
_STYLE, _SCRIPT = Html(markup.style_sheet() + _asset("console.css")), Html(_asset("console.js"))

HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; style-src {_source(_STYLE)}; script-src {_source(_SCRIPT)}; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",  # With no-referrer, a form's Origin would be null.
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def _inert(value: object) -> object:
    """Whatever a template prints passes through here, before it is escaped."""
    return inert_page_text(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _highlighted(text: str, spans: Iterable[tuple[int, int]]) -> Html:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [
            markup.render_text(text[done:start]),
            "<mark>",
            markup.render_text(text[start:end]),
            "</mark>",
        ]
        done = end
    return Html("".join([*pieces, markup.render_text(text[done:])]))


def _day(time: datetime) -> str:
    days = (datetime.now(UTC).date() - time.date()).days
    return {0: "Today", 1: "Yesterday"}.get(days) or f"{time:%A}, {time.day} {time:%B %Y}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_inert,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(style=_STYLE, script=_SCRIPT, links=links, charts=charts)
_TEMPLATES.filters.update(
    size=markup.size,
    counted=markup.counted,
    when=markup.when,
    text=markup.render_text,
    highlighted=_highlighted,
    day=_day,
    number="{:,}".format,
)


def render(template: str, **facts: object) -> bytes:
    return _TEMPLATES.get_template(f"{template}.html").render(facts).encode()
