"""Turns a picture lead into an exact place, and then into an exact moment."""

from dataclasses import dataclass

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.proxy import FPS
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching import appearance as look
from cbcdmon.matching.alignment import Alignment
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.placement import Placement
from cbcdmon.media.pictures import Picture

LAG = 5  # proxy frames between the two sides of a motion
SPEEDS = (1.0, 0.96, 1.04, 0.93, 1.07, 0.9, 1.1)
# Correlations of texture. Unrelated pictures stay near 0, and a clean copy is near 1.
HOPELESS_TEXTURE = 0.17
LEAST_TEXTURE = 0.44
LEAST_MOTION = 0.2
OTHER_SPEED_ODDS = 0.88


@dataclass(frozen=True)
class Sighting:
    """A scouted picture, placed on the reference frame that it looks most like."""

    reference: Reference
    picture: Picture
    placement: Placement
    frame: int
    texture: float


def frames_between(reference: Reference, start_s: float, end_s: float) -> Array:
    first = max(round(start_s * FPS), round(reference.from_s * FPS))
    return np.arange(first, min(round(end_s * FPS) + 1, round(reference.seconds * FPS)))


def likeness(gray: Array, placement: Placement, details: Array) -> Array:
    """How well the picture's texture fits each of these reference frames."""
    seen = look.texture(look.stream_detail([gray], placement), placement.visible)
    fits: Array = look.unit(look.texture(details, placement.visible)) @ look.unit(seen)[0]
    return fits


