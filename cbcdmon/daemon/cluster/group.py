"""Membership of the consumer group.

Kafka decides who is alive and who leads. The leader's deal travels as the assignment's user data
rather than as partitions, so a rebalance revokes nothing and workers run on through it.
"""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment as Assignment
from aiokafka.coordinator.protocol import ConsumerProtocolMemberMetadata as Metadata

from cbcdmon.daemon.cluster.bus import Bus
from cbcdmon.daemon.cluster.plan import Member, deal

REJOIN_EVERY_S = 1.0


@dataclass(frozen=True)
class Share:
    """One node's part of a deal. `roster` is a digest of all the streams that were dealt."""

    epochs: dict[str, int]
    roster: str
    nodes: int
    unwatched: int
    has_namesake: bool


class Group:
    """Also the group's assignor, in the form that aiokafka calls."""

    name = "cbcdmon-1"

    def __init__(
        self,
        bus: Bus,
        member: Callable[[], Member],
        streams: Callable[[], list[str]],
        on_share: Callable[[Share], None],
    ) -> None:
        self._bus, self._member, self._streams, self._on_share = bus, member, streams, on_share
        self._dealt_roster: str | None = None

    async def attend(self) -> None:
        session_ms = int(self._bus.cluster.session_seconds * 1000)
        topics = [self._bus.topic("streams")]
        async with self._bus.consuming(
            group_id=self._bus.cluster.name,
            partition_assignment_strategy=[self],
            session_timeout_ms=session_ms,
            rebalance_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 3, 1000),
            request_timeout_ms=session_ms + 10_000,
        ) as consumer:
            consumer.subscribe(topics)
            while True:
                await consumer.getmany(timeout_ms=int(REJOIN_EVERY_S * 1000))
                if self._dealt_roster not in (None, _digest(self._streams())):
                    self._dealt_roster = None
                    consumer.subscribe(topics)  # Subscribing anew asks for a rebalance.

    def metadata(self, topics: Iterable[str]) -> Metadata:
        # The broker rebalances for a follower only if its metadata differs, hence the digest.
        said = {"member": asdict(self._member()), "roster": _digest(self._streams())}
        return Metadata(0, list(topics), json.dumps(said).encode())

    def assign(self, _cluster: Any, joined: Mapping[str, Metadata]) -> dict[str, Assignment]:
        members = {key: Member(**json.loads(m.user_data)["member"]) for key, m in joined.items()}
        streams = self._streams()
        dealt = deal(streams, members, time.time_ns() // 1_000_000)
        unwatched = len(streams) - sum(map(len, dealt.values()))
        names = Counter(member.node for member in members.values())
        assignments = {}
        for key, epochs in dealt.items():
            has_namesake = names[members[key].node] > 1
            share = Share(epochs, _digest(streams), len(members), unwatched, has_namesake)
            assignments[key] = Assignment(0, [], json.dumps(asdict(share)).encode())
        return assignments

    def on_assignment(self, assignment: Assignment) -> None:
        share = Share(**json.loads(assignment.user_data))
        self._dealt_roster = share.roster
        self._on_share(share)


def _digest(streams: list[str]) -> str:
    return hashlib.sha256(json.dumps(sorted(streams)).encode()).hexdigest()
