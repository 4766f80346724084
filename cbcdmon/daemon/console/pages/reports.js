// Downloads of the as-run log, and bookings compared with it.
import { link, request, save } from "../api.js";
import { badge, dropZone, empty, field, fill, h, row, select, table } from "../dom.js";
import { addDays, dateTime, duration, today, zone } from "../format.js";
import { channelField } from "./detections.js";

const TONES = { aired: "good", clipped: "warn", "wrong version": "warn", missed: "bad", unmonitored: "", unbooked: "match" };
const MOST_ROWS = 1000;
const values = (form) => ({ ...Object.fromEntries(new FormData(form)), timezone: zone });

// Kept between visits, so that opening a detection and going back loses nothing.
let comparison;

export default async function reports(page) {
  if (comparison?.zone !== zone) comparison = { zone, element: reconciliation() };
  fill(page, h("div.bar", null, h("h1", null, "Reports")), asRun(), comparison.element);
}

function asRun() {
  const yesterday = addDays(today(), -1);
  const download = (name) => async () => save(await request("GET", ["reports", name], values(form)));
  const form = h("form.bar", null,
    field("From", h("input", { name: "from", type: "date", value: yesterday })),
    field("To", h("input", { name: "to", type: "date", value: yesterday })),
    channelField(),
    field("Reference", h("input", { name: "reference", placeholder: "All" })),
    h("button.primary", { type: "button", onclick: download("as-run") }, "Download airings"),
    h("button", { type: "button", onclick: download("gaps") }, "Download periods not watched"));
  return h("section.card", null, h("h2", null, "As-run log"), form);
}

function reconciliation() {
  const results = h("div.stack");
  let file;
  const send = (format) => request("POST", ["reports", "reconciliation"], { ...values(form), format }, file);

  async function compare() {
    if (!file) return;
    fill(results, empty(`Comparing ${file.name}…`));
    try {
      const { items } = await (await send("json")).json();
      showVerdicts(results, items, null, h("button.primary", { onclick: async () => save(await send("csv")) }, "Download CSV"));
    } catch (error) {
      fill(results, h("p.notice.bad", { role: "alert" }, error.message));
    }
  }

  const form = h("form.bar", { onchange: compare, onsubmit: (event) => event.preventDefault() },
    field("Tolerance", select("tolerance", [["10", "10 seconds"], ["60", "1 minute"], ["300", "5 minutes"], ["900", "15 minutes"], ["3600", "1 hour"]], "300")),
    field("Date order", select("date_order", [["", "From the file"], ["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]])),
    field("Encoding", select("encoding", [["", "UTF-8"], ["cp1252", "Windows, Western"], ["cp1250", "Windows, Central European"], ["cp1251", "Windows, Cyrillic"], ["utf-16", "UTF-16"]])));
  const zoneHint = `It needs a channel, a reference and a time for each spot. Times with no offset are in ${zone}.`;
  const drop = dropZone("Drop a CSV file of bookings here, or click to choose", zoneHint, { accept: ".csv,.tsv,.txt" }, ([chosen]) => {
    file = chosen;
    compare();
  });
  return h("section.card.stack", null, h("h2", null, "Compare with bookings"), form, drop, results);
}

function showVerdicts(area, items, only, download) {
  const filters = Object.entries(TONES).map(([status, tone]) => {
    const onclick = () => showVerdicts(area, items, status === only ? null : status, download);
    const number = items.filter((item) => item.status === status).length;
    return h(tone ? `button.tally.${tone}` : "button.tally", { onclick, "aria-pressed": String(status === only) }, h("strong", null, number), status);
  });
  const wanted = items.filter((item) => !only || item.status === only).sort((a, b) => !a.booked_at - !b.booked_at);
  const rows = wanted.slice(0, MOST_ROWS).map((item) => row(
    badge(item.status, TONES[item.status]),
    item.stream,
    item.reference,
    item.booked_at && h("span.figure", null, dateTime(item.booked_at)),
    item.airing && h("a.figure", { href: link(["detection", item.detection]) }, dateTime(item.started_at)),
    item.airing && duration(item.seconds),
    item.note,
  ));
  fill(area, h("div.bar", null, h("div.summary", null, filters), download),
    table(["Status", "Channel", "Reference", "Booked", "Aired", "Length", "Note"], rows),
    wanted.length > MOST_ROWS && h("small", null, `The first ${MOST_ROWS} of ${wanted.length}. The download has them all.`));
}
