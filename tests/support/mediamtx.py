"""A real mediamtx on loopback, which serves one published stream over every protocol."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import av
import pytest

from tests.support.feeds import in_background, self_signed, unused_port

USER, PASSWORD = "viewer", "hunter2!pw"
PASSPHRASE = "a-long-passphrase"


class MediaMtx:
    """The path `open` is for anyone; `closed` needs the user and password."""

    def __init__(self, folder: Path) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        places = os.pathsep.join([os.environ["PATH"], str(cache / "cbcdmon/mediamtx/bin")])
        if not (program := shutil.which("mediamtx", path=places)):
            pytest.skip("needs mediamtx; see .ci/setup.d/media.sh")
        self.certificate = self_signed(folder / "mediamtx.pem")
        self.ports = {name: unused_port() for name in ("rtsp", "rtsps", "rtmp", "rtmps", "hls")}
        self.ports["srt"] = unused_port(socket.SOCK_DGRAM)
        self.ports["rtp"] = unused_port(socket.SOCK_DGRAM) & ~1
        self.ports["rtcp"] = self.ports["rtp"] + 1
        self.ports["srtp"] = unused_port(socket.SOCK_DGRAM) & ~1
        self.ports["srtcp"] = self.ports["srtp"] + 1
        anyone = [{"action": "publish"}, {"action": "read", "path": "open"}]
        settings = {
            **{f"{name}Address": f"127.0.0.1:{port}" for name, port in self.ports.items()},
            **{
                f"{name}Server{part}": str(self.certificate)
                for name in ("rtsp", "rtmp")
                for part in ("Key", "Cert")
            },
            "rtspTransports": ["tcp", "udp"],
            "rtspEncryption": "optional",
            "rtmpEncryption": "optional",
            "hlsVariant": "lowLatency",
            "hlsAlwaysRemux": True,
            "webrtc": False,
            "authInternalUsers": [
                {"user": "any", "permissions": anyone},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"open": {}, "closed": {"srtReadPassphrase": PASSPHRASE}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))
        self._log = folder / "mediamtx.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen([program, "mediamtx.yml"], cwd=folder, stdout=log)

    def __enter__(self) -> "MediaMtx":
        self.wait_for("[SRT] listener opened")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + 60
        while text not in (log := self._log.read_text()):
            assert self.process.poll() is None, log
            assert time.monotonic() < deadline, log
            time.sleep(0.05)

    def url(self, protocol: str, path: str = "open") -> str:
        address = f"127.0.0.1:{self.ports[protocol]}"
        if protocol == "hls":
            return f"http://{address}/{path}/index.m3u8"
        if protocol == "srt":
            return f"srt://{address}?streamid=read:{path}"
        return f"{protocol}://{address}/{path}"

    @contextlib.contextmanager
    def publishing(self, flv: bytes, path: str = "open") -> Iterator[None]:
        """Publishes this file over RTMP in real time, again and again."""
        with in_background(lambda stop: _publish(flv, self.url("rtmp", path), stop)):
            self.wait_for("converting into HLS" if path == "open" else f"path '{path}'")
            yield


def _publish(flv: bytes, url: str, stop: threading.Event) -> None:
    with contextlib.suppress(av.FFmpegError), av.open(url, "w", "flv") as output:
        streams, began_s, offset_ms = [], time.monotonic(), 0
        while not stop.is_set():
            with av.open(io.BytesIO(flv)) as source:
                streams = streams or [output.add_stream_from_template(s) for s in source.streams]
                for packet in source.demux():
                    if packet.size and not stop.is_set():
                        packet.pts, packet.dts = packet.pts + offset_ms, packet.dts + offset_ms
                        stop.wait(began_s + packet.dts / 1000 - time.monotonic())
                        packet.stream = streams[packet.stream_index]
                        output.mux(packet)
                offset_ms += source.duration // 1000 + 40
