"""The API and reports on a journal of a million detections, and alerts beside a busy console.

The journal is synthetic: 32 streams and 2,000 references over 30 days.
"""

import argparse
import json
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psutil

from cbcdmon import events
from cbcdmon.daemon.journal import Journal
from cbcdmon.evaluation.synthetic import Footage, Piece, write_programme
from tests.support import history
from tests.support.broadcast import Broadcast
from tests.support.daemon import Daemon, cbcdmon, stream_table

STREAMS, REFERENCES, DAYS = 32, 2000, 30
START = history.at("00:00", "2025-01-01")
DAY = f"from={history.DAY}&to={history.DAY}"
CONFIG = 'timezone = "Europe/Paris"\n[retention]\njournal_days = 100_000\n'
PAGES = (
    "detections",
    f"detections?{DAY}",
    f"detections?cursor={START + 9000}_0",
    "detections?stream=s7",
    "detections?reference=r7",
    "detections?stream=s7&reference=absent",
    "detections?open=true",
    "detections?limit=1000",
    f"gaps?{DAY}",
    f"timeline?{DAY}&stream=s7",
    f"timeline?{DAY}",
    "streams",
)
LIVE_STREAMS, CLIENTS = 4, 8


def fill_journal(state: Path, count: int) -> None:
    """Rows are inserted in bulk, as the journal's own path syncs the disk for each event."""
    draw = random.Random(1)
    link = {
        "url": "/api/v1/evidence/0123456789abcdef0123/aired.jpg",
        "sha256": "0" * 64,
        "bytes": 1,
    }
    template = history.copy(
        "",
        "",
        0,
        metadata={"advertiser": "Example Stores", "campaign": "Spring"},
        evidence=dict.fromkeys(("aired", "reference", "clip"), link),
        score_history=[[1000 + step * 0.53, 0.97] for step in range(50)],
    )

    def rows():
        for number in range(count):
            start, name = START + number * DAYS * 86_400 / count, f"{draw.getrandbits(80):020x}"
            stream, reference = f"s{number % STREAMS}", f"r{draw.randrange(REFERENCES)}"
            fields = {"detection": name, "airing": name, "stream": stream, "reference": reference}
            times = {
                "started_at": events.format_unix(start),
                "ended_at": events.format_unix(start + 30),
            }
            text = events.to_json(template | fields | times)
            yield (*fields.values(), start, start + 30, text)

    with closing(Journal(state)) as journal, journal.database as database:
        database.execute("PRAGMA cache_size = -1000000")
        database.executemany("INSERT INTO detections VALUES (?,?,?,?,?,?,0,NULL,NULL,?)", rows())
    hours = range(int(START), int(START) + DAYS * 86_400, 6 * 3600)
    periods = (
        history.watched(f"s{n}", t + 20, t + 6 * 3600) for n in range(STREAMS) for t in hours
    )
    history.write(state, *periods)


def time_pages(daemon: Daemon) -> None:
    process = psutil.Process(daemon.process.pid)
    for page in PAGES:
        walls, cpu_s = [], -sum(process.cpu_times()[:2])
        for _ in range(20):
            walls.append(daemon.request("GET", f"/api/v1/{page}").raise_for_status().elapsed)
        cpu_s += sum(process.cpu_times()[:2])
        wall_s = statistics.median(walls).total_seconds()
        print(f"{wall_s * 1000:6.1f} ms median, {cpu_s * 50:6.1f} ms CPU  {page}")


def time_report(config: Path, *arguments: object) -> None:
    began_s, cpu_s = time.monotonic(), -sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = cbcdmon("report", "--config", config, *arguments, check=True)
    cpu_s += sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall_s, rows = time.monotonic() - began_s, done.stdout.count("\n") - 1
    print(f"{wall_s:6.2f} s, {cpu_s:6.2f} s CPU, {rows} rows  report", *arguments)


def browse(url: str, paths: tuple[str, ...], until: float) -> int:
    """Asks without pause, and counts the answers."""
    count = 0
    with httpx.Client(base_url=f"{url}/api/v1/", timeout=300, trust_env=False) as client:
        while time.time() < until:
            client.get(paths[count % len(paths)]).raise_for_status()
            count += 1
    return count


def time_alerts(daemon: Daemon, seconds: float, clients: int) -> None:
    """From the worker's deciding on an event to its arrival on the daemon's standard output."""
    work = [(f"reports/as-run?{DAY}",), *[(*PAGES, "streams/live0/picture")] * clients][:clients]
    until, seen, delays_s = time.time() + seconds, len(daemon.output), []
    with ProcessPoolExecutor(CLIENTS) as pool:
        answers = [pool.submit(browse, daemon.url, paths, until) for paths in work]
        while time.time() < until:
            for line in daemon.output[seen:]:
                delays_s.append(time.time() - events.to_unix(json.loads(line)["emitted_at"]))
                seen += 1
            time.sleep(0.002)
    requests = sum(answer.result() for answer in answers)
    print(
        f"{clients} clients, {requests} requests, {len(delays_s)} alerts: median "
        f"{statistics.median(delays_s) * 1000:.0f} ms, worst {max(delays_s) * 1000:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=40, help="of alerts, quiet and then busy")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the journal")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, media = options.keep or Path(name), Path(name)
        if not (folder / "state").exists():
            fill_journal(folder / "state", options.detections)
        advert = Piece(Footage(1), 4)
        write_programme(media / "advert.mp4", [advert])
        write_programme(media / "air.ts", [Piece(Footage(2), 4), advert])
        cbcdmon("add", "--library", media / "library", media / "advert.mp4", check=True)
        toml = f'library = "{media}/library"\n{CONFIG}'
        with Daemon(folder, toml) as daemon:
            time_pages(daemon)
            day = ("--from", history.DAY, "--to", history.DAY)
            time_report(daemon.config, *day)
            time_report(daemon.config, *day, "--gaps")
        with ExitStack() as stack:
            for number in range(LIVE_STREAMS):
                url = stack.enter_context(Broadcast(media / "air.ts")).url
                toml += stream_table(f"live{number}", url)
                time.sleep(0.7)
            daemon = stack.enter_context(Daemon(folder, toml))
            time.sleep(5)
            for clients in (0, CLIENTS):
                time_alerts(daemon, options.seconds, clients)


if __name__ == "__main__":
    main()
