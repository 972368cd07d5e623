"""The access token, without which other accounts on the machine could read the explorer.

It is never set as a cookie: browsers send a cookie to every port of a host, including other accounts' servers.
"""

import os
import re
import secrets

from starlette.requests import HTTPConnection

from vrd.errors import VrdError

TOKEN_VARIABLE = "VRD_EXPLORER_TOKEN"
MIN_TOKEN_LENGTH = 16


def choose_token() -> str:
    """The value of VRD_EXPLORER_TOKEN, else a random token. Not a command-line option, which `ps` would show."""
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(24)
    if len(token) < MIN_TOKEN_LENGTH or not re.fullmatch(r"[\w-]+", token, re.ASCII):
        raise VrdError(
            f"{TOKEN_VARIABLE} must have at least {MIN_TOKEN_LENGTH} characters, all ASCII letters, digits, - or _; "
            "generate one with `openssl rand -hex 24`"
        )
    return token


def has_token(request: HTTPConnection, expected: str) -> bool:
    """Whether the `Authorization` header (scheme `Bearer` or `token`) or the `token` parameter equals `expected`."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    in_header = scheme.lower() in ("bearer", "token")
    supplied = credentials.strip() if in_header else request.query_params.get("token", "")
    return secrets.compare_digest(supplied.encode(), expected.encode())
