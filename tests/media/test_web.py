"""Plain HTTP and Icecast, and the safe defaults of every web source."""

import base64
import traceback

import pytest

from cbcdmon.media.live import LiveSource, SourceError, SourceOptions
from tests.support import offair
from tests.support.feeds import redirect, self_signed, unused_port
from tests.support.hls import playlist, publish, segments
from tests.support.playback import assert_in_step, play, record, sound_position_s


def read(url, **options):
    with LiveSource(url, SourceOptions(**options)) as source:
        return record(source)


def endless(body, status=b"HTTP/1.0 200 OK", then_hang=False):
    def answer(handler):
        handler.wfile.write(status + b"\r\nicy-name: Caf\xe9\r\n\r\n" + body)
        if then_hang:
            handler.server.closing.wait()

    return answer


def test_a_transport_stream_is_read_with_headers_and_credentials(web):
    web.pages.update({"/old": redirect("/new"), "/new": endless(offair.plain())})
    url = web.url.replace("://", "://ann:p%40ss@") + "/old"
    packets, error = read(url, headers={"X-Token": "abc"})
    assert_in_step(packets)
    assert str(error) == f"http://***@127.0.0.1:{web.server_port}/old: the stream has ended"
    assert not error.finished
    headers = web.requests[-1][1]
    assert headers["X-Token"] == "abc"
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"ann:p@ss"


@pytest.mark.parametrize(
    ("container", "sound", "status"),
    [
        ("mp3", "libmp3lame", b"ICY 200 OK"),
        ("adts", "aac", b"HTTP/1.0 200 OK"),
        ("ogg", "libopus", b"HTTP/1.0 200 OK"),
    ],
)
def test_radio_goes_on_across_the_end_of_a_track(web, container, sound, status):
    coding = {"container": container, "picture": None, "sound": sound, "rate": 48000}
    web.pages["/radio"] = endless(
        offair.encode(0, 4, **coding) + offair.encode(4, 8, **coding), status
    )
    with LiveSource(f"{web.url}/radio") as source:
        assert (source.has_picture, source.has_sound) == (False, True)
        heard = play(record(source)[0]).sound
    assert sound_position_s(heard, 2) == pytest.approx(2, abs=0.05)
    assert sound_position_s(heard, 6) == pytest.approx(6, abs=0.15)


def test_a_file_is_read_only_once(web):
    web.pages["/file.ts"] = offair.plain()
    assert read(f"{web.url}/file.ts")[1].finished
    with pytest.raises(SourceError, match="not a live stream"):
        read(f"{web.url}/file.ts", live_only=True)


def test_a_stall_ends_the_stream(web):
    web.pages["/stalls"] = endless(offair.plain(), then_hang=True)
    packets, error = read(f"{web.url}/stalls", open_timeout_s=2, read_timeout_s=2)
    assert packets[-1].stream_s > 11
    assert "no data arrived in time" in str(error)


def test_certificates_are_verified_for_playlists_and_for_segments(serve, tmp_path):
    trusted = self_signed(tmp_path / "trusted.pem")
    origin, stranger = serve(trusted), serve(self_signed(tmp_path / "stranger.pem"))
    origin.pages["/own"] = playlist(publish(origin, "s", segments()[:1]))
    origin.pages["/mixed"] = playlist([f"{stranger.url}/{publish(stranger, 's', segments())[0]}"])
    assert read(f"{origin.url}/own", ca_file=trusted)[0]
    for path, ca_file in (("own", None), ("mixed", trusted)):
        with pytest.raises(SourceError, match="certificate is not trusted"):
            read(f"{origin.url}/{path}", ca_file=ca_file)
    assert not stranger.requests
    assert read(f"{origin.url}/mixed", verify_tls=False)[0]


def test_a_certificate_for_another_host_is_refused(serve, tmp_path):
    certificate = self_signed(tmp_path / "other.pem", "127.0.0.2")
    with pytest.raises(SourceError, match="mismatch"):
        read(serve(certificate).url, ca_file=certificate)


def test_an_https_source_cannot_drop_tls(serve, web, tmp_path):
    trusted = self_signed(tmp_path / "trusted.pem")
    origin = serve(trusted)
    origin.pages.update({"/list": playlist([f"{web.url}/s0"]), "/moved": redirect(web.url)})
    for path in origin.pages:
        with pytest.raises(SourceError, match="without TLS"):
            read(origin.url + path, ca_file=trusted)
    assert not web.requests


def test_secrets_go_only_to_the_host_that_the_user_named(serve):
    origin, other = serve(), serve()
    name = publish(other, "s", segments())[0]
    origin.pages["/moved"] = redirect(f"{other.url}/{name}")
    origin.pages["/list"] = playlist([f"{other.url}/{name}", "moved"])
    headers = {"X-Token": "abc", "User-Agent": "player"}
    read(f"{origin.url}/list", headers=headers, username="ann", password="pass")
    assert [(h["X-Token"], h["Authorization"], h["User-Agent"]) for _, h in other.requests] == [
        (None, None, "player")
    ] * 2


@pytest.mark.parametrize("form", ["{}", "file:{}", "file://{}", "concat:{0}|{0}", "cache:{}"])
def test_nothing_from_the_network_can_name_a_local_file(web, tmp_path, form):
    (tmp_path / "private.ts").write_bytes(offair.plain())
    local = form.format(tmp_path / "private.ts")
    publish(web, "s", segments())
    web.pages.update(
        {
            "/segment": playlist([local]),
            "/key": playlist([f'#EXT-X-KEY:METHOD=AES-128,URI="{local}"', "s0"]),
            "/map": playlist([f'#EXT-X-MAP:URI="{local}"', "s0"]),
            "/variant": f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{local}",
            "/script": f"ffconcat version 1.0\nfile '{local}'\n",
            "/nested": playlist(["script", "segment"]),
            "/moved": redirect(local),
        }
    )
    paths = ("segment", "key", "map", "variant", "script", "nested", "moved")
    for url in (local, *(f"{web.url}/{path}" for path in paths)):
        with pytest.raises(SourceError):
            read(url)


@pytest.mark.parametrize("scheme", ["http", "https", "rtmp", "rtsp"])
def test_a_closed_port_is_named_without_its_secrets(scheme):
    url = f"{scheme}://ann:sesame@127.0.0.1:{unused_port()}/live/show?token=sesame"
    with pytest.raises(SourceError, match=r"127\.0\.0\.1.*Connection refused") as raised:
        read(url)
    assert "sesame" not in "".join(traceback.format_exception(raised.value))


def test_a_header_cannot_smuggle_another(web):
    with pytest.raises(SourceError, match="X-Token") as raised:
        read(web.url, headers={"X-Token": "sesame\r\nHost: other"})
    assert "sesame" not in str(raised.value)
    assert not web.requests
