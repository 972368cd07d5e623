"""A loopback TCP relay in front of a test server, which simulates outages without restarting it."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._is_down = [], False
        self._forwarding = threading.Event()
        self._forwarding.set()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_connections(self):
        """Close all connections, and reject new ones."""
        self._is_down = True
        while self._sockets:
            _close_socket(self._sockets.pop())

    def pause_forwarding(self):
        """Keep and accept connections, but forward no data."""
        self._forwarding.clear()

    def resume_forwarding(self):
        self._is_down = False
        self._forwarding.set()

    def close(self):
        self.drop_connections()
        self._forwarding.set()
        _close_socket(self._listener)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_down:
                    _close_socket(client)
                    continue
                pair = [client, socket.create_connection(self._target)]
                self._sockets += pair
                for endpoints in (pair, pair[::-1]):
                    threading.Thread(target=self._forward_data, args=endpoints, daemon=True).start()

    def _forward_data(self, source, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._forwarding.wait()
                target.sendall(data)
        _close_socket(target)


def _close_socket(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
