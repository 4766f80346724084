"""Answers why a recording did, or did not, give an alert for one reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cbcdmon.engine.floor import read_floor
from cbcdmon.engine.trace import Trace
from cbcdmon.engine.watcher import CascadeWatcher, Effort
from cbcdmon.errors import UsageError
from cbcdmon.evaluation.charts import Axis, Series, chart
from cbcdmon.findings import END_OF_FILE, Finding
from cbcdmon.library.catalogue import Policy, Reference
from cbcdmon.library.store import Library
from cbcdmon.matching.hypothesis import AGREEING_TPM, SHORTEST_S, Pyramids
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile

DETECTORS = ("orb", "dct", "peaks", "wasf")


@dataclass(frozen=True)
class Explanation:
    reference: Reference
    trace: Trace
    detections: list[Finding]  # of any reference, before policy
    stream_seconds: float
    least_score: float

    def lines(self) -> Iterator[str]:
        own = [found for found in self.detections if found.reference == self.reference.id]
        yield from self._verdict(own)
        offset_s = own[0].reference_start - own[0].stream_start if own else None
        if self.trace.hypotheses and not own:
            best = max(self.trace.hypotheses, key=lambda h: (h.proven, h.standing))
            offset_s = best.newest.alignment.reference_s(best.end_s) - best.end_s
            yield f"\nBest hypothesis: {_span(best.start_s, best.end_s)} of the stream"
            yield _scored("proof", best.proof, 1)
            yield _scored("seconds", best.end_s - best.start_s, SHORTEST_S)
            for other in self.detections:
                if other.stream_start < best.end_s and other.stream_end > best.start_s:
                    span = _span(other.stream_start, other.stream_end)
                    yield f"  {other.reference} was found at {span}, with score {other.score:.2f}"
        if self.trace.rejections and not own:
            # A lead that reached a later test came closer than any that failed on texture.
            lead = max(
                self.trace.rejections,
                key=lambda r: (r.test != "picture texture" and r.score > 0, r.score / r.threshold),
            )
            offset_s = lead.reference_s - lead.stream_s if offset_s is None else offset_s
            yield (
                f"\nBest of {len(self.trace.rejections)} rejected leads: {lead.stream_s:.2f} s of "
                f"the stream as {lead.reference_s:.2f} s of the reference"
            )
            yield _scored(lead.test, lead.score, lead.threshold)
        yield "\nDetectors (best TPM score along that offset)"
        pyramids = Pyramids(self.reference.number)
        for matches in self.trace.matches if offset_s is not None else ():
            pyramids.observe(matches, matches.stream_s + (offset_s or 0))
        for detector in DETECTORS:
            yield _scored(detector, pyramids.best.get(detector, 0), AGREEING_TPM)

    def plot(self) -> str:
        """Frame matches as SVG. A copy shows as a diagonal."""
        dots: dict[str, list[tuple[float, float]]] = {detector: [] for detector in DETECTORS}
        for matches in self.trace.matches:
            times_s = matches.reference_s[matches.reference == self.reference.number].mean(axis=1)
            inside = times_s[(times_s >= 0) & (times_s <= self.reference.seconds)]
            dots[matches.detector] += [(matches.stream_s, at_s) for at_s in inside.tolist()]
        return chart(
            [Series(detector, dots=points) for detector, points in dots.items()],
            Axis("Seconds of the stream", self.stream_seconds),
            Axis(f"Seconds of {self.reference.id}", self.reference.seconds),
        )

    def _verdict(self, own: list[Finding]) -> Iterator[str]:
        name = self.reference.id
        for found in own:
            yield (
                f"{name} was found: {_span(found.stream_start, found.stream_end)} of the stream is "
                f"{_span(found.reference_start, found.reference_end)} of the reference, by "
                f"{' and '.join(found.alterations.tracks)}, with score {found.score:.2f}."
            )
        if own and (policy := self.reference.policy) != Policy():
            rules = ", ".join(f"{key} {value}" for key, value in vars(policy).items() if value)
            yield f"Its policy can hold an alert back: {rules}."
        if own and self.least_score:
            yield f"The library holds back alerts that score under {self.least_score:g}."
        if own:
            return
        if any(hypothesis.proven for hypothesis in self.trace.hypotheses):
            yield f"{name} matched, but another reference explains that stretch at least as well."
        elif self.trace.hypotheses or self.trace.rejections:
            yield f"{name} was not found: the index led to it, but no lead passed verification."
        else:
            yield f"{name} was not found: nothing in the stream led to it in the index."


def explain(library: Library, path: Path, reference_id: str) -> Explanation:
    if library.profile != "default":
        raise UsageError(f"`explain` covers the default profile, not {library.profile}")
    if not (reference := library.get(reference_id)):
        raise UsageError(f"there is no reference {reference_id!r} in {library.path}")
    buffer, trace = PacketBuffer(), Trace(reference.number)
    watcher = CascadeWatcher(library, buffer, trace=trace)
    ended = []
    with MediaFile(path) as file:
        for packet in file.packets():
            buffer.append(packet)
            ended += [found for found in watcher.feed(packet, Effort.FULL) if found.kind == "ended"]
    ended += [found for found in watcher.finish(END_OF_FILE) if found.kind == "ended"]
    return Explanation(reference, trace, ended, buffer.newest_s, read_floor(library.settings))


def _span(start_s: float, end_s: float) -> str:
    return f"{start_s:.2f} to {end_s:.2f} s"


def _scored(name: str, score: float, threshold: float) -> str:
    return (
        f"  {name:22}{score:6.3f}  {'reaches' if score >= threshold else 'is under'} {threshold:g}"
    )
