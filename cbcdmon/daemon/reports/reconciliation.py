"""Compares bookings with airings. A spot is called missed only if it would have been seen."""

import difflib
import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cbcdmon.daemon.reports import as_run
from cbcdmon.daemon.reports.as_run import Airing
from cbcdmon.daemon.reports.bookings import Booking
from cbcdmon.daemon.reports.coverage import blind_periods, seconds_within, streams_in
from cbcdmon.daemon.reports.pairing import pair
from cbcdmon.daemon.reports.window import Window
from cbcdmon.library.catalogue import Reference

# Two references are versions of one advert if the first of these that both have is equal.
VERSION_KEYS = ("version_of", "campaign", "product", "brand", "advertiser")
# Without such metadata, another reference is a wrong version only if it starts this punctually.
SAME_SLOT_S = 5.0
# A blind spell can hide a spot if it covers this share of it.
HIDING_SHARE = 0.5


@dataclass(frozen=True)
class Verdict:
    status: str
    booking: Booking | None
    airing: Airing | None
    note: str = ""

    @property
    def moment(self) -> float:
        spot = self.booking or self.airing
        return spot.start if spot else 0.0

    @property
    def offset_s(self) -> float | None:
        return (
            round(_offset_s(self.booking, self.airing), 3) if self.booking and self.airing else None
        )


def reconcile(
    database: sqlite3.Connection,
    bookings: Iterable[Booking],
    window: Window,
    references: Sequence[Reference],
    streams: Iterable[str],
    tolerance_s: float,
) -> Iterator[Verdict]:
    """A verdict on each booking and each unbooked airing in the window, by stream and by time."""
    library = {reference.id: reference for reference in references}
    query = "SELECT DISTINCT stream FROM detections"
    known = {*streams_in(database, Window(), streams), *(row[0] for row in database.execute(query))}
    stream_id, reference_id = _speller(known), _speller(library)
    # Bookings just outside the window take part, so that their airings do not seem unbooked.
    earliest, latest = window.start - 2 * tolerance_s, window.end + 2 * tolerance_s
    spots: dict[str, list[Booking]] = defaultdict(list)
    for spot in sorted(bookings, key=lambda booking: booking.start):
        if earliest <= spot.until and spot.start < latest:
            named = replace(
                spot, stream=stream_id(spot.stream), reference=reference_id(spot.reference)
            )
            spots[named.stream].append(named)
    for stream in [window.stream] if window.stream else sorted({*spots, *known}):
        wide = Window(
            min([window.start, *(spot.start - tolerance_s for spot in spots[stream])]),
            max([window.end, *(spot.until + tolerance_s + 1 for spot in spots[stream])]),
            stream,
        )
        channel = _Channel(database, stream, wide, library, known, tolerance_s)
        verdicts = channel.judge(spots[stream], list(as_run.airings(database, wide)))
        yield from sorted((v for v in verdicts if _is_in(v, window)), key=lambda v: v.moment)


def _is_in(verdict: Verdict, window: Window) -> bool:
    names = [spot.reference for spot in (verdict.booking, verdict.airing) if spot]
    return window.start <= verdict.moment < window.end and window.reference in (None, "", *names)


