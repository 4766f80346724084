"""One real daemon, with a past in its journal and an advert on a live channel, for all to share."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from cbcdmon.evaluation.synthetic import Footage, Piece, write_programme
from cbcdmon.events import gap_event
from tests.support.broadcast import Broadcast
from tests.support.daemon import Daemon, cbcdmon, stream_table
from tests.support.history import at, copy, watched, write

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
CONFIG = """
timezone = "UTC"
[retention]
journal_days = 100_000
[http]
listen = "127.0.0.1:0"
max_upload_mb = 2
allowed_hosts = ["desk.test"]
"""


@dataclass
class Site:
    daemon: Daemon
    broadcast: Broadcast
    unused_media: Path

    def airing(self) -> dict:
        """The `copy.ended` of a whole airing on the live channel."""
        for count in range(1, 5):
            ended = self.daemon.wait_for("copy.ended", count, stream="live", reference="advert")
            if ended["coverage"] > 0.8 and ended["stream_start"] > 3:
                return ended
        raise AssertionError("the advert was never seen whole")


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    advert = Piece(Footage(1), 6)
    write_programme(folder / "advert.mp4", [advert])
    write_programme(folder / "unused.mp4", [Piece(Footage(3), 4)])
    write_programme(folder / "air.ts", [Piece(Footage(2), 6), advert, Piece(Footage(4), 4)])
    added = cbcdmon("add", "--library", folder / "library", folder / "advert.mp4")
    assert added.returncode == 0, added.stderr
    write(
        folder / "state",
        watched("past", at("00:00"), at("03:00"), "stream_lost"),
        gap_event("past", at("03:00"), at("03:20"), "stream_lost"),
        watched("past", at("03:20"), at("00:00", "2025-01-16")),
        *(copy("past", "advert", at("06:00") + 600 * number) for number in range(55)),
        *(copy("past", name, at("20:00"), metadata={MARKUP: MARKUP}) for name in (MARKUP, "=b")),
    )
    with (
        Broadcast(folder / "air.ts") as broadcast,
        Daemon(folder, CONFIG + stream_table("live", broadcast.url)) as daemon,
    ):
        yield Site(daemon, broadcast, folder / "unused.mp4")


@pytest.fixture(scope="package")
def locked(tmp_path_factory):
    """A daemon with a token, and that token."""
    token = "a-token-for-the-tests"
    toml = f'[http]\nlisten = "127.0.0.1:0"\ntoken = "{token}"\n'
    with Daemon(tmp_path_factory.mktemp("locked"), toml) as daemon:
        yield daemon, token
