import random

import pytest

from cbcdmon.media.clock import StreamClock

START = 2_000_000_000.0


class Simulation:
    """A reader that takes `work(stream_s)` over a packet that is there at `arrival(stream_s)`."""

    def __init__(self, seconds, arrival, work=lambda _: 0.001, burst_s=0.0, step_s=0.2):
        self.now = START
        self.clock = StreamClock(lambda: self.now)
        self.clock.burst_s = burst_s
        self.said, self.lags_s = {}, []
        for number in range(round(seconds / step_s)):
            stream_s = number * step_s
            waited_s = max(0.0, START + arrival(stream_s) - self.now)
            self.now += waited_s
            self.clock.arrive(stream_s, waited_s)
            self.said[stream_s] = self.aired(stream_s)
            self.lags_s.append(self.clock.lag_s())
            self.now += work(stream_s)

    def aired(self, stream_s):
        return self.clock.utc(stream_s).timestamp() - START

    def worst_error_s(self, truth, from_s=0.0):
        """Both as stated at the time, and in hindsight."""
        said = [(s, at) for s, at in self.said.items() if s >= from_s]
        said += [(s, self.aired(s)) for s, _ in said[::37]]
        return max(abs(at - truth(stream_s)) for stream_s, at in said)


@pytest.mark.parametrize("ppm", [-300, 0, 300])
def test_jitter_and_drift_over_hours_leave_little_error(ppm):
    chance = random.Random(1)

    def truth(stream_s):
        return stream_s * (1 + ppm / 1e6)

    simulation = Simulation(4 * 3600, lambda s: truth(s) + chance.expovariate(10), step_s=0.5)
    assert simulation.worst_error_s(truth, from_s=5) < 0.1


def test_bursts_leave_the_times_alone():
    simulation = Simulation(300, lambda s: -(-s // 3) * 3)
    assert simulation.worst_error_s(lambda s: s) < 0.25


def test_a_burst_on_connecting_is_dated_in_the_past():
    simulation = Simulation(60, lambda s: max(0, s - 8))
    assert simulation.aired(1) == pytest.approx(-7, abs=0.05)
    assert simulation.worst_error_s(lambda s: s - 8, from_s=8.2) < 0.05


@pytest.mark.parametrize(
    "work",
    [lambda s: 30 if s == 20 else 0.01, lambda s: 0.3 if s < 50 else 0.2 if s < 200 else 0.01],
    ids=["one stall", "a lasting backlog"],
)
def test_slow_processing_is_lag_and_does_not_move_the_times(work):
    simulation = Simulation(300, lambda s: s, work)
    assert simulation.worst_error_s(lambda s: s) < 0.15
    assert max(simulation.lags_s) > 24
    assert simulation.lags_s[-1] < 0.01


def test_a_source_that_pauses_and_stays_late_is_followed():
    simulation = Simulation(120, lambda s: s + 3 * (s >= 50))
    assert [simulation.aired(s) for s in (49, 51, 119)] == pytest.approx([49, 54, 122], abs=0.05)
    assert simulation.lags_s[-1] < 0.05


def test_whole_segments_are_no_lag():
    simulation = Simulation(300, lambda s: (s // 10 + 1) * 10, burst_s=10)
    assert max(simulation.lags_s) < 0.1
    assert simulation.worst_error_s(lambda s: s, from_s=10) < 0.3
