"""The JSON objects that users receive, the same on stdout, Kafka and the API.

Ids are derived, never drawn at random, so that whoever ends a detection (its own worker, a
restarted daemon or another node) gives the end the same id and consumers see it once.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from cbcdmon.findings import Alterations, Finding

SCHEMA = 1
SCHEMA_PATH = Path(__file__).with_name("event.schema.json")

Event = dict[str, Any]

# Why a detection ended, or a period was not examined, when the cause lies outside the engine.
STREAM_LOST = "stream_lost"
STREAM_REMOVED = "stream_removed"
WORKER_DIED = "worker_died"
DAEMON_DIED = "daemon_died"
SHUTDOWN = "shutdown"
OVERLOAD = "overload"
MOVED = "moved"
NODE_LOST = "node_lost"
RECONFIGURED = "reconfigured"
NO_DATA = "no_data"
FAILURES = frozenset({STREAM_LOST, WORKER_DIED})
INTERRUPTIONS = FAILURES | {STREAM_REMOVED, RECONFIGURED, DAEMON_DIED, SHUTDOWN, MOVED, NODE_LOST}


def format_time(moment: datetime) -> str:
    """RFC 3339 in UTC. The width is fixed, so the text sorts as the time does."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_unix(unix_s: float) -> str:
    return format_time(datetime.fromtimestamp(unix_s, UTC))


def to_unix(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def to_json(event: Mapping[str, Any]) -> str:
    return json.dumps(event, separators=(",", ":"))


def detection_id(stream: str, connection: str, number: int) -> str:
    """Twenty hexadecimal digits, safe in a URL or a file name."""
    return _digest(stream, connection, number)


def copy_event(
    finding: Finding,
    *,
    stream: str,
    connection: str,
    utc: Callable[[float], datetime] | None,
    clock: str | None,
) -> Event:
    """`connection` tells one engine's run from every other; `utc` maps its seconds to UTC."""
    detection = detection_id(stream, connection, finding.number)
    event_id = f"{detection}-{finding.kind}"
    if finding.kind == "updated":
        event_id += "-" + _digest(finding.stream_time, finding.stream_end, finding.reference)[:8]
    event = _envelope(event_id, f"copy.{finding.kind}", stream) | {
        "airing": detection,
        "detection": detection,
        "reference": finding.reference,
        "metadata": dict(finding.metadata),
        "stream_start": _rounded(finding.stream_start),
        "stream_end": _rounded(finding.stream_end),
        "stream_time": _rounded(finding.stream_time),
        "started_at": format_time(utc(finding.stream_start)) if utc else None,
        "ended_at": format_time(utc(finding.stream_end)) if utc else None,
        "clock": clock if utc else None,
        "reference_start": _rounded(finding.reference_start),
        "reference_end": _rounded(finding.reference_end),
        "reference_seconds": _rounded(finding.reference_seconds),
        "reference_tracks": list(finding.reference_tracks),
        "coverage": _rounded(finding.coverage),
        "score": _rounded(finding.score),
        "detectors": {name: _rounded(score) for name, score in finding.detectors.items()},
        "alterations": _alterations(finding.alterations),
        "alternatives": list(finding.alternatives),
        "evidence": None,
    }
    if finding.reference_epoch is not None and utc:
        aired_s = utc(finding.stream_end).timestamp()
        event["delay_seconds"] = _rounded(aired_s - finding.reference_epoch - finding.reference_end)
    if finding.kind == "ended":
        event["reason"] = finding.reason
        event["score_history"] = [[_rounded(s), _rounded(v)] for s, v in finding.score_history]
    return event


def interrupted_end(last: Event, reason: str) -> Event:
    """The `copy.ended` of a detection whose engine is gone, from the last event that it gave."""
    envelope = _envelope(f"{last['detection']}-ended", "copy.ended", last["stream"])
    return last | envelope | {"reason": reason, "score_history": []}


def stream_event(
    kind: Literal["up", "down", "gap"], *, stream: str, key: str, **fields: Any
) -> Event:
    """`key` tells this event from the stream's others of its kind, such as a connection's id."""
    return _envelope(f"{_digest(stream, key)}-{kind}", f"stream.{kind}", stream) | fields


def gap_event(stream: str, start_unix_s: float, end_unix_s: float, reason: str) -> Event:
    started_at, ended_at = format_unix(start_unix_s), format_unix(end_unix_s)
    return stream_event(
        "gap",
        stream=stream,
        key=f"{started_at}/{ended_at}",
        started_at=started_at,
        ended_at=ended_at,
        seconds=_rounded(end_unix_s - start_unix_s),
        reason=reason,
    )


def _envelope(event_id: str, event_type: str, stream: str) -> Event:
    return {
        "schema": SCHEMA,
        "id": event_id,
        "type": event_type,
        "stream": stream,
        "emitted_at": format_time(datetime.now(UTC)),
    }


def _alterations(measured: Alterations) -> dict[str, Any]:
    region = measured.region and {k: _rounded(v) for k, v in asdict(measured.region).items()}
    return {
        "speed": _rounded(measured.speed),
        "mirrored": None if measured.mirrored is None else bool(measured.mirrored),
        "region": region,
        "tracks": list(measured.tracks),
    }


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


def _rounded(value: float) -> float:
    return round(float(value), 3)
