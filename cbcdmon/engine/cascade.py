"""Scout, confirm, follow: from one stream's features to hypotheses about one library."""

from collections import deque
from collections.abc import Iterator

from cbcdmon.engine.picture_suspects import STRONG_VOTES, PictureSuspects
from cbcdmon.engine.trace import Rejection, Trace
from cbcdmon.findings import Finding, Track
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching import picture_scout, sound_trail
from cbcdmon.matching.arbiter import Arbiter
from cbcdmon.matching.hypothesis import LONGEST_SLIP_S, Hypothesis
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.picture_scout import PictureQuery
from cbcdmon.matching.picture_trail import PictureTrail, Seen
from cbcdmon.matching.sound_scout import SoundQuery, SoundScout
from cbcdmon.matching.sound_trail import Heard
from cbcdmon.matching.trail import Trail
from cbcdmon.matching.votes import FrameMatches, PictureLead, SoundLead

WEAK_LEADS = 1  # tried for each picture, at about 4 ms each
PROMISING_SOUND = 0.35  # of a full proof; lowering it follows more trails that come to nothing
KEPT_MATCHES = 64
MOST_AHEAD_S = 40.0  # how long a stream may wait for a live reference to catch up
# The other track of a copy is looked for at this many chances in a row, then at every eighth.
EAGER_SEARCHES = {"picture": 2, "sound": 4}


