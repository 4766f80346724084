import csv
import io

import pytest

from cbcdmon.errors import InputError
from cbcdmon.spreadsheet.reading import MAX_BYTES, Column, Sheet, read_rows
from cbcdmon.spreadsheet.writing import write_table

COLUMNS = (
    Column("stream", ("stream", "channel"), required=True),
    Column("reference", ("reference", "ad id"), required=True),
)


def read(text, encoding="utf-8-sig"):
    data = text.encode() if isinstance(text, str) else text
    return read_rows(Sheet("b.csv", data, encoding), COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        'stream,reference\none,"café, noir"\n',
        "\ufeffSTREAM;Reference\r\none;café, noir\r\n;\r\n;\r\n",
        "Channel\tAd-ID (ISCI)\rone\tcafe\u0301,\u00a0noir\r",
        'sep=;\n"stream";"reference"\n"one";"café, noir"',
        'Bookings, January\nChannel:,one\n\nreference , stream ,\n"café, noir", one ,\n  \n',
        "stream;reference\none;café, noir\nstream;reference\nTotal;\nTotal spots:;\n",
    ],
)
def test_saved_forms_read_alike(text):
    assert [row.cells for row in read(text)] == [{"stream": "one", "reference": "café, noir"}]


def test_a_named_encoding():
    [row] = read("stream,reference\none,café".encode("cp1252"), "cp1252")
    assert row.cells["reference"] == "café"


def test_an_advertiser_called_total_is_no_totals_row():
    assert read("advertiser,stream,reference\nTotal,1,2")[0].others == {"advertiser": "Total"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "b.csv: the file is empty"),
        ("stream,advert\none,a", "no header row has a reference column"),
        ("stream,reference\n\none,a,b", "line 3: more cells"),
        ("stream,reference\none,", "line 2: the reference is empty"),
        ('stream,reference\none,"a\ntwo,b\n', "line 2: check the quotes"),
        ("stream,reference,Stream\n", "two columns are headed 'stream'"),
        (b"stream,reference\none,caf\xe9", "not UTF-8 text. Save it as 'CSV UTF-8'"),
        pytest.param(b" " * (MAX_BYTES + 1), "limit of 20 MB", id="large"),
    ],
)
def test_bad_files_name_their_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_formulas_stay_text_and_read_back():
    out = io.StringIO()
    write_table(out, ["stream", "reference", "=x"], [["=1+1", "@a;=b", -1.5], [" =c", "-d", None]])
    assert list(csv.reader(io.StringIO(out.getvalue()))) == [
        ["stream", "reference", "'=x"],
        ["'=1+1", "'@a;=b", "-1.5"],
        ["' =c", "'-d", ""],
    ]
    assert read(out.getvalue())[0].cells == {"stream": "=1+1", "reference": "@a;=b"}
