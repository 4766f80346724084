"""The papers' own comparisons, replayed over one pass of frame matches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cbcdmon.engine.uniform.profile import MATCHERS, MOST_LEVELS, Profile
from cbcdmon.evaluation.calibration import Observed, replay, with_thresholds
from cbcdmon.evaluation.metrics import Outcome
from cbcdmon.library.store import Library


def variants(profile: Profile) -> dict[str, Profile]:
    """Each feature against all, the sequence matchers, and TPM's depths on the first feature."""
    found = {f"{name} alone": replace(profile, detectors=(name,)) for name in profile.detectors}
    found["fused"] = profile
    found |= {f"fused, {matcher}": replace(profile, matcher=matcher) for matcher in MATCHERS}
    del found[f"fused, {profile.matcher}"]
    if profile.matcher == "tpm":
        first = profile.detectors[0]
        for levels in range(MOST_LEVELS + 1):
            deep = replace(profile, detectors=(first,), levels=levels)
            found[f"{first}, level {levels} only"] = replace(deep, single_level=True)
            if levels:
                found[f"{first}, TPM to level {levels}"] = deep
    return found


def compare(
    library: Library, profile: Profile, cases: Sequence[Observed], tolerated: int
) -> Iterator[tuple[str, list[Outcome]]]:
    """Each variant has the thresholds that are best for it here, as TRECVID's optimal NDCR does."""
    for name, variant in variants(profile).items():
        fused = len(variant.detectors) > 1
        tuned = with_thresholds(
            library, variant, cases, tolerated=tolerated, margin=0, verify=fused
        )
        yield name, [replay(library, tuned, observed) for observed in cases]
