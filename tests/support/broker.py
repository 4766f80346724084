"""Apache Kafka itself, from its Maven Central jars: one KRaft node on loopback."""

import asyncio
import atexit
import fcntl
import functools
import hashlib
import json
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.errors import KafkaError

from cbcdmon.daemon.ports import free_port
from tests.support.waiting import wait_for

POM = Path(__file__).with_name("broker-pom.xml")
JAVA = ["java", "-Xmx300m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
USERNAME, PASSWORD = "monitor", "broker-password-1"
PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/data
controller.quorum.voters=1@127.0.0.1:{control}
controller.listener.names=CONTROL
inter.broker.listener.name=PLAIN
listener.security.protocol.map=CONTROL:PLAINTEXT,PLAIN:PLAINTEXT,FAR:PLAINTEXT,TLS:SSL,SASL:SASL_SSL
listeners=CONTROL://127.0.0.1:{control},{direct},FAR://127.0.0.1:{far}
advertised.listeners={direct},FAR://127.0.0.1:{relay}
ssl.keystore.location={folder}/broker.p12
ssl.keystore.type=PKCS12
ssl.keystore.password=keystore
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config={login}.plain.PlainLoginModule required {user};
listener.name.sasl.scram-sha-256.sasl.jaas.config={login}.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config={login}.scram.ScramLoginModule required;
num.partitions=3
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
log.cleaner.dedupe.buffer.size=4000000
log.index.size.max.bytes=100000
"""


def classpath() -> str:
    """Maven resolves the jars once; the answer is kept beside its repository."""
    name = f"cbcdmon-broker-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}.classpath"
    kept = Path.home() / ".m2" / name
    kept.parent.mkdir(exist_ok=True)
    with POM.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test processes run side by side.
        if not kept.exists() or not all(Path(jar).exists() for jar in kept.read_text().split(":")):
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
            command = ["mvn", "-B", "-q", "-f", POM, goal, f"-Dmdep.outputFile={kept}"]
            subprocess.run(command, check=True, capture_output=True, timeout=240)
        return kept.read_text()


def _quiet_port() -> int:
    """Below those that the system hands out, so that nobody takes it during a restart."""
    return free_port(preferred=10_000 + secrets.randbelow(8000))


class Broker:
    """Listeners: `plain`; `tls`; `sasl`, over TLS; and `far`, which is advertised at `relay`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.certificate = folder, folder / "broker.pem"
        self.ports: dict[str, int] = {}
        for name in ("control", "plain", "tls", "sasl", "far", "relay"):
            while (port := _quiet_port()) in self.ports.values():
                pass
            self.ports[name] = port
        self.address = self.listener("plain")
        self._java = [*JAVA, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath()]
        self._process: subprocess.Popen | None = None
        self._format()

    def listener(self, name: str) -> str:
        return f"127.0.0.1:{self.ports[name]}"

    def start(self, *, wait: bool = True) -> None:
        if self._process is None:
            with (self.folder / "broker.log").open("a") as log:
                command = [*self._java, "kafka.Kafka", self.folder / "server.properties"]
                self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self.thaw()
        if wait:
            wait_for(self._answers, "the broker", 180)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None

    def freeze(self) -> None:
        """A black hole: connections open, and nothing answers."""
        if self._process:
            self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGCONT)

    def records(self, topic: str) -> list[ConsumerRecord]:
        """Everything that the topic holds now."""
        return in_thread(self._read(topic))

    def events(self, topic: str) -> list[dict]:
        return [json.loads(record.value) for record in self.records(topic)]

    async def _read(self, topic: str) -> list[ConsumerRecord]:
        consumer = AIOKafkaConsumer(
            topic,
            bootstrap_servers=self.address,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
        )
        found = []
        async with consumer:
            for partition, end in (await consumer.end_offsets(list(consumer.assignment()))).items():
                while await consumer.position(partition) < end:
                    found += (await consumer.getmany(partition, timeout_ms=200)).get(partition, [])
        return found

    def _answers(self) -> bool:
        assert self._process.poll() is None, (self.folder / "broker.log").read_text()
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.ports["plain"])):
                return False
        try:
            self.records("probe")
        except KafkaError:
            return False
        return True

    def _format(self) -> None:
        direct = ",".join(f"{n.upper()}://{self.listener(n)}" for n in ("plain", "tls", "sasl"))
        properties = self.folder / "server.properties"
        properties.write_text(
            PROPERTIES.format(
                folder=self.folder,
                direct=direct,
                login="org.apache.kafka.common.security",
                user=f'user_{USERNAME}="{PASSWORD}"',
                **self.ports,
            )
        )
        store = ["-keystore", self.folder / "broker.p12", "-storepass", "keystore", "-alias", "b"]
        key = ["-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"]
        users = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={USERNAME},password={PASSWORD}]"
            for bits in (256, 512)
        ]
        storage = ["kafka.tools.StorageTool", "format", "-t", "Y2JjZG1vbi10ZXN0cy0wMQ"]
        for command in (
            ["keytool", "-genkeypair", *store, *key],
            ["keytool", "-exportcert", "-rfc", *store, "-file", self.certificate],
            [*self._java, *storage, "-c", properties, *users],
        ):
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr


def in_thread(coroutine):
    """Runs a coroutine to its end, whether or not the caller is on an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def new_name(prefix: str = "alerts") -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


@functools.cache
def shared_broker() -> Broker:
    """One for the whole process, as starting it takes seconds."""
    folder = Path(tempfile.mkdtemp(prefix="cbcdmon-broker-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    broker = Broker(folder)
    atexit.register(broker.kill)
    return broker


@pytest.fixture
def kafka() -> Broker:
    """A running broker. Tests share it, so each names its own topics with `new_name`."""
    if not all(map(shutil.which, ("java", "keytool", "mvn"))):
        pytest.skip("Apache Kafka is fetched with Maven and needs Java 17; install both")
    try:
        broker = shared_broker()
    except subprocess.SubprocessError:
        pytest.skip("Maven could not fetch Apache Kafka's jars from Maven Central")
    broker.start()
    return broker
