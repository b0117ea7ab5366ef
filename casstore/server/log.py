"""The server's log: a line of JSON for each event, with no content, query, id or token."""

import logging
import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

_LOG = logging.getLogger("casstore.server")
_MAX_WAITING_LINES = 50_000


def note(level: int = logging.INFO, /, **facts: object) -> None:
    if _LOG.isEnabledFor(level):
        line = msgspec.json.encode({"time": datetime.now(UTC), **facts}).decode()
        # `log` would search the stack for its caller.
        _LOG.handle(logging.LogRecord(_LOG.name, level, "", 0, line, None, None))


def report(error: BaseException) -> None:
    """Log where an unexpected error arose. Its own text could hold content, so that is left out."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    places = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    note(logging.ERROR, event="failure", error=type(error).__name__, at=places)


class StderrLog(logging.Handler):
    """In its `with` block, the log goes to stderr, and no library's does, since theirs may quote requests.

    A thread writes it, so that a reader who falls behind loses the oldest lines and never stops the server.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque(maxlen=_MAX_WAITING_LINES)
        self._is_due = threading.Event()
        self._is_over = False
        self._thread = threading.Thread(target=self._write, name="casstore-log", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()
        _LOG.setLevel(logging.INFO)
        logging.root.addHandler(self)

    def __exit__(self, *exception: object) -> None:
        logging.root.removeHandler(self)
        self._is_over = True
        self._is_due.set()
        self._thread.join(2)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == _LOG.name:
            self._lines.append(f"{record.msg}\n")
            if not self._is_due.is_set():
                self._is_due.set()

    def _write(self) -> None:
        while self._lines or not self._is_over:
            self._is_due.wait()
            if not self._is_over:
                self._is_due.clear()
            data = "".join([self._lines.popleft() for _ in range(len(self._lines))]).encode()
            with suppress(OSError):  # There is nowhere else to report it.
                while data:
                    data = data[os.write(2, data) :]
            time.sleep(0.01)  # Under load, let lines gather.
