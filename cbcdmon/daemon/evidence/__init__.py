"""Proof of each detection: paired stills and a clip, hashed, under a disk cap."""

from cbcdmon.daemon.evidence.keeper import EvidenceKeeper, EvidenceLimits, recover
from cbcdmon.daemon.evidence.store import prune
from cbcdmon.daemon.evidence.wall import WallPicture

__all__ = ["EvidenceKeeper", "EvidenceLimits", "WallPicture", "prune", "recover"]
