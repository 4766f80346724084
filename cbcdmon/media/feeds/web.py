"""The HTTP client for plain streams, Icecast, playlists, keys and segments.

FFmpeg's own client does not verify the certificates of HLS segments, and sends its headers to
every host that a playlist names.
"""

from __future__ import annotations

import base64
import http.client
import re
import ssl
import string
import urllib.error
import urllib.request
from typing import Any, cast
from urllib.parse import quote, unquote, urlsplit

from cbcdmon.errors import InputError
from cbcdmon.media.options import SourceOptions

# Other headers may hold secrets, so they go only to the host that the user named.
_PUBLIC_HEADERS = ("user-agent", "referer", "origin", "accept", "accept-language")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


class _Policy(urllib.request.BaseHandler):
    """Sees every request, also those that follow a redirect."""

    handler_order = 400  # Before urllib adds its default headers.

    def __init__(self, url: str, options: SourceOptions) -> None:
        self._origin = _origin(url)
        self._needs_tls = url.startswith("https:") and options.verify_tls
        self._headers = {"User-Agent": "cbcdmon"}
        parts = urlsplit(url)
        username = options.username or unquote(parts.username or "")
        password = options.password or unquote(parts.password or "")
        if username or password:
            token = base64.b64encode(f"{username}:{password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {token}"
        for name, value in options.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
                raise InputError(f"the header {name!r} holds a character that HTTP does not allow")
            self._headers[name] = value

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._needs_tls:
            raise InputError("an https source points to an address without TLS")
        return self.https_request(request)

    def https_request(self, request: urllib.request.Request) -> urllib.request.Request:
        origin = _origin(request.full_url)
        upgraded = self._origin[2] == 80 and origin == ("https", self._origin[1], 443)
        for name, value in self._headers.items():
            if origin == self._origin or upgraded or name.lower() in _PUBLIC_HEADERS:
                request.add_unredirected_header(name.capitalize(), value)
        return request

    def unknown_open(self, request: urllib.request.Request) -> None:
        raise InputError("the source points to an address that is not HTTP, which is refused")


class _IcyResponse(http.client.HTTPResponse):
    """SHOUTcast 1 answers `ICY 200 OK` where HTTP has its version."""

    def _read_status(self) -> tuple[str, int, str]:
        if self.fp.peek(7).startswith(b"ICY 200"):
            self.fp.readline(1024)
            return "HTTP/1.0", 200, "OK"
        return cast("tuple[str, int, str]", super()._read_status())  # type: ignore[misc]


class _IcyConnection(http.client.HTTPConnection):
    response_class = _IcyResponse


class _IcyHandler(urllib.request.HTTPHandler):
    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(cast("Any", _IcyConnection), req)


def _tls(options: SourceOptions) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
    except OSError:
        raise InputError(f"{options.ca_file} is not a readable file of PEM certificates") from None
    if not options.verify_tls:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class WebClient:
    """Speaks only HTTP and HTTPS, so nothing that a server says can name a local file."""

    def __init__(self, url: str, options: SourceOptions) -> None:
        self.timeout_s = max(options.open_timeout_s, options.read_timeout_s)
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            _Policy(url, options),
            _IcyHandler(),
            urllib.request.HTTPSHandler(context=_tls(options)),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def open(self, url: str, span: range | None = None) -> http.client.HTTPResponse:
        parts = urlsplit(url)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        request = urllib.request.Request(quote(url, safe=string.punctuation), headers=headers)
        try:
            response = self._opener.open(request, timeout=self.timeout_s)
        except urllib.error.HTTPError as error:
            error.close()
            raise
        return cast("http.client.HTTPResponse", response)

    def get(self, url: str, limit: int, span: range | None = None) -> tuple[bytes, str]:
        """A whole body of at most `limit` bytes, and its address after redirects."""
        with self.open(url, span) as response:
            body = read_body(response, limit)
            if span and response.status != http.HTTPStatus.PARTIAL_CONTENT:
                body = body[span.start : span.stop]
            return body, response.url


def read_body(response: http.client.HTTPResponse, limit: int) -> bytes:
    if (response.length or 0) <= limit:
        body = response.read(limit + 1) if response.length is None else response.read()
        if len(body) <= limit:
            return body
    raise InputError(f"a playlist, key or segment is over its limit of {limit:,} bytes")
