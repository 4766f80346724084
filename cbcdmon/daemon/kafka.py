"""Connections to Kafka, and a producer that can be given up on."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaProducer

from cbcdmon.config import KafkaConfig
from cbcdmon.errors import UsageError
from cbcdmon.events import Event, to_json

# aiokafka's idempotent producer waits for a dead broker for ever, so we keep the time ourselves.
SEND_TIMEOUT_S = 15.0
REQUEST_TIMEOUT_MS = 10_000
STOP_TIMEOUT_S = 0.5


def client_options(kafka: KafkaConfig) -> dict[str, Any]:
    """Arguments that aiokafka's producer, consumer and admin client all take."""
    options: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap_servers,
        "client_id": "cbcdmon",
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "retry_backoff_ms": 250,
        "security_protocol": "SSL" if kafka.tls else "PLAINTEXT",
    }
    if kafka.tls:
        options["ssl_context"] = _tls_context(kafka)
    if kafka.sasl_mechanism:
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.username,
            "sasl_plain_password": kafka.password,
        }
    return options


def _tls_context(kafka: KafkaConfig) -> ssl.SSLContext:
    reading = kafka.ca_file
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
        if reading := kafka.certificate_file:
            # An empty passphrase makes an encrypted key an error instead of a prompt.
            context.load_cert_chain(reading, kafka.key_file, password="")
    except OSError as error:
        raise UsageError(f"kafka: cannot load {reading}: {error.strerror}") from None
    return context


@asynccontextmanager
async def producing(options: dict[str, Any]) -> AsyncIterator[AIOKafkaProducer]:
    producer = AIOKafkaProducer(**options, enable_idempotence=True)
    try:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            await producer.start()
        yield producer
    finally:
        try:
            await asyncio.wait_for(producer.stop(), STOP_TIMEOUT_S)
        except Exception:
            # `stop` hangs on an unsent message, and cancelling it leaves the sender running.
            with suppress(Exception):
                await producer._sender.close()
            await producer.client.close()


async def send(
    producer: AIOKafkaProducer, topic: str, key: str, value: bytes | None, **more: Any
) -> None:
    async with asyncio.timeout(SEND_TIMEOUT_S):
        await producer.send_and_wait(topic, value, key.encode(), **more)


async def send_events(producer: AIOKafkaProducer, topic: str, batch: list[Event]) -> None:
    """Streams go side by side, but each has one event in flight, so none overtakes a failed one."""

    async def send_stream(stream: str) -> None:
        for event in batch:
            if event["stream"] == stream:
                value = to_json(event).encode()
                await send(producer, topic, stream, value, headers=cloud_event_headers(event))

    sending = map(send_stream, {event["stream"] for event in batch})
    for outcome in await asyncio.gather(*sending, return_exceptions=True):
        if outcome is not None:
            raise outcome


def cloud_event_headers(event: Event) -> list[tuple[str, bytes]]:
    """The CloudEvents 1.0 Kafka binding, in binary mode."""
    headers = {
        "ce_specversion": "1.0",
        "ce_id": event["id"],
        "ce_type": event["type"],
        "ce_source": "/cbcdmon",
        "ce_subject": event["stream"],
        "ce_time": event["emitted_at"],
        "content-type": "application/json",
    }
    return [(name, value.encode()) for name, value in headers.items()]
