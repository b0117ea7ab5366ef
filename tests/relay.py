"""A TCP relay in front of a test's own server. It counts round trips, and can cut or stall connections."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.delay = 0.0
        """Seconds for which each answer is held back, so that all that was sent without waiting is seen."""
        self.trips = 0
        self.accepted = 0
        self._forgotten = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._cut = None
        self._stranded = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for each in self._listener, *self._stranded:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def in_front_of(self, url):
        return url.replace(f":{self._port}/", f":{self.port}/")

    def count(self, work):
        self.trips, self.delay = 0, 0.05
        work()
        self.delay = 0
        return self.trips

    def cut(self, *, trip, delivered):
        """Drop the client at its nth round trip from now. The server is not told, as in a partition."""
        self.trips, self.delay, self._cut = 0, 0.05, (trip, delivered)

    def refuse_connections(self):
        self._listener.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def silence(self):
        """Nothing passes meanwhile, though connections are still accepted."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def forget_connections(self):
        """Swallow all that is sent on those made so far, as a firewall does."""
        self._forgotten = self.accepted

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client, self.accepted), daemon=True).start()

    def _serve(self, client, number):
        server, is_answered = socket.create_connection(("127.0.0.1", self._port)), True
        self._stranded.append(server)
        for each in client, server:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client, suppress(OSError, ValueError):
            while True:
                if client in select.select([client, server], [], [])[0]:
                    time.sleep(self.delay)
                    self.trips += is_answered
                    source, target, is_answered = client, server, False
                else:
                    source, target, is_answered = server, client, True
                if not (data := source.recv(1 << 20)):
                    target.shutdown(socket.SHUT_RDWR)
                    return
                self._flowing.wait()
                if number <= self._forgotten:
                    continue
                if source is client and self._cut and self._cut[0] == self.trips:
                    (_, delivered), self._cut, self.delay = self._cut, None, 0
                    if delivered:
                        server.sendall(data)
                        server.recv(1 << 20)
                    return
                target.sendall(data)
