"""Collects each detection's proof in the stream's worker, from what is in memory anyway."""

from __future__ import annotations

import hashlib
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import av
import structlog

from cbcdmon.arrays import Array
from cbcdmon.daemon.evidence import store
from cbcdmon.daemon.evidence.clip import BROWSER_CODECS, Clip
from cbcdmon.daemon.evidence.stills import has_contrast, to_jpeg, view
from cbcdmon.daemon.evidence.store import Link
from cbcdmon.errors import CbcdmonError
from cbcdmon.findings import Finding
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import Packet

STILL_SIDE = 640
# Scouted frames kept for stills. Each costs a decoded picture's memory, and saves decoding one.
RECENT_FRAMES = 2
MAX_OPEN_CLIPS = 8
# A still from a copy's first moments or from a blank frame is taken again, up to this many times.
SETTLED_S = 1.0
MAX_PAIRS = 3

log = structlog.get_logger()


class Source(Protocol):
    @property
    def buffer(self) -> PacketBuffer: ...

    @property
    def latest(self) -> Frame | None: ...


class Stills(Protocol):
    def still(self, reference: str, reference_s: float, /) -> Array | None: ...


@dataclass(frozen=True)
class EvidenceLimits:
    max_bytes: float = 5e9
    lead_seconds: float = 3.0
    max_clip_seconds: float = 120.0


@dataclass
class _Proof:
    folder: Path
    clip: Clip | None = None
    clip_until_s: float = math.inf
    pictured: str | None = None  # The reference that the stills show.
    pairs: int = 0
    is_telling: bool = False  # Otherwise the stills are taken again, from `spare` or later.
    spare: Frame | None = None
    links: dict[str, Link] = field(default_factory=dict)


