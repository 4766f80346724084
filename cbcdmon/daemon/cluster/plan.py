"""Deals the streams among the nodes: in proportion to their room, and moving as few as possible."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Member:
    """`claims` are the streams that a node watches now, each with its epoch."""

    node: str
    capacity: int
    claims: dict[str, int]


def deal(
    streams: Sequence[str], members: Mapping[str, Member], now_ms: int
) -> dict[str, dict[str, int]]:
    """Each member's streams and their epochs. Streams beyond everyone's capacity are left out.

    A new epoch is the time, which needs no memory of dead nodes' epochs to exceed them.
    """
    claimants = {
        stream: sorted((m.claims[stream], key) for key, m in members.items() if stream in m.claims)
        for stream in streams
    }
    held: dict[str, list[str]] = {key: [] for key in members}
    # A stream that two nodes watch is given up first: its other watcher need not be interrupted.
    for stream in sorted(streams, key=lambda stream: (len(claimants[stream]), stream)):
        if claimants[stream]:
            held[claimants[stream][-1][1]].append(stream)
    quotas = _quotas(len(streams), members, held)
    shares = {
        key: {stream: members[key].claims[stream] or now_ms for stream in held[key][:quota]}
        for key, quota in quotas.items()
    }
    loose = set(streams).difference(*shares.values())
    for stream in sorted(loose, key=lambda stream: (-len(claimants[stream]), stream)):
        if with_room := [key for key in sorted(members) if len(shares[key]) < quotas[key]]:
            key = min(with_room, key=lambda key: stream not in members[key].claims)
            shares[key][stream] = max([now_ms, *(epoch + 1 for epoch, _ in claimants[stream])])
    return shares


def _quotas(
    count: int, members: Mapping[str, Member], held: Mapping[str, list[str]]
) -> dict[str, int]:
    quotas = dict.fromkeys(sorted(members), 0)

    def burden(key: str) -> tuple[float, bool]:
        return (quotas[key] + 1) / members[key].capacity, len(held[key]) <= quotas[key]

    for _ in range(min(count, sum(member.capacity for member in members.values()))):
        quotas[min(quotas, key=burden)] += 1
    return quotas
