import av
import numpy as np
import pytest

from cbcdmon.media.packets import TICKS_PER_S, TIME_BASE, Codec, Packet
from cbcdmon.media.sound import MAX_SILENCE, RATE, SoundDecoder

STEREO = Codec("pcm_f32le", sample_rate=48000, layout="stereo")


def level(value, stream_s):
    """20 ms of a constant signal."""
    data = av.Packet(np.full(2 * 960, value, np.float32).tobytes())
    data.pts, data.time_base = round(stream_s * TICKS_PER_S), TIME_BASE
    return Packet("sound", stream_s, 0.02, True, data, STEREO)


def decode(packets):
    decoder = SoundDecoder()
    return np.concatenate([*map(decoder.feed, packets), decoder.flush()])


def at(sound, *times_s):
    return [round(float(sound[round(time_s * RATE)]), 2) for time_s in times_s]


def test_one_lost_frame_becomes_silence_of_its_length():
    sound = decode(level(0.5 if n < 50 else 0.25, n / 50) for n in range(100) if n != 50)
    assert len(sound) == 2 * RATE
    assert at(sound, 0.99, 1.01, 1.03) == [0.5, 0, 0.25]


def test_sound_before_zero_and_overlaps_are_dropped():
    first = [level(0.5, n / 50) for n in range(-10, 50)]
    sound = decode(first + [level(0.25, n / 50) for n in range(40, 100)])
    assert len(sound) == 2 * RATE
    assert at(sound, 0.01, 0.99, 1.01) == [0.5, 0.5, 0.25]


def test_jittery_timestamps_do_not_chop_the_sound():
    sound = decode(level(0.5, n / 50 + (0, 0.018, -0.015, 0.005)[n % 4]) for n in range(100))
    assert sound[50:-50] == pytest.approx(np.full(2 * RATE - 100, 0.5), abs=0.001)


def test_a_long_silence_comes_in_bounded_pieces():
    decoder = SoundDecoder()
    parts = [decoder.feed(level(0.5, 600 + n / 50)) for n in range(50)]
    assert max(map(len, parts)) <= MAX_SILENCE + RATE
    assert at(np.concatenate(parts), 599.99, 600.01) == [0, 0.5]


def test_samples_that_are_not_numbers_do_not_get_through():
    assert np.isfinite(decode(level(np.nan if n % 2 else np.inf, n / 50) for n in range(40))).all()
