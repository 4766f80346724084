// The frame round the pages: routing, the time zone, health and the live feed.
import { get, link, poll, request, url } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { clock, setZone, zone } from "./format.js";
import detection from "./pages/detection.js";
import detections from "./pages/detections.js";
import library from "./pages/library.js";
import reports from "./pages/reports.js";
import timeline from "./pages/timeline.js";
import wall from "./pages/wall.js";

const PAGES = new Map(Object.entries({ wall, timeline, detections, detection, library, reports }));
const $ = (selector) => document.querySelector(selector);
let status;
let leaving = new AbortController();

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const [path, search] = location.hash.slice(2).split("?");
  const [wanted, id] = path.split("/");
  const name = PAGES.has(wanted) ? wanted : "wall";
  for (const tab of document.querySelectorAll("nav a")) tab.classList.toggle("current", tab.hash.startsWith(`#/${name}`));
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · cbcdmon`;
  const page = h("div.page");
  fill($("main"), page);
  try {
    const query = Object.fromEntries(new URLSearchParams(search));
    await PAGES.get(name)(page, { id: decodeURIComponent(id ?? ""), query, status, signal: leaving.signal });
  } catch (error) {
    page.append(h("p.notice.bad", { role: "alert" }, error.message));
  }
}

function offerZones() {
  setZone(localStorage.zone ?? status.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone);
  const names = new Set([zone, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  fill($("#zone"), [...names].map((name) => h("option", null, name))).onchange = (event) => {
    setZone((localStorage.zone = event.target.value));
    route();
  };
}

async function checkHealth() {
  let problems;
  try {
    status = await get(["status"]);
    problems = status.problems;
  } catch (error) {
    problems = [`${error.message} What is shown may be out of date.`];
  }
  fill($("#problems"), problems.join(" · ")).hidden = !problems.length;
}

// Browsers allow six connections to a host, so only a visible tab holds one for the feed.
let feed;
function follow() {
  feed?.close();
  if (document.hidden) return;
  feed = new EventSource(url(["events"]));
  const show = (text, tone) => (fill($("#link"), text).className = `badge ${tone}`);
  feed.onopen = () => show("live", "good");
  feed.onerror = () => {
    show("offline", "bad");
    if (feed.readyState === EventSource.CLOSED) setTimeout(follow, 5000);
  };
  feed.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "copy.started") {
      toast(h("a", { href: link(["detection", event.detection]) }, event.reference), ` is airing on ${event.stream}`);
    } else if (event.type === "stream.down") toast(`${event.stream} is down`);
  };
}

await poll(null, 5, checkHealth);
if (status) {
  offerZones();
  poll(null, 1, async () => fill($("#clock"), clock(Date.now())));
  $("#sign-out").hidden = !status.token_required;
  $("#sign-out").onclick = () => request("DELETE", ["session"]).then(() => location.reload());
  addEventListener("hashchange", route);
  addEventListener("unhandledrejection", (event) => toast(event.reason.message));
  // A file dropped beside a drop zone must not replace the console, with its uploads.
  for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
  document.addEventListener("visibilitychange", follow);
  follow();
  route();
} else setTimeout(() => location.reload(), 5000);
