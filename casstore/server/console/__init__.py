"""The console: pages for people, rendered here, with nothing to build and nothing loaded from elsewhere."""

from litestar import Router

from . import erasures, overview, payloads, privacy, search, sessions, signing
from .pages import not_found

__all__ = ["make_router", "not_found"]

_MAX_FORM_BYTES = 1 << 18


def make_router() -> Router:
    topics = signing, overview, search, sessions, payloads, privacy, erasures
    handlers = [handler for topic in topics for handler in topic.pages.handlers]
    return Router(
        "/", route_handlers=handlers, include_in_schema=False, request_max_body_size=_MAX_FORM_BYTES
    )
