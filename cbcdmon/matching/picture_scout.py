"""Looks a scouted picture up by its ORB words and DCT hash, and votes for places in references."""

import statistics
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint import lsh, orb
from cbcdmon.fingerprint.borders import WHOLE, active_area, crop
from cbcdmon.fingerprint.dct import dct_hash
from cbcdmon.fingerprint.words import Vocabulary, Words
from cbcdmon.library.index import Hits, Query
from cbcdmon.library.record import CHUNK_S
from cbcdmon.library.store import Library
from cbcdmon.matching.placement import Placement, fit_points
from cbcdmon.matching.votes import FrameMatches, PictureLead
from cbcdmon.media.pictures import Picture

# Postings read for one picture. Raising these finds fainter copies in a large library, for CPU.
# The same share of the table finds as much at any size; the most is reached at about 400 hours.
ORB_SHARE = 1 / 300
LEAST_ORB_BUDGET, MOST_ORB_BUDGET = 200_000, 1_500_000
DCT_BUDGET = 30_000
SIGNATURE_BITS = 15  # raising it admits more true matches, and many more false ones
DCT_BITS = 12
FEWEST_POINTS = 4
FEWEST_DCT_TABLES = 2
MOST_LEADS = 32
USUAL_LEADS = 6  # further references are leads only if they do half as well as the best
MOST_MATCHES = 150
WIDEST_SPAN_S = 12.0  # each side of the best moment


@dataclass(frozen=True)
class PictureQuery:
    """A picture's features. Each of `hashes` supposes the placement at its position."""

    picture: Picture
    points: orb.Points
    words: Words
    hashes: Array
    placements: list[Placement]

    def usual(self, mirrored: bool) -> list[Placement]:
        """Filling the whole picture, and filling its active area."""
        return self.placements[mirrored::2]


