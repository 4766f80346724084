"""Each channel's current picture, passed from its worker to the console through a file.

The API touches a marker when it is asked, so a channel that nobody looks at encodes nothing.
"""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from cbcdmon.daemon.evidence.stills import to_jpeg, view
from cbcdmon.media.frames import Frame

WALL_SIDE = 480
WANTED_S = 10.0
# An older picture is from before the console was last closed, and would mislead.
FRESH_S = 15.0


class WallPicture:
    def __init__(self, state: Path, stream: str) -> None:
        name = hashlib.sha256(stream.encode()).hexdigest()[:32]
        self._picture = state / "wall" / f"{name}.jpg"
        self._marker = self._picture.with_suffix(".wanted")
        self._offered: Frame | None = None

    def offer(self, frame: Frame | None) -> None:
        if frame is None or frame is self._offered:
            return
        self._offered = frame
        with suppress(OSError):
            if _age_s(self._marker) < WANTED_S:
                part = self._picture.with_suffix(".part")
                part.write_bytes(to_jpeg(view(frame, WALL_SIDE)))
                part.replace(self._picture)

    def ask(self) -> bytes | None:
        """The JPEG, or None until the worker has seen the request and scouted a frame."""
        with suppress(OSError):
            self._marker.parent.mkdir(exist_ok=True)
            self._marker.touch()
            if _age_s(self._picture) < FRESH_S:
                return self._picture.read_bytes()
        return None

    def discard(self) -> None:
        for path in (self._marker, self._picture):
            path.unlink(missing_ok=True)


def _age_s(path: Path) -> float:
    return time.time() - path.stat().st_mtime
