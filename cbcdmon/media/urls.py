"""Checks source addresses, and keeps their secrets out of what is shown or logged."""

import re
from urllib.parse import parse_qsl, urlsplit

from cbcdmon.errors import InputError

SCHEMES = ("udp", "rtp", "srt", "rtmp", "rtmps", "rtsp", "rtsps", "http", "https")
MAX_URL_LENGTH = 4096
HIDDEN = "***"

_URL = re.compile(r"(?<![a-z0-9+])([a-z][a-z0-9+]{1,15})://(\S*)", re.IGNORECASE)
# Signed addresses carry their token in the path: a long run of letters and digits, or `key=value`.
_TOKEN = re.compile(r"=|%3d|(?<![\w-])(?=[a-z_-]*\d)[\w-]{20}", re.IGNORECASE)
# IPTV panels use /live/USER/PASSWORD/CHANNEL.ts, with a number for the channel.
_IPTV_CHANNEL = re.compile(r"\d+(?:\.ts|\.m3u8)?")


class SourceError(InputError):
    """A live source cannot be opened, or has stopped. The message holds no secret.

    `finished` means that it was a recording or a closed playlist, and has been read to its end.
    """

    def __init__(self, message: str, finished: bool = False) -> None:
        super().__init__(message)
        self.finished = finished


def redact(text: str) -> str:
    """Hide the user information, query values, stream key and path tokens of every URL."""
    return _URL.sub(_redact_url, text)


def _redact_url(found: re.Match[str]) -> str:
    scheme, whole = found[1], found[2]
    rest = whole.rstrip("'\"),.:;")
    closing = whole[len(rest) :]
    # An unescaped password may hold any character, so everything before the last @ is hidden.
    user, _, rest = rest.rpartition("@")
    if "?" in user and "=" in user.partition("?")[2]:  # That @ may as well be inside a token.
        return f"{scheme}://{HIDDEN}{closing}"
    address, mark, query = re.split(r"([?#]|$)", rest, maxsplit=1)
    host, *path = address.split("/")
    path = [HIDDEN if _TOKEN.search(part) else part for part in path]
    if scheme.lower().startswith("rtmp") and len(path) > 1:
        path[-1] = HIDDEN
    if 3 <= len(path) <= 4 and _IPTV_CHANNEL.fullmatch(path[-1]):
        path[-3:-1] = HIDDEN, HIDDEN
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    query = "&".join(
        f"{key}={HIDDEN}" if value.strip("=") and mark == "?" else HIDDEN for key, _, value in pairs
    )
    user = f"{HIDDEN}@" if user else ""
    return f"{scheme}://{user}{'/'.join([host, *path])}{mark}{query}{closing}"


def check_network_url(url: str) -> None:
    """Raises InputError unless this names a network source. It never names a local file."""
    if len(url) > MAX_URL_LENGTH:
        raise InputError(f"the URL is longer than {MAX_URL_LENGTH} characters")
    if re.search(r"[\s\x00-\x1f\x7f]", url):
        raise InputError("the URL holds a space or a control character; write a space as %20")
    scheme, separator, _ = url.partition("://")
    if not separator or scheme not in SCHEMES:
        starts = ", ".join(f"{scheme}://" for scheme in SCHEMES)
        raise InputError(f"not a network source: the URL must start with one of {starts}")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InputError(
            "the URL's host or port is not valid; in a password, write / ? # as %2F %3F %23"
        ) from None
    listens = scheme in ("udp", "rtp", "srt")
    if listens and not port:
        raise InputError(f"{redact(url)}: the URL needs a port")
    if not listens and not parts.hostname:
        raise InputError(f"{redact(url)}: the URL needs a host")
    keys = {key for key, _ in parse_qsl(parts.query, keep_blank_values=True)}
    if scheme.startswith(("rtmp", "rtsp")) and "listen" in keys:
        raise InputError(f"{redact(url)}: cbcdmon pulls {scheme} streams and does not listen")
