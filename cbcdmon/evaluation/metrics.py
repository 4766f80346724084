"""TRECVID's measures (multimodal paper, 5.2) and those of the vocabulary-tree paper (6.2)."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from cbcdmon.evaluation.trial import Case, Copy
from cbcdmon.findings import Finding


@dataclass(frozen=True)
class Costs:
    """NDCR's constants. `target_rate` is the copies expected per reference hour and stream hour."""

    miss: float = 1.0
    false_alarm: float = 1.0
    strict_false_alarm: float = 1000.0
    target_rate: float = 0.005


@dataclass(frozen=True)
class Outcome:
    """The scores of one case's right and false detections, and how well the right were placed."""

    case: Case
    hits: Sequence[float]
    false_alarms: Sequence[float]
    extra: int
    f1: Sequence[float]
    cpu_s: float


@dataclass(frozen=True)
class Figures:
    """A rate is None where there is nothing to divide by."""

    cases: int
    copies: int
    missed: int
    false_alarms: int
    extra: int
    false_alarms_per_hour: float | None
    ndcr_balanced: float | None
    ndcr_no_false_alarm: float | None
    mean_f1: float | None
    precision: float | None
    recall: float | None
    true_negative_rate: float | None
    accuracy: float | None
    mean_processing_s: float | None


def localisation_f1(found: Finding, copy: Copy) -> float:
    """The harmonic mean of formula 11's precision and recall, on the reference's time axis."""
    starts, ends = zip(*((x.reference_start, x.reference_end) for x in (found, copy)), strict=True)
    return _ratio(2 * max(min(ends) - max(starts), 0), sum(ends) - sum(starts)) or 0.0


def _peak(found: Finding) -> float:
    """A threshold on the score lets a detection through once it has reached it at any moment."""
    return max([found.score, *(score for _, score in found.score_history)])


def judge(case: Case, findings: Sequence[Finding], cpu_s: float = 0.0) -> Outcome:
    """A detection is right if it overlaps a copy of the reference that it names."""
    claimed: dict[Copy, list[Finding]] = {}
    false_alarms = []
    for found in (finding for finding in findings if finding.kind == "ended"):
        overlaps = {
            copy: copy.overlap_s(found.stream_start, found.stream_end)
            for copy in case.copies
            if copy.reference == found.reference
        }
        if overlaps and max(overlaps.values()) > 0:
            claimed.setdefault(max(overlaps, key=overlaps.__getitem__), []).append(found)
        else:
            false_alarms.append(_peak(found))
    return Outcome(
        case,
        [max(map(_peak, group)) for group in claimed.values()],
        false_alarms,
        sum(len(group) - 1 for group in claimed.values()),
        [max(localisation_f1(found, copy) for found in group) for copy, group in claimed.items()],
        cpu_s,
    )


def stream_hours(outcomes: Sequence[Outcome]) -> float:
    return sum(outcome.case.seconds for outcome in outcomes) / 3600


def summarise(outcomes: Sequence[Outcome], reference_hours: float, costs: Costs) -> Figures:
    copies = sum(len(outcome.case.copies) for outcome in outcomes)
    hits = sum(len(outcome.hits) for outcome in outcomes)
    false = sum(len(outcome.false_alarms) for outcome in outcomes)
    negatives = [outcome for outcome in outcomes if not outcome.case.copies]
    quiet = sum(not outcome.false_alarms for outcome in negatives)
    f1 = [value for outcome in outcomes for value in outcome.f1]
    miss_rate = _ratio(copies - hits, copies)
    false_rate = _ratio(false, reference_hours * stream_hours(outcomes))

    def ndcr(false_alarm_cost: float) -> float | None:
        """Formula 10."""
        if miss_rate is None or false_rate is None:
            return None
        return miss_rate + false_alarm_cost / (costs.miss * costs.target_rate) * false_rate

    return Figures(
        cases=len(outcomes),
        copies=copies,
        missed=copies - hits,
        false_alarms=false,
        extra=sum(outcome.extra for outcome in outcomes),
        false_alarms_per_hour=_ratio(false, stream_hours(outcomes)),
        ndcr_balanced=ndcr(costs.false_alarm),
        ndcr_no_false_alarm=ndcr(costs.strict_false_alarm),
        mean_f1=statistics.fmean(f1) if f1 else None,
        precision=_ratio(hits, hits + false),
        recall=_ratio(hits, copies),
        true_negative_rate=_ratio(quiet, len(negatives)),
        accuracy=_ratio(hits + quiet, copies + quiet + false),
        mean_processing_s=_ratio(sum(outcome.cpu_s for outcome in outcomes), len(outcomes)),
    )


def by_cell(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """Each cell, then `all`. V2 comes before V10."""
    cells = sorted({o.case.cell for o in outcomes}, key=lambda c: (c.split("/")[0], len(c), c))
    groups = {cell: [o for o in outcomes if o.case.cell == cell] for cell in cells}
    return groups | {"all": list(outcomes)}


def trade_off(outcomes: Sequence[Outcome]) -> list[tuple[float, float]]:
    """(False alarms per stream-hour, miss rate) as a threshold on the score falls from 1."""
    copies = max(sum(len(outcome.case.copies) for outcome in outcomes), 1)
    hits = [score for outcome in outcomes for score in outcome.hits]
    false = [score for outcome in outcomes for score in outcome.false_alarms]
    hours = stream_hours(outcomes) or 1.0
    return [(0.0, 1.0)] + [
        (sum(s >= least for s in false) / hours, 1 - sum(s >= least for s in hits) / copies)
        for least in sorted({*hits, *false}, reverse=True)
    ]


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