def locate(
    originals: Originals,
    reference: Reference,
    picture: Picture,
    placements: list[Placement],
    frames: Array,
    trusted: bool = False,
) -> Sighting | None:
    """Alternate between the best frame for a placement and the best placement for a frame.

    The first placement is the estimate; any others are the usual ones, such as the whole picture.
    In a pan, a slightly wrong frame fits a slightly wrong place, so a usual one wins a near tie.
    """
    if not len(frames):
        return None
    pictures = originals.pictures(reference, frames)
    details = look.detail(pictures)
    tried = [(likeness(picture.gray, place, details), place) for place in placements]
    fits, placement = max(tried, key=lambda pair: pair[0].max())
    for _ in range(3):
        if not (0 if trusted else HOPELESS_TEXTURE) < fits.max() < 0.95:
            break
        if fits.max() < 0.3 and trusted:  # the best fit is chance, and the middle frame likelier
            better = placements[0].refined(picture.gray, pictures[len(frames) // 2])
        else:
            better = placement.refined(picture.gray, pictures[fits.argmax()])
        new = likeness(picture.gray, better, details)
        gain = new.max() - fits.max()
        if gain > 0:
            placement, fits = better, new
        if gain < 0.04:
            break
    fits, placement = next(
        (t for t in tried[1:] if t[0].max() > fits.max() - 0.02), (fits, placement)
    )
    return Sighting(reference, picture, placement, int(frames[fits.argmax()]), float(fits.max()))


def untangle(
    originals: Originals, sighting: Sighting, pictures: list[Picture], far: bool
) -> Sighting:
    """Where the camera moves, each nearby frame fits at a place of its own. Other pictures tell.

    `far` looks a few seconds each way instead of most of one.
    """
    reference, picture = sighting.reference, sighting.picture
    witnesses = pictures[:: max(len(pictures) // 6, 1)]
    later = np.array([round((other.stream_s - picture.stream_s) * FPS) for other in witnesses])
    last = round(reference.seconds * FPS) - 1

    def support(candidate: Sighting) -> float:
        visible = candidate.placement.visible
        seen = look.stream_detail([other.gray for other in witnesses], candidate.placement)
        details = look.detail(
            originals.pictures(reference, (candidate.frame + later).clip(0, last))
        )
        fits = look.cosines(look.texture(seen, visible), look.texture(details, visible))
        return float((fits.clip(0) ** 2).sum()) + 2 * candidate.texture**2

    best, most = sighting, support(sighting)
    for step in (-7, 7, -2, 2) if far else (-2, 2):
        origin = current = sighting if abs(step) > 2 else best
        for frame in range(origin.frame + step, origin.frame + 10 * step, step):
            if not 0 <= frame <= last:
                break
            original = originals.pictures(reference, np.array([frame]))
            placement = current.placement.refined(picture.gray, original[0])
            texture = float(likeness(picture.gray, placement, look.detail(original))[0])
            if texture < (0.5 if abs(step) > 2 else 0.8) * origin.texture:
                break
            moved = placement.distance(current.placement) > 0.002
            current = Sighting(reference, picture, placement, frame, texture)
            if (found := support(current)) > most:
                best, most = current, found
            if not moved:
                break
    return best


def moved_alike(originals: Originals, sighting: Sighting, earlier: Picture, frames: Array) -> float:
    """A test that needs no decoding: the best fit of the change between two scouted pictures."""
    placement, reference = sighting.placement, sighting.reference
    pair = look.stream_detail([earlier.gray, sighting.picture.gray], placement)
    apart = round((sighting.picture.stream_s - earlier.stream_s) * FPS)
    before, after = (look.detail(originals.pictures(reference, frames - n)) for n in (apart, 0))
    moves = look.motion(before, after, placement.visible)
    seen = look.motion(pair[:1], pair[1:], placement.visible)
    return float((look.unit(moves) @ look.unit(seen)[0] * look.activity(moves)).max())


def on_grid(pictures: list[Picture]) -> tuple[list[Picture], Array]:
    """At most one picture for each proxy frame, and for each the one a motion's lag before it."""
    ticks = np.rint(np.array([picture.stream_s for picture in pictures]) * FPS + 0.01)
    keep = np.unique(ticks, return_index=True)[1]
    return [pictures[i] for i in keep], ticks[keep].searchsorted(ticks[keep] - LAG)


@dataclass(frozen=True)
class Timing:
    """`margin` is the share by which this alignment beats every clearly different one."""

    alignment: Alignment
    steady: bool
    strength: float
    margin: float


def synchronise(
    originals: Originals, sighting: Sighting, pictures: list[Picture], span_s: tuple[float, float]
) -> Timing | None:
    """The offset and speed along which the stream's motion best fits the reference's.

    `span_s` bounds the reference time of the sighting's picture.
    """
    pictures, earlier = on_grid(pictures)
    placement, reference, at_s = sighting.placement, sighting.reference, sighting.picture.stream_s
    times_s = np.array([picture.stream_s for picture in pictures]) - at_s
    offsets = frames_between(reference, *span_s)
    if len(pictures) < 3 * LAG or not len(offsets):
        return None
    seen = look.stream_detail([picture.gray for picture in pictures], placement)
    rows = np.arange(LAG, len(pictures))
    frames = frames_between(reference, span_s[0] + 1.1 * times_s[0], span_s[1] + 1.1 * times_s[-1])
    if len(frames) <= LAG:
        return None
    details = look.detail(originals.pictures(reference, frames))
    steps = np.rint(np.outer(SPEEDS, times_s[rows]) * FPS).astype(int)
    columns = (offsets[:, None] + steps[:, None] - frames[LAG]).clip(-1, len(frames) - LAG)
    best: Timing | None = None
    for steady in (False, True):
        if steady:
            supposed = sighting.frame - frames[0] + np.rint(times_s * FPS).astype(int)
            seen = look.registered(seen, details.take(supposed, 0, mode="clip"), placement.visible)
        moves = look.motion(details[:-LAG], details[LAG:], placement.visible, steady)
        changes = look.motion(seen[earlier[rows]], seen[rows], placement.visible, steady)
        lively = look.lively_cells(moves)
        table = look.unit(changes * lively) @ look.unit(moves * lively).T
        table = np.pad((table - LEAST_MOTION).clip(0) * look.activity(moves), ((0, 0), (0, 1)))
        totals = table[np.arange(len(rows)), columns].sum(axis=2) / FPS
        totals[1:] *= OTHER_SPEED_ODDS
        speed, offset = np.unravel_index(totals.argmax(), totals.shape)
        strength = float(totals[speed, offset])
        if strength > (1.15 * best.strength if best else 0):
            weights = table[np.arange(len(rows)), columns[speed, offset]]
            middle_s = float(weights @ times_s[rows] / weights.sum())
            reference_s = int(offsets[offset]) / FPS + middle_s * SPEEDS[speed]
            rival = totals[:, np.abs(offsets - offsets[offset]) > 2 * LAG].max(initial=0)
            alignment = Alignment(at_s + middle_s, reference_s, SPEEDS[speed], stiffness_s2=1.0)
            best = Timing(alignment, steady, strength, 1 - float(rival) / strength)
            if weights.max() > 0.62:
                break
    return best
