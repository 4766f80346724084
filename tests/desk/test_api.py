import hashlib
import io
import json
import math
import time
import zipfile
from itertools import islice
from urllib.parse import quote

import av
import httpx
import jsonschema
import pytest

from tests.support.daemon import Daemon, cbcdmon
from tests.support.history import DAY
from tests.support.waiting import wait_for


@pytest.fixture
def api(site):
    with httpx.Client(base_url=f"{site.daemon.url}/api/v1", timeout=90, trust_env=False) as client:
        yield client


def pages(api, path, **query):
    while True:
        page = api.get(path, params=query).raise_for_status().json()
        yield page["items"]
        if not page["next"]:
            return
        query["cursor"] = page["next"]


def test_detections_are_filtered_and_paged_without_loss_or_repeats(api):
    found = list(pages(api, "/detections", stream="past", limit=1))
    starts = [event["started_at"] for [event] in found]
    assert len({event["detection"] for [event] in found}) == 57
    assert starts == sorted(starts, reverse=True)
    hour = {"from": f"{DAY} 08:00", "to": f"{DAY}T08:00Z", "timezone": "Europe/Paris"}
    [items] = pages(api, "/detections", reference="advert", **hour)
    assert [event["started_at"][11:16] for event in items] == [f"07:{n}0" for n in range(5, -1, -1)]
    assert list(pages(api, "/detections", airing=items[0]["airing"])) == [items[:1]]
    assert list(pages(api, "/detections", stream="past", open=True)) == [[]]
    assert api.get(f"/detections/{items[0]['detection']}").json() == items[0]


def test_gaps_and_the_timeline_include_streams_that_were_not_watched_at_all(api):
    day = {"from": DAY, "to": DAY}
    gaps = [(g["stream"], g["seconds"], g["reason"]) for [g] in pages(api, "/gaps", limit=1, **day)]
    assert gaps == [("live", 86400, "before_monitoring"), ("past", 1200, "stream_lost")]
    lanes = [lane for [lane] in pages(api, "/timeline", limit=1, **day)]
    assert [(len(lane["airings"]), len(lane["gaps"])) for lane in lanes] == [(0, 1), (57, 1)]
    inside = {"from": f"{DAY} 06:00:10", "to": f"{DAY} 06:00:20", "stream": "past"}
    [[lane]] = pages(api, "/timeline", **inside)
    assert [mark["ended_at"] for mark in lane["airings"]] == [f"{DAY}T06:00:30.000Z"]


def test_the_download_is_what_the_command_prints(api, site):
    response = api.get("/reports/as-run", params={"from": DAY, "to": DAY})
    printed = cbcdmon("report", "--config", site.daemon.config, "--from", DAY, "--to", DAY).stdout
    assert response.content.decode("utf-8-sig").splitlines() == printed.splitlines()
    assert len(printed.splitlines()) == 58
    assert f"as-run-{DAY}.csv" in response.headers["content-disposition"]


def test_an_upload_is_fingerprinted_edited_and_removed(api, site):
    name = "../new/café 1"
    path, media = f"/references/{quote(name, safe='')}", site.unused_media.read_bytes()
    accepted = api.put(path, content=media)
    assert accepted.status_code == 202
    status = site.daemon.url + accepted.headers["location"]
    wait_for(lambda: api.get(status).json()["state"] in ("added", "failed"), "the upload")
    assert api.get(path).json()["seconds"] == pytest.approx(4, abs=0.1)
    assert api.put(path, content=media, params={"wait": True}).json()["state"] == "unchanged"
    assert not list(site.daemon.folder.parent.rglob("café 1*"))

    policy = {"excluded": [[0, "0:01,5"]], "expires_at": "2099-01-31", "licensed_streams": ["a"]}
    api.patch(path, json={"metadata": {"brand": "Soap"}, "policy": policy}).raise_for_status()
    manifest = f"ID;Campaign;Min seconds\n{name};Spring;2,5\nabsent;x;\n".encode()
    outcome = api.post("/manifest", content=manifest).json()
    assert outcome == {"updated": [name], "unknown": ["absent"], "files": {}}
    [[found]] = pages(api, "/references", q="SPRING")
    assert found["metadata"] == {"brand": "Soap", "campaign": "Spring"}
    assert found["policy"] == {
        "min_seconds": 2.5,
        "excluded": [[0, 1.5]],
        "expires_at": "2099-02-01T00:00:00Z",
        "licensed_streams": ["a"],
    }
    assert [found["id"] for [found] in pages(api, "/references", limit=1)] == [name, "advert"]
    assert api.delete(path).status_code == 204
    assert api.get(path).status_code == 404


