"""The real server, on a thread and a free port of loopback."""

import threading
from contextlib import ExitStack, contextmanager

import httpx

from casstore.server import Server, ServerConfig

CHAT = "/v1/workspaces/acme/sessions/chat-1"
"""The path of the `chat` fixture's session."""


class Served:
    def __init__(self, store, server, stack):
        self.store, self.server, self.url = store, server, server.url
        self._stack = stack

    def token(self, role="operator", **scope):
        return self.store.admin.create_token(role, **scope)[1]

    def client(self, role="operator", **scope):
        """A client with a new token, or with none if the role is None."""
        headers = {"authorization": f"Bearer {self.token(role, **scope)}"} if role else {}
        # Plain HTTP needs no certificates, and loading them is slow.
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        return self._stack.enter_context(client)


@contextmanager
def serving(store, **config):
    server = Server(store, ServerConfig(**{"port": 0, "sweep_seconds": None, **config}))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        with ExitStack() as stack:
            yield Served(store, server, stack)
    finally:
        server.stop()
        thread.join()


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["title"]


def all_pages(client, path, limit):
    items, after = [], {}
    while True:
        page = (
            client.get(httpx.URL(path).copy_merge_params({"limit": limit, **after})).raise_for_status().json()
        )
        assert len(page["items"]) <= limit
        items += page["items"]
        if page["next"] is None:
            return items
        after = {"after": page["next"]}


def events_of(response):
    """The server-sent events, each as a dict of its fields."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            fields[name] = value
        elif not line and fields:
            yield fields
            fields = {}
