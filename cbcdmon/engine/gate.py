"""Applies each reference's policy to findings, and thins out their updates."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from cbcdmon.findings import Finding
from cbcdmon.library.catalogue import Policy

UPDATE_EVERY_S = 10.0
# Where ranges are excluded, a copy must show this much of the rest.
LEAST_INCLUDED_S = 1.0


class Gate:
    """Works after arbitration, so that a licensed copy cannot be pinned on a lookalike version."""

    def __init__(
        self,
        stream_id: str,
        policy_of: Callable[[str], Policy | None],
        now: Callable[[float], datetime | None],
        least_score: float,
    ) -> None:
        self._least_score = least_score
        self._stream_id, self._policy_of, self._now = stream_id, policy_of, now
        self._sent: dict[int, Finding] = {}

    def filter(self, findings: list[Finding]) -> list[Finding]:
        passed = []
        for finding in findings:
            last = self._sent.get(finding.number)
            if last is None:
                if finding.score < self._least_score or not self._allows(finding):
                    continue
                last = replace(finding, kind="started", reason=None, score_history=())
                self._sent[finding.number] = last
                passed.append(last)
            if finding.kind == "ended":
                del self._sent[finding.number]
                passed.append(finding)
            elif finding.reference != last.reference or (
                finding.stream_time >= last.stream_time + UPDATE_EVERY_S
                and finding.stream_end > last.stream_end
            ):
                self._sent[finding.number] = finding
                passed.append(finding)
        return passed

    def _allows(self, finding: Finding) -> bool:
        """While versions are in doubt, the policy of each one must allow an alert."""
        doubtful = finding.alternatives if finding.kind != "ended" else ()
        return all(self._reportable(finding, name) for name in (finding.reference, *doubtful))

    def _reportable(self, finding: Finding, reference_id: str) -> bool:
        policy = self._policy_of(reference_id)
        if policy is None:  # removed, and its licences with it
            return reference_id != finding.reference
        if self._stream_id in policy.licensed_streams:
            return False
        aired_at = self._now(finding.stream_start) if policy.expires_at else None
        if policy.expires_at and aired_at and aired_at >= policy.expires_at:
            return False
        included_s = policy.included_s(finding.reference_start, finding.reference_end)
        return included_s >= max(policy.min_seconds, LEAST_INCLUDED_S if policy.excluded else 0)
