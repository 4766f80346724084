"""Gives each stretch of a stream one best explanation, and makes detections of those."""

from collections.abc import Iterator

from cbcdmon.findings import CONTENT_CHANGED, REFERENCE_FINISHED, SUPERSEDED, Finding, Track
from cbcdmon.matching.hypothesis import SHORTEST_S, Hypothesis
from cbcdmon.matching.trail import SAME_REGION

MOST_HYPOTHESES = 64
MOST_PER_REFERENCE = 8
# After its last agreement, a hypothesis waits this long for a trail that carries it on.
LINGER_S = 5.0
FINISHED_LINGER_S = 2.5
MEMORY_S = 70.0  # an ended detection still explains its stretch to late rivals
LONGEST_UNEXPLAINED_S = 5.0
EQUAL_STANDING = 1.0


def _overlap_s(weaker: Hypothesis, stronger: Hypothesis, track: Track) -> float:
    """How much of one track of the weaker hypothesis the stronger one accounts for."""
    own, other = weaker.span_s(track), stronger.span_s(track)
    apart = (
        weaker.region and stronger.region and weaker.region.overlap(stronger.region) < SAME_REGION
    )
    if apart and track == "picture":
        return 0.0
    if weaker.reference.number == stronger.reference.number:
        other = (stronger.start_s, stronger.end_s)
    if not own or not other:
        return 0.0
    # A picture is confirmed only at each scouted frame, so a living trail may trail its rival.
    lead_s = 2.5 if any(trail.alive and not trail.end.doubt_s for trail in stronger.trails) else 0
    return max(min(own[1], other[1] + lead_s) - max(own[0], other[0]), 0.0)


def _explainer(weaker: Hypothesis, stronger: list[Hypothesis]) -> Hypothesis | None:
    """The one that accounts for most of a hypothesis, if together they leave it too little."""
    shares = [0.0] * len(stronger)
    for track in weaker.reference.tracks:
        if span := weaker.span_s(track):
            overlaps = [_overlap_s(weaker, other, track) for other in stronger]
            seconds = span[1] - span[0]
            if seconds - sum(overlaps) > min(max(seconds / 2, SHORTEST_S), LONGEST_UNEXPLAINED_S):
                return None
            shares = [a + b for a, b in zip(shares, overlaps, strict=True)]
    return stronger[shares.index(max(shares))] if any(shares) else None


def _finished(hypothesis: Hypothesis) -> bool:
    live = hypothesis.reference.epoch is not None
    return not live and hypothesis.newest.reference_end_s > hypothesis.reference.seconds - 0.3


class Arbiter:
    """`numbers` yields the detections' numbers."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.open: list[Hypothesis] = []
        self._past: list[Hypothesis] = []
        self._numbers = numbers

    def admit(self, hypothesis: Hypothesis) -> None:
        """When there are too many, the weakest that was never announced makes room."""
        self.open.append(hypothesis)
        kin = [h for h in self.open if h.reference.number == hypothesis.reference.number]
        for crowd, most in ((kin, MOST_PER_REFERENCE), (self.open, MOST_HYPOTHESES)):
            if len(crowd) > most:
                weakest = min(crowd, key=lambda h: (bool(h.number), h.alive, h.standing))
                self.open.remove(hypothesis if weakest.number else weakest)

    def decide(self, now_s: float, final_reason: str | None = None) -> list[Finding]:
        """The state of every detection. With `final_reason`, they all end."""
        if not self.open:
            return []
        self._past = [h for h in self._past if h.end_s > now_s - MEMORY_S]
        self._trim()
        rivals = self._rank()
        findings = []
        for leader, explained in rivals.items():
            announced = [rival for rival in explained if rival.number]
            if announced and not leader.number:
                leader.number, announced[0].number = announced[0].number, 0
            for rival in announced:
                if rival.number:
                    findings.append(
                        rival.finding("ended", now_s, (leader.reference.id,), SUPERSEDED)
                    )
                    rival.number = 0
            if leader in self.open:
                findings += self._report(leader, explained, now_s, final_reason)
        doubts = {h for leader in rivals if leader.number for h in _equals(leader, rivals[leader])}
        self.open = [h for h in self.open if h.number or h in doubts or not self._over(h, now_s)]
        return findings

    def _trim(self) -> None:
        for later in (h for h in self.open if h.proven):
            for earlier in (h for h in self.open if h is not later):
                for trail in later.trails:
                    second: Track = "sound" if trail.track == "picture" else "picture"
                    old, new = earlier.span_s(second), later.span_s(second)
                    outvoted = bool(old and new and old[1] < new[0] + 1 < new[1])
                    for other in earlier.of(trail.track):
                        other.yield_to(trail, outvoted)

    def _rank(self) -> dict[Hypothesis, list[Hypothesis]]:
        """The best explanations, each with the hypotheses that it silences."""
        rivals: dict[Hypothesis, list[Hypothesis]] = {ended: [] for ended in self._past}
        for hypothesis in sorted(self.open, key=lambda h: -h.standing - 0.3 * bool(h.number)):
            others = [h for h in rivals if not (hypothesis.number and h in self._past)]
            if leader := _explainer(hypothesis, others):
                rivals[leader].append(hypothesis)
            elif hypothesis.number or hypothesis.proven:
                rivals[hypothesis] = []
        return rivals

    def _report(
        self, leader: Hypothesis, rivals: list[Hypothesis], now_s: float, final_reason: str | None
    ) -> list[Finding]:
        leader.remember_score()
        equal = _equals(leader, rivals)
        running = [rival for rival in rivals if rival.alive and rival.end_s > leader.end_s - 2.5]
        findings = []
        if not leader.number:
            leader.number = next(self._numbers)
            findings.append(leader.finding("started", now_s, _ids(leader, equal + running)))
        contested = any(rival.end_s > leader.end_s + 0.5 for rival in running)
        if final_reason or (self._over(leader, now_s) and not contested):
            reason = CONTENT_CHANGED
            if _finished(leader):
                reason = REFERENCE_FINISHED
            elif final_reason and leader.end_s > now_s - 1:
                reason = final_reason
            findings.append(leader.finding("ended", now_s, _ids(leader, equal), reason))
            leader.number = 0
            self.open.remove(leader)
            self._past.append(leader)
        return findings or [leader.finding("updated", now_s, _ids(leader, equal))]

    def _over(self, hypothesis: Hypothesis, now_s: float) -> bool:
        linger_s = FINISHED_LINGER_S if _finished(hypothesis) else LINGER_S
        return not hypothesis.alive and now_s > hypothesis.end_s + linger_s


def _equals(leader: Hypothesis, rivals: list[Hypothesis]) -> list[Hypothesis]:
    """The rivals that fit as well, however much of their references they cover."""
    bar = leader.standing - leader.coverage - EQUAL_STANDING - 0.01 * min(leader.standing, 60)
    return [rival for rival in rivals if rival.standing - rival.coverage >= bar]


def _ids(leader: Hypothesis, rivals: list[Hypothesis]) -> tuple[str, ...]:
    return tuple(sorted({rival.reference.id for rival in rivals} - {leader.reference.id}))
