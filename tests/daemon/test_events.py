import json

import jsonschema
import numpy as np
import pytest

from cbcdmon import events
from tests.daemon.samples import NOON, copy, finding

SCHEMA = json.loads(events.SCHEMA_PATH.read_text())


@pytest.mark.parametrize(
    "event",
    [
        copy("started"),
        copy("updated", node="a", epoch=3),
        copy("ended", score=np.float32(0.5), score_history=((1.0, 0.5),)),
        events.interrupted_end(copy("started"), events.WORKER_DIED),
        events.copy_event(finding(), stream="file", connection="", utc=None, clock=None),
        events.gap_event("one", NOON, NOON + 2, events.OVERLOAD),
    ],
)
def test_events_follow_the_schema(event):
    jsonschema.validate(json.loads(events.to_json(event)), SCHEMA)


def test_the_schema_refuses_an_end_without_a_reason():
    with pytest.raises(jsonschema.ValidationError, match="reason"):
        jsonschema.validate(copy("started") | {"type": "copy.ended"}, SCHEMA)


def test_whoever_ends_a_detection_gives_the_end_the_same_id():
    assert events.interrupted_end(copy("started"), events.NODE_LOST)["id"] == copy("ended")["id"]


def test_ids_differ_between_events_detections_connections_and_streams():
    different = [
        copy("started"),
        copy("updated", part=(0, 10)),
        copy("updated", part=(0, 20)),
        copy(),
        copy(number=2),
        copy(connection="b"),
        copy(stream="two"),
    ]
    assert len({event["id"] for event in different}) == 7
    assert len({event["detection"] for event in different}) == 4


def test_times_are_rfc_3339_in_utc():
    event = copy(at=61.5)
    assert (event["started_at"], event["ended_at"]) == (
        "2026-05-01T12:01:01.500Z",
        "2026-05-01T12:01:31.500Z",
    )


def test_a_re_stream_of_a_live_feed_states_its_delay():
    assert copy(at=100, part=(20, 30), reference_epoch=NOON + 35)["delay_seconds"] == 45
