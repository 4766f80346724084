from pathlib import Path

import pytest
from pydantic import ValidationError

from cbcdmon.config import StreamConfig, load_config
from cbcdmon.errors import UsageError

EXAMPLE = Path(__file__).parents[2] / "config" / "cbcdmon.toml"
STREAM = '[[streams]]\nid = "one"\nurl = "udp://127.0.0.1:5000"\n'
KAFKA = '[kafka]\nbootstrap_servers = "127.0.0.1:9092"\n'


def load(folder, text, **options):
    (folder / "c.toml").write_text(f'library = "library"\n{text}', encoding="utf-8")
    return load_config(folder / "c.toml", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('stat = "x"', "unknown key 'stat'; the nearest valid one is 'state'"),
        ("[kafak]", "unknown key 'kafak'; the nearest valid one is 'kafka'"),
        (
            STREAM + "program = 1",
            "streams[1]: unknown key 'program'; the nearest valid one is 'programme'",
        ),
        ('[[streams]]\nid = "one"', "streams[1].url: this key is required"),
        (STREAM * 2, "2 streams have the id 'one'"),
        (STREAM.replace("udp:", "file:"), "streams[1].url: not a network source"),
        (STREAM.replace('"one"', '"../x"'), "streams[1].id: use letters, digits"),
        (STREAM + 'headers = { A = "x\\r\\nB: y" }', "streams[1].headers.A: no control characters"),
        (STREAM + 'password = { env = "CBCDMON_UNSET" }', "variable CBCDMON_UNSET is not set"),
        (STREAM + 'password = { file = "none" }', "none: No such file or directory"),
        ('[http]\nlisten = "0.0.0.0:9480"', "http: listening beyond loopback needs a token"),
        ('[http]\nlisten = "9480"', "http: write an address as HOST:PORT"),
        ('[http]\ntoken = "short"', "http.token: a secret needs at least 16 characters"),
        (KAFKA + 'username = "u"', "kafka: sasl_mechanism, username and password go together"),
        (KAFKA + 'ca_file = "ca.pem"', "kafka: certificate files need tls = true"),
        ('[cluster]\nsecret = "0123456789abcdef"', "[cluster] needs a [kafka] table"),
        (
            KAFKA.replace("127.0.0.1", "broker.example")
            + 'sasl_mechanism = "PLAIN"\nusername = "u"\npassword = "p"',
            "kafka: PLAIN sends the password in the clear",
        ),
        (STREAM + "window_minutes = 5", 'streams[1]: window_minutes needs role = "reference"'),
        ('timezone = "Paris"', "timezone: unknown time zone 'Paris'"),
        ("[retention]\njournal_days = 0", "retention.journal_days: Input should be greater than 0"),
        (
            "[sources]\nmax_streams = 1\n" + STREAM + STREAM.replace("one", "two"),
            "2 streams, but sources.max_streams is 1",
        ),
        ("state = ", "is not valid TOML"),
    ],
)
def test_a_bad_configuration_names_its_fault(tmp_path, text, message):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


def test_the_example_is_valid_with_every_option_switched_on(tmp_path):
    assert [stream.id for stream in load_config(EXAMPLE).streams] == ["channel-1"]
    lines = EXAMPLE.read_text().splitlines()
    everything = [line[1:] if line[:1] == "#" and line[1:2].strip() else line for line in lines]
    (tmp_path / "c.toml").write_text("\n".join(everything))
    assert load_config(tmp_path / "c.toml", read_secrets=False).cluster


def test_a_file_as_windows_saves_it_loads_like_a_clean_one(tmp_path):
    folder = tmp_path / "Régie finale"
    folder.mkdir()
    text = f'library = "pubs d\'été"\n{STREAM}password = {{ file = "mot de passe" }}\n'
    (folder / "mot de passe").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (folder / "clean.toml").write_text(text, encoding="utf-8")
    (folder / "windows.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(folder / "windows.toml")
    assert config == load_config(folder / "clean.toml")
    assert (config.library, config.state) == (folder / "pubs d'été", folder / "state")
    assert config.streams[0].password == "s3cret"


def test_an_id_is_the_same_however_its_accents_are_written(tmp_path):
    assert load(tmp_path, STREAM.replace("one", "Te\u0301le\u0301")).streams[0].id == "Télé"


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    (tmp_path / "c.toml").write_text('library = "x"', encoding="utf-16")
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load_config(tmp_path / "c.toml")


def test_secrets_come_from_the_environment_and_stay_out_of_sight(tmp_path, monkeypatch):
    monkeypatch.setenv("FEED", "rtsp://user:hunter22@127.0.0.1/a")
    text = '[[streams]]\nid = "one"\nurl = { env = "FEED" }\n'
    config = load(tmp_path, text)
    assert config.streams[0].url == "rtsp://user:hunter22@127.0.0.1/a"
    assert "hunter22" not in repr(config)
    monkeypatch.setenv("FEED", "gopher://user:hunter22@127.0.0.1/a")
    with pytest.raises(UsageError) as raised:
        load(tmp_path, text)
    assert "hunter22" not in str(raised.value)


def test_an_api_client_cannot_name_a_file_as_a_secret(tmp_path):
    (tmp_path / "secret").write_text("private")
    given = {"id": "a", "url": "http://127.0.0.1/", "password": {"file": str(tmp_path / "secret")}}
    with pytest.raises(ValidationError, match="valid string"):
        StreamConfig.model_validate(given)
