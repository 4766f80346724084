"""The two operators' days, in a real browser against a real daemon."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.desk.conftest import MARKUP
from tests.support.browser import chromium
from tests.support.daemon import Daemon
from tests.support.history import DAY
from tests.support.waiting import wait_for

DROP = """(zone, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) dataTransfer.items.add(new File([new Uint8Array(data)], name));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    """Fails the test on a script error, a policy violation, or a request to another server."""
    problems = []

    def check_origin(request):
        if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", request.url):
            problems.append(request.url)

    with browser.new_context(base_url=site.daemon.url, timezone_id="Asia/Tokyo") as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", check_origin)
        yield page
    assert problems == []


def drop(page, files):
    page.locator(".drop").evaluate(DROP, [(name, list(data)) for name, data in files.items()])


def download(page, text):
    with page.expect_download() as started:
        page.get_by_text(text, exact=True).click()
    return started.value.path()


def test_a_suspect_url_is_added_seen_matching_and_removed(page, site):
    page.goto("/")
    page.get_by_role("button", name="Add channel").click()
    page.get_by_label("Name").fill("suspect")
    page.get_by_label("URL").fill(f"file://{site.unused_media}")
    page.get_by_role("button", name="Start watching").click()
    expect(page.locator("dialog .notice")).to_contain_text("url: ")
    page.get_by_label("URL").fill(site.broadcast.url)
    page.get_by_role("button", name="Start watching").click()
    tile = page.locator(".tile", has_text="suspect")
    expect(tile.locator("canvas")).to_be_visible()
    expect(tile.locator(".now")).to_contain_text("advert")
    page.get_by_label("Remove suspect").click()
    page.locator("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator(".tile")).to_have_count(1)


def test_a_channel_is_added_as_a_live_reference(page, site, tmp_path):
    with Daemon(tmp_path) as daemon:
        page.goto(daemon.url)
        page.get_by_role("button", name="Add channel").click()
        page.get_by_label("Name").fill("final")
        page.get_by_label("URL").fill(site.broadcast.url)
        page.get_by_label("our own live feed").check()
        page.get_by_role("button", name="Start watching").click()
        expect(page.locator(".tile")).to_contain_text("live reference")
        page.goto("/")


def test_a_hit_is_confirmed_by_eye_and_its_proof_is_saved(page, site):
    ended = site.airing()
    page.goto(f"/#/detection/{ended['detection']}")
    for name in ("Aired", "Reference"):
        picture = page.get_by_alt_text(f"{name} picture")
        wait_for(lambda picture=picture: picture.evaluate("image => image.naturalWidth"), name)
    aired, outline = (page.locator(s).first.bounding_box() for s in (".framed img", ".region"))
    region = ended["alterations"]["region"]
    assert outline["x"] == pytest.approx(aired["x"] + region["x"] * aired["width"], abs=1)
    assert outline["height"] == pytest.approx(region["height"] * aired["height"], abs=1)
    expect(page.locator(".chart circle")).to_have_count(len(ended["score_history"]))
    video = page.locator("video")
    for source in (
        ended["evidence"]["clip"]["url"],
        f"/api/v1/detections/{ended['detection']}/preview",
    ):
        video.evaluate("(video, src) => Object.assign(video, { src, muted: true }).play()", source)
        wait_for(lambda: video.evaluate("video => video.currentTime > 0.2"), "the clip to play")
        assert video.evaluate("video => video.duration") > 6
    assert "clip.mp4" in zipfile.ZipFile(download(page, "Download proof")).namelist()


def test_outages_and_airings_are_on_the_timeline_in_the_chosen_zone(page):
    page.goto("/#/timeline")
    page.get_by_label("Day").fill(DAY)
    outage = page.locator("tr", has_text="past").filter(has_text=f"{DAY} 03:00:00")
    expect(outage).to_contain_text("20 min 0 sstream lost")
    expect(page.locator(".track .airing")).to_have_count(57)
    track = page.locator(".track").last.bounding_box()
    page.mouse.move(track["x"] + track["width"] * 5.5 / 24, track["y"] + 2)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * 6.25 / 24, track["y"] + 2, steps=3)
    page.mouse.up()
    expect(page.locator(".track .airing")).to_have_count(2)
    page.get_by_label("Time zone").select_option("Europe/Paris")
    page.get_by_label("advert at 07:10:00").click()
    expect(page.locator("h1")).to_have_text("advert on past")


def test_creatives_are_dropped_with_a_manifest_edited_and_removed(page, site):
    page.goto("/#/library")
    media, manifest = site.unused_media.read_bytes(), b"File;ID;Brand\r\nv3.mp4;spring;Soap\r\n"
    drop(page, {"list.csv": manifest, "v3.mp4": media, "notes.txt": b"no media"})
    expect(page.locator(".uploads")).to_contain_text("not a media file")
    row = page.locator("tr", has_text="spring")
    expect(row).to_contain_text("brandSoap")
    row.get_by_role("button", name="Edit").click()
    page.get_by_label("Excluded ranges").fill("0-1.5")
    page.get_by_label("Expires").fill("2099-01-31 18:00")
    page.get_by_role("button", name="Save").click()
    expect(row).to_contain_text("brandSoapexcluded0-1.5expires2099-01-31 18:00")
    row.get_by_role("button", name="Remove").click()
    page.locator("dialog").get_by_role("button", name="Remove").click()
    expect(row).to_have_count(0)


def test_bookings_are_compared_and_reports_are_downloaded(page):
    page.goto("/#/reports")
    drop(page, {"b.csv": b"Channel;Spot;Time\npast;advert;01/02/2025 06:01\n"})
    expect(page.locator("main .notice")).to_contain_text("is ambiguous")
    drop(page, {"b.csv": b"Channel;Spot;Time\npast;advert;15/01/2025 06:01\n"})
    expect(page.locator(".tally", has_text="unbooked")).to_have_text("56unbooked")
    page.locator(".tally", has_text="aired").click()
    expect(page.locator("tbody tr")).to_contain_text([f"{DAY} 06:01:00{DAY} 06:00:00"])
    assert len(download(page, "Download CSV").read_bytes().splitlines()) == 58
    for label in ("From", "To"):
        page.get_by_label(label, exact=True).fill(DAY)
    assert b"'=b" in download(page, "Download airings").read_bytes()
    assert b"stream_lost" in download(page, "Download periods not watched").read_bytes()


def test_names_and_metadata_stay_text(page):
    page.goto("/#/detections?stream=past")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(7)
    page.get_by_role("link", name="Newest").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(f"{MARKUP} on past")
    expect(page.locator(".facts")).to_contain_text(MARKUP * 2)
    expect(page.locator("main img")).to_have_count(0)


def test_the_console_asks_for_the_token(page, locked):
    daemon, token = locked
    page.goto(daemon.url)
    for attempt, outcome in {"wrong": "That is not the token.", token: "No channels yet."}.items():
        page.get_by_label("Access token").fill(attempt)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text(outcome)).to_be_visible()
    expect(page.locator("#link")).to_have_text("live")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Access token")).to_be_visible()
