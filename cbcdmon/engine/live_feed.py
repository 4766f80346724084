"""Records a live feed as a reference, in parts that any node can put in its live library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cbcdmon.engine.profiles import make_recorder
from cbcdmon.errors import InputError
from cbcdmon.library.catalogue import Policy
from cbcdmon.library.fresh import with_fresh_keys
from cbcdmon.library.record import Recipe, Record
from cbcdmon.library.store import Library
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Frame

DEFAULT_WINDOW_S = 1800.0
LONGEST_CONNECTION_S = 40 * 86400  # postings count milliseconds in 32 bits


@dataclass(frozen=True)
class Part:
    """About two seconds of a feed. `epoch` is the Unix time of the connection's second 0."""

    reference_id: str
    epoch: float
    record: Record


class FeedRecorder:
    """`connection` tells this run of the feed from every other; `epoch` is asked once."""

    def __init__(
        self, recipe: Recipe, reference_id: str, connection: str, epoch: Callable[[], float]
    ) -> None:
        self._recorder = make_recorder(recipe)
        self._id, self._connection, self._ask_epoch = reference_id, connection, epoch
        self._epoch: float | None = None
        self._taken_s = 0.0

    @property
    def frames_decoded(self) -> int:
        return self._recorder.frames_decoded

    @property
    def latest(self) -> Frame | None:
        return self._recorder.latest

    def feed(self, packet: Packet) -> Part | None:
        if packet.stream_s > LONGEST_CONNECTION_S:
            raise InputError("the feed has run for 40 days, and must be opened anew")
        self._recorder.feed(packet)
        return self._take()

    def finish(self) -> Part | None:
        self._recorder.finish()
        return self._take()

    def _take(self) -> Part | None:
        if self._recorder.seconds <= self._taken_s:
            return None
        self._taken_s = self._recorder.seconds
        self._epoch = self._ask_epoch() if self._epoch is None else self._epoch
        return Part(self._id, self._epoch, self._recorder.take(self._connection))


def store_part(
    live: Library,
    part: Part,
    window_s: float = DEFAULT_WINDOW_S,
    metadata: Mapping[str, str] | None = None,
    policy: Policy | None = None,
) -> None:
    """A part that comes twice is stored once. A feed's earlier connections age out."""
    record, old = with_fresh_keys(part.record), live.get(part.reference_id)
    if not old or old.digest != record.content.digest:
        live.add(part.reference_id, record, metadata, policy, replace=True, epoch=part.epoch)
    elif record.content.seconds > old.seconds:
        live.extend(part.reference_id, record, window_s)
    for reference in live.references():
        ended = (reference.epoch or 0) + reference.seconds
        if (
            reference.id == part.reference_id
            and ended < part.epoch + record.content.seconds - window_s
        ):
            live.discard(reference.number)