class Cascade:
    def __init__(
        self,
        originals: Originals,
        seen: Seen,
        numbers: Iterator[int],
        trace: Trace,
    ) -> None:
        self.arbiter = Arbiter(numbers)
        self._matches: deque[FrameMatches] = deque(maxlen=KEPT_MATCHES)
        self.suspects = PictureSuspects(seen, originals, trace)
        self._library, self.originals, self._seen = originals.library, originals, seen
        self._sound_scout = SoundScout(self._library)
        self._trace = trace
        self._last_leads: tuple[float, list[PictureLead]] = (0.0, [])
        self._refused: deque[tuple[int, float, float]] = deque(maxlen=32)

    def see(self, query: PictureQuery | None, now_s: float) -> None:
        """A picture has been scouted. A blank one comes without a query."""
        self._advance("picture", now_s)
        if query:
            self.look_up_picture(query)

    def look_up_picture(self, query: PictureQuery) -> None:
        found, matches = picture_scout.look_up(self._library, query)
        earlier_s, earlier = self._last_leads
        leads = picture_scout.seconded(found, earlier, query.picture.stream_s - earlier_s)
        self._last_leads = query.picture.stream_s, found
        self._observe(matches)
        self._seek_pictures(query, leads)
        weak = WEAK_LEADS if self._seen.thorough else 0
        settled = {
            h.reference.number
            for h in self.arbiter.open
            if any(isinstance(t, PictureTrail) and t.current for t in h.trails)
        }
        for lead in leads:
            if lead.number in settled or not (reference := self._library.by_number(lead.number)):
                continue
            if lead.votes < STRONG_VOTES:
                if not weak or lead.votes < leads[0].votes / 8:
                    break
                weak -= 1
            if sighting := self.suspects.place(reference, query, lead):
                settled.add(lead.number)
                self.suspects.consider(sighting, lead.span_s)
            if not self.suspects.can_afford_more(query.picture.stream_s):
                break

    def hear(self, heard: Heard, query: SoundQuery) -> None:
        self._advance("sound", query.stream_s)
        self.look_up_sound(heard, query, self._sound_scout)
        for hypothesis in list(self.arbiter.open):
            if self._wants(hypothesis, "sound"):
                alignment = hypothesis.newest.alignment
                at_s = min(query.stream_s, hypothesis.newest.limit_s)
                speed = alignment.measured_speed
                where = (hypothesis.reference.number, at_s, alignment.reference_s(at_s))
                lead = SoundLead(*where, 0.7, 0, speed, speed, 0 if speed == 1 else 0.01)
                trail = sound_trail.search(heard, self.originals, hypothesis.reference, lead)
                if trail and trail.proof > PROMISING_SOUND:
                    self._adopt(trail)

    def look_up_sound(self, heard: Heard, query: SoundQuery, scout: SoundScout) -> None:
        leads, matches = scout.look_up(query)
        self._observe(matches)
        for lead in leads:
            if self._is_new(lead) and (reference := self._library.by_number(lead.number)):
                trail = sound_trail.search(heard, self.originals, reference, lead)
                if trail and trail.proof > PROMISING_SOUND:
                    self._adopt(trail)
                else:
                    self._refuse(reference, lead, trail.proof if trail else 0.0)

    def decide(self, now_s: float, final_reason: str | None = None) -> list[Finding]:
        for trail in self.suspects.examine(now_s, last=final_reason is not None):
            self._adopt(trail)
        if final_reason:
            for hypothesis in self.arbiter.open:
                for unfinished in hypothesis.trails:
                    unfinished.finish(now_s)
        return self.arbiter.decide(now_s, final_reason)

    def _advance(self, track: Track, now_s: float) -> None:
        for hypothesis in self.arbiter.open:
            # A reference may be edited or removed, and a live one grows.
            reference = self._library.by_number(hypothesis.reference.number)
            hypothesis.reference = reference or hypothesis.reference
            for trail in hypothesis.trails:
                trail.reference = hypothesis.reference
                trail.alive &= reference is not None and now_s < trail.limit_s + MOST_AHEAD_S
            hypothesis.advance(track)

    def _observe(self, matches: list[FrameMatches]) -> None:
        self._matches.extend(matches)
        self._trace.matched(matches)
        for hypothesis in self.arbiter.open:
            for match in matches:
                hypothesis.observe(match)

    def _adopt(self, trail: Trail) -> None:
        kin = [h for h in self.arbiter.open if h.admits(trail)]
        if kin:
            max(kin, key=lambda h: h.standing).add(trail)
            return
        hypothesis = Hypothesis(trail)
        for match in self._matches:
            hypothesis.observe(match)
        self._trace.opened(hypothesis)
        self.arbiter.admit(hypothesis)

    def _wants(self, hypothesis: Hypothesis, track: Track) -> bool:
        """Whether it is time to look for this track beside the hypothesis's other one."""
        if track not in hypothesis.reference.tracks or any(t.alive for t in hypothesis.of(track)):
            return False
        going = any(trail.alive and trail.end.doubt_s < 0.3 for trail in hypothesis.trails)
        if not going or hypothesis.proof < 0.5:
            return False
        hypothesis.searches[track] += 1
        count = hypothesis.searches[track]
        return count <= EAGER_SEARCHES[track] or count % 8 == 0

    def _seek_pictures(self, query: PictureQuery, leads: list[PictureLead]) -> None:
        best: dict[int, float] = {}
        for hypothesis in sorted(self.arbiter.open, key=lambda h: -h.standing):
            reference, standing = hypothesis.reference, hypothesis.standing
            if standing < 0.85 * best.setdefault(reference.number, standing):
                continue
            if query.picture.stream_s < hypothesis.newest.limit_s and self._wants(
                hypothesis, "picture"
            ):
                placements = [lead.placement for lead in leads if lead.number == reference.number]
                placements = placements[:1] + query.usual(any(p.mirrored for p in placements[:1]))
                sound = hypothesis.newest.alignment
                if trail := self.suspects.beside(reference, sound, query.picture, placements):
                    hypothesis.add(trail)
                    self.suspects.drop(reference.number)

    def _is_new(self, lead: SoundLead) -> bool:
        offset_s = lead.reference_s - lead.stream_s
        near_s = lead.reach_s + 0.03
        for number, refused_offset_s, at_s in self._refused:
            same = number == lead.number and abs(offset_s - refused_offset_s) < near_s
            if same and abs(lead.stream_s - at_s) < LONGEST_SLIP_S:
                return False
        return not any(
            trail.track == "sound"
            and (trail.alive or lead.stream_s < trail.end.stream_s + 4.2)
            and abs(trail.alignment.reference_s(lead.stream_s) - lead.reference_s) < near_s
            for hypothesis in self.arbiter.open
            if hypothesis.reference.number == lead.number
            for trail in hypothesis.trails
        )

    def _refuse(self, reference: Reference, lead: SoundLead, proof: float) -> None:
        self._refused.append((lead.number, lead.reference_s - lead.stream_s, lead.stream_s))
        rejection = Rejection(
            lead.stream_s, lead.reference_s, "sound proof", proof, PROMISING_SOUND
        )
        self._trace.rejected(reference, rejection)
