"""HLS playlists (RFC 8216): choosing a variant, and following it segment by segment."""

from __future__ import annotations

import http.client
import math
import ssl
import time
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urljoin

import m3u8  # type: ignore[import-untyped]
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from cbcdmon.errors import InputError
from cbcdmon.media.feeds.web import WebClient
from cbcdmon.media.options import SourceOptions
from cbcdmon.media.selection import no_such_language
from cbcdmon.media.urls import SourceError

MAX_PLAYLIST_BYTES = 8 << 20
MAX_SEGMENT_BYTES = 128 << 20
# The cheapest variant at least this tall is watched. Lower, insets have too little detail.
ENOUGH_HEIGHT = 480
_LONGEST_TARGET_S = 60.0
_MAX_MISSING_SEGMENTS = 3
_PICTURE_CODECS = ("avc", "hvc", "hev", "av01", "vp09", "dvh", "mp4v")
_NETWORK_ERRORS = (OSError, http.client.HTTPException)


@dataclass(frozen=True, slots=True)
class Variant:
    url: str
    bits_per_s: int
    height: int | None
    has_picture: bool
    sound_url: str | None


@dataclass(frozen=True, slots=True)
class Segment:
    media: bytes  # Decrypted, and with its initialisation section.
    duration_s: float
    discontinuity: bool
    skipped_s: float  # Media just before this segment that could not be fetched.
    utc: datetime | None


def parse(body: bytes) -> Any:
    try:
        return m3u8.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, OverflowError):
        raise InputError("the playlist is malformed") from None


def list_variants(master: Any, url: str, language: str | None) -> list[Variant]:
    variants = []
    for entry in master.playlists:
        info = entry.stream_info
        sounds = [m for m in master.media if m.type == "AUDIO" and m.group_id == info.audio]
        if sounds and language:
            held = [sound.language for sound in sounds]
            wanted = f"{language.lower()}-"
            sounds = [s for s in sounds if f"{s.language or ''}-".lower().startswith(wanted)]
            if not sounds:
                raise no_such_language(language, held)
        sound = max(sounds, key=lambda sound: sound.default == "YES", default=None)
        separate = sound and sound.uri and sound.uri != entry.uri
        variants.append(
            Variant(
                urljoin(url, entry.uri),
                info.bandwidth or 0,
                info.resolution[1] if info.resolution else None,
                not info.codecs or any(name in info.codecs for name in _PICTURE_CODECS),
                urljoin(url, sound.uri) if sound and separate else None,
            )
        )
    return variants


def choose_variant(variants: list[Variant]) -> Variant:
    """The cheapest with enough detail, or else the best there is."""
    pictured = [variant for variant in variants if variant.has_picture] or variants
    enough = [variant for variant in pictured if (variant.height or 0) >= ENOUGH_HEIGHT]
    if enough:
        return min(enough, key=lambda variant: (variant.height, variant.bits_per_s))
    return max(pictured, key=lambda variant: (variant.height or 0, variant.bits_per_s))