def test_bad_uploads_are_refused_and_leave_nothing(api, site):
    def put(name, content):
        response = api.put(f"/references/{name}", content=content, params={"wait": True})
        return response.status_code, response.json()["detail"]

    playlist = f"ffconcat version 1.0\nfile '{site.unused_media}'\n".encode()
    assert put("x", b"") == (422, "the file is empty")
    assert put("x", playlist) == (422, "not a media file, or not in a supported format")
    assert "holds other content" in put("advert", site.unused_media.read_bytes())[1]
    assert put("x", bytes(2_000_001)) == (413, "larger than the limit of 2 MB")
    assert put("x", (bytes(100_000) for _ in range(21)))[0] == 413
    assert api.get("/references").json()["total"] == 1
    assert not list((site.daemon.folder / "state/scratch").iterdir())


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "/detections?from=01/02/2025", None, 422, "ambiguous"),
        ("GET", "/detections?cursor=x", None, 422, "cursor"),
        ("GET", "/detections?limit=5000", None, 422, "limit: "),
        ("GET", "/gaps?timezone=Mars", None, 422, "not a time zone"),
        ("GET", "/detections/absent/proof", None, 404, "no detection"),
        ("GET", "/uploads/absent", None, 404, "no such upload"),
        ("DELETE", "/streams/absent", None, 404, "no stream"),
        ("DELETE", "/streams/live", None, 409, "configuration file"),
        ("PATCH", "/references/advert", {"policy": {"excluded": [[3, 1]]}}, 422, "run forward"),
        ("PATCH", "/references/advert", {"policy": {"expiry": "x"}}, 422, "policy.expiry"),
        ("PATCH", "/references/advert", {"metadata": {"a": "x" * 20_000}}, 422, "limit"),
        ("PATCH", "/references/advert", {"metadata": {"a": "x" * 1_000_000}}, 413, "1 MB"),
        ("PATCH", "/references/advert", {"metadata": {"a": "\ud800"}}, 422, "unicode"),
        ("PATCH", "/references/advert", {"policy": {"min_seconds": math.nan}}, 422, "0 or more"),
        ("POST", "/reports/reconciliation", None, 422, "the file is empty"),
    ],
)
def test_mistakes_get_a_message(api, method, path, body, status, message):
    headers = {"Content-Type": "application/json"}
    response = api.request(method, path, content=body and json.dumps(body), headers=headers)
    assert response.status_code == status
    assert message in response.json()["detail"]


def test_only_network_urls_become_streams(api, site):
    file = site.unused_media
    for url in (str(file), f"file://{file}", f"concat:{file}", {"file": str(file)}):
        assert api.post("/streams", json={"id": "local", "url": url}).status_code == 422
    assert [stream["id"] for stream in api.get("/streams").json()["items"]] == ["live"]


def test_an_added_stream_survives_a_restart_and_its_downtime_is_a_gap(site, tmp_path):
    url = site.broadcast.url.replace("//", "//user:hunter2@")
    with Daemon(tmp_path) as daemon:
        added = daemon.request("POST", "/api/v1/streams", json={"id": "suspect", "url": url})
        assert (added.status_code, "hunter2" in added.text) == (201, False)
        again = daemon.request("POST", "/api/v1/streams", json={"id": "suspect", "url": url})
        assert again.status_code == 409
        wait_for(lambda: daemon.query("SELECT 1 FROM watched WHERE ended_at > started_at"), "air")
        with httpx.stream("GET", f"{daemon.url}/api/v1/events", trust_env=False):
            assert daemon.stop() == 0
        stopped_at = time.time()
        daemon.start()
        daemon.wait_for("stream.up", 2)
        window = {"from": f"{stopped_at:.3f}", "to": f"{stopped_at + 0.1:.3f}"}
        [gap] = daemon.request("GET", "/api/v1/gaps", params=window).json()["items"]
        assert (gap["stream"], gap["reason"]) == ("suspect", "shutdown")
        assert daemon.request("DELETE", "/api/v1/streams/suspect").status_code == 204
        assert daemon.request("GET", "/api/v1/streams").json() == {"items": []}
        assert "Traceback" not in "".join(daemon.errors)


def test_events_link_to_proof_that_matches_its_hashes(api, site):
    ended = site.airing()
    evidence, files = ended["evidence"], {}
    for kind in ("aired", "reference", "clip"):
        files[kind] = api.get(site.daemon.url + evidence[kind]["url"]).content
        assert hashlib.sha256(files[kind]).hexdigest() == evidence[kind]["sha256"]
    assert evidence["clip"]["stream_start"] < ended["stream_start"]
    with av.open(io.BytesIO(files["clip"])) as clip:
        assert sum(1 for _ in clip.decode(video=0)) > 6 * 25
    proof = zipfile.ZipFile(io.BytesIO(api.get(f"/detections/{ended['detection']}/proof").content))
    assert json.loads(proof.read("detection.json")) == ended
    sums = [line.split() for line in proof.read("SHA256SUMS").decode().splitlines()]
    assert [hashlib.sha256(proof.read(name)).hexdigest() == sha for sha, name in sums] == [True] * 3
    for name in ("..%2F..%2Fjournal.sqlite", "%2E%2E", "absent.jpg"):
        assert api.get(f"/evidence/{ended['detection']}/{name}").status_code == 404


def test_an_open_detection_has_scores_already(api, site):
    [event] = wait_for(lambda: api.get("/detections?open=true&limit=1").json()["items"], "a copy")
    [(stream_s, score), *_] = api.get(f"/detections/{event['detection']}/scores").json()
    assert stream_s > event["stream_start"]
    assert 0 < score <= 1


def test_the_feed_is_live_and_resumes(api, site):
    def read(count, **more):
        with api.stream("GET", "/events", **more) as feed:
            lines = (line for line in feed.iter_lines() if line.startswith(("id:", "data:")))
            _, *fields = (line.partition(" ")[2] for line in islice(lines, 1 + 2 * count))
        return fields[::2], list(map(json.loads, fields[1::2]))

    positions, first = read(3, params={"after": 0})
    assert first == site.daemon.events()[:3]
    assert read(2, headers={"Last-Event-ID": positions[0]})[1] == first[1:]
    before = site.daemon.events()
    [live] = read(1)[1]
    assert live not in before
    assert live in site.daemon.events()


def test_answers_fit_the_openapi_document(api):
    document = api.get("/openapi.json").json()
    for path in ("status", "streams", "references", "detections", "gaps", "timeline"):
        content = document["paths"][f"/api/v1/{path}"]["get"]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        query = {"from": DAY, "to": DAY}
        jsonschema.validate(api.get(f"/{path}", params=query).raise_for_status().json(), schema)
