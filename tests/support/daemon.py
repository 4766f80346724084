"""`cbcdmon run` as a real process, seen from outside."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from cbcdmon.daemon.journal import open_reader
from tests.support.waiting import wait_for

CBCDMON = [sys.executable, "-m", "cbcdmon"]


def cbcdmon(*arguments: object, **more) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*CBCDMON, *map(str, arguments)], capture_output=True, text=True, **more)


def stream_table(name: str, url: str) -> str:
    return f'\n[[streams]]\nid = "{name}"\nurl = "{url}"\n'


class Daemon:
    """Unless `toml` says otherwise, the library lies in `folder` and HTTP takes any free port."""

    def __init__(self, folder: Path, toml: str = "", env: dict[str, str] | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.config = folder, folder / "cbcdmon.toml"
        self.output: list[str] = []
        self.errors: list[str] = []
        self.url = ""
        self._env = os.environ | (env or {})
        self._http = httpx.Client(timeout=30, trust_env=False)
        self.configure(toml)

    def configure(self, toml: str) -> None:
        library = "" if "library =" in toml else 'library = "library"\n'
        http = "" if "[http]" in toml else '\n[http]\nlisten = "127.0.0.1:0"\n'
        self.config.write_text(library + toml + http, encoding="utf-8")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        family = self.family()
        self.kill()
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        self._http.close()
        if failure:
            print(f"--- {self.folder.name}", *self.errors[-60:], sep="", file=sys.stderr)

    def start(self, *, wait: bool = True) -> None:
        self._logged = len(self.errors)
        command = [*CBCDMON, "run", "--config", self.config]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=self._env, text=True, **pipes)
        self._printing = _collect(self.process.stdout, self.output)
        _collect(self.process.stderr, self.errors)
        if wait:
            try:
                self.wait_until_ready()
            except BaseException:
                self.kill()
                raise

    def wait_until_ready(self) -> None:
        def ready() -> list[dict]:
            assert self.process.poll() is None, "".join(self.errors[self._logged :])
            return self.logs("ready", self._logged)

        self.url = f"http://127.0.0.1:{wait_for(ready, 'the daemon')[0]['port']}"

    def stop(self) -> int:
        self.process.terminate()
        status = self.process.wait(60)
        self._printing.join(30)
        return status

    def kill(self) -> None:
        """The supervisor alone: its workers must notice by themselves."""
        self.process.kill()
        self.process.wait()

    def reload(self) -> None:
        self.process.send_signal(signal.SIGHUP)

    def family(self) -> list[psutil.Process]:
        """The daemon and all its descendants."""
        if self.process.poll() is not None:
            return []
        daemon = psutil.Process(self.process.pid)
        return [daemon, *daemon.children(recursive=True)]

    def worker_pid(self, stream: str) -> int:
        return [line for line in self.logs("stream up") if line["stream"] == stream][-1]["pid"]

    def logs(self, message: str, first: int = 0) -> list[dict]:
        return [json.loads(line) for line in self.errors[first:] if f'"event": "{message}"' in line]

    def query(self, sql: str, *values: object) -> list[tuple]:
        with closing(open_reader(self.folder / "state")) as journal:
            return journal.execute(sql, values).fetchall()

    def events(self, kind: str | None = None, **fields: object) -> list[dict]:
        """From the journal, so whatever the sink."""
        every = [json.loads(body) for (body,) in self.query("SELECT body FROM events ORDER BY seq")]
        wanted = (fields | {"type": kind} if kind else fields).items()
        return [event for event in every if all(event.get(k) == v for k, v in wanted)]

    def wait_for(self, kind: str, count: int = 1, **fields: object) -> dict:
        """The `count`th such event."""
        what = f"{kind} number {count} with {fields}"
        return wait_for(lambda: self.events(kind, **fields)[count - 1 :], what)[0]

    def wait_for_udp(self, port: int) -> None:
        """Until a worker listens on this port, and so would not miss a datagram."""
        wait_for(lambda: port in [c.laddr.port for c in psutil.net_connections("udp4")], "a worker")

    def request(self, method: str, path: str, **more) -> httpx.Response:
        return self._http.request(method, self.url + path, **more)

    def metric(self, name: str, stream: str | None = None) -> float | None:
        return self.by_stream(name).get(stream)

    def by_stream(self, name: str) -> dict[str | None, float]:
        families = text_string_to_metric_families(self.request("GET", "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {s.labels.get("stream"): s.value for s in samples if s.name == name}

    def streams_up(self) -> set[str]:
        return {stream for stream, up in self.by_stream("cbcdmon_stream_up").items() if up}

    def memory_mb(self) -> float:
        """The proportional set size of all its processes."""
        return sum(process.memory_full_info().pss for process in self.family()) / 1e6

    def cpu_s(self) -> float:
        """With that of workers which have ended."""
        return sum(sum(process.cpu_times()[:4]) for process in self.family())


def _collect(pipe, lines: list[str]) -> threading.Thread:
    def read() -> None:
        with pipe:
            for line in pipe:
                lines.append(line)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
