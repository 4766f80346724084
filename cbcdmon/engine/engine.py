"""One stream's monitor. `scan` and the daemon both drive it, packet by packet."""

from collections.abc import Callable
from datetime import datetime

from cbcdmon.engine.floor import read_floor
from cbcdmon.engine.gate import Gate
from cbcdmon.engine.profiles import make_watcher
from cbcdmon.engine.watcher import Effort, Watcher
from cbcdmon.findings import Finding
from cbcdmon.library.catalogue import Policy
from cbcdmon.library.store import Library
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Frame

__all__ = ["Effort", "Engine"]


class Engine:
    """`now` maps stream seconds to UTC, for references that expire. `live` holds feeds."""

    def __init__(
        self,
        library: Library,
        stream_id: str,
        now: Callable[[float], datetime | None] = lambda _: None,
        live: Library | None = None,
    ) -> None:
        self.buffer = PacketBuffer()
        self.effort = Effort.FULL
        self._libraries = [library, live] if live else [library]
        self._watcher: Watcher = make_watcher(library, self.buffer, live)
        least_score = read_floor(library.settings) if library.profile == "default" else 0.0
        self._gate = Gate(stream_id, self._policy_of, now, least_score)

    @property
    def latest(self) -> Frame | None:
        """The last frame that was looked at."""
        return self._watcher.latest

    @property
    def frames_decoded(self) -> int:
        return self._watcher.frames_decoded

    def feed(self, packet: Packet) -> list[Finding]:
        self.buffer.append(packet)
        if self.effort is Effort.NONE:
            return []
        findings = self._watcher.feed(packet, self.effort)
        return self._gate.filter(findings) if findings else findings

    def finish(self, reason: str) -> list[Finding]:
        """End every open detection. Those still on air get this reason."""
        return self._gate.filter(self._watcher.finish(reason))

    def _policy_of(self, reference_id: str) -> Policy | None:
        found = (library.get(reference_id) for library in self._libraries)
        return next((reference.policy for reference in found if reference), None)
