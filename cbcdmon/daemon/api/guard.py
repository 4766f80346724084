"""Decides who may ask, and how much they may send, before any route runs."""

import hmac
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbcdmon.config import HttpConfig
from cbcdmon.daemon.api.console import FOLDER
from cbcdmon.spreadsheet.reading import MAX_BYTES as MAX_SHEET_BYTES

MAX_JSON_BYTES = 1_000_000
TAKE_SHEETS = {"/api/v1/manifest", "/api/v1/reports/reconciliation"}
SESSION_S = 30 * 86_400
# What a health probe and the sign-in page need. None of it says anything about streams.
PUBLIC = {"/healthz", "/readyz", "/console/base.css", "/console/icon.svg", "/console/sign-in.js"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; object-src 'none'; frame-ancestors 'none'; "
        "form-action 'self'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def cookie_name(request: Request) -> str:
    """Browsers share cookies between a host's ports, and each daemon has its own."""
    return f"cbcdmon-{request.scope['server'][1]}"


def session_cookie(token: str, expires_at: int) -> str:
    """Signed with the token, so that it survives a restart and dies when the token is changed."""
    signature = hmac.digest(token.encode(), b"session until %d" % expires_at, "sha256")
    return f"{expires_at}.{signature.hex()}"


def has_token(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(
        given.encode("latin-1"), token.encode()
    )


def is_signed_in(request: Request, token: str | None) -> bool:
    if token is None or has_token(request, token):
        return True
    cookie = request.cookies.get(cookie_name(request), "")
    with suppress(ValueError):
        expires_at = int(cookie.partition(".")[0])
        expected = session_cookie(token, expires_at)
        return hmac.compare_digest(cookie.encode(), expected.encode()) and time.time() < expires_at
    return False


class Guard:
    def __init__(self, app: ASGIApp, http: HttpConfig) -> None:
        self._app, self._http = app, http
        self._proxies = {_host_name(host) for host in http.allowed_hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        limit, received = self._body_limit(request), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        responder = self._refusal(request, limit) or self._app
        await responder(scope, receive_within_limit, send_with_headers)

    def _refusal(self, request: Request, limit: int) -> Response | None:
        path = request.scope["path"]
        # A page elsewhere can point its own name at 127.0.0.1, but it cannot know a token.
        if self._http.token is None and not self._is_own_host(request.headers.get("host", "")):
            return _error(403, "unknown Host; a proxy's name must be in http.allowed_hosts")
        if not self._is_own_page(request):
            return _error(403, "requests from other web pages are refused")
        if path not in PUBLIC and not is_signed_in(request, self._http.token):
            challenge = {"WWW-Authenticate": "Bearer"}
            if path == "/":
                return FileResponse(FOLDER / "sign-in.html", 401, challenge)
            return JSONResponse({"detail": "send the token: Authorization: Bearer"}, 401, challenge)
        if int(request.headers.get("content-length", 0)) > limit:
            return _error(413, _too_large(limit))
        return None

    def _is_own_host(self, host: str) -> bool:
        name = _host_name(host)
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or name in self._proxies
        return name == "localhost" or name in self._proxies

    def _is_own_page(self, request: Request) -> bool:
        headers = request.headers
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return (
                request.method == "GET" and headers.get("sec-fetch-dest") == "document"
            )  # A link.
        if (origin := headers.get("origin")) is None:
            return True
        authority = origin.partition("://")[2]
        return authority == headers.get("host") or _host_name(authority) in self._proxies

    def _body_limit(self, request: Request) -> int:
        if request.method == "PUT":
            return int(self._http.max_upload_mb * 1e6)
        return MAX_SHEET_BYTES if request.scope["path"] in TAKE_SHEETS else MAX_JSON_BYTES


def _host_name(authority: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{authority}").hostname or ""
    return ""


def _too_large(limit: int) -> str:
    return f"larger than the limit of {limit / 1e6:g} MB"


def _error(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
