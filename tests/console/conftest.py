import base64
import re
from html import unescape

import pytest

from casstore import Message
from tests.server.support import serving


class Browser:
    """As much of one as forms need: cookies, an Origin, and the page's CSRF token."""

    def __init__(self, served, role="operator", **scope):
        self.http = served.client(None)
        self.http.follow_redirects, self.http.headers["origin"] = True, served.url
        self.secret = served.token(role, **scope)
        home = self.http.post("/sign-in", data={"token": self.secret})
        self.csrf = re.search(r'name="csrf" value="(.*?)"', home.text)[1]
        self.get = self.http.get

    def post(self, address, **fields):
        return self.http.post(address, data={"csrf": self.csrf, **fields})

    def read(self, address):
        """The words in the page's main part."""
        page = self.get(address)
        assert page.status_code == 200
        return " ".join(
            unescape(re.sub("<[^>]*>", " ", re.search("<main.*</main>", page.text, re.S)[0])).split()
        )


def receipt_in(page):
    return base64.b64decode(re.search(r'href="data:application/json;base64,(.*?)"', page.text)[1])


@pytest.fixture
def served(store):
    with serving(store) as served:
        yield served


@pytest.fixture
def sign_in(served):
    return lambda role="operator", **scope: Browser(served, role, **scope)


@pytest.fixture
def talk(chat):
    call = {"type": "tool_use", "id": "1", "name": "shell", "input": {"command": "env"}}
    chat.commit(
        [
            Message("user", "Why did the deploy fail?"),
            Message("assistant", [{"type": "text", "text": "I will **look**."}, call]),
            Message("tool", "region=marmalade\npassword=Tr0ub4dor-and-3", tool_call_id="1"),
        ]
    )
    return chat
