"""The daemon's configuration: a strict TOML file."""

import difflib
import ipaddress
import os
import socket
import tomllib
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cbcdmon.errors import CbcdmonError, UsageError
from cbcdmon.media.options import Selection, SourceOptions
from cbcdmon.media.urls import check_network_url

MAX_FILE_BYTES = 4_000_000
MAX_STREAMS = 4096
MAX_WINDOW_MINUTES = 240
MIN_SECRET_LENGTH = 16
# Stands for a secret in a configuration that was loaded without its secrets. It is a valid URL.
UNREAD = "https://secret.invalid/unread"


@dataclass(frozen=True)
class _File:
    """Present only while a configuration file is validated: API clients cannot name files."""

    folder: Path
    read_secrets: bool


def _read_secret(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, dict) or not isinstance(info.context, _File):
        return value
    if list(value) not in (["file"], ["env"]):
        raise ValueError('give text, { file = "PATH" } or { env = "NAME" }')
    if not info.context.read_secrets:
        return UNREAD
    if "env" in value:
        if str(value["env"]) not in os.environ:
            raise ValueError(f"the environment variable {value['env']} is not set")
        return os.environ[str(value["env"])]
    return _read_text(info.context.folder / os.path.expandvars(str(value["file"]))).strip()


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is larger than {MAX_FILE_BYTES} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _locate(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str | Path) or value == "":
        raise ValueError("give a path, in quotes")
    folder = info.context.folder if isinstance(info.context, _File) else Path.cwd()
    return folder / Path(value).expanduser()


def _network_url(url: str) -> str:
    try:
        check_network_url(url)
    except CbcdmonError as error:
        raise ValueError(str(error)) from None
    return url


def _name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # macOS writes an accent as a character of its own.
    if not name[0].isalnum() or not all(c.isalnum() or c in " ._+-" for c in name):
        raise ValueError("use letters, digits, spaces and . _ + -, starting with a letter or digit")
    return name


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write an address as HOST:PORT")
    return host.strip("[]"), int(port)


def _is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _text(longest: int) -> AfterValidator:
    def check(text: str) -> str:
        if not 1 <= len(text) <= longest:
            raise ValueError(f"give 1 to {longest} characters")
        if any(character < " " for character in text):
            raise ValueError("no control characters are allowed")
        return text

    return AfterValidator(check)


def _long(secret: str) -> str:
    if len(secret) < MIN_SECRET_LENGTH:
        raise ValueError(f"a secret needs at least {MIN_SECRET_LENGTH} characters")
    return secret


Secret = Annotated[str, _text(4096), BeforeValidator(_read_secret)]
LongSecret = Annotated[Secret, AfterValidator(_long)]
Location = Annotated[Path, BeforeValidator(_locate)]
Name = Annotated[str, _text(64), AfterValidator(_name)]
Topic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Positive = Annotated[float, Field(gt=0, le=1e6)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                (nearest,) = difflib.get_close_matches(key.lower(), cls.model_fields, 1, cutoff=0)
                raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest!r}")
        return given


class StreamConfig(Table):
    id: Name
    url: Annotated[Secret, AfterValidator(_network_url)] = Field(repr=False)
    role: Literal["monitor", "reference"] = "monitor"
    window_minutes: Annotated[float, Field(gt=0, le=MAX_WINDOW_MINUTES)] = 30
    licensed_streams: list[Name] = Field(default=[], max_length=1000)
    metadata: dict[str, str] = {}
    programme: Annotated[int, Field(ge=1, le=65535)] | None = None
    service: Annotated[str, _text(256)] | None = None
    pids: list[Annotated[int, Field(ge=0, le=8191)]] = Field(default=[], max_length=2)
    language: Annotated[str, _text(16)] | None = None
    headers: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")], Secret] = Field(
        default={}, max_length=32, repr=False
    )
    username: Secret | None = None
    password: Secret | None = Field(default=None, repr=False)
    interface: Annotated[str, _text(64)] | None = None
    sources: list[Annotated[str, _text(64)]] = Field(default=[], max_length=16)
    verify_tls: bool = True
    rtsp_transport: Literal["tcp", "udp"] = "tcp"

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        for key in ("window_minutes", "licensed_streams", "metadata"):
            if (
                self.role != "reference"
                and getattr(self, key) != type(self).model_fields[key].default
            ):
                raise ValueError(f'{key} needs role = "reference"')
        return self

    def source_options(self, shared: "SourcesConfig") -> SourceOptions:
        return SourceOptions(
            selection=Selection(self.programme, self.service, tuple(self.pids), self.language),
            headers=self.headers,
            username=self.username,
            password=self.password,
            interface=self.interface,
            sources=tuple(self.sources),
            ca_file=shared.ca_file,
            verify_tls=self.verify_tls,
            rtsp_transport=self.rtsp_transport,
            open_timeout_s=shared.open_timeout_seconds,
            read_timeout_s=shared.read_timeout_seconds,
        )


