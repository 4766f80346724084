"""Follows a copy's picture on scouted frames, and decodes the rest only where those disagree."""

from collections import deque

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.proxy import FPS
from cbcdmon.matching import appearance as look
from cbcdmon.matching.edge import Edge
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.picture_search import (
    LAG,
    LEAST_TEXTURE,
    Sighting,
    Timing,
    frames_between,
    locate,
)
from cbcdmon.matching.trail import LONGEST_DROPOUT_S, Trail
from cbcdmon.media.pictures import Picture, PictureReader

KEPT_PICTURES = 32
STEP_S = 2.0  # of frames compared at a time
LEAST_AGREEMENT = 0.2
CHANCE_MOTION = 0.28  # what the same scene reaches at another time
ENOUGH_PROOF = 0.28  # seconds times correlation over that; lowering it risks false alarms
FORGIVENESS = 0.1
PATIENCE_S = 0.27  # raising it decodes more past each edge
LEAD_IN_S = 0.6
LONGEST_LAPSE_S = 4.5  # a later scouted picture can still revive the trail


class Seen:
    """The stream's recent pictures: those scouted, and any others on demand."""

    def __init__(self, reader: PictureReader) -> None:
        self.reader = reader
        self.scouted: deque[Picture] = deque(maxlen=KEPT_PICTURES)
        self.thorough = True


