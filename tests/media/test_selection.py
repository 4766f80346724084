"""Multi-programme streams, through the library and through `cbcdmon probe`."""

import json
from dataclasses import replace

import pytest

from cbcdmon.cli.main import main
from cbcdmon.errors import InputError
from cbcdmon.media.files import MediaFile, Selection
from cbcdmon.media.live import LiveSource, SourceOptions
from tests.support import offair
from tests.support import transport as ts
from tests.support.hls import playlist
from tests.support.playback import picture_position_s, play, record, sound_position_s


@pytest.fixture(scope="module")
def multiplex(tmp_path_factory):
    """Each track plays 3 s of the programme, from a position that tells which track it is."""

    def picture(pid, from_s):
        return ts.Component(pid, ts.H264, offair.plain(from_s, from_s + 3), ts.PICTURE_PID)

    def sound(pid, from_s, *language):
        stream = offair.plain(from_s, from_s + 3)
        return ts.Component(pid, ts.AAC, stream, ts.SOUND_PID, ts.language(*language))

    dubs = [sound(0x301, 0, "eng", True), sound(0x302, 6, "eng"), sound(0x303, 9, "deu")]
    services = [
        ts.Service(7, "Silent", [picture(0x100, 0)]),
        ts.Service(8, "Radio\x1b[2J", [sound(0x200, 3, "eng")]),
        ts.Service(9, "Télé Trois", [picture(0x300, 6), *dubs]),
    ]
    path = tmp_path_factory.mktemp("multiplex") / "multiplex.ts"
    path.write_bytes(ts.multiplex(services, tables=11))
    return path


def positions_s(packets):
    playback = play(packets)
    return (
        picture_position_s(playback.scouted[0]) if playback.scouted else None,
        round(sound_position_s(playback.sound, 1) - 1) if len(playback.sound) else None,
    )


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(), (0, None)),
        (Selection(programme=8), (None, 3)),
        (Selection(programme=9), (6, 6)),
        (Selection(service="télé trois"), (6, 6)),
        (Selection(programme=9, language="DEU"), (6, 9)),
        (Selection(pids=(0x300,)), (6, 6)),
        (Selection(pids=(0x301,)), (6, 0)),
    ],
)
def test_picture_and_sound_come_from_the_selected_service(multiplex, web, selection, expected):
    with MediaFile(multiplex, selection) as media:
        assert positions_s(media.packets()) == expected
    web.pages["/mux"] = multiplex.read_bytes()
    with LiveSource(f"{web.url}/mux", SourceOptions(selection)) as source:
        assert positions_s(record(source)[0]) == expected


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(programme=4), r"the number 4; it holds programme 7 \(Silent; PIDs 256\)"),
        (Selection(service="Quatre"), "the service name 'Quatre'; it holds .*Télé Trois"),
        (Selection(pids=(0x100, 0x200)), "no programme has the PID 256 and the PID 512"),
        (Selection(programme=9, language="fra"), "'fra'; it holds eng, eng, deu"),
    ],
)
def test_a_selection_that_fits_nothing_lists_what_there_is(multiplex, selection, message):
    with pytest.raises(InputError, match=message) as raised:
        MediaFile(multiplex, selection)
    assert "\x1b" not in str(raised.value)


def test_a_scrambled_service_is_named_as_such(tmp_path):
    parts = [replace(part, scrambled=True) for part in ts.service_of(offair.plain()).components]
    (tmp_path / "locked.ts").write_bytes(ts.multiplex([ts.Service(1, "Locked", parts)]))
    with (
        pytest.raises(InputError, match="or scrambled"),
        MediaFile(tmp_path / "locked.ts") as media,
    ):
        list(media.packets())


def test_probe_lists_every_track_and_marks_the_chosen(multiplex, capsys):
    assert main(["probe", str(multiplex), "--pid", "0x303", "--json"]) == 0
    tracks = json.loads(capsys.readouterr().out)["tracks"]
    assert [track["pid"] for track in tracks] == [0x100, 0x200, 0x300, 0x301, 0x302, 0x303]
    assert [
        (t["service"], t["codec"], t["detail"], t["language"]) for t in tracks if t["selected"]
    ] == [
        ("Télé Trois", "h264", "320x180, 25 fps", None),
        ("Télé Trois", "aac", "32000 Hz mono", "deu"),
    ]


def test_probe_shows_a_live_source_without_secrets_or_escapes(multiplex, web, capsys):
    web.pages["/s"], web.pages["/v"] = multiplex.read_bytes(), playlist(["s"])
    web.pages["/m"] = "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=900000,RESOLUTION=320x180\nv"
    assert main(["probe", f"{web.url}/m?key=sesame", "--header", "X-Token: abc"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith(f"{web.url}/m?key=***: hls, clock: arrival\n* variant: 180 lines, 900")
    assert "Télé Trois" in shown
    assert "\x1b" not in shown
    assert web.requests[0][1]["X-Token"] == "abc"


def test_probe_names_a_failure(web, capsys):
    assert main(["probe", f"{web.url}/gone"]) == 1
    assert (
        capsys.readouterr().err == f"cbcdmon: {web.url}/gone: the server answered 404 Not Found\n"
    )
