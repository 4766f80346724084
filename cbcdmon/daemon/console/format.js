// Times are shown in one zone: the operator's choice, else the daemon's, else the browser's.

export let zone;
let calendar;

export function setZone(name) {
  zone = name;
  // Swedish writes dates and times as ISO 8601 does.
  calendar = new Intl.DateTimeFormat("sv-SE", { timeZone: name, dateStyle: "short", timeStyle: "medium" });
}

export const dateTime = (moment) => calendar.format(new Date(moment));
export const clock = (moment) => dateTime(moment).slice(11);
export const today = () => dateTime(Date.now()).slice(0, 10);
export const addDays = (day, days) => new Date(Date.parse(day) + days * 864e5).toISOString().slice(0, 10);
export const secondsBetween = (start, end) => (new Date(end) - new Date(start)) / 1000;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const words = (name) => (name ?? "").replaceAll("_", " ");
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function alterations({ speed, mirrored, region, tracks }) {
  return [
    tracks.join(" and "),
    Math.abs(speed - 1) >= 0.01 && `speed ${percent(speed)}`,
    mirrored && "mirrored",
    region && region.width * region.height < 0.6 && "inset",
  ].filter(Boolean).join(", ");
}
