"""Events as a worker would send them, with times that are easy to work with."""

from datetime import UTC, datetime

from cbcdmon.events import Event, copy_event
from cbcdmon.findings import Alterations, Finding, Region

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC).timestamp()


def finding(kind="ended", at=0.0, part=(0.0, 30.0), length=30.0, **changes) -> Finding:
    """`part` of a reference of this `length` aired from the stream second `at`."""
    end_s = at + part[1] - part[0]
    fields = {
        "kind": kind,
        "number": 1,
        "reference": "advert",
        "metadata": {"brand": "Café"},
        "stream_start": at,
        "stream_end": end_s,
        "stream_time": end_s,
        "reference_start": part[0],
        "reference_end": part[1],
        "reference_seconds": length,
        "coverage": (part[1] - part[0]) / length,
        "score": 0.9,
        "detectors": {"orb": 0.8},
        "alterations": Alterations(1.0, False, Region(0, 0, 1, 1), ("picture",)),
        "reason": "reference_finished" if kind == "ended" else None,
    }
    return Finding(**fields | changes)


def copy(*arguments, stream="one", connection="a", node=None, epoch=None, **changes) -> Event:
    """Stream second 0 is noon."""
    event = copy_event(
        finding(*arguments, **changes),
        stream=stream,
        connection=connection,
        utc=lambda stream_s: datetime.fromtimestamp(NOON + stream_s, UTC),
        clock="arrival",
    )
    return event | ({"node": node, "epoch": epoch} if node else {})
