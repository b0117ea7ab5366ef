"""Where a server listens, and its limits."""

from dataclasses import dataclass
from ipaddress import ip_address

import casstore

MIB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    host: str = "127.0.0.1"
    port: int = 8470
    """Zero takes any free port."""
    tls_cert: str | None = None
    tls_key: str | None = None
    """Not needed if the certificate's file has the key too."""
    behind_tls_proxy: bool = False
    allowed_hosts: tuple[str, ...] = ()
    """The names by which clients know the server, besides `host` and `localhost`."""
    sweep_seconds: float | None = 3600

    max_payload_bytes: int | None = None
    max_json_bytes: int = 16 * MIB
    max_json_depth: int = 64
    max_head_bytes: int = 32 * 1024
    """A request's first line and headers."""
    max_connections: int = 1000
    max_large_bodies: int = 64
    """How many bodies of over 1 MiB may be on their way in or out at once. It bounds the memory."""
    max_slow_calls: int = 8
    """How many greps, searches, exports and erasures may run at once. The other threads stay for the rest."""
    queue_seconds: float = 2
    """For one of those to get its turn."""
    search_seconds: float = 30
    """For a grep or a search to finish."""
    head_seconds: float = 10
    """For a request's head to arrive, from the connection's start or from its own first byte."""
    idle_seconds: float = 75
    """Between requests. Proxies commonly keep a connection for 60, and must be the first to close it."""
    stall_seconds: float = 60
    """For a body to make any progress, in either direction."""
    drain_seconds: int = 25

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise casstore.ValidationError("--tls-key", "needs --tls-cert")
        if not (is_loopback(self.host) or self.is_secure):
            raise casstore.ValidationError(
                "--host",
                "is not loopback, so tokens and content would cross a network in the clear; "
                "give --tls-cert and --tls-key, or --behind-tls-proxy if a proxy provides TLS",
            )

    @property
    def is_secure(self) -> bool:
        """Whether clients speak TLS, to the server or to its proxy."""
        return bool(self.tls_cert) or self.behind_tls_proxy

    def admits_host(self, header: str) -> bool:
        """Another site can point a name of its own at this machine, and so have a browser call the server."""
        name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
        name = name.lower().removesuffix(".")
        if name in map(str.lower, (self.host, *self.allowed_hosts)) or is_loopback(name):
            return True
        return self.is_secure and _is_address(name)


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
