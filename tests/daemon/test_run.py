"""The daemon as users run it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import jsonschema
import psutil
import pytest

from cbcdmon.daemon.ports import free_port
from cbcdmon.events import SCHEMA_PATH
from cbcdmon.media.sending import send_udp
from tests.support.broadcast import Broadcast
from tests.support.broker import new_name
from tests.support.channel import make_station
from tests.support.daemon import CBCDMON, Daemon, cbcdmon, stream_table
from tests.support.waiting import wait_for

QUICK = "\n[sources]\nstall_seconds = 3\nmax_retry_seconds = 0.3\n"


def test_each_airing_on_udp_reaches_kafka_as_one_start_and_one_end(kafka, tmp_path):
    station = make_station(tmp_path, [(None, 4), ("cola", 6), (None, 3), ("cola", 6), (None, 7)])
    port, topic = free_port(socket.SOCK_DGRAM), new_name()
    toml = f'[kafka]\nbootstrap_servers = "{kafka.address}"\ntopic = "{topic}"\n'
    with Daemon(tmp_path, toml + stream_table("one", f"udp://127.0.0.1:{port}")) as daemon:
        daemon.wait_for_udp(port)
        send_udp(station.channel, port, speed=3)
        daemon.wait_for("copy.ended", 2)
        assert daemon.metric("cbcdmon_detections_total", stream="one") == 2
        assert daemon.metric("cbcdmon_library_references") == 1
        assert daemon.request("GET", "/healthz").status_code == 200
        wait_for(lambda: len(kafka.events(topic)) == len(daemon.events()), "delivery")
        family = daemon.family()
        assert daemon.stop() == 0
        wait_for(lambda: not any(map(is_alive, family)), "all processes to end")
    received = kafka.events(topic)
    for event in received:
        jsonschema.validate(event, json.loads(SCHEMA_PATH.read_text()))
    kinds = [event["type"] for event in received if event["type"] != "copy.updated"]
    assert kinds[:5] == ["stream.up", *["copy.started", "copy.ended"] * 2]
    ends = [event for event in received if event["type"] == "copy.ended"]
    edges = [edge for end in ends for edge in (end["stream_start"], end["stream_end"])]
    assert edges == pytest.approx([4, 10, 13, 19], abs=0.5)
    assert len({end["airing"] for end in ends}) == 2
    assert daemon.output == []


@pytest.mark.parametrize("profile", ["multimodal", "tree"])
def test_a_papers_profile_watches_a_live_stream(tmp_path, profile):
    station = make_station(tmp_path, [(None, 4), ("cola", 8), (None, 12)], profile=profile)
    port = free_port(socket.SOCK_DGRAM)
    with Daemon(tmp_path, stream_table("one", f"udp://127.0.0.1:{port}")) as daemon:
        daemon.wait_for_udp(port)
        send_udp(station.channel, port, speed=3)
        daemon.wait_for("copy.ended")
        (end,) = daemon.events("copy.ended")
    assert end["reference"] == "cola"
    assert (end["stream_start"], end["stream_end"]) == pytest.approx((4, 12), abs=1)
    assert end["detectors"].keys() & {"dcsift", "sift"}
    assert "clip" in end["evidence"]


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_airing_counts_once_across_every_kind_of_interruption(marathon, tmp_path):
    with Broadcast(marathon.channel) as channel:
        toml = marathon.toml + stream_table("one", channel.url)
        with Daemon(tmp_path, toml) as daemon:
            daemon.wait_for("copy.started")
            channel.drop_clients()
            daemon.wait_for("copy.started", 2)
            os.kill(daemon.worker_pid("one"), signal.SIGKILL)
            daemon.wait_for("copy.started", 3)
            assert daemon.metric("cbcdmon_stream_reconnects_total", stream="one") == 2
            family = daemon.family()
            daemon.kill()
            wait_for(lambda: not any(map(is_alive, family)), "orphaned workers to end")
            daemon.start()
            daemon.wait_for("copy.started", 4)
            assert daemon.stop() == 0
    starts, ends = daemon.events("copy.started"), daemon.events("copy.ended")
    assert [end["detection"] for end in ends] == [start["detection"] for start in starts]
    reasons = [end["reason"] for end in ends]
    assert reasons == ["stream_lost", "worker_died", "daemon_died", "shutdown"]
    assert {event["airing"] for event in starts + ends} == {starts[0]["detection"]}
    assert "daemon_died" in [gap["reason"] for gap in daemon.events("stream.gap")]
    assert list({line: json.loads(line) for line in daemon.output}.values()) == daemon.events()


def test_failing_sources_are_noticed_and_disturb_no_other(marathon, tmp_path):
    path, secret = marathon.channel, "hunter2-hunter2"
    with Broadcast(path) as healthy, Broadcast(path) as stalling, Broadcast(path) as scrambled:
        urls = {
            "healthy": healthy.url,
            "hung": healthy.url,
            "stalling": stalling.url.replace("//", f"//user:{secret}@") + f"?token={secret}",
            "scrambled": scrambled.url,
            "dead": f"rtsp://user:{secret}@127.0.0.1:{free_port()}/live",
        }
        streams = "".join(stream_table(name, url) for name, url in urls.items())
        with Daemon(tmp_path, marathon.toml + QUICK + streams) as daemon:
            failing = ("hung", "stalling", "scrambled")
            for name in ("healthy", *failing):
                daemon.wait_for("stream.up", stream=name)
            stalling.is_stalled = scrambled.is_scrambled = True
            os.kill(daemon.worker_pid("hung"), signal.SIGSTOP)
            downs = [daemon.wait_for("stream.down", stream=name) for name in (*failing, "dead")]
            assert downs[0]["detail"] == "the worker stopped responding"
            assert daemon.metric("cbcdmon_stream_up", stream="stalling") == 0
            stalling.is_stalled = scrambled.is_scrambled = False
            for name, down in zip(failing, downs, strict=False):
                up = daemon.wait_for("stream.up", 2, stream=name)
                gap = daemon.events("stream.gap", stream=name)[0]
                assert (gap["started_at"], gap["ended_at"]) == (
                    down["started_at"],
                    up["started_at"],
                )
                assert gap["seconds"] > 1
            assert len(daemon.events("stream.down", stream="dead")) == 1
            assert daemon.metric("cbcdmon_stream_reconnects_total", stream="dead") > 1
            assert daemon.events("stream.down", stream="healthy") == []
            pages = [daemon.request("GET", page).text for page in ("/metrics", "/api/v1/streams")]
    assert secret not in "".join(daemon.errors + daemon.output + pages)


def test_a_reload_touches_only_changed_streams_and_systemd_is_told(marathon, tmp_path):
    address = f"cbcdmon-test-{os.getpid()}"
    with (
        Broadcast(marathon.channel) as channel,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind("\0" + address)
        told: list[str] = []

        def listen() -> None:
            while "STOPPING=1" not in told:
                told.append(manager.recv(100).decode().split("\n")[0])

        threading.Thread(target=listen, daemon=True).start()
        kept = marathon.toml + stream_table("kept", channel.url)
        toml = kept + stream_table("old", channel.url)
        with Daemon(tmp_path, toml, env={"NOTIFY_SOCKET": "@" + address}) as daemon:
            daemon.wait_for("stream.up", 2)
            daemon.configure(kept + "colour = 1\n")
            daemon.reload()
            wait_for(lambda: daemon.metric("cbcdmon_config_reload_success") == 0, "the refusal")
            assert daemon.events("stream.down") == []
            daemon.configure(kept + stream_table("new", channel.url))
            daemon.reload()
            daemon.wait_for("stream.up", stream="new")
            downs = [(down["stream"], down["reason"]) for down in daemon.events("stream.down")]
            assert downs == [("old", "stream_removed")]
            assert daemon.metric("cbcdmon_stream_up", stream="old") is None
            assert daemon.metric("cbcdmon_config_reload_success") == 1

            second = cbcdmon("run", "--config", daemon.config)
            assert second.returncode == 2
            assert "another daemon is using the state folder" in second.stderr
            assert cbcdmon("backup", "--config", daemon.config, tmp_path / "copy").returncode == 0
            daemon.stop()
    wait_for(lambda: "STOPPING=1" in told, "the last notification")
    states = [message for message in told if message != "WATCHDOG=1"]
    assert states == ["READY=1", *["RELOADING=1", "READY=1"] * 2, "STOPPING=1"]
    assert "WATCHDOG=1" in told
    restored = Daemon(tmp_path / "copy")
    assert len(restored.events("stream.up")) == 3
    assert "(references: 1)" in cbcdmon("check", "--config", restored.config).stdout


def test_it_needs_no_file_and_ends_when_its_reader_does(tmp_path):
    command = [*CBCDMON, "run", "--library", tmp_path / "new", "--listen", "127.0.0.1:0"]
    command.append(f"one=http://127.0.0.1:{free_port()}/?a=b")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as daemon:
        daemon.stdout.close()
        assert b"created an empty library" in daemon.stderr.read()
    assert daemon.returncode == 0


def test_the_unit_is_valid_and_confined(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    text = (Path(__file__).parents[2] / "systemd" / "cbcdmon.service").read_text()
    unit = tmp_path / "cbcdmon.service"
    unit.write_text(text.replace("/opt/cbcdmon/bin/cbcdmon", sys.executable))
    for arguments in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=25"],
    ):
        done = subprocess.run(["systemd-analyze", *arguments, unit], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
