"""The outbox against Apache Kafka itself."""

import asyncio
import json
from contextlib import asynccontextmanager, closing, suppress

import psutil
import pytest

from cbcdmon.config import KafkaConfig
from cbcdmon.daemon import kafka as connections
from cbcdmon.daemon import publisher as publishers
from cbcdmon.daemon.journal import Journal
from cbcdmon.daemon.ports import free_port
from cbcdmon.daemon.publisher import Publisher, sink_for
from cbcdmon.daemon.recorder import Recorder
from tests.daemon.samples import copy
from tests.support.broker import PASSWORD, USERNAME, new_name
from tests.support.waiting import until


@asynccontextmanager
async def publishing(folder, **settings):
    with closing(Journal(folder)) as journal:
        recorder = Recorder(journal)
        publisher = Publisher(recorder, sink_for(KafkaConfig(**settings)))
        task = asyncio.create_task(publisher.run())
        try:
            yield recorder, publisher
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


def numbered(numbers):
    return [copy(at=100 * n, number=n, stream=f"stream-{n % 3}") for n in numbers]


async def test_a_record_has_its_stream_as_key_and_cloudevents_headers(kafka, tmp_path):
    topic, event = new_name(), copy()
    async with publishing(tmp_path, bootstrap_servers=kafka.address, topic=topic) as (recorder, _):
        recorder.record(event)
        await until(lambda: not recorder.journal.count_unsent())
    (record,) = kafka.records(topic)
    assert (record.key, json.loads(record.value)) == (b"one", event)
    assert {name: value.decode() for name, value in record.headers} == {
        "ce_specversion": "1.0",
        "ce_id": event["id"],
        "ce_type": "copy.ended",
        "ce_source": "/cbcdmon",
        "ce_subject": "one",
        "ce_time": event["emitted_at"],
        "content-type": "application/json",
    }


async def test_events_arrive_in_order_through_a_black_hole_a_kill_and_a_restart(
    kafka, tmp_path, monkeypatch
):
    monkeypatch.setattr(connections, "SEND_TIMEOUT_S", 2)
    topic, given = new_name(), numbered(range(1500))
    settings = {"bootstrap_servers": kafka.address, "topic": topic}
    async with publishing(tmp_path, **settings) as (recorder, publisher):
        recorder.journal.write(given[:1000])
        await until(lambda: recorder.journal.count_unsent() < 1000)
        kafka.freeze()
        recorder.record(given[1000])
        await until(lambda: publisher.error)
        assert publisher.oldest_age_s() > 0
        kafka.thaw()
        recorder.journal.write(given[1001:])
        waiting = recorder.journal.count_unsent()
        await until(lambda: recorder.journal.count_unsent() < waiting)
        kafka.kill()
        assert recorder.journal.count_unsent()
    # A new daemon, which finds the broker down.
    async with publishing(tmp_path, **settings) as (recorder, publisher):
        await until(lambda: publisher.error)
        await asyncio.to_thread(kafka.start)
        await until(lambda: not recorder.journal.count_unsent())
        assert publisher.error is None
    first_deliveries = {event["id"]: event for event in kafka.events(topic)}.values()
    by_stream = {"key": lambda event: event["stream"]}
    assert sorted(first_deliveries, **by_stream) == sorted(given, **by_stream)


async def test_an_hour_of_retries_leaks_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(publishers, "FIRST_RETRY_S", 0)
    connect, footprints = connections.producing, []

    def counting(options):
        footprints.append((len(asyncio.all_tasks()), psutil.Process().num_fds()))
        return connect(options)

    monkeypatch.setattr(connections, "producing", counting)
    async with publishing(tmp_path, bootstrap_servers=f"127.0.0.1:{free_port()}") as (recorder, _):
        recorder.record(copy())
        await until(lambda: len(footprints) > 3600 / publishers.MAX_RETRY_S)
        assert recorder.journal.count_unsent() == 1
    (tasks, descriptors), (last_tasks, last_descriptors) = footprints[5], footprints[-1]
    assert last_tasks <= tasks + 2
    assert last_descriptors <= descriptors + 2


def secured(kafka, mechanism):
    settings = {"tls": True, "ca_file": kafka.certificate, "topic": new_name()}
    if mechanism is None:
        return settings | {"bootstrap_servers": kafka.listener("tls")}
    login = {"sasl_mechanism": mechanism, "username": USERNAME, "password": PASSWORD}
    return settings | login | {"bootstrap_servers": kafka.listener("sasl")}


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
async def test_tls_and_sasl(kafka, tmp_path, mechanism):
    settings = secured(kafka, mechanism)
    async with publishing(tmp_path, **settings) as (recorder, _):
        recorder.record(copy())
        await until(lambda: not recorder.journal.count_unsent())
    assert [event["id"] for event in kafka.events(settings["topic"])] == [copy()["id"]]


@pytest.mark.parametrize(
    ("change", "logged"),
    [({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"), ({"password": "wrong"}, "Authentication")],
)
async def test_a_refused_connection_keeps_the_event_and_logs_the_cause(
    kafka, tmp_path, caplog, change, logged
):
    async with publishing(tmp_path, **secured(kafka, "PLAIN") | change) as (recorder, publisher):
        recorder.record(copy())
        await until(lambda: publisher.error)
        assert recorder.journal.count_unsent() == 1
    assert logged in caplog.text + publisher.error
