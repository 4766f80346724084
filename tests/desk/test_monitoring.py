"""What ships in config/ and docs/monitoring.md, run against the real programs."""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from cbcdmon.daemon.kafka import producing, send_events
from cbcdmon.daemon.ports import free_port
from tests.support.broker import in_thread, kafka, new_name  # noqa: F401
from tests.support.history import at, copy
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
RULES = ROOT / "config/prometheus"
GUIDE = ROOT / "docs/monitoring.md"
VARIABLES = {"$instance": ".*", "$stream": ".*", "$__range": "1h", "$__rate_interval": "1m"}

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="prometheus and promtool are not on PATH",
)


@contextmanager
def running(*command, **more):
    with subprocess.Popen(command, text=True, **more) as process:
        try:
            yield process
        finally:
            process.kill()


def metric_names(text):
    return set(re.findall(r"\bcbcdmon_\w+", text))


@needs_prometheus
def test_every_alert_rule_passes_its_promtool_test():
    subprocess.run(["promtool", "test", "rules", RULES / "alerts.test.yml"], check=True)
    rules = re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text())
    tested = re.findall(r"- alertname: (\w+)", (RULES / "alerts.test.yml").read_text())
    assert tested == rules


@needs_prometheus
def test_rules_and_the_guide_name_the_metrics_that_the_daemon_has(site):
    text = site.daemon.request("GET", "/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    families = set(re.findall(r"# TYPE (cbcdmon_(?!process_)\w+)", text))
    assert metric_names((RULES / "alerts.yml").read_text()) <= families
    assert metric_names(GUIDE.read_text()) - {"cbcdmon_process_"} == families


@needs_prometheus
def test_every_dashboard_query_finds_data_in_a_real_prometheus(site, tmp_path):
    shutil.copy(RULES / "alerts.yml", tmp_path)
    settings = (RULES / "prometheus.yml").read_text().replace("15s", "1s")
    target = site.daemon.url.removeprefix("http://")
    (tmp_path / "prometheus.yml").write_text(settings.replace("127.0.0.1:9480", target))
    dashboard = json.loads((ROOT / "config/grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series})")
    address = f"127.0.0.1:{free_port()}"

    def has_data(query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        with suppress(httpx.TransportError):
            answer = client.get("/api/v1/query", params={"query": query})
            assert answer.status_code in (200, 503), answer.text
            return answer.is_success and answer.json()["data"]["result"]

    paths = ("--config.file=prometheus.yml", "--storage.tsdb.path=data")
    with (
        running("prometheus", *paths, f"--web.listen-address={address}", cwd=tmp_path),
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):
        for query in queries:
            wait_for(lambda query=query: has_data(query), query)
    assert len(queries) > 15


def test_the_documented_consumer_keeps_each_event_once(kafka, tmp_path):  # noqa: F811
    [program] = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    topic, path = new_name(), tmp_path / "events.sqlite"
    first, second, third = (copy("one", "advert", at(f"1{hour}:00")) for hour in range(3))

    async def publish(batch):
        async with producing({"bootstrap_servers": kafka.address}) as producer:
            await send_events(producer, topic, batch)

    def consume_until(last):
        command = (sys.executable, "-u", "-c", program, kafka.address, topic, path)
        with running(*command, stdout=subprocess.PIPE) as consumer:
            lines = iter(consumer.stdout.readline, "")
            printed = [next(lines)]
            while last["id"] not in printed[-1]:
                printed.append(next(lines))
            consumer.send_signal(signal.SIGINT)
            consumer.wait(60)
        return [line.split()[0] for line in printed]

    in_thread(publish([first, first, second]))
    assert consume_until(second) == [first["id"], second["id"]]
    in_thread(publish([second, first, third]))
    assert consume_until(third) == [third["id"]]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM events").fetchone() == (3,)
