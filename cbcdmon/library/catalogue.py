"""What the library knows about a reference, apart from its fingerprints."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cbcdmon.errors import InputError
from cbcdmon.findings import Track

MAX_ID_BYTES = 255
MAX_METADATA_BYTES = 16_384
MAX_POLICY_ITEMS = 1_000


@dataclass(frozen=True)
class Policy:
    """When a copy is not worth an alert. `excluded` holds ranges of reference seconds."""

    min_seconds: float = 0.0
    excluded: tuple[tuple[float, float], ...] = ()
    expires_at: datetime | None = None
    licensed_streams: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.min_seconds < math.inf:
            raise InputError(f"the minimum duration must be 0 or more, not {self.min_seconds}")
        if max(len(self.excluded), len(self.licensed_streams)) > MAX_POLICY_ITEMS:
            raise InputError(f"a policy holds at most {MAX_POLICY_ITEMS} ranges or streams")
        for start_s, end_s in self.excluded:
            if not 0 <= start_s < end_s < math.inf:
                raise InputError(f"the excluded range {start_s:g}-{end_s:g} must run forward")
        if self.expires_at and not self.expires_at.tzinfo:
            raise InputError("the expiry needs a time zone")

    def included_s(self, start_s: float, end_s: float) -> float:
        """How much of this stretch of the reference lies outside the excluded ranges."""
        total = 0.0
        for low, high in sorted(self.excluded):
            total += max(min(low, end_s) - start_s, 0)
            start_s = max(start_s, high)
        return total + max(end_s - start_s, 0)


@dataclass(frozen=True)
class Reference:
    """`number` is what the index stores; it is never used twice.

    A live feed has an `epoch`, the Unix time of its second 0, and is kept from `from_s` on.
    """

    id: str
    number: int
    seconds: float
    digest: str
    has_picture: bool
    has_sound: bool
    aspect: float
    added_at: datetime
    metadata: Mapping[str, str] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    epoch: float | None = None
    from_s: float = 0.0

    @property
    def tracks(self) -> tuple[Track, ...]:
        present: dict[Track, bool] = {"picture": self.has_picture, "sound": self.has_sound}
        return tuple(track for track, there in present.items() if there)

    def to_json(self) -> str:
        fields = vars(self) | {"metadata": dict(self.metadata), "policy": vars(self.policy)}
        return json.dumps(fields, default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: bytes) -> "Reference":
        fields = json.loads(text)
        policy = fields["policy"]
        fields["added_at"] = datetime.fromisoformat(fields["added_at"])
        fields["policy"] = Policy(
            policy["min_seconds"],
            tuple(map(tuple, policy["excluded"])),
            policy["expires_at"] and datetime.fromisoformat(policy["expires_at"]),
            tuple(policy["licensed_streams"]),
        )
        return cls(**fields)


def check_id(reference_id: str) -> None:
    if not reference_id.strip() or not reference_id.isprintable():
        raise InputError(f"the id {reference_id!r} must be printable text, and not blank")
    if len(reference_id.encode()) > MAX_ID_BYTES:
        raise InputError(f"the id {reference_id[:40]!r}... is longer than {MAX_ID_BYTES} bytes")


def check_metadata(metadata: Mapping[str, str]) -> None:
    try:
        size = sum(len(f"{key}{text}".encode()) + 6 for key, text in metadata.items())
    except UnicodeEncodeError:
        raise InputError("the metadata is not valid UTF-8 text") from None
    if size > MAX_METADATA_BYTES:
        raise InputError(f"the metadata takes {size} bytes, and the limit is {MAX_METADATA_BYTES}")
