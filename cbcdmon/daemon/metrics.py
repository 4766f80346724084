"""The daemon's Prometheus metrics. None has a reference as a label."""

import shutil
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client import disable_created_metrics as _disable_created_metrics

from cbcdmon.daemon.messages import Progress
from cbcdmon.events import Event

DELAY_BUCKETS_S = (1, 2, 3, 5, 8, 13, 21, 60)


class Metrics:
    def __init__(self, stores: dict[str, Path]) -> None:
        _disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(namespace="cbcdmon", registry=self.registry)
        gauge = partial(Gauge, namespace="cbcdmon", registry=self.registry)
        counter = partial(Counter, namespace="cbcdmon", registry=self.registry)
        stream = ["stream"]

        self.up = gauge("stream_up", "1 while frames are being decoded.", stream)
        self.lag = gauge("stream_lag_seconds", "How long packets wait to be examined.", stream)
        self.effort = gauge("stream_effort", "2: full, 1: reduced, 0: skipping.", stream)
        self.backlog = gauge("stream_backlog_bytes", "Packets waiting to be examined.", stream)
        self.reconnects = counter("stream_reconnects", "Connection attempts but the first.", stream)
        self.frames = counter("stream_decoded_frames", "Picture and sound frames decoded.", stream)
        self.skipped = counter("stream_skipped_seconds", "Media skipped under overload.", stream)
        self.reduced = counter("stream_reduced_seconds", "Media given reduced effort.", stream)
        self.detections = counter("detections", "Detections started.", stream)
        self.delay = Histogram(
            "cbcdmon_detection_delay_seconds",
            "Stream time from the start of a copy to its alert.",
            buckets=DELAY_BUCKETS_S,
            registry=self.registry,
        )
        self.outbox = gauge("outbox_events", "Events journaled but not yet delivered.")
        self.outbox_age = gauge("outbox_oldest_age_seconds", "The age of the oldest of them.")
        self.unjournaled = gauge("events_unjournaled", "Events in memory: the disk is full.")
        self.dropped = counter("events_dropped", "Events lost because that memory was full too.")
        self.references = gauge("library_references", "References in the library.")
        self.reload_success = gauge("config_reload_success", "0 if the last reload was refused.")
        self.reload_success.set(1)
        free = gauge("disk_free_bytes", "Free space where a store lies.", ["store"])
        size = gauge("disk_size_bytes", "The size of that file system.", ["store"])
        for store, path in stores.items():
            free.labels(store).set_function(partial(_disk, path, "free"))
            size.labels(store).set_function(partial(_disk, path, "total"))

    def forget(self, stream: str) -> None:
        gauges = (self.up, self.lag, self.effort, self.backlog)
        counters = (self.reconnects, self.frames, self.skipped, self.reduced, self.detections)
        for family in (*gauges, *counters):
            family.remove(stream)


class StreamMetrics:
    """Creates all of a stream's series at zero, so that the first increase can be seen."""

    def __init__(self, metrics: Metrics, stream: str) -> None:
        self.up = metrics.up.labels(stream)
        self.lag = metrics.lag.labels(stream)
        self.reconnects = metrics.reconnects.labels(stream)
        self._effort = metrics.effort.labels(stream)
        self._effort.set(2)
        self._backlog = metrics.backlog.labels(stream)
        self._frames = metrics.frames.labels(stream)
        self._skipped = metrics.skipped.labels(stream)
        self._reduced = metrics.reduced.labels(stream)
        self._detections = metrics.detections.labels(stream)
        self._delay = metrics.delay

    def observe(self, progress: Progress) -> None:
        self._effort.set(progress.effort)
        self._backlog.set(progress.backlog_bytes)
        self._frames.inc(progress.frames_decoded)
        self._skipped.inc(progress.skipped_s)
        self._reduced.inc(progress.reduced_s)

    def count(self, event: Event) -> None:
        if event["type"] == "copy.started":
            self._detections.inc()
            self._delay.observe(event["stream_time"] - event["stream_start"])


def _disk(path: Path, field: str) -> float:
    try:
        return float(getattr(shutil.disk_usage(path), field))
    except OSError:
        return float("nan")
