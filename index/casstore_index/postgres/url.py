"""A `postgresql://` URL: libpq's own, with more parameters that name the schema and limit the pool."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..errors import ValidationError

_DEFAULTS = {
    "application_name": "casstore",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# The parameters that libpq does not know, with their defaults. Timeouts are in seconds.
_OWN = {"schema": "casstore", "max_connections": "16", "idle_timeout": "60", "wait_timeout": "60"}
# The parameters that say which store is meant.
_NAMING = "host", "hostaddr", "port", "dbname", "user", "service", "schema"


class Url(NamedTuple):
    location: str
    """Without the password or any other parameter that may be a secret."""
    schema: str
    parameters: dict[str, Any]
    connect_timeout: int
    max_connections: int
    idle_timeout: int
    wait_timeout: int

    def __repr__(self) -> str:
        return f"<Url {self.location}>"


def parse_url(text: str) -> Url:
    # As in libpq, the login ends at an @ before the first slash, so its password may hold a question mark.
    scheme, _, rest = text.partition("://")
    login = rest[: rest.partition("/")[0].find("@") + 1]
    server, _, query = rest.removeprefix(login).partition("?")
    options = [option for option in query.split("&") if option]
    pairs = [option.partition("=") for option in options]
    own = _OWN | {name: unquote(value) for name, _, value in pairs if name in _OWN}
    schema = own.pop("schema")
    # libpq's messages quote the URL, and an unescaped password can spill into the parts that they name.
    malformed = ValidationError(
        "location", "is not a valid PostgreSQL URL; check its parameters, and percent-encode its password"
    )
    try:
        libpqs = "&".join(option for option in options if option.partition("=")[0] not in _OWN)
        given = conninfo_to_dict(f"{scheme}://{login}{server}?{libpqs}")
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    host, port, database = (str(given.get(name, "")) for name in ("host", "port", "dbname"))
    user = login.removesuffix("@").partition(":")[0]
    if "@" in host + database or "?" in user or "\0" in text or not re.fullmatch("[0-9,]*", port):
        raise malformed
    if not str(given.get("connect_timeout", "0")).isdecimal():
        raise ValidationError("location", "has a connect_timeout that is not a whole number of seconds")
    for name, value in own.items():
        if not re.fullmatch("[1-9][0-9]{0,5}", value):
            raise ValidationError("location", f"must give {name} as a whole number from 1 to 999999")
    if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", schema):
        raise ValidationError("location", "has a schema that is not 1 to 63 of a-z, 0-9 and _")
    shown = "&".join(option for option in options if option.partition("=")[0] in _NAMING)
    location = f"{scheme}://{user and user + '@'}{server}{shown and '?' + shown}"
    # A database without an encoding would otherwise answer in bytes.
    parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
    limits = {name: int(value) for name, value in own.items()}
    # To libpq, 0 means for ever.
    parameters["connect_timeout"] = int(parameters["connect_timeout"]) or limits["wait_timeout"]
    return Url(location, schema, parameters, parameters["connect_timeout"], **limits)
