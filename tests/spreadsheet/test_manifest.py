from datetime import UTC, datetime

import pytest

from cbcdmon.errors import InputError
from cbcdmon.manifest import ManifestRow, read_manifest


def read(folder, text):
    (folder / "m.csv").write_text(text, encoding="utf-8")
    return read_manifest(folder / "m.csv", timezone="Europe/Paris")


def test_files_ids_metadata_and_policy(tmp_path):
    rows = read(
        tmp_path,
        "New creatives\n\nFile Name;ID;Advertiser;Min duration;Excluded;Expiry;Licensed\n"
        'ads\\soap.mp4;;Søren & Co;2,5;"0-1,5; 0:25-0:30";31.01.2027;one, two\n'
        ";tea;;;;;\n",
    )
    assert rows == [
        ManifestRow(
            line=4,
            path=tmp_path / "ads/soap.mp4",
            id="soap",
            metadata={"advertiser": "Søren & Co"},
            min_seconds=2.5,
            excluded=((0, 1.5), (25, 30)),
            expires_at=datetime(2027, 1, 31, 23, tzinfo=UTC),
            licensed_streams=("one", "two"),
        ),
        ManifestRow(line=5, path=None, id="tea", metadata={}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,expires\na.mp4,01/02/2027", "line 2: the date '01/02/2027' is ambiguous"),
        ("file\na.mp4\nb/a.mov", "line 3: the id 'a' is also on line 2"),
        ("file,excluded\na.mp4,5-2", "line 2: '5-2' is not a range"),
        ("name,brand\na.mp4,b", "'file' or an 'id' column"),
        ("file,brand\n,b", "line 2: neither"),
    ],
)
def test_bad_manifests_name_the_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
