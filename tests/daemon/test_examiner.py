"""Overload, on a simulated clock: a task that costs more than real time to run."""

import threading
from types import SimpleNamespace

import pytest

from cbcdmon.daemon import backlog
from cbcdmon.daemon.backlog import Backlog, Load
from cbcdmon.daemon.examiner import Examiner
from cbcdmon.engine.engine import Effort
from cbcdmon.events import to_unix
from cbcdmon.media.clock import StreamClock
from tests.support.waiting import wait_for

STEP_S = 0.1


def packet(stream_s, track="picture", size=1000):
    data = SimpleNamespace(size=size)
    return SimpleNamespace(track=track, stream_s=stream_s, duration_s=STEP_S, data=data)


class Simulation:
    """Stream second 0 is Unix time 0. `costs` are seconds of work per second of media."""

    def __init__(self, full, reduced):
        self.costs = {Effort.FULL: full, Effort.REDUCED: reduced, Effort.NONE: 0.001}
        self.now_s, self.frames_decoded, self.worst_lag_s = 0.0, 1, 0.0
        self.efforts, self.sent = {}, []
        clock = StreamClock(lambda: self.now_s)
        clock.arrive(0, 0)
        self.examiner = Examiner("one", self, clock, self.sent.append)

    def feed(self, packet, effort):
        self.now_s += self.costs[effort] * STEP_S
        self.efforts[packet.stream_s] = effort
        return []

    def finish(self, reason):
        return []

    def play(self, start_s, end_s, segment_s=STEP_S):
        """Packets arrive a segment at a time, once the segment is complete."""
        for step in range(round(start_s / STEP_S), round(end_s / STEP_S)):
            stream_s = step * STEP_S
            arrived_s = ((stream_s + 1e-6) // segment_s + 1) * segment_s
            self.now_s = max(self.now_s, arrived_s)
            newest_s = (self.now_s + 1e-6) // segment_s * segment_s
            load = Load(self.now_s - arrived_s, newest_s - stream_s, 0.1)
            self.worst_lag_s = max(self.worst_lag_s, load.lag_s)
            self.examiner.feed(packet(stream_s), load, self.now_s)

    def gaps(self):
        self.examiner.finish("shutdown")
        found = [message.event for message in self.sent]
        return [(to_unix(g["started_at"]), to_unix(g["ended_at"]), g["reason"]) for g in found]


@pytest.mark.parametrize("segment_s", [STEP_S, 10])
def test_a_task_that_keeps_up_gets_full_effort_also_in_bursts(segment_s):
    run = Simulation(full=0.25, reduced=0.1)
    run.play(0, 120, segment_s)
    assert set(run.efforts.values()) == {Effort.FULL}


def test_optional_work_goes_first_and_nothing_is_skipped_if_that_is_enough():
    run = Simulation(full=1.5, reduced=0.7)
    run.play(0, 300)
    assert set(run.efforts.values()) == {Effort.FULL, Effort.REDUCED}
    assert run.gaps() == []
    assert run.examiner.progress(0).reduced_s > 100


def test_what_is_skipped_is_exactly_what_is_reported_and_the_lag_stays_bounded():
    run = Simulation(full=3, reduced=2)
    run.play(0, 300)
    assert run.worst_lag_s < backlog.SKIP_LAG_S + 1
    run.costs[Effort.FULL] = run.costs[Effort.REDUCED] = 0.1
    run.play(300, 340)
    gaps = run.gaps()
    skipped = {at for at, effort in run.efforts.items() if effort is Effort.NONE}
    reported = {at for at in run.efforts if any(a < at + STEP_S / 2 < b for a, b, _ in gaps)}
    assert reported == skipped
    assert {reason for _, _, reason in gaps} == {"overload"}
    assert run.examiner.progress(0).skipped_s == pytest.approx(len(skipped) * STEP_S)
    assert run.efforts[max(run.efforts)] is Effort.FULL


def test_a_recording_served_at_full_speed_is_never_skipped():
    governor = backlog.Governor()
    assert governor.effort(Load(lag_s=20, queued_s=200, fullness=1), 100) is Effort.FULL


def test_a_hole_in_the_media_is_a_gap():
    run = Simulation(full=0.1, reduced=0.1)
    run.play(0, 10)
    run.play(11, 20)
    run.play(24, 30)
    assert run.gaps() == [(pytest.approx(20, abs=0.01), pytest.approx(24, abs=0.01), "no_data")]


def test_a_track_that_stops_while_the_other_plays_is_noticed():
    run = Simulation(full=0.1, reduced=0.1)
    run.examiner.feed(packet(0, "sound"), Load(0, 0, 0), 0)
    run.play(0, 50)
    assert run.examiner.starved_track(60) is None
    run.play(50, 70)
    assert run.examiner.starved_track(60) == "sound"


def test_a_full_backlog_makes_the_reader_wait():
    queue, size = Backlog(), backlog.MAX_BYTES // 4
    reader = threading.Thread(target=lambda: [queue.put(packet(n, size=size)) for n in range(20)])
    reader.start()
    wait_for(lambda: queue.bytes >= backlog.MAX_BYTES, "the backlog to fill")
    for number in range(20):
        assert queue.bytes <= backlog.MAX_BYTES
        assert wait_for(queue.take, "a packet")[0].stream_s == number
    reader.join()
