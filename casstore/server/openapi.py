"""The OpenAPI document, from the routes' signatures and options.

Bodies' schemas come from msgspec, which also decodes and encodes them, so the two cannot disagree.
"""

import inspect
import re
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from litestar import Litestar, get
from litestar.handlers import HTTPRouteHandler
from litestar.params import ParameterKwarg
from litestar.routes import HTTPRoute
from litestar.typing import FieldDefinition

from .problems import MEDIA_TYPE, Problem
from .routes.calls import KEY_PATTERN, Call
from .routes.shapes import ID_PATTERN, ID_SIZE, REF_PATTERN

Json = dict[str, Any]

_JSON = "application/json"
_ID = {"type": "string", "pattern": ID_PATTERN, "description": ID_SIZE}
_NAME = {"type": "string", "minLength": 1, "maxLength": 1024}
_IN_PATH = {"ref": {"type": "string", "pattern": REF_PATTERN}, "group": _NAME, "key": _NAME}
_CONSTRAINTS = {"ge": "minimum", "le": "maximum", "min_length": "minLength", "max_length": "maxLength"}
_SUBJECT = {
    "name": "subject",
    "in": "query",
    "description": "Whose session it is. By default the token's subject, or the session's own, or `default`.",
    "schema": _ID,
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Send the same one with each attempt at a write, and it is applied once.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}
_RPC = {
    "type": "object",
    "properties": {
        "jsonrpc": {"const": "2.0"},
        "method": {"type": "string"},
        "params": {"type": ["object", "null"]},
    },
    "required": ["jsonrpc", "method"],
}
_BINARY = {"type": "string", "format": "binary"}
_TEXT = {"type": "string"}
_NOT_JSON: dict[str, Json] = {
    "text/plain": _TEXT,
    "text/event-stream": {"type": "object", "properties": {"id": _TEXT, "event": _TEXT, "data": _TEXT}},
}
_PROBLEM = {"$ref": "#/components/responses/Problem"}


@get("/openapi.json", role="reader", include_in_schema=False)
async def get_openapi(request: Call) -> Json:
    if "openapi" not in request.app.state:
        request.app.state.openapi = document(request.app)
    return dict(request.app.state.openapi)


def document(app: Litestar) -> Json:
    routes = list(_routes(app))
    takes = [
        field.annotation for _, route in routes if (field := route.parsed_fn_signature.parameters.get("data"))
    ]
    gives = [route.parsed_fn_signature.return_type.annotation for _, route in routes if _gives_json(route)]
    kinds = [Problem, *takes, *gives]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    by_kind = dict(zip(kinds, schemas, strict=True))
    _finish(components)
    paths: Json = {}
    for path, route in routes:
        (method,) = route.http_methods
        paths.setdefault(path, {})[method.lower()] = _operation(path, route, by_kind)
    return {
        "openapi": "3.1.0",
        "info": {"title": "casstore", "version": version("casstore")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {"Problem": _response("A problem document.", MEDIA_TYPE, by_kind[Problem])},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _routes(app: Litestar) -> Iterator[tuple[str, HTTPRouteHandler]]:
    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            if handler.resolve_include_in_schema() and handler.resolve_request_class() is Call:
                yield route.path_format, handler


def _gives_json(route: HTTPRouteHandler) -> bool:
    return route.status_code != 204 and not {"gives", "is_mcp"} & set(route.opt)


def _finish(components: Json) -> None:
    """An answer has every field, even one that has a default. Only a request's body forbids unknown ones."""
    for schema in components.values():
        if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
            for name, field in schema["properties"].items():
                if field.pop("default", msgspec.UNSET) is not msgspec.UNSET:
                    schema["required"].append(name)


def _operation(path: str, route: HTTPRouteHandler, schemas: dict[Any, Json]) -> Json:
    signature, options = route.parsed_fn_signature, route.opt
    summary, _, description = inspect.cleandoc(route.fn.__doc__ or "").partition("\n\n")
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": _IN_PATH.get(name, _ID)}
        for name in re.findall(r"{(\w+)}", path)
    ]
    parameters += filter(None, map(_parameter, signature.parameters.values()))
    parameters += [_SUBJECT] * ("{session}" in path) + [_KEY] * ("is_keyed" in options)
    operation: Json = {
        "operationId": route.handler_name,
        "tags": [route.fn.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": parameters,
    }
    if "role" in options:
        operation["x-role"] = options["role"]
    else:
        operation["security"] = []

    if body := signature.parameters.get("data"):
        operation["requestBody"] = {
            "required": True,
            "content": {_JSON: {"schema": schemas[body.annotation]}},
        }
    elif "is_mcp" in options:
        operation["requestBody"] = {"required": True, "content": {_JSON: {"schema": _RPC}}}
    elif "takes" in options:
        operation["requestBody"] = {"content": {options["takes"]: {"schema": _BINARY}}}

    if _gives_json(route):
        answer = _response("Done.", _JSON, schemas[signature.return_type.annotation])
    elif "gives" in options:
        answer = _response("Done.", options["gives"], _NOT_JSON.get(options["gives"], _BINARY))
    else:
        answer = {"description": "Done."}
    responses = operation["responses"] = {str(route.status_code): answer, "4XX": _PROBLEM, "5XX": _PROBLEM}
    if "is_mcp" in options:
        responses["200"] = _response("The JSON-RPC response.", _JSON, {"type": "object"})
        responses["202"] = {"description": "The notification was taken."}
        responses["4XX"] = _response("A problem, or a JSON-RPC error.", MEDIA_TYPE, schemas[Problem])
        responses["4XX"]["content"][_JSON] = {"schema": {"type": "object"}}
    if "has_ranges" in options:
        responses["206"] = answer | {"description": "The range."}
    return operation


def _parameter(field: FieldDefinition) -> Json | None:
    given = field.kwarg_definition
    if not isinstance(given, ParameterKwarg) or given.param_type == "path":
        return None
    kind = (
        next(each for each in field.args if each is not type(None)) if field.is_optional else field.annotation
    )
    schema = msgspec.json.schema(Annotated[datetime, msgspec.Meta(tz=True)] if kind is datetime else kind)
    for ours, theirs in (*_CONSTRAINTS.items(), ("pattern", "pattern")):
        if (value := getattr(given, ours)) is not None:
            schema[theirs] = value
    if field.has_default and field.default is not None:
        schema["default"] = field.default
    parameter = {
        "name": given.name or field.name,
        "in": given.param_type.value,
        "required": not field.has_default,
    }
    return parameter | {"schema": schema} | ({"description": given.description} if given.description else {})


def _response(description: str, media_type: str, schema: Json) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}