class PictureTrail(Trail):
    """`motion` is how well the two sides' movements agree, where the reference moves."""

    track = "picture"
    clear_lead = 0.07

    def __init__(
        self, seen: Seen, originals: Originals, sighting: Sighting, timing: Timing
    ) -> None:
        picture = sighting.picture
        super().__init__(sighting.reference, timing.alignment, picture.stream_s, FORGIVENESS)
        self._seen, self._originals, self._steady = seen, originals, timing.steady
        self.placement = sighting.placement
        self.motion = self.moving_s = 0.0
        self._key_texture, self._key_motion = sighting.texture, 0.0
        self._agreed = {-1: picture, 1: picture}
        self._followed_s = picture.stream_s
        self._note(picture.stream_s, 0.2, sighting.texture)
        self._adjust(picture)
        self.region, self.mirrored = self.placement.region, self.placement.mirrored

    @property
    def current(self) -> bool:
        """Whether the last scouted picture that it could be compared with clearly agreed."""
        return self.alive and self._agreed[1].stream_s >= self._followed_s

    def look_back(self, dense_from_s: float, heard: bool = False) -> None:
        """Find the start. Frames from `dense_from_s` on are decoded already, and give proof."""
        self.walk(self.start, dense_from_s)
        for picture in reversed(self._seen.scouted):
            if picture.stream_s < self.start.examined_s and not self._follow(self.start, picture):
                break
        if self._seen.thorough or not heard:
            self.walk(self.start, self.start.stream_s - LONGEST_DROPOUT_S)
        self._fix_start()

    def advance(self) -> None:
        live = self.reference.epoch is not None
        for picture in self._seen.scouted:
            if not self.alive or (live and picture.stream_s > self.limit_s - 0.3):
                break
            if picture.stream_s > self._followed_s:
                self._followed_s = picture.stream_s
                if picture.stream_s < self.end.stream_s:
                    self._agreed[1] = picture
                elif not self._follow(self.end, picture) and (
                    self._seen.thorough or self.vouched_s < self.end.stream_s - 1
                ):
                    # Frames that the sound vouches for need not be compared.
                    self.end.examined_s = max(
                        self.end.examined_s, min(self.vouched_s, picture.stream_s) - LEAD_IN_S
                    )
                    self.walk(self.end, picture.stream_s + 0.5 / FPS)
                lapse_s = LONGEST_LAPSE_S if self.end.doubt_s >= PATIENCE_S else LONGEST_DROPOUT_S
                self.alive = picture.stream_s - self.end.stream_s < lapse_s
                # The frames just before a keyframe leave the decoder only after it.
                self.alive &= picture.stream_s < self.limit_s + 0.25
        self._fix_start()

    def finish(self, now_s: float) -> None:
        if self.alive:
            self.walk(self.end, now_s + 1)
        super().finish(now_s)

    def walk(self, edge: Edge, bound_s: float) -> None:
        """Push an edge frame by frame, until it meets disagreement or the bound."""
        sign = edge.direction
        while edge.doubt_s < PATIENCE_S:
            limit_s = self.limit_s if sign > 0 else self.alignment.stream_s(self.reference.from_s)
            inner_s = edge.examined_s
            room_s = min(sign * (bound_s - inner_s), sign * (limit_s - inner_s) + 0.4 / FPS)
            # Going forward, short steps stop the decoder soon after the edge.
            outer_s = inner_s + sign * min(room_s, STEP_S if sign < 0 else 0.4)
            if room_s < 0.5 / FPS or not self._compare(edge, *sorted((inner_s, outer_s))):
                return

    def _adjust(self, picture: Picture) -> float:
        """Fit the placement again, on the frame that the alignment predicts."""
        reference_s = self.alignment.reference_s(picture.stream_s)
        frames = frames_between(self.reference, reference_s - 1 / FPS, reference_s + 1 / FPS)
        found = locate(self._originals, self.reference, picture, [self.placement], frames)
        if found and found.texture > 0.8 * self._key_texture:
            self.placement = found.placement
        return found.texture if found else 0.0

    def _follow(self, edge: Edge, picture: Picture) -> bool:
        """Move the edge to a scouted picture, if that clearly agrees."""
        sign, earlier = edge.direction, self._agreed[edge.direction]
        reference_s = self.alignment.reference_s(picture.stream_s)
        reach_s = 0.28 if self.seconds < 6 else 0.12  # at first the speed may be 10% off
        frames = frames_between(self.reference, reference_s - reach_s, reference_s + reach_s)
        if (
            not len(frames)
            or not self.reference.from_s - 0.02 < reference_s < self.reference.seconds
        ):
            return False
        before = round(self.alignment.reference_s(earlier.stream_s) * FPS)
        details = look.detail(self._originals.pictures(self.reference, np.append(frames, before)))
        for refit in (False, True):
            if refit and self._adjust(picture) < 0.8 * self._key_texture:
                break
            visible = self.placement.visible
            pair = look.stream_detail([earlier.gray, picture.gray], self.placement)
            if self._steady:
                pair = look.registered(pair, details[[-1, len(frames) // 2]], visible)
            seen = look.unit(look.texture(pair[1:], visible))[0]
            textures = look.unit(look.texture(details[:-1], visible)) @ seen
            moves = look.motion(details[-1:], details[:-1], visible, self._steady)
            change = look.motion(pair[:1], pair[1:], visible, self._steady)
            lively = look.lively_cells(moves)
            motions = look.unit(moves * lively) @ look.unit(change * lively)[0]
            active = look.activity(moves)
            fits = textures + motions * active
            best = int(fits.argmax())
            moved_right = motions[best] > 0.75 * max(self._key_motion, self.motion, 0.4)
            moved_right |= active[best] < 0.5 or (
                sign > 0 and self.vouched_s > picture.stream_s - 1
            )
            if textures[best] > 0.82 * self._key_texture and moved_right:
                if fits[best] - fits.min() > 0.03:
                    self.alignment.anchor(picture.stream_s, int(frames[best]) / FPS)
                self._key_texture += 0.3 * (float(textures[best]) - self._key_texture)
                self._key_motion += 0.5 * float(active[best] * (motions[best] - self._key_motion))
                seconds = abs(picture.stream_s - edge.stream_s)
                self._note(picture.stream_s, seconds, float(textures[best]))
                self.missed_s += seconds / 2 if edge.doubt_s >= PATIENCE_S else 0
                self._agreed[sign] = picture
                edge.move(picture.stream_s + (picture.duration_s if sign > 0 else 0))
                return True
            if textures[best] < LEAST_AGREEMENT:
                break
        return False

    def _compare(self, edge: Edge, start_s: float, end_s: float) -> bool:
        """Push the edge through one stretch of frames. False if there are none to be had."""
        sign, lag_s = edge.direction, LAG / FPS
        # Motion is measured towards the inside, so that it never spans the cut at the edge.
        around = (start_s - lag_s, end_s) if sign > 0 else (start_s, end_s + lag_s)
        pictures = self._seen.reader.between(around[0] - 0.002, around[1] - 0.002)
        times_s = np.array([picture.stream_s for picture in pictures])
        rows = np.flatnonzero((times_s > start_s - 0.002) & (times_s < end_s - 0.002))[::sign]
        if not len(rows):
            return False
        step_s = pictures[rows[0]].duration_s or 1 / FPS
        inner = times_s.searchsorted(times_s[rows] - sign * lag_s - 0.002).clip(0, len(times_s) - 1)
        texture, motion, active, silent = self._measure(pictures, rows, inner)
        bar = max(LEAST_AGREEMENT, 0.55 * self.level)
        gains = ((texture - bar) / max(self.level, 0.4)).clip(-0.5, 0.3)
        if self.moving_s > 0.3 and self.motion > 0.4:
            gains -= 0.9 * active**2 * (1 - motion / (0.45 * self.motion)).clip(0, 1)
        gains = np.where(np.isnan(silent) | (silent == 0), silent, gains)
        before_s = edge.examined_s
        edge.push(times_s[rows] + (step_s if sign > 0 else 0), gains, step_s, PATIENCE_S)
        inside = (sign * (edge.stream_s - times_s[rows] - step_s / 2) > 0) & (silent > 0)
        if inside.any():
            middle_s = float(times_s[rows][inside].mean())
            moving_s, motion = active[inside] * step_s, motion[inside]
            proof = float((motion - CHANCE_MOTION) @ moving_s) / ENOUGH_PROOF
            self._note(middle_s, inside.sum() * step_s, float(texture[inside].mean()), proof)
            self.moving_s += float(moving_s.sum())
            self.motion += float((motion - self.motion) @ moving_s) / max(self.moving_s, 1e-6)
            self._key_texture = min(self._key_texture, 0.5 * self._key_texture + 0.55 * self.level)
        return edge.examined_s != before_s

    def _measure(
        self, pictures: list[Picture], rows: Array, inner: Array
    ) -> tuple[Array, Array, Array, Array]:
        """For each row: texture, motion, the reference's activity, and what a blank implies.

        The last is 1 where neither side is blank, 0 where both are, and NaN for a dropout.
        """
        visible = self.placement.visible
        seen = look.stream_detail([picture.gray for picture in pictures], self.placement)
        aligned = np.array([round(self.alignment.reference_s(p.stream_s) * FPS) for p in pictures])
        frames = np.arange(aligned[0] - 1, aligned[-1] + 2)
        last = round(self.reference.seconds * FPS) - 1
        details = look.detail(self._originals.pictures(self.reference, frames.clip(0, last)))
        aligned -= frames[0]
        if self._steady:
            seen = look.registered(seen, details[aligned], visible)
        shown, textures = look.texture(seen, visible), look.texture(details, visible)
        near = look.unit(shown) @ look.unit(textures).T
        near = near[rows[:, None], aligned[rows, None] + (-1, 0, 1)]
        texture = near.max(axis=1)
        if (sure := texture > max(0.8 * self.level, LEAST_TEXTURE)).sum() >= LAG:
            self._steer(pictures[rows[sure][sure.sum() // 2]].stream_s, near[sure].mean(axis=0))
        moves = look.motion(details[aligned[inner]], details[aligned[rows]], visible, self._steady)
        changes = look.motion(seen[inner], seen[rows], visible, self._steady)
        lively = look.lively_cells(moves)
        dark = look.blank(shown)
        active = look.activity(moves) * ~dark[inner]
        blanks = np.where(
            look.blank(textures)[aligned[rows]], 0, np.where(texture < 0.5, np.nan, 1)
        )
        silent = np.where(dark[rows], blanks, 1)
        return texture, look.cosines(changes * lively, moves * lively), active, silent

    def _steer(self, stream_s: float, fits: Array) -> None:
        """`fits` are for one frame early, the predicted frame and one frame late."""
        if np.ptp(fits) > 0.004:
            shift_s = (int(fits.argmax()) - 1) / FPS
            self.alignment.anchor(stream_s, self.alignment.reference_s(stream_s) + shift_s)
