"""Who may use the dashboard: this machine's own browser, or anyone with the token."""

import hmac
import os
import re
import secrets
from pathlib import Path

from flask import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from firmware_protocol.errors import RigwatchError
from trainer.store.workspace import write_secret

PAGE_HEADER = "X-Rigwatch"

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

_LOOPBACK_HOST = re.compile(
    r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE
)
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
"""It leaves out look-alike characters, since a token may be typed on a phone."""


def load_token(path: Path) -> str:
    """The token in the file, or a new one of 99 bits."""
    if not path.exists():
        groups = ("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(5))
        write_secret(path, "-".join(groups) + "\n")
    # Windows has no permission bits, and reports every file as readable by all.
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise RigwatchError(f"others can read {path}; delete it, and a new token is made")
    token = path.read_bytes().strip()
    if not re.fullmatch(rb"[!-~]{16,200}", token):
        raise RigwatchError(
            f"{path} must hold 16 to 200 ASCII characters and no space; delete it, and a new "
            "token is made"
        )
    return token.decode()


def check_host(request: Request) -> None:
    """Guard against DNS rebinding. With no token, the Host header is the only way to detect it."""
    if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")) or any(
        name in request.headers for name in _PROXY_HEADERS
    ):
        raise Forbidden(
            "this dashboard answers only at localhost; start `rigwatch serve` with --host to "
            "reach it from elsewhere"
        )


def check_caller(request: Request, token: str | None) -> None:
    """Guard against cross-site requests. We allow no CORS, so no other page can send our header."""
    origin = request.headers.get("Origin")
    if PAGE_HEADER not in request.headers or (
        origin is not None and origin.partition("://")[2] != request.headers.get("Host")
    ):
        raise Forbidden(f"only the dashboard's own page may ask this; a script sends {PAGE_HEADER}")
    # The token is not a cookie, which a browser would also send to every other port of this host.
    given = request.headers.get("Authorization", "").encode()
    if token is not None and not hmac.compare_digest(given, f"Bearer {token}".encode()):
        raise Unauthorized("the token is missing or wrong")
