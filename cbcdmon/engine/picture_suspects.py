"""Decides which picture leads are worth decoding for, and tries them until they are proven."""

from dataclasses import dataclass, replace

from cbcdmon.engine.trace import Rejection, Trace
from cbcdmon.fingerprint.proxy import FPS
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.alignment import Alignment
from cbcdmon.matching.hypothesis import SHORTEST_S
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.picture_scout import WIDEST_SPAN_S, PictureQuery
from cbcdmon.matching.picture_search import (
    LEAST_TEXTURE,
    Sighting,
    Timing,
    frames_between,
    locate,
    moved_alike,
    synchronise,
    untangle,
)
from cbcdmon.matching.picture_trail import PictureTrail, Seen
from cbcdmon.matching.placement import Placement
from cbcdmon.matching.votes import PictureLead
from cbcdmon.media.pictures import Picture

# A lead with fewer votes is weak, and must look more like its reference to be worth decoding for.
STRONG_VOTES = 8
FAIR_VOTES = 6  # enough to refine a poor placement, or to search around a near miss
LEAST_TEXTURE_IF_WEAK = 0.47
# So many votes with little likeness suggest a picture that is largely covered.
CERTAIN_VOTES = 12
LEAST_TEXTURE_IF_CERTAIN = 0.28
NEAR_MISS = 0.28  # lowering it searches widely, at about 50 ms, for more leads
LOOK_BACK_S = 2.0
RETRY_S = 0.9
RETRIES = 2
# After this many pictures that led nowhere, a scene is decoded only if scouted pictures moved
# alike, or now and then. That keeps a studio that is on air all day cheap.
FREE_TRIES = 2
LIKELY_MOTION = 0.45
FORGET_S = 30.0
LEAST_STRENGTH = 0.12
LONG_MOTION_S = 2.3
# Gestures that agree by chance, at one offset alone, agree less or part again sooner.
LASTING_MOTION_S = 4.2
FAIR_MARGIN = 0.4
# Leads that come to nothing run up a debt, in seconds of stream that must pass to clear it. Past
# the limit only the best lead is tried, so hundreds of references from one studio stay affordable.
PLACING_COST = 0.3
TRYING_COST = 2.0
MOST_DEBT_S = 60.0


@dataclass
class _Suspect:
    sighting: Sighting
    span_s: tuple[float, float]
    due_s: float
    retries: int = RETRIES
    lost: bool = False


def _around(span_s: tuple[float, float], sighting: Sighting) -> tuple[float, float]:
    """Wide enough to hold the sighting, and rival offsets to measure a margin against."""
    at_s = sighting.frame / FPS
    if not span_s[0] - 2 < at_s < span_s[1] + 2:
        return at_s - 2, at_s + 2
    return min(span_s[0], at_s - 1.0), max(span_s[1], at_s + 1.0)


def _distinctness(trail: PictureTrail, margin: float) -> float:
    """1 or more where the motion cannot be the same scene's at another time.

    A conveyor belt or a gesture resembles itself at many offsets. So a modest correlation needs a
    wide margin over other offsets; only a high one, as in a loop, needs none. The best of many
    offsets is flattered by a short stretch, so a margin counts for more over a long one.
    """
    motion = trail.motion
    if retimed := abs(trail.alignment.speed - 1) > 0.04:  # each speed is a further chance to fit
        margin *= 0.8
    # A looping backdrop is shared by other foregrounds. So a loop must agree all over.
    if (whole := max(trail.level / 0.86, margin / 0.55)) < 1:
        return whole
    if trail.moving_s < LONG_MOTION_S:
        return max(motion + 0.4 * margin + 0.1, motion / 0.85, min(margin / 0.85, motion / 0.33))
    lasting = min(trail.moving_s / LASTING_MOTION_S, margin / FAIR_MARGIN, motion / 0.53)
    clear = min(margin / 0.75, motion / 0.33)
    return max(motion + 0.55 * margin + 0.05, motion / 0.85, clear, lasting * (not retimed))


