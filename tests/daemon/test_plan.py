from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.daemon.cluster.plan import Member, deal

STREAMS = list("abcdef")


def test_a_joining_node_takes_only_its_part_and_the_rest_keep_their_epochs():
    members = {
        "x": Member("x", 9, dict.fromkeys("abc", 5)),
        "y": Member("y", 9, dict.fromkeys("def", 5)),
        "z": Member("z", 9, {}),
    }
    assert deal(STREAMS, members, 100) == {
        "x": {"a": 5, "b": 5},
        "y": {"d": 5, "e": 5},
        "z": {"c": 100, "f": 100},
    }


def test_the_later_epoch_wins_and_a_returning_node_keeps_what_it_can():
    members = {
        "back": Member("back", 9, {"a": 1}),
        "heir": Member("heir", 9, {"a": 500, "b": 1}),
    }
    assert deal(["a", "b"], members, 100) == {"back": {"a": 501}, "heir": {"b": 1}}


def test_nodes_share_by_capacity_and_never_exceed_it():
    members = {"big": Member("big", 4, {}), "small": Member("small", 2, {})}
    assert [len(share) for share in deal(STREAMS[:3], members, 1).values()] == [2, 1]
    assert [len(share) for share in deal([*STREAMS, "g"], members, 1).values()] == [4, 2]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 40), st.lists(st.sets(st.sampled_from("vwxyz"), min_size=1), max_size=6))
def test_any_comings_and_goings_leave_one_owner_each_and_move_the_fewest(count, memberships):
    streams, shares = [f"s{number}" for number in range(count)], {}
    for now_ms, nodes in enumerate(memberships, 1):
        before = {node: shares.get(node, {}) for node in nodes}
        shares = deal(streams, {node: Member(node, 50, before[node]) for node in nodes}, now_ms)
        assert sorted(stream for share in shares.values() for stream in share) == sorted(streams)
        sizes = [len(share) for share in shares.values()]
        assert max(sizes) - min(sizes) <= 1
        base, extra = divmod(count, len(nodes))
        held = [len(share) for share in before.values()]
        can_stay = sum(min(n, base) for n in held) + min(extra, sum(n > base for n in held))
        stayed = sum(len(shares[node].items() & before[node].items()) for node in nodes)
        assert stayed == can_stay
