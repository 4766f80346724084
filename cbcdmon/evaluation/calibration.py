"""Learns a profile's score normalisation and thresholds from recordings with known copies.

For the papers' profiles, looking frames up is the costly part, so it is done once and kept on disk.
Any matcher, detectors and thresholds can then be replayed over it.
"""

import functools
import pickle
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cbcdmon.engine.uniform.claims import Claimer, Moment
from cbcdmon.engine.uniform.profile import UNEQUALISED, Profile
from cbcdmon.engine.uniform.search import Observation, Searcher
from cbcdmon.engine.uniform.tracker import SILENCED
from cbcdmon.engine.uniform.verifier import Glimpse, Verifier
from cbcdmon.engine.uniform.watcher import Judge
from cbcdmon.errors import InputError
from cbcdmon.evaluation.metrics import Outcome, judge
from cbcdmon.evaluation.trial import Case
from cbcdmon.findings import END_OF_FILE
from cbcdmon.library.store import Library
from cbcdmon.matching.equalisation import learn_equalisation
from cbcdmon.matching.frame_matches import Sample
from cbcdmon.matching.result_fusion import Claim, Thresholds
from cbcdmon.media.files import MediaFile

# A threshold lies this share beyond the strongest false score, for footage that was not seen.
MARGIN = 0.3
# T1 is at least this share of the strongest false score. Lower, and chance prolongs detections.
_LOWEST_CANDIDATE = 0.7


@dataclass(frozen=True)
class Observed:
    """One case's frame matches, in a file that only this process has written."""

    case: Case
    path: Path
    cpu_s: float

    def observations(self, profile: Profile) -> Iterator[Observation]:
        for seen in pickle.loads(self.path.read_bytes()):
            if isinstance(seen, Glimpse) or seen.detector in profile.detectors:
                yield seen


def observe(library: Library, case: Case, recording: Path, cache: Path) -> Observed:
    began_s, recipe = time.process_time(), library.recipe
    searcher = Searcher(library, recipe, Profile.from_bytes(recipe.settings))
    with MediaFile(recording) as file:
        seen = [item for packet in file.packets() for item in searcher.feed(packet)]
    cache.write_bytes(pickle.dumps(seen + searcher.flush()))
    return Observed(case, cache, time.process_time() - began_s)


def replay(library: Library, profile: Profile, observed: Observed) -> Outcome:
    """What a scan with this profile would have found."""
    began_s, engine = time.process_time(), Judge(library, profile)
    findings = engine.feed(observed.observations(profile), observed.case.seconds)
    findings += engine.finish(END_OF_FILE)
    return judge(observed.case, findings, observed.cpu_s + time.process_time() - began_s)


def with_equalisation(profile: Profile, cases: Sequence[Observed]) -> Profile:
    """A detector that matched nothing keeps the table that it had."""
    scores: dict[str, list[float]] = {d: [] for d in profile.detectors if d not in UNEQUALISED}
    for observed in cases:
        for seen in observed.observations(profile):
            if isinstance(seen, Sample) and seen.detector in scores:
                scores[seen.detector] += [match.similarity for match in seen.matches]
    tables = {name: learn_equalisation(found) for name, found in scores.items() if found}
    return replace(profile, equalisation={**profile.equalisation, **tables})


def with_thresholds(
    library: Library,
    profile: Profile,
    cases: Sequence[Observed],
    *,
    tolerated: int = 0,
    margin: float = MARGIN,
    verify: bool = True,
) -> Profile:
    """The lowest thresholds that each raise a false alarm in no more than `tolerated` cases.

    A threshold that no false claim bears on stays as it was.
    """
    ceiling = functools.partial(_ceiling, tolerated=tolerated)
    beyond = functools.partial(_beyond, margin=margin)
    false = [_false_claims(library, profile, observed) for observed in cases]
    scores = [[claim.scores for _, claim in claims] for claims in false]
    tops = {d: ceiling([s.get(d, 0.0) for s in case] for case in scores) for d in profile.detectors}
    tops = {name: top for name, top in tops.items() if top}
    # Two detectors must never agree on a false claim, so T1 lies above the weaker of any such pair.
    shares = ([_second(s[d] / tops[d] for d in s if d in tops) for s in case] for case in scores)
    share = max(ceiling(shares) * (1 + margin / 3), _LOWEST_CANDIDATE)
    alone = {**profile.thresholds.alone, **{name: beyond(top) for name, top in tops.items()}}
    candidate = {name: min(round(share * top + 1e-4, 4), alone[name]) for name, top in tops.items()}
    learned = Thresholds({**profile.thresholds.candidate, **candidate}, alone)
    if verify and profile.verifies:
        pairs = zip(cases, false, strict=True)
        top = ceiling(_verify(library, profile, learned, *pair) for pair in pairs)
        learned = replace(learned, verified=beyond(top) if top else profile.thresholds.verified)
    return replace(profile, thresholds=learned)


def learn_floor(outcomes: Sequence[Outcome], tolerated: int) -> float:
    """For the default profile: the least score that keeps all but `tolerated` cases quiet."""
    if not (top := _ceiling((outcome.false_alarms for outcome in outcomes), tolerated)):
        return 0.0
    floor = _beyond(top, MARGIN)
    hits = [score for outcome in outcomes for score in outcome.hits]
    if sum(score < floor for score in hits) > len(hits) / 2:
        worst = next(outcome for outcome in outcomes if top in outcome.false_alarms)
        raise InputError(
            f"nothing was learned: the false alarm in {worst.case.stream} scores {top:.4f}, as "
            "high as most true copies. If the footage repeats itself there, use --tolerate"
        )
    return floor


def _ceiling(by_case: Iterable[Iterable[float]], tolerated: int) -> float:
    peaks = sorted((max(scores, default=0.0) for scores in by_case), reverse=True)
    return peaks[tolerated] if len(peaks) > tolerated else 0.0


def _beyond(score: float, margin: float) -> float:
    return round(score + margin * min(score, 1 - score) + 1e-4, 4)


def _second(values: Iterable[float]) -> float:
    return sorted([0.0, 0.0, *values])[-2]


def _false_claims(
    library: Library, profile: Profile, observed: Observed
) -> list[tuple[float, Claim]]:
    """With the time of each. One that a right claim matches or beats would lose to it."""
    claimer = Claimer(profile)
    samples = (seen for seen in observed.observations(profile) if isinstance(seen, Sample))
    moments: list[Moment] = [*filter(None, map(claimer.feed, samples)), claimer.weigh()]
    copies = [
        (c, found.number) for c in observed.case.copies if (found := library.get(c.reference))
    ]

    def is_right(claim: Claim) -> bool:
        best = claim.best
        return any(
            number == best.reference and copy.overlap_s(best.stream_start, best.stream_end) > 0
            for copy, number in copies
        )

    false = []
    for moment in moments:
        right = max((c.best.score for c in moment.claims if is_right(c)), default=0.0)
        wrong = (c for c in moment.claims if c.best.score * SILENCED > right)
        false += [(moment.stream_s, claim) for claim in wrong]
    return false


def _verify(
    library: Library,
    profile: Profile,
    thresholds: Thresholds,
    observed: Observed,
    claims: Sequence[tuple[float, Claim]],
) -> Iterator[float]:
    verifier = Verifier(library, mirror=profile.mirror)
    glimpses = [seen for seen in observed.observations(profile) if isinstance(seen, Glimpse)]
    for stream_s, claim in claims:
        while glimpses and glimpses[0].stream_s <= stream_s:
            verifier.feed(glimpses.pop(0))
        if candidate := claim.candidates(thresholds):
            yield verifier.similarity(candidate.best)