class Rendition:
    """Follows one media playlist from its live edge, or a closed one from its start."""

    def __init__(self, client: WebClient, url: str, options: SourceOptions) -> None:
        self.target_s = 1.0
        self._client, self._url, self._base, self._options = client, url, url, options
        self._small_file = lru_cache(maxsize=4)(self._get)
        self._body = b""
        self._pending: deque[tuple[int, Any, range | None]] = deque()
        self._listed = -1  # The number of the newest segment seen.
        self._ended = False
        self._reload_at_s = 0.0
        self._reload()
        if self._ended and options.live_only:
            raise SourceError("the playlist is closed: it is not live", finished=True)
        while not self._ended and len(self._pending) > 1:
            self._pending.popleft()
        self._wanted: int | None = None

    def next_segment(self) -> Segment | None:
        """Waits for it. None once a closed playlist is used up."""
        failures = 0
        while self.await_segments(1):
            try:
                return self._fetch(*self._pending.popleft())
            except _NETWORK_ERRORS as error:
                failures += 1
                last = self._ended and not self._pending
                if failures == _MAX_MISSING_SEGMENTS or last or _is_bad_certificate(error):
                    raise
        return None

    def await_segments(self, count: int) -> bool:
        """Until this many are listed and unread. False if the playlist closes first."""
        patience_s = max(3 * self.target_s, self._options.read_timeout_s)
        deadline_s = time.monotonic() + patience_s
        failure: Exception = InputError(f"the playlist has had no new segment for {patience_s:g} s")
        while len(self._pending) < count and not self._ended:
            if time.monotonic() > deadline_s:
                raise failure
            time.sleep(max(0.0, self._reload_at_s - time.monotonic()))
            try:
                self._reload()
            except _NETWORK_ERRORS as error:
                failure = error
        return len(self._pending) >= count

    def _reload(self) -> None:
        self._reload_at_s = time.monotonic() + max(0.2, self.target_s / 10)
        body, self._base = self._client.get(self._url, MAX_PLAYLIST_BYTES)
        if body == self._body:
            return
        self._body, playlist = body, parse(body)
        self._ended = playlist.is_endlist
        self.target_s = min(max(1.0, playlist.target_duration or 0), _LONGEST_TARGET_S)
        first = playlist.media_sequence or 0
        count = len(playlist.segments)
        if count and first + 2 * count + 2 < self._listed:  # More than a stale cache explains.
            raise InputError("the playlist has restarted its numbering")
        position = 0
        for number, entry in enumerate(playlist.segments, first):
            span = _span(entry.byterange, position)
            position = span.stop if span else 0
            if entry.uri and number > self._listed:  # Low-latency parts come without a URI.
                self._listed = number
                self._pending.append((number, entry, span))
        if self._pending:
            due_s = 0.8 * min(self._pending[-1][1].duration or 0, self.target_s)
            self._reload_at_s = max(self._reload_at_s, time.monotonic() + due_s)

    def _fetch(self, number: int, entry: Any, span: range | None) -> Segment:
        try:
            media = self._get(entry.uri, span)
        except _NETWORK_ERRORS:
            media = self._get(entry.uri, span)
        media = self._decrypt(media, entry.key, number)
        if section := entry.init_section:
            start = self._small_file(section.uri, _span(section.byterange, 0))
            if start[4:8] != b"ftyp" and not start.startswith(b"\x47"):
                start = self._decrypt(start, entry.key, number)
            media = start + media
        skipped = 0 if self._wanted is None else number - self._wanted
        self._wanted = number + 1
        utc = entry.current_program_date_time
        if utc and not utc.tzinfo:
            utc = utc.replace(tzinfo=UTC)
        duration_s = entry.duration if math.isfinite(entry.duration or math.nan) else self.target_s
        return Segment(media, duration_s, entry.discontinuity, skipped * self.target_s, utc)

    def _get(self, uri: str, span: range | None) -> bytes:
        return self._client.get(urljoin(self._base, uri), MAX_SEGMENT_BYTES, span)[0]

    def _decrypt(self, media: bytes, key: Any, number: int) -> bytes:
        if not key or key.method == "NONE":
            return media
        if key.method != "AES-128" or key.keyformat not in (None, "identity"):
            raise InputError("the stream is protected by DRM; only AES-128 can be read")
        secret = self._small_file(key.uri, None)
        try:
            vector = (int(key.iv, 16) if key.iv else number).to_bytes(16)
            decryptor = Cipher(algorithms.AES128(secret), modes.CBC(vector)).decryptor()
            padded = decryptor.update(media) + decryptor.finalize()
            return padded[: -padded[-1]]
        except (ValueError, OverflowError, IndexError):
            raise InputError("a segment cannot be decrypted with the playlist's key") from None


def _is_bad_certificate(error: Exception) -> bool:
    return isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)


def _span(byterange: str | None, position: int) -> range | None:
    if not byterange:
        return None
    length, _, offset = byterange.partition("@")
    start = int(offset or position)
    return range(start, start + int(length))
