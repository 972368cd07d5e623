"""Host, origin and token checks and a body size limit for every request, and security headers for every response."""

import logging
from asyncio import CancelledError
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vrd.web.authentication import has_token
from vrd.web.limits import LIMITS

CSP_DIRECTIVES = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",  # an uploaded photo is never stored, so the response embeds it as a data URL
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # forbids assigning strings to innerHTML and similar sinks
    "trusted-types 'none'",
]
SECURITY_HEADERS = {
    "Content-Security-Policy": "; ".join(CSP_DIRECTIVES),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
PAGE_PATHS = ("/", "/docs")
UPLOAD_PATH = "/api/predict"
MISSING_TOKEN = (
    "the access token is missing or wrong; open the URL that `vrd serve` printed, or send its token in the header "
    "`Authorization: Bearer TOKEN`"
)

log = logging.getLogger(__name__)


class SecurityMiddleware:
    """`allowed_hosts` are the accepted host names, in addition to localhost and IP addresses."""

    def __init__(self, app: ASGIApp, token: str, allowed_hosts: Collection[str] = ()) -> None:
        self._app, self._token = app, token
        self._allowed_hosts = {"localhost", *(name.lower() for name in allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        app = self._app
        if rejection_reason := self._get_rejection_reason(scope["path"], headers):
            app = JSONResponse({"detail": rejection_reason}, 403)
        elif not (_is_public(scope["path"]) or has_token(HTTPConnection(scope), self._token)):
            app = JSONResponse({"detail": MISSING_TOKEN}, 401, {"WWW-Authenticate": "Bearer"})
        try:
            return await app(scope, _limit_body_size(receive, scope["path"], headers), send_with_headers)
        # Unhandled, these would log a traceback and give the client no error message.
        except CancelledError:
            status, cause = 503, "the server is stopping"
        except Exception as error:
            status, cause = 500, f"{type(error).__name__}: {error}".partition("\n")[0].encode(errors="replace").decode()
            log.error("error: %s: %s", scope["path"], cause)
        return await JSONResponse({"detail": cause}, status)(scope, receive, send_with_headers)

    def _get_rejection_reason(self, path: str, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return "the host name is not allowed; to allow it, run `vrd serve --allow-host NAME`"
        is_same_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        # Browsers send no Origin for <img> and <script>. A cross-site request may only navigate to the page.
        is_same_site = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        is_navigation = path in PAGE_PATHS and headers.get("sec-fetch-dest") == "document"
        return None if is_same_origin and (is_same_site or is_navigation) else "requests from other sites are refused"

    def _is_allowed_host(self, host: str) -> bool:
        """DNS rebinding needs a domain name, so any IP address is a safe `host`."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._allowed_hosts or ip_address(name) is not None
        except ValueError:
            return False


def _is_public(path: str) -> bool:
    """Whether `path` is part of vrd's own code, which holds no workspace data."""
    return path in (*PAGE_PATHS, "/openapi.json") or path.startswith("/static/")


def _limit_body_size(receive: Receive, path: str, headers: Headers) -> Receive:
    """Wrap `receive` to raise 413 once Content-Length, or the number of bytes received, exceeds the limit."""
    if path == UPLOAD_PATH:
        limit = LIMITS.upload_bytes
        message = f"the file is larger than {limit / 1e6:g} MB; use `vrd predict PATH` for it"
    else:
        limit = LIMITS.request_bytes
        message = f"the request is larger than {limit / 1e3:g} kB"
    content_length, received_bytes = headers.get("content-length", ""), 0

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        if content_length.isdecimal() and int(content_length) > limit:
            raise HTTPException(413, message)
        event = await receive()
        received_bytes += len(event.get("body", b""))
        if received_bytes > limit:
            raise HTTPException(413, message)
        return event

    return receive_within_limit