def _speller(ids: Iterable[str]) -> Callable[[str], str]:
    """Reads 'Channel 1' as channel-1, if only one id fits."""

    def key(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    alike = defaultdict(list)
    for name in ids:
        alike[key(name)].append(name)
    return lambda text: fits[0] if len(fits := alike.get(key(text), [])) == 1 else text


class _Channel:
    def __init__(
        self,
        database: sqlite3.Connection,
        stream: str,
        window: Window,
        library: Mapping[str, Reference],
        known_streams: Collection[str],
        tolerance_s: float,
    ) -> None:
        self._library, self._tolerance_s = library, tolerance_s
        self._unknown = stream not in known_streams and _not_found("stream", stream, known_streams)
        periods = blind_periods(database, stream, window.start, window.end + as_run.MARGIN_S)
        self._blind = [(period.start, period.end) for period in periods]
        self._absent: dict[str, str] = {}

    def judge(self, spots: Sequence[Booking], airings: Sequence[Airing]) -> Iterator[Verdict]:
        for fits, verdict in (
            (_is_booked_reference, _verdict_on_airing),
            (_may_be_booked_reference, _verdict_on_doubt),
            (self._is_other_version, _verdict_on_version),
        ):
            pairs = self._pair(spots, airings, fits)
            yield from (verdict(spots[spot], airings[airing]) for spot, airing in pairs.items())
            used = set(pairs.values())
            spots = [spot for place, spot in enumerate(spots) if place not in pairs]
            airings = [airing for place, airing in enumerate(airings) if place not in used]
        yield from map(self._verdict_on_absence, spots)
        yield from (Verdict("unbooked", None, airing) for airing in airings)

    def _pair(
        self,
        spots: Sequence[Booking],
        airings: Sequence[Airing],
        fits: Callable[[Booking, Airing], bool],
    ) -> dict[int, int]:
        starts = [airing.start for airing in airings]
        near: dict[int, list[tuple[float, int]]] = defaultdict(list)
        for place, spot in enumerate(spots):
            first = bisect_left(starts, spot.start - self._tolerance_s)
            for index in range(first, bisect_right(starts, spot.until + self._tolerance_s)):
                if fits(spot, airings[index]):
                    near[index].append((abs(_offset_s(spot, airings[index])), place))
        order = sorted(near, key=lambda i: (airings[i].status != as_run.COMPLETE, min(near[i])))
        return pair({index: [place for _, place in sorted(near[index])] for index in order})

    def _is_other_version(self, spot: Booking, airing: Airing) -> bool:
        if airing.reference == spot.reference or self._verdict_on_absence(spot).status != "missed":
            return False
        booked, aired = (
            {key.casefold(): value.casefold() for key, value in metadata.items()}
            for metadata in (self._library[spot.reference].metadata, airing.event["metadata"])
        )
        if spot.reference == aired.get("version_of") or airing.reference == booked.get(
            "version_of"
        ):
            return True
        for key in VERSION_KEYS:
            if key in booked and key in aired:
                return bool(booked[key] == aired[key])
        return abs(airing.start - spot.start) <= SAME_SLOT_S

    def _verdict_on_absence(self, spot: Booking) -> Verdict:
        reference = self._library.get(spot.reference)
        if self._unknown or reference is None:
            if spot.reference not in self._absent:
                self._absent[spot.reference] = _not_found(
                    "reference", spot.reference, self._library
                )
            return Verdict("unmonitored", spot, None, self._unknown or self._absent[spot.reference])
        start, end = spot.start - self._tolerance_s, spot.until + self._tolerance_s
        blind_s = seconds_within(self._blind, start, end + reference.seconds)
        note = f"not watched for {blind_s:.0f} s of its window" if blind_s >= 0.5 else ""
        policy = reference.policy
        for applies, cause in (
            (end > time.time(), "its window is not over yet"),
            (reference.added_at.timestamp() > start, "the reference was added later"),
            (
                policy.expires_at and policy.expires_at.timestamp() < end,
                "the reference had expired",
            ),
            (spot.stream in policy.licensed_streams, "licensed streams raise no alerts"),
            (blind_s >= reference.seconds * HIDING_SHARE, note),
        ):
            if applies:
                return Verdict("unmonitored", spot, None, cause)
        return Verdict("missed", spot, None, note)


def _offset_s(spot: Booking, airing: Airing) -> float:
    """How late the airing was; negative if early, and 0 within the booked window."""
    return airing.start - min(max(airing.start, spot.start), spot.until)


def _not_found(kind: str, name: str, names: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(names), 1, cutoff=0.8)
    return f"there is no such {kind}" + "".join(f"; the nearest is {other}" for other in nearest)


def _is_booked_reference(spot: Booking, airing: Airing) -> bool:
    return airing.reference == spot.reference


def _may_be_booked_reference(spot: Booking, airing: Airing) -> bool:
    return spot.reference in airing.event["alternatives"]


def _verdict_on_airing(spot: Booking, airing: Airing) -> Verdict:
    seconds = airing.event["reference_seconds"]
    seen = f"{airing.coverage * seconds:.1f} s of {seconds:.1f} s"
    if airing.status == as_run.ON_AIR:
        return Verdict("unmonitored", spot, airing, "it is still on air")
    if airing.cut_by_blindness:
        return Verdict("unmonitored", spot, airing, f"{seen} were seen; the rest was not watched")
    if airing.status in (as_run.CLIPPED, as_run.EDITED):
        return Verdict("clipped", spot, airing, f"{airing.status}: {seen} aired")
    whole = airing.status == as_run.COMPLETE
    return Verdict("aired", spot, airing, "" if whole else f"matched on {airing.status}")


def _verdict_on_doubt(spot: Booking, airing: Airing) -> Verdict:
    verdict = _verdict_on_airing(spot, airing)
    doubt = f"what aired cannot be told from {airing.reference}"
    return replace(verdict, note="; ".join(filter(None, (verdict.note, doubt))))


def _verdict_on_version(spot: Booking, airing: Airing) -> Verdict:
    return Verdict("wrong version", spot, airing, f"{airing.reference} aired instead")
