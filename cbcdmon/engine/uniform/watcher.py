"""Watches one stream under one of the papers' profiles."""

from collections.abc import Iterable

from cbcdmon.engine.uniform.claims import Claimer
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.engine.uniform.search import Observation, Searcher
from cbcdmon.engine.uniform.tracker import Tracker
from cbcdmon.engine.uniform.verifier import Glimpse, Verifier
from cbcdmon.findings import Finding
from cbcdmon.library.store import Library
from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import Packet


class Judge:
    """Everything after frame-level matching, which `evaluate` replays by itself."""

    def __init__(self, library: Library, profile: Profile) -> None:
        self._claimer = Claimer(profile)
        self._verifier = Verifier(library, mirror=profile.mirror)
        self._tracker = Tracker(profile.fusion_rule, self._verifier.similarity, library.by_number)
        self._stream_time = 0.0

    def feed(self, observations: Iterable[Observation], stream_time: float) -> list[Finding]:
        self._stream_time = stream_time
        findings = []
        for seen in observations:
            if isinstance(seen, Glimpse):
                self._verifier.feed(seen)
            elif moment := self._claimer.feed(seen):
                findings += self._tracker.feed(moment, stream_time)
        return findings

    def finish(self, reason: str) -> list[Finding]:
        last = self._tracker.feed(self._claimer.weigh(), self._stream_time)
        return last + self._tracker.finish(reason)


class UniformWatcher:
    """It has no optional work to shed, so any effort is full effort."""

    def __init__(self, library: Library) -> None:
        recipe = library.recipe
        profile = Profile.from_bytes(recipe.settings)
        self._searcher = Searcher(library, recipe, profile)
        self._judge = Judge(library, profile)
        self._stream_time = 0.0

    @property
    def latest(self) -> Frame | None:
        return self._searcher.latest

    @property
    def frames_decoded(self) -> int:
        return self._searcher.frames_decoded

    def feed(self, packet: Packet, effort: object = None) -> list[Finding]:
        self._stream_time = max(self._stream_time, packet.stream_s + packet.duration_s)
        return self._judge.feed(self._searcher.feed(packet), self._stream_time)

    def finish(self, reason: str) -> list[Finding]:
        last = self._judge.feed(self._searcher.flush(), self._stream_time)
        return last + self._judge.finish(reason)
