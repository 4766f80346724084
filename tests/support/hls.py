"""The off-air test programme as HLS segments and playlists."""

import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import av

from tests.support import offair
from tests.support.transport import shift


@cache
def segments(kind: str = "mpegts", track: str | None = None) -> list[bytes]:
    """Six segments of 2 s from FFmpeg's HLS muxer. For `fmp4`, the initialisation comes first."""
    options = {"hls_time": "1.99", "hls_list_size": "0", "hls_segment_type": kind}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").write_bytes(_whole())
        with (
            av.open(folder / "in") as source,
            av.open(str(folder / "part.m3u8"), "w", options=options) as output,
        ):
            wanted = [stream for stream in source.streams if track in (None, stream.type)]
            streams = {stream.index: output.add_stream_from_template(stream) for stream in wanted}
            for packet in source.demux(wanted):
                if packet.size:
                    packet.stream = streams[packet.stream_index]
                    output.mux(packet)
        files = [*folder.glob("init.mp4"), *sorted(folder.glob("part[0-9]*"))]
        return [path.read_bytes() for path in files]


@cache
def _whole() -> bytes:
    return offair.encode(container="mp4")


def playlist(entries: Iterable[str], first: int = 0, closed: bool = True, target: int = 2) -> str:
    """An entry is a tag, or the address of a 2 s segment."""
    lines = ["#EXTM3U", f"#EXT-X-TARGETDURATION:{target}", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
    lines += [entry if entry.startswith("#") else f"#EXTINF:2.0,\n{entry}" for entry in entries]
    return "\n".join([*lines, "#EXT-X-ENDLIST" if closed else ""])


def publish(server, prefix: str, bodies: Iterable[bytes]) -> list[str]:
    """Serves the bodies, under names without an extension, and returns those names."""
    pages = {f"/{prefix}{number}": body for number, body in enumerate(bodies)}
    server.pages.update(pages)
    return [path[1:] for path in pages]


def spliced(server) -> str:
    """The address of a playlist whose timestamps leap by 4 s at a discontinuity."""
    parts = [offair.plain(0, offair.BREAK_S), shift(offair.plain(offair.BREAK_S), 10)]
    before, after = publish(server, "spliced", parts)
    server.pages["/spliced.m3u8"] = playlist([before, "#EXT-X-DISCONTINUITY", after], target=6)
    return f"{server.url}/spliced.m3u8"
