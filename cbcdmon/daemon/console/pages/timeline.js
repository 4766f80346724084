// Airings and blind periods, a lane per channel. Dragging across a lane zooms in.
import { get, link, poll } from "../api.js";
import { empty, fill, h, row, table, update } from "../dom.js";
import { addDays, clock, count, dateTime, duration, today, words, zone } from "../format.js";

const LANES_PER_PAGE = 40;
const TICK_SECONDS = [5, 15, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 86400, 604800];
const RECENT = { "Last 15 min": 0.25, "Last hour": 1, "Last 24 h": 24 };
const isOutage = (gap) => gap.reason !== "before_monitoring";
const iso = (milliseconds) => new Date(milliseconds).toISOString();

export default async function timeline(page, { query, signal }) {
  const hours = query.from ? null : Number(query.hours ?? 24);
  const choice = (text, parameters, current) => h(current ? "a.button.current" : "a.button", { href: link(["timeline"], parameters) }, text);
  const day = (text, date) => choice(text, { from: date, to: date }, query.from === date);
  const onchange = ({ target }) => (location.hash = link(["timeline"], { from: target.value, to: target.value }));
  const lanes = h("section.card");
  const outages = h("div");
  const period = h("span.summary.muted");
  fill(page, h("div.bar", null, h("h1", null, "Timeline"), period,
    h("div.choices", null,
      Object.entries(RECENT).map(([text, length]) => choice(text, { hours: length }, length === hours)),
      day("Today", today()), day("Yesterday", addDays(today(), -1))),
    h("input", { type: "date", "aria-label": "Day", value: query.from?.length === 10 && query.from, onchange })),
    lanes, h("section.card", null, h("h2", null, "Outages"), outages));

  await poll(signal, 15, async () => {
    const window = hours ? { from: iso(Date.now() - hours * 36e5), to: iso(Date.now()) } : { from: query.from, to: query.to };
    const { items, next, started_at, ended_at } = await loadLanes({ ...window, timezone: zone }, query.cursor);
    const scale = new Scale(started_at, ended_at);
    fill(period, `${dateTime(started_at)} to ${dateTime(ended_at)}`);
    const legend = h("div.legend", null, h("i.airing"), "airing", h("i.watched"), "watched", h("i.gap"), "not watched", h("i.before"), "before it was added", h("span", null, "Drag to zoom in; Back zooms out."));
    fill(lanes, items.length ? [h("div.lanes", null, axis(scale), items.map((lane) => drawLane(lane, scale))), legend] : empty("No channels."),
      next && h("div.buttons", null, choice("More channels", { ...query, cursor: next })));
    update(outages, items.flatMap((lane) => lane.gaps.filter(isOutage)), outageTable);
  });
}

/** The API cuts its pages short where lanes are crowded. */
async function loadLanes(period, cursor, limit = LANES_PER_PAGE) {
  const page = await get(["timeline"], { ...period, cursor, limit });
  if (!page.next || page.items.length === limit) return page;
  const rest = await loadLanes(period, page.next, limit - page.items.length);
  return { ...rest, items: [...page.items, ...rest.items] };
}

class Scale {
  constructor(start, end) {
    this.start = Date.parse(start);
    this.length = Date.parse(end) - this.start;
  }

  share = (moment) => Math.min(Math.max((new Date(moment) - this.start) / this.length, 0), 1);
  moment = (share) => iso(this.start + share * this.length);
  place = (start, end = start) => ({ left: `min(${this.share(start) * 100}%, 100% - 3px)`, width: `${(this.share(end) - this.share(start)) * 100}%` });
}

function axis(scale) {
  const step = 1000 * (TICK_SECONDS.find((seconds) => seconds * 13000 >= scale.length) ?? scale.length / 13000);
  const offset = Date.parse(`${dateTime(scale.start).replace(" ", "T")}Z`) - Math.floor(scale.start / 1000) * 1000;
  const ticks = [];
  for (let tick = Math.ceil((scale.start + offset) / step) * step - offset; tick < scale.start + scale.length; tick += step) {
    const label = step >= 864e5 ? dateTime(tick).slice(5, 10) : clock(tick).slice(0, step < 6e4 ? 8 : 5);
    ticks.push(h("span", { style: { left: scale.place(tick).left } }, label));
  }
  return [h("span"), h("div.axis", null, ticks), h("span")];
}

function drawLane({ stream, airings, gaps, truncated }, scale) {
  const track = h("div.track", null,
    h("div.watched", { style: scale.place(scale.start, Date.now()) }),
    gaps.map((gap) => h(isOutage(gap) ? "div.gap" : "div.before", { style: scale.place(gap.started_at, gap.ended_at), title: `${clock(gap.started_at)} to ${clock(gap.ended_at)}: ${words(gap.reason)}` })),
    airings.map((airing) => {
      const { started_at: start, ended_at: end, reference } = airing;
      const title = `${reference} at ${clock(start)}`;
      const properties = { href: link(["detection", airing.detection]), title, "aria-label": title, draggable: "false", style: scale.place(start, end) };
      return h("a.airing", properties, scale.share(end) - scale.share(start) > 0.03 && reference);
    }));
  zoomOnDrag(track, scale);
  const blind = gaps.filter(isOutage).reduce((total, gap) => total + gap.seconds, 0);
  const note = h("small", null, truncated ? `first ${count(airings.length, "detection")}; zoom in` : count(airings.length, "detection"), blind > 0 && h("span.blind", null, `${duration(blind)} blind`));
  return [h("a.name", { href: link(["detections"], { stream }) }, stream), track, note];
}

function zoomOnDrag(track, scale) {
  track.onpointerdown = (down) => {
    const { left, width } = track.getBoundingClientRect();
    const span = (event) => [down.clientX, event.clientX].sort((a, b) => a - b).map((x) => scale.moment((x - left) / width));
    const selection = h("div.selection");
    track.onpointermove = (event) => {
      if (!event.buttons || Math.abs(event.clientX - down.clientX) < 6) return;
      track.setPointerCapture(down.pointerId);
      track.append(selection);
      Object.assign(selection.style, scale.place(...span(event)));
    };
    track.onpointerup = (event) => {
      track.onpointermove = null;
      const [from, to] = span(event);
      if (selection.isConnected && from < to) location.hash = link(["timeline"], { from, to });
      selection.remove();
    };
  };
}

function outageTable(gaps) {
  if (!gaps.length) return empty("No outages in this period.");
  const newest = gaps.toSorted((a, b) => b.ended_at.localeCompare(a.ended_at)).slice(0, 200);
  return [
    table(["Channel", "From", "To", "Length", "Cause"], newest.map((gap) => row(gap.stream, dateTime(gap.started_at), dateTime(gap.ended_at), duration(gap.seconds), words(gap.reason)))),
    gaps.length > newest.length && h("small", null, `The latest ${newest.length} of ${gaps.length}. Reports has them all.`),
  ];
}
