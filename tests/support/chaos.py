"""Injects seeded faults into a daemon, then compares what aired with what a consumer received."""

import random
import resource
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from cbcdmon.events import to_unix
from cbcdmon.library.store import Library
from tests.support import adding
from tests.support.broadcast import Broadcast
from tests.support.broker import Broker, new_name
from tests.support.channel import RADIO, make_station
from tests.support.daemon import Daemon, stream_table
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
SPOT_S, BREAK_S = 12, 3
SPOTS = ("first", "second", "third")
STREAMS = ("one", "two", "three")
# An airing that was watched for this long without a break must have been reported.
FINDABLE_S = 7.0
WEIGHTS = {
    "drop_source": 24,
    "stall_source": 12,
    "kill_worker": 24,
    "kill_fork_server": 3,
    "kill_daemon": 8,
    "restart_daemon": 3,
    "reload": 4,
    "fill_disk": 8,
    "kill_add": 6,
    "freeze_broker": 6,
    "kill_broker": 2,
}


@dataclass(frozen=True)
class Verdict:
    """`problems` counts what must not happen."""

    faults: dict[str, int]
    journaled: int
    redelivered: int
    aired: int
    findable: int
    reported: int
    problems: dict[str, int]


class Chaos:
    def __init__(self, folder: Path, broker: Broker, seed: int) -> None:
        self._folder, self._broker, self._random = folder, broker, random.Random(seed)
        schedule = [slot for spot in SPOTS for slot in ((spot, SPOT_S), (None, BREAK_S))]
        self._station = make_station(folder, schedule, RADIO)
        self._topic = new_name("chaos")

    def draw(self, count: int) -> list[str]:
        return self._random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)

    def run(self, faults: list[str], mean_pause_s: float) -> Verdict:
        toml = f'[kafka]\nbootstrap_servers = "{self._broker.address}"\ntopic = "{self._topic}"\n'
        toml += "[sources]\nread_timeout_seconds = 1.5\nmax_retry_seconds = 0.5\n"
        with ExitStack() as stack:
            self._channels = {
                name: stack.enter_context(Broadcast(self._station.channel)) for name in STREAMS
            }
            toml += "".join(stream_table(name, c.url) for name, c in self._channels.items())
            self._daemon = daemon = stack.enter_context(Daemon(self._folder, toml))
            daemon.wait_for("copy.started")
            for fault in faults:
                getattr(self, fault)()
                time.sleep(self._random.uniform(0, 2 * mean_pause_s))
            self._broker.start()
            wait_for(lambda: daemon.streams_up() == set(STREAMS), "all streams to be up again")
            wait_for(lambda: not daemon.query("SELECT * FROM outbox"), "the outbox to drain")
            assert daemon.stop() == 0
        return self._judge(Counter(faults))

    def drop_source(self) -> None:
        self._channels[self._random.choice(STREAMS)].drop_clients()

    def stall_source(self) -> None:
        channel = self._channels[self._random.choice(STREAMS)]
        channel.is_stalled = True
        time.sleep(self._random.uniform(0.5, 3))
        channel.is_stalled = False

    def kill_worker(self) -> None:
        pick = self._random.random()
        workers = wait_for(
            lambda: [p for s in self._fork_servers() for p in s.children()], "workers"
        )
        with suppress(psutil.NoSuchProcess):
            workers[int(pick * len(workers))].kill()

    def kill_fork_server(self) -> None:
        wait_for(self._fork_servers, "a fork server")[0].kill()
        self.drop_source()

    def kill_daemon(self) -> None:
        self._daemon.kill()
        self._daemon.start()

    def restart_daemon(self) -> None:
        assert self._daemon.stop() == 0
        self._daemon.start()

    def reload(self) -> None:
        self._daemon.reload()

    def fill_disk(self) -> None:
        """With a file size limit of nothing, every write of the supervisor's fails."""
        pid, unlimited = self._daemon.process.pid, resource.RLIM_INFINITY
        wait_for(self._fork_servers, "a fork server")  # Or a new one would inherit the limit.
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
        self.drop_source()
        wait_for(lambda: "journal" in self._daemon.request("GET", "/healthz").text, "the alarm")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_for(lambda: "journal" not in self._daemon.request("GET", "/healthz").text, "recovery")

    def kill_add(self) -> None:
        """Killed at some point among a run of additions and merges."""
        library = self._station.library
        command = [sys.executable, "-m", "tests.support.adding", library]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as writer:
            assert writer.stdout.readline()
            time.sleep(self._random.uniform(0, 0.2))
            writer.kill()

    def freeze_broker(self) -> None:
        self._broker.freeze()
        self.drop_source()
        time.sleep(self._random.uniform(0.5, 3))
        self._broker.thaw()

    def kill_broker(self) -> None:
        self._broker.kill()
        self.drop_source()
        self._broker.start(wait=False)

    def _fork_servers(self) -> list[psutil.Process]:
        children = psutil.Process(self._daemon.process.pid).children()
        alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in alive if "forkserver" in " ".join(child.cmdline())]

    def _judge(self, faults: Counter) -> Verdict:
        journaled, delivered = self._daemon.events(), self._broker.events(self._topic)
        received = list({event["id"]: event for event in delivered}.values())
        starts = {e["detection"] for e in received if e["type"] == "copy.started"}
        ends = [event for event in received if event["type"] == "copy.ended"]
        airings: dict[tuple[str, int], set[str]] = {}
        false_alarms = 0
        for end in ends:
            slot, error_s = self._slot_of(end)
            false_alarms += SPOTS[slot % len(SPOTS)] != end["reference"] or abs(error_s) > 3
            airings.setdefault((end["stream"], slot), set()).add(end["airing"])
        watched_s = self._longest_watched_s()
        findable = {key for key, seconds in watched_s.items() if seconds >= FINDABLE_S}

        def ids(events: list[dict], stream: str) -> list[str]:
            return [event["id"] for event in events if event["stream"] == stream]

        problems = {
            "journaled but not received": len(
                {event["id"] for event in journaled} - {event["id"] for event in received}
            ),
            "streams out of order": sum(ids(journaled, s) != ids(received, s) for s in STREAMS),
            "starts without an end": len(starts - {end["detection"] for end in ends}),
            "false alarms": false_alarms,
            "watched airings missed": len(findable - airings.keys()),
            "airings counted twice": sum(len(names) > 1 for names in airings.values()),
            "airings merged": sum(map(len, airings.values())) - len(set().union(*airings.values())),
            "damaged stores": self._count_damage(),
        }
        return Verdict(
            dict(faults),
            len(journaled),
            len(delivered) - len(received),
            len(watched_s),
            len(findable),
            len(airings),
            problems,
        )

    def _slot_of(self, end: dict) -> tuple[int, float]:
        """Which of the channel's spots, counted from its start, and how far off that it lies."""
        channel = self._channels[end["stream"]]
        slot_s = channel.loop_s / len(SPOTS)
        began_s = to_unix(end["started_at"]) - end["reference_start"] - channel.started_at
        return round(began_s / slot_s), began_s - round(began_s / slot_s) * slot_s

    def _longest_watched_s(self) -> dict[tuple[str, int], float]:
        """For each airing, the most that one connection claims to have examined."""
        longest = {}
        for stream, channel in self._channels.items():
            sql = "SELECT started_at, ended_at FROM watched WHERE stream = ?"
            periods = self._daemon.query(sql, stream)
            slot_s = channel.loop_s / len(SPOTS)
            for slot in range(int((max(periods)[1] - channel.started_at) / slot_s) + 1):
                start = channel.started_at + slot * slot_s
                overlaps = (min(b, start + SPOT_S) - max(a, start) for a, b in periods)
                longest[stream, slot] = max(overlaps)
        return longest

    def _count_damage(self) -> int:
        damage = self._daemon.query("PRAGMA integrity_check") != [("ok",)]
        with Library.open(self._station.library) as library:
            return damage + adding.count_damaged(library)