class EvidenceKeeper:
    """Proof is optional work: a failure is logged, and the alert goes out without it."""

    def __init__(
        self, state: Path, limits: EvidenceLimits, engine: Source, library: Stills
    ) -> None:
        self._state, self._limits, self._engine, self._library = state, limits, engine, library
        self._recent: deque[Frame] = deque(maxlen=RECENT_FRAMES)
        self._open: dict[str, _Proof] = {}

    def feed(self, packet: Packet) -> None:
        """Call once the engine has had the packet, before its findings are recorded."""
        latest = self._engine.latest
        if latest and not (self._recent and self._recent[-1] is latest):
            self._recent.append(latest)
            for proof in self._open.values():
                if not proof.is_telling and not proof.spare and has_contrast(latest):
                    proof.spare = latest
        for proof in self._open.values():
            if proof.clip:
                try:
                    proof.clip.append(packet)
                except Exception as error:
                    _report(proof, error)
                    proof.clip_until_s = -math.inf
                if packet.stream_s >= proof.clip_until_s:
                    self._close_clip(proof)

    def record(self, finding: Finding, detection: str, *, shed: bool = False) -> Link | None:
        """The event's `evidence`. With `shed`, stills are left for later."""
        proof = self._open.setdefault(detection, _Proof(store.folder_of(self._state, detection)))
        with _logged(proof):
            proof.folder.mkdir(parents=True, exist_ok=True)
            (proof.folder / store.IN_USE).touch()
            if finding.kind == "started":
                self._start_clip(proof, finding)
        if not shed:
            with _logged(proof):
                self._keep_stills(proof, finding)
        if finding.kind == "ended":
            self._finish(self._open.pop(detection))
        return dict(proof.links) or None

    def close(self) -> None:
        while self._open:
            self._finish(self._open.popitem()[1])

    def _reserve(self, size_bytes: int) -> None:
        store.reserve(self._state, size_bytes, self._limits.max_bytes)

    def _start_clip(self, proof: _Proof, finding: Finding) -> None:
        if sum(other.clip is not None for other in self._open.values()) >= MAX_OPEN_CLIPS:
            raise OSError(f"{MAX_OPEN_CLIPS} clips of this stream are being written already")
        start_s = finding.stream_start - self._limits.lead_seconds
        proof.clip = Clip(
            proof.folder, self._engine.buffer.between(start_s, math.inf), self._reserve
        )
        proof.clip_until_s = finding.stream_start + self._limits.max_clip_seconds

    def _close_clip(self, proof: _Proof) -> None:
        clip, proof.clip = proof.clip, None
        with _logged(proof):
            if clip and (link := clip.close()):
                proof.links["clip"] = link

    def _finish(self, proof: _Proof) -> None:
        self._close_clip(proof)
        with suppress(OSError):
            (proof.folder / store.IN_USE).unlink()

    def _keep_stills(self, proof: _Proof, finding: Finding) -> None:
        start_s, end_s = finding.stream_start, finding.stream_end
        shown_s = proof.links.get("aired", {}).get("stream_s", math.inf)
        is_valid = proof.pictured == finding.reference and start_s - 0.001 <= shown_s < end_s
        if is_valid and (proof.is_telling or proof.pairs >= MAX_PAIRS):
            return
        offered = filter(None, (proof.spare, *self._recent))
        frames = [frame for frame in offered if start_s <= frame.stream_s < end_s]
        telling = [f for f in frames if f.stream_s >= start_s + SETTLED_S and has_contrast(f)]
        if not frames and not is_valid and finding.kind == "ended":
            frames = self._decode_one(start_s, end_s)
        if not telling and (is_valid or not frames):
            return
        frame, proof.is_telling, proof.spare = (telling or frames)[-1], bool(telling), None
        reference_s = (
            finding.reference_start + (frame.stream_s - start_s) * finding.alterations.speed
        )
        # Files that an event has named, with their hashes, are never written again.
        proof.pairs += 1
        suffix = f"-{proof.pairs}.jpg" if proof.pairs > 1 else ".jpg"
        aired = self._save(proof.folder / f"aired{suffix}", view(frame, STILL_SIDE))
        proof.links["aired"] = aired | {"stream_s": round(frame.stream_s, 3)}
        proof.links.pop("reference", None)
        proof.pictured = finding.reference
        with suppress(CbcdmonError):  # The reference has just been removed.
            if (picture := self._library.still(finding.reference, reference_s)) is not None:
                original = self._save(proof.folder / f"reference{suffix}", picture)
                proof.links["reference"] = original | {"reference_s": round(reference_s, 3)}

    def _decode_one(self, start_s: float, end_s: float) -> list[Frame]:
        """For a copy so short that no scouted frame lies in it."""
        middle_s = max((start_s + end_s) / 2, end_s - 2)
        decoder = FrameDecoder(STILL_SIDE)
        frames: list[Frame] = []
        for packet in self._engine.buffer.between(middle_s, end_s):
            if packet.track == "picture" and not frames:
                decoded = decoder.feed(packet, references_only=True)
                frames = [frame for frame in decoded if start_s <= frame.stream_s < end_s]
        return frames or [frame for frame in decoder.flush() if start_s <= frame.stream_s < end_s]

    def _save(self, path: Path, picture: Array) -> Link:
        data = to_jpeg(picture)
        self._reserve(len(data))
        path.write_bytes(data)
        return store.link_to(path, hashlib.sha256(data).hexdigest())


def recover(state: Path, detection: str) -> Link | None:
    """Links to what a killed worker left. Its clip plays, but its times are not known."""
    links = {}
    with suppress(OSError, av.FFmpegError):
        folder = store.folder_of(state, detection)
        (folder / store.IN_USE).unlink(missing_ok=True)
        for path in sorted(folder.glob("*.jpg"), key=lambda path: (len(path.name), path.name)):
            links[path.stem.partition("-")[0]] = store.link_to(path)
        for path in folder.glob("clip.*"):
            with av.open(path) as clip:
                names = {stream.codec_context.codec.canonical_name for stream in clip.streams}
            links["clip"] = store.link_to(path) | {"browser_playable": names <= BROWSER_CODECS}
    return links or None


@contextmanager
def _logged(proof: _Proof) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _report(proof, error)


def _report(proof: _Proof, error: Exception) -> None:
    log.warning("proof is incomplete", detection=proof.folder.name, cause=repr(error))
