"""Pairs bookings with airings one to one, so that no airing pays for two spots."""

from collections import deque
from collections.abc import Mapping, Sequence


def pair(choices: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """A maximum matching, as {booking: airing}, from each airing's bookings, best first.

    Airings are placed in the order given, and one that is placed is moved but never dropped
    (augmenting paths), so the earlier ones win where there are too few bookings.
    """
    taken: dict[int, int] = {}
    placed: dict[int, int] = {}
    # Bookings from which no free one can be reached. Later airings need not look there again.
    exhausted: set[int] = set()
    for airing in choices:
        reached_from: dict[int, int] = {}
        queue, free = deque([airing]), None
        while queue and free is None:
            current = queue.popleft()
            for booking in choices[current]:
                if booking not in reached_from and booking not in exhausted:
                    reached_from[booking] = current
                    if booking not in taken:
                        free = booking
                        break
                    queue.append(taken[booking])
        if free is None:
            exhausted.update(reached_from)
        while free is not None:
            mover = reached_from[free]
            taken[free] = mover
            vacated, placed[mover] = placed.get(mover), free
            free = vacated
    return taken
