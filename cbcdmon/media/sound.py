"""Decodes sound to one gapless mono signal, placed by its timestamps."""

from __future__ import annotations

from collections import deque
from typing import cast

import av
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.media.packets import TICKS_PER_S, TIME_BASE, Codec, Packet

RATE = 8000
# Samples are resampled in batches, since the cost is per call. Raising it delays alerts.
BATCH_S = 0.5
# Timestamps this close to the sample count agree with it. A lost AAC frame is 21 ms.
TOLERANCE_S = 0.012
# A smaller disagreement is believed only once it has lasted a few frames: it may be jitter.
CERTAIN_S = 0.1
DOUBTFUL_FRAMES = 4
# The silence that fills a long hole is handed out over several calls, to bound memory.
MAX_SILENCE = 60 * RATE

_NOTHING = np.zeros(0, np.float32)


class _Run:
    """Consecutive frames of one format, through one resampler."""

    def __init__(self, start_s: float) -> None:
        self.position = round(start_s * RATE)
        self.next_s = self.resampled_s = start_s
        self.fifo = av.AudioFifo()
        options = {"rematrix_maxval": "1"}  # Downmixing must not make a signal louder.
        self._resampler = av.AudioResampler("flt", "mono", RATE, options=options, threads=1)

    def resample(self, last: bool) -> Array:
        self.resampled_s = self.next_s
        batch = self.fifo.read()
        try:
            frames = self._resampler.resample(batch) if batch else []
            if last:
                frames += self._resampler.resample(None)
        except av.FFmpegError:  # A damaged header can describe a layout that has no downmix.
            return _NOTHING
        parts = [f.to_ndarray()[0] for f in frames if f]
        return np.nan_to_num(np.concatenate(parts), copy=False).clip(-2, 2) if parts else _NOTHING


def origin_before(first: Packet) -> int:
    """A whole second to count samples from. An engine may be started late in a connection."""
    return max(round(first.stream_s - 1), 0)


class SoundDecoder:
    """Sample n of all that is returned lies at `origin_s + n / RATE`. Holes become zeros."""

    def __init__(self, origin_s: float = 0.0) -> None:
        self.frames_decoded = 0
        self._codec: Codec | None = None
        self._context: av.AudioCodecContext | None = None
        self._run: _Run | None = None
        self._doubtful: list[tuple[float, av.AudioFrame]] = []
        self._ready: deque[tuple[int, Array]] = deque()
        self._returned = round(origin_s * RATE)

    def feed(self, packet: Packet) -> Array:
        """float32 samples, often none."""
        if packet.codec is not self._codec or self._context is None:
            self._codec, self._context = packet.codec, _open(packet.codec)
        try:
            frames = self._context.decode(packet.data)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            self.frames_decoded += 1
            self._add(frame)
        return self._take() if self._ready else _NOTHING

    def flush(self) -> Array:
        self._believe_timestamps()
        self._end_run()
        parts = [_NOTHING]
        while self._ready:
            parts.append(self._take())
        return np.concatenate(parts)

    def _add(self, frame: av.AudioFrame) -> None:
        run, pts = self._run, frame.pts
        frame.pts = None  # The FIFO would insist on timestamps that count samples from zero.
        if pts is None:
            self._write(run.next_s if run else 0.0, frame)
            return
        start_s = pts / TICKS_PER_S
        if run is None:
            self._write(start_s, frame)
            return
        expected_s = run.next_s
        for _, held in self._doubtful:
            expected_s += held.samples / held.sample_rate
        error_s = abs(start_s - expected_s)
        if error_s <= TOLERANCE_S:
            if self._doubtful:
                self._write_doubtful()
            self._write(start_s, frame)
            return
        if error_s > CERTAIN_S:
            self._believe_timestamps()
        self._doubtful.append((start_s, frame))
        if error_s > CERTAIN_S or len(self._doubtful) >= DOUBTFUL_FRAMES:
            self._believe_timestamps()

    def _believe_timestamps(self) -> None:
        if self._doubtful:
            self._end_run()
            self._write_doubtful()

    def _write_doubtful(self) -> None:
        for start_s, frame in self._doubtful:
            self._write(start_s, frame)
        self._doubtful.clear()

    def _write(self, start_s: float, frame: av.AudioFrame) -> None:
        """Continue the current run; `start_s` counts only if a new one must begin."""
        run = self._run = self._run or _Run(start_s)
        try:
            run.fifo.write(frame)
        except ValueError:  # The sample rate, format or layout has changed.
            self._end_run()
            run = self._run = _Run(start_s)
            run.fifo.write(frame)
        run.next_s += frame.samples / frame.sample_rate
        if run.next_s - run.resampled_s >= BATCH_S:
            self._resample(run, last=False)

    def _resample(self, run: _Run, last: bool) -> None:
        samples = run.resample(last)
        if len(samples):
            self._ready.append((run.position, samples))
            run.position += len(samples)

    def _end_run(self) -> None:
        if self._run is not None:
            self._resample(self._run, last=True)
            self._run = None

    def _take(self) -> Array:
        parts = [_NOTHING]
        while self._ready:
            position, samples = self._ready[0]
            hole = position - self._returned
            if hole > 0:
                parts.append(np.zeros(min(hole, MAX_SILENCE), np.float32))
                self._returned += len(parts[-1])
                if hole > MAX_SILENCE:
                    break
            parts.append(samples[max(0, -hole) :])
            self._returned += len(parts[-1])
            self._ready.popleft()
        return np.concatenate(parts)


def _open(codec: Codec) -> av.AudioCodecContext:
    context = codec.borrowed
    if context is None:
        context = cast("av.AudioCodecContext", av.CodecContext.create(codec.name, "r"))
        context.extradata, context.sample_rate = codec.extradata, codec.sample_rate
        if codec.layout:
            context.layout = codec.layout
    if not context.is_open:
        context.thread_count = 1
        context.options = {"pkt_timebase": str(TIME_BASE)}
    return context
