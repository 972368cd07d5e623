"""The explorer's HTTP server, in the calling thread or in a background thread."""

import errno
import logging
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import uvicorn

from vrd.errors import VrdError
from vrd.services.queries import check_connection
from vrd.services.stores import Store
from vrd.web.app import create_app
from vrd.web.authentication import choose_token

SHUTDOWN_TIMEOUT_SECONDS = 3

log = logging.getLogger(__name__)


class Explorer:
    """A server that listens from construction until `stop`. `url` is its address, with the access token."""

    def __init__(
        self,
        store: Store,
        host: str,
        port: int,
        allowed_hosts: Collection[str] = (),
        model: str | None = None,
        detector: str | None = None,
    ) -> None:
        token = choose_token()
        check_connection(store)  # report an unreachable database at startup, not on the first request
        app = create_app(store, token, model, detector, [host, *allowed_hosts])
        # With a log configuration, uvicorn would close and replace the logging handlers of the whole process.
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS)
        self._server = uvicorn.Server(config)
        self._resources = ExitStack()
        self._listener = self._resources.enter_context(create_listener(host, port))
        self._resources.enter_context(_redact_access_log(token))
        self._thread = threading.Thread(target=self._server.run, args=[[self._listener]], daemon=True)
        self.url = build_url(self._listener, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        """Without the token, because a notebook saves the output of its cells."""
        return f"<Explorer at {self.url.partition('?')[0]}; open its `url`>"

    def run(self, *, browser: bool = False) -> None:
        """Serve in the calling thread until Ctrl-C."""
        if browser:
            self._resources.enter_context(open_in_browser(self.url))
        with suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def start(self, *, browser: bool = False) -> None:
        """Serve in a daemon thread, which has its own event loop."""
        self._thread.start()
        if browser:
            self._resources.enter_context(open_in_browser(self.url))

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread calls `stop`."""
        with suppress(KeyboardInterrupt):
            self._thread.join()

    def stop(self) -> None:
        """Let running requests finish, then release the port. Later calls do nothing."""
        self._server.should_exit = True
        with self._resources:
            if self._thread.is_alive():
                self._thread.join()


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket. `port` 0 selects a free port."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise VrdError(f"port {port} is in use; choose another with --port, or a free one with --port 0") from None
        raise VrdError(f"cannot listen on {host}, port {port}: {error}; check --host and --port") from None
    # Connections inherit this. Without it, each response body waits 40 ms for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not ip_address(listener.getsockname()[0]).is_loopback:
        log.warning("Connections to %s are not encrypted: the token and the photos can be read on the network", host)
    return listener


def build_url(listener: socket.socket, token: str) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return f"http://{authority}/?token={token}"


@contextmanager
def open_in_browser(url: str) -> Iterator[None]:
    """Open `url` through a private redirect file, because other accounts can read the browser's command line."""
    with TemporaryDirectory(prefix="vrd-explorer-") as directory:
        redirect_file = Path(directory, "open.html")
        redirect_file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">', "utf-8")
        # Without a desktop, Python would start a text browser in the server's own terminal.
        if sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            threading.Thread(target=webbrowser.open, args=[redirect_file.as_uri()], daemon=True).start()
        yield


@contextmanager
def _redact_access_log(token: str) -> Iterator[None]:
    """The page sends `token` in query strings, which uvicorn logs if the host program logs at INFO level."""

    def redact_token(record: logging.LogRecord) -> bool:
        values = record.args or ()
        record.args = tuple(value.replace(token, "***") if isinstance(value, str) else value for value in values)
        return True

    access_log = logging.getLogger("uvicorn.access")
    access_log.addFilter(redact_token)
    try:
        yield
    finally:
        access_log.removeFilter(redact_token)
