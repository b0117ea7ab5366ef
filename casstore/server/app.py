"""The application: the API's routes and the console's."""

from collections.abc import Iterator

from litestar import Litestar, Router
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler

from . import console, problems
from .openapi import get_openapi
from .paths import unescaping
from .routes import journal, payloads, privacy, records, search, service, sessions, tools
from .routes.calls import Call, admit


def _options(routes: list[HTTPRouteHandler]) -> Iterator[HTTPRouteHandler]:
    """The framework's own answer to OPTIONS names only the method that a path was first given."""
    methods: dict[str, set[str]] = {}
    for each in routes:
        methods.setdefault(min(each.paths), {"OPTIONS"}).update(each.http_methods)
    for path, allowed in methods.items():

        async def nothing() -> None:
            pass

        headers = {"allow": ", ".join(sorted(allowed))}
        yield HTTPRouteHandler(
            path,
            http_method="OPTIONS",
            status_code=204,
            response_headers=headers,
            include_in_schema=False,
            role="reader",
        )(nothing)


def _api() -> Router:
    features = sessions, payloads, search, records, journal, tools, privacy, service
    routes = [get_openapi, *(route for feature in features for route in feature.ROUTES)]
    guarded = Router("/", route_handlers=[*_options(routes), *routes], before_request=admit)
    return Router("/", route_handlers=[service.get_health, service.probe_health, guarded], request_class=Call)


def make_app() -> Litestar:
    return Litestar(
        [_api(), console.make_router()],
        middleware=[unescaping],
        exception_handlers={Exception: problems.respond, NotFoundException: console.not_found},
        logging_config=None,  # The framework's own lines quote requests and errors.
        openapi_config=None,
        debug=False,
    )
