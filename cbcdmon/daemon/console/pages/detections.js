// The journal's detections, newest first.
import { get, link, poll } from "../api.js";
import { badge, empty, field, fill, h, row, table, update } from "../dom.js";
import { alterations, dateTime, duration, percent, zone } from "../format.js";

export function detectionTable(events) {
  if (!events.length) return empty("No detections.");
  return table(["", "Started", "Channel", "Reference", "Length", "Coverage", "Score", "Matched on"], events.map((event) => {
    const href = link(["detection", event.detection]);
    const still = event.evidence?.aired;
    return row(
      still && h("a", { href, tabindex: -1 }, h("img.thumb", { src: still.url, alt: "", loading: "lazy" })),
      h("a.figure", { href }, dateTime(event.started_at)),
      event.stream,
      h("a", { href }, event.reference),
      event.type === "copy.ended" ? duration(event.stream_end - event.stream_start) : badge("on air", "match"),
      percent(event.coverage),
      percent(event.score),
      alterations(event.alterations),
    );
  }));
}

/** A text box that suggests the channels' ids, but also takes that of one since removed. */
export function channelField(value) {
  const choices = h("datalist", { id: "channels" });
  get(["streams"]).then(({ items }) => fill(choices, items.map(({ id }) => h("option", { value: id }))));
  return [field("Channel", h("input", { name: "stream", value, list: "channels", placeholder: "All" })), choices];
}

export default async function detections(page, { query, signal }) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link(["detections"], Object.fromEntries(new FormData(event.target)));
  };
  const results = h("section.card");
  fill(page, h("form.bar", { onsubmit }, h("h1", null, "Detections"),
    channelField(query.stream),
    field("Reference", h("input", { name: "reference", value: query.reference, placeholder: "All" })),
    field("From", h("input", { name: "from", type: "date", value: query.from })),
    field("To", h("input", { name: "to", type: "date", value: query.to })),
    h("button.primary", null, "Filter")), results);
  await poll(signal, 3, async () => {
    update(results, await get(["detections"], { ...query, timezone: zone, limit: 50 }), ({ items, next }) => [
      detectionTable(items),
      h("div.buttons", null,
        query.cursor && h("a.button", { href: link(["detections"], { ...query, cursor: null }) }, "Newest"),
        next && h("a.button", { href: link(["detections"], { ...query, cursor: next }) }, "Older")),
    ]);
  });
}
