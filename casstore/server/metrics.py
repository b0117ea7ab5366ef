"""What Prometheus may scrape. Labels are route patterns and statuses, and never an id."""

from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = "method", "route", "status"
        requests = Histogram(
            "casstore_request_seconds",
            "Requests, by time taken.",
            labels,
            registry=registry,
            buckets=_SECONDS,
        )
        self.requests = cache(requests.labels)
        self.received = Counter("casstore_received_bytes", "Requests' bodies.", registry=registry)
        self.sent = Counter("casstore_sent_bytes", "Responses' bodies.", registry=registry)
        self.connections = Gauge("casstore_connections", "Open connections.", registry=registry)
        self.dropped = Counter(
            "casstore_dropped_connections", "Connections that met a limit.", ["error"], registry=registry
        )
        self.sweeps = Counter("casstore_sweeps", "Scheduled sweeps.", ["outcome"], registry=registry)
        self.swept = Gauge(
            "casstore_last_sweep_timestamp_seconds",
            "When a scheduled sweep last succeeded.",
            registry=registry,
        )
