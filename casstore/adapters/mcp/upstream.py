"""The proxied server's process: starting it, writing to it, passing on its stderr, and ending it."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread

import casstore

from ..offloader import Offloader
from . import wire

_GRACE_SECONDS = 2
_QUIET_SECONDS = 0.05
_BURST_SECONDS = 1
_BURST_BYTES = 1 << 22
_CONTEXT_BYTES = 1 << 13


class UpstreamError(casstore.CasstoreError):
    """The proxied server could not be started, or ended before its client did."""


class Upstream:
    """Each pipe has a thread of its own, so a server that is slow to read holds up nothing else."""

    def __init__(self, command: Sequence[str]) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CASSTORE_")}
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
            )
        except OSError as error:
            raise UpstreamError(f"cannot start {command[0]}: {error.strerror}") from None
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._readers: list[Thread] = []
        self._handling = Lock()
        self._is_stopped = False

    def listen(
        self, on_line: Callable[[bytes], None], on_end: Callable[[], None], log: Callable[[int], None]
    ) -> None:
        """`log` is given the descriptor of the server's stderr. `on_end` may be called more than once."""
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin and stdout and stderr

        def write() -> None:
            with suppress(OSError), stdin:
                while line := self._outbox.get():
                    stdin.write(line)
                    stdin.flush()

        def read() -> None:
            with stdout:
                for line in wire.lines(stdout.fileno()):
                    with self._handling:
                        if self._is_stopped:
                            return
                        on_line(line)

        def read_log() -> None:
            with stderr:
                log(stderr.fileno())

        # A child of the server may keep its pipes open, so its exit is watched as well.
        for work in write, self._process.wait:
            spawn(work, on_end)
        self._readers = [spawn(read, on_end), spawn(read_log)]

    def send(self, message: wire.Json) -> None:
        self._outbox.put(wire.encode(message) + b"\n")

    def stop(self) -> None:
        """Close its input, as the protocol asks, and signal it only if it stays. Its last lines are read."""
        self._outbox.put(b"")
        for number in signal.SIGTERM, signal.SIGKILL:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)
                break
            with suppress(OSError):
                os.killpg(self._process.pid, number)
        for reader in self._readers:
            reader.join(_GRACE_SECONDS)
        self._is_stopped = True
        with self._handling:  # A large reply may still be on its way into the store.
            pass


def spawn(work: Callable[[], object], then: Callable[[], None] = lambda: None) -> Thread:
    """On a daemon thread, since a read of a pipe cannot be interrupted."""

    def run() -> None:
        try:
            work()
        finally:
            then()

    thread = Thread(target=run, daemon=True)
    thread.start()
    return thread


def relay_log(descriptor: int, offloader: Offloader) -> None:
    """Copy a log to stderr as it comes, redacted, with at most `max_bytes` of each burst."""
    policy, max_bytes, context = offloader.last_policy, offloader.max_bytes, b""
    host_rules = policy.replace(classifier=None, redactor=None) if policy.calls_host else None
    for burst in _bursts(descriptor):
        with suppress(casstore.CasstoreError):  # A server whose log is not read would stop.
            policy = offloader.policy()
        # The lines before may show that these are a secret, as a key's header does. Redaction keeps the
        # number of lines in valid UTF-8, so they can be taken off again.
        text = context + burst.decode(errors="replace").replace("\0", "").encode()
        shown = (host_rules or policy).redact(text).split(b"\n", context.count(b"\n"))[-1]
        if policy.calls_host:
            shown = policy.redact(shown).removesuffix(b"\n") + b"\n"
        context = text if len(text) <= _CONTEXT_BYTES else text[-_CONTEXT_BYTES:].partition(b"\n")[2]
        if len(shown) > max_bytes:
            half = max_bytes // 2 - 32
            shown = b"%b\n[%d bytes left out]\n%b" % (shown[:half], len(shown) - 2 * half, shown[-half:])
        with suppress(OSError):
            print(shown.decode(errors="ignore"), end="", file=sys.stderr, flush=True)


def _bursts(descriptor: int) -> Iterator[bytes]:
    """Whole lines, gathered until the writer pauses, so that a secret written in pieces is seen whole."""
    held, is_skipping, deadline = bytearray(), False, None
    while block := os.read(descriptor, 1 << 16):
        if is_skipping:
            _, newline, block = block.partition(b"\n")
            is_skipping = not newline
        held += block
        deadline = deadline or time.monotonic() + _BURST_SECONDS
        has_room = len(held) < _BURST_BYTES
        if (
            has_room
            and time.monotonic() < deadline
            and select.select([descriptor], [], [], _QUIET_SECONDS)[0]
        ):
            continue
        if end := held.rfind(b"\n") + 1:
            yield bytes(held[:end])
            del held[:end]
        elif not has_room:
            yield b"[a line of over %d bytes left out]\n" % _BURST_BYTES
            held, is_skipping = bytearray(), True
        deadline = None
    if held:
        yield bytes(held).removesuffix(b"\n") + b"\n"
