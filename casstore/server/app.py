"""The application: the API's routes and the console's."""

from litestar import Litestar, get

from . import problems
from .paths import unescaping
from .site import Site


@get("/health")
async def health() -> dict[str, str]:
    return {"status": "ok"}


def make_app(site: Site) -> Litestar:
    return Litestar(
        [
            health,
            # The console's router goes here.
        ],
        middleware=[unescaping],
        exception_handlers={Exception: problems.respond},
        logging_config=None,  # The framework's own lines quote requests and errors.
        openapi_config=None,
        debug=False,
    )
