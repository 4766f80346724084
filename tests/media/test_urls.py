import pytest

from cbcdmon.errors import InputError
from cbcdmon.media.urls import check_network_url, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("udp://239.1.1.1:5000", "udp://239.1.1.1:5000"),
        ("udp://@239.1.1.1:5000", "udp://239.1.1.1:5000"),
        ("https://tv.test/live/one/index.m3u8", "https://tv.test/live/one/index.m3u8"),
        ("rtsp://ann:se@sa/me@cam.test/1", "rtsp://***@cam.test/1"),
        ("http://tv.test/a?token=sesame&sesame#sesame", "http://tv.test/a?token=***&***"),
        ("http://tv.test/a?user=ann@x.test&key=sesame", "http://***"),
        ("rtmp://tv.test/live/sesame", "rtmp://tv.test/live/***"),
        ("srt://tv.test:9?passphrase=sesame", "srt://tv.test:9?passphrase=***"),
        ("https://tv.test/exp=1~hmac=sesame/a.m3u8", "https://tv.test/***/a.m3u8"),
        ("https://tv.test/0123456789abcdef0123456789/a.ts", "https://tv.test/***/a.ts"),
        ("https://tv.test/live/ann/sesame/1234.ts", "https://tv.test/live/***/***/1234.ts"),
        ("failed: 'HTTP://a:b@one.test/x', twice", "failed: 'HTTP://***@one.test/x', twice"),
    ],
)
def test_secrets_are_hidden_and_the_rest_is_kept(text, shown):
    assert redact(text) == shown
    assert redact(shown) == shown


@pytest.mark.parametrize(
    "url", ["udp://@:5000", "rtp://[ff05::1]:5000", "srt://:9000", "https://tv.test/é.m3u8"]
)
def test_network_sources_pass(url):
    check_network_url(url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/var/sesame.ts", "not a network source"),
        ("file:///var/sesame.ts", "not a network source"),
        ("subfile,,start,0,end,0,,:http://tv.test", "not a network source"),
        ("tcp://tv.test:9?listen=1", "not a network source"),
        ("rtmp://tv.test/a?listen=1&key=sesame", "does not listen"),
        ("rtmp://tv.test/a swfUrl=sesame", "a space"),
        ("http://tv.test/\r\nHost: sesame", "control character"),
        ("udp://239.1.1.1", "needs a port"),
        ("http:///a", "needs a host"),
        ("http://ann:sesame/x@tv.test", "%2F"),
        ("http://tv.test/" + "a" * 5000, "longer than 4096"),
    ],
    ids=lambda value: value[:24],
)
def test_anything_else_is_refused_without_repeating_secrets(url, cause):
    with pytest.raises(InputError, match=cause) as raised:
        check_network_url(url)
    assert "sesame" not in str(raised.value)
