"""One programme, with one airing in it, in each awkward form that broadcast gives it."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

import av
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import SAMPLE_RATE
from cbcdmon.evaluation.synthetic import Footage, Piece
from tests.support import fields
from tests.support import transport as ts

FPS = 25
ADVERT = Footage(501)
AIRS_FROM_S, BREAK_S, AIRS_UNTIL_S, SECONDS = 2.4, 6, 10.4, 12
PIECES = (
    Piece(Footage(502), AIRS_FROM_S),
    Piece(ADVERT, AIRS_UNTIL_S - AIRS_FROM_S),
    Piece(Footage(503), SECONDS - AIRS_UNTIL_S),
)


@cache
def frames() -> list[Array]:
    return [frame for piece in PIECES for frame in piece.frames((320, 180), FPS)]


@cache
def samples() -> Array:
    return np.concatenate([piece.samples(FPS) for piece in PIECES])


@dataclass(frozen=True)
class Coding:
    container: str = "mpegts"
    picture: str | None = "libx264"
    size: tuple[int, int] = (320, 180)
    pixel_format: str = "yuv420p"
    gop: int = 50
    options: Mapping[str, str] = field(default_factory=dict)
    rotation: int = 0
    sound: str | None = "aac"
    rate: int = SAMPLE_RATE
    layout: str = "mono"
    muxer: Mapping[str, str] = field(default_factory=dict)


_OPTIONS = {
    "libx264": {"preset": "superfast", "crf": "23", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:scenecut=0"},
    "mpeg2video": {"b": "1200k", "bf": "2"},
    "aac": {"aac_coder": "fast"},
}


def _picture_packets(container, coding: Coding, shown: list[Array]) -> Callable[[], list]:
    if coding.picture == "fields":
        stream = container.add_mux_stream(
            "h264", rate=FPS, width=fields.WIDTH, height=fields.HEIGHT
        )
        packets = [av.Packet(fields.field_pair(bgr, n % coding.gop)) for n, bgr in enumerate(shown)]
        for number, packet in enumerate(packets):
            packet.stream, packet.time_base = stream, Fraction(1, FPS)
            packet.pts = packet.dts = number
        return lambda: packets
    options = {**_OPTIONS.get(coding.picture, {}), **coding.options}
    stream = container.add_stream(coding.picture, rate=FPS, options=options)
    stream.width, stream.height = coding.size
    stream.pix_fmt = coding.pixel_format
    stream.codec_context.gop_size, stream.codec_context.thread_count = coding.gop, 1
    if coding.rotation:
        stream.set_display_rotation(coding.rotation)
    else:
        stream.codec_context.sample_aspect_ratio = Fraction(16, 9) / Fraction(*coding.size)

    def encode() -> list:
        packets = []
        for number, bgr in enumerate(shown):
            stored = np.ascontiguousarray(np.rot90(bgr, -coding.rotation // 90))
            frame = av.VideoFrame.from_ndarray(stored, format="bgr24")
            frame.pts = number
            packets += stream.encode(frame)
        return packets + stream.encode(None)

    return encode


def encode(start_s: float = 0, end_s: float = SECONDS, **changes) -> bytes:
    """This stretch of the programme, with these changes to the usual Coding."""
    coding, file = Coding(**changes), io.BytesIO()
    with av.open(file, "w", coding.container, container_options=dict(coding.muxer)) as container:
        shown = frames()[round(start_s * FPS) : round(end_s * FPS)]
        pictures = _picture_packets(container, coding, shown) if coding.picture else list
        packets = []
        if coding.sound:
            sound = container.add_stream(
                coding.sound, coding.rate, _OPTIONS.get(coding.sound, {}), layout=coding.layout
            )
            sound.bit_rate = 64_000 * sound.layout.nb_channels
            heard = samples()[None, round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
            frame = av.AudioFrame.from_ndarray(heard, format="flt", layout="mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            packets = sound.encode(frame) + sound.encode(None)
        container.mux(sorted(packets + pictures(), key=lambda p: p.dts * p.time_base))
    return file.getvalue()


@cache
def plain(start_s: float = 0, end_s: float = SECONDS) -> bytes:
    return encode(start_s, end_s)


def _changing(**changes) -> bytes:
    return plain(0, BREAK_S) + ts.shift(encode(BREAK_S, **changes), BREAK_S)


def _first_picture_s(stream: bytes) -> float:
    with av.open(io.BytesIO(stream)) as container:
        return container.streams.video[0].start_time / 90_000


def _new_table(picture_type: int, sound_type: int, pid: int, **changes) -> bytes:
    after = encode(BREAK_S, **changes) if changes else plain(BREAK_S)
    after = ts.shift(after, BREAK_S + _first_picture_s(plain()) - _first_picture_s(after))
    parts = [
        ts.Component(pid, picture_type, after, ts.PICTURE_PID),
        ts.Component(pid + 1, sound_type, after, ts.SOUND_PID),
    ]
    before = ts.multiplex([ts.service_of(plain(0, BREAK_S))])
    return before + ts.multiplex([ts.Service(1, "One", parts)], version=1)


def cluttered() -> bytes:
    """Behind a scrambled service, and among every kind of PID that is of no use."""
    pes = b"\0\0\1\xbd\0\xb2\x84\0\0"
    splice_null = ts.section(0xFC, b"\0" * 7 + b"\xff\xf0\0\0\0\0", flags=0x3000)
    picture, sound = ts.service_of(plain()).components
    locked = [replace(c, pid=c.pid + 0x400, scrambled=True) for c in (picture, sound)]
    parts = [
        picture,
        ts.Component(0x110, ts.MP2),
        replace(sound, pid=0x111, scrambled=True),
        ts.Component(0x112, ts.PRIVATE, ts.private_data(9, pes + b"\x10"), 9, b"\x56\5eng\x09\0"),
        ts.Component(
            0x113, ts.PRIVATE, ts.private_data(9, pes + b"\x20"), 9, b"\x59\x08eng\x10\0\1\0\1"
        ),
        ts.Component(0x114, ts.SCTE35, ts.private_data(9, splice_null), 9),
        sound,
    ]
    return ts.multiplex([ts.Service(1, "Locked", locked), ts.Service(2, "Clear", parts)])


BREAKS: dict[str, Callable[[], bytes]] = {
    "wrap": lambda: ts.shift(plain(), 2**33 / 90_000 - BREAK_S),
    "jump back": lambda: ts.shift(ts.shift(plain(), 3600), -3600, from_s=BREAK_S + 0.5),
    "small jump back": lambda: ts.shift(plain(), -1.5, from_s=BREAK_S + 0.5),
    "jump forward": lambda: ts.shift(plain(), 1000, from_s=BREAK_S + 0.5),
    "encoder restart": lambda: plain(0, BREAK_S) + plain(BREAK_S),
    "resolution": lambda: _changing(size=(352, 288)),
    "sample rate": lambda: _changing(rate=44100),
    "channel layout": lambda: _changing(layout="stereo"),
    "PIDs": lambda: _new_table(ts.H264, ts.AAC, 0x200),
    "codecs": lambda: _new_table(ts.MPEG2, ts.MP2, 0x100, picture="mpeg2video", sound="mp2"),
    "2% of packets lost": lambda: ts.lose(plain(), 0.02, seed=1),
    "2% of datagrams lost": lambda: ts.lose(plain(), 0.02, seed=1, size=1316),
}

FORMATS: dict[str, Callable[[], bytes]] = {
    "plain": plain,
    "open GOP": lambda: encode(options={"x264-params": "open-gop=1:b-adapt=0"}),
    "interlaced": lambda: encode(options={"x264-params": "interlaced=1"}),
    "field-coded": lambda: encode(picture="fields"),
    "intra refresh": lambda: encode(options={"x264-params": "intra-refresh=1:bframes=0"}),
    "10 s GOP": lambda: encode(gop=250),
    "anamorphic MPEG-2, AC-3": lambda: encode(
        picture="mpeg2video", size=(352, 288), gop=12, sound="ac3", rate=48000, layout="5.1(side)"
    ),
    "rotated": lambda: encode(container="mp4", size=(180, 320), rotation=90),
    "10-bit HEVC, E-AC-3": lambda: encode(
        picture="libx265", pixel_format="yuv420p10le", sound="eac3", rate=48000, layout="stereo"
    ),
    "clutter": cluttered,
}


@cache
def recording(name: str) -> bytes:
    return {**BREAKS, **FORMATS}[name]()