def describe(picture: Picture, vocabulary: Vocabulary) -> PictureQuery:
    points = orb.find_points(picture.gray, orb.STREAM_QUOTAS, mirror_too=True)
    small = cv2.resize(picture.gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    hashes, placements = [], []
    for region in dict.fromkeys([WHOLE, active_area(small)]):
        square = cv2.resize(crop(small, region), (128, 128), interpolation=cv2.INTER_LINEAR)
        hashes += [dct_hash(square), dct_hash(cv2.flip(square, 1))]
        placements += [Placement.filling(region), Placement.filling(region, mirrored=True)]
    words = vocabulary.words(points.descriptors, probe=True)
    points = replace(points, descriptors=np.zeros((0, 0), bool))  # half a megabyte, and done with
    return PictureQuery(picture, points, words, np.stack(hashes), placements)


def look_up(library: Library, query: PictureQuery) -> tuple[list[PictureLead], list[FrameMatches]]:
    """Leads, and each detector's frame matches."""
    by_words, by_hash = _by_words(library, query), _by_hash(library, query)
    matches = [
        FrameMatches(
            detector,
            query.picture.stream_s,
            np.array([lead.number for lead in leads]),
            np.array([lead.span_s for lead in leads]).reshape(-1, 2),
            np.array([lead.votes / (lead.votes + 4) for lead in leads]),
        )
        for detector, leads in (("orb", by_words), ("dct", by_hash))
    ]
    return by_words + by_hash, matches


def seconded(
    leads: list[PictureLead], earlier: list[PictureLead], apart_s: float
) -> list[PictureLead]:
    """The leads, likeliest first, each with the votes of an earlier one that it carries on."""

    def support(lead: PictureLead, other: PictureLead) -> float:
        carries_on = (
            other.number == lead.number
            and abs(lead.reference_s - other.reference_s - apart_s) < 0.6 * apart_s
            and lead.placement.distance(other.placement) < 0.3
        )
        return other.votes if carries_on else 0

    raised = (
        replace(lead, votes=lead.votes + max((support(lead, e) for e in earlier), default=0))
        for lead in leads
    )
    return sorted(raised, key=lambda lead: -lead.votes)


def _by_words(library: Library, query: PictureQuery) -> list[PictureLead]:
    words = query.words
    budget = min(max(int(ORB_SHARE * library.rows("orb")), LEAST_ORB_BUDGET), MOST_ORB_BUDGET)
    hits = library.lookup(
        "orb", Query(words.keys, budget, np.exp(words.doubt), words.signatures, SIGNATURE_BITS)
    )
    if len(hits) < FEWEST_POINTS:
        return []
    point = words.point[hits.query]
    side = hits.reference.astype(np.int64) * 2 + query.points.mirrored[point]
    chunk = hits.reference_ms // int(CHUNK_S * 1000)
    found_per_point = np.bincount(point)
    # In a large library most hits are alone in their bin. Hashing finds them faster than sorting.
    slot = (side * 40_503 + chunk) % (4 * len(hits) + 1)
    crowded = np.flatnonzero(np.bincount(slot)[slot] >= FEWEST_POINTS)
    if not len(crowded):
        return []
    hits, point = hits[crowded], point[crowded]
    bins, member = np.unique(side[crowded] << 32 | chunk[crowded], return_inverse=True)
    # A point that is found all over the library, or all through a reference, says less.
    _, twin, twins = np.unique(member << 32 | point, return_inverse=True, return_counts=True)
    weights = found_per_point[point] ** -0.35 / twins[twin] ** 0.75
    zoom = query.points.level[point] - orb.unpack_levels(hits.columns["place"]) + orb.LEVELS
    votes = _at_one_zoom(member, zoom, weights)
    leads: list[PictureLead] = []
    tried: list[int] = []
    order = np.argsort(-votes)[: 20 * MOST_LEADS]
    for best in order.tolist():
        this = int(bins[best] >> 32)
        enough = len(tried) >= USUAL_LEADS and votes[best] < votes[order[0]] / 2 + 2
        if enough or len(tried) == MOST_LEADS or votes[best] < 1.5:
            break
        if this not in tried:
            tried.append(this)
            rows = np.flatnonzero(member == best)[:MOST_MATCHES]
            alike = bins[(bins >> 32 == this) & (votes >= 0.55 * votes[best])] & 0xFFFFFFFF
            if lead := _fit(library, query, hits, rows, point[rows], alike * CHUNK_S):
                leads.append(lead)
    return leads


def _at_one_zoom(member: Array, zoom: Array, weights: Array) -> Array:
    """Each bin's votes for its likeliest change of size. Chance matches spread over all sizes."""
    zooms, count = 2 * orb.LEVELS + 1, member.max() + 1
    table = np.bincount(zoom * count + member, weights, zooms * count).reshape(zooms, count)
    votes: Array = (table[1:-1] + 0.6 * (table[:-2] + table[2:])).max(axis=0)
    return votes


def _fit(
    library: Library, query: PictureQuery, hits: Hits, rows: Array, point: Array, alike_s: Array
) -> PictureLead | None:
    reference = library.by_number(int(hits.reference[rows[0]]))
    if not reference or len(rows) < FEWEST_POINTS:
        return None
    xy, level = orb.unpack_places(hits.columns["place"][rows])
    height, width = query.picture.gray.shape
    shape = np.array([min(reference.aspect, 1), min(1 / reference.aspect, 1)])
    shape *= max(width, height) / np.array([width, height])
    scale = orb.LEVEL_RATIO ** (query.points.level[point] - level)[:, None] * shape
    mirrored = bool(query.points.mirrored[point[0]])
    if not (found := fit_points(xy, query.points.xy[point], scale, mirrored, FEWEST_POINTS)):
        return None
    placement, fits = found
    votes = len(set(point[fits].tolist()))
    if votes < FEWEST_POINTS or not placement.plausible:
        return None
    reference_s = statistics.mode(hits.reference_ms[rows[fits]].tolist()) / 1000
    return PictureLead(reference.number, reference_s, _span(reference_s, alike_s), placement, votes)


def _span(reference_s: float, chunk_starts_s: Array) -> tuple[float, float]:
    near = chunk_starts_s[np.abs(chunk_starts_s + CHUNK_S / 2 - reference_s) <= WIDEST_SPAN_S]
    return float(near.min()) - 0.3, float(near.max()) + CHUNK_S + 0.3


def _by_hash(library: Library, query: PictureQuery) -> list[PictureLead]:
    codes = np.repeat(query.hashes[:, 0], lsh.TABLES)
    hits = library.lookup(
        "dct", Query(lsh.dct_keys(query.hashes), DCT_BUDGET, None, codes, DCT_BITS)
    )
    variant = hits.query // lsh.TABLES
    moments = (hits.reference.astype(np.int64) << 32 | hits.reference_ms) << 2 | variant
    bins, tables = np.unique(moments, return_counts=True)
    numbers, times_s = bins >> 34, (bins >> 2 & 0xFFFFFFFF) / 1000
    leads: dict[int, PictureLead] = {}
    for best in np.argsort(-tables, kind="stable")[:200].tolist():
        number, reference_s = int(numbers[best]), float(times_s[best])
        if tables[best] < FEWEST_DCT_TABLES or len(leads) == USUAL_LEADS:
            break
        if number not in leads:
            alike_s = times_s[(numbers == number) & (tables >= 0.7 * tables[best])]
            span_s = _span(reference_s, alike_s - CHUNK_S / 2)
            placement = query.placements[bins[best] & 3]
            leads[number] = PictureLead(number, reference_s, span_s, placement, tables[best] + 2)
    return list(leads.values())
