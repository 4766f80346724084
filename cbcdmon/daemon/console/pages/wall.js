// Every channel's current picture and health, and what it is airing.
import { get, link, poll, request } from "../api.js";
import { badge, dialog, empty, field, fill, h, update } from "../dom.js";
import { clock, count, dateTime, duration, percent } from "../format.js";
import { detectionTable } from "./detections.js";

const LATE_SECONDS = 5;
const STATE_TONES = { up: "good", down: "bad" };

export default async function wall(page, { signal }) {
  const summary = h("span.summary");
  const grid = h("div.wall");
  const none = empty("No channels yet. Add one by its URL.");
  const latest = h("div");
  const search = h("input", { type: "search", placeholder: "Find a channel", "aria-label": "Find a channel", oninput: () => refresh() });
  const tiles = new Map();

  async function refresh() {
    const [streams, recent] = await Promise.all([get(["streams"]), get(["detections"], { limit: 6 })]);
    const wanted = new Map(streams.items.filter(({ id }) => id.toLowerCase().includes(search.value.toLowerCase())).map((s) => [s.id, s]));
    for (const id of tiles.keys()) if (!wanted.has(id)) tiles.delete(id);
    for (const [id, stream] of wanted) {
      if (!tiles.has(id)) tiles.set(id, new Tile(refresh));
      tiles.get(id).show(stream);
    }
    update(grid, [...wanted.keys()], (ids) => ids.map((id) => tiles.get(id).element));
    none.hidden = streams.items.length > 0;
    update(summary, totals(streams.items), (badges) => badges.map(([text, tone]) => badge(text, tone)));
    update(latest, recent.items, detectionTable);
  }

  const add = h("button.primary", { onclick: () => addChannel(refresh) }, "Add channel");
  fill(page, h("div.bar", null, h("h1", null, "Wall"), summary, search, add), grid, none,
    h("section.card", null, h("h2", null, "Latest detections"), latest));
  await poll(signal, 1, refresh);
  await poll(signal, 1.5, async () => {
    for (const tile of [...tiles.values()]) await tile.loadPicture();
  });
}

function totals(streams) {
  const down = streams.filter((stream) => stream.state === "down").length;
  const matching = streams.filter((stream) => stream.matching.length).length;
  return [[count(streams.length, "channel")], down && [`${down} down`, "bad"], matching && [`${matching} matching`, "match"]].filter(Boolean);
}

class Tile {
  constructor(changed) {
    this.changed = changed;
    this.canvas = h("canvas", { role: "img", hidden: true });
    this.overlay = h("div.overlay");
    this.caption = h("div.caption");
    this.health = h("div.health");
    this.element = h("article.tile", null, h("div.screen", null, this.canvas, this.overlay), this.caption, this.health);
  }

  show(stream) {
    this.stream = stream;
    const { id, url, state, origin, matching } = stream;
    const late = state === "up" && stream.lag_seconds > LATE_SECONDS;
    this.element.className = `tile ${state} ${matching.length ? "matching" : ""}`;
    this.canvas.ariaLabel = `Current picture of ${id}`;
    const blank = state === "up" ? !stream.has_picture && "Sound only" : state === "down" ? "No signal" : "Connecting";
    update(this.overlay, [blank, stream.error, matching], () => [
      blank && h("span.blank", null, blank),
      state === "down" && h("small.cause", { title: stream.error }, stream.error),
      matching.map((copy) => h("a.now", { href: link(["detection", copy.detection]) },
        h("strong", null, copy.reference), `${percent(copy.score)} · since ${clock(copy.started_at)}`)),
    ]);
    update(this.caption, [url, state, late], () => [
      h("a", { href: link(["detections"], { stream: id }), title: url }, id),
      late ? badge("behind", "warn") : badge(state, STATE_TONES[state]),
      origin === "api" && h("button.quiet", { "aria-label": `Remove ${id}`, title: "Remove", onclick: () => this.remove() }, "✕"),
    ]);
    const health = state === "up"
      ? `lag ${duration(stream.lag_seconds ?? 0)} · ${count(stream.reconnects, "reconnect")}`
      : `since ${dateTime(stream.since)}`;
    update(this.health, [health, stream.node, stream.role === "reference" && "live reference"], (parts) => parts.filter(Boolean).join(" · "));
  }

  async loadPicture() {
    const { top, bottom } = this.element.getBoundingClientRect();
    if (this.stream.state !== "up" || !this.stream.has_picture || bottom <= 0 || top > innerHeight) return;
    const response = await request("GET", ["streams", this.stream.id, "picture"]).catch(() => null);
    if (response?.status !== 200) return;
    const picture = await createImageBitmap(await response.blob());
    Object.assign(this.canvas, { width: picture.width, height: picture.height, hidden: false });
    this.canvas.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
  }

  remove() {
    dialog(`Stop watching ${this.stream.id}?`, h("p", null, "Its detections and proof are kept."), "Remove", async () => {
      await request("DELETE", ["streams", this.stream.id]);
      await this.changed();
    });
  }
}

function addChannel(changed) {
  const fields = [
    field("URL", h("input", { name: "url", required: true, placeholder: "https://example.com/live/index.m3u8" }), "HLS, HTTP, RTMP, RTSP, SRT, RTP or UDP"),
    field("Name", h("input", { name: "id", required: true, placeholder: "suspect-12" }), "Letters, digits, dots, dashes and underscores"),
    field("HTTP headers", h("textarea", { name: "headers", rows: 2, placeholder: "Referer: https://example.com/" }), "Optional, one a line"),
    h("label.check", null, h("input", { type: "checkbox", name: "role", value: "reference" }), "This is our own live feed: look for it on the other channels"),
  ];
  dialog("Add channel", fields, "Start watching", async (form) => {
    const lines = form.get("headers").split("\n").filter((line) => line.trim());
    const headers = Object.fromEntries(lines.map((line) => {
      const [, name, value] = line.match(/^([^:]+):(.*)/s) ?? [];
      if (!name) throw new Error("Write each header as Name: value");
      return [name.trim(), value.trim()];
    }));
    await request("POST", ["streams"], null, { id: form.get("id").trim(), url: form.get("url").trim(), role: form.get("role") ?? "monitor", headers });
    await changed();
  });
}
