"""The rolling library of live references. It lies in the state folder, and can always be lost."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cbcdmon.config import StreamConfig
from cbcdmon.daemon.messages import FeedTerms
from cbcdmon.errors import InputError, UsageError
from cbcdmon.library.catalogue import check_metadata
from cbcdmon.library.store import Library


def terms_of(stream: StreamConfig) -> FeedTerms | None:
    if stream.role != "reference":
        return None
    return FeedTerms(stream.window_minutes * 60, stream.metadata, tuple(stream.licensed_streams))


def check_feeds(streams: Iterable[StreamConfig], library: Library) -> None:
    """Raises UsageError if a stream cannot be a reference beside this library."""
    for stream in streams:
        if stream.role != "reference":
            continue
        try:
            if library.profile != "default":
                raise InputError(f"it needs the default profile, not {library.profile!r}")
            if library.get(stream.id):
                raise InputError("a reference in the library has that id already")
            check_metadata(stream.metadata)
        except InputError as error:
            raise UsageError(f"the live reference {stream.id!r}: {error}") from None


class Feeds:
    """Workers write and read `live`. This clears away what they no longer extend."""

    def __init__(self, state: Path, library: Library) -> None:
        self.live = _open(state / "live", library)
        # For each connection of a feed: its length, and the Unix time at which it last grew.
        self._grown = {
            feed.number: (feed.seconds, min((feed.epoch or 0) + feed.seconds, time.time()))
            for feed in self.live.references()
        }

    def close(self) -> None:
        self.live.close()

    def prune(self, streams: Iterable[StreamConfig], now: float) -> None:
        """Discards feeds that are not among `streams`, or have been dead for their whole window."""
        windows_s = {s.id: terms.window_s for s in streams if (terms := terms_of(s))}
        grown = {}
        for feed in self.live.references():
            seconds, grown_at = self._grown.get(feed.number, (0, now))
            grown_at = now if feed.seconds > seconds else grown_at
            if feed.id in windows_s and now - grown_at <= windows_s[feed.id]:
                grown[feed.number] = (feed.seconds, grown_at)
            else:
                self.live.discard(feed.number)
        self._grown = grown


def _open(path: Path, library: Library) -> Library:
    """Anew if it was made for another library, or cannot be read."""
    with suppress(UsageError):
        live = Library.open(path)
        if live.recipe_digest == library.recipe_digest:
            return live
        live.close()
    shutil.rmtree(path, ignore_errors=True)
    return Library.open(path, create=True, recipe=library.recipe)
