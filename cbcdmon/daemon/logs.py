"""Logs on standard error: plain lines on a terminal, JSON elsewhere, and never a secret."""

import logging
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

import structlog
from structlog.typing import Processor

from cbcdmon.media.urls import redact

if TYPE_CHECKING:  # Workers log too, and need no pydantic.
    from cbcdmon.config import Config, StreamConfig

# Shorter secrets would blank out ordinary words and numbers. Nothing logs them on purpose.
MIN_SECRET_LENGTH = 6
REPEAT_AFTER_S = 60.0


class Redactor:
    """Blanks the credentials in any URL, and the configured secrets wherever they stand."""

    def __init__(self) -> None:
        self._secrets: list[str] = []

    def learn(self, config: "Config", streams: Iterable["StreamConfig"]) -> None:
        secrets = [
            config.http.token,
            config.kafka and config.kafka.password,
            config.cluster and config.cluster.secret,
        ]
        for stream in streams:
            secrets += [stream.password, *stream.headers.values()]
        long = {secret for secret in secrets if secret and len(secret) >= MIN_SECRET_LENGTH}
        self._secrets = sorted(long | {quote(s, safe="") for s in long}, key=len, reverse=True)

    def clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return redact(text)


class _Repeats(logging.Filter):
    """During an outage, aiokafka says the same thing ten times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka"):
            return True
        if "it is rebalancing" in str(record.msg):  # That is how a node hears of a new deal.
            return False
        place, now_s = (record.pathname, record.lineno), time.monotonic()
        if now_s - self._said_at_s.get(place, -REPEAT_AFTER_S) < REPEAT_AFTER_S:
            return False
        self._said_at_s[place] = now_s
        return True


def configure_logging(level: str, redactor: Redactor) -> None:
    def clean(_logger: object, _name: str, fields: structlog.typing.EventDict) -> dict[str, object]:
        return {
            key: value if isinstance(value, int | float | None) else redactor.clean(str(value))
            for key, value in fields.items()
        }

    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", utc=True),
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*stamps, structlog.stdlib.add_logger_name],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            clean,
            structlog.dev.ConsoleRenderer()
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    handler.addFilter(_Repeats())
    # Libraries stay at warnings: their debug output holds the bytes of SASL exchanges.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("cbcdmon").setLevel(level.upper())
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
