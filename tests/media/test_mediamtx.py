"""RTMP, RTSP, HLS and SRT, from a real server."""

import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from cbcdmon.daemon.ports import free_port
from cbcdmon.evaluation.programme import Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.media.feeds import srt
from cbcdmon.media.live import LiveSource, SourceError, SourceOptions
from cbcdmon.media.sending import send_udp
from tests.support import offair
from tests.support.mediamtx import PASSPHRASE, PASSWORD, USER, MediaMtx
from tests.support.playback import assert_in_step, record

PATIENT = {"open_timeout_s": 30, "read_timeout_s": 30}
needs_srt = pytest.mark.skipif(not shutil.which("srt-live-transmit"), reason="needs srt-tools")


@pytest.fixture(scope="module")
def flv():
    return offair.encode(container="flv", gop=25)


@pytest.fixture(scope="module")
def server(tmp_path_factory, flv):
    with (
        MediaMtx(tmp_path_factory.mktemp("mediamtx")) as server,
        server.publishing(flv),
        server.publishing(flv, "closed"),
    ):
        yield server


def watch(url, seconds=0.0, **options):
    with LiveSource(url, SourceOptions(**PATIENT, **options)) as source:
        packets, error = record(source, seconds)
        assert error is None
        assert source.has_picture
        assert source.has_sound
        age = datetime.now(UTC) - source.clock.utc(packets[-1].stream_s)
        assert -2 < age.total_seconds() < 60
        return packets, source.clock.name


@pytest.fixture(scope="module")
def watched(server):
    """All protocols are read side by side, since each takes real time."""
    trusted = {"ca_file": server.certificate}
    user = {"username": USER, "password": PASSWORD}
    cases = {
        "rtmp": (server.url("rtmp"), {}),
        "rtmps": (server.url("rtmps"), trusted),
        "rtmp with a password": (f"{server.url('rtmp', 'closed')}?user={USER}&pass={PASSWORD}", {}),
        "rtsp": (server.url("rtsp"), {}),
        "rtsp over udp": (server.url("rtsp"), {"rtsp_transport": "udp"}),
        "rtsps": (server.url("rtsps"), trusted),
        "rtsp with a password": (server.url("rtsp", "closed"), user),
        "hls": (server.url("hls"), {}),
        "hls with a password": (server.url("hls", "closed"), user),
        "srt": (server.url("srt"), {}),
        "srt with a passphrase": (
            f"{server.url('srt', 'closed')}:{USER}:{PASSWORD}",
            {"password": PASSPHRASE},
        ),
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        return {name: pool.submit(watch, url, 4, **more) for name, (url, more) in cases.items()}


@pytest.mark.parametrize(
    "case",
    [
        *("rtmp", "rtmps", "rtmp with a password"),
        *("rtsp", "rtsp over udp", "rtsps", "rtsp with a password"),
        *("hls", "hls with a password"),
        pytest.param("srt", marks=needs_srt),
        pytest.param("srt with a passphrase", marks=needs_srt),
    ],
)
def test_picture_and_sound_arrive_in_step(watched, case):
    packets, clock = watched[case].result()
    # Until its first sender report, an RTSP server only estimates how its tracks line up.
    assert_in_step(packets, within_s=0.6 if case.startswith("rtsp") else 0.07)
    assert clock == ("program-date-time" if case.startswith("hls") else "arrival")


@pytest.mark.parametrize("protocol", ["rtmps", "rtsps"])
def test_an_unknown_certificate_is_refused_unless_verifying_is_off(server, protocol):
    with pytest.raises(SourceError, match="certificate"):
        watch(server.url(protocol))
    assert watch(server.url(protocol), verify_tls=False)[0]


@pytest.mark.parametrize("protocol", ["rtsp", "hls"])
def test_a_wrong_password_is_named_but_not_shown(server, protocol):
    url = server.url(protocol, "closed").replace("://", f"://{USER}:wrong-secret@")
    with pytest.raises(SourceError, match="401") as raised:
        watch(url)
    assert "secret" not in str(raised.value)


@needs_srt
def test_a_wrong_passphrase_is_named_but_not_shown(server):
    with pytest.raises(SourceError, match="passphrase") as raised:
        watch(f"{server.url('srt', 'closed')}:{USER}:{PASSWORD}", password="the-wrong-secret")
    assert "secret" not in str(raised.value)
    assert PASSWORD not in str(raised.value)


@needs_srt
@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_srt_listens_for_an_encoder(tmp_path, host):
    address = f"srt://{host}:{free_port(socket.SOCK_DGRAM)}"
    with pytest.raises(SourceError, match="no data arrived"):
        LiveSource(f"{address}?mode=listener", SourceOptions(open_timeout_s=0.2))
    film = write_programme(tmp_path / "film.ts", [Piece(Footage(1), 8)])
    address, relay = f"srt://{host}:{free_port(socket.SOCK_DGRAM)}", free_port(socket.SOCK_DGRAM)
    target = f"{address}?passphrase={PASSPHRASE}"
    stop = threading.Event()
    with subprocess.Popen(
        ["srt-live-transmit", "-q", f"udp://127.0.0.1:{relay}", target]
    ) as sender:
        keywords = {"loop": True, "stop": stop}
        threading.Thread(target=send_udp, args=(film, relay), kwargs=keywords, daemon=True).start()
        try:
            packets, _ = watch(f"{address}?mode=listener&latency=200", 2, password=PASSPHRASE)
        finally:
            stop.set()
            sender.kill()
    assert {packet.track for packet in packets} == {"picture", "sound"}


@needs_srt
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("passphrase=short", "10 to 79 characters"),
        ("latency=soon", "latency is not valid"),
        ("mode=rendezvous", "caller or listener"),
        ("colour=red", "takes only mode, passphrase"),
    ],
)
def test_a_wrong_srt_setting_is_named(query, message):
    with pytest.raises(SourceError, match=message):
        LiveSource(f"srt://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?{query}")


@needs_srt
@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["stalls", "dies"])
def test_a_server_that_fails_ends_every_protocol_with_an_error(tmp_path, flv, fate):
    protocols = ("rtmp", "rtsp", "hls", "srt")
    options = SourceOptions(open_timeout_s=30, read_timeout_s=2)
    with MediaMtx(tmp_path) as server, server.publishing(flv), ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(lambda name: LiveSource(server.url(name), options), protocols))
        server.process.send_signal(fate)
        errors = [error for _, error in pool.map(record, sources)]
        server.process.kill()
    for protocol, error in zip(protocols, errors, strict=True):
        assert str(server.ports[protocol]) in str(error)
        assert not error.finished


def test_srt_says_which_library_it_lacks(monkeypatch):
    monkeypatch.setattr(srt, "LIBRARIES", ("libsrt-absent.so",))
    with pytest.raises(SourceError, match="needs the library libsrt"):
        LiveSource("srt://127.0.0.1:9000")
