// One detection, to be confirmed by eye and sent as proof.
import { get, link, poll, url } from "../api.js";
import { badge, empty, fill, h, row, svg, table, tags, update } from "../dom.js";
import { alterations, dateTime, duration, percent, words, zone } from "../format.js";

export default async function detection(page, { id, signal }) {
  const [title, pictures, clip, chart, facts, files] = ["div.bar", "div.pair", "div", "div", "dl.facts", "div"].map((selector) => h(selector));
  const card = (heading, body) => h("section.card", null, h("h2", null, heading), body);
  let ended = false;
  await poll(signal, 2, async () => {
    if (ended) return;
    const [event, scores] = await Promise.all([get(["detections", id]), get(["detections", id, "scores"])]);
    ended = event.type === "copy.ended";
    const evidence = event.evidence ?? {};
    update(title, event, heading);
    update(pictures, [evidence.aired, evidence.reference, event.alterations], () => pair(event, evidence));
    update(clip, [evidence.clip, ended], () => player(event, evidence.clip, ended));
    update(chart, scores, (points) => scoreChart(points, event));
    update(facts, event, details);
    update(files, evidence, hashes);
  });
  fill(page, title, pictures,
    h("div.thirds", null, card("Clip", clip), card("Score over time", chart), card("Details", facts)),
    card("Proof files", files));
}

function heading(event) {
  return [
    h("h1", null, event.reference, h("span.muted", null, " on "), event.stream),
    h("span.summary", null, badge(`${dateTime(event.started_at)} ${zone}`), event.type !== "copy.ended" && badge("on air", "match")),
    h("a.button", { href: link(["detections"], { reference: event.reference }) }, "Other airings"),
    h("a.button.primary", { href: url(["detections", event.detection, "proof"]), download: true }, "Download proof"),
  ];
}

function pair(event, { aired, reference }) {
  const { region, mirrored, tracks } = event.alterations;
  const share = (value) => `${value * 100}%`;
  const outline = region && h("div.region", { style: { left: share(region.x), top: share(region.y), width: share(region.width), height: share(region.height) } });
  const figure = (name, note, still, overlay) => {
    const onerror = () => fill(screen, empty(event.node ? `This picture is on ${event.node}, or has been pruned.` : "This picture has been pruned."));
    const picture = still && h("div.framed", null, h("img", { src: still.url, alt: `${name} picture`, onerror }), overlay);
    const screen = h("div.screen", null, picture || empty("No picture was kept."));
    return h("figure", null, screen, h("figcaption", null, h("strong", null, name), note));
  };
  if (!aired && !reference && !tracks.includes("picture")) return [];
  return [
    figure("Aired", aired?.stream_s !== undefined && `${duration(Math.max(aired.stream_s - event.stream_start, 0))} into the copy${mirrored ? ", mirrored" : ""}${tracks.includes("picture") ? "" : "; only the sound matches"}`, aired, outline),
    figure("Reference", reference?.reference_s !== undefined && `at ${duration(reference.reference_s)}`, reference),
  ];
}

function player(event, clip, ended) {
  if (!clip) return empty(ended ? "No clip was kept." : "The clip is being recorded.");
  // Browsers play few broadcast codecs, and drop a track they cannot play without a word.
  const preview = url(["detections", event.detection, "preview"]);
  const onerror = () => {
    if (video.getAttribute("src") === preview) video.replaceWith(empty("This clip has been pruned, or cannot be played here."));
    else video.src = preview;
  };
  const video = h("video", { controls: true, preload: "metadata", src: clip.browser_playable ? clip.url : preview, onerror });
  const lead = event.stream_start - clip.stream_start;
  const start = lead >= 0 ? `The copy starts ${duration(lead)} into the clip.` : `The clip starts ${duration(-lead)} into the copy.`;
  return [video, clip.stream_start !== undefined && h("small", null, start, clip.stream_end < event.stream_end && " It ends before the copy does.")];
}

function scoreChart(points, { stream_start: start, stream_end: end }) {
  if (!points.length) return empty("No scores were kept.");
  const [left, right, top, bottom] = [40, 390, 12, 195];
  const span = Math.max(end, points.at(-1)[0]) - start || 1;
  const x = (seconds) => left + (Math.max(seconds - start, 0) / span) * (right - left);
  const y = (score) => bottom - score * (bottom - top);
  const line = points.map(([seconds, score]) => `${x(seconds)},${y(score)}`).join(" ");
  return svg("svg", { class: "chart", viewBox: "0 0 400 220", role: "img", "aria-label": "Score over time" },
    [0, 0.5, 1].map((score) => [
      svg("line", { x1: left, x2: right, y1: y(score), y2: y(score) }),
      svg("text", { x: left - 6, y: y(score) + 4, "text-anchor": "end" }, percent(score)),
    ]),
    ["start", "middle", "end"].map((anchor, step) => svg("text", { x: x(start + (span * step) / 2), y: 214, "text-anchor": anchor }, duration((span * step) / 2))),
    svg("polygon", { points: `${x(points[0][0])},${bottom} ${line} ${x(points.at(-1)[0])},${bottom}` }),
    svg("polyline", { points: line }),
    points.map(([seconds, score]) => svg("circle", { cx: x(seconds), cy: y(score), r: 2.5 }, svg("title", null, `${percent(score)} at ${duration(seconds - start)}`))));
}

function details(event) {
  const scores = Object.fromEntries(Object.entries(event.detectors).map(([name, score]) => [name, percent(score)]));
  return [
    ["Length", duration(event.stream_end - event.stream_start)],
    ["Part aired", `${duration(event.reference_start)} to ${duration(event.reference_end)} (${percent(event.coverage)})`],
    ["Score", [percent(event.score), " ", tags(scores)]],
    ["Matched on", alterations(event.alterations)],
    ["Could also be", event.alternatives.join(", ")],
    ["Delay", event.delay_seconds !== undefined && duration(event.delay_seconds)],
    ["Ended by", words(event.reason)],
    ["Clock", words(event.clock)],
    ["Node", event.node],
    ["Continues", event.airing !== event.detection && h("a", { href: link(["detection", event.airing]) }, "an earlier detection")],
    ["Metadata", Object.keys(event.metadata).length > 0 && tags(event.metadata)],
  ].filter(([, value]) => value).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]);
}

function hashes(evidence) {
  const rows = Object.values(evidence).map((file) => row(
    h("a", { href: file.url, download: true }, file.url.split("/").at(-1)),
    `${Math.ceil(file.bytes / 1000).toLocaleString("en")} kB`,
    h("code", null, file.sha256),
  ));
  return rows.length ? table(["File", "Size", "SHA-256"], rows) : empty("None were kept.");
}
