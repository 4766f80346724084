"""TRECVID's 7 sound transformations, on a whole recording's samples."""

import io
import itertools
from collections.abc import Callable, Sequence

import av
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import SAMPLE_RATE

# (samples, as many samples of speech) -> samples
Step = Callable[[Array, Array], Array]

_LEVEL_BLOCK = SAMPLE_RATE // 50
_CROSSOVERS_HZ = (0, 200, 800, 2400, SAMPLE_RATE)


def _rms(samples: Array) -> float:
    return float(np.sqrt(np.mean(samples**2))) + 1e-9


def _band(samples: Array, low_hz: float, high_hz: float) -> Array:
    """Fourth-order slopes with no delay. Neighbouring bands add up to their whole."""
    hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    low, high = (1 / (1 + (hz / edge) ** 4) if edge else 0 for edge in (low_hz, high_hz))
    return np.fft.irfft(np.fft.rfft(samples) * (high - low), len(samples))


def mp3(samples: Array, _: Array) -> Array:
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", rate=SAMPLE_RATE, layout="mono")
        stream.bit_rate = 32000
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    file.seek(0)
    with av.open(file, "r", format="mp3") as container:
        decoded = np.concatenate([part.to_ndarray()[0] for part in container.decode(audio=0)])
    return np.resize(decoded, len(samples))


def compand(samples: Array, _: Array) -> Array:
    """Compression of 5 to 1 above 12 dB under the mean level, which is then restored."""
    starts = np.arange(0, len(samples), _LEVEL_BLOCK)
    power = np.add.reduceat(samples**2, starts) / _LEVEL_BLOCK
    level = np.sqrt(np.convolve(power, 0.3 * 0.7 ** np.arange(12))[: len(power)])
    gain = np.maximum(level / (_rms(samples) / 4), 1) ** -0.8
    squeezed: Array = samples * np.interp(np.arange(len(samples)), starts, gain)
    return squeezed * (_rms(samples) / _rms(squeezed))


def multiband(samples: Array, speech: Array) -> Array:
    bands = (_band(samples, *edges) for edges in itertools.pairwise(_CROSSOVERS_HZ))
    return np.asarray(sum(compand(band, speech) for band in bands))


def narrow_band(samples: Array, _: Array) -> Array:
    return _band(samples, 500, 3000)


def voice_over(samples: Array, speech: Array) -> Array:
    """At the programme's own level."""
    mixed: Array = 0.7 * (samples + speech * (_rms(samples) / _rms(speech)))
    return mixed


SOUND: dict[str, Sequence[Step]] = {
    "A1": (),
    "A2": (mp3,),
    "A3": (mp3, multiband),
    "A4": (narrow_band, compand),
    "A5": (voice_over,),
    "A6": (voice_over, multiband),
    "A7": (narrow_band, voice_over, compand),
}


def alter_sound(name: str, samples: Array, speech: Array) -> Array:
    for step in SOUND[name]:
        samples = step(samples, np.resize(speech, len(samples)))
    return samples.astype(np.float32)
