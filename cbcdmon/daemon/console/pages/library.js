// The references: upload, search, metadata and policy.
import { get, link, request, url } from "../api.js";
import { badge, dialog, dropZone, empty, field, fill, h, row, table, tags } from "../dom.js";
import { count, dateTime, duration, zone } from "../format.js";
import { enqueue, uploadList } from "./uploads.js";

export default async function library(page, { status, signal }) {
  const total = h("span.summary");
  const results = h("section.card");
  const search = h("input", { type: "search", placeholder: "Search ids and metadata", "aria-label": "Search", oninput: () => show() });
  const replace = h("input", { type: "checkbox" });
  let newest = 0;

  async function show(cursor) {
    const mine = ++newest;
    const found = await get(["references"], { q: search.value, cursor, limit: 50 });
    if (mine !== newest) return;
    fill(total, badge(count(found.total, "reference")));
    const rows = found.items.map((reference) => referenceRow(reference, () => show(cursor)));
    fill(results, rows.length ? table(["", "Id", "Length", "Tracks", "Metadata", "Policy", "Added", ""], rows) : empty("No references."),
      h("div.buttons", null, cursor && h("button", { onclick: () => show() }, "First page"), found.next && h("button", { onclick: () => show(found.next) }, "Next page")));
  }

  const receive = (files) => enqueue(files, { replace: replace.checked, maxBytes: status.max_upload_bytes });
  uploadList.addEventListener("finished", () => show(), { signal });
  fill(page, h("div.bar", null, h("h1", null, "Library"), total, h("label.check", null, replace, "Uploads replace references of the same id"), search),
    dropZone("Drop video or sound files here, or click to choose", "A file's name becomes its id. Drop a CSV manifest with them to set metadata and policy.", { multiple: true }, receive),
    uploadList, results);
  await show();
}

function referenceRow(reference, changed) {
  const { id, seconds, has_picture: picture, has_sound: sound } = reference;
  const remove = () => dialog(`Remove ${id}?`, h("p", null, "It is no longer looked for. Past detections are kept."), "Remove", async () => {
    await request("DELETE", ["references", id]);
    await changed();
  });
  return row(
    picture && h("img.thumb", { src: url(["stills", id]), alt: "", loading: "lazy" }),
    h("a", { href: link(["detections"], { reference: id }), title: "Its airings" }, id),
    duration(seconds),
    [picture && "picture", sound && "sound"].filter(Boolean).join(" and "),
    tags(reference.metadata),
    policyTags(reference.policy),
    h("span.figure", null, dateTime(reference.added_at).slice(0, 16)),
    h("div.buttons", null, h("button", { onclick: () => edit(reference, changed) }, "Edit"), h("button", { onclick: remove }, "Remove")),
  );
}

const rangeText = (ranges) => ranges.map((range) => range.join("-")).join("; ");

function policyTags({ min_seconds: least, excluded, expires_at: expiry, licensed_streams: licensed }) {
  return tags(Object.fromEntries([
    ["at least", least && duration(least)],
    ["excluded", rangeText(excluded)],
    [new Date(expiry) < Date.now() ? "expired" : "expires", expiry && dateTime(expiry).slice(0, 16)],
    ["licensed", licensed.join(", ")],
  ].filter(([, value]) => value)));
}

function edit({ id, metadata, policy }, changed) {
  const pair = (key, value) => h("div.inline", null,
    h("input", { name: "key", value: key, placeholder: "Name, like advertiser", "aria-label": "Key" }),
    h("textarea", { name: "value", rows: 1, "aria-label": "Value" }, value));
  const pairs = h("div.stack", null, Object.entries(metadata).map(([key, value]) => pair(key, value)), pair());
  const expiry = policy.expires_at ? dateTime(policy.expires_at) : "";
  const body = [
    h("h3", null, "Metadata"), pairs,
    h("button", { type: "button", onclick: () => pairs.append(pair()) }, "Add a field"),
    h("h3", null, "Policy"),
    h("div.inline", null,
      field("Minimum seconds", h("input", { name: "least", type: "number", min: 0, step: "any", value: policy.min_seconds }), "Shorter copies raise no alert"),
      field("Expires", h("input", { name: "expiry", value: expiry, placeholder: "2027-12-31 18:00" }), `In ${zone}`)),
    field("Excluded ranges", h("input", { name: "excluded", value: rangeText(policy.excluded), placeholder: "0-2.5; 25-30" }), "Seconds of the reference that prove nothing, such as stock footage"),
    field("Licensed channels", h("input", { name: "licensed", value: policy.licensed_streams.join(", "), placeholder: "channel-1, channel-2" }), "These may carry it without an alert"),
  ];
  dialog(id, body, "Save", async (form) => {
    const values = form.getAll("value");
    const parts = (name, separator) => form.get(name).split(separator).map((part) => part.trim()).filter(Boolean);
    await request("PATCH", ["references", id], { timezone: zone }, {
      metadata: Object.fromEntries(form.getAll("key").map((key, place) => [key.trim(), values[place]]).filter(([key, value]) => key && value)),
      policy: {
        min_seconds: Number(form.get("least")),
        excluded: parts("excluded", ";").map((range) => range.split("-").map((edge) => edge.trim())),
        licensed_streams: parts("licensed", /[,;]/),
        ...(form.get("expiry") !== expiry && { expires_at: form.get("expiry").trim() || null }),
      },
    });
    await changed();
  });
}