class HttpConfig(Table):
    listen: str = "127.0.0.1:9480"
    token: LongSecret | None = Field(default=None, repr=False)
    allowed_hosts: list[str] = []
    max_upload_mb: Positive = 4096

    @property
    def host(self) -> str:
        return split_address(self.listen)[0]

    @property
    def port(self) -> int:
        return split_address(self.listen)[1]

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.listen)

    @model_validator(mode="after")
    def _require_token(self) -> Self:
        if not self.is_loopback and self.token is None:
            raise ValueError("listening beyond loopback needs a token")
        return self


class KafkaConfig(Table):
    bootstrap_servers: str
    topic: Topic = "cbcdmon.alerts"
    tls: bool = False
    ca_file: Location | None = None
    certificate_file: Location | None = None
    key_file: Location | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: Secret | None = None
    password: Secret | None = Field(default=None, repr=False)

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _join_servers(cls, given: Any) -> str:
        servers = given if isinstance(given, list) and given else str(given).split(",")
        for server in servers:
            split_address(str(server))
        return ",".join(server.strip() for server in servers)

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        if not self.tls and (self.ca_file or self.certificate_file or self.key_file):
            raise ValueError("certificate files need tls = true")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs certificate_file")
        sasl = (self.sasl_mechanism, self.username, self.password)
        if any(sasl) and not all(sasl):
            raise ValueError("sasl_mechanism, username and password go together")
        local = all(map(_is_loopback, self.bootstrap_servers.split(",")))
        if self.sasl_mechanism == "PLAIN" and not (self.tls or local):
            raise ValueError("PLAIN sends the password in the clear; set tls = true, or use SCRAM")
        return self


class ClusterConfig(Table):
    secret: LongSecret = Field(repr=False)
    name: Topic = "cbcdmon"
    node: Name | None = None
    session_seconds: Annotated[float, Field(ge=1, le=300)] = 10


class SourcesConfig(Table):
    max_streams: Annotated[int, Field(ge=1, le=MAX_STREAMS)] = 256
    open_timeout_seconds: Positive = 10
    read_timeout_seconds: Positive = 5
    stall_seconds: Positive = 20
    max_retry_seconds: Positive = 10
    ca_file: Location | None = None


class EvidenceConfig(Table):
    enabled: bool = True
    max_gb: Positive = 5
    lead_seconds: Annotated[float, Field(ge=0, le=30)] = 3
    max_clip_seconds: Positive = 120


class RetentionConfig(Table):
    journal_days: Positive = 400
    journal_max_gb: Positive = 20
    events_days: Positive = 7
    evidence_days: Positive = 90


class Config(Table):
    library: Location
    state: Location = Field(default=Path("state"), validate_default=True)
    profile: Literal["default", "multimodal", "tree"] = "default"
    timezone: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    http: HttpConfig = HttpConfig()
    kafka: KafkaConfig | None = None
    cluster: ClusterConfig | None = None
    sources: SourcesConfig = SourcesConfig()
    evidence: EvidenceConfig = EvidenceConfig()
    retention: RetentionConfig = RetentionConfig()
    streams: list[StreamConfig] = []

    @property
    def node(self) -> str | None:
        """This daemon's name in its cluster. By default, two on one host still differ."""
        if self.cluster is None:
            return None
        return self.cluster.node or f"{socket.gethostname()}-{zlib.crc32(bytes(self.state)):08x}"

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; use one like 'Europe/Paris'") from None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.cluster and not self.kafka:
            raise ValueError("[cluster] needs a [kafka] table")
        if len(self.streams) > self.sources.max_streams:
            limit = self.sources.max_streams
            raise ValueError(f"{len(self.streams)} streams, but sources.max_streams is {limit}")
        for name, count in Counter(stream.id for stream in self.streams).items():
            if count > 1:
                raise ValueError(f"{count} streams have the id {name!r}")
        return self


def load_config(path: Path, *, read_secrets: bool = True) -> Config:
    """Without `read_secrets`, secrets from files and the environment become `UNREAD`."""
    try:
        tables = tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None
    try:
        return Config.model_validate(
            tables, context=_File(path.absolute().parent.resolve(), read_secrets)
        )
    except ValidationError as error:
        raise UsageError(f"{path}: {describe(error)}") from None


def build_config(tables: dict[str, Any]) -> Config:
    """A configuration from the command line's arguments."""
    try:
        return Config.model_validate(tables)
    except ValidationError as error:
        raise UsageError(describe(error)) from None


def describe(error: ValidationError) -> str:
    """Each problem with its key, and never its value, which may be a secret."""
    problems = []
    for problem in error.errors()[:10]:
        key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this key is required"
        elif problem["type"] == "model_type":
            message = "this must be a table"
        problems.append(f"{key[1:]}: {message}" if key else message)
    return "; ".join(problems)