class PictureSuspects:
    def __init__(self, seen: Seen, originals: Originals, trace: Trace) -> None:
        self._seen, self._originals, self._trace = seen, originals, trace
        self._waiting: dict[int, _Suspect] = {}
        self._tries: dict[int, tuple[int, float]] = {}
        self._cleared_s = 0.0

    def can_afford_more(self, stream_s: float) -> bool:
        return self._cleared_s < stream_s + MOST_DEBT_S

    def _spend(self, stream_s: float, cost_s: float) -> None:
        self._cleared_s = min(max(self._cleared_s, stream_s) + cost_s, stream_s + 1.2 * MOST_DEBT_S)

    @property
    def due_s(self) -> float:
        return min((suspect.due_s for suspect in self._waiting.values()), default=float("inf"))

    def place(
        self, reference: Reference, query: PictureQuery, lead: PictureLead
    ) -> Sighting | None:
        """The cheap test: whether the picture shows the reference's scene at all."""
        near = frames_between(reference, lead.reference_s - 0.45, lead.reference_s + 0.45)
        usual = query.usual(lead.placement.mirrored)
        placements = [lead.placement, *(p for p in usual if p.distance(lead.placement) < 0.35)]
        sighting = locate(
            self._originals, reference, query.picture, placements, near, lead.votes >= FAIR_VOTES
        )
        least = LEAST_TEXTURE if lead.votes >= STRONG_VOTES else LEAST_TEXTURE_IF_WEAK
        if sighting and lead.votes >= FAIR_VOTES and NEAR_MISS < sighting.texture < least:
            sighting = self._elsewhere(sighting)
        least = LEAST_TEXTURE_IF_CERTAIN if lead.votes >= CERTAIN_VOTES else least
        if sighting and sighting.texture < least:
            self._reject(sighting, "texture", sighting.texture, least)
            return None
        return sighting

    def consider(self, sighting: Sighting, span_s: tuple[float, float]) -> None:
        number, stream_s = sighting.reference.number, sighting.picture.stream_s
        self._tries = {n: v for n, v in self._tries.items() if v[1] > stream_s - FORGET_S}
        tries = self._tries.get(number, (0, 0.0))[0] + 1
        self._tries[number] = (tries, stream_s)
        span_s = _around(span_s, sighting)
        if tries > FREE_TRIES and tries % 16 and tries != 4:
            earlier = [p for p in self._seen.scouted if p.stream_s < stream_s][-1:]
            frames = frames_between(sighting.reference, *span_s)[::2]
            if (
                earlier
                and moved_alike(self._originals, sighting, earlier[0], frames) < LIKELY_MOTION
            ):
                self._spend(stream_s, PLACING_COST * 3)
                return
        self._waiting[number] = _Suspect(sighting, span_s, stream_s)

    def drop(self, number: int) -> None:
        self._waiting.pop(number, None)
        self._tries.pop(number, None)

    def examine(self, now_s: float, last: bool = False) -> list[PictureTrail]:
        """Try the suspects that are due, on the frames around their pictures."""
        trails = []
        for number, suspect in list(self._waiting.items()):
            if now_s < suspect.due_s and not last:
                continue
            at_s = suspect.sighting.picture.stream_s
            if reference := self._originals.library.by_number(number):  # a live one grows
                suspect.sighting = replace(suspect.sighting, reference=reference)
            end_s = min(now_s + 0.1, at_s + 2 * LOOK_BACK_S)
            if trail := self._try(suspect, at_s if suspect.due_s == at_s and not last else end_s):
                trails.append(trail)
                self.drop(number)
            elif suspect.retries == RETRIES or (suspect.retries and not suspect.lost):
                suspect.due_s, suspect.retries = now_s + RETRY_S, suspect.retries - 1
            else:
                del self._waiting[number]
        return trails

    def _try(self, suspect: _Suspect, end_s: float) -> PictureTrail | None:
        sighting = suspect.sighting
        start_s = sighting.picture.stream_s - LOOK_BACK_S
        pictures = self._seen.reader.between(start_s, end_s)
        if pictures and suspect.retries < RETRIES:
            sighting = suspect.sighting = self._reconsider(suspect, pictures)
        timing = synchronise(self._originals, sighting, pictures, suspect.span_s)
        suspect.lost = not timing or timing.strength < 2 * LEAST_STRENGTH
        if not timing or timing.strength < LEAST_STRENGTH:
            self._reject(sighting, "motion", timing.strength if timing else 0, LEAST_STRENGTH)
            return None
        trail = PictureTrail(self._seen, self._originals, sighting, timing)
        trail.walk(trail.end, end_s)
        trail.walk(trail.start, start_s)
        if 0.7 < _distinctness(trail, timing.margin) < 1 and timing.margin > FAIR_MARGIN:
            trail.walk(trail.start, start_s - 2 * LOOK_BACK_S)
        if (distinctness := _distinctness(trail, timing.margin)) < 1:
            self._reject(sighting, "distinctness", distinctness, 1)
            return None
        if trail.proof < 1:
            self._reject(sighting, "proof", trail.proof, 1)
            return None
        if trail.seconds < SHORTEST_S:
            self._reject(sighting, "seconds", trail.seconds, SHORTEST_S)
            return None
        trail.look_back(start_s)
        return trail

    def _elsewhere(self, sighting: Sighting) -> Sighting:
        """The words may have picked the right scene at the wrong moment."""
        reference, picture, at_s = sighting.reference, sighting.picture, sighting.frame / FPS
        frames = frames_between(reference, at_s - WIDEST_SPAN_S, at_s + WIDEST_SPAN_S)[::3]
        found = locate(self._originals, reference, picture, [sighting.placement], frames)
        return found if found and found.texture > sighting.texture else sighting

    def _reconsider(self, suspect: _Suspect, pictures: list[Picture]) -> Sighting:
        sighting = suspect.sighting
        if suspect.lost and suspect.retries == RETRIES - 1:
            sighting = self._elsewhere(sighting)
        if sighting.texture < 0.95:
            sighting = untangle(self._originals, sighting, pictures, far=suspect.lost)
        suspect.span_s = _around(suspect.span_s, sighting)
        return sighting

    def beside(
        self, reference: Reference, sound: Alignment, picture: Picture, placements: list[Placement]
    ) -> PictureTrail | None:
        """Look for the picture that goes with a matching sound. Here a still scene will do."""
        at_s = sound.reference_s(picture.stream_s)
        span_s = (at_s - 0.72, at_s + 0.72)
        frames = frames_between(reference, *span_s)
        sighting = locate(self._originals, reference, picture, placements, frames)
        if not sighting or sighting.texture < LEAST_TEXTURE:
            return None
        start_s = picture.stream_s - LOOK_BACK_S
        pictures = self._seen.reader.between(start_s, picture.stream_s)
        timing = synchronise(self._originals, sighting, pictures, span_s)
        if timing and timing.strength >= LEAST_STRENGTH:
            at_s = timing.alignment.reference_s(picture.stream_s)
        alignment = Alignment(picture.stream_s, at_s, sound.speed, stiffness_s2=6.0)
        steady = timing.steady if timing else False
        trail = PictureTrail(self._seen, self._originals, sighting, Timing(alignment, steady, 0, 0))
        trail.look_back(start_s, heard=True)
        if trail.moving_s > 0.5 and trail.proof < -0.1:
            return None
        return trail

    def _reject(self, sighting: Sighting, test: str, score: float, threshold: float) -> None:
        where = (sighting.picture.stream_s, sighting.frame / FPS)
        self._spend(where[0], PLACING_COST if test == "texture" else TRYING_COST)
        self._trace.rejected(
            sighting.reference, Rejection(*where, f"picture {test}", score, threshold)
        )
