"""The process behind one connection to one stream.

A blocked read cannot be cancelled, so a thread of its own does the reading and the process ends by
killing itself. Reconnecting means a new process, which leaves nothing to leak.
"""

import ctypes
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback

from cbcdmon import events
from cbcdmon.daemon.backlog import Backlog
from cbcdmon.daemon.examiner import Examiner
from cbcdmon.daemon.logs import Redactor, configure_logging
from cbcdmon.daemon.messages import HEARTBEAT_S, Down, Job, Message, Up, encode
from cbcdmon.daemon.tasks import make_task
from cbcdmon.errors import CbcdmonError
from cbcdmon.media.live import LiveSource, SourceError

# Packets are examined in batches. Raising this saves wake-ups and delays alerts by as much.
BATCH_S = 0.1
# The supervisor kills a hung worker well before this. The alarm is for when it is dead too.
ALARM_S = 300
# glibc keeps freed memory unless it is asked, and confirming a copy frees tens of megabytes.
TRIM_EVERY_S = 5.0
_LIBC = ctypes.CDLL(None)


def main(job: Job, supervisor: socket.socket) -> None:
    os.setsid()  # A Ctrl-C in the terminal is for the supervisor alone.
    os.dup2(2, 1)  # Standard output belongs to events.
    sys.setswitchinterval(0.001)  # The reader must get its turn beside a busy engine.
    configure_logging("warning", Redactor())
    supervisor.setblocking(True)
    try:
        supervisor.sendall(encode(_work(job, supervisor)))
    finally:
        signal.raise_signal(signal.SIGKILL)


def _work(job: Job, supervisor: socket.socket) -> Down:
    try:
        return _Connection(job, supervisor).run()
    except CbcdmonError as error:
        return Down(events.WORKER_DIED, str(error))
    except Exception:
        return Down(events.WORKER_DIED, traceback.format_exc())


class _Reader(threading.Thread):
    def __init__(self, job: Job) -> None:
        super().__init__(daemon=True)
        self._job = job
        self.backlog = Backlog()
        self.source: LiveSource | None = None
        self.failure: Down | None = None

    def run(self) -> None:
        try:
            with LiveSource(self._job.url, self._job.options) as source:
                self.source = source
                for packet in source.packets():
                    self.backlog.put(packet)
        except SourceError as error:
            self.failure = Down(events.STREAM_LOST, str(error))
        except Exception:
            self.failure = Down(events.WORKER_DIED, traceback.format_exc())


class _Connection:
    def __init__(self, job: Job, supervisor: socket.socket) -> None:
        self._job, self._supervisor = job, supervisor
        self._reader = _Reader(job)
        self._is_up = False

    def run(self) -> Down:
        self._reader.start()
        opened_by_s = time.monotonic() + 2 * self._job.options.open_timeout_s + self._job.stall_s
        while True:
            failure = self._reader.failure
            if self._reader.source:
                return self._watch(self._reader.source)
            if down := failure or self._told_to_stop(BATCH_S):
                return down
            if time.monotonic() > opened_by_s:
                return Down(events.STREAM_LOST, "the source did not open in time")

    def _watch(self, source: LiveSource) -> Down:
        task = make_task(self._job, source.clock)
        examiner = Examiner(self._job.stream, task, source.clock, self._send)
        backlog = self._reader.backlog
        alive_s = beat_s = trimmed_s = time.monotonic()
        down = None
        while down is None:
            failure = self._reader.failure  # Read first: packets before it are still examined.
            drained = False
            while not drained and time.monotonic() < beat_s + HEARTBEAT_S:
                if taken := backlog.take():
                    examiner.feed(*taken, time.monotonic())
                    if not self._is_up and task.frames_decoded:
                        self._announce(source)
                drained = taken is None
            if time.monotonic() >= beat_s + HEARTBEAT_S:
                beat_s = time.monotonic()
                progress = examiner.progress(backlog.bytes)
                self._send(progress)
                if progress.frames_decoded or progress.skipped_s:
                    alive_s = beat_s
                elif beat_s - alive_s > self._job.stall_s:
                    detail = f"nothing could be decoded for {self._job.stall_s:g} s"
                    down = Down(events.STREAM_LOST, detail)
                # A multiplex that is laid out anew can starve one track. Reopening finds it again.
                if track := examiner.starved_track(3 * self._job.stall_s):
                    down = Down(events.STREAM_LOST, f"the {track} has stopped")
            if beat_s >= trimmed_s + TRIM_EVERY_S:
                trimmed_s = beat_s
                _LIBC.malloc_trim(0)
            down = down or (failure if drained else None)
            down = self._told_to_stop(BATCH_S if drained and not down else 0) or down
        examiner.finish(down.reason)
        self._send(examiner.progress(0))
        return down

    def _announce(self, source: LiveSource) -> None:
        self._is_up = True
        clock = source.clock
        self._send(Up(clock.utc(0).timestamp(), clock.name, source.has_picture, source.has_sound))

    def _told_to_stop(self, wait_s: float) -> Down | None:
        signal.alarm(ALARM_S)
        if not select.select([self._supervisor], [], [], wait_s)[0]:
            return None
        return Down(self._supervisor.recv(256).decode() or events.DAEMON_DIED, "")

    def _send(self, message: Message) -> None:
        self._supervisor.sendall(encode(message))
